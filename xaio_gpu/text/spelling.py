"""How text is written: what a user says of it, what a fit found, and what stands for missing."""

import numbers
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ..common.options import one_of

MARKS = (".", ",")
ORDERS = ("day-first", "month-first", "year-first")
MISSING_ANYWHERE = frozenset({"", "n/a", "#n/a", "nan", "null", "<na>", "\\n"})
_SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
MISSING_AMONG_AMOUNTS = MISSING_ANYWHERE | _SPREADSHEET_ERRORS | {"na", "none", "?", "-", "–", "—", "."}
OR_AS_LABELS = "If it holds labels, name it in --as-is, or give it False in bins."
_TO_SAY = ("decimal", "dates", "years_from", "missing", "keep_case")

SpellingOption: TypeAlias = "Mapping[str, object] | Spelling | None"
"""What a user says of a table's text, by the names of Spelling's fields."""


class UnclearError(ValueError):
    """A value does not fit its column's spelling, or could be read in two ways."""


def remedy(option: str, key: str, value: object) -> str:
    """The end of an UnclearError's message, for the command and for Python."""
    return f"Pass {option}; in Python, convert the column, or fit with spelling={ {key: value}!r}. {OR_AS_LABELS}"


def tidy(text: str) -> str:
    """The text without padding, and with each accent spelt one way."""
    return unicodedata.normalize("NFC", text).strip()


def folded(text: str) -> str:
    """Equal for tidy labels that differ only in letter case, in their letters' width, or in a full stop."""
    lower = unicodedata.normalize("NFKC", text).lower()
    return lower[:-1] if lower.endswith(".") and "a" <= lower[-2:-1] <= "z" else lower


@dataclass(frozen=True)
class Spelling:
    """How one column's values are written. None means that nothing has settled it."""

    decimal: str | None = None  # one of MARKS
    dates: str | None = None  # one of ORDERS
    years_from: int | None = None  # the first of the hundred years that two digits can name
    missing: tuple[str, ...] | None = None  # the texts that stand for missing, in place of the usual ones
    keep_case: bool = False
    case_matters: frozenset[str] = frozenset()  # the folded labels whose spellings stay apart all the same
    in_minutes: bool = False  # whether 45:30 is minutes and seconds
    zone: str | None = None  # by whose clock a date with an offset from UTC counts; None for its own
    skips_unclear: bool = False  # whether a value that does not fit, or could be read two ways, is no amount
    is_of_a_file: bool = False  # whether text is just a file's cells, and so no sign that its values are labels

    @classmethod
    def said(cls, wishes: SpellingOption) -> "Spelling":
        """From what a user passed. Raises ValueError or TypeError for what is wrong with it."""
        if isinstance(wishes, cls):
            return wishes
        if not isinstance(wishes, Mapping | None):
            raise TypeError(f"spelling is {wishes!r}. Give a dict, such as {{'dates': 'day-first'}}.")
        given = {one_of("A key of spelling", key, _TO_SAY): value for key, value in (wishes or {}).items()}
        decimal, dates, years_from, missing, keep_case = map(given.get, _TO_SAY)
        return cls(
            decimal=None if decimal is None else one_of("spelling['decimal']", decimal, MARKS),
            dates=None if dates is None else one_of("spelling['dates']", dates, ORDERS),
            years_from=None if years_from is None else _year(years_from),
            missing=None if missing is None else _texts(missing),
            keep_case=bool(keep_case),
        )

    def is_missing(self, text: str, among_amounts: bool) -> bool:
        """Whether this tidy text stands for a missing value."""
        if self.missing is not None:
            return not text or text in self.missing
        return text.lower() in (MISSING_AMONG_AMOUNTS if among_amounts else MISSING_ANYWHERE)


def _year(value: object) -> int:
    if isinstance(value, numbers.Integral) and 1700 <= int(value) <= 2100:
        return int(value)
    raise ValueError(f"years_from is {value!r}. Give a year from 1700 to 2100.")


def _texts(missing: object) -> tuple[str, ...]:
    return tuple(map(str, missing if isinstance(missing, list | tuple | set | frozenset) else [missing]))


@dataclass(frozen=True)
class Reading:
    """How a whole table's text is written. A fit keeps that of its table, and reads new rows by it."""

    missing: Sequence[str] | None = None
    keep_case: bool = False
    marks: Sequence[str] = ()  # the decimal marks that the table used
    orders: Mapping[str, str] = field(default_factory=dict)  # of day, month and year, by column
    column_marks: Mapping[str, str] = field(default_factory=dict)  # where `marks` does not tell
    years_from: Mapping[str, int] = field(default_factory=dict)  # by column with two-digit years
    in_minutes: Sequence[str] = ()  # the columns in which 45:30 is minutes and seconds

    def of(self, name: Hashable) -> Spelling:
        """One column's spelling."""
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
        """With what has been settled of these columns."""
        by_name = {str(name): spelling for name, spelling in spellings.items()}

        def settled(part: str) -> dict:
            return {name: getattr(one, part) for name, one in by_name.items() if getattr(one, part)}

        marks = {**self.column_marks, **settled("decimal")}
        return replace(
            self,
            orders={**self.orders, **settled("dates")},
            column_marks={name: mark for name, mark in marks.items() if [mark] != list(self.marks)},
            years_from={**self.years_from, **settled("years_from")},
            in_minutes=tuple(dict.fromkeys([*self.in_minutes, *settled("in_minutes")])),
        )
