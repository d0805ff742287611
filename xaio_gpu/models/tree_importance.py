"""Impurity importance, from the libraries that record it, on the user's own columns."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..common.options import import_optional
from . import boosters
from .aliases import Model
from .column_tracing import column_shares, final_estimator
from .inspection import inner_model, is_from_package, ranking_table
from .refusals import check_fitted, linear_booster_error, no_trees_error, vector_leaves_error


def _xgboost_gains(estimator: Model) -> list[float]:
    """Return the total gain at the splits of each column that an XGBoost model sees."""
    if boosters.xgboost_is_linear(estimator):
        raise linear_booster_error(estimator, "Impurity importance")
    booster = boosters.xgboost_predicting_trees(estimator)
    try:
        gain_by_name = booster.get_score(importance_type="total_gain")  # It leaves out columns that have no split.
    except import_optional("xgboost").core.XGBoostError as error:
        if boosters.is_vector_leaf_error(error):
            raise vector_leaves_error(estimator, "Impurity importance") from error
        raise
    names = booster.feature_names or [f"f{position}" for position in range(booster.num_features())]
    return [gain_by_name.get(name, 0.0) for name in names]


def _gains(estimator: Model) -> np.ndarray:
    """Return the gain at the splits of each column that the estimator sees, in the trees that it predicts with."""
    inner = inner_model(estimator)
    if inner is not None:
        gains, _ = _gains_by_user_column(inner)
    elif is_from_package(estimator, "xgboost"):
        gains = np.array(_xgboost_gains(estimator))
    elif is_from_package(estimator, "lightgbm"):
        gains = boosters.lightgbm_booster(estimator).feature_importance("gain")
    elif hasattr(estimator, "feature_importances_"):
        gains = estimator.feature_importances_
    else:
        raise no_trees_error(estimator, "Impurity importance")
    return np.asarray(gains, float)


def _gains_by_user_column(model: Model) -> tuple[np.ndarray, list[Hashable]]:
    """Return the gain of each column that the whole model takes, and those columns' names."""
    estimator = final_estimator(model)
    check_fitted(estimator)
    gains = _gains(estimator)
    shares, names = column_shares(model, len(gains))
    return gains @ shares, names


def impurity_importance(model: Model) -> pd.DataFrame:
    """Compute the mean decrease in impurity (a booster's total gain) at each column's splits, summing to 1.

    It is measured on the training rows, and so favours columns with many values.

    Args:
        model: A fitted scikit-learn, XGBoost, LightGBM or CatBoost tree model, or a pipeline that ends in one.

    Returns:
        A table of feature, importance and rank, with the most important first.
    """
    gains, names = _gains_by_user_column(model)
    return ranking_table(names, gains / (gains.sum() or 1))
