"""The formatting of what the commands print: safe text, aligned tables and JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.formatting import NumberFormat

if TYPE_CHECKING:
    import pandas as pd


def printable(text: str) -> str:
    """Return the text on one line, with a space for each control character, which a terminal might obey."""
    return "".join(character if character.isprintable() else " " for character in text).strip()


def report_note(path: Path) -> str:
    """Return the note that says where a report was written."""
    return f"Wrote the report to {path}"


def json_rows(table: pd.DataFrame) -> list[dict[str, object]]:
    """Return a table's rows as JSON objects, with null for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _json_fallback(value: object) -> object:
    return value.item() if hasattr(value, "item") else str(value)


def print_json(result: dict[str, object]) -> None:
    """Print a result as JSON. A NumPy scalar is unwrapped, and any other type that JSON lacks becomes text."""
    print(json.dumps(result, indent=2, default=_json_fallback))


def _cells(column: pd.Series) -> list[str]:
    """Return a column's values as text. Floats all get the decimals that suit the largest."""
    format_value: Callable[..., str] = str
    if column.dtype.kind == "f":
        format_value = NumberFormat.for_sizes(False, *column.dropna()).number
    elif column.dtype.kind in "iu":
        format_value = "{:,}".format
    pairs = zip(column, column.isna(), strict=True)
    return ["" if is_missing else printable(format_value(value)) for value, is_missing in pairs]


def _padded(name: str, column: pd.Series, is_right: bool) -> list[str]:
    """Return a column's name and values, as texts of one width."""
    cells = [name, *_cells(column)]
    width = max(map(len, cells))
    return [cell.rjust(width) if is_right else cell.ljust(width) for cell in cells]


def aligned(table: pd.DataFrame, to_the_right: Collection[str] = ()) -> str:
    """Return a table as lines of text. Numbers, and the columns `to_the_right`, are aligned to the right."""
    columns = [_padded(name, table[name], name in to_the_right or table[name].dtype.kind in "if") for name in table]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
