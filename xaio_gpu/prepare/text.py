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
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ..sources.columns import Unit
from .shapes import TEXT, Texts, as_arrow, as_series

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
_ANY_TIME = f"{_ISO_DATE}|{_CLOCK}|{_DAY_AND_MONTH}|{_CLEAR_DATE}"

Values: TypeAlias = Sequence[Hashable] | pd.api.extensions.ExtensionArray
"""Any objects or, which is much quicker, an array of nothing but text."""


class UnclearError(ValueError):
    """A value does not fit its column's spelling, or could be read in two ways."""


@dataclass(frozen=True)
class Spelling:
    """How one column's values are written. None means that nothing has settled it."""

    decimal: str | None = None  # "." or ","
    dates: str | None = None  # "day-first" or "month-first"
    missing: Sequence[str] | None = None  # the texts that stand for missing, in place of the usual ones
    keep_case: bool = False
    zone: str | None = None  # by whose clock a date with an offset from UTC counts; None for its own
    skips_unclear: bool = False  # whether a value that does not fit, or could be read two ways, is no amount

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


def tidied(text: pd.Series) -> Texts:
    """`tidy`, for many."""
    return Texts.of(text).edited(lambda text: _normalized(text, "NFC")).edited(lambda text: text.str.strip())


def _normalized(text: pd.Series, form: Literal["NFC", "NFKC"]) -> pd.Series:
    return text if pc.all(pc.string_is_ascii(as_arrow(text)), min_count=0).as_py() else text.str.normalize(form)


def texts_of(values: Values, *types: type) -> Texts:
    """The tidy text of the values that are text or of these types, by their places."""
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return tidied(as_series(as_arrow(values)))
    chosen = _of_type(values, str, *types)
    places = np.fromiter(chosen, np.int64, len(chosen))
    return Texts.of(pd.Series([tidy(str(value)) for value in chosen.values()], places, TEXT))


def _of_type(values: Values, *types: type) -> dict[int, Hashable]:
    wanted = {kind for kind in set(map(type, values)) if issubclass(kind, types) and kind is not bool}
    return {place: value for place, value in enumerate(values) if type(value) in wanted}


def offsets_of(dates: Texts) -> frozenset[str]:
    """Their offsets from UTC, each spelt as +09:00."""
    with_offset = dates.only(dates.matching(rf".*:\d\d(\.\d+)? ?({_OFFSET})"))
    offsets = with_offset.replaced(f"^.*({_OFFSET})$", r"\1").text.unique()
    return frozenset("+00:00" if offset == "Z" else f"{offset[:3]}:{offset[-2:]}" for offset in offsets)


def zone_of(offsets: frozenset[str]) -> str | None:
    """The time zone of dates with these offsets: the only one, or else UTC. None if there are none."""
    return min(offsets, default=None) if len(offsets) < 2 else "UTC"


def instant_of(text: str) -> pd.Timestamp | None:
    """Of an ISO date with an offset from UTC."""
    found = pd.to_datetime(text, errors="coerce") if _INSTANT.fullmatch(text) else pd.NaT
    return None if found is pd.NaT else found


def _to_dates(spelled: Texts, layout: str, zone: str | None) -> pd.Series:
    """By the zone's clock. Without a zone, or without an offset, a date counts as it is written."""
    text = spelled.text
    as_written = spelled.replaced(rf"(:\d\d(\.\d+)?) ?({_OFFSET})$", r"\1").text
    dates = pd.to_datetime(as_written, format=layout, errors="coerce", utc=True).dt.tz_localize(None)
    has_offset = (as_written != text).astype(bool)
    if zone and has_offset.any():
        instants = pd.to_datetime(text[has_offset], format=layout, errors="coerce", utc=True)
        dates = pd.concat([dates[~has_offset], instants.dt.tz_convert(zone).dt.tz_localize(None)]).reindex(text.index)
    return dates.dropna()


def _date_seconds(dates: pd.Series) -> pd.Series:
    return dates.dt.as_unit("us").astype(np.int64) / 10**6


