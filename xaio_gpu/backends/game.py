"""LIDE's game as a back end solves it, in the one integer arithmetic that all back ends share.

Integer addition is associative, so neither the route, the threads nor the order of the rows can change a bit. For a
game of M features, in which v(S) is the worth of coalition S and φ_j the Shapley value of feature j:

- a worth is one float64 division, rounded half to even to a multiple of 2^−s, and held as the integer V(S);
- with L = lcm(1..M), each Shapley weight w(k) = L / (M·C(M−1, k)) is an integer, and w(−1) = w(M) = 0;
- with u(k) = w(k−1) + w(k) and B_j = Σ u(|S|)·V(S) over the coalitions with j, L·2^s·φ_j = B_j − A. A is the same for
  every feature, and follows from Σφ = v(all) − v(∅).

So a solver only has to add up B for every pattern and feature.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..common.forking import cached_property
from .arrays import Array, Codes
from .pattern_index import PatternIndex

MAX_FEATURES = 24  # the most that the solvers take


def weight_scale(width: int) -> int:
    """Return L = lcm(1..M), the factor that makes every Shapley weight of M = `width` features an integer."""
    return math.lcm(*range(1, width + 1))


def worth_bits(width: int) -> int:
    """Return s, the fraction bits of a worth: as many as let M·L·2^s fit an int64, and V fit a float64's mantissa."""
    return min(51, 63 - (width * weight_scale(width)).bit_length())


@cache
def coalition_weights(width: int) -> np.ndarray:
    """Return [k, f]: Σ u(|S|) over the 2^f coalitions that hold k fixed features and any of f others."""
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
    """Return the integer worths V of cohorts with these sums. Every kernel repeats these float operations."""
    return np.rint(total.astype(np.float64) * scale / count.astype(np.float64)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Game:
    """LIDE's game: the distinct patterns, with their counts and target sums.

    The features are in ascending order of their number of levels. The arrays are in main memory, unless a back end has
    moved them for its own use.
    """

    codes: Array  # [feature, pattern]
    levels: list[int]  # each feature's number of levels
    count: Array  # int64 [pattern]: its rows, or the sum of their integer weights
    total: Array  # int64 [target, pattern], below 2^53 in any cohort, so that float64 holds it exactly
    scale: float  # a power of two: V = round(total · scale / count)
    full_worth: Array  # int64 [target, pattern]: V(all), the worth of the coalition of all features
    base: np.ndarray  # int64 [target]: V(∅)
    # These two cut out a part of the game: the coalitions that, of the last `decided` features, take just those in the
    # mask `taken`. The sums B of all such parts add up to those of the whole game.
    decided: int = 0
    taken: int = 0

    @property
    def width(self) -> int:
        """The number of features, M."""
        return len(self.levels)

    @property
    def features(self) -> list[Codes]:
        """The patterns' codes, one column for each feature."""
        return [Codes(self.codes[j], levels) for j, levels in enumerate(self.levels)]

    @cached_property
    def pattern_index(self) -> PatternIndex:
        """An index that finds rows among the patterns. It needs them sorted, as a fit's are."""
        return PatternIndex(self.codes, self.levels)

    @property
    def unit(self) -> float:
        """The Shapley value that a difference of 1 in B stands for: 1 / (L·2^s)."""
        return 2.0 ** -worth_bits(self.width) / weight_scale(self.width)

    def value_sums(self, target: int, full_worth: Array) -> Array:
        """Return what each pattern's Shapley values add up to, in units of `unit`, given its V(all)."""
        return (full_worth - int(self.base[target])) * weight_scale(self.width)

    def shapley(self, target: int, sums: Array, full_worth: Array) -> Array:
        """Return one target's Shapley values [pattern, feature], given B[pattern, feature] and each V(all)."""
        values = sums - sums[:, :1]  # φ, less the first feature's
        first_value = (self.value_sums(target, full_worth) - values.sum(axis=1)) // self.width
        values += first_value[:, None]
        return values.astype(np.float64) * self.unit

    def moved(self, move: Callable[[Array], Array]) -> "Game":
        """Return the same game with `move`, such as an upload to a device, applied to each per-pattern array."""
        return replace(
            self,
            codes=move(self.codes),
            count=move(self.count),
            total=move(self.total),
            full_worth=move(self.full_worth),
        )

    def for_targets(self, targets: slice) -> "Game":
        """Return the game of only these targets."""
        return replace(self, total=self.total[targets], full_worth=self.full_worth[targets], base=self.base[targets])
