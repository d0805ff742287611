"""Detects whether a column of text holds numbers, dates or durations, from the signs of its distinct values.

The signs of disjoint sets of values add up to those of their union, so each worker can gather those of its own share.
"""

import re
from collections.abc import Hashable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

from ..tables.column_forms import Unit
from . import parsing
from .dates import Dates
from .days import DaySigns
from .durations import Durations, DurationSigns
from .identifiers import is_code_name
from .labels import MAX_FEW_LEVELS
from .numerals import NumberSigns, Numerals
from .settling import ColumnHints
from .shapes import ShapedTexts

SAMPLED_VALUES = 10 * MAX_FEW_LEVELS  # distinct values in a first sample, which rules out most columns of labels
MAX_WORDS = MAX_FEW_LEVELS  # the most distinct words that a column of amounts may hold
MAX_WORD_SHARE = 0.1  # the largest share of its distinct values that they may be
_MAY_BE_AMOUNT = r"\d|(?i:inf)|-$|[^\x00-\x7f]"  # Accountants write 0 as "$ -", and digits may be of any script.


class TextSigns(NamedTuple):
    """The signs of a column's distinct values that are not missing, for each unit that they might have.

    A unit's signs are None if too many values are not of that unit. A value that is not of the unit is called a *word*.
    """

    values: int  # the count of them all
    dates: int = 0  # the count of those that are dates
    number_signs: NumberSigns | None = None
    day_signs: DaySigns | None = None
    duration_signs: DurationSigns | None = None

    def _may_be_numbers(self, signs: NumberSigns) -> bool:
        """Return False for codes, for months such as 03.2021, and for a few values in mixed units."""
        are_months = signs.months == signs.numbers > MAX_FEW_LEVELS / 2
        return not (signs.are_codes or are_months or (signs.mixes_units and self.values <= MAX_FEW_LEVELS))

    def are_named_codes(self, name: Hashable) -> bool:
        """Return whether the column's name says that its apparent dates, such as 20-03-15, are codes or versions."""
        return self.unit == "date" and bool(self.day_signs and self.day_signs.last_numbers) and is_code_name(name)

    def _words_by_unit(self) -> dict[Unit, int]:
        """Return, for each unit that the column may have, how many distinct values would be words."""
        words: dict[Unit, int] = {}
        if self.number_signs and self._may_be_numbers(self.number_signs):
            words["number"] = self.values - self.number_signs.numbers
        if self.day_signs and not self.day_signs.lack_years and not self.day_signs.may_be_other_codes:
            words["date"] = self.values - self.dates
        if self.duration_signs and not self.duration_signs.are_seats and self.values > MAX_FEW_LEVELS:
            words["duration"] = self.values - self.duration_signs.durations
        return words

    @property
    def unit(self) -> Unit | None:
        """The unit of nearly all the values, or None if they are labels."""
        words = self._words_by_unit()
        unit = min(words, key=words.__getitem__, default=None)
        return unit if unit and allows_words(words[unit], self.values) else None

    @property
    def marks(self) -> set[str]:
        """The decimal marks that the values show. Empty unless they are numbers."""
        return self.number_signs.marks() if self.number_signs and self.unit == "number" else set()

    def hints(self) -> ColumnHints:
        """Return what a whole column's values show about their spelling, as `settle_spelling` takes it.

        Commas that look like thousands separators settle this column's mark, but are too weak a sign to lend to others.
        """
        shows_thousands = self.number_signs and self.number_signs.shows_thousands
        return ColumnHints(
            self.unit,
            marks=self.marks or ({"."} if shows_thousands else set()),
            order=self.day_signs.order() if self.day_signs else None,
            in_minutes=bool(self.duration_signs and self.duration_signs.in_minutes),
            numbers=self.number_signs,
            days=self.day_signs,
        )


def allows_words(words: int, values: int) -> bool:
    """Return whether a column of so many distinct values still holds amounts if so many of them are words."""
    return values > 0 and words <= (min(MAX_WORDS, MAX_WORD_SHARE * values) if values > MAX_FEW_LEVELS else 0)


def is_plain_word(text: str) -> bool:
    """Return whether a tidy text can be no amount, of any unit and in any spelling."""
    return not re.search(_MAY_BE_AMOUNT, text)


def signs_of(texts: ShapedTexts, other_values: int = 0, units: Sequence[Unit] = parsing.UNITS) -> TextSigns:
    """Return the signs of tidy texts that are not missing, for the given units only.

    `other_values` counts the column's further distinct values, which are objects that cannot be amounts.
    """
    values = len(texts) + other_values
    if values <= MAX_WORDS and not texts.shapes_containing(_MAY_BE_AMOUNT).any():
        return _signs_of_no_text(tuple(units))._replace(values=values)
    return _read_signs(texts, values, units)


@cache
def _signs_of_no_text(units: tuple[Unit, ...]) -> TextSigns:
    """Return signs that count nothing. A few plain words have the same, and most columns of labels are such."""
    return _read_signs(parsing.tidy_texts([]), 0, units)


def _read_signs(texts: ShapedTexts, values: int, units: Sequence[Unit]) -> TextSigns:
    signs = TextSigns(values)
    min_amounts = signs.values - MAX_WORDS
    if "number" in units:
        number_signs = Numerals(texts).signs()
        if number_signs.numbers + number_signs.too_long >= min_amounts:
            signs = signs._replace(number_signs=number_signs)
    if "date" in units:
        dates = Dates(texts)
        date_count = len(dates)
        if date_count >= min_amounts:
            signs = signs._replace(dates=date_count, day_signs=dates.signs())
    if "duration" in units:
        duration_signs = Durations(texts).signs()
        if duration_signs.durations >= min_amounts:
            signs = signs._replace(duration_signs=duration_signs)
    return signs


def possible_units(sample: ShapedTexts) -> list[Unit]:
    """Return the units that a column may have, judged by a sample of its distinct, non-missing values."""
    if (~sample.containing(r"\d|(?i:inf)")).sum() > MAX_WORDS:
        return []
    signs = signs_of(sample)
    by_unit = (signs.number_signs, signs.day_signs, signs.duration_signs)
    return [unit for unit, unit_signs in zip(parsing.UNITS, by_unit, strict=True) if unit_signs]


def _added(left: Any, right: Any) -> Any:
    """Return the sum of two signs, field by field: counts add up, sets unite, and the least example is kept."""
    if left is None or right is None:
        return None
    if isinstance(left, tuple):
        return type(left)(*map(_added, left, right))
    if isinstance(left, str):
        return min(filter(None, (left, right)), default="")
    return left | right if isinstance(left, frozenset) else left + right


def merge_signs(shares: Sequence[TextSigns]) -> TextSigns:
    """Return the signs of a whole column, from those of shares that have no value in common."""
    return reduce(_added, shares)
