"""Reads a CSV, TSV, Parquet or Excel file, whole or in parts."""

import csv
import itertools
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pandas.io.common import get_handle

from ..prepare.labels import name_key
from ..prepare.shapes import TEXT
from ..sources.table import nearest_name
from .delimited import Splitter
from .ending import WHOLE
from .layout import HEAD_LINES, Edges, data_rows, find_header, without_nameless_blanks
from .parts import joined, one_ahead

SEPARATORS = ",;\t|"
CELLS_AT_A_TIME = 3 * 2**20
FEWEST_ROWS_AT_A_TIME = 10_000
EXCEL = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_CELLS_AS_TEXT = {"header": None, "dtype": str, "na_filter": False}
_DAMAGED = (csv.Error, EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error, pa.ArrowException)

Purpose = Literal["fit", "list", "feed"]
"""Of a list or a feed, no row is taken for a title, a note or a total by its looks. A feed's end is checked."""


@dataclass
class Sheet:
    """A file's table, or some of its rows. Unless the file has types of its own, every cell is still text."""

    columns: pd.DataFrame
    separator: str | None = None  # of a text file
    typed: bool = False

    def matches(self, name: str) -> list[str]:
        """The columns of that name, or else those that differ from it just in spaces and letter case."""
        names = list(self.columns.columns)
        exact = [column for column in names if column == name]
        return exact or [column for column in names if name_key(column) == name_key(name)]

    def find(self, name: str) -> str:
        """The one column that matches."""
        found = self.matches(name)
        if not found:
            names = list(self.columns.columns)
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

    def read_whole(self, known: str, notes: list[str]) -> Sheet:
        """The table that has a column named `known`, with its text `packed`."""
        sheets = self.read(known, notes)
        first = next(sheets)
        if first.typed:
            return first
        columns = joined(sheet.columns for sheet in itertools.chain([first], sheets))
        return replace(first, columns=without_nameless_blanks(columns))

    def read(self, known: str, notes: list[str], rows: int | None = None, purpose: Purpose = "fit") -> Iterator[Sheet]:
        """That table, in one part or more: of up to about `rows` each or, by default, as suits the file.

        Raises ValueError, with the option that helps, or OSError. What was skipped is added to `notes`.
        """
        path = self.path
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a regular file. Save the table to one.")
        try:
            if path.suffix.lower() in (".parquet", ".pq"):
                yield from self._parquet(rows)
            elif path.suffix.lower() in EXCEL:
                yield from _sheets([self._excel(known)], known, None, purpose, notes)
            else:
                yield from self._text(known, rows, purpose, notes)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {self.encoding} text: {error}. Pass its encoding, such as --encoding latin-1 or utf-16."
            ) from error
        except ImportError as error:
            raise ValueError(f"Cannot read {path}: {error}") from error
        except _DAMAGED as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> ValueError:
        return ValueError(f"Cannot read {self.path} ({error}). Check that it is whole, and that its ending fits.")

    def _parquet(self, rows: int | None) -> Iterator[Sheet]:
        with pyarrow.parquet.ParquetFile(self.path) as file:
            parts = file.iter_batches(rows) if rows and file.metadata.num_rows else [file.read()]
            for part in parts:
                yield Sheet(part.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True), typed=True)

    def _excel(self, known: str) -> pd.DataFrame:
        from python_calamine import CalamineError

        try:
            with pd.ExcelFile(self.path, engine="calamine") as book:
                grid = pd.read_excel(book, self._choose_sheet(book, known), **_CELLS_AS_TEXT)
        except CalamineError as error:
            raise self._damaged(error) from error
        if grid.empty:
            raise ValueError(f"{self.path} is empty.")
        return grid.fillna("").astype(TEXT)

    def _choose_sheet(self, book: pd.ExcelFile, known: str) -> str:
        """The sheet that the user named, or the one with the known column, or else the longest."""
        if self.sheet is not None and self.sheet not in book.sheet_names:
            raise ValueError(f"There is no sheet {self.sheet!r}. The sheets are {book.sheet_names}.")
        names = book.sheet_names if self.sheet is None else [self.sheet]
        heads = {}
        for name in names:
            head = pd.read_excel(book, name, nrows=HEAD_LINES, **_CELLS_AS_TEXT)
            heads[name] = head.to_numpy().tolist()
        fitting = [name for name in names if find_header(heads[name], known).has_known_name]
        if len(fitting) > 1:
            raise ValueError(f"The sheets {fitting} all have a column {known!r}. Choose one with --sheet.")
        return fitting[0] if fitting else max(names, key=lambda name: len(heads[name]))

    def _text(self, known: str, rows: int | None, purpose: Purpose, notes: list[str]) -> Iterator[Sheet]:
        separator, head = _split_cells(self._first_lines(), self.separator or SEPARATORS, known)
        if not any(head):
            raise ValueError(f"{self.path} is empty.")
        most_rows = max(FEWEST_ROWS_AT_A_TIME, CELLS_AT_A_TIME // max(map(len, head)))
        with get_handle(self.path, "rb", compression="infer", is_text=False) as file:
            splitter = Splitter(file.handle, self.encoding, separator, head)
            with closing(one_ahead(splitter.grids(min(rows or most_rows, most_rows)))) as grids:
                yield from _sheets(grids, known, splitter, purpose, notes)

    def _first_lines(self) -> list[str]:
        with get_handle(self.path, "r", encoding=self.encoding, compression="infer") as file:
            lines = [line.removeprefix("\ufeff") for line in itertools.islice(file.handle, HEAD_LINES)]
        if "\0" in "".join(lines[:2]):
            raise UnicodeError("it holds zero bytes, as UTF-16 text and files that are not text do")
        return lines


def _split_cells(lines: list[str], separators: str, known: str) -> tuple[str, list[list[str]]]:
    """The separator that makes a header with the known name, or else the fullest header; and the lines' cells."""
    cells = {
        separator: list(csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "))
        for separator in separators
    }

    def header_quality(separator: str) -> tuple[bool, int]:
        header = find_header(cells[separator], known)
        return header.has_known_name, header.filled_cells

    best = max(cells, key=header_quality)
    return best, cells[best]


def _take_header(grid: pd.DataFrame, known: str, notes: list[str]) -> tuple[list[str], pd.DataFrame]:
    """The names in the header, and the rows below it."""
    place = find_header(grid.head(HEAD_LINES).to_numpy().tolist(), known).place
    names = [" ".join(cell.split()) for cell in grid.iloc[place]]
    if place > 0:
        notes.append(f"The header is on row {place + 1}; the rows above it are skipped.")
    return names, grid.iloc[place + 1 :]


def _sheets(
    grids: Iterable[pd.DataFrame], known: str, splitter: Splitter | None, purpose: Purpose, notes: list[str]
) -> Iterator[Sheet]:
    """Name the columns by the header in the first grid, and keep the rows that are data."""
    names: list[str] = []
    for grid, following in itertools.pairwise(itertools.chain(grids, [None])):
        assert grid is not None
        edges = Edges(starts=not names, ends=following is None)
        body = grid
        if edges.starts:
            names, body = _take_header(body, known, notes)
        if splitter:
            splitter.check_quotes(body, names)
        ending = (splitter.ending if splitter else WHOLE) if purpose == "feed" and edges.ends else None
        columns = data_rows(body, names, edges if purpose == "fit" else None, ending, notes)
        yield Sheet(columns, splitter.separator if splitter else None)
