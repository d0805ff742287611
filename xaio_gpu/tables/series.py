"""One column of any library: its type, a slice of it, and its conversion to a kind that `read_column` takes.

Narwhals tells the type of a column that is not pandas' or NumPy's. The conversions are written here, because its
`to_pandas` and `to_numpy` turn integers with nulls into floats, which merges large ones, and because wrapping each
column is slow when one row is explained.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.exceptions import InvalidOperationError

from ..backends import Backend
from ..backends.arrays import Array, on_device, to_host
from .arrow import from_arrow
from .libraries import is_cudf, library

AnyColumn = Any
"""A Series of pandas, Polars or cuDF, an array of Arrow, NumPy or CuPy, or a list."""

MAX_FETCHED_ROWS = 2**14  # per piece of a cuDF column that the GPU has no room to convert whole

_TEXT_TYPES = (nw.String, nw.Categorical, nw.Enum, nw.Object)
_PANDAS_TEXT_TYPES = ("str", "string", "category", "object")


def in_gpu_memory(column: AnyColumn) -> bool:
    """Return whether the column is a cuDF Series or a CuPy array."""
    return is_cudf(column) or on_device(column)


def _wrapped(column: AnyColumn) -> nw.Series | None:
    """Return a column that is not pandas' as Narwhals' Series, or None for a list or an array of NumPy or CuPy."""
    if library(column) in ("builtins", "numpy", "cupy"):
        return None
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    series = nw.from_native(column, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def has_text_type(column: AnyColumn) -> bool:
    """Return whether the column's type is one for text, categories or Python objects. A list counts as objects."""
    if library(column) == "pandas":
        # Narwhals would read an object column's values, and fails on extension types with names such as "decimal".
        if not isinstance(column.dtype, pd.ArrowDtype):
            return column.dtype.name in _PANDAS_TEXT_TYPES
        column = pa.chunked_array([], column.dtype.pyarrow_dtype)
    series = _wrapped(column)
    if series is None:
        return not hasattr(column, "dtype") or column.dtype.kind in "OUT"
    try:
        return isinstance(series.dtype, _TEXT_TYPES)
    except (ValueError, InvalidOperationError):  # Narwhals has no type for some decimals, such as a negative scale.
        return False


def _from_pandas(column: pd.Series) -> pd.Series:
    return from_arrow(column.array.__arrow_array__()) if isinstance(column.dtype, pd.ArrowDtype) else column


def _from_wide_integers(column: AnyColumn) -> pd.Series:
    """Convert Polars' 128-bit integers to a nullable 64-bit type if one holds them all, or else to Python objects.

    The type is chosen here, since pandas would infer it by way of floats if there are nulls.
    """
    low, high = column.min(), column.max()
    if low is not None:
        for dtype in (pd.Int64Dtype(), pd.UInt64Dtype()):
            limits = np.iinfo(dtype.numpy_dtype)
            if limits.min <= low and high <= limits.max:
                return pd.Series(column.to_list(), dtype=dtype)
    return pd.Series(column.to_list(), dtype=object)


def _from_polars(column: AnyColumn) -> pd.Series:
    """Convert a Polars Series through Arrow, which has no type for Python objects or 128-bit integers."""
    dtype = str(column.dtype)
    if dtype == "Object":
        return pd.Series(column.to_list(), dtype=object)
    if dtype.endswith("Int128"):
        return _from_wide_integers(column)
    return from_arrow(column.to_arrow())


def readable_column(column: AnyColumn) -> AnyColumn:
    """Return the column as a pandas Series with every value exact, or unchanged if it is in GPU memory."""
    origin = library(column)
    if origin == "pandas":  # It may be an extension array or an index.
        return _from_pandas(column if isinstance(column, pd.Series) else pd.Series(column, copy=False))
    if origin == "polars":
        return _from_polars(column)
    if origin == "pyarrow":
        return from_arrow(column)
    if in_gpu_memory(column):
        return column
    series = _wrapped(column)
    return pd.Series(column, copy=False) if series is None else from_arrow(series.to_arrow())


def _fetch_categorical(column: AnyColumn) -> pd.Series:
    """Fetch a cuDF Categorical, in pieces if need be: cuDF first converts the codes on the GPU, which takes room."""
    try:
        return column.to_pandas(index=False)
    except MemoryError:
        pieces = (column.iloc[first : first + MAX_FETCHED_ROWS] for first in range(0, len(column), MAX_FETCHED_ROWS))
        return pd.concat([piece.to_pandas(index=False) for piece in pieces], ignore_index=True)


def host_column(column: AnyColumn) -> pd.Series:
    """Return a result of `readable_column` in main memory, with every value exact."""
    if not is_cudf(column):
        return pd.Series(to_host(column), copy=False) if on_device(column) else column
    if column.dtype.name == "category":
        return _fetch_categorical(column)
    # As NumPy types, integers with nulls would become floats, and large ones would merge.
    as_arrow = getattr(column.dtype, "kind", None) in ("i", "u") and column.hasnans
    return _from_pandas(column.to_pandas(index=False, arrow_type=as_arrow))


def device_copy(column: AnyColumn, gpu: Backend) -> AnyColumn:
    """Return a copy of a cuDF Series or of a CuPy array, on the GPU."""
    return column.copy() if is_cudf(column) else gpu.copy(gpu.put(column))


def host_slice(column: AnyColumn, span: slice) -> pd.Series:
    """Return some consecutive rows of a column in main memory. Only a list has its other rows converted too."""
    if not hasattr(column, "shape") and library(column) != "pyarrow":
        column = readable_column(column)  # A list's type is inferred from all its values.
    rows = column.iloc[span] if hasattr(column, "iloc") else column[span]
    return host_column(readable_column(rows))


def host_rows(column: AnyColumn, positions: Array, backend: Backend) -> pd.Series:
    """Return some rows of a result of `readable_column` in main memory, without fetching its other rows."""
    if on_device(column) and not is_cudf(column):
        return host_column(backend.take(backend.put(column), positions))
    return host_column(column.take(to_host(positions)))
