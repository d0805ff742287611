"""Impurity importance and tree SHAP, from the libraries that have them, on the user's own columns."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..common.options import import_optional
from ..counting.coded_rows import CodedRows
from ..encoding.target_form import TargetForm
from ..engine.pattern_results import SolvedResults
from ..explanation.explanation import Explanation
from ..results.explained import ExplainedRows
from ..tables.table import Table
from . import boosters
from .aliases import Model, ModelInput
from .column_tracing import column_shares, final_estimator
from .described_columns import describe_columns
from .inspection import checked_input, inner_model, is_from_package, ranking_table
from .refusals import check_fitted, linear_booster_error, no_trees_error, vector_leaves_error
from .shap_units import Attribution
from .tree_attribution import attribute_to_columns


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
        model: A fitted scikit-learn, XGBoost or LightGBM tree model, or a pipeline that ends in one.

    Returns:
        A table of feature, importance and rank, with the most important first.
    """
    gains, names = _gains_by_user_column(model)
    return ranking_table(names, gains / (gains.sum() or 1))


def _target_form(attribution: Attribution, worths: np.ndarray) -> TargetForm:
    """Return the description of the model's outputs as a target. Its range is 0 to 1, or else that of the worths."""
    if attribution.kind == "probability":
        low = 0.0
        high = 1.0
    else:
        low = float(worths.min())
        high = float(worths.max())
    return TargetForm(attribution.kind, [], attribution.output_names, low=low, high=high if high > low else low + 1)


def _explanation(table: Table, attribution: Attribution) -> Explanation:
    """Return the table's explanation, with the most important column first. Each row is a pattern of its own."""
    values = attribution.values
    order = np.argsort(-np.abs(values).mean(axis=(0, 2)), kind="stable")
    codebook, codes, amounts = zip(*describe_columns(table, [table.names[position] for position in order]), strict=True)
    worths = attribution.base + values.sum(axis=1)
    explained = ExplainedRows(
        patterns=SolvedResults(np.stack(codes, axis=1), np.ascontiguousarray(values[:, order]), worths, 0.0, None),
        rows=CodedRows(np.arange(table.rows), table.ids(None), winner=attribution.decisions),
        codebook=list(codebook),
        labels=[coding.labels for coding in codebook],
        target=_target_form(attribution, worths),
        base_values=attribution.base,
        amounts=amounts,
    )
    return Explanation(explained)


def shap_explain(model: Model, X: ModelInput) -> Explanation:
    """Compute the tree SHAP values of X's rows, on X's own columns.

    `base_values + values.sum(axis=1)` is the model's output, in the `units` that the explanation names: probability for
    scikit-learn's trees and forests, log-odds for boosted classifiers, and the target's own for regression. It is
    "raw score" before any other link. The sums are checked against the model on every row.

    Args:
        model: A fitted scikit-learn, XGBoost or LightGBM tree model, or a pipeline that ends in one.
        X: Rows as the model takes them.

    Raises:
        ValueError: If no values add up to the model's output. The message names the cause.
    """
    check_fitted(final_estimator(model))
    table = checked_input(model, X)
    return _explanation(table, attribute_to_columns(model, X, table.names))
