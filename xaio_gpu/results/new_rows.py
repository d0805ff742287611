"""The coding, checking and explaining of new rows by a fitted engine."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ..backends import Backend, Runner
from ..backends.arrays import Array, StepResult, to_host
from ..common.progress import ProgressCallback, no_progress
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import CheckedColumn, EncodedFeature
from ..encoding.roles import find_column, find_column_loosely, find_id
from ..encoding.target_values import read_targets
from ..encoding.value_states import ValueState
from ..encoding.weights import read_counts, read_weights
from ..engine.fitted_engine import FittedEngine
from ..profiling.non_data.skipping import find_totals
from ..shapley.axis_layout import stack_codes
from ..shapley.cell_counts import input_patterns
from ..shapley.inputs import read_inputs
from ..tables.column_forms import CodedColumn, NumberColumn
from ..tables.column_reading import read_column
from ..tables.placement import gpu_pays_for_new_rows
from ..tables.table import Table
from . import drift_counts, feed_check
from .explained import ExplainedRows
from .input_rows import InputRows, RowStates

IdChoice = Hashable | Literal[False] | None
"""Where new rows' ids come from: the name of a column, False for the index, or None for the fit's id column."""


@dataclass(frozen=True)
class ColumnMapping:
    """The names that a fit's columns have in a table of new rows.

    Any column may be absent, except those of the features that can have a value other than 0.
    """

    features: dict[Hashable, Hashable]  # keyed by the name in the fit
    targets: list[Hashable]
    id: Hashable | None
    count: Hashable | None
    weight: Hashable | None
    lost_id: Hashable | None  # the fit's id column, if the table lacks it and nothing stands in its place

    @classmethod
    def of(cls, table: Table, engine: FittedEngine, id_choice: IdChoice = None) -> "ColumnMapping":
        """Find the fit's columns in a table. Raises ValueError if it lacks a feature, or just some target columns."""

        def optional(name: Hashable | None) -> Hashable | None:
            return None if name is None else find_column(name, table.names)

        def feature(name: Hashable) -> Hashable | None:
            return find_column_loosely(name, table.names, engine.columns)

        needed = []
        for coding, is_used in zip(engine.codebook, engine.is_used, strict=True):
            sources = [part.name for part in coding.required_members(lambda name: feature(name) is not None)]
            if is_used or all(feature(name) is not None for name in sources):
                needed += sources
        features = {name: _name_or(feature(name), name) for name in needed}
        table.check_columns(list(features.values()), "feature")
        has_target = any(optional(name) is not None for name in engine.target.columns)
        targets = [_name_or(optional(name), name) for name in engine.target.columns] if has_target else []
        table.check_columns(targets, "target")
        count = optional(engine.count_name)
        weight = optional(engine.weight_name)
        id_name, lost_id = _find_ids(table, engine, id_choice, taken=[*targets, count, weight])
        for role, name in (("id", id_name), ("count", count), ("weight", weight)):
            if name is not None:
                table.check_columns([name], role)
        return cls(features, targets, id_name, count, weight, lost_id)

    @property
    def names(self) -> list[Hashable]:
        """The table's names for all of the fit's columns that it has."""
        others = [name for name in (self.id, self.count, self.weight) if name is not None]
        return [*self.features.values(), *self.targets, *others]


def _name_or(in_table: Hashable | None, name: Hashable) -> Hashable:
    return name if in_table is None else in_table


def _find_ids(
    table: Table, engine: FittedEngine, choice: IdChoice, taken: list[Hashable]
) -> tuple[Hashable | None, Hashable | None]:
    """Return the table's id column (None for the index), and the fit's id column if the table should have had it."""
    if choice is False:
        return None, None
    if choice is not None:
        return choice, None
    fitted = engine.id_name
    if fitted is None:
        return find_id(table.names, None, taken), None
    in_table = find_column_loosely(fitted, table.names, engine.columns)
    is_in_the_index = find_column_loosely(fitted, table.index_names) is not None
    is_lost = in_table is None and not is_in_the_index and not table.is_single_row
    return in_table, fitted if is_lost else None


def _among_all_rows(values: Array, kept: Array | None, missing: float) -> np.ndarray:
    """Return the values of the rows in the mask `kept` at their positions among all rows, with `missing` elsewhere."""
    if kept is None:
        return to_host(values)
    everywhere = np.full(kept.size, missing)
    everywhere[to_host(kept)] = to_host(values)
    return everywhere


def _unless_all_zero(multipliers: Array) -> np.ndarray | None:
    """Return counts or weights in main memory, or None if all are 0: new rows that have none count alike."""
    on_host = to_host(multipliers)
    return on_host if on_host.any() else None


