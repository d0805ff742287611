"""Splits delimited text into cells, chunk by chunk.

The text is cut into *blocks* at line ends, and Arrow splits several blocks at once. It splits the rows that have the
usual number of cells, and hands back the others, the *odd rows*, which are split in Python and put back in their
positions. A chunk of cells that are still text is a *grid*.

A line end may lie inside a quoted cell. The block before it then ends in an unfinished row, and the next one is split
again with that row before it.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..text.shapes import as_arrow, as_series, bytes_of
from .chunks import mapped_ahead
from .dialect import Dialect
from .ending import FileEnding
from .header import usual_width

BLOCK_BYTES = 2**21  # The size of a block, which a row must fit in. It grows if the file's first rows are long.
MIN_CLEARANCE = 5  # the fewest rows between a cut and an empty row
_STAND_IN = "\x1f"  # for a separator of several bytes, which Arrow does not take
_END = "\x1e"  # starts the line that follows a block's own
_SHORT_ROWS_KEPT = 50  # the latest ones, by which the file's ending is judged


class _Utf8:
    """A text file as the blocks of UTF-8 bytes that Arrow reads."""

    def __init__(self, file: IO[bytes], encoding: str, dialect: Dialect) -> None:
        self.has_quotes = False  # so far
        self.has_line_end = True  # after the last character so far
        self._file = io.TextIOWrapper(file, encoding, newline="")  # type: ignore[type-var]
        self._dialect = dialect

    def _nul_error(self) -> ValueError:
        self._file.seek(0)
        line = next(number for number, text in enumerate(self._file, 1) if "\0" in text)
        return ValueError(
            f"Line {line} contains NUL bytes, so the file was probably not written completely. Fetch it again."
        )

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the table's text, about `size` characters at a time. The last block always has a line end."""
        separator, repair = self._dialect.separator, self._dialect.repair
        for _ in range(self._dialect.first_line):
            self._file.readline()
        while text := self._file.read(size) + self._file.readline(size):
            if "\0" in text:
                raise self._nul_error()
            self.has_line_end = text[-1] in "\r\n"
            text = repair(text) if repair else text
            self.has_quotes |= '"' in text
            yield (text if separator.isascii() else text.replace(separator, _STAND_IN)).encode()
        if not self.has_line_end:
            yield b"\n"


class _SplitBlock(NamedTuple):
    """One block's rows, as Arrow has split them."""

    text: bytes
    usual_columns: list[pa.Array]
    odd_rows: dict[int, str]  # the text of each, by its position in the block
    unfinished_row: bytes  # at the block's end; empty unless that lies inside a row


def _split_block(delimiter: str, width: int, text: bytes) -> _SplitBlock:
    """Return a block's rows, on the assumption that it starts at the start of a row."""
    odd_rows = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd_rows[row.number - 1] = row.text
        return "skip"

    # This closes any open quote, and has too many cells. So Arrow hands it back, with any row that it is the end of.
    closing_line = f'{_END}"{delimiter * width}'
    closed = text + closing_line.encode()
    names = [str(j) for j in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(closed),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(closed), column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())),
    )
    _, last_row = odd_rows.popitem()
    return _SplitBlock(text, list(map(as_arrow, table.columns)), odd_rows, last_row.removesuffix(closing_line).encode())


def _quote_error(row: int) -> ValueError:
    return ValueError(
        f"A cell of row {row + 1} starts with a quote and takes in the rows after it. "
        "Remove stray quotes, or double them inside quotes; if the file ends there, get the whole file."
    )


