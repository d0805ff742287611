"""Keeps the rows below a header that are data, and names their columns."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ..prepare.labels import name_key, stand_in_place
from .ending import Ending, check_whole
from .margins import find_margins

MOST_QUOTED = 5  # of the rows that one part skips

Purpose = Literal["fit", "list", "feed"]
"""Of a list, no row is taken for a title, a note or a total by its looks. A feed's end is checked."""


class Part(NamedTuple):
    """Some rows below the header, with their places in the file as the index."""

    rows: pd.DataFrame
    is_first: bool
    ending: Ending | None  # if it is the last


def _blank_rows(body: pd.DataFrame) -> pd.Series:
    """One column rules out nearly every row, so that few are looked at in the others."""
    places = np.arange(len(body))
    for j in body:
        cells = body[j] if places.size == len(body) else body[j].take(places)
        places = places[(cells.str.strip() == "").to_numpy(bool)]
        if not places.size:
            break
    return pd.Series(body.index.isin(body.index[places]), body.index)


def repeats_header(body: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Which rows are the header once more."""
    names = [name if stand_in_place(name) is None else "" for name in names]
    if not any(names):
        return np.zeros(len(body), bool)
    # The cells' lengths rule out nearly every row, or else one column does, so that few are compared cell by cell.
    longest_first = sorted(range(len(names)), key=lambda j: -len(names[j]))
    is_long_enough = np.ones(len(body), bool)
    for j in longest_first:
        is_long_enough &= body[j].str.len().to_numpy(int) >= len(names[j])
        if not is_long_enough.any():
            return is_long_enough
    telling = longest_first[0]
    alike = body[body[telling].str.strip().str.lower() == names[telling].lower()]
    header = list(map(name_key, names))
    repeats = [row for row, *cells in alike.itertuples() if list(map(name_key, cells[: len(names)])) == header]
    is_repeat = body.index.isin(repeats)
    # Each name may be a label of its column too, as churn is beside stay.
    are_labels = is_repeat.any() and all((body[j][~is_repeat] == name).any() for j, name in enumerate(names) if name)
    return is_repeat & (not are_labels)


def _short_rows(body: pd.DataFrame, width: int, ending: Ending | None, purpose: Purpose) -> np.ndarray:
    """Those that lack half their cells or more, unless that may be because a feed was cut off there."""
    if ending is None or body.empty:
        return np.zeros(len(body), bool)
    is_short = body.index.isin([place for place, cells in ending.short_rows.items() if 2 * cells <= width + 1])
    is_short[-1] &= ending.has_line_end or purpose == "fit"
    return is_short


def _check_one_table(body: pd.DataFrame, is_odd: np.ndarray, starts_anew: np.ndarray) -> None:
    """Raise ValueError at a row that looks like another header: it follows a gap, and data follows it."""
    for place in np.flatnonzero(starts_anew[:-1]):
        if place and not is_odd[place:].all():
            raise ValueError(
                f"Row {body.index[place] + 1} seems to start another table. Put each in a file of its own."
            )


def _note_skipped(rows: pd.Index, kind: str, notes: list[str]) -> None:
    if len(rows):
        notes.append(f"Skipped {len(rows):,} {kind} row(s), the first on row {rows[0] + 1}.")


def _note_margins(rows: pd.DataFrame, are_trailers: np.ndarray, notes: list[str]) -> None:
    for (place, *cells), is_trailer in zip(rows[:MOST_QUOTED].itertuples(), are_trailers, strict=False):
        kind = "a total or a trailer" if is_trailer else "a title, units, a note or a total"
        notes.append(f"Skipped row {place + 1}, {kind}: {' '.join(' '.join(cells).split())[:60]!r}.")
    _note_skipped(rows.index[MOST_QUOTED:], "more such", notes)


def _without_margins(part: Part, gap: pd.Series, width: int, purpose: Purpose, notes: list[str]) -> pd.DataFrame:
    body = part.rows[~gap] if gap.any() else part.rows
    after_gap = gap.shift(1, fill_value=False)[~gap].to_numpy()
    starts = gap.shift(1, fill_value=part.is_first)[~gap].to_numpy()
    stops = gap.shift(-1, fill_value=part.ending is not None)[~gap].to_numpy()
    is_short = _short_rows(body, width, part.ending, purpose)
    is_odd, is_like_header = find_margins(body.iloc[:, :width], starts, stops, is_short)
    if not is_odd.any():
        return body
    _check_one_table(body, is_odd, is_like_header & after_gap)
    is_trailer = np.logical_and.accumulate(is_odd[::-1])[::-1] & (part.ending is not None)
    _note_margins(body[is_odd], is_trailer[is_odd], notes)
    return body[~is_odd]


def _name_columns(body: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The columns up to the header's last, under their names. Raises ValueError for a value beyond it."""
    for j in body.columns[len(names) :]:
        filled = body[j].str.strip() != ""
        if filled.any():
            row = filled.idxmax()
            raise ValueError(
                f"Row {row + 1} has {body.at[row, j]!r} beyond the header's last column. Name that column, or put "
                "quotes around values that hold the separator."
            )
    return body.iloc[:, : len(names)].set_axis(names, axis=1).reset_index(drop=True)


def without_nameless_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that have a name or a value."""
    is_used = [stand_in_place(name) is None or bool((cells.str.strip() != "").any()) for name, cells in table.items()]
    return table if all(is_used) else table.loc[:, is_used]


def data_rows(part: Part, names: list[str], purpose: Purpose, notes: list[str]) -> pd.DataFrame:
    """The data among the rows, under the names."""
    all_rows = part.rows
    blank = _blank_rows(all_rows)
    repeated = repeats_header(all_rows, names)
    gap = blank | repeated
    _note_skipped(all_rows.index[repeated], "repeated header", notes)
    if purpose != "fit":
        _note_skipped(all_rows.index[blank], "empty", notes)
    body = all_rows[~gap] if purpose == "list" else _without_margins(part, gap, len(names), purpose, notes)
    if purpose == "feed" and part.ending and len(body):
        has_line_end = part.ending.has_line_end or body.index[-1] != all_rows.index[-1]
        check_whole(body, len(names), part.ending._replace(has_line_end=has_line_end), notes)
    return _name_columns(body, names)
