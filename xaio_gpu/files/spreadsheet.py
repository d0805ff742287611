"""An Excel or ODS workbook's table, with each cell in its own type."""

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
from .header import HEAD_ROWS, LONGEST_PREAMBLE, Header, find_header, look_further

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

MergedCells = tuple[tuple[int, int], tuple[int, int]]
"""The row and the column of a range's first cell, and of its last."""


CellRows = list[list[object]]


def _whole(value: object) -> object:
    """A workbook holds every number as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _as_text(rows: CellRows) -> list[list[str]]:
    return [list(map(str, row)) for row in rows]


def _as_duration(value: object) -> object:
    """Unless its format has [h], a cell of over 24 hours comes as one of the first days of the workbook's calendar."""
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
    found = []
    column = 0
    for cell in row:
        rows = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
        if rows > 1:
            found.append(((position, column), (position + rows - 1, column)))
        column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
    return found


def _merged_in_ods(path: Path, sheet: str) -> list[MergedCells]:
    """calamine does not report these."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return []
    tables = ElementTree.parse(io.BytesIO(content)).iter(f"{_TABLE}table")
    table = next(table for table in tables if table.get(f"{_TABLE}name") == sheet)
    found = []
    position = 0
    for row in table.iter(f"{_TABLE}table-row"):
        found += _merged_in_row(row, position)
        position += int(row.get(f"{_TABLE}number-rows-repeated", 1))
    return found


def _fill_down(rows: CellRows, ranges: list[MergedCells]) -> None:
    """A merged cell's value belongs to each of its rows that holds anything else. A tall note stays one row."""
    is_used = [any(cell != "" for cell in row) for row in rows]
    for (top, column), (bottom, _) in ranges:
        for position in range(top + 1, min(bottom + 1, len(rows))):
            if is_used[position] and column < len(rows[position]):
                rows[position][column] = rows[top][column]


def _read_rows(book: CalamineWorkbook, path: Path, name: str, most: int | None = None) -> CellRows:
    is_ods = path.suffix.lower() == ".ods"
    sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    rows = [list(map(_whole, row)) for row in sheet.to_python(skip_empty_area=False, nrows=most)]
    _fill_down(rows, _merged_in_ods(path, name) if is_ods else sheet.merged_cell_ranges)
    return rows


def _locate(rows: list[list[str]], known: str) -> Header:
    header = find_header(rows[:HEAD_ROWS], known)
    mentions = (
        position for position, row in enumerate(rows[:LONGEST_PREAMBLE]) if name_key(known) in map(name_key, row)
    )
    further = look_further(header, mentions, lambda position: rows[position : position + HEAD_ROWS], known)
    return header if further is None else further[1]._replace(position=further[0])


def _choose_sheet(book: CalamineWorkbook, path: Path, known: str) -> str:
    """Of the visible sheets, the one with the known column, or else the longest."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if len(sheets) == 1:
        return sheets[0].name
    heads = {sheet.name: _as_text(_read_rows(book, path, sheet.name, 10 * HEAD_ROWS)) for sheet in sheets}
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    having = [name for name, rows in heads.items() if _locate(rows, known).has_known_name]
    fitting = [name for name in having if name in visible]
    if len(fitting) > 1:
        raise ValueError(f"The sheets {fitting} all have a column {known!r}. Choose one with --sheet.")
    if having and not fitting:
        raise ValueError(f"Only the hidden sheet {having[0]!r} has a column {known!r}. To read it, name it in --sheet.")
    return fitting[0] if fitting else max(visible or heads, key=lambda name: len(heads[name]))


def read_table(path: Path, sheet: str | None, known: str) -> tuple[Header, pd.DataFrame, pd.DataFrame]:
    """Return the header, and the cells from there on: as values, and as the text by which the table is found."""
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are {book.sheet_names}.")
        rows = _read_rows(book, path, _choose_sheet(book, path, known) if sheet is None else sheet)
    texts = _as_text(rows)
    if not any(map(any, texts)):
        raise ValueError(f"{path} is empty.")
    header = _locate(texts, known)
    margin = next(j for j in range(len(texts[0])) if any(row[j] for row in texts[header.position :]))
    grids = (pd.DataFrame(cells, dtype=dtype) for cells, dtype in ((rows, object), (texts, TEXT)))
    values, as_text = (grid.iloc[header.position :, margin:].rename(columns=lambda j: j - margin) for grid in grids)
    return header, values, as_text
