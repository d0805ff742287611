"""What a text file shows about how its values are written, and its columns as numbers, dates and tidy labels.

`prepare.text` does the parsing. Work is done on a column's distinct values, or on their shapes.
"""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from ..prepare import text
from ..prepare.labels import FEW_LEVELS
from ..prepare.shapes import Texts, as_arrow, as_series
from ..prepare.text import Cells, Reading, Spelling
from ..sources.columns import Unit
from .parts import is_packed, packed

FIRST_LOOK = 10 * FEW_LEVELS  # So many values settle most columns of words.
MOST_CATEGORIES = 2**16
MOST_ODD = 20
ODD_SHARE = 0.1  # of a column's values; fewer do not overturn how the fit, or its other values, are written


def _mostly(texts: pd.Series, fit: pd.Series) -> bool:
    """Whether all but a few of a column's distinct values are of one kind."""
    return bool(fit.any()) and texts[~fit].nunique() <= min(FEW_LEVELS, len(texts) / 10)


def _has_few_values(values: pd.Series) -> bool:
    return values[:FIRST_LOOK].nunique() <= FEW_LEVELS and values.nunique() <= FEW_LEVELS


def _shown(needing: dict[str, int], count_values: Callable[[], int], expected: Collection[str] | None) -> set[str]:
    """The ways of writing that some values need, given how many need each.

    In new rows, where the fit's ways are `expected`, an odd cell or two do not count against another way.
    """
    shown = {way for way, values in needing.items() if values}
    if expected is None or len(shown | set(expected)) < 2:
        return shown
    odd = {way for way in shown if needing[way] <= ODD_SHARE * count_values() and needing[way] <= MOST_ODD}
    return shown - (odd - set(expected))


