"""The user's table, from any supported library, as named columns."""

import copy
import difflib
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.arrays import on_device, to_host
from .arrow import from_arrow, from_polars
from .libraries import as_plain_array, library

MAX_ROWS = 2**31 - 1
EMPTY = "The table is empty: it has no rows. Check the step that loaded or filtered it."

_COPIES_ON_WRITE = not pd.__version__.startswith("2.")
_TEXT_TYPE = re.compile(r"(large_)?str(?!uct)|String|[oO]bject|<U|[cC]ategor|dictionary|Enum")
FETCH_ROWS = 2**14  # of a cuDF column, when the device has no room to convert it whole

# These come from libraries that may not be installed, and are told apart by looking at them.
AnyTable = Any
"""A pandas, Polars or cuDF DataFrame, a PyArrow Table, a two-dimensional array, or a dict of columns."""
DaskFrame = Any
AnyColumn = Any
"""A pandas or cuDF Series, or a one-dimensional CuPy array."""


def is_partitioned(data: object) -> bool:
    """Whether this is a Dask DataFrame."""
    return hasattr(data, "npartitions") and hasattr(data, "columns")


def without_rows(df: DaskFrame) -> AnyTable:
    """A frame in memory with a Dask DataFrame's columns and types."""
    return df._meta


def nearest_name(name: Hashable, names: Sequence[Hashable], kind: str = "columns") -> str:
    """A sentence that helps with a mistyped column name."""
    by_text = {str(known).casefold(): known for known in names}
    near = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    if near:
        return f"Did you mean {by_text[near[0]]!r}?"
    shown = [repr(known)[:40] for known in names[:12]]
    return f"The {kind} are {', '.join(shown if len(names) <= 12 else [*shown, '…'])}."


def in_gpu_memory(column: AnyColumn) -> bool:
    """Whether this is a cuDF Series or a CuPy array."""
    return library(column) == "cudf" or on_device(column)


def _from_pandas(column: pd.Series) -> pd.Series:
    return from_arrow(column.array.__arrow_array__()) if isinstance(column.dtype, pd.ArrowDtype) else column


def _fetch_categorical(column: AnyColumn) -> pd.Series:
    """cuDF converts the codes on the device first, which takes room there."""
    try:
        return column.to_pandas(index=False)
    except MemoryError:
        pieces = (column.iloc[first : first + FETCH_ROWS] for first in range(0, len(column), FETCH_ROWS))
        return pd.concat([piece.to_pandas(index=False) for piece in pieces], ignore_index=True)


def host_column(column: AnyColumn) -> pd.Series:
    """The column in main memory, with every value exact."""
    if library(column) != "cudf":
        return pd.Series(to_host(column), copy=False) if on_device(column) else column
    if column.dtype.name == "category":
        return _fetch_categorical(column)
    # As NumPy types, integers with nulls would become floats, and large ones would merge.
    as_arrow = getattr(column.dtype, "kind", None) in ("i", "u") and column.hasnans
    return _from_pandas(column.to_pandas(index=False, arrow_type=as_arrow))


def _with_plain_arrays(data: AnyTable) -> AnyTable:
    if isinstance(data, Mapping):
        return {name: as_plain_array(column) for name, column in data.items()}
    return as_plain_array(data)


def _is_matrix(data: AnyTable) -> bool:
    if library(data) in ("pandas", "cudf"):
        return False
    return (isinstance(data, np.ndarray) or on_device(data)) and data.ndim == 2


def _column_names(data: AnyTable) -> list[Hashable]:
    if library(data) in ("pandas", "cudf") and data.ndim == 2:
        return data.columns.tolist()
    if library(data) == "pyarrow" and hasattr(data, "column_names"):
        return list(data.column_names)
    if library(data) == "polars" and hasattr(data, "height"):
        return list(data.columns)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return list(data.dtype.names)
    if _is_matrix(data):
        return list(range(data.shape[1]))
    if isinstance(data, Mapping):
        return list(data)
    raise TypeError(
        f"Cannot read a {library(data)} {type(data).__name__} as a table. Pass a pandas, Polars or cuDF "
        "DataFrame (collect a lazy one), a PyArrow Table, a two-dimensional array, or a dict of columns."
    )


def _common_length(columns: Mapping[Hashable, AnyColumn]) -> int:
    for name, column in columns.items():
        if np.isscalar(column) or column is None or getattr(column, "ndim", 1) == 0:
            raise TypeError(f"Column {name!r} is a single value. Give each column a list, even for one row.")
        if getattr(column, "ndim", 1) > 1:
            raise ValueError(f"Column {name!r} has the shape {column.shape}. Give each column one dimension.")
        if isinstance(column, set | frozenset):
            raise TypeError(f"Column {name!r} is a set, which has no order. Give each column a list.")
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length: {lengths}. Give every column one value per row.")
    return max(lengths.values(), default=0)


