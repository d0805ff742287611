"""Keeps the rows below a header that are not empty and do not repeat it, and names their columns."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ..profiling.non_data.skipping import are_headers
from ..text.labels import name_key, stand_in_position
from .ending import FileEnding, check_not_cut_off
from .header import HEAD_ROWS, NUMBER_LIKE, is_another_header

Purpose = Literal["fit", "feed"]
"""What a file is read for. In a feed, the last row is checked for being cut off, and skipped empty rows are noted."""


class BodyChunk(NamedTuple):
    """One chunk of the rows below a header. Its index is the rows' positions in the file."""

    rows: pd.DataFrame
    ending: FileEnding | None  # None unless it is the file's last chunk
    skip_first: int = 0  # the rows at its start that the user has said are not data
    skip_last: int = 0


def _blank_rows(body: pd.DataFrame) -> np.ndarray:
    """Return a mask of the empty rows. One column rules out nearly every row, so few are checked in the others."""
    positions = np.arange(len(body))
    for j in body:
        cells = body[j] if positions.size == len(body) else body[j].take(positions)
        positions = positions[(cells.str.strip() == "").to_numpy(bool)]
        if not positions.size:
            break
    return body.index.isin(body.index[positions])


def _repeats_header(body: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Return a mask of the rows that repeat the header, unless they could as well be data: see `are_headers`."""
    names = [name if stand_in_position(name) is None else "" for name in names]
    if not any(names):
        return np.zeros(len(body), bool)
    # One column rules out nearly every row, mostly by its cells' lengths, so that few are compared cell by cell.
    longest = max(range(len(names)), key=lambda j: len(names[j]))
    long_enough = body[longest][body[longest].str.len().to_numpy(int) >= len(names[longest])]
    positions = long_enough.index[(long_enough.str.strip().str.lower() == names[longest].lower()).to_numpy(bool)]
    if positions.empty:
        return np.zeros(len(body), bool)
    alike = body.loc[positions]
    header = list(map(name_key, names))
    repeats = [row for row, *cells in alike.itertuples() if list(map(name_key, cells[: len(names)])) == header]
    is_repeat = body.index.isin(repeats)
    others = {name: body[j][~is_repeat] for j, name in enumerate(names) if name and repeats}
    has_numbers = any(cells[:HEAD_ROWS].str.fullmatch(NUMBER_LIKE).any() for cells in others.values())
    are_labels = all((cells == name).any() for name, cells in others.items())
    return is_repeat & are_headers(np.flatnonzero(is_repeat), has_numbers=has_numbers, are_labels_elsewhere=are_labels)


def _titles(rows: pd.DataFrame, is_blank: np.ndarray, is_header: np.ndarray) -> np.ndarray:
    """Return a mask of the titles: rows of a single cell, between an empty row and a repeated header."""
    is_title = np.zeros(len(rows), bool)
    for position in np.flatnonzero(is_blank[:-2] & is_header[2:]) + 1:
        is_title[position] = (rows.iloc[position].str.strip() != "").sum() == 1
    return is_title


def _check_one_table(rows: pd.DataFrame, is_gap: np.ndarray) -> None:
    """Raise ValueError at a row that looks like another header: it follows a gap, and data follows it."""
    starts = np.flatnonzero(is_gap[:-2] & ~is_gap[1:-1] & ~is_gap[2:]) + 1
    for j in rows:
        starts = starts[~rows[j].take(starts).str.fullmatch(NUMBER_LIKE).to_numpy(bool)] if starts.size else starts
    for position in starts:
        above = rows[max(position - HEAD_ROWS, 0) : position]
        if is_another_header(rows.iloc[position].tolist(), above.to_numpy().tolist()):
            raise ValueError(
                f"Row {rows.index[position] + 1} seems to start another table. Put each table in a file of its own."
            )


def _note_skipped(rows: pd.Index, kind: str, notes: list[str]) -> None:
    if len(rows):
        notes.append(f"Skipped {len(rows):,} {kind} row(s), the first on row {rows[0] + 1}.")


def _name_columns(body: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return the columns up to the header's last, under their names. Raises ValueError for a value beyond it."""
    for j in body.columns[len(names) :]:
        filled = body[j].str.strip() != ""
        if filled.any():
            row = filled.idxmax()
            raise ValueError(
                f"Row {row + 1} has {body.at[row, j]!r} beyond the header's last column. Name that column, or put "
                "quotes around values that hold the separator."
            )
    return body.iloc[:, : len(names)].set_axis(names, axis=1)


def without_nameless_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table without the columns that have neither a name nor a value."""
    is_used = [
        stand_in_position(name) is None or bool((cells.str.strip() != "").any()) for name, cells in table.items()
    ]
    return table if all(is_used) else table.loc[:, is_used]


def data_rows(chunk: BodyChunk, names: list[str], purpose: Purpose, notes: list[str]) -> pd.DataFrame:
    """Return a chunk's rows of data under the header's names, still indexed by their positions in the file.

    What was skipped is added to `notes`. Raises ValueError if another table starts, or if a feed seems to be cut off.
    """
    rows = chunk.rows
    is_blank = _blank_rows(rows)
    is_header = _repeats_header(rows, names)
    is_title = _titles(rows, is_blank, is_header)
    _note_skipped(rows.index[is_header], "repeated header", notes)
    _note_skipped(rows.index[is_title], "title", notes)
    if purpose == "feed":
        _note_skipped(rows.index[is_blank], "empty", notes)
    is_gap = is_blank | is_header | is_title
    if chunk.skip_first or chunk.skip_last:
        filled = np.flatnonzero(~is_gap)
        is_gap[[*filled[: chunk.skip_first], *filled[::-1][: chunk.skip_last]]] = True
    _check_one_table(rows, is_gap)
    body = rows[~is_gap] if is_gap.any() else rows
    if purpose == "feed" and chunk.ending and len(body):
        has_line_end = chunk.ending.has_line_end or body.index[-1] != rows.index[-1]
        check_not_cut_off(body, len(names), chunk.ending._replace(has_line_end=has_line_end), notes)
    return _name_columns(body, names)
