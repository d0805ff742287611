"""The figures of a gap, each with its influence function, and the intervals that follow from those.

Every figure is a smooth function of the rows. So its error is, to first order, a sum with a term for each row. That sum
varies by row if the rows are independent, and by cluster if whole clusters fall in one group.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...common.forking import cached_property
from ...common.stats import Z_95, kish_rows, nonzero_divisor, student_t_95
from ...encoding.target_form import TargetForm
from ..moments import Moments
from . import overlap
from .gap_sums import Cells

Interval = tuple[float, float]
WEEK = 7
MAX_MISFIT = 0.01  # Residuals with more than this share of the target's variance are taken for noise.
MAX_MEMORY = 0.9  # the autocorrelation of days that is allowed for


def may_be_chance(interval: Interval) -> bool:
    """Return whether an interval is known, and holds 0."""
    return interval[0] <= 0 <= interval[1]


@dataclass(frozen=True)
class Estimate:
    """A figure with its influence function. Sums and products of figures follow the rules of differentiation.

    A row of weight w moves the figure by w times the inner product of its cell's `influence` with its expected
    target, its residual and 1.
    """

    value: float
    influence: np.ndarray  # [3, cell]

    def __add__(self, other: "Estimate | float") -> "Estimate":
        if isinstance(other, Estimate):
            return Estimate(self.value + other.value, self.influence + other.influence)
        return Estimate(self.value + other, self.influence)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def __mul__(self, other: "Estimate | float") -> "Estimate":
        if isinstance(other, Estimate):
            return Estimate(self.value * other.value, self.influence * other.value + other.influence * self.value)
        return Estimate(self.value * other, self.influence * other)


class LikeForLike(NamedTuple):
    """Kitagawa's remainder: the mean difference between two groups within cohorts, weighted by their mean shares."""

    by_cohort: Moments  # [group, cohort]
    is_matched: np.ndarray  # [cohort]

    @classmethod
    def of(cls, moments: Moments, group: np.ndarray, cohort: np.ndarray, is_matched: np.ndarray) -> "LikeForLike":
        """Return the comparison of some cells, given each one's group and cohort."""
        by_cohort = moments.grouped(group * is_matched.size + cohort, 2 * is_matched.size)
        return cls(Moments(*(sums.reshape(2, -1) for sums in by_cohort)), is_matched)

    def weights(self, group_weights: np.ndarray) -> np.ndarray:
        """Return each matched cohort's mean share of the two groups, whose whole weights are given."""
        return (self.by_cohort.weight_sum / group_weights[:, None]).mean(axis=0) * self.is_matched

    @property
    def differences(self) -> np.ndarray:
        """The second group's mean less the first's, in each cohort."""
        return np.diff(self.by_cohort.mean, axis=0)[0]

    def remainder(self, group_weights: np.ndarray) -> float:
        weights = self.weights(group_weights)
        return float((weights * self.differences).sum() / nonzero_divisor(weights.sum()))

    @property
    def pooled_variance(self) -> float:
        """The variance of a row about the mean of its group in its cohort."""
        return self.by_cohort.pooled_variance


