"""A Parquet file, folder or pattern as one table. A folder gives the rows that one file of them all would."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from .arrow import common_type
from .dask_files import parquet_files, unreadable_file_error

Keys = dict[str, str | None]
"""A file's values of the columns that its subfolders name, as key=value."""


def _by_numbers(file: str) -> list[str | int]:
    """Return a key that sorts part.2 before part.10."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"(\d+)", file))]


def _partition_keys(folder: Path, files: Sequence[str]) -> tuple[list[Keys], pa.Schema]:
    """Return each file's keys, and their types. A key is a number only if that loses nothing, so 00501 stays text."""
    paths = [Path(file).relative_to(folder) for file in files] if folder.is_dir() else [Path()] * len(files)
    names = dict.fromkeys(part.partition("=")[0] for path in paths for part in path.parent.parts if "=" in part)
    hive = pyarrow.dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    keys = [dict.fromkeys(names) | pyarrow.dataset.get_partition_keys(hive.parse(path.as_posix())) for path in paths]
    are_numbers = {
        name: all(re.fullmatch(r"0|-?[1-9]\d{0,17}", file_keys[name] or "0") for file_keys in keys) for name in names
    }
    return keys, pa.schema({name: pa.int64() if are_numbers[name] else pa.string() for name in names})


@contextmanager
def naming_file(file: str) -> Iterator[None]:
    """Turn an error in reading a file into one that names it, as Arrow's often do not."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise unreadable_file_error(file, error) from error


def in_schema(rows: pa.Table, wanted: pa.Schema, file: str, keys: Keys) -> pa.Table:
    """Return some rows of a file with just the wanted columns and types. Raise ValueError if it lacks a column."""
    for name in set(keys).intersection(wanted.names).difference(rows.column_names):
        rows = rows.append_column(name, pa.repeat(pa.scalar(keys[name], pa.string()), len(rows)))
    if lacking := [name for name in wanted.names if name not in rows.column_names]:
        raise ValueError(f"{file} lacks the columns {lacking}, which other files have. Add or exclude them.")
    return rows.select(wanted.names).cast(wanted)


def list_files(
    path: Path, columns_of: Callable[[pa.Schema], pa.Schema] = pa.schema
) -> tuple[dict[str, Keys], pa.Schema]:
    """Return the keys of each of a path's files, in the order of their rows, and a schema that holds them all.

    `columns_of` turns a file's own schema into that of the rows which are read from it.
    """
    files = sorted(parquet_files(path), key=_by_numbers)
    if not files:
        raise ValueError(f"{path} holds or matches no file. Give a Parquet file, folder or pattern on this machine.")
    keys, key_types = _partition_keys(path, files)
    schema = pa.schema([])
    for file in files:
        with naming_file(file):
            fields = columns_of(pyarrow.parquet.read_schema(file))
            common = pa.schema([field.with_type(common_type(field.type)) for field in fields])
            schema = pa.unify_schemas([schema, common], promote_options="permissive")
    key_fields = [field for field in key_types if field.name not in schema.names]
    return dict(zip(files, keys, strict=True)), pa.schema([*schema, *key_fields])
