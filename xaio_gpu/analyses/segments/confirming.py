"""The tests that make a box a segment: it must hold on the held-out half, and add to the segments ranked above it.

A box's *margin* is the number of standard errors by which it passes the closest of its tests on all rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...common.stats import Z_95, inverse_mills_ratio, nonzero_divisor
from ..moments import Moments
from .search import MIN_HALF_SCORE, Box, BoxSearch

MAX_TESTED_PER_SEGMENT = 40  # At most this many boxes are tested for each segment that is wanted.
MAX_CONFIRMED_PER_SEGMENT = 3  # Testing stops once this many have passed for each segment that is wanted.
MIN_NEW_SHARE = 0.1  # Earlier segments must leave this share of the variance that a box explains.
BEYOND_DOUBT_MARGIN = 3.0  # From this margin on, the selection bias is under 1% of a standard error.


class SegmentMean(NamedTuple):
    """A segment's mean, its 95% interval, and the number of rows that these come from."""

    mean: float
    low: float
    high: float
    rows: int


class Segment(NamedTuple):
    """A box that has passed every test."""

    box: Box
    patterns: np.ndarray  # the positions of the patterns inside it
    inside: Moments  # the sums of all its rows
    measured: SegmentMean
    is_beyond_doubt: bool  # If so, it is measured on all its rows, and otherwise on the held-out half.

    @property
    def strength(self) -> float:
        """The score by which segments are ranked.

        A doubtful segment is ranked by the searched half alone, scaled up to all rows. If the held-out half had a say,
        the ranking would bias the mean that is measured on it.
        """
        return abs(self.box.score) if self.is_beyond_doubt else math.sqrt(2) * self.box.searched_score


MeasureSegment = Callable[[np.ndarray, bool, float], SegmentMean | None]
"""A function that measures a box, or returns None to reject it.

Its arguments are the box's patterns, whether it may use all their rows rather than the held-out half, and the score
that the box needed, with the sign of the box's own.
"""


class _Contrast(NamedTuple):
    """The difference between the rows inside a box and those outside it."""

    score: float  # in standard errors
    explained: float  # the fall in squared error if the inside gets a mean of its own


def _contrast(inside: Moments, strata: Moments, redundancy: float) -> _Contrast:
    """Compare the rows inside a box with the other rows of the same stratum, summed over the strata.

    Each side's variance is at least its stratum's, so that a few equal rows do not pass for a precise effect.
    """
    outside = strata.without(inside)
    share = inside.weight_sum / nonzero_divisor(strata.weight_sum)
    contrast_weight = float(np.sum(outside.weight_sum * share))
    if contrast_weight <= 0:
        return _Contrast(0.0, 0.0)
    excess = float(np.sum(inside.total - share * strata.total))
    min_variance = strata.variance
    excess_variance = np.sum(
        (1 - share) ** 2 * inside.weight_squared * np.maximum(min_variance, inside.variance)
        + share**2 * outside.weight_squared * np.maximum(min_variance, outside.variance)
    )
    score = excess / math.sqrt(redundancy * excess_variance) if excess_variance > 0 else 0.0
    return _Contrast(score, excess**2 / contrast_weight)


def _without_selection_bias(measured: SegmentMean, sign: float, margin: float) -> SegmentMean:
    """Return the mean corrected for the winner's curse: one that passed by a small margin was probably lucky."""
    half_width = min(measured.high - measured.mean, measured.mean - measured.low)
    bias = inverse_mills_ratio(margin) * half_width / Z_95
    return measured._replace(mean=measured.mean - sign * bias)


