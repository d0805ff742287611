"""Quantile bins with round edges and readable labels.

The edges are a function of the sorted values alone, so neither the order of the rows nor the back end changes them.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Final, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ..tables.columns import Unit
from ..text.labels import show

SMALLEST_BIN = 20  # rows; only the rest beside a heavy value is held to it
_PERIODS: Final = ("Y", "M")  # as NumPy names years and months
_TIME_STEPS = (86400, 3600, 60, 1, 1e-3, 1e-6)


class SortedValues(Protocol):
    """A column's known values in ascending order, wherever they are."""

    size: int

    def at(self, position: int) -> float:
        """The value at this place."""

    def run(self, position: int) -> tuple[int, int]:
        """Where the values that equal the one at this place start and stop."""


class Edge(NamedTuple):
    """The start of a bin: at `value`, or just above it."""

    value: float
    above: bool = False


def _between(low: Edge, high: Edge, unit: Unit) -> str:
    start = f">{show(low.value, unit)}" if low.above else show(low.value, unit)
    stop = show(high.value, unit) if high.above else f"<{show(high.value, unit)}"
    return start if low.value == high.value else f"{start} to {stop}"


def labels(edges: Sequence[Edge], unit: Unit) -> list[str]:
    """One label per bin, in order: `<6`, `6 to <20`, `20`, `>20`."""
    if not edges:
        return ["any"]
    first, last = edges[0], edges[-1]
    return [
        f"{'<=' if first.above else '<'}{show(first.value, unit)}",
        *(_between(low, high, unit) for low, high in itertools.pairwise(edges)),
        f"{'>' if last.above else '>='}{show(last.value, unit)}",
    ]


def in_words(edges: Sequence[Edge], position: int, unit: Unit) -> str:
    """One bin, for a sentence: `under 6`, `6 to under 20`, `20 or more`."""
    under, over, less, more = (
        ("before", "after", "earlier", "later") if unit == "date" else ("under", "over", "less", "more")
    )
    label = labels(edges, unit)[position]
    if label.startswith(("<=", ">=")):
        return f"{label[2:]} or {less if label[0] == '<' else more}"
    return label.replace("<", f"{under} ").replace(">", f"{over} ")


def thresholds(edges: Sequence[Edge], dtype: type | np.dtype) -> np.ndarray:
    """The least value of each bin after the first, in the column's own precision."""
    values = np.array([edge.value for edge in edges], dtype)
    above = np.where(values == 0, np.finfo(dtype).tiny, np.nextafter(values, values.dtype.type(np.inf)))  # no subnormal
    return np.where([edge.above for edge in edges], above, values)


def _seconds(date: object, zone: str | None) -> float:
    moment = pd.Timestamp(str(date))
    by_the_clock = moment.tz_convert(zone) if zone and moment.tzinfo else moment
    return (by_the_clock.tz_localize(None) - pd.Timestamp(0, unit="s")).total_seconds()


def given_edges(values: Iterable, unit: Unit, zone: str | None) -> list[Edge]:
    """The user's edges. Raises ValueError or TypeError unless they are ascending values of the column's kind."""
    if unit == "date":
        values = [_seconds(value, zone) for value in values]
    elif unit == "duration":
        values = [pd.Timedelta(value).total_seconds() for value in values]
    numbers = [float(value) for value in values]
    if not numbers or not all(low < high for low, high in itertools.pairwise(numbers)) or math.isnan(numbers[0]):
        raise ValueError("they do not ascend")
    return [Edge(number) for number in numbers if math.isfinite(number)]


def roundest(low: float, near: float, high: float, unit: Unit) -> float:
    """The roundest value close to `near` in (low, high]."""
    if not math.isfinite(near) or near == 0:
        return near
    if unit == "number":
        first = -math.floor(math.log10(abs(near))) - 1
        choices = [round(near, digits) for digits in range(max(first, -307), first + 17)]
    else:
        choices = [round(round(near / step) * step, 6) for step in _TIME_STEPS]
    return next((choice for choice in choices if low < choice <= high), near)


def _round_dates(seconds: float) -> list[float]:
    """The starts of the years, and then of the months, before and after a moment."""
    moment = np.datetime64(round(seconds), "s")
    starts = [moment.astype(f"M8[{period}]") + np.timedelta64(later, period) for period in _PERIODS for later in (0, 1)]
    return [float(start.astype("M8[s]").astype(np.int64)) for start in starts]


def round_values(below: float, above: float, unit: Unit) -> list[float]:
    """Values in and around the gap between two neighbours, the roundest first, and then the nearest."""
    finite = [value for value in (below, above) if math.isfinite(value)]
    middle = sum(value / len(finite) for value in finite)
    if unit == "number":
        first = math.floor(math.log10(max(abs(middle), 1e-280))) + 1
        steps = [
            (multiple * 10.0**power, -power) for power in range(min(first, 307), first - 17, -1) for multiple in (5, 1)
        ]
    else:
        steps = [(step, 6) for step in _TIME_STEPS]
    found = _round_dates(middle) if unit == "date" else [0.0]
    for step, digits in steps:
        either_side = (round((math.floor(middle / step) + later) * step, digits) for later in (0, 1))
        found += sorted(either_side, key=lambda value: abs(value - middle))
    return [float(value) for value in found]


def shortest(value: float, precision: type) -> float:
    """A value of that type, in the fewest digits that still name it."""
    return float(str(precision(value))) + 0.0


def _heavy_runs(ordered: SortedValues, count: int) -> list[tuple[int, int]]:
    """Where the values start and stop that would fill a bin alone."""
    fill = max(2, -(-ordered.size // count))
    runs = map(ordered.run, range(fill - 1, ordered.size, fill))
    return sorted({(start, stop) for start, stop in runs if stop - start >= fill})


def _edges_within(ordered: SortedValues, start: int, stop: int, parts: int, unit: Unit) -> Iterator[Edge]:
    """Edges that cut a stretch into about equal parts, each moved to a round number by at most a twentieth of one."""
    size = stop - start
    for part in range(1, parts):
        aim = start + size * part // parts
        changes = [position for position in ordered.run(aim) if start < position < stop]
        if changes:
            position = min(changes, key=lambda position: abs(position - aim))
            slack = size // (20 * parts)
            low = ordered.at(max(start, position - slack - 1))
            high = ordered.at(min(stop - 1, position + slack))
            yield Edge(roundest(low, ordered.at(position), high, unit))


def quantile_edges(ordered: SortedValues, count: int, unit: Unit) -> list[Edge]:
    """Edges for about `count` bins of equal size.

    A *heavy* value, one that would fill a bin alone, gets a bin of its own. The other bins are shared out among the
    stretches between heavy values, so the 8% of a column that are not zero still get told apart.
    """
    heavy = _heavy_runs(ordered, count)
    edges = {Edge(ordered.at(start), above) for start, _ in heavy for above in (False, True)}
    edges.discard(Edge(math.inf, True))
    other_rows = ordered.size - sum(stop - start for start, stop in heavy)
    bounds = [0, *itertools.chain(*heavy), ordered.size]
    for start, stop in zip(bounds[::2], bounds[1::2], strict=True):
        size = stop - start
        fair_share = round((count - len(heavy)) * size / max(other_rows, 1))
        parts = min(fair_share, size // SMALLEST_BIN if heavy else size)
        edges.update(_edges_within(ordered, start, stop, parts, unit))
    return sorted(edges)
