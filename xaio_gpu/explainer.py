"""The Explainer: how to fit one, and its results."""

import copy
import os
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, overload

import numpy as np
import pandas as pd

from . import storage
from .analyses.drift import measure_drift
from .analyses.segments.segment_table import find_segments
from .common.errors import NotFittedError
from .common.options import positive
from .encoding.codebook import Coding
from .encoding.roles import Bins, Groups, Names, assign_roles
from .encoding.target_form import TargetForm
from .engine.table_engine import TableEngine
from .explanation.explanation import NO_TABLES, Explanation
from .explanation.levels import FeatureLevels, LevelDetail, fitted_levels
from .explanation.row_explainer import RowExplainer
from .files import writing
from .fit import fit_table
from .models.comparison import Comparison
from .parameters import Parameters
from .reasons.wording import as_table, check_wording, read_wording
from .report import notebook, xaioweb
from .report.fit_report import write_report
from .results.fit_result import Fit
from .results.global_tables import interaction_table
from .results.new_rows import IdChoice
from .selection.preparation import preparation_table
from .shapley import lide_limits
from .tables.separate_target import resolve_target
from .tables.table import AnyTable, Partitioned
from .text.spelling import Reading, SpellingOption

if TYPE_CHECKING:
    from .explanation.lazy import LazyExplanation


