"""The one parser of text: numbers, dates and durations, plain or as people write them.

It reads each value by itself, given a Spelling. What a whole file shows about its spelling is for `files.cells`.
"""

import datetime
import numbers
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ..sources.columns import Unit

UNITS: tuple[Unit, ...] = ("number", "date", "duration")
MISSING_ANYWHERE = frozenset({"", "n/a", "#n/a", "nan", "null", "\\n"})
MISSING_AMONG_AMOUNTS = MISSING_ANYWHERE | {"na", "none", "?", "-", "–", "—", "."}

# Codes such as 007, and digits past a float's precision, are names rather than amounts.
_CODE = r"0\d{2,}|\d{16,}"
_EXPONENT = r"([eE][+-]?\d+)?"
_PLAIN_NUMBER = rf"[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))"
_NUMBER = {  # by decimal mark
    ".": rf"[+-]?(([1-9]\d{{0,2}}((,\d{{2,3}})*,|( \d{{3}})* )\d{{3}}|\d+)(\.\d*)?|\.\d+){_EXPONENT}|[+-]?(?i:inf)",
    ",": rf"[+-]?(([1-9]\d{{0,2}}([. ]\d{{3}})+|\d+)(,\d*)?|,\d+){_EXPONENT}|[+-]?(?i:inf)",
}
_SIGNS = "[$€£¥₹%]"
_ISO_DATE = r"\d{4}-\d\d(-\d\d([T ].*)?)?"
_CLOCK = r"(-?\d+ days? \+?)?\d\d?:\d\d(:\d\d(\.\d+)?)?|-?\d+ days?"  # a duration, or a time of day
_TIME = r"((?:,? |T)\d{1,2}:\d\d.*)?"
_DAY_AND_MONTH = rf"(\d{{1,2}})[./-](\d{{1,2}})[./-](\d{{4}}|\d\d){_TIME}"
_OFFSET = r"Z|[+-]\d\d:?\d\d"  # from UTC
_INSTANT = re.compile(rf"\d{{4}}-\d\d-\d\d[T ][\d:.]+ ?({_OFFSET})")
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_CLEAR_DATE = rf"(\d{{4}}[./-]\d\d?[./-]\d\d?|(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )(\d{{4}}|\d\d)){_TIME}"


@dataclass(frozen=True)
class Spelling:
    """How one column's values are written. None means that nothing has settled it."""

    decimal: str | None = None  # "." or ","
    dates: str | None = None  # "day-first" or "month-first"
    missing: Sequence[str] | None = None  # the texts that stand for missing, in place of the usual ones
    keep_case: bool = False
    zone: str | None = None  # by whose clock a date with an offset from UTC counts; None for its own

    def is_missing(self, text: str, among_amounts: bool) -> bool:
        """Whether this tidy text stands for a missing value."""
        if self.missing is not None:
            return not text or text in self.missing
        return text.lower() in (MISSING_AMONG_AMOUNTS if among_amounts else MISSING_ANYWHERE)


@dataclass(frozen=True)
class Reading:
    """How a whole table's text is written. A fit keeps that of its file, and reads new rows by it."""

    missing: Sequence[str] | None = None
    keep_case: bool = False
    marks: Sequence[str] = ()  # the decimal marks that the file used
    orders: Mapping[str, str] = field(default_factory=dict)  # of day and month, by column
    column_marks: Mapping[str, str] = field(default_factory=dict)  # where `marks` does not tell

    def of(self, name: Hashable) -> Spelling:
        """One column's spelling."""
        usual_mark = self.marks[0] if len(self.marks) == 1 else None
        mark = self.column_marks.get(str(name), usual_mark)
        return Spelling(mark, self.orders.get(str(name)), self.missing, self.keep_case)


def tidy(text: str) -> str:
    """The text without padding, and with each accent spelt one way."""
    return unicodedata.normalize("NFC", text).strip()


def _matching(text: pd.Series, pattern: str) -> pd.Series:
    # On Arrow text, pandas 2.2 anchors only the outer branches of a pattern that is not in a group.
    return text.str.fullmatch(f"(?:{pattern})").astype(bool)


def offsets_of(text: pd.Series) -> frozenset[str]:
    """The offsets from UTC of some dates, each spelt as +09:00."""
    with_offset = text[_matching(text, rf".*:\d\d(\.\d+)? ?({_OFFSET})")]
    offsets = with_offset.str.extract(f"({_OFFSET})$", expand=False).unique()
    return frozenset("+00:00" if offset == "Z" else f"{offset[:3]}:{offset[-2:]}" for offset in offsets)


def zone_of(offsets: frozenset[str]) -> str | None:
    """The time zone of dates with these offsets: the only one, or else UTC. None if there are none."""
    return min(offsets, default=None) if len(offsets) < 2 else "UTC"


