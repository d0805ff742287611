"""Calendar days as people write them, and what a column of them shows about its order and its century."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from .numerals import shown_spellings
from .shapes import ShapedTexts
from .spelling import DATE_ORDERS, Spelling, UnclearError, spelling_remedy

BASE_YEAR = 2027  # Two-digit years are judged from this one, and not from today, so that a file always reads alike.
USUAL_YEARS_FROM = 1938  # the first year that two digits name, unless their column shows otherwise
MAX_YEARS_AHEAD = 50  # the most years after the base year that a column of due dates may reach
MIN_CLEAR_GAP = 10  # the fewest years with no date that make a safe place for a century to start

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|'?\d\d)"
_BETWEEN = r"(?:,? ?|[/-])"
_IN_DIGITS = r"(?P<first>\d\d?)[./-] ?(?P<second>\d\d?)[./-] ?(?P<third>\d{4}|\d\d)"
_YEAR_MONTH_DAY = {  # the groups of _IN_DIGITS that hold them, by order
    "day-first": ("third", "second", "first"),
    "month-first": ("third", "first", "second"),
    "year-first": ("first", "second", "third"),
}
_MONTH_AND_SHORT_YEAR = rf"{_MONTH}(?:-| ?'|)\d\d"
_WEEK = r"\d{4}-?w\d\d(?:-?\d)?"
_QUARTER = r"\d{4}[ /-]?q\d|q\d[ /-]?\d{4}"
_CLEAR = "|".join(  # the forms in which the order is not in doubt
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
"""The pattern of a calendar day in any known form, in lower case."""


def _fills_months(numbers: Collection[int]) -> bool:
    """Return whether the numbers run through the days of a month, as a column's years would not."""
    return len(numbers) >= 20 and min(numbers) >= 1 and 30 <= max(numbers) <= 31


def _cannot_be_days(numbers: Collection[int]) -> bool:
    """Return whether the numbers are too few or too low to be days, given that the other end takes 20 values."""
    return len(numbers) <= 10 or max(numbers) < 28


def _whole_years(short: np.ndarray | int, years_from: int) -> np.ndarray | int:
    """Return two-digit years as whole ones, within the hundred years from `years_from`."""
    return years_from + (short - years_from) % 100


