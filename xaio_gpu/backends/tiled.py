"""The route of the array back ends: sort by the outer features, solve the inner ones in bulk.

The r features with the fewest levels are *inner*. For a tile of coalitions of the outer ones, one sort forms all
groups of patterns that agree. Pure groups are dropped. The others are settled as cubes of the inner features or, if
they are small and the back end can, by matching. With r = M this is the plain cube, and with r = 0 plain refinement.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..common.progress import Advance
from .arrays import Array, Codes, to_host
from .cube import Cube, cell_count
from .game import Game
from .interface import Backend

CELL_BYTES = 64  # counts, totals, and NumPy's temporaries
MEMBER_BYTES = 160  # a pattern in one coalition: keys, the sort, and its groups


class TileGroups(NamedTuple):
    """Patterns that agree on the outer features that their group has taken."""

    members: Array  # int32: patterns, group after group
    group: Array  # int32 [member]
    bounds: Array  # int64 [group + 1]
    taken: Array  # int32 [group]: a mask of features

    @property
    def size(self) -> int:
        """How many groups there are."""
        return self.taken.size


class Tiles(ABC):
    """One solve: the game's arrays where the back end computes, and the steps that each tile goes through."""

    def __init__(self, backend: "TiledBackend", game: Game, inner: int) -> None:
        self.backend = backend
        self.game = game
        self.cube = Cube(game.levels[:inner])
        self.patterns = game.count.size
        self.count = backend.put(game.count)
        self.total = backend.put(game.total)
        self.own = backend.put(game.own)
        self.codes = backend.put(game.codes)  # [feature, pattern]
        self.features = [Codes(self.codes[j], levels) for j, levels in enumerate(game.levels)]
        self.leaf = backend.xp.zeros(self.patterns, np.int32)
        if inner:
            self.leaf = backend.pack(self.features[:inner][::-1]).values

    @abstractmethod
    def _outer(self, factors: np.ndarray, codes: Array) -> Array:
        """[coalition, pattern], flat and in the codes' type: each coalition's factor times each pattern's code."""

    @abstractmethod
    def _patterns_at(self, positions: Array) -> Array:
        """The pattern at each of these places of such a flat array, as int32."""

    @abstractmethod
    def _taken_at(self, positions: Array, coalitions: np.ndarray) -> Array:
        """The coalition at each of these places."""

    @abstractmethod
    def settle(self, groups: TileGroups, target: int, cubes_at_once: int, out: Array) -> None:
        """Add the groups' terms to out[pattern, feature]."""

    def _keys(self, coalitions: np.ndarray) -> Array:
        """[coalition, pattern], flat: numbers that sort by the coalition first, and are equal within a group."""
        ones = self.backend.xp.full(self.patterns, 1, np.int32)
        columns = [Codes(self._outer(np.arange(coalitions.size), ones), coalitions.size)]
        for j in reversed(range(len(self.cube.levels), self.game.width)):
            codes, levels, _ = self.features[j]
            columns.append(Codes(self._outer(coalitions >> j & 1, codes), levels))
        return self.backend.pack(columns).values

    def group(self, coalitions: np.ndarray) -> TileGroups:
        """The groups of these coalitions of the outer features, given as int32 masks."""
        order, group, bounds = self.backend.sort(self._keys(coalitions))
        return TileGroups(self._patterns_at(order), group, bounds, self._taken_at(bounds[:-1], coalitions))

    def _select(self, groups: TileGroups, chosen: Array, step: int) -> Iterator[TileGroups]:
        """The chosen groups, `step` at a time."""
        backend = self.backend
        taken = backend.compress(groups.taken, chosen)
        if not taken.size:
            return
        kept = backend.positions(backend.take(chosen, groups.group))
        members = backend.take(groups.members, kept)
        group = backend.take(backend.ranks(chosen), backend.take(groups.group, kept))
        bounds = backend.positions(backend.mark_runs(group))

        cuts = [*range(0, taken.size, step), taken.size]
        member_cuts = to_host(backend.take(bounds, backend.put(np.array(cuts)))).tolist()
        for (first, start), (last, stop) in itertools.pairwise(zip(cuts, member_cuts, strict=True)):
            yield TileGroups(
                members=members[start:stop],
                group=group[start:stop] - first,
                bounds=bounds[first : last + 1] - start,
                taken=taken[first:last],
            )


class TiledBackend(Backend):
    """A back end that works on whole arrays."""

    tile: int  # the most members or cells in one step, which keeps Ctrl-C and progress prompt

    @abstractmethod
    def _tiles(self, game: Game, inner: int) -> Tiles:
        """Start a solve with so many inner features."""

    def _match_up_to(self, levels: list[int]) -> int:
        """The largest group for which matching on these features costs less than their cube."""
        return 0

    def _cost_of_cube(self, cells: int) -> float:
        """In cells of a cube in the back end's main memory."""
        return cells

    def _choose_inner(self, game: Game) -> int:
        """The number of inner features that costs least, in cube cells, if the features were independent."""
        patterns = game.count.size
        levels = game.levels
        combinations = np.ones(1)  # of an even sample of the outer coalitions
        costs = {}
        for r in range(game.width, -1, -1):
            cells = cell_count(levels[:r])
            if r == 0 or cells <= min(self.memory_budget // (2 * CELL_BYTES), 4 * self.tile):
                groups = np.minimum(combinations, patterns)
                share = np.minimum(1, patterns / groups / max(1, self._match_up_to(levels[:r])))
                costs[r] = 2.0 ** (game.width - r) * (
                    patterns * (10 + r) + self._cost_of_cube(cells) * np.mean(groups * share)
                )
            combinations = np.sort(np.append(combinations, np.minimum(combinations * levels[r - 1], patterns)))
            combinations = combinations[:: 1 + (combinations.size > 256)]
        return min(costs, key=costs.__getitem__)

    def sum_coalitions(self, game: Game, advance: Advance) -> np.ndarray:
        return to_host(self._sum_tiles(game, advance))

    def _sum_tiles(self, game: Game, advance: Advance) -> Array:
        targets, patterns = game.own.shape
        inner = min(self._choose_inner(game), game.width - game.decided)
        tiles = self._tiles(game, inner)
        cubes_at_once = max(1, min(self.tile, self.memory_budget // (2 * CELL_BYTES)) // tiles.cube.cells)
        per_tile = max(1, min(self.tile, self.memory_budget // (2 * MEMBER_BYTES)) // patterns)

        out = self.xp.zeros((targets, patterns, game.width), np.int64)
        outer = 2 ** (game.width - game.decided - inner)
        for first in range(0, outer, per_tile):
            coalitions = np.arange(first, min(first + per_tile, outer), dtype=np.int32) << inner | game.taken
            groups = tiles.group(coalitions)
            for target in range(targets):
                tiles.settle(groups, target, cubes_at_once, out[target])
                advance(coalitions.size / outer / targets)
        return out
