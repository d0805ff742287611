"""Durations and times of day, as people write them: 9:05 PM, 37:15:00, 1 day, 2:03:04, 1h 30m, PT90M."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from .shapes import ShapedTexts

_DECIMAL = r"\d+(?:\.\d+)?"
_CLOCK = (
    r"(?:(?P<days>-?\d+)(?: ?days?,? \+?|d |\.))?(?P<minus>-)?"
    r"(?P<hours>\d+):(?P<minutes>\d\d)(?::(?P<seconds>\d\d?(?:\.\d+)?))?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?(?: ?z| ?[+-]\d\d(?::?\d\d)?| [a-z]{1,3}t| utc| h| hrs| uhr)?"
)
_SECONDS_IN = {
    "years": 365.25 * 86400,
    "months": 365.25 * 7200,
    "weeks": 7 * 86400,
    "days": 86400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
    "milliseconds": 1e-3,
}
_UNIT_NAMES = {
    "years": "years?|yrs?",
    "months": "months?|mons?",
    "weeks": "weeks?|wks?|w",
    "days": "days?|d",
    "hours": "hours?|hrs?|h",
    "minutes": "minutes?|mins?|m",
    "seconds": "seconds?|secs?|s",
    "milliseconds": "ms",
}
_IN_UNITS = "(?P<minus>-)?" + "".join(
    rf"(?:(?P<{unit}>{_DECIMAL}) ?(?:{names})\.?,? ?(?:and )?)?" for unit, names in _UNIT_NAMES.items()
)
_LIKE_A_SEAT = r"\d+[A-Z]"
_NO_DURATION = rf"-?({_DECIMAL} ?[mw])?"  # metres, millions or watts


class DurationSigns(NamedTuple):
    """Counts of how a column's durations are written. The counts are of distinct texts."""

    durations: int
    like_seats: int  # the durations such as 12D
    first_of_two: frozenset[int]  # the first numbers of texts such as 45:30, capped at 60
    first_of_three: frozenset[int]  # the first numbers of texts such as 1:02:10, capped at 60

    @property
    def are_seats(self) -> bool:
        """Whether all are a number and a capital letter, such as 12D. Such a column holds seats, not durations."""
        return self.like_seats == self.durations

    @property
    def in_minutes(self) -> bool:
        """Whether 45:30 is minutes and seconds, because hours are written only where there are any, as in a race."""
        if not self.first_of_two or not self.first_of_three:
            return False
        return min(self.first_of_three) > 0 and max(24, *self.first_of_three) < max(self.first_of_two) < 60


def _standardised(texts: ShapedTexts) -> ShapedTexts:
    """Return the texts in lower case, respelt so that each duration matches _CLOCK or _IN_UNITS."""
    return (
        texts.edited(lambda text: text.str.lower())
        .replaced("[\u00a0\u202f]", " ")
        .replaced(r"(:\d\d:\d\d)[,:](\d)", r"\1.\2")
        .replaced(r"^(\d:\d\d\.\d+)$", r"0\1")
        .replaced(r"^(\d\d:\d\d\.\d+)$", r"0:\1")
        .replaced(r"^\+?(\d+) (\d\d:\d\d:)", r"\1d \2")  # as databases write an interval
        .replaced(r"^p(-\d+)dt(\d+)h(\d+)m([\d.]+)s$", r"\1d \2:\3:\4")  # as pandas writes one below 0
        .replaced(r"^(-\d+d \d+):(\d):", r"\1:0\2:")
        .replaced(r"^(\d\d?)( ?[ap]\.?m\.?)$", r"\1:00\2")
        .replaced(r"^(\d\d?)\.(\d\d ?[ap]\.?m\.?)$", r"\1:\2")
        .replaced(r"^(\d+) ?h ?(\d\d)$", r"\1h\2m")
        .replaced(r"^(-?pt\d+)m$", r"\1min")  # ISO 8601
        .replaced(r"^(-?)p(\d+)w$", r"\1\2wk")
        .replaced(r"^(-?)p(\d+[wd])?(?:t(\d.*))?$", r"\1\2\3")
    )


def _number(parts: pd.DataFrame, name: str) -> pd.Series:
    """Return one named group of each match as a float, which is 0 where the group is absent."""
    return ShapedTexts.of(parts[name]).replaced("^$", "0").floats()


def _sign(parts: pd.DataFrame) -> np.ndarray:
    return np.where(parts["minus"] == "", 1.0, -1.0)


class Durations:
    """The durations and times of day among some tidy texts. Each result keeps the texts' index."""

    def __init__(self, texts: ShapedTexts) -> None:
        self._as_written = texts
        self._texts = _standardised(texts)

    @cached_property
    def _clocks(self) -> pd.DataFrame:
        """The parts of the texts that are written like a clock's time, such as 9:05 PM or 37:15:00."""
        return self._texts.parts(_CLOCK)

    @cached_property
    def _in_units(self) -> pd.DataFrame:
        """The parts of the texts that name their units, such as 1h 30m."""
        return self._texts.only(~self._texts.matching(_NO_DURATION)).parts(_IN_UNITS)

    def signs(self) -> DurationSigns:
        """Return what the texts show about how their durations are written."""
        clocks = self._clocks
        seats = int(self._as_written.matching(_LIKE_A_SEAT)[self._in_units.index].sum())
        if clocks.empty:
            return DurationSigns(len(self._in_units), seats, frozenset(), frozenset())
        bare = clocks[(clocks["days"] == "") & (clocks["half"] == "")]
        first = _number(bare, "hours").clip(upper=60).astype(int)
        has_seconds = (bare["seconds"] != "").to_numpy(bool)
        first_of_two = frozenset(first[~has_seconds].unique().tolist())
        first_of_three = frozenset(first[has_seconds].unique().tolist())
        return DurationSigns(len(clocks) + len(self._in_units), seats, first_of_two, first_of_three)

    def _clock_seconds(self, in_minutes: bool) -> pd.Series:
        clocks = self._clocks
        days, hours, minutes, seconds = (_number(clocks, name) for name in ("days", "hours", "minutes", "seconds"))
        has_am_or_pm = (clocks["half"] != "").to_numpy(bool)
        is_valid = (minutes < 60) & (seconds < 61) & ~(has_am_or_pm & (hours > 12))
        hours = hours.mask(has_am_or_pm, hours % 12 + 12 * (clocks["half"] == "p").to_numpy(bool))
        on_clock = 3600 * hours + 60 * minutes + seconds
        if in_minutes:
            on_clock = on_clock.mask((clocks["seconds"] == "").to_numpy(bool), on_clock / 60)
        return (86400 * days + _sign(clocks) * on_clock)[is_valid]

    def seconds(self, *, in_minutes: bool = False) -> pd.Series:
        """Return each duration in seconds. A time of day counts from midnight, whatever its time zone."""
        parts = self._in_units
        if parts.empty:
            return self._clock_seconds(in_minutes)
        in_units = _sign(parts) * sum(size * _number(parts, unit) for unit, size in _SECONDS_IN.items())
        return pd.concat([self._clock_seconds(in_minutes), in_units])
