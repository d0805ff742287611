"""Impurity importance and tree SHAP, from the libraries that have them, on the user's own columns."""

from typing import Any

import numpy as np
import pandas as pd

from ..backends.plain import NumpyBackend
from ..engine.history import PerPattern
from ..options import require
from ..prepare.codebook import Coding
from ..prepare.columns import Numbers, read_column
from ..prepare.features import OTHER, Identifier, Treatment, encode, objects
from ..prepare.table import Table, library
from ..prepare.targets import TargetForm
from ..results.explanation import Explanation, Rows
from .common import boosts_classes, checked_input, made_by, on_host, ranking
from .folding import fold, take_apart


def _no_trees(last: Any, method: str) -> ValueError:
    return ValueError(
        f"{method} needs a fitted tree model that records it, which this {type(last).__name__} is not. "
        "permutation_importance works for any model."
    )


def impurity_importance(model: Any) -> pd.DataFrame:
    """The mean decrease in impurity (a booster's total gain) at each column's splits, summing to 1.

    It is measured on the training rows, and so favours columns with many values.

    Args:
        model: A fitted scikit-learn, XGBoost or LightGBM tree model, or a pipeline that ends in one.

    Returns:
        feature, importance, rank.
    """
    last = take_apart(model)[1]
    gains: Any
    if made_by(last, "xgboost") and getattr(last, "booster", None) != "gblinear":
        booster = last.get_booster() if hasattr(last, "get_booster") else last
        gain = booster.get_score(importance_type="total_gain")
        gains = [
            gain.get(name, 0.0) for name in booster.feature_names or map("f{}".format, range(booster.num_features()))
        ]
    elif made_by(last, "lightgbm"):
        gains = getattr(last, "booster_", last).feature_importance("gain")
    elif made_by(last, "xgboost") or (gains := getattr(last, "feature_importances_", None)) is None:
        raise _no_trees(last, "Impurity importance")
    shares, names = fold(model, len(gains))
    folded = np.asarray(gains, float) @ shares
    return ranking(names, folded / (folded.sum() or 1))


def _contributions(last: Any, encoded: Any) -> tuple[np.ndarray, bool]:
    """[row, output, column], with the base value last; and whether the outputs are a classifier's raw scores."""
    rows, width = encoded.shape
    if made_by(last, "xgboost"):
        xgboost = require("xgboost")
        booster = last.get_booster() if hasattr(last, "get_booster") else last
        data = xgboost.DMatrix(encoded, missing=getattr(last, "missing", np.nan), enable_categorical=True)
        rounds = (0, getattr(last, "best_iteration", -1) + 1 if last is not booster else 0)  # as its own predict does
        found = on_host(booster.predict(data, pred_contribs=True, iteration_range=rounds))
        return found.reshape(rows, -1, width + 1), boosts_classes(booster)
    if made_by(last, "lightgbm"):
        booster = getattr(last, "booster_", last)
        if "rf" in (booster.params.get("boosting"), booster.params.get("boosting_type")):
            raise ValueError(
                "LightGBM's values for its forests do not add up to their output. Use permutation_importance."
            )
        found = booster.predict(encoded, pred_contrib=True)
        parts = found if isinstance(found, list) else [found]
        found = np.hstack([part.toarray() if hasattr(part, "toarray") else part for part in parts])
        found = found * float(booster.params.get("sigmoid", 1))
        return found.reshape(rows, -1, width + 1), boosts_classes(booster)

    if np.any(getattr(last, "is_categorical_", None)):
        raise ValueError(
            "shap misreads a HistGradientBoosting model's categorical features. Encode them in a pipeline."
        )
    shap = require("shap")
    try:
        explainer = shap.TreeExplainer(last)
    except (shap.utils._exceptions.InvalidModelError, AttributeError) as error:
        raise _no_trees(last, "Tree SHAP") from error
    dense = encoded.toarray() if hasattr(encoded, "toarray") else encoded
    values = (
        np.asarray(explainer.shap_values(dense, check_additivity=False)).reshape(rows, width, -1).transpose(0, 2, 1)
    )
    base = np.broadcast_to(np.ravel(explainer.expected_value)[:, None], (*values.shape[:2], 1))
    return np.concatenate([values, base], axis=2), hasattr(last, "decision_function")


