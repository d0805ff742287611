"""The parts that all pages are made of: paragraphs, sections, bar charts, tables, and the page's provenance."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from ...common.formatting import NumberFormat, count_in_words, share_in_words
from ...common.version import __version__
from ..theme import tone_of
from .html import Content, Html, tag

Facts = Mapping[str, str | None]
"""What a page was made from, such as {"Data": "loans.csv"}."""

MAX_UNSTACKED_COLUMNS = 3  # On a narrow screen, a wider table becomes a list.
CAUTIOUS_NOTE = (
    "A search favours lucky groups, so a figure with “about” is measured on rows that the search did not use."
)


def lead(*sentences: str, name: str | None = None) -> Html:
    """Return a prominent paragraph that answers the page's question. `name` identifies it, as for `section`."""
    return tag("p", " ".join(sentences), class_="lead", data_part=name)


def note(*sentences: str) -> Html:
    """Return a paragraph of small print, which says how to read what stands beside it."""
    return tag("p", " ".join(filter(None, sentences)), class_="soft")


def section(name: str, heading: str, *content: Content) -> Html:
    """Return a section. `name` goes in `data-part`, by which programs can find it whatever the heading says."""
    return tag("section", tag("h2", heading), content, data_part=name)


class Bar(NamedTuple):
    """One row of a bar chart. Its numbers are in the chart's own units."""

    name: str
    start: float
    end: float
    figure: str  # the text to the right of the bar
    tone: str  # a key of `theme.TONES`, or "total" for a waterfall's totals
    remark: str = ""  # the text below the bar
    interval: tuple[float, float] | None = None  # drawn as a thin line across the bar
    mark: float | None = None  # drawn as an upright line


class ChartScale(NamedTuple):
    """The mapping from a chart's values to percentages of its width."""

    low: float
    span: float

    @classmethod
    def of(cls, bars: Sequence[Bar]) -> "ChartScale":
        """Return the scale that just holds these bars, with their intervals and marks."""
        values = [value for bar in bars for value in (bar.start, bar.end, *(bar.interval or ()), bar.mark)]
        known = [value for value in values if value is not None]
        return cls(min(known, default=0), max(known, default=0) - min(known, default=0) or 1)

    def left_and_width(self, start: float, end: float) -> tuple[float, float]:
        """Return the left end and the width of the range between two values, in percent."""
        return round(100 * (min(start, end) - self.low) / self.span, 1), round(100 * abs(end - start) / self.span, 1)

    def box(self, kind: str, start: float, end: float) -> Html:
        """Return a box from `start` to `end`, to go in a bar's track. `kind` is its CSS class."""
        return tag("i", class_=kind, style="left:{}%;width:{}%".format(*self.left_and_width(start, end)))


def bar_chart(bars: Sequence[Bar]) -> Html:
    """Return a bar chart. Its figures are text, so it can be read without its colours."""
    scale = ChartScale.of(bars)

    def item(bar: Bar) -> Html:
        boxes = [scale.box(f"bar {bar.tone}", bar.start, bar.end)]
        if bar.interval:
            boxes.append(scale.box("range", *bar.interval))
        if bar.mark is not None:
            boxes.append(scale.box("mark", bar.mark, bar.mark))
        return tag(
            "li",
            tag("span", bar.name, class_="name"),
            tag("span", boxes, class_="track", aria_hidden="true"),
            tag("span", bar.figure, class_="figure"),
            tag("span", bar.remark, class_="remark") if bar.remark else None,
        )

    return tag("ul", map(item, bars), class_="chart")


def segment_bars(
    table: pd.DataFrame, number_format: NumberFormat, legend: str, all_rows: int | None = None
) -> list[Html]:
    """Return a legend, and a chart with a bar from the overall figure to each segment's.

    `all_rows` is the number of fitted rows. Without it, the segments are a gap's, and their figures are differences.
    """
    format_mean = number_format.mean if all_rows else number_format.change
    bars = []
    for segment in table.itertuples():
        remark = count_in_words(segment.rows, "row")
        if all_rows:
            remark += f" ({share_in_words(segment.rows / all_rows)})"
            if segment.is_cautious:
                remark += f", which have {format_mean(segment.plain_mean)} in this table"
        interval = segment.low, segment.high
        remark += f". Likely range: {number_format.range(*interval, are_changes=not all_rows)}."
        figure = ("about " if segment.is_cautious else "") + format_mean(segment.mean)
        tone = tone_of(segment.mean - segment.overall)
        bars.append(Bar(segment.where, segment.overall, segment.mean, figure, tone, remark, interval, segment.overall))
    notes = [legend]
    if table["is_cautious"].any():
        notes.append(CAUTIOUS_NOTE)
    return [note(*notes), bar_chart(bars)]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, stacks: bool | None = None) -> Html:
    """Return a table in which the first cell of each row names that row.

    The table is never cut off. On a narrow screen, the other cells go below the first: one under another if it
    `stacks`, which by default a wide table does, and otherwise side by side.
    """
    stacks = len(headings) > MAX_UNSTACKED_COLUMNS if stacks is None else stacks

    def table_row(cells: Sequence[str]) -> Html:
        others = (tag("td", cell, data_head=head) for head, cell in zip(headings[1:], cells[1:], strict=True))
        return tag("tr", tag("th", cells[0], scope="row"), others)

    head = tag("thead", tag("tr", (tag("th", text, scope="col") for text in headings)))
    return tag("table", head, tag("tbody", map(table_row, rows)), class_="stacks" if stacks else "")


def definitions(pairs: Iterable[tuple[str, str]]) -> Html:
    """Return a definition list, from pairs of a name and its text."""
    return tag("dl", (tag("div", tag("dt", name), tag("dd", text)) for name, text in pairs))


def provenance(facts: Facts, *method: Content) -> Html:
    """Return a page's last section: the `facts` that are not empty, the date and version, and notes on the method."""
    today = datetime.datetime.now(datetime.UTC).date()
    known = [(name, text) for name, text in facts.items() if text]
    made = [("Made on", f"{today} (UTC)"), ("Made by", f"xaio_gpu {__version__}")]
    return section("record", "Where does this page come from?", definitions([*known, *made]), method)
