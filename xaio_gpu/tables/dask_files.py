"""The files behind a Dask DataFrame, so that an error can name the one at fault."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import pyarrow.parquet

from .dask_frames import DaskFrame


def _is_hidden(file: Path, folder: str | Path) -> bool:
    return any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)


def parquet_files(path: str | Path) -> list[str]:
    """Return the sorted files of a Parquet folder, a glob pattern or a single file.

    In a folder, files and subfolders whose names start with "_" or "." are left out.
    """
    if Path(path).is_file():
        return [str(path)]
    if not Path(path).is_dir():
        matches = [Path(match) for match in glob(str(path), recursive=True)]
        return sorted({file for match in matches if match.is_file() or match.is_dir() for file in parquet_files(match)})
    return sorted(str(file) for file in Path(path).rglob("*") if file.is_file() and not _is_hidden(file, path))


def unreadable_file_error(file: str, cause: Exception) -> ValueError:
    """Return the error for a file in a Parquet folder or pattern that cannot be read."""
    remedy = "A folder or pattern must hold only whole Parquet files of one table."
    if isinstance(cause, FileNotFoundError):
        remedy = "A table that is not held in memory is read again, so keep its files while it is in use."
    return ValueError(f"Cannot read {file} ({str(cause).strip()}). {remedy}")


def _read_column_names(file: str, error: Exception) -> list[str]:
    """Read a whole Parquet file, and return its columns' names. If it is unreadable, raise from `error`."""
    try:
        opened = pyarrow.parquet.ParquetFile(file)
        for _ in opened.iter_batches():
            pass
    except (OSError, pyarrow.ArrowException) as cause:
        raise unreadable_file_error(file, cause) from error
    return opened.schema_arrow.names


def _raise_for_bad_file(paths: Sequence[str | Path], error: Exception) -> None:
    """Raise a ValueError that names the first of these paths' files that is unreadable or lacks a column, if any."""
    first_columns: list[str] = []
    for path in paths:
        for file in parquet_files(path):
            columns = _read_column_names(file, error)
            first_columns = first_columns or columns
            missing = [name for name in first_columns if name not in columns]
            if missing:
                raise ValueError(f"{file} lacks the columns {missing}, which the first file has. Add them.") from error


@contextmanager
def naming_bad_files(df: DaskFrame) -> Iterator[None]:
    """Turn an error in reading the frame's Parquet files into one that names the file, as Arrow's often do not."""
    try:
        yield
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        for step in df.expr.walk():
            if "path" in step._parameters:
                paths = step.operand("path")
                _raise_for_bad_file(paths if isinstance(paths, list) else [paths], error)
        raise
