"""The interface of a back end: operations on rows, look-ups in packed tables, trees' leaves, and LIDE's solver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ..common.progress import ProgressCallback
from .arrays import Codes, ImportanceEntries
from .game import Game
from .leaf_operations import LeafOperations
from .reason_operations import ReasonOperations


class Backend(ReasonOperations, LeafOperations, ABC):
    """The base class of the back ends, which adds LIDE's solver to the operations on rows and on tables.

    The methods that it adds take and return arrays in main memory.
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