class Cells:
    """Tidy texts. Each result keeps their index, and leaves out those that it does not apply to."""

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self.text = texts.text

    @cached_property
    def bare(self) -> Texts:
        """Without currency and percent signs, and with (5) and 5- spelt as -5."""
        return (
            self.texts.edited(lambda text: _normalized(text, "NFKC"))
            .replaced("['’]", " ")
            .replaced("−", "-", regex=False)
            .replaced(r"^\((.+)\)$", r"-\1")
            .replaced(r"^(.+)-$", r"-\1")
            .replaced(f" ?{_SIGNS} ?", "")
        )

    @cached_property
    def is_code(self) -> pd.Series:
        """Which are digits that name something."""
        return self.bare.matching(_CODE)

    @cached_property
    def fits(self) -> dict[str, pd.Series]:
        """For each decimal mark, which are numbers under it."""
        return {mark: self.bare.matching(pattern) & ~self.is_code for mark, pattern in _NUMBER.items()}

    @cached_property
    def is_number(self) -> pd.Series:
        """Which are numbers under either decimal mark."""
        return self.fits["."] | self.fits[","]

    @cached_property
    def is_word(self) -> pd.Series:
        """Which are no number, date or duration, in any spelling."""
        return ~(self.is_number | self.texts.matching(f"{_PLAIN_NUMBER}|{_ANY_TIME}"))

    def plain_spelling(self, mark: str) -> Texts:
        """The numbers under this decimal mark, spelt as Python spells them."""
        return (
            self.bare.only(self.fits[mark])
            .replaced(" ", "", regex=False)
            .replaced("." if mark == "," else ",", "", regex=False)
            .replaced(",", ".", regex=False)
        )

    @cached_property
    def day_and_month(self) -> pd.DataFrame:
        """Of dates such as 3/4/2020: the first and the second number, and the rest of the text."""
        dates = self.texts.only(self.texts.matching(_DAY_AND_MONTH))
        first, second = (dates.replaced(f"^{_DAY_AND_MONTH}$", part).floats().astype(int) for part in (r"\1", r"\2"))
        return pd.DataFrame({"first": first, "second": second, "rest": dates.replaced(r"^\d+.\d+.", "").text})

    @cached_property
    def is_clear_date(self) -> pd.Series:
        """Which are dates that start with the year, or name the month."""
        return self.texts.matching(_CLEAR_DATE)

    def month_first(self, name: Hashable, order: str | None, *, skips_unclear: bool = False) -> pd.Series:
        """Dates such as 3/4/2020, with the month first. Raises ValueError for one that the order does not settle."""
        first, second, rest = (self.day_and_month[part] for part in ("first", "second", "rest"))
        day_is_first = first > 12 if order is None else pd.Series(order == "day-first", first.index)
        day = first.where(day_is_first, second)
        month = second.where(day_is_first, first)
        unclear = (day <= 12) & (day != month) if order is None else month > 12
        if unclear.any() and not skips_unclear:
            example = self.text[unclear.idxmax()]
            if order is None:
                raise unsettled_dates(name, example)
            raise UnclearError(f"Column {name!r} holds {example!r}, which is not {order}. Mend it, or pass --dates.")
        return (month.astype(rest.dtype) + "/" + day.astype(rest.dtype) + "/" + rest)[~unclear]


def unsettled_dates(name: Hashable, example: str) -> ValueError:
    """The error for dates whose order is open."""
    return UnclearError(
        f"Column {name!r} holds dates such as {example!r}, and nothing shows whether the day or the month comes "
        "first. Pass --dates day-first or --dates month-first; in Python, convert the column to dates."
    )


def to_dates(spelled: Texts, zone: str | None) -> pd.Series:
    """From clear dates, and those with the month first. A two-digit year is at most ten years ahead."""
    dates = _to_dates(spelled, "mixed", zone)
    has_short_year = ~spelled.containing(r"\d{4}")[dates.index]
    too_late = dates.dt.year > pd.Timestamp.now().year + 10
    return dates.mask(has_short_year & too_late, dates - pd.DateOffset(years=100))


