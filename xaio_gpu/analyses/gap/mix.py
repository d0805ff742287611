"""The split of a gap into mix and remainder, with standard errors. docs/gap.md has the formulas.

For a coalition of features, the remainder is the mean difference between the groups within its cohorts, and the mix is
the rest of the gap. A feature's contribution is its Shapley value in that game. Every figure is a smooth function of
the rows, so its error follows from each row's influence on it, which is linear in the row's target.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...backends.arrays import Codes
from ...common.forking import cached_property
from ...common.stats import nonzero_divisor
from .group_patterns import GroupPatterns, joint_codes, matched_mask
from .regression import Regression

MAX_UNMATCHED_BY_CHANCE = 0.03  # The share of the rows that may be unmatched only because the cohorts are small.
MAX_EXTRA_UNMATCHED = 0.1  # The share that may be unmatched beyond what the coarsest cohorts leave unmatched.
MAX_BANDS = 24
MIN_ROWS_PER_BAND = 30  # of the smaller group, on average
BANDED_DEVIATIONS = 2.5  # The bands cover this many standard deviations each way, and the outermost take the rest.

Player = Sequence[int]
"""The features that share one contribution; most often just one."""


class Estimate(NamedTuple):
    """A figure with its influence function: a row of weight w and target y moves the figure by w·(slope·y + shift)."""

    value: float
    slope: np.ndarray  # [pattern]
    shift: np.ndarray  # [pattern]

    def plus(self, factor: float, other: "Estimate") -> "Estimate":
        """Return this estimate plus `factor` times another."""
        return Estimate(
            self.value + factor * other.value, self.slope + factor * other.slope, self.shift + factor * other.shift
        )


def _coarse_codes(patterns: GroupPatterns, feature: int, size: int) -> np.ndarray:
    """Return a map from a feature's codes to `size` coarser ones, each of similar effects and about equal weight.

    Unmatched values stay apart, in one further code for each group.
    """
    codes = patterns.features[feature]
    shares = patterns.shares(codes)
    is_matched = patterns.are_matched(codes)
    if np.count_nonzero(is_matched) <= size:
        return np.arange(codes.size)
    order = np.argsort(patterns.effects[feature], kind="stable")
    weights = (shares.sum(axis=0) * is_matched)[order]
    quantiles = (weights.cumsum() - weights / 2) / weights.sum()
    coarse = np.empty(codes.size, np.intp)
    coarse[order] = np.minimum((quantiles * size).astype(np.intp), size - 1)
    return np.where(is_matched, coarse, size + (shares[1] > shares[0]))


def _coarsen(patterns: GroupPatterns, feature: int, size: int) -> Codes:
    """Return each pattern's code of a feature, after merging its matched values into `size` codes."""
    coarse = _coarse_codes(patterns, feature, size)
    return Codes(coarse.take(patterns.features[feature].values), int(coarse.max()) + 1)


