"""The report of a fitted model: what drives its output in some rows, by tree SHAP."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..common.forking import cached_property
from ..common.formatting import NumberFormat, count_in_words, list_in_words
from ..common.stats import nonzero_divisor
from ..display import components, html
from ..display.charts import Chart
from ..display.components import Section
from ..display.html import Html
from ..display.html_charts import figure
from ..encoding.target_form import TargetForm
from ..explanation.explanation import Explanation, explained_of
from ..explanation.levels import LevelDetail, explained_levels
from ..files import writing
from ..models.aliases import ModelInput
from ..models.column_tracing import final_estimator
from ..models.model_explainer import ModelExplainer
from ..models.probability_units import MAX_BACKGROUND_ROWS
from ..tables.dask_frames import is_partitioned
from .column_pictures import OWN_SHARE, CodeFigures, Painter
from .drivers import MAX_LEVELS, Driver, DriverFindings
from .fit_report import MAX_DASK_ROWS
from .pages.driver_page import SCRIPT, DriverPage
from .pages.row_section import ShownRows, check_shown, checked_row_count, even_sample

MAX_DRIVERS = 30  # that a page draws
METHOD = (
    "A column's effect on a row is that column's share of how far the model's output for the row lies from the output "
    "that it is compared with. The shares are the Shapley values of the model's trees, which treat every order "
    "of the columns alike."
)


@dataclass(frozen=True)
class ModelFindings(DriverFindings):
    """What a model does in some rows, as facts and as sentences."""

    explanation: Explanation
    is_anonymous: bool

    @cached_property
    def form(self) -> TargetForm:
        """The model's outputs, whose titles name any units that a reader would not expect."""
        form = self.explanation.target
        if form.kind == "probability":
            return form
        prefix = "" if form.kind == "numeric" else f"{form.units} of "
        return replace(form, names=[f"{prefix}{form.title(position)}" for position in range(len(form.names))])

    @property
    def base_values(self) -> np.ndarray:
        return self.explanation.base_values

    @property
    def positive_class(self) -> int:
        return self.explanation.target.class_position(None)  # There the classes have their own names.

    @cached_property
    def _importances(self) -> np.ndarray:
        """The mean absolute values, as [feature, class]."""
        return np.abs(explained_of(self.explanation).patterns.values).mean(axis=0)

    @cached_property
    def number_format(self) -> NumberFormat:
        return self._format_for(self._importances.max())

    def _driving_features(self, class_position: int) -> list[int]:
        importances = self._importances[:, class_position]
        return np.argsort(-importances, kind="stable")[: min(MAX_DRIVERS, np.count_nonzero(importances))].tolist()

    def drivers(self, class_position: int) -> list[Driver]:
        explained = explained_of(self.explanation)
        names = explained.feature_names
        detail = LevelDetail(MAX_LEVELS, self._min_named_rows, self._min_named_rows)
        return [
            Driver(
                names[j], self._importances[j, class_position], explained_levels(explained, j, class_position, detail)
            )
            for j in self._driving_features(class_position)
        ]

    def within_chance_for(self, class_position: int) -> list[Hashable]:
        driving = self._driving_features(class_position)
        return [name for feature, name in enumerate(self.explanation.feature_names) if feature not in driving]

    def painter(self, class_position: int) -> Painter:
        title = self.form.title(class_position)
        return Painter(
            subject=f"The expected {'chance of ' * self.number_format.is_chance}{title}",
            base=float(self.base_values[class_position]),
            number_format=self.number_format,
            plain_name="Average output",
            effect_name=OWN_SHARE,
            min_rows=self._min_named_rows,
            min_span=float(self._importances[:, class_position].max()),
        )

    def how_to_read(self) -> str:
        unit = ", in percentage points" if self.number_format.is_chance else ""
        return f"Grey is the model's average output at each value. “{OWN_SHARE}” is how far that value moves it{unit}."

    def picture(self, class_position: int, name: Hashable, remark: str = "") -> Chart:
        """Return the picture of one feature in these rows."""
        explained = explained_of(self.explanation)
        feature = explained.feature_names.index(name)
        coding = explained.codebook[feature]
        codes, weights = explained.patterns.codes[:, feature], explained.weight_sum_per_pattern
        worths = explained.patterns.low + explained.patterns.worths[:, class_position]
        addends = (
            explained.rows_per_pattern,
            weights,
            weights * worths,
            weights * explained.patterns.values[:, feature, class_position],
        )
        rows, weight_sum, *totals = (
            np.bincount(codes, part, coding.labels.size)[: coding.labels.size] for part in addends
        )
        figures = CodeFigures(coding, rows.astype(np.int64), weight_sum, *(totals / nonzero_divisor(weight_sum)))
        return self.painter(class_position).picture(figures, str(name), remark)

    def key_figures(self, class_position: int) -> list[tuple[str, str]]:
        """Return the few figures that the page opens with, each with the words that say what it is."""
        moving = np.count_nonzero(self._importances[:, class_position])
        return [
            (self.number_format.mean(self.explanation.worth[:, class_position].mean()), "the model's average output"),
            (f"{moving:,} of {len(self._importances):,}", "columns move it"),
            (f"{len(self.explanation):,}", "rows"),
        ]

    def opening_sentences(self, class_position: int, drivers: list[Driver]) -> list[str]:
        """Return the model's mean output, its leading columns, and those that the page does not draw."""
        form, mean = self.form, self.number_format.mean
        subject = (
            f"chance of {form.title(class_position)}" if self.number_format.is_chance else form.title(class_position)
        )
        average = self.explanation.worth[:, class_position].mean()
        sentences = [
            f"The model's {subject} averages {mean(average)} in these rows, against "
            f"{mean(self.base_values[class_position])} {form.base_words}.",
            self.leaders_sentence(drivers) if drivers else "No column moves it in these rows.",
        ]
        if drivers and (others := self.within_chance_for(class_position)):
            effect = "less than those below" if len(drivers) == MAX_DRIVERS else "not at all"
            sentences.append(f"{list_in_words(others)} {'moves' if len(others) == 1 else 'move'} it {effect}.")
        return sentences


