"""The game that a back end solves, in the one integer arithmetic that they all share.

Integer addition is associative, so the route, the threads and the order of the rows cannot change a bit:

- a worth is one float64 division, rounded half to even to a multiple of 2^−s, and held as the integer V(S);
- with L = lcm(1..M), each Shapley weight w(k) = L / (M·C(M−1, k)) is an integer, and w(−1) = w(M) = 0;
- with u(k) = w(k−1) + w(k) and B_j = Σ u(|S|)·V(S) over the coalitions with j, L·2^s·φ_j = B_j − A. A is the same
  for every feature, and follows from Σφ = v(all) − v(∅).
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from .arrays import Array, Codes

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
    w = [0, *(weight_scale(width) // (width * math.comb(width - 1, k)) for k in range(width)), 0]
    table = np.zeros((width + 2, width + 2), np.int64)
    table[: width + 1, 0] = np.add(w[:-1], w[1:])
    for free in range(1, width + 1):
        table[: width + 1 - free, free] = table[: width + 1 - free, free - 1] + table[1 : width + 2 - free, free - 1]
    return table


@dataclass(frozen=True)
class Game:
    """Patterns with their counts and target sums. The features are in ascending order of levels."""

    features: list[Codes]  # per pattern, with no offset
    count: Array  # int64 [pattern]
    total: Array  # int64 [target, pattern], below 2^53 in any cohort, so that float64 holds it exactly
    scale: float  # a power of two: V = round(total · scale / count)
    own: Array  # int64 [target, pattern]: V(all)
    base: np.ndarray  # int64 [target]: V(∅)

    @property
    def width(self) -> int:
        """M."""
        return len(self.features)

    @property
    def levels(self) -> list[int]:
        """Each feature's number of levels."""
        return [feature.size for feature in self.features]

    @property
    def unit(self) -> float:
        """What 1 in B is worth in a Shapley value."""
        return 2.0 ** -worth_bits(self.width) / weight_scale(self.width)

    def gain(self, target: int) -> Array:
        """Per pattern, Σφ in units of `unit`."""
        return (self.own[target] - int(self.base[target])) * weight_scale(self.width)
