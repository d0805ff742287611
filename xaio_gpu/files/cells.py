"""Converts a file's columns of text to numbers, dates and tidy labels, so that a fit need not parse them in every pass.

`text.detection` and `text.settling` decide what each column holds, as they do for a frame. Where a column's texts
repeat, the work is done on the distinct ones.
"""

import os
from collections.abc import Collection, Hashable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from ..tables.column_forms import Unit
from ..text import detection, parsing
from ..text.dates import Dates
from ..text.detection import SAMPLED_VALUES, TextSigns
from ..text.labels import MAX_FEW_LEVELS
from ..text.settling import FOR_A_FIT, TableHints, settle_spelling, table_marks
from ..text.shapes import TEXT, ShapedTexts, as_arrow, as_series
from ..text.spelling import MISSING_ANYWHERE, Reading, Spelling, UnclearError
from ..text.time_zones import zone_of
from .chunks import in_one_type, is_packed, is_text, is_worth_packing
from .tidy_column import TidyColumn, without_missing

MAX_CATEGORIES = 2**16  # in a column of labels that becomes a Categorical


def _seldom_repeats(cells: pd.Series) -> bool:
    """Return whether a column's first cells alone have far more distinct texts than a Categorical may."""
    return len(as_arrow(cells.array[: 2 * MAX_CATEGORIES]).unique()) > 1.5 * MAX_CATEGORIES


class _FileColumn(TidyColumn):
    """One column of a file's text, with its signs."""

    def __init__(self, name: str, column: pd.Series, stated: Spelling) -> None:
        self.name = name
        head = column.cat.categories if is_packed(column) else column[: 10 * SAMPLED_VALUES].unique()
        sample = parsing.tidy_all(as_series(as_arrow(head[:SAMPLED_VALUES])))
        units = detection.possible_units(without_missing(sample, stated))
        packs = is_worth_packing(column) or not ("number" in units or _seldom_repeats(column))
        super().__init__(column, stated, packs=packs)
        self.holds_words = not units
        self.signs = self._read_signs(units) if units else TextSigns(0)

    def _read_signs(self, units: list[Unit]) -> TextSigns:
        signs = detection.signs_of(self.known, units=units)
        if self.codes is None and signs.unit is None:  # A word may be in many rows, and is to count once.
            return detection.signs_of(ShapedTexts.of(self.known.text.drop_duplicates()), units=units)
        return signs

    def _has_variants(self, values: pd.Series) -> bool:
        """Return whether two texts spell one number, as 3.1 and 3.10 do. A closing .0 only shows the number's type."""
        if self.codes is None or values.is_unique:
            return False
        return self.known.text.str.replace(r"[.,]0$", "", regex=True).nunique() > values.nunique()

    def _numbers(self, mark: str) -> pd.Series:
        """Return the column as floats or the narrowest integers, or as text if the fit must see how it is written."""
        known = self.known.text
        plain = self.numerals.plain_spelling(mark)
        if len(plain) < len(known):  # The fit keeps each word as a value beside the bins.
            return self.by_row(plain.text.reindex(known.index).fillna(known))
        values = plain.floats()
        if self.signs.marks and self._has_variants(values):  # The fit asks the target whether they differ.
            return self.by_row(known)
        if not ((values == values.round()) & (values.abs() < 2**53)).all():
            return self.by_row(values)
        integers = pd.to_numeric(values.astype(np.int64), downcast="integer")
        return self.by_row(integers if len(integers) == len(self.texts) else integers.convert_dtypes())

    def _dates(self, spelling: Spelling) -> pd.Series | None:
        """Return the column as timestamps, or None if it has words or several offsets. The fit parses such text."""
        dates = Dates(self.known)
        offsets = dates.offsets()
        seconds = dates.seconds(self.name, spelling)
        if len(offsets) > 1 or len(seconds) < len(self.known):
            return None
        microseconds = np.rint(seconds.to_numpy() * 1e6).astype(np.int64)
        return self.by_row(pd.Series(microseconds.astype("M8[us]"), seconds.index).dt.tz_localize(zone_of(offsets)))

    def spelling(self, table_hints: TableHints, *, may_be_labels: bool) -> Spelling | None:
        """Return the column's spelling, or None if it holds labels.

        Raises UnclearError if it could be read in two ways, unless it `may_be_labels`, or holds too few dates to be
        binned.
        """
        if self.signs.unit is None or self.signs.are_named_codes(self.name):
            return None
        try:
            return settle_spelling(self.name, self.stated, self.signs.hints(), FOR_A_FIT, table_hints)
        except UnclearError:
            are_few_dates = self.signs.unit == "date" and self.signs.values <= MAX_FEW_LEVELS  # They are not binned.
            if may_be_labels or are_few_dates:
                return None
            raise

    def amounts(self, spelling: Spelling | None) -> pd.Series | None:
        """Return the column converted to numbers or dates, or None if it is to stay text."""
        if spelling is None or self.signs.unit == "duration":
            return None
        return self._numbers(spelling.decimal or ".") if self.signs.unit == "number" else self._dates(spelling)

    def labels(self) -> pd.Series:
        """Return the column as tidy text.

        The result is a Categorical, unless the fit may yet read it as amounts, merge variants, or find it an
        identifier.
        """
        known = self.texts.text[~parsing.are_missing(self.texts, self.stated, MISSING_ANYWHERE)]
        is_small = len(known) <= (MAX_CATEGORIES if self.holds_words else MAX_FEW_LEVELS)
        if is_small and parsing.fold_case_all(known).nunique() == known.nunique():
            return self.by_row(known.astype(pd.CategoricalDtype(sorted(known.unique()))))
        return self.by_row(known)


