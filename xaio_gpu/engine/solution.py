"""From patterns and targets to Shapley values."""

from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Advance, Array, Codes, to_host
from ..backends.game import Game, Prior, worth, worth_bits
from ..prepare.targets import Targets
from .patterns import Patterns
from .smoothing import fit_prior


@dataclass(frozen=True)
class Solution:
    """The results per pattern, for the targets that were solved, scaled to lie between 0 and 1.

    Arrays stay where the back end left them.
    """

    patterns: Patterns
    game: Game
    values: Array  # [target, pattern, the game's feature]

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

    def worths(self, target: int) -> Array:
        """v(all features) per pattern."""
        return self.game.own[target].astype(np.float64) * 2.0 ** -worth_bits(self.game.width)


def _full_prior(prior: Prior, features: list[Codes], target: int, backend: Backend) -> Array:
    """g(all features) per pattern."""
    summed = backend.xp.full(features[0].values.size, int(prior.tables[()][target, 0]), np.int64)
    for term, table in prior.tables.items():
        if term:
            summed += backend.take(backend.put(table[target]), backend.pack([features[j] for j in term]).values)
    return summed


def solve(
    patterns: Patterns, targets: Targets, engine: str, backend: Backend, advance: Advance, strength: float | None = None
) -> Solution:
    """Solve the engine's game. `strength` fixes the smoothed engine's α, which otherwise comes from the data."""
    xp, features, solved = backend.xp, patterns.features, range(len(targets.solved))
    total = xp.stack([backend.tally(patterns.index, targets.fixed(target, backend)) for target in solved])
    scale = 2.0 ** (worth_bits(len(features)) - targets.bits)
    prior = full = None
    if engine == "smoothed":
        prior = fit_prior(patterns, [total[target] for target in solved], targets, backend, strength)
        full = xp.stack([_full_prior(prior, features, target, backend) for target in solved])
    own = worth(xp, total, patterns.count, scale, prior, full)
    base = np.rint(to_host(total.sum(axis=1)) * scale / patterns.index.values.size).astype(np.int64)
    game = Game(features, patterns.count, total, scale, own, base, prior)
    return Solution(patterns, game, backend.solve(game, advance))
