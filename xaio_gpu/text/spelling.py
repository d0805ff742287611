"""The spelling of a column and of a table: the decimal mark, the date order, the missing markers and so on."""

import numbers
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ..common.options import check_choice

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("day-first", "month-first", "year-first")
MISSING_ANYWHERE = frozenset({"", "n/a", "#n/a", "nan", "null", "<na>", "\\n"})
_SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
MISSING_AMONG_AMOUNTS = MISSING_ANYWHERE | _SPREADSHEET_ERRORS | {"na", "none", "?", "-", "–", "—", "."}
OR_AS_LABELS = "If it holds labels, name it in --as-is, or give it False in bins."
SPELLING_KEYS = ("decimal", "dates", "years_from", "missing", "keep_case")

SpellingOption: TypeAlias = "Mapping[str, object] | Spelling | None"
"""The `spelling` option: what a user states about a table's text, keyed by the names of Spelling's fields."""


class UnclearError(ValueError):
    """A value does not fit its column's spelling, or could be read in two ways."""


def spelling_remedy(option: str, key: str, value: object) -> str:
    """Return the end of an UnclearError's message: the command's `option`, and its equivalent in Python."""
    return f"Pass {option}; in Python, convert the column, or fit with spelling={ {key: value}!r}. {OR_AS_LABELS}"


def tidy(text: str) -> str:
    """Return the text without surrounding spaces, and with each accent encoded in one way (Unicode's NFC)."""
    return unicodedata.normalize("NFC", text).strip()


def fold_case(text: str) -> str:
    """Return a key that is equal for tidy labels which differ only in letter case, width or a final full stop."""
    lower = unicodedata.normalize("NFKC", text).lower()
    return lower[:-1] if lower.endswith(".") and "a" <= lower[-2:-1] <= "z" else lower


@dataclass(frozen=True)
class Spelling:
    """The way in which one column's values are written. A field is None if nothing has settled it."""

    decimal: str | None = None  # one of DECIMAL_MARKS
    dates: str | None = None  # one of DATE_ORDERS
    years_from: int | None = None  # the first of the hundred years that two digits can name
    missing: tuple[str, ...] | None = None  # the texts that stand for missing, in place of the usual ones
    keep_case: bool = False
    case_sensitive_labels: frozenset[str] = frozenset()  # the case-folded labels whose variants are never merged
    in_minutes: bool = False  # whether 45:30 is minutes and seconds
    zone: str | None = None  # the time zone to which dates with an offset from UTC are converted; None to leave them
    skips_unclear: bool = False  # whether a misfit or ambiguous value becomes NaN, rather than an UnclearError
    is_from_file: bool = False  # whether it is a file's cells, where being text is no sign of being labels

    @classmethod
    def from_option(cls, option: SpellingOption) -> "Spelling":
        """Return the spelling that a user's option states. Raises ValueError or TypeError for a bad option."""
        if isinstance(option, cls):
            return option
        if not isinstance(option, Mapping | None):
            raise TypeError(f"spelling is {option!r}. Give a dict, such as {{'dates': 'day-first'}}.")
        given = {check_choice("A key of spelling", key, SPELLING_KEYS): value for key, value in (option or {}).items()}
        decimal, dates, years_from, missing, keep_case = map(given.get, SPELLING_KEYS)
        return cls(
            decimal=None if decimal is None else check_choice("spelling['decimal']", decimal, DECIMAL_MARKS),
            dates=None if dates is None else check_choice("spelling['dates']", dates, DATE_ORDERS),
            years_from=None if years_from is None else _checked_year(years_from),
            missing=None if missing is None else _as_markers(missing),
            keep_case=bool(keep_case),
        )

    def is_missing(self, text: str, among_amounts: bool) -> bool:
        """Return whether a tidy text stands for a missing value. More texts do among amounts, such as `?`."""
        if self.missing is not None:
            return not text or text in self.missing
        return text.lower() in (MISSING_AMONG_AMOUNTS if among_amounts else MISSING_ANYWHERE)


def _checked_year(value: object) -> int:
    if isinstance(value, numbers.Integral) and 1700 <= int(value) <= 2100:
        return int(value)
    raise ValueError(f"years_from is {value!r}. Give a year from 1700 to 2100.")


def _as_markers(missing: object) -> tuple[str, ...]:
    return tuple(map(str, missing if isinstance(missing, list | tuple | set | frozenset) else [missing]))


@dataclass(frozen=True)
class Reading:
    """The spellings of a whole table's columns. A fit keeps its table's reading, and parses new rows by it."""

    missing: Sequence[str] | None = None
    keep_case: bool = False
    marks: Sequence[str] = ()  # the decimal marks that the table used
    orders: Mapping[str, str] = field(default_factory=dict)  # the order of day, month and year, by column
    column_marks: Mapping[str, str] = field(default_factory=dict)  # by column, unless `marks` implies it
    years_from: Mapping[str, int] = field(default_factory=dict)  # by column with two-digit years
    in_minutes: Sequence[str] = ()  # the columns in which 45:30 is minutes and seconds

    def spelling_of(self, name: Hashable) -> Spelling:
        """Return one column's spelling."""
        key = str(name)
        usual_mark = self.marks[0] if len(self.marks) == 1 else None
        return Spelling(
            decimal=self.column_marks.get(key, usual_mark),
            dates=self.orders.get(key),
            years_from=self.years_from.get(key),
            missing=None if self.missing is None else tuple(self.missing),
            keep_case=self.keep_case,
            in_minutes=key in self.in_minutes,
        )

    def with_columns(self, spellings: Mapping[Hashable, Spelling]) -> "Reading":
        """Return a copy that also records the settled parts of these columns' spellings."""
        by_name = {str(name): spelling for name, spelling in spellings.items()}

        def settled(field_name: str) -> dict:
            return {name: value for name, spelling in by_name.items() if (value := getattr(spelling, field_name))}

        marks = {**self.column_marks, **settled("decimal")}
        return replace(
            self,
            orders={**self.orders, **settled("dates")},
            column_marks={name: mark for name, mark in marks.items() if [mark] != list(self.marks)},
            years_from={**self.years_from, **settled("years_from")},
            in_minutes=tuple(dict.fromkeys([*self.in_minutes, *settled("in_minutes")])),
        )
