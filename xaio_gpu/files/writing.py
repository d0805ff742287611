"""Writes files and folders of tables, whole or not at all."""

import base64
import csv
import fnmatch
import glob
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ..backends.text_joining import TEXT
from ..tables.arrow import decoded_type
from ..tables.row_positions import with_printable_times
from .staging import hidden_folder

FORMATS = ("csv", "parquet")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_CSV_OPTIONS = {"index": False, "quoting": csv.QUOTE_NONNUMERIC}
MIN_DICTIONARY_BYTES = 2**19  # Parquet's writer spells out the rest of a column's chunk once its dictionary is full.


def _would_be_read(path: Path, pattern: str) -> bool:
    """Return whether a pattern matches a path or one of its folders. Both are absolute."""
    if "**" in pattern:
        return fnmatch.fnmatch(str(path), pattern.replace(f"**{os.sep}", "*"))
    return any(part.match(pattern) for part in (path, *path.parents))


def check_not_input(path: Path, sources: Iterable[Path], option: str) -> None:
    """Raise ValueError if writing there would replace or join the input: a file, a folder of files, or a pattern."""
    for source in sources:
        if source.exists():
            clash = path.resolve().is_relative_to(source.resolve()) or (path.exists() and path.samefile(source))
        else:
            matched = (Path(file).resolve() for file in glob.iglob(str(source), recursive=True))
            clash = path.resolve() in matched or _would_be_read(path.absolute(), str(source.absolute()))
        if clash:
            raise ValueError(f"Writing {path} would replace the input, or add to it. Choose another {option}.")