class Matching:
    """Coarsened exact matching of two groups' patterns, and the split of the gap that follows from it.

    If the cohorts of all the features are too small to hold both groups, some features are coarsened. A row's target is
    then corrected by its *adjustment*: the additive effects of its exact values of those features. Effects seldom just
    add up, so the cohorts are also cut into *bands* of the adjustment, and only rows in one band are compared.
    """

    def __init__(self, patterns: GroupPatterns, mix_sizes: Sequence[float]) -> None:
        """Halve the features' codes until enough rows are matched, starting with those that have a small mix."""
        self.patterns = patterns
        self._columns = list(patterns.features)  # the codes by which each feature is matched
        self._coarsened: set[int] = set()
        sizes = [codes.size for codes in patterns.features]
        if not sizes:
            return
        max_unmatched = self._unmatched_at_coarsest() + MAX_EXTRA_UNMATCHED
        while max(sizes) > 1 and self._is_too_fine(max_unmatched):
            divisible = [j for j, size in enumerate(sizes) if size > 1]
            feature = min(divisible, key=lambda j: mix_sizes[j] / sizes[j] ** 2)
            sizes[feature] //= 2
            self._columns[feature] = _coarsen(patterns, feature, sizes[feature])
            self._coarsened.add(feature)

    @cached_property
    def _regression(self) -> Regression:
        return Regression(self.patterns)

    def _unmatched_at_coarsest(self) -> float:
        """Return the share of the rows that would be unmatched if every feature were as coarse as it can be."""
        patterns = self.patterns
        features = range(len(self._columns))
        _, effects = self._regression.fit(features)
        coarsest = joint_codes([_coarsen(patterns, j, 1) for j in features], patterns.group.size)
        return float(patterns.unmatched_shares(self._banded(coarsest, sum(effects.values()))).mean())

    def _is_too_fine(self, max_unmatched: float) -> bool:
        cohort = self.cohorts()
        return (
            self.patterns.unmatched_by_chance(cohort) > MAX_UNMATCHED_BY_CHANCE
            or self.patterns.unmatched_shares(cohort).mean() > max_unmatched
        )

    def _adjustment_and_fit(self, coalition: Sequence[int]) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Return each pattern's adjustment for a coalition, and its fitted target under that coalition's model.

        Both are the scalar 0 if none of the coalition's features is coarsened.
        """
        if self._coarsened.isdisjoint(coalition):
            return 0.0, 0.0
        intercepts, effects = self._regression.fit(coalition)
        adjustment = sum(effect for j, effect in effects.items() if j in self._coarsened)
        fitted = sum((effect for j, effect in effects.items() if j not in self._coarsened), intercepts + adjustment)
        return adjustment, fitted

    def _banded(self, cohort: Codes, adjustment: np.ndarray | float) -> Codes:
        """Return the cohorts cut into equal-width bands of the adjustment, if there is one and rows are plentiful."""
        patterns = self.patterns
        band_count = min(int(patterns.by_group.rows.min()) // MIN_ROWS_PER_BAND, MAX_BANDS)
        if band_count < 2 or not np.ndim(adjustment):
            return cohort
        centred = adjustment - np.average(adjustment, weights=patterns.moments.weight_sum)
        deviation = math.sqrt(np.average(centred**2, weights=patterns.moments.weight_sum))
        band = (centred / (2 * BANDED_DEVIATIONS * max(deviation, 1e-9)) + 0.5) * band_count
        bands = Codes(band.clip(0, band_count - 1).astype(np.intp), band_count)
        return joint_codes([cohort, bands], patterns.group.size)

    def cohorts(self) -> Codes:
        """Return each pattern's cohort on all the features, as coarsened so far."""
        adjustment, _ = self._adjustment_and_fit(range(len(self._columns)))
        return self._banded(joint_codes(self._columns, self.patterns.group.size), adjustment)

    @cached_property
    def unmatched_shares(self) -> np.ndarray:
        """The share of each group's weight that is unmatched on all the features."""
        return self.patterns.unmatched_shares(self.cohorts())

    @cached_property
    def adjustment(self) -> np.ndarray | float:
        """Each pattern's adjustment for the coalition of all the features, or 0 if none is coarsened."""
        return self._adjustment_and_fit(range(len(self._columns)))[0]

    @cached_property
    def _weight_by_code(self) -> list[np.ndarray]:
        """The weight of each feature's exact codes, with 1 in place of 0."""
        weights = self.patterns.moments.weight_sum
        return [nonzero_divisor(np.bincount(codes.values, weights)) for codes in self.patterns.features]

    def _slope_through_effects(self, slope: np.ndarray, coalition: Sequence[int]) -> np.ndarray | float:
        """Return the further slope of each pattern's influence that comes from fitting the adjustment.

        A row moves the fitted effects of its values. These move the remainder as far as the coarsened matching left
        those values unbalanced between the groups.
        """
        signed_weights = slope * self.patterns.moments.weight_sum
        extra: np.ndarray | float = 0.0
        for j in sorted(self._coarsened.intersection(coalition)):
            codes = self.patterns.features[j].values
            extra = extra - (np.bincount(codes, signed_weights) / self._weight_by_code[j]).take(codes)
        return extra

    def _remainder(self, cohort: Codes, coalition: Sequence[int]) -> Estimate:
        """Return a coalition's remainder: the mean difference between the groups within its matched cohorts."""
        patterns = self.patterns
        moments = patterns.moments
        group_weights = patterns.by_group.weight_sum[:, None]
        adjustment, fitted = self._adjustment_and_fit(coalition)
        cohort = self._banded(cohort, adjustment)
        weight_sum = patterns.sum_by_cohort(cohort, moments.weight_sum)
        totals = patterns.sum_by_cohort(cohort, moments.total - moments.weight_sum * adjustment)
        means = totals / nonzero_divisor(weight_sum)
        shares_by_group = weight_sum / group_weights
        is_matched = matched_mask(patterns.sum_by_cohort(cohort, moments.rows), shares_by_group)
        shares = shares_by_group.mean(axis=0) * is_matched
        matched_share = float(nonzero_divisor(shares.sum()))
        differences = means[1] - means[0]
        remainder = float((shares * differences).sum() / matched_share)

        # A row moves both its cohort's mean and its cohort's share. These arrays are [group, cohort].
        slopes = np.array([[-1], [1]]) * shares / matched_share / nonzero_divisor(weight_sum)
        shifts = (differences - remainder) * is_matched / (2 * matched_share * group_weights) - slopes * means
        cells = patterns.group * cohort.size + cohort.values
        slope = slopes.take(cells)
        extra = self._slope_through_effects(slope, coalition)
        return Estimate(remainder, slope + extra, shifts.take(cells) - slope * adjustment - extra * fitted)

    def _remainders(
        self, players: Sequence[Player], cohort: Codes, coalition: tuple[int, ...]
    ) -> Iterator[tuple[tuple[int, ...], Estimate]]:
        """Yield a coalition of players with its remainder, and then every coalition that adds later players to it."""
        yield coalition, self._remainder(cohort, [feature for player in coalition for feature in players[player]])
        for player in range(coalition[-1] + 1 if coalition else 0, len(players)):
            finer = joint_codes([cohort, *(self._columns[feature] for feature in players[player])], cohort.values.size)
            yield from self._remainders(players, finer, (*coalition, player))

    def split(self, players: Sequence[Player]) -> tuple[Estimate, list[Estimate], Estimate]:
        """Return the gap, each player's contribution to the mix, and the remainder.

        With the Shapley weights w and the remainders R, a contribution is Σ w(|S|)·R(S) over all coalitions S, minus
        Σ (w(|S| − 1) + w(|S|))·R(S) over those that hold the player. So each remainder is computed only once.
        """
        width = len(players)
        pattern_count = self.patterns.group.size
        zero = Estimate(0.0, np.zeros(pattern_count), np.zeros(pattern_count))
        weights = [*(1 / (width * math.comb(width - 1, size)) for size in range(width)), 0.0]
        with_player = [zero] * width
        over_all = gap = remainder = zero
        for coalition, estimate in self._remainders(players, joint_codes([], pattern_count), ()):
            size = len(coalition)
            over_all = over_all.plus(weights[size], estimate)
            for player in coalition:
                with_player[player] = with_player[player].plus(weights[size - 1] + weights[size], estimate)
            if size == 0:
                gap = estimate
            if size == width:
                remainder = estimate
        return gap, [over_all.plus(-1, estimate) for estimate in with_player], remainder

    @cached_property
    def _hidden_variance(self) -> np.ndarray:
        """Each pattern's variance that its influence misses, since a small cohort's rows lie near their own mean."""
        patterns = self.patterns
        cohort = self.cohorts()
        cells = patterns.group * cohort.size + cohort.values
        by_cell = patterns.moments.transformed(1.0, 1.0, -self.adjustment).grouped(cells, 2 * cohort.size)
        has_spread = by_cell.rows > 1
        scatter = (by_cell.variance * by_cell.weight_squared)[has_spread].sum()
        pooled_variance = scatter / nonzero_divisor(by_cell.weight_squared[has_spread].sum())
        shares = patterns.shares(cohort)
        balance = shares / nonzero_divisor(shares.sum(axis=0))
        # In a cohort with equal shares of both groups, half of that variance does show, in the cohort's difference.
        hidden_share = (1 - 2 * balance * (1 - balance)).ravel() / nonzero_divisor(by_cell.rows)
        return pooled_variance * patterns.moments.weight_squared * hidden_share[cells]

    def standard_error(self, estimate: Estimate, *, uses_cohorts: bool = True) -> float:
        """Return an estimate's standard error for independent rows. Only the whole gap does not use the cohorts."""
        patterns = self.patterns
        influence = patterns.moments.transformed(1.0, estimate.slope, estimate.shift).grouped(patterns.group, 2)
        hidden = (estimate.slope**2 * self._hidden_variance).sum() if uses_cohorts else 0.0
        return math.sqrt((influence.variance * influence.weight_squared).sum() + hidden)
