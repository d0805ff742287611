"""Parses each value by itself, as a number, a date or a duration, given a Spelling.

What a whole column shows about its unit and its spelling is left to `detection` and `settling`.
"""

import datetime
import numbers
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..tables.column_forms import Unit
from .dates import Dates
from .durations import Durations
from .numerals import Numerals, plain_numbers
from .shapes import TEXT, ShapedTexts, as_arrow, as_series, normalized
from .spelling import MISSING_AMONG_AMOUNTS, Spelling, tidy

UNITS: tuple[Unit, ...] = ("number", "date", "duration")
AMOUNT_TYPES = (numbers.Real, Decimal, datetime.date, np.datetime64, datetime.time, datetime.timedelta)
_SKIPPING_UNCLEAR = Spelling(skips_unclear=True)

RawValues: TypeAlias = Sequence[Hashable] | pd.api.extensions.ExtensionArray
"""Values to parse: any objects or, which is much quicker, an array of nothing but text."""


def tidy_all(text: pd.Series) -> ShapedTexts:
    """Return a Series of Arrow strings with `tidy` applied to each."""
    return ShapedTexts.of(text).edited(lambda text: normalized(text, "NFC")).edited(lambda text: text.str.strip())


def fold_case_all(text: pd.Series) -> pd.Series:
    """Return a Series of Arrow strings with `fold_case` applied to each."""
    return normalized(text, "NFKC").str.lower().str.replace(r"([a-z])\.$", r"\1", regex=True)


def tidy_texts(values: RawValues, *types: type) -> ShapedTexts:
    """Return the tidy text of each value that is a string or has one of these types, indexed by its position."""
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return tidy_all(as_series(as_arrow(values)))
    wanted_types = {kind for kind in set(map(type, values)) if issubclass(kind, (str, *types)) and kind is not bool}
    chosen = {position: value for position, value in enumerate(values) if type(value) in wanted_types}
    positions = np.fromiter(chosen, np.int64, len(chosen))
    return ShapedTexts.of(pd.Series([tidy(str(value)) for value in chosen.values()], positions, TEXT))


def are_missing(
    texts: ShapedTexts, spelling: Spelling, usual_markers: frozenset[str] = MISSING_AMONG_AMOUNTS
) -> pd.Series:
    """Return a mask of the texts that stand for a missing value. `usual_markers` apply if none are stated."""
    if spelling.missing is None:
        return texts.passing(lambda shapes: shapes.str.lower().isin(usual_markers))
    return texts.text.isin(["", *spelling.missing])


def _numbers(name: Hashable, values: RawValues, spelling: Spelling) -> pd.Series:
    """Return the values that are numbers, by position. The decimal mark applies only to those that are text."""
    texts = tidy_texts(values, numbers.Real, Decimal)
    plain = plain_numbers(texts)
    if spelling.decimal == ",":
        written = tidy_texts(values)
        plain = plain.drop(written.text.index[written.containing(r"\.")], errors="ignore")
    if len(plain) == len(texts):
        return plain
    others = texts.only(pd.Series(~texts.text.index.isin(plain.index)))
    return pd.concat([plain, Numerals(others).values(name, spelling)])


def parse_amounts(name: Hashable, values: RawValues, unit: Unit, spelling: Spelling) -> np.ndarray:
    """Return a float for each value: its number, or its seconds if the unit is a date or a duration, or else NaN.

    The values may be objects, or text such as $1,234, 15/03/2020 or 9:30 PM. `name` is the column's, for messages.
    Raises UnclearError for a value that does not fit the spelling or is ambiguous under it, unless it has
    `skips_unclear`.
    """
    if unit == "number":
        parsed = _numbers(name, values, spelling)
    elif unit == "date":
        parsed = Dates(tidy_texts(values, datetime.date, np.datetime64)).seconds(name, spelling)
    else:
        durations = Durations(tidy_texts(values, datetime.time, datetime.timedelta))
        parsed = durations.seconds(in_minutes=spelling.in_minutes)
    amounts = np.full(len(values), np.nan)
    amounts[parsed.index.to_numpy(np.int64)] = parsed.to_numpy(np.float64)
    if spelling.missing:
        texts = tidy_texts(values, numbers.Real)
        amounts[texts.text.index[are_missing(texts, spelling)]] = np.nan
    return amounts


def parse_unambiguous(values: RawValues, unit: Unit) -> np.ndarray:
    """Return a float for each value that can be read in only one way with no spelling given, and NaN for others."""
    return parse_amounts(None, values, unit, _SKIPPING_UNCLEAR)


def numeric_missing_markers(spelling: Spelling) -> list[float]:
    """Return the stated markers of missing values that are numbers, such as -9, for a numeric column."""
    return plain_numbers(tidy_texts(spelling.missing)).tolist() if spelling.missing else []
