"""Dates as people write them, taken apart into a day, a time of day and an offset from UTC.

Millions of dates have a few thousand days, so each part is read once for all that share it.
"""

import re
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from ..common.forking import cached_property
from ..tables.timestamps import to_wall_clock
from .days import DAY, NO_DAYS, Days, DaySigns
from .durations import Durations
from .shapes import ShapedTexts, as_arrow, as_series
from .spelling import OR_AS_LABELS, Spelling, UnclearError
from .time_zones import NO_ZONE, UTC_OR_LOCAL, offset_minutes, zoned_among_local_message

_ISO = r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?)?"  # with no offset
_NEAR_YEARS = np.array(["1678", "2262"], "M8[us]")  # Nanoseconds since 1970 reach no further.
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+ ?(Z|[+-]\d\d:?\d\d)")
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
_AM_OR_PM = r" ?[ap]\.?m\.?"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:[.,:]\d+)?)?(?:{_AM_OR_PM})?|\d\d?{_AM_OR_PM}"
_OFFSET = r"(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|z|utc|gmt"
_ZONE_NAME = r" [a-z]{1,4}t| utc| uhr| [a-z]+/[a-z_/]+| ?\([^)]*\)|\[[^\]]*\]"
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?P<day>{DAY})"
    rf"(?:(?:,? (?:at |- )?|[t:_,-])(?P<time>{_TIME})(?: ?(?P<offset>{_OFFSET}))?(?P<zone>{_ZONE_NAME})?)?"
)


def _parsed_by_arrow(iso: pd.Series) -> pd.Series | None:
    """Return ISO dates as timestamps, more quickly than pandas does; or None if pandas must judge any of them.

    Arrow refuses them all for one that is invalid or lacks its day. Whether pandas takes a distant year depends on its
    version, and a date must be read alike whichever others it comes with.
    """
    try:
        dates = as_arrow(iso).cast(pa.timestamp("us")).to_numpy()
    except pa.ArrowInvalid:
        return None
    first, last = _NEAR_YEARS
    return pd.Series(dates, iso.index) if ((first <= dates) & (dates < last)).all() else None


def iso_seconds(texts: ShapedTexts) -> pd.Series:
    """Return the seconds since 1970 of the ISO dates with no offset, such as 2020-03-15 09:30. This is quick."""
    iso = texts.with_shapes(texts.shapes_matching(_ISO)).text
    dates = _parsed_by_arrow(iso)
    if dates is None:
        dates = pd.to_datetime(iso, format="ISO8601", errors="coerce").dropna().dt.as_unit("us")
    return dates.astype(np.int64) / 10**6


def instant_of(text: str) -> pd.Timestamp | None:
    """Return the instant that an ISO date with an offset from UTC names, or None for any other text."""
    instant = pd.to_datetime(text, errors="coerce") if _INSTANT.fullmatch(text) else pd.NaT
    return None if instant is pd.NaT else instant


def _standardised(texts: ShapedTexts) -> ShapedTexts:
    """Return the texts in lower case, with the day before the time, and with colons in the time."""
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


def _by_distinct(texts: pd.Series, parse: Callable[[ShapedTexts], pd.Series]) -> np.ndarray:
    """Return a float for each text, calling `parse` only on the distinct ones. Any that it leaves out is NaN."""
    encoded = as_arrow(texts).dictionary_encode()
    distinct = as_series(encoded.dictionary)
    return parse(ShapedTexts.of(distinct)).reindex(distinct.index).to_numpy(np.float64)[encoded.indices.to_numpy()]


def _offset_seconds(zone: str | None, offsets: ShapedTexts) -> pd.Series:
    """Return the seconds that each offset or zone name is ahead of UTC. `zone` is the fit's."""
    minutes = {position: offset_minutes(text, zone) for position, text in offsets.text.items() if text}
    return pd.Series(minutes, dtype=float) * 60


def _offset_text(minutes: int) -> str:
    sign = "-" if minutes < 0 else "+"
    return f"{sign}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


