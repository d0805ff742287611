"""The `numpy` back end: plain array operations, with no compiler."""

import numpy as np

from .arrays import Array
from .game import Game, worth
from .tiled import Groups, Inner, TiledBackend


class NumpyBackend(TiledBackend):
    """The readable fallback, on one core."""

    name = "numpy"
    tile = 2**20

    def _settle_cubes(self, game: Game, inner: Inner, groups: Groups, target: int, out: Array) -> None:
        cube, members, n_groups = inner.cube, groups.members, groups.taken.size
        r, leaf = len(cube.levels), inner.leaf[members]

        counts, totals = np.zeros((2, cube.cells * n_groups), np.int64)
        for sums, part in ((counts, game.count), (totals, game.total[target])):
            np.add.at(sums, leaf * n_groups + groups.group, part[members])
            for size, levels, run in cube.sums(n_groups):
                sums[size : size + size // levels] = sums[:size].reshape(-1, levels, run).sum(axis=1).ravel()

        taken = groups.taken >> np.arange(game.width)[:, None] & 1
        k = taken.sum(axis=0)
        summed = self._sum_prior(game, inner, groups, target)
        worths = worth(np, totals, np.maximum(counts, 1), game.scale, game.prior, summed)
        worths *= inner.weights[inner.sizes[:, None] + k, 0].ravel()
        for first, size, levels, run in cube.spreads(n_groups):
            made_of = worths[first : first + size].reshape(-1, levels, run)
            made_of += worths[first + size : first + size + size // levels].reshape(-1, 1, run)

        worths, k, own = worths.reshape(-1, n_groups), k[groups.group], game.own[target, members]
        whole = worths[leaf, groups.group]
        for_inner, for_outer = whole - own * inner.weights[k + 1, r - 1], whole - own * inner.weights[k, r]
        for j in range(r):
            np.add.at(out[:, j], members, for_inner - worths[cube.without(leaf, j), groups.group])
        for j in range(r, game.width):
            np.add.at(out[:, j], members, for_outer * taken[j, groups.group])
