"""The end of a file of new rows: a trailer is no row, and a row that was cut off must not pass for one."""

import re
from typing import NamedTuple

import pandas as pd

from ..prepare.shapes import Texts

MOST_TRAILER_ROWS = 5
ROWS_TO_COMPARE = 20
_TRAILER = re.compile(
    r"\W*((grand |sub)?totals?|sum|trailer|trlr?|footer|eof|end( of .*)?|(total |row |record )?(count|rows|records)"
    r"|[\d,.]+ (rows?|records?)\b.*)(\W+[\d\W]*)?",
    re.IGNORECASE,
)


class Ending(NamedTuple):
    """What only the splitting of a text file shows."""

    short_rows: dict[int, int]  # the cells of the latest rows that have fewer than most, by their places
    has_line_end: bool


WHOLE = Ending({}, has_line_end=True)


def _is_ragged(body: pd.DataFrame, ending: Ending) -> bool:
    """Whether a short row stands above a full one, as in a file that leaves out empty cells at the end."""
    is_short = body.index.isin(list(ending.short_rows))
    return bool((is_short[:-1] & ~is_short[1:]).any())


def _is_trailer(body: pd.DataFrame, width: int, ending: Ending) -> bool:
    """Of the last row: it says so, in words that the rows above lack; or it is far shorter than all of them."""
    cells = [cell.strip() for cell in body.iloc[-1]]
    length = ending.short_rows.get(body.index[-1], width)
    first = next(j for j, cell in enumerate(cells) if cell)
    if _TRAILER.fullmatch(cells[first]) and body[first].eq(body[first].iloc[-1]).sum() == 1:
        is_sparse = length < width or 2 * sum(map(bool, cells)) <= width
        return is_sparse or "total" in cells[first].lower()
    is_ended = ending.has_line_end or not cells[first].isprintable()  # as by the end mark of DOS
    return is_ended and 2 * length <= width and not _is_ragged(body, ending)


def _cut_error(place: int, sign: str) -> ValueError:
    return ValueError(
        f"The file seems to be cut off: its last row, row {place + 1}, {sign}. Get the whole file. If that row is "
        "whole, give it every cell and a line end."
    )


def _looks_cut(cells: pd.Series) -> bool:
    """Whether the last cell is written like no other, but like the start of one."""
    shapes = Texts.of(cells)
    own = shapes.shapes.iloc[shapes.shape_of[-1]]
    is_unique = (shapes.shape_of == shapes.shape_of[-1]).sum() == 1
    return len(cells) >= ROWS_TO_COMPARE and is_unique and shapes.shapes.str.startswith(own).sum() > 1


def without_trailer(body: pd.DataFrame, width: int, ending: Ending, notes: list[str]) -> pd.DataFrame:
    """The last rows of a table of so many columns, none of them empty. Raises ValueError if it is cut off."""
    for _ in range(MOST_TRAILER_ROWS):
        if len(body) < 2 or not _is_trailer(body, width, ending):
            break
        shown = " ".join(" ".join(body.iloc[-1]).split())[:60]
        notes.append(f"Skipped row {body.index[-1] + 1}, a trailer: {shown!r}.")
        body = body.iloc[:-1]
        ending = ending._replace(has_line_end=True)
    if body.empty:
        return body
    place = body.index[-1]
    if place in ending.short_rows and not (ending.has_line_end and _is_ragged(body, ending)):
        raise _cut_error(place, f"has {ending.short_rows[place]} of {width} cells")
    if not ending.has_line_end:
        last_cell = body[width - 1].iloc[-1]
        if _looks_cut(body[width - 1]):
            raise _cut_error(place, f"stops at {last_cell!r} with no line end")
        notes.append(f"Row {place + 1} stops at {last_cell!r} with no line end. Check that the file is whole.")
    return body
