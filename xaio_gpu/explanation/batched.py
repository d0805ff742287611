"""The explanation of a table in batches: a Parquet table, an Arrow dataset, a Polars LazyFrame or a DuckDB relation."""

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..backends import Hardware
from ..common.forking import cached_property
from ..counting.coded_rows import join_rows
from ..encoding.roles import Names, as_name_list, find_column_loosely
from ..engine.fitted_engine import FittedEngine
from ..engine.settings import ExplainerOptions
from ..files import writing
from ..reasons.citing import ReasonOptions
from ..results.explained import ExplainedRows
from ..results.new_rows import ColumnMapping, IdChoice
from ..tables.batch_source import BatchSource
from ..tables.batched_table import ScannedTable, open_table, rows_per_batch
from ..tables.frames import AnyTable
from ..tables.table import Table
from .explanation import Explanation, explained_of, reasons_to_write
from .row_explainer import RowExplainer

Explanations = Generator[Explanation, None, None]


def _columns_to_read(table: ScannedTable, engine: FittedEngine, id_col: IdChoice) -> list[Hashable]:
    """Return the columns that new rows need, or the first if they need none. Raise ValueError if one is absent."""
    return ColumnMapping.of(Table(table), engine, id_col).names or table.names[:1]


def feed_parts(parts: Iterable[AnyTable], engine: FittedEngine, hardware: Hardware) -> Generator[AnyTable, None, None]:
    """Yield the tables of a feed, with each that is read in batches replaced by its batches."""
    for part in parts:
        table = open_table(part, hardware)
        if isinstance(table, ScannedTable):
            yield from table.batches(_columns_to_read(table, engine, False), in_order=False)
        else:
            yield table


def rows_to_show(table: ScannedTable, engine: FittedEngine, *, by_id: bool) -> AnyTable:
    """Return the new rows that a report picks from: the first batch, or all if it looks for their ids."""
    names = _columns_to_read(table, engine, None)
    if by_id:
        return table.whole(names, in_order=False)
    with closing(table.batches(names, in_order=False)) as batches:
        return next(batches)


class BatchedExplanation(Explanation, ABC):
    """The explanation of a table that is read in batches, and that may be larger than memory.

    `batches`, `to_parquet` and `values_to_parquet` hold only a few batches at a time. Everything that an `Explanation`
    has works too, and gives the same results. But a member about the rows, such as `values`, `reason_codes` or a slice,
    first loads them all into memory, where they then stay.
    """

    def __init__(self, engine: FittedEngine, paths: Sequence[Path]) -> None:
        self._engine = engine
        self._paths = paths  # of the table, which no output may replace

    @abstractmethod
    def _batches(self, others: Sequence[Hashable]) -> Explanations:
        """Yield the explanation of each batch. `others` names any further columns that it is to have."""

    @abstractmethod
    def _load(self) -> ExplainedRows:
        """Return the results of all rows."""

    @cached_property
    def _explained(self) -> ExplainedRows:  # type: ignore[override]
        return self._load()

    def __repr__(self) -> str:
        return f"<Explanation of rows in batches: features {self.feature_names}, targets {self.target_names}>"

    def _repr_html_(self) -> None:  # type: ignore[override]
        """Leave a notebook to show the plain text, which needs no rows."""

    @property
    def feature_names(self) -> list[Hashable]:
        return [coding.name for coding in self._engine.codebook]

    @property
    def target_names(self) -> list[Hashable]:
        return list(self._engine.target.names)

    @property
    def base_values(self) -> np.ndarray:
        return self._engine.base_values.copy()

    def batches(self, keep: Names | None = None) -> Iterator[Explanation]:
        """Yield an ordinary `Explanation` of each batch of rows, in the table's order.

        Args:
            keep: Further columns of the new rows to read, for the options `keep` and `target` of `reason_codes`.
        """
        return self._batches(as_name_list(keep))

    def _write(self, path: str | os.PathLike, tables: Generator[pd.DataFrame, None, None]) -> None:
        path = Path(path)
        writing.check_not_input(path, self._paths, "path")
        with closing(tables):
            if path.suffix.lower() == ".parquet" and not path.is_dir():
                writing.write_chunks(path, tables)
                return
            if path.exists() and (not path.is_dir() or any(path.iterdir())):
                raise ValueError(
                    f"{path} exists and is not an empty folder. Choose a new one, or a name ending in .parquet."
                )
            with writing.atomic_folder(path.absolute()) as staged:
                writing.write_chunks(staged / "part.0.parquet", tables)

    def to_parquet(self, path: str | os.PathLike, top_k: int | None = None, **options: Any) -> None:
        """Write the reason codes as Parquet, whole or not at all.

        A path that ends in .parquet names a file, and any other a new or empty folder. The other arguments are those of
        `reason_codes`.
        """
        reasons = ReasonOptions.of(top_k, **options)
        others = reasons.keep if reasons.target is None else [reasons.target, *reasons.keep]
        self._write(path, (table for batch in self._batches(others) for table in reasons_to_write(batch, reasons)))

    def values_to_parquet(self, path: str | os.PathLike, target: Hashable | None = None) -> None:
        """Write one class's Shapley values as Parquet, whole or not at all: id, worth, and shapley_<feature> for each.

        Args:
            path: A file whose name ends in .parquet, or else a new or empty folder.
            target: The class. The default is the "yes" of two classes, or else the first.
        """
        position = self._engine.target.class_position(target)

        def tabulate(batch: Explanation) -> pd.DataFrame:
            values = batch.values[:, :, position]
            columns = {f"shapley_{name}": values[:, j] for j, name in enumerate(self.feature_names)}
            return pd.DataFrame({"id": explained_of(batch).ids, "worth": batch.worth[:, position], **columns})

        self._write(path, (tabulate(batch) for batch in self._batches([])))


