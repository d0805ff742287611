"""The results that have an entry for each explained row. They are built only when they are asked for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..text.labels import value_names
from .explained import ExplainedRows, count_ahead_and_tied, names_index


def winners_and_residuals(explained: ExplainedRows) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each fitted row's winner, and its residual for that class."""
    winner = explained.classes()
    residual = explained.residual()
    assert residual is not None
    return winner, residual[np.arange(winner.size), winner]


@dataclass(frozen=True)
class LocalTables:
    """The builder of the per-row tables, which expands the results of fitted rows from patterns to rows."""

    shares_residual: bool  # whether an importance includes an equal share of the row's residual, as in LIDE
    tolerance: float  # Values that differ by no more than this are tied.

    def importance_values(self, explained: ExplainedRows) -> np.ndarray:
        """Return every importance, as [row, feature, target]."""
        values = explained.values()
        if not self.shares_residual:
            return values
        _, width, targets = values.shape
        residual = explained.residual()
        assert residual is not None
        shares = residual / width
        step = max(1, 2**15 // (width * targets))
        for first in range(0, len(values), step):  # Broadcasting over so short a last axis is several times slower.
            values[first : first + step] += shares[first : first + step, None].repeat(width, axis=1)
        return values

    def reliability(self, explained: ExplainedRows) -> pd.DataFrame:
        """Return each row's id, its winner as `target`, and its reliability."""
        winner, residual = winners_and_residuals(explained)
        return pd.DataFrame(
            {
                "id": explained.rows.ids.copy(deep=True),
                "target": names_index(explained.target.names).take(winner),
                "reliability": explained.target.reliability(residual),
            }
        )

    def feature_value_explainability(self, explained: ExplainedRows) -> pd.DataFrame:
        """Return id, feature_value, importance and rank, for each row's winner and each feature.

        The rank is by signed importance. Tied features take the mean of their ranks, rounded down.
        """
        winner, residual = winners_and_residuals(explained)
        width = len(explained.codebook)
        # The residual moves all of a row's features alike, so ranks depend only on its pattern and its winner.
        pair, pattern_of_pair, class_of_pair = explained.pattern_class_pairs(winner)
        values = explained.patterns.values[pattern_of_pair, :, class_of_pair]
        ahead, tied = count_ahead_and_tied(values, self.tolerance)
        by_feature = map(value_names, explained.feature_names, explained.labels)
        names = pd.Index([name for of_feature in by_feature for name in of_feature])
        first_name = np.cumsum([0, *map(len, explained.labels[:-1])])
        return pd.DataFrame(
            {
                "id": explained.rows.ids.repeat(width),
                "feature_value": names.take((explained.codes() + first_name).ravel()),
                "importance": (values[pair] + residual[:, None] * self.shares_residual / width).ravel(),
                "rank": (ahead + (tied + 1) // 2)[pair].ravel(),
            },
            copy=False,
        )
