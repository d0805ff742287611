"""Sums of targets in fixed point. They are integers, so the partitions' sums add up to exactly the table's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..tables.group_sums import group_sums
from .target_form import TargetForm
from .weights import Weighting

Range = tuple[float, float]


class TargetSums(NamedTuple):
    """The rows, weights and targets of each pattern, added up. Every array is int64, with patterns on its last axis."""

    rows: np.ndarray
    weight_sum: np.ndarray  # the sum of the rows' integer weights; equal to `rows` if there are no weights
    target_sum: np.ndarray  # [solved target, pattern]: the target, scaled to 0..1, times 2^bits or the integer weight


@dataclass(frozen=True)
class FixedPoint:
    """The scaling that turns one table's solved targets into integers."""

    form: TargetForm
    rows: int
    is_binary: bool  # whether every target is 0 or 1
    weighting: Weighting | None = None
    winsorising_range: Range | None = None  # the range to which outliers of the target are clipped

    @property
    def fraction_bits(self) -> int:
        """The number of fraction bits: the most that keep the sum over all rows exact in a float64."""
        return 0 if self.is_binary else 53 - self.rows.bit_length()

    def scaled(self, column: Array, backend: Backend) -> Array:
        """Return one target's values, with outliers clipped, scaled to lie between 0 and 1."""
        # One partition's targets may all be 0 or 1, and so int8, when the table's are not.
        dtype = np.int8 if self.is_binary else np.float64
        values = column if column.dtype == dtype else backend.convert(column, dtype)
        if self.winsorising_range:
            low, high = self.winsorising_range
            values = backend.apply(np.minimum, backend.apply(np.maximum, values, low), high)
        return self.form.scaled(values, backend)

    def _addends(self, targets: Sequence[Array], weights: Array | None, backend: Backend) -> Iterator[Array | None]:
        """Yield what is added up for `TargetSums`: the rows, any integer weights, and each solved target."""
        yield None
        solved = (self.scaled(column, backend) for column in targets[: self.form.solved_classes])
        if self.weighting is None or weights is None:
            yield from (y if self.is_binary else backend.apply(np.multiply, y, 2.0**self.fraction_bits) for y in solved)
        else:
            integers = self.weighting.integers(weights, backend)
            yield integers
            yield from (backend.apply(np.multiply, y, integers) for y in solved)

    def add_up(
        self,
        keys: Sequence[Codes],
        targets: Sequence[Array],
        counts: Array | None,
        weights: Array | None,
        backend: Backend,
    ) -> TargetSums:
        """Return the sums of some records' rows, weights and targets, for each combination of the keys' codes."""
        sums = group_sums(keys, self._addends(targets, weights, backend), counts, backend)
        if self.weighting is None or weights is None:
            return TargetSums(sums[0], sums[0], sums[1:])
        return TargetSums(sums[0], sums[1], sums[2:])
