"""The chart of some segments, those of a fit or those of a gap."""

import pandas as pd

from ...common.formatting import NumberFormat, count_in_words
from ...display.charts import Bar, BarChart
from ...display.theme import tone_of

CAUTIOUS_NOTE = (
    "A search favours lucky groups, so a figure with “about” is measured on rows that the search did not use."
)


def clearest_and_extremes(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return so many of the segments, in their order: the highest, the lowest, and the clearest of the others."""
    extremes = [table["mean"].idxmax(), table["mean"].idxmin()] if len(table) else []
    return table.loc[sorted(list(dict.fromkeys([*extremes, *table.index]))[:count])]


def for_other_class(table: pd.DataFrame, title: str) -> pd.DataFrame:
    """Return what the chart needs of some segments, for the other of two classes, which has this title."""
    rates = {name: 1 - table[name] for name in ("mean", "plain_mean", "overall")}
    return table.assign(**rates, low=1 - table["high"], high=1 - table["low"], title=title)


def segment_chart(table: pd.DataFrame, mean_qualifier: str = "overall") -> BarChart:
    """Return a chart with a bar from the overall figure to each segment's. The table must have some rows."""
    is_gap = "contribution" in table
    number_format = NumberFormat.for_sizes(table["units"].iloc[0] == "probability", *table["mean"])
    in_words = number_format.change if is_gap else number_format.mean
    has_one_class = table["target"].nunique() == 1
    bars = []
    for segment in table.itertuples():
        remark = count_in_words(segment.rows, "row")
        if segment.is_cautious and not is_gap:
            remark += f", which have {in_words(segment.plain_mean)} in this table"
        interval = segment.low, segment.high
        bars.append(
            Bar(
                name=segment.where if has_one_class else f"{segment.title}: {segment.where}",
                start=segment.overall,
                end=segment.mean,
                figure="about " * segment.is_cautious + in_words(segment.mean),
                tone=tone_of(segment.mean - segment.overall),
                remark=f"{remark}. Likely range: {number_format.range(*interval, are_changes=is_gap)}.",
                interval=interval,
                mark=segment.overall,
            )
        )
    subject = table["title"].iloc[0] if has_one_class else "each class"
    figure = "gap between like and like" if is_gap else "rate" if number_format.is_chance else "average"
    overall = f"{in_words(table['overall'].iloc[0])} {mean_qualifier}" if has_one_class else "that of all rows"
    notes = [f"Each group's {figure}, against {overall}. The clearest come first, and may overlap."]
    return BarChart(
        title=f"Where the gap in {subject} sits" if is_gap else f"Where {subject} stands out",
        note=" ".join(notes + [CAUTIOUS_NOTE] * int(table["is_cautious"].any())),
        bars=bars,
        is_chance=number_format.is_chance,
        are_changes=is_gap,
    )
