"""The report of a fit: what drives the target, for a reader who has never heard of Shapley values."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...analyses.segments.segment_table import USUAL_ROWS, find_segments
from ...common.figures import counted, share_in_words
from ...common.forking import cached_property
from ...encoding.privacy import MIN_ROWS
from ...explanation.explanation import Explanation
from ...models.comparison import Comparison
from ..column_answers import answers
from ..findings import Driver, Findings
from ..theme import tone_of
from . import components, html
from .components import Bar
from .html import Content, Html, tag
from .row_section import ShownRows

MAX_CLASSES = 20  # to choose from
MAX_SEGMENTS = 5
MAX_CONDITIONS = 3
SEARCH_EFFORT = 0.1  # for all classes together
MAX_TOGETHER = 20  # columns, that share one answer's line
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

    findings: Findings
    shown: Explanation
    are_new: bool  # those rows
    source: str | None
    study: Comparison | None

    @cached_property
    def _positions(self) -> list[int]:
        """The classes that a reader may choose. The lack of a "yes" would only mirror it."""
        form = self.findings.form
        if form.is_yes_or_no:
            return [form.position(None)]
        commonest = np.argsort(-self.findings.fit.engine.base_values, kind="stable")[:MAX_CLASSES]
        return sorted(set(commonest.tolist()) - set(self.findings.rare_classes))

    @property
    def _usual(self) -> int:
        """The "yes" of two, or the commonest of more."""
        engine = self.findings.fit.engine
        return int(engine.base_values.argmax()) if len(engine.target.names) > 2 else engine.target.position(None)

    def _switch(self) -> Html | None:
        form = self.findings.form
        if len(self._positions) < 2:
            return None
        options = (
            tag("option", form.title(position), value=str(position), selected=position == self._usual)
            for position in self._positions
        )
        choice = tag("label", "Show what drives ", tag("select", options, id="class", autocomplete="off"))
        limit = f" These are the {len(self._positions)} commonest of {len(form.names):,} classes."
        return tag("p", choice, limit * (len(form.names) > len(self._positions)), class_="switch")

    def _ranking(self, drivers: list[Driver], position: int) -> Html:
        findings = self.findings
        lines = [
            Bar(
                str(one.name),
                0,
                one.size,
                findings.figures.change(one.size, ""),
                "size",
                findings.direction(one, position),
            )
            for one in drivers
        ]
        unit = ", in percentage points" if findings.figures.is_chance else ""
        rare = f"Values that under {MIN_ROWS} rows have are not named." if findings.hides_rare_values else ""
        return components.section(
            "ranking",
            f"What moves {findings.form.title(position)}, and which way?",
            components.note(f"A bar is how far the column moves a row on average, up or down{unit}.", rare),
            components.bars(lines),
            components.note(CAUTION),
        )

    def _segments(self, position: int) -> Html:
        findings = self.findings
        fit = findings.fit
        heading = f"Where does {findings.form.title(position)} stand out?"
        if fit.fitted_rows is None:
            return components.section("segments", heading, tag("p", "A saved fit holds no outcomes, so it cannot say."))
        effort = SEARCH_EFFORT / findings.form.solved
        table = find_segments(
            fit, findings.form.names[position], "both", MAX_CONDITIONS, USUAL_ROWS, MAX_SEGMENTS, effort
        )
        table = table[table["conditions"].map(set(findings.doubtful_for(position)).isdisjoint).astype(bool)]
        if table.empty:
            return components.section("segments", heading, tag("p", "No group of rows stands out by more than chance."))
        subject = "rate" if findings.figures.is_chance else "average"
        overall = findings.figures.mean(table["overall"].iloc[0])
        legend = (
            f"Each group's {subject}, against {overall} {findings.form.overall}. "
            "The clearest come first, and may overlap."
        )
        return components.section(
            "segments", heading, components.segment_bars(table, findings.figures, legend, fit.engine.rows)
        )

    def _strip(self, driver: Driver, position: int, strongest: float) -> Html:
        """Amounts are in their order, and labels from the most up to the most down."""
        levels = driver.levels
        pushes = levels.means[position]
        order = [*range(levels.ordered), *levels.ordered + np.argsort(-pushes[levels.ordered :], kind="stable")]
        cells = (
            tag(
                "li",
                tag("b", levels.words[level]),
                tag("span", self.findings.figures.number(pushes[level], "+")),
                tag("span", f"{share_in_words(levels.rows[level] / levels.rows.sum())} of rows"),
                class_=f"cell {tone_of(pushes[level])}",
                style=f"--strength:{60 * (abs(pushes[level]) / strongest) ** 0.7:.0f}%",
            )
            for level in order
        )
        return tag("div", tag("h3", str(driver.name)), tag("ul", cells, class_="strip"), class_="feature")

    def _heatmap(self, drivers: list[Driver], position: int) -> Html:
        strongest = max(np.abs(driver.levels.means[position]).max() for driver in drivers) or 1
        unit = ", in percentage points" if self.findings.figures.is_chance else ""
        return components.section(
            "heatmap",
            f"How does each value move {self.findings.form.title(position)}?",
            components.note(f"Each value's average push{unit}. Orange pushes up, and blue pushes down."),
            (self._strip(driver, position, strongest) for driver in drivers),
        )

    def _of_class(self, position: int) -> Html:
        findings = self.findings
        drivers = findings.drivers(position)
        content = [components.lead(findings.overall(position), findings.leaders(drivers), name="finding")]
        if drivers:
            content += [
                components.lead(
                    findings.fidelity(),
                    *findings.of_the_families(),
                    *findings.of_the_doubtful(findings.doubtful_for(position)),
                    name="fidelity",
                ),
                self._ranking(drivers, position),
                self._segments(position),
                self._heatmap(drivers, position),
            ]
        return tag("div", content, data_class=str(position), hidden=position != self._usual)

    def _answers(self) -> Iterator[Content]:
        """Columns with one answer share a line."""
        for kind, of_kind in itertools.groupby(answers(self.findings), lambda answer: answer.kind):
            columns_of: dict[str, list[str]] = {}
            for answer in of_kind:
                columns_of.setdefault(answer.why, []).append(str(answer.column))
            lines = [
                (", ".join(columns[first : first + MAX_TOGETHER]), why)
                for why, columns in columns_of.items()
                for first in range(0, len(columns), MAX_TOGETHER)
            ]
            yield tag("div", tag("h3", kind), components.terms(lines), class_="answers")

    def _record(self) -> Html:
        fit = self.findings.fit
        engine = fit.engine
        rows = engine.rows
        summed = int(fit.overall.summary.frequency[0].sum())
        facts = {
            "Data": self.source,
            "Fitted table": f"{counted(rows, 'row')} and {counted(len(fit.preparation), 'column')}",
            "Averages over": f"a sample of {counted(summed, 'row')}" if summed < rows else None,
            "Weighted by": None if engine.weight_name is None else str(engine.weight_name),
            "Fit": engine.fit_info.fit_id,
            "Engine": f"{fit.settings.engine_name}, on the {fit.backend} back end",
        }
        hides_range = self.findings.hides_targets and engine.target.kind == "numeric"
        detailed = ["feature", "count", "weight", *([] if hides_range or self.findings.rare_classes else ["target"])]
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
        findings = self.findings
        rows = ShownRows(
            findings, self.shown if findings.has_findings else self.shown[:0], self._positions, self.are_new
        )
        body: list[Content] = [
            components.lead(findings.nothing_found(), "No single row is explained either.", name="finding")
        ]
        if findings.has_findings:
            body = [self._switch(), map(self._of_class, self._positions)]
        warning = "This page holds real rows, with their ids and any outcomes. Share it as you would the data."
        data = {"usual": str(self._usual), "classes": list(map(str, self._positions)), **rows.data()}
        html.write(
            path,
            f"What drives {findings.form.title(None)}?",
            tag("p", warning, class_="warning") if len(rows.rows) and not findings.is_anonymous else None,
            _study_section(self.study) if self.study else None,
            body,
            components.section("answers", "What about each column?", self._answers()),
            rows.section(),
            self._record(),
            html.as_data("data", data),
            script="report.js",
        )
