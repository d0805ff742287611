"""The explanation of a table in batches: a Parquet table, an Arrow dataset, a Polars LazyFrame or a DuckDB relation."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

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
from ..tables.arrow import common_type, decoded_type
from ..tables.batch_source import BatchSource
from ..tables.batched_table import Origin, ScannedTable, open_table, rows_per_batch
from ..tables.frames import AnyTable
from ..tables.table import Table
from .explanation import Explanation, explained_of, reasons_to_write
from .row_explainer import RowExplainer

Explanations = Generator[Explanation, None, None]

PART_NAME = "part.0.parquet"  # of the one file in a folder of results
VALUES_PREFIX = "shapley_"


def columns_to_explain(table: Table, engine: FittedEngine, id_col: IdChoice) -> list[Hashable]:
    """Return the columns that new rows need, or the first if they need none. Raise ValueError if one is absent."""
    return ColumnMapping.of(table, engine, id_col).names or table.names[:1]


def feed_parts(
    parts: Iterable[AnyTable], columns_to_read: Callable[[Table], list[Hashable]], hardware: Hardware
) -> Generator[AnyTable, None, None]:
    """Yield the tables of a feed, with each that is read in batches replaced by its batches of the needed columns."""
    for part in parts:
        table = open_table(part, hardware)
        if isinstance(table, ScannedTable):
            yield from table.batches(columns_to_read(Table(table)), in_order=False)
        else:
            yield table


def rows_to_show(table: ScannedTable, engine: FittedEngine, *, by_id: bool) -> AnyTable:
    """Return the new rows that a report picks from: the first batch, or all if it looks for their ids."""
    names = columns_to_explain(Table(table), engine, None)
    if by_id:
        return table.whole(names, in_order=False)
    with closing(table.batches(names, in_order=False)) as batches:
        return next(batches)


def _check_file(path: Path) -> None:
    """Raise ValueError if a file exists, unless it holds earlier results. It may be one that a query reads."""
    if not path.exists() or not path.stat().st_size:
        return
    with suppress(pa.ArrowException):
        if any(name.startswith(("REASON_CODE", VALUES_PREFIX)) for name in pyarrow.parquet.read_schema(path).names):
            return
    raise ValueError(f"{path} exists, and holds no earlier results. Choose another path, or delete that file first.")


def _check_folder(path: Path) -> None:
    """Raise ValueError unless the path is meant for a folder, and that is new or empty."""
    if path.suffix.lower() == ".csv":
        raise ValueError(f"{path} is the name of a CSV file, but Parquet is written. Give a name ending in .parquet.")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise ValueError(f"{path} exists and is not an empty folder. Choose a new one, or a name ending in .parquet.")


def _with_types(table: pd.DataFrame, types: Mapping[int, pa.DataType]) -> pd.DataFrame:
    """Give any columns of Python objects their types, by position. Arrow would infer others from each batch."""
    for position, kind in types.items():
        name = table.columns[position]
        if table[name].dtype == object:
            table[name] = pd.arrays.ArrowExtensionArray(pa.array(table[name], common_type(decoded_type(kind))))
    return table


class BatchedExplanation(Explanation, ABC):
    """The explanation of a table that is read in batches, and that may be larger than memory.

    `batches`, `to_parquet` and `values_to_parquet` hold only a few batches at a time. Everything that an `Explanation`
    has works too, and gives the same results. But a member about the rows, such as `values`, `reason_codes` or a slice,
    first loads them all into memory, where they then stay.
    """

    def __init__(self, engine: FittedEngine, origin: Origin, id_name: Hashable | None) -> None:
        self._engine = engine
        self._origin = origin
        self._id_name = id_name

    @abstractmethod
    def _batches(self, keep: Sequence[Hashable], target: Hashable | None = None) -> Explanations:
        """Yield the explanation of each batch, with the columns that these options of `reason_codes` need."""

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
        return self._engine.base_values

    def batches(self, keep: Names | None = None) -> Iterator[Explanation]:
        """Yield an ordinary `Explanation` of each batch of rows, in the table's order.

        Args:
            keep: Further columns of the new rows to read, for the options `keep` and `target` of `reason_codes`.
        """
        return self._batches(as_name_list(keep))

    def _write(
        self,
        path: str | os.PathLike,
        tabulate: Callable[[Explanation], Iterable[pd.DataFrame]],
        keep: Sequence[Hashable] = (),
        target: Hashable | None = None,
    ) -> None:
        """Write each batch's tables, whose first column is the id, and whose last columns are those of `keep`."""
        path = Path(path).expanduser()
        is_file = path.suffix.lower() == ".parquet" and not path.is_dir()
        writing.check_not_input(path if is_file else path / PART_NAME, self._origin.paths, "path")
        (_check_file if is_file else _check_folder)(path)
        schema = self._origin.schema
        sources = {0: self._id_name} | {
            position - len(keep): find_column_loosely(name, schema.names) for position, name in enumerate(keep)
        }
        types = {position: schema.field(name).type for position, name in sources.items() if name is not None}
        with closing(self._batches(keep, target)) as batches:
            tables = (_with_types(table, types) for batch in batches for table in tabulate(batch))
            if is_file:
                writing.write_chunks(path, tables)
                return
            with writing.atomic_folder(path.absolute()) as staged:
                writing.write_chunks(staged / PART_NAME, tables)

    def to_parquet(self, path: str | os.PathLike, top_k: int | None = None, **options: Any) -> None:
        """Write the reason codes as Parquet, whole or not at all.

        A path that ends in .parquet names a file, and any other a new or empty folder. The other arguments are those of
        `reason_codes`.
        """
        reasons = ReasonOptions.of(top_k, **options)
        self._write(path, lambda batch: reasons_to_write(batch, reasons), reasons.keep, reasons.target)

    def values_to_parquet(self, path: str | os.PathLike, target: Hashable | None = None) -> None:
        """Write one class's Shapley values as Parquet, whole or not at all: id, worth, and shapley_<feature> for each.

        Args:
            path: A file whose name ends in .parquet, or else a new or empty folder.
            target: The class. The default is the "yes" of two classes, or else the first.
        """
        position = self._engine.target.class_position(target)

        def tabulate(batch: Explanation) -> pd.DataFrame:
            values = batch.values[:, :, position]
            columns = {f"{VALUES_PREFIX}{name}": values[:, j] for j, name in enumerate(self.feature_names)}
            return pd.DataFrame({"id": explained_of(batch).ids, "worth": batch.worth[:, position], **columns})

        self._write(path, lambda batch: [tabulate(batch)])


