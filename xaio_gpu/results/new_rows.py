"""The coding, checking and explaining of new rows by a fitted engine."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ..backends import NUMPY, Backend, Runner
from ..backends.arrays import Array, Codes, StepResult
from ..backends.kept import KeptArray
from ..backends.row_operations import Item
from ..common.progress import ProgressCallback, no_progress
from ..counting.coded_rows import CodedRows
from ..counting.kept_ids import KeptIds
from ..encoding.codebook import CheckedColumn, EncodedFeature
from ..encoding.roles import find_column, find_column_loosely, find_id
from ..encoding.target_values import read_targets
from ..encoding.weights import read_counts, read_weights
from ..engine.fitted_engine import FittedEngine
from ..profiling.non_data.skipping import find_totals
from ..shapley.cell_counts import merge_records
from ..shapley.inputs import read_inputs
from ..tables.placement import gpu_pays_for_new_rows
from ..tables.table import Table
from . import feed_check
from .explained import ExplainedRows
from .input_rows import InputRows, RowStates

IdChoice = Hashable | Literal[False] | None
"""Where new rows' ids come from: the name of a column, False for the index, or None for the fit's id column."""

MAX_REMEMBERED_MAPPINGS = 16
MIN_ROWS_FOR_COLUMN_THREADS = 2**15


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
    is_present: list[bool]  # for each feature, whether the table has its columns
    quotable: list[Hashable]  # the table's names for the columns that a reason may quote, as codes do not tell them

    @classmethod
    def of(cls, table: Table, engine: FittedEngine, id_choice: IdChoice = None) -> "ColumnMapping":
        """Find the fit's columns in a table. Raises ValueError if it lacks a feature, or just some target columns.

        The engine remembers the result, since a server's requests all have the same columns.
        """
        key = tuple(table.names), tuple(table.index_names), table.is_single_row, repr(id_choice)
        remembered = engine.column_mappings
        if (mapping := remembered.get(key)) is None:
            if len(remembered) >= MAX_REMEMBERED_MAPPINGS:
                remembered.clear()
            mapping = remembered[key] = cls._find(table, engine, id_choice)
        return mapping

    @classmethod
    def _find(cls, table: Table, engine: FittedEngine, id_choice: IdChoice) -> "ColumnMapping":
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
        is_present = [
            all(part.name in features for part in coding.required_members(features.__contains__))
            for coding in engine.codebook
        ]
        quoted = [
            coding for coding in engine.codebook if coding.merges_values and coding.name not in engine.unused_columns
        ]
        quotable = [features[member.name] for coding in quoted for member in coding.members]
        return cls(features, targets, id_name, count, weight, lost_id, is_present, quotable)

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


def _among_all_rows(values: Array, kept: Array | None, missing: float, backend: Backend) -> Array:
    """Return the values of the rows in the mask `kept` at their positions among all rows, with `missing` elsewhere."""
    if kept is None:
        return values
    values = backend.convert(values, np.float64 if isinstance(missing, float) else np.int64)
    if not values.size:
        return backend.apply(np.add, backend.xp.zeros(kept.size, values.dtype), missing)
    latest_kept = backend.apply(np.maximum, backend.ranks(kept), 0)
    return backend.where(kept, backend.take(values, latest_kept), missing)


def _fitted_inputs(codes: Array, encoded: list[EncodedFeature], engine: FittedEngine, backend: Backend) -> Array:
    """Return codes[input, pattern] with each unseen value as the fitted code that it counts as, or −1 if there is none.

    That is the same array if no value is unseen.
    """
    has_unseen = [new.labels.size > fitted.labels.size for new, fitted in zip(encoded, engine.codebook, strict=True)]
    if not any(has_unseen):
        return codes
    inputs = backend.copy(codes.ravel()).reshape(codes.shape)
    for feature in itertools.compress(range(len(encoded)), has_unseen):
        fitted_codes = encoded[feature].fitted_codes.astype(codes.dtype)
        inputs[feature][:] = backend.look_up(fitted_codes, Codes(codes[feature], fitted_codes.size))
    for line, fine_input in enumerate(engine.inputs, len(encoded)):
        if has_unseen[fine_input.feature]:  # The finer code is −1 wherever its feature's is.
            inputs[line][:] = backend.where(backend.apply(np.less, inputs[fine_input.feature], 0), -1, codes[line])
    return inputs


class _EncodedNewRows(NamedTuple):
    """New rows that are coded and merged into patterns, but not yet explained."""

    rows: CodedRows
    codes: KeptArray  # `codes` and `inputs` are as `FittedEngine.explain_new` takes them.
    inputs: KeptArray
    labels: list[np.ndarray]  # per feature: the fitted labels, followed by those of values that the fit never saw
    input_rows: InputRows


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

    def run(self, step: Callable[["NewRows", Backend], StepResult], runner: Runner) -> StepResult:
        """Run a step on the back end that the runner picks, with the table moved to it."""

        def on(backend: Backend) -> StepResult:
            return step(NewRows(self.table.for_backend(backend), self.engine, self.mapping), backend)

        gpu_pays = gpu_pays_for_new_rows(self.table, list(self.mapping.features.values()), runner)
        return runner.run(on, gpu_pays=gpu_pays, numpy_cost=4 * self.table.rows * len(self.mapping.features))

    def map_columns(
        self, job: Callable[[Item], StepResult], columns: Sequence[Item], backend: Backend
    ) -> list[StepResult]:
        """Return a job's result for each of some columns. They share the threads, unless their rows are few."""
        return list((backend.map if self.table.rows >= MIN_ROWS_FOR_COLUMN_THREADS else map)(job, columns))

    def _multipliers(self, name: Hashable | None, read: Callable[..., Array], backend: Backend) -> Array | None:
        """Return the column of counts or of weights as `read` reads it. New rows with none, or all 0, count alike."""
        if name is None:
            return None
        multipliers = read(name, self.table.read(name, backend), backend, self.engine.reading, are_new=True)
        return multipliers if float(multipliers.max()) else None

    def _code_features(self, backend: Backend) -> list[EncodedFeature]:
        read = self.table.read
        columns = {name: partial(read, in_table, backend) for name, in_table in self.mapping.features.items()}
        return [
            coding.encode_new_rows(columns, backend, self.engine.reading)
            if is_present
            else coding.encode_absent(self.table.rows, backend)
            for coding, is_present in zip(self.engine.codebook, self.mapping.is_present, strict=True)
        ]

    def _fine_inputs(self, encoded: list[EncodedFeature], backend: Backend) -> list[Codes]:
        def amounts_of(feature: int) -> Array:
            (checked,) = encoded[feature].checked
            assert checked.column is not None
            return checked.coding.matcher.amounts(checked.column, backend, checked.lenient_spelling)

        by_feature = [list(own) for _, own in itertools.groupby(self.engine.inputs, lambda each: each.feature)]
        read = partial(read_inputs, amounts_of=amounts_of, backend=backend)
        return list(itertools.chain(*self.map_columns(read, by_feature, backend)))

    def _count_feed(self, backend: Backend) -> feed_check.FeedCounts:
        counts = self._multipliers(self.mapping.count, read_counts, backend)
        return [feed_check.count_column(column, counts, backend) for column in _checked(self._code_features(backend))]

    def count_feed(self, runner: Runner) -> feed_check.FeedCounts:
        """Return the counts by which the feed is checked, without explaining any row."""
        return self.run(NewRows._count_feed, runner) if self.table.rows else []

    def targets(self, backend: Backend) -> tuple[list[Array] | None, Array | None]:
        """Return a column for each target and each row's winner, with NaN and −1 where the target is missing.

        Both are None if the table has no target.
        """
        if not self.mapping.targets:
            return None, None
        columns = [self.table.read(name, backend) for name in self.mapping.targets]
        read = partial(read_targets, form=self.engine.target, backend=backend, reading=self.engine.reading)
        is_data = None
        try:
            targets = read(columns)
        except ValueError:  # The cause may be a row of totals, which has no target, as in a fit.
            totals, _ = find_totals(self.table, [name for name in self.mapping.names if name != self.mapping.id])
            if not totals:
                raise
            is_data = backend.put(self.table.with_skipped(totals).data_mask)
            targets = read([column.select(is_data, backend) for column in columns])

        def among_all(values: Array, missing: float) -> Array:
            return _among_all_rows(_among_all_rows(values, targets.kept, missing, backend), is_data, missing, backend)

        return [among_all(column, np.nan) for column in targets.columns], among_all(targets.winner.values, -1)

    def counts_and_weights(self, backend: Backend) -> tuple[Array | None, Array | None]:
        """Return each record's count and its weight. Each is None if the table has none."""
        counts = self._multipliers(self.mapping.count, read_counts, backend)
        return counts, self._multipliers(self.mapping.weight, read_weights, backend)

    def patterns_of(self, encoded: list[EncodedFeature], backend: Backend) -> tuple[Array | None, KeptArray, KeptArray]:
        """Return each record's pattern, and the `codes` and `inputs` that `FittedEngine.explain_new` takes."""
        columns = [*(feature.codes for feature in encoded), *self._fine_inputs(encoded, backend)]
        pattern, codes = merge_records(columns, backend)
        inputs = _fitted_inputs(codes, encoded, self.engine, backend)
        kept_inputs = KeptArray(inputs)
        return pattern, kept_inputs if codes is inputs else KeptArray(codes), kept_inputs

    def _code_rows(self, backend: Backend, *, check: feed_check.FeedCheck | None) -> _EncodedNewRows:
        table, mapping = self.table, self.mapping
        targets, winner = self.targets(backend)
        counts, weights = self.counts_and_weights(backend)
        encoded = self._code_features(backend)
        checked = _checked(encoded)
        if check and (counts is not None or feed_check.may_be_broken(checked, table.rows)):
            check([feed_check.count_column(column, counts, backend) for column in checked])
        pattern, codes, inputs = self.patterns_of(encoded, backend)
        ids = KeptIds.of(table, mapping.id, None, table.rows, backend)
        return _EncodedNewRows(
            CodedRows(pattern, ids, targets, winner, counts=counts, weights=weights),
            codes,
            inputs,
            [feature.labels for feature in encoded],
            self._input_rows(_row_states(checked, backend), [feature.fitted_codes for feature in encoded], backend),
        )

    def _input_rows(self, states: list[RowStates], fitted_codes: list[np.ndarray], backend: Backend) -> InputRows:
        mapping = self.mapping
        table = self.table.with_copies(mapping.quotable, backend)
        return InputRows(table, mapping.features, mapping.quotable, states, mapping.lost_id, fitted_codes)

    def _empty_explanation(self) -> ExplainedRows:
        """Return the explanation of a table with no rows."""
        has_targets = bool(self.mapping.targets)
        targets = [np.zeros(0) for _ in self.engine.target.names] if has_targets else None
        winner = np.zeros(0, np.int8) if has_targets else None
        rows = CodedRows(np.zeros(0, np.int32), self.table.ids(self.mapping.id), targets, winner)
        return replace(ExplainedRows.of_fitted(self.engine, rows), input_rows=self._input_rows([], [], NUMPY))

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
        rows, codes, inputs, labels, input_rows = self.run(partial(NewRows._code_rows, check=check), runner)
        patterns = engine.explain_new(codes, inputs, max_work, runner, on_progress)
        return ExplainedRows.of(engine, patterns, rows, labels, input_rows)


def _checked(encoded: list[EncodedFeature]) -> list[CheckedColumn]:
    return [checked for feature in encoded for checked in feature.checked]


def _row_states(checked: list[CheckedColumn], backend: Backend) -> list[RowStates]:
    """Return the states of the columns that may have a row to flag."""
    return [
        RowStates(column.coding, KeptArray(backend.look_up(column.states, column.codes)))
        for column in checked
        if column.may_be_flagged
    ]
