"""The page of a gap, which holds no figure that rests on under MIN_ROWS rows, and its opening for a notebook."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.formatting import count_in_words, list_in_words
from ...display import components, html
from ...display.components import Facts, Section
from ...display.html import Content, tag
from ...display.html_charts import figure
from ...encoding.privacy import MIN_ROWS
from ..segments.segment_chart import segment_chart
from . import gap_charts

if TYPE_CHECKING:
    from .gap_result import Gap

METHOD = (
    "The mix is the part of the gap that comes from the groups having different kinds of rows. It is shared among the "
    "columns by their Shapley values. The rate is what is left: the gap between rows that are alike in those columns. "
    "A total also changes with its volume. This is association, not cause."
)


def page_title(gap: "Gap") -> str:
    return f"Why does {gap.title} differ by {gap.by}?"


def gap_opening(gap: "Gap") -> Content:
    """Return the key figures, the finding and one chart: the line of many periods, or else the split."""
    figures = [
        (gap.mean_format.mean(value), f"{gap.figure_name} where {group}")
        for group, value in zip(gap.groups_in_words, gap.groups[gap.measure], strict=True)
    ]
    figures.append((gap.number_format.change(gap.gap), "the gap"))
    if not gap.target.is_constant:
        figures.append((gap.number_format.change(gap.remainder), "of it is left between like and like"))
    chart = (
        figure(gap_charts.periods_chart(gap)) if len(gap.periods) else figure(gap_charts.split_chart(gap), name="split")
    )
    return components.key_figures(figures), components.lead(gap.sentences[0], name="finding"), chart


def _steps_table(gap: "Gap") -> Content:
    parts = {"gap": "Step", "volume": "Volume", "mix": "Mix", "remainder": "Rate"}
    if gap.measure != "total":
        del parts["volume"]
    periods = gap.periods.assign(is_shown=gap.periods["rows"].rolling(2, min_periods=1).min() >= MIN_ROWS)
    rows = (
        [
            str(period["period"]),
            f"{period['rows']:,}",
            gap.mean_format.mean(period["value"]) if period["rows"] >= MIN_ROWS else "not shown",
            *(
                gap.number_format.change(period[name]) if period["is_shown"] and period["step"] else ""
                for name in parts
            ),
        ]
        for period in periods.to_dict("records")
    )
    return components.table(["Period", "Rows", gap.figure_name.capitalize(), *parts.values()], rows)


def _groups_content(gap: "Gap") -> Content:
    """Return the two groups' sizes, and the values that only one of them has."""
    counts = gap.groups[["rows", "unmatched_rows", "rows_without_target"]].map("{:,}".format).to_numpy().tolist()
    rows = [[name, *own] for name, own in zip(gap.groups_in_words, counts, strict=True)]
    values = [
        f"{value.feature} is {value.value} ({count_in_words(value.rows, 'row')})"
        for value in gap.unmatched[gap.unmatched["rows"] >= MIN_ROWS].itertuples()
    ]
    return (
        components.table(["Group", "Rows", "With no counterpart", "With no outcome, left out"], rows),
        tag("p", f"Values with no counterpart in the other group: {list_in_words(values)}.") if values else None,
    )


def _sections(gap: "Gap") -> Iterator[Section]:
    findings = tag("ul", (tag("li", passage) for passage in gap.sentences[1:]))
    if len(gap.periods):
        yield Section("steps", "What makes up each step?", _steps_table(gap))
        split = figure(gap_charts.split_chart(gap), with_title=False)
        yield Section("split", "What makes up the gap from the first to the last?", split)
    yield Section("findings", "What lies behind it?", findings)
    if by_day := gap_charts.days_chart(gap):
        yield Section("days", "How did it move from day to day?", figure(by_day, with_title=False))
    if charts := gap_charts.make_up_charts(gap):
        content = (
            components.note("The share of each group's rows that has each value."),
            components.cards(charts, "More columns"),
        )
        yield Section("make-up", "How do the groups differ in make-up?", content)
    segments: Content = tag("p", "Between like and like, no group of rows differs from the others by more than chance.")
    if len(gap.segments):
        segments = figure(segment_chart(gap.segments), with_title=False)
    if not gap.target.is_constant:
        yield Section("segments", "Where does the rest sit?", segments)
    yield Section("groups", "Which rows were compared?", _groups_content(gap))


def write_gap(path: Path, gap: "Gap", facts: Facts) -> None:
    """Write the page of a gap. Raise ValueError if a group is so small that its mean would reveal its outcomes."""
    for name, rows in zip(gap.groups_in_words, gap.groups["rows"], strict=True):
        if rows < MIN_ROWS:
            raise ValueError(
                f"{name} in just {rows} rows, whose outcomes a report would give away. Compare larger groups."
            )
    sections = [*_sections(gap), components.provenance(facts, components.note(METHOD, components.LIKELY_RANGE))]
    html.write_page(path, page_title(gap), components.body(gap_opening(gap), sections))
