"""The second choice of a gap's features: which of the studied ones share the mix.

A feature can contribute only if it affects the target, and is *shifted*: its values are distributed differently in the
two groups. A *term* is a tuple of features that the surrogate found to have an effect, alone or together.
"""

from collections.abc import Sequence

import numpy as np

from ...common.stats import best_by_chance, kish_rows, nonzero_divisor, normal_score, pearson_chi_square
from ..moments import Moments
from .group_patterns import GroupPatterns

MIN_MIX_FEATURES = 4  # If fewer are shifted, features that only affect the target fill the places.
MIN_EFFECT_SCORE = 2.0  # A shifted feature with a higher score counts as affecting the target, even if in no term.


def restrict_terms(terms: Sequence[Sequence[int]], features: Sequence[int]) -> list[tuple[int, ...]]:
    """Return what is left of the terms with only these features, each renumbered by its position in `features`."""
    restricted = {tuple(new for new, old in enumerate(features) if old in term) for term in terms}
    return sorted(restricted - {()})


def _residuals(patterns: GroupPatterns) -> Moments:
    """Return each pattern's moments of the target minus the features' additive effects."""
    fitted = sum(effect.take(codes.values) for codes, effect in zip(patterns.features, patterns.effects, strict=True))
    return patterns.moments.transformed(1.0, 1.0, -fitted)


def rough_mix_sizes(patterns: GroupPatterns, terms: Sequence[Sequence[int]]) -> list[float]:
    """Return roughly the size of each feature's mix, from its additive effect and the interactions that it is in."""
    changes = (np.diff(patterns.shares(codes), axis=0)[0] for codes in patterns.features)
    sizes = [abs(float((change * effect).sum())) for change, effect in zip(changes, patterns.effects, strict=True)]
    for term in terms:
        if len(term) > 1:
            cohort = patterns.cohorts_of(term)
            effect = _residuals(patterns).grouped(cohort.values, cohort.size).mean
            size = abs(float((np.diff(patterns.shares(cohort), axis=0)[0] * effect).sum()))
            for j in term:
                sizes[j] += size
    return sizes


def _effect_scores(patterns: GroupPatterns, redundancy: float) -> list[float]:
    """Return a normal score for each feature's additive effect, beside those of the other features and the group."""
    residuals = _residuals(patterns).grouped(patterns.group, 2)
    variance = np.average(residuals.variance, weights=residuals.weight_sum)
    variance = max(variance, 1e-9 * patterns.by_group.variance.mean(), 1e-300)
    scores = []
    for codes, effect in zip(patterns.features, patterns.effects, strict=True):
        by_code = patterns.moments.grouped(codes.values, codes.size)
        evidence = kish_rows(by_code.weight_sum, nonzero_divisor(by_code.weight_squared)) / redundancy
        chi_square = (evidence * (effect - np.average(effect, weights=evidence)) ** 2).sum() / variance
        scores.append(float(normal_score(chi_square, codes.size - 1, 1)))
    return scores


def _shift_test(patterns: GroupPatterns, features: Sequence[int], redundancy: float) -> tuple[float, int]:
    """Return Pearson's χ² and its degrees of freedom for a shift in the joint distribution of some features."""
    evidence = kish_rows(patterns.by_group.weight_sum, patterns.by_group.weight_squared) / redundancy
    return pearson_chi_square(patterns.shares(patterns.cohorts_of(features)) * evidence[:, None])


def _shifted_features(
    patterns: GroupPatterns, candidates: Sequence[int], terms: Sequence[Sequence[int]], redundancy: float
) -> set[int]:
    """Return the candidates that are shifted, and the features of any interaction that is shifted beyond those."""
    alone = {j for j in candidates if normal_score(*_shift_test(patterns, [j], redundancy), 1) > best_by_chance(1)}
    together: set[int] = set()
    for term in terms:
        if len(term) == 1 or alone.issuperset(term):
            continue
        chi_square, freedom = _shift_test(patterns, term, redundancy)
        known_chi_square, known_freedom = _shift_test(patterns, [j for j in term if j in alone], redundancy)
        if normal_score(max(chi_square - known_chi_square, 0), freedom - known_freedom, 1) > best_by_chance(len(terms)):
            together.update(term)
    return alone | together


def choose_mix_features(
    patterns: GroupPatterns, terms: Sequence[Sequence[int]], mix_sizes: Sequence[float], redundancy: float
) -> list[int]:
    """Return the positions of the features that share the mix: the shifted ones that probably affect the target.

    If those are few, features that clearly affect the target are added.
    """
    scores = _effect_scores(patterns, redundancy)
    in_a_term = {j for term in terms for j in term}
    largest_first = sorted(range(len(mix_sizes)), key=lambda j: -mix_sizes[j])
    candidates = [j for j in largest_first if j in in_a_term or scores[j] > MIN_EFFECT_SCORE]
    shifted = _shifted_features(patterns, candidates, terms, redundancy)
    unshifted = [j for j in candidates if j in in_a_term - shifted and scores[j] > best_by_chance(len(mix_sizes))]
    return [j for j in candidates if j in shifted] + unshifted[: max(MIN_MIX_FEATURES - len(shifted), 0)]
