"""Any column as one of two plain forms on the back end: numbers, or codes of distinct values."""

import datetime
import numbers
from collections.abc import Hashable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.arrays import Array, Codes, on_device
from .table import Column, host_column, library

Unit = Literal["number", "date", "duration"]
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Codes such as 007, and digits past a float's precision, are names rather than amounts.
CODE = r"0\d{2,}|\d{16,}"
_ISO_DATE = r"\d{4}-\d\d(-\d\d([T ].*)?)?"
_CLOCK = r"(-?\d+ days? \+?)?\d\d?:\d\d(:\d\d(\.\d+)?)?|-?\d+ days?"  # a duration, or a time of day


@dataclass(frozen=True)
class Numbers:
    """Signed integers, or floats with NaN for missing. Dates and durations are in seconds."""

    values: Array
    unit: Unit = "number"

    def only(self, rows: Array, backend: Backend) -> "Numbers":
        """The rows that a mask selects."""
        return replace(self, values=backend.compress(self.values, rows))


@dataclass(frozen=True)
class Coded:
    """Code 0 is missing, and code c is distinct[c − 1]. Some codes may be unused."""

    codes: Codes
    distinct: Any  # a NumPy or pandas array, a pandas index, or a cuDF index
    declared: bool = False  # The caller made it categorical: its order stands, and it holds no amounts.

    def only(self, rows: Array, backend: Backend) -> "Coded":
        """The rows that a mask selects."""
        return replace(self, codes=self.codes._replace(values=backend.compress(self.codes.values, rows)))

    def values(self, codes: np.ndarray) -> list[Any]:
        """The values of these codes, none of which is 0."""
        taken = self.distinct.take(codes - 1)
        return (taken.to_pandas() if library(taken) == "cudf" else taken).tolist()


def _coded(codes: Array, distinct: Any, backend: Backend, declared: bool = False) -> Coded:
    return Coded(Codes(backend.put(codes), len(distinct) + 1, -1), distinct, declared)


def _from_array(values: Array, backend: Backend) -> Numbers | Coded:
    """From bools, integers or floats."""
    kind = values.dtype.kind
    if kind == "f" and values.itemsize not in (4, 8):  # First, since CuPy has no longdouble.
        values = values.astype(np.float32 if values.itemsize < 4 else np.float64)
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    values = backend.put(values)
    if kind == "b":
        return Coded(Codes(backend.convert(values, np.int8), 3, -1), pd.Index([False, True]))
    if kind == "u" and (values.itemsize < 8 or int(values.max()) < 2**63):
        values = values.astype(f"i{min(8, 2 * values.itemsize)}")
    if values.dtype == np.float32:
        values = backend.convert(values, np.float32)  # makes subnormal numbers 0
    return Numbers(values)


def _from_ticks(ticks: Array, dtype: np.dtype, backend: Backend) -> Numbers:
    per_second = _TICKS_PER_SECOND[np.datetime_data(dtype)[0]]
    seconds = backend.convert(backend.put(ticks), np.float64) / per_second
    return Numbers(seconds, "date" if dtype.kind == "M" else "duration")


def _from_cudf(column: Column, backend: Backend) -> Numbers | Coded | None:
    """None for the few kinds of column that pandas must read: time zones, Arrow's times, decimals and the like."""
    dtype = column.dtype
    kind = getattr(dtype, "kind", None)
    if dtype.name == "category":
        codes = column.cat.codes.astype("int32").fillna(-1).to_cupy()
        return _coded(codes, column.cat.categories, backend, declared=True)
    if kind in ("m", "M") and isinstance(dtype, np.dtype):
        return _from_ticks(column.astype("int64").to_cupy(), dtype, backend)  # With nulls, it gives floats with NaN.
    if kind in ("i", "u", "f"):
        return _from_cudf_numbers(column, backend)
    if kind == "b" or pd.api.types.is_string_dtype(dtype):
        codes, distinct = column.factorize()
        return _coded(codes, distinct, backend)
    return None


def _from_cudf_numbers(column: Column, backend: Backend) -> Numbers | Coded | None:
    """None for integers with nulls that floats may not tell apart."""
    plain = getattr(column.dtype, "numpy_dtype", column.dtype)  # `to_cupy` refuses nullable and Arrow types.
    if plain.kind == "f" or not column.hasnans:
        return _from_array((column if column.dtype == plain else column.astype(plain)).to_cupy(), backend)
    floats = backend.put(column.astype("float64").to_cupy())
    return None if backend.any(abs(floats) >= 2.0**53) else Numbers(floats)


def read_column(name: Hashable, column: Column, backend: Backend) -> Numbers | Coded:
    """The column in a plain form. It may share the caller's memory."""
    if library(column) == "cudf":
        return _from_cudf(column, backend) or _from_pandas(name, host_column(column), backend)
    if on_device(column) and column.dtype.kind in "biuf":
        return _from_array(column, backend)
    return _from_pandas(name, host_column(column), backend)


def _from_pandas(name: Hashable, column: pd.Series, backend: Backend) -> Numbers | Coded:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _coded(column.array.codes, column.array.categories, backend, declared=True)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_localize(None)
    kind = column.dtype.kind
    if kind in "mM":
        times = column.to_numpy()
        return _from_ticks(np.where(np.isnat(times), np.nan, times.view(np.int64)), times.dtype, backend)
    if kind in "biuf" and (isinstance(column.dtype, np.dtype) or not column.hasnans):
        return _from_array(column.to_numpy(), backend)
    if kind == "f" or (kind in "iu" and not (column.abs() > 2**53).any()):
        narrow = kind == "f" and getattr(column.dtype, "itemsize", 8) == 4
        return _from_array(column.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan), backend)
    try:
        codes, distinct = pd.factorize(column.to_numpy() if column.dtype == object else column.array)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(
            f"Column {name!r} holds values such as {column.dropna().iloc[0]!r}, which cannot be compared ({error}). "
            "Turn them into text or numbers, or leave the column out."
        ) from error
    return _coded(codes, distinct, backend)


def without_zone(text: pd.Series) -> pd.Series:
    """Dates as text, less any offset from UTC: like those of a column of dates, they count by their own clock."""
    return text.str.replace(r"(:\d\d(\.\d+)?) ?(Z|[+-]\d\d:?\d\d)$", r"\1", regex=True)


def as_amounts(values: list[Any]) -> tuple[np.ndarray, Unit]:
    """Read text and objects as numbers, dates or durations, whichever most of them are. The rest become NaN."""
    cells = pd.Series(values, dtype=object)
    text = cells.astype(str).str.strip()

    def of_type(*types: type) -> np.ndarray:
        return np.array([isinstance(value, types) and not isinstance(value, bool) for value in values])

    numeric = of_type(numbers.Real, Decimal, str) & ~text.str.lstrip("-").str.fullmatch(CODE)
    dated = of_type(datetime.date, np.datetime64, str) & text.str.fullmatch(_ISO_DATE)
    dates = pd.to_datetime(without_zone(text).where(dated), format="ISO8601", errors="coerce", utc=True)
    clock = text.str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True).where(text.str.fullmatch(_CLOCK)).astype(object)
    readings: dict[Unit, Any] = {
        "number": pd.to_numeric(text.where(numeric), errors="coerce"),
        "date": (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds(),
        "duration": pd.to_timedelta(
            cells.where(of_type(datetime.timedelta), clock), errors="coerce"
        ).dt.total_seconds(),
    }
    unit = max(readings, key=lambda unit: readings[unit].count())
    return readings[unit].to_numpy(np.float64, na_value=np.nan), unit
