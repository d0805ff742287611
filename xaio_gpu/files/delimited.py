"""Splits delimited text into cells, part by part. Arrow takes the rows of the usual width, and hands back others."""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..text.shapes import as_arrow, as_series, bytes_of
from .dialect import Dialect
from .ending import FileEnding
from .header import usual_width

BLOCK_BYTES = 2**21  # No row may be longer than this, or than a few of the file's first rows.
CLEARANCE = 5  # rows, between a cut and an empty one
_STAND_IN = "\x1f"  # for a separator of several bytes, which Arrow does not take
_END = "\x1e"  # the line that follows a file's own
_SHORT_ROWS_KEPT = 50


class _Utf8:
    """A text file as the bytes that Arrow reads, and after it one more line, which an open quote would take in."""

    closed = False

    def __init__(self, file: IO[bytes], encoding: str, dialect: Dialect) -> None:
        self.has_quotes = False  # so far
        self.has_line_end = True  # after the last character so far
        self._file = io.TextIOWrapper(file, encoding, newline="")  # type: ignore[type-var]
        self._separator = dialect.separator
        self._repair = dialect.repair
        self._lines = sum(1 for _ in itertools.islice(iter(self._file.readline, ""), dialect.first_line))
        self._is_over = False

    def read(self, size: int) -> bytes:
        text = self._file.read(size) + self._file.readline(size)
        if not text:
            last_line = "" if self._is_over else ("" if self.has_line_end else "\n") + _END + "\n"
            self._is_over = True
            return last_line.encode()
        if "\0" in text:
            line = self._lines + text.count("\n", 0, text.index("\0")) + 1
            raise ValueError(
                f"Line {line} holds zero bytes, as a file does that was not written to its end. Get it again."
            )
        self._lines += text.count("\n")
        self.has_line_end = text[-1] in "\r\n"
        text = self._repair(text) if self._repair else text
        self.has_quotes |= '"' in text
        return (text if self._separator.isascii() else text.replace(self._separator, _STAND_IN)).encode()


def _quote_error(row: int) -> ValueError:
    return ValueError(
        f"A cell of row {row + 1} starts with a quote and takes in the rows after it. "
        "Remove stray quotes, or double them inside quotes; if the file ends there, get the whole file."
    )


