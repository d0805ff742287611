"""From patterns and their sums to a game, and what solving it leaves. All of this is in main memory."""

from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.game import Game, Prior, worth, worth_bits
from .patterns import Patterns
from .smoothing import fit_prior
from .sums import FixedPoint


@dataclass(frozen=True)
class Solution:
    """The results per pattern, for the targets that were solved, scaled to lie between 0 and 1."""

    patterns: Patterns
    game: Game
    values: np.ndarray  # [target, pattern, the game's feature]

    @property
    def index(self) -> Codes:
        """Each row's pattern."""
        return self.patterns.index

    @property
    def shares_residual(self) -> bool:
        """Whether a feature's importance is its Shapley value plus residual / M, as in LIDE, or the value alone."""
        return self.game.prior is None

    def codes(self, feature: int) -> Codes:
        """A selected feature's code in each pattern."""
        return self.game.features[self.patterns.places[feature]]

    def worths(self, target: int) -> np.ndarray:
        """v(all features) per pattern."""
        return self.game.own[target].astype(np.float64) * 2.0 ** -worth_bits(self.game.width)


def _full_prior(prior: Prior, features: list[Codes], target: int, backend: Backend) -> np.ndarray:
    """g(all features) per pattern."""
    summed = np.full(features[0].values.size, int(prior.tables[()][target, 0]), np.int64)
    for term, table in prior.tables.items():
        if term:
            summed += backend.take(table[target], backend.pack([features[j] for j in term]).values)
    return summed


def set_game(
    patterns: Patterns,
    sums: np.ndarray,
    fixed: FixedPoint,
    engine: str,
    backend: Backend,
    strength: float | None = None,
) -> Game:
    """The engine's game. `strength` fixes the smoothed engine's α, which otherwise comes from the data."""
    features = patterns.features
    total = sums[0]
    scale = 2.0 ** (worth_bits(len(features)) - fixed.bits)
    prior = full = None
    if engine == "smoothed":
        prior = fit_prior(patterns, sums, fixed, backend, strength)
        full = np.stack([_full_prior(prior, features, target, backend) for target in range(len(total))])
    own = worth(np, total, patterns.count, scale, prior, full)
    base = np.rint(total.sum(axis=1) * scale / fixed.rows).astype(np.int64)
    return Game(features, patterns.count, total, scale, own, base, prior)
