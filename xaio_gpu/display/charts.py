"""The four kinds of chart, as descriptions that hold every figure, word and colour. A *tone* is a key of `TONES`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .scales import Scale, number_scale

NARROWEST_BAR = 0.01  # of a histogram, as a share of the axis, so that one common value does not flatten the rest
TOTAL = "total"  # the tone of a waterfall's totals, which are marks and not bars


class Bar(NamedTuple):
    """One row of a bar chart. Its numbers are in the chart's own units."""

    name: str
    start: float
    end: float
    figure: str  # the text to the right of the bar
    tone: str
    remark: str = ""  # small print below the bar, on a page
    interval: tuple[float, float] | None = None  # drawn as a thin line across the bar
    mark: float | None = None  # drawn as an upright line
    is_part: bool = False  # whether it is a part of the subtotal above it


@dataclass(frozen=True, kw_only=True)
class Chart:
    """What every chart has."""

    title: str
    note: str = ""  # how to read it


@dataclass(frozen=True, kw_only=True)
class BarChart(Chart):
    """A bar for each of some names."""

    bars: Sequence[Bar]
    is_chance: bool = False
    are_changes: bool = False

    @property
    def scale(self) -> Scale:
        values = (value for bar in self.bars for value in (bar.start, bar.end, *(bar.interval or ()), bar.mark))
        return number_scale(values, is_chance=self.is_chance, are_changes=self.are_changes)


class Series(NamedTuple):
    """One set of figures in a chart of several. NaN stands for no figure."""

    name: str
    tone: str
    values: Sequence[float]
    figures: Sequence[str]
    tones: Sequence[str] | None = None  # of each bar, if they differ


@dataclass(frozen=True, kw_only=True)
class GroupedBars(Chart):
    """A bar of each series for each of some names. All bars start at the `origin`."""

    names: Sequence[str]
    series: Sequence[Series]
    scale: Scale
    origin: float = 0.0
    sizes: Sequence[str] = ()  # how many rows each name has, in words


@dataclass(frozen=True, kw_only=True)
class CurveChart(Chart):
    """A line for each series along a real axis, above a histogram of the rows.

    The points after the first `joined` stand apart, as the one for missing values does.
    """

    positions: Sequence[float]
    joined: int
    names: Sequence[str]  # of the points
    series: Sequence[Series]
    x_scale: Scale
    scale: Scale
    origin: float | None = None  # drawn as a dashed line
    rows: Sequence[float] = ()  # at each point
    ranges: Sequence[tuple[float, float]] = ()  # on the axis, of each point's rows

    @property
    def extents(self) -> list[tuple[float, float]]:
        """The stretch of the axis that belongs to each point: its range, or else halfway to its neighbours."""
        if self.ranges:
            return list(self.ranges)
        borders = [(left + right) / 2 for left, right in itertools.pairwise(self.positions)]
        return list(zip([self.x_scale.low, *borders], [*borders, self.x_scale.high], strict=True))

    @property
    def densities(self) -> list[float]:
        """The height of each point's bar in the histogram, of which the tallest is 1."""
        least = NARROWEST_BAR * (self.x_scale.high - self.x_scale.low)
        widths = (max(right - left, least) for left, right in self.extents)
        heights = [rows / width for rows, width in zip(self.rows, widths, strict=False)]
        return [height / max(heights) for height in heights]


class GridCell(NamedTuple):
    """One cell of a grid."""

    figure: str
    tone: str = "grey"
    strength: float = 0.0  # of its tint, from 0 to 1
    remark: str = ""


@dataclass(frozen=True, kw_only=True)
class GridChart(Chart):
    """A table of tinted cells, for the values of two columns."""

    row_title: str
    column_title: str
    row_names: Sequence[str]
    column_names: Sequence[str]
    cells: Sequence[Sequence[GridCell]]
