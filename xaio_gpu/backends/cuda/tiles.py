"""Settles a tile's groups on the device: large ones as cubes, and small ones by matching."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..cube import cell_count
from ..game import Game, weights
from ..tiled import Groups, TiledBackend, Tiles
from .device import Device

MATCH_FEATURES = 10  # as in match.cu
FIELD_BITS = 6  # likewise


class DevicePrior(NamedTuple):
    """The smoothed engine's prior, as the kernels read it. Under LIDE its arrays have no rows."""

    terms: Array  # as `Prior.terms`
    values: Array  # as `Prior.values`
    entries: Array  # [entry, 3]: see `fill_terms` in cube.cu


class CudaTiles(Tiles):
    """All that the kernels read of the game is uploaded once."""

    def __init__(self, backend: TiledBackend, game: Game, inner: int, device: Device, match_up_to: int) -> None:
        super().__init__(backend, game, inner)
        self.xp = device.xp
        self.launch = device.launch
        self.block_size = device.threads
        self.match_up_to = match_up_to
        self.weights = (backend.put(weights(game.width)), game.width + 2)  # the table, and the length of its rows
        self.axes = backend.put(np.array(self.cube.leaves + self.cube.tails, np.int64))
        self.prior = self._upload_prior()

        cells = self.cube.cells
        levels = backend.put(np.array(self.cube.levels, np.int64))
        self.sizes = self.xp.empty(cells, np.uint8)
        self.grid_places = self.xp.empty(cells, np.int32)
        self.launch("lay_out_cube", cells, self.sizes, self.grid_places, cells, levels, inner)

        self.fields = self.xp.zeros(self.patterns if match_up_to else 0, np.int64)
        for feature in self.features[:inner][::-1] if match_up_to else ():
            digit = (feature.values, feature.values.itemsize, 0, 2**FIELD_BITS)
            self.launch("add_digit", self.patterns, self.fields, self.fields.itemsize, *digit, self.patterns)

    def _upload_prior(self) -> DevicePrior:
        prior = self.game.prior
        if prior is None:
            nothing = self.xp.zeros(0, np.int64)
            return DevicePrior(nothing, self.xp.zeros((len(self.game.base), 0), np.int64), nothing)
        entries = []
        for number, term in enumerate(prior.terms):
            cells, places = self.cube.term_cells(term)
            entries.append(np.stack([np.full_like(cells, number), cells, places], axis=1))
        return DevicePrior(*map(self.backend.put, (prior.terms, prior.values, np.concatenate(entries))))

    def _outer(self, factors: np.ndarray, codes: Array) -> Array:
        out = self.xp.empty(factors.size * self.patterns, codes.dtype)
        on_device = self.backend.put(factors.astype(np.int32))
        self.launch("outer", out.size, out, out.itemsize, on_device, codes, codes.itemsize, self.patterns, out.size)
        return out

    def _patterns_at(self, places: Array) -> Array:
        out = self.xp.empty(places.size, np.int32)
        self.launch("patterns_at", out.size, out, places, self.patterns, out.size)
        return out

    def settle(self, groups: Groups, target: int, cubes_at_once: int, out: Array) -> None:
        to_cube = self.xp.zeros(groups.size, np.bool_)
        to_match = self.xp.zeros(groups.size, np.bool_)
        members = (groups.members, groups.group, groups.members.size)
        skip_pure = self.game.prior is None
        self.launch(
            "choose_routes", groups.members.size,
            to_cube, to_match, *members, groups.bounds, self.own[target], skip_pure, self.match_up_to,
        )  # fmt: skip
        if self.game.prior:
            have_enough_rows = self._have_enough_rows(groups)
            to_cube &= have_enough_rows
            to_match &= have_enough_rows
        for part in self._select(groups, to_cube, cubes_at_once):
            self._settle_cubes(part, target, out)
        for part in self._select(groups, to_match, groups.size):
            self._settle_matches(part, target, out)

    def _settle_cubes(self, groups: Groups, target: int, out: Array) -> None:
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
        for part, levels, run in cube.sums(groups.size):
            self.launch("sum_axis", part // levels, counts, totals, part, levels, run)
        grid = self._prior_grid(groups, target)
        self.launch(
            "weigh", size,
            counts, totals, size, groups.size, self.sizes, groups.taken, *self.weights,
            grid, self.grid_places, *self.game.rule,
        )  # fmt: skip
        for first, part, levels, run in cube.spreads(groups.size):
            self.launch("spread", part // levels, totals, first, part, levels, run)
        self.launch(
            "collect", n_members * width,
            out, width, totals, *members, groups.taken, self.leaf, self.own[target],
            self.axes, len(cube.levels), *self.weights,
        )  # fmt: skip

    def _prior_grid(self, groups: Groups, target: int) -> Array:
        """[grid cell, group]: the sum of the prior's terms in each cohort. Empty under LIDE."""
        if self.game.prior is None:
            return self.xp.zeros(0, np.int64)
        prior = self.prior
        inner_levels = self.cube.levels
        grid = self.xp.zeros(self.cube.cells * groups.size, np.int64)
        self.launch(
            "fill_terms", len(prior.entries) * groups.size,
            grid, prior.entries, len(prior.entries), prior.terms, prior.values[target], len(inner_levels),
            groups.members, groups.bounds, groups.taken, groups.size, self.codes, self.codes.itemsize, self.patterns,
        )  # fmt: skip
        for j, levels in enumerate(inner_levels):
            n_any = grid.size // (levels + 1)
            self.launch("lift_axis", n_any, grid, n_any, levels, cell_count(inner_levels[:j]) * groups.size)
        return grid

    def _settle_matches(self, groups: Groups, target: int, out: Array) -> None:
        prior = self.prior
        n_members = groups.members.size
        self.launch(
            "match", n_members * self.block_size,
            out, self.game.width, groups.members, groups.group, n_members, groups.bounds, groups.taken,
            self.fields, len(self.cube.levels), self.count, self.total[target], self.own[target], *self.weights,
            prior.terms, len(prior.terms), prior.values[target], self.codes, self.codes.itemsize, self.patterns,
            *self.game.rule,
        )  # fmt: skip
