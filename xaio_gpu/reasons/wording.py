"""Reads approved wording from a file or a table."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

from ..encoding import bins
from ..encoding.codebook import Coding
from ..encoding.roles import find_in_any_case
from ..encoding.target_form import TargetForm
from ..engine.phrasebook import QUOTE, Phrase
from ..files.reading import InputFile
from ..tables.table import AnyTable, Table, nearest_name
from ..text.labels import loose_key, show

DIRECTIONS = ("for", "against")


def cell_text(value: object) -> str | None:
    """None for a blank."""
    if pd.isna(value):
        return None
    return (show(float(value), "number") if isinstance(value, float) else str(value)).strip() or None


def table_of(source: AnyTable | str | os.PathLike, known: str) -> Table:
    """A table as it is, or that of a file which has a column of this name."""
    if not isinstance(source, str | os.PathLike):
        return Table(source)
    sheets = InputFile(Path(source)).read(known, [])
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


def _check_value(phrase: Phrase, coding: Coding) -> None:
    ranges = bins.labels(coding.edges, coding.unit or "number") if coding.edges else []
    if phrase.value in ranges and {"<", ">"} & set(phrase.value or ""):
        raise ValueError(
            f"The wording for {phrase.feature!r} has the value {phrase.value!r}, a bin that the next fit may move. "
            "Leave the value blank, and give a direction."
        )


def check_wording(
    phrases: Sequence[Phrase], codebook: Sequence[Coding], form: TargetForm, columns: Sequence[Hashable]
) -> None:
    """Raise ValueError unless the phrases suit the fit. They may be for columns and values that it does not explain."""
    coding_of = {coding.name: coding for coding in codebook}
    keys = set()
    for phrase in phrases:
        name = find_in_any_case(phrase.feature, columns)
        if name is None:
            hint = nearest_name(phrase.feature, columns)
            raise ValueError(f"The wording names {phrase.feature!r}, which is no column of the fit. {hint}")
        if phrase.target is not None and form.find(phrase.target) is None:
            hint = nearest_name(phrase.target, form.names, "classes")
            raise ValueError(f"The wording has the target {phrase.target!r}, which is no class. {hint}")
        if phrase.direction and phrase.target is None and len(form.names) > 1:
            raise ValueError(
                f"The wording for {phrase.feature!r} is {phrase.direction!r} a class, but does not say which. "
                f"Add a column 'target' that holds one of {form.names[:12]}."
            )
        if name in coding_of:
            _check_value(phrase, coding_of[name])
        key = name, phrase.direction, loose_key(phrase.value), phrase.target and form.find(phrase.target)
        if key in keys:
            which = " ".join(filter(None, phrase[1:4]))
            raise ValueError(f"The wording has two lines for {phrase.feature!r} {which}. Keep one.")
        keys.add(key)
