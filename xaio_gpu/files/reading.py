"""Reads a CSV, TSV, Parquet or Excel file, whole or in parts."""

import csv
import itertools
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pandas.io.common import get_handle

from ..prepare.table import nearest_name
from .layout import HEAD_LINES, data_rows, find_header, name_key

SEPARATORS = ",;\t|"
EXCEL = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_DAMAGED = (csv.Error, EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


@dataclass
class Sheet:
    """A file's table, or some of its rows. Unless the file has types of its own, every cell is still text."""

    columns: pd.DataFrame
    separator: str | None = None  # of a text file
    typed: bool = False

    def matches(self, name: str) -> list[str]:
        """The columns of that name, or else those that differ from it just in spaces and letter case."""
        names = list(self.columns.columns)
        return [known for known in names if known == name] or [n for n in names if name_key(n) == name_key(name)]

    def find(self, name: str) -> str:
        """The one column that matches."""
        found, names = self.matches(name), list(self.columns.columns)
        if not found:
            hint = "Only one column was found: pass --separator." if len(names) == 1 else nearest_name(name, names)
            raise ValueError(f"There is no column {name!r}. {hint}")
        if len(found) > 1:
            raise ValueError(f"The file has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]


@dataclass(frozen=True)
class Source:
    """A file, and what the user said about it."""

    path: Path
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None

    def read(self, known: str, notes: list[str], rows: int | None = None, every_row: bool = False) -> Iterator[Sheet]:
        """The table that has a column named `known`, whole or about `rows` at a time; at least one part.

        With `every_row`, no row is taken for a title, a note or a total, however odd it looks.
        Raises ValueError, with the option that helps, or OSError. What was skipped is added to `notes`.
        """
        from python_calamine import CalamineError

        path = self.path
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a regular file. Save the table to one.")
        try:
            if path.suffix.lower() in (".parquet", ".pq"):
                yield from self._parquet(rows)
            elif path.suffix.lower() in EXCEL:
                yield from _sheets([self._excel(known)], known, None, every_row, notes)
            else:
                yield from self._text(known, rows, every_row, notes)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {self.encoding} text: {error}. Pass its encoding, such as --encoding latin-1 or utf-16."
            ) from error
        except pd.errors.ParserError as error:
            raise ValueError(f"Cannot read {path}: {error} Check its quotes there, or pass --separator.") from error
        except ImportError as error:
            raise ValueError(f"Cannot read {path}: {error}") from error
        except (*_DAMAGED, CalamineError) as error:
            raise ValueError(
                f"Cannot read {path} ({error}). Check that it is whole, and that its ending fits."
            ) from error

    def _parquet(self, rows: int | None) -> Iterator[Sheet]:
        with pyarrow.parquet.ParquetFile(self.path) as file:
            for part in file.iter_batches(rows) if rows and file.metadata.num_rows else [file.read()]:
                yield Sheet(part.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True), typed=True)

    def _excel(self, known: str) -> pd.DataFrame:
        with pd.ExcelFile(self.path, engine="calamine") as book:
            options = {"header": None, "dtype": str, "na_filter": False}
            if self.sheet is not None and self.sheet not in book.sheet_names:
                raise ValueError(f"There is no sheet {self.sheet!r}. The sheets are {book.sheet_names}.")
            names = book.sheet_names if self.sheet is None else [self.sheet]
            heads = {name: pd.read_excel(book, name, nrows=HEAD_LINES, **options).to_numpy().tolist() for name in names}
            fitting = [name for name in names if find_header(heads[name], known)[0]]
            if len(fitting) > 1:
                raise ValueError(f"The sheets {fitting} all have a column {known!r}. Choose one with --sheet.")
            grid = pd.read_excel(book, fitting[0] if fitting else max(names, key=lambda n: len(heads[n])), **options)
        if grid.empty:
            raise ValueError(f"{self.path} is empty.")
        return grid

    def _text(self, known: str, rows: int | None, every_row: bool, notes: list[str]) -> Iterator[Sheet]:
        with get_handle(self.path, "r", encoding=self.encoding, compression="infer") as file:
            head = [line.removeprefix("\ufeff") for line in itertools.islice(file.handle, HEAD_LINES)]
        if "\0" in "".join(head):
            raise UnicodeError("it holds zero bytes, as UTF-16 text and files that are not text do")
        # The separator is the one that makes a header with the known name.
        readings = {mark: list(csv.reader(head, delimiter=mark)) for mark in self.separator or SEPARATORS}
        separator = max(readings, key=lambda mark: find_header(readings[mark], known)[:2])
        if not any(readings[separator]):
            raise ValueError(f"{self.path} is empty.")
        width = max(map(len, readings[separator])) + 1  # One more, for a separator at the end of a later line.
        with pd.read_csv(
            self.path, sep=separator, encoding=self.encoding, header=None, names=range(width), dtype=str,
            na_filter=False, skip_blank_lines=False, skipinitialspace=separator != " ", chunksize=rows or 2**31,
        ) as grids:  # fmt: skip
            yield from _sheets(grids, known, separator, every_row, notes)


def _check_quotes(body: pd.DataFrame, names: list[str], separator: str) -> None:
    """A stray quote makes one cell of all the lines up to the next. Such a cell holds a whole row's separators."""
    others = f"[^\\n\\r{re.escape(separator)}]*"
    row = f"[\\n\\r]({others}{re.escape(separator)}){{{min(max(1, sum(map(bool, names)) - 1), 50)},}}{others}[\\n\\r]"
    for j in body:
        if (swallowed := body[j].str.contains(row.replace("(", "(?:"))).any():
            raise ValueError(
                f"A cell of row {swallowed.idxmax() + 1} starts with a quote and takes in the rows after it. "
                "Remove stray quotes, or double them inside quotes."
            )


def _sheets(
    grids: Iterable[pd.DataFrame], known: str, separator: str | None, every_row: bool, notes: list[str]
) -> Iterator[Sheet]:
    """Name the columns by the header in the first grid, and keep the rows that are data."""
    names: list[str] = []
    for grid, following in itertools.pairwise(itertools.chain(grids, [None])):
        assert grid is not None
        body, starts = grid.fillna(""), not names
        if starts:
            place = find_header(body.head(HEAD_LINES).to_numpy().tolist(), known)[2]
            names, body = [" ".join(cell.split()) for cell in body.iloc[place]], body.iloc[place + 1 :]
            notes += [f"The header is on row {place + 1}; the rows above it are skipped."] * (place > 0)
        if separator:
            _check_quotes(body, names, separator)
        yield Sheet(data_rows(body, names, None if every_row else (starts, following is None), notes), separator)
