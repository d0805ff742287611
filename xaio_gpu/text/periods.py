"""Periods of time as people write them: a day, a week, a month, a quarter, a year, or a range of those."""

import datetime
import re
from collections.abc import Hashable
from typing import NamedTuple

import pandas as pd

DAY = 86400  # seconds
LENGTHS = ("day", "week", "month", "quarter", "year")
MAX_USUAL_PERIODS = 24  # If no length is asked for, it is the shortest that makes no more periods than this.
EXAMPLES = "'2024-05', '2024-W19', '2024Q3' or '2024-05-01..2024-05-14'"

_FREQUENCIES = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q", "year": "Y"}
_EPOCH = datetime.date(1970, 1, 1)
_ISO_WEEK = re.compile(r"(\d{4})-?W(\d{1,2})", re.IGNORECASE)
_RANGE = re.compile(r"(.+?)\s*(?:\.\.|\sto\s|/(?=\d{4}-))\s*(.+)", re.IGNORECASE)
_IN_EITHER_ORDER = re.compile(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b")


class Period(NamedTuple):
    """A stretch of time, in seconds since 1970 on the wall clock."""

    name: Hashable
    start: float
    stop: float  # exclusive


def day_of(number: float) -> datetime.date:
    """Return the day that lies so many days after the start of 1970."""
    return _EPOCH + datetime.timedelta(days=int(number))


def _seconds(period: pd.Period) -> float:
    return float(period.asfreq("s", "start").ordinal)


def _of_pandas(name: Hashable, period: pd.Period) -> Period:
    return Period(name, _seconds(period), _seconds(period + 1))


def _single_period(text: object) -> pd.Period:
    if isinstance(text, datetime.date):
        return pd.Period(text, "D")
    if week := _ISO_WEEK.fullmatch(str(text).strip()):
        return pd.Period(datetime.date.fromisocalendar(int(week[1]), int(week[2]), 1), _FREQUENCIES["week"])
    if _IN_EITHER_ORDER.match(str(text).strip()):
        raise ValueError("The year must come first.")
    period = pd.Period(text)
    if not period.year > 1:  # pandas puts a month with no year in the year 1.
        raise ValueError("There is no year.")
    return period


def parse_period(name: object) -> Period:
    """Return the period that a text names, the day of a date, or the range from one such to another, both included.

    A range is a pair, or a text such as "2024-05-01..2024-05-14". Raise ValueError or TypeError for anything else.
    """
    ends = name if isinstance(name, tuple | list) else None
    if isinstance(name, str) and (match := _RANGE.fullmatch(name.strip())):
        ends = match.groups()
    if ends is None:
        return _of_pandas(name, _single_period(name))
    first, last = map(_single_period, ends)
    if _seconds(last + 1) <= _seconds(first):
        raise ValueError("It ends before it starts.")
    return Period(" to ".join(str(end).removesuffix(" 00:00:00") for end in ends), _seconds(first), _seconds(last + 1))


def period_of(day: datetime.date, length: str) -> Period:
    """Return the period of one of `LENGTHS` in which a day lies. Weeks start on Monday, and have their ISO numbers."""
    year, week, _ = day.isocalendar()
    period = pd.Period(day, _FREQUENCIES[length])
    return _of_pandas(f"{year}-W{week:02}" if length == "week" else str(period), period)


def usual_length(days: list[datetime.date]) -> str:
    """Return the shortest of `LENGTHS` in which these days make at most `MAX_USUAL_PERIODS`, or else the longest."""
    counts = {length: len({period_of(day, length).name for day in days}) for length in LENGTHS}
    fitting = [length for length in LENGTHS if counts[length] <= MAX_USUAL_PERIODS] or [LENGTHS[-1]]
    # Dates that stand for whole months make as many days as months.
    return [length for length in fitting if counts[length] == counts[fitting[0]]][-1]
