"""The conversion of Shapley values from the link's scale to the target's units.

docs/method.md defines its three steps. A *move* is a score less the base value's score. The kernels in
`kernels/conversions.py` and `conversions.cu` repeat this module's operations, in the same order.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..common.forking import cached_property
from ..encoding.target_form import TargetForm
from ..kernels.packed_conversion import IDENTITY, LOG, LOGIT, MIN_SECANT_STEP, MIN_SLOPE, SOFTMAX, PackedConversion
from ..surrogate.links import MAX_MOVE, Link, LinkPoint
from ..surrogate.surrogate import Surrogate

MIN_PROBABILITY = 1e-9  # how close the worth of a class may come to 0 or 1 under a linear link
_KERNEL_LINKS = {"identity": IDENTITY, "logit": LOGIT, "log": LOG}


def secant(start: LinkPoint, end: LinkPoint) -> np.ndarray:
    """Return the slope of the inverse link between two points, as [target, row]."""
    steps = end.moves - start.moves
    slopes = (start.slopes + end.slopes) / 2
    return np.divide(end.means - start.means, steps, out=slopes, where=np.abs(steps) > MIN_SECANT_STEP) + MIN_SLOPE


def softmax_values(link_values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return what link_values[feature, target, row] add to the probabilities at these slopes, with a sum of 0."""
    weights = slopes / reduce(np.add, slopes)
    mean = reduce(np.add, (link_values[:, [k]] * weight for k, weight in enumerate(weights)))
    return (link_values - mean) * slopes


@dataclass(frozen=True)
class TargetUnits:
    """The base value and the range of one fit's target, which together with the link fix the conversion.

    Sums over the targets use `reduce`, so that their order does not depend on the number of rows.
    """

    link: Link
    base: np.ndarray  # [target, 1]: the mean target of the fitted rows
    low: float  # the least worth; `Link.move_limits` decides whether it applies
    high: float  # the greatest worth; `Link.move_limits` decides whether it applies
    sums_to_one: bool  # whether the targets are three or more classes that add up to 1

    @classmethod
    def of(cls, surrogate: Surrogate, form: TargetForm, base: np.ndarray) -> "TargetUnits":
        """Return the units for a surrogate of a target. Only a formula may give a probability of exactly 0 or 1."""
        margin = 0.0 if form.kind == "numeric" or surrogate.is_formula else MIN_PROBABILITY
        return cls(surrogate.link, base, form.low + margin, form.high - margin, form.needs_balancing)

    @cached_property
    def _clipped_base(self) -> np.ndarray:
        return self.link.clip_means(self.base)

    @cached_property
    def base_score(self) -> np.ndarray:
        """The base value on the link's scale, as [target, 1]."""
        return self.link.score(self._clipped_base)

    @cached_property
    def _move_limits(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        return self.link.move_limits(self.base, self.low, self.high)

    def _allowed_share(self, moves: np.ndarray) -> np.ndarray:
        """Return the share of each row's move that keeps its worth in range. Classes that add up to 1 get one share."""
        if self.link.is_softmax:
            return MAX_MOVE / np.maximum(np.ptp(moves, axis=0), MAX_MOVE)
        shares = np.divide(moves.clip(*self._move_limits), moves, out=np.ones(moves.shape), where=moves != 0)
        return shares.min(axis=0) if self.sums_to_one else shares

    def _point_at(self, moves: np.ndarray) -> LinkPoint:
        return self.link.point_at(self._clipped_base, self.base_score, moves)

    def secant_slopes(self, moves: np.ndarray) -> np.ndarray:
        """Return the change of the worth per unit of score, along the allowed part of moves[target, row]."""
        return secant(self._point_at(np.zeros(moves.shape)), self._point_at(moves * self._allowed_share(moves)))

    def pack(self, offsets: np.ndarray) -> PackedConversion:
        """Return the conversion with these offsets[feature, target, 1], as the kernels take it."""
        link = self.link
        base = self._clipped_base
        by_target = np.broadcast_arrays(
            base, self.base_score, *self._move_limits, *self._point_at(np.zeros(base.shape))
        )
        number = SOFTMAX if link.is_softmax else _KERNEL_LINKS[link.name]
        return PackedConversion(number, bool(self.sums_to_one), offsets[:, :, 0].copy(), np.hstack(by_target))

    def convert(self, link_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and the worths, given the shifted link_values[feature, target, row].

        The features that move a row one way, and those that move it the other way, are the two players of a game. Each
        side shares its Shapley value among its features in proportion to their link values. Under the softmax, the
        first side is the features whose link values have a positive inner product with the row's move.
        """
        moves = link_values.sum(axis=0)
        shares = self._allowed_share(moves)
        if self.link.is_linear:
            return link_values * shares, self.base + moves * shares
        directions = link_values
        if self.link.is_softmax:
            directions = reduce(np.add, (link_values * moves).transpose(1, 0, 2))[:, None]
        first_side = link_values * (directions > 0)
        second_side = link_values - first_side
        first_moves = first_side.sum(axis=0)
        neither, first, second, both = (
            self._point_at(move * shares) for move in (np.zeros(moves.shape), first_moves, moves - first_moves, moves)
        )
        # Each side, with its slope when it joins the game before the other side, and its slope when it joins after.
        sides = [
            (first_side, secant(neither, first), secant(second, both)),
            (second_side, secant(neither, second), secant(first, both)),
        ]
        if self.link.is_softmax:
            parts = [softmax_values(side, slopes) for side, before, after in sides for slopes in (before, after)]
            return reduce(np.add, parts) * (shares / 2), both.means
        for side, before, after in sides:
            side *= (before + after) * (shares / 2)
        return np.add(first_side, second_side, out=first_side), both.means


@dataclass(frozen=True)
class ValueConversion:
    """All three steps from some features' link values to their values: the shift, the limit and the conversion."""

    units: TargetUnits
    offsets: np.ndarray  # [feature, target, 1]

    @cached_property
    def packed(self) -> PackedConversion:
        """The conversion as the kernels take it."""
        return self.units.pack(self.offsets)

    def apply(self, link_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and the worths. This overwrites link_values[feature, target, row].

        A link value of 0 stays 0.
        """
        if self.offsets.any():
            link_values -= self.offsets * link_values.any(axis=1, keepdims=True)
        values, worths = self.units.convert(link_values)
        values += 0.0  # This turns −0 into 0.
        return values, worths
