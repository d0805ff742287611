"""The history of a `direct` or `smoothed` fit: a sum of solved tables, and no pattern."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend, Runner
from ..common.progress import Advance, no_progress
from ..counting.coded_rows import CodedRows
from ..encoding.target_form import TargetForm
from ..shapley.inputs import FineInput
from ..shapley.table_sum import TableSum
from .fitted_engine import FitInfo, FittedEngine, PatternResults


def base_values_of(tables: TableSum, form: TargetForm) -> np.ndarray:
    """Return the base value of every target, solved or not."""
    base = tables.units.base[:, 0]
    return np.append(base, 1 - base) if form.mirrored else base.copy()


def look_up(
    tables: TableSum, form: TargetForm, inputs: np.ndarray, backend: Backend, advance: Advance = no_progress
) -> PatternResults:
    """Return the results of inputs[input, pattern], as yet without their support."""
    patterns = inputs.shape[1]
    values = np.empty((patterns, tables.width, len(form.names)))
    worths = np.empty((patterns, len(form.names)))
    leading = np.empty((patterns, len(tables.cycles)), np.int32)

    def solve(block: slice) -> float:
        solved = tables.solve(inputs[:, block], backend)
        for target in range(form.solved):
            values[block, :, target] = solved.values[:, target].T
        worths[block, : form.solved] = solved.worths.T - form.low
        leading[block] = solved.leading.T
        if form.mirrored:
            np.subtract(0.0, values[block, :, 0], out=values[block, :, 1])  # Negation would turn 0.0 into −0.0.
            worths[block, 1] = 1 - worths[block, 0]
        return solved.worths.shape[1] / patterns

    for done in backend.map(solve, tables.blocks(patterns)):
        advance(done)
    return PatternResults(inputs[: tables.width].T, values, worths, form.low, None, inputs.T, leading)


@dataclass(frozen=True, kw_only=True)
class TableEngine(FittedEngine):
    """Its size does not depend on the number of fitted rows."""

    tables: TableSum
    level_rows: Sequence[np.ndarray]  # per feature, [code]
    level_weight_sum: Sequence[np.ndarray]  # the same, with each row counted by its integer weight
    spread: float  # the mean distance of a fitted row's worth from the base value
    pair_sizes: np.ndarray  # for each of `tables.pairs`, the mean size of its interaction
    examples: np.ndarray  # [input, row]: typical rows
    families: Sequence[Sequence[int]] = ()  # of features that are near copies of each other
    is_formula: bool = False

    @property
    def base_values(self) -> np.ndarray:
        return base_values_of(self.tables, self.target)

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
        return super()._fit_info()._replace(tables=self.tables, spread=self.spread)

    def _support(self, inputs: np.ndarray, backend: Backend) -> np.ndarray:
        support = np.full(inputs.shape[1], self.rows)
        rows_of = {j: np.append(self.level_rows[j], 0) for j in np.flatnonzero(self.is_used).tolist()}

        def lower(block: slice) -> None:
            for feature, rows in rows_of.items():
                np.minimum(support[block], rows.take(inputs[feature, block]), out=support[block])
            self.tables.lower_support(inputs[:, block], support[block], backend)

        list(backend.map(lower, self.tables.blocks(support.size)))
        return support

    def explain_inputs(self, inputs: np.ndarray, backend: Backend, advance: Advance = no_progress) -> PatternResults:
        """Return the results of inputs[input, pattern]."""
        return look_up(self.tables, self.target, inputs, backend, advance)._replace(
            support=self._support(inputs, backend)
        )

    def explain_fitted(self, rows: CodedRows, backend: Backend) -> tuple[PatternResults, CodedRows]:
        inputs = np.zeros((self.tables.width + len(self.inputs), 0), np.int16) if rows.inputs is None else rows.inputs
        return self.explain_inputs(inputs, backend), rows

    def explain_new(
        self, codes: np.ndarray, inputs: np.ndarray, max_work: float, runner: Runner, advance: Advance
    ) -> PatternResults:
        backend = runner.host_for(steps=10 * inputs.shape[1] * len(self.tables.games))
        return self.explain_inputs(inputs, backend, advance)._replace(codes=codes)
