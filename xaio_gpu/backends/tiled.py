"""The solver of the back ends that work on whole arrays, `numpy` and `cuda`.

The r features with the fewest levels are *inner*, and the others *outer*. A *tile* is a batch of coalitions of the
outer features, and has a *member* for each pattern in each of those coalitions. One sort forms all of a tile's groups,
which are then settled in bulk, so there is no round trip to the host for each coalition. Tiles are sized to the memory
budget.

Pure groups are dropped. The others are settled as cubes of the inner features or, on the GPU and if they are small, by
matching. On the GPU a cube of up to 2,040 cells lives in one block's shared memory, unless its group is too large for
one block. With r = M this is the plain cube, and with r = 0 plain refinement. `backends/__init__.py` describes the
routes.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..common.progress import ProgressCallback
from .arrays import Array, Codes, to_host
from .cube import Cube, cell_count
from .game import Game
from .interface import Backend

CELL_BYTES = 64  # per cell of a cube: its count, its total, and NumPy's temporaries
MEMBER_BYTES = 160  # per member of a tile: its key, its part of the sort, and its part of the groups


class TileGroups(NamedTuple):
    """The groups of a tile. Each holds the patterns that agree on the outer features that it has taken."""

    members: Array  # int32 [member]: its pattern; the members are sorted by group
    group: Array  # int32 [member]: its group
    bounds: Array  # int64 [group + 1]: where each group's members start
    taken: Array  # int32 [group]: the mask of the outer features that the group has taken

    @property
    def size(self) -> int:
        """The number of groups."""
        return self.taken.size


class Tiles(ABC):
    """The state of one solve: the game's arrays where the back end computes, and what is done to each tile."""

    def __init__(self, backend: "TiledBackend", game: Game, inner: int) -> None:
        self.backend = backend
        self.game = game
        self.cube = Cube(game.levels[:inner])
        self.patterns = game.count.size
        self.count = backend.put(game.count)
        self.total = backend.put(game.total)
        self.full_worth = backend.put(game.full_worth)
        self.codes = backend.put(game.codes)  # [feature, pattern]
        self.features = [Codes(self.codes[j], levels) for j, levels in enumerate(game.levels)]
        self.leaf = backend.xp.zeros(self.patterns, np.int32)  # [pattern]: its leaf in the cube
        if inner:
            self.leaf = backend.pack(self.features[:inner][::-1]).values

    @abstractmethod
    def _outer_product(self, factors: np.ndarray, codes: Array) -> Array:
        """Return flat [coalition, pattern], in the codes' dtype: the coalition's factor times the pattern's code."""

    @abstractmethod
    def _patterns_at(self, positions: Array) -> Array:
        """Return the pattern at each of these positions in a flat [coalition, pattern] array, as int32."""

    @abstractmethod
    def _coalitions_at(self, positions: Array, coalitions: np.ndarray) -> Array:
        """Return the coalition's mask at each of these positions in a flat [coalition, pattern] array."""

    @abstractmethod
    def settle(self, groups: TileGroups, target: int, cubes_at_once: int, out: Array) -> None:
        """Add the terms of the groups' coalitions to one target's sums B, which are out[pattern, feature]."""

    def _keys(self, coalitions: np.ndarray) -> Array:
        """Return flat [coalition, pattern] keys, which sort by coalition first and are equal only within a group."""
        ones = self.backend.xp.full(self.patterns, 1, np.int32)
        columns = [Codes(self._outer_product(np.arange(coalitions.size), ones), coalitions.size)]
        for j in reversed(range(len(self.cube.levels), self.game.width)):
            codes, levels, _ = self.features[j]
            columns.append(Codes(self._outer_product(coalitions >> j & 1, codes), levels))
        return self.backend.pack(columns).values

    def form_groups(self, coalitions: np.ndarray) -> TileGroups:
        """Return the groups of these coalitions of the outer features, which are given as int32 masks."""
        order, group, bounds = self.backend.sort(self._keys(coalitions))
        return TileGroups(self._patterns_at(order), group, bounds, self._coalitions_at(bounds[:-1], coalitions))

    def _select(self, groups: TileGroups, chosen: Array, batch_size: int) -> Iterator[TileGroups]:
        """Yield the groups for which the mask `chosen` is true, in batches that each number their groups from 0."""
        backend = self.backend
        taken = backend.compress(groups.taken, chosen)
        if not taken.size:
            return
        kept = backend.positions(backend.take(chosen, groups.group))
        members = backend.take(groups.members, kept)
        group = backend.take(backend.ranks(chosen), backend.take(groups.group, kept))
        bounds = backend.positions(backend.mark_runs(group))

        cuts = [*range(0, taken.size, batch_size), taken.size]
        member_cuts = to_host(backend.take(bounds, backend.put(np.array(cuts)))).tolist()
        for (first, start), (last, stop) in itertools.pairwise(zip(cuts, member_cuts, strict=True)):
            yield TileGroups(
                members=members[start:stop],
                group=group[start:stop] - first,
                bounds=bounds[first : last + 1] - start,
                taken=taken[first:last],
            )