def instant_of(text: str) -> pd.Timestamp | None:
    """Of an ISO date with an offset from UTC."""
    found = pd.to_datetime(text, errors="coerce") if _INSTANT.fullmatch(text) else pd.NaT
    return None if found is pd.NaT else found


def _to_dates(text: pd.Series, layout: str, zone: str | None) -> pd.Series:
    """By the zone's clock. Without a zone, or without an offset, a date counts as it is written."""
    as_written = text.str.replace(rf"(:\d\d(\.\d+)?) ?({_OFFSET})$", r"\1", regex=True)
    dates = pd.to_datetime(as_written, format=layout, errors="coerce", utc=True).dt.tz_localize(None)
    has_offset = (as_written != text).astype(bool)
    if zone and has_offset.any():
        instants = pd.to_datetime(text[has_offset], format=layout, errors="coerce", utc=True)
        dates = pd.concat([dates[~has_offset], instants.dt.tz_convert(zone).dt.tz_localize(None)]).reindex(text.index)
    return dates.dropna()


def _date_seconds(dates: pd.Series) -> pd.Series:
    return dates.dt.as_unit("us").astype(np.int64) / 10**6


class Cells:
    """Distinct texts, tidied. Each result keeps their index, and leaves out those that it does not apply to."""

    def __init__(self, text: pd.Series) -> None:
        self.text = text

    @classmethod
    def of(cls, values: Mapping[int, Hashable]) -> "Cells":
        """The text of these values, by their places."""
        texts = [tidy(str(value)) for value in values.values()]
        places = np.fromiter(values, np.int64, len(values))
        return cls(pd.Series(texts, places, "string[pyarrow]"))

    @cached_property
    def bare(self) -> pd.Series:
        """Without currency and percent signs, and with (5) and 5- spelt as -5."""
        return (
            self.text.str.normalize("NFKC")
            .str.replace("['’]", " ", regex=True)
            .str.replace("−", "-")
            .str.replace(r"^\((.+)\)$", r"-\1", regex=True)
            .str.replace(r"^(.+)-$", r"-\1", regex=True)
            .str.replace(f" ?{_SIGNS} ?", "", regex=True)
        )

    @cached_property
    def is_code(self) -> pd.Series:
        """Which are digits that name something."""
        return _matching(self.bare, _CODE)

    @cached_property
    def fits(self) -> dict[str, pd.Series]:
        """For each decimal mark, which are numbers under it."""
        return {mark: _matching(self.bare, pattern) & ~self.is_code for mark, pattern in _NUMBER.items()}

    def plain_spelling(self, mark: str) -> pd.Series:
        """The numbers under this decimal mark, spelt as Python spells them."""
        thousands_marks = "[ .]" if mark == "," else "[ ,]"
        return self.bare[self.fits[mark]].str.replace(thousands_marks, "", regex=True).str.replace(",", ".")

    @cached_property
    def day_and_month(self) -> pd.DataFrame:
        """Of dates such as 3/4/2020: the first and the second number, and the rest of the text."""
        parts = self.text[_matching(self.text, _DAY_AND_MONTH)].str.extract(f"^{_DAY_AND_MONTH}$").fillna("")
        return pd.DataFrame(
            {"first": parts[0].astype(int), "second": parts[1].astype(int), "rest": parts[2] + parts[3]}
        )

    @cached_property
    def clear_dates(self) -> pd.Series:
        """The dates that start with the year, or name the month."""
        return self.text[_matching(self.text, _CLEAR_DATE)]

    def month_first(self, name: Hashable, order: str | None) -> pd.Series:
        """Dates such as 3/4/2020, with the month first. Raises ValueError for one that the order does not settle."""
        first, second, rest = (self.day_and_month[part] for part in ("first", "second", "rest"))
        day_is_first = first > 12 if order is None else pd.Series(order == "day-first", first.index)
        day = first.where(day_is_first, second)
        month = second.where(day_is_first, first)
        undecided = (day <= 12) & (day != month)
        if order is None and undecided.any():
            raise unsettled_dates(name, self.text[undecided.idxmax()])
        if order is not None and (month > 12).any():
            example = self.text[(month > 12).idxmax()]
            raise ValueError(f"Column {name!r} holds {example!r}, which is not {order}. Mend it, or pass --dates.")
        return month.astype(rest.dtype) + "/" + day.astype(rest.dtype) + "/" + rest


def unsettled_dates(name: Hashable, example: str) -> ValueError:
    """The error for dates whose order is open."""
    return ValueError(
        f"Column {name!r} holds dates such as {example!r}, and nothing shows whether the day or the month comes "
        "first. Pass --dates day-first or --dates month-first; in Python, convert the column to dates."
    )


