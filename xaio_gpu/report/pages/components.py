"""What every page is made of: sections, bars, tables, and the record by which it can be filed."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from ...common.figures import Figures, counted, share_in_words
from ...common.version import __version__
from ..theme import tone_of
from .html import Content, Html, tag

MAX_UNSTACKED = 3  # columns; on a narrow screen, a wider table becomes a list
CAUTIOUS = "A search favours lucky groups, so a figure with “about” is measured on rows that the search did not use."


def lead(*sentences: str, name: str | None = None) -> Html:
    """The answer to a page's question."""
    return tag("p", " ".join(sentences), class_="lead", data_part=name)


def note(*sentences: str) -> Html:
    """Small print: how to read what stands beside it."""
    return tag("p", " ".join(filter(None, sentences)), class_="soft")


def section(name: str, heading: str, *content: Content) -> Html:
    """With a name that stays, whatever the heading says."""
    return tag("section", tag("h2", heading), content, data_part=name)


class Bar(NamedTuple):
    """One line of a chart."""

    name: str
    start: float
    end: float
    figure: str
    tone: str  # one of canvas.TONES
    remark: str = ""
    interval: tuple[float, float] | None = None
    mark: float | None = None


class ChartScale(NamedTuple):
    """From a chart's values to percent of its width."""

    low: float
    span: float

    @classmethod
    def of(cls, lines: Sequence[Bar]) -> "ChartScale":
        """One that holds them all."""
        values = [value for bar in lines for value in (bar.start, bar.end, *(bar.interval or ()), bar.mark)]
        known = [value for value in values if value is not None]
        return cls(min(known, default=0), max(known, default=0) - min(known, default=0) or 1)

    def stretch(self, start: float, end: float) -> tuple[float, float]:
        """Its left end, and its width."""
        return round(100 * (min(start, end) - self.low) / self.span, 1), round(100 * abs(end - start) / self.span, 1)

    def box(self, kind: str, start: float, end: float) -> Html:
        """Drawn within a track."""
        return tag("i", class_=kind, style="left:{}%;width:{}%".format(*self.stretch(start, end)))


def bars(lines: Sequence[Bar]) -> Html:
    """A chart. Its figures are text, so it reads without its colours."""
    scale = ChartScale.of(lines)

    def line(bar: Bar) -> Html:
        boxes = [scale.box(f"bar {bar.tone}", bar.start, bar.end)]
        boxes += [scale.box("range", *bar.interval)] if bar.interval else []
        boxes += [] if bar.mark is None else [scale.box("mark", bar.mark, bar.mark)]
        return tag(
            "li",
            tag("span", bar.name, class_="name"),
            tag("span", boxes, class_="track", aria_hidden="true"),
            tag("span", bar.figure, class_="figure"),
            tag("span", bar.remark, class_="remark") if bar.remark else None,
        )

    return tag("ul", map(line, lines), class_="chart")


def segment_bars(table: pd.DataFrame, figures: Figures, legend: str, all_rows: int | None = None) -> list[Html]:
    """From the overall figure to each segment's. Without `all_rows` they are a gap's, whose figures are changes."""
    spelled = figures.mean if all_rows else figures.change
    lines = []
    for line in table.itertuples():
        remark = counted(line.rows, "row") + (f" ({share_in_words(line.rows / all_rows)})" if all_rows else "")
        if line.is_cautious and all_rows:
            remark += f", which have {spelled(line.plain_mean)} in this table"
        remark += f". Likely range: {figures.range(line.low, line.high, of_changes=not all_rows)}."
        figure = ("about " if line.is_cautious else "") + spelled(line.mean)
        tone = tone_of(line.mean - line.overall)
        lines.append(
            Bar(line.where, line.overall, line.mean, figure, tone, remark, (line.low, line.high), line.overall)
        )
    return [note(legend, CAUTIOUS * bool(table["is_cautious"].any())), bars(lines)]


def table(heads: Sequence[str], lines: Iterable[Sequence[str]], *, stacks: bool | None = None) -> Html:
    """The first cell names its line. It is never cut: on a narrow screen the other cells go below, and may stack."""
    stacks = len(heads) > MAX_UNSTACKED if stacks is None else stacks

    def line(cells: Sequence[str]) -> Html:
        others = (tag("td", cell, data_head=head) for head, cell in zip(heads[1:], cells[1:], strict=True))
        return tag("tr", tag("th", cells[0], scope="row"), others)

    head = tag("thead", tag("tr", (tag("th", text, scope="col") for text in heads)))
    return tag("table", head, tag("tbody", map(line, lines)), class_="stacks" if stacks else "")


def terms(pairs: Iterable[tuple[str, str]]) -> Html:
    """Names, each with a text."""
    return tag("dl", (tag("div", tag("dt", name), tag("dd", text)) for name, text in pairs))


def record(facts: Mapping[str, str | None], *method: Content) -> Html:
    """Which data, fit and version a page came from."""
    today = datetime.datetime.now(datetime.UTC).date()
    known = [(name, text) for name, text in facts.items() if text]
    made = [("Made on", f"{today} (UTC)"), ("Made by", f"xaio_gpu {__version__}")]
    return section("record", "Where does this page come from?", terms([*known, *made]), method)
