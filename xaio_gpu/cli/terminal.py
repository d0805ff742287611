"""Text for a terminal."""

import json
from collections.abc import Collection

import pandas as pd

from ..common.figures import Figures


def printable(text: str) -> str:
    """The text on one line, with no character that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text).strip()


def records(table: pd.DataFrame) -> list[dict[str, object]]:
    """A table's lines for JSON, with null for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def print_json(result: dict[str, object]) -> None:
    """A value of a type that JSON lacks becomes its text."""
    print(json.dumps(result, indent=2, default=lambda value: value.item() if hasattr(value, "item") else str(value)))


def _cells(column: pd.Series) -> list[str]:
    """A column of floats has the decimals that suit its largest."""
    kind = column.dtype.kind
    figures = Figures.for_sizes(False, *column.dropna()) if kind == "f" else None
    spelled = figures.number if figures else "{:,}".format if kind in "iu" else str
    return ["" if pd.isna(value) else printable(spelled(value)) for value in column]


def _padded(name: str, column: pd.Series, is_right: bool) -> list[str]:
    """A column's name and values, as text of one width."""
    cells = [name, *_cells(column)]
    width = max(map(len, cells))
    return [cell.rjust(width) if is_right else cell.ljust(width) for cell in cells]


def aligned(table: pd.DataFrame, to_the_right: Collection[str] = ()) -> str:
    """A table with its text to the left, and its numbers and the named columns to the right."""
    columns = [_padded(name, table[name], name in to_the_right or table[name].dtype.kind in "if") for name in table]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
