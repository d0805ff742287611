"""The results with a line per explained row. Nothing here runs until it is asked for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..text.labels import value_names
from .explained import ExplainedRows, names_index, standings


def winners(explained: ExplainedRows) -> tuple[np.ndarray, np.ndarray]:
    """Each fitted row's winner, and its residual for that class."""
    winner = explained.classes()
    residual = explained.residual()
    assert residual is not None
    return winner, residual[np.arange(winner.size), winner]


@dataclass(frozen=True)
class LocalTables:
    """Expands the results of fitted rows from patterns to rows."""

    shares_residual: bool  # as in `History`
    tolerance: float  # for ties

    def importance_values(self, explained: ExplainedRows) -> np.ndarray:
        """[row, feature, target]."""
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
        """id, target, reliability."""
        winner, residual = winners(explained)
        return pd.DataFrame(
            {
                "id": explained.rows.ids.copy(deep=True),
                "target": names_index(explained.target.names).take(winner),
                "reliability": explained.target.reliability(residual),
            }
        )

    def feature_value_explainability(self, explained: ExplainedRows) -> pd.DataFrame:
        """id, feature_value, importance, rank."""
        winner, residual = winners(explained)
        width = len(explained.codebook)
        # The residual moves all of a row's features alike, so ranks depend only on its pattern and its winner.
        kind, pattern_of_kind, class_of_kind = explained.kinds(winner)
        values = explained.patterns.values[pattern_of_kind, :, class_of_kind]
        ahead, tied = standings(values, self.tolerance)
        by_feature = map(value_names, explained.feature_names, explained.labels)
        names = pd.Index([name for of_feature in by_feature for name in of_feature])
        first_name = np.cumsum([0, *map(len, explained.labels[:-1])])
        return pd.DataFrame(
            {
                "id": explained.rows.ids.repeat(width),
                "feature_value": names.take((explained.codes() + first_name).ravel()),
                "importance": (values[kind] + residual[:, None] * self.shares_residual / width).ravel(),
                "rank": (ahead + (tied + 1) // 2)[kind].ravel(),
            },
            copy=False,
        )
