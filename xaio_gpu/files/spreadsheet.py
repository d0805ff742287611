"""An Excel or ODS workbook's table as rows of text."""

import datetime
import io
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook

from ..prepare.labels import name_key
from .header import HEAD_ROWS, LONGEST_PREAMBLE, Header, find_header, look_further

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merged = tuple[tuple[int, int], tuple[int, int]]
"""The row and the column of a range's first cell, and of its last."""


def _as_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _as_duration(value: object) -> object:
    """Unless its format has [h], a cell of over 24 hours comes as a day in 1900."""
    if not isinstance(value, datetime.date) or value.year != 1900:
        return value
    moment = datetime.datetime.fromisoformat(value.isoformat())
    return moment - datetime.datetime(1899, 12, 31 if value.month < 3 else 30)  # Excel counts a 29 February.


def _column_as_text(values: tuple[object, ...]) -> list[str]:
    kinds = set(map(type, values))
    has_times = not kinds.isdisjoint({datetime.time, datetime.timedelta})
    return list(map(_as_text, map(_as_duration, values) if has_times else values))


def _merged_in_row(row: ElementTree.Element, place: int) -> list[Merged]:
    found = []
    column = 0
    for cell in row:
        rows = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
        if rows > 1:
            found.append(((place, column), (place + rows - 1, column)))
        column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
    return found


def _merged_in_ods(path: Path, sheet: str) -> list[Merged]:
    """calamine does not report these."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return []
    tables = ElementTree.parse(io.BytesIO(content)).iter(f"{_TABLE}table")
    table = next(table for table in tables if table.get(f"{_TABLE}name") == sheet)
    found = []
    place = 0
    for row in table.iter(f"{_TABLE}table-row"):
        found += _merged_in_row(row, place)
        place += int(row.get(f"{_TABLE}number-rows-repeated", 1))
    return found


def _fill_down(rows: list[list[str]], ranges: list[Merged]) -> None:
    """A merged cell's value belongs to each of its rows that holds anything else. A tall note stays one row."""
    is_used = [any(row) for row in rows]
    for (top, column), (bottom, _) in ranges:
        for place in range(top + 1, min(bottom + 1, len(rows))):
            if is_used[place] and column < len(rows[place]):
                rows[place][column] = rows[top][column]


def _read_rows(book: CalamineWorkbook, path: Path, name: str, most: int | None = None) -> list[list[str]]:
    is_ods = path.suffix.lower() == ".ods"
    sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    columns = zip(*sheet.to_python(skip_empty_area=False, nrows=most), strict=True)
    rows = list(map(list, zip(*map(_column_as_text, columns), strict=True)))
    _fill_down(rows, _merged_in_ods(path, name) if is_ods else sheet.merged_cell_ranges)
    return rows


def _locate(rows: list[list[str]], known: str) -> Header:
    header = find_header(rows[:HEAD_ROWS], known)
    mentions = (place for place, row in enumerate(rows[:LONGEST_PREAMBLE]) if name_key(known) in map(name_key, row))
    further = look_further(header, mentions, lambda place: rows[place : place + HEAD_ROWS], known)
    return header if further is None else further[1]._replace(place=further[0])


def _choose_sheet(book: CalamineWorkbook, path: Path, known: str) -> str:
    """The one with the known column, or else the longest."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    heads = {name: _read_rows(book, path, name, 10 * HEAD_ROWS) for name in book.sheet_names}
    fitting = [name for name, rows in heads.items() if _locate(rows, known).has_known_name]
    if len(fitting) > 1:
        raise ValueError(f"The sheets {fitting} all have a column {known!r}. Choose one with --sheet.")
    return fitting[0] if fitting else max(heads, key=lambda name: len(heads[name]))


def _without_margin(rows: list[list[str]]) -> list[list[str]]:
    """Without the empty columns to the left of the table."""
    margin = next((j for j in range(len(rows[0])) if any(row[j] for row in rows)), 0)
    return [row[margin:] for row in rows] if margin else rows


def read_table(path: Path, sheet: str | None, known: str) -> tuple[Header, list[list[str]]]:
    """The header, and the rows from there on."""
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are {book.sheet_names}.")
        rows = _read_rows(book, path, _choose_sheet(book, path, known) if sheet is None else sheet)
    if not any(map(any, rows)):
        raise ValueError(f"{path} is empty.")
    header = _locate(rows, known)
    return header, _without_margin(rows[header.place :])
