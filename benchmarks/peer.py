"""The fastest other way from a raw table to every row's Shapley values: XGBoost, explained by WOODELF."""

import contextlib
import io

import numpy as np
import pandas as pd

from xaio_gpu.common.options import import_optional


def as_numbers(x: pd.DataFrame) -> pd.DataFrame:
    """Return the table as float32, with each text column as the codes of its labels."""
    columns = (x[name] if pd.api.types.is_numeric_dtype(x[name]) else x[name].factorize()[0] for name in x)
    return pd.DataFrame({f"x{j}": np.asarray(column, np.float32) for j, column in enumerate(columns)})


def fit_booster(numbers: pd.DataFrame, y: pd.Series):
    """Return 100 trees of depth 6, fitted on all cores."""
    xgboost = import_optional("xgboost", "bench")
    kind = xgboost.XGBClassifier if y.dtype == bool else xgboost.XGBRegressor
    return kind(n_estimators=100, max_depth=6).fit(numbers, y.to_numpy())


def woodelf_values(booster, numbers: pd.DataFrame) -> np.ndarray:
    """Return the booster's path-dependent SHAP values, as [row, column]."""
    explainer_class = import_optional("woodelf", "bench").WoodelfExplainer
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):  # Its progress bars.
        return explainer_class(booster).shap_values(numbers)


def shap_values(x: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Encode the table, fit the booster, and explain every row."""
    numbers = as_numbers(x)
    return woodelf_values(fit_booster(numbers, y), numbers)
