"""`Fairness`, the public front of `analyses/fairness/`."""

import copy
import itertools
import numbers
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from .analyses.fairness import causes, correlation, criteria
from .analyses.fairness.amounts import PREDICT_TYPES, check_no_class_options
from .analyses.fairness.audit import AuditRequest
from .analyses.fairness.audit_classes import find_label
from .analyses.fairness.audit_coding import check_threshold
from .analyses.fairness.audit_passes import take_audit
from .analyses.fairness.audit_results import AuditResults, Intersections
from .analyses.gap.gap_result import Gap
from .analyses.typed_table import typed_table
from .backends import Runner
from .common.errors import NotFittedError, Option, OptionError
from .common.options import check_choice, check_positive_int
from .display import html
from .encoding.privacy import MIN_ROWS
from .encoding.roles import Bins, Names, as_name_list, assign_roles
from .files import writing
from .parameters import Parameters
from .profiling.opening import open_source
from .report import fairness_text, xaioweb, xaioweb_fairness
from .report.pages import fairness_page
from .tables.batched_table import BatchedTable, open_table
from .tables.column_forms import object_array
from .tables.dask_frames import is_partitioned
from .tables.frames import AnyTable
from .tables.table import Table, suggest_name
from .text.labels import MISSING
from .text.spelling import SpellingOption

_GAP_FEATURE_DTYPES = {
    "attribute": object,
    "group": object,
    "reference": object,
    "target_label": object,
    "feature": object,
    "contribution": float,
    "low": float,
    "high": float,
}


def _snapshot(df: AnyTable, names: Sequence[Hashable]) -> AnyTable:
    """Return the named columns as a table that the caller's later changes do not reach, for results that read it late.

    Columns on a GPU are not copied. A Dask DataFrame keeps all its columns, and only its task graph is copied. A
    table in batches is not copied either, but it notices a change.
    """
    if isinstance(df, BatchedTable):
        return df
    if is_partitioned(df):
        return df.copy()
    table = Table(df)
    kept = [name for name in table.names if name in names]
    copied = table.with_copies(kept)
    return {name: copied[name] for name in kept}


def _check_is_attribute(name: Hashable, attributes: Sequence[Hashable]) -> None:
    if name not in attributes:
        hint = suggest_name(name, attributes, "attributes")
        raise OptionError(f"{name!r} is not in ", Option("sensitive_cols"), f". {hint}")


def _check_attributes(attributes: Sequence[Hashable], reference: object, intersections: Intersections) -> None:
    """Raise an error unless there are attributes, and `reference` and `intersections` are well formed and name them."""
    if not attributes:
        raise OptionError(Option("sensitive_cols"), " is empty. Name at least one attribute, such as sex.")
    if not isinstance(reference, Mapping | None):
        raise TypeError(f"reference is {reference!r}. Give a dict, such as {{'sex': 'male'}}.")
    crossed = [] if isinstance(intersections, bool) else list(map(as_name_list, intersections))
    if any(len(set(names)) < 2 for names in crossed):
        raise ValueError(f"intersections is {intersections!r}. Give lists of attributes, such as [('sex', 'race')].")
    for name in itertools.chain(reference or (), *crossed):
        _check_is_attribute(name, attributes)


def _gaps_to_publish(results: AuditResults) -> dict[Hashable, Gap]:
    """Return each attribute's widest gap, unless either of its groups is too small to publish."""
    gaps = causes.widest_gaps(results)
    return {row["attribute"]: gap for row, gap in gaps if gap.groups["rows"].min() >= MIN_ROWS}


