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
from .model_rows import is_sparse


def as_host_array(values: PerRow) -> np.ndarray:
    """Return a column or a model's output, from any library, as a NumPy array."""
    return values.to_numpy() if is_cudf(values) else np.asarray(to_host(as_plain_array(values)))


def is_from_package(model: Model, *packages: str) -> bool:
    """Return whether the model's class, or one that it inherits from, belongs to one of these packages."""
    return any(cls.__module__.partition(".")[0] in packages for cls in type(model).__mro__)


def is_sklearn(model: Model, *class_names: str) -> bool:
    """Return whether the model is an instance of one of these scikit-learn classes, without importing them."""
    return any(cls.__name__ in class_names and cls.__module__.startswith("sklearn.") for cls in type(model).__mro__)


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
    """Return the names of the columns that the model was fitted on, as it spells them, or None if it knows none."""
    if is_from_package(model, "lightgbm"):
        return lightgbm_names(model)
    for attribute in ("feature_names_in_", "feature_names_", "feature_names"):
        if (names := getattr(model, attribute, None)) is not None:
            names = [*map(str, names)]
            # For an array, CatBoost makes up the first of these, and a wrapper around LightGBM repeats the second.
            made_up = ([f"{prefix}{position}" for position in range(len(names))] for prefix in ("", "Column_"))
            is_made_up = names in made_up and not is_from_package(model, "xgboost")
            return None if is_made_up else names
    return None


def _spellings(name: Hashable) -> list[str]:
    """Return the ways in which a model may have written a column's name: as text, XGBoost's way and LightGBM's."""
    joined = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    return [str(name), joined, str(name).replace(" ", "_")]


def match_names(given: Sequence[Hashable], fitted: Sequence[Hashable]) -> list[Hashable | None]:
    """Return, for each of a model's names, the given column that it means, or None if there is none."""
    meant: dict[Hashable, Hashable] = {}
    for spellings in reversed([*zip(*map(_spellings, given), strict=True)]):  # The exact spelling comes last, and wins.
        meant.update(zip(spellings, given, strict=True))
    return [meant.get(str(name)) for name in fitted]


def _check_names(given: list[Hashable], fitted: list[Hashable], role: str) -> None:
    """Raise ValueError unless the given columns are the fitted ones, in their order. The advice has the given names."""
    if given == fitted or (meant := match_names(given, fitted)) == given:
        return
    extra = [name for name in given if name not in meant]
    if None in meant:
        missing = [name for name, column in zip(fitted, meant, strict=True) if column is None]
        difference = f"it lacks {missing}; it also has {extra}" if extra else f"it lacks {missing}"
        raise ValueError(f"{role}'s columns are not the model's: {difference}. Add what it lacks, or rename a column.")
    difference = f"it also has {extra}" if extra else "their order differs"
    raise ValueError(f"{role}'s columns are not the model's: {difference}. Pass {role}[{meant}].")


def checked_names(model: Model, X: ModelInput, role: str = "X") -> list[Hashable]:
    """Return the names of X's columns, or their positions. Raise ValueError unless X has rows and suits the model."""
    model = unwrap(model)
    if is_sparse(X):
        rows, names = X.shape[0], [*range(X.shape[1])]
    else:
        table = Table(X)
        rows, names = table.rows, table.names
        if len(set(names)) < len(names):
            table.check_columns(names, "feature")
    if not rows:
        raise ValueError(f"{role} is empty: it has no rows. Check the step that loaded or filtered it.")
    if hasattr(X, "columns") and (fitted := input_names(model)) is not None:
        _check_names(names, fitted, role)
    width = fitted_width(model) or len(names)
    if width != len(names):
        raise ValueError(f"{role} has {len(names)} columns, but the model was fitted on {width}. Pass the same ones.")
    return names


def fitted_width(model: Model) -> int | None:
    """Return the number of columns that the model was fitted on, or None if it does not say."""
    if is_from_package(model, "catboost"):
        return len(model.feature_names_ or ()) or None
    if is_from_package(model, "xgboost", "lightgbm") and not hasattr(model, "fit"):
        return model.num_features() if hasattr(model, "num_features") else model.num_feature()
    return getattr(model, "n_features_in_", None)


def ranking_table(names: Sequence[Hashable], importance: np.ndarray, **other_columns: np.ndarray) -> pd.DataFrame:
    """Return a table of feature, importance, any other columns, and rank, with the most important first."""
    table = pd.DataFrame({"feature": names_index(list(names)), "importance": importance, **other_columns})
    table["rank"] = table["importance"].rank(method="min", ascending=False).astype(np.int64)
    return table.sort_values("rank", kind="stable", ignore_index=True)
