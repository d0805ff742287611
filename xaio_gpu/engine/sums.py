"""The targets' sums per pattern, in fixed point. Sums of parts of a table add up to exactly those of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..prepare.ordered import Ordered, Sorted
from ..prepare.targets import TargetForm, Targets

Range = tuple[float, float]


def ordinary_range(ordered: Sorted, least: float, most: float) -> Range:
    """A column's range without wild outliers, one of which would hide every effect in its variance."""
    last = ordered.size - 1
    low, high = ordered.at(-(-last // 100)), ordered.at(last * 99 // 100)
    reach = 10 * (high - low) if high > low else np.inf
    return max(least, low - reach), min(most, high + reach)


@dataclass(frozen=True)
class FixedPoint:
    """How the solved targets of one table become integers."""

    form: TargetForm
    rows: int
    binary: bool
    ranges: list[Range] | None  # each one's ordinary range, if the prior needs them

    @classmethod
    def of(cls, targets: Targets, engine: str, backend: Backend) -> "FixedPoint":
        """For a table in memory."""
        ranges = None
        if engine == "smoothed" and not targets.binary:
            ranges = [ordinary_range(Ordered(y, backend), float(y.min()), float(y.max())) for y in targets.solved]
        return cls(targets.form, targets.rows, targets.binary, ranges)

    @property
    def bits(self) -> int:
        """The fraction bits: as many as leave the sum of all rows exact in a float64."""
        return 0 if self.binary else 53 - self.rows.bit_length()

    @property
    def width(self) -> float:
        """The widest ordinary range."""
        return max((high - low for low, high in self.ranges or []), default=0.0) or 1.0

    def add_up(self, index: Codes, solved: Sequence[Array], backend: Backend) -> np.ndarray:
        """[kind, solved target, pattern]: the totals; then, with ranges, the prior's totals and sums of squares.

        For the prior the ordinary values are stretched to [0, 1], where their squares keep their precision.
        """
        xp = backend.xp

        def total(values: Array) -> np.ndarray:
            integers = values if self.binary else backend.convert(xp.rint(values * 2.0**self.bits), np.int64)
            return to_host(backend.tally(index, integers))

        sums = [[total(self.form.scaled(column)) for column in solved]]
        if self.ranges:
            pairs = zip(solved, self.ranges, strict=True)
            stretched = ((xp.clip(column, low, high) - low) / self.width for column, (low, high) in pairs)
            sums += map(list, zip(*((total(y), total(y * y)) for y in stretched), strict=True))
        return np.array(sums)
