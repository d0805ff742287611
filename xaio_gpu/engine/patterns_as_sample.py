"""A LIDE game's own patterns as a sample to learn from. Such a fit has no other."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN
from ..backends.algebra import sums_by_cell
from ..backends.arrays import Codes
from ..backends.game import Game, worth_bits
from ..common.stats import normal_score
from ..counting.learning_sample import MAX_RECORDS
from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..shapley.axis_layout import FeatureMapping, stacked
from ..shapley.solving import UnsolvedTables
from ..shapley.table_sum import TableSum
from ..shapley.target_units import TargetUnits
from ..surrogate.sample import Candidate, Sample, SampledAmounts
from ..surrogate.significance import IDLE, EffectTest
from ..surrogate.surrogate import LearnerOptions, learn


class PatternSample(NamedTuple):
    """The candidates are the features, in selection order."""

    sample: Sample
    ties: list[FeatureMapping]


def means_of(game: Game) -> np.ndarray:
    """Return [target, pattern], between 0 and 1."""
    return game.total * (game.scale * 2.0 ** -worth_bits(game.width)) / game.count


def _line_for_each_code(coding: Coding, rows: np.ndarray) -> Candidate:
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
    scatter: np.ndarray,
) -> PatternSample:
    """Return up to MOST_LINES patterns, large ones more readily, in an order that no Categorical's own affects."""
    codes = game.codes[list(positions)]
    pairs = zip(codebook, codes, strict=True)
    examples = [_line_for_each_code(coding, np.bincount(own, evidence, coding.labels.size)) for coding, own in pairs]
    hashes = np.zeros(evidence.size, np.uint64)
    for one, own in zip(examples, codes, strict=True):
        PLAIN.mix(hashes, one.codes.take(own))
    patterns = np.argsort(hashes)
    chances = np.ones(patterns.size)
    if patterns.size > MAX_RECORDS:
        priorities = np.random.RandomState(0).random_sample(patterns.size) / evidence[patterns]  # Its stream is frozen.
        bound = np.partition(priorities, MAX_RECORDS)[MAX_RECORDS]
        patterns = patterns[priorities < bound]
        chances = np.minimum(evidence[patterns] * bound, 1)
    ties = [FeatureMapping(j, one, codes[j, patterns]) for j, one in enumerate(examples)]
    means = means_of(game).take(patterns, axis=1)
    sample = Sample(
        candidates=[tie.examples.take(tie.codes) for tie in ties],
        targets=means,
        weights=game.count[patterns] / chances,
        evidence=evidence[patterns],
        hashes=hashes[patterns],
        algebra=PLAIN.algebra,
        are_chances=form.kind != "numeric",
        is_binary=form.kind == "classes",
        adds_up=form.needs_balancing,
        scatter=scatter.take(patterns, axis=1),
    )
    return PatternSample(sample, ties)


def among_its_likes(sample: Sample, feature: int) -> EffectTest:
    """Return the test of a feature among the patterns that agree on all others. It sees interactions of any order."""
    assert sample.scatter is not None
    others = [one.coded for position, one in enumerate(sample.candidates) if position != feature]
    strata, _ = PLAIN.number(PLAIN.pack(others or [Codes(np.zeros(sample.records, np.int8), 1)]))
    rows = sample.evidence
    centred = sample.targets - sample.means
    variance = float(np.average(centred**2 + sample.scatter, axis=1, weights=rows).mean())
    freedom = sample.records - strata.size
    if not freedom or not variance:
        return IDLE
    means = sums_by_cell(strata.values, centred * rows, strata.size) / np.bincount(strata.values, rows)
    chi_square = float((rows * (centred - means[:, strata.values]) ** 2).sum(axis=1).mean()) / variance
    # A target with heavy tails, such as a rare class, makes the statistic vary more in small patterns.
    kurtosis = (
        1 / variance if sample.is_binary else float(np.average((centred**4).mean(axis=0), weights=rows)) / variance**2
    )
    has_likes = np.bincount(strata.values)[strata.values] > 1
    effective = freedom / (1 + max(kurtosis - 3, 0) * float((has_likes / rows).sum()) / (2 * freedom))
    score = float(normal_score(chi_square * effective / freedom, effective))
    return EffectTest(round(score, 4), math.log(2 * len(sample.candidates)))


def tables_of_patterns(
    game: Game, codebook: Sequence[Coding], positions: Sequence[int], support: np.ndarray, form: TargetForm
) -> TableSum:
    """Return the `smoothed` engine's. A pattern's rows are taken to vary about as much as the patterns' means do."""
    means = means_of(game)
    scatter = means * (1 - means)
    if form.kind != "classes":
        scatter = np.minimum(np.sort(means).var(axis=1, keepdims=True) * (1 - 1 / support), scatter)
    sample, ties = as_sample(game, codebook, positions, form, support.astype(np.float64), scatter)
    assert sample.scatter is not None
    sample = replace(sample, targets=form.low + form.span * sample.targets, scatter=form.span**2 * sample.scatter)
    surrogate = learn(sample, LearnerOptions(), is_whole=sample.records == support.size)
    uncounted = UnsolvedTables(surrogate, ties, has_proxies=True)
    weight_sum = PLAIN.tally_entries(uncounted.cells, stacked(list(game.codes[list(positions)])), game.count)
    base = form.low + form.span * game.base[:, None] * 2.0 ** -worth_bits(game.width)
    return uncounted.solved(weight_sum, weight_sum, TargetUnits.of(surrogate, form, base), PLAIN)
