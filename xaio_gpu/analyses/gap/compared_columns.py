"""Each column as a gap sees it: how its values lie in the two groups, and whether it only tells the groups apart.

Such a column *restates* the groups, and cannot account for their gap. If it has many values, as `store` has in a trial
of whole stores, it marks *clusters*: sets of rows that share their luck.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ...backends import NUMPY
from ...backends.arrays import Codes
from ...common.forking import cached_property
from ...common.stats import kish_rows, nonzero_divisor, normal_score, pearson_chi_square
from ...encoding import bins
from ...encoding.features import Feature, rebinned
from ...encoding.privacy import MIN_ROWS
from ...reasons.conditions import ordered_codes
from ...surrogate.sample import Candidate
from ...text.periods import DAY
from . import overlap

MAX_MATCHED_SHARE = 0.1  # A column restates the groups if no more of either group's rows have a counterpart in it.
MIN_CLUSTERS = 2.5  # in each group, by Kish's count; fewer show nothing of how clusters vary
MAX_SHARE_BY_SIZE = 0.5  # Whole numbers are amounts, not names, if their size explains more of their means' variance.


def has_enough_clusters(weight_sum: np.ndarray) -> bool:
    """Return whether both groups are spread over several clusters, given weight_sum[group, cluster]."""
    clusters = kish_rows(weight_sum.sum(axis=1), nonzero_divisor((weight_sum**2).sum(axis=1)))
    return bool(clusters.min() >= MIN_CLUSTERS)


def with_a_bin_for_each(feature: Feature, starts: np.ndarray) -> Feature:
    """Return a feature of amounts with a bin from each of these ascending amounts to the next. Code k is the kth."""
    return rebinned(feature, [bins.Edge(start) for start in starts[1:].tolist()])


@dataclass(frozen=True, eq=False)
class ComparedColumn:
    """A candidate feature in its finest coding, with the two groups' sums."""

    counted: Feature  # with all its labels
    feature: Feature  # with only those that some row has, which are the codes of the arrays here
    position: int  # in the learner's sample
    sampled: Candidate
    sample_codes: np.ndarray  # [record of the sample]
    sample_group: np.ndarray  # [record of the sample]
    sample_target: np.ndarray  # [record of the sample]
    rows: np.ndarray  # [group, code]
    weight_sum: np.ndarray  # [group, code]
    total: np.ndarray  # [group, code]: of the scaled target

    @property
    def name(self) -> Hashable:
        return self.feature.name

    @cached_property
    def shares(self) -> np.ndarray:
        """Each code's share of each group."""
        return overlap.shares_of(self.weight_sum)

    @cached_property
    def ordered(self) -> np.ndarray:
        """The codes of the amounts, in ascending order."""
        return ordered_codes(self.feature.coding)

    @cached_property
    def cell_of(self) -> np.ndarray:
        """Each code's *cell*, in which the groups are compared: a run of neighbouring amounts, or else one label."""
        cells = np.arange(self.rows.shape[1]) + self.rows.shape[1]
        cells[self.ordered] = overlap.matched_runs(self.rows[:, self.ordered])
        return np.unique(cells, return_inverse=True)[1]

    @cached_property
    def is_apart(self) -> np.ndarray:
        """A mask of the codes that have no counterpart in the other group, by more than chance."""
        rows, shares = (overlap.merged(sums, self.cell_of) for sums in (self.rows, self.shares))
        return overlap.are_apart(rows, shares, self.rows.sum(axis=1))[self.cell_of]

    @cached_property
    def leaning(self) -> np.ndarray:
        """How far each code's cell leans to the second group: (p₂ − p₁) / (p₂ + p₁), from −1 to 1."""
        first, second = overlap.merged(self.shares, self.cell_of)
        return ((second - first) / nonzero_divisor(second + first))[self.cell_of]

    def shift_score(self, evidence_per_row: float) -> float:
        """Return the normal score of a χ² test that the groups differ in the column."""
        counts = overlap.merged(self.shares, self.cell_of) * self.rows.sum(axis=1, keepdims=True) * evidence_per_row
        return round(float(normal_score(*pearson_chi_square(counts))), 6)

    @cached_property
    def _sampled_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct amounts or days in the sample, and each record's offset among them. NaN comes last."""
        amounts = self.sampled.amounts
        assert amounts is not None
        values = np.floor(amounts.values / DAY) * DAY if amounts.unit == "date" else amounts.values
        return np.unique(values, return_inverse=True)

    @cached_property
    def _sampled_rows(self) -> np.ndarray:
        """The sample's records as [group, distinct amount]."""
        distinct, offsets = self._sampled_values
        keys = [Codes(self.sample_group, 2), Codes(offsets, distinct.size)]
        return NUMPY.tally_combinations(keys).reshape(2, -1)

    @property
    def _is_nested(self) -> bool:
        """Whether the amounts repeat, and each lies in one group."""
        if self.sampled.amounts is None or self.sampled.amounts.values.size < 2 * MIN_ROWS:
            return False
        head = self.sampled.amounts.values[: 2**12]
        if self.sampled.amounts.unit != "date" and (head != np.rint(head))[~np.isnan(head)].any():
            return False
        rows = self._sampled_rows
        is_shared = rows.all(axis=0)
        return (
            rows.sum() >= 2 * rows.shape[1]
            and overlap.shares_of(rows)[:, is_shared].sum(axis=1).max() <= MAX_MATCHED_SHARE
        )

    @property
    def _share_by_size(self) -> float:
        """The squared rank correlation, within groups, between the amounts and their mean targets."""
        rows = self._sampled_rows.sum(axis=0)
        group = self._sampled_rows.argmax(axis=0)
        means = np.bincount(self._sampled_values[1], self.sample_target) / rows
        ranks = np.array([np.arange(rows.size), np.argsort(np.argsort(means, kind="stable"))], np.float64)
        first, second = (
            line - (np.bincount(group, line) / nonzero_divisor(np.bincount(group)))[group] for line in ranks
        )
        return float((first * second).sum() ** 2 / nonzero_divisor((first**2).sum() * (second**2).sum()))

    @cached_property
    def days(self) -> np.ndarray | None:
        """The start of each day that the column holds, in seconds, if it holds dates that each lie in one group."""
        is_dates = self.sampled.amounts is not None and self.sampled.amounts.unit == "date"
        return self._known_values if is_dates and self._is_nested else None

    @property
    def _known_values(self) -> np.ndarray:
        distinct, _ = self._sampled_values
        return distinct[np.isfinite(distinct)]

    @cached_property
    def _names_clusters(self) -> bool:
        """Whether the amounts only name sets of rows that each lie in one group, as days and stores' numbers do."""
        return self.days is not None or (self._is_nested and self._share_by_size <= MAX_SHARE_BY_SIZE)

    @cached_property
    def restates_groups(self) -> bool:
        """Whether next to no row of either group has a counterpart in the other."""
        is_matched = overlap.are_matched(self.rows, self.shares)
        if self.sampled.amounts is None:
            return bool(self.shares[:, is_matched].sum(axis=1).max() <= MAX_MATCHED_SHARE)
        if self._names_clusters:
            return True
        # A bin may straddle the border between the groups, so the sample's own amounts are compared.
        is_matched[self.ordered] = False
        matched_shares = self.shares[:, is_matched].sum(axis=1)
        values = self.sampled.amounts.values
        by_group = [values[(self.sample_group == group) & ~np.isnan(values)] for group in (0, 1)]
        if all(own.size for own in by_group):
            within = [((own >= other.min()) & (own <= other.max())).mean() for own, other in (by_group, by_group[::-1])]
            matched_shares = matched_shares + within * self.shares[:, self.ordered].sum(axis=1)
        return bool(matched_shares.max() <= MAX_MATCHED_SHARE)

    @cached_property
    def clusters(self) -> tuple[Feature, Codes] | None:
        """The column with a code for each cluster, and each sampled record's, if it marks enough clusters."""
        if not self.restates_groups:
            return None
        if self.sampled.amounts is None:
            codes = Codes(self.sample_codes, self.rows.shape[1])
            return (self.feature, codes) if has_enough_clusters(self.weight_sum) else None
        if not self._names_clusters or not has_enough_clusters(self._sampled_rows):
            return None
        distinct, offsets = self._sampled_values
        return with_a_bin_for_each(self.counted, self._known_values), Codes(offsets, distinct.size)

    def is_constant_within(self, clusters: Codes) -> bool:
        """Return whether the column has one code in each cluster of the sample, as a store's size has."""
        example = np.zeros(clusters.size, self.sample_codes.dtype)
        example[clusters.values] = self.sample_codes
        return bool((example[clusters.values] == self.sample_codes).all())
