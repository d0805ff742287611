"""Which rows of two groups have a counterpart in the other. Every array here is [group, cell]."""

import numpy as np

from ...common.stats import nonzero_divisor
from ...encoding.privacy import MIN_ROWS

MAX_STRAY_RATIO = 30  # A few rows of one group may stand for at most this many times their share in the other.
MAX_STRAY_ROWS = 20
MIN_MISSED_ROWS = 3  # A group is absent from a cell by more than chance if it should have had so many rows there.


def shares_of(weight_sum: np.ndarray) -> np.ndarray:
    """Return each cell's share of its group."""
    return weight_sum / nonzero_divisor(weight_sum.sum(axis=1, keepdims=True))


def are_matched(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return which cells hold both groups, and not just a few stray rows of one that would stand for a crowd."""
    is_stray = (rows < MAX_STRAY_ROWS) & (shares[::-1] > MAX_STRAY_RATIO * shares)
    return rows.all(axis=0) & ~is_stray.any(axis=0)


def are_apart(rows: np.ndarray, shares: np.ndarray, group_rows: np.ndarray) -> np.ndarray:
    """Return which cells are unmatched, and are too large for chance to have left them so."""
    missed_rows = (rows[::-1] / nonzero_divisor(group_rows[::-1, None])) * group_rows[:, None] - rows
    return ~are_matched(rows, shares) & (missed_rows.max(axis=0) >= MIN_MISSED_ROWS)


def matched_runs(rows: np.ndarray) -> np.ndarray:
    """Return the run of each of some ordered cells, after merging neighbours until each run holds both groups.

    So amounts are compared by their ranges, even if no amount occurs in both groups. The cells beyond either end of
    one group's range form a run of their own, unless they have so few rows that chance could have put them there.
    """
    group_rows = rows.sum(axis=1)
    has_both_before = rows.cumsum(axis=1).min(axis=0) > 0
    is_shared = has_both_before & (rows[:, ::-1].cumsum(axis=1).min(axis=0)[::-1] > 0)
    if not is_shared.any():
        return has_both_before.astype(np.intp)
    first, last = np.flatnonzero(is_shared)[[0, -1]].tolist()
    ends = np.stack([rows[:, :first].sum(axis=1), rows[:, last + 1 :].sum(axis=1)], axis=1)
    low_is_apart, high_is_apart = are_apart(ends, ends / group_rows[:, None], group_rows).tolist()
    starts = [first if low_is_apart else 0]
    stop = last + 1 if high_is_apart else rows.shape[1]
    filled = [0.0, 0.0]
    for cell, in_cell in enumerate(rows.T[starts[0] : stop].tolist(), starts[0]):
        filled = [filled[0] + in_cell[0], filled[1] + in_cell[1]]
        if min(filled) >= MIN_ROWS:
            starts.append(cell + 1)
            filled = [0.0, 0.0]
    starts[max(len(starts) - 1, 1) :] = [stop]  # What is left at the end joins the run before it.
    return np.searchsorted(starts, np.arange(rows.shape[1]), "right") - (not low_is_apart)


def merged(sums: np.ndarray, cell_of: np.ndarray) -> np.ndarray:
    """Return the sums of larger cells. `cell_of` gives the one that each present cell is part of."""
    return np.array([np.bincount(cell_of, by_cell) for by_cell in sums])