def to_dates(spelled: pd.Series, zone: str | None) -> pd.Series:
    """From clear dates, and those with the month first. A two-digit year is at most ten years ahead."""
    dates = _to_dates(spelled, "mixed", zone)
    has_short_year = ~spelled[dates.index].str.contains(r"\d{4}")
    too_late = dates.dt.year > pd.Timestamp.now().year + 10
    return dates.mask(has_short_year & too_late, dates - pd.DateOffset(years=100))


def _of_type(values: Sequence[Hashable], *types: type) -> dict[int, Hashable]:
    wanted = {kind for kind in set(map(type, values)) if issubclass(kind, types) and kind is not bool}
    return {place: value for place, value in enumerate(values) if type(value) in wanted}


def _plain_numbers(values: Sequence[Hashable]) -> pd.Series:
    text = Cells.of(_of_type(values, str, numbers.Real, Decimal)).text
    return text[_matching(text, _PLAIN_NUMBER) & ~_matching(text, f"-*(?:{_CODE})")].astype("float64")


def _plain_dates(values: Sequence[Hashable], zone: str | None) -> pd.Series:
    text = Cells.of(_of_type(values, str, datetime.date, np.datetime64)).text
    return _date_seconds(_to_dates(text[_matching(text, _ISO_DATE)], "ISO8601", zone))


def _plain_durations(values: Sequence[Hashable]) -> pd.Series:
    text = Cells.of(_of_type(values, str, datetime.time)).text
    with_seconds = text[_matching(text, _CLOCK)].str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
    spans = pd.Series(with_seconds.to_dict() | _of_type(values, datetime.timedelta), dtype=object)
    return pd.to_timedelta(spans, errors="coerce").dt.total_seconds()


def plain_amounts(values: Sequence[Hashable], unit: Unit, zone: str | None = None) -> np.ndarray:
    """Objects, and text such as 1234.5, 2020-03-15 or 09:30, as numbers or seconds. The rest become NaN."""
    read = {"number": _plain_numbers, "date": partial(_plain_dates, zone=zone), "duration": _plain_durations}
    found = read[unit](values)  # type: ignore[operator]
    amounts = np.full(len(values), np.nan)
    amounts[found.index.to_numpy(np.int64)] = found.to_numpy(np.float64, na_value=np.nan)
    return amounts


def _spelled_numbers(name: Hashable, cells: Cells, decimal: str | None) -> pd.Series:
    mark = decimal or "."
    other_mark = "," if mark == "." else "."
    doubtful = cells.fits[other_mark] & ~cells.fits[mark]
    if decimal is None:  # 1,234 is a thousand only in a currency that is written so.
        doubtful |= cells.fits[","] & cells.bare.str.contains(",") & ~cells.text.str.contains("[$£]")
    if doubtful.any():
        fitted = "nothing settles its decimal mark" if decimal is None else f"its decimal mark is {mark!r}"
        raise ValueError(
            f"Column {name!r} holds {cells.text[doubtful].iloc[0]!r}, but {fitted}. "
            "Mend it, or pass --decimal; in Python, convert the column to numbers."
        )
    return cells.plain_spelling(mark).astype("float64")


def _spelled_dates(name: Hashable, cells: Cells, spelling: Spelling) -> pd.Series:
    spelled = pd.concat([cells.clear_dates, cells.month_first(name, spelling.dates)])
    return _date_seconds(to_dates(spelled, spelling.zone))


def read_amounts(name: Hashable, values: Sequence[Hashable], unit: Unit, spelling: Spelling) -> np.ndarray:
    """As `plain_amounts`, but also text such as $1,234 or 15/03/2020. Raises ValueError if a value is ambiguous."""
    amounts = plain_amounts(values, unit, spelling.zone)
    texts = _of_type(values, str)
    if unit == "number" and spelling.decimal == ",":
        amounts[[place for place, text in texts.items() if "." in str(text)]] = np.nan
    unread = {place: texts[place] for place in np.flatnonzero(np.isnan(amounts)).tolist() if place in texts}
    if unread and unit != "duration":
        cells = Cells.of(unread)
        if unit == "number":
            found = _spelled_numbers(name, cells, spelling.decimal)
        else:
            found = _spelled_dates(name, cells, spelling)
        amounts[found.index] = found
    if spelling.missing:
        amounts[[place for place, text in texts.items() if tidy(str(text)) in spelling.missing]] = np.nan
    return amounts


def missing_numbers(spelling: Spelling) -> list[float]:
    """The numbers, such as -9, that stand for missing in a column that someone else has parsed."""
    if not spelling.missing:
        return []
    amounts = plain_amounts(list(spelling.missing), "number")
    return amounts[~np.isnan(amounts)].tolist()
