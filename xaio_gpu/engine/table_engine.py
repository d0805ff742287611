"""The engine of a `direct` or `smoothed` fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Hardware, Runner
from ..backends.kept import KeptArray
from ..common.forking import cached_property
from ..common.progress import ProgressCallback
from ..counting.coded_rows import CodedRows
from ..shapley.inputs import FineInput
from ..shapley.support import SupportFinder
from ..shapley.table_sum import TableSum
from .fitted_engine import FitInfo, FittedEngine
from .sample_figures import SampleFigures, SavedFigures
from .table_results import TableResults


@dataclass(frozen=True, kw_only=True)
class TableEngine(FittedEngine):
    """An engine that holds a sum of solved tables. It holds no pattern, so it does not grow with the fitted rows."""

    tables: TableSum
    level_rows: Sequence[np.ndarray]  # per feature, [code]: the number of fitted rows
    level_weight_sum: Sequence[np.ndarray]  # per feature, [code]: the sum of those rows' integer weights
    mean_deviation: float  # the mean distance of a fitted row's worth from the base value
    figures: SampleFigures | SavedFigures
    is_formula: bool = False

    @property
    def base_values(self) -> np.ndarray:
        base = self.tables.units.base[:, 0]
        return np.append(base, 1 - base) if self.target.mirrored else base.copy()

    @property
    def holds_targets(self) -> bool:
        return self.is_formula

    @property
    def is_exact(self) -> bool:
        return self.is_formula

    @property
    def inputs(self) -> Sequence[FineInput]:
        return self.tables.inputs

    @property
    def is_used(self) -> np.ndarray:
        return self.tables.is_used

    def rows_by_code(self, feature: int, *, weighted: bool = False) -> np.ndarray:
        return (self.level_weight_sum if weighted else self.level_rows)[feature]

    def _deciding_arrays(self) -> Iterable[np.ndarray]:
        return [self.tables.units.base, *self.level_rows, *(game.worths + 0.0 for game in self.tables.games)]

    def _fit_info(self) -> FitInfo:
        return super()._fit_info()._replace(tables=self.tables, mean_deviation=self.mean_deviation)

    @cached_property
    def _support(self) -> SupportFinder:
        return SupportFinder(self.tables, self.level_rows)

    def explain_inputs(self, inputs: KeptArray, hardware: Hardware, codes: KeptArray | None = None) -> TableResults:
        """Return the results of inputs[input, pattern]. New rows may have codes[feature, pattern] of their own."""
        return TableResults(self.tables, self.target, inputs, hardware, self._support, codes)

    def explain_fitted(self, rows: CodedRows, hardware: Hardware) -> tuple[TableResults, CodedRows]:
        inputs = rows.kept.inputs or KeptArray(np.zeros((self.tables.width + len(self.inputs), 0), np.int16))
        return self.explain_inputs(inputs, hardware), rows

    def explain_new(
        self, codes: KeptArray, inputs: KeptArray, max_work: float, runner: Runner, on_progress: ProgressCallback
    ) -> TableResults:
        on_progress(1)
        return self.explain_inputs(inputs, runner.hardware, None if codes is inputs else codes)
