"""The game that a back end solves, in the one integer arithmetic that they all share.

Integer addition is associative, so the route, the threads and the order of the rows cannot change a bit:

- a worth is one float64 division, rounded half to even to a multiple of 2^−s, and held as the integer V(S);
- with L = lcm(1..M), each Shapley weight w(k) = L / (M·C(M−1, k)) is an integer, and w(−1) = w(M) = 0;
- with u(k) = w(k−1) + w(k) and B_j = Σ u(|S|)·V(S) over the coalitions with j, L·2^s·φ_j = B_j − A. A is the same
  for every feature, and follows from Σφ = v(all) − v(∅).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..common.forking import cached_property
from .arrays import Array, Codes
from .pattern_index import PatternIndex

MAX_FEATURES = 24


def weight_scale(width: int) -> int:
    """L."""
    return math.lcm(*range(1, width + 1))


def worth_bits(width: int) -> int:
    """s: as large as lets M·L·2^s fit an int64, and V fit a mantissa."""
    return min(51, 63 - (width * weight_scale(width)).bit_length())


@cache
def weights(width: int) -> np.ndarray:
    """[k, f]: Σ u(|S|) over the 2^f coalitions that hold k fixed features and any of f others."""
    shapley_weights = [weight_scale(width) // (width * math.comb(width - 1, k)) for k in range(width)]
    w = [0, *shapley_weights, 0]  # from w(−1) to w(M)
    table = np.zeros((width + 2, width + 2), np.int64)
    table[: width + 1, 0] = np.add(w[:-1], w[1:])
    for free in range(1, width + 1):
        rows = width + 1 - free
        left_out = table[:rows, free - 1]
        taken = table[1 : rows + 1, free - 1]
        table[:rows, free] = left_out + taken
    return table


def worth(total: np.ndarray, count: np.ndarray, scale: float) -> np.ndarray:
    """V, from a cohort's sums. Every kernel repeats these steps."""
    return np.rint(total.astype(np.float64) * scale / count.astype(np.float64)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Game:
    """Patterns with their counts and target sums. The features are in ascending order of levels.

    It is in main memory, unless a back end has moved it for its own use.
    """

    codes: Array  # [feature, pattern]
    levels: list[int]
    count: Array  # int64 [pattern]
    total: Array  # int64 [target, pattern], below 2^53 in any cohort, so that float64 holds it exactly
    scale: float  # a power of two: V = round(total · scale / count)
    own: Array  # int64 [target, pattern]: V(all)
    base: np.ndarray  # int64 [target]: V(∅)
    # A part of the game: only the coalitions that take just `taken` of the last `decided` features. Parts' B add up.
    decided: int = 0
    taken: int = 0

    @property
    def width(self) -> int:
        """M."""
        return len(self.levels)

    @property
    def features(self) -> list[Codes]:
        """Each one's codes."""
        return [Codes(self.codes[j], levels) for j, levels in enumerate(self.levels)]

    @cached_property
    def lookup(self) -> PatternIndex:
        """Of a fit's patterns, which are sorted."""
        return PatternIndex(self.codes, self.levels)

    @property
    def unit(self) -> float:
        """What 1 in B is worth in a Shapley value."""
        return 2.0 ** -worth_bits(self.width) / weight_scale(self.width)

    def gain(self, target: int, own: Array) -> Array:
        """Σφ in units of `unit`, for rows with these V(all)."""
        return (own - int(self.base[target])) * weight_scale(self.width)

    def shapley(self, target: int, sums: Array, own: Array) -> Array:
        """φ, from B[row, feature] and V(all)."""
        values = sums - sums[:, :1]  # φ, less the first feature's
        first_value = (self.gain(target, own) - values.sum(axis=1)) // self.width
        values += first_value[:, None]
        return values.astype(np.float64) * self.unit

    def moved(self, move: Callable[[Array], Array]) -> "Game":
        """The same game, with its patterns moved to a device."""
        return replace(self, **{name: move(getattr(self, name)) for name in ("codes", "count", "total", "own")})

    def of_targets(self, targets: slice) -> "Game":
        """To solve only some of the targets."""
        return replace(self, total=self.total[targets], own=self.own[targets], base=self.base[targets])
