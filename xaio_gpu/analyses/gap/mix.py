"""Splits a gap between two groups into mix and remainder. docs/gap.md has the formulas.

For a coalition, the remainder is the mean difference between the groups within its cohorts, and the mix is the rest
of the gap. Each feature's contribution is its Shapley value in that game. Every figure is a smooth function of the
rows, so its error follows from each row's influence on it, which is linear in the row's target.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...backends.arrays import Codes
from ...common.forking import cached_property
from ...common.stats import nonzero_divisor
from .regression import GroupPatterns, Regression, have_a_like, number

MAX_SPARSE = 0.03  # of the rows, that may have no like only because the cohorts are too fine
MAX_APART = 0.1  # likewise, because features that go together set the groups apart
MAX_BANDS = 24
ROWS_PER_BAND = 30  # of the smaller group
BANDED_REACH = 2.5  # standard deviations each way

Player = Sequence[int]
"""The features that share one contribution; most often just one."""


class Estimate(NamedTuple):
    """A figure, and each line's influence on it: the line's weight times slope·y + shift."""

    value: float
    slope: np.ndarray
    shift: np.ndarray

    def plus(self, factor: float, other: "Estimate") -> "Estimate":
        """This one and a multiple of another."""
        return Estimate(
            self.value + factor * other.value, self.slope + factor * other.slope, self.shift + factor * other.shift
        )


def _coarser(lines: GroupPatterns, feature: int, size: int) -> np.ndarray:
    """[code]: so many groups of like effect and like size. A value that only one group has stays apart."""
    codes = lines.features[feature]
    shares = lines.shares(codes)
    is_shared = lines.are_matched(codes)
    if np.count_nonzero(is_shared) <= size:
        return np.arange(codes.size)
    order = np.argsort(lines.effects[feature], kind="stable")
    weights = (shares.sum(axis=0) * is_shared)[order]
    middles = (weights.cumsum() - weights / 2) / weights.sum()
    groups = np.empty(codes.size, np.intp)
    groups[order] = np.minimum((middles * size).astype(np.intp), size - 1)
    return np.where(is_shared, groups, size + (shares[1] > shares[0]))


def _coarsened(lines: GroupPatterns, feature: int, size: int) -> Codes:
    groups = _coarser(lines, feature, size)
    return Codes(groups.take(lines.features[feature].values), int(groups.max()) + 1)


class Matching:
    """Cohorts in which both groups have rows.

    If the features' values are too fine for that, some are matched in groups. Within such a group, a row's target is
    first adjusted by its own value's effect. Effects seldom just add up, so its like must have about the same sum of
    those effects too.
    """

    def __init__(self, lines: GroupPatterns, importance: Sequence[float]) -> None:
        """The features that matter least to the gap are made coarser first."""
        self.lines = lines
        self.columns = list(lines.features)
        self._coarsened: set[int] = set()
        sizes = [codes.size for codes in lines.features]
        if not sizes:
            return
        allowed = self._unmatched_at_best() + MAX_APART
        while max(sizes) > 1 and self._is_too_fine(allowed):
            divisible = [j for j, size in enumerate(sizes) if size > 1]
            feature = min(divisible, key=lambda j: importance[j] / sizes[j] ** 2)
            sizes[feature] //= 2
            self.columns[feature] = _coarsened(lines, feature, sizes[feature])
            self._coarsened.add(feature)

    def _unmatched_at_best(self) -> float:
        """The share of the rows, if every feature were as coarse as can be."""
        lines = self.lines
        everything = range(len(self.columns))
        effect = sum(self._regression.of(everything)[1].values())
        coarsest = number([_coarsened(lines, j, 1) for j in everything], lines.group.size)
        return float(lines.unmatched_shares(self._banded(coarsest, effect)).mean())

    def _is_too_fine(self, allowed: float) -> bool:
        cohorts = self.cohorts
        return (
            self.lines.unmatched_by_chance(cohorts) > MAX_SPARSE
            or self.lines.unmatched_shares(cohorts).mean() > allowed
        )

    def _banded(self, cohort: Codes, adjustment: np.ndarray | float) -> Codes:
        """Cut into bands of the adjustment, of one width."""
        lines = self.lines
        bands = min(int(lines.groups.rows.min()) // ROWS_PER_BAND, MAX_BANDS)
        if bands < 2 or not np.ndim(adjustment):
            return cohort
        centred = adjustment - np.average(adjustment, weights=lines.moments.weight_sum)
        spread = math.sqrt(np.average(centred**2, weights=lines.moments.weight_sum))
        positions = (centred / (2 * BANDED_REACH * max(spread, 1e-9)) + 0.5) * bands
        return number([cohort, Codes(positions.clip(0, bands - 1).astype(np.intp), bands)], lines.group.size)

    @property
    def cohorts(self) -> Codes:
        """Each line's, by all the features."""
        adjustment, _ = self._adjusting(range(len(self.columns)))
        return self._banded(number(self.columns, self.lines.group.size), adjustment)

    @cached_property
    def unmatched_shares(self) -> np.ndarray:
        """[group]."""
        return self.lines.unmatched_shares(self.cohorts)

    @cached_property
    def _regression(self) -> Regression:
        return Regression(self.lines)

    def _adjusting(self, coalition: Sequence[int]) -> tuple[np.ndarray | float, np.ndarray | float]:
        """[line]: the effects of the coalition's features that are matched in groups, and the whole sum of tables."""
        if self._coarsened.isdisjoint(coalition):
            return 0.0, 0.0
        levels, effects = self._regression.of(coalition)
        adjustment = sum(effect for j, effect in effects.items() if j in self._coarsened)
        return adjustment, sum(
            (effect for j, effect in effects.items() if j not in self._coarsened), levels + adjustment
        )

    @cached_property
    def adjustment(self) -> np.ndarray | float:
        """[line]: by all the features."""
        return self._adjusting(range(len(self.columns)))[0]

    @cached_property
    def _weight_sums(self) -> list[np.ndarray]:
        """Per feature, [code]."""
        return [
            nonzero_divisor(np.bincount(codes.values, self.lines.moments.weight_sum)) for codes in self.lines.features
        ]

    def _through_the_effects(self, slope: np.ndarray, coalition: Sequence[int]) -> np.ndarray | float:
        """[line]: a row also moves its values' effects, which count as far as matching left those values uneven."""
        signed_weight_sum = slope * self.lines.moments.weight_sum
        found: np.ndarray | float = 0.0
        for j in sorted(self._coarsened.intersection(coalition)):
            codes = self.lines.features[j].values
            found = found - (np.bincount(codes, signed_weight_sum) / self._weight_sums[j]).take(codes)
        return found

    @cached_property
    def _hidden_noise(self) -> np.ndarray:
        """[line]: the variance that does not show, because a small cohort's rows lie near their own mean."""
        lines = self.lines
        cohorts = self.cohorts
        cells = lines.group * cohorts.size + cohorts.values
        by_cell = lines.moments.transformed(1.0, 1.0, -self.adjustment).grouped(cells, 2 * cohorts.size)
        has_spread = by_cell.rows > 1
        variance = (by_cell.variance * by_cell.weight_squared)[has_spread].sum() / nonzero_divisor(
            by_cell.weight_squared[has_spread].sum()
        )
        share_of_own_group = lines.shares(cohorts) / nonzero_divisor(lines.shares(cohorts).sum(axis=0))
        # Where the groups are alike in size, half of it shows in the cohorts' differences.
        hidden = (1 - 2 * share_of_own_group * (1 - share_of_own_group)).ravel() / nonzero_divisor(by_cell.rows)
        return variance * lines.moments.weight_squared * hidden[cells]

    def error(self, estimate: Estimate, *, rests_on_cohorts: bool = True) -> float:
        """Its standard error, if the rows are independent."""
        lines = self.lines
        influence = lines.moments.transformed(1.0, estimate.slope, estimate.shift).grouped(lines.group, 2)
        hidden = (estimate.slope**2 * self._hidden_noise).sum() if rests_on_cohorts else 0.0
        return math.sqrt((influence.variance * influence.weight_squared).sum() + hidden)

    def _remainder(self, cohort: Codes, coalition: Sequence[int]) -> Estimate:
        lines = self.lines
        adjustment, fitted = self._adjusting(coalition)
        cohort = self._banded(cohort, adjustment)
        moments = lines.moments
        weight_sum = lines.by_cohort(cohort, moments.weight_sum)
        rows = lines.by_cohort(cohort, moments.rows)
        means = lines.by_cohort(cohort, moments.total - moments.weight_sum * adjustment) / nonzero_divisor(weight_sum)
        by_group = weight_sum / lines.groups.weight_sum[:, None]
        is_matched = have_a_like(rows, by_group)
        shares = by_group.mean(axis=0) * is_matched
        matched = float(nonzero_divisor(shares.sum()))
        differences = means[1] - means[0]
        remainder = float((shares * differences).sum() / matched)

        # A row moves its cohort's mean, and its cohort's share.
        slopes = np.array([[-1], [1]]) * shares / matched / nonzero_divisor(weight_sum)
        shifts = (differences - remainder) * is_matched / (
            2 * matched * lines.groups.weight_sum[:, None]
        ) - slopes * means
        cells = lines.group * cohort.size + cohort.values
        slope = slopes.take(cells)
        added = self._through_the_effects(slope, coalition)
        return Estimate(remainder, slope + added, shifts.take(cells) - slope * adjustment - added * fitted)

    def _remainders(
        self, players: Sequence[Player], cohort: Codes, taken: tuple[int, ...]
    ) -> Iterator[tuple[tuple[int, ...], Estimate]]:
        """Of this coalition, and of all that add later players to it."""
        yield taken, self._remainder(cohort, [feature for player in taken for feature in players[player]])
        for player in range(taken[-1] + 1 if taken else 0, len(players)):
            finer = number([cohort, *(self.columns[feature] for feature in players[player])], cohort.values.size)
            yield from self._remainders(players, finer, (*taken, player))

    def split(self, players: Sequence[Player]) -> tuple[Estimate, list[Estimate], Estimate]:
        """The gap, each player's contribution, and the remainder."""
        width = len(players)
        nothing = Estimate(0.0, np.zeros(self.lines.group.size), np.zeros(self.lines.group.size))
        weights = [*(1 / (width * math.comb(width - 1, size)) for size in range(width)), 0.0]  # The last is w(−1) too.
        with_player = [nothing] * width
        common = gap = remainder = nothing
        for coalition, estimate in self._remainders(players, number([], self.lines.group.size), ()):
            size = len(coalition)
            common = common.plus(weights[size], estimate)
            for player in coalition:
                with_player[player] = with_player[player].plus(weights[size - 1] + weights[size], estimate)
            gap = estimate if size == 0 else gap
            remainder = estimate if size == width else remainder
        return gap, [common.plus(-1, estimate) for estimate in with_player], remainder
