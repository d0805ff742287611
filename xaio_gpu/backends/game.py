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
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ..forking import cached_property
from .arrays import Array, Codes
from .lookup import Lookup

MAX_FEATURES = 24
LOG_ODDS_UNIT = 256.0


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


@dataclass(frozen=True)
class Prior:
    """The smoothed engine's rule: a coalition is worth g(S), plus what its cohort adds to that.

    g(S) is the sum of the row's cells in the tables of the terms within S. Its Shapley values have a closed form: each
    cell is split evenly among its features. So a back end solves only the rest, V(S) = (total − count·g(S)) /
    (count + α), which is 0 for a cohort of less than `least`. The tables hold integers in the units of V, with few
    enough significant bits that float64 adds them exactly too.
    """

    strength: float  # α
    least: float  # above 0
    tables: dict[tuple[int, ...], np.ndarray]  # by term, [target, cell]; the term's last feature is the fastest axis
    levels: list[int]
    ceiling: float = 1.0  # the greatest value of the scaled target
    curve: "Prior | None" = None  # tables in log-odds over LOG_ODDS_UNIT, whose curve a whole row's worth follows
    margin: float = 0.0  # of that curve

    @cached_property
    def values(self) -> np.ndarray:
        """[target, cell]: all tables, one after another."""
        return np.ascontiguousarray(np.hstack(list(self.tables.values())))

    @cached_property
    def terms(self) -> np.ndarray:
        """[term, 8]: its features as a mask, its first cell in `values`, then three pairs of feature and stride."""
        rows = np.zeros((len(self.tables), 8), np.int64)
        first_cell = 0
        for row, (term, table) in zip(rows, self.tables.items(), strict=True):
            row[0] = sum(1 << feature for feature in term)
            row[1] = first_cell
            for place, feature in enumerate(term):
                row[2 + 2 * place] = feature
                row[3 + 2 * place] = math.prod(self.levels[later] for later in term[place + 1 :])
            first_cell += table.shape[1]
        return rows

    @cached_property
    def sixths(self) -> np.ndarray:
        """[term, feature]: the feature's share of the term's cell, in sixths."""
        sixths = np.zeros((len(self.tables), len(self.levels)), np.int64)
        for row, term in zip(sixths, self.tables, strict=True):
            row[list(term)] = 6 // max(len(term), 1)
        return sixths

    @property
    def sixth(self) -> float:
        """What a sixth of 1 in a table is worth in a Shapley value."""
        return 2.0 ** -worth_bits(len(self.levels)) / 6

    def of_rows(self, codes: np.ndarray, target: int) -> np.ndarray:
        """[row, term]: each row's cell in each table, or 0 if it has a value never seen (code −1) there."""
        first_cells = self.terms[:, 1]
        features = self.terms[:, 2::2]
        strides = self.terms[:, 3::2]  # 0 where a term has fewer than three features
        term_codes = codes[:, features]
        cells = first_cells + (np.maximum(term_codes, 0) * strides).sum(axis=2)
        all_seen = ((term_codes >= 0) | (strides == 0)).all(axis=2)
        return self.values[target, cells] * all_seen


def on_the_curve(log_odds: np.ndarray, margin: float) -> np.ndarray:
    """The logistic function, stretched so that a margin at each end is cut off.

    Its exponential is (1 + x/4096)^4096, since a library's own differs in the last bit between processors.
    """
    odds_against = 1 - log_odds.clip(-40, 40) / 4096
    for _ in range(12):
        odds_against *= odds_against
    return ((1 / (1 + odds_against) - margin) / (1 - 2 * margin)).clip(0, 1)


def worth(xp: ModuleType, total: Array, count: Array, scale: float, prior: Prior | None, summed: Array | None) -> Array:
    """V, from a cohort's sums and, if there is a prior, the sum of its terms. Every kernel repeats these steps."""
    total = total.astype(np.float64) * scale
    count = count.astype(np.float64)
    if prior is None or summed is None:
        return xp.rint(total / count).astype(np.int64)
    beyond_the_prior = (total - count * summed.astype(np.float64)) * (count >= prior.least)
    return xp.rint(beyond_the_prior / (xp.maximum(count, 1.0) + prior.strength)).astype(np.int64)


class Solved(NamedTuple):
    """In main memory."""

    values: np.ndarray  # float64 [target, pattern, feature]: φ
    own: np.ndarray  # int64 [target, pattern]: V(all)


@dataclass(frozen=True, eq=False)
class Game:
    """Patterns with their counts and target sums. The features are in ascending order of levels.

    It is in main memory, unless a back end has moved it for its own use. With a prior, a back end is given the `own`
    and `base` of just what the cohorts add to it.
    """

    codes: Array  # [feature, pattern]
    levels: list[int]
    count: Array  # int64 [pattern]
    total: Array  # int64 [target, pattern], below 2^53 in any cohort, so that float64 holds it exactly
    scale: float  # a power of two: V = round(total · scale / count)
    own: Array  # int64 [target, pattern]: V(all)
    base: np.ndarray  # int64 [target]: V(∅)
    prior: Prior | None = None
    adds_up: bool = False  # whether the targets are classes whose worths must still add up after the prior's part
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
    def lookup(self) -> Lookup:
        """Of a fit's patterns, which are sorted."""
        return Lookup(self.codes, self.levels)

    @property
    def whole_base(self) -> np.ndarray:
        """V(∅) with the prior's part."""
        return self.base + self.prior.tables[()][:, 0] if self.prior else self.base

    @property
    def unit(self) -> float:
        """What 1 in B is worth in a Shapley value."""
        return 2.0 ** -worth_bits(self.width) / weight_scale(self.width)

    @property
    def rule(self) -> tuple[float, float, float]:
        """The scale, strength and least count that the kernels compute worths with. Under LIDE the last two are 0."""
        if self.prior is None:
            return self.scale, 0.0, 0.0
        return self.scale, self.prior.strength, self.prior.least

    @property
    def fewest_patterns(self) -> int:
        """A group of fewer is pure, whichever they are."""
        return math.ceil(self.prior.least / self.count.max()) if self.prior else 2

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

    def part(self, patterns: slice) -> "Game":
        """With only some of the patterns."""
        return self.moved(lambda array: array[..., patterns])

    def of_targets(self, targets: slice) -> "Game":
        """To solve only some of the targets."""
        prior = self.prior
        if prior:
            prior = replace(prior, tables={term: table[targets] for term, table in prior.tables.items()})
        return replace(self, total=self.total[targets], own=self.own[targets], base=self.base[targets], prior=prior)

    def of_new_rows(self, codes: np.ndarray, own: np.ndarray) -> "Game":
        """With patterns of no rows in place of its own."""
        nothing = np.zeros_like(own)
        return replace(self, codes=codes, count=nothing[0], total=nothing, own=own)
