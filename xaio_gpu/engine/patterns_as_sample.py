"""The patterns of a LIDE fit as a sample to learn from, for its diagnostics and for rows that it has not seen."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends import NUMPY
from ..backends.algebra import Algebra, sums_by_cell
from ..backends.arrays import Codes
from ..backends.game import Game, worth_bits
from ..common.stats import normal_score
from ..counting.learning_sample import MAX_RECORDS
from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..shapley.axis_layout import FeatureMapping, stack_codes
from ..shapley.solving import UnsolvedTables
from ..shapley.table_sum import TableSum
from ..shapley.target_units import TargetUnits
from ..surrogate.sample import Candidate, Sample, SampledAmounts
from ..surrogate.significance import NO_EFFECT, EffectTest
from ..surrogate.surrogate import LearnerOptions, learn


def pattern_means(game: Game) -> np.ndarray:
    """Return the mean of the scaled target, between 0 and 1, as [target, pattern]."""
    return game.total * (game.scale * 2.0 ** -worth_bits(game.width)) / game.count


def _candidate_by_code(coding: Coding, rows: np.ndarray) -> Candidate:
    """Return a feature as a candidate with one record for each code, given the rows of each code."""
    ranks = coding.ranks(np.ones(coding.labels.size, bool))
    count = coding.amount_codes.size
    amounts = SampledAmounts(np.where(ranks < count, ranks, np.nan), is_listed=True) if count > 1 else None
    return Candidate(ranks, np.bincount(ranks, rows), amounts, count if amounts else 0)


def as_sample(
    game: Game,
    codebook: Sequence[Coding],
    positions: Sequence[int],
    form: TargetForm,
    evidence: np.ndarray,
    within_variance: np.ndarray,
    algebra: Algebra,
) -> tuple[Sample, list[FeatureMapping]]:
    """Return a sample whose records are the patterns and whose candidates are the features, with their mappings.

    The records' order does not depend on the order of a Categorical's categories. If there are more than `MAX_RECORDS`,
    that many are drawn by priority sampling, which favours large patterns.

    Args:
        positions: Each feature's position in the game.
        evidence: [pattern]: the number of independent rows.
        within_variance: [target, pattern]: the variance of the scaled target among the pattern's rows.
    """
    codes = game.codes[list(positions)]
    by_code = [
        _candidate_by_code(coding, np.bincount(feature_codes, evidence, coding.labels.size))
        for coding, feature_codes in zip(codebook, codes, strict=True)
    ]
    hashes = np.zeros(evidence.size, np.uint64)
    for candidate, feature_codes in zip(by_code, codes, strict=True):
        NUMPY.mix(hashes, candidate.codes.take(feature_codes))
    patterns = np.argsort(hashes)
    inclusion_chances = np.ones(patterns.size)
    if patterns.size > MAX_RECORDS:
        # NumPy promises never to change the stream of RandomState.
        priorities = np.random.RandomState(0).random_sample(patterns.size) / evidence[patterns]
        threshold = np.partition(priorities, MAX_RECORDS)[MAX_RECORDS]
        patterns = patterns[priorities < threshold]
        inclusion_chances = np.minimum(evidence[patterns] * threshold, 1)
    mappings = [FeatureMapping(j, candidate, codes[j, patterns]) for j, candidate in enumerate(by_code)]
    means = pattern_means(game).take(patterns, axis=1)
    sample = Sample(
        candidates=[mapping.examples.take(mapping.codes) for mapping in mappings],
        targets=means,
        weights=game.count[patterns] / inclusion_chances,
        evidence=evidence[patterns],
        hashes=hashes[patterns],
        algebra=algebra,
        are_probabilities=form.kind != "numeric",
        is_binary=form.kind == "classes",
        sums_to_one=form.needs_balancing,
        within_variance=within_variance.take(patterns, axis=1),
    )
    return sample, mappings


def stratified_test(sample: Sample, feature: int) -> EffectTest:
    """Return the χ² test of a feature within each set of patterns that agree on all other features.

    Unlike the tests of a surrogate, it finds interactions of any order.
    """
    assert sample.within_variance is not None
    others = [candidate.coded for position, candidate in enumerate(sample.candidates) if position != feature]
    strata, _ = NUMPY.factorize(NUMPY.pack(others or [Codes(np.zeros(sample.records, np.int8), 1)]))
    rows = sample.evidence
    centred = sample.targets - sample.means
    variance = float(np.average(centred**2 + sample.within_variance, axis=1, weights=rows).mean())
    freedom = sample.records - strata.size
    if not freedom or not variance:
        return NO_EFFECT
    means = sums_by_cell(strata.values, centred * rows, strata.size) / np.bincount(strata.values, rows)
    chi_square = float((rows * (centred - means[:, strata.values]) ** 2).sum(axis=1).mean()) / variance
    # A target with heavy tails, such as a rare class, makes the statistic vary more in small patterns.
    if sample.is_binary:
        kurtosis = 1 / variance
    else:
        kurtosis = float(np.average((centred**4).mean(axis=0), weights=rows)) / variance**2
    shares_stratum = np.bincount(strata.values)[strata.values] > 1
    effective_freedom = freedom / (1 + max(kurtosis - 3, 0) * float((shares_stratum / rows).sum()) / (2 * freedom))
    z_score = float(normal_score(chi_square * effective_freedom / freedom, effective_freedom))
    return EffectTest(round(z_score, 4), math.log(2 * len(sample.candidates)))


def tables_of_patterns(
    game: Game,
    codebook: Sequence[Coding],
    positions: Sequence[int],
    support: np.ndarray,
    form: TargetForm,
    algebra: Algebra,
) -> TableSum:
    """Return the solved tables of a `smoothed` surrogate that is learnt from the patterns.

    The rows themselves may be gone. So unless the target is a class, a pattern's rows are taken to vary about as much
    as the patterns' means do.
    """
    means = pattern_means(game)
    within_variance = means * (1 - means)
    if form.kind != "classes":
        within_variance = np.minimum(np.sort(means).var(axis=1, keepdims=True) * (1 - 1 / support), within_variance)
    sample, mappings = as_sample(game, codebook, positions, form, support.astype(np.float64), within_variance, algebra)
    assert sample.within_variance is not None
    sample = replace(
        sample, targets=form.low + form.scale * sample.targets, within_variance=form.scale**2 * sample.within_variance
    )
    surrogate = learn(sample, LearnerOptions(), is_whole=sample.records == support.size)
    unsolved = UnsolvedTables(surrogate, mappings, has_proxies=True)
    weight_sum = NUMPY.tally_entries(unsolved.cells, stack_codes(list(game.codes[list(positions)])), game.count)
    base = form.low + form.scale * game.base[:, None] * 2.0 ** -worth_bits(game.width)
    return unsolved.solve(weight_sum, weight_sum, TargetUnits.of(surrogate, form, base))
