"""The route of the array back ends: sort by the outer features, solve the inner ones in bulk.

The r features with the fewest levels are *inner*. For a tile of coalitions of the outer ones, one sort forms all
groups of patterns that agree. Under LIDE, pure groups are dropped. The others are settled as cubes of the inner
features or, if they are small and the back end can, by matching. With r = M this is the plain cube, and with r = 0
plain refinement.
"""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import Advance, Array, Codes, to_host
from .base import Backend
from .cube import Cube, cell_count
from .game import Game, weights
from .nearest import sum_nearest

CELL_BYTES = 64  # counts, totals, the prior, and NumPy's temporaries
MEMBER_BYTES = 160  # a pattern in one coalition: keys, the sort, and its groups


class Groups(NamedTuple):
    """Patterns that agree on the outer features that their group has taken."""

    members: Array  # int32: patterns, group after group
    group: Array  # int32 [member]
    bounds: Array  # int64 [group + 1]
    taken: Array  # int32 [group]: a mask of features


@dataclass(frozen=True)
class Inner:
    """What every tile needs to know of the inner features, where the back end computes."""

    cube: Cube
    sizes: Array  # uint8 [cell]
    leaf: Array  # int32 [pattern]
    weights: Array
    grid_places: Array | None  # int32 [cell], if there is a prior


