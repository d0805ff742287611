"""The Fairness class."""

import itertools
import numbers
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from .analyses.fairness import audit_coding, causes, correlation, criteria, group_table
from .analyses.fairness.audit import AuditRequest, take_audit
from .analyses.fairness.audit_results import AuditResults, Intersections
from .analyses.gap.gap_result import Gap
from .analyses.segments.segment_table import as_table
from .backends import Runner
from .common.errors import NotFittedError, Option, OptionError
from .common.options import positive
from .encoding.privacy import MIN_ROWS
from .encoding.roles import Bins, Names, assign_roles, listed
from .files import writing
from .parameters import Parameters
from .profiling.opening import open_source
from .report import fairness_text, xaioweb, xaioweb_fairness
from .report.pages import fairness_page
from .tables.columns import objects
from .tables.table import AnyTable, Table, is_partitioned, nearest_name
from .text.labels import MISSING
from .text.spelling import SpellingOption

_CAUSE_TYPES = dict.fromkeys(["attribute", "group", "reference", "target_label", "feature"], object) | dict.fromkeys(
    ["contribution", "low", "high"], float
)


def _safe_from_changes(df: AnyTable, names: Sequence[Hashable]) -> AnyTable:
    """Some results read the table later, by when the caller may have changed it."""
    if is_partitioned(df):
        return df
    table = Table(df)
    kept = [name for name in table.names if name in names]
    copy = table.with_copies(kept)
    return {name: copy[name] for name in kept}


def _check_names(attributes: Sequence[Hashable], reference: object, intersections: Intersections) -> None:
    if not attributes:
        raise OptionError(Option("sensitive_cols"), " is empty. Name at least one attribute, such as sex.")
    if not isinstance(reference, Mapping | None):
        raise TypeError(f"reference is {reference!r}. Give a dict, such as {{'sex': 'male'}}.")
    sets = [] if isinstance(intersections, bool) else [listed(together) for together in intersections]
    if any(len(set(together)) < 2 for together in sets):
        raise ValueError(f"intersections is {intersections!r}. Give lists of attributes, such as [('sex', 'race')].")
    for name in [*(reference or ()), *itertools.chain(*sets)]:
        if name not in attributes:
            raise OptionError(
                f"{name!r} is not in ", Option("sensitive_cols"), f". {nearest_name(name, attributes, 'attributes')}"
            )


