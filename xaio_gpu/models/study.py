"""All four kinds of global importance for one table, with the held-out statistics that say how far to trust them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..backends import NumpyBackend
from ..explainer import Explainer
from ..options import require
from ..prepare.columns import Coded, Numbers, read_column
from ..prepare.features import FEW_LEVELS, read_amounts
from ..prepare.roles import Names, assign_roles
from ..prepare.table import Table, host_column, library
from ..prepare.targets import Targets, read_targets
from ..results.explanation import names_index
from .common import boosts_classes, made_by, on_host
from .folding import take_apart
from .permutation import permutation_importance
from .scoring import Metric, Scorer
from .trees import impurity_importance, shap_explain

SHAP_WORK = 5e9  # leaves × depth², over all trees and rows: some seconds
CHANCE_SHUFFLES = 99


@dataclass(frozen=True, repr=False)
class Study:
    """What `compare_importances` found.

    Attributes:
        verdict: Whether the model beats chance on the held-out rows, in words. If it does not, only `data_only` in
            the importances means anything.
        better_than_chance: The same as a bool.
        statistics: The held-out metrics, by name.
        per_class: target, recall, precision, f1, support; None for regression.
        importances: feature, permutation, permutation_std, impurity, shap, data_only; NaN where a method has no figure.
        notes: How the figures were made, and why any are missing.
        model: The model that was measured.
        explainer: The one behind `data_only`.
    """

    verdict: str
    better_than_chance: bool
    statistics: dict[str, float]
    per_class: pd.DataFrame | None
    importances: pd.DataFrame
    notes: list[str]
    model: Any
    explainer: Explainer

    def __repr__(self) -> str:
        statistics = ", ".join(f"{name} {value:.3f}" for name, value in self.statistics.items())
        tables = [t.to_string(index=False, na_rep="") for t in (self.per_class, self.importances) if t is not None]
        return "\n\n".join([self.verdict, statistics, *tables, "\n".join(self.notes)])


def _plain_column(name: Hashable, column: Any) -> pd.Series:
    """Floats or text, for the default forest. Each row is converted alone, so nothing is learned from any."""
    backend = NumpyBackend(0)
    plain = read_column(name, column, backend)
    if isinstance(plain, Coded) and not plain.declared and plain.codes.size > FEW_LEVELS + 1:
        amounts = read_amounts(plain, np.arange(1, plain.codes.size), backend)
        plain = amounts[0] if amounts else plain
    if isinstance(plain, Numbers):
        return pd.Series(plain.values.astype(np.float64).clip(-1e38, 1e38))
    labels = np.array(["", *(f"={value}" for value in plain.values(np.arange(1, plain.codes.size)))], object)
    return pd.Series(labels[backend.pack([plain.codes]).values], dtype=object)


def _held_out(test: Any, rows: int, targets: Targets, numeric: bool, seed: int) -> np.ndarray:
    """A mask over the rows that have a target."""
    if not np.isscalar(test):
        mask = on_host(test)
        if mask.dtype != bool or mask.shape != (rows,):
            raise ValueError(f"test has {mask.size:,} values of type {mask.dtype}. Give a share, or one bool per row.")
        return mask if targets.kept is None else mask[targets.kept]
    if not isinstance(test, float) or not 0 < test < 1:
        raise ValueError(f"test is {test!r}. Give a share between 0 and 1, or one bool per row.")
    order = np.random.default_rng(seed).permutation(targets.winner.values.size)
    if not numeric:
        order = order[np.argsort(targets.winner.values[order], kind="stable")]
    mask = np.zeros(order.size, bool)
    mask[order] = np.diff(np.floor(np.arange(order.size + 1) * test + 0.5)) > 0
    return mask


def _judge(model: Any, X: pd.DataFrame, y: np.ndarray, numeric: bool, seed: int) -> tuple[dict, Any, bool, str]:
    """The statistics, the table per class, whether the model beats chance, and that in words."""
    metrics = require("sklearn.metrics")
    scored = boosts_classes(model) or hasattr(model, "predict_proba") or hasattr(model, "decision_function")
    names = (
        ["rmse", "mae", *["mape"] * bool((y != 0).all())]
        if numeric
        else [*["auc"] * scored, "accuracy", "kappa", "mcc"]
    )
    scorer = Scorer(model, names, y, X.head(200))
    outputs = scorer.outputs(X)
    statistics, per_class = dict(zip(names, scorer.score(scorer.truth, outputs).tolist(), strict=True)), None
    if numeric:
        statistics = {
            **dict.fromkeys(["rmse", "mae", "mape"], np.nan),
            **statistics,
            "r2": metrics.r2_score(y, outputs[:, 0]),
        }
    else:
        assert scorer.classes is not None
        precision, recall, f1, support = metrics.precision_recall_fscore_support(
            scorer.truth, outputs[:, 0].astype(int), labels=range(len(scorer.classes)), zero_division=0
        )
        per_class = pd.DataFrame(
            {
                "target": scorer.classes,
                "recall": recall,
                "precision": precision,
                "f1": f1,
                "support": support.astype(int),
            }
        )

    name = "r2" if numeric else "auc" if scored else "kappa"
    scorer, rng = Scorer(model, metrics.r2_score if numeric else name, y, X.head(200)), np.random.default_rng(seed)
    shuffled = [scorer.score(rng.permutation(scorer.truth), outputs)[0] for _ in range(CHANCE_SHUFFLES)]
    bar = max(0.0, float(np.sort(shuffled)[-(CHANCE_SHUFFLES + 1) // 20]))
    better = bool(statistics[name] > bar)
    found = f"its {name} on {len(y):,} held-out rows is {statistics[name]:.3f}, where chance reaches {bar:.3f}"
    if better:
        return statistics, per_class, True, f"The model is better than chance: {found}."
    return statistics, per_class, False, f"The model is no better than chance: {found}. Its importances mean little."


def _shap_rows(model: Any, rows: int) -> int:
    trees = [
        getattr(one, "tree_", None)
        for one in np.ravel(np.array(getattr(take_apart(model)[1], "estimators_", []), object))
    ]
    work = sum(tree.n_leaves * tree.max_depth**2 for tree in trees if tree is not None)
    return int(min(rows, 10_000, max(30, SHAP_WORK / (work + 1))))


def compare_importances(
    df: Any,
    target: Hashable,
    model: Any = None,
    *,
    feature_cols: Names | None = None,
    id_col: Hashable | None = None,
    target_type: str = "auto",
    test: Any = 0.3,
    metric: Metric | None = None,
    n_repeats: int = 5,
    seed: int = 0,
) -> Study:
    """Fit a model on part of the table, judge it on the rest, and set four kinds of importance side by side.

    Args:
        df: Any table that `Explainer.fit` takes.
        target: The column to predict.
        model: By default a 100-tree random forest. A scikit-learn-style model is copied and fitted anew on the training
            rows, since it may have seen the others; but a fitted model with your own `test` mask is used as it is.
        feature_cols: By default, every column but the target and the id.
        id_col: As in `Explainer.fit`.
        target_type: As in `Explainer.fit`. A probability is predicted as an amount.
        test: The share of rows to hold out, stratified for classes; or one bool per row, True to hold it out.
        metric: For permutation importance. By default accuracy, or rmse.
        n_repeats: For permutation importance.
        seed: Fixes the split, the forest and the shuffles.
    """
    base, table, backend = require("sklearn.base"), Table(df), NumpyBackend(0)
    table.check_rows()
    roles = assign_roles(table, feature_cols, [target], id_col, None, None)
    names = list(roles.features)
    if target_type == "auto" and hasattr(model, "__sklearn_tags__") and base.is_regressor(model):
        target_type = "numeric"
    used = {name: table[name] for name in (*names, target, roles.id) if name is not None}
    data_only = Explainer().fit(used, None, [target], id_col=roles.id, target_type=target_type)
    targets = read_targets(table, [target], target_type, False, backend)
    numeric = not targets.form.labelled
    y = targets.columns[0] if numeric else names_index(targets.form.names).to_numpy()[targets.winner.values]

    if model is None:
        X = pd.concat([_plain_column(name, table[name]) for name in names], axis=1, keys=range(len(names)))
    else:
        X = df[names] if library(df) == "pandas" else pd.DataFrame({name: host_column(table[name]) for name in names})
    X = X if targets.kept is None else X[targets.kept]
    held = _held_out(test, table.rows, targets, numeric, seed)
    if min(held.sum(), (~held).sum()) < 2:
        raise ValueError(
            f"The split leaves {(~held).sum()} rows to fit on and {held.sum()} to judge by. Use more rows."
        )

    coded = False
    if model is None:
        from .forest import fit_forest

        model = fit_forest(X[~held], y[~held], numeric, seed)
    elif hasattr(model, "get_params") and (np.isscalar(test) or not hasattr(model, "n_features_in_")):
        if not numeric and made_by(take_apart(model)[1], "xgboost"):  # It takes classes only as 0, 1, …
            y, coded = targets.winner.values, True
        model = base.clone(model).fit(X[~held], y[~held])
    elif np.isscalar(test):
        raise ValueError(
            f"This {type(model).__name__} cannot be fitted anew. Pass test=, marking the rows it has not seen."
        )
    X, y = X[held], y[held]
    statistics, per_class, better, verdict = _judge(model, X, y, numeric, seed)
    if coded:
        per_class["target"] = targets.form.names

    metric = metric or ("rmse" if numeric else "accuracy")
    notes = [f"permutation: the mean loss in {getattr(metric, '__name__', metric)} on the held-out rows."]

    def by_column(ranked: pd.DataFrame, column: str = "importance") -> np.ndarray:
        found = dict(zip(ranked["feature"], ranked[column], strict=True))
        return np.array(
            [found.get(name, found.get(str(name).replace(" ", "_"), found.get(str(name), np.nan))) for name in X]
        )

    def impurity() -> pd.DataFrame:
        ranked = impurity_importance(model)
        notes.append("impurity: the share of the gain at the column's splits, on the training rows.")
        return ranked

    def shap() -> pd.DataFrame:
        explanation = shap_explain(model, X.sample(_shap_rows(model, len(X)), random_state=seed))
        notes.append(f"shap: the mean |value| on {len(explanation):,} held-out rows, in units of {explanation.units}.")
        return explanation.global_importance()

    shuffled = permutation_importance(model, X, y, metric=metric, n_repeats=n_repeats, seed=seed)
    columns = {
        "feature": names_index(names),
        "permutation": by_column(shuffled),
        "permutation_std": by_column(shuffled, "std"),
    }
    for method in (impurity, shap):
        try:
            columns[method.__name__] = by_column(method())
        except ValueError as error:
            columns[method.__name__] = np.nan
            notes.append(f"{method.__name__}: left blank. {error}")
    ours = dict(zip(*(data_only.global_explainability[column] for column in ("feature", "importance")), strict=True))
    notes.append(f"data_only: the smoothed engine on all rows, with no model; blank outside its {len(ours)} features.")
    importances = pd.DataFrame({**columns, "data_only": [ours.get(name, np.nan) for name in names]})
    importances = importances.sort_values("permutation", ascending=False, kind="stable", ignore_index=True)
    return Study(verdict, better, statistics, per_class, importances, notes, model, data_only)
