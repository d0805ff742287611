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
    """The files of a Parquet folder, a pattern, or a single file."""
    if Path(path).is_file():
        return [str(path)]
    if not Path(path).is_dir():
        return sorted(glob(str(path), recursive=True))
    return sorted(str(file) for file in Path(path).rglob("*") if file.is_file() and not _is_hidden(file, path))


def unreadable(file: str, cause: Exception) -> ValueError:
    """Return the error for one of a folder's files."""
    remedy = "A folder or pattern must hold only whole Parquet files of one table."
    return ValueError(f"Cannot read {file} ({str(cause).strip()}). {remedy}")


def _columns_if_whole(file: str, error: Exception) -> list[str]:
    try:
        opened = pyarrow.parquet.ParquetFile(file)
        for _ in opened.iter_batches():
            pass
    except (OSError, pyarrow.ArrowException) as cause:
        raise unreadable(file, cause) from error
    return opened.schema_arrow.names


def _name_unreadable(paths: Sequence[str | Path], error: Exception) -> None:
    """Raise a ValueError that names the first of these Parquet paths' files that is unreadable or lacks a column."""
    first_columns: list[str] = []
    for path in paths:
        for file in parquet_files(path):
            columns = _columns_if_whole(file, error)
            first_columns = first_columns or columns
            lacking = [name for name in first_columns if name not in columns]
            if lacking:
                raise ValueError(f"{file} lacks the columns {lacking}, which the first file has. Add them.") from error


@contextmanager
def naming_files(df: DaskFrame) -> Iterator[None]:
    """Arrow's errors often lack the file's name, so after one, look for the file among the frame's."""
    try:
        yield
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        for step in df.expr.walk():
            if "path" in step._parameters:
                paths = step.operand("path")
                _name_unreadable(paths if isinstance(paths, list) else [paths], error)
        raise
