"""Dates and durations as seconds in a float, and the time zones of dates."""

import re
from datetime import tzinfo

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.arrays import Array

_ZONE_FILE = re.compile(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)")  # as dateutil prints a zone
_CONVERTIBLE_RANGE = np.array(["0001-01-02", "9999-12-31"], "M8[us]")  # within the years 1 to 9999 in every zone
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def without_nanoseconds(dtype: np.dtype) -> np.dtype:
    """Return the type in which to read times: microseconds for dates in nanoseconds, and otherwise their own.

    As seconds in a float, dates hold little more than microseconds. Finer ones would split what labels cannot.
    """
    return np.dtype("M8[us]") if dtype == np.dtype("M8[ns]") else dtype


def ticks_to_seconds(ticks: Array, dtype: np.dtype, backend: Backend) -> Array:
    """Return float64 seconds on the back end, given counts of the unit of a date or duration type."""
    per_second = _TICKS_PER_SECOND[np.datetime_data(dtype)[0]]
    return backend.apply(np.divide, backend.put(ticks), float(per_second))


def zone_name(zone: tzinfo) -> str:
    """Return a name by which pandas finds the time zone again, such as "Asia/Tokyo", "+01:00" or "UTC"."""
    offset = zone.utcoffset(None)
    if offset is None:  # The offset depends on the date.
        return _ZONE_FILE.sub(r"dateutil/\1", str(zone))
    minutes = round(offset.total_seconds() / 60)
    if not minutes:
        return "UTC"
    sign = "-" if minutes < 0 else "+"
    return f"{sign}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def to_wall_clock(instants: np.ndarray, zone: str | tzinfo) -> np.ndarray:
    """Return times in UTC as a zone's wall clock shows them.

    A zone's rules cover only the years 1 to 9999, whose ends often stand for "never". Such times are clipped first.
    """
    within = instants.astype("M8[us]").clip(*_CONVERTIBLE_RANGE)
    return pd.DatetimeIndex(within, tz="UTC").tz_convert(zone).tz_localize(None).as_unit("us").to_numpy()