def _described(table: Table) -> tuple[list[Coding], np.ndarray, list[np.ndarray | None]]:
    """Each column's labels and codes, prepared as a fit would, for sentences and plots; and its amounts, if any."""
    backend, codebook, codes, amounts = NumpyBackend(0), [], [], []
    for name in table.names:
        column = read_column(name, table[name], backend)
        amounts.append(column.values.copy() if isinstance(column, Numbers) and column.unit == "number" else None)
        feature = encode(name, column, Treatment(), backend)
        if isinstance(feature, Identifier):
            codebook.append(Coding(name, objects([OTHER]), pooled=True))
            codes.append(np.zeros(table.rows, np.int32))
        else:
            feature = feature.keep(backend.tally(backend.pack([feature.codes])) > 0, backend)
            codebook.append(Coding.of(feature))
            codes.append(backend.pack([feature.codes]).values)
    return codebook, np.stack(codes, axis=1), amounts


def shap_explain(model: Any, X: Any) -> Explanation:
    """Tree SHAP values of X's rows, on X's own columns.

    `base_values + values.sum(axis=1)` is the model's output, in the `units` that the explanation names: probability for
    scikit-learn's trees and forests, log-odds for boosted classifiers, and the target's own for regression.

    Args:
        model: A fitted scikit-learn, XGBoost or LightGBM tree model, or a pipeline that ends in one.
        X: Rows as the model takes them.
    """
    table, (steps, last), encoded = checked_input(model, X), take_apart(model), X
    for step in steps:
        encoded = step.transform(encoded)
    if library(encoded) in ("polars", "pyarrow"):
        encoded = encoded.to_pandas()
    shares, _ = fold(model, encoded.shape[1], table.names)
    found, raw = _contributions(last, encoded)
    values, base = (found[:, :, :-1].astype(float) @ shares).transpose(0, 2, 1), found[0, :, -1].astype(float)

    classes = getattr(last, "classes_", None)
    outputs = base + values.sum(axis=1)
    if raw or classes is not None:
        kind, own = "log-odds" if raw else "probability", last.predict_proba(encoded) if not raw else None
        if own is None and hasattr(last, "decision_function") and not made_by(last, "lightgbm"):
            own = last.decision_function(encoded)
        if base.size == 1 and raw:  # The one score is the second class's.
            values, base = np.concatenate([0.0 - values, values], axis=2), np.array([-base[0], base[0]])
        names = list(range(base.size)) if classes is None else np.asarray(classes).tolist()
    else:
        own = on_host(getattr(last, "inplace_predict", last.predict)(encoded))
        kind, names = "numeric", ["prediction"] if base.size == 1 else [f"prediction {t}" for t in range(base.size)]
    if own is not None and not np.allclose(
        outputs, np.reshape(own, outputs.shape), rtol=1e-4, atol=1e-4 * np.abs(own).max()
    ):
        boosted = made_by(last, "xgboost") or made_by(last, "lightgbm")
        linked = hasattr(last, "_raw_predict") and np.allclose(
            outputs, last._raw_predict(np.asarray(encoded)), atol=1e-5
        )
        if kind != "numeric" or not (boosted or linked):
            raise ValueError(
                f"shap's values for this {type(last).__name__} do not add up to its output. Use permutation_importance."
            )
        kind = "score"  # The model has a link function, such as Poisson regression's logarithm.

    codebook, codes, amounts = _described(table)
    order = np.argsort(-np.abs(values).mean(axis=(0, 2)), kind="stable")
    worths = base + values.sum(axis=1)
    low, high = (0.0, 1.0) if kind == "probability" else (float(worths.min()), float(worths.max()))
    form = TargetForm(kind, [], names, low=low, high=high if high > low else low + 1)
    patterns = PerPattern(codes[:, order], np.ascontiguousarray(values[:, order]), worths, 0.0, None)
    rows = Rows(np.arange(table.rows), table.ids(None).to_flat_index(), None, None, [amounts[j] for j in order])
    codebook = [codebook[j] for j in order]
    return Explanation(patterns, rows, codebook, [coding.labels for coding in codebook], form, base)
