"""Where a gap's remainder sits.

The gap between like and like is the slope of the target on the group, each less its mean in the row's cohort. That is a
weighted mean of one figure per row, so the search for segments finds where it stands out.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...common.forking import cached_property
from ...common.stats import Z_95, nonzero_divisor
from ..moments import Halves, Moments
from ..segments.confirming import Segment, SegmentMean, confirmed
from ..segments.segment_table import SearchOptions, SearchSpace


@dataclass(frozen=True)
class LikeForLike:
    """Every array has an element for each pattern."""

    ground: SearchSpace
    halves: Halves  # of the target, less the effects that the cohorts do not allow for
    group: np.ndarray
    cohort: np.ndarray
    wish: SearchOptions

    def _leans_and_centres(self, moments: Moments, patterns: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """For each of these patterns, which the moments are of: its group less its cohort's mean one, and the cohort's
        mean target."""
        cohort = self.cohort[patterns]
        group = self.group[patterns]
        weight_sum = nonzero_divisor(np.bincount(cohort, moments.weight_sum))
        lean = group - (np.bincount(cohort, moments.weight_sum * group) / weight_sum)[cohort]
        return lean * (np.abs(lean) > 1e-12), (np.bincount(cohort, moments.total) / weight_sum)[cohort]

    @staticmethod
    def _as_differences(moments: Moments, lean: np.ndarray, centre: np.ndarray) -> Moments:
        slope = np.sign(lean) / nonzero_divisor(np.abs(lean))
        return moments.transformed(lean**2, slope, -slope * centre)

    @cached_property
    def _differences(self) -> Halves:
        lean, centre = self._leans_and_centres(self.halves.whole, slice(None))
        return Halves(*(self._as_differences(moments, lean, centre) for moments in self.halves))

    def _within(self, moments: Moments, patterns: np.ndarray, min_rows: float) -> tuple[float, float, int] | None:
        """The gap among just these patterns, its standard error, and the rows that have a like there."""
        moments = moments.take(patterns)
        lean, centre = self._leans_and_centres(moments, patterns)
        is_matched = (lean != 0) & (moments.rows > 0)
        rows = np.bincount(self.group[patterns], moments.rows * is_matched, 2)
        freedom = rows.sum() - np.unique(self.cohort[patterns][is_matched]).size - 1
        if rows.min() < max(min_rows, 2) or freedom < 1:
            return None
        differences = self._as_differences(moments, lean, centre).summed()
        everyone = self._differences.whole.summed()
        usual_noise = everyone.scatter_about(everyone.mean) / everyone.weight_sum * differences.weight_sum
        noise = max(differences.scatter_about(differences.mean) * rows.sum() / freedom, usual_noise)
        error = math.sqrt(noise * self.ground.redundancy) / differences.weight_sum
        return float(differences.mean), float(error), int(rows.sum())

    def elsewhere(self, patterns: np.ndarray) -> float:
        """The gap among the other patterns."""
        whole = self._differences.whole
        return float(whole.summed().without(whole.take(patterns).summed()).mean)

    def _measure(self, patterns: np.ndarray, is_whole: bool, bar: float) -> SegmentMean | None:
        """The search compares a row with its whole cohort. Here its like must be in the segment too."""
        min_rows = self.wish.min_rows / 2
        whole = self._within(self.halves.whole, patterns, min_rows)
        held_out = whole if is_whole else self._within(self.halves.confirming, patterns, min_rows / 4)
        if whole is None or held_out is None:
            return None
        elsewhere = self.elsewhere(patterns)
        stands_out = np.sign(bar) * (whole[0] - elsewhere) >= (abs(bar) - 1) * whole[1]
        mean, error, rows = held_out
        return SegmentMean(mean, mean - Z_95 * error, mean + Z_95 * error, rows) if stands_out else None

    def segments(self) -> list[Segment]:
        """Those in which the gap is not what it is elsewhere."""
        if not self.ground.codings or not self._differences.whole.weight_sum.any():
            return []
        return confirmed(self.ground.search(self._differences, self.wish), self.wish.most, self._measure)
