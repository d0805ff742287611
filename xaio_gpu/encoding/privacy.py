"""Round bounds that cover all of some values, without disclosing the most extreme ones.

A saved file holds the ranges of columns and targets. A true minimum or maximum would be one person's value.
"""

import math

import numpy as np

from .bins import roundest

MIN_ROWS = 5  # the fewest rows on which a bound, a label's effect or a bin may rest
_WINDOW_GROWTH = 4  # the factor by which `bound_above` widens its window


def value_at_rank(ordered: np.ndarray, rows: np.ndarray, rank: float) -> float:
    """Return the value of the row at `rank`, counting from 1, or the median if that comes first.

    `ordered` are sorted values, and `rows` says how many rows have each.
    """
    cumulative_rows = np.cumsum(rows)
    return float(ordered[np.searchsorted(cumulative_rows, min(rank, cumulative_rows[-1] / 2) * (1 - 1e-9))])


def value_from_top(ascending: np.ndarray, rows: np.ndarray, rank: float) -> float:
    """Return the value of the row at `rank` from the greatest, or the median if that comes first."""
    return value_at_rank(ascending[::-1], rows[::-1], rank)


def bound_above(start: float, width: float, greatest: float) -> float:
    """Return a round number that is at least `start` and at least `greatest`.

    It is the roundest number within `width` above `start` or, if `greatest` exceeds that, in ever wider windows. So it
    discloses only the window in which `greatest` lies. It is not positive unless `greatest` or `start` is.
    """
    if greatest <= start or math.isinf(greatest):
        return max(start, greatest)
    if not width > 0:
        width = 2.0 ** min(2 * math.ceil(math.log(greatest - start, _WINDOW_GROWTH)), 1023)
    bound = near_end = start
    while bound < greatest:
        far_end = start + width
        bound = roundest(near_end, near_end / 2 + far_end / 2, far_end, "number")
        near_end = far_end
        width *= _WINDOW_GROWTH
    return min(bound, 0.0) if greatest <= 0 else bound + 0.0


def _upper_end(ascending: np.ndarray, rows: np.ndarray, greatest: float) -> float:
    """Return a bound on `greatest` whose window is set by the 5th and the 25th greatest rows."""
    outer, inner = (value_from_top(ascending, rows, rank) for rank in (MIN_ROWS, MIN_ROWS**2))
    return bound_above(outer, 3 * (outer - inner), greatest)


def private_range(values: np.ndarray, rows: np.ndarray, least: float, greatest: float) -> tuple[float, float]:
    """Return a close range around a target that does not disclose its extremes. An end that five rows share is exact.

    Args:
        values: A sample of the target.
        rows: The number of rows that each of those values stands for.
        least: The target's minimum in the whole table.
        greatest: The target's maximum in the whole table.
    """
    order = np.argsort(values)
    ascending = values[order]
    rows = rows[order]
    return 0.0 - _upper_end(-ascending[::-1], rows[::-1], -least), _upper_end(ascending, rows, greatest)
