"""Any column as one of two plain forms on the back end: numbers, or codes of distinct values."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta, tzinfo
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type, on_device, to_host
from .libraries import is_cudf
from .series import AnyColumn, host_column

Unit = Literal["number", "date", "duration"]
Distinct = Any
"""A NumPy or pandas array, a pandas index, or a cuDF index."""
Value = TypeVar("Value")

NARROW = 20  # Integers within so short a range serve as their own codes.
NUMERAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")  # that a float holds
_ZONE_FILE = re.compile(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)")  # as dateutil prints one
_ZONED_DAYS = np.array(["0001-01-02", "9999-12-31"], "M8[us]")
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def objects(values: Sequence[object]) -> np.ndarray:
    """A flat array of Python objects, tuples included."""
    return np.fromiter(values, object, len(values))


def _arrow_text(distinct: Distinct) -> ExtensionArray | None:
    held = distinct.array if isinstance(distinct, pd.Index) else distinct
    return held if isinstance(held, pd.arrays.ArrowExtensionArray) and held.dtype.type is str else None


def _values_at(distinct: Distinct, positions: np.ndarray) -> list[Hashable]:
    """The places are ascending."""
    taken = distinct if positions.size == len(distinct) else distinct.take(positions)
    text = _arrow_text(taken)
    if text is not None:
        return text.__arrow_array__().to_pylist()  # pandas would take them one by one.
    return (taken.to_pandas() if is_cudf(taken) else taken).tolist()


class DistinctValues(NamedTuple):
    """The values that some row has, apart from missing. There may be millions, so they are fetched only on demand."""

    distinct: Distinct
    positions: np.ndarray  # of each one in `distinct`
    rows: np.ndarray

    def values(self, which: np.ndarray | slice = slice(None)) -> list[Hashable]:
        """Some or all of them, as Python objects."""
        return _values_at(self.distinct, self.positions[which])

    def to_parse(self) -> list[Hashable] | ExtensionArray:
        """All of them: as an array of text, if they are held as one, and else as Python objects."""
        held = _arrow_text(self.distinct)
        if held is None:
            return self.values()
        return held if self.positions.size == len(held) else held.take(self.positions)


@dataclass(frozen=True)
class _CachedColumn:
    """Several passes ask the same of a column, and each answer costs a look at every row."""

    _answers: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def _once(self, question: str, work_out: Callable[[], Value]) -> Value:
        if question not in self._answers:
            self._answers[question] = work_out()
        return self._answers[question]


@dataclass(frozen=True)
class NumberColumn(_CachedColumn):
    """Integers, or floats with NaN for missing. Dates and durations are in seconds."""

    values: Array
    unit: Unit = "number"
    were_integers: bool = False  # until they were made floats, to have room for NaN
    instants: pd.Series | None = None  # the dates, if they came with a time zone; the values go by its clock

    @property
    def are_integers(self) -> bool:
        """By their type."""
        return self.were_integers or self.values.dtype.kind != "f"

    def only(self, rows: Array, backend: Backend) -> "NumberColumn":
        """The rows that a mask selects."""
        instants = None if self.instants is None else self.instants[to_host(rows)]
        return replace(self, values=backend.compress(self.values, rows), instants=instants)

    @property
    def zone(self) -> str | None:
        """The name of the dates' time zone, as pandas reads it."""
        if self.instants is None:
            return None
        zone = self.instants.dt.tz
        offset = zone.utcoffset(None)
        return _fixed_zone(offset) if offset is not None else _ZONE_FILE.sub(r"dateutil/\1", str(zone))

    def in_zone(self, zone: str | None, backend: Backend) -> "NumberColumn":
        """Dates that have a time zone, by the clock of another."""
        if zone is None or self.instants is None or zone == self.zone:
            return self
        return _from_times(self.instants.dt.tz_convert(zone), backend)

    def without(self, numbers: Sequence[float], backend: Backend) -> "NumberColumn":
        """With these numbers made missing."""
        column = self
        for number in numbers if self.unit == "number" else ():
            floats = column.floats(backend)
            column = NumberColumn(backend.xp.where(floats == number, np.nan, floats), self.unit, self.are_integers)
        return column

    def floats(self, backend: Backend) -> Array:
        """The values as floats."""
        if self.values.dtype.kind == "f":
            return self.values
        return self._once("floats", lambda: backend.convert(self.values, np.float64))

    def present(self, backend: Backend) -> Array | None:
        """A mask of the values that are not missing, or None if all are."""

        def find() -> Array | None:
            mask = self.values == self.values
            return None if backend.all(mask) else mask

        return self._once("present", find) if self.values.dtype.kind == "f" else None

    def known(self, backend: Backend) -> Array:
        """The values that are not missing."""
        present = self.present(backend)
        return self.values if present is None else self._once("known", lambda: backend.compress(self.values, present))

    def ends(self, backend: Backend) -> tuple[float, float]:
        """The least and the greatest. There must be a known value."""
        known = self.known(backend)
        exactly = float if known.dtype.kind == "f" else int
        return self._once("ends", lambda: (exactly(known.min()), exactly(known.max())))

    def is_narrow(self, backend: Backend) -> bool:
        """Whether they can serve as their own codes."""
        if self.values.dtype.kind != "i":
            return False
        low, high = self.ends(backend)
        return high - low < NARROW

    def distinct(self, backend: Backend) -> np.ndarray:
        """The known values in ascending order, in main memory."""
        return self._once("distinct", lambda: to_host(backend.distinct(self.known(backend))))

    def coded(self, backend: Backend) -> tuple[Codes, np.ndarray]:
        """Each row's place among some ascending numbers, and those. Missing comes after them."""
        if self.is_narrow(backend):
            low, high = map(int, self.ends(backend))
            return Codes(self.values, high - low + 1, low), low + np.arange(high - low + 1)
        distinct = self.distinct(backend)
        if not distinct.size:
            return Codes(backend.xp.zeros(self.values.size, np.int8), 1), distinct
        return backend.digitize(self.values, distinct[1:]), distinct

    def levels(self, backend: Backend, counts: Array | None = None) -> DistinctValues:
        """`counts` are the rows that each line stands for."""
        if self.is_narrow(backend):
            codes, distinct = self.coded(backend)
            rows = to_host(backend.tally_together([codes], counts) if codes.offset else backend.tally(codes, counts))
            return DistinctValues(distinct, np.flatnonzero(rows), rows[rows > 0])
        present = self.present(backend)
        if counts is not None and present is not None:
            counts = backend.compress(counts, present)
        distinct, rows = backend.count_distinct(self.known(backend), counts)
        self._answers["distinct"] = distinct
        return DistinctValues(distinct, np.arange(distinct.size), rows)

    def as_integer_labels(self, backend: Backend) -> "CodedColumn":
        """The same integers, as names rather than amounts."""
        codes, distinct = self.coded(backend)
        new = np.append(np.arange(distinct.size) + 1, 0)[: codes.size]
        labels = objects([int(number) for number in distinct])
        return CodedColumn(backend.recode(codes, new)._replace(size=distinct.size + 1), labels)


