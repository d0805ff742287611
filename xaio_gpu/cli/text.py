"""Text for a terminal."""

from typing import Any

import pandas as pd


def printable(text: str) -> str:
    """The text on one line, with no character that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text).strip()


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table's lines for JSON, with null for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def aligned(table: pd.DataFrame) -> str:
    """A table with its text to the left and its numbers to the right."""
    columns = []
    for name in table:
        kind = table[name].dtype.kind
        style = ",.0f" if kind == "f" and table[name].abs().max() >= 1000 else ".4f" if kind == "f" else ""
        if kind == "f" and table[name].abs().max() < 0.001:
            style = ".2e"
        cells = [name, *("" if pd.isna(value) else printable(format(value, style)) for value in table[name])]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if kind in "if" else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