class Fairness:
    """An audit of whether a model or a decision treats some groups of people differently from others.

    Call `fit`, and then start with `summary()` or `report(path)`. `groups` compares the groups' selection rates and
    error rates, and applies the four-fifths rule. `proxies` finds the columns that give a sensitive attribute away, and
    `explain_gap` says which features account for a gap. XAIoGraphs' calls, such as `fairness_info`, work too.

    These are measurements, not a legal finding. A rate over no rows is NaN, and its grade is "not measurable".

    The summary and the report name no group of under 5 rows. The tables do, so guard them as you would the data.

    Args:
        destination_path: A folder to which `fit` writes the files for XAIoGraphs' viewer. By default, none are written.
        verbose: Has no effect. It is accepted so that programs written for XAIoGraphs run unchanged.
        backend: Where the rows are counted: "cuda", "cpu", "numpy" or "auto", as in `Explainer`.
        threads: The number of threads of the "cpu" back end. By default, all cores are used.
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
        self._results: AuditResults | None = None

    def fit(
        self,
        df: AnyTable,
        sensitive_cols: Names,
        target_col: Hashable | None = None,
        predict_col: Hashable | None = None,
        *,
        predict_type: str = "auto",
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
        """Count a table's rows by group, true class and predicted class, and return this object.

        Every group is kept, however small, and missing values form a group of their own. Rows without a prediction are
        left out, and rows without a true class count only for selection rates. If the fit fails, an earlier one stays.

        Args:
            df: Any table that `Explainer.fit` takes. It is not changed. Correlations, proxies and gaps read it again
                when you first ask for them, so do not change columns on a GPU, or the files behind a Dask DataFrame,
                until then.
            sensitive_cols: The sensitive attributes, such as sex and age. Each may have up to 1,000 groups.
            target_col: The column of true classes or amounts. Without it, you get no errors and no error rates.
            predict_col: The column of predicted classes, decisions or amounts or, with `threshold`, of scores. It is
                required.
            predict_type: "classes", or "numeric" for an amount such as a price, which is audited by its means and its
                errors. By default, fractions are amounts unless they may be probabilities, and so are over 20 whole
                numbers unless most of them equal the truth.
            threshold: Give this if the prediction holds scores. A score at or above it predicts `high_scores`.
            high_scores: The class that high scores predict. By default, the true class that they clearly go with.
            favourable: The class that people want, such as an approval. A group's selection rate is its share of
                that prediction. By default it is taken from the names of the classes and their columns. If those leave
                any doubt, you get the rates of every class, and no verdict.
            reference: A dict from an attribute to the group that the others are compared with. By default, it is the
                group with the highest selection rate, among those that are large enough or clearly above these.
            intersections: Lists of attributes whose groups are crossed, such as [("sex", "race")], or False for none.
                By default, every pair that makes at most 400 groups.
            min_rows: A smaller group is marked as too small to judge. With weights, its size is Kish's effective
                number of rows.
            bins: Bins for a numeric attribute with many values, such as {"age": [25, 40]}. By default, it gets five
                quantile bins, and any badly treated range that those would hide gets its own. {name: False} keeps every
                value, which is the default for a name that suggests codes, such as ethnicity.
            feature_cols: The columns that may be proxies or account for a gap. By default, all other columns, but the
                model's own output, such as its score, is then left out of a gap.
            id_col: The column that identifies the rows, as in `Explainer.fit`.
            count_col: In an aggregated table, the column that says how many rows each record stands for.
            weight_col: The column of survey or sampling weights, by which every rate is weighted.
            spelling: How the table writes numbers, dates and missing values, as in `Explainer.fit`.
        """
        options = self._options._checked_options()
        if predict_col is None:
            raise ValueError("predict_col is not given. Name the column of predictions or decisions.")
        attributes = as_name_list(sensitive_cols)
        _check_attributes(attributes, reference, intersections)
        check_threshold(threshold)
        predict_type = check_choice("predict_type", predict_type, PREDICT_TYPES)
        min_rows = check_positive_int("min_rows", min_rows)
        df = open_table(df, options.hardware)
        table = Table.of(df)
        table.check_columns(attributes, "sensitive")
        table.check_columns([predict_col], "prediction")
        table.check_columns([] if target_col is None else [target_col], "truth")
        outcome_cols = list(dict.fromkeys(name for name in (predict_col, target_col) if name is not None))
        roles = assign_roles(
            table,
            feature_cols,
            outcome_cols,
            id_col=id_col,
            count_col=count_col,
            weight_col=weight_col,
            always_include=attributes,
            bins=bins,
            spelling=spelling,
        )
        if options.destination:
            writing.check_folder(options.destination, "destination_path")

        attribute_options = {name: roles.features[name] for name in attributes}
        request = AuditRequest(
            roles, attribute_options, predict_col, target_col, threshold, high_scores, favourable, predict_type
        )
        snapshot = _snapshot(df, [*roles.features, *outcome_cols, roles.id, roles.count, roles.weight])
        with Runner(options.hardware) as runner:
            audit = take_audit(open_source(snapshot, Table.of(snapshot), roles, options.hardware, runner), request)
        if audit.amounts:
            check_no_class_options(destination_path=options.destination)
        if not isinstance(intersections, bool):
            intersections = list(map(as_name_list, intersections))  # a copy, since the caller may change the lists
        results = AuditResults(snapshot, options.hardware, audit, min_rows, dict(reference or {}), intersections)
        if reference:
            _ = results.groups  # Refuse a reference that is not a group now, rather than at the first result.
        if options.destination:
            # Another object writes the files, so that this one keeps its earlier fit if that fails.
            writer = Fairness()
            writer._results = results
            writer._write_viewer_files(options.destination)
        self._results = results
        return self

    def _fitted(self, member: str) -> AuditResults:
        """Return the fit's results, or raise a NotFittedError that names the `member` that needs them."""
        if self._results is None:
            raise NotFittedError(f"{member} is not available yet. Call fit() first.")
        return self._results

    def _fitted_to_classes(self, member: str) -> AuditResults:
        """Return the fit's results for a `member` that needs classes. Raise a NotFittedError if it has amounts."""
        results = self._fitted(member)
        if results.audit.amounts:
            name = results.audit.request.prediction
            raise NotFittedError(f"{member} needs classes, but {name!r} holds amounts. Read groups, or give threshold.")
        return results

    def _write_viewer_files(self, folder: Path) -> None:
        by_criterion = {criterion: self._criterion_info(criterion) for criterion in criteria.RATE_BY_CRITERION}
        has_truth = self._fitted("fit").audit.request.truth is not None
        confusion = self.confusion_matrix if has_truth else pd.DataFrame()
        files = xaioweb_fairness.fairness_files(
            by_criterion, self.fairness_global_info, self.highest_correlation_features, confusion
        )
        xaioweb.write_files(folder, files)

    def summary(self, *, with_gaps: bool = False) -> list[str]:
        """Return the findings as a list of paragraphs. The first says which class was taken as favourable.

        No group of under 5 rows is named, and its figures cannot be worked out from the others.

        Args:
            with_gaps: Also say why each attribute's widest gap exists. That takes about one fit for each attribute.
        """
        results = self._fitted("summary()").to_publish
        gaps = _gaps_to_publish(results) if with_gaps else {}
        paragraphs = [fairness_text.favourable_outcome_sentences(results.audit)]
        for position, table in enumerate(results.groups):
            name = table["attribute"].iloc[0]
            paragraphs.append(f"{name}: {' '.join(fairness_text.attribute_paragraphs(results, position))}")
            if name in gaps:
                paragraphs.append(gaps[name].sentence)
        if notes := " ".join(fairness_text.coverage_sentences(results)):
            paragraphs.append(notes)
        return [*paragraphs, fairness_text.caution(results.audit)]

    def report(self, path: str | os.PathLike, *, source: str | None = None) -> None:
        """Write the findings, with gaps and proxies, as one HTML page that works offline.

        The page holds no single row's values, and no figure for a group of under 5 rows.

        Args:
            path: The file to write.
            source: A name for the data, which the page shows among its details.
        """
        results = self._fitted("report()").to_publish
        writing.check_file(Path(path), [], "`report`")
        fairness_page.write_fairness(Path(path), results, self.proxies, source)

    def _repr_html_(self) -> str | None:
        if self._results is None:
            return None
        return html.in_notebook(fairness_page.TITLE, fairness_page.audit_opening(self._results.to_publish))

    @property
    def groups(self) -> pd.DataFrame:
        """A table with a row for each group of each attribute and intersection, for the favourable class.

        If that class is unknown, there are rows for every class. The columns are:

        - `attribute`, `group`, the class as `target_label` and in words as `outcome`, and the `reference` group.
        - `rows`, and `too_small` if the group has fewer than `min_rows`.
        - `four_fifths`: "passes" or "fails", by whether the selection rate reaches 0.8 times the reference's. A lower
          rate that is not significant is "may be chance". Other values are "reference", "too small", "not measurable"
          and, if the favourable class is unknown, "no verdict".
        - `selection_rate` and, with true classes, `true_positive_rate`, `false_positive_rate` and `precision`. Each has
          a 95% interval (`_low`, `_high`), and its `_gap` and `_ratio` to the reference's rate. The gap in selection
          rate has an interval too (`_gap_low`, `_gap_high`).
        - For a numeric prediction, in place of those rates: its `mean` and, with true amounts, their `true_mean`, the
          `mean_error` (the prediction less the truth) and the `mean_absolute_error`. `too_few_truths` is to those
          what `too_small` is to the mean.
        """
        return pd.concat(self._fitted("groups").groups, ignore_index=True)

    def _groups_to_publish(self) -> pd.DataFrame:
        """Return the rows of `groups` whose figures the report would show."""
        table = pd.concat(self._fitted("groups").to_publish.groups_to_publish, ignore_index=True)
        return table[table["is_shown"]]

    @property
    def proxies(self) -> pd.DataFrame:
        """A table of how well each other `column` predicts each `attribute`, the strongest first within an attribute.

        The `strength` is Goodman and Kruskal's τ, from 0 for not at all to 1 for certainly. Each column is measured by
        itself, so several together may reveal more.
        """
        return self._fitted("proxies").proxies.copy()

    def explain_gap(self, attribute: Hashable, group: Hashable | None = None) -> Gap:
        """Explain why a group's selection rate or mean differs from the reference group's, by `xaio_gpu.explain_gap`.

        The truth, the model's own output and any column that restates the attribute are not used as features. If a
        column may be the model's score, the result's `without` holds the gap without it.

        Args:
            attribute: One of the sensitive attributes.
            group: The group to compare with the reference. By default it is the worst treated, or that with the widest
                gap if no outcome is known to be favourable. Groups that are large enough to judge come first.

        Returns:
            A `Gap` whose first group is the reference.
        """
        results = self._fitted("explain_gap()")
        _check_is_attribute(attribute, list(results.audit.request.attributes))
        row = causes.compared_row(results, attribute, group)
        if row is None:
            raise ValueError(f"Column {attribute!r} has no two groups with enough rows, so there is no gap.")
        # The caller may change the tables, and later results use the cached gap. pandas shares the dicts in a column.
        gap = copy.deepcopy(causes.explain_row(results, row))
        for each in filter(None, [gap, gap.without]):
            each.segments["conditions"] = each.segments["conditions"].map(copy.copy)
        return gap

    @property
    def gap_features(self) -> pd.DataFrame:
        """A table of the features that account for each attribute's widest gap, as `explain_gap` finds them.

        The columns are `attribute`, `group`, `reference`, `target_label`, `feature`, and the `contribution` with its
        95% interval from `low` to `high`. Each gap's last row is its remainder, whose feature is None.
        """
        rows = []
        for group_row, gap in causes.widest_gaps(self._fitted("gap_features")):
            low, high = gap.remainder_interval
            remainder = {"feature": None, "contribution": gap.remainder, "low": low, "high": high}
            rows += [group_row.to_dict() | part for part in [*gap.mix.to_dict("records"), remainder]]
        return typed_table(rows, _GAP_FEATURE_DTYPES)

    @property
    def fairness_info(self) -> pd.DataFrame:
        """A table of the scores for independence, separation and sufficiency, by attribute, class and group.

        A score is the size of the difference in one rate between the group and all other rows, so 0 is best. Each
        criterion has the columns `_score`, `_category` (its grade) and `_score_weight` (its weight in the global
        score). A group that is too small to judge has the category "too small". If an attribute has just two groups,
        they share a row.
        """
        results = self._fitted_to_classes("fairness_info")
        return pd.concat(map(criteria.info_table, results.crosstabs, results.scores), ignore_index=True)

    def _criterion_info(self, criterion: str) -> pd.DataFrame:
        keys = ["sensitive_feature", "sensitive_value", "target_label"]
        return self.fairness_info[[*keys, f"{criterion}_score", f"{criterion}_category"]]

    @property
    def independence_info(self) -> pd.DataFrame:
        """A table of the scores and grades for independence, by attribute, class and group.

        Independence compares the selection rate: the share of rows that are predicted to be in the class.
        """
        return self._criterion_info("independence")

    @property
    def separation_info(self) -> pd.DataFrame:
        """A table of the scores and grades for separation, by attribute, class and group.

        Separation compares the true positive rate: the share predicted to be in the class, among the rows that are.
        """
        return self._criterion_info("separation")

    @property
    def sufficiency_info(self) -> pd.DataFrame:
        """A table of the scores and grades for sufficiency, by attribute, class and group.

        Sufficiency compares the precision: the share that truly are in the class, among the rows predicted to be.
        """
        return self._criterion_info("sufficiency")

    @property
    def fairness_global_info(self) -> pd.DataFrame:
        """A table with a row for each attribute, and each criterion's weighted `_global_score` and its `_category`.

        A weighted score can hide a small group that is treated badly. So each criterion also has a `_worst_group`, the
        worst treated of those that can be judged, with its own `_worst_score` and `_worst_category`.
        """
        results = self._fitted_to_classes("fairness_global_info")
        pairs = zip(results.crosstabs, results.scores, strict=True)
        rows = [criteria.global_row(crosstab, scores, results.leading_class) for crosstab, scores in pairs]
        return typed_table(rows, {name: float if name.endswith("score") else object for name in rows[0]})

    @property
    def fairness_categories_score(self) -> pd.DataFrame:
        """A table of the grades, as `category`, and their highest scores from 0 to 1, as `limit_score_pct`."""
        return pd.DataFrame(criteria.GRADE_LIMITS.items(), columns=["category", "limit_score_pct"])

    @staticmethod
    def get_fairness_category(score: float) -> str:
        """Return a score's grade, from A+ for up to 0.02 to E for over 0.25, or "not measurable" for NaN."""
        return criteria.grade(score)

    @property
    def target_values(self) -> np.ndarray:
        """The classes, in the order in which they first appear in the prediction, and then in the truth."""
        return object_array(self._fitted_to_classes("target_values").audit.classes.names)

    @property
    def confusion_matrix(self) -> pd.DataFrame:
        """The unweighted numbers of rows, by true class (down) and predicted class (across). It needs `target_col`."""
        results = self._fitted_to_classes("confusion_matrix")
        request = results.audit.request
        if request.truth is None:
            raise NotFittedError("A confusion matrix needs the true classes. Fit with target_col.")
        classes = results.audit.classes.names
        return criteria.confusion_matrix(results.crosstabs[0], classes, request.truth, request.prediction)

    @property
    def correlation_matrix(self) -> pd.DataFrame:
        """The absolute Pearson correlations between the columns, above the diagonal, as in XAIoGraphs.

        Text is coded in sorted order, so the figures depend on how it is spelt. Those of `proxies` do not.
        """
        return self._fitted("correlation_matrix").correlations.copy()

    @property
    def highest_correlation_features(self) -> pd.DataFrame:
        """A table of the pairs in `correlation_matrix` that are above 0.9.

        The columns are `feature_1`, `feature_2`, `correlation_value`, and `is_correlation_sensible`, which is true if
        either of the two is a sensitive attribute.
        """
        results = self._fitted("highest_correlation_features")
        return correlation.highest_pairs(results.correlations, list(results.audit.request.attributes))

    def _group_scores(
        self,
        df: AnyTable,
        attribute: Hashable,
        truth: Hashable | None,
        prediction: Hashable,
        label: Hashable,
        group: Hashable,
    ) -> tuple[float, float, float]:
        """Return the three criteria's scores for one class and one group, from a separate audit of that attribute."""
        separate = Fairness(backend=self._options.backend, threads=self._options.threads)
        bins = {attribute: False} if isinstance(group, numbers.Real) else None  # A number names a value, not a bin.
        separate.fit(df, [attribute], truth, prediction, predict_type="classes", feature_cols=[attribute], bins=bins)
        results = separate._fitted("fit")
        classes = results.audit.classes.names
        groups = results.crosstabs[0].group_names
        class_position = find_label(label, classes)
        if class_position is None:
            raise KeyError(f"There is no class {label!r}. {suggest_name(label, classes, 'classes')}")
        group_position = find_label(MISSING if group is None else group, groups)
        if group_position is None:
            raise KeyError(f"Column {attribute!r} has no group {group!r}. {suggest_name(group, groups, 'groups')}")
        row = results.scores[0].iloc[class_position * len(groups) + group_position]
        independence, separation, sufficiency = (
            float(row[f"{criterion}_score"]) for criterion in criteria.RATE_BY_CRITERION
        )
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
        """Return the scores for independence, separation and sufficiency of one group and one class.

        This needs no fit, and changes none. Each score is the size of a difference between the group and all other
        rows, so 0 is best.

        Args:
            df: Any table that `fit` takes.
            sensitive_col: The sensitive attribute.
            target_col: The column of true classes.
            predict_col: The column of predicted classes.
            target_label: The class.
            sensitive_value: The group, or None for the rows in which the attribute is missing.

        Raises:
            KeyError: If the table has no such class or group.
        """
        return self._group_scores(df, sensitive_col, target_col, predict_col, target_label, sensitive_value)

    def independence_score(
        self,
        df: AnyTable,
        sensitive_col: Hashable,
        predict_col: Hashable,
        target_label: Hashable,
        sensitive_value: Hashable,
    ) -> float:
        """Return the size of the difference in selection rate between one group and all other rows, for one class.

        This needs no fit. `fairness_metrics` describes the arguments.
        """
        return self._group_scores(df, sensitive_col, None, predict_col, target_label, sensitive_value)[0]

    def separation_score(
        self,
        df: AnyTable,
        sensitive_col: Hashable,
        target_col: Hashable,
        predict_col: Hashable,
        target_label: Hashable,
        sensitive_value: Hashable,
    ) -> float:
        """Return the size of the difference in true positive rate between one group and all other rows, for one class.

        This needs no fit. `fairness_metrics` describes the arguments.
        """
        return self._group_scores(df, sensitive_col, target_col, predict_col, target_label, sensitive_value)[1]

    def sufficiency_score(
        self,
        df: AnyTable,
        sensitive_col: Hashable,
        target_col: Hashable,
        predict_col: Hashable,
        target_label: Hashable,
        sensitive_value: Hashable,
    ) -> float:
        """Return the size of the difference in precision between one group and all other rows, for one class.

        This needs no fit. `fairness_metrics` describes the arguments.
        """
        return self._group_scores(df, sensitive_col, target_col, predict_col, target_label, sensitive_value)[2]


def published_results(fairness: Fairness) -> AuditResults:
    """Return an audit's results without the groups that must be kept private, for the package's own plots."""
    return fairness._fitted("plot.fairness()").to_publish
