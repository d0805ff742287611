"""The parts that all pages are made of: an opening, a list of contents, sections, tables, and the provenance."""

import datetime
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..common.version import __version__
from .charts import Chart
from .html import Content, Html, flattened, tag
from .html_charts import figure

Facts = Mapping[str, str | None]
"""What a page was made from, such as {"Data": "loans.csv"}."""

MAX_LARGE_FIGURE = 13  # characters; a longer key figure is set smaller
MAX_OPEN_CARDS = 8  # Further charts of one section are folded away.
LIKELY_RANGE = "A likely range is a 95% interval, and is drawn as a thin line."
_MAY_FILL_PAGES = ('<div class="answers"', "<details", "<dl", "<table", "<ul")


def lead(*sentences: str, name: str | None = None) -> Html:
    """Return a prominent paragraph that answers the page's question. `name` identifies it, as for a `Section`."""
    return tag("p", " ".join(sentences), class_="lead", data_part=name)


def note(*sentences: str) -> Html:
    """Return a paragraph of small print, which says how to read what stands beside it."""
    return tag("p", " ".join(filter(None, sentences)), class_="soft")


def paragraphs(texts: Iterable[str]) -> list[Html]:
    return [tag("p", text) for text in texts]


def key_figures(figures: Iterable[tuple[str, str]]) -> Html:
    """Return a row of large figures, from pairs of a figure and the words that say what it is."""

    def item(text: str, meaning: str) -> Html:
        longest_word = min(max(map(len, text.split()), default=1), MAX_LARGE_FIGURE)  # It is shrunk to fit on a line.
        large = tag("b", text, style=f"--letters:{longest_word}")
        return tag("li", large, tag("span", meaning), class_="long" * (len(text) > MAX_LARGE_FIGURE))

    items = itertools.starmap(item, figures)
    return tag("ul", items, class_="figures", data_part="figures")


def cards(charts: Sequence[Chart], others: str, shown: int = MAX_OPEN_CARDS) -> Content:
    """Return charts in rows of two. Those after the first `shown` are folded away under the words `others`."""

    def rows(some: Sequence[Chart]) -> list[Html]:
        return [tag("div", map(figure, some[first : first + 2]), class_="cards") for first in range(0, len(some), 2)]

    folded = tag("details", tag("summary", f"{others} ({len(charts) - shown:,})"), rows(charts[shown:]))
    return rows(charts[:shown]), folded if len(charts) > shown else None


class Section(NamedTuple):
    """A part of a page. `name` goes in `data-part`, by which programs can find it whatever the heading says."""

    name: str
    heading: str
    content: Content
    key: str = ""  # tells it from other sections of that name

    @property
    def anchor(self) -> str:
        return f"on-{self.name}{self.key}"

    def html(self) -> Html:
        """Return the section. In print, its heading and its small print stay with whatever comes next."""
        parts = flattened(self.content)
        first = next((position for position, part in enumerate(parts) if not part.startswith('<p class="soft"')), 0)
        first += bool(parts) and not parts[first].startswith(_MAY_FILL_PAGES)
        start = tag("div", tag("h2", self.heading), parts[:first], class_="together")
        return tag("section", start, parts[first:], id=self.anchor, data_part=self.name)


def contents(sections: Iterable[Section]) -> Html:
    """Return the list of contents."""
    links = (tag("li", tag("a", section.heading, href=f"#{section.anchor}")) for section in sections)
    return tag("nav", tag("b", "On this page"), tag("ol", links), aria_label="Contents")


def body(opening: Content, sections: Sequence[Section]) -> Content:
    """Return the whole of a page that has one opening."""
    return opening, contents(sections), map(Section.html, sections)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    """Return a table in which the first cell of each row names that row. On a narrow screen it becomes a list."""

    def table_row(cells: Sequence[str]) -> Html:
        others = (tag("td", cell, data_head=head) for head, cell in zip(headings[1:], cells[1:], strict=True))
        return tag("tr", tag("th", cells[0], scope="row"), others)

    head = tag("thead", tag("tr", (tag("th", text, scope="col") for text in headings)))
    return tag("table", head, tag("tbody", map(table_row, rows)), class_="plain")


def definitions(pairs: Iterable[tuple[str, str]]) -> Html:
    """Return a definition list, from pairs of a name and its text."""
    return tag("dl", (tag("div", tag("dt", name), tag("dd", text)) for name, text in pairs))


def provenance(facts: Facts, *method: Content) -> Section:
    """Return a page's last section: the `facts` that are not empty, the date and version, and notes on the method."""
    today = datetime.datetime.now(datetime.UTC).date()
    known = [(name, text) for name, text in facts.items() if text]
    made = [("Made on", f"{today} (UTC)"), ("Made by", f"xaio_gpu {__version__}")]
    return Section("record", "Where does this page come from?", [definitions([*known, *made]), method])
