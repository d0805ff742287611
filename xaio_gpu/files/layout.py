"""Tells a file's header and data from what people put around them: titles, units, notes and totals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..prepare.labels import FEW_LEVELS, name_key
from .ending import Ending, without_trailer

HEAD_LINES = 100  # The header is looked for in these.
_TOTAL = r"(?i)((grand |sub)?totals?|sum|average|mean):?"
_NUMBER_LIKE = r"[\W\d]*\d[\W\d]*"  # digits and punctuation
_WORD = r"[^\W\d]{2}"


class Header(NamedTuple):
    """The row that most likely names the columns."""

    has_known_name: bool
    filled_cells: int
    place: int


class Edges(NamedTuple):
    """Whether a part of a table holds the table's first rows, and whether it holds the last."""

    starts: bool
    ends: bool


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_a_value(rows: Sequence[Sequence[str]], wide: list[int], named: list[int]) -> bool:
    """A name that is far down, or in several different rows, is a value rather than a column's name.

    `wide` is the places of the rows that could be a header, and `named` those among them that hold the name.
    """
    if named[0] == wide[0]:
        return False
    different_rows = {tuple(rows[place]) for place in named}
    return named[0] not in wide[:5] or len(different_rows) > 1


def find_header(rows: Sequence[Sequence[str]], known: str) -> Header:
    """The likeliest header among a file's first rows, given the name of one of its columns."""
    if not rows:
        return Header(has_known_name=False, filled_cells=0, place=0)
    filled = [_count_filled(row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    wide = [place for place, cells in enumerate(filled) if cells > 1 and cells >= 0.75 * usual]
    named = [place for place in wide if name_key(known) in map(name_key, rows[place])]
    if named and _is_a_value(rows, wide, named):
        named = []
    full = [place for place in wide if filled[place] >= usual]
    candidates = named or full or wide or [0]
    place = candidates[0]
    return Header(has_known_name=bool(named), filled_cells=filled[place], place=place)


def _are_few_categories(cells: pd.Series) -> bool:
    return len(cells) >= 2 * FEW_LEVELS and cells.nunique() <= min(FEW_LEVELS, len(cells) / 10)


def _are_numbers(cells: pd.Series) -> bool:
    return len(cells) > 2 and cells.head(200).str.fullmatch(_NUMBER_LIKE).mean() > 0.9


def _filled(body: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({j: body[j].str.strip() != "" for j in body}, dtype=bool)


def _blank_rows(body: pd.DataFrame) -> pd.Series:
    """One column rules out nearly every row, so that few are looked at in the others."""
    places = np.arange(len(body))
    for j in body:
        cells = body[j] if places.size == len(body) else body[j].take(places)
        places = places[(cells.str.strip() == "").to_numpy(bool)]
        if not places.size:
            break
    return pd.Series(body.index.isin(body.index[places]), body.index)


def _out_of_place(body: pd.DataFrame, at_edge: np.ndarray) -> np.ndarray:
    """Which rows at an edge of the table are not data.

    Such a row repeats no value of any column, and is either a lone cell, a total, or has a new word where the other
    rows have numbers or a few categories.
    """
    repeats_nothing = at_edge.copy()
    if not repeats_nothing.any():
        return repeats_nothing
    odd = np.zeros_like(at_edge)
    odd[at_edge] = _filled(body[at_edge]).sum(axis=1) == 1
    odd &= odd.any() and _filled(body).any().sum() > 2  # A lone cell stands out only among three columns or more.
    for j in body:
        if not repeats_nothing.any():
            break
        cells = body[j]
        present = (cells.str.strip() != "").to_numpy(bool)
        repeats_nothing &= ~(present & cells.duplicated(keep=False).to_numpy())
        usual = cells[present & ~repeats_nothing]
        suspects = repeats_nothing & present
        if _are_few_categories(usual):
            odd |= suspects
        elif _are_numbers(usual):
            odd[suspects] |= cells[suspects].str.contains(_WORD).to_numpy(bool)
        odd[suspects] |= cells[suspects].str.strip().str.fullmatch(_TOTAL).to_numpy(bool)
    return repeats_nothing & odd


def _repeats_header(body: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Which rows are the header once more."""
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
    repeats = [row for row, *cells in alike.itertuples() if list(map(name_key, cells)) == header]
    return body.index.isin(repeats)


def _at_edge(gap: pd.Series, after_gap: np.ndarray, edges: Edges | None) -> np.ndarray:
    """Of the rows that are not gaps: which are next to one, the table's first, or among its last three."""
    if edges is None:
        return np.zeros_like(after_gap)
    before_gap = gap.shift(-1, fill_value=False)[~gap].to_numpy()
    at_edge = after_gap | before_gap
    at_edge[:1] |= edges.starts
    at_edge[-3:] |= edges.ends
    return at_edge


def _check_one_table(body: pd.DataFrame, out_of_place: np.ndarray, after_gap: np.ndarray) -> None:
    """Raise ValueError at a row that looks like another header: it follows a gap, and data follows it."""
    like_header = out_of_place & after_gap
    if like_header.any():
        like_header[like_header] = _filled(body[like_header]).sum(axis=1) > 1
    for place in np.flatnonzero(like_header[:-1]):
        if place and not out_of_place[place:].all():
            raise ValueError(
                f"Row {body.index[place] + 1} seems to start another table. Put each in a file of its own."
            )


def _note_skipped(rows: pd.Index, kind: str, notes: list[str]) -> None:
    if len(rows):
        notes.append(f"Skipped {len(rows):,} {kind} row(s), the first on row {rows[0] + 1}.")


def _stand_in_name(place: int) -> str:
    return f"column {place + 1}"


def _named_width(names: list[str]) -> int:
    return max((j + 1 for j, name in enumerate(names) if name), default=0)


def _name_columns(body: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The columns up to the header's last, under their names. Raises ValueError for a value beyond it."""
    width = _named_width(names)
    for j in range(width, len(names)):
        filled = body[j].str.strip() != ""
        if filled.any():
            row = filled.idxmax()
            raise ValueError(
                f"Row {row + 1} has {body.at[row, j]!r} beyond the header's last column. Name that column, or put "
                "quotes around values that hold the separator."
            )
    labels = [names[j] or _stand_in_name(j) for j in range(width)]
    return body.iloc[:, :width].set_axis(labels, axis=1).reset_index(drop=True)


def without_nameless_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that have a name or a value."""
    is_used = [
        name != _stand_in_name(place) or bool((cells.str.strip() != "").any())
        for place, (name, cells) in enumerate(table.items())
    ]
    return table if all(is_used) else table.loc[:, is_used]


def data_rows(
    body: pd.DataFrame, names: list[str], edges: Edges | None, ending: Ending | None, notes: list[str]
) -> pd.DataFrame:
    """The data among the rows below the header, under its names.

    `edges` says whether the table starts here, and whether it ends here. With None, only empty rows and headers go.
    With an `ending`, these are the last of some new rows, which must be whole.
    """
    all_rows = body.index
    blank = _blank_rows(body)
    repeated = _repeats_header(body, names)
    gap = blank | repeated
    body = body[~gap] if gap.any() else body

    after_gap = gap.shift(1, fill_value=False)[~gap].to_numpy()
    out_of_place = _out_of_place(body, _at_edge(gap, after_gap, edges))
    _check_one_table(body, out_of_place, after_gap)

    _note_skipped(all_rows[repeated], "repeated header", notes)
    if edges is None:
        _note_skipped(all_rows[blank], "empty", notes)
    _note_skipped(body.index[out_of_place], "title, unit, note or total", notes)
    body = body[~out_of_place] if out_of_place.any() else body
    if ending and len(body):
        ending = ending._replace(has_line_end=ending.has_line_end or bool(gap.iloc[-1]))
        body = without_trailer(body, _named_width(names), ending, notes)
    return _name_columns(body, names)
