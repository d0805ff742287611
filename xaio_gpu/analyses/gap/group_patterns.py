"""The patterns of the two groups that a gap lies between, with their cohorts and the features' additive effects.

A *cohort* here is a set of patterns from both groups that agree on some features. It is *matched* if both groups have
enough rows in it to be compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...backends import NUMPY
from ...backends.arrays import Codes
from ...common.forking import cached_property
from ...common.stats import nonzero_divisor
from ...encoding.privacy import MIN_ROWS
from ..moments import Moments

MIN_MATCHED_SHARE = 0.25  # A feature that matches less of either group only tells the groups apart.
MAX_STRAY_RATIO = 30  # A few rows of one group may stand for at most this many times their share in the other.
MAX_SWEEPS = 30  # of backfitting


def joint_codes(columns: Sequence[Codes], length: int) -> Codes:
    """Return one code for each combination of the columns' codes that occurs. With no columns, all `length` are 0."""
    if not columns:
        return Codes(np.zeros(length, np.intp), 1)
    codes, _ = NUMPY.factorize(NUMPY.pack(columns))
    return codes._replace(values=codes.values.astype(np.intp))


def matched_mask(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return which cohorts are matched, from their rows and their shares of each group, both [group, cohort].

    Both groups must be present, and a stray row or two of one cannot stand for a crowd in the other.
    """
    is_stray = (rows < MIN_ROWS) & (shares[::-1] > MAX_STRAY_RATIO * shares)
    return shares.all(axis=0) & ~is_stray.any(axis=0)


@dataclass(frozen=True)
class GroupPatterns:
    """The patterns of two groups. Each pattern holds the rows of one group that agree on all the features.

    Every array has an element for each pattern, and so has the `cohort` that the methods take.
    """

    features: list[Codes]
    group: np.ndarray  # 0 or 1
    moments: Moments

    @cached_property
    def by_group(self) -> Moments:
        """The moments of each of the two groups."""
        return self.moments.grouped(self.group, 2)

    def merged_on(self, features: Sequence[int]) -> tuple["GroupPatterns", np.ndarray]:
        """Return the coarser patterns of just some features, and the position among them of each present pattern."""
        kept = [self.features[j] for j in features]
        merged, examples = NUMPY.factorize(NUMPY.pack([*kept, Codes(self.group, 2)]))
        merged_features = [Codes(codes.values[examples].astype(np.intp), codes.size) for codes in kept]
        moments = self.moments.grouped(merged.values, merged.size)
        return GroupPatterns(merged_features, self.group[examples], moments), merged.values

    def cohorts_of(self, features: Sequence[int]) -> Codes:
        """Return each pattern's cohort on some features."""
        return joint_codes([self.features[j] for j in features], self.group.size)

    def sum_by_cohort(self, cohort: Codes, values: np.ndarray) -> np.ndarray:
        """Return the sums of a value of each pattern, as [group, cohort]."""
        return np.bincount(self.group * cohort.size + cohort.values, values, 2 * cohort.size).reshape(2, -1)

    def shares(self, cohort: Codes) -> np.ndarray:
        """Return each cohort's share of each group's weight, as [group, cohort]."""
        return self.sum_by_cohort(cohort, self.moments.weight_sum) / self.by_group.weight_sum[:, None]

    def are_matched(self, cohort: Codes) -> np.ndarray:
        """Return a mask of the cohorts whose rows have counterparts in the other group."""
        return matched_mask(self.sum_by_cohort(cohort, self.moments.rows), self.shares(cohort))

    def unmatched_shares(self, cohort: Codes) -> np.ndarray:
        """Return the share of each group's weight that lies in unmatched cohorts."""
        return self.shares(cohort)[:, ~self.are_matched(cohort)].sum(axis=1)

    def unmatched_by_chance(self, cohort: Codes) -> float:
        """Return the mean of `unmatched_shares` that would be expected if the groups had the same make-up."""
        rows = self.sum_by_cohort(cohort, self.moments.rows).sum(axis=0)
        chances = self.by_group.rows / self.by_group.rows.sum()
        return float((self.shares(cohort).mean(axis=0) * chances[:, None] ** np.maximum(rows - 1, 0)).sum() / 2)

    def separates_groups(self, cohort: Codes) -> bool:
        """Return whether these cohorts match so little of either group that they only tell the groups apart."""
        return bool(self.unmatched_shares(cohort).max() > 1 - MIN_MATCHED_SHARE)

    def overlap(self, cohort: Codes) -> float:
        """Return the overlap coefficient: 1 if the groups have the same shares, and 0 if they share no cohort."""
        return float(self.shares(cohort).min(axis=0).sum())

    @cached_property
    def effects(self) -> list[np.ndarray]:
        """The effect of each feature's codes, in an additive model of all the features and the group."""
        return self.backfit(self.features)

    def backfit(self, features: Sequence[Codes]) -> list[np.ndarray]:
        """Fit an additive model of the group and these features, and return the effect of each feature's codes."""
        columns = [Codes(self.group, 2), *features]
        weights = self.moments.weight_sum
        weight_sums = [nonzero_divisor(np.bincount(codes.values, weights, codes.size)) for codes in columns]
        tables = [np.zeros(codes.size) for codes in columns]
        residuals = self.moments.total.copy()
        tolerance = 1e-3 * float(self.by_group.variance.mean())
        for _ in range(MAX_SWEEPS):
            largest_gain = 0.0
            for codes, weight_sum, table in zip(columns, weight_sums, tables, strict=True):
                step = np.bincount(codes.values, residuals, codes.size) / weight_sum
                table += step
                residuals -= weights * step.take(codes.values)
                largest_gain = max(largest_gain, float((weight_sum * step**2).sum()))
            if largest_gain < tolerance:
                break
        return tables[1:]
