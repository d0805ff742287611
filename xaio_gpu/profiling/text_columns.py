"""The passes that find whether a column of text holds numbers, dates or durations, and how they are spelt."""

import itertools
import re
from collections.abc import Collection, Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..tables.column_forms import DistinctValues, Unit
from ..tables.source import PassByValue, PassPlan
from ..text import dates, detection, parsing
from ..text.detection import MAX_WORDS, SAMPLED_VALUES, TextSigns
from ..text.labels import MAX_FEW_LEVELS
from ..text.settling import FOR_A_FIT, TableHints, settle_spelling
from ..text.shapes import ShapedTexts
from ..text.spelling import Spelling, tidy
from .scope import ColumnReader, DistinctReader

_LIKE_A_LABEL = re.compile(r"(?i)(?!q\d|us|eur|gbp|chf|[acr]\$)[a-z]{1,2}[\W_]?\d.*|(?!.*inf)\D*")


class ParsedColumn(NamedTuple):
    """The unit and the spelling of a column of text that holds amounts."""

    unit: Unit
    spelling: Spelling
    words: list[Hashable]  # the values that are neither amounts nor missing
    offsets: frozenset[str]  # the offsets from UTC that its dates have
    signs: TextSigns


def may_be_amounts(values: Collection[Hashable], stated: Spelling) -> bool:
    """Return False if a column's few distinct values are plainly all labels. This is quicker than its signs."""
    known = [str(value) for value in values if not stated.is_missing(tidy(str(value)), among_amounts=True)]
    return not all(map(_LIKE_A_LABEL.fullmatch, known))


def has_too_many_words(values: Collection[Hashable], levels: int, stated: Spelling) -> bool:
    """Return whether some of a column's `levels` distinct values already show that it holds no amounts."""
    texts = (tidy(value) for value in itertools.islice(values, SAMPLED_VALUES) if isinstance(value, str))
    words = [
        text for text in texts if detection.is_plain_word(text) and not stated.is_missing(text, among_amounts=True)
    ]
    return not detection.allows_words(len(words), levels)


def _candidate_texts(values: parsing.RawValues, stated: Spelling) -> tuple[ShapedTexts, int]:
    """Return the text of the non-missing values that may be amounts, and the count of objects that cannot be."""
    texts = parsing.tidy_texts(values, *parsing.AMOUNT_TYPES)
    return texts.only(~parsing.are_missing(texts, stated)), len(values) - len(texts)


def _signs_of_share(stated: Spelling, distinct: DistinctValues) -> TextSigns:
    """Return the signs of one share of the distinct values. A first sample rules out most columns of labels."""
    if distinct.row_counts.size <= MAX_WORDS:
        return detection.signs_of(*_candidate_texts(distinct.values(), stated))
    sample, _ = _candidate_texts(distinct.values(slice(SAMPLED_VALUES)), stated)
    units = detection.possible_units(sample)
    if not units:
        return TextSigns(distinct.row_counts.size)
    return detection.signs_of(*_candidate_texts(distinct.for_parsing(), stated), units)


def gather_signs(reader: ColumnReader, stated: Spelling) -> PassPlan[TextSigns]:
    """Return the signs of all the column's distinct values, gathered in one pass."""
    return (yield PassByValue(DistinctReader(reader), partial(_signs_of_share, stated), detection.merge_signs))


class _Unparsed(NamedTuple):
    """What parsing a share of the distinct values leaves besides the amounts."""

    words: list[Hashable]  # at most MAX_WORDS + 1, which is enough to show that there are too many
    offsets: frozenset[str]


def _find_unparsed(name: Hashable, unit: Unit, spelling: Spelling, distinct: DistinctValues) -> _Unparsed:
    values = distinct.for_parsing()
    amounts = parsing.parse_amounts(name, values, unit, spelling)
    unparsed = (values[position] for position in np.flatnonzero(np.isnan(amounts)))
    words = [value for value in unparsed if not spelling.is_missing(tidy(str(value)), among_amounts=True)]
    offsets: frozenset[str] = frozenset()
    if unit == "date":
        offsets = dates.Dates(parsing.tidy_texts(values, *parsing.AMOUNT_TYPES)).offsets()
    return _Unparsed(words[: MAX_WORDS + 1], offsets)


def _merge_unparsed(shares: list[_Unparsed]) -> _Unparsed:
    words = [word for share in shares for word in share.words]
    return _Unparsed(words[: MAX_WORDS + 1], frozenset().union(*(share.offsets for share in shares)))


def detect_amounts(
    reader: ColumnReader, signs: TextSigns, stated: Spelling, table: TableHints
) -> PassPlan[ParsedColumn | None]:
    """Return the unit and the spelling of a column with these signs, or None if it holds labels.

    Raises UnclearError if the column could be read in two ways.
    """
    unit = signs.unit
    if unit is None or signs.are_named_codes(reader.name):
        return None
    spelling = settle_spelling(reader.name, stated, signs.hints(), FOR_A_FIT, table)
    unparsed = _Unparsed([], frozenset())
    are_all_numbers = unit == "number" and signs.number_signs and signs.number_signs.numbers == signs.values
    if not are_all_numbers:
        unparsed = yield PassByValue(
            DistinctReader(reader), partial(_find_unparsed, reader.name, unit, spelling), _merge_unparsed
        )
    if not detection.allows_words(len(unparsed.words), signs.values):
        return None
    return ParsedColumn(unit, spelling, unparsed.words, unparsed.offsets, signs)


def are_numerals_as_labels(signs: TextSigns, levels: int) -> bool:
    """Return whether a column is a few plain numbers held as text.

    Any reader of files would have made them numbers, so they are taken to be labels on purpose.
    """
    return levels <= MAX_FEW_LEVELS and signs.number_signs is not None and signs.number_signs.plain == levels


def amount_reader(reader: ColumnReader, parsed: ParsedColumn, zone: str | None) -> ColumnReader:
    """Return a reader that parses the column as amounts, with its dates on the clock of `zone`."""
    return replace(reader, read_as=parsed.unit, spelling=replace(parsed.spelling, zone=zone))
