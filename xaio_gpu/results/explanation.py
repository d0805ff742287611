"""The Shapley values of a set of rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class PerPattern:
    """Results per distinct row, in main memory. Features are in selection order."""

    codes: np.ndarray  # [pattern, feature]
    values: np.ndarray  # [pattern, feature, target]
    worths: np.ndarray  # [pattern, target]: v(all features) − low, which keeps its precision far from zero
    low: float
    support: np.ndarray  # [pattern]


def names_index(names: list[Hashable]) -> pd.Index:
    """Column names as a flat index, to be repeated in a table."""
    return pd.Index(names, tupleize_cols=False)


class Explanation:
    """Exact Shapley values, with what is needed to read them.

    For every row and target, `base_values + values.sum(axis=1) + residual` is the row's own target. Results are held
    per pattern, and each per-row array is built when first read.

    Attributes:
        feature_names: The explained features, best first.
        target_names: The targets, in the order given.
        base_values: (targets,) The mean target over all fitted rows.
    """

    def __init__(
        self,
        *,
        patterns: PerPattern,
        index: np.ndarray,
        ids: pd.Index,
        targets: list[np.ndarray],
        labels: list[np.ndarray],
        feature_names: list[Hashable],
        target_names: list[Hashable],
        base_values: np.ndarray,
    ) -> None:
        self._patterns, self._index, self._ids, self._targets, self._labels = patterns, index, ids, targets, labels
        self.feature_names = list(feature_names)
        self.target_names = list(target_names)
        self.base_values = base_values.copy()

    def __len__(self) -> int:
        return self._index.size

    def __repr__(self) -> str:
        return f"<Explanation of {len(self):,} rows: features {self.feature_names}, targets {self.target_names}>"

    @cached_property
    def values(self) -> np.ndarray:
        """(rows, features, targets) How much each feature moved each row from the base value."""
        return self._patterns.values.take(self._index, axis=0)

    @cached_property
    def residual(self) -> np.ndarray:
        """(rows, targets) The row's target minus the worth of all features together: what they cannot explain."""
        return (
            np.stack(self._targets, axis=1)
            - float(self._patterns.low)
            - self._patterns.worths.take(self._index, axis=0)
        )

    @cached_property
    def support(self) -> np.ndarray:
        """(rows,) How many fitted rows equal the row on every explained feature."""
        return self._patterns.support.take(self._index)

    @cached_property
    def ids(self) -> np.ndarray:
        """(rows,) The id column if there is one, else the index."""
        return self._ids.to_numpy(copy=True)

    def to_frame(self) -> pd.DataFrame:
        """One line per row, feature and target: id, feature, value (None if missing), target, shapley_value."""
        _, width, targets = self._patterns.values.shape
        labels = np.stack([known[self._patterns.codes[:, j]] for j, known in enumerate(self._labels)], axis=1)
        return pd.DataFrame(
            {
                "id": self._ids.repeat(width * targets),
                "feature": names_index(self.feature_names).take(np.tile(np.arange(width).repeat(targets), len(self))),
                "value": pd.Series(labels[self._index].repeat(targets), dtype=object),
                "target": names_index(self.target_names).take(np.tile(np.arange(targets), len(self) * width)),
                "shapley_value": self._patterns.values.take(self._index, axis=0).ravel(),
            },
            copy=False,
        )
