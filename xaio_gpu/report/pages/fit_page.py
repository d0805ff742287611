"""The report of a fit: what drives the target, for a reader who has never heard of Shapley values."""

import itertools
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...analyses.segments.fit_segments import find_segments
from ...analyses.segments.segment_chart import clearest_and_extremes, for_other_class, segment_chart
from ...analyses.segments.segment_table import DEFAULT_MIN_ROWS
from ...backends import Hardware
from ...common.forking import cached_property
from ...common.formatting import count_in_words
from ...display import components, html
from ...display.charts import Chart
from ...display.components import Section
from ...display.html import Content, tag
from ...display.html_charts import figure
from ...encoding.privacy import MIN_ROWS
from ...explanation.explanation import Explanation
from ...models import study_display
from ...models.comparison import Comparison
from ..column_answers import MATTERS, NO_DIFFERENCE, ColumnAnswer, answer_for_each_column
from ..findings import Findings
from ..fit_pictures import FitPictures
from .driver_page import SCRIPT, DriverPage
from .row_section import FittedShownRows

SEARCHED_SEGMENTS = 10
MAX_SEGMENTS = 5  # that are shown for each class
OPEN_MINOR_PICTURES = 4  # of columns that go with the target, but add little
MAX_CONDITIONS = 3  # in a segment
SEARCH_EFFORT = 0.1  # for the segments of all classes together, as a share of the effort of `Explainer.segments`
MAX_COLUMNS_PER_ANSWER = 20  # that are listed beside one answer; for more, the answer is repeated
CAUTION = (
    "This is association, not cause. A column can get the credit of one that it goes with, and one that is only known "
    "after the outcome will seem to drive it."
)
METHOD = (
    "A column's effect on a row is its share of how far the row's expected outcome lies from the average. The shares "
    "are based on Shapley values, which treat every order of the columns alike. What is expected is learnt from the "
    "table alone."
)


def page_title(findings: Findings) -> str:
    return f"What drives {findings.form.title(None)}?"


