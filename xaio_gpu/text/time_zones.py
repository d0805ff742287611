"""The offsets from UTC that dates are written with: as numbers, or as the names of time zones."""

import datetime
import email.utils
import re
import zoneinfo
from functools import cache

LOCAL = "local"
"""The zone of fitted dates that had none. No instant can be placed on their clock."""
UTC_OR_LOCAL = "Etc/UTC"
"""The zone of dates in format 2, which does not tell UTC from local times, and passed over the names of zones."""

_WINTER_AND_SUMMER = [datetime.datetime(2025, month, 15) for month in (1, 7)]


@cache
def _offsets_by_name(within: str | None = None) -> dict[str, set[datetime.timedelta | None]]:
    """Return what the names mean in one zone of the tz database, or in all of them."""
    found: dict[str, set[datetime.timedelta | None]] = {}
    for zone in (zoneinfo.ZoneInfo(key) for key in zoneinfo.available_timezones() if within in (None, key)):
        for moment in _WINTER_AND_SUMMER:
            found.setdefault(str(zone.tzname(moment)).lower(), set()).add(zone.utcoffset(moment))
    return found


def offset_minutes(written: str, zone: str | None = None) -> int | None:
    """Return the offset of such as -0500, or of a name in lower case. None for a name that has several, as IST has.

    A name that the fit's zone uses means what it does there.
    """
    if found := re.search(r"([+-])(\d\d?):?(\d\d)?$", written):
        digits = "".join(found.groups("")[1:])
        hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
        return int(found[1] + "1") * (60 * int(hours) + int(minutes))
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


def zoned_among_local(name: object) -> str:
    """Return the message for new dates that have a zone, where the fitted ones had none."""
    return (
        f"Column {name!r} holds dates with a time zone, but the fit's had none, so nothing says which clock they were "
        "on. Convert these to that clock and remove their zone, or fit again with the zone."
    )
