"""Reads Parquet with each value in its own type. A folder gives the rows that one file of them all would."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from ..common.options import import_optional
from ..tables.arrow import common_type
from ..tables.dask_files import parquet_files, unreadable_file_error
from ..tables.dask_frames import DaskFrame

PARTITION_BYTES = 2**28  # the uncompressed size at which a file is split into several Dask partitions


def _saved_index(schema: pa.Schema) -> str | dict | None:
    """Return the one index that pandas saved: its column's name or, for a range, its name, start and step."""
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    return saved[0] if len(saved) == 1 else None


def index_name(schema: pa.Schema) -> str | None:
    """Return the column that pandas would make the index, if that has a name."""
    index = _saved_index(schema)
    name = index["name"] if isinstance(index, dict) else index
    return name if isinstance(name, str) and not name.startswith("__") else None


def _with_range_index(table: pa.Table, schema: pa.Schema, first_row: int) -> pa.Table:
    """Return the table with a column for a named range index, which pandas saves only in the metadata."""
    index = _saved_index(schema)
    name = index_name(schema)
    if not isinstance(index, dict) or name is None or name in schema.names:
        return table
    return table.append_column(name, pa.array(index["start"] + index["step"] * (first_row + np.arange(len(table)))))


def _as_frame(table: pa.Table) -> pd.DataFrame:
    """Return the table as a frame with Arrow's types, which keep every digit of an integer beside a null.

    An extension type, such as a period, gets its pandas type.
    """
    table = table.cast(pa.schema([field.with_type(common_type(field.type)) for field in table.schema]))
    return table.to_pandas(
        ignore_metadata=True,
        types_mapper=lambda kind: None if isinstance(kind, pa.BaseExtensionType) else pd.ArrowDtype(kind),
    )


def read_file(path: Path, rows: int | None) -> Iterator[tuple[pd.DataFrame, int, str | None]]:
    """Yield the file whole, or in chunks of `rows` rows, each with the file's row count and its index's name."""
    with pyarrow.parquet.ParquetFile(path) as file:
        first_row = 0
        all_rows = file.metadata.num_rows
        chunks = file.iter_batches(rows) if rows and all_rows else [file.read()]
        for chunk in chunks:
            frame = _as_frame(_with_range_index(pa.table(chunk), file.schema_arrow, first_row))
            frame.index += first_row
            yield frame, all_rows, index_name(file.schema_arrow)
            first_row += len(chunk)


class _RowGroups(NamedTuple):
    """The row groups of one of a folder's files that make up one Dask partition."""

    file: str
    groups: list[int]
    first_row: int  # in the file
    rows_before: int  # in the earlier files
    keys: dict[str, str]  # from subfolders named key=value


def _read_partition(partition: _RowGroups, schema: pa.Schema, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return one partition in the folder's common schema, indexed by its rows' positions among all files."""
    wanted = schema if columns is None else pa.schema(map(schema.field, columns))
    try:
        with pyarrow.parquet.ParquetFile(partition.file) as file:
            stored = [name for name in wanted.names if name in file.schema_arrow.names]
            table = file.read_row_groups(partition.groups, stored)
            table = _with_range_index(table, file.schema_arrow, partition.first_row)
        for name in set(partition.keys) - set(table.column_names):
            table = table.append_column(name, pa.repeat(pa.scalar(partition.keys[name], pa.string()), len(table)))
        if lacking := [name for name in wanted.names if name not in table.column_names]:
            raise ValueError(
                f"{partition.file} lacks the columns {lacking}, which other files have. Add or exclude them."
            )
        frame = _as_frame(table.select(wanted.names).cast(wanted))
    except (OSError, pa.ArrowException) as error:
        raise unreadable_file_error(partition.file, error) from error
    frame.index += partition.rows_before + partition.first_row
    return frame


def _partition_keys(folder: Path, files: Sequence[str]) -> tuple[list[dict[str, str]], pa.Schema]:
    """Return each file's keys, from subfolders named key=value, and their types.

    A key is a number only if that loses nothing, so 00501 stays text.
    """
    paths = [Path(file).relative_to(folder) for file in files] if folder.is_dir() else [Path()] * len(files)
    names = dict.fromkeys(part.partition("=")[0] for path in paths for part in path.parent.parts if "=" in part)
    hive = pyarrow.dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    keys = [dict.fromkeys(names) | pyarrow.dataset.get_partition_keys(hive.parse(path.as_posix())) for path in paths]
    are_numbers = {
        name: all(re.fullmatch(r"0|-?[1-9]\d{0,17}", file_keys[name] or "0") for file_keys in keys) for name in names
    }
    return keys, pa.schema({name: pa.int64() if are_numbers[name] else pa.string() for name in names})


def read_folder(path: Path) -> tuple[DaskFrame, str | None]:
    """Return a folder's or a pattern's files as a Dask DataFrame with numbered rows, and their index's name."""
    frames = import_optional("dask.dataframe", "dask")
    files = sorted(parquet_files(path), key=import_optional("dask.utils", "dask").natural_sort_key)
    if not files:
        raise ValueError(f"{path} holds or matches no file. Give a Parquet file, folder or pattern.")
    keys, key_types = _partition_keys(path, files)
    schema = pa.schema([])
    partitions = []
    rows_before = 0
    for file, file_keys in zip(files, keys, strict=True):
        try:
            metadata = pyarrow.parquet.read_metadata(file)
            file_schema = metadata.schema.to_arrow_schema()
            fields = _with_range_index(file_schema.empty_table(), file_schema, 0).schema
            common = pa.schema([field.with_type(common_type(field.type)) for field in fields])
            schema = pa.unify_schemas([schema, common], promote_options="permissive")
        except (OSError, pa.ArrowException) as error:
            raise unreadable_file_error(file, error) from error
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        first_rows = [0, *itertools.accumulate(group.num_rows for group in groups)]
        partition_of_group = np.cumsum([group.total_byte_size for group in groups]) // PARTITION_BYTES
        for group_numbers in np.split(np.arange(len(groups)), np.flatnonzero(np.diff(partition_of_group)) + 1):
            first_row = first_rows[group_numbers[0]] if groups else 0
            partitions.append(_RowGroups(file, group_numbers.tolist(), first_row, rows_before, file_keys))
        rows_before += metadata.num_rows
    schema = pa.schema([*schema, *(field for field in key_types if field.name not in schema.names)])
    meta = _as_frame(schema.empty_table())
    df = frames.from_map(_read_partition, partitions, schema=schema, meta=meta, enforce_metadata=False)
    return df, index_name(file_schema)
