"""The results with a line per explained row. Nothing here runs, or leaves the GPU, until it is asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..backends.arrays import Array, to_host
from ..engine.sampling import sample_rows
from ..engine.solution import Solution
from ..prepare.table import host_ids
from ..prepare.targets import Targets
from .explanation import Explanation, PerPattern, names_index
from .global_tables import GlobalTables


@dataclass(frozen=True)
class RowIds:
    """The ids of the fitted rows."""

    of_table: Any
    kept: Array | None

    @cached_property
    def index(self) -> pd.Index:
        """In main memory."""
        return host_ids(self.of_table) if self.kept is None else host_ids(self.of_table)[to_host(self.kept)]


@dataclass(frozen=True)
class LocalTables:
    """Expands results from patterns to the explained rows."""

    solution: Solution
    targets: Targets
    ids: RowIds
    rows: np.ndarray | None  # the explained rows, if not all
    overall: GlobalTables

    def _explained(self, column: Array) -> np.ndarray:
        return to_host(column) if self.rows is None else to_host(column)[self.rows]

    @cached_property
    def _ids(self) -> pd.Index:
        return self.ids.index if self.rows is None else self.ids.index[self.rows]

    @cached_property
    def _index(self) -> np.ndarray:
        return self._explained(self.solution.index.values)

    @cached_property
    def _target_columns(self) -> list[np.ndarray]:
        return [self._explained(column) for column in self.targets.columns]

    @cached_property
    def _patterns(self) -> PerPattern:
        solution, solved = self.solution, range(len(self.targets.solved))
        values = np.empty((solution.index.size, solution.game.width, len(self.targets.names)))
        worths = [to_host(solution.worths(target)) for target in solved]
        for target in solved:
            values[:, :, target] = to_host(solution.values[target]).take(solution.patterns.places, axis=1)
        if self.targets.mirrored:
            np.subtract(0.0, values[:, :, 0], out=values[:, :, 1])  # Negation would turn 0.0 into −0.0.
            worths.append(1 - worths[0])
        codes = np.stack([to_host(solution.codes(feature).values) for feature in range(solution.game.width)], axis=1)
        if self.targets.span != 1:
            values *= self.targets.span
        support = to_host(solution.game.count)
        return PerPattern(codes, values, np.stack(worths, axis=1) * self.targets.span, self.targets.low, support)

    def explanation(self) -> Explanation:
        base = self.solution.base_values
        return Explanation(
            patterns=self._patterns,
            index=self._index,
            ids=self._ids,
            targets=self._target_columns,
            labels=self.overall.labels,
            feature_names=self.overall.feature_names,
            target_names=self.targets.names,
            base_values=self.targets.low
            + self.targets.span * (np.append(base, 1 - base) if self.targets.mirrored else base),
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
        winner = self._explained(self.targets.winner.values)
        return winner, self.explanation().residual[np.arange(winner.size), winner]

    def reliability(self) -> pd.DataFrame:
        winner, residual = self._winners()
        explained = 1 - np.abs(residual) / (self.targets.high - self.targets.low)
        return pd.DataFrame(
            {
                "id": self._ids,
                "target": names_index(self.targets.names).take(winner),
                "reliability": np.rint((100 * explained).round(6)) / 100,  # An exact half goes to even.
            }
        )

    def feature_value_explainability(self) -> pd.DataFrame:
        (winner, residual), patterns, width = self._winners(), self._patterns, self.solution.game.width
        # The residual moves all of a row's features alike, so ranks depend only on its pattern and its winner.
        kind, kinds = pd.factorize(self._index.astype(np.int64) * len(self.targets.names) + winner)
        values = patterns.values[kinds // len(self.targets.names), :, kinds % len(self.targets.names)]
        ahead, tied = np.zeros((2, *values.shape), np.int8)
        for j in range(width):
            lead = values[:, j, None] - values
            ahead += lead > self.overall.summary.tolerance
            tied += np.abs(lead) <= self.overall.summary.tolerance
        first_name = np.cumsum([0, *map(len, self.overall.labels[:-1])])
        return pd.DataFrame(
            {
                "id": self._ids.repeat(width),
                "feature_value": pd.Index(self.overall.value_names).take(
                    (patterns.codes[self._index] + first_name).ravel()
                ),
                "importance": (values[kind] + residual[:, None] * self.solution.shares_residual / width).ravel(),
                "rank": (ahead + (tied + 1) // 2).astype(np.int64)[kind].ravel(),
            },
            copy=False,
        )

    def display_ids(self, size: int) -> pd.Series:
        ids = self.ids.index
        rows = np.arange(len(ids)) if self.rows is None else self.rows
        return pd.Series(ids[sample_rows(size, rows, self.solution, self.targets, ids)], name="id")