def _plain_numbers(values: Values) -> pd.Series:
    texts = texts_of(values, numbers.Real, Decimal)
    return texts.only(texts.matching(_PLAIN_NUMBER) & ~texts.matching(f"-*(?:{_CODE})")).floats()


def _plain_dates(values: Values, zone: str | None) -> pd.Series:
    texts = texts_of(values, datetime.date, np.datetime64)
    return _date_seconds(_to_dates(texts.only(texts.matching(_ISO_DATE)), "ISO8601", zone))


def _plain_durations(values: Values) -> pd.Series:
    texts = texts_of(values, datetime.time)
    with_seconds = texts.only(texts.matching(_CLOCK)).replaced(r"^(\d+:\d+)$", r"\1:00").text
    spans = pd.Series(with_seconds.to_dict() | _of_type(values, datetime.timedelta), dtype=object)
    return pd.to_timedelta(spans, errors="coerce").dt.total_seconds()


def plain_amounts(values: Values, unit: Unit, zone: str | None = None) -> np.ndarray:
    """Objects, and text such as 1234.5, 2020-03-15 or 09:30, as numbers or seconds. The rest become NaN."""
    read = {"number": _plain_numbers, "date": partial(_plain_dates, zone=zone), "duration": _plain_durations}
    found = read[unit](values)  # type: ignore[operator]
    amounts = np.full(len(values), np.nan)
    amounts[found.index.to_numpy(np.int64)] = found.to_numpy(np.float64, na_value=np.nan)
    return amounts


def _spelled_numbers(name: Hashable, cells: Cells, spelling: Spelling) -> pd.Series:
    decimal = spelling.decimal
    mark = decimal or "."
    other_mark = "," if mark == "." else "."
    doubtful = cells.fits[other_mark] & ~cells.fits[mark]
    if decimal is None:  # 1,234 is a thousand only in a currency that is written so.
        doubtful |= cells.fits[","] & cells.bare.containing(",") & ~cells.texts.containing("[$£]")
    if doubtful.any() and not spelling.skips_unclear:
        fitted = "nothing settles its decimal mark" if decimal is None else f"its decimal mark is {mark!r}"
        raise UnclearError(
            f"Column {name!r} holds {cells.text[doubtful].iloc[0]!r}, but {fitted}. "
            "Mend it, or pass --decimal; in Python, convert the column to numbers."
        )
    numbers = cells.plain_spelling(mark).floats()
    return numbers[~doubtful[numbers.index]]


def _spelled_dates(name: Hashable, cells: Cells, spelling: Spelling) -> pd.Series:
    with_month_first = cells.month_first(name, spelling.dates, skips_unclear=spelling.skips_unclear)
    spelled = pd.concat([cells.text[cells.is_clear_date], with_month_first])
    return _date_seconds(to_dates(Texts.of(spelled), spelling.zone))


def read_amounts(name: Hashable, values: Values, unit: Unit, spelling: Spelling) -> np.ndarray:
    """As `plain_amounts`, but also text such as $1,234 or 15/03/2020. Raises ValueError if a value is ambiguous."""
    amounts = plain_amounts(values, unit, spelling.zone)
    has_decimal_comma = unit == "number" and spelling.decimal == ","
    if not (has_decimal_comma or spelling.missing or np.isnan(amounts).any()):
        return amounts
    texts = texts_of(values)
    places = texts.text.index
    if has_decimal_comma:
        amounts[places[texts.containing(r"\.")]] = np.nan
    unread = texts.only(pd.Series(np.isnan(amounts[places])))
    if len(unread) and unit != "duration":
        cells = Cells(unread)
        found = (_spelled_numbers if unit == "number" else _spelled_dates)(name, cells, spelling)
        amounts[found.index] = found
    if spelling.missing:
        amounts[places[texts.text.isin(spelling.missing)]] = np.nan
    return amounts


def missing_numbers(spelling: Spelling) -> list[float]:
    """The numbers, such as -9, that stand for missing in a column that someone else has parsed."""
    if not spelling.missing:
        return []
    amounts = plain_amounts(list(spelling.missing), "number")
    return amounts[~np.isnan(amounts)].tolist()