def _texts_among(cells: pd.Series) -> pd.Series:
    """Return a column's texts, with a blank for each of a workbook's other values."""
    return cells if is_text(cells) else cells.map(lambda cell: cell if isinstance(cell, str) else "").astype(TEXT)


def _with_other_values(converted: pd.Series, cells: pd.Series) -> pd.Series:
    """Return a column's converted texts, with a workbook's other values put back among them."""
    if is_text(cells):
        return converted
    return in_one_type(cells.mask(cells.map(type).eq(str), converted.astype(object)))


def convert_columns(
    file: pd.DataFrame, stated: Spelling, separator: str | None, as_is: Collection[str], notes: list[str]
) -> tuple[pd.DataFrame, Reading]:
    """Return a whole file with each column of text converted to the type that its cells show, and its reading.

    `as_is` names the columns that stay labels if they are ambiguous. Each inferred century is added to `notes`.
    """
    names = [name for name in file if is_text(file[name]) or file[name].dtype == object]
    with ThreadPoolExecutor(os.cpu_count(), "xaio_gpu") as pool:
        columns = list(pool.map(lambda name: _FileColumn(name, _texts_among(file[name]), stated), names))
        marks = table_marks(stated, (column.signs.marks for column in columns))
        table_hints = TableHints(marks, separator)
        spellings = [column.spelling(table_hints, may_be_labels=column.name in as_is) for column in columns]
        amounts = list(pool.map(_FileColumn.amounts, columns, spellings))
    table = dict(file.items())
    settled: dict[Hashable, Spelling] = {}
    for column, spelling, values in zip(columns, spellings, amounts, strict=True):
        name = column.name
        table[name] = _with_other_values(column.labels() if values is None else values, file[name])
        if spelling is None:
            continue
        settled[name] = spelling
        if spelling.years_from and not stated.years_from:
            years = f"{spelling.years_from} to {spelling.years_from + 99}"
            notes.append(f"{name}: two-digit years are read as {years}; --years-from changes that.")
    reading = Reading(stated.missing, stated.keep_case, sorted(marks)).with_columns(settled)
    return pd.DataFrame(table, copy=False), reading
