"""What a column was like in the fit, and so what a new value is to it."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..backends.arrays import MAGNITUDES
from ..tables.columns import Unit
from .bins import Edge, roundest, thresholds
from .privacy import MIN_ROWS, bound_above, value_at, value_from_top

YEARS_AHEAD = 25  # Time goes on, so a later date is to be expected.
YEAR = 365.25 * 86400
MARGIN_ROWS = 25  # The fewer rows there are, the less they show of the range.
COMMON_ROWS = 20  # Fewer new rows never make a column broken, so a fit need not count the amounts that fewer have.
MAX_COMMON = 1000  # amounts of a column, whose rows a fit counts
ROUNDING = 2.0**-23  # of a number that has been through single precision


class ValueState(IntEnum):
    """From MISSING on, the row is flagged."""

    KNOWN = 0
    MISSING = 1
    UNSEEN = 2
    RARE = 3
    BEYOND = 4


class ValueRange(NamedTuple):
    """Where a binned column's amounts lay. Every fitted one is within it."""

    low: float
    high: float
    least: float = 0.0  # of those above 0

    def stretches(self) -> tuple[list[Edge], list[ValueState]]:
        """The edges at which the state may change, and the states below, between and above them."""
        edges = sorted([Edge(self.low), Edge(self.least), Edge(0.0, above=True), Edge(self.high, above=True)])
        starts = thresholds(edges, np.float64).tolist()
        are_within = [self.low <= start <= self.high and not 0 < start < self.least for start in starts]
        return edges, [
            ValueState.BEYOND,
            *(ValueState.KNOWN if is_within else ValueState.BEYOND for is_within in are_within),
        ]


def common_from(rows: int) -> int:
    """Return the rows from which an amount is counted, in a fit of so many."""
    return max(COMMON_ROWS, -(-rows // MAX_COMMON))


def allowing_for_rounding(edges: Sequence[Edge]) -> list[Edge]:
    """Return the edges, moved so that a number which is a fraction's edge but for rounding falls where that does."""
    margins = (0 if value.is_integer() else ROUNDING * abs(value) for value in (float(edge.value) for edge in edges))
    pairs = zip(edges, margins, strict=True)
    return [Edge(value + margin if above else value - margin, above) for (value, above), margin in pairs]


class ColumnBaseline(NamedTuple):
    """One column's fitted rows."""

    rows: int
    missing: int
    rare: int  # in the pool
    lone: int  # with a value that no other row has; about as many new rows will bring one never seen
    span: ValueRange | None = None
    common: Sequence[tuple[float, int]] | None = None  # its common numbers with their rows; None if not counted
    allows_rounding: bool = False  # whether no fitted number lies within rounding of an edge

    def max_rows_of(self, amount: float) -> int:
        """Return the fitted rows that had this number, or the most that can have had it."""
        alike = [rows for value, rows in self.common or () if math.isclose(value, amount, rel_tol=ROUNDING)]
        return sum(alike) or common_from(self.rows) - 1


def _fence_above(ascending: np.ndarray, rows: np.ndarray, median: float) -> float:
    """Some way beyond the fifth greatest value, or as much further as the greatest needs."""
    outer = value_from_top(ascending, rows, MIN_ROWS)
    greatest = float(ascending[-1])
    if math.isinf(outer) or math.isinf(median):
        return max(outer, greatest)
    margin = 1 / 4 + MARGIN_ROWS / int(rows.sum())
    reach = max((outer - median) * margin, abs(outer) / 64)  # A magnitude is up to 1/128 of itself wide.
    start = outer + reach
    fence = bound_above(start, reach / 2, max(greatest + abs(greatest) / 64, math.nextafter(start, math.inf)))
    return min(fence, 0.0) if greatest <= 0 else fence


def _about(amount: float) -> float:
    return roundest(0.8 * amount, amount, 1.25 * amount, "number")


def _least_above_zero(positive: np.ndarray, rows: np.ndarray) -> float:
    least = _about(min(value_at(positive, rows, MIN_ROWS), 1e38) / 5)
    while least > positive[0]:
        least = _about(least / 5)
    return least


def span_of(magnitudes: np.ndarray, rows: np.ndarray, unit: Unit, all_rows: int) -> ValueRange | None:
    """From the places that `Backend.tally_magnitudes` filled, and their rows. None if the column has no amounts."""
    with np.errstate(invalid="ignore"):
        amounts = ((magnitudes - MAGNITUDES // 2).astype(np.int32) << 16).view(np.float32).astype(np.float64)
    amounts[np.abs(amounts) < np.finfo(np.float32).tiny] = 0  # as a GPU takes them
    order = np.argsort(amounts)[: np.count_nonzero(amounts == amounts)]
    if not order.size:
        return None
    amounts = amounts[order]
    rows = rows[order]
    median = value_at(amounts, rows, all_rows)
    span = ValueRange(0.0 - _fence_above(-amounts[::-1], rows[::-1], -median), _fence_above(amounts, rows, median))
    if unit == "date":
        return span._replace(high=span.high + YEARS_AHEAD * YEAR)
    is_positive = amounts > 0
    if rows[is_positive].sum() < MIN_ROWS:
        return span
    span = span._replace(least=_least_above_zero(amounts[is_positive], rows[is_positive]))
    return span._replace(low=max(span.low, span.least)) if is_positive.all() else span
