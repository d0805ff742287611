"""Explains a Dask DataFrame lazily, partition by partition. Importing this module needs Dask."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import dask
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd

from ..backends import Hardware, Runner
from ..backends.runner import warn_of_fallback
from ..counting.coded_rows import CodedRows
from ..encoding.roles import find_in_any_case
from ..engine.fitted_engine import FittedEngine
from ..files.writing import whole_folder
from ..reasons import reason_codes
from ..reasons.citing import ReasonOptions
from ..results import drift_counts, feed_check
from ..results.explained import ExplainedRows
from ..results.new_rows import ColumnMapping, IdChoice, NewRows
from ..tables.dask_files import naming_files
from ..tables.dask_source import DaskSource
from ..tables.dask_workers import Delayed, TaskResult, Workers, for_tasks
from ..tables.libraries import library
from ..tables.partition import Partition
from ..tables.source import KeptReader, Reader
from ..tables.table import AnyTable, DaskFrame, Table, without_rows
from .explanation import Explanation

DaskArray = Any

_TEXT_COLUMNS = ("target", "feature", "value", "feature_value", "REASON_CODE", "sentence", "reason", "flags", "fit_id")
_INSTEAD = (
    "Call to_frame(), reason_codes() or to_parquet(folder), or explain a part in memory, such as explainer.sample() "
    "or df.head(1000)."
)


class _SharedTaskState:
    """What the tasks of one table share. A worker's tasks have one copy between them."""

    def __init__(
        self,
        engine: FittedEngine,
        fitted: Reader[CodedRows] | None,
        max_work: float,
        id_col: IdChoice,
        hardware: Hardware,
    ) -> None:
        self.engine = engine
        self.fitted = fitted  # if the frame is the one that was fitted
        self.max_work = max_work
        self.id_col = id_col
        self.hardware = hardware
        self._first_failure: dict[str, object] = {}

    def _new_rows(self, df: AnyTable) -> NewRows:
        return NewRows.of(Table(df), self.engine, self.id_col)

    def tally(self, df: AnyTable) -> feed_check.FeedCounts:
        with Runner(self.hardware, self._leave_gpu) as runner:
            return self._new_rows(df).tally(runner)

    def drift(self, df: AnyTable) -> drift_counts.DriftCounts | None:
        with Runner(self.hardware, self._leave_gpu) as runner:
            return self._new_rows(df).drift(runner)

    def explain(self, df: AnyTable) -> ExplainedRows:
        with Runner(self.hardware, self._leave_gpu) as runner:
            fitted = self.fitted
            if fitted is None:
                return self._new_rows(df).explain(self.max_work, runner, check=None)
            on_device = library(df) == "cudf"
            rows = runner.run(lambda backend: fitted.read(Partition(Table(df), backend)), gpu_pays=on_device)
            if rows is None:
                return replace(self._new_rows(df.head(0)).explain(0, runner, check=None), input_rows=None)
            return ExplainedRows.of_fitted(self.engine, rows, runner.host)

    def _leave_gpu(self, cause: str) -> None:
        self.hardware = replace(self.hardware, backend="cpu")
        mine = object()
        if self._first_failure.setdefault("task", mine) is mine:  # Several tasks may fail at once.
            warn_of_fallback(cause)


def _summarise(df: AnyTable, job: _SharedTaskState, step: Callable[[_SharedTaskState, AnyTable], object]) -> TaskResult:
    return TaskResult(step(job, df))


def _read_once(
    df: DaskFrame, make_job: Callable[[Hardware], _SharedTaskState], hardware: Hardware, step: Callable, merge: Callable
) -> Any:
    """The merged result of a step on each partition."""
    workers = Workers(hardware)
    job = workers.shared(make_job(workers.hardware))
    tasks = [dask.delayed(_summarise)(partition, job, step) for partition in df.to_delayed()]
    with naming_files(df):
        return workers.merged(tasks, merge)


def drift_tally(df: DaskFrame, engine: FittedEngine, hardware: Hardware) -> drift_counts.DriftCounts | None:
    """Of all the partitions."""
    layout = ColumnMapping.of(Table.of(df), engine, id_choice=False)
    make_job = partial(_SharedTaskState, engine, None, 0, False)
    return _read_once(
        df[list(dict.fromkeys(layout.names))], make_job, hardware, _SharedTaskState.drift, drift_counts.merge
    )


def _result(df: AnyTable, job: _SharedTaskState, build: Callable[[ExplainedRows], object]) -> object:
    return build(job.explain(df))


def _as_text(tabulate: Callable[[ExplainedRows], pd.DataFrame], explained: ExplainedRows) -> pd.DataFrame:
    """Every partition must have the same types, whichever values it happens to hold."""
    table = tabulate(explained)
    text = [name for name in table if name in _TEXT_COLUMNS or isinstance(table[name].dtype, pd.CategoricalDtype)]
    return table.astype(dict.fromkeys(text, "string[pyarrow]"))