def check_folder(folder: Path, option: str) -> Path:
    """Return the folder, or its nearest parent that exists. Raises ValueError unless that can be written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{nearest} is not a folder that can be written to. Choose another {option}.")
    return nearest


def check_destination(folder: Path, names: Iterable[str], file_format: str, source: Path) -> None:
    """Raise ValueError if the tables could not be written there, or one would replace the source."""
    check_folder(folder, "--out")
    for name in names:
        path = folder / f"{name}.{file_format}"
        check_not_input(path, [source], "--out")
        if path.is_dir():
            raise ValueError(f"Writing {path} would replace a folder. Choose another --out.")


def check_file(path: Path, sources: Iterable[Path], option: str) -> None:
    """Raise ValueError if the file could not be written, or would replace a source."""
    if not path.resolve().parent.is_dir() or (path.exists() and not path.is_file()):
        raise ValueError(f"Cannot write {path}. Give {option} a file's name in a folder that exists.")
    check_not_input(path, sources, option)


def check_files(paths: Mapping[str, Path | None], sources: Sequence[Path]) -> None:
    """Raise ValueError if an output file could not be written, would replace a source, or is named twice.

    `paths` gives each option's file, or None if the option was not given.
    """
    option_of_file: dict[Path, str] = {}
    for option, path in paths.items():
        if path:
            check_file(path, sources, option)
            other = option_of_file.setdefault(path.resolve(), option)
            if other != option:
                raise ValueError(f"{other} and {option} are both {path}. Choose two files.")


def _joined(*parts: pa.ChunkedArray | str, separator: str = "") -> pa.ChunkedArray:
    """Return each row's parts as one text. A null part counts as empty."""
    texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def _quoted(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return text as the cells of a CSV file, with an apostrophe before any that a spreadsheet would run."""
    is_formula = pc.match_substring_regex(text, _FORMULA)
    if pc.any(is_formula).as_py():
        text = pc.if_else(pc.and_not(is_formula, pc.match_substring_regex(text, _NUMBER)), _joined("'", text), text)
    return _joined('"', pc.replace_substring(text, '"', '""'), '"')


def _csv_cells(column: pd.Series) -> pa.ChunkedArray:
    """Return a column's cells in a CSV file, where all but numbers are quoted."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iu":
        return pa.chunked_array([column.to_numpy()]).cast(TEXT)
    if dtype.kind in "biufmM":
        lines = with_printable_times(column).to_csv(header=False, lineterminator="\n", **_CSV_OPTIONS)
        return pa.chunked_array([lines.splitlines()], TEXT)
    if isinstance(dtype, pd.ArrowDtype) and dtype.pyarrow_dtype == pa.dictionary(pa.int32(), TEXT):
        shared = column.array.__arrow_array__().combine_chunks()
        return _quoted(pa.chunked_array([shared.dictionary])).take(shared.indices).fill_null('""')
    if "binary" in str(dtype):
        column = column.map(repr)
    return _quoted(column.astype("string[pyarrow]").array.__arrow_array__().cast(TEXT))


def _write_csv(path: Path, chunks: Iterable[pd.DataFrame]) -> None:
    with path.open("wb") as file:
        for number, chunk in enumerate(chunks):
            if number == 0:
                file.write(chunk.head(0).to_csv(**_CSV_OPTIONS).encode())
            *cells, last = (_csv_cells(column) for _, column in chunk.items())
            for lines in _joined(*cells, _joined(last, os.linesep), separator=",").chunks:
                _, bounds, text = lines.buffers()
                start, stop = np.frombuffer(bounds, np.int64)[[lines.offset, lines.offset + len(lines)]]
                file.write(text[start:stop])


def _as_arrow(chunk: pd.DataFrame) -> pa.Table:
    """Return a chunk as an Arrow table. A column of mixed types, as a workbook may have, becomes text."""
    mixed = [name for name in chunk if chunk[name].dtype == object and "mixed" in pd.api.types.infer_dtype(chunk[name])]
    return pa.Table.from_pandas(chunk.astype(dict.fromkeys(mixed, "string[pyarrow]")), preserve_index=False)


def _as_read_back(field: pa.Field) -> pa.Field:
    """Return a field with the type that a reader is to get: plain values for a dictionary, and one type of text.

    A dictionary is still written as it is, since that is quick.
    """
    kind = decoded_type(field.type)
    return field.with_type(pa.string() if kind == TEXT else kind)


def _is_typed_on_reading(column: pd.Series) -> bool:
    """Return whether pandas is to choose the column's dtype when it reads the file.

    Text then reads alike with and without a dictionary. And pandas cannot parse its own name for a type such as a list.
    """
    return isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "OU"


def _write_parquet(path: Path, chunks: Iterable[pd.DataFrame]) -> None:
    chunks = iter(chunks)
    head = next(chunks)
    first = _as_arrow(head)
    plain = [field.name for field in first.schema if not pa.types.is_dictionary(field.type)]
    typed = [name for name in plain if not _is_typed_on_reading(head[name])]
    stored = pa.schema(map(_as_read_back, first.schema), _as_arrow(head[typed][:1]).schema.metadata)
    shared_bytes = sum(column.nbytes for column in first.columns if pa.types.is_dictionary(column.type))
    dictionary_bytes = min(max(MIN_DICTIONARY_BYTES, 2 * shared_bytes), 2**30)
    options = {"store_schema": False, "write_statistics": plain, "dictionary_pagesize_limit": dictionary_bytes}
    with pyarrow.parquet.ParquetWriter(path, first.schema, **options) as writer:
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(stored.serialize())})
        for table in itertools.chain([first], map(_as_arrow, chunks)):
            writer.write_table(table.cast(first.schema))


_WRITERS = {"csv": _write_csv, "parquet": _write_parquet}


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to. If the block succeeds, the file is flushed to disk and replaces `path`."""
    path = path.resolve()  # A link's target is replaced, not the link.
    check_file(path, [], "this call")
    with hidden_folder(path.parent, path) as hidden:
        staged = hidden / path.name
        yield staged
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, staged)
        staged.replace(path)


def write_chunks(path: Path, chunks: Iterable[pd.DataFrame]) -> None:
    """Write one table, chunk by chunk, in the format that the file's extension names."""
    with atomic_file(path) as staged:
        file_format = path.suffix.lower().removeprefix(".")
        _WRITERS[file_format](staged, chunks)


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder to write to. If the block succeeds, its files move into `folder`."""
    with hidden_folder(check_folder(folder, "folder"), folder) as staged:
        yield staged
        if folder.exists():
            for path in staged.iterdir():
                path.replace(folder / path.name)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)


def write_tables(folder: Path, tables: Iterable[tuple[str, pd.DataFrame]], file_format: str) -> None:
    """Write each named table to a file in `folder`, or none of them if one fails."""
    with atomic_folder(folder) as staged:
        for name, table in tables:
            _WRITERS[file_format](staged / f"{name}.{file_format}", [table])
