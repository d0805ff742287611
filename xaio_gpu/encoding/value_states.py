"""A column's baseline in the fitted rows, and the states that a new value can have against it."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..backends.arrays import N_MAGNITUDES
from ..tables.column_forms import Unit
from .bins import Edge, roundest, thresholds
from .privacy import MIN_ROWS, bound_above, value_at_rank, value_from_top

YEARS_AHEAD = 25  # added to the range of a date column, since new rows are expected to have later dates
YEAR = 365.25 * 86400  # seconds
_MARGIN_ROWS = 25  # A range's margin grows by this over the number of rows, since few rows show less of it.
COMMON_ROWS = 20  # Fewer new rows never make a column broken, so a fit need not count the amounts that fewer have.
MAX_COMMON_AMOUNTS = 1000  # the most amounts of one column whose rows a fit counts
FLOAT32_EPSILON = 2.0**-23  # the relative error of a number that has been through float32


class ValueState(IntEnum):
    """What a new value is, compared with the fitted rows. Every state but KNOWN flags the row."""

    KNOWN = 0
    MISSING = 1
    UNSEEN = 2  # a value that no fitted row has
    RARE = 3  # a label that falls in the pool
    BEYOND = 4  # an amount outside the column's ValueRange


class ValueRange(NamedTuple):
    """A range that covers all fitted amounts of a binned column, with a margin."""

    low: float
    high: float
    least_positive: float = 0.0  # a lower bound on the positive amounts; those between 0 and this are outside the range

    def state_intervals(self) -> tuple[list[Edge], list[ValueState]]:
        """Return the edges at which a value's state may change, and the states below, between and above them."""
        edges = sorted([Edge(self.low), Edge(self.least_positive), Edge(0.0, above=True), Edge(self.high, above=True)])
        starts = thresholds(edges, np.float64).tolist()
        are_within = [self.low <= start <= self.high and not 0 < start < self.least_positive for start in starts]
        states = [ValueState.KNOWN if is_within else ValueState.BEYOND for is_within in are_within]
        return edges, [ValueState.BEYOND, *states]


def min_common_rows(rows: int) -> int:
    """Return how many rows must share an amount for the baseline to count it, in a fit of `rows` rows."""
    return max(COMMON_ROWS, -(-rows // MAX_COMMON_AMOUNTS))


def allowing_for_rounding(edges: Sequence[Edge]) -> list[Edge]:
    """Move fractional edges slightly, so that a number that equals one but for float32 rounding falls in its bin."""
    margins = (
        0 if value.is_integer() else FLOAT32_EPSILON * abs(value) for value in (float(edge.value) for edge in edges)
    )
    pairs = zip(edges, margins, strict=True)
    return [Edge(value + margin if above else value - margin, above) for (value, above), margin in pairs]


class ColumnBaseline(NamedTuple):
    """Counts and ranges of one column's fitted rows, against which new rows are checked."""

    rows: int
    missing: int  # rows with no value
    rare: int  # rows in the pool
    singletons: int  # rows with a value that no other row has; their share predicts that of unseen values
    value_range: ValueRange | None = None  # of a binned column
    common: Sequence[tuple[float, int]] | None = None  # (number, rows) for the common ones; None if not counted
    allows_rounding: bool = False  # whether `allowing_for_rounding` would leave every fitted number in its bin

    def max_rows_of(self, amount: float) -> int:
        """Return how many fitted rows had this number or, if it was not counted, the most that can have had it."""
        matching_rows = [
            rows for value, rows in self.common or () if math.isclose(value, amount, rel_tol=FLOAT32_EPSILON)
        ]
        return sum(matching_rows) or min_common_rows(self.rows) - 1


def _fence_above(ascending: np.ndarray, rows: np.ndarray, median: float) -> float:
    """Return an upper bound on the values: a margin above the fifth greatest row, or more if the greatest needs it."""
    outer = value_from_top(ascending, rows, MIN_ROWS)
    greatest = float(ascending[-1])
    if math.isinf(outer) or math.isinf(median):
        return max(outer, greatest)
    margin = 1 / 4 + _MARGIN_ROWS / int(rows.sum())
    distance = max((outer - median) * margin, abs(outer) / 64)  # A magnitude is up to 1/128 of itself wide.
    start = outer + distance
    fence = bound_above(start, distance / 2, max(greatest + abs(greatest) / 64, math.nextafter(start, math.inf)))
    return min(fence, 0.0) if greatest <= 0 else fence


def _round_roughly(amount: float) -> float:
    return roundest(0.8 * amount, amount, 1.25 * amount, "number")


def _positive_lower_bound(positive: np.ndarray, rows: np.ndarray) -> float:
    """Return a round lower bound on ascending positive values: about a fifth of the fifth least row, or lower."""
    least = _round_roughly(min(value_at_rank(positive, rows, MIN_ROWS), 1e38) / 5)
    while least > positive[0]:
        least = _round_roughly(least / 5)
    return least


def estimate_range(magnitudes: np.ndarray, rows: np.ndarray, unit: Unit, all_rows: int) -> ValueRange | None:
    """Return the range of a column's amounts, or None if it has none.

    Args:
        magnitudes: The slots of `Backend.tally_magnitudes` that have rows. A slot is the upper half of a float32's
            bits.
        rows: The number of rows in each of those slots.
        all_rows: The number of fitted rows, including those with a missing value.
    """
    with np.errstate(invalid="ignore"):
        amounts = ((magnitudes - N_MAGNITUDES // 2).astype(np.int32) << 16).view(np.float32).astype(np.float64)
    amounts[np.abs(amounts) < np.finfo(np.float32).tiny] = 0  # A GPU takes subnormal numbers for 0.
    order = np.argsort(amounts)[: np.count_nonzero(~np.isnan(amounts))]
    if not order.size:
        return None
    amounts = amounts[order]
    rows = rows[order]
    median = value_at_rank(amounts, rows, all_rows)
    bounds = ValueRange(0.0 - _fence_above(-amounts[::-1], rows[::-1], -median), _fence_above(amounts, rows, median))
    if unit == "date":
        return bounds._replace(high=bounds.high + YEARS_AHEAD * YEAR)
    is_positive = amounts > 0
    if rows[is_positive].sum() < MIN_ROWS:
        return bounds
    bounds = bounds._replace(least_positive=_positive_lower_bound(amounts[is_positive], rows[is_positive]))
    return bounds._replace(low=max(bounds.low, bounds.least_positive)) if is_positive.all() else bounds
