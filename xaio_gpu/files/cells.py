"""What a text file shows about how its values are written, and its columns as numbers, dates and tidy labels.

`prepare.text` does the parsing. All work is done on a column's distinct values.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..prepare import text
from ..prepare.labels import FEW_LEVELS
from ..prepare.text import Cells, Reading, Spelling
from ..sources.columns import Unit


def _mostly(fitting: int, distinct: int) -> bool:
    """Whether all but a few of a column's distinct values are of one kind."""
    return fitting > 0 and distinct - fitting <= min(FEW_LEVELS, distinct / 10)


class _TextColumn:
    """One column of a file, or of a part of it."""

    def __init__(self, name: str, column: pd.Series, spelling: Spelling) -> None:
        self.name = name
        self.spelling = spelling
        self.codes, distinct = pd.factorize(column)
        self.text = pd.Series(distinct, dtype="string[pyarrow]").str.normalize("NFC").str.strip()
        self.cells = Cells(self.text[~self._missing(text.MISSING_AMONG_AMOUNTS)])

    def _missing(self, usual: Iterable[str]) -> pd.Series:
        if self.spelling.missing is None:
            return self.text.str.lower().isin(usual)
        return self.text.isin(["", *self.spelling.missing])

    def _rows(self, values: pd.Series) -> pd.Series:
        return pd.Series(values.reindex(self.text.index).array.take(self.codes, allow_fill=True))

    @property
    def is_number(self) -> pd.Series:
        """Which distinct values are numbers under either decimal mark."""
        return self.cells.fits["."] | self.cells.fits[","]

    def holds_numbers(self) -> bool:
        return _mostly(self.is_number.sum(), len(self.cells.text)) and not self.cells.is_code.any()

    def marked(self) -> pd.Series:
        """Its numbers that have a point or a comma."""
        return self.cells.text[self.is_number & self.cells.bare.str.contains("[.,]")]

    def marks(self) -> set[str]:
        """The decimal marks that some of its numbers cannot do without."""
        fits = self.cells.fits
        return {mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()}

    def suggests_point(self, separator: str | None) -> bool:
        """With nothing else to go by, 1.234 is a fraction, unless it stands among whole numbers or semicolons."""
        marked = self.marked()
        if marked.str.contains(",").any():
            return separator == "," and bool(self.cells.text.str.contains("[$£]").any())
        return separator in (",", None) or (separator != ";" and len(marked) == self.is_number.sum())

    def order(self) -> str | None:
        """Whether the day or the month comes first, if its dates show that."""
        parts = self.cells.day_and_month
        day_is_first = bool((parts["first"] > 12).any())
        day_is_second = bool((parts["second"] > 12).any())
        if day_is_first == day_is_second:
            return None
        return "day-first" if day_is_first else "month-first"

    def numbers(self, mark: str) -> pd.Series | None:
        """None for a few labels that only look like numbers, such as 1.1 beside 1.10."""
        known = self.cells.text
        wrong = known[self.is_number & ~self.cells.fits[mark]]
        if len(wrong):
            raise ValueError(f"Column {self.name!r} holds {wrong.iloc[0]!r}, which does not fit --decimal {mark}")
        plain = self.cells.plain_spelling(mark)
        if len(plain) < len(known):  # The preparation keeps each word as a value beside the bins.
            return self._rows(plain.reindex(known.index).fillna(known))
        values = plain.astype("float64")
        spellings = known.str.replace(r"[.,]0+$", "", regex=True).nunique()
        if values.nunique() < spellings <= FEW_LEVELS:
            return None
        whole = bool(((values == values.round()) & (values.abs() < 2**53)).all())
        return self._rows(values.astype("Int64") if whole else values)

    def dates(self, order: str | None) -> pd.Series | None:
        """None if it holds something else."""
        known = self.cells.text
        parts = self.cells.day_and_month
        if _mostly(len(parts), len(known)):
            if order is None and ((parts["first"] > 12).any() or len(known) <= FEW_LEVELS):
                return None  # Not dates; or so few that they are not binned, and their order does not matter.
            if order is None:
                raise text.unsettled_dates(self.name, known[parts.index[0]])
            spelled = self.cells.month_first(self.name, order)
        elif _mostly(len(self.cells.clear_dates), len(known)):
            spelled = self.cells.clear_dates
        else:
            return None
        offsets = text.offsets_of(spelled)
        if len(offsets) > 1 and all(map(text.instant_of, spelled[:FEW_LEVELS])):
            return None  # No one type holds them as they are written, and the fit reads such text itself.
        zone = text.zone_of(offsets)
        dates = text.to_dates(spelled, zone).dt.tz_localize(zone)
        if len(dates) == len(known):
            return self._rows(dates)
        return self._rows(dates.astype(str).reindex(known.index).fillna(known))

    def labels(self, notes: list[str]) -> pd.Series:
        """The column as text. Spellings that differ only in letter case become the commonest one."""
        known = self.text[~self._missing(text.MISSING_ANYWHERE)]
        folded = known.str.lower()
        if self.spelling.keep_case or folded.nunique() == known.nunique():
            return self._rows(known)
        rows = np.bincount(self.codes[self.codes >= 0], minlength=len(self.text))[known.index]
        ranked = pd.Series(rows, known.index).groupby(known).sum().sort_values(ascending=False, kind="stable").index
        commonest = pd.Series(ranked, ranked.str.lower()).groupby(level=0).first()
        merged = folded.map(commonest).astype(known.dtype)
        if len(known) <= self.codes.size / 2:  # Otherwise it is an identifier, whose values are never shown.
            place = (merged != known).idxmax()
            notes.append(f"{self.name}: {known[place]!r} is read as {merged[place]!r}; --keep-case keeps them apart.")
        return self._rows(merged)


