"""The axes of charts: their ranges, and round ticks in the reader's units."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.formatting import NumberFormat

TICKS = 4  # about so many, which fit on a phone
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
# The steps between the ticks of dates, each with its length in days and the form of its labels.
_DATE_STEPS = (
    *((f"{hours}h", hours / 24, "%H:%M") for hours in (1, 3, 6, 12)),
    *((f"{days}D", days, "%d %b") for days in (1, 2, 7, 14)),
    *((f"{months}MS", 30.5 * months, "%b %Y") for months in (1, 2, 3, 6)),
    *((f"{years}YS", 365 * years, "%Y") for years in (1, 2, 5, 10, 25, 100)),
)
_DURATION_UNITS = ((86_400, " d"), (3600, " h"), (60, " min"), (1, " s"))


class Scale(NamedTuple):
    """An axis, with the values and the labels of its ticks."""

    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        """Return how far along the axis a value lies, in percent."""
        return round(100 * (value - self.low) / (self.high - self.low), 1) + 0.0


def _bounds(values: Iterable[float | None], min_span: float = 0.0) -> tuple[float, float]:
    known = [value for value in values if value is not None and math.isfinite(value)] or [0.0]
    low, high = min(known), max(known)
    if high - low <= 1e-12 * abs(high) and not min_span:
        return low, low + (abs(low) or 1)
    spare = max(min_span - (high - low), 0) / 2
    lower = max(low - spare, 0) if low >= 0 else low - spare
    return lower, max(high, lower + min_span)


def _round_ticks(low: float, high: float) -> tuple[np.ndarray, float]:
    """Return the multiples of 1, 2 or 5 times a power of ten that lie in a range, and that step."""
    rough = (high - low) / (TICKS + 0.9)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(multiple * power for multiple in (1, 2, 5, 10) if multiple * power >= rough)
    return step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1), step


def number_scale(
    values: Iterable[float | None], *, is_chance: bool = False, are_changes: bool = False, min_span: float = 0.0
) -> Scale:
    """Return the axis that holds some numbers. Chances are labelled in percent, and changes with their signs."""
    low, high = _bounds(values, min_span)
    factor = 100 if is_chance else 1
    ticks, step = _round_ticks(low * factor, high * factor)
    largest = factor * max(abs(low), abs(high))
    unit, suffix = next(
        ((unit, suffix) for unit, suffix in _SUFFIXES if largest >= 10 * unit and step >= unit), (1, "")
    )
    suffix += "%" if is_chance and not are_changes else ""
    number_format = NumberFormat(False, max(-math.floor(math.log10(step / unit) + 1e-9), 0))
    labels = [
        number_format.number(tick / unit, "+" * (are_changes and low < 0)) + suffix if tick else "0" for tick in ticks
    ]
    return Scale(low, high, list(zip((ticks / factor).tolist(), labels, strict=True)))


def _date_scale(low: float, high: float) -> Scale:
    days = (high - low) / 86_400
    step, _, form = next((step for step in _DATE_STEPS if days / step[1] <= TICKS + 0.5), _DATE_STEPS[-1])
    first, last = (pd.Timestamp(np.datetime64(round(end), "s")) for end in (low, high))
    moments = pd.date_range(first.normalize(), last, freq=step, unit="s")
    return Scale(low, high, [(moment.timestamp(), moment.strftime(form)) for moment in moments[moments >= first]])


def amount_scale(values: Iterable[float], unit: str) -> Scale:
    """Return the axis that holds a column's numbers, or its dates or durations in seconds."""
    low, high = _bounds(values)
    if unit == "date":
        return _date_scale(low, high)
    if unit == "number":
        scale = number_scale([low, high])
        are_years = 1000 <= low <= high < 3000
        return scale._replace(ticks=[(at, text.replace(",", "")) for at, text in scale.ticks]) if are_years else scale
    seconds, suffix = next((pair for pair in _DURATION_UNITS if high - low >= 3 * pair[0]), _DURATION_UNITS[-1])
    ticks = number_scale([low / seconds, high / seconds]).ticks
    return Scale(low, high, [(at * seconds, text + suffix) for at, text in ticks])