class Explainer(Parameters):
    """Says how much each feature pushed each row's target, with exact Shapley values, from the data alone.

    Every table and array is built anew when it is read, so it is yours to change. After a fit of a Dask DataFrame,
    those with a line per row are lazy: Dask DataFrames and arrays.

    Args:
        importance_engine: "direct" says what moves the target, other columns being equal. "smoothed" says what goes
            with it, so a proxy shares its driver's credit. "LIDE" gives XAIoGraphs' numbers.
        destination_path: A folder to which `fit` writes the files for XAIoGraphs' viewer. By default, nothing.
        number_of_features: The most features to explain. By default, every column that adds something; under LIDE,
            8, and at most 24.
        verbose: Above 0, show progress bars on standard error.
        link: The scale on which effects add up: "identity", "logit", "log", or "auto" to go by the target.
        backend: "cuda", "cpu", "numpy", or "auto": a working GPU where it should pay, and else "cpu". If the GPU
            fails, "auto" warns and goes on on the CPU, with the same results.
        threads: For the "cpu" back end. By default, all cores.
        memory_budget: Bytes of working memory for LIDE's solver. By default 512 MiB, or half the GPU's free memory.
        max_work: Refuse a LIDE fit that may need more worths than this.

    Example:
        >>> from xaio_gpu.datasets import load_titanic_discretized
        >>> df, feature_cols, target_cols, _, _ = load_titanic_discretized()
        >>> explainer = Explainer().fit(df, feature_cols, target_cols)
        >>> explainer.explain().shape
        (1309, 8, 2)
    """

    _rows: RowExplainer | None = None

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
        """Prepare the columns, select features and explain every row. If this fails, the earlier fit stays.

        Args:
            df: A pandas, Polars, cuDF or Dask DataFrame, a PyArrow Table, a NumPy or CuPy array, or a dict of
                columns. It is not changed.
            feature_cols: The candidate features; by default, every column that has no other part. Without
                `target_cols`, this place may hold `y` instead, as in `fit(X, y)`.
            target_cols: One column of labels, probabilities or amounts; or one column per class.
            num_samples_local_expl: The length of `sample_ids_to_display`.
            num_samples_global_expl: Explain only a sample of this many rows. The cohorts still use every row.
            batch_size_expl: Accepted for programs written for XAIoGraphs; `memory_budget` sizes the batches.
            train_stratify: Likewise accepted; samples always keep the classes' ratios.
            y: The target itself, in place of `target_cols`: an array, a Series or a list, matched by position.
            id_col: The column that names the rows. By default `id` if there is one, else the index.
            count_col: How many rows each line of an aggregated table stands for.
            weight_col: Survey or sampling weights. They change the means, and not the amount of evidence.
            target_type: How to read one target column: "classes", "probability", "numeric", or "auto".
            always_include: Features to select whatever their rank. They count toward `number_of_features`.
            bins: By default, the engine chooses the bins of a column of many numbers. A count gives each that many
                quantile bins, and False leaves all columns as they are. Or a dict that gives some columns a count, a
                list of edges, or False; its key None stands for the rest.
            groups: Columns to explain as one feature, by that feature's name: `{"address": ["city", "zip"]}`.
            spelling: How text is written, where it does not show: `{"decimal": ",", "dates": "day-first"}`. The other
                keys are `years_from`, `missing` and `keep_case`.
        """
        options = self._checked()
        settings = options.fit_settings(target_type, num_samples_global_expl, num_samples_local_expl)
        df, table, feature_cols, target_cols = resolve_target(df, feature_cols, target_cols, y)
        roles = assign_roles(
            table,
            feature_cols,
            target_cols,
            id_col=id_col,
            count_col=count_col,
            weight_col=weight_col,
            forced=always_include,
            bins=bins,
            groups=groups,
            spelling=spelling,
        )
        lide_limits.check_width(
            options.number_of_features, roles.candidates, len(roles.forced), in_one_game=not settings.learns
        )
        if options.destination:
            writing.check_folder(options.destination, "destination_path")

        fit = fit_table(df, table, roles, settings, options)
        if self._rows:
            fit = fit.with_engine(wording=self._rows.fit.engine.wording)
        rows = RowExplainer(fit, fit.backend)
        if options.destination:
            xaioweb.write(options.destination, fit, rows.sample())
        self._rows = rows
        return self

    def _row_explainer(self, wanted: str) -> RowExplainer:
        """Return the fit with its caches. `wanted` names the caller's result, in the error if there is no fit."""
        if self._rows is None:
            raise NotFittedError(f"{wanted} is not available yet. Call fit() first.")
        return self._rows

    def _fit(self, wanted: str) -> Fit:
        return self._row_explainer(wanted).fit

    def __sklearn_is_fitted__(self) -> bool:
        return self._rows is not None

    def _repr_html_(self) -> str:
        if self._rows is None:
            return notebook.unfitted_html(repr(self))
        return notebook.fit_html(self._rows.fit, self.backend_used)

    @overload
    def explain(self, df: None = None) -> Explanation: ...
    @overload
    def explain(self, df: Partitioned, *, id_col: IdChoice = None, check_feed: bool = True) -> "LazyExplanation": ...  # type: ignore[overload-overlap]
    @overload
    def explain(self, df: object, *, id_col: IdChoice = None, check_feed: bool = True) -> Explanation: ...
    def explain(
        self, df: object = None, *, id_col: IdChoice = None, check_feed: bool = True
    ) -> "Explanation | LazyExplanation":
        """The Shapley values of the fit's explained rows, or of new ones. Safe to call from several threads.

        Args:
            df: New rows, in any table that `fit` takes, or one row as a dict. The explained features are found by name,
                and get the fit's bins. The target is optional; with it come residuals.
            id_col: The column that names them, if not the fit's; or False for the index.
            check_feed: Raise BrokenFeedError, a ValueError, if a column that matters is missing, unseen, out of range
                or one constant in nearly all rows. Odd rows are flagged in the reason codes either way.

        Returns:
            An Explanation; or, for rows on Dask, a LazyExplanation.
        """
        rows = self._row_explainer("explain()")
        if df is None:
            return rows.explain_fitted(self._checked().hardware)
        return rows.explain_new(df, self._checked(), id_col, check_feed=check_feed)

    def check_feed(self, parts: Iterable[AnyTable]) -> None:
        """The check that `explain` makes, of a feed that comes as several tables. Raises BrokenFeedError."""
        self._row_explainer("check_feed()").check_feed(parts, self._checked().hardware)

    def segments(
        self,
        target: Hashable | None = None,
        *,
        direction: str = "both",
        max_conditions: int = 3,
        min_rows: int = 20,
        top: int = 10,
    ) -> pd.DataFrame:
        """The combinations of the leading features' values whose target differs most from the rest.

        Each is found on half of the fitted rows and confirmed on the others, and adds something to its parents and to
        those above it. Pure noise gives an empty table.

        Args:
            target: The class. By default the "yes" of two, or all of three or more.
            direction: "high", "low" or "both".
            max_conditions: The most features in a segment.
            min_rows: The fewest rows in a segment.
            top: The most segments.

        Returns:
            conditions (a dict from feature to its value, or to a pandas Interval), rows, share, mean, lift (the mean
            over the overall one), low and high (its 95% interval), overall, measured_rows, is_cautious, plain_mean,
            target (the class), units, and in words title, where and description.
        """
        return find_segments(self._fit("segments()"), target, direction, max_conditions, min_rows, top)

    def drift(self, df: AnyTable, target: Hashable | None = None) -> pd.DataFrame:
        """How each explained feature's new rows differ from the fitted ones, the worst first. They need no target.

        Args:
            df: New rows, in any table that `fit` takes, or an iterator of such tables. A broken feed is described,
                not refused.
            target: The class whose worth is followed. By default the "yes" of two, or else the one that moved most.

        Returns:
            feature, psi, worth_shift (how far the shift moved the mean worth), the shares that are missing, unseen and
            out_of_range, drifted, rows, target and description.
        """
        return measure_drift(lambda: self._fit("drift()"), df, target, self._checked().hardware)

    def sample(self, size: int | None = None, *, ids: Sequence[Hashable] | None = None) -> Explanation:
        """The explanation of some of the explained rows, in main memory even after a fit on Dask.

        Args:
            size: How many, in the classes' ratios. By default, those of `sample_ids_to_display`.
            ids: Take the rows with these ids instead, in this order.
        """
        rows = self._row_explainer("sample()")
        if ids is not None:
            return Explanation(rows.with_ids(ids))
        return Explanation(rows.sample(None if size is None else positive("size", size)))

    def save(self, path: str | os.PathLike) -> None:
        """Write the codebook, the tables and the settings to one file, in one step.

        It holds no ids and no pickle, and by default no row's target. But a LIDE fit, and that of a formula's complete
        table, give every pattern's own target: guard such a file as you would the data.
        """
        storage.save(self._fit("save()"), path)

    @classmethod
    def load(cls, path: str | os.PathLike, **options: str | float | None) -> Self:
        """An explainer that gives the saved one's global tables, and explains new rows as it did, bit for bit.

        Loading does not start CUDA, so a server may load and then fork.

        Args:
            path: A file that `save` wrote, on any machine.
            options: For this machine, as in the constructor: backend, threads, memory_budget, max_work, verbose.
        """
        fit = storage.load(path)
        settings = fit.settings
        explainer = cls(
            settings.engine_name, None, settings.number_of_features, link=settings.link, max_work=settings.max_work
        )
        backend = explainer.set_params(**options)._checked().hardware.backend
        explainer._rows = RowExplainer(fit, "cpu" if backend == "auto" else backend)
        return explainer

    def chance_level(self, n_shuffles: int = 19, seed: int = 0) -> pd.DataFrame:
        """Whether each feature's importance means anything, after a search through all the columns and their edges.

        Args:
            n_shuffles: Sets the risk: a table of pure noise has any finding at most 1 time in n_shuffles + 1.
            seed: Has no effect, since nothing is drawn at random.

        Returns:
            feature, importance, chance_level, above_chance. The chance level is about the importance that noise could
            reach in that feature's place.
        """
        table = self._fit("chance_level()").chance_level(risk=1 / (positive("n_shuffles", n_shuffles) + 1))
        if table is None:
            raise NotFittedError("A file of format 1 holds no chance level. Fit again, and save that.")
        return table

    @property
    def fidelity(self) -> float:
        """The share of the target's variance that the worths explain (R²), on rows that the fit's choices never saw.

        The first reading learns again up to three times. It is NaN after loading a file of format 1.
        """
        return float(self._fit("fidelity").diagnostics.fidelity.r2)

    @property
    def fidelities(self) -> dict[str, float]:
        """`fidelity` as "r2", beside any of "deviance_explained" and "auc" that suit the target."""
        measures = self._fit("fidelities").diagnostics.fidelity._asdict()
        return {name: float(value) for name, value in measures.items() if name == "r2" or value == value}

    @property
    def interactions(self) -> pd.DataFrame:
        """feature_1, feature_2, importance, rank: the pairs that act together, by their mean |interaction value|."""
        engine = self._fit("interactions").engine
        if not isinstance(engine, TableEngine):
            raise NotFittedError(NO_TABLES)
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

        The page tests the features against chance, as `chance_level()` does by default. It
        shows anonymous examples, unless `ids`, `df` or `rows` asks for real rows, with their ids and outcomes.

        Args:
            path: The file to write.
            ids: The real rows to show, at most 1,000.
            df: New rows to show, or an even sample of them. A loaded explainer has no other real ones. Of a Dask
                DataFrame, the first 10,000 are used.
            rows: How many real rows to show, at most 1,000, in the classes' ratios.
            study: What `compare_importances` returned, to show first.
            source: Names the data, for the page's record.
        """
        explainer = self._row_explainer("report()")
        write_report(Path(path), explainer, self._checked(), ids=ids, df=df, rows=rows, study=study, source=source)

    @property
    def backend_used(self) -> str:
        """The back end that solved the fit, or a loaded explainer's latest rows: "cuda", "cpu" or "numpy"."""
        return self._row_explainer("backend_used").backend_used

    @property
    def target(self) -> TargetForm:
        """What is explained: its kind, its columns, its classes, and their titles."""
        return copy.deepcopy(self._fit("target").engine.target)

    @property
    def codebook(self) -> list[Coding]:
        """For each explained feature, best first, how its values are coded: its labels, and any edges."""
        return [coding.copy() for coding in self._fit("codebook").engine.codebook]

    @property
    def id_column(self) -> Hashable | None:
        """The column that named the fitted rows, if one did."""
        return self._fit("id_column").engine.id_name

    @property
    def count_column(self) -> Hashable | None:
        """The column that said how many rows each line stood for, if one did."""
        return self._fit("count_column").engine.count_name

    @property
    def reading(self) -> Reading:
        """How text in new rows is read: as that of the fitted table or file was written. `save` keeps it."""
        return copy.deepcopy(self._fit("reading").engine.reading)

    @reading.setter
    def reading(self, reading: Reading) -> None:
        rows = self._row_explainer("reading")
        if reading != rows.fit.engine.reading:
            rows.fit = rows.fit.with_engine(reading=copy.deepcopy(reading))

    @property
    def fit_id(self) -> str:
        """Names the fit in its reason codes and its saved file. Equal fits have one id, on any machine."""
        return self._fit("fit_id").engine.fit_info.fit_id

    @property
    def holds_targets(self) -> bool:
        """Whether a saved file would hold every pattern's own target: for LIDE, a formula, or format 1."""
        return self._fit("holds_targets").engine.holds_targets

    @property
    def wording(self) -> pd.DataFrame | None:
        """feature, direction, value, target, code, text: the approved wording of reasons, if there is any.

        Set it to a table, a file's path or None. `save` keeps it, and so does the next `fit`.
        """
        phrases = self._fit("wording").engine.wording
        return as_table(phrases) if phrases else None

    @wording.setter
    def wording(self, source: AnyTable | str | os.PathLike | None) -> None:
        rows = self._row_explainer("wording")
        engine = rows.fit.engine
        phrases = () if source is None else read_wording(source)
        check_wording(phrases, engine.codebook, engine.target, engine.columns)
        rows.fit = rows.fit.with_engine(wording=phrases)

    def levels(self, target: Hashable | None = None) -> dict[Hashable, FeatureLevels]:
        """Each feature's values with their rows and mean importance, most important feature first.

        Beyond ten, those that push the class `target` alike are merged.
        """
        fit = self._fit("levels()")
        return fitted_levels(fit, fit.engine.target.position(target), LevelDetail())

    @property
    def preparation(self) -> pd.DataFrame:
        """column, role, action, levels, detail: what happened to each column of the table."""
        return preparation_table(self._fit("preparation").preparation)

    @property
    def top_features(self) -> pd.DataFrame:
        """feature, rank: all candidates, best first: by what each adds or, under LIDE, by its distances."""
        return self._fit("top_features").overall.top_features()

    @property
    def top_features_by_target(self) -> pd.DataFrame:
        """target, feature, distance: how well each candidate tells each class from the rest."""
        return self._fit("top_features_by_target").overall.top_features_by_target()

    @property
    def global_explainability(self) -> pd.DataFrame:
        """feature, importance, rank: the mean |importance| over rows and classes."""
        return self._fit("global_explainability").overall.explainability()

    @property
    def global_target_explainability(self) -> pd.DataFrame:
        """target, feature, importance, rank: the mean |importance| over rows."""
        return self._fit("global_target_explainability").overall.target_explainability()

    @property
    def global_target_feature_value_explainability(self) -> pd.DataFrame:
        """target, feature_value, importance, rank: the signed mean over the rows with that value."""
        return self._fit("global_target_feature_value_explainability").overall.feature_value_explainability()

    @property
    def global_frequency_feature_value(self) -> pd.DataFrame:
        """feature_value, frequency: the explained rows with that value."""
        return self._fit("global_frequency_feature_value").overall.frequency()

    @property
    def local_feature_value_explainability(self) -> pd.DataFrame:
        """id, feature_value, importance, rank: one line per row and feature, for the row's winner."""
        rows = self._row_explainer("local_feature_value_explainability")
        return rows.fitted_table(rows.fit.local.feature_value_explainability, self._checked().hardware)

    @property
    def local_reliability(self) -> pd.DataFrame:
        """id, target, reliability: each row's winner, and 1 − |residual| for it."""
        rows = self._row_explainer("local_reliability")
        return rows.fitted_table(rows.fit.local.reliability, self._checked().hardware)

    @property
    def importance_values(self) -> np.ndarray:
        """(rows, features, targets) The Shapley value; under LIDE, plus an even share of the residual."""
        rows = self._row_explainer("importance_values")
        return rows.fitted_array(rows.fit.local.importance_values, self._checked().hardware)

    @property
    def sample_ids_to_display(self) -> pd.Series:
        """The ids of `num_samples_local_expl` explained rows, in the classes' ratios."""
        return pd.Series(self._row_explainer("sample_ids_to_display").sample().rows.ids, name="id", copy=True)


def fit_of(explainer: Explainer) -> Fit:
    """Return an explainer's fit, for the other parts of the package. Raises NotFittedError if it has none."""
    return explainer._fit("The fit")
