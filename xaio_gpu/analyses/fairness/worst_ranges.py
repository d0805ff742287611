"""The search of an attribute that is an amount, such as age, for the ranges that are treated worst.

A bin of a fifth of the rows can hide a small range that is refused outright. So every run of much finer bins is tried,
and one that is treated badly, and clearly worse than the bins that hold it, becomes a group of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.stats import Z_95, bonferroni_threshold, kish_rows, nonzero_divisor
from ...encoding.bins import Edge
from ..moments import Moments

FINE_BINS = 500
MAX_RANGES = 3
MIN_RANGE_ROWS = 20
RISK = 0.025  # of setting a range apart in noise


class Treatment(NamedTuple):
    """One outcome in each fine bin, of which more is better."""

    moments: Moments  # [fine bin]
    bar: float  # A set of rows is treated badly if its mean is below this.


def _evidence(moments: Moments) -> np.ndarray:
    return kish_rows(moments.weight_sum, nonzero_divisor(moments.weight_squared))


def _worst_run(treatment: Treatment, group: np.ndarray, is_found: np.ndarray, tests: int) -> tuple[float, int, int]:
    """Return how surely the worst run of fine bins is below the bar, in standard deviations, and its start and stop.

    A run must be clearly below the `group`s that hold it, and below as many bins on either side, as the middle of a
    slope is not. It may hold no bin that `is_found` already. The first figure is −∞ if no run qualifies.
    """
    moments, bar = treatment
    size = group.size
    start, stop = np.triu_indices(size + 1, 1)

    def sums(by_bin: np.ndarray, first: np.ndarray = start, end: np.ndarray = stop) -> np.ndarray:
        running = np.append(0, by_bin.cumsum())
        return running[end] - running[first]

    runs = Moments(*map(sums, moments))
    means, evidence = runs.mean, _evidence(runs)
    variance = float(moments.summed().variance)
    margins = np.sqrt(np.maximum(runs.variance, variance) / nonzero_divisor(evidence))
    highest = means + bonferroni_threshold(RISK, tests * start.size) * margins
    group_means = moments.grouped(group, group[-1] + 1).mean[group]
    expected = sums(moments.weight_sum * group_means) / nonzero_divisor(runs.weight_sum)
    qualifies = (highest < expected) & (means < bar) & (evidence >= MIN_RANGE_ROWS) & (sums(is_found) == 0)
    for side in ((np.maximum(2 * start - stop, 0), start), (stop, np.minimum(2 * stop - start, size))):
        weight_sum = sums(moments.weight_sum, *side)
        qualifies &= (means + Z_95 * margins) * weight_sum <= sums(moments.total, *side)
    if not variance or not qualifies.any():
        return -np.inf, 0, 0
    best = np.where(qualifies, highest, np.inf).argmin()
    return float((bar - highest[best]) / np.sqrt(variance)), int(start[best]), int(stop[best])


def _with_run(starts: set[int], start: int, stop: int, rows_before: np.ndarray, fixed: set[int]) -> set[int]:
    """Return the groups' first fine bins once a run is a group. What is left of a group, if little, joins the next."""

    def stays(other: int) -> bool:
        rows_between = max(rows_before[start] - rows_before[other], rows_before[other] - rows_before[stop])
        return other in fixed or rows_between >= rows_before[-1] / (10 * len(starts))

    return {*filter(stays, starts), start, stop}


def edges_around_worst_ranges(
    treatments: Sequence[Treatment], lower_edges: Sequence[Edge], is_start: np.ndarray
) -> list[Edge] | None:
    """Return the edges of an attribute's groups with the worst treated ranges set apart, or None if there is none.

    Args:
        treatments: The outcomes to search. If it is unknown which is wanted, they are all the possible ones.
        lower_edges: The edge between each fine bin and the one before it. The first bin has none.
        is_start: A mask of the fine bins that start one of the usual groups.
    """
    size = is_start.size
    rows_before = np.append(0, treatments[0].moments.rows.cumsum())
    starts, fixed = {0, *np.flatnonzero(is_start).tolist()}, {0}
    is_found = np.zeros(size, bool)
    for _ in range(MAX_RANGES):
        group = np.searchsorted(sorted(starts), np.arange(size), "right") - 1
        sureness, start, stop = max(_worst_run(each, group, is_found, len(treatments)) for each in treatments)
        if sureness == -np.inf:
            break
        starts = _with_run(starts, start, stop, rows_before, fixed)
        fixed |= {start, stop}
        is_found[start:stop] = True
    return None if fixed == {0} else [lower_edges[start - 1] for start in sorted(starts - {0, size})]
