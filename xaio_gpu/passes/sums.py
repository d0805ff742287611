"""The targets' sums per pattern, in fixed point. Sums of parts of a table add up to exactly those of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..prepare.target_form import TargetForm
from ..prepare.weights import Weighting

Range = tuple[float, float]


class Moments(NamedTuple):
    """Sums by pattern, in which each row counts with some factor. All are int64, with the patterns on the last axis."""

    mass: np.ndarray  # [pattern]: of the factors
    total: np.ndarray  # [solved target, pattern]: of the target, scaled to lie between 0 and 1
    # For the prior, the ordinary values are stretched to [0, 1], where their squares keep their precision.
    stretched: np.ndarray
    squares: np.ndarray


class Sums(NamedTuple):
    """All that a fit needs to know of each pattern's rows."""

    rows: np.ndarray  # [pattern]
    plain: Moments  # every row with the factor 2^bits
    weighted: Moments | None  # with its integer weight
    twice_weighted: Moments | None  # with that, times its weight as a share of the heaviest


@dataclass(frozen=True)
class FixedPoint:
    """How the solved targets of one table become integers."""

    form: TargetForm
    rows: int
    binary: bool  # whether every target is 0 or 1
    ranges: list[Range]  # each one's ordinary range, if the prior needs them
    weighting: Weighting | None = None

    @property
    def bits(self) -> int:
        """The fraction bits: as many as leave the sum of all rows exact in a float64."""
        return 0 if self.binary else 53 - self.rows.bit_length()

    @property
    def width(self) -> float:
        """The widest ordinary range."""
        return max((high - low for low, high in self.ranges), default=0.0) or 1.0

    def add_up(
        self, index: Codes, targets: Sequence[Array], counts: Array | None, weights: Array | None, backend: Backend
    ) -> Sums:
        """From each line's pattern, targets, count and weight."""
        adder = _Adder(self, index, targets[: self.form.solved], counts, backend)
        rows = to_host(backend.tally(index, counts))
        plain = adder.moments(2.0**self.bits, rows << self.bits)
        if self.weighting is None or weights is None:
            return Sums(rows, plain, None, None)
        once = self.weighting.integers(weights, backend)
        twice = backend.xp.rint(once * (weights / self.weighting.heaviest))
        return Sums(rows, plain, adder.moments(once, adder.total(once)), adder.moments(twice, adder.total(twice)))


class _Adder:
    """Adds values up by pattern."""

    def __init__(
        self, fixed: FixedPoint, index: Codes, solved: Sequence[Array], counts: Array | None, backend: Backend
    ) -> None:
        self.fixed = fixed
        self.index = index
        self.counts = counts
        self.backend = backend
        # One partition's targets may all be 0 or 1, and so int8, when the table's are not.
        wanted = np.int8 if fixed.binary else np.float64
        self.solved = [column if column.dtype == wanted else backend.convert(column, wanted) for column in solved]

    def total(self, values: Array) -> np.ndarray:
        """Each line's value is rounded by itself, and then counts once for each row that the line stands for."""
        backend = self.backend
        if values.dtype.kind == "f":
            values = backend.convert(backend.xp.rint(values), np.int64)
        return to_host(backend.tally(self.index, values if self.counts is None else values * self.counts))

    def moments(self, factor: Array | float, mass: np.ndarray) -> Moments:
        fixed = self.fixed
        as_they_are = isinstance(factor, float) and fixed.binary
        total = np.array([self.total(y if as_they_are else fixed.form.scaled(y) * factor) for y in self.solved])
        if not fixed.ranges:
            return Moments(mass, total, total, total)  # The square of 0 or 1 is itself.
        stretched = []
        squares = []
        for column, (low, high) in zip(self.solved, fixed.ranges, strict=True):
            y = (self.backend.xp.clip(column, low, high) - low) / fixed.width
            stretched.append(self.total(y * factor))
            squares.append(self.total(y * y * factor))
        return Moments(mass, total, np.array(stretched), np.array(squares))


def merge_sums(parts: Sequence[Sums], index: Codes, backend: Backend) -> Sums:
    """`index` gives the merged pattern of each pattern of each part, one part after another."""

    def merge_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray:
        joined = np.concatenate(arrays, axis=-1)
        lines = [backend.tally(index, line) for line in np.atleast_2d(joined)]
        return np.reshape(lines, (*joined.shape[:-1], index.size))

    def merge_moments(moments: Sequence[Moments | None]) -> Moments | None:
        present = [one for one in moments if one is not None]
        if not present:
            return None
        if present[0].stretched is present[0].total:
            total = merge_arrays([one.total for one in present])
            return Moments(merge_arrays([one.mass for one in present]), total, total, total)
        return Moments(*map(merge_arrays, zip(*present, strict=True)))

    rows, *moments = zip(*parts, strict=True)
    plain, weighted, twice_weighted = map(merge_moments, moments)
    assert plain is not None
    return Sums(merge_arrays(rows), plain, weighted, twice_weighted)
