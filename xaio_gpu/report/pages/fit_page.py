"""The report of a fit: what drives the target, for a reader who has never heard of Shapley values."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...analyses.segments.segment_table import DEFAULT_MIN_ROWS, find_segments
from ...backends import Hardware
from ...common.forking import cached_property
from ...common.formatting import count_in_words, share_in_words
from ...encoding.privacy import MIN_ROWS
from ...explanation.explanation import Explanation
from ...models.comparison import Comparison
from ..column_answers import answer_for_each_column
from ..findings import Driver, Findings
from ..theme import tone_of
from . import components, html
from .components import Bar
from .html import Content, Html, tag
from .row_section import ShownRows

MAX_CLASSES = 20  # that the reader can choose from
MAX_SEGMENTS = 5  # for each class
MAX_CONDITIONS = 3  # in a segment
SEARCH_EFFORT = 0.1  # for the segments of all classes together, as a share of the effort of `Explainer.segments`
MAX_COLUMNS_PER_ANSWER = 20  # that are listed beside one answer; for more, the answer is repeated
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
    """Return the section that compares a model's importances by several methods."""
    heading = "Which columns does a model rely on?"
    if not study.better_than_chance:
        return components.section("study", heading, components.lead(study.verdict))
    ranks = study.ranks
    return components.section(
        "study",
        heading,
        components.lead(study.verdict),
        components.table(["Column", *ranks.columns[1:]], ranks.astype(str).to_numpy().tolist(), stacks=False),
        components.definitions(study.methods.items()),
        tag("h3", "Where do the methods disagree?"),
        tag("ul", (tag("li", sentence) for sentence in study.disagreements)),
        tag("h2", "What does the data alone say?"),
    )


