"""The interface of a back end: its steps over rows, and its solver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ..common.progress import Advance
from ..kernels.packed_tables import PackedTables
from .arrays import Codes, ImportanceEntries
from .game import Game
from .row_steps import RowSteps


class Backend(RowSteps, ABC):
    """The solver's games and results are in main memory, as are packed tables and the rows that they look up."""

    @abstractmethod
    def sum_coalitions(self, game: Game, advance: Advance) -> np.ndarray:
        """B, as int64 [target, pattern, feature], give or take one constant per target and pattern."""

    def shapley(self, game: Game, sums: np.ndarray) -> np.ndarray:
        """The Shapley values, as float64 [target, pattern, feature], in the memory of what `sum_coalitions` gave."""
        values = sums.view(np.float64)
        for target in range(sums.shape[0]):
            values[target] = game.shapley(target, sums[target], game.own[target])
        return values

    def solve(self, game: Game, advance: Advance) -> np.ndarray:
        """Both of those steps."""
        return self.shapley(game, self.sum_coalitions(game, advance))

    def add_entries(self, packed: PackedTables, codes: np.ndarray, outputs: int) -> np.ndarray:
        """Return [output, target, row]: the sum of each row's entries in the sheets for that output."""
        out = np.zeros((outputs, len(packed.entries), codes.shape[1]))
        for output, positions in packed.positions(codes):
            out[output] += packed.entries.take(positions, axis=1)
        return out

    def least_entries(self, packed: PackedTables, codes: np.ndarray, out: np.ndarray) -> None:
        """Lower out[row] to the least of the row's entries. Each table has one sheet."""
        for _, positions in packed.positions(codes):
            np.minimum(out, packed.entries[0].take(positions), out=out)

    def tally_entries(self, packed: PackedTables, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return [entry]: the sum of the integer weights of the rows that have it. Each table has one sheet."""
        out = np.zeros(packed.entries.shape[1], np.int64)
        for _, positions in packed.positions(codes):
            np.add.at(out, positions, weights)
        return out

    def sum_importance(
        self, values: np.ndarray, features: Sequence[Codes], entries: ImportanceEntries, scale: float
    ) -> list[tuple[np.ndarray, int]]:
        """Add up each feature's importance in fixed point: signed per level, and in size over all entries."""
        return list(self.map(lambda j: self._sum_one(values[:, j], features[j], entries, scale), range(len(features))))

    def _sum_one(
        self, values: np.ndarray, codes: Codes, entries: ImportanceEntries, scale: float
    ) -> tuple[np.ndarray, int]:
        scaled = (values[entries.patterns] + entries.shares) * scale
        weighted = scaled if entries.weights is None else scaled * entries.weights
        terms = np.rint(weighted).astype(np.int64) * entries.counts
        signed = np.zeros(codes.size, np.int64)
        np.add.at(signed, codes.values[entries.patterns], terms)
        return signed, int(np.abs(terms).sum())
