"""The two forms in which a back end holds a column: numbers, or codes of distinct values."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from .libraries import is_cudf
from .timestamps import ticks_to_seconds, to_wall_clock, without_nanoseconds, zone_name

CachedValue = TypeVar("CachedValue")
Unit = Literal["number", "date", "duration"]
DistinctArray = Any
"""A column's distinct values, as a NumPy or pandas array, a pandas index, or a cuDF index."""

NARROW_RANGE = 20  # Integers whose maximum is less than this above their minimum serve as their own codes.
MAX_TALLIED_VALUES = 2**13  # A column of no more distinct numbers is summarised by the rows of each.
PLAIN_NUMERAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")  # a plain decimal number whose whole part a float holds exactly


def object_array(values: Sequence[object]) -> np.ndarray:
    """Return a one-dimensional array of Python objects, even if they are tuples."""
    return np.fromiter(values, object, len(values))


def _arrow_text(distinct: DistinctArray) -> ExtensionArray | None:
    """Return the values' Arrow-backed array if they are held as text in one, and otherwise None."""
    array = distinct.array if isinstance(distinct, pd.Index) else distinct
    return array if isinstance(array, pd.arrays.ArrowExtensionArray) and array.dtype.type is str else None


def _values_at(distinct: DistinctArray, positions: np.ndarray) -> list[Hashable]:
    """Return the values at some ascending positions, as Python objects."""
    taken = distinct if positions.size == len(distinct) else distinct.take(positions)
    text = _arrow_text(taken)
    if text is not None:
        return text.__arrow_array__().to_pylist()  # pandas would take them one by one.
    return (taken.to_pandas() if is_cudf(taken) else taken).tolist()


class DistinctValues(NamedTuple):
    """The non-missing values that occur in a column, with their row counts.

    There may be millions, so they become Python objects only on demand.
    """

    distinct: DistinctArray
    positions: np.ndarray  # ascending: where in `distinct` each value that occurs is
    row_counts: np.ndarray  # how many rows have each of those values

    def values(self, which: np.ndarray | slice = slice(None)) -> list[Hashable]:
        """Return the values, or those that `which` indexes, as Python objects."""
        return _values_at(self.distinct, self.positions[which])

    def for_parsing(self) -> list[Hashable] | ExtensionArray:
        """Return all values for the text parser: as an Arrow array if they are held in one, or else as objects."""
        text = _arrow_text(self.distinct)
        if text is None:
            return self.values()
        return text if self.positions.size == len(text) else text.take(self.positions)


@dataclass(frozen=True)
class _CachedColumn:
    """A column that caches its summaries: several passes need the same ones, and each costs a scan."""

    _cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def _cached(self, key: str, compute: Callable[[], CachedValue]) -> CachedValue:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]


