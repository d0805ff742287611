"""The lazy explanation of a Dask DataFrame, partition by partition. Importing this module needs Dask."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import dask
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd

from ..backends import Hardware, Runner
from ..backends.runner import warn_of_fallback
from ..counting.coded_rows import CodedRows
from ..encoding.roles import find_column_loosely
from ..encoding.target_form import TargetForm
from ..engine.fitted_engine import FittedEngine
from ..files.writing import atomic_folder
from ..reasons import reason_codes
from ..reasons.citing import ReasonOptions
from ..results import drift_counts, drift_sums, feed_check
from ..results.explained import ExplainedRows
from ..results.new_rows import ColumnMapping, IdChoice, NewRows
from ..tables.dask_files import naming_bad_files
from ..tables.dask_frames import DaskFrame, without_rows
from ..tables.dask_source import DaskSource
from ..tables.dask_workers import Delayed, TaskResult, Workers, takes_graph_nodes, task_hardware
from ..tables.frames import AnyTable
from ..tables.libraries import library
from ..tables.partition import Partition
from ..tables.source import KeptReader, Reader
from ..tables.table import Table
from .explanation import Explanation

DaskArray = Any

_TEXT_COLUMNS = ("target", "feature", "value", "feature_value", "REASON_CODE", "sentence", "reason", "flags", "fit_id")
_ADVICE = (
    "Call to_frame(), reason_codes() or to_parquet(folder), or explain a part in memory, such as df.head(1000) or "
    "an Explainer's sample()."
)


class _SharedTaskState:
    """The engine and the options that the tasks of one table share. Each worker has one copy for all its tasks."""

    def __init__(
        self,
        engine: FittedEngine,
        fitted: Reader[CodedRows] | None,
        max_work: float,
        id_col: IdChoice,
        hardware: Hardware,
    ) -> None:
        self.engine = engine
        self.fitted = fitted  # the reader of the fitted rows, or None for new rows
        self.max_work = max_work
        self.id_col = id_col
        self.hardware = hardware
        self._first_failure: dict[str, object] = {}

    def _new_rows(self, df: AnyTable) -> NewRows:
        return NewRows.of(Table(df), self.engine, self.id_col)

    def count_feed(self, df: AnyTable) -> feed_check.FeedCounts:
        with Runner(self.hardware, self._fall_back_to_cpu) as runner:
            return self._new_rows(df).count_feed(runner)

    def count_for_drift(self, df: AnyTable, by: Hashable | None) -> drift_sums.DriftCounts | None:
        with Runner(self.hardware, self._fall_back_to_cpu) as runner:
            return drift_counts.count_for_drift(Table(df), self.engine, by, runner)

    def explain(self, df: AnyTable) -> ExplainedRows:
        with Runner(self.hardware, self._fall_back_to_cpu) as runner:
            fitted = self.fitted
            if fitted is None:
                return self._new_rows(df).explain(self.max_work, runner, check=None)
            on_device = library(df) == "cudf"
            rows = runner.run(lambda backend: fitted.read(Partition(Table(df), backend)), gpu_pays=on_device)
            if rows is None:  # The partition has no fitted row.
                return replace(self._new_rows(df.head(0)).explain(0, runner, check=None), input_rows=None)
            return ExplainedRows.of_fitted(self.engine, rows, self.hardware)

    def _fall_back_to_cpu(self, cause: str) -> None:
        self.hardware = replace(self.hardware, backend="cpu")
        token = object()
        if self._first_failure.setdefault("task", token) is token:  # Of tasks that fail at once, only one warns.
            warn_of_fallback(cause)


@takes_graph_nodes
def _summarise(
    df: AnyTable, state: _SharedTaskState, step: Callable[[_SharedTaskState, AnyTable], object]
) -> TaskResult:
    return TaskResult(step(state, df))


def _read_once(
    df: DaskFrame,
    make_state: Callable[[Hardware], _SharedTaskState],
    hardware: Hardware,
    step: Callable,
    merge: Callable,
) -> Any:
    """Run a step on each partition now, and return the merged result."""
    workers = Workers(hardware)
    state = workers.graph_node(make_state(workers.hardware))
    tasks = [dask.delayed(_summarise)(partition, state, step) for partition in df.to_delayed()]
    with naming_bad_files(df):
        return workers.merged(tasks, merge)


def count_partitions_for_drift(
    df: DaskFrame, engine: FittedEngine, by: Hashable | None, hardware: Hardware
) -> drift_sums.DriftCounts | None:
    """Return the drift counts of all partitions, or None if there are no rows."""
    needed = df[drift_counts.columns_to_read(Table.of(df), engine, by)]
    make_state = partial(_SharedTaskState, engine, None, 0, False)
    return _read_once(needed, make_state, hardware, partial(_SharedTaskState.count_for_drift, by=by), drift_sums.merge)


@takes_graph_nodes
def _build_result(df: AnyTable, state: _SharedTaskState, build: Callable[[ExplainedRows], object]) -> object:
    return build(state.explain(df))


def _with_text_columns(tabulate: Callable[[ExplainedRows], pd.DataFrame], explained: ExplainedRows) -> pd.DataFrame:
    """Return a partition's table with its labels as strings, so that all partitions have the same types."""
    table = tabulate(explained)
    text = [name for name in table if name in _TEXT_COLUMNS or isinstance(table[name].dtype, pd.CategoricalDtype)]
    return table.astype(dict.fromkeys(text, "string[pyarrow]"))


