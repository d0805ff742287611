"""The sum of the solved games. A row's Shapley values are look-ups in them, whether the row was fitted or is new."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.algebra import power_of_two_above
from ..backends.arrays import Array
from ..common.forking import cached_property
from ..kernels.packed_tables import PackedTables, TableLayer
from .games import TableGame
from .inputs import FineInput
from .target_units import TargetUnits, ValueConversion

PAIR_ROWS_AT_A_TIME = 2**10  # the rows of one block of interaction values


class RowResults(NamedTuple):
    """The explanations of a block of rows, in the target's units and on a back end."""

    values: Array  # [feature of `TableSum.solved_features`, solved target, row]
    worths: Array  # [solved target, row]


@dataclass(frozen=True)
class TableSum:
    """The solved games of a surrogate, from which any row's Shapley values can be looked up.

    Rows come as a contiguous codes[input, row], on the back end. The first inputs are the features' own codes, and the
    fine inputs follow. A player is numbered by its input. It is a feature, or one calendar cycle of a timestamp, which
    a reason can then name.
    """

    width: int  # the number of features
    inputs: Sequence[FineInput]
    games: Sequence[TableGame]
    link_base: np.ndarray  # [target, 1]: what the empty coalition is worth, on the link's scale
    units: TargetUnits
    offsets: np.ndarray  # [feature, target, 1]: its share of the distance from `link_base` to the base value's score

    def feature_of(self, input_number: int) -> int:
        """Return the feature that an input is read from."""
        return input_number if input_number < self.width else self.inputs[input_number - self.width].feature

    @cached_property
    def is_used(self) -> np.ndarray:
        """Whether each feature plays in any game."""
        used = [self.feature_of(player) for game in self.games for player in game.owners]
        return np.isin(np.arange(self.width), used)

    @cached_property
    def cycles(self) -> dict[int, list[int]]:
        """The inputs of the calendar cycles, for each feature that has any."""
        by_feature: dict[int, list[int]] = {}
        for input_number, fine_input in enumerate(self.inputs, self.width):
            if fine_input.cycle:
                by_feature.setdefault(fine_input.feature, []).append(input_number)
        return by_feature

    @cached_property
    def solved_features(self) -> list[int]:
        """The features whose values are looked up: those that are used, or the first if none is. The rest have 0."""
        return np.flatnonzero(self.is_used).tolist() or [0]

    @cached_property
    def _resolution(self) -> float:
        """A power of two of which all entries are multiples, so that their sums are exact in any order."""
        max_sum = sum(2 * float(np.ptp(game.worths)) * len(game.players) for game in self.games)
        max_offset = float(np.abs(self.units.base_score - self.link_base).max())
        return power_of_two_above(max(max_sum + max_offset, 1e-200)) / 2**50

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        return np.rint(values / self._resolution) * self._resolution + 0.0  # Adding 0 turns −0 into 0.

    def _pack(self, layers_by_game: Sequence[Sequence[TableLayer]]) -> PackedTables:
        tables = [(game.axes, layers) for game, layers in zip(self.games, layers_by_game, strict=True) if layers]
        packed = PackedTables.from_tables(tables, len(self.link_base), np.float64)
        return packed._replace(entries=self._rounded(packed.entries))

    def _shapley_tables(self, output_of: Mapping[int, int]) -> PackedTables:
        """Return the tables that add each of these players' Shapley values to its output."""

        def layers(game: TableGame) -> list[TableLayer]:
            players = [player for player in game.players if player in output_of]
            values = game.interaction_indices([player] for player in players)
            return [(output_of[player], layer) for player, layer in zip(players, values, strict=False)]

        return self._pack(list(map(layers, self.games)))

    @cached_property
    def value_tables(self) -> PackedTables:
        """The tables of the link values of `solved_features`. A cycle's values are added to its feature's."""
        players = {player for game in self.games for player in game.owners}
        return self._shapley_tables({player: self.solved_features.index(self.feature_of(player)) for player in players})

    @cached_property
    def _conversion(self) -> ValueConversion:
        return ValueConversion(self.units, self.offsets[self.solved_features])

    @property
    def cells_per_row(self) -> int:
        """How many float64 cells `solve` fills for one row, by which a back end chooses the length of its blocks."""
        return (len(self.solved_features) + self._conversion.packed.work_layers) * len(self.link_base)

    def solve(self, codes: Array, block: slice, backend: Backend) -> RowResults:
        """Return the values and the worths of a block of rows."""
        link_values = backend.add_entries(self.value_tables, codes, block, len(self.solved_features))
        return RowResults(*backend.convert_values(self._conversion, link_values))

    @cached_property
    def _cycle_tables(self) -> dict[int, PackedTables]:
        """For each timestamp with cycles, the tables of the values of its own input and then of its cycles."""
        return {
            feature: self._shapley_tables({player: output for output, player in enumerate([feature, *cycle_inputs])})
            for feature, cycle_inputs in self.cycles.items()
        }

    def leading_inputs(self, feature: int, codes: np.ndarray, host: Backend) -> np.ndarray:
        """Return, for each row, the input that adds most to a timestamp's value: one of its cycles, or its own."""
        players = np.array([feature, *self.cycles[feature]])
        tables = self._cycle_tables[feature]
        leading = np.empty(codes.shape[1], np.int32)

        def find(block: slice) -> None:
            parts = host.add_entries(tables, codes, block, players.size)
            agreement = reduce(np.add, np.moveaxis(parts * parts.sum(axis=0), 1, 0))
            leading[block] = players[agreement.argmax(axis=0)]

        host.for_blocks(find, leading.size, players.size * len(self.link_base))
        return leading

    def with_offsets(self, codes: np.ndarray, weights: np.ndarray, backend: Backend) -> "TableSum":
        """Return a copy with the offsets under which each feature's values average about 0 over some weighted rows.

        The offsets must add up to the distance from `link_base` to the base value's score. What they miss of it is
        shared among the features in proportion to their mean absolute link values.
        """
        if self.units.link.is_linear or not self.games:
            return self
        values = np.zeros((self.width, len(self.link_base), weights.size))
        rows = slice(0, weights.size)
        values[self.solved_features] = backend.add_entries(self.value_tables, codes, rows, len(self.solved_features))
        sizes = (np.abs(values) * weights).sum(axis=(1, 2), keepdims=True) + 1e-300 * self.is_used[:, None, None]
        distance = self.units.base_score - self.link_base
        factors = self.units.secant_slopes(values.sum(axis=0) - distance) * weights
        offsets = (values * factors).sum(axis=2, keepdims=True) / factors.sum(axis=1, keepdims=True)
        offsets += (distance - offsets.sum(axis=0)) * sizes / sizes.sum()
        shifted = replace(self, offsets=self._rounded(offsets))
        vars(shifted)["value_tables"] = self.value_tables  # They are slow to build, and do not depend on the offsets.
        return shifted

    def _pairs_in(self, game: TableGame) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
        """Yield each pair of an interaction's players that belong to different features, with those two features."""
        if game.rows is None:  # The game is of a main effect, or of proxies.
            return
        for players in itertools.combinations(game.players, 2):
            first, second = sorted(map(self.feature_of, players))
            if first != second:
                yield players, (first, second)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of features that interact in some table, each with the lower number first."""
        return sorted({pair for game in self.games for _, pair in self._pairs_in(game)})

    def interaction_tables(self, pairs: Sequence[tuple[int, int]]) -> PackedTables:
        """Return tables with an output for each of these pairs: its Shapley interaction index, on the link's scale."""
        output_of = {pair: output for output, pair in enumerate(pairs)}

        def layers(game: TableGame) -> list[TableLayer]:
            outputs = {players: output_of[pair] for players, pair in self._pairs_in(game) if pair in output_of}
            return list(zip(outputs.values(), game.interaction_indices(outputs), strict=False))

        return self._pack(list(map(layers, self.games)))

    def pair_sizes(self, codes: np.ndarray, weights: np.ndarray, backend: Backend) -> np.ndarray:
        """Return the mean absolute interaction of each of `pairs`, over some weighted rows and over the targets."""
        sums = np.zeros(len(self.pairs))
        if not self.pairs:
            return sums
        tables = self.interaction_tables(self.pairs)
        for first in range(0, weights.size, PAIR_ROWS_AT_A_TIME):
            rows = slice(first, min(first + PAIR_ROWS_AT_A_TIME, weights.size))
            sums += (np.abs(backend.add_entries(tables, codes, rows, sums.size)) * weights[rows]).sum(axis=(1, 2))
        return sums / weights.sum() / len(self.link_base)
