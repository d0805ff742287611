"""Quantile bins with round edges and readable labels.

The edges are a function of the sorted values alone, so neither the order of the rows nor the back end changes them.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Final, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ..tables.column_forms import Unit
from ..text.labels import amount_text

MIN_BIN_ROWS = 20  # of a bin between heavy values; it does not apply to a column that has no heavy value
_PERIODS: Final = ("Y", "M")  # NumPy's units for years and months
_TIME_STEPS = (86400, 3600, 60, 1, 1e-3, 1e-6)  # in seconds, from a day to a microsecond: the steps that times round to


class SortedValues(Protocol):
    """A column's non-missing values in ascending order. They need not be in memory."""

    size: int

    def value_at(self, position: int) -> float:
        """Return the value at a position of the sorted order."""

    def tie_range(self, position: int, min_rows: int = 0) -> tuple[int, int]:
        """Return the start and the stop of the run of equal values that contains this position.

        A run of fewer than `min_rows` may be given as shorter than it is.
        """


class Edge(NamedTuple):
    """The lower bound of a bin. The bin includes `value`, unless `above` is set."""

    value: float
    above: bool = False


def bin_labels(edges: Sequence[Edge], unit: Unit) -> list[str]:
    """Return a label for each bin, in ascending order, such as `<6`, `6 to <20`, `20` and `>20`."""
    if not edges:
        return ["any"]
    texts = [amount_text(edge.value, unit) for edge in edges]
    labels = [f"{'<=' if edges[0].above else '<'}{texts[0]}"]
    for (low, low_text), (high, high_text) in itertools.pairwise(zip(edges, texts, strict=True)):
        start = f">{low_text}" if low.above else low_text
        stop = high_text if high.above else f"<{high_text}"
        labels.append(start if low.value == high.value else f"{start} to {stop}")
    return [*labels, f"{'>' if edges[-1].above else '>='}{texts[-1]}"]


def bin_in_words(edges: Sequence[Edge], position: int, unit: Unit) -> str:
    """Return the bin at `position` as words for a sentence, such as `under 6`, `6 to under 20` or `20 or more`."""
    under, over = ("before", "after") if unit == "date" else ("under", "over")
    less, more = ("earlier", "later") if unit == "date" else ("less", "more")
    label = bin_labels(edges, unit)[position]
    if label.startswith(("<=", ">=")):
        return f"{label[2:]} or {less if label[0] == '<' else more}"
    return label.replace("<", f"{under} ").replace(">", f"{over} ")


def thresholds(edges: Sequence[Edge], dtype: type | np.dtype) -> np.ndarray:
    """Return the least value of each bin after the first, as floats of the column's own `dtype`."""
    values = np.array([edge.value for edge in edges], dtype)
    # The next float after 0 is subnormal, and a GPU may take that for 0.
    above = np.where(values == 0, np.finfo(dtype).tiny, np.nextafter(values, values.dtype.type(np.inf)))
    return np.where([edge.above for edge in edges], above, values)


def _wall_clock_seconds(date: object, zone: str | None) -> float:
    """Return a date as seconds since 1970. One that has a time zone is first converted to `zone`."""
    moment = pd.Timestamp(str(date))
    local = moment.tz_convert(zone) if zone and moment.tzinfo else moment
    return (local.tz_localize(None) - pd.Timestamp(0, unit="s")).total_seconds()


def parse_edges(values: Iterable, unit: Unit, zone: str | None) -> list[Edge]:
    """Convert the edges that the user gave to numbers, with dates and durations in seconds.

    Infinite edges are dropped. Raises ValueError or TypeError unless the edges are ascending values of this unit.
    """
    if unit == "date":
        values = [_wall_clock_seconds(value, zone) for value in values]
    elif unit == "duration":
        values = [pd.Timedelta(value).total_seconds() for value in values]
    numbers = [float(value) for value in values]
    if not numbers or not all(low < high for low, high in itertools.pairwise(numbers)) or math.isnan(numbers[0]):
        raise ValueError("they do not ascend")
    return [Edge(number) for number in numbers if math.isfinite(number)]