class _TextColumn:
    """One column of a file, or of a part of it."""

    def __init__(self, name: str, column: pd.Series, spelling: Spelling) -> None:
        self.name = name
        self.spelling = spelling
        head = column.cat.categories[:FIRST_LOOK] if is_packed(column) else column[: 10 * FIRST_LOOK].unique()
        first_cells = Cells(text.tidied(as_series(as_arrow(head))))
        self.is_wordy = first_cells.text[first_cells.is_word].nunique() > FEW_LEVELS + len(self._spelt_missing())
        column = packed(column, always=self.is_wordy)
        self.codes = column.array.codes if is_packed(column) else None  # None if each row has a text of its own
        self.texts = text.tidied(as_series(as_arrow(column.cat.categories if is_packed(column) else column)))
        self.cells = Cells(self._known(text.MISSING_AMONG_AMOUNTS))

    def _spelt_missing(self) -> Collection[str]:
        return text.MISSING_AMONG_AMOUNTS if self.spelling.missing is None else self.spelling.missing

    def _known(self, usually_missing: Collection[str]) -> Texts:
        if self.spelling.missing is None:
            return self.texts.only(self.texts.passing(lambda shapes: ~shapes.str.lower().isin(usually_missing)))
        return self.texts.only(~self.texts.text.isin(["", *self.spelling.missing]))

    def _rows(self, values: pd.Series) -> pd.Series:
        by_text = values if len(values) == len(self.texts) else values.reindex(self.texts.text.index)
        return by_text if self.codes is None else pd.Series(by_text.array.take(self.codes), copy=False)

    def holds_numbers(self) -> bool:
        cells = self.cells
        return not self.is_wordy and _mostly(cells.text, cells.is_number) and not cells.is_code.any()

    def marked(self) -> Texts:
        """Its numbers that have a point or a comma."""
        return self.cells.texts.only(self.cells.is_number & self.cells.bare.containing("[.,]"))

    def marks(self, expected: Collection[str] | None) -> set[str]:
        """The decimal marks that some of its numbers cannot do without. See `_shown`."""
        fits = self.cells.fits
        needing = {mark: int((fits[mark] & ~fits[other]).sum()) for mark, other in (".,", ",.")}
        return _shown(needing, lambda: len(self.marked()), expected)

    def suggests_point(self, separator: str | None) -> bool:
        """With nothing else to go by, 1.234 is a fraction, unless it stands among whole numbers or semicolons."""
        marked = self.marked()
        if marked.containing(",").any():
            return separator == "," and bool(self.cells.texts.containing("[$£]").any())
        return separator in (",", None) or (separator != ";" and len(marked) == self.cells.is_number.sum())

    def order(self, expected: Collection[str] | None) -> str | None:
        """Whether the day or the month comes first, if its dates show that. See `_shown`."""
        parts = self.cells.day_and_month
        needing = {"day-first": int((parts["first"] > 12).sum()), "month-first": int((parts["second"] > 12).sum())}
        orders = _shown(needing, lambda: len(parts), expected)
        return orders.pop() if len(orders) == 1 else None

    def numbers(self, mark: str) -> pd.Series | None:
        """None for a few labels that only look like numbers, such as 1.1 beside 1.10."""
        known = self.cells.text
        wrong = known[self.cells.is_number & ~self.cells.fits[mark]]
        if len(wrong):
            raise ValueError(f"Column {self.name!r} holds {wrong.iloc[0]!r}, which does not fit --decimal {mark}")
        plain = self.cells.plain_spelling(mark)
        if len(plain) < len(known):  # The preparation keeps each word as a value beside the bins.
            return self._rows(plain.text.reindex(known.index).fillna(known))
        values = plain.floats()
        if _has_few_values(values):
            spellings = known.str.replace(r"[.,]0+$", "", regex=True).nunique()
            if values.nunique() < spellings <= FEW_LEVELS:
                return None
        if not ((values == values.round()) & (values.abs() < 2**53)).all():
            return self._rows(values)
        integers = pd.to_numeric(values.astype(np.int64), downcast="integer")
        return self._rows(integers if len(integers) == len(self.texts) else integers.convert_dtypes())

    def dates(self, order: str | None) -> pd.Series | None:
        """None if it holds something else."""
        known = self.cells.text
        parts = self.cells.day_and_month
        if _mostly(known, pd.Series(known.index.isin(parts.index), known.index)):
            if order is None and ((parts["first"] > 12).any() or len(known) <= FEW_LEVELS):
                return None  # Not dates; or so few that they are not binned, and their order does not matter.
            if order is None:
                raise text.unsettled_dates(self.name, known[parts.index[0]])
            spelled = self.cells.month_first(self.name, order)
        elif _mostly(known, self.cells.is_clear_date):
            spelled = known[self.cells.is_clear_date]
        else:
            return None
        texts = Texts.of(spelled)
        offsets = text.offsets_of(texts)
        if len(offsets) > 1 and all(map(text.instant_of, spelled[:FEW_LEVELS])):
            return None  # No one type holds them as they are written, and the fit reads such text itself.
        zone = text.zone_of(offsets)
        dates = text.to_dates(texts, zone).dt.tz_localize(zone)
        if len(dates) == len(known):
            return self._rows(dates)
        return self._rows(dates.astype(str).reindex(known.index).fillna(known))

    def labels(self, notes: list[str]) -> pd.Series:
        """The column as text: a Categorical, unless the fit may yet read it as amounts or find it an identifier."""
        known = self._in_one_case(self._known(text.MISSING_ANYWHERE).text, notes)
        is_small = len(known) <= (MOST_CATEGORIES if self.is_wordy else FEW_LEVELS)
        return self._rows(known.astype(pd.CategoricalDtype(sorted(known.unique()))) if is_small else known)

    def _in_one_case(self, known: pd.Series, notes: list[str]) -> pd.Series:
        """Spellings that differ only in letter case become the commonest one."""
        folded = known.str.lower()
        is_one_case = folded.equals(known) or known.str.upper().equals(known)
        if self.spelling.keep_case or is_one_case or folded.nunique() == known.nunique():
            return known
        rows = np.ones(len(known)) if self.codes is None else np.bincount(self.codes)[known.index]
        ranked = pd.Series(rows, known.index).groupby(known).sum().sort_values(ascending=False, kind="stable").index
        commonest = pd.Series(ranked, ranked.str.lower()).groupby(level=0).first()
        merged = folded.map(commonest).astype(known.dtype)
        if known.nunique() <= rows.sum() / 2:  # Otherwise it is an identifier, whose values are never shown.
            place = (merged != known).idxmax()
            notes.append(f"{self.name}: {known[place]!r} is read as {merged[place]!r}; --keep-case keeps them apart.")
        return merged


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

    def _learn(self, column: _TextColumn, unit: Unit, *, are_new_rows: bool = False) -> None:
        name = column.name
        fitted = self._fitted.of(name)
        usual_mark = "." if self._separator == "," else None
        way = (fitted.decimal or usual_mark) if unit == "number" else fitted.dates
        expected = ([way] if way else []) if are_new_rows else None
        if unit == "number":
            self._marks[name] = self._marks.get(name, set()) | column.marks(expected)
        else:
            self._orders[name] = self._orders.get(name) or column.order(expected)

    def _choose_mark(self, column: _TextColumn) -> str:
        name = column.name
        marks = self._shown_marks(name) or set(self._fitted.of(name).decimal or self._fitted.marks)
        mark = "," if marks == {","} else "."
        marked = column.marked()
        if len(marked):
            if len(marks) != 1 and not column.suggests_point(self._separator):
                raise ValueError(
                    f"Column {name!r} holds {marked.text.iloc[0]!r}, and the file does not settle whether a point or a "
                    "comma marks decimals. Pass --decimal . or --decimal ,"
                )
            self._used_marks[name] = mark
        return mark

    def typed(self, file: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
        """A whole file to fit, with each column as the type that its cells suggest."""
        with ThreadPoolExecutor(os.cpu_count(), "xaio_gpu") as pool:
            columns = list(pool.map(lambda name: _TextColumn(name, file[name], self._said), file))
            for column in columns:
                if not column.is_wordy:
                    self._learn(column, "number" if column.holds_numbers() else "date")
            marks = [self._choose_mark(column) if column.name in self._marks else None for column in columns]
            amounts = list(pool.map(self._amounts, columns, marks))
        pairs = zip(columns, amounts, strict=True)
        typed = {column.name: column.labels(notes) if values is None else values for column, values in pairs}
        return pd.DataFrame(typed, copy=False)

    def _amounts(self, column: _TextColumn, mark: str | None) -> pd.Series | None:
        if mark:
            return column.numbers(mark)
        return None if column.is_wordy else column.dates(self._shown_order(column.name))

    def _is_open(self, column: _TextColumn, unit: Unit) -> bool:
        """Whether the column has values that the rest of the file could make read differently."""
        if unit == "number":
            return not self._shown_marks(column.name) and len(column.marked()) > 0
        return not self._shown_order(column.name) and len(column.cells.day_and_month) > 0

    def _learn_all(self, part: pd.DataFrame, units: Mapping[str, Unit]) -> list[_TextColumn]:
        columns = [_TextColumn(name, part[name], self._said) for name in units]
        for column in columns:
            self._learn(column, units[column.name], are_new_rows=True)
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
