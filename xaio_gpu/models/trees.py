"""Impurity importance and tree SHAP, from the libraries that have them, on the user's own columns."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..engine.history import PerPattern
from ..passes.rows import Rows
from ..prepare.target_form import TargetForm
from ..results.explained import Explained
from ..results.explanation import Explanation
from ..sources.table import Table, library
from .aliases import Model, ModelInput, Step
from .columns import describe
from .common import checked_input, lightgbm_booster, made_by, on_host, ranking, xgboost_booster
from .contributions import no_trees_error, tree_contributions
from .folding import final_estimator, fold, take_apart
from .predicting import is_classifier


def _gains(estimator: Model) -> np.ndarray:
    """The gain at the splits of each column that the estimator sees."""
    gains = None
    if made_by(estimator, "xgboost"):
        if getattr(estimator, "booster", None) != "gblinear":
            gains = _xgboost_gains(xgboost_booster(estimator))
    elif made_by(estimator, "lightgbm"):
        gains = lightgbm_booster(estimator).feature_importance("gain")
    else:
        gains = getattr(estimator, "feature_importances_", None)
    if gains is None:
        raise no_trees_error(estimator, "Impurity importance")
    return np.asarray(gains, float)


def _xgboost_gains(booster: Model) -> list[float]:
    gain_by_name = booster.get_score(importance_type="total_gain")  # It leaves out columns that have no split.
    names = booster.feature_names or [f"f{place}" for place in range(booster.num_features())]
    return [gain_by_name.get(name, 0.0) for name in names]


def impurity_importance(model: Model) -> pd.DataFrame:
    """The mean decrease in impurity (a booster's total gain) at each column's splits, summing to 1.

    It is measured on the training rows, and so favours columns with many values.

    Args:
        model: A fitted scikit-learn, XGBoost or LightGBM tree model, or a pipeline that ends in one.

    Returns:
        feature, importance, rank.
    """
    gains = _gains(final_estimator(model))
    shares, names = fold(model, len(gains))
    folded = gains @ shares
    return ranking(names, folded / (folded.sum() or 1))


class _Attribution(NamedTuple):
    """Shapley values on the user's columns, and what they add up to."""

    values: np.ndarray  # [row, column, output]
    base: np.ndarray  # [output]
    kind: str  # of the outputs: "probability", "log-odds", "numeric" or "score"
    output_names: list[Hashable]


def _transformed(X: ModelInput, steps: list[Step]) -> ModelInput:
    """The rows as the estimator after these steps sees them."""
    encoded = X
    for step in steps:
        encoded = step.transform(encoded)
    if library(encoded) in ("polars", "pyarrow"):
        return encoded.to_pandas()
    return encoded


def _adds_up(totals: np.ndarray, model_outputs: np.ndarray) -> bool:
    tolerance = 1e-4 * np.abs(model_outputs).max()
    return np.allclose(totals, np.reshape(model_outputs, totals.shape), rtol=1e-4, atol=tolerance)


def _mismatch_error(estimator: Model) -> ValueError:
    return ValueError(
        f"shap's values for this {type(estimator).__name__} do not add up to its output. Use permutation_importance."
    )


def _class_outputs(estimator: Model, encoded: ModelInput, raw_scores: bool) -> np.ndarray | None:
    """What a classifier's values should add up to, if it can be asked for that."""
    if not raw_scores:
        return estimator.predict_proba(encoded)
    if hasattr(estimator, "decision_function") and not made_by(estimator, "lightgbm"):
        return estimator.decision_function(encoded)
    return None


def _of_classifier(
    estimator: Model, encoded: ModelInput, values: np.ndarray, base: np.ndarray, raw_scores: bool
) -> _Attribution:
    """One output for each class. Raises ValueError unless the values add up to the classifier's own outputs."""
    model_outputs = _class_outputs(estimator, encoded, raw_scores)
    if model_outputs is not None and not _adds_up(base + values.sum(axis=1), model_outputs):
        raise _mismatch_error(estimator)
    if raw_scores and base.size == 1:  # The one score is the second class's.
        values = np.concatenate([0.0 - values, values], axis=2)
        base = np.array([-base[0], base[0]])
    classes = getattr(estimator, "classes_", None)
    names: list[Hashable] = list(range(base.size)) if classes is None else np.asarray(classes).tolist()
    return _Attribution(values, base, "log-odds" if raw_scores else "probability", names)


def _is_before_link(estimator: Model, encoded: ModelInput, totals: np.ndarray) -> bool:
    """Whether the totals are the scores before a link function, such as Poisson regression's logarithm."""
    if hasattr(estimator, "_raw_predict"):
        raw_predictions = estimator._raw_predict(np.asarray(encoded))
        if np.allclose(totals, raw_predictions, atol=1e-5):
            return True
    return made_by(estimator, "xgboost") or made_by(estimator, "lightgbm")


def _of_regressor(estimator: Model, encoded: ModelInput, values: np.ndarray, base: np.ndarray) -> _Attribution:
    """Raises ValueError unless the values add up to the predictions, or to the scores behind them."""
    totals = base + values.sum(axis=1)
    predict = getattr(estimator, "inplace_predict", estimator.predict)
    if _adds_up(totals, on_host(predict(encoded))):
        kind = "numeric"
    elif _is_before_link(estimator, encoded, totals):
        kind = "score"
    else:
        raise _mismatch_error(estimator)
    if base.size == 1:
        return _Attribution(values, base, kind, ["prediction"])
    return _Attribution(values, base, kind, [f"prediction {output}" for output in range(base.size)])


def _target_form(attribution: _Attribution, worths: np.ndarray) -> TargetForm:
    if attribution.kind == "probability":
        low = 0.0
        high = 1.0
    else:
        low = float(worths.min())
        high = float(worths.max())
    return TargetForm(attribution.kind, [], attribution.output_names, low=low, high=high if high > low else low + 1)


def _explanation(table: Table, attribution: _Attribution) -> Explanation:
    """The table's explanation, with the most important column first. Each row is a pattern of its own."""
    values = attribution.values
    order = np.argsort(-np.abs(values).mean(axis=(0, 2)), kind="stable")
    codebook, codes, amounts = zip(*(describe(table, table.names[place]) for place in order), strict=True)
    worths = attribution.base + values.sum(axis=1)
    explained = Explained(
        patterns=PerPattern(np.stack(codes, axis=1), np.ascontiguousarray(values[:, order]), worths, 0.0, None),
        rows=Rows(np.arange(table.rows), table.ids(None)),
        codebook=list(codebook),
        labels=[coding.labels for coding in codebook],
        target=_target_form(attribution, worths),
        base_values=attribution.base,
        amounts=amounts,
    )
    return Explanation(explained)


def shap_explain(model: Model, X: ModelInput) -> Explanation:
    """Tree SHAP values of X's rows, on X's own columns.

    `base_values + values.sum(axis=1)` is the model's output, in the `units` that the explanation names: probability for
    scikit-learn's trees and forests, log-odds for boosted classifiers, and the target's own for regression.

    Args:
        model: A fitted scikit-learn, XGBoost or LightGBM tree model, or a pipeline that ends in one.
        X: Rows as the model takes them.
    """
    table = checked_input(model, X)
    steps, estimator = take_apart(model)
    encoded = _transformed(X, steps)
    shares, _ = fold(model, encoded.shape[1], table.names)

    contributions, raw_scores = tree_contributions(estimator, encoded)
    folded = contributions[:, :, :-1].astype(float) @ shares
    values = folded.transpose(0, 2, 1)  # [row, column, output]
    base = contributions[0, :, -1].astype(float)

    if raw_scores or is_classifier(estimator):
        attribution = _of_classifier(estimator, encoded, values, base, raw_scores)
    else:
        attribution = _of_regressor(estimator, encoded, values, base)
    return _explanation(table, attribution)
