"""How far a fit can be trusted: its fidelity, and how clear each feature's effect is."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..forking import cached_property
from ..learning.design import ROUNDS
from ..learning.effects import Model
from ..learning.fidelity import left_out_r2
from ..learning.findings import Finding, findings
from ..passes.rows import Rows
from ..passes.sums import FixedPoint
from ..sources.base import Lasting, add_up
from .history import History
from .patterns_as_sample import PatternSample, as_sample, means_of


class Trust(Protocol):
    """The default engine's `Lesson` is one."""

    @property
    def fidelity(self) -> float:
        """The R² of the worths on other rows."""

    @property
    def findings(self) -> list[Finding] | None:
        """For each explained feature, best first."""


@dataclass(frozen=True)
class SavedTrust:
    """As a file holds it. One of format 1 has none."""

    fidelity: float = np.nan
    findings: list[Finding] | None = None


def _second_moments(history: History, fixed: FixedPoint, rows: Rows) -> np.ndarray:
    """[solved target + 1, pattern], in fixed point: the sums of the squared distances from each pattern's mean, and
    then those of the squared weights."""
    assert rows.targets is not None
    index = Codes(rows.pattern, history.support.size)
    once = twice = np.full(rows.lines, 2.0 ** (53 - fixed.rows.bit_length()))
    if fixed.weighting:
        once, twice = fixed.weighting.once_and_twice(rows.weights, PLAIN)
    pairs = zip(rows.targets, means_of(history.game), strict=False)
    squares = [(fixed.form.scaled(target) - means[rows.pattern]) ** 2 * once for target, means in pairs]
    return np.array(
        [PLAIN.tally(index, np.rint(part).astype(np.int64) * rows.rows_per_line()) for part in [*squares, twice]]
    )


@dataclass(frozen=True)
class PatternTrust:
    """LIDE's, worked out from its patterns when first asked for."""

    history: History
    fixed: FixedPoint
    rows: Lasting[Rows]
    candidates: int

    @cached_property
    def _sample(self) -> PatternSample:
        history = self.history
        game = history.game
        weighting = self.fixed.weighting
        if self.fixed.binary and not weighting:
            scatter = means_of(game) * (1 - means_of(game))
            return as_sample(game, history.codebook, history.places, history.support.astype(np.float64), scatter)
        *squares, twice = self.rows.run(partial(_second_moments, history, self.fixed), add_up).astype(np.float64)
        mass = game.count.astype(np.float64) if weighting else twice
        evidence = mass**2 / np.maximum(twice, 1) / weighting.heaviest_integer if weighting else history.support
        evidence = np.clip(evidence, 1.0, history.support)
        return as_sample(game, history.codebook, history.places, evidence, np.array(squares) / mass)

    @cached_property
    def fidelity(self) -> float:
        """Its bins and features are those that it chose on all rows."""
        patterns, columns, observed = self._sample
        return left_out_r2(columns, observed, self.history.support[patterns], ROUNDS)

    @cached_property
    def findings(self) -> list[Finding]:
        """For each explained feature, best first."""
        _, columns, observed = self._sample
        return findings(Model(columns, observed, ROUNDS), self.candidates)
