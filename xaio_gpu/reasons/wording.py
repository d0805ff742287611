"""Reading approved wording from a file or a table, and checking it against a fit. Each row is one entry."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

from ..encoding import bins
from ..encoding.codebook import Coding
from ..encoding.roles import find_column_loosely
from ..encoding.target_form import TargetForm
from ..engine.phrasebook import VALUE_PLACEHOLDER, Phrase
from ..files.reading import InputFile
from ..tables.frames import AnyTable
from ..tables.table import Table, nearest_name, suggest_name
from ..text.labels import amount_text, loose_key

DIRECTIONS = ("for", "against")


def cell_text(value: object) -> str | None:
    """Return a table's cell as stripped text, or None if it is missing or blank."""
    if pd.isna(value):
        return None
    text = amount_text(float(value), "number") if isinstance(value, float) else str(value)
    return text.strip() or None


def read_table_or_file(source: AnyTable | str | os.PathLike, known_column: str) -> Table:
    """Return a table as it is, or read one from a file, whose header is found by looking for `known_column`."""
    if not isinstance(source, str | os.PathLike):
        return Table(source)
    chunks = InputFile(Path(source)).read(known_column, [])
    return Table(pd.concat([chunk.frame for chunk in chunks]))


def _checked_entry(number: int, cells: dict[str, str | None]) -> Phrase:
    """Return one row of the wording as a Phrase, or raise ValueError. `number` counts the rows from 1."""
    feature = cells["feature"]
    text = cells["text"]
    direction = cells["direction"] and cells["direction"].casefold()
    if feature is None or text is None:
        raise ValueError(f"Entry {number} of the wording has no {'text' if feature else 'feature'}. Fill it in.")
    if direction not in (None, *DIRECTIONS):
        raise ValueError(f"Entry {number} of the wording has the direction {direction!r}. Give 'for' or 'against'.")
    if "{" in text.replace(VALUE_PLACEHOLDER, ""):
        raise ValueError(
            f"Entry {number} of the wording has the text {text!r}. Only {VALUE_PLACEHOLDER} may stand in braces."
        )
    return Phrase(feature, direction, cells["value"], cells["target"], cells["code"], text)


def read_wording(source: AnyTable | str | os.PathLike) -> tuple[Phrase, ...]:
    """Return the entries of a file or a table of wording. Raise ValueError for faults that need no fit to be seen."""
    table = read_table_or_file(source, "feature")
    column_of = {field: find_column_loosely(field, table.names) for field in Phrase._fields}
    table.check_columns([column_of[field] or field for field in ("feature", "text")], "wording's")
    absent_fields = [field for field, name in column_of.items() if name is None]
    other_columns = [name for name in table.names if name not in column_of.values()]
    for name in other_columns:
        if meant := nearest_name(name, absent_fields):  # Without that column, its entries would apply to more reasons.
            raise ValueError(f"The wording has a column {name!r}. Did you mean {meant!r}? If not, remove it.")
    columns = [
        [None] * table.rows if name is None else map(cell_text, table.host_column(name)) for name in column_of.values()
    ]
    entries = (dict(zip(column_of, cells, strict=True)) for cells in zip(*columns, strict=True))
    return tuple(_checked_entry(number, cells) for number, cells in enumerate(entries, 1) if any(cells.values()))


def wording_table(phrases: Sequence[Phrase]) -> pd.DataFrame:
    """Return the entries as a table that `read_wording` can read back."""
    return pd.DataFrame(phrases, columns=Phrase._fields, dtype=object)


def _check_not_a_bin(phrase: Phrase, coding: Coding) -> None:
    """Raise ValueError if an entry's value is a bin that covers a range, since another fit may have other edges."""
    bin_labels = bins.bin_labels(coding.edges, coding.unit or "number") if coding.edges else []
    if phrase.value in bin_labels and {"<", ">"} & set(phrase.value or ""):
        raise ValueError(
            f"The wording for {phrase.feature!r} has the value {phrase.value!r}, a bin that the next fit may move. "
            "Leave the value blank, and give a direction."
        )


def check_wording(
    phrases: Sequence[Phrase], codebook: Sequence[Coding], form: TargetForm, columns: Sequence[Hashable]
) -> None:
    """Raise ValueError unless the wording suits the fit, whose table has these `columns`.

    An entry may be for a column or a value that the fit does not explain, so that the wording outlives a new fit.
    """
    coding_of = {coding.name: coding for coding in codebook}
    keys = set()
    for phrase in phrases:
        name = find_column_loosely(phrase.feature, columns)
        if name is None:
            hint = suggest_name(phrase.feature, columns)
            raise ValueError(f"The wording names {phrase.feature!r}, which is not a column of the fit. {hint}")
        if phrase.target is not None and form.find_class(phrase.target) is None:
            hint = suggest_name(phrase.target, form.names, "classes")
            raise ValueError(f"The wording has the target {phrase.target!r}, which is no class. {hint}")
        if phrase.direction and phrase.target is None and len(form.names) > 1:
            raise ValueError(
                f"The wording for {phrase.feature!r} is {phrase.direction!r} a class, but does not say which. "
                f"Add a column 'target' that holds one of {form.names[:12]}."
            )
        if name in coding_of:
            _check_not_a_bin(phrase, coding_of[name])
        key = name, phrase.direction, loose_key(phrase.value), phrase.target and form.find_class(phrase.target)
        if key in keys:
            details = " ".join(filter(None, [phrase.direction, phrase.value, phrase.target]))
            raise ValueError(f"The wording has two entries for {phrase.feature!r} {details}. Keep one.")
        keys.add(key)
