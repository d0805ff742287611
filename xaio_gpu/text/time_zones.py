"""The offsets from UTC that dates are written with: as numbers, or as the names of time zones."""

import datetime
import email.utils
import re
import zoneinfo
from functools import cache

NO_ZONE = "local"
"""The zone recorded for fitted dates that had none. A new date with a zone cannot be converted to their clock."""
UTC_OR_LOCAL = "Etc/UTC"
"""The zone of dates in a saved file of format 2, which does not tell UTC from local time, and ignores zones' names."""

_WINTER_AND_SUMMER = [datetime.datetime(2025, month, 15) for month in (1, 7)]


@cache
def _offsets_by_name(within: str | None = None) -> dict[str, set[datetime.timedelta | None]]:
    """Return the offsets that each abbreviation, such as "cet", has in the zone `within`, or else in any zone."""
    offsets: dict[str, set[datetime.timedelta | None]] = {}
    for zone in (zoneinfo.ZoneInfo(key) for key in zoneinfo.available_timezones() if within in (None, key)):
        for moment in _WINTER_AND_SUMMER:
            offsets.setdefault(str(zone.tzname(moment)).lower(), set()).add(zone.utcoffset(moment))
    return offsets


def offset_minutes(written: str, zone: str | None = None) -> int | None:
    """Return the minutes ahead of UTC of an offset such as -0500, or of a zone's abbreviation in lower case.

    The result is None for an abbreviation that is unknown or has several offsets, as IST has. One that the fit's `zone`
    uses means what it means there.
    """
    if match := re.search(r"([+-])(\d\d?):?(\d\d)?$", written):
        sign = -1 if match[1] == "-" else 1
        digits = "".join(match.groups("")[1:])
        hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
        return sign * (60 * int(hours) + int(minutes))
    # The standard for e-mail settles UTC and the zones of the United States. The tz database knows the others.
    by_standard = email.utils.parsedate_to_datetime(f"1 Jan 2000 00:00 {written}").utcoffset()
    offsets = _offsets_by_name(zone).get(written) if zone and "/" in zone else None
    if not offsets:
        offsets = _offsets_by_name().get(written, {None}) if by_standard is None else {by_standard}
    offset, *others = offsets
    return None if offset is None or others else round(offset.total_seconds() / 60)


def zone_of(offsets: frozenset[str]) -> str | None:
    """Return the time zone of dates with these offsets: the only one, or else UTC. None if there are none."""
    return min(offsets, default=None) if len(offsets) < 2 else "UTC"


def zoned_among_local_message(name: object) -> str:
    """Return the message for new dates that have a zone, where the fitted ones had none."""
    return (
        f"Column {name!r} holds dates with a time zone, but the fit's had none, so nothing says which clock they were "
        "on. Convert these to that clock and remove their zone, or fit again with the zone."
    )
