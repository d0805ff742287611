"""A count of a column's distinct values. The common ones are listed; of the rare ones, only their number travels."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..prepare import text
from ..prepare.features import RARE_ROWS
from ..prepare.labels import FEW_LEVELS, natural_key
from ..sources.base import Inquiry, PassByValue, ask
from ..sources.columns import Levels, Unit
from .scope import LevelsOf, View

LISTS_ALL_UP_TO = 400  # levels
FIRST_LOOK = 10 * FEW_LEVELS  # So many values settle most columns of text.
DIGITS = "digits"  # a reading beside the units: digits and signs alone, like amounts in some other spelling
_DIGITS_AND_SIGNS = re.compile(r"[\W\d]*\W[\W\d]*")


@dataclass(frozen=True)
class Census:
    """Of the values that are not missing."""

    levels: int
    rows: int
    small: np.ndarray  # [size]: how many levels have that many rows, below RARE_ROWS
    listed: dict[Hashable, int]  # rows by value: all of them if they are few, else the common ones
    words: dict[str, list[Hashable]]  # for each reading that all but a few of the values fit, those few
    example: Hashable = None

    def amounts(self) -> tuple[Unit, list[Hashable]] | None:
        """The unit and the words among them, if nearly all the values are amounts."""
        units = [unit for unit in text.UNITS if unit in self.words]
        if not units or not self.levels:
            return None
        unit = min(units, key=lambda unit: len(self.words[unit]))
        words = self.words[unit]
        return (unit, words) if len(words) <= self.levels / 10 else None

    def rows_in_levels_under(self, size: float) -> int:
        """The size is at most RARE_ROWS."""
        sizes = np.arange(RARE_ROWS)
        return int((sizes * self.small)[sizes < size].sum())

    @property
    def looks_like_amounts(self) -> bool:
        """Whether nearly all the values are digits and signs alone."""
        return DIGITS in self.words and len(self.words[DIGITS]) <= self.levels / 10


def _words(values: text.Values, reading: str) -> list[Hashable]:
    """The values that are neither blank nor fit the reading."""
    if reading in text.UNITS:
        is_unfit = np.isnan(text.plain_amounts(values, reading))  # type: ignore[arg-type]
        unfit = [values[place] for place in np.flatnonzero(is_unfit).tolist()]
    else:
        unfit = [value for value in values if not _DIGITS_AND_SIGNS.fullmatch(str(value))]
    return [value for value in unfit if str(value).strip()]


def _read_text(levels: Levels) -> dict[str, list[Hashable]]:
    first_values = levels.values(slice(FIRST_LOOK))
    # Every reading needs a digit, but for "inf".
    if sum(not re.search(r"\d|^\s*$|(?i:inf)", str(value)) for value in first_values) > FEW_LEVELS:
        return {}
    found = {reading: _words(first_values, reading) for reading in (*text.UNITS, DIGITS)}
    possible = [reading for reading, words in found.items() if len(words) <= FEW_LEVELS]
    if possible and levels.rows.size > FIRST_LOOK:
        values = levels.to_parse()
        found = {reading: _words(values, reading) for reading in possible}
    return {reading: words for reading, words in found.items() if len(words) <= FEW_LEVELS}


def _count(common_from: int, read_text: bool, quote: bool, levels: Levels) -> Census:
    rows = levels.rows
    listed = np.flatnonzero(rows >= (1 if rows.size <= LISTS_ALL_UP_TO else common_from))
    return Census(
        levels=rows.size,
        rows=int(rows.sum()),
        small=np.bincount(rows[rows < RARE_ROWS], minlength=RARE_ROWS),
        listed=dict(zip(levels.values(listed), rows[listed].tolist(), strict=True)),
        words=_read_text(levels) if read_text else {},
        example=min(levels.values(slice(FIRST_LOOK)), key=natural_key, default=None) if quote else None,
    )


def _merge(common_from: int, parts: list[Census]) -> Census:
    levels = sum(part.levels for part in parts)
    least = 1 if levels <= LISTS_ALL_UP_TO else common_from
    readings = [reading for reading in parts[0].words if all(reading in part.words for part in parts)]
    words = {reading: [word for part in parts for word in part.words[reading]] for reading in readings}
    return Census(
        levels=levels,
        rows=sum(part.rows for part in parts),
        small=np.sum([part.small for part in parts], axis=0),
        listed={value: rows for part in parts for value, rows in part.listed.items() if rows >= least},
        words={reading: found for reading, found in words.items() if len(found) <= FEW_LEVELS},
        example=min((part.example for part in parts), key=natural_key),
    )


def take_census(
    view: View, *, common_from: int = RARE_ROWS, read_text: bool = False, quote: bool = False
) -> Inquiry[Census]:
    """With `read_text`, also see whether the values are amounts. With `quote`, fetch one for a message."""
    count = partial(_count, common_from, read_text, quote)
    return (yield PassByValue(LevelsOf(view), count, partial(_merge, common_from)))


def _offsets(levels: Levels) -> frozenset[str]:
    return text.offsets_of(text.texts_of(levels.to_parse(), object))


def find_offsets(view: View) -> Inquiry[frozenset[str]]:
    """The offsets from UTC that a column's dates are written with."""
    return ask(LevelsOf(view), _offsets, lambda parts: frozenset().union(*parts))