@dataclass(frozen=True)
class CodedColumn(_CachedColumn):
    """Code 0 is missing, and code c is distinct[c − 1]. Some codes may be unused."""

    codes: Codes
    distinct: Distinct
    declared: bool = False  # The caller made it categorical: its order stands, and it holds no amounts.

    def only(self, rows: Array, backend: Backend) -> "CodedColumn":
        """The rows that a mask selects."""
        return replace(self, codes=self.codes._replace(values=backend.compress(self.codes.values, rows)))

    def values(self, positions: np.ndarray) -> list[Hashable]:
        """Those at these ascending places of `distinct`."""
        return _values_at(self.distinct, positions)

    def categories(self) -> pd.Index | None:
        """Those of a Categorical, in main memory."""
        if not self.declared:
            return None
        return self.distinct.to_pandas() if is_cudf(self.distinct) else self.distinct

    def levels(self, backend: Backend, counts: Array | None = None) -> DistinctValues:
        """`counts` are the rows that each line stands for."""

        def count() -> DistinctValues:
            rows = to_host(backend.tally_together([self.codes], counts))[1:]
            return DistinctValues(self.distinct, np.flatnonzero(rows), rows[rows > 0])

        return self._once("lines" if counts is None else "rows", count)

    def as_numbers(self, positions: np.ndarray, amounts: np.ndarray, unit: Unit, backend: Backend) -> NumberColumn:
        """With the values at these places of `distinct` replaced by these amounts, and all others missing."""
        by_code = np.full(self.codes.size, np.nan)
        by_code[positions + 1] = amounts
        return NumberColumn(backend.look_up(by_code, self.codes), unit)


def _coded(codes: Array, distinct: Distinct, backend: Backend, declared: bool = False) -> CodedColumn:
    """From codes as pandas gives them, with −1 for missing."""
    narrowest = code_type(len(distinct))
    codes = backend.put(codes)
    if codes.itemsize > np.dtype(narrowest).itemsize:
        codes = backend.convert(codes, narrowest)
    return CodedColumn(Codes(codes, len(distinct) + 1, -1), distinct, declared)


def _from_array(values: Array, backend: Backend) -> NumberColumn | CodedColumn:
    """From bools, integers or floats."""
    kind = values.dtype.kind
    if kind == "f" and values.itemsize not in (4, 8):  # First, since CuPy has no longdouble.
        values = values.astype(np.float32 if values.itemsize < 4 else np.float64)
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    values = backend.put(values)
    if kind == "b":
        return CodedColumn(Codes(backend.convert(values, np.int8), 3, -1), pd.Index([False, True]))
    if kind == "u" and (values.itemsize < 8 or int(values.max()) < 2**63):
        values = values.astype(f"i{min(8, 2 * values.itemsize)}")
    if values.dtype == np.float32:
        values = backend.convert(values, np.float32)  # makes subnormal numbers 0
    return NumberColumn(values)


