"""Finds out whether a column of text or other objects holds numbers, dates or durations, and how they are written."""

import re
from collections.abc import Collection, Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..tables.columns import DistinctValues, Unit
from ..tables.source import PassByValue, PassPlan
from ..text import dates, detection, parsing
from ..text.detection import FIRST_LOOK, MAX_WORDS, TextSigns
from ..text.labels import FEW_LEVELS
from ..text.settling import FOR_A_FIT, TableHints, settle_spelling
from ..text.shapes import ShapedTexts
from ..text.spelling import Spelling, tidy
from .scope import ColumnReader, DistinctReader

_LIKE_A_LABEL = re.compile(r"(?i)(?!q\d|us|eur|gbp|chf|[acr]\$)[a-z]{1,2}[\W_]?\d.*|(?!.*inf)\D*")


class ParsedColumn(NamedTuple):
    """What such a column holds."""

    unit: Unit
    spelling: Spelling
    words: list[Hashable]  # among them, that are not missing
    offsets: frozenset[str]  # from UTC, of dates
    signs: TextSigns


def may_be_amounts(few: Collection[Hashable], said: Spelling) -> bool:
    """A quick look at a column of few values. Those that no row has may be among them."""
    known = [str(value) for value in few if not said.is_missing(tidy(str(value)), among_amounts=True)]
    return not all(map(_LIKE_A_LABEL.fullmatch, known))


def _known(values: parsing.RawValues, said: Spelling) -> tuple[ShapedTexts, int]:
    """The texts of those that may be amounts and are not missing, and how many are objects of other kinds."""
    texts = parsing.texts_of(values, *parsing.AMOUNT_TYPES)
    return texts.only(~parsing.are_missing(texts, said)), len(values) - len(texts)


def _read_signs(said: Spelling, levels: DistinctValues) -> TextSigns:
    if levels.rows.size <= MAX_WORDS:
        return detection.signs_of(*_known(levels.values(), said))
    first, _ = _known(levels.values(slice(FIRST_LOOK)), said)
    units = detection.possible_units(first)
    return detection.signs_of(*_known(levels.to_parse(), said), units) if units else TextSigns(levels.rows.size)


def read_signs(view: ColumnReader, said: Spelling) -> PassPlan[TextSigns]:
    """What the column's values show."""
    return (yield PassByValue(DistinctReader(view), partial(_read_signs, said), detection.merged))


class _Unparsed(NamedTuple):
    words: list[Hashable]  # one more than is allowed, at most
    offsets: frozenset[str]


def _read_rest(name: Hashable, unit: Unit, spelling: Spelling, levels: DistinctValues) -> _Unparsed:
    values = levels.to_parse()
    unread = (
        values[position] for position in np.flatnonzero(np.isnan(parsing.read_amounts(name, values, unit, spelling)))
    )
    words = [value for value in unread if not spelling.is_missing(tidy(str(value)), among_amounts=True)]
    offsets = dates.Dates(parsing.texts_of(values, *parsing.AMOUNT_TYPES)).offsets() if unit == "date" else frozenset()
    return _Unparsed(words[: MAX_WORDS + 1], offsets)


def _merge_rest(parts: list[_Unparsed]) -> _Unparsed:
    words = [word for part in parts for word in part.words]
    return _Unparsed(words[: MAX_WORDS + 1], frozenset().union(*(part.offsets for part in parts)))


def find_amounts(
    view: ColumnReader, shown: TextSigns, said: Spelling, around: TableHints
) -> PassPlan[ParsedColumn | None]:
    """None if it holds something else. Raises UnclearError if it could be read in two ways."""
    unit = shown.unit
    if unit is None or shown.are_named_codes(view.name):
        return None
    spelling = settle_spelling(view.name, said, shown.hints(), FOR_A_FIT, around)
    rest = _Unparsed([], frozenset())
    if not (unit == "number" and shown.of_numbers and shown.of_numbers.numbers == shown.values):
        rest = yield PassByValue(DistinctReader(view), partial(_read_rest, view.name, unit, spelling), _merge_rest)
    if not detection.allows_words(len(rest.words), shown.values):
        return None
    return ParsedColumn(unit, spelling, rest.words, rest.offsets, shown)


def are_written_out(shown: TextSigns, levels: int) -> bool:
    """Whether a few plain numbers are held as text. Any reader would have made them numbers, so that is on purpose."""
    return levels <= FEW_LEVELS and shown.of_numbers is not None and shown.of_numbers.plain == levels


def as_amounts(view: ColumnReader, found: ParsedColumn, zone: str | None) -> ColumnReader:
    """The view that reads them."""
    return replace(view, read_as=found.unit, spelling=replace(found.spelling, zone=zone))
