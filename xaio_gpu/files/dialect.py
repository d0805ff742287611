"""How a text file is laid out: its encoding, its separator, and the line on which its table starts."""

import bz2
import codecs
import collections
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from .header import HEAD_ROWS, MAX_PREAMBLE_ROWS, Header, find_header, find_header_below_preamble, usual_width

SEPARATORS = ",;\t|"
MAX_CHARACTERS = 2**24  # in the lines that are searched for a header
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BLANKS = re.compile(r'(?m)("[^"\n]*")|^[ \t]+|[ \t]+(?=\r|$)|([ \t]+)')
_ESCAPED_QUOTE = re.compile(r'(?<!\\)\\"(?![,;\t|\r\n"]|$)')

Repair = Callable[[str], str]
"""An edit that turns a file's text into standard CSV."""


class Dialect(NamedTuple):
    """The layout of a text file, as its first lines show it."""

    separator: str
    repair: Repair | None  # None if the text needs none
    first_line: int  # of the table
    header: Header
    head: list[list[str]]  # the table's first rows

    @property
    def is_regular(self) -> bool:
        """Whether nearly all of the first rows have the same number of cells, and more than one."""
        rows = [row for row in self.head if row]
        width = usual_width(rows)
        return width > 1 and sum(len(row) == width for row in rows[1:]) >= 0.9 * (len(rows) - 1)


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if len(names) != 1:
            raise ValueError(f"{path} holds {len(names)} files. Unpack it, and give the one with the table.")
        return archive.open(names[0])


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file to read its bytes, decompressed if its extension says so."""
    openers: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}
    return openers.get(path.suffix.lower(), open)(path, "rb")


def encoding_of(path: Path, stated: str) -> str:
    """Return the encoding that the file's byte-order mark shows, or else the stated one."""
    with open_bytes(path) as file:
        start = file.read(4)
    return next((encoding for mark, encoding in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), stated)


def _quotes_doubled(text: str) -> str:
    """Return the text with each escaped quote doubled, as in CSV. R's write.table escapes by a backslash."""
    return text.replace('\\"', '""')


def _quotes_unpadded(separator: str, text: str) -> str:
    """Return the text without spaces before opening quotes, after which Arrow takes a quote for a letter."""
    separator_pattern = re.escape(separator)
    opening = rf'"(?:"")*[^"{separator_pattern}\r\n]|""[{separator_pattern}\r\n]'
    return re.sub(rf"([{separator_pattern}\r\n]) +(?={opening})", r"\1", "\n" + text)[1:] if ' "' in text else text


def _is_padded(lines: list[str], dialect: Dialect) -> bool:
    """Return whether spaces may stand before a cell's opening quote, as they never do in a valid CSV file."""
    plain, unpadded = (
        csv.reader(lines, delimiter=dialect.separator, skipinitialspace=skips) for skips in (False, True)
    )
    first_row = next(csv.reader(lines[:1], delimiter=dialect.separator), [])
    if len(first_row) > 1 and all(cell.startswith(" ") for cell in first_row[1:]):
        return True
    return any(' "' in line for line in lines) and any(
        list(map(str.lstrip, plain_row)) != list(map(str.lstrip, unpadded_row))
        for plain_row, unpadded_row in zip(plain, unpadded, strict=False)
    )


def with_padding_removed(lines: list[str], dialect: Dialect) -> Dialect:
    """Return the dialect with a repair for spaces before quotes, if the table's first lines show that it needs one."""
    if dialect.separator != " " and not dialect.repair and _is_padded(lines, dialect):
        return dialect._replace(repair=partial(_quotes_unpadded, dialect.separator))
    return dialect


def _single_spaced(text: str) -> str:
    """Return lines of aligned columns with one space between the cells. Quoted text is left as it is."""
    return _BLANKS.sub(lambda match: match[1] or (" " if match[2] else ""), text)


