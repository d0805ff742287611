"""The charts of drift."""

import math
from typing import TYPE_CHECKING

import pandas as pd

from ...common.formatting import NumberFormat, count_in_words
from ...display.charts import TOTAL, Bar, BarChart, Chart, CurveChart, GroupedBars, Series
from ...display.scales import Scale, number_scale
from ...display.theme import tone_of
from ..side_by_side import shares_chart
from .column_shift import STABLE_PSI

if TYPE_CHECKING:
    from .drift_result import Drift

MAX_MOVERS = 6  # columns with a step of their own
MAX_SCORED = 24
MAX_GROUP_TICKS = 4


def _waterfall(drift: "Drift", number_format: NumberFormat) -> BarChart:
    before, after = drift.totals.loc[0, ["expected_before", "expected_after"]]
    movers = drift.iloc[drift["worth_shift"].abs().to_numpy().argsort(kind="stable")[::-1]]
    movers = movers[movers["worth_shift"] != 0]
    count = min(int((movers["worth_shift"].map(number_format.rounded) != 0).sum()), MAX_MOVERS)
    names, shifts = list(map(str, movers["feature"][:count])), movers["worth_shift"][:count].tolist()
    if len(movers) > count:
        names.append(count_in_words(len(movers) - count, "other column"))
        shifts.append(movers["worth_shift"][count:].sum())
    reached = number_format.rounded(before)
    bars = [Bar("Before", reached, reached, number_format.mean(before), TOTAL)]
    for name, step in zip(names, number_format.round_to_add_up(before, shifts, after), strict=True):
        bars.append(Bar(name, reached, reached + step, number_format.change(step), tone_of(step), is_part=True))
        reached += step
    bars.append(Bar("In the new rows", reached, reached, number_format.mean(after), TOTAL))
    note = "How far the change in each column moves it. Orange raises it, and blue lowers it."
    return BarChart(
        title=f"What moved {drift.context.subject}", note=note, bars=bars, is_chance=number_format.is_chance
    )


def outcome_chart(drift: "Drift") -> Chart:
    """Return the chart of the expected target: a waterfall of the columns, a line of periods, or bars of groups."""
    context, totals = drift.context, drift.totals
    number_format = context.number_format
    if "group" not in totals:
        return _waterfall(drift, number_format)
    names = ["missing" if name is None else str(name) for name in totals["group"]]
    before, after = totals["expected_before"][0], totals["expected_after"].tolist()
    title = f"{context.subject[0].upper()}{context.subject[1:]}, by {context.by}"
    if not context.are_periods or len(names) < 3:
        bars = [
            Bar(
                name,
                before,
                value,
                number_format.mean(value),
                tone_of(value - before) if moved else "grey",
                mark=before,
            )
            for name, value, moved in zip(names, after, totals["outcome_moved"], strict=True)
        ]
        note = f"Against {number_format.mean(before)} before. Grey is much the same, or may be chance."
        return BarChart(title=title, note=note, bars=bars, is_chance=number_format.is_chance)
    shown = range(0, len(names), math.ceil(len(names) / MAX_GROUP_TICKS))
    return CurveChart(
        title=title,
        note=f"The dashed line is {number_format.mean(before)}, as it was before.",
        positions=range(len(names)),
        joined=len(names) - (totals["group"].iloc[-1] is None),
        names=names,
        series=[Series("Expected", "size", after, list(map(number_format.mean, after)))],
        x_scale=Scale(-0.5, len(names) - 0.5, [(position, names[position]) for position in shown]),
        scale=number_scale([before, *after], is_chance=number_format.is_chance, min_span=context.usual_distance),
        origin=before,
        rows=totals["rows"].tolist(),
    )


def before_and_after_charts(drift: "Drift", rows: pd.DataFrame) -> list[GroupedBars]:
    """Return a chart of the shares before and after, for each of some rows of the table."""
    charts = []
    for row in rows.to_dict("records"):
        column = drift.context.columns[row.get("group"), row["feature"]]
        new_rows = "New rows" if "group" not in row else f"{drift.context.by} is {row['group']}"
        charts.append(shares_chart(str(row["feature"]), column.in_words(), ["Before", new_rows], column.shift.shares()))
    return charts


def scores_chart(table: pd.DataFrame) -> BarChart:
    """Return a bar for the population stability index of the first columns or, by group, of the worst."""
    by = getattr(getattr(table, "context", None), "by", None)  # That column has shifted in every group, by design.
    table = table[table["psi"].notna() & table["feature"].map(lambda name: name != by).astype(bool)]
    names = table["feature"].map(str)
    if "group" in table:
        table = table.sort_values(["drifted", "psi"], ascending=False, kind="stable")
        names = table["group"].map(str) + ": " + table["feature"].map(str)
    bars = [
        Bar(name, 0, psi, f"{psi:.2f}{', drifted' * drifted}", "alert" if drifted else "grey", mark=STABLE_PSI)
        for name, psi, drifted in zip(names[:MAX_SCORED], table["psi"], table["drifted"].tolist(), strict=False)
    ]
    note = (
        "The population stability index is 0 if a column's values are spread just as before, and grows as they shift. "
        f"Up to the mark, at {STABLE_PSI}, lenders call a column stable."
    )
    if len(table) > MAX_SCORED:
        note += f" Not shown: {len(table) - MAX_SCORED:,} more."
    return BarChart(
        title="What has drifted" if table["drifted"].any() else "No column has drifted", note=note, bars=bars
    )
