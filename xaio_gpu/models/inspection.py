"""Helpers that all model methods share: what kind of model it is, whether X suits it, and the ranking's table."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..backends.arrays import to_host
from ..results.explained import names_index
from ..tables.libraries import as_plain_array, is_cudf
from ..tables.table import Table
from .aliases import Model, ModelInput, PerRow
from .boosters import lightgbm_names


def as_host_array(values: PerRow) -> np.ndarray:
    """Return a column or a model's output, from any library, as a NumPy array."""
    return values.to_numpy() if is_cudf(values) else np.asarray(to_host(as_plain_array(values)))


def is_from_package(model: Model, *packages: str) -> bool:
    """Return whether the model's class, or one that it inherits from, belongs to one of these packages."""
    return any(cls.__module__.partition(".")[0] in packages for cls in type(model).__mro__)


def is_sklearn(model: Model, *class_names: str) -> bool:
    """Return whether the model is an instance of one of these scikit-learn classes, without importing them."""
    return any(cls.__name__ in class_names and cls.__module__.startswith("sklearn.") for cls in type(model).__mro__)


def to_dense(matrix: ModelInput) -> ModelInput:
    """Return a sparse matrix as an array, and anything else unchanged."""
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def unwrap(model: Model) -> Model:
    """Return the model inside any searches, frozen estimators and pipelines of one step, or else the model itself."""
    if is_sklearn(model, "FrozenEstimator"):
        return unwrap(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if is_sklearn(model, "Pipeline") and len(model.steps) == 1:
        return unwrap(model[0])
    return model


def inner_model(model: Model) -> Model | None:
    """Return the model in a wrapper that only changes its output, by a threshold or an inverse transform; or None."""
    if is_sklearn(model, "TransformedTargetRegressor"):
        return model.regressor_
    return model.estimator_ if is_sklearn(model, "BaseThresholdClassifier") else None


def input_names(model: Model) -> list[Hashable] | None:
    """Return the names of the columns that the model was fitted on, or None if it does not know them."""
    if is_from_package(model, "lightgbm"):  # It renames columns, and makes up names for an array's.
        return None
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        names = getattr(model, "feature_names", None)
    return None if names is None else [str(name) for name in names]


def _describe_difference(given: Sequence[Hashable], fitted: Sequence[Hashable]) -> str:
    """Return, in words, how the given column names differ from the fitted ones."""
    missing = [name for name in fitted if name not in given]
    extra = [name for name in given if name not in fitted]
    differences = []
    if missing:
        differences.append(f"it lacks {missing}")
    if extra:
        differences.append(f"it also has {extra}")
    return "; ".join(differences) or "their order differs"


def checked_input(model: Model, X: ModelInput) -> Table:
    """Return X as a table. Raise ValueError unless it has rows, and the columns that the model was fitted on."""
    table = Table(X)
    model = unwrap(model)
    fitted = input_names(model)
    table.check_columns(table.names, "feature")
    if not table.rows:
        raise ValueError("X is empty: it has no rows. Check the step that loaded or filtered it.")

    given = [str(name) for name in table.names]
    if is_from_package(model, "lightgbm"):
        fitted = lightgbm_names(model)
        given = [name.replace(" ", "_") for name in given]
    # A wrapper around LightGBM repeats its names: with underscores for spaces, or made up for an array.
    underscored = [name.replace(" ", "_") for name in given]
    made_up = [f"Column_{position}" for position in range(len(given))]
    is_renamed = fitted in (underscored, made_up)
    if fitted is not None and hasattr(X, "columns") and given != fitted and not is_renamed:
        raise ValueError(f"X's columns are not the model's: {_describe_difference(given, fitted)}. Pass X[{fitted}].")

    fitted_width = getattr(model, "n_features_in_", len(given))
    if fitted_width != len(given):
        raise ValueError(f"X has {len(given)} columns, but the model was fitted on {fitted_width}. Pass the same ones.")
    return table


def ranking_table(names: Sequence[Hashable], importance: np.ndarray, **other_columns: np.ndarray) -> pd.DataFrame:
    """Return a table of feature, importance, any other columns, and rank, with the most important first."""
    table = pd.DataFrame({"feature": names_index(list(names)), "importance": importance, **other_columns})
    table["rank"] = table["importance"].rank(method="min", ascending=False).astype(np.int64)
    return table.sort_values("rank", kind="stable", ignore_index=True)
