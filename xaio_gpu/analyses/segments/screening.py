"""The screening of all columns, alone and in pairs, for those in which a search will find the clearest segments.

Two columns may matter only together, in one small corner. So every pair is counted, in a few coarse groups of each.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...backends import Backend
from ...backends.arrays import Array, Codes
from ...common.stats import bonferroni_threshold
from ...surrogate.significance import DEFAULT_RISK
from ...tables.group_sums import group_sums
from .grouping import Grouping
from .search import excess_and_score

MAX_PAIRED_COLUMNS = 64  # In a wider table, the columns that stand out most by themselves are paired.
PAIRED_BINS = 7
PAIRED_LABELS = 31
MAX_BUNDLE_CELLS = 128  # Columns are counted together while they have at most this many combinations.
MAX_SCREENED_BINS = 64  # of a column by itself
MAX_PATTERNS = 2**20  # A table with more rows is searched in fewer columns and groups, so that memory is bounded.
MIN_COLUMNS = 8  # Such a table keeps this many columns.


class ScreenedColumn(NamedTuple):
    """A column with the sums of its rows' weights and targets, on any scale."""

    grouping: Grouping
    sums: np.ndarray  # [weight and target total, code]

    def merged(self, max_bins: int, max_labels: int) -> "ScreenedColumn":
        """Return the column in fewer groups, which keep what stands out in it."""
        return self._replace(grouping=self.grouping.merged_by_target(*self.sums, max_bins, max_labels))  # type: ignore[call-arg]

    def for_pairs(self) -> Grouping:
        """Return the coarse groups in which it is paired with other columns."""
        return self.grouping.evenly_merged(self.sums[0], PAIRED_BINS, PAIRED_LABELS)


def _bundles(columns: Sequence[Codes]) -> list[list[int]]:
    bundles: list[list[int]] = []
    for position, column in enumerate(columns):
        if not bundles or math.prod(columns[j].size for j in bundles[-1]) * column.size > MAX_BUNDLE_CELLS:
            bundles.append([])
        bundles[-1].append(position)
    return bundles


def _memberships(sizes: Sequence[int]) -> np.ndarray:
    """Return [code of each column in turn, combination of their codes]: 1 where the combination has the code."""
    codes = np.indices(sizes).reshape(len(sizes), -1)
    return np.vstack([np.arange(size)[:, None] == line for size, line in zip(sizes, codes, strict=True)]).astype(float)


def pair_sums(columns: Sequence[Codes], values: Sequence[Array | None], backend: Backend) -> np.ndarray:
    """Return [value, code of each column in turn, the same]: the sums over the records that have both codes.

    The values are int64, or None for 1. Their absolute values must add up to under 2⁵³, so that floats hold any sum.
    """
    bundles = _bundles(columns)
    keys = [backend.pack([columns[j] for j in bundle]) for bundle in bundles]
    members = [_memberships([columns[j].size for j in bundle]) for bundle in bundles]
    starts = np.cumsum([0, *map(len, members)])
    sums = np.zeros((len(values), starts[-1], starts[-1]))
    for first, second in itertools.combinations_with_replacement(range(len(bundles)), 2):
        joint = group_sums([keys[first], keys[second]], values, None, backend).astype(np.float64)
        block = members[first] @ joint @ members[second].T
        rows, others = slice(*starts[first : first + 2]), slice(*starts[second : second + 2])
        sums[:, rows, others] = block
        sums[:, others, rows] = block.swapaxes(1, 2)
    return sums


def _by_condition(sums: np.ndarray, groupings: Sequence[Grouping], axis: int) -> np.ndarray:
    """Turn one axis of some sums from each column's groups in turn into each column's conditions in turn."""
    firsts = np.cumsum([0, *(grouping.size for grouping in groupings)])
    axes = [grouping.axis() for grouping in groupings]
    pieces = []
    for first, conditions in zip(firsts, axes, strict=False):
        cumulative = sums.take(np.arange(first, first + conditions.group_count), axis).cumsum(axis)
        cumulative = np.insert(cumulative, 0, 0, axis)
        pieces.append(cumulative.take(conditions.stops[:-1], axis) - cumulative.take(conditions.starts[:-1], axis))
    return np.concatenate(pieces, axis)


