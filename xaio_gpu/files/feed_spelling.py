"""How a file of new rows is written: as the user says, or as its cells show, or failing those as the fit's was."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace

import pandas as pd

from ..tables.columns import Unit
from ..text import parsing
from ..text.dates import Dates
from ..text.numerals import NumberSigns, Numerals
from ..text.shapes import ShapedTexts, as_arrow, as_series
from ..text.spelling import Reading, Spelling
from .chunks import is_packed, is_text, packed, unpacked


class FeedSpelling:
    """Grows as the file's parts go by."""

    def __init__(self, said: Spelling, separator: str | None, fitted: Reading, units: Mapping[str, Unit]) -> None:
        """`units` names the columns of numbers and of dates."""
        missing = fitted.of(None).missing if said.missing is None else said.missing
        self._said = replace(said, missing=missing, keep_case=said.keep_case or fitted.keep_case)
        self._separator = separator
        self._fitted = fitted
        self._units = units
        self._marks: dict[str, set[str]] = {}  # by column of numbers
        self._orders: dict[str, str | None] = {}  # by column of dates
        self._used_marks: dict[str, str] = {}
        self._has_seen_all = False

    def _file_marks(self) -> set[str]:
        return {self._said.decimal} if self._said.decimal else set().union(*self._marks.values())

    def _shown_marks(self, name: str) -> set[str]:
        """A column's own decimal marks, or else those of the other columns."""
        return self._file_marks() if self._said.decimal else self._marks.get(name) or self._file_marks()

    def _texts(self, cells: pd.Series, *, of_each_row: bool) -> ShapedTexts:
        cells = cells if is_packed(cells) else packed(cells.dropna())
        cells = unpacked(cells).dropna() if of_each_row else cells
        texts = parsing.tidied(as_series(as_arrow(cells.cat.categories if is_packed(cells) else cells)))
        return texts.only(~parsing.are_missing(texts, self._said))

    def _learn_mark(self, name: str, cells: pd.Series) -> NumberSigns:
        """Whether cells against the expected way are few is a matter of rows, not of distinct values."""
        usual = self._fitted.of(name).decimal or ("." if self._separator == "," else None)
        expected = [usual] if usual else []
        signs = Numerals(self._texts(cells, of_each_row=False)).signs()
        if expected and signs.marks() - {usual}:
            signs = Numerals(self._texts(cells, of_each_row=True)).signs()
        self._marks[name] = self._marks.get(name, set()) | signs.marks(expected)
        return signs

    def _learn_order(self, name: str, cells: pd.Series) -> bool:
        """Whether it has dates whose order matters."""
        usual = self._fitted.of(name).dates
        signs = Dates(self._texts(cells, of_each_row=False)).signs()
        if usual and signs.misfits[usual]:
            signs = Dates(self._texts(cells, of_each_row=True)).signs(of_each=True)
        self._orders[name] = self._orders.get(name) or signs.order([usual] if usual else [])
        return signs.in_digits > 0

    def changes(self) -> list[str]:
        """A note for each column whose cells have overturned the fit's way."""
        shown = {
            name: f"{order} dates"
            for name, order in self._orders.items()
            if order and self._fitted.of(name).dates not in (None, order)
        }
        shown |= {
            name: f"the decimal mark {mark!r}"
            for name, mark in self._used_marks.items()
            if self._fitted.of(name).decimal not in (None, mark)
        }
        return [f"{name} is read with {way}, unlike the fit's." for name, way in shown.items()]

    def _learn(self, part: pd.DataFrame) -> tuple[dict[str, NumberSigns], list[str]]:
        """Returns the signs of the columns that need a decimal mark, and the columns that need an order."""
        units = {name: unit for name, unit in self._units.items() if is_text(part[name])}
        of_numbers = {name: self._learn_mark(name, part[name]) for name in units if units[name] == "number"}
        ordered = [name for name in units if units[name] == "date" and self._learn_order(name, part[name])]
        return {name: signs for name, signs in of_numbers.items() if signs.marked}, ordered

    def meet(self, part: pd.DataFrame, all_parts: Callable[[], Iterable[pd.DataFrame]]) -> None:
        """Take in one part of the file.

        If that leaves a value open, the whole file is consulted, so that it does not matter where the parts end.
        """
        marked, ordered = self._learn(part)
        are_settled = all(map(self._shown_marks, marked)) and (self._said.dates or all(map(self._orders.get, ordered)))
        if not self._has_seen_all and not are_settled:
            self._has_seen_all = True
            for other_part in all_parts():
                self._learn(other_part)
        for name, signs in marked.items():
            marks = self._shown_marks(name) or set(self._fitted.of(name).decimal or self._fitted.marks)
            self._used_marks[name] = signs.choose_mark(name, marks, self._separator)

    def _spelling(self, name: str) -> Spelling:
        said = self._said
        if self._units[name] == "date":
            return Spelling(dates=said.dates or self._orders.get(name), years_from=said.years_from)
        return Spelling(decimal=self._used_marks.get(name))

    def reading(self) -> Reading:
        """How the text met so far is to be read."""
        fitted = self._fitted
        shown = sorted(self._file_marks())
        of_file = replace(
            fitted,
            missing=self._said.missing,
            keep_case=self._said.keep_case,
            marks=shown or fitted.marks,
            column_marks={} if shown else fitted.column_marks,
        )
        spellings: dict[Hashable, Spelling] = {name: self._spelling(name) for name in self._units}
        return of_file.with_columns(spellings)
