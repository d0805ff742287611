"""The end of a file of new rows: a row that was cut off must not pass for a whole one."""

from typing import NamedTuple

import pandas as pd

from ..common.errors import Option, OptionError
from ..text.shapes import ShapedTexts

ROWS_TO_COMPARE = 20  # Fewer do not show that a cell is unusual.


class FileEnding(NamedTuple):
    """What only the splitting of a text file shows."""

    short_rows: dict[int, int]  # the cells of the latest rows that have fewer than most, by their places
    has_line_end: bool


WHOLE = FileEnding({}, has_line_end=True)


def _is_unique(texts: ShapedTexts) -> bool:
    """Whether the last is written like no other."""
    return bool((texts.shape_of == texts.shape_of[-1]).sum() == 1)


def _is_ragged(body: pd.DataFrame, ending: FileEnding) -> bool:
    """Whether a short row stands above a full one, as in a file that leaves out empty cells at the end."""
    is_short = body.index.isin(list(ending.short_rows))
    return bool((is_short[:-1] & ~is_short[1:]).any())


def _cut_error(body: pd.DataFrame, ending: FileEnding, sign: str) -> ValueError:
    short_rows = int(body.index.isin(list(ending.short_rows))[::-1].cumprod().sum())
    quoted = ", ".join(body.iloc[-1]).strip(", ")[:100]
    return OptionError(
        f"The file seems to be cut off: its last row, row {body.index[-1] + 1}, is {quoted!r} and {sign}. Get the "
        "whole file. If that row is whole, give it every cell and a line end; if it is a trailer, leave it out with ",
        Option("skip_last", max(short_rows, 1)),
        ".",
    )


def _looks_cut(cells: pd.Series) -> bool:
    """Whether the last cell is written like no other, but like the start of one."""
    shapes = ShapedTexts.of(cells)
    own = shapes.shapes.iloc[shapes.shape_of[-1]]
    return len(cells) >= ROWS_TO_COMPARE and _is_unique(shapes) and shapes.shapes.str.startswith(own).sum() > 1


def check_whole(body: pd.DataFrame, width: int, ending: FileEnding, notes: list[str]) -> None:
    """Raise ValueError if the last of these rows, of a table of so many columns, is cut off."""
    position = body.index[-1]
    leaves_out_empty_cells = ending.has_line_end and _is_ragged(body, ending)
    if position in ending.short_rows and not (leaves_out_empty_cells and 2 * ending.short_rows[position] > width):
        raise _cut_error(body, ending, f"has {ending.short_rows[position]} of {width} cells")
    if not ending.has_line_end:
        last_cell = body[width - 1].iloc[-1]
        if _looks_cut(body[width - 1]):
            raise _cut_error(body, ending, f"stops at {last_cell!r} with no line end")
        notes.append(f"Row {position + 1} stops at {last_cell!r} with no line end. Check that the file is whole.")