def merit_alone(column: ScreenedColumn, noise: float) -> float:
    """Return a column's largest squared score, less what the best of as many tests of noise would reach."""
    grouping = column.merged(MAX_SCREENED_BINS, column.grouping.labels).grouping
    by_group = np.array([np.bincount(grouping.groups, sums) for sums in column.sums])
    _, scores = excess_and_score(_by_condition(by_group, [grouping], 1), by_group.sum(axis=1), noise)
    return float((scores**2).max()) - 2 * math.log(scores.size)


def best_alone(columns: Sequence[ScreenedColumn], noise: float) -> list[int]:
    """Return the positions of the columns that are worth pairing, in ascending order.

    `noise` is the variance of a total of the target, per unit of weight.
    """
    usable = [j for j, column in enumerate(columns) if column.grouping.size > 1]
    if len(usable) > MAX_PAIRED_COLUMNS:
        usable.sort(key=lambda j: -merit_alone(columns[j], noise))
    return sorted(usable[:MAX_PAIRED_COLUMNS])


def rank_columns(columns: Sequence[ScreenedColumn], by_pair: np.ndarray, noise: float) -> list[int]:
    """Return the columns' positions, ordered by the clearest box that each is part of.

    Args:
        by_pair: The `pair_sums` of the weight and the target, in the groups of `ScreenedColumn.for_pairs`.
        noise: The variance of a total of the target, per unit of weight.
    """
    groupings = [column.for_pairs() for column in columns]
    merits = np.array([merit_alone(column, noise) for column in columns])
    one_condition = _by_condition(by_pair, groupings, 2)  # [sum, group, condition]
    singles = one_condition[:, : groupings[0].size].sum(axis=1)
    overall = by_pair[:, : groupings[0].size, : groupings[0].size].sum(axis=(1, 2))
    counts = np.array([grouping.axis().starts.size - 1 for grouping in groupings])
    first_conditions = np.cumsum([0, *counts])
    first_groups = np.cumsum([0, *(grouping.size for grouping in groupings)])
    threshold = bonferroni_threshold(DEFAULT_RISK, max(counts.sum() ** 2, 1))
    for j, grouping in enumerate(groupings[:-1]):
        own, later = slice(*first_conditions[j : j + 2]), slice(first_conditions[j + 1], None)
        boxes = _by_condition(one_condition[:, first_groups[j] : first_groups[j + 1], later], [grouping], 1)
        parents = singles[:, own, None], singles[:, None, later]
        gains = np.minimum(*(np.abs(excess_and_score(boxes, parent, noise)[1]) for parent in parents))
        # A box that clearly beats both its parents counts by its own score, and any other by what it adds to them.
        adds_clearly = gains > threshold
        gains[adds_clearly] = np.abs(excess_and_score(boxes[:, adds_clearly], overall, noise)[1])
        best = np.maximum.reduceat(gains.max(axis=0), first_conditions[j + 1 : -1] - later.start)
        by_partner = best**2 - 2 * np.log(counts[j] * counts[j + 1 :] * len(columns))
        merits[j] = max(merits[j], by_partner.max())
        merits[j + 1 :] = np.maximum(merits[j + 1 :], by_partner)
    return np.argsort(-merits.astype(np.float32), kind="stable").tolist()


def within_pattern_limit(columns: Sequence[ScreenedColumn], rows: int) -> list[Grouping]:
    """Return the groups in which the first of some columns are searched, which make a bounded set of patterns."""
    kept = list(columns)
    while min(math.prod(column.grouping.size for column in kept), rows) > MAX_PATTERNS:
        if len(kept) > MIN_COLUMNS:
            kept.pop()
            continue
        largest = max(range(len(kept))[::-1], key=lambda j: kept[j].grouping.size)
        _, bins, labels = kept[largest].grouping
        fewer = (bins * 3 // 4, labels) if bins > labels else (bins, labels * 3 // 4)
        kept[largest] = kept[largest].merged(*fewer)
    return [column.grouping for column in kept]
