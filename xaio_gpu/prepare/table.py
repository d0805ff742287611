"""The user's table, as named columns."""

import difflib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from ..backends.arrays import on_device

MAX_ROWS = 2**31 - 1

Column = Any
"""A pandas Series, or a one-dimensional CuPy array."""


class Table:
    """A read-only view of a pandas DataFrame, or of a dict of columns that may be CuPy arrays."""

    names: list[Hashable]
    index: pd.Index

    def __init__(self, data: Any) -> None:
        if isinstance(data, pd.DataFrame):
            self.names, self.index = list(data.columns), data.index
        elif isinstance(data, Mapping):
            lengths = {name: len(column) for name, column in data.items()}
            if len(set(lengths.values())) > 1:
                raise ValueError(f"The columns differ in length: {lengths}. Give every column one value per row.")
            self.names, self.index = list(data), pd.RangeIndex(max(lengths.values(), default=0))
        else:
            raise TypeError(f"Cannot read a {type(data).__name__} as a table. Pass a DataFrame or a dict of columns.")
        self._data = data
        self.rows = len(self.index)
        if not self.rows:
            raise ValueError("The table is empty: it has no rows. Check the step that loaded or filtered it.")
        if self.rows > MAX_ROWS:
            raise ValueError(f"The table has {self.rows:,} rows, and the limit is {MAX_ROWS:,}. Fit on a sample.")

    def __getitem__(self, name: Hashable) -> Column:
        column = self._data[name]
        return column if isinstance(column, pd.Series) or on_device(column) else pd.Series(column)

    def check(self, names: Sequence[Hashable], role: str) -> None:
        """Raise ValueError unless each name is listed once and belongs to exactly one column."""
        seen = set()
        for name in names:
            found = self.names.count(name)
            if not found:
                by_text = {str(known).casefold(): known for known in self.names}
                near = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
                some = ", ".join(map(repr, self.names[:12])) + ", …" * (len(self.names) > 12)
                hint = f"Did you mean {by_text[near[0]]!r}?" if near else f"The columns are {some}."
                raise ValueError(f"The {role} column {name!r} is not in the table. {hint}")
            if found > 1:
                raise ValueError(f"The table has {found} columns named {name!r}. Rename or drop all but one.")
            if name in seen:
                raise ValueError(f"The {role} column {name!r} is listed twice. List it once.")
            seen.add(name)

    def ids(self) -> Any:
        """A copy of the `id` column if there is one, else the index."""
        if "id" not in self.names:
            return self.index.to_flat_index()
        self.check(["id"], "id")
        return self["id"].copy()
