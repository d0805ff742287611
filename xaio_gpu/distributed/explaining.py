"""Explains a Dask DataFrame lazily, partition by partition."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe
import pandas as pd

from ..applying import explain_rows
from ..backends import Hardware, Runner
from ..backends.runner import warn_of_fallback
from ..engine.history import History
from ..files.writing import whole_folder
from ..prepare.table import Table
from ..results.explanation import Explanation
from .passes import naming_files
from .workers import for_tasks, shared


class _Job:
    """What the tasks of one table share. A worker's tasks have one copy between them."""

    def __init__(self, history: History, max_work: float, hardware: Hardware) -> None:
        self.history = history
        self.max_work = max_work
        self.hardware = hardware
        self._first_failure: dict[str, object] = {}

    def explain(self, df: Any) -> Explanation:
        with Runner(self.hardware, self._leave_gpu) as runner:
            return explain_rows(Table(df), self.history, self.max_work, runner, float)

    def _leave_gpu(self, cause: str) -> None:
        self.hardware = replace(self.hardware, backend="cpu")
        mine = object()
        if self._first_failure.setdefault("task", mine) is mine:  # Several tasks may fail at once.
            warn_of_fallback(cause)


def _explain(df: Any, job: _Job, tabulate: Callable[[Explanation], pd.DataFrame]) -> pd.DataFrame:
    table = tabulate(job.explain(df))
    # Every partition must have the same types, whichever values it happens to hold.
    text = [name for name in table if name not in ("id", "worth", "shapley_value")]
    if isinstance(table["id"].dtype, pd.CategoricalDtype):
        text.append("id")
    return table.astype(dict.fromkeys(text, "string[pyarrow]"))


class LazyExplanation:
    """The explanation of a Dask DataFrame. Its tables are Dask DataFrames with the same partitions, and all text.

    Attributes:
        feature_names: The explained features, best first.
        target_names: The targets, in the order given.
        base_values: (targets,) The mean target over all fitted rows.
        units: Of the values.
    """

    def __init__(self, df: Any, history: History, max_work: float, hardware: Hardware) -> None:
        self.feature_names = [coding.name for coding in history.codebook]
        self.target_names, self.base_values = list(history.target.names), history.base_values
        wanted = {str(name) for name in (*self.feature_names, *history.target.columns, history.id_name, "id")}
        self.units = history.target.units
        self._dry_run = _Job(history, max_work, Hardware("numpy"))
        self._dry_run.explain(df._meta)  # names a missing column now
        self._df = df[[name for name in df.columns if str(name) in wanted]]
        self._hardware = hardware

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(Explanation, name):
            raise AttributeError(
                f"{name} would pull every row to the client. Call to_frame(), reason_codes() or to_parquet(folder), "
                "or explain a part in memory, such as df.head(1000)."
            )
        raise AttributeError(name)

    def _lazy(self, tabulate: Callable[[Explanation], pd.DataFrame]) -> Any:
        meta = _explain(self._df._meta, self._dry_run, tabulate)
        job = _Job(self._dry_run.history, self._dry_run.max_work, for_tasks(self._hardware))
        arguments = shared(job), shared(tabulate)
        parts = [dask.delayed(_explain)(part, *arguments) for part in self._df.to_delayed()]
        return dask.dataframe.from_delayed(parts, meta=meta, verify_meta=False)

    def to_frame(self) -> Any:
        """As `Explanation.to_frame`."""
        return self._lazy(Explanation.to_frame)

    def reason_codes(self, top_k: int = 10, *, wording: Mapping[Any, str] | None = None) -> Any:
        """As `Explanation.reason_codes`."""
        return self._lazy(partial(Explanation.reason_codes, top_k=top_k, wording=wording))

    def to_parquet(self, folder: str | os.PathLike, top_k: int = 10) -> None:
        """Write the reason codes to a new folder that all workers can reach. It appears whole or not at all."""
        folder = Path(folder).absolute()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ValueError(f"{folder} exists and is not an empty folder. Choose a new one.")
        with naming_files(self._df), whole_folder(folder) as staged:
            self.reason_codes(top_k).to_parquet(staged, write_index=False)
