"""The rule that turns Shapley values on the link's scale into the target's units. docs/method.md defines it."""

from dataclasses import dataclass

import numpy as np

from ..forking import cached_property
from ..prepare.target_form import TargetForm
from ..surrogate.links import Link, exp, log
from ..surrogate.surrogate import Surrogate

FARTHEST = 18.0  # on a logarithmic scale, that a row's score gets from the base value's
SMALL_STEP = 1e-4  # of a score, below which a secant is better worked out from the slopes at its ends
LEAST_MEAN = 1e-12
LEAST_CHANCE = 1e-9  # under the identity


@dataclass(frozen=True)
class Units:
    """Arrays of rows have the targets before the rows, and any features before those."""

    link: Link
    base: np.ndarray  # [target, 1]: the mean target of the fitted rows
    low: float  # the least worth under the identity
    high: float  # the greatest worth, unless the link is the logit
    adds_up: bool  # whether the targets are three or more classes that add up to 1

    @classmethod
    def of(cls, surrogate: Surrogate, form: TargetForm, base: np.ndarray) -> "Units":
        """Return those of a surrogate. Only a formula gives a chance of exactly 0 or 1."""
        margin = 0.0 if form.kind == "numeric" or surrogate.is_exact else LEAST_CHANCE
        return cls(surrogate.link, base, form.low + margin, form.high - margin, form.needs_balancing)

    @cached_property
    def _base_in_reach(self) -> np.ndarray:
        if self.link.name == "identity":
            return self.base
        return self.base.clip(LEAST_MEAN, 1 - LEAST_MEAN) if self.link.name == "logit" else self.base

    @cached_property
    def base_score(self) -> np.ndarray:
        """[target, 1]: the base value on the link's scale."""
        return self.link.score(self._base_in_reach)

    @cached_property
    def _reach(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The furthest that a score may move down and up from the base value's."""
        if self.link.name == "identity":
            return np.minimum(self.low - self.base, 0), np.maximum(self.high - self.base, 0)
        return -FARTHEST, np.maximum(log(self.high / self.base), 0) if self.link.name == "log" else FARTHEST

    def _allowed_share(self, moves: np.ndarray) -> np.ndarray:
        """Return the share of each row's move that keeps its worth within the target's range."""
        if self.link.is_softmax:
            return FARTHEST / np.maximum(np.ptp(moves, axis=0), FARTHEST)
        shares = np.divide(moves.clip(*self._reach), moves, out=np.ones(moves.shape), where=moves != 0)
        return shares.min(axis=0) if self.adds_up else shares

    def _worths_and_slopes(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the worths, and the slopes of the secants that lead to them from the base value."""
        base = self._base_in_reach
        if self.link.name == "identity":
            return base + moves, np.ones(moves.shape)
        if self.link.is_softmax:
            moves = moves - log(sum(base * exp(moves)))
        if self.link.name == "log" or self.link.is_softmax:
            worths = base * exp(moves)
            slopes = (base + worths) / 2
        else:
            worths = self.link.mean(self.base_score + moves)
            slopes = (base * (1 - base) + worths * (1 - worths)) / 2
        return worths, np.divide(worths - base, moves, out=slopes, where=np.abs(moves) > SMALL_STEP)

    def convert(self, pushes: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn pushes[feature, target, row] into the target's units, in place. Return the worths and the factors.

        Args:
            moves: [target, row]: how far each row's score is from the base value's.
        """
        shares = self._allowed_share(moves)
        worths, slopes = self._worths_and_slopes(moves * shares)
        if self.link.is_softmax:
            weights = slopes / sum(slopes)
            pushes -= sum(pushes[:, [target]] * weight for target, weight in enumerate(weights))
        factors = slopes * shares
        pushes *= factors
        return worths, factors
