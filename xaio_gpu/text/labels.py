"""The values of a coded column: their order and their names. None stands for missing."""

import numbers
import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal

import numpy as np
import pandas as pd

from ..tables.columns import Unit

_CALENDAR = (-62_135_596_800, 253_402_300_799)  # the first second of the year 1, and the last of 9999

FEW_LEVELS = 20  # A column with no more distinct values is never altered.
MISSING = "<missing>"
OTHER = "<other>"
ROW_LABELS = "Unnamed: 0"  # a first column with no name, as pandas calls it
_STAND_IN = re.compile(r"column ([1-9]\d*)|unnamed: (\d+)")


def natural_key(value: Hashable) -> tuple:
    """Sorts values of any mix of types: numbers by size, then the rest by their text."""
    return (0, value) if isinstance(value, numbers.Real) else (1, str(value), type(value).__name__)


def label_text(label: Hashable) -> str:
    """A value for display."""
    return MISSING if label is None else str(label)


def name_key(name: object) -> str:
    """Equal for names that differ only in spaces and letter case."""
    return " ".join(str(name).split()).casefold()


def stand_in_name(position: int) -> str:
    """For a file's column that has none."""
    return f"column {position + 1}"


def stand_in_position(name: Hashable) -> int | None:
    """The place of the nameless column that this names, in our way or in pandas'."""
    found = _STAND_IN.fullmatch(name_key(name))
    if found is None:
        return None
    return int(found[1]) - 1 if found[1] else int(found[2])


def loose_key(value: Hashable) -> Hashable:
    """Equal for a value in any letter case and padding, and for a number and its text."""
    if value is None:
        return None
    spelled = name_key(unicodedata.normalize("NFC", str(value)))
    is_number = spelled.removeprefix("-").replace(".", "", 1).isdecimal()
    return Decimal(spelled) if is_number else spelled


def value_names(name: Hashable, labels: np.ndarray) -> list[str]:
    """`<feature>_<value>` for each label."""
    return [f"{name}_{label_text(label)}" for label in labels]


def amount_labels(amounts: np.ndarray, unit: Unit, as_integers: bool) -> list[Hashable]:
    """Dates and durations as text, and numbers as Python's own. With `as_integers`, whole floats become ints."""
    if unit != "number":
        return [show(amount, unit) for amount in amounts.tolist()]
    if amounts.dtype.kind != "f":
        return amounts.tolist()
    # Going through the text keeps a float32's short spelling, and adding 0 turns −0.0 into 0.0.
    return [int(amount) if as_integers and amount.is_integer() else float(str(amount)) + 0.0 for amount in amounts]


def show(value: float, unit: Unit) -> str:
    """A number, date or duration in its shortest exact spelling."""
    if unit == "date":
        value = min(max(value, _CALENDAR[0]), _CALENDAR[1])  # As a float, the last microsecond of 9999 lies beyond.
        return str(np.datetime64(round(value * 1e6), "us").item()).removesuffix(" 00:00:00")
    if unit == "duration":
        holds_nanoseconds = abs(value) < 1e6
        ticks = (
            np.timedelta64(round(value * 1e9), "ns") if holds_nanoseconds else np.timedelta64(round(value * 1e6), "us")
        )
        span = pd.Timedelta(ticks)
        return str(span).removesuffix(" 00:00:00").removeprefix("0 days ")
    return repr(value + 0.0).removesuffix(".0")