class TiledBackend(Backend):
    """The base class of the back ends that solve a game tile by tile, on whole arrays."""

    max_tile_size: int  # the most members or cells to handle at once, which keeps Ctrl-C and the progress bar prompt

    @abstractmethod
    def _start_tiles(self, game: Game, inner: int) -> Tiles:
        """Return the state of a new solve with so many inner features."""

    def _match_up_to(self, levels: list[int]) -> int:
        """Return the largest group that costs less to match than to cube, given the inner features' levels."""
        return 0

    def _cube_cost(self, cells: int) -> float:
        """Return the cost of a cube of so many cells. A cell in the back end's ordinary memory costs 1."""
        return cells

    def _choose_inner(self, game: Game) -> int:
        """Return the number of inner features that would cost least if the features were independent."""
        patterns = game.count.size
        levels = game.levels
        combinations = np.ones(1)  # the possible groups, up to `patterns`, of an even sample of the outer coalitions
        costs = {}
        for r in range(game.width, -1, -1):
            cells = cell_count(levels[:r])
            if r == 0 or cells <= min(self.memory_budget // (2 * CELL_BYTES), 4 * self.max_tile_size):
                groups = np.minimum(combinations, patterns)
                # A group that is small enough to match costs only a share of a cube.
                share = np.minimum(1, patterns / groups / max(1, self._match_up_to(levels[:r])))
                coalition_cost = patterns * (10 + r) + self._cube_cost(cells) * np.mean(groups * share)
                costs[r] = 2.0 ** (game.width - r) * coalition_cost
            combinations = np.sort(np.append(combinations, np.minimum(combinations * levels[r - 1], patterns)))
            if combinations.size > 256:
                combinations = combinations[::2]
        return min(costs, key=costs.__getitem__)

    def sum_coalitions(self, game: Game, on_progress: ProgressCallback) -> np.ndarray:
        return to_host(self._sum_tiles(game, on_progress))

    def _sum_tiles(self, game: Game, on_progress: ProgressCallback) -> Array:
        """Return the sums B as int64 [target, pattern, feature], where the back end computes."""
        targets, patterns = game.full_worth.shape
        inner = min(self._choose_inner(game), game.width - game.decided)
        tiles = self._start_tiles(game, inner)
        cubes_at_once = max(1, min(self.max_tile_size, self.memory_budget // (2 * CELL_BYTES)) // tiles.cube.cells)
        per_tile = max(1, min(self.max_tile_size, self.memory_budget // (2 * MEMBER_BYTES)) // patterns)

        out = self.xp.zeros((targets, patterns, game.width), np.int64)
        outer_coalitions = 2 ** (game.width - game.decided - inner)
        for first in range(0, outer_coalitions, per_tile):
            coalitions = np.arange(first, min(first + per_tile, outer_coalitions), dtype=np.int32) << inner | game.taken
            groups = tiles.form_groups(coalitions)
            for target in range(targets):
                tiles.settle(groups, target, cubes_at_once, out[target])
                on_progress(coalitions.size / outer_coalitions / targets)
        return out