class Table:
    """A read-only view of the user's table, and of any columns that came beside it."""

    def __init__(self, data: AnyTable, beside: Mapping[Hashable, AnyColumn] | None = None) -> None:
        data = _with_plain_arrays(data)
        self.names = _column_names(data)
        self._data = data
        self._is_matrix = _is_matrix(data)
        self._beside = dict(beside or {})
        self.is_one_record = False
        self.skipped = np.zeros(0, np.int64)  # the places of rows that a fit leaves out, as they are not data
        self._fetches = False  # whether columns are brought to main memory
        self.rows = _common_length(data) if isinstance(data, Mapping) else len(data)
        if self.rows > MAX_ROWS:
            raise ValueError(f"The table has {self.rows:,} rows, and the limit is {MAX_ROWS:,}. Fit on a sample.")
        self.names += self._beside

    @classmethod
    def of(cls, data: AnyTable | DaskFrame) -> "Table":
        """A table in memory as it is, or a Dask DataFrame's columns without its rows."""
        return cls(without_rows(data) if is_partitioned(data) else data)

    @classmethod
    def of_new_rows(cls, data: AnyTable) -> "Table":
        """Also of a single one: a dict of single values, or a row of a frame."""
        if isinstance(data, pd.Series):
            table = cls(pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name]))
        elif isinstance(data, Mapping) and data and all(map(pd.api.types.is_scalar, data.values())):
            table = cls({name: [value] for name, value in data.items()})
        else:
            return cls(data)
        table.is_one_record = True
        return table

    @property
    def index_names(self) -> list[Hashable]:
        """Those of a frame's index."""
        return list(self._data.index.names) if library(self._data) in ("pandas", "cudf") else []

    def on_host(self, name: Hashable) -> pd.Series:
        """A column in main memory: a pandas frame's in its own type. It may share the caller's memory."""
        column = self._as_given(name)
        return column if isinstance(column, pd.Series) else host_column(self[name])

    def with_copies(self, names: Sequence[Hashable]) -> "Table":
        """The table with these columns safe from the caller's later changes, unless they are on a device."""
        table = copy.copy(self)
        if library(self._data) == "pandas" and _COPIES_ON_WRITE:
            table._data = self._data.copy(deep=False) if names else self._data
        else:
            table._beside = {name: self.on_host(name).copy() for name in names if not self.has_on_device([name])}
        return table

    def skipping(self, positions: Sequence[int]) -> "Table":
        """The table with these rows marked as not data."""
        table = copy.copy(self)
        table.skipped = np.array(positions, np.int64)
        return table

    @property
    def is_data(self) -> np.ndarray:
        """A mask of the rows that are not skipped."""
        mask = np.ones(self.rows, bool)
        mask[self.skipped] = False
        return mask

    def some_rows(self, name: Hashable, span: slice) -> pd.Series:
        """Those of a column, in main memory. The other rows are not converted, unless they are Python's objects."""
        column = self._as_given(name)
        if isinstance(column, pd.Series) and not isinstance(column.dtype, pd.ArrowDtype):
            return column.iloc[span]
        if not hasattr(column, "shape") and library(column) != "pyarrow":
            column = self[name]
        rows = column.iloc[span] if hasattr(column, "iloc") else column[span]
        return host_column(Table({name: rows})[name])

    def holds_text(self, name: Hashable) -> bool:
        """Whether a column's type, in whichever library, is one for text or labels. No value is read."""
        column = self._as_given(name)
        return bool(_TEXT_TYPE.match(str(getattr(column, "dtype", getattr(column, "type", "object")))))

    @property
    def has_text_index(self) -> bool:
        """Whether it is a pandas frame whose index may hold text."""
        return library(self._data) == "pandas" and pd.api.types.is_string_dtype(self._data.index.dtype)

    def _as_given(self, name: Hashable) -> AnyColumn:
        if name in self._beside:
            return self._beside[name]
        return self._data[:, name] if self._is_matrix else self._data[name]

    def __getitem__(self, name: Hashable) -> AnyColumn:
        column = self._as_given(name)
        if library(column) == "pandas":  # It may be an array or an index.
            return _from_pandas(column if isinstance(column, pd.Series) else pd.Series(column, copy=False))
        if library(column) == "polars":
            return from_polars(column)
        if library(column) == "pyarrow":
            return from_arrow(column)
        if in_gpu_memory(column):
            return host_column(column) if self._fetches else column
        return pd.Series(column, copy=False)

    def has_on_device(self, names: Iterable[Hashable]) -> bool:
        """Whether any of these columns is in GPU memory."""
        if library(self._data) == "cudf" or on_device(self._data):
            return True
        loose = {**self._data, **self._beside} if isinstance(self._data, Mapping) else self._beside
        return any(in_gpu_memory(loose[name]) for name in names if name in loose)

    def is_coded_already(self) -> bool:
        """Whether it is a pandas frame of nothing but Categoricals and single bytes."""
        if library(self._data) != "pandas":
            return False
        types = self._data.dtypes.tolist()
        return all(isinstance(dtype, pd.CategoricalDtype) or getattr(dtype, "itemsize", 0) == 1 for dtype in types)

    def for_backend(self, backend: Backend) -> "Table":
        """The table as this back end reads it. One on the host gets plain copies."""
        if backend.name == "cuda":
            return self
        on_host = copy.copy(self)
        on_host._data = to_host(self._data) if self._is_matrix else self._data
        on_host._fetches = True
        return on_host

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
        """A copy of the named column, or else the index, in main memory. A MultiIndex gives tuples."""
        if name is not None:
            return pd.Index(host_column(self[name]), tupleize_cols=False, copy=True)
        if library(self._data) == "cudf":
            return self._data.index.to_pandas().to_flat_index()
        return self._data.index.to_flat_index() if library(self._data) == "pandas" else pd.RangeIndex(self.rows)


class Partitioned(Protocol):
    """How a type checker knows a Dask DataFrame."""

    @property
    def npartitions(self) -> int: ...
