"""Reads the table of an Excel or ODS workbook, with each cell in its own type."""

import datetime
import io
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..text.labels import name_key
from ..text.shapes import TEXT
from .chunks import in_one_type
from .header import HEAD_ROWS, MAX_PREAMBLE_ROWS, Header, find_header, find_header_below_preamble

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

MergedCells = tuple[tuple[int, int], tuple[int, int]]
"""The row and the column of a range's first cell, and of its last."""

CellRows = list[list[object]]


def _int_if_whole(value: object) -> object:
    """Return a whole float as an int, and any other value as it is. A workbook holds every number as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _as_text(rows: CellRows) -> list[list[str]]:
    return [list(map(str, row)) for row in rows]


def _as_duration(value: object) -> object:
    """Return a cell of a column of durations as a timedelta, if it is a time of day or one of the first days.

    Unless its format has [h], a duration of over 24 hours comes as a date at the start of the workbook's calendar.
    """
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if not isinstance(value, datetime.date) or value.year not in (1900, 1904):
        return value
    moment = datetime.datetime.fromisoformat(value.isoformat())
    if value.year == 1904:
        return moment - datetime.datetime(1904, 1, 1)
    return moment - datetime.datetime(1899, 12, 31 if value.month < 3 else 30)  # Excel counts a 29 February.


def typed_column(values: pd.Series, texts: pd.Series) -> pd.Series:
    """Return a column's texts if it holds nothing else, and otherwise its values in the one type that holds them."""
    kinds = set(map(type, values))
    if kinds <= {str}:
        return texts
    cells = values.where((texts.str.strip() != "").to_numpy(bool), None).tolist()
    if not kinds.isdisjoint({datetime.time, datetime.timedelta}):
        cells = list(map(_as_duration, cells))
    kinds = set(map(type, cells)) - {type(None)}
    for types, dtype in ({datetime.date, datetime.datetime}, "M8[us]"), ({datetime.timedelta}, "m8[us]"):
        if kinds <= types:
            return pd.Series(np.array(cells, dtype), values.index)
    return in_one_type(pd.Series(cells, values.index, object))


def _merged_in_row(row: ElementTree.Element, position: int) -> list[MergedCells]:
    """Return the vertically merged ranges that start in one row of an ODS sheet."""
    ranges = []
    column = 0
    for cell in row:
        rows = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
        if rows > 1:
            ranges.append(((position, column), (position + rows - 1, column)))
        column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
    return ranges


def _merged_in_ods(path: Path, sheet: str) -> list[MergedCells]:
    """Return the vertically merged ranges of an ODS sheet, which calamine does not report."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return []
    tables = ElementTree.parse(io.BytesIO(content)).iter(f"{_TABLE}table")
    table = next(table for table in tables if table.get(f"{_TABLE}name") == sheet)
    ranges = []
    position = 0
    for row in table.iter(f"{_TABLE}table-row"):
        ranges += _merged_in_row(row, position)
        position += int(row.get(f"{_TABLE}number-rows-repeated", 1))
    return ranges


def _fill_down(rows: CellRows, ranges: list[MergedCells]) -> None:
    """Copy each merged cell's value to those of its rows that hold anything else. So a tall note stays one row."""
    is_used = [any(cell != "" for cell in row) for row in rows]
    for (top, column), (bottom, _) in ranges:
        for position in range(top + 1, min(bottom + 1, len(rows))):
            if is_used[position] and column < len(rows[position]):
                rows[position][column] = rows[top][column]


def _read_rows(book: CalamineWorkbook, path: Path, name: str, max_rows: int | None = None) -> CellRows:
    is_ods = path.suffix.lower() == ".ods"
    sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    rows = [list(map(_int_if_whole, row)) for row in sheet.to_python(skip_empty_area=False, nrows=max_rows)]
    _fill_down(rows, _merged_in_ods(path, name) if is_ods else sheet.merged_cell_ranges)
    return rows


def _locate_header(rows: list[list[str]], known_column: str) -> Header:
    """Return a sheet's header, which may lie below a long preamble."""
    header = find_header(rows[:HEAD_ROWS], known_column)
    mentions = (
        position
        for position, row in enumerate(rows[:MAX_PREAMBLE_ROWS])
        if name_key(known_column) in map(name_key, row)
    )
    below_preamble = find_header_below_preamble(
        header, mentions, lambda position: rows[position : position + HEAD_ROWS], known_column
    )
    if below_preamble is None:
        return header
    position, header = below_preamble
    return header._replace(position=position)


def _choose_sheet(book: CalamineWorkbook, path: Path, known_column: str) -> str:
    """Return the name of the visible sheet with the known column, or else of the longest.

    Raises ValueError if several have that column, or only a hidden one.
    """
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if len(sheets) == 1:
        return sheets[0].name
    heads = {sheet.name: _as_text(_read_rows(book, path, sheet.name, 10 * HEAD_ROWS)) for sheet in sheets}
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    with_column = [name for name, rows in heads.items() if _locate_header(rows, known_column).has_known_name]
    candidates = [name for name in with_column if name in visible]
    if len(candidates) > 1:
        raise ValueError(f"The sheets {candidates} all have a column {known_column!r}. Choose one with --sheet.")
    if with_column and not candidates:
        raise ValueError(
            f"Only the hidden sheet {with_column[0]!r} has a column {known_column!r}. To read it, name it in --sheet."
        )
    return candidates[0] if candidates else max(visible or heads, key=lambda name: len(heads[name]))


def read_table(path: Path, sheet: str | None, known_column: str) -> tuple[Header, pd.DataFrame, pd.DataFrame]:
    """Return the header, and the cells from there on: as values, and as the text by which the table is found."""
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are {book.sheet_names}.")
        rows = _read_rows(book, path, _choose_sheet(book, path, known_column) if sheet is None else sheet)
    texts = _as_text(rows)
    if not any(map(any, texts)):
        raise ValueError(f"{path} is empty.")
    header = _locate_header(texts, known_column)
    margin = next(j for j in range(len(texts[0])) if any(row[j] for row in texts[header.position :]))
    grids = (pd.DataFrame(cells, dtype=dtype) for cells, dtype in ((rows, object), (texts, TEXT)))
    values, as_text = (grid.iloc[header.position :, margin:].rename(columns=lambda j: j - margin) for grid in grids)
    return header, values, as_text