class Dates:
    """The dates among some tidy texts. Each result keeps the texts' index."""

    def __init__(self, texts: ShapedTexts) -> None:
        self._texts = texts

    @cached_property
    def _is_iso(self) -> pd.Series:
        return self._texts.matching(_ISO)

    @cached_property
    def _parts(self) -> pd.DataFrame:
        """The day, time, offset and zone of each date as text, except for the ISO dates with no offset."""
        return _standardised(self._texts.only(~self._is_iso)).parts(_DATE)

    def __len__(self) -> int:
        """Return how many of the texts are written like dates."""
        if self._parts.empty:
            return int(self._is_iso.sum())
        are_dates = _by_distinct(self._parts["day"], lambda texts: Days(texts).fit_an_order())
        return int(self._is_iso.sum() + are_dates.sum())

    def signs(self, *, counts_repeats: bool = False) -> DaySigns:
        """Return what the dates show about their order and century. A day counts once, unless `counts_repeats`."""
        if self._parts.empty:
            return NO_DAYS
        days = as_arrow(self._parts["day"])
        return Days(ShapedTexts.of(as_series(days if counts_repeats else days.unique()))).signs()

    @cached_property
    def _zones(self) -> pd.Series:
        """Each date's offset as it is written, or else the name of its zone. Empty if it has neither."""
        offsets = self._parts["offset"]
        return offsets.where(offsets != "", self._parts["zone"].str.strip(" ()[]").replace("uhr", ""))

    def offsets(self) -> frozenset[str]:
        """Return the dates' distinct offsets from UTC, each spelt like +09:00."""
        offsets = (offset_minutes(zone) for zone in self._zones.unique() if zone)
        return frozenset(_offset_text(minutes) for minutes in offsets if minutes is not None)

    def _offsets_to_apply(self, name: Hashable, spelling: Spelling) -> tuple[np.ndarray, np.ndarray]:
        """Return each date's offset in seconds or NaN, and a mask of the dates whose zone cannot be converted."""
        zones = self._parts["offset"] if spelling.zone == UTC_OR_LOCAL else self._zones
        offsets = _by_distinct(zones, partial(_offset_seconds, spelling.zone))
        is_unclear = (zones != "").to_numpy(bool) & (np.isnan(offsets) | (spelling.zone == NO_ZONE))
        if is_unclear.any() and not spelling.skips_unclear:
            position = zones.index[is_unclear.argmax()]
            unknown = (
                f"Column {name!r} holds {self._texts.text[position]!r}, whose time zone has no single known offset "
                f"from UTC. Write the offset, such as +05:30, or remove the zone. {OR_AS_LABELS}"
            )
            raise UnclearError(zoned_among_local_message(name) if spelling.zone == NO_ZONE else unknown)
        return offsets, is_unclear

    def _non_iso_seconds(self, name: Hashable, spelling: Spelling) -> pd.Series:
        """Return the seconds since 1970 of the valid dates in `_parts`."""
        parts = self._parts
        days = _by_distinct(parts["day"], lambda texts: Days(texts).seconds(name, spelling))
        times = _by_distinct(parts["time"], lambda texts: Durations(texts.replaced("^$", "0:00")).seconds())
        offsets, is_unclear = self._offsets_to_apply(name, spelling)
        is_date = ~np.isnan(days) & (times <= 86400) & ~is_unclear
        microseconds = days[is_date].astype(np.int64) * 10**6 + (np.rint(times[is_date] * 1e9) // 1000).astype(np.int64)
        has_offset = ~np.isnan(offsets[is_date])
        if spelling.zone and has_offset.any():
            instants = microseconds[has_offset] - offsets[is_date][has_offset].astype(np.int64) * 10**6
            microseconds[has_offset] = to_wall_clock(instants.astype("M8[us]"), spelling.zone).view(np.int64)
        return pd.Series(microseconds / 10**6, parts.index[is_date])

    def seconds(self, name: Hashable, spelling: Spelling) -> pd.Series:
        """Return each date as seconds since 1970, on the clock of the spelling's zone.

        If the spelling has no zone, or a date has no offset, the date counts as it is written. Raises UnclearError for
        a date that does not fit the spelling, or is ambiguous under it.
        """
        plain = iso_seconds(self._texts)
        if self._is_iso.all() or self._parts.empty:
            return plain
        return pd.concat([plain, self._non_iso_seconds(name, spelling)])
