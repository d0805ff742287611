"""The one parser of text. It reads each value by itself, as a number, a date or a duration, given a Spelling.

What a whole column shows about its spelling is for `signs`.
"""

import datetime
import numbers
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..tables.columns import Unit
from .dates import Dates
from .durations import Durations
from .numerals import Numerals, plain_numbers
from .shapes import TEXT, ShapedTexts, as_arrow, as_series, normalized
from .spelling import MISSING_AMONG_AMOUNTS, Spelling, tidy

UNITS: tuple[Unit, ...] = ("number", "date", "duration")
AMOUNT_TYPES = (numbers.Real, Decimal, datetime.date, np.datetime64, datetime.time, datetime.timedelta)
_IF_CLEAR = Spelling(skips_unclear=True)

RawValues: TypeAlias = Sequence[Hashable] | pd.api.extensions.ExtensionArray
"""Any objects or, which is much quicker, an array of nothing but text."""


def tidied(text: pd.Series) -> ShapedTexts:
    """`tidy`, for many."""
    return ShapedTexts.of(text).edited(lambda text: normalized(text, "NFC")).edited(lambda text: text.str.strip())


def all_folded(text: pd.Series) -> pd.Series:
    """`folded`, for many."""
    return normalized(text, "NFKC").str.lower().str.replace(r"([a-z])\.$", r"\1", regex=True)


def texts_of(values: RawValues, *types: type) -> ShapedTexts:
    """The tidy text of the values that are text or of these types, by their places."""
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return tidied(as_series(as_arrow(values)))
    wanted = {kind for kind in set(map(type, values)) if issubclass(kind, (str, *types)) and kind is not bool}
    chosen = {position: value for position, value in enumerate(values) if type(value) in wanted}
    positions = np.fromiter(chosen, np.int64, len(chosen))
    return ShapedTexts.of(pd.Series([tidy(str(value)) for value in chosen.values()], positions, TEXT))


def are_missing(texts: ShapedTexts, spelling: Spelling, usually: frozenset[str] = MISSING_AMONG_AMOUNTS) -> pd.Series:
    """Which stand for a missing value."""
    if spelling.missing is None:
        return texts.passing(lambda shapes: shapes.str.lower().isin(usually))
    return texts.text.isin(["", *spelling.missing])


def _numbers(name: Hashable, values: RawValues, spelling: Spelling) -> pd.Series:
    """An object that is a number is one whatever the decimal mark."""
    texts = texts_of(values, numbers.Real, Decimal)
    plain = plain_numbers(texts)
    if spelling.decimal == ",":
        written = texts_of(values)
        plain = plain.drop(written.text.index[written.containing(r"\.")], errors="ignore")
    if len(plain) == len(texts):
        return plain
    others = texts.only(pd.Series(~texts.text.index.isin(plain.index)))
    return pd.concat([plain, Numerals(others).values(name, spelling)])


def read_amounts(name: Hashable, values: RawValues, unit: Unit, spelling: Spelling) -> np.ndarray:
    """Objects, and text such as $1,234, 15/03/2020 or 9:30 PM, as numbers or seconds. The rest become NaN.

    Raises UnclearError for a value that does not fit the spelling, or that it leaves open.
    """
    if unit == "number":
        found = _numbers(name, values, spelling)
    elif unit == "date":
        found = Dates(texts_of(values, datetime.date, np.datetime64)).seconds(name, spelling)
    else:
        found = Durations(texts_of(values, datetime.time, datetime.timedelta)).seconds(in_minutes=spelling.in_minutes)
    amounts = np.full(len(values), np.nan)
    amounts[found.index.to_numpy(np.int64)] = found.to_numpy(np.float64)
    if spelling.missing:
        texts = texts_of(values, numbers.Real)
        amounts[texts.text.index[are_missing(texts, spelling)]] = np.nan
    return amounts


def clear_amounts(values: RawValues, unit: Unit) -> np.ndarray:
    """As `read_amounts`, of the values that can be read in only one way."""
    return read_amounts(None, values, unit, _IF_CLEAR)


def missing_numbers(spelling: Spelling) -> list[float]:
    """The numbers, such as -9, that stand for missing in a column that someone else has parsed."""
    return plain_numbers(texts_of(spelling.missing)).tolist() if spelling.missing else []
