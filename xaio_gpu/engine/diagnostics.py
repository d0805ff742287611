"""How far a fit can be trusted: its fidelity, and how clear each feature's effect is."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..common.forking import cached_property
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..surrogate.fidelity import Fidelity, held_out_worths, measure_fidelity
from ..surrogate.links import Link
from ..surrogate.omissions import findings_of
from ..surrogate.sample import Sample
from ..surrogate.significance import USUAL_RISK, EffectTest
from ..surrogate.surrogate import LearnerOptions, learn
from ..tables.group_sums import group_sums
from ..tables.source import KeptReader, add_up
from .pattern_engine import PatternEngine
from .patterns_as_sample import among_its_likes, as_sample, means_of


class Diagnostics(Protocol):
    """What is costly to work out is left until it is first asked for."""

    @property
    def fidelity(self) -> Fidelity:
        """How well the worths fit other rows."""

    @property
    def effect_tests(self) -> list[EffectTest] | None:
        """For each explained feature, best first."""


@dataclass(frozen=True)
class SavedDiagnostics:
    """As a file holds it. One of format 1 has none."""

    fidelity: Fidelity
    effect_tests: list[EffectTest] | None


@dataclass(frozen=True)
class SampleDiagnostics:
    """That of a surrogate, from the sample that it was learnt from."""

    sample: Sample
    actual: np.ndarray  # [target, line]: the targets, before any was capped for learning alone
    wishes: LearnerOptions
    link: Link | None  # None if the surrogate is exact
    effect_tests: list[EffectTest]

    @cached_property
    def fidelity(self) -> Fidelity:
        return measure_fidelity(self.sample, self.actual, self.wishes, self.link) if self.link else Fidelity(1.0)


def _second_moments(engine: PatternEngine, fixed: FixedPoint, rows: CodedRows) -> np.ndarray:
    """[solved target + 1, pattern], in fixed point: the sums of the squared distances from each pattern's mean, and
    then those of the squared weights."""
    assert rows.targets is not None
    index = Codes(rows.pattern, engine.support.size)
    once = twice = np.full(rows.records, 2.0 ** (53 - fixed.rows.bit_length()))
    if fixed.weighting:
        once, twice = fixed.weighting.once_and_twice(rows.weights, PLAIN)
    pairs = zip(rows.targets, means_of(engine.game), strict=False)
    squares = [(fixed.form.scaled(target) - means[rows.pattern]) ** 2 * once for target, means in pairs]
    return group_sums([index], [*squares, twice], rows.counts, PLAIN)


@dataclass(frozen=True)
class PatternDiagnostics:
    """LIDE's, from its patterns. Its bins and features are those that it chose on all rows."""

    engine: PatternEngine
    fixed: FixedPoint
    rows: KeptReader[CodedRows]
    candidates: int

    @cached_property
    def _sample(self) -> Sample:
        engine = self.engine
        game = engine.game
        weighting = self.fixed.weighting
        of_patterns = partial(as_sample, game, engine.codebook, engine.positions, engine.target)
        if self.fixed.binary and not weighting:
            return of_patterns(engine.support.astype(np.float64), means_of(game) * (1 - means_of(game))).sample
        *squares, twice = self.rows.run(partial(_second_moments, engine, self.fixed), add_up).astype(np.float64)
        weight_sum = game.count.astype(np.float64) if weighting else twice
        evidence = weight_sum**2 / np.maximum(twice, 1) / weighting.heaviest_integer if weighting else engine.support
        return of_patterns(np.clip(evidence, 1.0, engine.support), np.array(squares) / weight_sum).sample

    @cached_property
    def fidelity(self) -> Fidelity:
        """A row is expected to have the mean of the others in its pattern or, if it is alone, the surrogate's worth."""
        sample = self._sample
        assert sample.scatter is not None
        is_alone = sample.evidence < 1.5
        squares = sample.scatter * (sample.evidence / np.maximum(sample.evidence - 1, 0.5)) ** 2
        is_measured = ~is_alone
        for held_out, records, worths in held_out_worths(sample, LearnerOptions()) if is_alone.any() else ():
            own = is_alone[records]
            squares[:, records[own]] = ((held_out.targets - worths) ** 2 + sample.scatter[:, records])[:, own]
            is_measured[records] = True
        stands_for = sample.weights[is_alone].sum() / (sample.weights[is_alone & is_measured].sum() or 1)
        error = float((squares * sample.weights * np.where(is_alone, is_measured * stands_for, 1)).sum())
        variation = float((((sample.targets - sample.means) ** 2 + sample.scatter) * sample.weights).sum())
        return Fidelity(1 - error / variation if variation else 0.0)

    @cached_property
    def effect_tests(self) -> list[EffectTest]:
        """Each is the clearer of two tests. The search went through all the candidates, and not just these features."""
        sample = self._sample
        width = len(sample.candidates)
        found = findings_of(learn(sample, LearnerOptions(has_trees=False)), range(width), has_proxies=True)
        pairs = zip(found, (among_its_likes(sample, feature) for feature in range(width)), strict=True)
        clearer = (min(pair, key=lambda effect_test: effect_test.chance_share(USUAL_RISK)) for pair in pairs)
        return [one._replace(ln_tries=one.ln_tries + math.log(self.candidates / width)) for one in clearer]
