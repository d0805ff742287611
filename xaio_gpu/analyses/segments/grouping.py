"""The conditions that are tried on one column, and the merging of its codes to make them fewer."""

import math
from typing import NamedTuple

import numpy as np

from ...common.stats import nonzero_divisor
from ...encoding.codebook import Coding
from ...reasons.conditions import ordered_codes


def _ward_groups(weight_sum: np.ndarray, total: np.ndarray, count: int) -> np.ndarray:
    """Return each bin's group, after merging the neighbours whose means differ least until so many groups are left."""
    weights, totals = weight_sum.astype(np.float64), total.astype(np.float64)
    starts = np.arange(weights.size)
    while starts.size > count:
        means = totals / nonzero_divisor(weights)
        losses = np.diff(means) ** 2 * weights[1:] * weights[:-1] / nonzero_divisor(weights[1:] + weights[:-1])
        left = int(losses.argmin())
        weights[left] += weights[left + 1]
        totals[left] += totals[left + 1]
        is_kept = np.arange(starts.size) != left + 1
        weights, totals, starts = weights[is_kept], totals[is_kept], starts[is_kept]
    return np.searchsorted(starts, np.arange(weight_sum.size), "right") - 1


class ConditionAxis(NamedTuple):
    """The conditions on one column. Each is the run of groups from a start up to a stop.

    The last condition holds all groups, so it stands for no condition on this column.
    """

    groups: np.ndarray  # [code]
    starts: np.ndarray  # [condition]
    stops: np.ndarray  # [condition], exclusive
    is_two_sided: np.ndarray  # [condition]: whether it is a range with both a lower and an upper end

    @property
    def group_count(self) -> int:
        return int(self.stops[-1])

    def code_mask(self, condition: int) -> np.ndarray:
        """Return a mask of the column's codes that meet a condition."""
        return (self.groups >= self.starts[condition]) & (self.groups < self.stops[condition])


class Grouping(NamedTuple):
    """A map from a column's codes to *groups*: first its bins, then its labels, and last the pool of all other codes.

    A condition is a range of bins, or one label. The pool gets none.
    """

    groups: np.ndarray  # [code]
    bins: int
    labels: int

    @classmethod
    def of(cls, coding: Coding, rows: np.ndarray, min_rows: int) -> "Grouping":
        """Return a group for each amount or bin, and for each label whose rows[code] reach `min_rows`."""
        ordered = ordered_codes(coding)
        labels = np.setdiff1d(np.flatnonzero(rows >= min_rows), ordered)
        groups = np.full(rows.size, ordered.size + labels.size)
        groups[np.append(ordered, labels)] = np.arange(ordered.size + labels.size)
        return cls(groups, ordered.size, labels.size)

    @property
    def size(self) -> int:
        """The number of groups."""
        return int(self.groups.max()) + 1

    @property
    def examples(self) -> np.ndarray:
        """The first code of each group."""
        return np.unique(self.groups, return_index=True)[1]

    @property
    def condition_count(self) -> int:
        return math.comb(self.bins + 1, 2) + self.labels

    def _regrouped(self, bin_groups: np.ndarray, kept_labels: np.ndarray) -> "Grouping":
        bins = int(bin_groups.max(initial=-1)) + 1
        new_groups = np.full(self.bins + self.labels + 1, bins + kept_labels.size)
        new_groups[: self.bins] = bin_groups
        new_groups[self.bins + np.sort(kept_labels)] = bins + np.arange(kept_labels.size)
        return Grouping(new_groups[self.groups], bins, kept_labels.size)

    def _by_group(self, by_code: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, by_code, self.bins + self.labels + 1)

    def evenly_merged(self, weight_sum: np.ndarray, max_bins: int, max_labels: int) -> "Grouping":
        """Return fewer groups, given weight_sum[code]: bins of about equal weight, and the heaviest labels."""
        in_bins, in_labels, _ = np.split(self._by_group(weight_sum), [self.bins, self.bins + self.labels])
        bin_groups = np.arange(self.bins)
        if self.bins > max_bins:
            quantiles = (in_bins.cumsum() - in_bins / 2) / nonzero_divisor(in_bins.sum())
            bin_groups = np.unique((quantiles * max_bins).astype(np.intp), return_inverse=True)[1]
        return self._regrouped(bin_groups, np.argsort(-in_labels, kind="stable")[:max_labels])

    def merged_by_target(self, weight_sum: np.ndarray, total: np.ndarray, max_bins: int, max_labels: int) -> "Grouping":
        """Return fewer groups, given the sums by code: bins of like means, and the labels that stand out most."""
        if self.bins <= max_bins and self.labels <= max_labels:
            return self
        weights, totals = self._by_group(weight_sum), self._by_group(total)
        excess = totals - weights * (totals.sum() / nonzero_divisor(weights.sum()))
        scores = (excess**2 / nonzero_divisor(weights))[self.bins : -1]
        bin_groups = _ward_groups(weights[: self.bins], totals[: self.bins], max_bins)
        return self._regrouped(bin_groups, np.argsort(-scores, kind="stable")[:max_labels])

    def axis(self) -> ConditionAxis:
        """Return all the conditions."""
        starts, stops = np.triu_indices(self.bins + 1, 1)
        is_range = stops - starts < self.size
        singles = np.arange(self.bins, self.bins + self.labels)
        starts = np.concatenate([starts[is_range], singles, [0]])
        stops = np.concatenate([stops[is_range], singles + 1, [self.size]])
        return ConditionAxis(self.groups, starts, stops, (starts > 0) & (stops < self.bins))
