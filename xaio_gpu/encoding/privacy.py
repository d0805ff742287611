"""Bounds that take in all of some values, and give none of the outermost away."""

import math

import numpy as np

from .bins import roundest

MIN_ROWS = 5  # on which any bound, any label's effect or any bin may rest
GROWTH = 4  # from one stretch in which a bound is looked for to the next


def value_at(ordered: np.ndarray, rows: np.ndarray, rank: float) -> float:
    """The value at which so many rows have been reached, or the median if that comes first."""
    reached = np.cumsum(rows)
    return float(ordered[np.searchsorted(reached, min(rank, reached[-1] / 2) * (1 - 1e-9))])


def value_from_top(ascending: np.ndarray, rows: np.ndarray, rank: float) -> float:
    """The same, counting from the greatest."""
    return value_at(ascending[::-1], rows[::-1], rank)


def bound_above(start: float, reach: float, greatest: float) -> float:
    """The roundest number within `reach` above `start`, or else in ever longer stretches, that no value exceeds.

    So all that it tells of the greatest value is the stretch. It does not pass 0 unless the values do.
    """
    if greatest <= start or math.isinf(greatest):
        return max(start, greatest)
    if not reach > 0:
        reach = 2.0 ** min(2 * math.ceil(math.log(greatest - start, GROWTH)), 1023)
    bound = near_end = start
    while bound < greatest:
        far_end = start + reach
        bound = roundest(near_end, near_end / 2 + far_end / 2, far_end, "number")
        near_end = far_end
        reach *= GROWTH
    return min(bound, 0.0) if greatest <= 0 else bound + 0.0


def _end_above(ascending: np.ndarray, rows: np.ndarray, greatest: float) -> float:
    outer, inner = (value_from_top(ascending, rows, rank) for rank in (MIN_ROWS, MIN_ROWS**2))
    return bound_above(outer, 3 * (outer - inner), greatest)


def ends(values: np.ndarray, rows: np.ndarray, least: float, greatest: float) -> tuple[float, float]:
    """A close range around a target, from a sample of it and its true ends. An end that five rows share stays."""
    order = np.argsort(values)
    ascending = values[order]
    rows = rows[order]
    return 0.0 - _end_above(-ascending[::-1], rows[::-1], -least), _end_above(ascending, rows, greatest)
