"""Explains a Dask DataFrame lazily, partition by partition."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe
import pandas as pd

from .. import backends
from ..applying import explain_rows
from ..engine.history import History
from ..files.writing import whole_folder
from ..prepare.table import Table
from ..results.explanation import Explanation
from .passes import naming_files, shared


def _explain(
    df: Any, job: tuple[History, float, dict[str, Any], Callable[[Explanation], pd.DataFrame]]
) -> pd.DataFrame:
    history, max_work, hardware, tabulate = job
    with backends.open_backend(**hardware) as backend:
        table = tabulate(explain_rows(Table(df), history, max_work, backend, float))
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

    def __init__(self, df: Any, history: History, max_work: float, hardware: dict[str, Any]) -> None:
        game, values = history.on_host
        history = History(history.codebook, history.places, history.target, history.id_name, game, values)
        self.feature_names = [coding.name for coding in history.codebook]
        self.target_names, self.base_values = list(history.target.names), history.base_values
        wanted = {str(name) for name in (*self.feature_names, *history.target.columns, history.id_name, "id")}
        self.units = history.target.units
        explain_rows(Table(df._meta), history, max_work, backends.NumpyBackend(0), float)  # names a missing column now
        self._df, self._job = df[[name for name in df.columns if str(name) in wanted]], (history, max_work, hardware)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(Explanation, name):
            raise AttributeError(
                f"{name} would pull every row to the client. Call to_frame(), reason_codes() or to_parquet(folder), "
                "or explain a part in memory, such as df.head(1000)."
            )
        raise AttributeError(name)

    def _lazy(self, tabulate: Callable[[Explanation], pd.DataFrame]) -> Any:
        history, max_work, _ = self._job
        meta = _explain(self._df._meta, (history, max_work, {"name": "numpy"}, tabulate))
        job = shared((*self._job, tabulate))
        parts = [dask.delayed(_explain)(part, job) for part in self._df.to_delayed()]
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
