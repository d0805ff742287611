"""A Parquet file, folder or pattern as one table. A folder gives the rows that one file of them all would."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from .arrow import common_type, decoded_type
from .dask_files import parquet_files, unreadable_file_error

Keys = dict[str, str | None]
"""A file's values of the columns that its subfolders name, as key=value."""


def _by_numbers(file: str) -> list[str | int]:
    """Return a key that sorts part.2 before part.10."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"(\d+)", file))]


def _partition_keys(path: Path, files: Sequence[str]) -> tuple[list[Keys], pa.Schema]:
    """Return each file's keys, and their types. A key is a number only if that loses nothing, so 00501 stays text."""
    folder = path.parent if path.is_file() else path
    while not folder.is_dir():  # a pattern
        folder = folder.parent
    paths = [Path(file).relative_to(folder) for file in files]
    names = dict.fromkeys(part.partition("=")[0] for path in paths for part in path.parent.parts if "=" in part)
    hive = pyarrow.dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    keys = [dict.fromkeys(names) | pyarrow.dataset.get_partition_keys(hive.parse(path.as_posix())) for path in paths]
    are_numbers = {
        name: all(re.fullmatch(r"0|-?[1-9]\d{0,17}", file_keys[name] or "0") for file_keys in keys) for name in names
    }
    return keys, pa.schema({name: pa.int64() if are_numbers[name] else pa.string() for name in names})


def _saved_index(schema: pa.Schema) -> str | dict | None:
    """Return the one index that pandas saved: its column's name or, for a range, its name, start and step."""
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    return saved[0] if len(saved) == 1 else None


def index_name(schema: pa.Schema) -> str | None:
    """Return the column that pandas would make the index, if that has a name."""
    index = _saved_index(schema)
    name = index["name"] if isinstance(index, dict) else index
    return name if isinstance(name, str) and not name.startswith("__") else None


def with_range_index(table: pa.Table, schema: pa.Schema, first_row: int) -> pa.Table:
    """Return the table with a column for a named range index, which pandas saves only in the metadata."""
    index = _saved_index(schema)
    name = index_name(schema)
    if not isinstance(index, dict) or name is None or name in schema.names:
        return table
    return table.append_column(name, pa.array(index["start"] + index["step"] * (first_row + np.arange(len(table)))))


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


def _holds_text(field: pa.Field) -> bool:
    kind = decoded_type(field.type)
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _common_field(one: pa.Field, other: pa.Field) -> pa.Field:
    """Return a field for the values of both. As in a CSV file, anything beside text becomes text."""
    try:
        return pa.unify_schemas([pa.schema([one]), pa.schema([other])], promote_options="permissive").field(0)
    except pa.ArrowException:
        if _holds_text(one) or _holds_text(other):
            return pa.field(one.name, pa.large_string())
        raise


def list_files(path: Path) -> tuple[dict[str, Keys], pa.Schema]:
    """Return the keys of each of a path's files, in the order of their rows, and a schema that holds them all."""
    files = sorted(parquet_files(path), key=_by_numbers)
    if not files:
        raise ValueError(f"{path} holds or matches no file. Give a Parquet file, folder or pattern on this machine.")
    keys, key_types = _partition_keys(path, files)
    fields: dict[str, pa.Field] = {}
    files_with: Counter[str] = Counter()
    for file in files:
        with naming_file(file):
            stored = pyarrow.parquet.read_schema(file)
            own = pa.unify_schemas([with_range_index(stored.empty_table(), stored, 0).schema])  # refuses repeated names
            for field in (field.with_type(common_type(field.type)) for field in own):
                known = fields.get(field.name, field)
                fields[field.name] = known if known == field else _common_field(known, field)
            files_with.update(own.names)
    # pandas saves an index without a name as a column only in those files whose rows were filtered or sorted.
    kept = [field for name, field in fields.items() if files_with[name] == len(files) or "__index_level_" not in name]
    key_fields = [field for field in key_types if field.name not in fields]
    return dict(zip(files, keys, strict=True)), pa.schema([*kept, *key_fields])