class NewBatches(BatchedExplanation):
    """The explanation of new rows in batches. Any check of the feed is made at once, in a read of its own."""

    def __init__(
        self, table: ScannedTable, fitted: RowExplainer, options: ExplainerOptions, id_col: IdChoice, check_feed: bool
    ) -> None:
        engine = fitted.fit.engine
        super().__init__(engine, table.origin, ColumnMapping.of(Table(table), engine, id_col).id)
        self._table = table
        self._names = columns_to_explain(Table(table), engine, id_col)
        # A later change to the explainer's wording must not reach these rows.
        self._fitted = RowExplainer(replace(fitted.fit, fitted_rows=None), fitted.backend_used)
        self._options = replace(options, verbose=False)
        self._id_col = id_col
        self._checks_feed = check_feed
        if check_feed:
            with closing(table.batches(self._names, in_order=False)) as batches:
                self._fitted.check_feed(batches, options.hardware)

    def _batches(self, keep: Sequence[Hashable], target: Hashable | None = None) -> Explanations:
        found = {name: find_column_loosely(name, self._table.names) for name in (*keep, target) if name is not None}
        Table(self._table).check_columns([name for name in keep if found.get(name) is None], "kept")
        names = [*self._names, *(name for name in found.values() if name is not None)]
        with closing(self._table.batches(names, in_order=self._id_name is None)) as batches:
            for batch in batches:
                yield self._fitted.explain_in_memory(batch, self._options, self._id_col, check_feed=False)

    def _load(self) -> ExplainedRows:
        rows = self._table.collect(self._names)
        return explained_of(
            self._fitted.explain_in_memory(rows, self._options, self._id_col, check_feed=self._checks_feed)
        )


class _FittedBatches(BatchedExplanation):
    def __init__(self, fitted: "BatchedRowExplainer", hardware: Hardware) -> None:
        super().__init__(fitted.fit.engine, fitted.origin, fitted.fit.engine.id_name)
        self._rows = fitted.fit.require_fitted_rows().explained
        self._hardware = hardware

    def _batches(self, keep: Sequence[Hashable], target: Hashable | None = None) -> Explanations:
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

    origin: Origin = field(kw_only=True)

    def _in_memory(self, hardware: Hardware) -> ExplainedRows:
        return super()._in_memory(hardware) or explained_of(self.explain_fitted(hardware))

    def explain_fitted(self, hardware: Hardware) -> BatchedExplanation:
        return _FittedBatches(self, hardware)