class TiledBackend(Backend):
    """A back end that works on whole arrays."""

    tile: int  # the most members or cells in one step, which keeps Ctrl-C and progress prompt

    @abstractmethod
    def _settle_cubes(self, game: Game, inner: Inner, groups: Groups, target: int, out: Array) -> None:
        """Add the groups' terms to out[pattern, feature], through one cube each."""

    def _settle_matches(self, game: Game, inner: Inner, groups: Groups, target: int, out: Array) -> None:
        """Likewise, by matching each member against its group. Only called if `_match_up_to` allows it."""
        raise NotImplementedError

    def _match_up_to(self, levels: list[int]) -> int:
        """The largest group for which matching on these features costs less than their cube."""
        return 0

    def _choose_inner(self, game: Game) -> int:
        """The number of inner features that costs least, in cube cells, if the features were independent."""
        patterns, levels = game.count.size, game.levels
        combinations = np.ones(1)  # of an even sample of the outer coalitions
        costs = {}
        for r in range(game.width, -1, -1):
            cells = cell_count(levels[:r])
            if r == 0 or cells <= min(self.memory_budget // (2 * CELL_BYTES), 4 * self.tile):
                groups = np.minimum(combinations, patterns)
                share = np.minimum(1, patterns / groups / max(1, self._match_up_to(levels[:r])))
                costs[r] = 2.0 ** (game.width - r) * (patterns * (10 + r) + cells * np.mean(groups * share))
            combinations = np.sort(np.append(combinations, np.minimum(combinations * levels[r - 1], patterns)))
            combinations = combinations[:: 1 + (combinations.size > 256)]
        return min(costs, key=costs.__getitem__)

    def sum_coalitions(self, game: Game, advance: Advance) -> Array:
        xp, patterns, targets = self.xp, game.count.size, game.own.shape[0]
        r = min(self._choose_inner(game), game.width - game.decided)
        cube = Cube(game.levels[:r])
        leaf = self.pack(game.features[:r][::-1]).values if r else xp.zeros(patterns, np.int32)
        inner = Inner(cube, cube.sizes(xp), leaf, self.put(weights(game.width)), game.prior and cube.grid_places(xp))
        match_up_to = self._match_up_to(cube.levels)
        per_step = max(1, min(self.tile, self.memory_budget // (2 * CELL_BYTES)) // cube.cells)
        per_tile = max(1, min(self.tile, self.memory_budget // (2 * MEMBER_BYTES)) // patterns)

        out = xp.zeros((targets, patterns, game.width), np.int64)
        outer = 2 ** (game.width - game.decided - r)
        for first in range(0, outer, per_tile):
            coalitions = xp.arange(first, min(first + per_tile, outer), dtype=np.int32) << r | game.taken
            groups = self._group(game, coalitions, r)
            small = groups.bounds[1:] - groups.bounds[:-1] <= match_up_to
            for target in range(targets):
                impure = xp.ones(small.size, bool) if game.prior else self._impure(groups, game.own[target])
                for part in self._select(groups, impure & ~small, per_step):
                    self._settle_cubes(game, inner, part, target, out[target])
                for part in self._select(groups, impure & small, groups.taken.size):
                    self._settle_matches(game, inner, part, target, out[target])
                advance(coalitions.size / outer / targets)
        return out

    def _group(self, game: Game, coalitions: Array, r: int) -> Groups:
        xp, patterns = self.xp, game.count.size
        which = xp.arange(coalitions.size * patterns, dtype=np.int32) // patterns
        columns = [Codes(which, coalitions.size)]
        for j in range(game.width - 1, r - 1, -1):
            values, size, _ = game.features[j]
            columns.append(Codes(((coalitions >> j & 1).astype(values.dtype)[:, None] * values).ravel(), size))
        order, group, starts = self.sort(self.pack(columns).values)
        bounds = xp.concatenate([starts, xp.full(1, order.size, np.int64)])
        return Groups((order % patterns).astype(np.int32), group, bounds, coalitions[order[starts] // patterns])

    def _sum_prior(self, game: Game, inner: Inner, groups: Groups, target: int) -> Array | None:
        """The sum of the prior's terms in each cohort of the groups' cubes, before clipping."""
        if game.prior is None:
            return None
        cube, r = inner.cube, len(inner.cube.levels)
        values, examples = self.put(game.prior.values[target]), groups.members[groups.bounds[:-1]]
        grid = self.xp.zeros((cube.cells, groups.taken.size), np.int64)
        for term in game.prior.terms:
            outer, first = int(term[0]) >> r << r, self.xp.full(examples.size, int(term[1]), np.int64)
            for j, stride in term[2:].reshape(3, 2).tolist():
                if stride and j >= r:
                    first += game.features[j].values[examples].astype(np.int64) * stride
            cells, places = map(self.put, cube.term_cells(term))
            grid[cells] += values[places[:, None] + first] * (groups.taken & outer == outer)
        for j, levels in enumerate(cube.levels):
            along = grid.reshape(-1, levels + 1, cell_count(cube.levels[:j]) * examples.size)
            along[:, 1:] += along[:, :1].copy()
        return grid[inner.grid_places].ravel()

    def _impure(self, groups: Groups, own: Array) -> Array:
        worths = own[groups.members]
        impure = self.xp.zeros(groups.taken.size, bool)
        impure[groups.group[worths != worths[groups.bounds[:-1]][groups.group]]] = True
        return impure

    def _select(self, groups: Groups, chosen: Array, step: int) -> Iterator[Groups]:
        """The chosen groups, `step` at a time."""
        xp = self.xp
        taken = groups.taken[chosen]
        if not taken.size:
            return
        kept = xp.flatnonzero(chosen[groups.group])
        members, group = groups.members[kept], (xp.cumsum(chosen, dtype=np.int32) - 1)[groups.group[kept]]
        bounds = xp.zeros(taken.size + 1, np.int64)
        bounds[1:] = xp.cumsum((groups.bounds[1:] - groups.bounds[:-1])[chosen])
        edges = [*bounds[:-1:step].tolist(), members.size]
        for first, start, stop in zip(range(0, taken.size, step), edges, edges[1:], strict=False):
            yield Groups(
                members[start:stop],
                group[start:stop] - first,
                bounds[first : first + step + 1] - start,
                taken[first : first + step],
            )

    def _sum_nearest(self, game: Game, rows: np.ndarray, advance: Advance) -> np.ndarray:
        game, out = game.moved(self.put), np.empty((len(game.base), len(rows), game.width + 1), np.int64)
        step = max(1, min(self.tile, self.memory_budget // CELL_BYTES) // max(game.count.size, 2**game.width))
        for target, first in itertools.product(range(len(out)), range(0, len(rows), step)):
            part = rows[first : first + step]
            out[target, first : first + step] = to_host(sum_nearest(self, game, target, part))
            advance(len(part) / len(rows) / len(out))
        return out