def _from_ticks(ticks: Array, dtype: np.dtype, backend: Backend) -> NumberColumn:
    per_second = _TICKS_PER_SECOND[np.datetime_data(dtype)[0]]
    seconds = backend.convert(backend.put(ticks), np.float64) / per_second
    return NumberColumn(seconds, "date" if dtype.kind == "M" else "duration")


def _in_microseconds(dtype: np.dtype) -> np.dtype:
    """As seconds in a float, dates hold little more than microseconds. Finer ones would split what labels cannot."""
    return np.dtype("M8[us]") if dtype == np.dtype("M8[ns]") else dtype


def _fixed_zone(offset: timedelta) -> str:
    minutes = round(offset.total_seconds() / 60)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"


def on_the_clock(instants: np.ndarray, zone: str | tzinfo) -> np.ndarray:
    """Return times in UTC as a zone's clock shows them. Its rules end with the year 9999, which stands for no end."""
    within = instants.astype("M8[us]").clip(*_ZONED_DAYS)
    return pd.DatetimeIndex(within, tz="UTC").tz_convert(zone).tz_localize(None).as_unit("us").to_numpy()


def _from_times(column: pd.Series, backend: Backend) -> NumberColumn:
    has_zone = isinstance(column.dtype, pd.DatetimeTZDtype)
    times = on_the_clock(column.dt.tz_convert(None).to_numpy(), column.dt.tz) if has_zone else column.to_numpy()
    times = times.astype(_in_microseconds(times.dtype), copy=False)
    numbers = _from_ticks(np.where(np.isnat(times), np.nan, times.view(np.int64)), times.dtype, backend)
    return replace(numbers, instants=column) if has_zone else numbers


def _from_cudf(column: AnyColumn, backend: Backend) -> NumberColumn | CodedColumn | None:
    """None for the few kinds of column that pandas must read: time zones, Arrow's times, decimals and the like."""
    dtype = column.dtype
    kind = getattr(dtype, "kind", None)
    if dtype.name == "category":
        codes = column.cat.codes.astype("int32").fillna(-1).to_cupy()
        return _coded(codes, column.cat.categories, backend, declared=True)
    if kind in ("m", "M") and isinstance(dtype, np.dtype):
        times = column.astype(_in_microseconds(dtype))
        ticks = times.astype("int64").to_cupy()  # With nulls, these are floats with NaN.
        return _from_ticks(ticks, times.dtype, backend)
    if kind in ("i", "u", "f"):
        return _from_cudf_numbers(column, backend)
    if kind == "b" or pd.api.types.is_string_dtype(dtype):
        codes, distinct = column.factorize()
        return _coded(codes, distinct, backend)
    return None


def _from_cudf_numbers(column: AnyColumn, backend: Backend) -> NumberColumn | CodedColumn | None:
    """None for integers with nulls that floats may not tell apart."""
    plain = getattr(column.dtype, "numpy_dtype", column.dtype)  # `to_cupy` refuses nullable and Arrow types.
    if plain.kind == "f" or not column.hasnans:
        return _from_array((column if column.dtype == plain else column.astype(plain)).to_cupy(), backend)
    floats = backend.put(column.astype("float64").to_cupy())
    return None if backend.any(abs(floats) >= 2.0**53) else NumberColumn(floats, were_integers=True)


def read_column(name: Hashable, column: AnyColumn, backend: Backend) -> NumberColumn | CodedColumn:
    """The column in a plain form. It may share the caller's memory."""
    if isinstance(column, pd.Series):
        return _from_pandas(name, column, backend)
    if is_cudf(column):
        return _from_cudf(column, backend) or _from_pandas(name, host_column(column), backend)
    if on_device(column) and column.dtype.kind in "biuf":
        return _from_array(column, backend)
    return _from_pandas(name, host_column(column), backend)


def _from_pandas(name: Hashable, column: pd.Series, backend: Backend) -> NumberColumn | CodedColumn:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _coded(column.array.codes, column.array.categories, backend, declared=True)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    kind = column.dtype.kind
    if kind in "mM":
        return _from_times(column, backend)
    if kind in "biuf" and (isinstance(column.dtype, np.dtype) or not column.hasnans):
        return _from_array(column.to_numpy(), backend)
    if kind == "f":
        narrow = getattr(column.dtype, "itemsize", 8) == 4
        return _from_array(column.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan), backend)
    if kind in "iu" and not (column.abs() > 2**53).any():
        return NumberColumn(backend.put(column.to_numpy(np.float64, na_value=np.nan)), were_integers=True)
    try:
        codes, distinct = pd.factorize(column.to_numpy() if column.dtype == object else column.array)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(
            f"Column {name!r} holds values such as {column.dropna().iloc[0]!r}, which cannot be compared ({error}). "
            "Turn them into text or numbers, or leave the column out."
        ) from error
    return _coded(codes, distinct, backend)
