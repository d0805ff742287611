"""Tree SHAP values as each library computes them, beside the model's own numbers for the same rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common.options import require
from . import boosters
from .aliases import Model, ModelInput, PerRow
from .inspection import dense, made_by, on_host
from .predicting import is_classifier
from .refusals import linear_booster_error, refusal, vector_leaves_error
from .sklearn_trees import has_several_targets, sklearn_values


class Contributions(NamedTuple):
    """Shapley values over the columns that an estimator sees, in units that are yet to be found."""

    values: np.ndarray  # [row, column, score]
    base: np.ndarray  # [score]
    scores: np.ndarray | None  # [row, score]: the model's own, before any link, if it gives them
    outputs: np.ndarray  # [row, output]: its predictions or probabilities; of two classes with one score, the second's
    scales: Sequence[float] = (1.0,)  # by which the model may multiply its scores to get log-odds


def tree_contributions(estimator: Model, encoded: ModelInput) -> Contributions:
    """Raises ValueError if the model's library cannot compute them."""
    if made_by(estimator, "xgboost"):
        found = _from_xgboost(estimator, encoded)
    elif made_by(estimator, "lightgbm"):
        found = _from_lightgbm(estimator, encoded)
    else:
        return _from_shap(estimator, encoded)

    # The wrappers only repeat their Booster's outputs, and LightGBM's prints as it does. A user's subclass may differ.
    predict = getattr(estimator, "predict_proba", estimator.predict)
    if hasattr(estimator, "fit") and not predict.__module__.startswith(("xgboost.", "lightgbm.")):
        return found._replace(outputs=by_row(predict(encoded))[:, -found.base.size :])
    return found


def by_row(outputs: PerRow) -> np.ndarray:
    """A model's outputs as [row, output]."""
    array = on_host(outputs).astype(float)
    return array.reshape(len(array), -1)


def _values_and_base(contributions: np.ndarray, encoded: ModelInput) -> tuple[np.ndarray, np.ndarray]:
    """Both boosters give, for each row and score, the columns' values and then the base value."""
    rows, width = encoded.shape
    by_score = contributions.astype(float).reshape(rows, -1, width + 1)
    return by_score[:, :, :-1].transpose(0, 2, 1), by_score[0, :, -1]


def _from_xgboost(estimator: Model, encoded: ModelInput) -> Contributions:
    if boosters.xgboost_is_linear(estimator):
        raise linear_booster_error(estimator, "Tree SHAP")
    booster = boosters.xgboost_predicting_trees(estimator)
    matrix = boosters.xgboost_matrix(estimator, encoded)

    def predict(**what: bool) -> np.ndarray:
        return by_row(booster.predict(matrix, validate_features=False, **what))  # An array has no names to check.

    try:
        contributions = predict(pred_contribs=True)
    except require("xgboost").core.XGBoostError as error:
        if boosters.is_about_vector_leaves(error):
            raise vector_leaves_error(estimator, "Tree SHAP") from error
        raise
    values, base = _values_and_base(contributions, encoded)
    return Contributions(values, base, predict(output_margin=True), predict())


def _from_lightgbm(estimator: Model, encoded: ModelInput) -> Contributions:
    booster = boosters.lightgbm_booster(estimator)
    if boosters.lightgbm_settings(booster).get("is_linear") == "1":
        cause = "has linear models in its leaves (linear_tree), for which LightGBM computes no values"
        raise refusal(estimator, cause)
    predicted = booster.predict(encoded, pred_contrib=True)
    matrices = predicted if isinstance(predicted, list) else [predicted]  # Sparse rows give a matrix for each class.
    rounds = boosters.lightgbm_averaged_rounds(booster)
    values, base = _values_and_base(np.hstack([dense(matrix) for matrix in matrices]) / rounds, encoded)
    scores = by_row(booster.predict(encoded, raw_score=True)) / rounds
    outputs = by_row(booster.predict(encoded))
    return Contributions(values, base, scores, outputs, [boosters.lightgbm_steepness(booster)])


def _from_shap(estimator: Model, encoded: ModelInput) -> Contributions:
    values, base = sklearn_values(estimator, encoded)
    if not is_classifier(estimator):
        return Contributions(values, base, None, by_row(estimator.predict(encoded)))
    probabilities = estimator.predict_proba(encoded)
    if has_several_targets(estimator):
        probabilities = np.hstack(probabilities)
    outputs = probabilities[:, -base.size :]
    if not hasattr(estimator, "decision_function"):
        return Contributions(values, base, None, outputs)
    # An exponential loss fits half the log-odds, and AdaBoost divides its votes by the number of other classes.
    scales = [1.0, 2.0, 1 / max(1, base.size - 1)]
    return Contributions(values, base, by_row(estimator.decision_function(encoded)), outputs, scales)
