"""Calendar days as people write them, and what a column of them shows about its order and its century."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from .numerals import outnumbering
from .shapes import ShapedTexts
from .spelling import ORDERS, Spelling, UnclearError, remedy

BASE_YEAR = 2027  # Two-digit years are judged from this one, and not from today, so that a file always reads alike.
USUAL_YEARS_FROM = 1938  # the first year that two digits name, unless their column shows otherwise
LONGEST_TERM = 50  # years after the base year, that a column of due dates may reach
CLEAR_GAP = 10  # years with no date, within which a century may start

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|'?\d\d)"
_BETWEEN = r"(?:,? ?|[/-])"
_IN_DIGITS = r"(?P<first>\d\d?)[./-] ?(?P<second>\d\d?)[./-] ?(?P<third>\d{4}|\d\d)"
_MONTH_AND_SHORT_YEAR = rf"{_MONTH}(?:-| ?'|)\d\d"
_WEEK = r"\d{4}-?w\d\d(?:-?\d)?"
_QUARTER = r"\d{4}[ /-]?q\d|q\d[ /-]?\d{4}"
_CLEAR = "|".join(
    [
        r"\d{4}[./-] ?\d\d?[./-] ?\d\d?\.?|\d{4}年\d\d?月(?:\d\d?日)?",
        rf"{_DAY}(?: of)?{_BETWEEN}{_MONTH}{_BETWEEN}{_YEAR}",
        rf"{_MONTH}{_BETWEEN}{_DAY}(?:,? |[,/-]){_YEAR}",
        rf"\d{{4}}{_BETWEEN}{_MONTH}(?:{_BETWEEN}{_DAY})?",
        rf"{_MONTH}{_BETWEEN}\d{{4}}|\d{{4}}[/m-]\d\d|\d\d?[/.-]\d{{4}}",
        _MONTH_AND_SHORT_YEAR,
        _WEEK,
        _QUARTER,
    ]
)
DAY = rf"{re.sub(r'[?]P<[a-z]+>', '?:', _IN_DIGITS)}|{_CLEAR}"
"""In lower case."""


def _fills_months(numbers: Collection[int]) -> bool:
    """Whether these are the days of a column of dates, rather than its years."""
    return len(numbers) >= 20 and min(numbers) >= 1 and 30 <= max(numbers) <= 31


def _cannot_be_days(numbers: Collection[int]) -> bool:
    """In a column whose other end takes twenty values or more."""
    return len(numbers) <= 10 or max(numbers) < 28


def _whole_years(short: np.ndarray | int, years_from: int) -> np.ndarray | int:
    return years_from + (short - years_from) % 100


class DaySigns(NamedTuple):
    """Of a column's distinct days. The counts are of those."""

    in_digits: int  # such as 3/4/2020, that are dates in some order
    misfits: Counter[str]  # of those, by order
    needing: Counter[str]  # of those, by the only order that they fit
    firsts: frozenset[int]  # of those with a two-digit year
    thirds: frozenset[int]
    years_by_name: frozenset[int]  # in two digits, beside a month's name
    years_by_month: frozenset[int]  # the same, with no day
    example: str

    @property
    def lack_years(self) -> bool:
        """Whether the 20 in Mar-20 is a day."""
        return _fills_months(self.years_by_month)

    def _possible_orders(self) -> list[str]:
        possible = [order for order in ORDERS if not self.misfits[order]]
        if "year-first" in possible and len(possible) > 1:
            if _fills_months(self.firsts) and _cannot_be_days(self.thirds):
                possible.remove("year-first")
            elif _fills_months(self.thirds) and _cannot_be_days(self.firsts):
                return ["year-first"]
        return possible

    def order(self, expected: Collection[str] | None = None) -> str | None:
        """The one that they show. In new rows, an odd cell or two do not count against the `expected` one."""
        possible = self._possible_orders() if self.in_digits else []
        if expected is None or (len(possible) == 1 and not expected):
            return possible[0] if len(possible) == 1 else None
        if any(not outnumbering({"another": self.misfits[order]}, self.in_digits, expected) for order in expected):
            return None
        shown = possible or outnumbering(dict(self.needing), self.in_digits, expected)
        return next(iter(shown)) if len(shown) == 1 else None

    @property
    def may_be_other_codes(self) -> bool:
        """Whether they fit no one order and have short years, as versions and sort codes do."""
        return bool(self.in_digits and self.thirds and not self._possible_orders())

    def unsettled(self, name: Hashable) -> UnclearError:
        """The error for dates whose order does not show."""
        possible = self._possible_orders()
        if not possible:
            return UnclearError(
                f"Column {name!r} holds dates such as {self.example!r}, some with the day first and some with the "
                "month. Write them in one way; --dates cannot settle both."
            )
        return _open_order_error(name, self.example, possible)

    def years_from(self, name: Hashable, order: str | None) -> int | None:
        """A start of the century that does not cut the column's years in two. Raises UnclearError if there are two."""
        short = {*(self.firsts if order == "year-first" else self.thirds), *self.years_by_name}
        if not short:
            return None
        years = np.sort(_whole_years(np.array(list(short)), USUAL_YEARS_FROM))
        gaps = np.diff(years, append=years[0] + 100)
        widest = int(gaps.argmax())
        late_start = int(years[(widest + 1) % years.size])
        if gaps[-1] >= min(CLEAR_GAP, gaps[widest]) and gaps[widest] > 1:
            if years[0] <= BASE_YEAR + 1:  # New rows may be a little earlier or later, so the cut is well away.
                return int(min(max(years[0] - gaps[-1] // 2, BASE_YEAR + 2 - 99), years[0]))
            late_start = int(years[0])
        else:
            may_be_late = years[widest] + 100 <= BASE_YEAR + LONGEST_TERM
            may_be_early = late_start >= 2000
            if gaps[widest] > 1 and may_be_late != may_be_early:
                return late_start - 100 * may_be_early - int(gaps[widest]) // 4
        early_start = max(late_start - 100, 1900)
        choices = f"--years-from {early_start} or --years-from {late_start}"
        raise UnclearError(
            f"Column {name!r} holds dates such as {self.example!r}, and their two-digit years could lie in either of "
            f"two centuries. {remedy(f'the earliest year, as in {choices}', 'years_from', early_start)}"
        )


def _open_order_error(name: Hashable, example: str, orders: list[str]) -> UnclearError:
    parts = " or ".join(f"the {order.removesuffix('-first')}" for order in orders)
    options = " or ".join(f"--dates {order}" for order in orders)
    return UnclearError(
        f"Column {name!r} holds dates such as {example!r}, and nothing shows whether {parts} comes first. "
        f"{remedy(options, 'dates', orders[0])}"
    )


NO_DAYS = DaySigns(0, Counter(), Counter(), frozenset(), frozenset(), frozenset(), frozenset(), "")


def _in_seconds(dates: pd.Series) -> pd.Series:
    known = dates.dropna()
    return pd.Series(known.to_numpy().astype("M8[s]").astype(np.float64), known.index)


def _as_pandas_reads_it(day: str, years_from: int) -> str:
    """Of a day in no doubt. Empty if there is no such day."""
    numbers = re.findall(r"\d+", day)
    if re.fullmatch(_WEEK, day):
        try:
            return str(datetime.date.fromisoformat(day.upper()))
        except ValueError:
            return ""
    if re.fullmatch(_QUARTER, day):
        digits = "".join(numbers)
        quarter, year = (digits[0], digits[1:]) if day[0] == "q" else (digits[4], digits[:4])
        return f"{year}-{3 * int(quarter) - 2}-1"
    month = re.search(_MONTH, day)
    if month is None:
        return "-".join([*sorted(numbers, key=lambda number: len(number) < 4), "1"][:3])
    *day_number, year = sorted(numbers, key=lambda number: len(number) == 4)
    whole_year = year if len(year) == 4 else _whole_years(int(year), years_from)
    return f"{day_number[0] if day_number else 1} {month[0].rstrip('.')} {whole_year}"


class Days:
    """Distinct texts that each match DAY. Each result keeps their index."""

    def __init__(self, texts: ShapedTexts) -> None:
        self._texts = texts
        self._clear = texts.only(~texts.matching(_IN_DIGITS))

    @cached_property
    def _digits(self) -> pd.DataFrame:
        """first, second and third as numbers, and whether the first and the third are written with two digits."""
        parts = self._texts.parts(_IN_DIGITS)
        numbers = pd.DataFrame({name: ShapedTexts.of(parts[name]).floats().astype(int) for name in parts})
        numbers["is_short"] = (parts["third"].str.len() == 2).to_numpy(bool)
        numbers["may_start_with_year"] = numbers["is_short"] & (parts["first"].str.len() == 2).to_numpy(bool)
        return numbers

    def _in_order(self, order: str, years_from: int) -> pd.Series:
        """Each of those in digits as a number such as 20200304, or 0 if it does not fit the order."""
        digits = self._digits
        names = {"day-first": ("third", "second", "first"), "month-first": ("third", "first", "second")}
        year, month, day = (digits[name] for name in names.get(order, ("first", "second", "third")))
        fits = month.between(1, 12) & day.between(1, 31) & (digits["may_start_with_year"] | (order in names))
        year = year.mask(digits["is_short"], _whole_years(year, years_from))
        return (10_000 * year + 100 * month + day).where(fits, 0)

    def _in_each_order(self, years_from: int) -> pd.DataFrame:
        """Of those that fit any."""
        readings = pd.DataFrame({order: self._in_order(order, years_from) for order in ORDERS})
        return readings[readings.any(axis=1)]

    def fit_an_order(self) -> pd.Series:
        """Whether each has a day and a month that can be, as 20-45-77 has not."""
        index = self._texts.text.index
        return pd.Series(index.isin(self._clear.text.index.union(self._in_each_order(0).index)), index)

    def signs(self) -> DaySigns:
        """What they show together."""
        fits = self._in_each_order(USUAL_YEARS_FROM) > 0
        digits = self._digits.loc[fits.index]
        short = digits[digits["is_short"]]
        by_name = self._clear.only(~self._clear.containing(r"\d{4}"))
        years = by_name.text.str[-2:].astype(int)
        return DaySigns(
            in_digits=len(fits),
            misfits=Counter((~fits).sum().to_dict()),
            needing=Counter(fits[fits.sum(axis=1) == 1].sum().to_dict()),
            firsts=frozenset(short["first"].tolist()),
            thirds=frozenset(short["third"].tolist()),
            years_by_name=frozenset(years.tolist()),
            years_by_month=frozenset(years[by_name.matching(_MONTH_AND_SHORT_YEAR)].tolist()),
            example=min([*self._texts.text[fits.index], *by_name.text], default=""),
        )

    def _from_digits(self, name: Hashable, spelling: Spelling, years_from: int) -> pd.Series:
        readings = self._in_each_order(years_from)
        if spelling.dates:
            chosen = readings[spelling.dates]
            is_unclear = chosen == 0
        else:
            chosen = readings.max(axis=1)
            is_unclear = ((readings > 0) & readings.ne(chosen, axis=0)).any(axis=1)
        if is_unclear.any() and not spelling.skips_unclear:
            position = is_unclear.idxmax()
            example = self._texts.text[position]
            if spelling.dates is None:
                raise _open_order_error(name, example, [order for order in ORDERS if readings.at[position, order]])
            raise UnclearError(
                f"Column {name!r} holds {example!r}, which is not {spelling.dates}. Mend it, or pass --dates."
            )
        return _in_seconds(pd.to_datetime(chosen[~is_unclear].astype(str), format="%Y%m%d", errors="coerce"))

    def seconds(self, name: Hashable, spelling: Spelling) -> pd.Series:
        """When each starts. Raises UnclearError for one that does not fit the spelling, or that it leaves open."""
        years_from = spelling.years_from or USUAL_YEARS_FROM
        clear = self._clear.text
        spelled = pd.Series([_as_pandas_reads_it(day, years_from) for day in clear.tolist()], clear.index, object)
        has_name = spelled.str.contains(" ").astype(bool)
        found = [
            _in_seconds(pd.to_datetime(spelled[has_name], format="mixed", errors="coerce")),
            _in_seconds(pd.to_datetime(spelled[~has_name], format="%Y-%m-%d", errors="coerce")),
        ]
        if len(clear) < len(self._texts):
            found.append(self._from_digits(name, spelling, years_from))
        return pd.concat(found)
