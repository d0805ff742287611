"""What a column was like in the fit, and so what a new value is to it."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..backends.arrays import MAGNITUDES
from ..sources.columns import Unit
from .bins import Edge, roundest, thresholds
from .bounds import FEWEST_ROWS, bound_above, value_at, value_from_top

YEARS_AHEAD = 25  # Time goes on, so a later date is to be expected.
YEAR = 365.25 * 86400
MARGIN_ROWS = 25  # The fewer rows there are, the less they show of the range.
OTHER_SCALE = 30  # times the median, or that part of it
TAIL = 0.02  # of the positive values, that may be of another scale


class State(IntEnum):
    """From MISSING on, the row is flagged."""

    KNOWN = 0
    SMALL = 1
    LARGE = 2
    MISSING = 3
    UNSEEN = 4
    RARE = 5
    BEYOND = 6


class Span(NamedTuple):
    """Where a binned column's amounts lay. Every fitted one is within it."""

    low: float
    high: float
    least: float = 0.0  # of those above 0
    small: float = 0.0  # Positive amounts below this, or above `large`, were few and of another scale.
    large: float = math.inf
    positive_share: float = 0.0  # of all rows

    def _state(self, amount: float) -> State:
        if not self.low <= amount <= self.high or 0 < amount < self.least:
            return State.BEYOND
        if 0 < amount < self.small:
            return State.SMALL
        return State.LARGE if amount > self.large else State.KNOWN

    def stretches(self) -> tuple[list[Edge], list[State]]:
        """The edges at which the state may change, and the states below, between and above them."""
        starts = map(Edge, (self.low, self.least, self.small))
        edges = sorted([*starts, *(Edge(stop, above=True) for stop in (0.0, self.large, self.high))])
        return edges, [State.BEYOND, *map(self._state, thresholds(edges, np.float64).tolist())]


class Usual(NamedTuple):
    """One column's fitted rows."""

    rows: int
    missing: int
    rare: int  # in the pool
    lone: int  # with a value that no other row has; about as many new rows will bring one never seen
    span: Span | None = None


def _fence_above(ascending: np.ndarray, rows: np.ndarray, median: float) -> float:
    """Some way beyond the fifth greatest value, or as much further as the greatest needs."""
    outer = value_from_top(ascending, rows, FEWEST_ROWS)
    greatest = float(ascending[-1])
    if math.isinf(outer) or math.isinf(median):
        return max(outer, greatest)
    margin = 1 / 4 + MARGIN_ROWS / int(rows.sum())
    reach = max((outer - median) * margin, abs(outer) / 64)  # A magnitude is up to 1/128 of itself wide.
    start = outer + reach
    fence = bound_above(start, reach, max(greatest + abs(greatest) / 64, start + reach / 4))
    return min(fence, 0.0) if greatest <= 0 else fence


def _about(amount: float) -> float:
    return roundest(0.8 * amount, amount, 1.25 * amount, "number")


def _with_scale(span: Span, positive: np.ndarray, rows: np.ndarray, all_rows: int) -> Span:
    total = int(rows.sum())
    least = _about(min(value_at(positive, rows, FEWEST_ROWS), 1e38) / 5)
    while least > positive[0]:
        least = _about(least / 5)
    median = value_at(positive, rows, total)
    tail = max(FEWEST_ROWS, TAIL * total)
    return span._replace(
        least=least,
        small=_about(min(median / OTHER_SCALE, value_at(positive, rows, tail))),
        large=_about(max(median * OTHER_SCALE, value_from_top(positive, rows, tail))),
        positive_share=total / all_rows,
    )


def span_of(magnitudes: np.ndarray, rows: np.ndarray, unit: Unit, all_rows: int) -> Span | None:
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
    span = Span(0.0 - _fence_above(-amounts[::-1], rows[::-1], -median), _fence_above(amounts, rows, median))
    if unit == "date":
        return span._replace(high=span.high + YEARS_AHEAD * YEAR)
    is_positive = amounts > 0
    if rows[is_positive].sum() < FEWEST_ROWS:
        return span
    span = _with_scale(span, amounts[is_positive], rows[is_positive], all_rows)
    return span._replace(low=max(span.low, span.least)) if is_positive.all() else span