class NewBatches(BatchedExplanation):
    """The explanation of new rows in batches. Any check of the feed is made at once, in a read of its own."""

    def __init__(
        self, table: ScannedTable, fitted: RowExplainer, options: ExplainerOptions, id_col: IdChoice, check_feed: bool
    ) -> None:
        engine = fitted.fit.engine
        super().__init__(engine, table.paths)
        self._table = table
        self._names = _columns_to_read(table, engine, id_col)
        self._ids_are_positions = ColumnMapping.of(Table(table), engine, id_col).id is None
        # A later change to the explainer's wording must not reach these rows.
        self._fitted = RowExplainer(replace(fitted.fit, fitted_rows=None), fitted.backend_used)
        self._options = replace(options, verbose=False)
        self._id_col = id_col
        self._checks_feed = check_feed
        if check_feed:
            with closing(table.batches(self._names, in_order=False)) as batches:
                self._fitted.check_feed(batches, options.hardware)

    def _batches(self, others: Sequence[Hashable]) -> Explanations:
        found = (find_column_loosely(name, self._table.names) for name in others)
        names = [*self._names, *(name for name in found if name is not None)]
        with closing(self._table.batches(names, in_order=self._ids_are_positions)) as batches:
            for batch in batches:
                yield self._fitted.explain_in_memory(batch, self._options, self._id_col, check_feed=False)

    def _load(self) -> ExplainedRows:
        rows = self._table.collect(self._names)
        return explained_of(
            self._fitted.explain_in_memory(rows, self._options, self._id_col, check_feed=self._checks_feed)
        )


class _FittedBatches(BatchedExplanation):
    def __init__(self, fitted: "BatchedRowExplainer", hardware: Hardware) -> None:
        super().__init__(fitted.fit.engine, fitted.paths)
        self._rows = fitted.fit.require_fitted_rows().explained
        self._hardware = hardware

    def _batches(self, others: Sequence[Hashable]) -> Explanations:
        source = self._rows.pass_runner
        if isinstance(source, BatchSource):
            with closing(source.each_batch(self._rows.reader)) as batches:
                for rows in batches:
                    yield Explanation(ExplainedRows.of_fitted(self._engine, rows, self._hardware))
        else:
            size = rows_per_batch(self._hardware.host_budget, len(self.feature_names) + 1)
            for start in range(0, len(self), size):
                yield self[start : start + size]

    def _load(self) -> ExplainedRows:
        rows = self._rows.data_in_memory or self._rows.run(lambda rows: join_rows([rows]), join_rows)
        return ExplainedRows.of_fitted(self._engine, rows, self._hardware)


@dataclass
class BatchedRowExplainer(RowExplainer):
    """A fit of a table in batches. A table or an array with an entry for each of its rows is built in memory."""

    paths: Sequence[Path] = ()  # of the table

    def _in_memory(self, hardware: Hardware) -> ExplainedRows:
        return super()._in_memory(hardware) or explained_of(self.explain_fitted(hardware))

    def explain_fitted(self, hardware: Hardware) -> BatchedExplanation:
        return _FittedBatches(self, hardware)
