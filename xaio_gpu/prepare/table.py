"""The user's table, from any supported library, as named columns."""

import copy
import difflib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..backends import Backend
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


def in_gpu_memory(column: Column) -> bool:
    """Whether this is a cuDF Series or a CuPy array."""
    return library(column) == "cudf" or on_device(column)


def _from_pandas(column: pd.Series) -> pd.Series:
    return _from_arrow(column.array.__arrow_array__()) if isinstance(column.dtype, pd.ArrowDtype) else column


def host_column(column: Column) -> pd.Series:
    """The column in main memory, with every value exact."""
    if library(column) == "cudf":
        # As NumPy types, integers with nulls would become floats, and large ones would merge.
        as_arrow = getattr(column.dtype, "kind", None) in ("i", "u") and column.hasnans
        return _from_pandas(column.to_pandas(index=False, arrow_type=as_arrow))
    return pd.Series(to_host(column), copy=False) if on_device(column) else column


class Table:
    """A read-only view of a frame (pandas, Polars, PyArrow, cuDF), an array (NumPy, CuPy) or a dict of columns."""

    names: list[Hashable]

    def __init__(self, data: Any) -> None:
        self._index = None
        self._matrix = None  # if the columns are those of a two-dimensional array
        self._fetches = False  # whether columns are brought to main memory
        if library(data) in ("pandas", "cudf") and data.ndim == 2:
            self.names, self._index = list(data.columns), data.index
        elif library(data) == "pyarrow" and hasattr(data, "column_names"):
            self.names = list(data.column_names)
        elif library(data) == "polars" and hasattr(data, "height"):
            self.names = list(data.columns)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            self.names = list(data.dtype.names)
        elif (isinstance(data, np.ndarray) or on_device(data)) and data.ndim == 2:
            self.names = list(range(data.shape[1]))
            self._matrix = data
            data = {j: data[:, j] for j in self.names}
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
            return _from_pandas(column)
        if in_gpu_memory(column):
            return host_column(column) if self._fetches else column
        return pd.Series(column, copy=False)

    def has_on_device(self, names: Iterable[Hashable]) -> bool:
        """Whether any of these columns is in GPU memory."""
        if isinstance(self._data, Mapping):
            return any(in_gpu_memory(self._data[name]) for name in names)
        return library(self._data) == "cudf"

    def for_backend(self, backend: Backend) -> "Table":
        """The table as this back end reads it. One on the host gets plain copies, which need no GPU memory."""
        if backend.name == "cuda":
            return self
        if on_device(self._matrix):
            return Table(to_host(self._matrix))
        fetching = copy.copy(self)
        fetching._fetches = True
        return fetching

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

    def ids(self, name: Hashable | None) -> pd.Index:
        """A copy of the named column, or else the index, in main memory."""
        if name is not None:
            return pd.Index(host_column(self[name]), tupleize_cols=False, copy=True)
        if self._index is None:
            return pd.RangeIndex(self.rows)
        return self._index.to_pandas() if library(self._index) == "cudf" else self._index
