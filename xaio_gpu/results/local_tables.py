"""The results with a line per explained row. Nothing here runs until it is asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..engine.history import History, PerPattern
from ..engine.sampling import sample_rows
from ..engine.solution import Solution
from ..prepare.targets import Targets
from .explanation import Explanation, Rows, names_index, places
from .global_tables import GlobalTables


@dataclass(frozen=True)
class RowIds:
    """The ids of the fitted rows."""

    of_table: pd.Index
    kept: np.ndarray | None

    @cached_property
    def index(self) -> pd.Index:
        """One id for each fitted row. Those of a MultiIndex are tuples."""
        flat = self.of_table.to_flat_index()
        return flat if self.kept is None else flat[self.kept]


@dataclass(frozen=True)
class LocalTables:
    """Expands results from patterns to the explained rows."""

    solution: Solution
    targets: Targets
    ids: RowIds
    rows: np.ndarray | None  # the explained rows, if not all
    overall: GlobalTables
    history: History

    def _explained(self, column: np.ndarray) -> np.ndarray:
        return column if self.rows is None else column[self.rows]

    @cached_property
    def _rows(self) -> Rows:
        ids = self.ids.index if self.rows is None else self.ids.index[self.rows]
        targets = [self._explained(column) for column in self.targets.columns]
        return Rows(
            self._explained(self.solution.index.values), ids, targets, self._explained(self.targets.winner.values)
        )

    @cached_property
    def _patterns(self) -> PerPattern:
        return self.history.fitted_patterns()

    def explanation(self) -> Explanation:
        history = self.history
        return Explanation(
            self._patterns, self._rows, history.codebook, self.overall.labels, history.target, history.base_values
        )

    def importance_values(self) -> np.ndarray:
        explanation = self.explanation()
        if not self.solution.shares_residual:
            return explanation.values
        values, shares = explanation.values, explanation.residual / self.solution.game.width
        step = max(1, 2**15 // values[0].size)
        for first in range(0, len(values), step):  # Broadcasting over so short a last axis is several times slower.
            values[first : first + step] += shares[first : first + step, None].repeat(values.shape[1], axis=1)
        return values

    def _winners(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's winner, and its residual for that class."""
        winner = self._rows.winner
        return winner, self.explanation().residual[np.arange(winner.size), winner]

    def reliability(self) -> pd.DataFrame:
        winner, residual = self._winners()
        return pd.DataFrame(
            {
                "id": self._rows.ids,
                "target": names_index(self.targets.form.names).take(winner),
                "reliability": self.targets.form.reliability(residual),
            }
        )

    def feature_value_explainability(self) -> pd.DataFrame:
        (winner, residual), patterns, width = self._winners(), self._patterns, self.solution.game.width
        # The residual moves all of a row's features alike, so ranks depend only on its pattern and its winner.
        kind, kinds = pd.factorize(self._rows.pattern.astype(np.int64) * len(self.targets.form.names) + winner)
        values = patterns.values[kinds // len(self.targets.form.names), :, kinds % len(self.targets.form.names)]
        ahead, tied = places(values, self.overall.summary.tolerance)
        first_name = np.cumsum([0, *map(len, self.overall.labels[:-1])])
        return pd.DataFrame(
            {
                "id": self._rows.ids.repeat(width),
                "feature_value": pd.Index(self.overall.value_names).take(
                    (patterns.codes[self._rows.pattern] + first_name).ravel()
                ),
                "importance": (values[kind] + residual[:, None] * self.solution.shares_residual / width).ravel(),
                "rank": (ahead + (tied + 1) // 2)[kind].ravel(),
            },
            copy=False,
        )

    def displayed(self, size: int) -> np.ndarray:
        """The places, among the explained rows, of a sample in the classes' ratios."""
        rows = np.arange(len(self.ids.index)) if self.rows is None else self.rows
        return np.searchsorted(rows, sample_rows(size, rows, self.solution, self.targets, self.ids.index))

    def display_ids(self, size: int) -> pd.Series:
        return pd.Series(self._rows.ids[self.displayed(size)], name="id")