@dataclass(frozen=True)
class Figures:
    """The figures of one gap, in the target's units."""

    cells: Cells
    cohort: np.ndarray  # [cell]: the cohort in which it is compared
    is_matched: np.ndarray  # [that cohort]
    form: TargetForm

    @cached_property
    def by_group(self) -> Moments:
        """The moments of each group's scaled target."""
        return self.cells.target.grouped(self.cells.group, 2)

    @cached_property
    def like_for_like(self) -> LikeForLike:
        return LikeForLike.of(self.cells.residual, self.cells.group, self.cohort, self.is_matched)

    @property
    def scale(self) -> float:
        """The size in the target's units of a scaled difference of 1."""
        return self.form.scale if self.form.kind == "numeric" else 1.0

    def mean(self, group: int) -> Estimate:
        """Return a group's mean target."""
        slope = (self.cells.group == group) / self.by_group.weight_sum[group]
        mean = float(self.by_group.mean[group])
        scaled = Estimate(mean, np.array([slope, slope, -slope * mean]))
        return scaled * self.scale + self.form.low if self.form.kind == "numeric" else scaled

    def volume(self, group: int, max_weight: float) -> Estimate:
        """Return a group's weight. Rows come by chance, unless both groups have just as many, as in a panel."""
        is_random = self.by_group.rows[0] != self.by_group.rows[1]
        own = (self.cells.group == group) * 1.0
        if not is_random:  # Only the mean weight can then vary, which is left out here.
            own *= 0
        return Estimate(float(self.by_group.weight_sum[group]), np.array([0 * own, 0 * own, own])) * max_weight

    @cached_property
    def gap(self) -> Estimate:
        """The second group's mean less the first's."""
        return self.mean(1) - self.mean(0)

    @cached_property
    def remainder(self) -> Estimate:
        """The gap between like and like. A row moves both its cohort's mean and its cohort's share."""
        compared = self.like_for_like
        group_weights = self.by_group.weight_sum
        weights = compared.weights(group_weights)
        remainder = compared.remainder(group_weights)
        slopes = np.array([[-1], [1]]) * weights / weights.sum() / nonzero_divisor(compared.by_cohort.weight_sum)
        through_shares = (
            (compared.differences - remainder) * self.is_matched / (2 * weights.sum() * group_weights[:, None])
        )
        constants = through_shares - slopes * compared.by_cohort.mean
        cell = self.cells.group, self.cohort
        return Estimate(remainder, np.array([0 * slopes[cell], slopes[cell], constants[cell]])) * self.scale

    def misfit(self, unexplained_share: float) -> float:
        """Return how far the surrogate's own error may move the remainder, given the share of variance that it misses.

        If that share is tiny, as with a formula, the residuals are no noise but errors that like rows share. They
        matter as far as the groups lie in different cohorts.
        """
        spread = math.sqrt(unexplained_share * self.cells.target.summed().variance) * self.scale
        distance = np.abs(np.diff(overlap.shares_of(self.like_for_like.by_cohort.weight_sum), axis=0)).sum() / 2
        return spread * max(1 - unexplained_share / MAX_MISFIT, 0) * min(3 * float(distance), 2)

    @property
    def unmatched(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's rows that have no counterpart, and their share of its weight."""
        by_cohort = self.like_for_like.by_cohort
        shares = overlap.shares_of(by_cohort.weight_sum)
        return by_cohort.rows[:, ~self.is_matched].sum(axis=1), shares[:, ~self.is_matched].sum(axis=1)


class ClusterLayout(NamedTuple):
    """What is known of each cluster, besides its rows."""

    stratum: np.ndarray  # [cluster]: those that are known to differ, as the days of an outage do, have another
    weekday: np.ndarray | None  # [cluster], if the clusters are days with a weekly pattern
    are_days: bool = False  # Neighbouring days may share their luck too.


class DailySwing(NamedTuple):
    """How the days around two short periods vary, beyond what their rows would by chance."""

    of_mean: float = 0.0  # the variance of a day's mean, in the target's units
    of_volume: float = 0.0  # the variance of a day's volume, over its squared mean
    days: Sequence[int] = (1, 1)  # in each group


@dataclass(frozen=True)
class Uncertainty:
    """The rule that gives a figure its 95% interval."""

    figures: Figures
    redundancy: float  # the number of rows that hold one row's evidence
    layout: ClusterLayout | None  # None if the rows are independent
    is_unknown: bool  # whether the table says nothing of chance, as a summary table does
    swing: DailySwing = DailySwing()  # noqa: RUF009  # for periods with too few days to be the evidence
    misfit: float = 0.0  # how far the surrogate's own error may move the remainder, in the target's units

    def by_rows(self, estimate: Estimate) -> float:
        """Return half the width of the interval, if the rows were independent."""
        figures = self.figures
        _, _, _, target, expected, residual = figures.cells
        on_expected, on_residual, constant = estimate.influence
        products = (target.sum_w2y2 - expected.sum_w2y2 - residual.sum_w2y2) / 2
        squares = on_expected**2 * expected.sum_w2y2 + on_residual**2 * residual.sum_w2y2
        squares += 2 * on_expected * on_residual * products + constant**2 * target.weight_squared
        squares += 2 * constant * (on_expected * expected.sum_w2y + on_residual * residual.sum_w2y)
        # The rows of a small cohort lie near their own mean, which hides one row's worth of their variance.
        cohort_rows = figures.like_for_like.by_cohort.rows[figures.cells.group, figures.cohort]
        through_cohorts = np.minimum(on_residual**2, (on_residual - on_expected) ** 2)
        squares += through_cohorts * figures.like_for_like.pooled_variance * target.weight_squared / cohort_rows
        rows = kish_rows(figures.by_group.weight_sum, figures.by_group.weight_squared)
        variance = max(float((squares * (rows / np.maximum(rows - 1, 1))[figures.cells.group]).sum()), 0)
        return student_t_95(max(rows.min() / self.redundancy - 1, 1)) * math.sqrt(variance * self.redundancy)

    @cached_property
    def cluster_weights(self) -> np.ndarray:
        """The weight of each cluster, as [group, cluster]."""
        return self._by_cluster(self.figures.cells.target.weight_sum)

    def _by_cluster(self, by_cell: np.ndarray) -> np.ndarray:
        cells = self.figures.cells
        size = self.layout.stratum.size if self.layout else 1
        return np.bincount(cells.group * size + cells.cluster, by_cell, 2 * size).reshape(2, size)

    def by_clusters(self, totals: np.ndarray) -> float:
        """Return half the width of the interval of a figure, given what each [group, cluster] adds to its error."""
        assert self.layout is not None
        group, cluster = np.nonzero(self.cluster_weights)
        weights, signs = self.cluster_weights[group, cluster], 2 * group - 1
        _, stratum = np.unique(2 * self.layout.stratum[cluster] + group, return_inverse=True)
        deviations = totals[group, cluster] * signs
        deviations = deviations - (np.bincount(stratum, deviations) / np.bincount(stratum))[stratum]
        spare = group.size - stratum.max() - 1
        freedom, bias = spare, 0.0
        if self.layout.weekday is not None and spare > WEEK + 2:
            # A weekly pattern cancels, except as far as the two periods have different weekdays.
            weekday = self.layout.weekday[cluster]
            effects = np.bincount(weekday, deviations, WEEK) / nonzero_divisor(np.bincount(weekday, minlength=WEEK))
            deviations = deviations - effects[weekday]
            bias = float((signs * (effects - effects.mean())[weekday]).sum())
            freedom -= WEEK - 1
        leverage = weights / np.bincount(stratum, weights)[stratum]
        variance = (deviations**2 / nonzero_divisor(1 - leverage)).sum() * spare / max(freedom, 1)
        if self.layout.are_days:
            # The estimate of an autocorrelation falls short by about 3ρ over the days of each group.
            memory = (deviations[1:] * deviations[:-1]).sum() / nonzero_divisor((deviations**2).sum())
            memory = np.clip(memory + 3 * memory / (group.size / 2), 0, MAX_MEMORY)
            variance *= (1 + memory) / (1 - memory)
        # Welch and Satterthwaite's degrees of freedom, if all clusters vary alike.
        shares = weights / self.cluster_weights.sum(axis=1)[group]
        effective = (shares**2).sum() ** 2 / (shares**4).sum() * freedom / group.size
        return student_t_95(max(effective, 1)) * math.sqrt(variance) + abs(bias)

    def _variance_of_whole_groups(self, estimate: Estimate, by_cell: np.ndarray) -> float:
        """Return the variance that a figure gets from luck which a group's own rows cannot show.

        `by_cell` is what each cell adds to the figure's error.
        """
        figures, swing = self.figures, self.swing
        cells, by_group = figures.cells, figures.by_group
        slopes = np.bincount(cells.group, estimate.influence[1] * cells.target.weight_sum, 2)
        rows = kish_rows(by_group.weight_sum, by_group.weight_squared)
        of_means = by_group.unseen_variance(by_group.pooled_variance) / rows
        of_means += swing.of_mean / figures.scale**2 / np.array(swing.days)
        of_volumes = swing.of_volume / np.array(swing.days) * np.bincount(cells.group, by_cell, 2) ** 2
        return float((slopes**2 * of_means + of_volumes).sum())

    def half_width(self, estimate: Estimate) -> float:
        """Return half the width of a figure's interval, or NaN if that is unknown."""
        if self.is_unknown:
            return math.nan
        cells = self.figures.cells
        sums = cells.expected.total, cells.residual.total, cells.target.weight_sum
        by_cell = (estimate.influence * sums).sum(axis=0)
        own = self.by_clusters(self._by_cluster(by_cell)) if self.layout else self.by_rows(estimate)
        # A figure depends on the surrogate as far as it changes when some of a target is called expected instead.
        on_expected, on_residual, _ = estimate.influence
        reliance = np.abs(np.bincount(cells.group, (on_residual - on_expected) * cells.target.weight_sum, 2)).mean()
        of_surrogate = self.misfit * reliance / self.figures.scale
        return math.sqrt(own**2 + Z_95**2 * self._variance_of_whole_groups(estimate, by_cell) + of_surrogate**2)

    def interval(self, estimate: Estimate) -> Interval:
        half_width = self.half_width(estimate)
        return estimate.value - half_width, estimate.value + half_width