class Fairness:
    """Measures how a prediction treats the groups of some sensitive attributes. It takes XAIoGraphs' calls.

    These are measurements, and no legal finding. A rate over no rows is NaN, and its grade "not measurable".

    Args:
        destination_path: A folder to which `fit` writes the files for XAIoGraphs' viewer. By default, nothing.
        verbose: Accepted for programs written for XAIoGraphs.
        backend: As in `Explainer`.
        threads: As in `Explainer`.
    """

    def __init__(
        self,
        destination_path: str | os.PathLike | None = None,
        verbose: int = 0,
        *,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self._options = Parameters(destination_path=destination_path, verbose=verbose, backend=backend, threads=threads)
        self._state: AuditResults | None = None

    def fit(
        self,
        df: AnyTable,
        sensitive_cols: Names,
        target_col: Hashable | None = None,
        predict_col: Hashable | None = None,
        *,
        threshold: float | None = None,
        high_scores: Hashable | None = None,
        favourable: Hashable | None = None,
        reference: Mapping[Hashable, Hashable] | None = None,
        intersections: Intersections = True,
        min_rows: int = 30,
        bins: Bins = None,
        feature_cols: Names | None = None,
        id_col: Hashable | None = None,
        count_col: Hashable | None = None,
        weight_col: Hashable | None = None,
        spelling: SpellingOption = None,
    ) -> Self:
        """Count the rows by group, truth and prediction. If this fails, the earlier fit stays.

        The options that are not listed here are as in `Explainer.fit`.

        Args:
            df: Any table that `Explainer.fit` takes. It is not changed.
            sensitive_cols: The attributes. One of many amounts, such as age, gets quantile bins, or those in `bins`.
            target_col: The true classes. Without them, only what needs none is given.
            predict_col: The predicted classes, or scores.
            threshold: The score from which the class `high_scores` is predicted; by default that is the true
                class that such scores go with.
            high_scores: See `threshold`.
            favourable: The class that people want, which selection rates are of. By default the names of the
                classes and their columns must say which; failing that, each class has rates and no verdict.
            reference: By attribute, the group to compare with. By default, the most often selected.
            intersections: Lists of attributes whose groups to cross, or False. By default, every pair.
            min_rows: A group of fewer is marked as too small to judge.
            feature_cols: The columns that may be proxies, or carry a gap. By default, all others; but the model's
                own output, such as its score, carries no gap.
        """
        options = self._options._checked()
        if predict_col is None:
            raise ValueError("predict_col is not given. Name the column of predictions or decisions.")
        attributes = listed(sensitive_cols)
        _check_names(attributes, reference, intersections)
        audit_coding.check_threshold(threshold)
        group_rows = positive("min_rows", min_rows)
        table = Table.of(df)
        table.check(attributes, "sensitive")
        table.check([predict_col], "prediction")
        table.check([] if target_col is None else [target_col], "truth")
        labels = list(dict.fromkeys(name for name in (predict_col, target_col) if name is not None))
        columns: dict[str, Any] = {"id_col": id_col, "count_col": count_col, "weight_col": weight_col}
        roles = assign_roles(table, feature_cols, labels, **columns, forced=attributes, bins=bins, spelling=spelling)
        if options.destination:
            writing.check_folder(options.destination, "destination_path")

        wishes = {name: roles.features[name] for name in attributes}
        request = AuditRequest(roles, wishes, predict_col, target_col, threshold, high_scores, favourable)
        kept = _safe_from_changes(df, [*roles.features, *labels, roles.id, roles.count, roles.weight])
        with Runner(options.hardware) as runner:
            audit = take_audit(open_source(kept, Table.of(kept), roles, options.hardware, runner), request)
        state = AuditResults(kept, options.hardware, spelling, audit, group_rows, reference or {}, intersections)
        fitted = Fairness()
        fitted._state = state
        if reference:
            _ = state.groups  # A reference that is no group shows now.
        if options.destination:
            fitted._write_viewer_files(options.destination)
        self._state = state
        return self

    def _fitted(self, wanted: str) -> AuditResults:
        if self._state is None:
            raise NotFittedError(f"{wanted} is not available yet. Call fit() first.")
        return self._state

    def _write_viewer_files(self, folder: Path) -> None:
        by_criterion = {criterion: self._criterion_info(criterion) for criterion in criteria.RATE_OF}
        has_truth = self._fitted("fit").audit.request.truth is not None
        confusion = self.confusion_matrix if has_truth else pd.DataFrame()
        xaioweb.write_files(
            folder,
            xaioweb_fairness.files(
                by_criterion, self.fairness_global_info, self.highest_correlation_features, confusion
            ),
        )

    @property
    def fairness_info(self) -> pd.DataFrame:
        """For each attribute, class and group: each criterion's score, grade and weight."""
        state = self._fitted("fairness_info")
        return pd.concat(map(criteria.info, state.crosstabs, state.lines), ignore_index=True)

    def _criterion_info(self, criterion: str) -> pd.DataFrame:
        keys = ["sensitive_feature", "sensitive_value", "target_label"]
        return self.fairness_info[[*keys, f"{criterion}_score", f"{criterion}_category"]]

    @property
    def independence_info(self) -> pd.DataFrame:
        """The gaps in the share of rows that are predicted each class."""
        return self._criterion_info("independence")

    @property
    def separation_info(self) -> pd.DataFrame:
        """The gaps in that share among the rows that truly are of the class."""
        return self._criterion_info("separation")

    @property
    def sufficiency_info(self) -> pd.DataFrame:
        """The gaps in the share that truly are of the class, among the rows predicted so."""
        return self._criterion_info("sufficiency")

    @property
    def fairness_global_info(self) -> pd.DataFrame:
        """For each attribute: each criterion's weighted score and grade, and its worst group with that one's."""
        state = self._fitted("fairness_global_info")
        lines = [
            criteria.global_line(*pair, state.leading_class) for pair in zip(state.crosstabs, state.lines, strict=True)
        ]
        return as_table(lines, {name: float if name.endswith("score") else object for name in lines[0]})

    @property
    def fairness_categories_score(self) -> pd.DataFrame:
        """category, limit_score_pct: the greatest score of each grade."""
        return pd.DataFrame(criteria.GRADES.items(), columns=["category", "limit_score_pct"])

    @property
    def target_values(self) -> np.ndarray:
        """The classes, as they first come in the prediction, and then any that are never predicted."""
        return objects(self._fitted("target_values").audit.classes.names)

    @property
    def confusion_matrix(self) -> pd.DataFrame:
        """The rows, by true class down and predicted class across."""
        state = self._fitted("confusion_matrix")
        request = state.audit.request
        if request.truth is None:
            raise NotFittedError("A confusion matrix needs the true classes. Fit with target_col.")
        return criteria.confusion_matrix(
            state.crosstabs[0], state.audit.classes.names, request.truth, request.prediction
        )

    @property
    def correlation_matrix(self) -> pd.DataFrame:
        """As XAIoGraphs defines it, so it depends on how text is spelt. `proxies` does not."""
        return self._fitted("correlation_matrix").correlations.copy()

    @property
    def highest_correlation_features(self) -> pd.DataFrame:
        """feature_1, feature_2, correlation_value, is_correlation_sensible: the pairs above 0.9."""
        state = self._fitted("highest_correlation_features")
        return correlation.highest_pairs(state.correlations, list(state.audit.request.attributes))

    @property
    def groups(self) -> pd.DataFrame:
        """A line for each group and intersection: its rates with 95% intervals, their gaps and ratios to those of the
        reference group, and the four-fifths rule."""
        return pd.concat(self._fitted("groups").groups, ignore_index=True)

    @property
    def proxies(self) -> pd.DataFrame:
        """attribute, column, strength: how well the column predicts the attribute, from 0 for not at all to 1."""
        return self._fitted("proxies").proxies.copy()

    @staticmethod
    def _compared(state: AuditResults, attribute: Hashable, group: Hashable | None) -> pd.Series | None:
        """The line of that group or, by default, of the one furthest from the reference. None if there is just one."""
        names = list(state.audit.request.attributes)
        _check_names(names, {attribute: None}, intersections=False)
        lines = state.groups[names.index(attribute)]
        lines = lines[(lines["group"] != lines["reference"]) & (lines["target_label"] == state.leading_class)]
        lines = lines[lines["rows"] >= (MIN_ROWS if group is None else 2)]
        if group is not None:
            known = list(dict.fromkeys(lines["group"]))
            position = audit_coding.find_label(group, known)
            if position is None:
                hint = nearest_name(group, known, "others")
                raise ValueError(f"{group!r} is no group of {attribute!r} beside the reference. {hint}")
            lines = lines[lines["group"] == known[position]]
        is_judged = ~lines["too_small"] | (lines["four_fifths"] == group_table.FAILS)
        fails = lines["four_fifths"] == group_table.FAILS
        return lines.iloc[np.lexsort([lines["selection_rate_gap"].abs(), is_judged, fails])[-1]] if len(lines) else None

    @staticmethod
    def _gap_of(state: AuditResults, line: pd.Series) -> Gap:
        audit = state.audit
        attribute = list(audit.request.attributes).index(line["attribute"])
        position = audit_coding.find_label(line["target_label"], audit.classes.names)
        assert position is not None
        key = attribute, position, (line["reference"], line["group"])
        if key not in state.gaps:
            state.gaps[key] = causes.gap_between(state, *key)
        return state.gaps[key]

    def explain_gap(self, attribute: Hashable, group: Hashable | None = None) -> Gap:
        """Why a group's selection rate differs from the reference group's, as `xaio_gpu.explain_gap` says it.

        Args:
            attribute: One of the sensitive columns.
            group: By default, the one furthest from the reference, of those that fail or else can be judged.
        """
        state = self._fitted("explain_gap()")
        line = self._compared(state, attribute, group)
        if line is None:
            raise ValueError(f"Column {attribute!r} has no two groups with enough rows, so there is no gap.")
        return self._gap_of(state, line)

    def _gaps(self, state: AuditResults) -> list[tuple[pd.Series, Gap]]:
        """Of the attributes that have any, if the table has a column to carry it."""
        request = state.audit.request
        lines = (self._compared(state, attribute, None) for attribute in request.attributes)
        return [
            (line, self._gap_of(state, line))
            for line in lines
            if state.can_split_gaps and line is not None and line["selection_rate_gap"]
        ]

    @property
    def gap_features(self) -> pd.DataFrame:
        """attribute, group, reference, target_label, feature, contribution, low, high: the features that carry each
        attribute's widest gap. What remains between like and like has the feature None."""
        found = []
        for line, gap in self._gaps(self._fitted("gap_features")):
            low, high = gap.remainder_interval
            remainder = {"feature": None, "contribution": gap.remainder, "low": low, "high": high}
            found += [line.to_dict() | part for part in [*gap.mix.to_dict("records"), remainder]]
        return as_table(found, _CAUSE_TYPES)

    def _groups_to_publish(self) -> pd.DataFrame:
        """Return the lines of `groups` that the report would show."""
        lines = pd.concat(self._fitted("groups").to_publish.groups_to_publish, ignore_index=True)
        return lines[lines["is_shown"]]

    def _gaps_to_publish(self, state: AuditResults) -> dict[Hashable, Gap]:
        return {line["attribute"]: gap for line, gap in self._gaps(state) if gap.groups["rows"].min() >= MIN_ROWS}

    def summary(self, *, with_gaps: bool = False) -> list[str]:
        """The findings as paragraphs. `with_gaps` adds why each attribute's widest gap exists, at a fit each."""
        state = self._fitted("summary()").to_publish
        gaps = {name: gap.sentence for name, gap in self._gaps_to_publish(state).items()} if with_gaps else {}
        paragraphs = [fairness_text.of_the_outcome(state.audit)]
        for position, table in enumerate(state.groups):
            name = table["attribute"].iloc[0]
            paragraphs += [f"{name}: {' '.join(fairness_text.of_an_attribute(state, position))}", gaps.get(name, "")]
        return list(filter(None, [*paragraphs, " ".join(fairness_text.of_the_rows(state)), fairness_text.CAUTION]))

    def report(self, path: str | os.PathLike, *, source: str | None = None) -> None:
        """Write one self-contained HTML page, with no single row's values. `source` names the data, for its record."""
        state = self._fitted("report()").to_publish
        writing.check_file(Path(path), [], "`report`")
        gaps = self._gaps_to_publish(state)
        all_proxies = self.proxies
        audited = []
        for position, table in enumerate(state.groups_to_publish):
            name = table["attribute"].iloc[0]
            by_outcome = dict(list(table.groupby("outcome", sort=False)))
            proxies = all_proxies[all_proxies["attribute"] == name]
            audited.append(
                fairness_page.AuditedAttribute(
                    fairness_text.of_an_attribute(state, position), by_outcome, gaps.get(name), proxies
                )
            )
        opening = [fairness_text.at_a_glance(state), fairness_text.of_the_outcome(state.audit), fairness_text.CAUTION]
        fairness_page.write(
            Path(path), opening, audited, list(fairness_text.of_the_rows(state)), fairness_text.facts(state, source)
        )

    @staticmethod
    def get_fairness_category(score: float) -> str:
        """The grade, from A+ to E; or "not measurable" for NaN."""
        return criteria.grade(score)

    def _scores(
        self,
        df: AnyTable,
        column: Hashable,
        truth: Hashable | None,
        prediction: Hashable,
        label: Hashable,
        group: Hashable,
    ) -> tuple[float, float, float]:
        alone = Fairness(backend=self._options.backend, threads=self._options.threads)
        bins = {column: False} if isinstance(group, numbers.Real) else None  # The group is then one number.
        state = alone.fit(df, [column], truth, prediction, feature_cols=[column], bins=bins)._fitted("fit")
        (table,), (lines,) = state.crosstabs, state.lines
        names = table.group_names
        positions = (
            audit_coding.find_label(label, state.audit.classes.names),
            audit_coding.find_label(MISSING if group is None else group, names),
        )
        if positions[0] is None:
            raise KeyError(f"There is no class {label!r}. {nearest_name(label, state.audit.classes.names, 'classes')}")
        if positions[1] is None:
            raise KeyError(f"Column {column!r} has no group {group!r}. {nearest_name(group, names, 'groups')}")
        line = lines.iloc[positions[0] * len(names) + positions[1]]
        independence, separation, sufficiency = (float(line[f"{criterion}_score"]) for criterion in criteria.RATE_OF)
        return independence, separation, sufficiency

    def fairness_metrics(
        self,
        df: AnyTable,
        sensitive_col: Hashable,
        target_col: Hashable,
        predict_col: Hashable,
        target_label: Hashable,
        sensitive_value: Hashable,
    ) -> tuple[float, float, float]:
        """Independence, separation and sufficiency, of one class and one group. This needs no fit."""
        return self._scores(df, sensitive_col, target_col, predict_col, target_label, sensitive_value)

    def independence_score(
        self,
        df: AnyTable,
        sensitive_col: Hashable,
        predict_col: Hashable,
        target_label: Hashable,
        sensitive_value: Hashable,
    ) -> float:
        """The first of `fairness_metrics`."""
        return self._scores(df, sensitive_col, None, predict_col, target_label, sensitive_value)[0]

    def separation_score(
        self,
        df: AnyTable,
        sensitive_col: Hashable,
        target_col: Hashable,
        predict_col: Hashable,
        target_label: Hashable,
        sensitive_value: Hashable,
    ) -> float:
        """The second."""
        return self._scores(df, sensitive_col, target_col, predict_col, target_label, sensitive_value)[1]

    def sufficiency_score(
        self,
        df: AnyTable,
        sensitive_col: Hashable,
        target_col: Hashable,
        predict_col: Hashable,
        target_label: Hashable,
        sensitive_value: Hashable,
    ) -> float:
        """The third."""
        return self._scores(df, sensitive_col, target_col, predict_col, target_label, sensitive_value)[2]