def roundest(low: float, near: float, high: float, unit: Unit) -> float:
    """Round `near` as coarsely as possible while keeping it in (low, high]. Return it unchanged if no rounding fits."""
    if not math.isfinite(near) or near == 0:
        return near
    if unit == "number":
        first = -math.floor(math.log10(abs(near))) - 1
        choices = [round(near, digits) for digits in range(max(first, -307), first + 17)]
    else:
        choices = [round(round(near / step) * step, 6) for step in _TIME_STEPS]
    return next((choice for choice in choices if low < choice <= high), near)


def _period_starts_near(seconds: float) -> list[float]:
    """Return the start of a moment's year, the next year, its month and the next month, in seconds."""
    moment = np.datetime64(round(seconds), "s")
    starts = [moment.astype(f"M8[{period}]") + np.timedelta64(later, period) for period in _PERIODS for later in (0, 1)]
    return [float(start.astype("M8[s]").astype(np.int64)) for start in starts]


def round_values_near(below: float, above: float, unit: Unit) -> list[float]:
    """Return round numbers in and around the gap between two neighbouring values, as candidates for a cut-off.

    The roundest come first. Of two that are equally round, the one nearer to the middle of the gap comes first.
    """
    finite = [value for value in (below, above) if math.isfinite(value)]
    middle = sum(value / len(finite) for value in finite)
    if unit == "number":
        first = math.floor(math.log10(max(abs(middle), 1e-280))) + 1
        steps = [
            (multiple * 10.0**power, -power) for power in range(min(first, 307), first - 17, -1) for multiple in (5, 1)
        ]
    else:
        steps = [(step, 6) for step in _TIME_STEPS]
    candidates = _period_starts_near(middle) if unit == "date" else [0.0]
    for step, digits in steps:
        either_side = (round((math.floor(middle / step) + later) * step, digits) for later in (0, 1))
        candidates += sorted(either_side, key=lambda value: abs(value - middle))
    return [float(value) for value in candidates]


def shortest_decimal(value: float, precision: type) -> float:
    """Return the decimal with the fewest digits that equals `value` in the float type `precision`."""
    return float(str(precision(value))) + 0.0


def _heavy_runs(ordered: SortedValues, count: int) -> list[tuple[int, int]]:
    """Return the start and the stop, in the sorted order, of each value that would fill one of `count` bins alone."""
    bin_rows = max(2, -(-ordered.size // count))
    runs = (ordered.tie_range(position, bin_rows) for position in range(bin_rows - 1, ordered.size, bin_rows))
    return sorted({(start, stop) for start, stop in runs if stop - start >= bin_rows})


def _edges_within(ordered: SortedValues, start: int, stop: int, parts: int, unit: Unit) -> Iterator[Edge]:
    """Yield edges that cut the sorted values from `start` to `stop` into about equal parts.

    An edge never splits a run of equal values. It may move by a twentieth of a part to reach a round number.
    """
    size = stop - start
    for part in range(1, parts):
        ideal = start + size * part // parts
        run_ends = [position for position in ordered.tie_range(ideal) if start < position < stop]
        if run_ends:
            position = min(run_ends, key=lambda position: abs(position - ideal))
            slack = size // (20 * parts)
            low = ordered.value_at(max(start, position - slack - 1))
            high = ordered.value_at(min(stop - 1, position + slack))
            yield Edge(roundest(low, ordered.value_at(position), high, unit))


def quantile_edges(ordered: SortedValues, count: int, unit: Unit) -> list[Edge]:
    """Return edges for about `count` bins of equal size.

    A *heavy* value, one that would fill a bin alone, gets a bin of its own. The other bins are shared out among the
    ranges between heavy values. So in a column that is 92% zeros, the other 8% still get several bins.
    """
    heavy = _heavy_runs(ordered, count)
    edges = {Edge(ordered.value_at(start), above) for start, _ in heavy for above in (False, True)}
    edges.discard(Edge(math.inf, True))
    other_rows = ordered.size - sum(stop - start for start, stop in heavy)
    bounds = [0, *itertools.chain(*heavy), ordered.size]
    for start, stop in zip(bounds[::2], bounds[1::2], strict=True):
        size = stop - start
        fair_share = round((count - len(heavy)) * size / max(other_rows, 1))
        parts = min(fair_share, size // MIN_BIN_ROWS if heavy else size)
        edges.update(_edges_within(ordered, start, stop, parts, unit))
    return sorted(edges)