@dataclass(frozen=True)
class ModelPage(DriverPage):
    """The report of one model."""

    findings: ModelFindings
    shown: Explanation  # the single rows that the page shows
    facts: dict[str, str | None]  # on the model and the rows

    caution = "This is what the model does, and need not be what the world does."

    def _class_content(self, class_position: int, shared: list[Section]) -> Html:
        findings = self.findings
        drivers = findings.drivers(class_position)
        opening = [
            components.key_figures(findings.key_figures(class_position)),
            components.lead(*findings.opening_sentences(class_position, drivers), name="finding"),
        ]
        if not drivers:
            return self._for_class(class_position, opening, [], shared)
        opening.append(figure(findings.ranking(class_position, drivers), name="ranking"))
        charts = [
            findings.picture(class_position, driver.name, findings.remark(driver, class_position, has_plain_means=True))
            for driver in drivers[: self._max_pictures]
        ]
        pictures = self._pictures_section(class_position, components.cards(charts, "More columns"))
        return self._for_class(class_position, opening, [pictures], shared)

    def write(self, path: Path) -> None:
        """Write the page, either completely or not at all."""
        rows = ShownRows(self.findings, self.shown, self._class_positions)
        shared = [*rows.sections(), components.provenance(self.facts, components.note(METHOD))]
        html.write_page(
            path,
            "What drives the model's output?",
            rows.warning(),
            self._class_switch(),
            (self._class_content(position, shared) for position in self._class_positions),
            map(Section.html, shared),
            self._script_data(rows),
            script=SCRIPT,
        )


def _explain_for_readers(explainer: ModelExplainer, X: ModelInput) -> Explanation:
    """Return the rows' explanation, in probabilities in place of log-odds if the background allows that."""
    explanation = explainer.explain(X)
    if explanation.units != "log-odds" or explainer.background_rows > MAX_BACKGROUND_ROWS:
        return explanation
    converting = copy.copy(explainer)
    converting.in_probabilities = True
    return converting.explain(X)


def write_model_report(
    path: Path,
    explainer: ModelExplainer,
    X: ModelInput,
    *,
    ids: Sequence[Hashable] | None,
    rows: int | None,
    source: str | None,
) -> None:
    """Write the report of a model. The keyword arguments are those of `TreeExplainer.report`."""
    writing.check_file(path, [], "`report`")
    size = checked_row_count(rows)
    explanation = _explain_for_readers(explainer, X.head(MAX_DASK_ROWS, npartitions=-1) if is_partitioned(X) else X)
    shown = even_sample(explanation, size or 0) if ids is None else explanation.with_ids(ids)
    check_shown(shown)
    background = f"a background of {count_in_words(explainer.background_rows, 'row')}"
    facts = {
        "Data": source,
        "Model": type(final_estimator(explainer.model)).__name__,
        "Averages over": count_in_words(len(explanation), "row"),
        "Compared with": background if explainer.background_rows else "the training rows, as the trees weighed them",
    }
    ModelPage(ModelFindings(explanation, is_anonymous=ids is None and rows is None), shown, facts).write(path)
