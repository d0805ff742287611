"""The interface of a back end: operations on rows, look-ups in packed tables, and LIDE's solver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ..common.progress import ProgressCallback
from ..kernels.packed_tables import PackedTables
from .arrays import Codes, ImportanceEntries
from .game import Game
from .row_operations import RowOperations


class Backend(RowOperations, ABC):
    """The base class of the back ends, which adds the solver and table look-ups to the operations on rows.

    The methods that it adds take and return arrays in main memory. In the look-ups, `codes` is [input, row].
    """

    @abstractmethod
    def sum_coalitions(self, game: Game, on_progress: ProgressCallback) -> np.ndarray:
        """Return the sums B that `game.py` defines, as int64 [target, pattern, feature].

        All sums of one target and pattern may be off by the same constant, which changes no Shapley value. The `cpu`
        back end pads the last axis to whole vectors.
        """

    def shapley(self, game: Game, sums: np.ndarray) -> np.ndarray:
        """Return the Shapley values as float64 [target, pattern, feature], overwriting the sums of `sum_coalitions`."""
        values = sums.view(np.float64)
        for target in range(sums.shape[0]):
            values[target] = game.shapley(target, sums[target], game.full_worth[target])
        return values

    def solve(self, game: Game, on_progress: ProgressCallback) -> np.ndarray:
        """Return the game's Shapley values, as float64 [target, pattern, feature]."""
        return self.shapley(game, self.sum_coalitions(game, on_progress))

    def add_entries(self, packed: PackedTables, codes: np.ndarray, outputs: int) -> np.ndarray:
        """Return [output, target, row]: the sum of each row's entries in the layers for that output."""
        out = np.zeros((outputs, len(packed.entries), codes.shape[1]))
        for output, positions in packed.entry_positions(codes):
            out[output] += packed.entries.take(positions, axis=1)
        return out

    def lower_to_min_entries(self, packed: PackedTables, codes: np.ndarray, out: np.ndarray) -> None:
        """Lower out[row] to the smallest of the row's entries, if that is less. Each table must have one layer."""
        for _, positions in packed.entry_positions(codes):
            np.minimum(out, packed.entries[0].take(positions), out=out)

    def tally_entries(self, packed: PackedTables, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return [entry]: the sum of the integer weights of the rows that have it. Each table must have one layer."""
        out = np.zeros(packed.entries.shape[1], np.int64)
        for _, positions in packed.entry_positions(codes):
            np.add.at(out, positions, weights)
        return out

    def sum_importance(
        self, values: np.ndarray, features: Sequence[Codes], entries: ImportanceEntries, scale: float
    ) -> list[tuple[np.ndarray, int]]:
        """Add up each feature's importance over the entries' rows, in fixed point with units of 1 / `scale`.

        A row's importance is its pattern's Shapley value, from values[pattern, feature], plus its share of the
        residual. Return, for each feature, the signed sums by level, and the sum of the absolute values.
        """

        def sum_feature(j: int) -> tuple[np.ndarray, int]:
            return self._sum_feature_importance(values[:, j], features[j], entries, scale)

        return list(self.map(sum_feature, range(len(features))))

    def _sum_feature_importance(
        self, values: np.ndarray, codes: Codes, entries: ImportanceEntries, scale: float
    ) -> tuple[np.ndarray, int]:
        scaled = (values[entries.patterns] + entries.residual_shares) * scale
        weighted = scaled if entries.weights is None else scaled * entries.weights
        terms = np.rint(weighted).astype(np.int64) * entries.counts
        signed = np.zeros(codes.size, np.int64)
        np.add.at(signed, codes.values[entries.patterns], terms)
        return signed, int(np.abs(terms).sum())
