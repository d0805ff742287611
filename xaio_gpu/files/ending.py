"""Checks the end of a file of new rows, so that a row that was cut off does not pass for a whole one."""

from typing import NamedTuple

import pandas as pd

from ..common.errors import Option, OptionError
from ..text.shapes import ShapedTexts

MIN_ROWS_TO_COMPARE = 20  # Fewer rows do not show that a cell is unusual.


class FileEnding(NamedTuple):
    """The facts about the end of a text file that are lost once it is split into cells."""

    short_rows: dict[int, int]  # by position, the number of cells in the latest rows that have fewer than usual
    has_line_end: bool  # after the last row


COMPLETE_ENDING = FileEnding({}, has_line_end=True)  # for a workbook, which cannot be cut off unnoticed


def _last_is_unique(texts: ShapedTexts) -> bool:
    """Return whether the last text has a shape that no other has."""
    return bool((texts.shape_of == texts.shape_of[-1]).sum() == 1)


def _is_ragged(body: pd.DataFrame, ending: FileEnding) -> bool:
    """Return whether a short row stands above a full one, as in a file that omits trailing empty cells."""
    is_short = body.index.isin(list(ending.short_rows))
    return bool((is_short[:-1] & ~is_short[1:]).any())


def _cut_error(body: pd.DataFrame, ending: FileEnding, symptom: str) -> ValueError:
    is_short = body.index.isin(list(ending.short_rows))
    short_rows = int(is_short[::-1].cumprod().sum())  # in an unbroken run at the end
    quoted = ", ".join(body.iloc[-1]).strip(", ")[:100]
    return OptionError(
        f"The file seems to be cut off: its last row, row {body.index[-1] + 1}, is {quoted!r} and {symptom}. Get the "
        "whole file. If that row is whole, give it every cell and a line end; if it is a trailer, leave it out with ",
        Option("skip_last", max(short_rows, 1)),
        ".",
    )


def _looks_cut(cells: pd.Series) -> bool:
    """Return whether the last cell's shape is unique, but is the start of another cell's shape."""
    shapes = ShapedTexts.of(cells)
    last_shape = shapes.shapes.iloc[shapes.shape_of[-1]]
    return (
        len(cells) >= MIN_ROWS_TO_COMPARE
        and _last_is_unique(shapes)
        and shapes.shapes.str.startswith(last_shape).sum() > 1
    )


def check_not_cut_off(body: pd.DataFrame, width: int, ending: FileEnding, notes: list[str]) -> None:
    """Raise ValueError if the last of these rows, in a table of `width` columns, is cut off.

    A short row counts as cut off, unless it has a line end and over half of its cells, and the file omits trailing
    empty cells. A row with no line end is refused if its last cell looks like the start of another. Otherwise a note
    quotes that cell.
    """
    position = body.index[-1]
    leaves_out_empty_cells = ending.has_line_end and _is_ragged(body, ending)
    if position in ending.short_rows and not (leaves_out_empty_cells and 2 * ending.short_rows[position] > width):
        raise _cut_error(body, ending, f"has {ending.short_rows[position]} of {width} cells")
    if not ending.has_line_end:
        last_cell = body[width - 1].iloc[-1]
        if _looks_cut(body[width - 1]):
            raise _cut_error(body, ending, f"stops at {last_cell!r} with no line end")
        notes.append(f"Row {position + 1} stops at {last_cell!r} with no line end. Check that the file is whole.")
