"""Writes tables to a folder, whole or not at all."""

import csv
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

FORMATS = ("csv", "parquet")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"[+-]?\d+(\.\d+)?"


def check_destination(folder: Path, names: Iterable[str], file_format: str, source: Path) -> None:
    """Raise ValueError if the tables could not be written there, or one would replace the source."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{nearest} is not a folder that can be written to. Choose another --out.")
    for path in (folder / f"{name}.{file_format}" for name in names):
        if path.is_dir() or (path.exists() and path.samefile(source)):
            raise ValueError(
                f"Writing {path} would replace {'a folder' if path.is_dir() else 'the input'}. Choose another --out."
            )


def _as_text(column: pd.Series) -> pd.Series:
    """An apostrophe in front keeps a spreadsheet from running text as a formula."""
    if column.dtype.kind in "biufmM":
        return column
    text = column.astype("string[pyarrow]")
    risky = (text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER)).fillna(False)
    return text.mask(risky, "'" + text)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A hidden path to write to. If the block ends well, the file is flushed to disk and takes the place of `path`."""
    path = path.resolve()  # A link's target is replaced, not the link.
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise ValueError(f"Cannot write {path}: give a file's name in a folder that exists.")
    with tempfile.TemporaryDirectory(prefix=".xaio-gpu-", dir=path.parent) as hidden:
        staged = Path(hidden) / path.name
        yield staged
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, staged)
        staged.replace(path)


def write_tables(folder: Path, tables: Iterable[tuple[str, pd.DataFrame]], file_format: str) -> None:
    """Write every table to a hidden folder first, and move them into place only when all are complete."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=".xaio-gpu-", dir=nearest) as hidden:
        staged = Path(hidden) / "tables"
        staged.mkdir()
        for name, table in tables:
            if file_format == "parquet":
                table.to_parquet(staged / f"{name}.parquet", index=False)
            else:
                safe = pd.DataFrame({column: _as_text(table[column]) for column in table})
                safe.to_csv(staged / f"{name}.csv", index=False, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8")
        if folder.exists():
            for path in staged.iterdir():
                path.replace(folder / path.name)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)
