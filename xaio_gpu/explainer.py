"""The `Explainer` class: a thin front for fitting, explaining, reporting and saving."""

import copy
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, overload

import numpy as np
import pandas as pd

from . import storage
from .analyses.drift.drift_result import Drift
from .analyses.drift.measuring import DriftOptions, measure_drift
from .analyses.segments.fit_segments import find_segments
from .common.errors import NotFittedError
from .common.options import check_positive_int
from .encoding.codebook import Coding
from .encoding.roles import Bins, Groups, Names, assign_roles
from .encoding.target_form import TargetForm
from .engine.pattern_results import NO_INTERACTIONS
from .engine.table_engine import TableEngine
from .explanation.batched import BatchedRowExplainer, NewBatches, columns_to_explain, feed_parts, rows_to_show
from .explanation.explanation import Explanation
from .explanation.levels import FeatureLevels, LevelDetail, fitted_levels
from .explanation.row_explainer import RowExplainer
from .files import writing
from .fit import fit_table
from .models.comparison import Comparison
from .parameters import Parameters
from .reasons.wording import check_wording, read_wording, wording_table
from .report import notebook, xaioweb
from .report.fit_report import write_report
from .results import drift_counts
from .results.fit_result import Fit
from .results.global_tables import interaction_table
from .results.new_rows import IdChoice
from .results.own_values import OwnValues
from .selection.preparation import preparation_table
from .shapley import lide_limits
from .tables.batched_table import ScannedTable, open_table
from .tables.dask_frames import Partitioned, is_partitioned
from .tables.frames import AnyTable
from .tables.separate_target import resolve_target
from .text.spelling import Reading, SpellingOption

if TYPE_CHECKING:
    from .explanation.lazy import LazyExplanation