def _first_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines in which the header is looked for. Raises UnicodeError if the file is plainly not text."""
    characters = 0
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as file:
        for count, line in enumerate(itertools.islice(file, MAX_PREAMBLE_ROWS + HEAD_ROWS)):
            characters += len(line)
            if count < 2 and "\0" in line:
                raise UnicodeError("it contains NUL bytes, as UTF-16 text and binary files do")
            if count > HEAD_ROWS and characters > MAX_CHARACTERS:
                return
            yield line.removeprefix("\ufeff")


class _FirstLines:
    """A file's first lines, to be split by one separator."""

    def __init__(self, lines: list[str], separator: str, repair: Repair | None) -> None:
        self._lines = lines
        self._separator = separator
        self._repair = repair

    def _split(self, first: int) -> tuple[list[list[str]], list[int]]:
        """Return the rows from line `first` on, and the line on which each starts."""
        lines = self._lines[first : first + HEAD_ROWS]
        repaired = map(self._repair, lines) if self._repair else lines
        reader = csv.reader(repaired, delimiter=self._separator, skipinitialspace=self._separator != " ")
        rows_and_ends = [(row, first + reader.line_num) for row in reader]
        return [row for row, _ in rows_and_ends], [first, *(end for _, end in rows_and_ends)]

    def _rows_from(self, first: int) -> list[list[str]]:
        return self._split(first)[0]

    def dialect(self, first: int, mentions: list[int], known_column: str) -> Dialect:
        """Return the dialect, looking for the header from line `first`, and then at the lines in `mentions`."""
        rows, starts = self._split(first)
        header = find_header(rows, known_column)
        first_line = starts[header.position]
        if below_preamble := find_header_below_preamble(header, mentions, self._rows_from, known_column):
            first_line, header = below_preamble
        return Dialect(self._separator, self._repair, first_line, header, self._rows_from(first_line))


def _quality(dialect: Dialect) -> tuple[bool, bool, int]:
    """Return a key by which the best separator is the greatest.

    A header with the known column wins. Failing that, regular rows by another separator beat the comma, which is
    likelier to stand in the values. The fullest header comes next.
    """
    header = dialect.header
    is_preferred = not header.has_known_name and dialect.is_regular and dialect.separator != ","
    return header.has_known_name, is_preferred, header.filled_cells


def _is_spaced(dialect: Dialect, first_line: int) -> bool:
    """Return whether spaces separate the cells.

    Spaces stand in values too, so they must give regular rows, either from `first_line` on or below the known column's
    name.
    """
    is_placed = dialect.header.has_known_name or dialect.first_line == first_line
    return dialect.is_regular and is_placed and all(dialect.head[0][1:])


def _tabs_or_blanks(by_tabs: Dialect, aligned: Dialect) -> Dialect:
    """Return the dialect of a file with tabs and no header: by tabs, or by any run of spaces and tabs.

    The second is chosen if it gives other cells, in even rows that are no narrower, as it does where there is a stray
    tab.
    """
    widths = {len(row) for row in aligned.head if row}
    is_even = len(widths) == 1 and min(widths) >= usual_width(by_tabs.head)
    return aligned if is_even and aligned.header.is_data and aligned.head != by_tabs.head else by_tabs


def _mentions(lines: list[str], name: str) -> list[int]:
    """Return the positions of the lines that have the longest word of a column's name, in any letter case."""
    word = max(name.split(), key=len, default="")
    whole_word = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)", re.IGNORECASE)
    folded = word.casefold()
    return [position for position, line in enumerate(lines) if folded in line.casefold() and whole_word.search(line)]


def _best_dialect(lines: list[str], separator: str | None, known_column: str) -> Dialect:
    """Return the dialect whose header has the known column, or else is the fullest. Spaces are tried last."""
    below_comments = next((position for position, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
    mentions = _mentions(lines, known_column)
    quote_repair = _quotes_doubled if any(_ESCAPED_QUOTE.search(line) for line in lines if "\\" in line) else None

    def split_by(separator: str, repair: Repair | None = quote_repair) -> Dialect:
        first_lines = _FirstLines(lines, separator, repair)
        dialect = first_lines.dialect(below_comments, mentions, known_column)
        if dialect.header.has_known_name or not below_comments:
            return dialect
        last_comment = first_lines.dialect(below_comments - 1, [], known_column)
        return last_comment if last_comment.header.has_known_name else dialect

    best = max(map(split_by, separator or SEPARATORS), key=_quality)
    if best.header.is_data and best.separator == "\t" and separator is None:
        return _tabs_or_blanks(best, split_by(" ", _single_spaced))
    is_settled = best.is_regular or (best.header.has_known_name and best.separator != " ")
    if is_settled or separator not in (None, " "):
        return best
    by_spaces = (split_by(" "), split_by(" ", _single_spaced))
    return next((dialect for dialect in by_spaces if _is_spaced(dialect, below_comments)), best)


def find_dialect(path: Path, encoding: str, separator: str | None, known_column: str) -> Dialect:
    """Return how the file is laid out, given the name of one of its columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    lines = list(_first_lines(path, encoding))
    dialect = _best_dialect(lines, separator, known_column)
    return with_padding_removed(lines[dialect.first_line :], dialect)


def has_valid_quotes(path: Path, encoding: str, dialect: Dialect) -> bool:
    """Return whether every quoted cell of the table ends at a separator or at a line's end, as CSV requires."""
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as file:
        lines = map(dialect.repair or str, itertools.islice(file, dialect.first_line, None))
        try:
            collections.deque(csv.reader(lines, delimiter=dialect.separator, strict=True), maxlen=0)
        except csv.Error:
            return False
    return True
