"""Tree SHAP values as each library computes them, brought into one shape.

The shape is [row, output, column], over the columns that the estimator sees, with the base value as a last column.
"""

import numpy as np

from ..options import require
from .aliases import Model, ModelInput
from .common import boosts_classes, lightgbm_booster, made_by, on_host, xgboost_booster


def no_trees_error(estimator: Model, method: str) -> ValueError:
    """The error for a model that has no trees for this method to read."""
    return ValueError(
        f"{method} needs a fitted tree model that records it, which this {type(estimator).__name__} is not. "
        "permutation_importance works for any model."
    )


def tree_contributions(estimator: Model, encoded: ModelInput) -> tuple[np.ndarray, bool]:
    """The contributions to these rows' outputs, and whether those outputs are a classifier's raw scores."""
    if made_by(estimator, "xgboost"):
        return _from_xgboost(estimator, encoded), boosts_classes(xgboost_booster(estimator))
    if made_by(estimator, "lightgbm"):
        booster = lightgbm_booster(estimator)
        return _from_lightgbm(booster, encoded), boosts_classes(booster)
    return _from_shap(estimator, encoded), hasattr(estimator, "decision_function")


def _dense(matrix: ModelInput) -> ModelInput:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _from_xgboost(estimator: Model, encoded: ModelInput) -> np.ndarray:
    rows, width = encoded.shape
    xgboost = require("xgboost")
    booster = xgboost_booster(estimator)
    matrix = xgboost.DMatrix(encoded, missing=getattr(estimator, "missing", np.nan), enable_categorical=True)
    # The same rounds as its own predict uses: only the wrapper stops at the best one. 0 stands for all of them.
    rounds = 0 if estimator is booster else getattr(estimator, "best_iteration", -1) + 1
    contributions = on_host(booster.predict(matrix, pred_contribs=True, iteration_range=(0, rounds)))
    return contributions.reshape(rows, -1, width + 1)


def _from_lightgbm(booster: Model, encoded: ModelInput) -> np.ndarray:
    rows, width = encoded.shape
    if "rf" in (booster.params.get("boosting"), booster.params.get("boosting_type")):
        raise ValueError("LightGBM's values for its forests do not add up to their output. Use permutation_importance.")
    predicted = booster.predict(encoded, pred_contrib=True)
    matrices = predicted if isinstance(predicted, list) else [predicted]  # Sparse rows give a matrix for each class.
    contributions = np.hstack([_dense(matrix) for matrix in matrices])
    contributions = contributions * float(booster.params.get("sigmoid", 1))  # Log-odds are the score times this.
    return contributions.reshape(rows, -1, width + 1)


def _from_shap(estimator: Model, encoded: ModelInput) -> np.ndarray:
    rows, width = encoded.shape
    if np.any(getattr(estimator, "is_categorical_", None)):
        raise ValueError(
            "shap misreads a HistGradientBoosting model's categorical features. Encode them in a pipeline."
        )
    shap = require("shap")
    try:
        explainer = shap.TreeExplainer(estimator)
    except (shap.utils._exceptions.InvalidModelError, AttributeError) as error:
        raise no_trees_error(estimator, "Tree SHAP") from error
    values = np.asarray(explainer.shap_values(_dense(encoded), check_additivity=False))
    values = values.reshape(rows, width, -1).transpose(0, 2, 1)
    output_count = values.shape[1]
    base = np.ravel(explainer.expected_value)
    base_column = np.broadcast_to(base[:, None], (rows, output_count, 1))
    return np.concatenate([values, base_column], axis=2)
