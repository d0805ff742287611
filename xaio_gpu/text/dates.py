"""Dates as people write them, taken apart into a day, a time of day and an offset from UTC.

Millions of dates have a few thousand days, so each part is read once for all that share it.
"""

import re
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from ..tables.columns import on_the_clock
from .days import DAY, NO_DAYS, Days, DaySigns
from .durations import Durations
from .shapes import ShapedTexts, as_arrow, as_series
from .spelling import OR_AS_LABELS, Spelling, UnclearError
from .time_zones import LOCAL, UTC_OR_LOCAL, offset_minutes, zoned_among_local

_ISO = r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?)?"  # with no offset
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+ ?(Z|[+-]\d\d:?\d\d)")
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
_HALF = r" ?[ap]\.?m\.?"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:[.,:]\d+)?)?(?:{_HALF})?|\d\d?{_HALF}"
_OFFSET = r"(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|z|utc|gmt"
_ZONE_NAME = r" [a-z]{1,4}t| utc| uhr| [a-z]+/[a-z_/]+| ?\([^)]*\)|\[[^\]]*\]"
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?P<day>{DAY})"
    rf"(?:(?:,? (?:at |- )?|[t:_,-])(?P<time>{_TIME})(?: ?(?P<offset>{_OFFSET}))?(?P<zone>{_ZONE_NAME})?)?"
)


def iso_seconds(texts: ShapedTexts) -> pd.Series:
    """Of those such as 2020-03-15 09:30, which pandas reads quickly."""
    dates = pd.to_datetime(texts.only(texts.matching(_ISO)).text, format="ISO8601", errors="coerce").dropna()
    return dates.dt.as_unit("us").astype(np.int64) / 10**6


def instant_of(text: str) -> pd.Timestamp | None:
    """Of an ISO date with an offset from UTC."""
    found = pd.to_datetime(text, errors="coerce") if _INSTANT.fullmatch(text) else pd.NaT
    return None if found is pd.NaT else found


def _in_one_form(texts: ShapedTexts) -> ShapedTexts:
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


def _by_distinct(part: pd.Series, read: Callable[[ShapedTexts], pd.Series]) -> np.ndarray:
    """NaN for what `read` leaves out."""
    encoded = as_arrow(part).dictionary_encode()
    distinct = as_series(encoded.dictionary)
    return read(ShapedTexts.of(distinct)).reindex(distinct.index).to_numpy(np.float64)[encoded.indices.to_numpy()]


def _offset_seconds(zone: str | None, offsets: ShapedTexts) -> pd.Series:
    minutes = {position: offset_minutes(text, zone) for position, text in offsets.text.items() if text}
    return pd.Series(minutes, dtype=float) * 60


class Dates:
    """Those among some tidy texts. Each result keeps their index."""

    def __init__(self, texts: ShapedTexts) -> None:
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
        return Days(ShapedTexts.of(as_series(days if of_each else days.unique()))).signs()

    @cached_property
    def _zones(self) -> pd.Series:
        """Each date's offset as it is written, or else the name of its zone. Empty if it has neither."""
        offsets = self._parts["offset"]
        return offsets.where(offsets != "", self._parts["zone"].str.strip(" ()[]").replace("uhr", ""))

    def offsets(self) -> frozenset[str]:
        """Their offsets from UTC, each spelt as +09:00."""
        offsets = [one for one in map(offset_minutes, filter(None, self._zones.unique())) if one is not None]
        return frozenset(f"{'-' if one < 0 else '+'}{abs(one) // 60:02}:{abs(one) % 60:02}" for one in offsets)

    def _offsets_to_apply(self, name: Hashable, spelling: Spelling) -> tuple[np.ndarray, np.ndarray]:
        """Return each date's offset in seconds or NaN, and whether its zone gives it no place on the clock."""
        zones = self._parts["offset"] if spelling.zone == UTC_OR_LOCAL else self._zones
        offsets = _by_distinct(zones, partial(_offset_seconds, spelling.zone))
        is_unclear = (zones != "").to_numpy(bool) & (np.isnan(offsets) | (spelling.zone == LOCAL))
        if is_unclear.any() and not spelling.skips_unclear:
            position = zones.index[is_unclear.argmax()]
            unknown = (
                f"Column {name!r} holds {self._texts.text[position]!r}, whose time zone has no single known offset "
                f"from UTC. Write the offset, such as +05:30, or remove the zone. {OR_AS_LABELS}"
            )
            raise UnclearError(zoned_among_local(name) if spelling.zone == LOCAL else unknown)
        return offsets, is_unclear

    def _spelled_seconds(self, name: Hashable, spelling: Spelling) -> pd.Series:
        parts = self._parts
        days = _by_distinct(parts["day"], lambda texts: Days(texts).seconds(name, spelling))
        times = _by_distinct(parts["time"], lambda texts: Durations(texts.replaced("^$", "0:00")).seconds())
        offsets, is_unclear = self._offsets_to_apply(name, spelling)
        is_date = ~np.isnan(days) & (times <= 86400) & ~is_unclear
        microseconds = days[is_date].astype(np.int64) * 10**6 + (np.rint(times[is_date] * 1e9) // 1000).astype(np.int64)
        has_offset = ~np.isnan(offsets[is_date])
        if spelling.zone and has_offset.any():
            instants = microseconds[has_offset] - offsets[is_date][has_offset].astype(np.int64) * 10**6
            microseconds[has_offset] = on_the_clock(instants.astype("M8[us]"), spelling.zone).view(np.int64)
        return pd.Series(microseconds / 10**6, parts.index[is_date])

    def seconds(self, name: Hashable, spelling: Spelling) -> pd.Series:
        """By the clock of the spelling's zone. Without one, or without an offset, a date counts as it is written.

        Raises UnclearError for one that does not fit the spelling, or that it leaves open.
        """
        plain = iso_seconds(self._texts)
        if self._is_iso.all() or self._parts.empty:
            return plain
        return pd.concat([plain, self._spelled_seconds(name, spelling)])
