"""The Explainer: prepare, select, solve, sum up."""

import numbers
import os
import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from . import backends
from .engine import limits
from .engine.sampling import sample_rows
from .engine.selection import histograms, rank_features
from .engine.solution import solve
from .engine.summary import summarise
from .prepare.features import encode
from .prepare.table import Table
from .prepare.targets import read_targets
from .progress import progress
from .results.explanation import Explanation
from .results.global_tables import GlobalTables
from .results.local_tables import LocalTables, id_index

ENGINES = ("LIDE",)


class NotFittedError(ValueError, AttributeError):
    """A result was read before `fit`."""


@dataclass(frozen=True)
class _Fit:
    """All that one fit leaves behind. It replaces the one before in a single step."""

    backend: str
    overall: GlobalTables
    per_row: LocalTables
    display_size: int
    built: dict[str, Any] = field(default_factory=dict)


def _positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 1 <= float(value) < np.inf or value % 1:
        raise ValueError(f"{name} is {value!r}. Give a whole number of 1 or more.")
    return int(value)  # type: ignore[call-overload]


def _one_of(name: str, value: Any, choices: tuple[str, ...]) -> str:
    for choice in choices:
        if isinstance(value, str) and value.casefold() == choice.casefold():
            return choice
    raise ValueError(f"{name} is {value!r}. Choose from {', '.join(map(repr, choices))}.")


def _names(names: Hashable | Iterable[Hashable]) -> list[Hashable]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


