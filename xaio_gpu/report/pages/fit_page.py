"""The report of a fit: what drives the target, for a reader who has never heard of Shapley values."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...analyses.segments.segment_table import USUAL_ROWS, find_segments
from ...common.figures import counted, share_in_words
from ...common.forking import cached_property
from ...encoding.privacy import FEWEST_ROWS
from ...explanation.explanation import Explanation
from ...models.comparison import Comparison
from ..column_answers import answers
from ..findings import Driver, Findings
from ..theme import tone_of
from . import components, html
from .components import Bar
from .html import Content, Html, tag
from .row_section import ShownRows

MOST_CLASSES = 20  # to choose from
MOST_SEGMENTS = 5
MOST_CONDITIONS = 3
SEARCH_EFFORT = 0.1  # for all classes together
MOST_TOGETHER = 20  # columns, that share one answer's line
CAUTION = (
    "This is association, not cause. A column can get the credit of one that it goes with, and one that is only known "
    "after the outcome will seem to drive it."
)
METHOD = (
    "A column's push on a row is that column's share of how far the row's expected outcome lies from the average. "
    "The shares are based on Shapley values, which treat every order of the columns alike. What is expected is learnt "
    "from the table alone. A likely range is a 95% interval."
)


def _study_section(study: Comparison) -> Html:
    heading = "Which columns does a model rely on?"
    if not study.better_than_chance:
        return components.section("study", heading, components.lead(study.verdict))
    ranks = study.ranks
    return components.section(
        "study",
        heading,
        components.lead(study.verdict),
        components.table(["Column", *ranks.columns[1:]], ranks.astype(str).to_numpy().tolist(), stacks=False),
        components.terms(study.methods.items()),
        tag("h3", "Where do the methods disagree?"),
        tag("ul", (tag("li", sentence) for sentence in study.disagreements)),
        tag("h2", "What does the data alone say?"),
    )


@dataclass(frozen=True)
class FitPage:
    """Of one fit."""

    story: Findings
    shown: Explanation
    are_new: bool  # those rows
    source: str | None
    study: Comparison | None

    @cached_property
    def _places(self) -> list[int]:
        """The classes that a reader may choose. The lack of a "yes" would only mirror it."""
        form = self.story.form
        if form.is_yes_or_no:
            return [form.place(None)]
        commonest = np.argsort(-self.story.fit.history.base_values, kind="stable")[:MOST_CLASSES]
        return sorted(set(commonest.tolist()) - set(self.story.rare_classes))

    @property
    def _usual(self) -> int:
        """The "yes" of two, or the commonest of more."""
        history = self.story.fit.history
        return int(history.base_values.argmax()) if len(history.target.names) > 2 else history.target.place(None)

    def _switch(self) -> Html | None:
        form = self.story.form
        if len(self._places) < 2:
            return None
        options = (
            tag("option", form.title(place), value=str(place), selected=place == self._usual) for place in self._places
        )
        choice = tag("label", "Show what drives ", tag("select", options, id="class", autocomplete="off"))
        limit = f" These are the {len(self._places)} commonest of {len(form.names):,} classes."
        return tag("p", choice, limit * (len(form.names) > len(self._places)), class_="switch")

    def _ranking(self, drivers: list[Driver], place: int) -> Html:
        story = self.story
        lines = [
            Bar(str(one.name), 0, one.size, story.figures.change(one.size, ""), "size", story.direction(one, place))
            for one in drivers
        ]
        unit = ", in percentage points" if story.figures.is_chance else ""
        rare = f"Values that under {FEWEST_ROWS} rows have are not named." if story.hides_rare_values else ""
        return components.section(
            "ranking",
            f"What moves {story.form.title(place)}, and which way?",
            components.note(f"A bar is how far the column moves a row on average, up or down{unit}.", rare),
            components.bars(lines),
            components.note(CAUTION),
        )

    def _segments(self, place: int) -> Html:
        story = self.story
        fit = story.fit
        heading = f"Where does {story.form.title(place)} stand out?"
        if fit.population is None:
            return components.section("segments", heading, tag("p", "A saved fit holds no outcomes, so it cannot say."))
        effort = SEARCH_EFFORT / story.form.solved
        table = find_segments(fit, story.form.names[place], "both", MOST_CONDITIONS, USUAL_ROWS, MOST_SEGMENTS, effort)
        table = table[table["conditions"].map(set(story.doubtful_for(place)).isdisjoint).astype(bool)]
        if table.empty:
            return components.section("segments", heading, tag("p", "No group of rows stands out by more than chance."))
        subject = "rate" if story.figures.is_chance else "average"
        overall = story.figures.mean(table["overall"].iloc[0])
        legend = (
            f"Each group's {subject}, against {overall} {story.form.overall}. The clearest come first, and may overlap."
        )
        return components.section(
            "segments", heading, components.segment_bars(table, story.figures, legend, fit.history.rows)
        )

    def _strip(self, driver: Driver, place: int, strongest: float) -> Html:
        """Amounts are in their order, and labels from the most up to the most down."""
        levels = driver.levels
        pushes = levels.means[place]
        order = [*range(levels.ordered), *levels.ordered + np.argsort(-pushes[levels.ordered :], kind="stable")]
        cells = (
            tag(
                "li",
                tag("b", levels.words[level]),
                tag("span", self.story.figures.number(pushes[level], "+")),
                tag("span", f"{share_in_words(levels.rows[level] / levels.rows.sum())} of rows"),
                class_=f"cell {tone_of(pushes[level])}",
                style=f"--strength:{60 * (abs(pushes[level]) / strongest) ** 0.7:.0f}%",
            )
            for level in order
        )
        return tag("div", tag("h3", str(driver.name)), tag("ul", cells, class_="strip"), class_="feature")

    def _heatmap(self, drivers: list[Driver], place: int) -> Html:
        strongest = max(np.abs(driver.levels.means[place]).max() for driver in drivers) or 1
        unit = ", in percentage points" if self.story.figures.is_chance else ""
        return components.section(
            "heatmap",
            f"How does each value move {self.story.form.title(place)}?",
            components.note(f"Each value's average push{unit}. Orange pushes up, and blue pushes down."),
            (self._strip(driver, place, strongest) for driver in drivers),
        )

    def _of_class(self, place: int) -> Html:
        story = self.story
        drivers = story.drivers(place)
        content = [components.lead(story.overall(place), story.leaders(drivers), name="finding")]
        if drivers:
            content += [
                components.lead(
                    story.fidelity(),
                    *story.of_the_families(),
                    *story.of_the_doubtful(story.doubtful_for(place)),
                    name="fidelity",
                ),
                self._ranking(drivers, place),
                self._segments(place),
                self._heatmap(drivers, place),
            ]
        return tag("div", content, data_class=str(place), hidden=place != self._usual)

    def _answers(self) -> Iterator[Content]:
        """Columns with one answer share a line."""
        for kind, of_kind in itertools.groupby(answers(self.story), lambda answer: answer.kind):
            columns_of: dict[str, list[str]] = {}
            for answer in of_kind:
                columns_of.setdefault(answer.why, []).append(str(answer.column))
            lines = [
                (", ".join(columns[first : first + MOST_TOGETHER]), why)
                for why, columns in columns_of.items()
                for first in range(0, len(columns), MOST_TOGETHER)
            ]
            yield tag("div", tag("h3", kind), components.terms(lines), class_="answers")

    def _record(self) -> Html:
        fit = self.story.fit
        history = fit.history
        rows = history.rows
        summed = int(fit.overall.summary.frequency[0].sum())
        facts = {
            "Data": self.source,
            "Fitted table": f"{counted(rows, 'row')} and {counted(len(fit.preparation), 'column')}",
            "Averages over": f"a sample of {counted(summed, 'row')}" if summed < rows else None,
            "Weighted by": None if history.weight_name is None else str(history.weight_name),
            "Fit": history.origin.fit_id,
            "Engine": f"{fit.settings.engine}, on the {fit.backend} back end",
        }
        hides_range = self.story.hides_targets and history.target.kind == "numeric"
        detailed = ["feature", "count", "weight", *([] if hides_range or self.story.rare_classes else ["target"])]
        read = [
            (str(line.column), line.detail if line.role != "feature" else f"{line.action}: {line.detail}")
            for line in fit.preparation
            if line.role in detailed and line.detail
        ]
        how = [tag("h3", "How columns were read"), components.terms(read)] if read else None
        notes = components.note(*self.study.notes) if self.study else None
        return components.record(facts, how, components.note(METHOD), notes)

    def write(self, path: Path) -> None:
        """In one step."""
        story = self.story
        rows = ShownRows(story, self.shown if story.has_findings else self.shown[:0], self._places, self.are_new)
        body: list[Content] = [
            components.lead(story.nothing_found(), "No single row is explained either.", name="finding")
        ]
        if story.has_findings:
            body = [self._switch(), map(self._of_class, self._places)]
        warning = "This page holds real rows, with their ids and any outcomes. Share it as you would the data."
        data = {"usual": str(self._usual), "classes": list(map(str, self._places)), **rows.data()}
        html.write(
            path,
            f"What drives {story.form.title(None)}?",
            tag("p", warning, class_="warning") if len(rows.rows) and not story.is_anonymous else None,
            _study_section(self.study) if self.study else None,
            body,
            components.section("answers", "What about each column?", self._answers()),
            rows.section(),
            self._record(),
            html.as_data("data", data),
            script="report.js",
        )
