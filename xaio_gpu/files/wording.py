"""Reads approved wording from a file or a table."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..prepare import bins
from ..prepare.roles import find_in_any_case
from ..prepare.wording import DIRECTIONS, QUOTE, Phrase
from ..sources.table import AnyTable, Table, nearest_name
from .reading import Source


def cell_text(value: object) -> str | None:
    """None for a blank."""
    if pd.isna(value):
        return None
    return (bins.show(float(value), "number") if isinstance(value, float) else str(value)).strip() or None


def table_of(source: AnyTable | str | os.PathLike, known: str) -> Table:
    """A table as it is, or that of a file which has a column of this name."""
    if not isinstance(source, str | os.PathLike):
        return Table(source)
    sheets = Source(Path(source)).read(known, [])
    return Table(pd.concat([sheet.columns for sheet in sheets]))


def _checked(number: int, cells: dict[str, str | None]) -> Phrase:
    feature = cells["feature"]
    text = cells["text"]
    direction = cells["direction"] and cells["direction"].casefold()
    if feature is None or text is None:
        raise ValueError(f"Line {number} of the wording has no {'text' if feature else 'feature'}. Fill it in.")
    if direction not in (None, *DIRECTIONS):
        raise ValueError(f"Line {number} of the wording has the direction {direction!r}. Give 'for' or 'against'.")
    if "{" in text.replace(QUOTE, ""):
        raise ValueError(f"Line {number} of the wording has the text {text!r}. Only {QUOTE} may stand in braces.")
    return Phrase(feature, direction, cells["value"], cells["target"], cells["code"], text)


def read_wording(source: AnyTable | str | os.PathLike) -> tuple[Phrase, ...]:
    """From a file or a table. Raises ValueError for what is wrong with it whatever the fit."""
    table = table_of(source, "feature")
    found = {field: find_in_any_case(field, table.names) for field in Phrase._fields}
    table.check([found[field] or field for field in ("feature", "text")], "wording's")
    absent = [field for field, name in found.items() if name is None]
    for name in (name for name in table.names if name not in found.values()):
        hint = nearest_name(name, absent)
        if hint.startswith("Did you mean"):  # A misspelt key would widen its lines in silence.
            raise ValueError(f"The wording has a column {name!r}. {hint} If not, remove it.")
    columns = [[None] * table.rows if name is None else map(cell_text, table.on_host(name)) for name in found.values()]
    lines = (dict(zip(found, cells, strict=True)) for cells in zip(*columns, strict=True))
    return tuple(_checked(number, cells) for number, cells in enumerate(lines, 1) if any(cells.values()))


def as_table(phrases: Sequence[Phrase]) -> pd.DataFrame:
    """As `read_wording` takes it."""
    return pd.DataFrame(phrases, columns=Phrase._fields, dtype=object)