def _to_frame(explained: ExplainedRows) -> pd.DataFrame:
    return Explanation(explained).to_frame()


class LazyHeader(NamedTuple):
    """What is known of a lazy explanation before any row is explained."""

    feature_names: list[Hashable]
    target: TargetForm
    base_values: np.ndarray
    fit_id: str | None

    @classmethod
    def of(cls, engine: FittedEngine) -> "LazyHeader":
        """Return the header of a fit's explanations."""
        return cls(
            [coding.name for coding in engine.codebook], engine.target, engine.base_values, engine.fit_info.fit_id
        )


class LazyExplanation:
    """The explanation of the rows of a Dask DataFrame. No row is explained until a result is computed.

    Its tables are Dask DataFrames with the same partitions as the input, in which names and labels are strings. It has
    none of the per-row arrays of an `Explanation`, since they would bring every row to the client.
    """

    def __init__(
        self,
        df: DaskFrame,
        needed: list[Hashable],
        header: LazyHeader,
        make_state: Callable[[Hardware], Any],
        hardware: Hardware,
        check: feed_check.FeedCheck | None = None,
    ) -> None:
        self._df = df
        self._needed = needed  # the columns to read
        self._header = header
        self._make_state = make_state  # Its result explains a partition, as `_SharedTaskState` does.
        self._hardware = hardware
        self._check = check

    @classmethod
    def of_new(
        cls,
        df: DaskFrame,
        engine: FittedEngine,
        max_work: float,
        hardware: Hardware,
        id_col: IdChoice,
        check: feed_check.FeedCheck | None,
    ) -> "LazyExplanation":
        """Return the explanation of new rows. Raise ValueError now if a column is missing."""
        needed = ColumnMapping.of(Table.of(df), engine, id_col).names
        make_state = partial(_SharedTaskState, engine, None, max_work, id_col)
        return cls(df, needed, LazyHeader.of(engine), make_state, hardware, check)

    @classmethod
    def of_fitted(cls, rows: KeptReader[CodedRows], engine: FittedEngine, hardware: Hardware) -> "LazyExplanation":
        """Return the explanation of the rows of a fit on Dask."""
        assert isinstance(rows.pass_runner, DaskSource)
        df = rows.pass_runner.select_columns(rows.reader.columns)
        make_state = partial(_SharedTaskState, engine, rows.reader, 0, None)
        return cls(df, list(df.columns), LazyHeader.of(engine), make_state, hardware)

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(Explanation, name):
            raise AttributeError(f"{name} would pull every row to the client. {_ADVICE}")
        raise AttributeError(name)

    def __getitem__(self, rows: object) -> NoReturn:
        raise TypeError(f"Rows on Dask have no positions to slice by. {_ADVICE}")

    def __repr__(self) -> str:
        return f"<LazyExplanation of {self._df.npartitions:,} partitions: features {self.feature_names}>"

    @property
    def feature_names(self) -> list[Hashable]:
        """The names of the explained features, best first."""
        return list(self._header.feature_names)

    @property
    def target_names(self) -> list[Hashable]:
        """The names of the classes, or of the numeric target."""
        return list(self._header.target.names)

    @property
    def base_values(self) -> np.ndarray:
        """The mean target of the fitted rows, with shape (targets,)."""
        return self._header.base_values.copy()

    @property
    def units(self) -> str:
        """The units of the Shapley values, as `Explanation.units` names them."""
        return self._header.target.units

    @property
    def fit_id(self) -> str | None:
        """The hash that identifies the explainer's fit. None for tree SHAP."""
        return self._header.fit_id

    def _needed_and(self, others: Sequence[Hashable]) -> DaskFrame:
        """Return the frame with just the needed columns and any of `others`, so that no more are read."""
        in_table = [find_column_loosely(name, list(self._df.columns)) for name in others]
        return self._df[list(dict.fromkeys([*self._needed, *(name for name in in_table if name is not None)]))]

    def _check_feed(self) -> None:
        """Check the feed, unless it has passed already. It is judged as a whole, which takes a read of its own."""
        if self._check:
            step = _SharedTaskState.count_feed
            self._check(_read_once(self._needed_and([]), self._make_state, self._hardware, step, feed_check.merge))
        self._check = None

    def _tasks(self, df: DaskFrame, build: Callable[[ExplainedRows], object]) -> list[Delayed]:
        self._check_feed()
        arguments = Workers.graph_node(self._make_state(task_hardware(self._hardware))), Workers.graph_node(build)
        return [dask.delayed(_build_result)(partition, *arguments) for partition in df.to_delayed()]

    def table(self, tabulate: Callable[[ExplainedRows], pd.DataFrame], others: Sequence[Hashable] = ()) -> DaskFrame:
        """Return a Dask DataFrame of `tabulate`'s table for each partition. `others` names any extra columns."""
        build = partial(_with_text_columns, tabulate)
        meta = _build_result(without_rows(self._df), self._make_state(Hardware("numpy")), build)
        return dask.dataframe.from_delayed(self._tasks(self._needed_and(others), build), meta=meta, verify_meta=False)

    def array(self, build: Callable[[ExplainedRows], np.ndarray]) -> DaskArray:
        """Return a Dask array [row, feature, target] of `build`'s array for each partition. Its length is unknown."""
        shape = (np.nan, len(self.feature_names), len(self.target_names))
        chunks = [dask.array.from_delayed(task, shape, np.float64) for task in self._tasks(self._needed_and([]), build)]
        return dask.array.concatenate(chunks)

    def to_frame(self) -> DaskFrame:
        """Return the values in long form, as a Dask DataFrame: id, feature, value, target, shapley_value."""
        return self.table(_to_frame)

    def reason_codes(self, top_k: int | None = None, **options: Any) -> DaskFrame:
        """Return each row's strongest reasons, as a Dask DataFrame. It takes `Explanation.reason_codes`' options."""
        reason_options = ReasonOptions.of(top_k, **options)
        others = reason_options.keep if reason_options.target is None else [reason_options.target, *reason_options.keep]
        return self.table(partial(reason_codes.reason_codes, options=reason_options), others)

    def to_parquet(self, folder: str | os.PathLike, top_k: int | None = None, **options: Any) -> None:
        """Write the reason codes as Parquet files, in a folder that appears whole or not at all.

        The folder must be new or empty, and all workers must be able to reach it. The other arguments are those of
        `Explanation.reason_codes`.
        """
        folder = Path(folder).absolute()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ValueError(f"{folder} exists and is not an empty folder. Choose a new one.")
        with naming_bad_files(self._df), atomic_folder(folder) as staged:
            self.reason_codes(top_k, **options).to_parquet(staged, write_index=False)
