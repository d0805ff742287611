"""Rows to patterns, and patterns to Shapley values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Advance, Array, Codes, code_type, to_host
from ..backends.game import Game, worth_bits
from ..prepare.targets import Targets


@dataclass(frozen=True)
class Solution:
    """The results per pattern, for the targets that were solved, scaled to lie between 0 and 1.

    Arrays stay where the back end left them.
    """

    index: Codes  # each row's pattern
    game: Game
    values: Array  # [target, pattern, the game's feature]
    places: list[int]  # each selected feature's place in the game

    def codes(self, feature: int) -> Codes:
        """A selected feature's code in each pattern."""
        return self.game.features[self.places[feature]]

    def worths(self, target: int) -> Array:
        """v(all features) per pattern."""
        return self.game.own[target].astype(np.float64) * 2.0 ** -worth_bits(self.game.width)

    @property
    def base_values(self) -> np.ndarray:
        """v(∅) per target."""
        return self.game.base * 2.0 ** -worth_bits(self.game.width)


def solve(features: Sequence[Codes], targets: Targets, backend: Backend, advance: Advance) -> Solution:
    """Find the patterns of the selected features, and their Shapley values."""
    xp = backend.xp
    order = sorted(range(len(features)), key=lambda feature: features[feature].size)
    # The solvers split by the last feature first. With it as the leading digit, their groups are runs of patterns.
    index, examples = backend.number(backend.pack([features[feature] for feature in reversed(order)]))

    def per_pattern(feature: int) -> Codes:
        values, size, offset = features[feature]
        return Codes((backend.take(values, examples).astype(np.int64) - offset).astype(code_type(size)), size)

    count = backend.tally(index)
    total = xp.stack([backend.tally(index, targets.fixed(t, backend)) for t in range(len(targets.solved))])
    scale = 2.0 ** (worth_bits(len(features)) - targets.bits)
    own = xp.rint(total.astype(np.float64) * scale / count.astype(np.float64)).astype(np.int64)
    base = np.rint(to_host(total.sum(axis=1)) * scale / index.values.size).astype(np.int64)
    game = Game(list(backend.map(per_pattern, order)), count, total, scale, own, base)
    return Solution(index, game, backend.solve(game, advance), np.argsort(order).tolist())