class Explainer(Parameters):
    """An explainer of a table's target, by exact Shapley values from the data alone. It needs no model.

    Call `fit` with a table and the name of its target, which may be a model's output, a rule's decision or a real
    outcome. Then:

    - `global_explainability` ranks the features. `fidelity` and `chance_level` say how far to trust that ranking.
    - `explain` returns the Shapley values of the fitted rows or of new ones, and `report` writes an HTML page.
    - `save` keeps the fit, and `Explainer.load` restores it.

    Every table and array is built afresh each time that you read it, so you can change it freely. After a fit of a Dask
    DataFrame, the per-row results are Dask DataFrames and arrays. The options below are attributes, which you can set
    at any time.

    Args:
        importance_engine: "direct" says what moves the target when the other columns are equal. "smoothed" says what
            goes with the target, so a proxy shares the credit of the column that it is correlated with. "LIDE" gives
            the numbers that XAIoGraphs gives.
        destination_path: A folder to which `fit` writes the files for XAIoGraphs' viewer. By default, none are written.
        number_of_features: The largest number of features to explain. By default there is no limit. For LIDE, the
            default is 8 and the maximum is 24.
        verbose: Above 0, shows progress bars on standard error.
        link: The scale on which effects add up: "identity", "logit", "log", or "auto" to choose by the target. LIDE has
            no link.
        backend: "cuda", "cpu", "numpy" or "auto". All give the same results. "auto" uses a GPU when that should be
            faster, and "cpu" otherwise. If the GPU fails, "auto" warns and continues on the CPU.
        threads: The number of threads for the "cpu" back end. The default is all cores.
        memory_budget: The working memory of LIDE, and for a table that is read in batches, in bytes. The default is
            512 MiB or, for LIDE on a GPU, half of its free memory.
        max_work: The amount of work above which a LIDE fit is refused. That work can double with each feature.

    Example:
        >>> from xaio_gpu.datasets import load_titanic
        >>> explainer = Explainer().fit(load_titanic(), target_cols="survived")
        >>> explainer.global_explainability["feature"].tolist()[:3]
        ['gender', 'class', 'age']
        >>> explainer.explain().shape  # rows, features, classes
        (1309, 8, 2)
    """

    _fitted: RowExplainer | None = None

    def fit(
        self,
        df: AnyTable,
        feature_cols: Names | AnyTable | None = None,
        target_cols: Names | None = None,
        num_samples_local_expl: int = 100,
        num_samples_global_expl: int | None = None,
        batch_size_expl: int | None = None,
        train_stratify: bool = True,
        *,
        y: AnyTable | None = None,
        id_col: Hashable | None = None,
        count_col: Hashable | None = None,
        weight_col: Hashable | None = None,
        target_type: str = "auto",
        always_include: Names | None = None,
        bins: Bins = None,
        groups: Groups = None,
        spelling: SpellingOption = None,
    ) -> Self:
        """Prepare a table's columns, select the features, and find how they drive the target.

        You do not need to encode labels or fill in missing values first. If the fit fails or is interrupted, the
        explainer keeps its previous one.

        Args:
            df: A pandas, Polars, cuDF or Dask DataFrame, a PyArrow Table, a NumPy or CuPy array, or a dict of columns.
                Or a table to read in batches: the path of a Parquet file or folder, an Arrow dataset, a Polars
                LazyFrame or a DuckDB relation. It is not changed.
            feature_cols: The candidate features. The default is every column that has no other role. Without
                `target_cols`, this argument may be the target itself, as in `fit(X, y)`.
            target_cols: One column of labels, probabilities or numbers, or one column for each class.
            num_samples_local_expl: The number of ids in `sample_ids_to_display`.
            num_samples_global_expl: Explains only a sample of this many rows, stratified by class. All rows are still
                used for the fit.
            batch_size_expl: Ignored, and accepted for programs written for XAIoGraphs. See `memory_budget`.
            train_stratify: Ignored, and accepted for programs written for XAIoGraphs. Samples are always stratified.
            y: The target itself, in place of `target_cols`: a Series, an array, a list, or a table with one column for
                each class. It is matched to the rows by position.
            id_col: The column that identifies the rows. The default is `id` if there is one, and else the index.
            count_col: The column of row counts in an aggregated table.
            weight_col: The column of survey or sampling weights. They change the means, but add no evidence.
            target_type: How to read a single target column: "classes", "probability", "numeric" or "auto".
            always_include: Features to select whatever their rank. They count toward `number_of_features`.
            bins: How to bin the columns that have many numbers. By default, the engine chooses. An integer gives each
                that many quantile bins, and False leaves all columns as they are. A dict gives single columns an
                integer, a list of edges or False, and its key None stands for all other columns.
            groups: Columns to explain as one feature, by that feature's name: `{"address": ["city", "zip"]}`.
            spelling: How numbers and dates are written in text, where that is ambiguous: `{"decimal": ",", "dates":
                "day-first"}`. The other keys are `years_from`, `missing` and `keep_case`.

        Returns:
            The explainer itself.
        """
        options = self._checked_options()
        settings = options.fit_settings(target_type, num_samples_global_expl, num_samples_local_expl)
        opened = open_table(df, options.hardware)
        df, table, feature_cols, target_cols = resolve_target(opened, feature_cols, target_cols, y)
        roles = assign_roles(
            table,
            feature_cols,
            target_cols,
            id_col=id_col,
            count_col=count_col,
            weight_col=weight_col,
            always_include=always_include,
            bins=bins,
            groups=groups,
            spelling=spelling,
        )
        lide_limits.check_feature_count(
            options.number_of_features,
            roles.candidate_count,
            len(roles.always_included),
            in_one_game=not settings.uses_surrogate,
        )
        if options.destination:
            writing.check_folder(options.destination, "destination_path")

        fit = fit_table(df, table, roles, settings, options)
        if self._fitted:
            fit = fit.with_engine(wording=self._fitted.fit.engine.wording)
        fitted = RowExplainer(fit, fit.backend, OwnValues.of(table, fit.engine))
        if isinstance(opened, ScannedTable):
            fitted = BatchedRowExplainer(fit, fit.backend, origin=opened.origin)
        if options.destination:
            xaioweb.write_explainer_files(options.destination, fit, fitted.sample())
        self._fitted = fitted
        return self

    def _row_explainer(self, wanted: str) -> RowExplainer:
        """Return the fit with its caches. `wanted` names the caller's result, in the error if there is no fit."""
        if self._fitted is None:
            raise NotFittedError(f"{wanted} is not available yet. Call fit() first.")
        return self._fitted

    def _output_path(self, path: str | os.PathLike) -> Path:
        """Return a path to write to. Raise ValueError if that would change the files of the fitted table."""
        if isinstance(self._fitted, BatchedRowExplainer):
            writing.check_not_input(Path(path), self._fitted.origin.paths, "path")
        return Path(path)

    def _with_fitted_rows(self, wanted: str) -> RowExplainer:
        """Return the fit with its caches, for a result that needs the fitted rows, which a loaded fit lacks."""
        fitted = self._row_explainer(wanted)
        fitted.fit.require_fitted_rows(wanted)
        return fitted

    def _fit(self, wanted: str) -> Fit:
        return self._row_explainer(wanted).fit

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _repr_html_(self) -> str:
        if self._fitted is None:
            return notebook.unfitted_html(repr(self))
        return notebook.fit_html(self._fitted.fit)

    @overload
    def explain(self, df: None = None) -> Explanation: ...
    @overload
    def explain(self, df: Partitioned, *, id_col: IdChoice = None, check_feed: bool = True) -> "LazyExplanation": ...  # type: ignore[overload-overlap]
    @overload
    def explain(self, df: object, *, id_col: IdChoice = None, check_feed: bool = True) -> Explanation: ...
    def explain(
        self, df: object = None, *, id_col: IdChoice = None, check_feed: bool = True
    ) -> "Explanation | LazyExplanation":
        """Return the Shapley values of the fitted rows, or of new ones. It is safe to call from several threads.

        Args:
            df: New rows, in any table that `fit` takes, or one row as a dict. The features are found by name, and those
                that add nothing may be absent. The target is optional, and gives the rows their residuals. The default
                is the fitted rows, or the sample of them that `num_samples_global_expl` asked for.
            id_col: The column that identifies the new rows, or False for their index. The default is the fit's.
            check_feed: Whether to refuse new rows in which a column looks broken. Single unusual values are flagged in
                the reason codes either way.

        Returns:
            An Explanation or, for rows on Dask, a LazyExplanation. The Explanation of a table that is read in batches
            also has `batches`, `to_parquet` and `values_to_parquet`, which never hold all its rows.

        Raises:
            BrokenFeedError: A column that matters is missing, unseen, out of range or stuck at one number in nearly all
                of the new rows.
        """
        if df is None:
            if id_col is not None:
                raise ValueError(
                    f"id_col is {id_col!r}, but no new rows are given, and the fitted rows keep the ids of the fit. "
                    "Pass the rows too, as in explain(df, id_col=...), or give id_col to fit()."
                )
            return self._with_fitted_rows("explain()").explain_fitted(self._checked_options().hardware)
        fitted = self._row_explainer("explain()")
        options = self._checked_options()
        df = open_table(df, options.hardware)
        if isinstance(df, ScannedTable):
            return NewBatches(df, fitted, options, id_col, check_feed)
        return fitted.explain_new(df, options, id_col, check_feed=check_feed)

    def check_feed(self, parts: Iterable[AnyTable]) -> None:
        """Check new rows that arrive as several tables, as `explain` would check them if they were one.

        Raises BrokenFeedError if a column that matters looks broken.
        """
        fitted = self._row_explainer("check_feed()")
        hardware = self._checked_options().hardware
        parts = open_table(parts, hardware)
        needed = partial(columns_to_explain, engine=fitted.fit.engine, id_col=False)
        with closing(feed_parts([parts] if isinstance(parts, ScannedTable) else parts, needed, hardware)) as tables:
            fitted.check_feed(tables, hardware)

    def segments(
        self,
        target: Hashable | None = None,
        *,
        direction: str = "both",
        max_conditions: int = 3,
        min_rows: int = 20,
        top: int = 10,
    ) -> pd.DataFrame:
        """Return the segments that stand out: combinations of feature values whose target differs most from the rest.

        Every column is searched. Each segment is found on half of the fitted rows and confirmed on the other half. It
        must add something both to the broader segments that contain it and to those listed before it. Pure noise gives
        an empty table.

        Args:
            target: The class. The default is the "yes" of two classes, or all of three or more.
            direction: Whether to look for a "high" target, a "low" one, or "both".
            max_conditions: The most features in a segment.
            min_rows: The fewest rows in a segment.
            top: The most segments to return.

        Returns:
            A table with a row for each segment. Its columns are conditions (a dict from each feature to its value, to
            a pandas Interval, or to a tuple of alternatives), rows, share, mean, lift (the mean divided by the overall
            mean), low and high (a 95% interval), overall, measured_rows, is_cautious, plain_mean, target (the class)
            and units. The columns title, where and description say the same in words.
        """
        hardware = self._checked_options().hardware
        return find_segments(self._fit("segments()"), hardware, target, direction, max_conditions, min_rows, top)

    def drift(
        self, df: AnyTable, target: Hashable | None = None, *, by: Hashable | None = None, period: str | None = None
    ) -> Drift:
        """Return how some new rows differ from the fitted ones, and how far that moves the expected target.

        Every column of the fit that the new rows hold is compared, whether or not it has an effect. If they hold the
        target too, the result also says whether the fit still holds.

        Args:
            df: New rows, in any table that `fit` takes, or an iterator of such tables. They need no target. A broken
                feed is described, and not refused.
            target: The class whose expected chance is followed. The default is the "yes" of two classes, or else the
                class that moved most.
            by: A column of groups or of dates. Each group or period is then compared with the fit by itself.
            period: How to divide the dates of `by`: "day", "week", "month", "quarter" or "year". The default is the
                shortest that makes at most 24 periods.

        Returns:
            A DataFrame with a row for each column, the worst first, and the findings in words as its `sentence`. Its
            main columns are feature, psi (the population stability index), worth_shift (its part of the change in the
            mean expected target), drifted and description. `totals` has the figures of the new rows as a whole.
        """
        hardware = self._checked_options().hardware
        needed = partial(drift_counts.columns_to_read, engine=self._fit("drift()").engine, by=by)
        with closing(feed_parts(df if isinstance(df, Iterator) else [df], needed, hardware)) as parts:
            new_rows = df if is_partitioned(df) else parts
            return measure_drift(lambda: self._fit("drift()"), new_rows, DriftOptions(target, by, period), hardware)

    def sample(self, size: int | None = None, *, ids: Sequence[Hashable] | None = None) -> Explanation:
        """Return the explanation of some fitted rows. It is in main memory, even after a fit on Dask.

        Args:
            size: The number of rows, which are stratified by class. The default is the rows of `sample_ids_to_display`.
            ids: The ids of the rows to return instead, in this order.
        """
        fitted = self._with_fitted_rows("sample()")
        if ids is not None:
            return Explanation(fitted.with_ids(ids))
        return Explanation(fitted.sample(None if size is None else check_positive_int("size", size)))

    def save(self, path: str | os.PathLike) -> None:
        """Write the fit to one file, which `Explainer.load` reads on any machine and in any later version.

        Use this for any fit that you want to keep. An explainer can also be pickled, but as in scikit-learn, a pickle
        is only for passing it between processes that run the same version.

        The file holds no rows, no ids and no pickle, and it is written atomically. It does give away the target of
        every distinct row if `holds_targets` is true, as for a LIDE fit. Guard such a file as you would the data.
        """
        storage.save(self._fit("save()"), self._output_path(path))

    @classmethod
    def load(cls, path: str | os.PathLike, **options: str | float | None) -> Self:
        """Return a saved explainer, which gives new rows exactly the values that the original gave them.

        It also has the global tables, `fidelity` and `chance_level`. The file holds no rows, so the per-row tables,
        `sample`, `segments` and `explain()` without an argument are not available.

        Loading does not start CUDA, so a server may load and then fork.

        Args:
            path: A file that `save` wrote, on any machine.
            options: The constructor's options for this machine: backend, threads, memory_budget, max_work and verbose.
        """
        fit = storage.load(path)
        settings = fit.settings
        explainer = cls(
            settings.engine_name, None, settings.number_of_features, link=settings.link, max_work=settings.max_work
        )
        backend = explainer.set_params(**options)._checked_options().hardware.backend
        explainer._fitted = RowExplainer(fit, "cpu" if backend == "auto" else backend)
        return explainer

    def chance_level(self, n_shuffles: int = 19, seed: int = 0) -> pd.DataFrame:
        """Return each feature's importance beside the importance that pure noise could have reached in its place.

        The chance level allows for the search through all columns, interactions and cut-offs. Despite the arguments'
        names, nothing is shuffled. Reports and plots always use the default risk, whatever you pass here.

        Args:
            n_shuffles: Sets the risk. A table of pure noise has any feature above chance at most about once in
                `n_shuffles` + 1 fits.
            seed: Has no effect, since nothing is drawn at random.

        Returns:
            A table with the columns feature, importance, chance_level and above_chance.
        """
        table = self._fit("chance_level()").chance_level(risk=1 / (check_positive_int("n_shuffles", n_shuffles) + 1))
        if table is None:
            raise NotFittedError("A file of format 1 holds no chance level. Fit again, and save that.")
        return table

    @property
    def fidelity(self) -> float:
        """The share of the target's variance that the explanation accounts for on held-out rows (R²).

        It is computed when you first read it or save the fit, which can take as long as two more fits. It is NaN for a
        fit that was loaded from a file of format 1.
        """
        return float(self._fit("fidelity").diagnostics.fidelity.r2)

    @property
    def fidelities(self) -> dict[str, float]:
        """The held-out scores by name: "r2" and, where they suit the target, "deviance_explained" and "auc"."""
        measures = self._fit("fidelities").diagnostics.fidelity._asdict()
        return {name: float(value) for name, value in measures.items() if name == "r2" or not np.isnan(value)}

    @property
    def interactions(self) -> pd.DataFrame:
        """The pairs of features that act together, strongest first. Not available for LIDE.

        The columns are feature_1, feature_2, importance and rank. The importance is the pair's mean absolute Shapley
        interaction index, on the link's scale.
        """
        engine = self._fit("interactions").engine
        if not isinstance(engine, TableEngine):
            raise NotFittedError(NO_INTERACTIONS)
        return interaction_table(engine)

    @property
    def families(self) -> list[list[Hashable]]:
        """The sets of explained features that are near copies of each other, and so share their credit."""
        return self._fit("families").families()

    def report(
        self,
        path: str | os.PathLike,
        ids: Sequence[Hashable] | None = None,
        *,
        df: AnyTable | None = None,
        rows: int | None = None,
        study: Comparison | None = None,
        source: str | None = None,
    ) -> None:
        """Write one self-contained HTML page that explains the fit to a reader who does not know Shapley values.

        The page tests the features against chance, as `chance_level()` does by default. It shows anonymous examples,
        unless `ids`, `df` or `rows` asks for real rows, which it shows with their ids and targets.

        Args:
            path: The file to write.
            ids: The ids of at most 1,000 real rows to show.
            df: New rows to show. If they are too many, an even sample is shown, which for a Dask DataFrame comes from
                its first 10,000 rows, and for a table in batches from its first batch. A loaded explainer has no other
                real rows.
            rows: The number of real rows to show, at most 1,000. Fitted rows are stratified by class.
            study: A result of `compare_importances`, to show first.
            source: A name for the data, which the page records.
        """
        fitted = self._row_explainer("report()")
        options = self._checked_options()
        df = open_table(df, options.hardware)
        if isinstance(df, ScannedTable):
            df = rows_to_show(df, fitted.fit.engine, by_id=ids is not None)
        write_report(self._output_path(path), fitted, options, ids=ids, df=df, rows=rows, study=study, source=source)

    @property
    def backend_used(self) -> str:
        """The back end that ran the fit: "cuda", "cpu" or "numpy". On Dask, it names all that took part.

        For a loaded explainer, it is the back end of the latest `explain(df)`.
        """
        return self._row_explainer("backend_used").backend_used

    @property
    def target(self) -> TargetForm:
        """A description of the target: its kind, its columns and its classes."""
        return copy.deepcopy(self._fit("target").engine.target)

    @property
    def codebook(self) -> list[Coding]:
        """The coding of each explained feature, best first, with its labels and any bin edges.

        The coding of a group lists its columns in `members`.
        """
        return [coding.copy() for coding in self._fit("codebook").engine.codebook]

    @property
    def id_column(self) -> Hashable | None:
        """The name of the column that identified the fitted rows, or None if there was none."""
        return self._fit("id_column").engine.id_name

    @property
    def count_column(self) -> Hashable | None:
        """The name of the fitted table's column of row counts, or None if there was none."""
        return self._fit("count_column").engine.count_name

    @property
    def reading(self) -> Reading:
        """The rules by which text in new rows is parsed, which are those of the fitted table. `save` keeps them."""
        return copy.deepcopy(self._fit("reading").engine.reading)

    @reading.setter
    def reading(self, reading: Reading) -> None:
        fitted = self._row_explainer("reading")
        if reading != fitted.fit.engine.reading:
            fitted.fit = fitted.fit.with_engine(reading=copy.deepcopy(reading))

    @property
    def fit_id(self) -> str:
        """A hash that identifies the fit in its reason codes and saved file. Equal fits have one id on any machine."""
        return self._fit("fit_id").engine.fit_info.fit_id

    @property
    def holds_targets(self) -> bool:
        """Whether a saved file would reveal the target of every distinct row.

        That is so for a LIDE fit, for a formula (a complete table with no noise), and for a file of format 1.
        """
        return self._fit("holds_targets").engine.holds_targets

    @property
    def wording(self) -> pd.DataFrame | None:
        """The approved wording of reasons, or None if there is none.

        The table has the columns feature, direction, value, target, code and text. Set it to such a table, to a file's
        path, or to None. `save` keeps it, and so does the next `fit`.
        """
        phrases = self._fit("wording").engine.wording
        return wording_table(phrases) if phrases else None

    @wording.setter
    def wording(self, source: AnyTable | str | os.PathLike | None) -> None:
        fitted = self._row_explainer("wording")
        engine = fitted.fit.engine
        phrases = () if source is None else read_wording(source)
        check_wording(phrases, engine.codebook, engine.target, engine.columns)
        fitted.fit = fitted.fit.with_engine(wording=phrases)

    def levels(self, target: Hashable | None = None) -> dict[Hashable, FeatureLevels]:
        """Return each feature's values with their mean importance, by feature name, most important feature first.

        Each entry has the values (`labels`, and `words` for sentences), their numbers of `rows`, and their mean
        importance as `means[target, value]`.

        Args:
            target: If a feature has more than ten values, those with similar effects on this class are merged. The
                default is the "yes" of two classes, or else the first.
        """
        fit = self._fit("levels()")
        return fitted_levels(fit, fit.engine.target.class_position(target), LevelDetail())

    @property
    def preparation(self) -> pd.DataFrame:
        """A table of what happened to each column of the data: column, role, action, levels, detail."""
        return preparation_table(self._fit("preparation").preparation)

    @property
    def top_features(self) -> pd.DataFrame:
        """A table of all candidate features, best first: feature, rank.

        They are ranked by the size of their effects or, under LIDE, by their distances in `top_features_by_target`.
        """
        return self._fit("top_features").global_tables.top_features()

    @property
    def top_features_by_target(self) -> pd.DataFrame:
        """A table of how well each candidate alone separates each class from the rest: target, feature, distance.

        The distance is a score based on the Jensen-Shannon distance. Within each class, the largest comes first.
        """
        return self._fit("top_features_by_target").global_tables.top_features_by_target()

    @property
    def global_explainability(self) -> pd.DataFrame:
        """A table of each feature's mean absolute importance over rows and classes: feature, importance, rank.

        An importance is a Shapley value in the target's units, to which LIDE adds an equal share of the row's residual.
        Tied features share the best rank.
        """
        return self._fit("global_explainability").global_tables.explainability()

    @property
    def global_target_explainability(self) -> pd.DataFrame:
        """A table of each feature's mean absolute importance for each class: target, feature, importance, rank."""
        return self._fit("global_target_explainability").global_tables.target_explainability()

    @property
    def global_target_feature_value_explainability(self) -> pd.DataFrame:
        """A table of the signed mean importance of the rows with each value: target, feature_value, importance, rank.

        A feature_value is a name of the form `<feature>_<value>`. Within each class, they are ranked by absolute
        importance.
        """
        return self._fit("global_target_feature_value_explainability").global_tables.feature_value_explainability()

    @property
    def global_frequency_feature_value(self) -> pd.DataFrame:
        """A table of the number of explained rows with each value of each feature: feature_value, frequency."""
        return self._fit("global_frequency_feature_value").global_tables.frequency()

    @property
    def local_feature_value_explainability(self) -> pd.DataFrame:
        """A table of each feature's importance in each explained row: id, feature_value, importance, rank.

        The importance is for the row's winner: its own class or, for probabilities, the class with the largest.
        """
        fitted = self._with_fitted_rows("local_feature_value_explainability")
        tabulate = fitted.fit.local_tables.feature_value_explainability
        return fitted.fitted_table(tabulate, self._checked_options().hardware)

    @property
    def local_reliability(self) -> pd.DataFrame:
        """A table of each explained row's winning class, and 1 − |residual| for it: id, target, reliability."""
        fitted = self._with_fitted_rows("local_reliability")
        return fitted.fitted_table(fitted.fit.local_tables.reliability, self._checked_options().hardware)

    @property
    def importance_values(self) -> np.ndarray:
        """Every importance, as an array with shape (rows, features, targets).

        An importance is a Shapley value, to which LIDE adds an equal share of the row's residual. Rows are in input
        order, and features in the order of `top_features`.
        """
        fitted = self._with_fitted_rows("importance_values")
        return fitted.fitted_array(fitted.fit.local_tables.importance_values, self._checked_options().hardware)

    @property
    def sample_ids_to_display(self) -> pd.Series:
        """The ids of a sample of `num_samples_local_expl` explained rows, stratified by class."""
        return pd.Series(self._with_fitted_rows("sample_ids_to_display").sample().rows.ids, name="id", copy=True)


def fit_of(explainer: Explainer) -> Fit:
    """Return an explainer's fit, for the other parts of the package. Raises NotFittedError if it has none."""
    return explainer._fit("The fit")