class Explainer:
    """Says how much each feature pushed each row's target, with exact Shapley values, from the data alone.

    Args:
        importance_engine: "LIDE": a coalition's worth is the mean target of the rows that match on its features.
        destination_path: Accepted for programs written for XAIoGraphs. No files are written, and a warning says so.
        number_of_features: How many features to select and explain; at most 24.
        verbose: Above 0, show progress bars on standard error.
        backend: "cuda", "cpu", "numpy", or "auto" for a working GPU if there is one, else "cpu".
        threads: For the "cpu" back end. By default, all cores.
        memory_budget: Bytes of working memory for the solver. By default 512 MiB, or half the GPU's free memory.
        max_work: Refuse a fit that may need more worths than this.

    Example:
        >>> from xaio_gpu.datasets import load_titanic_discretized
        >>> df, feature_cols, target_cols, _, _ = load_titanic_discretized()
        >>> explainer = Explainer("LIDE").fit(df, feature_cols, target_cols)
        >>> explainer.explain().values.shape
        (1309, 8, 2)
    """

    def __init__(
        self,
        importance_engine: str = "LIDE",
        destination_path: str | os.PathLike | None = None,
        number_of_features: int = 8,
        verbose: int = 0,
        *,
        backend: str = "auto",
        threads: int | None = None,
        memory_budget: int | None = None,
        max_work: float = limits.DEFAULT_MAX_WORK,
    ) -> None:
        self.importance_engine = _one_of("importance_engine", importance_engine, ENGINES)
        self.number_of_features = _positive("number_of_features", number_of_features)
        self.verbose = verbose
        self.backend = _one_of("backend", backend, backends.NAMES)
        self.threads = None if threads is None else _positive("threads", threads)
        self.memory_budget = None if memory_budget is None else _positive("memory_budget", memory_budget)
        self.max_work = max_work if max_work == np.inf else _positive("max_work", max_work)
        self._fit: _Fit | None = None
        if destination_path is not None:
            warnings.warn(f"No XAIoWeb files are written to {os.fspath(destination_path)!r}.", stacklevel=2)

    def fit(
        self,
        df: Any,
        feature_cols: Iterable[Hashable],
        target_cols: Iterable[Hashable],
        num_samples_local_expl: int = 100,
        num_samples_global_expl: int | None = None,
        batch_size_expl: int | None = None,
        train_stratify: bool = True,
    ) -> Self:
        """Select features and explain every row. If this fails, the earlier fit stays as it was.

        Args:
            df: A pandas DataFrame, or a dict of columns, which may be CuPy arrays. It is not changed.
            feature_cols: The candidate features. Each distinct value is a level.
            target_cols: One column per class, holding 0/1 or probabilities.
            num_samples_local_expl: The length of `sample_ids_to_display`.
            num_samples_global_expl: Explain only a sample of this many rows. The cohorts still use every row.
            batch_size_expl: Accepted for programs written for XAIoGraphs; `memory_budget` sizes the batches.
            train_stratify: Likewise accepted; samples always keep the classes' ratios.
        """
        display_size = _positive("num_samples_local_expl", num_samples_local_expl)
        table, candidates, target_names = Table(df), _names(feature_cols), _names(target_cols)
        sample_size = table.rows
        if num_samples_global_expl is not None:
            sample_size = _positive("num_samples_global_expl", num_samples_global_expl)
        table.check(candidates, "feature")
        table.check(target_names, "target")
        if not candidates:
            raise ValueError("feature_cols is empty. Name at least one column.")
        for name in target_names:
            if name in candidates:
                raise ValueError(f"Column {name!r} is both a feature and a target. Remove it from feature_cols.")
        limits.check_width(self.number_of_features, len(candidates))
        ids = table.ids()

        with backends.open_backend(self.backend, threads=self.threads, memory_budget=self.memory_budget) as backend:
            with progress("Selecting", self.verbose > 0) as advance:
                targets = read_targets(table, target_names, backend)
                features = []
                for feature in backend.map(lambda pair: encode(*pair, backend), [(n, table[n]) for n in candidates]):
                    features.append(feature)
                    advance(0.8 / len(candidates))
                counts = histograms([feature.codes for feature in features], targets.winner, backend)
                ranking = rank_features(counts)
            if not ranking.varying:
                raise ValueError(f"Every feature is constant: {candidates}. Add a column whose values differ.")
            best = ranking.order[: min(self.number_of_features, ranking.varying)]
            features = [features[place].keep(counts[place].sum(axis=0) > 0, backend) for place in best]
            codes = [feature.codes for feature in features]
            limits.check_work(codes, len(targets.solved), self.max_work, backend)

            with progress("Explaining", self.verbose > 0) as advance:
                solution = solve(codes, targets, backend, advance)
                rows = None
                if sample_size < table.rows:
                    rows = sample_rows(sample_size, np.arange(table.rows), solution, targets, id_index(ids))
                summary = summarise(solution, targets, rows, backend)

        overall = GlobalTables(candidates, targets.names, [feature.labels for feature in features], ranking, summary)
        self._fit = _Fit(backend.name, overall, LocalTables(solution, targets, ids, rows, overall), display_size)
        return self

    def _fitted(self, wanted: str) -> _Fit:
        if self._fit is None:
            raise NotFittedError(f"{wanted} is not available yet. Call fit() first.")
        return self._fit

    def _result(self, name: str, build: Callable[[_Fit], Any]) -> Any:
        fit = self._fitted(name)
        if name not in fit.built:
            fit.built[name] = build(fit)
        return fit.built[name]

    def explain(self) -> Explanation:
        """The Shapley values of the explained rows, with the residual kept apart."""
        return self._fitted("explain()").per_row.explanation()

    @property
    def backend_used(self) -> str:
        """The back end that ran the fit: "cuda", "cpu" or "numpy"."""
        return self._fitted("backend_used").backend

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
        return self._result(
            "local_feature_value_explainability", lambda fit: fit.per_row.feature_value_explainability()
        )

    @property
    def local_reliability(self) -> pd.DataFrame:
        """id, target, reliability: each row's winner, and 1 − |residual| for it."""
        return self._result("local_reliability", lambda fit: fit.per_row.reliability())

    @property
    def importance_values(self) -> np.ndarray:
        """(rows, features, targets) The Shapley value plus an even share of the residual."""
        return self._result("importance_values", lambda fit: fit.per_row.importance_values())

    @property
    def sample_ids_to_display(self) -> pd.Series:
        """The ids of `num_samples_local_expl` explained rows, in the classes' ratios."""
        return self._result("sample_ids_to_display", lambda fit: fit.per_row.display_ids(fit.display_size))
