"""The hints on how a file of new rows is spelt, gathered chunk by chunk for `settle_spelling`."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from ..tables.column_forms import Unit
from ..text.dates import Dates
from ..text.days import DaySigns
from ..text.numerals import NumberSigns, Numerals
from ..text.settling import FOR_A_FILE_OF_NEW_ROWS, ColumnHints, TableHints, settle_spelling, stated_order, table_marks
from ..text.spelling import Reading, Spelling
from .chunks import is_text, mapped_ahead
from .tidy_column import TidyColumn


class FeedSpelling:
    """The spelling of a file of new rows, as far as the chunks read so far show it.

    A column overturns the fit's decimal mark or date order only if over a tenth of a chunk's telling cells, or over 20,
    need another. The telling cells are the numbers with a point or a comma, and the dates such as 3/4/2020.

    Numbers such as 1,101, which fit either mark, keep the fit's mark for their column. They take the other columns'
    mark only if the fit had none for them, or if some column shows that the file is not spelt as the fit's table was.
    """

    def __init__(
        self,
        stated: Spelling,
        separator: str | None,
        fitted: Reading,
        units: Mapping[str, Unit],
        count: str | None = None,
    ) -> None:
        """Start with no hints. `units` and `count`, the count column, go by the columns' names in the fit."""
        self._stated = settle_spelling(None, stated, ColumnHints(), FOR_A_FILE_OF_NEW_ROWS, fitted=fitted)
        self._separator = separator
        self._fitted = fitted
        self._units = units
        self._count = count
        self._shown_marks: dict[str, set[str]] = {}  # by column of numbers
        self._shown_orders: dict[str, str | None] = {}  # by column of dates; the first that a chunk showed
        self._days: dict[str, DaySigns] = {}  # by column of dates; of a chunk with two-digit years, if any had them
        self._settled_marks: dict[str, str | None] = {}  # by column that has needed one
        self._has_scanned_file = False

    def tidy_columns(self, chunk: pd.DataFrame) -> dict[str, TidyColumn]:
        """Return a chunk's columns of text that hold numbers or dates. Null cells are left out."""
        names = [name for name in self._units if name in chunk and is_text(chunk[name])]
        columns = [chunk[name].dropna() if chunk[name].hasnans else chunk[name] for name in names]
        return dict(zip(names, mapped_ahead(partial(TidyColumn, stated=self._stated), columns), strict=True))

    def add_chunk(self, columns: Mapping[str, TidyColumn], all_chunks: Callable[[], Iterable[pd.DataFrame]]) -> None:
        """Gather the hints of one chunk's `tidy_columns`, and settle the decimal marks that they need.

        If the hints leave a value open, the whole file is scanned once, through `all_chunks`, so that it does not
        matter where the chunks end. Raises UnclearError if a decimal mark is open even then.
        """
        needing_mark, needing_order = self._gather(columns)
        lacks_mark = bool(needing_mark) and not self._file_marks()
        lacks_order = not all(map(self._has_order, needing_order))
        if (lacks_mark or lacks_order) and not self._has_scanned_file:
            self.scan(all_chunks())
        for name, numerals in needing_mark.items():
            signs = None if len(self._shown_marks[name]) == 1 else numerals.signs()  # Its own one mark settles it.
            hints = ColumnHints("number", self._shown_marks[name], numbers=signs)
            lent_marks = frozenset() if not signs or self._keeps_fitted_mark(name, signs) else self._file_marks()
            table = TableHints(lent_marks, self._separator)
            spelling = settle_spelling(name, self._stated, hints, FOR_A_FILE_OF_NEW_ROWS, table, self._fitted)
            self._settled_marks[name] = spelling.decimal

    def scan(self, chunks: Iterable[pd.DataFrame]) -> None:
        """Gather the hints of all the file's chunks, in those of the columns that they have."""
        self._has_scanned_file = True
        for chunk in chunks:
            self._gather(self.tidy_columns(chunk))

    def reading(self) -> Reading:
        """Return the reading by which the latest chunk is to be parsed."""
        reading = replace(self._fitted, missing=self._stated.missing, keep_case=self._stated.keep_case)
        if file_marks := self._file_marks():
            reading = replace(reading, marks=sorted(file_marks), column_marks={})
        spellings: dict[Hashable, Spelling] = {name: self._column_spelling(name) for name in self._units}
        return reading.with_columns(spellings)

    def changes(self) -> list[str]:
        """Return a note for each column whose date order or decimal mark is not the fit's."""
        changed = {
            name: f"{order} dates"
            for name, order in self._shown_orders.items()
            if order and self._fitted.spelling_of(name).dates not in (None, order)
        }
        changed |= {
            name: f"the decimal mark {mark!r}"
            for name, mark in self._settled_marks.items()
            if self._fitted.spelling_of(name).decimal not in (None, mark)
        }
        return [f"{name} is read with {spelling}, unlike the fit's." for name, spelling in changed.items()]

    def _keeps_fitted_mark(self, name: str, signs: NumberSigns) -> bool:
        """Return whether the fit's decimal mark for a column comes before the marks that the other columns show."""
        mark = self._fitted.spelling_of(name).decimal
        # A fit gives a count column a point even if it saw none there, which must not turn a count of 1.000 into 1.
        if mark is None or (name == self._count and mark == "." and not signs.with_comma):
            return False
        return all(marks <= {self._fitted.spelling_of(other).decimal} for other, marks in self._shown_marks.items())

    def _has_order(self, name: str) -> bool:
        return bool(stated_order(self._stated.dates, self._days[name]) or self._shown_orders[name])

    def _file_marks(self) -> frozenset[str]:
        return table_marks(self._stated, self._shown_marks.values())

    def _column_spelling(self, name: str) -> Spelling:
        if self._units[name] != "date":
            return Spelling(decimal=self._settled_marks.get(name))
        hints = ColumnHints("date", order=self._shown_orders.get(name), days=self._days.get(name))
        spelling = settle_spelling(name, self._stated, hints, FOR_A_FILE_OF_NEW_ROWS, fitted=self._fitted)
        return Spelling(dates=spelling.dates, years_from=spelling.years_from)

    def _gather(self, columns: Mapping[str, TidyColumn]) -> tuple[dict[str, Numerals], list[str]]:
        """Record what a chunk shows. Return the numbers that need a mark, and the columns that need an order."""
        needing_mark = {}
        needing_order = []
        for name, column in columns.items():
            if self._units[name] == "number" and (numerals := self._gather_marks(name, column)).marked:
                needing_mark[name] = numerals
            elif self._units[name] == "date" and self._gather_order(name, column):
                needing_order.append(name)
        return needing_mark, needing_order

    def _gather_marks(self, name: str, column: TidyColumn) -> Numerals:
        """Record the decimal marks that the cells show, and return their numbers."""
        usual = self._fitted.spelling_of(name).decimal or ("." if self._separator == "," else None)
        expected = [usual] if usual else []
        numerals = column.numerals
        if expected and numerals.marks() - {usual}:  # Whether the odd cells are few is a matter of rows, not of values.
            numerals = column.for_each_row().numerals
        self._shown_marks[name] = self._shown_marks.get(name, set()) | numerals.marks(expected)
        return numerals

    def _gather_order(self, name: str, column: TidyColumn) -> bool:
        """Record the date order that the cells show, and return whether any of them needs one."""
        usual = self._fitted.spelling_of(name).dates
        signs = Dates(column.known).signs()
        if usual and signs.misfits[usual]:
            signs = Dates(column.for_each_row().known).signs(counts_repeats=True)
        self._shown_orders[name] = self._shown_orders.get(name) or signs.order([usual] if usual else [])
        if signs.last_numbers or name not in self._days:
            self._days[name] = signs
        return signs.in_digits > 0
