"""Explains new rows by a fit's history."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from ..backends import Backend, Runner, work
from ..backends.arrays import Array, to_host
from ..common.progress import Advance, no_progress
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import CheckedColumn, EncodedFeature
from ..encoding.roles import find_column, find_id, find_in_any_case
from ..encoding.target_values import read_targets
from ..encoding.value_states import ValueState
from ..encoding.weights import read_counts, read_weights
from ..engine.fitted_engine import FittedEngine
from ..profiling.non_data.skipping import totals_in
from ..shapley.axis_layout import stacked
from ..shapley.cell_counts import merged_if_alike
from ..shapley.inputs import read_inputs
from ..tables.columns import CodedColumn, NumberColumn, read_column
from ..tables.table import Table
from . import drift_counts, feed_check
from .explained import ExplainedRows
from .input_rows import InputRows, RowStates

Result = TypeVar("Result")
IdChoice = Hashable | Literal[False] | None
"""The name of a column, False for the index, or None for the fit's column."""


@dataclass(frozen=True)
class ColumnMapping:
    """The names that a fit's columns have in a table of new rows. All but the features that are used may be absent."""

    features: dict[Hashable, Hashable]  # by the name in the fit
    targets: list[Hashable]
    id: Hashable | None
    count: Hashable | None
    weight: Hashable | None
    lost_id: Hashable | None  # the fit's id column, if nothing stands in its place

    @classmethod
    def of(cls, table: Table, engine: FittedEngine, id_choice: IdChoice = None) -> "ColumnMapping":
        """Raises ValueError if the table lacks a feature, or has only some of the target's columns."""

        def optional(name: Hashable | None) -> Hashable | None:
            return None if name is None else find_column(name, table.names)

        def feature(name: Hashable) -> Hashable | None:
            return find_in_any_case(name, table.names, engine.columns)

        needed = []
        for coding, is_used in zip(engine.codebook, engine.is_used, strict=True):
            sources = [part.name for part in coding.sources(lambda name: feature(name) is not None)]
            if is_used or all(feature(name) is not None for name in sources):
                needed += sources
        features = {name: _or_else(feature(name), name) for name in needed}
        table.check(list(features.values()), "feature")
        has_target = any(optional(name) is not None for name in engine.target.columns)
        targets = [_or_else(optional(name), name) for name in engine.target.columns] if has_target else []
        table.check(targets, "target")
        count = optional(engine.count_name)
        weight = optional(engine.weight_name)
        id_name, lost_id = _find_ids(table, engine, id_choice, taken=[*targets, count, weight])
        for role, name in (("id", id_name), ("count", count), ("weight", weight)):
            table.check([] if name is None else [name], role)
        return cls(features, targets, id_name, count, weight, lost_id)

    @property
    def names(self) -> list[Hashable]:
        """All those that are there."""
        others = [name for name in (self.id, self.count, self.weight) if name is not None]
        return [*self.features.values(), *self.targets, *others]


def _or_else(found: Hashable | None, name: Hashable) -> Hashable:
    return name if found is None else found


def _find_ids(
    table: Table, engine: FittedEngine, choice: IdChoice, taken: list[Hashable]
) -> tuple[Hashable | None, Hashable | None]:
    """The column of ids, and the fit's if that is lost."""
    if choice is not None:
        return None if choice is False else choice, None
    fitted = engine.id_name
    if fitted is None:
        return find_id(table.names, None, taken), None
    found = find_in_any_case(fitted, table.names, engine.columns)
    is_in_the_index = find_in_any_case(fitted, table.index_names) is not None
    return found, fitted if found is None and not is_in_the_index and not table.is_one_record else None


def _spread(values: Array, kept: Array | None, missing: float) -> np.ndarray:
    """The values of the rows that have a target, among all rows."""
    if kept is None:
        return to_host(values)
    everywhere = np.full(kept.size, missing)
    everywhere[to_host(kept)] = to_host(values)
    return everywhere


def _unless_all_zero(factors: Array) -> np.ndarray | None:
    """New rows need no count or weight. If none has one, they count alike."""
    on_host = to_host(factors)
    return on_host if on_host.any() else None


