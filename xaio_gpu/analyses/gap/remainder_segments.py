"""The segments in which a gap's remainder differs from what it is elsewhere.

The search takes the remainder as the slope of the residual on the group, once both are centred within each cohort. That
slope is a weighted mean of one figure for each row, so the ordinary search for segments can find where it stands out.
Each segment is then measured as the whole gap is, on just those of its rows that have a counterpart inside it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...common.forking import cached_property
from ...common.stats import Z_95, nonzero_divisor
from ...engine.surrogate_fit import SurrogateFit
from ...tables.source import Source
from ..moments import Halves, Moments, PatternBuckets, moments_of
from ..segments import screening
from ..segments.confirming import Segment, SegmentMean, confirm_segments
from ..segments.grouping import Grouping
from ..segments.screening import ScreenedColumn
from ..segments.segment_table import SearchOptions, SearchSpace
from .adjustment import Cohorts
from .compared_columns import ComparedColumn
from .estimates import Figures, LikeForLike
from .gap_sums import ResidualSummer

SEARCHED_COLUMNS = 6


class LocalGap(NamedTuple):
    """The gap between like and like among some patterns, and the rows that it is measured on."""

    value: float
    standard_error: float
    rows: np.ndarray  # [group]
    share: float  # the mean of their shares of the two groups


def _as_slopes(moments: Moments, centred_group: np.ndarray, cohort_mean: np.ndarray) -> Moments:
    """Return the moments of each row's slope (y − cohort_mean) / centred_group, weighted by centred_group²."""
    reciprocal = np.sign(centred_group) / nonzero_divisor(np.abs(centred_group))
    return moments.transformed(centred_group**2, reciprocal, -reciprocal * cohort_mean)