class DelimitedReader:
    """One file's rows as grids of text. A grid's index is its rows' places in the file."""

    def __init__(self, file: IO[bytes], encoding: str, dialect: Dialect) -> None:
        head = dialect.head
        self._text = _Utf8(file, encoding, dialect)
        self._first_row = dialect.first_line
        self.separator = separator = dialect.separator
        self._delimiter = separator if separator.isascii() else _STAND_IN
        self._usual_width = usual_width(head)
        self._width = max(map(len, head)) + 1  # The last column takes whatever a later row has beyond the others.
        self._block_bytes = max(BLOCK_BYTES, 16 * max(sum(map(len, cells)) + len(cells) for cells in head))
        self._odd_rows: deque[tuple[int, str]] = deque()  # the place and the text of those still to be put back
        self._short_rows: deque[tuple[int, int]] = deque(maxlen=_SHORT_ROWS_KEPT)  # the place and the cells of each
        self._rows = self._first_row  # so far, with the lines above the table
        self._has_met_end = False

    @property
    def ending(self) -> FileEnding:
        """Once the last grid is out."""
        return FileEnding(dict(self._short_rows), self._text.has_line_end)

    def _set_aside(self, row: pyarrow.csv.InvalidRow) -> str:
        self._odd_rows.append((self._first_row + row.number - 1, row.text))
        return "skip"

    def _batches(self) -> Iterator[pa.RecordBatch]:
        names = [str(j) for j in range(self._usual_width)]
        reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=self._block_bytes, column_names=names)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=self._set_aside,
        )
        as_text = pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string()))
        try:
            with pyarrow.csv.open_csv(self._text, reading, parsing, as_text) as batches:
                yield from batches
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"A row after row {self._rows} does not end within {self._block_bytes:,} characters. "
                "Remove stray quotes, or double them inside quotes."
            ) from error

    def _split(self, position: int, text: str) -> list[str]:
        if '"' not in text:
            return text.split(self._delimiter)
        try:
            cells, _ = csv.reader([text, ""], delimiter=self._delimiter, skipinitialspace=self.separator != " ")
        except (csv.Error, ValueError) as error:  # An open quote takes in the empty line too.
            raise _quote_error(position) from error
        return cells

    def _cells_of(self, position: int, text: str) -> list[str]:
        cells = self._split(position, text)
        if len(cells) < self._usual_width and text.strip():
            self._short_rows.append((position, len(cells)))
        beyond = self._delimiter.join(cell for cell in cells[self._width - 1 :] if cell.strip())
        padded = cells + [""] * self._width
        return [*padded[: self._width - 1], beyond]

    def _with_odd_rows(self, usual_rows: list[pa.Array]) -> list[pa.Array]:
        """Columns of the full width, with the rows put back that lie before, among or right after these."""
        size = len(usual_rows[0])
        columns = usual_rows + [pa.repeat(pa.scalar("", pa.large_string()), size)] * (self._width - len(usual_rows))
        positions: list[int] = []
        odd_rows = []
        while self._odd_rows and self._odd_rows[0][0] <= self._rows + size + len(positions):
            position, text = self._odd_rows.popleft()
            positions.append(position - self._rows - len(positions))
            odd_rows.append(self._cells_of(position, text))
        if not positions:
            return columns
        order = np.insert(np.arange(size), positions, size + np.arange(len(positions)))
        pairs = zip(columns, zip(*odd_rows, strict=True), strict=True)
        return [pa.concat_arrays([column, pa.array(cells, column.type)]).take(order) for column, cells in pairs]

    def _table(self, usual_rows: list[pa.Array]) -> pa.Table:
        columns = self._with_odd_rows(usual_rows)
        if columns[0][-1:].to_pylist() == [_END]:
            self._has_met_end = True
            columns = [column[:-1] for column in columns]
        if self._delimiter != self.separator:
            columns = [pc.replace_substring(column, self._delimiter, self.separator) for column in columns]
        self._rows += len(columns[0])
        return pa.table(columns, [str(j) for j in range(self._width)])

    def _tables(self) -> Iterator[pa.Table]:
        for batch in self._batches():
            yield self._table(batch.columns)
        yield self._table([pa.array([], pa.large_string())])
        if not self._has_met_end:
            raise _quote_error(self._rows - 1)

    def grids(self, rows: int) -> Iterator[pd.DataFrame]:
        """So many rows each, and up to half as many again in the last, with any empty rows that end the file.

        No cut is near an empty row.
        """
        first = self._first_row
        waiting: list[pa.Table] = []
        for table in self._tables():
            waiting.append(table)
            while self._rows - first > rows + rows // 2 and any(_are_filled(table[-CLEARANCE:])):
                joined = pa.concat_tables(waiting)
                cut = _clear_cut(joined, rows)
                yield _grid(joined.slice(0, cut), first)
                waiting = [joined.slice(cut)]
                first += cut
        yield _grid(pa.concat_tables(waiting), first)

    def check_quotes(self, body: pd.DataFrame, names: list[str], are_valid: Callable[[], bool]) -> None:
        """Raise ValueError at a cell that holds a whole row, as after a stray quote, unless all quotes are valid."""
        named_columns = len(names)
        min_separators = min(max(1, named_columns - 1), 50)
        mark = re.escape(self.separator)
        cell = rf"[^\n\r{mark}]*"
        whole_row = rf"[\n\r](?:{cell}{mark}){{{min_separators},}}{cell}[\n\r]"
        for j in body if self._text.has_quotes else ():
            if bytes_of(as_arrow(body[j]))[0].min(initial=255) <= ord("\r"):
                swallowed = body[j].str.contains(whole_row)
                if swallowed.any() and not are_valid():
                    raise _quote_error(swallowed.idxmax())


def _are_filled(rows: pa.Table) -> list[bool]:
    return [bool("".join(row.values()).strip()) for row in rows.to_pylist()]


def _clear_cut(table: pa.Table, least: int) -> int:
    """What is near an empty row is judged by that, so both must be in one grid."""
    for cut in range(least, min(len(table), least + 10 * CLEARANCE)):
        if all(_are_filled(table.slice(max(cut - CLEARANCE, 0), 2 * CLEARANCE))):
            return cut
    return least


def _grid(table: pa.Table, first_row: int) -> pd.DataFrame:
    index = pd.RangeIndex(first_row, first_row + len(table))
    columns = {j: as_series(column, index) for j, column in enumerate(table.columns)}
    return pd.DataFrame(columns, copy=False)