class DelimitedReader:
    """A reader of one file's rows as grids of text. A grid's index is its rows' positions in the file."""

    def __init__(self, file: IO[bytes], encoding: str, dialect: Dialect) -> None:
        head = dialect.head
        self._text = _Utf8(file, encoding, dialect)
        self._first_row = dialect.first_line
        self.separator = separator = dialect.separator
        self._delimiter = separator if separator.isascii() else _STAND_IN
        self._usual_width = usual_width(head)
        self._width = max(map(len, head)) + 1  # The last column takes whatever a later row has beyond the others.
        self._block_bytes = max(BLOCK_BYTES, 16 * max(sum(map(len, cells)) + len(cells) for cells in head))
        self._short_rows: deque[tuple[int, int]] = deque(maxlen=_SHORT_ROWS_KEPT)  # each one's position and width
        self._rows_read = self._first_row  # so far, with the lines above the table
        self._last_grid_start: int | None = None  # once it is known

    @property
    def ending(self) -> FileEnding:
        """How the file ends. It is known only once the last grid has been yielded."""
        return FileEnding(dict(self._short_rows), self._text.has_line_end)

    def _split(self, position: int, text: str) -> list[str]:
        if '"' not in text:
            return text.split(self._delimiter)
        try:
            cells, _ = csv.reader([text, ""], delimiter=self._delimiter, skipinitialspace=self.separator != " ")
        except (csv.Error, ValueError) as error:  # An open quote takes in the empty line too.
            raise _quote_error(position) from error
        return cells

    def _cells_of(self, position: int, text: str) -> list[str]:
        """Return an odd row's cells, padded to the grid's width. The last holds all that lie beyond the others."""
        cells = self._split(position, text)
        if len(cells) < self._usual_width and text.strip():
            self._short_rows.append((position, len(cells)))
        beyond = self._delimiter.join(cell for cell in cells[self._width - 1 :] if cell.strip())
        padded = cells + [""] * self._width
        return [*padded[: self._width - 1], beyond]

    def _with_odd_rows(self, block: _SplitBlock) -> list[pa.Array]:
        """Return a block's columns at the grid's width, with the odd rows put back."""
        size = len(block.usual_columns[0])
        blanks = pa.repeat(pa.scalar("", pa.large_string()), size)
        columns = block.usual_columns + [blanks] * (self._width - self._usual_width)
        if not block.odd_rows:
            return columns
        odd_rows = [self._cells_of(self._rows_read + position, text) for position, text in block.odd_rows.items()]
        counts = np.arange(len(odd_rows))
        order = np.insert(np.arange(size), list(block.odd_rows) - counts, size + counts)
        pairs = zip(columns, zip(*odd_rows, strict=True), strict=True)
        return [pa.concat_arrays([column, pa.array(cells, column.type)]).take(order) for column, cells in pairs]

    def _table(self, block: _SplitBlock) -> pa.Table:
        """Return all of a block's finished rows."""
        columns = self._with_odd_rows(block)
        if self._delimiter != self.separator:
            columns = [pc.replace_substring(column, self._delimiter, self.separator) for column in columns]
        self._rows_read += len(columns[0])
        return pa.table(columns, [str(j) for j in range(self._width)])

    def _tables(self) -> Iterator[pa.Table]:
        split = partial(_split_block, self._delimiter, self._usual_width)
        unfinished_row = b""
        with closing(mapped_ahead(split, self._text.blocks(self._block_bytes))) as guesses:
            for guess in guesses:
                block = split(unfinished_row + guess.text) if unfinished_row else guess
                yield self._table(block)
                unfinished_row = block.unfinished_row
                if len(unfinished_row) > len(guess.text) >= self._block_bytes:
                    raise ValueError(
                        f"A row after row {self._rows_read} does not end within {self._block_bytes:,} characters. "
                        "Remove stray quotes, or double them inside quotes."
                    )
        if unfinished_row:
            raise _quote_error(self._rows_read)

    def grids(self, rows: int) -> Iterator[pd.DataFrame]:
        """Yield grids of about `rows` rows each, with no cut near an empty row.

        The last may have half as many again, and also has any empty rows that end the file.
        """
        first = self._first_row
        waiting: list[pa.Table] = []
        for table in self._tables():
            waiting.append(table)
            while self._rows_read - first > rows + rows // 2 and any(_are_filled(table[-MIN_CLEARANCE:])):
                joined = pa.concat_tables(waiting)
                cut = _clear_cut(joined, rows)
                waiting = [joined.slice(cut)]
                yield _grid(joined.slice(0, cut), first)
                del joined  # It holds the whole of that grid's text.
                first += cut
        self._last_grid_start = first
        yield _grid(pa.concat_tables(waiting), first)

    def is_last(self, grid: pd.DataFrame) -> bool:
        """Return whether a grid that has been yielded is the file's last."""
        return grid.index.start == self._last_grid_start

    def check_quotes(self, body: pd.DataFrame, names: list[str], are_valid: Callable[[], bool]) -> None:
        """Raise ValueError at a cell that holds a whole row, as after a stray quote, unless all quotes are valid."""
        if not self._text.has_quotes:
            return
        min_separators = min(max(1, len(names) - 1), 50)
        separator_pattern = re.escape(self.separator)
        cell = rf"[^\n\r{separator_pattern}]*"
        whole_row = rf"[\n\r](?:{cell}{separator_pattern}){{{min_separators},}}{cell}[\n\r]"
        for j in body:
            characters, _ = bytes_of(as_arrow(body[j]))
            may_have_line_break = characters.min(initial=255) <= ord("\r")
            if may_have_line_break:
                swallowed = body[j].str.contains(whole_row)
                if swallowed.any() and not are_valid():
                    raise _quote_error(swallowed.idxmax())


def _are_filled(rows: pa.Table) -> list[bool]:
    return [bool("".join(row.values()).strip()) for row in rows.to_pylist()]


def _clear_cut(table: pa.Table, min_rows: int) -> int:
    """Return a position to cut at, from `min_rows` on, that has no empty row nearby; or failing that `min_rows`.

    Titles and further headers are recognised by the empty row before them, so both must be in one grid.
    """
    for cut in range(min_rows, min(len(table), min_rows + 10 * MIN_CLEARANCE)):
        if all(_are_filled(table.slice(max(cut - MIN_CLEARANCE, 0), 2 * MIN_CLEARANCE))):
            return cut
    return min_rows


def _grid(table: pa.Table, first_row: int) -> pd.DataFrame:
    index = pd.RangeIndex(first_row, first_row + len(table))
    columns = {j: as_series(column, index) for j, column in enumerate(table.columns)}
    return pd.DataFrame(columns, copy=False)
