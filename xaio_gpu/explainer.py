"""The Explainer: its options, and its results."""

import html
import os
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from . import backends, fitting, storage
from .applying import explain_rows
from .engine import limits
from .engine.chance import shuffled_importance
from .files import writing
from .fitting import Fit
from .options import one_of, positive
from .prepare.roles import Names, assign_roles
from .prepare.table import Table, is_partitioned
from .prepare.targets import TARGET_TYPES
from .progress import progress
from .results.local_tables import LocalTables
from .results.preparation import preparation_table
from .views import report, xaioweb

ENGINES = ("smoothed", "LIDE")
GLOBAL_TABLES = (
    "top_features",
    "top_features_by_target",
    "global_explainability",
    "global_target_explainability",
    "global_target_feature_value_explainability",
    "global_frequency_feature_value",
)


class NotFittedError(ValueError, AttributeError):
    """A result was read before `fit`, or needs rows that a loaded explainer does not have."""


def _rows(fit: Fit) -> LocalTables:
    if fit.partitioned is not None:
        raise NotFittedError(
            "This would pull every row of the Dask DataFrame to the client. Call explain().to_parquet(folder), "
            "or explain(df.head(1000)); or fit on a sample in memory."
        )
    if fit.per_row is None:
        raise NotFittedError("A saved file holds no rows, so a loaded explainer lacks this. Call explain(df) instead.")
    return fit.per_row


