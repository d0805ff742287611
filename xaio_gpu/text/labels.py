"""How labels and column names are sorted, compared and displayed. A label of None stands for missing."""

import numbers
import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal

import numpy as np
import pandas as pd

from ..tables.column_forms import Unit

_DATE_LIMITS = (-62_135_596_800, 253_402_300_799)  # the first second of the year 1, and the last of 9999

MAX_FEW_LEVELS = 20  # Up to so many distinct values count as few, and a column's first coding keeps each as a level.
MISSING = "<missing>"
OTHER = "<other>"  # the label of the pool of rare values
UNNAMED_INDEX = "Unnamed: 0"  # a first column with no name, as pandas calls it
_STAND_IN = re.compile(r"column ([1-9]\d*)|unnamed: (\d+)")


def natural_key(value: Hashable) -> tuple:
    """Return a sort key for values of any mix of types: numbers by size, then the rest by their text."""
    return (0, value) if isinstance(value, numbers.Real) else (1, str(value), type(value).__name__)


def label_text(label: Hashable) -> str:
    """Return a label as it is displayed."""
    return MISSING if label is None else str(label)


def name_key(name: object) -> str:
    """Return a key that is equal for names which differ only in spaces and letter case."""
    return " ".join(str(name).split()).casefold()


def stand_in_name(position: int) -> str:
    """Return the name that is given to a file's nameless column, such as "column 3" at position 2."""
    return f"column {position + 1}"


def stand_in_position(name: Hashable) -> int | None:
    """Return the position that a name such as "column 3" or pandas' "Unnamed: 2" stands for, or else None."""
    match = _STAND_IN.fullmatch(name_key(name))
    if match is None:
        return None
    return int(match[1]) - 1 if match[1] else int(match[2])


def loose_key(value: Hashable) -> Hashable:
    """Return a key that is equal for a value in any letter case and spacing, and for a number and its text."""
    if value is None:
        return None
    spelled = name_key(unicodedata.normalize("NFC", str(value)))
    is_number = spelled.removeprefix("-").replace(".", "", 1).isdecimal()
    return Decimal(spelled) if is_number else spelled


def value_names(name: Hashable, labels: np.ndarray) -> list[str]:
    """Return `<feature>_<value>` for each label."""
    return [f"{name}_{label_text(label)}" for label in labels]


def amount_labels(amounts: np.ndarray, unit: Unit, as_integers: bool) -> list[Hashable]:
    """Return a label for each amount: text for a date or a duration, and otherwise a Python number.

    With `as_integers`, whole floats become ints.
    """
    if unit != "number":
        return [amount_text(amount, unit) for amount in amounts.tolist()]
    if amounts.dtype.kind != "f":
        return amounts.tolist()
    # Going through the text keeps a float32's short spelling, and adding 0 turns −0.0 into 0.0.
    return [int(amount) if as_integers and amount.is_integer() else float(str(amount)) + 0.0 for amount in amounts]


def amount_text(value: float, unit: Unit) -> str:
    """Return a number, or a date or a duration given in seconds, in its shortest exact spelling."""
    if unit == "date":
        first, last = _DATE_LIMITS
        value = min(max(value, first), last)  # As a float, the last microsecond of 9999 lies beyond.
        return str(np.datetime64(round(value * 1e6), "us").item()).removesuffix(" 00:00:00")
    if unit == "duration":
        if abs(value) < 1e6:  # A float holds the nanoseconds of so short a duration.
            span = pd.Timedelta(np.timedelta64(round(value * 1e9), "ns"))
        else:
            span = pd.Timedelta(np.timedelta64(round(value * 1e6), "us"))
        return str(span).removesuffix(" 00:00:00").removeprefix("0 days ")
    return repr(value + 0.0).removesuffix(".0")