class _EncodedNewRows(NamedTuple):
    """New rows that are coded and merged into patterns, but not yet explained."""

    rows: CodedRows
    codes: np.ndarray  # [pattern, feature]
    inputs: np.ndarray  # [input, pattern], as `FittedEngine.explain_new` takes them
    labels: list[np.ndarray]  # per feature: the fitted labels, followed by those of values that the fit never saw
    states: list[RowStates]


@dataclass(frozen=True)
class NewRows:
    """A table of new rows in memory or on a GPU, with the engine that is to explain them."""

    table: Table
    engine: FittedEngine
    mapping: ColumnMapping

    @classmethod
    def of(cls, table: Table, engine: FittedEngine, id_choice: IdChoice = None) -> "NewRows":
        """Match a table to an engine. Raises ValueError if it lacks a feature, or just some target columns."""
        return cls(table, engine, ColumnMapping.of(table, engine, id_choice))

    def _run(self, step: Callable[["NewRows", Backend], StepResult], runner: Runner) -> StepResult:
        """Run a step on the back end that the runner picks, with the table moved to it."""

        def on(backend: Backend) -> StepResult:
            return step(replace(self, table=self.table.for_backend(backend)), backend)

        gpu_pays = gpu_pays_for_new_rows(self.table, list(self.mapping.features.values()), runner)
        return runner.run(on, gpu_pays=gpu_pays, numpy_cost=4 * self.table.rows * len(self.mapping.features))

    def _column(self, name: Hashable, backend: Backend) -> NumberColumn | CodedColumn:
        return read_column(name, self.table[name], backend)

    def _multipliers(self, name: Hashable | None, read: Callable[..., Array], backend: Backend) -> np.ndarray | None:
        """Return the column of counts or of weights as `read` reads it, or None if the rows count alike."""
        if name is None:
            return None
        return _unless_all_zero(read(name, self._column(name, backend), backend, self.engine.reading, are_new=True))

    def _code_features(self, backend: Backend) -> list[EncodedFeature]:
        columns = {name: partial(self._column, in_table, backend) for name, in_table in self.mapping.features.items()}
        encoded = []
        for coding in self.engine.codebook:
            if all(part.name in columns for part in coding.required_members(columns.__contains__)):
                encoded.append(coding.encode_new_rows(columns, backend, self.engine.reading))
            else:
                encoded.append(coding.encode_absent(self.table.rows, backend))
        return encoded

    def _patterns(self, encoded: list[EncodedFeature], backend: Backend) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's pattern, codes[pattern, feature] and inputs[input, pattern]."""
        engine = self.engine

        def amounts_of(feature: int) -> Array:
            (checked,) = encoded[feature].checked
            assert checked.column is not None
            return checked.coding.matcher.amounts(checked.column, backend, checked.spelling)

        finer = read_inputs(engine.inputs, amounts_of, backend)
        pattern, codes = input_patterns([*(feature.codes for feature in encoded), *finer], backend)
        inputs = [feature.to_fitted_codes(by_pattern) for feature, by_pattern in zip(encoded, codes, strict=False)]
        for fine_input, fine_codes in zip(engine.inputs, codes[len(encoded) :], strict=True):
            # The finer code is −1 wherever its feature's is.
            inputs.append(fine_codes | (inputs[fine_input.feature] < 0) * np.int8(-1))
        return pattern, stack_codes(codes[: len(encoded)]).T, stack_codes(inputs)

    def _count_feed(self, backend: Backend) -> feed_check.FeedCounts:
        counts = self._multipliers(self.mapping.count, read_counts, backend)
        return _count_columns(_all_checked(self._code_features(backend)), counts, backend)

    def count_feed(self, runner: Runner) -> feed_check.FeedCounts:
        """Return the counts by which the feed is checked, without explaining any row."""
        return self._run(NewRows._count_feed, runner) if self.table.rows else []

    def _targets(self, backend: Backend) -> tuple[list[np.ndarray] | None, np.ndarray | None]:
        """Return a column for each target and each row's winner, with NaN and −1 where the target is missing.

        Both are None if the table has no target.
        """
        if not self.mapping.targets:
            return None, None
        columns = [self._column(name, backend) for name in self.mapping.targets]
        read = partial(read_targets, form=self.engine.target, backend=backend, reading=self.engine.reading)
        is_data = None
        try:
            targets = read(columns)
        except ValueError:  # The cause may be a row of totals, which has no target, as in a fit.
            totals, _ = find_totals(self.table, [name for name in self.mapping.names if name != self.mapping.id])
            if not totals:
                raise
            is_data = self.table.with_skipped(totals).data_mask
            targets = read([column.select(backend.put(is_data), backend) for column in columns])

        def among_all(values: Array, missing: float) -> np.ndarray:
            return _among_all_rows(_among_all_rows(values, targets.kept, missing), is_data, missing)

        return [among_all(column, np.nan) for column in targets.columns], among_all(targets.winner.values, -1)

    def _states(
        self,
        checked: list[CheckedColumn],
        counts: np.ndarray | None,
        backend: Backend,
        *,
        check: feed_check.FeedCheck | None,
    ) -> list[RowStates]:
        """Run any check of the feed, and return the states of the columns that may have a row to flag."""
        if self.table.rows == 1 and counts is None and not any(column.unclear_message for column in checked):
            # One row is too few to be a broken feed, so the counting is skipped.
            codes = [int(to_host(column.codes.values)[0]) - column.codes.offset for column in checked]
            return [
                RowStates(column.coding, column.states[[code]])
                for column, code in zip(checked, codes, strict=True)
                if column.states[code] >= ValueState.MISSING
            ]
        feed_counts = _count_columns(checked, counts, backend)
        if check:
            check(feed_counts)
        return [
            RowStates(column.coding, to_host(backend.look_up(column.states, column.codes)))
            for column, counted in zip(checked, feed_counts, strict=True)
            if counts is not None or counted.rows[ValueState.MISSING :].any()
        ]

    def _code_rows(self, backend: Backend, *, check: feed_check.FeedCheck | None) -> _EncodedNewRows:
        mapping = self.mapping
        targets, winner = self._targets(backend)
        counts = self._multipliers(mapping.count, read_counts, backend)
        weights = self._multipliers(mapping.weight, read_weights, backend)
        encoded = self._code_features(backend)
        states = self._states(_all_checked(encoded), counts, backend, check=check)
        pattern, codes, inputs = self._patterns(encoded, backend)
        rows = CodedRows(pattern, self.table.ids(mapping.id), targets, winner, counts=counts, weights=weights)
        return _EncodedNewRows(rows, codes, inputs, [feature.labels for feature in encoded], states)

    def count_for_drift(self, runner: Runner) -> drift_counts.DriftCounts | None:
        """Return the counts by which drift is measured. No row is explained, and no id or target is read."""
        if not self.table.rows:
            return None
        features_only = replace(self, mapping=replace(self.mapping, targets=[], id=None))
        encoded = features_only._run(partial(NewRows._code_rows, check=None), runner)
        return drift_counts.count_for_drift(
            self.engine.codebook, encoded.rows, encoded.codes, encoded.inputs.T, encoded.states, self.mapping.features
        )

    def _input_rows(self, states: list[RowStates]) -> InputRows:
        engine, mapping = self.engine, self.mapping
        return InputRows.of(
            self.table, mapping.features, engine.codebook, states, mapping.lost_id, engine.unused_columns
        )

    def _empty_explanation(self) -> ExplainedRows:
        """Return the explanation of a table with no rows."""
        has_targets = bool(self.mapping.targets)
        targets = [np.zeros(0) for _ in self.engine.target.names] if has_targets else None
        winner = np.zeros(0, np.int8) if has_targets else None
        rows = CodedRows(np.zeros(0, np.int32), self.table.ids(self.mapping.id), targets, winner)
        return replace(ExplainedRows.of_fitted(self.engine, rows), input_rows=self._input_rows([]))

    def explain(
        self,
        max_work: float,
        runner: Runner,
        on_progress: ProgressCallback = no_progress,
        *,
        check: feed_check.FeedCheck | None,
    ) -> ExplainedRows:
        """Code the rows as the fit did, and explain them. Any `check` is given their counts first, and may raise."""
        if not self.table.rows:
            return self._empty_explanation()
        engine = self.engine
        rows, codes, inputs, labels, states = self._run(partial(NewRows._code_rows, check=check), runner)
        patterns = engine.explain_new(codes, inputs, max_work, runner, on_progress)
        return ExplainedRows.of(engine, patterns, rows, labels, replace(self._input_rows(states), as_fitted=inputs.T))


def _all_checked(encoded: list[EncodedFeature]) -> list[CheckedColumn]:
    return [checked for feature in encoded for checked in feature.checked]


def _count_columns(checked: list[CheckedColumn], counts: np.ndarray | None, backend: Backend) -> feed_check.FeedCounts:
    moved_counts = None if counts is None else backend.put(counts)
    return [feed_check.count_column(column, moved_counts, backend) for column in checked]
