"""Which of the boxes that the search offers are segments: true on the other half too, and news beside those above."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...common.stats import Z_95, inverse_mills_ratio, nonzero_divisor
from ..moments import Moments
from .search import FOUND, Box, BoxSearch

MAX_TRIED = 40  # boxes for each segment that is wanted
MAX_CONFIRMED = 3  # likewise
MIN_NEWS = 0.1  # of what a box explains, that those above it must leave unexplained
BEYOND_DOUBT = 3.0  # above every bar; the luck that passed such a box is under 1% of its standard error


class SegmentMean(NamedTuple):
    """A segment's mean and its 95% interval, and the rows that these come from."""

    mean: float
    low: float
    high: float
    rows: int


class Segment(NamedTuple):
    """A confirmed box."""

    box: Box
    patterns: np.ndarray
    inside: Moments  # of all its rows
    measured: SegmentMean
    is_beyond_doubt: bool  # and so measured on all its rows

    @property
    def strength(self) -> float:
        """To rank by. The rows that measure a doubtful one have no say in that, or their luck would show."""
        return abs(self.box.score) if self.is_beyond_doubt else math.sqrt(2) * self.box.found


MeasureSegment = Callable[[np.ndarray, bool, float], SegmentMean | None]
"""From a box's patterns, whether all their rows may be used or just those that did not find it, and the score that it
needed, with its sign. None rejects it."""


class _Contrast(NamedTuple):
    score: float
    squares: float  # the fall in squared error, if the inside had a mean of its own


def _contrast(inside: Moments, strata: Moments, redundancy: float) -> _Contrast:
    """Between the inside and the other rows, within each stratum. A few rows of a rare class must not pass for an
    effect, so the larger of each side's own variance and its stratum's counts."""
    outside = strata.without(inside)
    share = inside.weight_sum / nonzero_divisor(strata.weight_sum)
    size = float(np.sum(outside.weight_sum * share))
    if size <= 0:
        return _Contrast(0.0, 0.0)
    excess = float(np.sum(inside.total - share * strata.total))
    usual = strata.variance
    noise = np.sum(
        (1 - share) ** 2 * inside.weight_squared * np.maximum(usual, inside.variance)
        + share**2 * outside.weight_squared * np.maximum(usual, outside.variance)
    )
    return _Contrast(excess / math.sqrt(redundancy * noise) if noise > 0 else 0.0, excess**2 / size)


def _less_its_luck(measured: SegmentMean, sign: float, margin: float) -> SegmentMean:
    """A figure that passed its tests by few standard errors is, on average, lucky by this much."""
    luck = inverse_mills_ratio(margin) * min(measured.high - measured.mean, measured.mean - measured.low)
    return measured._replace(mean=measured.mean - sign * luck / Z_95)


class _SegmentTester:
    """Takes boxes one by one, the clearest first."""

    def __init__(self, search: BoxSearch, measure: MeasureSegment) -> None:
        self._search = search
        self._measure = measure
        self._whole = search.halves.whole
        self._confirming = confirming = search.halves.confirming
        self._everyone = self._whole.summed()
        self._everyone_confirming = confirming.summed()
        self._stratum = np.zeros(self._whole.rows.size, np.intp)  # [pattern]: which of the segments so far it is in
        self._strata = self._whole.grouped(self._stratum, 1)

    def _margins_over_parents(self, box: Box, masks: list[np.ndarray], inside: Moments) -> list[float]:
        search = self._search
        margins = []
        for left_out in range(len(masks) if len(masks) > 1 else 0):
            in_parent = np.logical_and.reduce(masks[:left_out] + masks[left_out + 1 :])
            parent = self._whole.take(np.flatnonzero(in_parent)).summed()
            score = np.sign(box.score) * _contrast(inside, parent, search.redundancy).score
            margins.append(score - search.bar_for_a_condition(len(masks)))
        return margins

    def _admit(self, patterns: np.ndarray) -> None:
        keys = 2 * self._stratum
        keys[patterns] += 1
        is_used = np.bincount(keys) > 0
        self._stratum = (is_used.cumsum() - 1)[keys]
        self._strata = self._whole.grouped(self._stratum, int(is_used.sum()))

    def confirm(self, box: Box) -> Segment | None:
        """None if it fails any test."""
        search = self._search
        sign = np.sign(box.score)
        bar = search.bars[len(box.coalition)]
        masks = [meets.take(search.features[j].codes) for j, meets in box.conditions.items()]
        patterns = np.flatnonzero(np.logical_and.reduce(masks))
        by_stratum = self._whole.take(patterns).grouped(self._stratum[patterns], self._strata.rows.size)
        news = _contrast(by_stratum, self._strata, search.redundancy)
        if sign * news.score < bar:
            return None

        inside = by_stratum.summed()
        plain = _contrast(inside, self._everyone, search.redundancy)
        if news.squares < MIN_NEWS * plain.squares:
            return None
        margin = min(
            [sign * plain.score - bar, sign * news.score - bar, *self._margins_over_parents(box, masks, inside)]
        )
        held_out = self._confirming.take(patterns).summed()
        confirmation = sign * _contrast(held_out, self._everyone_confirming, search.redundancy).score - FOUND
        if margin < 0 or confirmation < 0:
            return None
        is_beyond_doubt = bool(margin >= BEYOND_DOUBT)
        measured = self._measure(patterns, is_beyond_doubt, sign * bar)
        if measured is None or sign * ((measured.low if sign > 0 else measured.high) - self._everyone.mean) <= 0:
            return None
        self._admit(patterns)
        if not is_beyond_doubt:
            measured = _less_its_luck(measured, float(sign), min(math.sqrt(2) * margin, confirmation))
        return Segment(box, patterns, inside, measured, is_beyond_doubt)


def confirmed(search: BoxSearch, most: int, measure: MeasureSegment) -> list[Segment]:
    """Up to so many, the strongest first."""
    judge = _SegmentTester(search, measure)
    found: list[Segment] = []
    for box in search.boxes()[: MAX_TRIED * most]:
        if segment := judge.confirm(box):
            found.append(segment)
            if sum(one.is_beyond_doubt for one in found) == most or len(found) == MAX_CONFIRMED * most:
                break
    return sorted(found, key=lambda segment: -segment.strength)[:most]