class Evidence:
    """What the user said of a file's spelling, what its cells have shown so far, and failing those, the fit's."""

    def __init__(self, said: Spelling, separator: str | None, fitted: Reading) -> None:
        missing = fitted.missing if said.missing is None else said.missing
        self._said = replace(said, missing=missing, keep_case=said.keep_case or fitted.keep_case)
        self._separator = separator
        self._fitted = fitted
        self._marks: dict[str, set[str]] = {}  # by column of numbers
        self._orders: dict[str, str | None] = {}  # by column of dates
        self._used_marks: dict[str, str] = {}
        self._has_seen_all = False

    def _file_marks(self) -> set[str]:
        return {self._said.decimal} if self._said.decimal else set().union(*self._marks.values())

    def _shown_marks(self, name: str) -> set[str]:
        """A column's own decimal marks, or else those of the other columns."""
        return self._file_marks() if self._said.decimal else self._marks.get(name) or self._file_marks()

    def _shown_order(self, name: str) -> str | None:
        return self._said.dates or self._orders.get(name)

    def _learn(self, column: _TextColumn, unit: Unit) -> None:
        name = column.name
        if unit == "number":
            self._marks[name] = self._marks.get(name, set()) | column.marks()
        else:
            self._orders[name] = self._orders.get(name) or column.order()

    def _choose_mark(self, column: _TextColumn) -> str:
        name = column.name
        marks = self._shown_marks(name) or set(self._fitted.of(name).decimal or self._fitted.marks)
        mark = "," if marks == {","} else "."
        marked = column.marked()
        if len(marked):
            if len(marks) != 1 and not column.suggests_point(self._separator):
                raise ValueError(
                    f"Column {name!r} holds {marked.iloc[0]!r}, and the file does not settle whether a point or a "
                    "comma marks decimals. Pass --decimal . or --decimal ,"
                )
            self._used_marks[name] = mark
        return mark

    def typed(self, file: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
        """A whole file to fit, with each column as the type that its cells suggest."""
        columns = [_TextColumn(name, file[name], self._said) for name in file]
        for column in columns:
            self._learn(column, "number" if column.holds_numbers() else "date")
        typed = {}
        for column in columns:
            if column.name in self._marks:
                values = column.numbers(self._choose_mark(column))
            else:
                values = column.dates(self._shown_order(column.name))
            typed[column.name] = column.labels(notes) if values is None else values
        return pd.DataFrame(typed)

    def _is_open(self, column: _TextColumn, unit: Unit) -> bool:
        """Whether the column has values that the rest of the file could make read differently."""
        if unit == "number":
            return not self._shown_marks(column.name) and len(column.marked()) > 0
        return not self._shown_order(column.name) and len(column.cells.day_and_month) > 0

    def _learn_all(self, part: pd.DataFrame, units: Mapping[str, Unit]) -> list[_TextColumn]:
        columns = [_TextColumn(name, part[name], self._said) for name in units]
        for column in columns:
            self._learn(column, units[column.name])
        return columns

    def meet(
        self, part: pd.DataFrame, units: Mapping[str, Unit], all_parts: Callable[[], Iterable[pd.DataFrame]]
    ) -> None:
        """Take in one part of a file of new rows, given its columns of numbers and of dates.

        If that leaves a value open, the whole file is consulted, so that it does not matter where the parts end.
        """
        columns = self._learn_all(part, units)
        if not self._has_seen_all and any(self._is_open(column, units[column.name]) for column in columns):
            self._has_seen_all = True
            for other_part in all_parts():
                self._learn_all(other_part, units)
        for column in columns:
            if units[column.name] == "number":
                self._choose_mark(column)

    def reading(self) -> Reading:
        """How the text met so far is to be read."""
        marks = sorted(self._file_marks()) or self._fitted.marks
        orders = {name: self._shown_order(name) for name in self._orders}
        return Reading(
            missing=self._said.missing,
            keep_case=self._said.keep_case,
            marks=marks,
            orders={**self._fitted.orders, **{name: order for name, order in orders.items() if order}},
            column_marks={name: mark for name, mark in self._used_marks.items() if [mark] != list(marks)},
        )
