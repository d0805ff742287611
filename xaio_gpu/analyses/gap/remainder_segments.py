"""The segments in which a gap's remainder differs from what it is elsewhere.

The gap between like and like is here the slope of the target on the group, once both are centred within each cohort (a
fixed-effects regression). That slope is a weighted mean of one figure for each row, so the ordinary search for segments
can find where it stands out.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...common.forking import cached_property
from ...common.stats import Z_95, nonzero_divisor
from ..moments import Halves, Moments
from ..segments.confirming import Segment, SegmentMean, confirm_segments
from ..segments.segment_table import SearchOptions, SearchSpace


class _LocalGap(NamedTuple):
    """The gap between like and like among some patterns."""

    value: float
    standard_error: float
    matched_rows: int


def _as_slopes(moments: Moments, centred_group: np.ndarray, cohort_mean: np.ndarray) -> Moments:
    """Return the moments of each row's slope (y − cohort_mean) / centred_group, weighted by centred_group²."""
    reciprocal = np.sign(centred_group) / nonzero_divisor(np.abs(centred_group))
    return moments.transformed(centred_group**2, reciprocal, -reciprocal * cohort_mean)


@dataclass(frozen=True)
class RemainderSearch:
    """A search for segments of the gap between like and like. Every array has an element for each pattern."""

    space: SearchSpace
    halves: Halves  # the moments of the target, minus the effects that the cohorts do not hold equal
    group: np.ndarray
    cohort: np.ndarray
    options: SearchOptions

    def _centre(self, moments: Moments, patterns: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return each pattern's group minus its cohort's mean group, and its cohort's mean target.

        Only these `patterns` count, and `moments` are theirs. The first array is 0 in a cohort of just one group.
        """
        cohort = self.cohort[patterns]
        group = self.group[patterns]
        weight_sum = nonzero_divisor(np.bincount(cohort, moments.weight_sum))
        centred = group - (np.bincount(cohort, moments.weight_sum * group) / weight_sum)[cohort]
        return centred * (np.abs(centred) > 1e-12), (np.bincount(cohort, moments.total) / weight_sum)[cohort]

    @cached_property
    def _slopes(self) -> Halves:
        """The moments that are searched. Their mean over any patterns is the gap between like and like there."""
        centred_group, cohort_mean = self._centre(self.halves.whole, slice(None))
        return Halves(*(_as_slopes(moments, centred_group, cohort_mean) for moments in self.halves))

    def _gap_within(self, moments: Moments, patterns: np.ndarray, min_rows: float) -> _LocalGap | None:
        """Return the gap among just these patterns, or None if either group has under `min_rows` matched rows there."""
        moments = moments.take(patterns)
        centred_group, cohort_mean = self._centre(moments, patterns)
        is_matched = (centred_group != 0) & (moments.rows > 0)
        rows = np.bincount(self.group[patterns], moments.rows * is_matched, 2)
        freedom = rows.sum() - np.unique(self.cohort[patterns][is_matched]).size - 1
        if rows.min() < max(min_rows, 2) or freedom < 1:
            return None
        slopes = _as_slopes(moments, centred_group, cohort_mean).summed()
        overall = self._slopes.whole.summed()
        min_scatter = overall.scatter_about(overall.mean) / overall.weight_sum * slopes.weight_sum
        scatter = max(slopes.scatter_about(slopes.mean) * rows.sum() / freedom, min_scatter)
        error = math.sqrt(scatter * self.space.redundancy) / slopes.weight_sum
        return _LocalGap(float(slopes.mean), float(error), int(rows.sum()))

    def gap_outside(self, patterns: np.ndarray) -> float:
        """Return the gap between like and like among all the other patterns."""
        whole = self._slopes.whole
        return float(whole.summed().without(whole.take(patterns).summed()).mean)

    def _measure(self, patterns: np.ndarray, uses_all_rows: bool, threshold: float) -> SegmentMean | None:
        """Return a box's own gap, or None if it has too few matched rows or no longer stands out.

        The search compares each row with its whole cohort. Here the row's counterparts must be inside the box too, and
        the box may fall one standard error short of `threshold`.
        """
        min_rows = self.options.min_rows / 2
        whole = self._gap_within(self.halves.whole, patterns, min_rows)
        measured = whole if uses_all_rows else self._gap_within(self.halves.held_out, patterns, min_rows / 4)
        if whole is None or measured is None:
            return None
        excess = np.sign(threshold) * (whole.value - self.gap_outside(patterns))
        stands_out = excess >= (abs(threshold) - 1) * whole.standard_error
        gap, error, rows = measured
        return SegmentMean(gap, gap - Z_95 * error, gap + Z_95 * error, rows) if stands_out else None

    def segments(self) -> list[Segment]:
        """Return the segments in which the gap differs from what it is elsewhere, the strongest first."""
        if not self.space.codings or not self._slopes.whole.weight_sum.any():
            return []
        return confirm_segments(self.space.box_search(self._slopes, self.options), self.options.top, self._measure)
