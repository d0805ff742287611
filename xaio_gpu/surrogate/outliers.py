"""Finds the values of a target that stand far apart from all others."""

from typing import NamedTuple

import numpy as np

from ..encoding.fixed_point import Range
from ..encoding.privacy import MIN_ROWS
from .marginal import marginal_score, null_model
from .sample import Sample
from .significance import search_threshold

GAP = 5.0  # A value stands apart if it is so many times as far from the median as the next nearer one.
TAIL = 0.1  # of the rows that differ from the median, among which gaps are looked for
MAX_APART = 0.005  # of the rows; more are part of the distribution, explained or not


class Caps(NamedTuple):
    """The ranges to which a target is cut."""

    everywhere: Range | None = None  # in every figure, since under FEWEST_ROWS rows lie beyond
    for_learning: Range | None = None  # a narrower one, if the few rows beyond it go with no column


def _are_explained(is_apart: np.ndarray, sample: Sample) -> bool:
    model = null_model(sample, is_apart[None].astype(np.float64))
    needed = search_threshold(np.log(2 * len(sample.candidates)))
    return any(marginal_score(candidate, model) > needed for candidate in sample.candidates)


def find_caps(sample: Sample) -> Caps:
    """Return those of a sample with one target."""
    (values,) = sample.targets
    weights = sample.weights
    order = np.argsort(values, kind="stable")
    median = values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
    distances = np.abs(values - median)
    outwards = np.argsort(distances, kind="stable")
    outwards = outwards[distances[outwards] > 0]
    ordered = distances[outwards]
    weight_from_here = np.cumsum(weights[outwards][::-1])[::-1]
    is_all_but_constant = 0 < sample.evidence[outwards].sum() < MIN_ROWS
    if is_all_but_constant and weight_from_here[0] <= TAIL * weights.sum():
        reach = 10.0 ** np.floor(np.log10(ordered[0]))  # No ordinary value is left to stand in for them.
        return Caps((float(median - reach), float(median + reach)))
    is_gap = (ordered[1:] / GAP > ordered[:-1]) & (weight_from_here[1:] <= TAIL * weight_from_here[:1])
    for_learning = None
    for last_ordinary in ordered[:-1][is_gap]:
        is_apart = distances > last_ordinary
        ordinary = values[~is_apart]
        low = float(ordinary.min()) if (values[is_apart] < median).any() else -np.inf
        high = float(ordinary.max()) if (values[is_apart] > median).any() else np.inf
        rows = sample.evidence[is_apart].sum()
        if rows < MIN_ROWS:
            return Caps((low, high), for_learning)
        are_few = rows <= 2 * MIN_ROWS or weights[is_apart].sum() <= MAX_APART * weights.sum()
        if for_learning is None and are_few and not _are_explained(is_apart, sample):
            for_learning = low, high
    return Caps(None, for_learning)