@dataclass(frozen=True)
class NumberColumn(_CachedColumn):
    """A column of integers, or of floats with NaN for missing. Dates and durations are in seconds."""

    values: Array
    unit: Unit = "number"
    were_integers: bool = False  # whether the floats were made from integers, to have room for NaN
    instants: pd.Series | None = None  # the original dates, if they have a time zone; `values` are its wall-clock times

    @classmethod
    def from_ticks(cls, ticks: Array, dtype: np.dtype, backend: Backend) -> "NumberColumn":
        """Return dates or durations, given as counts of the unit of `dtype`, with NaN for missing."""
        return cls(ticks_to_seconds(ticks, dtype, backend), "date" if dtype.kind == "M" else "duration")

    @classmethod
    def from_times(cls, column: pd.Series, backend: Backend) -> "NumberColumn":
        """Return a pandas Series of dates or durations. Dates with a time zone are read by its wall clock."""
        has_zone = isinstance(column.dtype, pd.DatetimeTZDtype)
        times = to_wall_clock(column.dt.tz_convert(None).to_numpy(), column.dt.tz) if has_zone else column.to_numpy()
        times = times.astype(without_nanoseconds(times.dtype), copy=False)
        ticks = times.view(np.int64)
        is_missing = np.isnat(times)
        numbers = cls.from_ticks(
            np.where(is_missing, np.nan, ticks) if is_missing.any() else ticks, times.dtype, backend
        )
        return replace(numbers, instants=column) if has_zone else numbers

    @property
    def are_integers(self) -> bool:
        """Whether the caller's column had an integer type, whatever its values are held as."""
        return self.were_integers or self.values.dtype.kind != "f"

    def select(self, mask: Array, backend: Backend) -> "NumberColumn":
        """Return the column of the records that a mask selects."""
        instants = None if self.instants is None else self.instants[to_host(mask)]
        return replace(self, values=backend.compress(self.values, mask), instants=instants)

    @property
    def zone(self) -> str | None:
        """The name of the dates' time zone, as pandas reads it; None if they have none."""
        return None if self.instants is None else zone_name(self.instants.dt.tz)

    def in_zone(self, zone: str | None, backend: Backend) -> "NumberColumn":
        """Return dates by the wall clock of another time zone. A column that has no zone is returned unchanged."""
        if zone is None or self.instants is None or zone == self.zone:
            return self
        return self.from_times(self.instants.dt.tz_convert(zone), backend)

    def with_missing(self, numbers: Sequence[float], backend: Backend) -> "NumberColumn":
        """Return the column with these numbers made missing. Dates and durations are returned unchanged."""
        if self.unit != "number":
            return self
        column = self
        for number in numbers:
            floats = column.floats(backend)
            is_marker = backend.apply(np.equal, floats, number)
            column = NumberColumn(backend.where(is_marker, np.nan, floats), self.unit, self.are_integers)
        return column

    def floats(self, backend: Backend) -> Array:
        """Return the values as floats: integers as float64, and floats in their own type."""
        if self.values.dtype.kind == "f":
            return self.values
        return self._cached("floats", lambda: backend.convert(self.values, np.float64))

    def present_mask(self, backend: Backend) -> Array | None:
        """Return a mask of the values that are not missing, or None if no value is missing."""

        def find() -> Array | None:
            mask = backend.apply(np.equal, self.values, self.values)  # NaN alone differs from itself.
            return None if backend.all(mask) else mask

        return self._cached("present", find) if self.values.dtype.kind == "f" else None

    def known_values(self, backend: Backend) -> Array:
        """Return the values that are not missing."""
        present = self.present_mask(backend)
        return self.values if present is None else self._cached("known", lambda: backend.compress(self.values, present))

    def min_max(self, backend: Backend) -> tuple[float, float]:
        """Return the minimum and the maximum. At least one value must not be missing."""
        known = self.known_values(backend)
        python_type = float if known.dtype.kind == "f" else int
        return self._cached("min_max", lambda: (python_type(known.min()), python_type(known.max())))

    def has_narrow_range(self, backend: Backend) -> bool:
        """Return whether the values are integers in so short a range that they can serve as their own codes."""
        if self.values.dtype.kind != "i":
            return False
        low, high = self.min_max(backend)
        return high - low < NARROW_RANGE

    def distinct(self, backend: Backend) -> np.ndarray:
        """Return the distinct non-missing values in ascending order, in main memory."""
        return self._cached("distinct", lambda: to_host(backend.distinct(self.known_values(backend))))

    def count_if_few(self, backend: Backend, counts: Array | None) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the ascending distinct values and the rows of each, or None if they exceed `MAX_TALLIED_VALUES`.

        `counts` are the rows that each record stands for. The results are in main memory.
        """

        def count() -> tuple[np.ndarray, np.ndarray] | None:
            counted = backend.count_if_few(self.values, counts, MAX_TALLIED_VALUES)
            if counted:
                self._cache["distinct"] = counted[0]
            return counted

        return self._cached("records" if counts is None else "rows", count)

    def as_codes(self, backend: Backend) -> tuple[Codes, np.ndarray]:
        """Return each record's code, and the ascending numbers that the codes stand for.

        Some of those numbers may not occur. A missing value has the code after the last number's.
        """
        if self.has_narrow_range(backend):
            low, high = map(int, self.min_max(backend))
            return Codes(self.values, high - low + 1, low), low + np.arange(high - low + 1)
        distinct = self.distinct(backend)
        if not distinct.size:
            return Codes(backend.xp.zeros(self.values.size, np.int8), 1), distinct
        return backend.digitize(self.values, distinct[1:]), distinct

    def value_counts(self, backend: Backend, counts: Array | None = None) -> DistinctValues:
        """Return the distinct values with their row counts. `counts` are the rows that each record stands for."""
        if self.has_narrow_range(backend):
            codes, distinct = self.as_codes(backend)
            rows = to_host(backend.tally_combinations([codes], counts))
            return DistinctValues(distinct, np.flatnonzero(rows), rows[rows > 0])
        distinct, rows = self.count_if_few(backend, counts) or backend.count_distinct(self.values, counts)
        self._cache["distinct"] = distinct
        return DistinctValues(distinct, np.arange(distinct.size), rows)

    def as_integer_labels(self, backend: Backend) -> "CodedColumn":
        """Return a column of integers as a coded one, whose values are labels and not amounts."""
        codes, distinct = self.as_codes(backend)
        new_codes = np.append(np.arange(distinct.size) + 1, 0)[: codes.size]
        labels = object_array([int(number) for number in distinct])
        return CodedColumn(backend.recode(codes, new_codes)._replace(size=distinct.size + 1), labels)


@dataclass(frozen=True)
class CodedColumn(_CachedColumn):
    """A column as codes: 0 is missing, and code c is `distinct[c − 1]`. Some codes may be unused."""

    codes: Codes
    distinct: DistinctArray
    # Whether the caller made it categorical, so that its order stands and it holds no amounts.
    is_categorical: bool = False

    def select(self, mask: Array, backend: Backend) -> "CodedColumn":
        """Return the column of the records that a mask selects."""
        return replace(self, codes=self.codes._replace(values=backend.compress(self.codes.values, mask)))

    def values(self, positions: np.ndarray) -> list[Hashable]:
        """Return the values at these ascending positions of `distinct`, as Python objects."""
        return _values_at(self.distinct, positions)

    def categories(self) -> pd.Index | None:
        """Return the categories in main memory if the caller's column was categorical, and otherwise None."""
        if not self.is_categorical:
            return None
        return self.distinct.to_pandas() if is_cudf(self.distinct) else self.distinct

    def value_counts(self, backend: Backend, counts: Array | None = None) -> DistinctValues:
        """Return the distinct values with their row counts. `counts` are the rows that each record stands for."""

        def count() -> DistinctValues:
            rows = to_host(backend.tally_combinations([self.codes], counts))[1:]
            return DistinctValues(self.distinct, np.flatnonzero(rows), rows[rows > 0])

        return self._cached("records" if counts is None else "rows", count)

    def as_numbers(self, positions: np.ndarray, amounts: np.ndarray, unit: Unit, backend: Backend) -> NumberColumn:
        """Return the column as numbers: `amounts` for the values at these positions of `distinct`, and else NaN."""
        by_code = np.full(self.codes.size, np.nan)
        by_code[positions + 1] = amounts
        return NumberColumn(backend.look_up(by_code, self.codes), unit)