def fit_opening(findings: Findings, class_position: int) -> Content:
    """Return one class's key figures, its finding and its ranking, or a sentence if nothing beats chance."""
    if not findings.beats_chance:
        return components.lead(findings.nothing_found_sentence(), name="finding")
    drivers = findings.drivers(class_position)
    finding = findings.base_value_sentence(class_position), findings.leaders_sentence(drivers)
    content = [components.key_figures(findings.key_figures(class_position)), components.lead(*finding, name="finding")]
    if not drivers:
        return content
    doubts = findings.within_chance_sentences(
        [name for name in findings.within_chance_for(class_position) if name not in findings.fit.engine.unused_columns]
    )
    fidelity = tag("p", " ".join([findings.fidelity_sentences(), *doubts]), class_="soft", data_part="fidelity")
    return content, figure(findings.ranking(class_position, drivers), name="ranking"), fidelity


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

    @cached_property
    def _answers(self) -> dict[int, list[ColumnAnswer]]:
        """Every column's answer, for each class."""
        return {position: answer_for_each_column(self.findings, position) for position in self._class_positions}

    def _minor_columns(self, class_position: int) -> list[ColumnAnswer]:
        """Return the other columns that get a picture: those that go with the target, and then the explained."""
        fit = self.findings.fit
        watched = {coding.name for coding, _, _ in fit.engine.watched}
        linked = {fate.column for fate in fit.preparation if fate.omitted and fate.omitted.goes_with_target}
        drawn = (linked | set(fit.global_tables.feature_names)) & watched
        ranks = {fit.global_tables.candidates[j]: rank for rank, j in enumerate(fit.global_tables.ranking.order)}
        minor = [one for one in self._answers[class_position] if one.kind != MATTERS and one.column in drawn]
        minor.sort(key=lambda answer: (answer.kind == NO_DIFFERENCE, ranks[answer.column]))
        return minor[: max(self._max_pictures - len(self.findings.drivers(class_position)), 0)]

    @cached_property
    def _pictures(self) -> FitPictures:
        def names(position: int) -> list[Hashable]:
            drivers = self.findings.drivers(position)[: self._max_pictures]
            return [*(driver.name for driver in drivers), *(answer.column for answer in self._minor_columns(position))]

        wanted = {position: names(position) for position in self._class_positions}
        return FitPictures(self.findings, wanted, self.hardware, with_grids=True)

    def _drivers_section(self, class_position: int) -> Section:
        findings = self.findings
        charts: list[Chart] = []
        for driver in findings.drivers(class_position)[: self._max_pictures]:
            remark = findings.remark(driver, class_position, has_plain_means=findings.fit.fitted_rows is not None)
            charts += self._pictures.of_column(class_position, driver.name, driver.title, remark)
        return self._pictures_section(class_position, components.cards(charts, "More columns that matter"))

    def _minor_section(self, class_position: int) -> Iterator[Section]:
        charts: list[Chart] = []
        linked = 0
        for column, kind, why in self._minor_columns(class_position):
            remark = "That could be chance." if kind == NO_DIFFERENCE else why
            charts += self._pictures.of_column(class_position, column, str(column), remark)
            linked = linked if kind == NO_DIFFERENCE else len(charts)
        if charts:
            note = components.note("A column can go with the outcome, and yet add little once the others are known.")
            cards = components.cards(
                charts, "More such columns" if linked else "Show them", min(linked, OPEN_MINOR_PICTURES)
            )
            yield Section("minor", "Which columns add little?", [note, cards])

    def _singles_out(self, conditions: Collection[Hashable]) -> bool:
        """Return whether a segment, set against its one column's picture, would tell a few rare rows' outcomes."""
        rows_of = {coding.name: rows for coding, rows, _ in self.findings.fit.engine.watched}
        if len(conditions) > 1 or not self.findings.hides_rare_values:
            return False
        return any(0 < rows[rows < MIN_ROWS].sum() < MIN_ROWS for name, rows in rows_of.items() if name in conditions)

    def _search(self, class_position: int) -> pd.DataFrame:
        """Return one class's segments to show. None depends on a feature whose effect is within chance."""
        findings = self.findings
        fit = findings.fit
        effort = SEARCH_EFFORT / findings.form.solved_classes
        target = findings.form.names[class_position]
        table = find_segments(
            fit, self.hardware, target, "both", MAX_CONDITIONS, DEFAULT_MIN_ROWS, SEARCHED_SEGMENTS, effort
        )
        doubtful = set(findings.within_chance_for(class_position)) - fit.engine.unused_columns
        is_shown = [doubtful.isdisjoint(one) and not self._singles_out(one) for one in table["conditions"]]
        return clearest_and_extremes(table.loc[is_shown], MAX_SEGMENTS)

    @cached_property
    def _first_segments(self) -> pd.DataFrame:
        return self._search(self.findings.default_class)

    def _segments(self, class_position: int) -> pd.DataFrame:
        """Return one class's segments. Two classes have the same ones, so they need only one search."""
        form = self.findings.form
        if class_position == self.findings.default_class:
            return self._first_segments
        if form.mirrored:
            return for_other_class(self._first_segments, form.title(class_position))
        return self._search(class_position)

    def _segments_section(self, class_position: int) -> Section:
        findings = self.findings
        fit = findings.fit
        heading = f"Where does {findings.form.title(class_position)} stand out?"
        if fit.fitted_rows is None:
            return Section("segments", heading, tag("p", "A saved fit holds no outcomes, so it cannot say."))
        table = self._segments(class_position)
        if table.empty:
            return Section("segments", heading, tag("p", "No group of rows stands out by more than chance."))
        weighting = "" if fit.engine.weight_name is None else f", weighted by {fit.engine.weight_name}"
        chart = segment_chart(table, findings.form.mean_qualifier + weighting)
        return Section("segments", heading, figure(chart, with_title=False))

    def _answers_section(self, class_position: int) -> Section:
        """Return a list for each kind of answer. Columns that have the same reason are listed together."""
        lists = []
        for kind, of_kind in itertools.groupby(self._answers[class_position], lambda answer: answer.kind):
            columns_of: dict[str, list[str]] = {}
            for answer in of_kind:
                columns_of.setdefault(answer.why, []).append(str(answer.column))
            entries = [
                (", ".join(columns[first : first + MAX_COLUMNS_PER_ANSWER]), why)
                for why, columns in columns_of.items()
                for first in range(0, len(columns), MAX_COLUMNS_PER_ANSWER)
            ]
            lists.append(tag("div", tag("h3", kind), components.definitions(entries), class_="answers"))
        return Section("answers", "What about each column?", lists)

    def _class_sections(self, class_position: int) -> Iterator[Section]:
        if self.findings.beats_chance and self.findings.drivers(class_position):
            yield self._drivers_section(class_position)
            if grids := self._pictures.grids(class_position):
                note = components.note("Orange is above the overall figure, and blue below. A dash is too few rows.")
                yield Section("pairs", "Which columns act together?", [note, components.cards(grids, "")])
            yield self._segments_section(class_position)
            yield from self._minor_section(class_position)
        yield self._answers_section(class_position)

    def _provenance(self) -> Section:
        """Return the section on the data, the fit, and how each column was read."""
        fit = self.findings.fit
        engine = fit.engine
        rows = engine.rows
        averaged_rows = int(fit.global_tables.summary.frequency[0].sum())
        facts = {
            "Data": self.source,
            "Table": f"{count_in_words(rows, 'row')} and {count_in_words(len(fit.preparation), 'column')}",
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
        return components.provenance(facts, preparation, components.note(METHOD, components.LIKELY_RANGE), notes)

    def write(self, path: Path) -> None:
        """Write the page, either completely or not at all."""
        findings = self.findings
        positions = self._class_positions if findings.beats_chance else [findings.default_class]
        rows = FittedShownRows(
            findings, self.shown if findings.beats_chance else self.shown[:0], positions, self.rows_are_new
        )
        shared = [*rows.sections(), self._provenance()]
        of_study: Content = None
        if self.study:
            sections = map(Section.html, study_display.study_sections(self.study))
            of_study = study_display.study_opening(self.study), sections, tag("h2", "What does the data alone say?")
        html.write_page(
            path,
            study_display.TITLE if self.study else page_title(findings),
            rows.warning(),
            of_study,
            self._class_switch() if findings.beats_chance else None,
            (self._for_class(j, fit_opening(findings, j), list(self._class_sections(j)), shared) for j in positions),
            map(Section.html, shared),
            self._script_data(rows),
            script=SCRIPT,
        )
