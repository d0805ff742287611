"""Tree SHAP values as each library computes them, with the model's own scores and outputs for the same rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common.options import import_optional
from . import boosters
from .aliases import Model, ModelInput, PerRow
from .inspection import as_host_array, is_from_package, to_dense
from .predicting import is_classifier
from .refusals import linear_booster_error, unsupported_error, vector_leaves_error
from .sklearn_trees import has_several_targets, sklearn_shap_values


class Contributions(NamedTuple):
    """Shapley values over the columns that an estimator sees, in units that are yet to be found."""

    values: np.ndarray  # [row, column, score]
    base: np.ndarray  # [score]
    scores: np.ndarray | None  # [row, score]: the model's raw scores before any link, if it gives them
    outputs: np.ndarray  # [row, output]: predictions or probabilities; for two classes with one score, the second's
    scales: Sequence[float] = (1.0,)  # the factors by which the model may multiply its scores to get log-odds


def tree_contributions(estimator: Model, encoded: ModelInput) -> Contributions:
    """Return the estimator's tree SHAP values for these rows. Raise ValueError if its library cannot compute them."""
    if is_from_package(estimator, "xgboost"):
        contributions = _from_xgboost(estimator, encoded)
    elif is_from_package(estimator, "lightgbm"):
        contributions = _from_lightgbm(estimator, encoded)
    else:
        return _from_shap(estimator, encoded)

    # The wrappers only repeat their Booster's outputs, and LightGBM's prints as it does. A user's subclass may differ.
    predict = getattr(estimator, "predict_proba", estimator.predict)
    if hasattr(estimator, "fit") and not predict.__module__.startswith(("xgboost.", "lightgbm.")):
        return contributions._replace(outputs=as_output_matrix(predict(encoded))[:, -contributions.base.size :])
    return contributions


def as_output_matrix(outputs: PerRow) -> np.ndarray:
    """Return a model's outputs as floats of [row, output], in main memory."""
    array = as_host_array(outputs).astype(float)
    return array.reshape(len(array), -1)


def _split_values_and_base(contributions: np.ndarray, encoded: ModelInput) -> tuple[np.ndarray, np.ndarray]:
    """Return the values as [row, column, score], and the base value of each score.

    Both boosters give, for each row and score, the columns' values and then the base value.
    """
    rows, width = encoded.shape
    by_score = contributions.astype(float).reshape(rows, -1, width + 1)
    return by_score[:, :, :-1].transpose(0, 2, 1), by_score[0, :, -1]


def _from_xgboost(estimator: Model, encoded: ModelInput) -> Contributions:
    if boosters.xgboost_is_linear(estimator):
        raise linear_booster_error(estimator, "Tree SHAP")
    booster = boosters.xgboost_predicting_trees(estimator)
    matrix = boosters.xgboost_matrix(estimator, encoded)

    def predict(**options: bool) -> np.ndarray:
        # The columns have been checked, and an array has no names to validate.
        return as_output_matrix(booster.predict(matrix, validate_features=False, **options))

    try:
        contributions = predict(pred_contribs=True)
    except import_optional("xgboost").core.XGBoostError as error:
        if boosters.is_vector_leaf_error(error):
            raise vector_leaves_error(estimator, "Tree SHAP") from error
        raise
    values, base = _split_values_and_base(contributions, encoded)
    return Contributions(values, base, predict(output_margin=True), predict())


def _from_lightgbm(estimator: Model, encoded: ModelInput) -> Contributions:
    booster = boosters.lightgbm_booster(estimator)
    if boosters.lightgbm_settings(booster).get("is_linear") == "1":
        cause = "has linear models in its leaves (linear_tree), for which LightGBM computes no values"
        raise unsupported_error(estimator, cause)
    predicted = booster.predict(encoded, pred_contrib=True)
    matrices = predicted if isinstance(predicted, list) else [predicted]  # Sparse rows give a matrix for each class.
    rounds = boosters.lightgbm_averaged_rounds(booster)
    values, base = _split_values_and_base(np.hstack([to_dense(matrix) for matrix in matrices]) / rounds, encoded)
    scores = as_output_matrix(booster.predict(encoded, raw_score=True)) / rounds
    outputs = as_output_matrix(booster.predict(encoded))
    return Contributions(values, base, scores, outputs, [boosters.lightgbm_sigmoid_scale(booster)])


def _from_shap(estimator: Model, encoded: ModelInput) -> Contributions:
    """Return the contributions of one of scikit-learn's models, which the shap package computes."""
    values, base = sklearn_shap_values(estimator, encoded)
    if not is_classifier(estimator):
        return Contributions(values, base, None, as_output_matrix(estimator.predict(encoded)))
    probabilities = estimator.predict_proba(encoded)
    if has_several_targets(estimator):
        probabilities = np.hstack(probabilities)
    outputs = probabilities[:, -base.size :]
    if not hasattr(estimator, "decision_function"):
        return Contributions(values, base, None, outputs)
    # An exponential loss fits half the log-odds, and AdaBoost divides its votes by the number of other classes.
    scales = [1.0, 2.0, 1 / max(1, base.size - 1)]
    return Contributions(values, base, as_output_matrix(estimator.decision_function(encoded)), outputs, scales)