class DaySigns(NamedTuple):
    """Counts and examples of how a column's calendar days are written. The counts are usually of distinct days."""

    in_digits: int  # the days such as 3/4/2020 that fit some order
    misfits: Counter[str]  # by order, how many of those do not fit it
    needing: Counter[str]  # by order, how many fit only that one
    first_numbers: frozenset[int]  # the first numbers of the days that end in two digits, such as 21-03-15
    last_numbers: frozenset[int]  # the last numbers of those days
    years_by_name: frozenset[int]  # the two-digit years beside a month's name
    years_by_month: frozenset[int]  # the two-digit years beside a month's name and no day, as in Mar-20
    example: str

    @property
    def lack_years(self) -> bool:
        """Whether the 20 in values such as Mar-20 is a day, so that they have no year."""
        return _fills_months(self.years_by_month)

    def _possible_orders(self) -> list[str]:
        """Return the orders that every day fits.

        Dates such as 21-03-15 are also settled if one end runs through the days of a month, and the other cannot be
        days.
        """
        possible = [order for order in DATE_ORDERS if not self.misfits[order]]
        if "year-first" in possible and len(possible) > 1:
            if _fills_months(self.first_numbers) and _cannot_be_days(self.last_numbers):
                possible.remove("year-first")
            elif _fills_months(self.last_numbers) and _cannot_be_days(self.first_numbers):
                return ["year-first"]
        return possible

    def order(self, expected: Collection[str] | None = None) -> str | None:
        """Return the one order that the days show, or None.

        In a fit `expected` is None, and every day must fit the order. In new rows it holds the fit's order, if any, and
        a few odd days are overlooked, as in `shown_spellings`. The result is then None if the expected order stands.
        """
        possible = self._possible_orders() if self.in_digits else []
        if expected is None:
            return possible[0] if len(possible) == 1 else None
        for order in expected:
            is_overturned = shown_spellings({"another": self.misfits[order]}, self.in_digits, expected)
            if not is_overturned:
                return None
        shown = possible or shown_spellings(dict(self.needing), self.in_digits, expected)
        return next(iter(shown)) if len(shown) == 1 else None

    @property
    def may_be_other_codes(self) -> bool:
        """Whether the values have two-digit years and fit no one order, as with versions and sort codes."""
        return bool(self.in_digits and self.last_numbers and not self._possible_orders())

    def open_order_error(self, name: Hashable) -> UnclearError:
        """Return the error for a column whose days show no order, or contradict each other."""
        possible = self._possible_orders()
        if not possible:
            return UnclearError(
                f"Column {name!r} holds dates such as {self.example!r}, some with the day first and some with the "
                "month. Write them in one way; --dates cannot settle both."
            )
        return _ambiguous_order_error(name, self.example, possible)

    def years_from(self, name: Hashable, order: str | None) -> int | None:
        """Return the first of the hundred years that the column's two-digit years name, or None if it has none.

        The years lie from 1938 to 2037, unless that would cut the column's years in two. Then the century starts in
        their widest gap, so that they all lie from 1900 to 2077. Raises UnclearError if that leaves two centuries or
        none, or if all years would be 2029 or later.
        """
        short = {*(self.first_numbers if order == "year-first" else self.last_numbers), *self.years_by_name}
        if not short:
            return None
        years = np.sort(_whole_years(np.array(list(short)), USUAL_YEARS_FROM))
        gaps = np.diff(years, append=years[0] + 100)  # The last gap is the one in which the usual century starts.
        widest = int(gaps.argmax())
        late_start = int(years[(widest + 1) % years.size])
        if gaps[-1] >= min(MIN_CLEAR_GAP, gaps[widest]) and gaps[widest] > 1:
            if years[0] <= BASE_YEAR + 1:  # New rows may be a little earlier or later, so the cut is well away.
                return int(min(max(years[0] - gaps[-1] // 2, BASE_YEAR + 2 - 99), years[0]))
            late_start = int(years[0])
        else:
            may_be_late = years[widest] + 100 <= BASE_YEAR + MAX_YEARS_AHEAD
            may_be_early = late_start >= 2000
            if gaps[widest] > 1 and may_be_late != may_be_early:
                first_year = late_start - 100 if may_be_early else late_start
                return first_year - int(gaps[widest]) // 4
        early_start = max(late_start - 100, 1900)
        choices = f"--years-from {early_start} or --years-from {late_start}"
        raise UnclearError(
            f"Column {name!r} holds dates such as {self.example!r}, and their two-digit years could lie in either of "
            f"two centuries. {spelling_remedy(f'the earliest year, as in {choices}', 'years_from', early_start)}"
        )


def _ambiguous_order_error(name: Hashable, example: str, orders: list[str]) -> UnclearError:
    parts = " or ".join(f"the {order.removesuffix('-first')}" for order in orders)
    options = " or ".join(f"--dates {order}" for order in orders)
    return UnclearError(
        f"Column {name!r} holds dates such as {example!r}, and nothing shows whether {parts} comes first. "
        f"{spelling_remedy(options, 'dates', orders[0])}"
    )


NO_DAYS = DaySigns(0, Counter(), Counter(), frozenset(), frozenset(), frozenset(), frozenset(), "")


def _in_seconds(dates: pd.Series) -> pd.Series:
    known = dates.dropna()
    return pd.Series(known.to_numpy().astype("M8[s]").astype(np.float64), known.index)


def _respelt_for_pandas(day: str, years_from: int) -> str:
    """Return a day whose order is not in doubt, respelt so that pandas reads it; or "" for an impossible week."""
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
    """Calendar days, from texts that each match DAY. Each result keeps the texts' index."""

    def __init__(self, texts: ShapedTexts) -> None:
        self._texts = texts
        self._clear = texts.only(~texts.matching(_IN_DIGITS))

    @cached_property
    def _digits(self) -> pd.DataFrame:
        """The numbers `first`, `second` and `third` of each day such as 3/4/2020, and whether its ends are short."""
        parts = self._texts.parts(_IN_DIGITS)
        numbers = pd.DataFrame({name: ShapedTexts.of(parts[name]).floats().astype(int) for name in parts})
        numbers["is_short"] = (parts["third"].str.len() == 2).to_numpy(bool)
        numbers["may_start_with_year"] = numbers["is_short"] & (parts["first"].str.len() == 2).to_numpy(bool)
        return numbers

    def _in_order(self, order: str, years_from: int) -> pd.Series:
        """Return each day such as 3/4/2020 as a number such as 20200304, or 0 if it does not fit the order."""
        digits = self._digits
        year, month, day = (digits[name] for name in _YEAR_MONTH_DAY[order])
        fits = month.between(1, 12) & day.between(1, 31)
        if order == "year-first":
            fits &= digits["may_start_with_year"]
        year = year.mask(digits["is_short"], _whole_years(year, years_from))
        return (10_000 * year + 100 * month + day).where(fits, 0)

    def _in_each_order(self, years_from: int) -> pd.DataFrame:
        """Return `_in_order` with a column for each order, for the days that fit any."""
        candidates = pd.DataFrame({order: self._in_order(order, years_from) for order in DATE_ORDERS})
        return candidates[candidates.any(axis=1)]

    def fit_an_order(self) -> pd.Series:
        """Return a mask of the texts that have a possible day and month in some order, as 20-45-77 has not."""
        index = self._texts.text.index
        return pd.Series(index.isin(self._clear.text.index.union(self._in_each_order(0).index)), index)

    def signs(self) -> DaySigns:
        """Return what the days show about their order and their century."""
        fits = self._in_each_order(USUAL_YEARS_FROM) > 0
        digits = self._digits.loc[fits.index]
        short = digits[digits["is_short"]]
        by_name = self._clear.only(~self._clear.containing(r"\d{4}"))
        years = by_name.text.str[-2:].astype(int)
        return DaySigns(
            in_digits=len(fits),
            misfits=Counter((~fits).sum().to_dict()),
            needing=Counter(fits[fits.sum(axis=1) == 1].sum().to_dict()),
            first_numbers=frozenset(short["first"].tolist()),
            last_numbers=frozenset(short["third"].tolist()),
            years_by_name=frozenset(years.tolist()),
            years_by_month=frozenset(years[by_name.matching(_MONTH_AND_SHORT_YEAR)].tolist()),
            example=min([*self._texts.text[fits.index], *by_name.text], default=""),
        )

    def _from_digits(self, name: Hashable, spelling: Spelling, years_from: int) -> pd.Series:
        """Return the seconds since 1970 of the days such as 3/4/2020. With no order, each must have one reading."""
        candidates = self._in_each_order(years_from)
        if spelling.dates:
            chosen = candidates[spelling.dates]
            is_unclear = chosen == 0
        else:
            chosen = candidates.max(axis=1)
            is_unclear = ((candidates > 0) & candidates.ne(chosen, axis=0)).any(axis=1)
        if is_unclear.any() and not spelling.skips_unclear:
            position = is_unclear.idxmax()
            example = self._texts.text[position]
            if spelling.dates is None:
                raise _ambiguous_order_error(
                    name, example, [order for order in DATE_ORDERS if candidates.at[position, order]]
                )
            raise UnclearError(
                f"Column {name!r} holds {example!r}, which is not {spelling.dates}. Mend it, or pass --dates."
            )
        return _in_seconds(pd.to_datetime(chosen[~is_unclear].astype(str), format="%Y%m%d", errors="coerce"))

    def seconds(self, name: Hashable, spelling: Spelling) -> pd.Series:
        """Return each day's start in seconds since 1970. Raises UnclearError for a misfit or ambiguous day."""
        years_from = spelling.years_from or USUAL_YEARS_FROM
        clear = self._clear.text
        spelled = pd.Series([_respelt_for_pandas(day, years_from) for day in clear.tolist()], clear.index, object)
        has_name = spelled.str.contains(" ").astype(bool)
        seconds = [
            _in_seconds(pd.to_datetime(spelled[has_name], format="mixed", errors="coerce")),
            _in_seconds(pd.to_datetime(spelled[~has_name], format="%Y-%m-%d", errors="coerce")),
        ]
        if len(clear) < len(self._texts):
            seconds.append(self._from_digits(name, spelling, years_from))
        return pd.concat(seconds)
