"""Reads Parquet with each value in its own type: a file into memory, or a folder as a Dask DataFrame."""

import itertools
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
from ..tables.dask_frames import DaskFrame
from ..tables.parquet_table import Keys, in_schema, index_name, list_files, naming_file, with_range_index

PARTITION_BYTES = 2**28  # the uncompressed size at which a file is split into several Dask partitions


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
            frame = _as_frame(with_range_index(pa.table(chunk), file.schema_arrow, first_row))
            frame.index += first_row
            yield frame, all_rows, index_name(file.schema_arrow)
            first_row += len(chunk)


class _RowGroups(NamedTuple):
    """The row groups of one of a folder's files that make up one Dask partition."""

    file: str
    groups: list[int]
    first_row: int  # in the file
    rows_before: int  # in the earlier files
    keys: Keys


def _read_partition(partition: _RowGroups, schema: pa.Schema, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return one partition in the folder's common schema, indexed by its rows' positions among all files."""
    wanted = schema if columns is None else pa.schema(map(schema.field, columns))
    with naming_file(partition.file), pyarrow.parquet.ParquetFile(partition.file) as file:
        stored = [name for name in wanted.names if name in file.schema_arrow.names]
        table = file.read_row_groups(partition.groups, stored)
        table = with_range_index(table, file.schema_arrow, partition.first_row)
        frame = _as_frame(in_schema(table, wanted, partition.file, partition.keys))
    frame.index += partition.rows_before + partition.first_row
    return frame


def read_folder(path: Path) -> tuple[DaskFrame, str | None]:
    """Return a folder's or a pattern's files as a Dask DataFrame with numbered rows, and their index's name."""
    frames = import_optional("dask.dataframe", "dask")
    files, schema = list_files(path)
    partitions = []
    rows_before = 0
    for file, file_keys in files.items():
        metadata = pyarrow.parquet.read_metadata(file)
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        first_rows = [0, *itertools.accumulate(group.num_rows for group in groups)]
        partition_of_group = np.cumsum([group.total_byte_size for group in groups]) // PARTITION_BYTES
        for group_numbers in np.split(np.arange(len(groups)), np.flatnonzero(np.diff(partition_of_group)) + 1):
            first_row = first_rows[group_numbers[0]] if groups else 0
            partitions.append(_RowGroups(file, group_numbers.tolist(), first_row, rows_before, file_keys))
        rows_before += metadata.num_rows
    meta = _as_frame(schema.empty_table())
    df = frames.from_map(_read_partition, partitions, schema=schema, meta=meta, enforce_metadata=False)
    return df, index_name(metadata.schema.to_arrow_schema())