@dataclass(frozen=True)
class FitPage:
    """The report of one fit. It holds the sections for every class, and report.js shows those of the chosen one."""

    findings: Findings
    hardware: Hardware  # for the search for segments
    shown: Explanation  # the single rows that the page shows
    rows_are_new: bool  # whether `shown` holds new rows rather than fitted ones
    source: str | None  # the user's description of the data
    study: Comparison | None  # a comparison of importances, to start the page with

    @cached_property
    def _class_positions(self) -> list[int]:
        """The positions of the classes that the reader can choose. A "no" is left out, since it mirrors its "yes"."""
        form = self.findings.form
        if form.is_yes_or_no:
            return [form.class_position(None)]
        commonest = np.argsort(-self.findings.fit.engine.base_values, kind="stable")[:MAX_CLASSES]
        return sorted(set(commonest.tolist()) - set(self.findings.rare_classes))

    @property
    def _default_class(self) -> int:
        """The position of the class that is shown first: the "yes" of two, or the commonest of more."""
        engine = self.findings.fit.engine
        return int(engine.base_values.argmax()) if len(engine.target.names) > 2 else engine.target.class_position(None)

    def _class_switch(self) -> Html | None:
        """Return the menu that chooses a class, or None if there is no choice."""
        form = self.findings.form
        if len(self._class_positions) < 2:
            return None
        options = (
            tag("option", form.title(position), value=str(position), selected=position == self._default_class)
            for position in self._class_positions
        )
        choice = tag("label", "Show what drives ", tag("select", options, id="class", autocomplete="off"))
        remark = None
        if len(form.names) > len(self._class_positions):
            remark = f" These are the {len(self._class_positions)} commonest of {len(form.names):,} classes."
        return tag("p", choice, remark, class_="switch")

    @property
    def _push_unit(self) -> str:
        """The words that name the unit of a push, to end a sentence with."""
        return ", in percentage points" if self.findings.number_format.is_chance else ""

    def _ranking_section(self, drivers: list[Driver], class_position: int) -> Html:
        findings = self.findings
        bars = []
        for driver in drivers:
            figure = findings.number_format.change(driver.importance, "")
            direction = findings.direction_sentences(driver, class_position)
            bars.append(Bar(str(driver.name), 0, driver.importance, figure, "size", direction))
        notes = [f"A bar is how far the column moves a row on average, up or down{self._push_unit}."]
        if findings.hides_rare_values:
            notes.append(f"Values with fewer than {MIN_ROWS} rows are not named.")
        return components.section(
            "ranking",
            f"What moves {findings.form.title(class_position)}, and which way?",
            components.note(*notes),
            components.bar_chart(bars),
            components.note(CAUTION),
        )

    def _segments_section(self, class_position: int) -> Html:
        """Return the section on segments, without those that depend on a feature within chance."""
        findings = self.findings
        fit = findings.fit
        heading = f"Where does {findings.form.title(class_position)} stand out?"
        if fit.fitted_rows is None:
            return components.section("segments", heading, tag("p", "A saved fit holds no outcomes, so it cannot say."))
        effort = SEARCH_EFFORT / findings.form.solved_classes
        target = findings.form.names[class_position]
        table = find_segments(
            fit, self.hardware, target, "both", MAX_CONDITIONS, DEFAULT_MIN_ROWS, MAX_SEGMENTS, effort
        )
        within_chance = set(findings.within_chance_for(class_position))
        table = table[table["conditions"].map(within_chance.isdisjoint).astype(bool)]
        if table.empty:
            return components.section("segments", heading, tag("p", "No group of rows stands out by more than chance."))
        subject = "rate" if findings.number_format.is_chance else "average"
        overall = findings.number_format.mean(table["overall"].iloc[0])
        legend = (
            f"Each group's {subject}, against {overall} {findings.form.mean_qualifier}. "
            "The clearest come first, and may overlap."
        )
        chart = components.segment_bars(table, findings.number_format, legend, fit.engine.rows)
        return components.section("segments", heading, chart)

    def _strip(self, driver: Driver, class_position: int, strongest: float) -> Html:
        """Return one feature's cells of the heatmap: amounts in their order, then labels from the highest push down.

        `strongest` is the size of push that gets the deepest colour.
        """
        levels = driver.levels
        pushes = levels.means[class_position]
        first_label = levels.amount_levels
        order = [*range(first_label), *first_label + np.argsort(-pushes[first_label:], kind="stable")]
        cells = (
            tag(
                "li",
                tag("b", levels.words[level]),
                tag("span", self.findings.number_format.number(pushes[level], "+")),
                tag("span", f"{share_in_words(levels.rows[level] / levels.rows.sum())} of rows"),
                class_=f"cell {tone_of(pushes[level])}",
                style=f"--strength:{60 * (abs(pushes[level]) / strongest) ** 0.7:.0f}%",
            )
            for level in order
        )
        return tag("div", tag("h3", str(driver.name)), tag("ul", cells, class_="strip"), class_="feature")

    def _heatmap_section(self, drivers: list[Driver], class_position: int) -> Html:
        strongest = max(np.abs(driver.levels.means[class_position]).max() for driver in drivers) or 1
        return components.section(
            "heatmap",
            f"How does each value move {self.findings.form.title(class_position)}?",
            components.note(f"Each value's average push{self._push_unit}. Orange pushes up, and blue pushes down."),
            (self._strip(driver, class_position, strongest) for driver in drivers),
        )

    def _class_content(self, class_position: int) -> Html:
        """Return all that the page says about one class. It starts hidden unless this is the default class."""
        findings = self.findings
        drivers = findings.drivers(class_position)
        opening = findings.base_value_sentence(class_position), findings.leaders_sentence(drivers)
        content = [components.lead(*opening, name="finding")]
        if drivers:
            content += [
                components.lead(
                    findings.fidelity_sentences(),
                    *findings.family_sentences(),
                    *findings.within_chance_sentences(findings.within_chance_for(class_position)),
                    name="fidelity",
                ),
                self._ranking_section(drivers, class_position),
                self._segments_section(class_position),
                self._heatmap_section(drivers, class_position),
            ]
        return tag("div", content, data_class=str(class_position), hidden=class_position != self._default_class)

    def _column_answers(self) -> Iterator[Content]:
        """Yield a list for each kind of answer. Columns that have the same reason are listed together."""
        for kind, of_kind in itertools.groupby(answer_for_each_column(self.findings), lambda answer: answer.kind):
            columns_of: dict[str, list[str]] = {}
            for answer in of_kind:
                columns_of.setdefault(answer.why, []).append(str(answer.column))
            entries = [
                (", ".join(columns[first : first + MAX_COLUMNS_PER_ANSWER]), why)
                for why, columns in columns_of.items()
                for first in range(0, len(columns), MAX_COLUMNS_PER_ANSWER)
            ]
            yield tag("div", tag("h3", kind), components.definitions(entries), class_="answers")

    def _provenance(self) -> Html:
        """Return the section on the data, the fit, and how each column was read."""
        fit = self.findings.fit
        engine = fit.engine
        rows = engine.rows
        averaged_rows = int(fit.global_tables.summary.frequency[0].sum())
        facts = {
            "Data": self.source,
            "Fitted table": f"{count_in_words(rows, 'row')} and {count_in_words(len(fit.preparation), 'column')}",
            "Averages over": f"a sample of {count_in_words(averaged_rows, 'row')}" if averaged_rows < rows else None,
            "Weighted by": None if engine.weight_name is None else str(engine.weight_name),
            "Fit": engine.fit_info.fit_id,
            "Engine": f"{fit.settings.engine_name}, on the {fit.backend} back end",
        }
        hides_range = self.findings.hides_targets and engine.target.kind == "numeric"
        roles = ["feature", "count", "weight"]
        if not hides_range and not self.findings.rare_classes:  # The target's detail gives its range or its classes.
            roles.append("target")
        details = [
            (str(fate.column), f"{fate.action}: {fate.detail}" if fate.role == "feature" else fate.detail)
            for fate in fit.preparation
            if fate.role in roles and fate.detail
        ]
        preparation = [tag("h3", "How columns were read"), components.definitions(details)] if details else None
        notes = components.note(*self.study.notes) if self.study else None
        return components.provenance(facts, preparation, components.note(METHOD), notes)

    def write(self, path: Path) -> None:
        """Write the page, either completely or not at all."""
        findings = self.findings
        body: Content
        if findings.beats_chance:
            shown = self.shown
            body = [self._class_switch(), map(self._class_content, self._class_positions)]
        else:
            shown = self.shown[:0]
            sentences = findings.nothing_found_sentence(), "No single row is explained either."
            body = components.lead(*sentences, name="finding")
        rows = ShownRows(findings, shown, self._class_positions, self.rows_are_new)
        warning = "This page holds real rows, with their ids and any outcomes. Share it as you would the data."
        classes = list(map(str, self._class_positions))
        data = {"defaultClass": str(self._default_class), "classes": classes, **rows.script_data()}
        html.write_page(
            path,
            f"What drives {findings.form.title(None)}?",
            tag("p", warning, class_="warning") if len(shown) and not findings.is_anonymous else None,
            _study_section(self.study) if self.study else None,
            body,
            components.section("answers", "What about each column?", self._column_answers()),
            rows.section(),
            self._provenance(),
            html.json_element("data", data),
            script="report.js",
        )
