"""The calendar cycles through which a timestamp can affect a target: its hour, weekday and month."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes

HOUR = 3600
DAY = 86_400
_DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


class Cycle(NamedTuple):
    """One repeating part of a timestamp, such as its weekday."""

    seconds: float  # the length of the cycle
    phrases: tuple[str, ...]  # a phrase for each level, to follow "is"


CYCLES = {
    "hour": Cycle(DAY, tuple(f"in the hour from {hour:02}:00" for hour in range(24))),
    "weekday": Cycle(7 * DAY, tuple(f"on a {day}" for day in _WEEKDAYS)),
    "month": Cycle(365 * DAY, tuple(f"in {month}" for month in _MONTHS)),
}


@cache
def _levels_by_tick(cycle: str) -> tuple[int, np.ndarray]:
    """Return the length of a tick, which is an hour or a day, in seconds, and a table of the cycle's level by tick.

    The table starts in 1970, and runs until the levels repeat. One more entry holds the level of a missing timestamp.
    """
    if cycle == "hour":
        levels = np.arange(24)
    elif cycle == "weekday":
        levels = (np.arange(7) + 3) % 7  # 1970 began on a Thursday.
    else:
        levels = np.arange(_DAYS_IN_400_YEARS).astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
    return HOUR if cycle == "hour" else DAY, np.append(levels, levels.max() + 1).astype(np.int8)


def cycle_levels(cycle: str, seconds: Array, backend: Backend) -> Codes:
    """Return each timestamp's hour, weekday or month. A missing one has the level after the last."""
    tick, levels = _levels_by_tick(cycle)
    period = levels.size - 1
    ticks = backend.apply(np.floor, backend.apply(np.divide, seconds, tick))
    is_known = backend.apply(np.less, ticks, np.inf)
    backend.apply(np.bitwise_and, is_known, backend.apply(np.greater, ticks, -np.inf), out=is_known)
    whole_ticks = backend.convert(backend.where(is_known, ticks, 0.0), np.int64)
    positions = backend.where(is_known, backend.apply(np.remainder, whole_ticks, period, out=whole_ticks), period)
    return Codes(backend.look_up(levels, Codes(positions, levels.size)), int(levels[-1]) + 1)
