"""The sum of the solved games. A row's Shapley values are look-ups in them, whether the row was fitted or is new."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.algebra import power_of_two_above
from ..common.forking import cached_property
from ..kernels.packed_tables import PackedTables, TableLayer
from .games import TableGame
from .inputs import FineInput
from .target_units import TargetUnits

CELLS_AT_A_TIME = 2**17  # the rows × players × targets of one block, which should stay in the processor's cache
PAIR_ROWS_AT_A_TIME = 2**10  # the rows of one block of interaction values


class RowResults(NamedTuple):
    """The explanations of some rows, in the target's units."""

    values: np.ndarray  # [feature, target, row]
    worths: np.ndarray  # [target, row]
    # [timestamp with cycles, row]: the input that adds most to the feature's value, which is a cycle's or its own.
    leading_inputs: np.ndarray


@dataclass(frozen=True)
class TableSum:
    """The solved games of a surrogate, from which any row's Shapley values can be looked up.

    Rows come as codes[input, row]. The first inputs are the features' own codes, and the fine inputs follow. A player
    is numbered by its input. It is a feature, or one calendar cycle of a timestamp, which a reason can then name.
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
    def _output_of(self) -> dict[int, int]:
        """Each player's offset in the summed look-ups. The features come first, and then the cycles."""
        players = [*range(self.width), *itertools.chain(*self.cycles.values())]
        return {player: output for output, player in enumerate(players)}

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

    @cached_property
    def _shapley_tables(self) -> PackedTables:
        return self._pack(
            [[(self._output_of[player], values) for player, values in game.shapley_values()] for game in self.games]
        )

    def blocks(self, rows: int) -> list[slice]:
        """Return slices that cut a number of rows into blocks, each of which is best solved in one call."""
        size = max(CELLS_AT_A_TIME // (len(self._output_of) * len(self.link_base)), 2**10)
        return [slice(first, first + size) for first in range(0, rows, size)]

    def _look_up(self, codes: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
        """Return the link values, with each cycle's added to its feature's, and `RowResults.leading_inputs`."""
        sums = backend.add_entries(self._shapley_tables, codes, len(self._output_of))
        leading = np.empty((len(self.cycles), codes.shape[1]), np.int32)
        for k, (feature, cycle_inputs) in enumerate(self.cycles.items()):
            players = np.array([feature, *cycle_inputs])
            parts = sums[[self._output_of[player] for player in players]]
            sums[feature] = parts.sum(axis=0)
            agreement = reduce(np.add, np.moveaxis(parts * sums[feature], 1, 0))
            leading[k] = players[agreement.argmax(axis=0)]
        return sums[: self.width], leading

    def link_values(self, codes: np.ndarray, backend: Backend) -> np.ndarray:
        """Return the exact Shapley values on the link's scale, as [feature, target, row]."""
        return self._look_up(codes, backend)[0]

    def solve(self, codes: np.ndarray, backend: Backend) -> RowResults:
        """Return the rows' values and worths in the target's units. A link value of 0 stays 0."""
        values, leading = self._look_up(codes, backend)
        if self.offsets.any():
            values -= self.offsets * values.any(axis=1, keepdims=True)
        values, worths = self.units.convert(values)
        values += 0.0  # This turns −0 into 0.
        return RowResults(values, worths, leading)

    def with_offsets(self, codes: np.ndarray, weights: np.ndarray, backend: Backend) -> "TableSum":
        """Return a copy with the offsets under which each feature's values average about 0 over some weighted rows.

        The offsets must add up to the distance from `link_base` to the base value's score. What they miss of it is
        shared among the features in proportion to their mean absolute link values.
        """
        if self.units.link.is_linear or not self.games:
            return self
        values = self.link_values(codes, backend)
        sizes = (np.abs(values) * weights).sum(axis=(1, 2), keepdims=True) + 1e-300 * self.is_used[:, None, None]
        distance = self.units.base_score - self.link_base
        factors = self.units.secant_slopes(values.sum(axis=0) - distance) * weights
        offsets = (values * factors).sum(axis=2, keepdims=True) / factors.sum(axis=1, keepdims=True)
        offsets += (distance - offsets.sum(axis=0)) * sizes / sizes.sum()
        return replace(self, offsets=self._rounded(offsets))

    @cached_property
    def _cohort_rows(self) -> PackedTables:
        tables = [(game.axes, [(0, game.rows)]) for game in self.games if game.rows is not None]
        return PackedTables.from_tables(tables, 1, np.int64)

    def lower_support(self, codes: np.ndarray, support: np.ndarray, backend: Backend) -> None:
        """Lower support[row], in place, to the fitted rows of the row's emptiest cell in any interaction."""
        backend.lower_to_min_entries(self._cohort_rows, codes, support)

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

    def _interaction_tables(self, pairs: Sequence[tuple[int, int]]) -> PackedTables:
        output_of = {pair: output for output, pair in enumerate(pairs)}

        def layers(game: TableGame) -> list[TableLayer]:
            wanted = ((players, pair) for players, pair in self._pairs_in(game) if pair in output_of)
            return [(output_of[pair], game.interaction_index(players)) for players, pair in wanted]

        return self._pack(list(map(layers, self.games)))

    def interaction_values(self, codes: np.ndarray, pairs: Sequence[tuple[int, int]], backend: Backend) -> np.ndarray:
        """Return the Shapley interaction index of some pairs on the link's scale, as [pair, target, row]."""
        return backend.add_entries(self._interaction_tables(pairs), codes, len(pairs))

    def pair_sizes(self, codes: np.ndarray, weights: np.ndarray, backend: Backend) -> np.ndarray:
        """Return the mean absolute interaction of each of `pairs`, over some weighted rows and over the targets."""
        sums = np.zeros(len(self.pairs))
        if not self.pairs:
            return sums
        tables = self._interaction_tables(self.pairs)
        for first in range(0, weights.size, PAIR_ROWS_AT_A_TIME):
            rows = slice(first, first + PAIR_ROWS_AT_A_TIME)
            sums += (np.abs(backend.add_entries(tables, codes[:, rows], sums.size)) * weights[rows]).sum(axis=(1, 2))
        return sums / weights.sum() / len(self.link_base)
