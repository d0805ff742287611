"""The text of a file's cells as numbers, dates and tidy labels. All work is done on a column's distinct values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..prepare.columns import CODE
from ..prepare.features import FEW_LEVELS

MISSING_ANYWHERE = frozenset({"", "n/a", "#n/a", "nan", "null", "\\n"})
MISSING_AMONG_NUMBERS = MISSING_ANYWHERE | {"na", "none", "?", "-", "–", "—", "."}

_SIGNS = "[$€£¥₹%]"
_NUMBER = {  # by decimal mark
    ".": r"[+-]?(([1-9]\d{0,2}((,\d{2,3})*,|( \d{3})* )\d{3}|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf)",
    ",": r"[+-]?(([1-9]\d{0,2}([. ]\d{3})+|\d+)(,\d*)?|,\d+)([eE][+-]?\d+)?|[+-]?(?i:inf)",
}
_TIME = r"((?:,? |T)\d{1,2}:\d\d.*)?"
_DAY_AND_MONTH = rf"^(\d{{1,2}})[./-](\d{{1,2}})[./-](\d{{4}}|\d\d){_TIME}$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_PLAIN_DATE = rf"(\d{{4}}[./-]\d\d?[./-]\d\d?|(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )(\d{{4}}|\d\d)){_TIME}"


@dataclass(frozen=True)
class Spelling:
    """What the user said about how values are written. None leaves it to the file."""

    decimal: str | None = None
    dates: str | None = None  # "day-first" or "month-first"
    missing: Collection[str] | None = None
    keep_case: bool = False


def _mostly(fits: pd.Series) -> bool:
    """Whether all but a few of a column's distinct values are of one kind."""
    return bool(fits.any()) and (~fits).sum() <= min(FEW_LEVELS, len(fits) / 10)


