"""The targets' sums per pattern, in fixed point. Sums of parts of a table add up to exactly those of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from .target_form import TargetForm
from .weights import Weighting

Range = tuple[float, float]


class Sums(NamedTuple):
    """All that a fit needs to know of each pattern's rows. All are int64, with the patterns on the last axis."""

    rows: np.ndarray
    mass: np.ndarray  # the rows again or, if they have weights, the sum of their integer weights
    total: (
        np.ndarray
    )  # [solved target, pattern]: of the target, scaled to lie between 0 and 1, times 2^bits or that weight


@dataclass(frozen=True)
class FixedPoint:
    """How the solved targets of one table become integers."""

    form: TargetForm
    rows: int
    binary: bool  # whether every target is 0 or 1
    weighting: Weighting | None = None
    tame_range: Range | None = None  # to which wild values are cut

    @property
    def bits(self) -> int:
        """The fraction bits: as many as leave the sum of all rows exact in a float64."""
        return 0 if self.binary else 53 - self.rows.bit_length()

    def _scaled(self, column: Array, backend: Backend) -> Array:
        # One partition's targets may all be 0 or 1, and so int8, when the table's are not.
        wanted = np.int8 if self.binary else np.float64
        values = column if column.dtype == wanted else backend.convert(column, wanted)
        return self.form.scaled(backend.xp.clip(values, *self.tame_range) if self.tame_range else values)

    def add_up(
        self, index: Codes, targets: Sequence[Array], counts: Array | None, weights: Array | None, backend: Backend
    ) -> Sums:
        """From each line's pattern, targets, count and weight."""

        def total(values: Array) -> np.ndarray:
            """Each line's value is rounded by itself, and then counts once for each row that the line stands for."""
            if values.dtype.kind == "f":
                values = backend.convert(backend.xp.rint(values), np.int64)
            return to_host(backend.tally(index, values if counts is None else values * counts))

        rows = to_host(backend.tally(index, counts))
        solved = (self._scaled(column, backend) for column in targets[: self.form.solved])
        if self.weighting is None or weights is None:
            return Sums(rows, rows, np.array([total(y if self.binary else y * 2.0**self.bits) for y in solved]))
        integers = self.weighting.integers(weights, backend)
        return Sums(rows, total(integers), np.array([total(y * integers) for y in solved]))


def merge_sums(parts: Sequence[Sums], index: Codes, backend: Backend) -> Sums:
    """`index` gives the merged pattern of each pattern of each part, one part after another."""

    def merge_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray:
        joined = np.concatenate(arrays, axis=-1)
        lines = [backend.tally(index, line) for line in np.atleast_2d(joined)]
        return np.reshape(lines, (*joined.shape[:-1], index.size))

    return Sums(*map(merge_arrays, zip(*parts, strict=True)))
