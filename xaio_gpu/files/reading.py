"""Reads a CSV, TSV, Parquet or Excel file, whole or in chunks."""

import csv
import itertools
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ..common.prefetching import prefetched
from ..tables.table import suggest_name
from ..text.labels import name_key, stand_in_position
from . import parquet
from .body import BodyChunk, Purpose, data_rows, without_nameless_blanks
from .chunks import join_chunks
from .delimited import DelimitedReader
from .dialect import encoding_of, find_dialect, has_valid_quotes, open_bytes
from .ending import COMPLETE_ENDING
from .header import HEAD_ROWS, Header, column_names

WORKBOOK_EXTENSIONS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
CELLS_PER_CHUNK = 3 * 2**20  # in one chunk of a text file
MIN_ROWS_PER_CHUNK = 10_000
_DAMAGE_ERRORS = (
    csv.Error,
    EOFError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)


@dataclass
class FileTable:
    """A file's table, or one chunk of it. A text file's cells are not yet parsed, nor are a workbook's texts."""

    frame: pd.DataFrame
    separator: str | None = None  # None for a workbook; Parquet's text is read as a comma-separated file's
    has_types: bool = False  # whether the columns have types of their own, as in Parquet, so that text is on purpose
    index_column: str | None = None  # the column that pandas saved as the index

    def matches(self, name: str) -> list[str]:
        """Return the columns with this name, or else those that differ from it only in spaces and letter case.

        Failing both, a name such as "column 3" or "Unnamed: 2" matches the nameless column at that position.
        """
        names = list(self.frame.columns)
        if exact := [column for column in names if column == name]:
            return exact
        if alike := [column for column in names if name_key(column) == name_key(name)]:
            return alike
        position = stand_in_position(name)
        if position is None:
            return []
        return [column for column in names if stand_in_position(column) == position]

    def _hint(self, name: str) -> str:
        """Return the advice that ends the message for a column that is not there."""
        names = list(self.frame.columns)
        if len(names) == 1:
            return "Only one column was found: pass --separator."
        if all(stand_in_position(column) is not None for column in names):
            return f"The file has no header, so its columns are {names[0]!r} to {names[-1]!r}."
        return suggest_name(name, names)

    def find(self, name: str) -> str:
        """Return the one column that matches a name. Raises ValueError if none or several do."""
        matches = self.matches(name)
        if not matches:
            raise ValueError(f"There is no column {name!r}. {self._hint(name)}")
        if len(matches) > 1:
            raise ValueError(f"The file has {len(matches)} columns named {name!r}. Rename all but one.")
        return matches[0]

    def find_all(self, names: list[str]) -> list[str]:
        """Return the column that matches each name. Raises ValueError as `find` does, but names all that are absent."""
        absent = [name for name in names if not self.matches(name)]
        if len(absent) > 1:
            raise ValueError(f"There is no column {', nor '.join(map(repr, absent))}. {self._hint(absent[0])}")
        return list(map(self.find, names))