class _Cells:
    """One column."""

    def __init__(self, name: str, column: pd.Series, spelling: Spelling) -> None:
        self.name, self.spelling = name, spelling
        self.codes, distinct = pd.factorize(column)
        self.text = pd.Series(distinct, dtype="string[pyarrow]").str.normalize("NFC").str.strip()
        self.known = self.text[~self._missing(MISSING_AMONG_NUMBERS)]
        self.bare = (
            self.known.str.normalize("NFKC")
            .str.replace("['’]", " ", regex=True)
            .str.replace("−", "-")
            .str.replace(r"^\((.+)\)$", r"-\1", regex=True)
            .str.replace(r"^(.+)-$", r"-\1", regex=True)
            .str.replace(f" ?{_SIGNS} ?", "", regex=True)
        )
        codes = self.bare.str.fullmatch(CODE).any()
        self.fits = {mark: self.bare.str.fullmatch(form) & (not codes) for mark, form in _NUMBER.items()}
        self.numeric = _mostly(self.fits["."] | self.fits[","])

    def _missing(self, usual: Collection[str]) -> pd.Series:
        if self.spelling.missing is None:
            return self.text.str.lower().isin(usual)
        return self.text.isin(["", *self.spelling.missing])

    def marks(self) -> set[str]:
        """The decimal marks that some of its numbers cannot do without."""
        return {m for m, other in (".,", ",.") if self.numeric and (self.fits[m] & ~self.fits[other]).any()}

    def _rows(self, values: pd.Series) -> pd.Series:
        return pd.Series(values.reindex(self.text.index).array.take(self.codes, allow_fill=True))

    def numbers(self, usual_marks: set[str], point_is_plain: bool) -> pd.Series:
        """Read the column by its own decimal mark, or else by the one that the other columns use."""
        marks = {self.spelling.decimal} if self.spelling.decimal else self.marks() or usual_marks
        marked = self.known[(self.fits["."] | self.fits[","]) & self.bare.str.contains("[.,]")]
        if len(marks) != 1 and len(marked) and not (point_is_plain and not marked.str.contains(",").any()):
            raise ValueError(
                f"Column {self.name!r} holds {marked.iloc[0]!r}, and the file does not settle whether a point or a "
                "comma marks decimals. Pass --decimal . or --decimal ,"
            )
        mark = "," if marks == {","} else "."
        fits = self.fits[mark]
        if len(wrong := self.known[~fits & (self.fits["."] | self.fits[","])]):
            raise ValueError(f"Column {self.name!r} holds {wrong.iloc[0]!r}, which does not fit --decimal {mark}")
        plain = self.bare.str.replace("[ .]" if mark == "," else "[ ,]", "", regex=True).str.replace(",", ".")
        if not fits.all():  # The preparation keeps each word as a value beside the bins.
            return self._rows(plain.where(fits, self.known))
        values = plain.astype("float64")
        whole = bool(((values == values.round()) & (values.abs() < 2**53)).all())
        return self._rows(values.astype("Int64") if whole else values)

    def dates(self) -> pd.Series | None:
        """The column as dates, or None if it holds something else."""
        text = self.known
        if _mostly(fits := text.str.fullmatch(_DAY_AND_MONTH)):
            parts = text[fits].str.extract(_DAY_AND_MONTH).fillna("")
            first, second = (parts[place].astype(int).max() > 12 for place in (0, 1))
            if not self.spelling.dates and first == second:
                if first or len(text) <= FEW_LEVELS:
                    return None  # Not dates; or so few that they are not binned, and their order does not matter.
                raise ValueError(
                    f"Column {self.name!r} holds dates such as {text[fits].iloc[0]!r}, and none shows whether the day "
                    "or the month comes first. Pass --dates day-first or --dates month-first."
                )
            day, month = (0, 1) if (self.spelling.dates == "day-first" if self.spelling.dates else first) else (1, 0)
            if (wrong := parts[month].astype(int) > 12).any():
                raise ValueError(
                    f"Column {self.name!r} holds {text[fits][wrong].iloc[0]!r}, which does not fit --dates."
                )
            spelled = parts[month] + "/" + parts[day] + "/" + parts[2] + parts[3]
        elif _mostly(fits := text.str.fullmatch(_PLAIN_DATE)):
            spelled = text[fits]
        else:
            return None
        dates = pd.to_datetime(spelled, format="mixed", errors="coerce", utc=True).dt.tz_localize(None).dropna()
        if len(dates) == len(text):
            return self._rows(dates)
        return self._rows(dates.astype(str).reindex(text.index).fillna(text))

    def labels(self, notes: list[str]) -> pd.Series:
        """The column as text. Spellings that differ only in letter case become the commonest one."""
        text = self.text[~self._missing(MISSING_ANYWHERE)]
        if self.spelling.keep_case or (folded := text.str.lower()).nunique() == text.nunique():
            return self._rows(text)
        rows = np.bincount(self.codes[self.codes >= 0], minlength=len(self.text))[text.index]
        ranked = pd.Series(rows, text.index).groupby(text).sum().sort_values(ascending=False, kind="stable").index
        commonest = pd.Series(ranked, ranked.str.lower()).groupby(level=0).first()
        merged = folded.map(commonest).astype(text.dtype)
        if len(text) <= self.codes.size / 2:  # Otherwise it is an identifier, whose values are never shown.
            place = (merged != text).idxmax()
            notes.append(f"{self.name}: {text[place]!r} is read as {merged[place]!r}; --keep-case keeps them apart.")
        return self._rows(merged)


def interpret(
    columns: Mapping[str, pd.Series], spelling: Spelling, point_is_plain: bool, notes: list[str]
) -> dict[str, pd.Series]:
    """Give each column of text its type. `point_is_plain` says that 1.234, with nothing against it, is a fraction."""
    cells = [_Cells(name, column, spelling) for name, column in columns.items()]
    marks = set().union(*(column.marks() for column in cells))
    typed = {}
    for column in cells:
        values = column.numbers(marks, point_is_plain) if column.numeric else column.dates()
        typed[column.name] = column.labels(notes) if values is None else values
    return typed
