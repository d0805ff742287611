"""Dates as people write them, taken apart into a day, a time of day and an offset from UTC.

Millions of dates have a few thousand days, so each part is read once for all that share it.
"""

import re
from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np
import pandas as pd

from .days import DAY, NO_DAYS, Days, DaySigns
from .durations import Durations
from .shapes import Texts, as_arrow, as_series
from .spelling import Spelling

_ISO = r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?)?"  # with no offset
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+ ?(Z|[+-]\d\d:?\d\d)")
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
_HALF = r" ?[ap]\.?m\.?"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:[.,:]\d+)?)?(?:{_HALF})?|\d\d?{_HALF}"
_OFFSET = r"(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|z|utc|gmt"
_ZONE_NAME = r" [a-z]{1,4}t| utc| uhr| [a-z]+/[a-z_/]+| ?\([^)]*\)|\[[^\]]*\]"
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?P<day>{DAY})"
    rf"(?:(?:,? (?:at |- )?|[t:_,-])(?P<time>{_TIME})(?: ?(?P<offset>{_OFFSET}))?(?:{_ZONE_NAME})?)?"
)


def iso_seconds(texts: Texts) -> pd.Series:
    """Of those such as 2020-03-15 09:30, which pandas reads quickly."""
    dates = pd.to_datetime(texts.only(texts.matching(_ISO)).text, format="ISO8601", errors="coerce").dropna()
    return dates.dt.as_unit("us").astype(np.int64) / 10**6


def instant_of(text: str) -> pd.Timestamp | None:
    """Of an ISO date with an offset from UTC."""
    found = pd.to_datetime(text, errors="coerce") if _INSTANT.fullmatch(text) else pd.NaT
    return None if found is pd.NaT else found


def zone_of(offsets: frozenset[str]) -> str | None:
    """The time zone of dates with these offsets: the only one, or else UTC. None if there are none."""
    return min(offsets, default=None) if len(offsets) < 2 else "UTC"


def _offset_minutes(offset: str) -> int:
    found = re.search(r"([+-])(\d\d?):?(\d\d)?$", offset)
    if found is None:
        return 0
    digits = "".join(found.groups("")[1:])
    hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
    return int(found[1] + "1") * (60 * int(hours) + int(minutes))


def _in_one_form(texts: Texts) -> Texts:
    """In lower case, with the day first and the time after it."""
    zone = rf"(?: ?(?:{_OFFSET}))?(?:{_ZONE_NAME})?"
    return (
        texts.edited(lambda text: text.str.lower())
        .replaced("[\u00a0\u202f]| {2,}", " ")
        .replaced(r"^(\d{4}):?(\d\d):?(\d\d)[t _](\d\d):?(\d\d)", r"\1-\2-\3 \4:\5")
        .replaced(r"^(\d{4}-\d\d-\d\d \d\d:\d\d)(\d\d)", r"\1:\2")
        .replaced(r"(\d \d\d?)h(\d\d)$", r"\1:\2")
        .replaced(
            r"(\d[ -]\d\d?)\.(\d\d)\.(\d\d(?:\.\d+)?(?: [ap]m)?(?: [+-]\d\d:\d\d| [a-z/_]+)?)$", r"\1:\2:\3"
        )  # as databases write it
        .replaced(rf"([a-z]\.? \d\d?) ((?:{_TIME}){zone}) (\d{{4}})$", r"\1 \3 \2")  # as Unix does
        .replaced(rf"^((?:{_TIME}){zone}),? (?:on )?(.*\d\d)$", r"\2 \1")
    )


def _by_distinct(part: pd.Series, read: Callable[[Texts], pd.Series]) -> np.ndarray:
    """NaN for what `read` leaves out."""
    encoded = as_arrow(part).dictionary_encode()
    distinct = as_series(encoded.dictionary)
    return read(Texts.of(distinct)).reindex(distinct.index).to_numpy(np.float64)[encoded.indices.to_numpy()]


def _offset_seconds(offsets: Texts) -> pd.Series:
    return pd.Series({place: 60.0 * _offset_minutes(text) for place, text in offsets.text.items() if text}, dtype=float)


def _on_the_clock(instants: np.ndarray, zone: str) -> np.ndarray:
    """Of microseconds in UTC."""
    in_utc = pd.DatetimeIndex(instants.astype("M8[us]"), tz="UTC")
    return in_utc.tz_convert(zone).tz_localize(None).as_unit("us").asi8


class Dates:
    """Those among some tidy texts. Each result keeps their index."""

    def __init__(self, texts: Texts) -> None:
        self._texts = texts

    @cached_property
    def _is_iso(self) -> pd.Series:
        return self._texts.matching(_ISO)

    @cached_property
    def _parts(self) -> pd.DataFrame:
        """Of all but the plain ISO ones."""
        return _in_one_form(self._texts.only(~self._is_iso)).parts(_DATE)

    def __len__(self) -> int:
        """How many are written like dates."""
        if self._parts.empty:
            return int(self._is_iso.sum())
        are_dates = _by_distinct(self._parts["day"], lambda texts: Days(texts).fit_an_order())
        return int(self._is_iso.sum() + are_dates.sum())

    def signs(self, *, of_each: bool = False) -> DaySigns:
        """What they show together. A day counts once, or else for each text that has it."""
        if self._parts.empty:
            return NO_DAYS
        days = as_arrow(self._parts["day"])
        return Days(Texts.of(as_series(days if of_each else days.unique()))).signs()

    def offsets(self) -> frozenset[str]:
        """Their offsets from UTC, each spelt as +09:00."""
        offsets = {_offset_minutes(text) for text in self._parts["offset"].unique() if text}
        return frozenset(f"{'-' if one < 0 else '+'}{abs(one) // 60:02}:{abs(one) % 60:02}" for one in offsets)

    def _spelled_seconds(self, name: Hashable, spelling: Spelling) -> pd.Series:
        parts = self._parts
        days = _by_distinct(parts["day"], lambda texts: Days(texts).seconds(name, spelling))
        times = _by_distinct(parts["time"], lambda texts: Durations(texts.replaced("^$", "0:00")).seconds())
        is_date = ~np.isnan(days) & (times <= 86400)
        microseconds = days[is_date].astype(np.int64) * 10**6 + (np.rint(times[is_date] * 1e9) // 1000).astype(np.int64)
        if spelling.zone:
            offsets = _by_distinct(parts["offset"], _offset_seconds)[is_date]
            has_offset = ~np.isnan(offsets)
            instants = microseconds[has_offset] - offsets[has_offset].astype(np.int64) * 10**6
            microseconds[has_offset] = _on_the_clock(instants, spelling.zone)
        return pd.Series(microseconds / 10**6, parts.index[is_date])

    def seconds(self, name: Hashable, spelling: Spelling) -> pd.Series:
        """By the clock of the spelling's zone. Without one, or without an offset, a date counts as it is written.

        Raises UnclearError for one that does not fit the spelling, or that it leaves open.
        """
        plain = iso_seconds(self._texts)
        if self._is_iso.all() or self._parts.empty:
            return plain
        return pd.concat([plain, self._spelled_seconds(name, spelling)])
