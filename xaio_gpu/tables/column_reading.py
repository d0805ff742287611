"""Reads a column of pandas, cuDF or CuPy into one of the two forms of `column_forms.py`, on a back end.

Integers that have missing values are read as floats. If they exceed 2^53, where float64 would merge some of them, they
are read as codes instead, and so count as labels.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type, on_device
from .column_forms import CodedColumn, DistinctArray, NumberColumn
from .libraries import is_cudf
from .series import AnyColumn, host_column
from .timestamps import without_nanoseconds


def _from_codes(codes: Array, distinct: DistinctArray, backend: Backend, is_categorical: bool = False) -> CodedColumn:
    """Return the column for codes as `pandas.factorize` gives them, with −1 for missing."""
    narrowest = code_type(len(distinct))
    codes = backend.put(codes)
    if codes.itemsize > np.dtype(narrowest).itemsize:
        codes = backend.convert(codes, narrowest)
    return CodedColumn(Codes(codes, len(distinct) + 1, -1), distinct, is_categorical)


def _from_array(values: Array, backend: Backend) -> NumberColumn | CodedColumn:
    """Return the column for an array of bools, integers or floats. Unsigned integers become signed if they fit."""
    kind = values.dtype.kind
    if kind == "f" and values.itemsize not in (4, 8):  # before `put`, since CuPy has no longdouble
        values = values.astype(np.float32 if values.itemsize < 4 else np.float64)
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    values = backend.put(values)
    if kind == "b":
        return CodedColumn(Codes(backend.convert(values, np.int8), 3, -1), pd.Index([False, True]))
    if kind == "u" and values.itemsize < 8:
        values = backend.convert(values, code_type(256**values.itemsize))
    elif kind == "u" and int(values.max()) < 2**63:
        values = values.view(np.int64)
    if values.dtype == np.float32:
        values = backend.convert(values, np.float32)  # makes subnormal numbers 0
    return NumberColumn(values)


def _from_cudf(column: AnyColumn, backend: Backend) -> NumberColumn | CodedColumn | None:
    """Read a cuDF Series on the GPU. Return None if pandas must read it: time zones, Arrow's times, decimals, …."""
    dtype = column.dtype
    kind = getattr(dtype, "kind", None)
    if dtype.name == "category":
        codes = column.cat.codes.astype("int32").fillna(-1).to_cupy()
        return _from_codes(codes, column.cat.categories, backend, is_categorical=True)
    if kind in ("m", "M") and isinstance(dtype, np.dtype):
        times = column.astype(without_nanoseconds(dtype))
        ticks = times.astype("int64").to_cupy()  # With nulls, these are floats with NaN.
        return NumberColumn.from_ticks(ticks, times.dtype, backend)
    if kind in ("i", "u", "f"):
        return _from_cudf_numbers(column, backend)
    if kind == "b" or pd.api.types.is_string_dtype(dtype):
        codes, distinct = column.factorize()
        return _from_codes(codes, distinct, backend)
    return None


def _from_cudf_numbers(column: AnyColumn, backend: Backend) -> NumberColumn | CodedColumn | None:
    """Read a cuDF Series of numbers. Return None for integers with nulls that floats may not tell apart."""
    numpy_dtype = getattr(column.dtype, "numpy_dtype", column.dtype)  # `to_cupy` refuses nullable and Arrow types.
    if numpy_dtype.kind == "f" or not column.hasnans:
        return _from_array((column if column.dtype == numpy_dtype else column.astype(numpy_dtype)).to_cupy(), backend)
    floats = backend.put(column.astype("float64").to_cupy())
    is_huge = backend.any(backend.apply(np.greater_equal, floats, 2.0**53)) or backend.any(
        backend.apply(np.less_equal, floats, -(2.0**53))
    )
    return None if is_huge else NumberColumn(floats, were_integers=True)


def _from_pandas(name: Hashable, column: pd.Series, backend: Backend) -> NumberColumn | CodedColumn:
    """Read a pandas Series. Raise ValueError, naming the column, if its values cannot be hashed."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _from_codes(column.array.codes, column.array.categories, backend, is_categorical=True)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    kind = column.dtype.kind
    if kind in "mM":
        return NumberColumn.from_times(column, backend)
    if kind in "biuf" and (isinstance(column.dtype, np.dtype) or not column.hasnans):
        return _from_array(column.to_numpy(), backend)
    if kind == "f":
        is_single_precision = getattr(column.dtype, "itemsize", 8) == 4
        return _from_array(column.to_numpy(np.float32 if is_single_precision else np.float64, na_value=np.nan), backend)
    if kind in "iu" and not (column.abs() > 2**53).any():
        return NumberColumn(backend.put(column.to_numpy(np.float64, na_value=np.nan)), were_integers=True)
    try:
        codes, distinct = pd.factorize(column.to_numpy() if column.dtype == object else column.array)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(
            f"Column {name!r} holds values such as {column.dropna().iloc[0]!r}, which cannot be compared ({error}). "
            "Turn them into text or numbers, or leave the column out."
        ) from error
    return _from_codes(codes, distinct, backend)


def read_bare_column(values: object, backend: Backend) -> NumberColumn | CodedColumn | None:
    """Read a NumPy array of numbers, a Categorical, or a single number or text. Return None for anything else."""
    if isinstance(values, pd.Categorical):
        return _from_codes(values.codes, values.categories, backend, is_categorical=True)
    if isinstance(values, list | pd.api.extensions.ExtensionArray) and len(values) == 1:
        value = values[0]
        if type(value) is str:
            return _from_codes(np.zeros(1, np.int8), np.array([value], object), backend)
        if type(values) is list and type(value) in (float, int, bool):
            values = np.array(values)
    return _from_array(values, backend) if type(values) is np.ndarray and values.dtype.kind in "biuf" else None


def read_column(name: Hashable, column: AnyColumn, backend: Backend) -> NumberColumn | CodedColumn:
    """Return a column that a `Table` gave as numbers or as codes, on the back end. It may share the caller's memory."""
    if isinstance(column, pd.Series):
        return _from_pandas(name, column, backend)
    if is_cudf(column):
        return _from_cudf(column, backend) or _from_pandas(name, host_column(column), backend)
    if on_device(column) and column.dtype.kind in "biuf":
        return _from_array(column, backend)
    return _from_pandas(name, host_column(column), backend)
