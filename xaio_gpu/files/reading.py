"""Reads a CSV, TSV, Parquet or Excel file, whole or in parts."""

import csv
import itertools
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ..tables.table import nearest_name
from ..text.labels import name_key, stand_in_position
from . import parquet
from .body import BodyChunk, Purpose, data_rows, without_nameless_blanks
from .chunks import joined, one_ahead
from .delimited import DelimitedReader
from .dialect import encoding_of, find_dialect, has_valid_quotes, open_bytes
from .ending import WHOLE
from .header import HEAD_ROWS, Header, column_names

WORKBOOK_ENDINGS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
CELLS_AT_A_TIME = 3 * 2**20
MIN_ROWS_AT_A_TIME = 10_000
_DAMAGED = (
    csv.Error,
    EOFError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)


@dataclass
class FileTable:
    """A file's table, or some of its rows. A text file's cells are still text, and so are a workbook's texts."""

    columns: pd.DataFrame
    separator: str | None = None  # None for a workbook; Parquet's text is read as a comma-separated file's
    typed: bool = False  # whether it is Parquet, whose text is a frame's
    index: str | None = None  # the column that pandas saved as the index

    def matches(self, name: str) -> list[str]:
        """The columns of that name, or else those that differ from it just in spaces and letter case."""
        names = list(self.columns.columns)
        exact = [column for column in names if column == name]
        alike = [column for column in names if name_key(column) == name_key(name)]
        position = stand_in_position(name)
        return (
            exact
            or alike
            or [column for column in names if position is not None and stand_in_position(column) == position]
        )

    def _hint(self, name: str) -> str:
        names = list(self.columns.columns)
        if len(names) == 1:
            return "Only one column was found: pass --separator."
        if all(stand_in_position(column) is not None for column in names):
            return f"The file has no header, so its columns are {names[0]!r} to {names[-1]!r}."
        return nearest_name(name, names)

    def find(self, name: str) -> str:
        """The one column that matches."""
        found = self.matches(name)
        if not found:
            raise ValueError(f"There is no column {name!r}. {self._hint(name)}")
        if len(found) > 1:
            raise ValueError(f"The file has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]


@dataclass(frozen=True)
class InputFile:
    """A file, and what the user said about it."""

    path: Path
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    skip_first: int = 0  # rows below the header that are not data
    skip_last: int = 0

    def read_whole(self, known: str, notes: list[str]) -> FileTable:
        """The table that has a column named `known`, with its text `packed`."""
        sheets = self.read(known, notes)
        first = next(sheets)
        if first.typed or first.separator is None:
            return first
        columns = joined(sheet.columns for sheet in itertools.chain([first], sheets))
        return replace(first, columns=without_nameless_blanks(columns))

    def read(
        self, known: str, notes: list[str], rows: int | None = None, purpose: Purpose = "fit"
    ) -> Iterator[FileTable]:
        """That table, in one part or more: of up to about `rows` each or, by default, as suits the file.

        Raises ValueError, with the option that helps, or OSError. What was skipped is added to `notes`.
        """
        path = self.path
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a regular file. Save the table to one.")
        try:
            if path.suffix.lower() in (".parquet", ".pq"):
                yield from self._parquet(rows)
            elif path.suffix.lower() in WORKBOOK_ENDINGS:
                yield self._spreadsheet(known, purpose, notes)
            else:
                yield from self._text(known, rows, purpose, notes)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {self.encoding} text: {error}. Pass its encoding, such as --encoding latin-1."
            ) from error
        except ImportError as error:
            raise ValueError(f"Cannot read {path}: {error}. Install that package.") from error
        except _DAMAGED as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> ValueError:
        return ValueError(f"Cannot read {self.path} ({error}). Check that it is whole, and that its ending fits.")

    def _parquet(self, rows: int | None) -> Iterator[FileTable]:
        for frame, all_rows, index in parquet.read_file(self.path, rows):
            yield FileTable(frame.loc[self.skip_first : all_rows - self.skip_last - 1], ",", typed=True, index=index)

    def _spreadsheet(self, known: str, purpose: Purpose, notes: list[str]) -> FileTable:
        # A bare GPU image has no calamine, and only a workbook needs it.
        from python_calamine import CalamineError

        from . import spreadsheet

        try:
            header, values, texts = spreadsheet.read_table(self.path, self.sheet, known)
        except CalamineError as error:
            raise self._damaged(error) from error
        _note_start(header, header.position, notes)
        names = column_names(texts[:HEAD_ROWS].to_numpy().tolist(), header)
        body = data_rows(
            BodyChunk(_below(header, texts), WHOLE, self.skip_first, self.skip_last), names, purpose, notes
        )
        columns = {j: spreadsheet.typed_column(values[j][body.index], body.iloc[:, j]) for j in range(len(names))}
        used = without_nameless_blanks(body).columns
        table = pd.DataFrame(columns).set_axis(names, axis=1).reset_index(drop=True)
        return FileTable(table.loc[:, table.columns.isin(used) | (purpose == "feed")])

    def _text(self, known: str, rows: int | None, purpose: Purpose, notes: list[str]) -> Iterator[FileTable]:
        encoding = encoding_of(self.path, self.encoding)
        dialect = find_dialect(self.path, encoding, self.separator, known)
        if not any(dialect.head):
            raise ValueError(f"{self.path} is empty.")
        _note_start(dialect.header, dialect.first_line, notes)
        names = column_names(dialect.head, dialect.header)
        max_rows = max(MIN_ROWS_AT_A_TIME, CELLS_AT_A_TIME // max(map(len, dialect.head)))
        are_quotes_valid = cache(partial(has_valid_quotes, self.path, encoding, dialect))
        with open_bytes(self.path) as file:
            splitter = DelimitedReader(file, encoding, dialect)
            with closing(one_ahead(splitter.grids(min(rows or max_rows, max_rows)))) as grids:
                for part in self._parts(grids, dialect.header, splitter):
                    splitter.check_quotes(part.rows, names, are_quotes_valid)
                    yield FileTable(data_rows(part, names, purpose, notes).reset_index(drop=True), dialect.separator)

    def _parts(self, grids: Iterable[pd.DataFrame], header: Header, splitter: DelimitedReader) -> Iterator[BodyChunk]:
        for count, (grid, following) in enumerate(itertools.pairwise(itertools.chain(grids, [None]))):
            assert grid is not None
            part = BodyChunk(grid, None) if count else BodyChunk(_below(header, grid), None, self.skip_first)
            yield part._replace(ending=splitter.ending, skip_last=self.skip_last) if following is None else part


def _note_start(header: Header, position: int, notes: list[str]) -> None:
    if header.is_data:
        notes.append("The file has no header, so its columns are numbered.")
    if position > 0:
        start = "The table starts" if header.is_data else "The header is"
        notes.append(f"{start} on row {position + 1}; the rows above it are skipped.")


def _below(header: Header, grid: pd.DataFrame) -> pd.DataFrame:
    return grid if header.is_data else grid.iloc[1:]
