"""The engine of a `direct` or `smoothed` fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend, Runner
from ..common.progress import ProgressCallback, no_progress
from ..counting.coded_rows import CodedRows
from ..encoding.target_form import TargetForm
from ..shapley.inputs import FineInput
from ..shapley.table_sum import TableSum
from .fitted_engine import FitInfo, FittedEngine, PatternResults


def look_up(
    tables: TableSum,
    form: TargetForm,
    inputs: np.ndarray,
    backend: Backend,
    on_progress: ProgressCallback = no_progress,
) -> PatternResults:
    """Return the results of inputs[input, pattern] for every target, without their support."""
    patterns = inputs.shape[1]
    values = np.empty((patterns, tables.width, len(form.names)))
    worths = np.empty((patterns, len(form.names)))
    leading = np.empty((patterns, len(tables.cycles)), np.int32)

    def solve(block: slice) -> float:
        solved = tables.solve(inputs[:, block], backend)
        for target in range(form.solved_classes):
            values[block, :, target] = solved.values[:, target].T
        worths[block, : form.solved_classes] = solved.worths.T - form.low
        leading[block] = solved.leading_inputs.T
        if form.mirrored:
            np.subtract(0.0, values[block, :, 0], out=values[block, :, 1])  # Negation would turn 0.0 into −0.0.
            worths[block, 1] = 1 - worths[block, 0]
        return solved.worths.shape[1] / patterns

    for done in backend.map(solve, tables.blocks(patterns)):
        on_progress(done)
    return PatternResults(inputs[: tables.width].T, values, worths, form.low, None, inputs.T, leading)


@dataclass(frozen=True, kw_only=True)
class TableEngine(FittedEngine):
    """An engine that holds a sum of solved tables. It holds no pattern, so it does not grow with the fitted rows."""

    tables: TableSum
    level_rows: Sequence[np.ndarray]  # per feature, [code]: the number of fitted rows
    level_weight_sum: Sequence[np.ndarray]  # per feature, [code]: the sum of those rows' integer weights
    mean_deviation: float  # the mean distance of a fitted row's worth from the base value
    pair_importance: np.ndarray  # for each of `tables.pairs`, its mean absolute interaction
    typical_inputs: np.ndarray  # [input, row]: typical rows, which a report shows in place of real ones
    families: Sequence[Sequence[int]] = ()  # the sets of features that are near copies of each other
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

    def _support(self, inputs: np.ndarray, backend: Backend) -> np.ndarray:
        """Return the fewest fitted rows in any level or cell that each pattern uses."""
        support = np.full(inputs.shape[1], self.rows)
        # The code −1, of a value that was never seen, takes the appended 0.
        rows_of = {j: np.append(self.level_rows[j], 0) for j in np.flatnonzero(self.is_used).tolist()}

        def lower(block: slice) -> None:
            for feature, rows in rows_of.items():
                np.minimum(support[block], rows.take(inputs[feature, block]), out=support[block])
            self.tables.lower_support(inputs[:, block], support[block], backend)

        list(backend.map(lower, self.tables.blocks(support.size)))
        return support

    def explain_inputs(
        self, inputs: np.ndarray, backend: Backend, on_progress: ProgressCallback = no_progress
    ) -> PatternResults:
        """Return the results of inputs[input, pattern]."""
        results = look_up(self.tables, self.target, inputs, backend, on_progress)
        return results._replace(support=self._support(inputs, backend))

    def explain_fitted(self, rows: CodedRows, backend: Backend) -> tuple[PatternResults, CodedRows]:
        inputs = np.zeros((self.tables.width + len(self.inputs), 0), np.int16) if rows.inputs is None else rows.inputs
        return self.explain_inputs(inputs, backend), rows

    def explain_new(
        self, codes: np.ndarray, inputs: np.ndarray, max_work: float, runner: Runner, on_progress: ProgressCallback
    ) -> PatternResults:
        backend = runner.host_for(numpy_cost=10 * inputs.shape[1] * len(self.tables.games))
        return self.explain_inputs(inputs, backend, on_progress)._replace(codes=codes)
