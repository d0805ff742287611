"""The report of a fit: what drives the target, for a reader who has never heard of Shapley values."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...analyses.segments.fit_segments import find_segments
from ...analyses.segments.segment_table import DEFAULT_MIN_ROWS
from ...backends import Hardware
from ...common.formatting import count_in_words
from ...explanation.explanation import Explanation
from ...models.comparison import Comparison
from ..column_answers import answer_for_each_column
from ..findings import Findings
from . import components, html
from .driver_page import DriverPage
from .html import Content, Html, tag
from .row_section import FittedShownRows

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
class FitPage(DriverPage):
    """The report of one fit."""

    findings: Findings
    hardware: Hardware  # for the search for segments
    shown: Explanation  # the single rows that the page shows
    rows_are_new: bool  # whether `shown` holds new rows rather than fitted ones
    source: str | None  # the user's description of the data
    study: Comparison | None  # a comparison of importances, to start the page with

    caution = CAUTION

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

    def _class_content(self, class_position: int) -> Html:
        """Return all that the page says about one class."""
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
        return self._for_class(class_position, content)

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
        rows = FittedShownRows(findings, shown, self._class_positions, self.rows_are_new)
        html.write_page(
            path,
            f"What drives {findings.form.title(None)}?",
            rows.warning(),
            _study_section(self.study) if self.study else None,
            body,
            components.section("answers", "What about each column?", self._column_answers()),
            rows.section(),
            self._provenance(),
            self._script_data(rows),
            script="report.js",
        )
