"""Text for a terminal."""

import json

import pandas as pd


def printable(text: str) -> str:
    """The text on one line, with no character that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text).strip()


def records(table: pd.DataFrame) -> list[dict[str, object]]:
    """A table's lines for JSON, with null for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def print_json(result: dict[str, object]) -> None:
    """A value of a type that JSON lacks becomes its text."""
    print(json.dumps(result, indent=2, default=lambda value: value.item() if hasattr(value, "item") else str(value)))


def _cell_format(column: pd.Series) -> str:
    """The format specification that suits the size of a column's numbers."""
    if column.dtype.kind != "f":
        return ""
    largest = column.abs().max()
    if largest >= 1000:
        return ",.0f"
    return ".2e" if 0 < largest < 0.001 else "z.4f"


def _padded_cells(name: str, column: pd.Series) -> list[str]:
    """A column's name and values, as text of one width."""
    cell_format = _cell_format(column)
    values = ["" if pd.isna(value) else printable(format(value, cell_format)) for value in column]
    cells = [name, *values]
    width = max(map(len, cells))
    if column.dtype.kind in "if":
        return [cell.rjust(width) for cell in cells]
    return [cell.ljust(width) for cell in cells]


def aligned(table: pd.DataFrame) -> str:
    """A table with its text to the left and its numbers to the right."""
    columns = [_padded_cells(name, table[name]) for name in table]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
