"""Tells a file's header and data from what people put around them: titles, units, notes and totals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..prepare.features import FEW_LEVELS

HEAD_LINES = 100  # The header is looked for in these.
_TOTAL = r"(?i)((grand |sub)?totals?|sum|average|mean):?"


def name_key(name: object) -> str:
    """Equal for names that differ only in spaces and letter case."""
    return " ".join(str(name).split()).casefold()


def find_header(rows: Sequence[Sequence[str]], known: str) -> tuple[bool, int, int]:
    """The likeliest header among a file's first rows: whether it holds the known name, its cells, and its place."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows] or [0]
    usual = sorted(filled)[len(filled) // 2]
    wide = [place for place, cells in enumerate(filled[: len(rows)]) if cells > 1 and cells >= 0.75 * usual]
    named = [place for place in wide if name_key(known) in map(name_key, rows[place])]
    # A name that is far down, or in several different rows, is a value rather than a column's name.
    if named and named[0] != wide[0] and (named[0] not in wide[:5] or len({tuple(rows[p]) for p in named}) > 1):
        named = []
    place = (named or [place for place in wide if filled[place] >= usual] or wide or [0])[0]
    return bool(named), filled[place], place


def _out_of_place(body: pd.DataFrame, filled: pd.DataFrame, at_edge: np.ndarray) -> np.ndarray:
    """Which rows at an edge of the table are not data.

    Such a row repeats no value of any column, and is either a lone cell, a total, or has a new word where the other
    rows have numbers or a few categories.
    """
    foreign, odd = at_edge.copy(), filled.sum(axis=1).to_numpy() == 1
    odd &= filled.any().sum() > 2
    for j in body:
        if not foreign.any():
            break
        cells, present = body[j], filled[j].to_numpy()
        foreign &= ~(present & cells.duplicated(keep=False).to_numpy())
        usual = cells[present & ~foreign]
        suspects = foreign & present
        if len(usual) >= 2 * FEW_LEVELS and usual.nunique() <= min(FEW_LEVELS, len(usual) / 10):
            odd |= suspects
        elif len(usual) > 2 and usual.head(200).str.fullmatch(r"[\W\d]*\d[\W\d]*").mean() > 0.9:
            odd[suspects] |= cells[suspects].str.contains(r"[^\W\d]{2}").to_numpy(bool)
        odd[suspects] |= cells[suspects].str.strip().str.fullmatch(_TOTAL).to_numpy(bool)
    return foreign & odd


def data_rows(body: pd.DataFrame, names: list[str], edges: tuple[bool, bool] | None, notes: list[str]) -> pd.DataFrame:
    """The data among the rows below the header, under its names.

    `edges` says whether the table starts here, and whether it ends here. With None, only empty rows and headers go.
    """
    filled = pd.DataFrame({j: body[j].str.strip() != "" for j in body}, dtype=bool)
    blank, first = ~filled.any(axis=1), next((j for j, name in enumerate(names) if name), 0)
    header = [*map(name_key, names)]
    alike = body[body[first].str.strip().str.lower() == names[first].lower()]
    repeated = body.index.isin([row for row, *cells in alike.itertuples() if [*map(name_key, cells)] == header])

    gap = blank | repeated
    after_gap = gap.shift(1, fill_value=False)[~gap].to_numpy()
    at_edge = after_gap | gap.shift(-1, fill_value=False)[~gap].to_numpy()
    skipped = {"repeated header": body.index[repeated]}
    if edges:
        at_edge[:1] |= edges[0]
        at_edge[-3:] |= edges[1]
    else:
        at_edge[:], skipped["empty"] = False, body.index[blank]
    body, filled = body[~gap], filled[~gap]
    foreign = _out_of_place(body, filled, at_edge)
    for place in np.flatnonzero((foreign & after_gap & (filled.sum(axis=1) > 1))[:-1]):
        if place and not foreign[place:].all():
            raise ValueError(
                f"Row {body.index[place] + 1} seems to start another table. Put each in a file of its own."
            )
    skipped["title, unit, note or total"] = body.index[foreign]
    notes += [
        f"Skipped {len(r):,} {kind} row(s), the first on row {r[0] + 1}." for kind, r in skipped.items() if len(r)
    ]
    body, filled = body[~foreign], filled[~foreign]

    width = max((j + 1 for j, name in enumerate(names) if name), default=0)
    for j in range(width, len(names)):
        if filled[j].any():
            row = filled[j].idxmax()
            raise ValueError(
                f"Row {row + 1} has {body.at[row, j]!r} beyond the header's last column. Name that column, or put "
                "quotes around values that hold the separator."
            )
    used = [j for j in range(width) if names[j] or filled[j].any()]
    return body[used].set_axis([names[j] or f"column {j + 1}" for j in used], axis=1).reset_index(drop=True)
