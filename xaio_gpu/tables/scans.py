"""The kinds of table that are read in batches, from where they live. This is the place to add one.

Write a subclass of `Scan`, and add it to `_SCANS`. Then name the kind in docs/batches.md.
"""

import copy
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pyarrow as pa

from .frames import AnyTable

Pieces = Generator[pa.Table | pa.RecordBatch, None, None]

PARQUET_BUFFER_BYTES = 2**20  # Without a buffer, Arrow reads a whole row group's column at once.


class Scan(ABC):
    """A way to read some columns of a table from its start, as often as need be."""

    kind: str  # what messages call the table
    empty: AnyTable  # its columns, without rows
    paths: tuple[Path, ...] = ()  # where it is stored, as far as that is known

    @property
    def schema(self) -> pa.Schema:
        """The Arrow types of the columns that can be read."""
        return self.empty.schema

    @abstractmethod
    def read(self, names: list[str], rows: int) -> Pieces:
        """Yield these columns, in this order, in pieces of about so many rows. Closing the generator ends the read."""


class _ParquetScan(Scan):
    def __init__(self, path: str | os.PathLike) -> None:
        from .parquet_table import list_files

        if "://" in str(path):
            raise ValueError(
                f"{path} is an address, and only files on this machine are opened by name. Open it with "
                "pyarrow.dataset, DuckDB or Polars, and pass the result."
            )
        path = Path(path).expanduser().absolute()
        if path.is_file() and not _starts_as_parquet(path):
            raise ValueError(
                f"{path} is not a Parquet file. Read it with the command xaio-gpu, or pass the result of "
                "pandas.read_csv, polars.scan_csv, duckdb.read_csv or the like."
            )
        self.kind = f"Parquet table {path}"
        self.paths = (path,)
        self._files, schema = list_files(path)
        self.empty = schema.empty_table()

    def read(self, names: list[str], rows: int) -> Pieces:
        from pyarrow.parquet import ParquetFile

        from .parquet_table import in_schema, naming_file, with_range_index

        wanted = self.empty.select(names).schema
        for path, keys in self._files.items():
            with naming_file(path), ParquetFile(path, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False) as file:
                stored = [name for name in names if name in file.schema_arrow.names]
                first_row = 0
                for batch in file.iter_batches(rows, columns=stored):
                    yield in_schema(with_range_index(pa.table(batch), file.schema_arrow, first_row), wanted, path, keys)
                    first_row += len(batch)


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


class _DatasetScan(Scan):
    kind = "Arrow dataset"

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.empty = dataset.schema.empty_table()
        self.paths = tuple(map(Path, getattr(dataset, "files", ())))

    def read(self, names: list[str], rows: int) -> Pieces:
        import pyarrow.dataset

        options = {}
        if isinstance(getattr(self._dataset, "format", None), pyarrow.dataset.ParquetFileFormat):
            options["fragment_scan_options"] = self._parquet_options()
        columns = {name: pyarrow.dataset.field(name) for name in names}  # A plain name with a dot would be a path.
        # With threads, Arrow reads ahead without limit while the batches are worked on.
        scanner = self._dataset.scanner(
            columns=columns, batch_size=rows, batch_readahead=0, fragment_readahead=0, use_threads=False, **options
        )
        with scanner.to_reader() as reader:
            yield from reader

    def _parquet_options(self) -> Any:
        """Return the dataset's own options for Parquet, but such that no file is held in memory whole."""
        options = copy.copy(self._dataset.format.default_fragment_scan_options)
        options.pre_buffer = False
        options.use_buffered_stream = True
        options.buffer_size = PARQUET_BUFFER_BYTES
        return options


def _has_arrow_type(dtype: Any) -> bool:
    """Return whether Arrow has a type of Polars, and all the types that are nested in it."""
    nested = [dtype.inner] if hasattr(dtype, "inner") else [field.dtype for field in getattr(dtype, "fields", ())]
    return str(dtype) not in ("Object", "Int128", "UInt128") and all(map(_has_arrow_type, nested))


class _PolarsScan(Scan):
    kind = "Polars LazyFrame"

    def __init__(self, frame: Any) -> None:
        import polars

        if not hasattr(frame, "collect_batches"):
            raise TypeError("Reading a LazyFrame in batches needs Polars 1.34 or later. Upgrade it, or call collect().")
        self._frame = frame
        self.empty = polars.DataFrame(schema=frame.collect_schema())

    @property
    def schema(self) -> pa.Schema:
        readable = [column for column in self.empty if _has_arrow_type(column.dtype)]
        return pa.schema({column.name: column.to_arrow().type for column in readable})

    def read(self, names: list[str], rows: int) -> Pieces:
        import polars

        for name in names:
            if not _has_arrow_type(dtype := self.empty.schema[name]):
                raise TypeError(
                    f"Column {name!r} is of the type {dtype}, which Arrow lacks. Cast it, or call collect()."
                )
        # Polars would take a name such as "*" for a pattern.
        chosen = self._frame.select(polars.nth([self.empty.columns.index(name) for name in names]))
        for frame in chosen.collect_batches(chunk_size=rows):
            yield frame.to_arrow()


class _DuckDBScan(Scan):
    kind = "DuckDB relation"

    def __init__(self, relation: Any) -> None:
        # SQL ignores the case of names, and a join's may repeat. DuckDB makes them distinct in a query of a query.
        self._relation = relation.project("*").project("*")
        self._sql_names = dict(zip(relation.columns, self._relation.columns, strict=True))
        self.empty = self._open(self._relation.limit(0), 1).read_all().rename_columns(relation.columns)

    @staticmethod
    def _open(relation: Any, rows: int) -> pa.RecordBatchReader:
        return (getattr(relation, "to_arrow_reader", None) or relation.fetch_arrow_reader)(rows)  # renamed in 1.5

    def __getstate__(self) -> dict[str, object]:
        """Return a state without the relation, which belongs to a connection of this process."""
        return {**vars(self), "_relation": None}

    def read(self, names: list[str], rows: int) -> Pieces:
        if self._relation is None:
            raise ValueError(
                "These rows are in a DuckDB relation, which a pickle or a deep copy does not hold. Pass the relation "
                "again, as in explain(relation)."
            )
        quoted = ", ".join('"{}"'.format(self._sql_names[name].replace('"', '""')) for name in names)
        with self._open(self._relation.project(quoted), rows) as reader:
            yield from reader


_SCANS: dict[tuple[str, str], Callable[[Any], Scan]] = {
    ("pyarrow.dataset", "Dataset"): _DatasetScan,
    ("polars", "LazyFrame"): _PolarsScan,
    ("duckdb", "DuckDBPyRelation"): _DuckDBScan,
}


def scan_of(data: object) -> Scan | None:
    """Return the scan of a table that is read in batches, or None for any other object."""
    if isinstance(data, str | os.PathLike):
        return _ParquetScan(data)
    for (module, name), scan in _SCANS.items():
        # An object of a library that has not been imported cannot exist.
        if isinstance(data, getattr(sys.modules.get(module), name, ())):
            return scan(data)
    return None
