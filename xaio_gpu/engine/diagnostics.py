"""The measures of how far a fit can be trusted: its fidelity, and a test of each feature's effect."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from ..backends import NUMPY
from ..backends.algebra import Algebra
from ..backends.arrays import Codes
from ..common.forking import cached_property
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..surrogate.fidelity import Fidelity, held_out_worths, measure_fidelity
from ..surrogate.links import Link
from ..surrogate.omissions import strongest_tests
from ..surrogate.sample import Sample
from ..surrogate.significance import DEFAULT_RISK, EffectTest
from ..surrogate.surrogate import LearnerOptions, learn
from ..tables.group_sums import group_sums
from ..tables.source import KeptReader, add_up
from .pattern_engine import PatternEngine
from .patterns_as_sample import as_sample, pattern_means, stratified_test


class Diagnostics(Protocol):
    """A fit's fidelity and effect tests. Costly ones are computed when they are first read."""

    @property
    def fidelity(self) -> Fidelity:
        """The agreement between the worths and the targets of held-out rows."""

    @property
    def effect_tests(self) -> list[EffectTest] | None:
        """The strongest test of each explained feature, best feature first. None for a file of format 1."""


@dataclass(frozen=True)
class SavedDiagnostics:
    """Diagnostics that are already computed, as a saved file or a pickle holds them."""

    fidelity: Fidelity
    effect_tests: list[EffectTest] | None


@dataclass(frozen=True)
class SampleDiagnostics:
    """The diagnostics of a surrogate, which come from the sample that it was learnt from."""

    sample: Sample
    uncapped_targets: np.ndarray  # [target, record]: the targets, without the caps that apply only while learning
    learner_options: LearnerOptions
    link: Link | None  # None for a formula, whose fidelity is 1
    effect_tests: list[EffectTest]

    @cached_property
    def fidelity(self) -> Fidelity:
        if self.link is None:
            return Fidelity(1.0)
        return measure_fidelity(self.sample, self.uncapped_targets, self.learner_options, self.link)


def _second_moments(engine: PatternEngine, fixed_point: FixedPoint, rows: CodedRows) -> np.ndarray:
    """Return each pattern's sums of squares in fixed point, as [solved target + 1, pattern].

    For each target, this is the weighted sum of the squared distances from the pattern's mean. The last row holds the
    sums of the squared weights.
    """
    assert rows.targets is not None
    patterns = Codes(rows.pattern, engine.support.size)
    weights = squared_weights = np.full(rows.records, 2.0 ** (53 - fixed_point.rows.bit_length()))
    if fixed_point.weighting:
        weights, squared_weights = fixed_point.weighting.integers_and_squares(rows.weights, NUMPY)
    pairs = zip(rows.targets, pattern_means(engine.game), strict=False)
    squares = [(fixed_point.form.scaled(target) - means[rows.pattern]) ** 2 * weights for target, means in pairs]
    return group_sums([patterns], [*squares, squared_weights], rows.counts, NUMPY)


@dataclass(frozen=True)
class PatternDiagnostics:
    """The diagnostics of a LIDE fit, which come from its patterns.

    The bins and the features are not chosen again for held-out rows: they are those that the fit chose on all rows.
    """

    engine: PatternEngine
    fixed_point: FixedPoint
    rows: KeptReader[CodedRows]
    candidates: int  # the number of columns that the features were selected from
    algebra: Algebra

    def _evidence_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each pattern's evidence (Kish's effective size), and its rows' variance as [target, pattern]."""
        engine = self.engine
        weighting = self.fixed_point.weighting
        if self.fixed_point.is_binary and not weighting:
            means = pattern_means(engine.game)  # The variance follows from the mean, so the rows need not be read.
            return engine.support.astype(np.float64), means * (1 - means)
        moments = self.rows.run(partial(_second_moments, engine, self.fixed_point), add_up)
        *squares, squared_weights = moments.astype(np.float64)
        if weighting:
            weight_sum = engine.game.count.astype(np.float64)
            evidence = weighting.effective_rows(weight_sum, squared_weights)
        else:
            weight_sum = squared_weights
            evidence = engine.support
        return np.clip(evidence, 1.0, engine.support), np.array(squares) / weight_sum

    @cached_property
    def _sample(self) -> Sample:
        engine = self.engine
        evidence, variance = self._evidence_and_variance()
        sample, _ = as_sample(
            engine.game, engine.codebook, engine.game_positions, engine.target, evidence, variance, self.algebra
        )
        return sample

    @cached_property
    def fidelity(self) -> Fidelity:
        """The leave-one-out R², in which a row is predicted by the mean of the other rows of its pattern.

        A row that is alone in its pattern is predicted by a surrogate that was learnt without it. Cross-validation may
        stop before it has scored all such rows, so those that it scored are weighted up to stand for the rest.
        """
        sample = self._sample
        assert sample.within_variance is not None
        is_alone = sample.evidence < 1.5
        squares = sample.within_variance * (sample.evidence / np.maximum(sample.evidence - 1, 0.5)) ** 2
        is_scored = ~is_alone
        if is_alone.any():
            for held_out, records, worths in held_out_worths(sample, LearnerOptions()):
                alone = is_alone[records]
                held_out_squares = (held_out.targets - worths) ** 2 + sample.within_variance[:, records]
                squares[:, records[alone]] = held_out_squares[:, alone]
                is_scored[records] = True
        upweight = sample.weights[is_alone].sum() / (sample.weights[is_alone & is_scored].sum() or 1)
        error = float((squares * sample.weights * np.where(is_alone, is_scored * upweight, 1)).sum())
        variation = float((((sample.targets - sample.means) ** 2 + sample.within_variance) * sample.weights).sum())
        return Fidelity(1 - error / variation if variation else 0.0)

    @cached_property
    def effect_tests(self) -> list[EffectTest]:
        """The stronger of each feature's two tests: that of a surrogate, and that given all the other features.

        Each is corrected for a search through all the candidates, and not just the selected features.
        """
        sample = self._sample
        width = len(sample.candidates)
        surrogate = learn(sample, LearnerOptions(has_trees=False))
        surrogate_tests = strongest_tests(surrogate, range(width), has_proxies=True)
        pairs = zip(surrogate_tests, (stratified_test(sample, feature) for feature in range(width)), strict=True)
        stronger = (min(pair, key=lambda test: test.chance_share(DEFAULT_RISK)) for pair in pairs)
        return [test._replace(ln_tries=test.ln_tries + math.log(self.candidates / width)) for test in stronger]