def _to_frame(explained: ExplainedRows) -> pd.DataFrame:
    return Explanation(explained).to_frame()


class LazyExplanation:
    """The explanation of a Dask DataFrame. Its tables are Dask DataFrames with the same partitions, and all text."""

    def __init__(
        self,
        df: DaskFrame,
        engine: FittedEngine,
        max_work: float,
        hardware: Hardware,
        id_col: IdChoice = None,
        check: feed_check.FeedCheck | None = None,
        fitted: Reader[CodedRows] | None = None,
    ) -> None:
        layout = ColumnMapping.of(Table.of(df), engine, id_col)  # names a missing column now
        self._df = df
        self._needed = list(df.columns) if fitted else layout.names
        self._engine = engine
        self._job = partial(_SharedTaskState, engine, fitted, max_work, id_col)
        self._hardware = hardware
        self._check = check

    @classmethod
    def of_fitted(cls, rows: KeptReader[CodedRows], engine: FittedEngine, hardware: Hardware) -> "LazyExplanation":
        """Of the rows of a fit on Dask."""
        assert isinstance(rows.pass_runner, DaskSource)
        return cls(rows.pass_runner.only(rows.reader.columns), engine, 0, hardware, fitted=rows.reader)

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(Explanation, name):
            raise AttributeError(f"{name} would pull every row to the client. {_INSTEAD}")
        raise AttributeError(name)

    def __getitem__(self, rows: object) -> NoReturn:
        raise TypeError(f"Rows on Dask have no positions to slice by. {_INSTEAD}")

    def __repr__(self) -> str:
        return f"<LazyExplanation of {self._df.npartitions:,} partitions: features {self.feature_names}>"

    @property
    def feature_names(self) -> list[Hashable]:
        """The explained features, best first."""
        return [coding.name for coding in self._engine.codebook]

    @property
    def target_names(self) -> list[Hashable]:
        """The targets, in the order given."""
        return list(self._engine.target.names)

    @property
    def base_values(self) -> np.ndarray:
        """(targets,) The mean target over all fitted rows."""
        return self._engine.base_values

    @property
    def units(self) -> str:
        """Of the values."""
        return self._engine.target.units

    @property
    def fit_id(self) -> str:
        """That of the explainer."""
        return self._engine.fit_info.fit_id

    def _with(self, others: Sequence[Hashable]) -> DaskFrame:
        """The frame with the columns that are needed and any of these, so that no others are read."""
        found = [find_in_any_case(name, list(self._df.columns)) for name in others]
        return self._df[list(dict.fromkeys([*self._needed, *(name for name in found if name is not None)]))]

    def _check_feed(self) -> None:
        """The feed is judged as a whole, so it is read for that alone, once."""
        if self._check:
            self._check(_read_once(self._with([]), self._job, self._hardware, _SharedTaskState.tally, feed_check.merge))
        self._check = None

    def _tasks(self, df: DaskFrame, build: Callable[[ExplainedRows], object]) -> list[Delayed]:
        self._check_feed()
        arguments = Workers.shared(self._job(for_tasks(self._hardware))), Workers.shared(build)
        return [dask.delayed(_result)(partition, *arguments) for partition in df.to_delayed()]

    def table(self, tabulate: Callable[[ExplainedRows], pd.DataFrame], others: Sequence[Hashable] = ()) -> DaskFrame:
        """A table of each partition's rows, which may need other columns than those explained."""
        build = partial(_as_text, tabulate)
        meta = _result(without_rows(self._df), self._job(Hardware("numpy")), build)
        return dask.dataframe.from_delayed(self._tasks(self._with(others), build), meta=meta, verify_meta=False)

    def array(self, build: Callable[[ExplainedRows], np.ndarray]) -> DaskArray:
        """An array [row, feature, target] of each partition's rows, whose number is not known beforehand."""
        shape = (np.nan, len(self.feature_names), len(self.target_names))
        chunks = [dask.array.from_delayed(task, shape, np.float64) for task in self._tasks(self._with([]), build)]
        return dask.array.concatenate(chunks)

    def to_frame(self) -> DaskFrame:
        """As `Explanation.to_frame`."""
        return self.table(_to_frame)

    def reason_codes(self, top_k: int | None = None, **options: Any) -> DaskFrame:
        """As `Explanation.reason_codes`."""
        request = ReasonOptions.of(top_k, **options)
        others = request.keep if request.target is None else [request.target, *request.keep]
        return self.table(partial(reason_codes.reason_codes, request=request), others)

    def to_parquet(self, folder: str | os.PathLike, top_k: int | None = None, **options: Any) -> None:
        """Write those to a new folder that all workers can reach. It appears whole or not at all."""
        folder = Path(folder).absolute()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ValueError(f"{folder} exists and is not an empty folder. Choose a new one.")
        with naming_files(self._df), whole_folder(folder) as staged:
            self.reason_codes(top_k, **options).to_parquet(staged, write_index=False)
