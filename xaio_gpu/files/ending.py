"""The end of a file of new rows: a trailer is no row, and a row that was cut off must not pass for one."""

import re
from typing import NamedTuple

import pandas as pd

from ..prepare.shapes import Texts

MOST_TRAILER_ROWS = 5
ROWS_TO_COMPARE = 20
ROWS_TO_JUDGE_BY = 1000
_NUMBER = re.compile(r"-?[\d,. ]+")
_TRAILER = re.compile(
    r"\W*((grand |sub)?totals?|sum|average|mean|trailer|trlr?|footer|eof|end( of .*)?|"
    r"(total |row |record )?(count|rows|records)|[\d,.]+ (rows?|records?)\b.*)(\W+[\d\W]*)?",
    re.IGNORECASE,
)


class Ending(NamedTuple):
    """What only the splitting of a text file shows."""

    short_rows: dict[int, int]  # the cells of the latest rows that have fewer than most, by their places
    has_line_end: bool


WHOLE = Ending({}, has_line_end=True)


def _is_unique(texts: Texts) -> bool:
    """Whether the last is written like no other."""
    return bool((texts.shape_of == texts.shape_of[-1]).sum() == 1)


def _is_ragged(body: pd.DataFrame, ending: Ending) -> bool:
    """Whether a short row stands above a full one, as in a file that leaves out empty cells at the end."""
    is_short = body.index.isin(list(ending.short_rows))
    return bool((is_short[:-1] & ~is_short[1:]).any())


def _lone_gaps(body: pd.DataFrame) -> int:
    """The last row's empty cells in columns that have no others."""
    surely_data = body.iloc[: max(1, len(body) - MOST_TRAILER_ROWS)]
    return sum(not body[j].iloc[-1].strip() and bool((surely_data[j] != "").all()) for j in body)


def _has_a_sum(body: pd.DataFrame) -> bool:
    """Whether the last row has a number that is longer than all above it."""
    columns = [cells for _, cells in body.items() if _NUMBER.fullmatch(cells.iloc[-1])]
    return any(len(cells.iloc[-1]) > cells.iloc[:-1].str.len().max() for cells in columns)


def _starts_oddly(cells: pd.Series) -> bool:
    """Of the first column: whether its last cell alone has no digit, or is new among a few labels."""
    above = cells.iloc[:-1].tail(ROWS_TO_JUDGE_BY)
    last = cells.iloc[-1]
    if len(above) < ROWS_TO_COMPARE or any(map(str.isdigit, last)) or (cells == last).sum() > 1:
        return False
    return bool(above.str.contains(r"\d").all()) or above.nunique() <= len(above) / 10


def _is_trailer(body: pd.DataFrame, width: int, ending: Ending) -> bool:
    """Of the last row. An applicant's row may be odd too, so it takes two signs."""
    cells = [cell.strip() for cell in body.iloc[-1]]
    first = next((j for j, cell in enumerate(cells) if cell), 0)
    length = ending.short_rows.get(body.index[-1], width)
    if _TRAILER.fullmatch(cells[first]) and body[first].eq(body[first].iloc[-1]).sum() == 1:
        return length < width or len(body) == 1 or _lone_gaps(body) > 0 or _has_a_sum(body)
    is_ended = ending.has_line_end or not cells[first].isprintable()  # as by the end mark of DOS
    if length < width:
        is_like_no_row = _is_unique(Texts.of(body[0])) and not cells[0][:1].isdigit()
        return is_ended and 2 * length <= width and is_like_no_row
    return _starts_oddly(body[0]) and (_has_a_sum(body) or (bool(cells[0]) and _lone_gaps(body) > 1))


def _cut_error(place: int, sign: str) -> ValueError:
    return ValueError(
        f"The file seems to be cut off: its last row, row {place + 1}, {sign}. Get the whole file. If that row is "
        "whole, give it every cell and a line end."
    )


def _looks_cut(cells: pd.Series) -> bool:
    """Whether the last cell is written like no other, but like the start of one."""
    shapes = Texts.of(cells)
    own = shapes.shapes.iloc[shapes.shape_of[-1]]
    return len(cells) >= ROWS_TO_COMPARE and _is_unique(shapes) and shapes.shapes.str.startswith(own).sum() > 1


def without_trailer(body: pd.DataFrame, width: int, ending: Ending, notes: list[str]) -> pd.DataFrame:
    """The last rows of a table of so many columns, none of them empty. Raises ValueError if it is cut off."""
    for _ in range(MOST_TRAILER_ROWS):
        if body.empty or not _is_trailer(body.iloc[:, :width], width, ending):
            break
        shown = " ".join(" ".join(body.iloc[-1]).split())[:60]
        notes.append(f"Skipped row {body.index[-1] + 1}, a trailer: {shown!r}.")
        body = body.iloc[:-1]
        ending = ending._replace(has_line_end=True)
    if body.empty:
        return body
    place = body.index[-1]
    leaves_out_empty_cells = ending.has_line_end and _is_ragged(body, ending)
    if place in ending.short_rows and not (leaves_out_empty_cells and 2 * ending.short_rows[place] > width):
        raise _cut_error(place, f"has {ending.short_rows[place]} of {width} cells")
    if not ending.has_line_end:
        last_cell = body[width - 1].iloc[-1]
        if _looks_cut(body[width - 1]):
            raise _cut_error(place, f"stops at {last_cell!r} with no line end")
        notes.append(f"Row {place + 1} stops at {last_cell!r} with no line end. Check that the file is whole.")
    return body
