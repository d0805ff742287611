"""A file's columns of text as numbers, dates and tidy labels, so that the fit need not parse them in every pass.

`prepare.signs` decides what each holds, as it does for a frame. Work is done on a column's distinct values.
"""

import os
from collections.abc import Collection, Hashable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from ..text import detection, parsing
from ..text.dates import Dates
from ..text.detection import FIRST_LOOK, TextSigns
from ..text.labels import FEW_LEVELS
from ..text.numerals import Numerals
from ..text.settling import FOR_A_FIT, TableHints, settle_spelling, table_marks
from ..text.shapes import TEXT, ShapedTexts, as_arrow, as_series
from ..text.spelling import MISSING_ANYWHERE, Reading, Spelling, UnclearError
from ..text.time_zones import zone_of
from .chunks import in_one_type, is_packed, is_text, packed

MAX_CATEGORIES = 2**16


def _present(texts: ShapedTexts, said: Spelling) -> ShapedTexts:
    return texts.only(~parsing.are_missing(texts, said))


class _FileColumn:
    """One column of a file."""

    def __init__(self, name: str, column: pd.Series, said: Spelling) -> None:
        self.name = name
        self.said = said
        head = column.cat.categories[:FIRST_LOOK] if is_packed(column) else column[: 10 * FIRST_LOOK].unique()
        units = detection.possible_units(_present(parsing.tidied(as_series(as_arrow(head[:FIRST_LOOK]))), said))
        column = packed(column, always="number" not in units)
        self.codes = column.array.codes if is_packed(column) else None  # None if each row has a text of its own
        self.texts = parsing.tidied(as_series(as_arrow(column.cat.categories if is_packed(column) else column)))
        self.is_wordy = not units
        self.signs = self._read_signs(units) if units else TextSigns(0)

    @cached_property
    def _known(self) -> ShapedTexts:
        return _present(self.texts, self.said)

    def _read_signs(self, units: list) -> TextSigns:
        found = detection.signs_of(self._known, units=units)
        if self.codes is None and found.unit is None:  # A word may be in many rows, and is to count once.
            return detection.signs_of(ShapedTexts.of(self._known.text.drop_duplicates()), units=units)
        return found

    def _rows(self, values: pd.Series) -> pd.Series:
        by_text = values.reindex(self.texts.text.index)
        return by_text if self.codes is None else pd.Series(by_text.array.take(self.codes), copy=False)

    def _has_twins(self, values: pd.Series) -> bool:
        """Return whether two texts spell one number, as 3.1 and 3.10 do. A closing .0 only shows the number's type."""
        if self.codes is None or values.is_unique:
            return False
        return self._known.text.str.replace(r"[.,]0$", "", regex=True).nunique() > values.nunique()

    def _numbers(self, mark: str) -> pd.Series:
        known = self._known.text
        plain = Numerals(self._known).plain_spelling(mark)
        if len(plain) < len(known):  # The fit keeps each word as a value beside the bins.
            return self._rows(plain.text.reindex(known.index).fillna(known))
        values = plain.floats()
        if self.signs.marks and self._has_twins(values):  # The fit asks the target whether they differ.
            return self._rows(known)
        if not ((values == values.round()) & (values.abs() < 2**53)).all():
            return self._rows(values)
        integers = pd.to_numeric(values.astype(np.int64), downcast="integer")
        return self._rows(integers if len(integers) == len(self.texts) else integers.convert_dtypes())

    def _dates(self, spelling: Spelling) -> pd.Series | None:
        """None if no one type holds them as they are written. The fit reads such text itself."""
        dates = Dates(self._known)
        offsets = dates.offsets()
        seconds = dates.seconds(self.name, spelling)
        if len(offsets) > 1 or len(seconds) < len(self._known):
            return None
        microseconds = np.rint(seconds.to_numpy() * 1e6).astype(np.int64)
        return self._rows(pd.Series(microseconds.astype("M8[us]"), seconds.index).dt.tz_localize(zone_of(offsets)))

    def spelling(self, around: TableHints, *, may_be_labels: bool) -> Spelling | None:
        """None if it holds labels. Raises UnclearError if it could be read in two ways, and that matters."""
        if self.signs.unit is None or self.signs.are_named_codes(self.name):
            return None
        try:
            return settle_spelling(self.name, self.said, self.signs.hints(), FOR_A_FIT, around)
        except UnclearError:
            are_few_dates = self.signs.unit == "date" and self.signs.values <= FEW_LEVELS  # They are not binned.
            if may_be_labels or are_few_dates:
                return None
            raise

    def amounts(self, spelling: Spelling | None) -> pd.Series | None:
        """None if it is to stay text."""
        if spelling is None or self.signs.unit == "duration":
            return None
        return self._numbers(spelling.decimal or ".") if self.signs.unit == "number" else self._dates(spelling)

    def labels(self) -> pd.Series:
        """The column as text: a Categorical, unless the fit may yet read it as amounts, merge some of its spellings,
        or find it an identifier."""
        known = self.texts.text[~parsing.are_missing(self.texts, self.said, MISSING_ANYWHERE)]
        is_small = len(known) <= (MAX_CATEGORIES if self.is_wordy else FEW_LEVELS)
        if is_small and parsing.all_folded(known).nunique() == known.nunique():
            return self._rows(known.astype(pd.CategoricalDtype(sorted(known.unique()))))
        return self._rows(known)


def _texts_among(cells: pd.Series) -> pd.Series:
    """Return a column's texts, with a blank for each of a workbook's other values."""
    return cells if is_text(cells) else cells.map(lambda cell: cell if isinstance(cell, str) else "").astype(TEXT)


def _among_the_others(read: pd.Series, cells: pd.Series) -> pd.Series:
    """Return what was read of a column's texts, with a workbook's other values as they are."""
    if is_text(cells):
        return read
    return in_one_type(cells.mask(cells.map(type).eq(str), read.astype(object)))


def typed(
    file: pd.DataFrame, said: Spelling, separator: str | None, as_is: Collection[str], notes: list[str]
) -> tuple[pd.DataFrame, Reading]:
    """A whole file to fit, with each column of text as the type that its cells suggest; and how they were read."""
    names = [name for name in file if is_text(file[name]) or file[name].dtype == object]
    with ThreadPoolExecutor(os.cpu_count(), "xaio_gpu") as pool:
        columns = list(pool.map(lambda name: _FileColumn(name, _texts_among(file[name]), said), names))
        marks = table_marks(said, (column.signs.marks for column in columns))
        around = TableHints(marks, separator)
        spellings = [column.spelling(around, may_be_labels=column.name in as_is) for column in columns]
        amounts = list(pool.map(_FileColumn.amounts, columns, spellings))
    table = dict(file.items())
    for column, values in zip(columns, amounts, strict=True):
        table[column.name] = _among_the_others(column.labels() if values is None else values, file[column.name])
    settled: dict[Hashable, Spelling] = {name: one for name, one in zip(names, spellings, strict=True) if one}
    notes += [
        f"{name}: two-digit years are read as {one.years_from} to {one.years_from + 99}; --years-from changes that."
        for name, one in settled.items()
        if one.years_from and not said.years_from
    ]
    return pd.DataFrame(table, copy=False), Reading(said.missing, said.keep_case, sorted(marks)).with_columns(settled)
