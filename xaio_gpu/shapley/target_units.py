"""The rule that turns Shapley values on the link's scale into the target's units. docs/method.md defines it."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..common.forking import cached_property
from ..encoding.target_form import TargetForm
from ..surrogate.links import Link, exp, log
from ..surrogate.surrogate import Surrogate

FARTHEST = 18.0  # on a logarithmic scale, that a row's score gets from the base value's
SMALL_STEP = 1e-4  # of a score, below which a secant is better worked out from the slopes at its ends
MIN_SLOPE = 1e-200  # so that no sum of slopes is 0
MIN_MEAN = 1e-12
MIN_CHANCE = 1e-9  # under the identity


class _Point(NamedTuple):
    """Arrays of [target, row]."""

    moves: np.ndarray  # from the base value's score; under softmax, from its logarithm
    means: np.ndarray
    slopes: np.ndarray


def _secant(start: _Point, end: _Point) -> np.ndarray:
    steps = end.moves - start.moves
    slopes = (start.slopes + end.slopes) / 2
    return np.divide(end.means - start.means, steps, out=slopes, where=np.abs(steps) > SMALL_STEP) + MIN_SLOPE


@dataclass(frozen=True)
class TargetUnits:
    """Arrays of rows have the targets before the rows, and any features before those."""

    link: Link
    base: np.ndarray  # [target, 1]: the mean target of the fitted rows
    low: float  # the least worth under the identity
    high: float  # the greatest worth, unless the link is the logit
    adds_up: bool  # whether the targets are three or more classes that add up to 1

    @classmethod
    def of(cls, surrogate: Surrogate, form: TargetForm, base: np.ndarray) -> "TargetUnits":
        """Return those of a surrogate. Only a formula gives a chance of exactly 0 or 1."""
        margin = 0.0 if form.kind == "numeric" or surrogate.is_exact else MIN_CHANCE
        return cls(surrogate.link, base, form.low + margin, form.high - margin, form.needs_balancing)

    @cached_property
    def _base_in_reach(self) -> np.ndarray:
        if self.link.name == "identity":
            return self.base
        return self.base.clip(MIN_MEAN, 1 - MIN_MEAN) if self.link.name == "logit" else self.base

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

    def _mean_at(self, moves: np.ndarray) -> "_Point":
        base = self._base_in_reach
        if self.link.is_softmax:
            moves = moves - moves.max(axis=0)
            moves -= log(reduce(np.add, base * exp(moves)))
        if self.link.name == "log" or self.link.is_softmax:
            means = base * exp(moves)
            return _Point(moves, means, means)
        means = self.link.mean(self.base_score + moves)
        return _Point(moves, means, means * (1 - means))

    def slopes(self, moves: np.ndarray) -> np.ndarray:
        """Return [target, row]: by how much the worth moves for each unit that the score has moved."""
        return _secant(self._mean_at(np.zeros(moves.shape)), self._mean_at(moves * self._allowed_share(moves)))

    def _along(self, pushes: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Return what some pushes add on a stretch with these slopes. What one class gains, the others lose."""
        if not self.link.is_softmax:
            return pushes * slopes
        weights = slopes / reduce(np.add, slopes)
        return (pushes - reduce(np.add, (pushes[:, [k]] * weight for k, weight in enumerate(weights)))) * slopes

    def convert(self, pushes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and the worths, given pushes[feature, target, row] from the base value's score.

        The features that push the way a row goes, and those that push against it, are the two players of a game.
        Each side shares its Shapley value among its features in the ratio of their pushes.
        """
        moves = pushes.sum(axis=0)
        shares = self._allowed_share(moves)
        if self.link.name == "identity":
            return pushes * shares, self.base + moves * shares
        ways = reduce(np.add, (pushes * moves).transpose(1, 0, 2))[:, None] if self.link.is_softmax else pushes
        one_side = pushes * (ways > 0)
        other_side = pushes - one_side
        one = one_side.sum(axis=0)
        start, after_one, after_other, end = (
            self._mean_at(move * shares) for move in (np.zeros(moves.shape), one, moves - one, moves)
        )
        stretches = [
            (one_side, _secant(start, after_one), _secant(after_other, end)),
            (other_side, _secant(start, after_other), _secant(after_one, end)),
        ]
        if self.link.is_softmax:
            parts = [self._along(side, slopes) for side, *both in stretches for slopes in both]
            return reduce(np.add, parts) * (shares / 2), end.means
        for side, first, last in stretches:
            side *= (first + last) * (shares / 2)
        return np.add(one_side, other_side, out=one_side), end.means
