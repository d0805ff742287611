"""The charts of a gap. They hold no figure that rests on under MIN_ROWS rows."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...common.formatting import NumberFormat
from ...display.charts import Bar, BarChart, CurveChart, GroupedBars, Series
from ...display.scales import Scale, amount_scale, number_scale
from ...display.theme import tone_of
from ...encoding.privacy import MIN_ROWS
from ..side_by_side import ValueShares, shares_chart
from .estimates import Interval, may_be_chance

if TYPE_CHECKING:
    from .gap_result import Gap

MAX_PERIOD_TICKS = 4


def split_chart(gap: "Gap") -> BarChart:
    """Return a waterfall from 0 through any volume, the mix with its parts, and the rate, to the whole gap."""
    number_format = gap.number_format

    def bar(name: str, start: float, size: float, interval: Interval, tone: str = "", *, is_part: bool = False) -> Bar:
        low, high = interval
        is_doubtful = may_be_chance(interval) and number_format.number(low) != number_format.number(high)
        tone = "grey" if is_doubtful else tone or tone_of(size)
        return Bar(
            name, start, start + size, number_format.change(size), tone, "", (start + low, start + high), 0, is_part
        )

    steps = gap.steps()
    _, volume, _ = steps.pop(0) if gap.measure == "total" else ("", 0.0, None)
    *parts, (_, remainder, _) = steps
    bars = [bar("Volume", 0, volume, gap.volume_interval)] if gap.measure == "total" else []
    if parts:
        bars.append(bar("Mix: a different make-up", volume, sum(size for _, size, _ in parts), gap.mix_interval))
    start = volume
    for name, size, interval in parts:
        bars.append(bar(name.removeprefix("Mix of "), start, size, interval, is_part=True))
        start += size
    bars.append(bar("Rate: between like and like", start, remainder, gap.remainder_interval))
    bars.append(bar("The whole gap", 0, gap.gap, gap.gap_interval, "size"))
    first, second = gap.groups_in_words
    note = f"Orange raises {gap.title} where {second}, against where {first}. Blue lowers it."
    if not math.isnan(gap.gap_interval[0]):
        note += " Grey may be chance, and a thin line is the likely range."
    return BarChart(
        title=f"What makes up the gap in {gap.title}",
        note=note,
        bars=bars,
        is_chance=number_format.is_chance,
        are_changes=True,
    )


def _line(
    gap: "Gap", title: str, table: pd.DataFrame, names: list[str], positions: list[float], x_scale: Scale
) -> CurveChart:
    values = table["value"].where(table["rows"].eq(0) | (table["rows"] >= MIN_ROWS)).tolist()
    number_format = NumberFormat.for_sizes(gap.number_format.is_chance, *values)
    figures = ["not shown" if math.isnan(value) else number_format.mean(value) for value in values]
    return CurveChart(
        title=title,
        positions=positions,
        joined=len(positions),
        names=names,
        series=[Series(f"{gap.figure_name.capitalize()} of {gap.title}", "size", values, figures)],
        x_scale=x_scale,
        scale=number_scale(
            [0, *values] if min(table["value"].fillna(0)) >= 0 else values, is_chance=number_format.is_chance
        ),
        rows=table["rows"].tolist(),
    )


def periods_chart(gap: "Gap") -> CurveChart:
    """Return a line through the figure of each of many periods."""
    names = list(map(str, gap.periods["period"]))
    shown = range(0, len(names), math.ceil(len(names) / MAX_PERIOD_TICKS))
    x_scale = Scale(-0.5, len(names) - 0.5, [(position, names[position]) for position in shown])
    return _line(gap, f"{gap.title} by {gap.by}", gap.periods, names, list(range(len(names))), x_scale)


def days_chart(gap: "Gap") -> CurveChart | None:
    """Return a line through the figure of each day, or None if too few can be shown. It breaks between two periods.

    A day of a few rows hides its neighbours too, since its figure would otherwise follow from that of its period.
    """
    fewest = gap.days["rows"][gap.days["rows"] > 0].rolling(3, center=True, min_periods=1).min()
    if (fewest >= MIN_ROWS).sum() < 3:
        return None
    days = gap.days.assign(value=gap.days["value"].mask(fewest.reindex(gap.days.index) < MIN_ROWS))
    days = days.set_index(pd.DatetimeIndex(days["day"]))
    after_breaks = days.index[1:][np.diff(days.index) > pd.Timedelta(days=7)]
    days = days.reindex(days.index.union(after_breaks - pd.Timedelta(days=1))).fillna({"rows": 0})
    positions = [day.timestamp() for day in days.index]
    names = [str(day.date()) for day in days.index]
    return _line(gap, f"{gap.title}, day by day", days, names, positions, amount_scale(positions, "date"))


def make_up_charts(gap: "Gap") -> list[GroupedBars]:
    """Return a chart of each group's shares, for each column of `Gap.make_up`."""
    parts = {row.feature: gap.with_interval(row.contribution, (row.low, row.high)) for row in gap.mix.itertuples()}
    charts = []
    for name in dict.fromkeys(gap.make_up["feature"]):
        own = gap.make_up[[feature == name for feature in gap.make_up["feature"]]]
        shares = [ValueShares(*row) for row in own[list(ValueShares._fields)].itertuples(index=False)]
        note = f"This accounts for {parts[name]}." if name in parts else ""
        charts.append(shares_chart(str(name), note, gap.groups_in_words, shares))
    return charts
