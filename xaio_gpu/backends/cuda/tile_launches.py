"""Launches of the kernels that settle a tile's groups: small ones by matching, and the others as cubes."""

import math

import numpy as np

from ..arrays import Array, Codes
from ..game import Game, coalition_weights
from ..tiled import TiledBackend, TileGroups, Tiles
from .device import Device

# These must equal the macros of the same names in match.cu and cube.cu.
MATCH_FEATURES = 10  # the most inner features that can be matched
TOP_BITS = 3  # also the fewest inner features that can be matched
FIELD_BITS = 6  # the bits of one inner feature's code in a match
BLOCK_CELLS = 2040  # the largest cube that fits a block's shared memory

MAX_BLOCK_MEMBERS = 4096  # the largest group for one block, which would take too long over more while the others wait


class CudaTiles(Tiles):
    """A tiled solve on the GPU. All that the kernels read of the game is uploaded once.

    Args:
        match_up_to: The largest group to settle by matching, or 0 for none.
    """

    def __init__(self, backend: TiledBackend, game: Game, inner: int, device: Device, match_up_to: int) -> None:
        super().__init__(backend, game, inner)
        self.xp = device.xp
        self.launch = device.launch
        self.block_size = device.threads
        self.match_up_to = match_up_to
        # Two arguments of the kernels: the table of weights, and the length of its rows.
        self.weights = backend.put(coalition_weights(game.width)), game.width + 2
        self.axes = backend.put(np.array(self.cube.leaves + self.cube.tails, np.int64))

        cells = self.cube.cells
        self.levels = backend.put(np.array(game.levels, np.int64))
        self.sizes = self.xp.empty(cells, np.uint8)
        self.grid_positions = self.xp.empty(cells, np.int32)
        self.launch("lay_out_cube", cells, self.sizes, self.grid_positions, cells, self.levels, inner)

        # For matching, each pattern's inner codes are packed into one integer, with feature 0 in the lowest bits.
        fields = [Codes(feature.values, 2**FIELD_BITS) for feature in self.features[:inner][::-1]]
        self.fields = backend.convert(backend.pack(fields).values, np.int64) if match_up_to else None

    def _outer_product(self, factors: np.ndarray, codes: Array) -> Array:
        out = self.xp.empty(factors.size * self.patterns, codes.dtype)
        on_device = self.backend.put(factors.astype(np.int32))
        self.launch("outer", out.size, out, out.itemsize, on_device, codes, codes.itemsize, self.patterns, out.size)
        return out

    def _keys(self, coalitions: np.ndarray) -> Array:
        inner = len(self.cube.levels)
        size = coalitions.size * math.prod(self.game.levels[inner:])
        if size >= 2**62:
            return super()._keys(coalitions)
        keys = self.xp.empty(coalitions.size * self.patterns, np.int32 if size < 2**31 else np.int64)
        self.launch(
            "pack_outer", keys.size,
            keys, keys.itemsize, keys.size, self.backend.put(coalitions), self.levels, inner, self.game.width,
            self.codes, self.codes.itemsize, self.patterns,
        )  # fmt: skip
        return keys

    def _coalitions_at(self, positions: Array, coalitions: np.ndarray) -> Array:
        out = self.xp.empty(positions.size, np.int32)
        self.launch("taken_at", out.size, out, positions, self.backend.put(coalitions), self.patterns, out.size)
        return out

    def _patterns_at(self, positions: Array) -> Array:
        out = self.xp.empty(positions.size, np.int32)
        self.launch("patterns_at", out.size, out, positions, self.patterns, out.size)
        return out

    def settle(self, groups: TileGroups, target: int, cubes_at_once: int, out: Array) -> None:
        routes = self.xp.zeros((3, groups.size), np.bool_)
        to_match, to_block, to_cube = routes
        in_block_up_to = MAX_BLOCK_MEMBERS if self.cube.cells <= BLOCK_CELLS else 0
        self.launch(
            "choose_routes", groups.members.size,
            routes, groups.size, groups.members, groups.group, groups.members.size, groups.bounds,
            self.full_worth[target], self.match_up_to, in_block_up_to,
        )  # fmt: skip
        if in_block_up_to:
            self._settle_in_blocks(groups, self.backend.positions(to_block), target, out)
        for part in self._select(groups, to_cube, cubes_at_once):
            self._settle_cubes(part, target, out)
        if self.match_up_to:
            for part in self._select(groups, to_match, groups.size):
                self._settle_matches(part, target, out)

    def _settle_in_blocks(self, groups: TileGroups, chosen: Array, target: int, out: Array) -> None:
        """Settle the groups at the positions `chosen`, each as a cube in one block's shared memory."""
        self.launch(
            "cube_in_block", chosen.size * self.block_size,
            out, self.game.width, chosen, chosen.size, groups.members, groups.bounds, groups.taken,
            self.leaf, self.count, self.total[target], self.full_worth[target], *self.weights,
            self.cube.cells, self.levels, len(self.cube.levels), self.axes, self.sizes, self.grid_positions,
            self.game.scale,
        )  # fmt: skip

    def _settle_cubes(self, groups: TileGroups, target: int, out: Array) -> None:
        """Settle the groups as cubes in device memory, with one launch for each pass of `cube.py`."""
        cube = self.cube
        width = self.game.width
        size = cube.cells * groups.size
        counts = self.xp.empty(size, np.int64)
        totals = self.xp.empty(size, np.int64)
        for sums in (counts, totals):
            sums[: cube.leaves[-1] * groups.size].fill(0)
        n_members = groups.members.size
        members = (groups.members, groups.group, n_members, groups.size)

        self.launch("fill_leaves", n_members, counts, totals, *members, self.leaf, self.count, self.total[target])
        for pass_size, levels, run in cube.sums(groups.size):
            self.launch("sum_axis", pass_size // levels, counts, totals, pass_size, levels, run)
        self.launch(
            "weigh", size,
            counts, totals, size, groups.size, self.sizes, groups.taken, *self.weights, self.game.scale,
        )  # fmt: skip
        for first, pass_size, levels, run in cube.spreads(groups.size):
            self.launch("spread", pass_size // levels, totals, first, pass_size, levels, run)
        self.launch(
            "collect", n_members * width,
            out, width, totals, *members, groups.taken, self.leaf, self.full_worth[target],
            self.axes, len(cube.levels), *self.weights,
        )  # fmt: skip

    def _settle_matches(self, groups: TileGroups, target: int, out: Array) -> None:
        n_members = groups.members.size
        members_per_block = 2 ** (MATCH_FEATURES - len(self.cube.levels))
        self.launch(
            "match", math.ceil(n_members / members_per_block) * self.block_size,
            out, self.game.width, groups.members, groups.group, n_members, groups.bounds, groups.taken,
            self.fields, len(self.cube.levels), self.count, self.total[target], self.full_worth[target], *self.weights,
            self.game.scale,
        )  # fmt: skip
