"""The end of a file of new rows: a row that was cut off must not pass for a whole one."""

from typing import NamedTuple

import pandas as pd

from ..prepare.shapes import Texts
from .margins import ROWS_TO_COMPARE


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


def check_whole(body: pd.DataFrame, width: int, ending: Ending, notes: list[str]) -> None:
    """Raise ValueError if the last of these rows, of a table of so many columns, is cut off."""
    place = body.index[-1]
    leaves_out_empty_cells = ending.has_line_end and _is_ragged(body, ending)
    if place in ending.short_rows and not (leaves_out_empty_cells and 2 * ending.short_rows[place] > width):
        raise _cut_error(place, f"has {ending.short_rows[place]} of {width} cells")
    if not ending.has_line_end:
        last_cell = body[width - 1].iloc[-1]
        if _looks_cut(body[width - 1]):
            raise _cut_error(place, f"stops at {last_cell!r} with no line end")
        notes.append(f"Row {place + 1} stops at {last_cell!r} with no line end. Check that the file is whole.")