class Explainer:
    """Says how much each feature pushed each row's target, with exact Shapley values, from the data alone.

    Args:
        importance_engine: With "LIDE", a coalition's worth is the mean target of the rows that match on its
            features. "smoothed" shrinks that mean toward a simple model where few rows match, to curb noise.
        destination_path: A folder to which `fit` writes the files for XAIoGraphs' viewer. By default, nothing.
        number_of_features: How many features to select and explain; at most 24.
        verbose: Above 0, show progress bars on standard error.
        backend: "cuda", "cpu", "numpy", or "auto": a working GPU where it should pay, and else "cpu". If the GPU
            fails, "auto" warns and goes on on the CPU, with the same results.
        threads: For the "cpu" back end. By default, all cores.
        memory_budget: Bytes of working memory for the solver. By default 512 MiB, or half the GPU's free memory.
        max_work: Refuse a fit that may need more worths than this.

    Example:
        >>> from xaio_gpu.datasets import load_titanic_discretized
        >>> df, feature_cols, target_cols, _, _ = load_titanic_discretized()
        >>> explainer = Explainer().fit(df, feature_cols, target_cols)
        >>> explainer.explain().values.shape
        (1309, 8, 2)
    """

    def __init__(
        self,
        importance_engine: str = "smoothed",
        destination_path: str | os.PathLike | None = None,
        number_of_features: int = 8,
        verbose: int = 0,
        *,
        backend: str = "auto",
        threads: int | None = None,
        memory_budget: int | None = None,
        max_work: float = limits.DEFAULT_MAX_WORK,
    ) -> None:
        self.importance_engine = one_of("importance_engine", importance_engine, ENGINES)
        self.number_of_features = positive("number_of_features", number_of_features)
        self.verbose = verbose
        self.backend = one_of("backend", backend, backends.NAMES)
        self.threads = None if threads is None else positive("threads", threads)
        self.memory_budget = None if memory_budget is None else positive("memory_budget", memory_budget)
        self.max_work = max_work if max_work == np.inf else positive("max_work", max_work)
        self._state: tuple[Fit, dict[str, Any]] | None = None  # the fit, and the tables built from it so far
        self._backend_used = ""
        self.destination_path = None if destination_path is None else Path(destination_path)

    def fit(
        self,
        df: Any,
        feature_cols: Names | None = None,
        target_cols: Names | None = None,
        num_samples_local_expl: int = 100,
        num_samples_global_expl: int | None = None,
        batch_size_expl: int | None = None,
        train_stratify: bool = True,
        *,
        id_col: Hashable | None = None,
        target_type: str = "auto",
        always_include: Names | None = None,
        bins: Any = None,
    ) -> Self:
        """Prepare the columns, select features and explain every row. If this fails, the earlier fit stays.

        Args:
            df: A pandas, Polars, cuDF or Dask DataFrame, a PyArrow Table, a NumPy or CuPy array, or a dict of
                columns. It is not changed.
            feature_cols: The candidate features. By default, every column but the target and the id.
            target_cols: One column of labels, probabilities or amounts; or one column per class.
            num_samples_local_expl: The length of `sample_ids_to_display`.
            num_samples_global_expl: Explain only a sample of this many rows. The cohorts still use every row.
            batch_size_expl: Accepted for programs written for XAIoGraphs; `memory_budget` sizes the batches.
            train_stratify: Likewise accepted; samples always keep the classes' ratios.
            id_col: The column that names the rows. By default `id` if there is one, else the index.
            target_type: How to read one target column: "classes", "probability", "numeric", or "auto".
            always_include: Features to select whatever their rank. They count toward `number_of_features`.
            bins: How many quantile bins a column of many numbers gets, or False to leave all columns as they are.
                Or a dict that gives some columns a count, a list of edges, or False; its key None stands for the rest.
        """
        if num_samples_global_expl is not None:
            num_samples_global_expl = positive("num_samples_global_expl", num_samples_global_expl)
        settings = fitting.Settings(
            engine=self.importance_engine,
            number_of_features=self.number_of_features,
            target_type=one_of("target_type", target_type, TARGET_TYPES),
            sample_size=num_samples_global_expl,
            display_size=positive("num_samples_local_expl", num_samples_local_expl),
            max_work=self.max_work,
        )
        table = Table(df._meta if is_partitioned(df) else df)
        if not is_partitioned(df):
            table.check_rows()
        roles = assign_roles(table, feature_cols, target_cols, id_col, always_include, bins)
        limits.check_width(self.number_of_features, len(roles.features), len(roles.forced))
        if is_partitioned(df):
            if self.destination_path or settings.sample_size:
                raise ValueError("A Dask fit takes no destination_path or num_samples_global_expl. Leave them out.")
            from .distributed.fitting import fit_partitioned

            fit = fit_partitioned(df, roles, settings, self._hardware(), self.verbose > 0)
        else:
            if self.destination_path:
                writing.check_folder(self.destination_path, "destination_path")
            with backends.Runner(self._hardware()) as runner:
                fit = fitting.fit(table, roles, settings, runner, self.verbose > 0)
            if self.destination_path:
                xaioweb.write(self.destination_path, _rows(fit), _rows(fit).displayed(settings.display_size))
        self._state = fit, {}
        self._backend_used = fit.backend
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may be opened where there is no GPU, so it leaves the demand for one behind."""
        return {**self.__dict__, "backend": "auto" if self.backend == "cuda" else self.backend}

    def __repr__(self) -> str:
        if self._state is None:
            return f"<Explainer, {self.importance_engine} engine, not fitted>"
        fit = self._state[0]
        rows, target = int(fit.history.game.count.sum()), fit.history.target.title(None)
        return f"<Explainer of {target}: {rows:,} rows, {fit.settings.engine} engine, {self._backend_used} back end>"

    def _repr_html_(self) -> str:
        table = self.global_explainability.to_html(index=False) if self._state else ""
        return f"<p><b>{html.escape(repr(self)[1:-1])}</b></p>{table}"

    def _hardware(self) -> backends.Hardware:
        return backends.Hardware(self.backend, self.threads, self.memory_budget)

    def _fitted(self, wanted: str) -> tuple[Fit, dict[str, Any]]:
        if self._state is None:
            raise NotFittedError(f"{wanted} is not available yet. Call fit() first.")
        return self._state

    def _result(self, name: str, build: Callable[[Fit], Any]) -> Any:
        fit, built = self._fitted(name)
        if name not in built:
            built[name] = build(fit)
        return built[name]

    def explain(self, df: Any = None) -> Any:
        """The Shapley values of the fit's explained rows, or of new ones. Safe to call from several threads.

        Args:
            df: New rows, in any table that `fit` takes. The explained features are found by name, and get the fit's
                bins. The target is optional; with it come residuals.

        Returns:
            An Explanation; or, for a Dask DataFrame, a LazyExplanation.
        """
        fit = self._fitted("explain()")[0]
        df = fit.partitioned if df is None else df
        if df is None:
            return _rows(fit).explanation()
        if is_partitioned(df):
            from .distributed.explaining import LazyExplanation

            return LazyExplanation(df, fit.history, self.max_work, self._hardware())
        with backends.Runner(self._hardware()) as runner, progress("Explaining", self.verbose > 0) as advance:
            explanation = explain_rows(Table(df), fit.history, self.max_work, runner, advance)
        if fit.loaded:
            self._backend_used = runner.used
        return explanation

    def save(self, path: str | os.PathLike) -> None:
        """Write the codebook, the patterns and the settings to one file, in one step.

        It holds no ids and no pickle. A pattern that only one row has does give away that row's bins and its target.
        """
        storage.save(self._fitted("save()")[0], path)

    @classmethod
    def load(cls, path: str | os.PathLike, **options: Any) -> Self:
        """An explainer that gives the saved one's global tables, and explains new rows as it did, bit for bit.

        Loading does not start CUDA, so a server may load and then fork.

        Args:
            path: A file that `save` wrote, on any machine.
            options: For this machine, as in the constructor: backend, threads, memory_budget, max_work, verbose.
        """
        fit = storage.load(path)
        options.setdefault("max_work", fit.settings.max_work)
        explainer = cls(fit.settings.engine, None, fit.settings.number_of_features, **options)
        explainer._state = fit, {}
        explainer._backend_used = "cpu" if explainer.backend == "auto" else explainer.backend
        return explainer

    def chance_level(self, n_shuffles: int = 19, seed: int = 0) -> pd.DataFrame:
        """Whether each feature's importance means anything. Each shuffle takes about as long as the fit.

        Returns:
            feature, importance, chance_level, above_chance. The chance level is the most that the feature reached with
            the target shuffled. If the target were pure noise, a feature would pass it 1 time in n_shuffles + 1.
        """
        (fit, built), shuffles = self._fitted("chance_level()"), positive("n_shuffles", n_shuffles)
        solution, targets, engine = _rows(fit).solution, _rows(fit).targets, fit.settings.engine
        with backends.Runner(self._hardware()) as runner, progress("Shuffling", self.verbose > 0) as advance:
            shuffled = shuffled_importance(solution, targets, engine, shuffles, seed, runner, advance)
        built["chance_level"] = fit.overall.chance_level(shuffled)  # for the plots and the report
        return built["chance_level"].copy()

    def report(
        self, path: str | os.PathLike, ids: Sequence[Any] | None = None, *, df: Any = None, study: Any = None
    ) -> None:
        """Write one self-contained HTML page that explains the fit to a reader who does not know Shapley values.

        It tests the features against chance, as `chance_level()` does, unless that has been called already.

        Args:
            path: The file to write.
            ids: The rows to show, at most 1,000. By default, `sample_ids_to_display`, or an even sample of `df`.
            df: New rows to show instead of fitted ones. A loaded explainer or a Dask fit has no others. Of a
                Dask DataFrame, the first 10,000 are used.
            study: What `compare_importances` returned, to show as well.
        """
        fit, built = self._fitted("report()")
        writing.check_file(Path(path), [], "`report`")
        df = df.head(10_000, npartitions=-1) if is_partitioned(df) else df
        size = min(fit.settings.display_size, report.MOST_ROWS)
        rows = self.explain({name: [] for name in fit.overall.feature_names} if df is None and not fit.per_row else df)
        if ids is not None and df is None:
            _rows(fit)  # Raises if there are none to choose from.
        if ids is not None:
            places = rows._places(ids)
        elif df is None and fit.per_row:
            places = fit.per_row.displayed(size)
        else:
            by_class = np.argsort(rows._classes(), kind="stable")
            places = np.sort(by_class[np.linspace(0, len(rows), min(size, len(rows)), endpoint=False).astype(int)])
        if places.size > report.MOST_ROWS:
            raise ValueError(
                f"ids names {places.size:,} rows, and a report shows at most {report.MOST_ROWS:,}. Give fewer."
            )
        if fit.per_row and "chance_level" not in built:
            self.chance_level()
        report.write(Path(path), fit, built.get("chance_level"), rows._take(places), study)

    @property
    def backend_used(self) -> str:
        """The back end that solved the fit, or a loaded explainer's latest rows: "cuda", "cpu" or "numpy"."""
        self._fitted("backend_used")
        return self._backend_used

    @property
    def preparation(self) -> pd.DataFrame:
        """column, role, action, levels, detail: what happened to each column of the table."""
        return self._result("preparation", lambda fit: preparation_table(fit.preparation))

    @property
    def top_features(self) -> pd.DataFrame:
        """feature, rank: all candidates by Jensen-Shannon distance, best first."""
        return self._result("top_features", lambda fit: fit.overall.top_features())

    @property
    def top_features_by_target(self) -> pd.DataFrame:
        """target, feature, distance: how well each candidate tells each class from the rest."""
        return self._result("top_features_by_target", lambda fit: fit.overall.top_features_by_target())

    @property
    def global_explainability(self) -> pd.DataFrame:
        """feature, importance, rank: the mean |importance| over rows and classes."""
        return self._result("global_explainability", lambda fit: fit.overall.explainability())

    @property
    def global_target_explainability(self) -> pd.DataFrame:
        """target, feature, importance, rank: the mean |importance| over rows."""
        return self._result("global_target_explainability", lambda fit: fit.overall.target_explainability())

    @property
    def global_target_feature_value_explainability(self) -> pd.DataFrame:
        """target, feature_value, importance, rank: the signed mean over the rows with that value."""
        return self._result(
            "global_target_feature_value_explainability", lambda fit: fit.overall.feature_value_explainability()
        )

    @property
    def global_frequency_feature_value(self) -> pd.DataFrame:
        """feature_value, frequency: the explained rows with that value."""
        return self._result("global_frequency_feature_value", lambda fit: fit.overall.frequency())

    @property
    def local_feature_value_explainability(self) -> pd.DataFrame:
        """id, feature_value, importance, rank: one line per row and feature, for the row's winner."""
        return self._result("local_feature_value_explainability", lambda fit: _rows(fit).feature_value_explainability())

    @property
    def local_reliability(self) -> pd.DataFrame:
        """id, target, reliability: each row's winner, and 1 − |residual| for it."""
        return self._result("local_reliability", lambda fit: _rows(fit).reliability())

    @property
    def importance_values(self) -> np.ndarray:
        """(rows, features, targets) The Shapley value; under LIDE, plus an even share of the residual."""
        return self._result("importance_values", lambda fit: _rows(fit).importance_values())

    @property
    def sample_ids_to_display(self) -> pd.Series:
        """The ids of `num_samples_local_expl` explained rows, in the classes' ratios."""
        return self._result("sample_ids_to_display", lambda fit: _rows(fit).display_ids(fit.settings.display_size))