class _SegmentTester:
    """The tests of boxes, taken in the order of their rank.

    The segments that have passed so far divide the patterns into strata. A later box must stand out within these.
    """

    def __init__(self, search: BoxSearch, measure: MeasureSegment) -> None:
        self._search = search
        self._measure = measure
        self._whole = search.halves.whole
        self._held_out = search.halves.held_out
        self._overall = self._whole.summed()
        self._overall_held_out = self._held_out.summed()
        self._stratum = np.zeros(self._whole.rows.size, np.intp)  # [pattern]
        self._strata = self._whole.grouped(self._stratum, 1)

    def _margins_over_parents(self, box: Box, masks: list[np.ndarray], inside: Moments) -> list[float]:
        """Return by how much a box passes its test against each parent. `masks` are each condition's patterns."""
        if len(masks) == 1:
            return []
        margins = []
        for dropped in range(len(masks)):
            in_parent = np.logical_and.reduce(masks[:dropped] + masks[dropped + 1 :])
            parent = self._whole.take(np.flatnonzero(in_parent)).summed()
            score = np.sign(box.score) * _contrast(inside, parent, self._search.redundancy).score
            margins.append(score - self._search.parent_threshold(len(masks)))
        return margins

    def _split_strata(self, patterns: np.ndarray, inside: Moments) -> None:
        """Split every stratum into its patterns outside a new segment and those inside it, whose moments are given."""
        self._stratum[patterns] += inside.rows.size
        parts = Moments(*map(np.append, self._strata.without(inside), inside))
        is_used = np.bincount(self._stratum, minlength=parts.rows.size) > 0
        self._stratum = (is_used.cumsum() - 1)[self._stratum]
        self._strata = parts.take(np.flatnonzero(is_used))

    def confirm(self, box: Box) -> Segment | None:
        """Return the box as a segment, which later boxes must then add to, or None if it fails a test."""
        search = self._search
        sign = np.sign(box.score)
        threshold = search.thresholds[len(box.coalition)]
        masks = [code_mask.take(search.features[j].codes) for j, code_mask in box.code_masks.items()]
        patterns = np.flatnonzero(np.logical_and.reduce(masks))
        by_stratum = self._whole.take(patterns).grouped(self._stratum[patterns], self._strata.rows.size)
        stratified = _contrast(by_stratum, self._strata, search.redundancy)
        if sign * stratified.score < threshold:
            return None

        inside = by_stratum.summed()
        marginal = _contrast(inside, self._overall, search.redundancy)
        if stratified.explained < MIN_NEW_SHARE * marginal.explained:
            return None

        margin = min(
            sign * marginal.score - threshold,
            sign * stratified.score - threshold,
            *self._margins_over_parents(box, masks, inside),
        )
        held_out = _contrast(self._held_out.take(patterns).summed(), self._overall_held_out, search.redundancy)
        held_out_margin = sign * held_out.score - MIN_HALF_SCORE
        if margin < 0 or held_out_margin < 0:
            return None

        is_beyond_doubt = bool(margin >= BEYOND_DOUBT_MARGIN)
        measured = self._measure(patterns, is_beyond_doubt, sign * threshold)
        if measured is None:
            return None
        nearer_end = measured.low if sign > 0 else measured.high
        if sign * (nearer_end - self._overall.mean) <= 0:
            return None

        self._split_strata(patterns, by_stratum)
        if not is_beyond_doubt:
            measured = _without_selection_bias(measured, float(sign), min(math.sqrt(2) * margin, held_out_margin))
        return Segment(box, patterns, inside, measured, is_beyond_doubt)


def confirm_segments(search: BoxSearch, top: int, measure: MeasureSegment) -> list[Segment]:
    """Run a search, test its boxes, and return at most `top` segments, the strongest first."""
    tester = _SegmentTester(search, measure)
    segments: list[Segment] = []
    for box in search.boxes()[: MAX_TESTED_PER_SEGMENT * top]:
        if segment := tester.confirm(box):
            segments.append(segment)
            beyond_doubt = sum(segment.is_beyond_doubt for segment in segments)
            if beyond_doubt == top or len(segments) == MAX_CONFIRMED_PER_SEGMENT * top:
                break
    return sorted(segments, key=lambda segment: -segment.strength)[:top]
