"""What a column of text holds, and how that is written. The command and the library both decide it here.

The signs of some distinct values add up to those of all, so they can be gathered from shares of a column.
"""

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from ..tables.columns import Unit
from . import parsing
from .dates import Dates
from .days import DaySigns
from .durations import Durations, DurationSigns
from .identifiers import names_codes
from .labels import FEW_LEVELS
from .numerals import NumberSigns, Numerals
from .settling import FOR_A_FIT, ColumnHints, TableHints, settle_spelling
from .shapes import ShapedTexts
from .spelling import Spelling

FIRST_LOOK = 10 * FEW_LEVELS  # So many values settle most columns of words.
MAX_WORDS = FEW_LEVELS  # among amounts
WORD_SHARE = 0.1


class TextSigns(NamedTuple):
    """Of the distinct values that are not missing. A unit's are None if too many values are not of it."""

    values: int
    dates: int = 0
    of_numbers: NumberSigns | None = None
    of_days: DaySigns | None = None
    of_durations: DurationSigns | None = None

    def _may_be_numbers(self, signs: NumberSigns) -> bool:
        are_months = signs.months == signs.numbers > FEW_LEVELS / 2
        return not (signs.are_codes or are_months or (signs.mixes_units and self.values <= FEW_LEVELS))

    def are_named_codes(self, name: Hashable) -> bool:
        """Whether what could be dates with short years are sort codes or versions, by the column's name."""
        return self.unit == "date" and bool(self.of_days and self.of_days.thirds) and names_codes(name)

    def _words_by_unit(self) -> dict[Unit, int]:
        words: dict[Unit, int] = {}
        if self.of_numbers and self._may_be_numbers(self.of_numbers):
            words["number"] = self.values - self.of_numbers.numbers
        if self.of_days and not self.of_days.lack_years and not self.of_days.may_be_other_codes:
            words["date"] = self.values - self.dates
        if self.of_durations and not self.of_durations.are_seats and self.values > FEW_LEVELS:
            words["duration"] = self.values - self.of_durations.durations
        return words

    @property
    def unit(self) -> Unit | None:
        """That of nearly all the values, if they are amounts."""
        words = self._words_by_unit()
        unit = min(words, key=words.__getitem__, default=None)
        return unit if unit and allows_words(words[unit], self.values) else None

    @property
    def marks(self) -> set[str]:
        """The decimal marks that it shows, if it holds numbers."""
        return self.of_numbers.marks() if self.of_numbers and self.unit == "number" else set()

    def hints(self) -> ColumnHints:
        """Return what the values show about their spelling, as `settle_spelling` takes it."""
        return ColumnHints(
            self.unit,
            marks=self.marks,
            order=self.of_days.order() if self.of_days else None,
            in_minutes=bool(self.of_durations and self.of_durations.in_minutes),
            numbers=self.of_numbers,
            days=self.of_days,
        )

    def spelling(self, name: Hashable, said: Spelling, around: TableHints) -> Spelling:
        """Return the spelling by which a fit parses these values. Raises UnclearError as `settle_spelling` does."""
        return settle_spelling(name, said, self.hints(), FOR_A_FIT, around)


def allows_words(words: int, values: int) -> bool:
    """Whether a column is still one of amounts, if so many of its distinct values are none."""
    return values > 0 and words <= (min(MAX_WORDS, WORD_SHARE * values) if values > FEW_LEVELS else 0)


def signs_of(texts: ShapedTexts, others: int = 0, units: Sequence[Unit] = parsing.UNITS) -> TextSigns:
    """Of tidy texts that are not missing, beside so many `others` that are no amounts."""
    signs = TextSigns(len(texts) + others)
    least = signs.values - MAX_WORDS
    if "number" in units:
        of_numbers = Numerals(texts).signs()
        signs = signs._replace(of_numbers=of_numbers if of_numbers.numbers + of_numbers.too_long >= least else None)
    if "date" in units and len(dates := Dates(texts)) >= least:
        signs = signs._replace(dates=len(dates), of_days=dates.signs())
    if "duration" in units:
        of_durations = Durations(texts).signs()
        signs = signs._replace(of_durations=of_durations if of_durations.durations >= least else None)
    return signs


def possible_units(first: ShapedTexts) -> list[Unit]:
    """From some of a column's distinct values, none of them missing."""
    if (~first.containing(r"\d|(?i:inf)")).sum() > MAX_WORDS:
        return []
    signs = signs_of(first)
    found = (signs.of_numbers, signs.of_days, signs.of_durations)
    return [unit for unit, of_unit in zip(parsing.UNITS, found, strict=True) if of_unit]


def _added(one: Any, other: Any) -> Any:
    if one is None or other is None:
        return None
    if isinstance(one, tuple):
        return type(one)(*map(_added, one, other))
    if isinstance(one, str):
        return min(filter(None, (one, other)), default="")
    return one | other if isinstance(one, frozenset) else one + other


def merged(shares: Sequence[TextSigns]) -> TextSigns:
    """Of shares that have no value in common."""
    return reduce(_added, shares)
