"""Outliers in the target, and the ranges at which they are capped."""

from typing import NamedTuple

import numpy as np

from ..encoding.fixed_point import Range
from ..encoding.privacy import MIN_ROWS
from .marginal import marginal_z_score, null_model
from .sample import Sample
from .significance import search_threshold

OUTLIER_GAP = 5.0  # Outliers begin where the distance from the median jumps by more than this factor.
TAIL_SHARE = 0.1  # Gaps are sought in this outer share of the rows that differ from the median.
MAX_OUTLIER_SHARE = 0.005  # A larger share of the weight is part of the distribution, unless it is just a few rows.


class Caps(NamedTuple):
    """The ranges to which a target is clipped. Each is None if no such outliers were found."""

    everywhere: Range | None = None  # for every figure, since fewer than `MIN_ROWS` rows lie beyond it
    for_learning: Range | None = None  # a narrower one for learning only, if no column predicts the rows beyond it


def _are_predictable(is_outlier: np.ndarray, sample: Sample) -> bool:
    """Return whether any column by itself predicts which records are outliers."""
    model = null_model(sample, is_outlier[None].astype(np.float64))
    threshold = search_threshold(np.log(2 * len(sample.candidates)))
    return any(marginal_z_score(candidate, model) > threshold for candidate in sample.candidates)


def find_caps(sample: Sample) -> Caps:
    """Return the caps for a sample with one target.

    Values are outliers if they lie beyond a gap in the outer tenth, at which the distance from the median jumps more
    than fivefold. They are capped at the most extreme ordinary value.

    If fewer than `MIN_ROWS` rows, with at most a tenth of the weight, differ from the median at all, there is no such
    value. Their distance from the median is then capped at the largest power of ten that does not exceed the least one.
    """
    (values,) = sample.targets
    weights = sample.weights
    order = sample.algebra.argsort(values)
    median = values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
    distances = np.abs(values - median)
    outwards = sample.algebra.argsort(distances)
    outwards = outwards[distances[outwards] > 0]
    ascending = distances[outwards]
    tail_weights = np.cumsum(weights[outwards][::-1])[::-1]
    is_nearly_constant = 0 < sample.evidence[outwards].sum() < MIN_ROWS
    if is_nearly_constant and tail_weights[0] <= TAIL_SHARE * weights.sum():
        max_distance = 10.0 ** np.floor(np.log10(ascending[0]))
        return Caps((float(median - max_distance), float(median + max_distance)))
    is_gap = (ascending[1:] / OUTLIER_GAP > ascending[:-1]) & (tail_weights[1:] <= TAIL_SHARE * tail_weights[:1])
    for_learning = None
    for last_ordinary in ascending[:-1][is_gap]:
        is_outlier = distances > last_ordinary
        ordinary = values[~is_outlier]
        low = float(ordinary.min()) if (values[is_outlier] < median).any() else -np.inf
        high = float(ordinary.max()) if (values[is_outlier] > median).any() else np.inf
        rows = sample.evidence[is_outlier].sum()
        if rows < MIN_ROWS:
            return Caps((low, high), for_learning)
        are_few = rows <= 2 * MIN_ROWS or weights[is_outlier].sum() <= MAX_OUTLIER_SHARE * weights.sum()
        if for_learning is None and are_few and not _are_predictable(is_outlier, sample):
            for_learning = low, high
    return Caps(None, for_learning)
