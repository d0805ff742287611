"""The text of a file's cells as numbers, dates and tidy labels. All work is done on a column's distinct values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..prepare.codebook import Coding
from ..prepare.columns import CODE, without_zone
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
    # What the fit's file showed, for values that a new file leaves open.
    fitted_marks: Collection[str] = ()
    fitted_orders: Mapping[str, str | None] = field(default_factory=dict)


def _mostly(fits: pd.Series) -> bool:
    """Whether all but a few of a column's distinct values are of one kind."""
    return bool(fits.any()) and (~fits).sum() <= min(FEW_LEVELS, len(fits) / 10)


class _Cells:
    """One column."""

    def __init__(self, name: str, column: pd.Series, spelling: Spelling) -> None:
        self.name, self.spelling = name, spelling
        self.order: str | None = None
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
        codes = self.bare.str.fullmatch(f"(?:{CODE})").any()
        # On Arrow text, pandas 2.2 anchors only the outer branches of a pattern that is not in a group.
        self.fits = {mark: self.bare.str.fullmatch(f"(?:{form})") & (not codes) for mark, form in _NUMBER.items()}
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

    def numbers(self, usual_marks: set[str], separator: str | None, as_fitted: bool) -> pd.Series | None:
        """Read the column by its own decimal mark, or else by the one that the other columns use.

        None for a few labels that only look like numbers, such as 1.1 beside 1.10.
        """
        marks = (
            {self.spelling.decimal}
            if self.spelling.decimal
            else self.marks() or usual_marks or set(self.spelling.fitted_marks)
        )
        either = self.fits["."] | self.fits[","]
        marked = self.known[either & self.bare.str.contains("[.,]")]
        # With nothing else to go by, 1.234 is a fraction, unless it stands among smaller whole numbers or semicolons.
        if marked.str.contains(",").any():
            plain_point = separator == "," and self.known.str.contains("[$£]").any()
        else:
            plain_point = separator in (",", None) or (separator != ";" and len(marked) == either.sum())
        if len(marks) != 1 and len(marked) and not plain_point:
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
        if (
            not as_fitted
            and values.nunique() < self.known.str.replace(r"[.,]0+$", "", regex=True).nunique() <= FEW_LEVELS
        ):
            return None
        whole = bool(((values == values.round()) & (values.abs() < 2**53)).all())
        return self._rows(values.astype("Int64") if whole else values)

    def dates(self, usual_order: str | None, as_fitted: bool) -> pd.Series | None:
        """The column as dates, or None if it holds something else. Sets `order` if the dates show one."""
        text, enough = self.known, pd.Series.any if as_fitted else _mostly
        if enough(fits := text.str.fullmatch(_DAY_AND_MONTH)):
            parts = text[fits].str.extract(_DAY_AND_MONTH).fillna("")
            first, second = (parts[place].astype(int).max() > 12 for place in (0, 1))
            self.order = None if first == second else "day-first" if first else "month-first"
            if not (
                order := self.spelling.dates or usual_order or self.order or self.spelling.fitted_orders.get(self.name)
            ):
                if not as_fitted and (first or len(text) <= FEW_LEVELS):
                    return None  # Not dates; or so few that they are not binned, and their order does not matter.
                raise ValueError(
                    f"Column {self.name!r} holds dates such as {text[fits].iloc[0]!r}, and none shows whether the day "
                    "or the month comes first. Pass --dates day-first or --dates month-first."
                )
            day, month = (0, 1) if order == "day-first" else (1, 0)
            if (wrong := parts[month].astype(int) > 12).any():
                raise ValueError(
                    f"Column {self.name!r} holds {text[fits][wrong].iloc[0]!r}, which is not {order}. "
                    "Mend it, or pass --dates."
                )
            spelled = parts[month] + "/" + parts[day] + "/" + parts[2] + parts[3]
        elif enough(fits := text.str.fullmatch(_PLAIN_DATE)):
            spelled = text[fits]
        else:
            return None
        dates = (
            pd.to_datetime(without_zone(spelled), format="mixed", errors="coerce", utc=True)
            .dt.tz_localize(None)
            .dropna()
        )
        short_year = ~spelled[dates.index].str.contains(r"\d{4}")
        dates = dates.mask(
            short_year & (dates.dt.year > pd.Timestamp.now().year + 10), dates - pd.DateOffset(years=100)
        )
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

    def fitted_labels(self, known: np.ndarray) -> pd.Series:
        """The column as text, in the letter case that the fit had."""
        names = [label for label in known if isinstance(label, str)]
        text = self.text[self.text.isin(names) | ~self._missing(MISSING_ANYWHERE)]
        if self.spelling.keep_case:
            return self._rows(text)
        by_case = text.str.lower().map({name.strip().lower(): name for name in names}).astype(text.dtype)
        return self._rows(text.where(text.isin(names) | by_case.isna(), by_case))


class Interpreter:
    """Gives columns of text their types. What one part of a file settles holds for the later ones."""

    def __init__(self, spelling: Spelling, notes: list[str]) -> None:
        self.spelling, self.notes = spelling, notes
        self.marks: set[str] = set()
        self.orders: dict[str, str | None] = {}

    def table(self, text: pd.DataFrame, separator: str | None, codings: Mapping[str, Coding] = {}) -> pd.DataFrame:
        """Type each column as its cells suggest or, if it has a coding, as it was in the fit."""
        cells = [_Cells(name, text[name], self.spelling) for name in text]
        self.marks = self.marks.union(*(column.marks() for column in cells))
        return pd.DataFrame({column.name: self._typed(column, separator, codings.get(column.name)) for column in cells})

    def settled(self) -> dict[str, Any]:
        """The fields of a Spelling with which to read later files alike."""
        said = self.spelling
        return {
            "missing": said.missing and list(said.missing),
            "keep_case": said.keep_case,
            "fitted_marks": [said.decimal] if said.decimal else sorted(self.marks),
            "fitted_orders": {name: said.dates or order for name, order in self.orders.items() if said.dates or order},
        }

    def _typed(self, column: _Cells, separator: str | None, coding: Coding | None) -> pd.Series:
        values = None
        if coding.unit == "number" if coding else column.numeric:
            values = column.numbers(self.marks, separator, as_fitted=bool(coding))
        elif not coding or coding.unit == "date":
            values = column.dates(self.orders.get(column.name), as_fitted=bool(coding))
            self.orders[column.name] = self.orders.get(column.name) or column.order
        if values is not None:
            return values
        return column.fitted_labels(coding.labels) if coding else column.labels(self.notes)
