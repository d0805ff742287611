"""The user's table, from any supported library, as named columns."""

import difflib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..backends.arrays import on_device, to_host

MAX_ROWS = 2**31 - 1
EMPTY = "The table is empty: it has no rows. Check the step that loaded or filtered it."

Column = Any
"""A pandas or cuDF Series, or a one-dimensional CuPy array."""


def library(data: Any) -> str:
    """The package that an object comes from, found without importing it."""
    return "pandas" if isinstance(data, pd.DataFrame | pd.Series) else type(data).__module__.partition(".")[0]


def is_partitioned(data: Any) -> bool:
    """Whether this is a Dask DataFrame."""
    return hasattr(data, "npartitions") and hasattr(data, "columns")


def nearest_name(name: Hashable, names: Sequence[Hashable], kind: str = "columns") -> str:
    """A sentence that helps with a mistyped column name."""
    by_text = {str(known).casefold(): known for known in names}
    if near := difflib.get_close_matches(str(name).casefold(), by_text, n=1):
        return f"Did you mean {by_text[near[0]]!r}?"
    return f"The {kind} are {', '.join(repr(known)[:40] for known in names[:12])}{', …' * (len(names) > 12)}."


def host_ids(ids: Any) -> pd.Index:
    """What `Table.ids` returned, in main memory."""
    ids = ids.to_pandas() if library(ids) == "cudf" else to_host(ids)
    return ids.to_flat_index() if isinstance(ids, pd.Index) else pd.Index(ids, tupleize_cols=False, copy=False)


def _from_arrow(array: Any) -> pd.Series:
    import pyarrow as pa

    if pa.types.is_dictionary(array.type) and not array.type.ordered:
        # Such a dictionary's order is that of the rows.
        return _from_arrow(array.cast(array.type.value_type)).astype("category")
    if array.type == pa.string_view():
        array = array.cast(pa.large_string())
    exact = array.null_count and pa.types.is_integer(array.type)
    text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    if exact or text:
        return pd.Series(pd.arrays.ArrowExtensionArray(array))
    return array.to_pandas(date_as_object=False)


class Table:
    """A read-only view of a frame (pandas, Polars, PyArrow, cuDF), an array (NumPy, CuPy) or a dict of columns."""

    names: list[Hashable]

    def __init__(self, data: Any) -> None:
        self._index = None
        if library(data) in ("pandas", "cudf") and data.ndim == 2:
            self.names, self._index = list(data.columns), data.index
        elif library(data) == "pyarrow" and hasattr(data, "column_names"):
            self.names = list(data.column_names)
        elif library(data) == "polars" and hasattr(data, "height"):
            self.names = list(data.columns)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            self.names = list(data.dtype.names)
        elif (isinstance(data, np.ndarray) or on_device(data)) and data.ndim == 2:
            self.names, data = list(range(data.shape[1])), {j: data[:, j] for j in range(data.shape[1])}
        elif isinstance(data, Mapping):
            self.names = list(data)
        else:
            raise TypeError(
                f"Cannot read a {library(data)} {type(data).__name__} as a table. Pass a pandas, Polars or cuDF "
                "DataFrame (collect a lazy one), a PyArrow Table, a two-dimensional array, or a dict of columns."
            )
        self._data = data
        if isinstance(data, Mapping) and (single := [name for name in data if np.isscalar(data[name])]):
            raise TypeError(f"Column {single[0]!r} is a single value. Give each column a list, even for one row.")
        lengths = {name: len(data[name]) for name in data} if isinstance(data, Mapping) else {None: len(data)}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns differ in length: {lengths}. Give every column one value per row.")
        self.rows = max(lengths.values(), default=0)
        if self.rows > MAX_ROWS:
            raise ValueError(f"The table has {self.rows:,} rows, and the limit is {MAX_ROWS:,}. Fit on a sample.")

    def __getitem__(self, name: Hashable) -> Column:
        column = self._data[name]
        if library(column) == "polars":
            return _from_arrow(column.to_arrow())
        if library(column) == "pyarrow":
            return _from_arrow(column)
        if library(column) == "pandas":
            return _from_arrow(column.array.__arrow_array__()) if isinstance(column.dtype, pd.ArrowDtype) else column
        return column if library(column) == "cudf" or on_device(column) else pd.Series(column, copy=False)

    def check_rows(self) -> None:
        """Raise ValueError if there are none."""
        if not self.rows:
            raise ValueError(EMPTY)

    def check(self, names: Sequence[Hashable], role: str) -> None:
        """Raise ValueError unless each name is listed once and belongs to exactly one column."""
        seen = set()
        for name in names:
            found = self.names.count(name)
            if not found:
                raise ValueError(f"The {role} column {name!r} is not in the table. {nearest_name(name, self.names)}")
            if found > 1:
                raise ValueError(f"The table has {found} columns named {name!r}. Rename or drop all but one.")
            if name in seen:
                raise ValueError(f"The {role} column {name!r} is listed twice. List it once.")
            seen.add(name)

    def ids(self, name: Hashable | None) -> Any:
        """A copy of the named column, or else the index, where it is now."""
        if name is not None:
            return self[name].copy()
        return pd.RangeIndex(self.rows) if self._index is None else self._index