@dataclass(frozen=True)
class RemainderSearch:
    """A search for segments of the gap between like and like. Every array has an element for each pattern."""

    space: SearchSpace
    halves: Halves  # the moments of the residuals
    targets: Moments
    group: np.ndarray
    cohort: np.ndarray  # as `Cohorts.of` gives it
    cohorts: Cohorts
    options: SearchOptions

    def _compared(self, moments: Moments, patterns: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        return self.cohorts.compared(self.cohort[patterns], self.group[patterns], np.array(moments[:2]))

    @cached_property
    def _group_weights(self) -> np.ndarray:
        return np.bincount(self.group, self.halves.whole.weight_sum)

    @cached_property
    def _slopes(self) -> Halves:
        """The moments that are searched. Their mean over any patterns is about the gap between like and like there."""
        whole = self.halves.whole
        cohort, is_matched = self._compared(whole, slice(None))
        weight_sum = nonzero_divisor(np.bincount(cohort, whole.weight_sum))
        centred = self.group - (np.bincount(cohort, whole.weight_sum * self.group) / weight_sum)[cohort]
        cohort_mean = (np.bincount(cohort, whole.total) / weight_sum)[cohort]
        return Halves(*(_as_slopes(moments, centred * is_matched[cohort], cohort_mean) for moments in self.halves))

    @cached_property
    def _least_variance(self) -> float:
        """The variance of a residual, below which a few equal rows may not take that of a segment."""
        whole = self.halves.whole
        return LikeForLike.of(whole, self.group, *self._compared(whole, slice(None))).pooled_variance

    def gap_within(self, patterns: np.ndarray, moments: Moments | None = None) -> LocalGap:
        """Return the gap among just these patterns, in all their rows or in those that `moments` are of."""
        moments = (moments or self.halves.whole).take(patterns)
        compared = LikeForLike.of(moments, self.group[patterns], *self._compared(moments, patterns))
        weights = compared.weights(self._group_weights)
        by_cohort = compared.by_cohort
        slopes = weights / nonzero_divisor(weights.sum()) / nonzero_divisor(by_cohort.weight_sum)
        variances = np.maximum(by_cohort.variance, self._least_variance)
        error = math.sqrt((slopes**2 * by_cohort.weight_squared * variances).sum() * self.space.redundancy)
        rows = by_cohort.rows[:, compared.is_matched].sum(axis=1)
        return LocalGap(compared.remainder(self._group_weights), error, rows, float(weights.sum()))

    def plain_gap(self, patterns: np.ndarray) -> float:
        """Return the second group's mean target less the first's, among these patterns."""
        return float(np.diff(self.targets.take(patterns).grouped(self.group[patterns], 2).mean)[0])

    def gap_outside(self, patterns: np.ndarray) -> LocalGap:
        """Return the gap among all the other patterns."""
        is_outside = np.ones(self.group.size, bool)
        is_outside[patterns] = False
        return self.gap_within(np.flatnonzero(is_outside))

    def _measure(self, patterns: np.ndarray, uses_all_rows: bool, threshold: float) -> SegmentMean | None:
        """Return a box's own gap, or None if it has too few matched rows or no longer stands out.

        The search compares each row with its whole cohort. Here the row's counterparts must be inside the box too, and
        the box may fall one standard error short of `threshold`.
        """
        whole = self.gap_within(patterns)
        if whole.rows.min() < max(self.options.min_rows / 2, 2):
            return None
        outside = self.gap_outside(patterns)
        measured = whole if uses_all_rows else self.gap_within(patterns, self.halves.held_out)
        excess = np.sign(threshold) * (whole.value - outside.value)
        if min(*measured.rows, *outside.rows) < 2 or excess < (abs(threshold) - 1) * whole.standard_error:
            return None
        gap, error, rows, _ = measured
        return SegmentMean(gap, gap - Z_95 * error, gap + Z_95 * error, int(rows.sum()))

    def segments(self) -> list[Segment]:
        """Return the segments in which the gap differs from what it is elsewhere, the strongest first."""
        if not self._slopes.whole.weight_sum.any():
            return []
        return confirm_segments(self.space.box_search(self._slopes, self.options), self.options.top, self._measure)


def _screened(column: ComparedColumn, residuals: np.ndarray, min_rows: int) -> ScreenedColumn:
    """Return a column with the gap of the residuals at each of its codes, weighted by its precision."""
    precision = column.weight_sum.prod(axis=0) / nonzero_divisor(column.weight_sum.sum(axis=0))
    differences = np.diff(residuals / nonzero_divisor(column.weight_sum), axis=0)[0]
    grouping = Grouping.of(column.feature.coding, column.rows.sum(axis=0), min_rows)
    return ScreenedColumn(grouping, np.array([precision, precision * differences]))


def search_remainder(
    source: Source,
    summer: ResidualSummer,
    residuals: Mapping[ComparedColumn, np.ndarray],
    fit: SurrogateFit,
    figures: Figures,
    options: SearchOptions,
) -> RemainderSearch | None:
    """Screen every column for where the remainder varies, and return the search of the best, or None if none varies.

    The columns that act together with the group in the surrogate come first, since that has screened their pairs.
    """
    screened = {column: _screened(column, sums, options.min_rows) for column, sums in residuals.items()}
    noise = figures.cells.residual.summed().noise * fit.prepared.redundancy
    with_group = {position for term in fit.surrogate.terms if 0 in term.columns for position in term.columns}
    best = [column for column in screened if screened[column].grouping.size > 1]
    best.sort(key=lambda column: (column.position not in with_group, -screening.merit_alone(screened[column], noise)))
    rows = int(figures.by_group.rows.sum())
    groupings = screening.within_pattern_limit([screened[column] for column in best[:SEARCHED_COLUMNS]], rows)
    if not groupings:
        return None
    features = [column.feature for column in best[: len(groupings)]]
    by_bucket = source.answer(summer.by_bucket(list(zip(features, groupings, strict=True))))
    of_residuals, of_targets = np.split(by_bucket.sums, 2)
    fixed_point = summer.targets.profile.fixed_point
    (group, cohort, *groups), buckets = PatternBuckets.of(by_bucket._replace(sums=of_residuals), fixed_point)
    targets = moments_of(of_targets, fixed_point).grouped(buckets.pattern, group.size)
    space = SearchSpace(
        codings=[feature.coding for feature in features],
        groupings=groupings,
        codes=[grouping.examples[line] for grouping, line in zip(groupings, groups, strict=True)],
        algebra=fit.surrogate.sample.algebra,
        column_count=len(screened),
        redundancy=fit.prepared.redundancy,
    )
    if figures.remainder.value < 0:  # A segment ties with its complement. Report the one with the remainder's sign.
        options = replace(options, signs=options.signs[::-1])
    return RemainderSearch(space, buckets.halves(), targets, group.astype(np.intp), cohort, summer.cohorts, options)
