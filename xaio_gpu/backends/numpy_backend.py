"""The `numpy` back end: plain array operations, with no compiler."""

import numpy as np

from .game import Game, coalition_weights, worth
from .tiled import TiledBackend, TileGroups, Tiles


class NumpyTiles(Tiles):
    """A tiled solve in NumPy, which settles every impure group as a cube."""

    def __init__(self, backend: TiledBackend, game: Game, inner: int) -> None:
        super().__init__(backend, game, inner)
        self.weights = coalition_weights(game.width)
        self.sizes = self.cube.sizes()

    def _outer_product(self, factors: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return np.outer(factors.astype(codes.dtype), codes).ravel()

    def _patterns_at(self, positions: np.ndarray) -> np.ndarray:
        return (positions % self.patterns).astype(np.int32)

    def _coalitions_at(self, positions: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        return coalitions[positions // self.patterns]

    def settle(self, groups: TileGroups, target: int, cubes_at_once: int, out: np.ndarray) -> None:
        for part in self._select(groups, self._impure(groups, target), cubes_at_once):
            self._settle_cubes(part, target, out)

    def _impure(self, groups: TileGroups, target: int) -> np.ndarray:
        """Return [group]: whether the group's members differ in V(all) for this target."""
        worths = self.full_worth[target, groups.members]
        first_worths = worths[groups.bounds[:-1]]
        impure = np.zeros(groups.size, bool)
        impure[groups.group[worths != first_worths[groups.group]]] = True
        return impure

    def _settle_cubes(self, groups: TileGroups, target: int, out: np.ndarray) -> None:
        """Add the groups' terms to out[pattern, feature], by the passes that `cube.py` describes."""
        game = self.game
        cube = self.cube
        r = len(cube.levels)
        members = groups.members
        leaf = self.leaf[members]

        counts, totals = np.zeros((2, cube.cells * groups.size), np.int64)
        for sums, by_pattern in ((counts, self.count), (totals, self.total[target])):
            np.add.at(sums, leaf * groups.size + groups.group, by_pattern[members])
            for size, levels, run in cube.sums(groups.size):
                sums[size : size + size // levels] = sums[:size].reshape(-1, levels, run).sum(axis=1).ravel()

        taken = groups.taken >> np.arange(game.width)[:, None] & 1
        n_taken = taken.sum(axis=0)
        worths = worth(totals, np.maximum(counts, 1), game.scale)  # No pattern is in an empty cohort.
        worths *= self.weights[self.sizes[:, None] + n_taken, 0].ravel()
        for first, size, levels, run in cube.spreads(groups.size):
            summed_cells = worths[first : first + size].reshape(-1, levels, run)
            summed_cells += worths[first + size : first + size + size // levels].reshape(-1, 1, run)

        worths = worths.reshape(-1, groups.size)
        leaf_sums = worths[leaf, groups.group]
        full_worth = self.full_worth[target, members]
        for_inner = leaf_sums - full_worth * self.weights[n_taken[groups.group] + 1, r - 1]
        for_outer = leaf_sums - full_worth * self.weights[n_taken[groups.group], r]
        for j in range(r):
            np.add.at(out[:, j], members, for_inner - worths[cube.without(leaf, j), groups.group])
        for j in range(r, game.width):
            np.add.at(out[:, j], members, for_outer * taken[j, groups.group])


class NumpyBackend(TiledBackend):
    """The back end that needs nothing but NumPy. It runs on one core, and is the easiest to read."""

    name = "numpy"
    max_tile_size = 2**20

    def _start_tiles(self, game: Game, inner: int) -> NumpyTiles:
        return NumpyTiles(self, game, inner)


NUMPY = NumpyBackend(memory_budget=0)
"""A shared back end for operations on small arrays in main memory. It solves nothing, and so needs no budget."""