class _EncodedNewRows(NamedTuple):
    rows: CodedRows
    codes: np.ndarray  # [pattern, feature]
    inputs: np.ndarray  # [input, pattern], as `History.explain_new` takes them
    labels: list[np.ndarray]  # per feature, with those of values never seen
    states: list[RowStates]


@dataclass(frozen=True)
class NewRows:
    """A table of them, and the fit that they are new to."""

    table: Table
    engine: FittedEngine
    layout: ColumnMapping

    @classmethod
    def of(cls, table: Table, engine: FittedEngine, id_choice: IdChoice = None) -> "NewRows":
        """Raises ValueError as `Layout.of` does."""
        return cls(table, engine, ColumnMapping.of(table, engine, id_choice))

    @property
    def _is_on_device(self) -> bool:
        table = self.table
        return table.rows >= work.GPU_FROM_NEW_ROWS and table.has_on_device(list(self.layout.features.values()))

    def _run(self, step: Callable[["NewRows", Backend], Result], runner: Runner) -> Result:
        def on(backend: Backend) -> Result:
            return step(replace(self, table=self.table.for_backend(backend)), backend)

        return runner.run(on, gpu_pays=self._is_on_device, steps=4 * self.table.rows * len(self.layout.features))

    def _column(self, name: Hashable, backend: Backend) -> NumberColumn | CodedColumn:
        return read_column(name, self.table[name], backend)

    def _factors(self, name: Hashable | None, read: Callable[..., Array], backend: Backend) -> np.ndarray | None:
        if name is None:
            return None
        return _unless_all_zero(read(name, self._column(name, backend), backend, self.engine.reading, are_new=True))

    def _code_features(self, backend: Backend) -> list[EncodedFeature]:
        columns = {name: partial(self._column, found, backend) for name, found in self.layout.features.items()}
        found = []
        for coding in self.engine.codebook:
            if all(part.name in columns for part in coding.sources(columns.__contains__)):
                found.append(coding.apply_to(columns, backend, self.engine.reading))
            else:
                found.append(coding.absent(self.table.rows, backend))
        return found

    def _patterns(self, coded: list[EncodedFeature], backend: Backend) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's pattern, codes[pattern, feature] and inputs[input, pattern]."""
        engine = self.engine

        def amounts_of(feature: int) -> Array:
            (checked,) = coded[feature].checked
            assert checked.column is not None
            return checked.coding.matcher.amounts(checked.column, backend, checked.spelling)

        finer = read_inputs(engine.inputs, amounts_of, backend)
        pattern, codes = merged_if_alike([*(feature.codes for feature in coded), *finer], backend)
        inputs = [feature.as_fitted(own) for feature, own in zip(coded, codes, strict=False)]
        for one, own in zip(engine.inputs, codes[len(coded) :], strict=True):
            inputs.append(own | (inputs[one.feature] < 0) * np.int8(-1))
        return pattern, stacked(codes[: len(coded)]).T, stacked(inputs)

    def _tally(self, backend: Backend) -> feed_check.FeedCounts:
        counts = self._factors(self.layout.count, read_counts, backend)
        return _tally_of(_all_checked(self._code_features(backend)), counts, backend)

    def tally(self, runner: Runner) -> feed_check.FeedCounts:
        """What the check of the feed goes by."""
        return self._run(NewRows._tally, runner) if self.table.rows else []

    def _targets(self, backend: Backend) -> tuple[list[np.ndarray] | None, np.ndarray | None]:
        if not self.layout.targets:
            return None, None
        columns = [self._column(name, backend) for name in self.layout.targets]
        read = partial(read_targets, form=self.engine.target, backend=backend, reading=self.engine.reading)
        is_data = None
        try:
            found = read(columns)
        except ValueError:  # A total has no target, as in a fit.
            totals, _ = totals_in(self.table, [name for name in self.layout.names if name != self.layout.id])
            if not totals:
                raise
            is_data = self.table.skipping(totals).is_data
            found = read([column.only(backend.put(is_data), backend) for column in columns])

        def among_all(values: Array, missing: float) -> np.ndarray:
            return _spread(_spread(values, found.kept, missing), is_data, missing)

        return [among_all(column, np.nan) for column in found.columns], among_all(found.winner.values, -1)

    def _states(
        self,
        checked: list[CheckedColumn],
        counts: np.ndarray | None,
        backend: Backend,
        *,
        check: feed_check.FeedCheck | None,
    ) -> list[RowStates]:
        """Of the columns that have any row to flag."""
        if self.table.rows == 1 and counts is None and not any(one.unclear for one in checked):
            pairs = [(one, int(to_host(one.codes.values)[0]) - one.codes.offset) for one in checked]
            return [
                RowStates(one.coding, one.states[[code]])
                for one, code in pairs
                if one.states[code] >= ValueState.MISSING
            ]
        tally = _tally_of(checked, counts, backend)
        if check:
            check(tally)
        return [
            RowStates(one.coding, to_host(backend.look_up(one.states, one.codes)))
            for one, column in zip(checked, tally, strict=True)
            if counts is not None or column.rows[ValueState.MISSING :].any()
        ]

    def _code_rows(self, backend: Backend, *, check: feed_check.FeedCheck | None) -> _EncodedNewRows:
        layout = self.layout
        targets, winner = self._targets(backend)
        counts = self._factors(layout.count, read_counts, backend)
        weights = self._factors(layout.weight, read_weights, backend)
        coded = self._code_features(backend)
        states = self._states(_all_checked(coded), counts, backend, check=check)
        pattern, codes, inputs = self._patterns(coded, backend)
        rows = CodedRows(pattern, self.table.ids(layout.id), targets, winner, counts=counts, weights=weights)
        return _EncodedNewRows(rows, codes, inputs, [feature.labels for feature in coded], states)

    def drift(self, runner: Runner) -> drift_counts.DriftCounts | None:
        """What is compared with the fit. No pattern is solved, and neither ids nor the target are read."""
        if not self.table.rows:
            return None
        bare = replace(self, layout=replace(self.layout, targets=[], id=None))
        coded = bare._run(partial(NewRows._code_rows, check=None), runner)
        return drift_counts.tally(
            self.engine.codebook, coded.rows, coded.codes, coded.inputs.T, coded.states, self.layout.features
        )

    def _input_rows(self, states: list[RowStates]) -> InputRows:
        engine, layout = self.engine, self.layout
        return InputRows.of(self.table, layout.features, engine.codebook, states, layout.lost_id, engine.idle_columns)

    def _none_explained(self) -> ExplainedRows:
        has_targets = bool(self.layout.targets)
        targets = [np.zeros(0) for _ in self.engine.target.names] if has_targets else None
        winner = np.zeros(0, np.int8) if has_targets else None
        rows = CodedRows(np.zeros(0, np.int32), self.table.ids(self.layout.id), targets, winner)
        return replace(ExplainedRows.of_fitted(self.engine, rows), input_rows=self._input_rows([]))

    def explain(
        self, max_work: float, runner: Runner, advance: Advance = no_progress, *, check: feed_check.FeedCheck | None
    ) -> ExplainedRows:
        """Code the rows as the fit did, and look them up in its history."""
        if not self.table.rows:
            return self._none_explained()
        engine = self.engine
        rows, codes, inputs, labels, states = self._run(partial(NewRows._code_rows, check=check), runner)
        patterns = engine.explain_new(codes, inputs, max_work, runner, advance)
        return ExplainedRows.of(engine, patterns, rows, labels, replace(self._input_rows(states), as_fitted=inputs.T))


def _all_checked(coded: list[EncodedFeature]) -> list[CheckedColumn]:
    return [checked for feature in coded for checked in feature.checked]


def _tally_of(checked: list[CheckedColumn], counts: np.ndarray | None, backend: Backend) -> feed_check.FeedCounts:
    moved_counts = None if counts is None else backend.put(counts)
    return [feed_check.tally_column(one, moved_counts, backend) for one in checked]
