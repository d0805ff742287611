"""A sum of solved games. A row's Shapley values are look-ups in them, whether it was fitted or is new."""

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

CELLS_AT_A_TIME = 2**17  # rows × players × targets, that stay in a cache
ROWS_FOR_PAIRS = 2**10  # at a time


class RowResults(NamedTuple):
    """Some rows' results, in the target's units."""

    values: np.ndarray  # [feature, target, row]
    worths: np.ndarray  # [target, row]
    leading: np.ndarray  # [timestamp, row]: the input of the cycle that pushes most, or else the feature's own


@dataclass(frozen=True)
class TableSum:
    """Rows come as codes[input, row]. The first inputs are the features' own codes, and `inputs` are the others.

    A player is a feature or, since a reason says which, one cycle of a timestamp. It is known by its input.
    """

    width: int  # the number of features
    inputs: Sequence[FineInput]
    games: Sequence[TableGame]
    link_base: np.ndarray  # [target, 1]: what the empty coalition is worth, on the link's scale
    units: TargetUnits
    offsets: np.ndarray  # [feature, target, 1]: its share of the step from `link_base` to the base value's score

    def feature_of(self, source: int) -> int:
        """Return the feature that an input is read from."""
        return source if source < self.width else self.inputs[source - self.width].feature

    @cached_property
    def is_used(self) -> np.ndarray:
        """[feature]: whether any game reads it."""
        return np.isin(np.arange(self.width), [self.feature_of(one) for game in self.games for one in game.owners])

    @cached_property
    def cycles(self) -> dict[int, list[int]]:
        """For each timestamp that acts through any, the inputs of its cycles."""
        found: dict[int, list[int]] = {}
        for source in (source for source, one in enumerate(self.inputs, self.width) if one.cycle):
            found.setdefault(self.feature_of(source), []).append(source)
        return found

    @cached_property
    def _outputs(self) -> dict[int, int]:
        """Each player's place in the sums."""
        return {one: k for k, one in enumerate([*range(self.width), *itertools.chain(*self.cycles.values())])}

    @cached_property
    def _step(self) -> float:
        """Entries are its multiples, so that their sums are exact, and so the same in any order."""
        bound = sum(2 * float(np.ptp(game.worths)) * len(game.players) for game in self.games)
        return (
            power_of_two_above(max(bound + float(np.abs(self.units.base_score - self.link_base).max()), 1e-200)) / 2**50
        )

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        return np.rint(values / self._step) * self._step + 0.0

    def _packed(self, sheets: Sequence[Sequence[TableLayer]]) -> PackedTables:
        tables = [(game.axes, of_game) for game, of_game in zip(self.games, sheets, strict=True) if of_game]
        packed = PackedTables.of(tables, len(self.link_base), np.float64)
        return packed._replace(entries=self._rounded(packed.entries))

    @cached_property
    def _shapley_values(self) -> PackedTables:
        return self._packed([[(self._outputs[one], of) for one, of in game.shapley_values()] for game in self.games])

    def blocks(self, rows: int) -> list[slice]:
        """Return stretches of so many rows that are best solved one at a time."""
        size = max(CELLS_AT_A_TIME // (len(self._outputs) * len(self.link_base)), 2**10)
        return [slice(first, first + size) for first in range(0, rows, size)]

    def _by_feature(self, codes: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
        sums = backend.add_entries(self._shapley_values, codes, len(self._outputs))
        leading = np.empty((len(self.cycles), codes.shape[1]), np.int32)
        for position, (feature, sources) in enumerate(self.cycles.items()):
            players = np.array([feature, *sources])
            parts = sums[[self._outputs[one] for one in players]]
            sums[feature] = parts.sum(axis=0)
            agreement = reduce(np.add, np.moveaxis(parts * sums[feature], 1, 0))
            leading[position] = players[agreement.argmax(axis=0)]
        return sums[: self.width], leading

    def link_values(self, codes: np.ndarray, backend: Backend) -> np.ndarray:
        """Return [feature, target, row]: the exact Shapley values, on the link's scale."""
        return self._by_feature(codes, backend)[0]

    def solve(self, codes: np.ndarray, backend: Backend) -> RowResults:
        """Return the rows' values in the target's units."""
        values, leading = self._by_feature(codes, backend)
        if self.offsets.any():
            values -= self.offsets * values.any(axis=1, keepdims=True)
        values, worths = self.units.convert(values)
        values += 0.0  # No 0 is negative.
        return RowResults(values, worths, leading)

    def with_offsets(self, codes: np.ndarray, weights: np.ndarray, backend: Backend) -> "TableSum":
        """Return the sum with offsets under which each feature's values average about 0 over these rows."""
        if self.units.link.name == "identity" or not self.games:
            return self
        values = self.link_values(codes, backend)
        sizes = (np.abs(values) * weights).sum(axis=(1, 2), keepdims=True) + 1e-300 * self.is_used[:, None, None]
        gap = self.units.base_score - self.link_base
        factors = self.units.slopes(values.sum(axis=0) - gap) * weights
        offsets = (values * factors).sum(axis=2, keepdims=True) / factors.sum(axis=1, keepdims=True)
        offsets += (gap - offsets.sum(axis=0)) * sizes / sizes.sum()
        return replace(self, offsets=self._rounded(offsets))

    @cached_property
    def _cohort_rows(self) -> PackedTables:
        return PackedTables.of(
            [(game.axes, [(0, game.rows)]) for game in self.games if game.rows is not None], 1, np.int64
        )

    def lower_support(self, codes: np.ndarray, support: np.ndarray, backend: Backend) -> None:
        """Lower each row's support to the fitted rows of its emptiest cell in any interaction."""
        backend.least_entries(self._cohort_rows, codes, support)

    def _pairs_in(self, game: TableGame) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
        """Yield an interaction's pairs of players that are of different features, each with those features."""
        for players in itertools.combinations(game.players, 2) if game.rows is not None else ():
            first, second = sorted(map(self.feature_of, players))
            if first != second:
                yield players, (first, second)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of features that share a table."""
        return sorted({pair for game in self.games for _, pair in self._pairs_in(game)})

    def _interaction_sheets(self, pairs: Sequence[tuple[int, int]]) -> PackedTables:
        position_of = {pair: position for position, pair in enumerate(pairs)}
        sheets = [
            [(position_of[pair], game.index(players)) for players, pair in self._pairs_in(game) if pair in position_of]
            for game in self.games
        ]
        return self._packed(sheets)

    def interaction_values(self, codes: np.ndarray, pairs: Sequence[tuple[int, int]], backend: Backend) -> np.ndarray:
        """Return [pair, target, row]: the Shapley interaction index of some pairs, on the link's scale."""
        return backend.add_entries(self._interaction_sheets(pairs), codes, len(pairs))

    def pair_sizes(self, codes: np.ndarray, weights: np.ndarray, backend: Backend) -> np.ndarray:
        """Return [pair]: the mean size of its interaction over some rows and the targets."""
        sheets = self._interaction_sheets(self.pairs)
        sums = np.zeros(len(self.pairs))
        for first in range(0, weights.size if self.pairs else 0, ROWS_FOR_PAIRS):
            rows = slice(first, first + ROWS_FOR_PAIRS)
            sums += (np.abs(backend.add_entries(sheets, codes[:, rows], sums.size)) * weights[rows]).sum(axis=(1, 2))
        return sums / weights.sum() / len(self.link_base)