@dataclass(frozen=True)
class InputFile:
    """A file to read, with the options that the user gave for its format."""

    path: Path
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    skip_first: int = 0  # rows below the header that are not data
    skip_last: int = 0

    def read_whole(self, known_column: str, notes: list[str]) -> FileTable:
        """Return the whole table that has a column named `known_column`. A text file's columns come packed."""
        chunks = self.read(known_column, notes)
        first = next(chunks)
        if first.has_types or first.separator is None:
            return first
        separator = first.separator
        frames = (chunk.frame for chunk in itertools.chain(iter([first]), chunks))
        del first  # Each chunk's text is to be freed once it is packed.
        return FileTable(without_nameless_blanks(join_chunks(frames)), separator)

    def read(
        self, known_column: str, notes: list[str], rows: int | None = None, purpose: Purpose = "fit"
    ) -> Iterator[FileTable]:
        """Yield the table that has a column named `known_column`, in one chunk or more.

        A chunk has up to about `rows` rows or, by default, as many as suit the file. What was skipped is added to
        `notes`. Raises OSError, or ValueError with the option that helps.
        """
        path = self.path
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a regular file. Save the table to one.")
        try:
            if path.suffix.lower() in (".parquet", ".pq"):
                yield from self._read_parquet(rows)
            elif path.suffix.lower() in WORKBOOK_EXTENSIONS:
                yield self._read_workbook(known_column, purpose, notes)
            else:
                yield from self._read_text(known_column, rows, purpose, notes)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {self.encoding} text: {error}. Pass its encoding, such as --encoding latin-1."
            ) from error
        except ImportError as error:
            raise ValueError(f"Cannot read {path}: {error}. Install that package.") from error
        except _DAMAGE_ERRORS as error:
            raise self._damage_error(error) from error

    def _damage_error(self, error: Exception) -> ValueError:
        return ValueError(f"Cannot read {self.path} ({error}). Check that it is complete, and has the right extension.")

    def _read_parquet(self, rows: int | None) -> Iterator[FileTable]:
        for frame, all_rows, index in parquet.read_file(self.path, rows):
            yield FileTable(
                frame.loc[self.skip_first : all_rows - self.skip_last - 1], ",", has_types=True, index_column=index
            )

    def _read_workbook(self, known_column: str, purpose: Purpose, notes: list[str]) -> FileTable:
        # A bare GPU image has no calamine, and only a workbook needs it.
        from python_calamine import CalamineError

        from . import spreadsheet

        try:
            header, values, texts = spreadsheet.read_table(self.path, self.sheet, known_column)
        except CalamineError as error:
            raise self._damage_error(error) from error
        _note_start(header, header.position, notes)
        names = column_names(texts[:HEAD_ROWS].to_numpy().tolist(), header)
        chunk = BodyChunk(_below_header(header, texts), COMPLETE_ENDING, self.skip_first, self.skip_last)
        body = data_rows(chunk, names, purpose, notes)
        columns = {j: spreadsheet.typed_column(values[j][body.index], body.iloc[:, j]) for j in range(len(names))}
        used = without_nameless_blanks(body).columns
        table = pd.DataFrame(columns).set_axis(names, axis=1).reset_index(drop=True)
        return FileTable(table if purpose == "feed" else table.loc[:, table.columns.isin(used)])

    def _read_text(
        self, known_column: str, rows: int | None, purpose: Purpose, notes: list[str]
    ) -> Iterator[FileTable]:
        encoding = encoding_of(self.path, self.encoding)
        dialect = find_dialect(self.path, encoding, self.separator, known_column)
        if not any(dialect.head):
            raise ValueError(f"{self.path} is empty.")
        _note_start(dialect.header, dialect.first_line, notes)
        names = column_names(dialect.head, dialect.header)
        max_rows = max(MIN_ROWS_PER_CHUNK, CELLS_PER_CHUNK // max(map(len, dialect.head)))
        are_quotes_valid = cache(partial(has_valid_quotes, self.path, encoding, dialect))
        with open_bytes(self.path) as file:
            reader = DelimitedReader(file, encoding, dialect)
            with closing(prefetched(reader.grids(min(rows or max_rows, max_rows)))) as grids:
                for chunk in self._body_chunks(grids, dialect.header, reader):
                    reader.check_quotes(chunk.rows, names, are_quotes_valid)
                    yield FileTable(data_rows(chunk, names, purpose, notes).reset_index(drop=True), dialect.separator)

    def _body_chunks(
        self, grids: Iterable[pd.DataFrame], header: Header, reader: DelimitedReader
    ) -> Iterator[BodyChunk]:
        """Yield each grid's rows below the header. The first and the last carry what the user said to skip."""
        for count, grid in enumerate(grids):
            chunk = BodyChunk(grid, None)
            if count == 0:
                chunk = chunk._replace(rows=_below_header(header, grid), skip_first=self.skip_first)
            if reader.is_last(grid):
                chunk = chunk._replace(ending=reader.ending, skip_last=self.skip_last)
            yield chunk


def _note_start(header: Header, position: int, notes: list[str]) -> None:
    """Add a note if the table has no header, or does not start on the file's first row."""
    if header.is_data:
        notes.append("The file has no header, so its columns are numbered.")
    if position > 0:
        start = "The table starts" if header.is_data else "The header is"
        notes.append(f"{start} on row {position + 1}; the rows above it are skipped.")


def _below_header(header: Header, grid: pd.DataFrame) -> pd.DataFrame:
    """Return a table's first grid without its header row, if it has one."""
    return grid if header.is_data else grid.iloc[1:]
