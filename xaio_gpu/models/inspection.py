"""What all the methods need to know about a model and its input."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..backends.arrays import to_host
from ..results.explained import names_index
from ..tables.libraries import as_plain_array, is_cudf
from ..tables.table import Table
from .aliases import Model, ModelInput, PerRow
from .boosters import lightgbm_names


def on_host(values: PerRow) -> np.ndarray:
    """A column or a model's output, from any library, as a NumPy array."""
    return values.to_numpy() if is_cudf(values) else np.asarray(to_host(as_plain_array(values)))


def made_by(model: Model, package: str) -> bool:
    """Whether the model's class, or one that it inherits from, is that package's."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(model).__mro__)


def is_a(model: Model, *class_names: str) -> bool:
    """Whether the model is of one of these classes of scikit-learn's, which need not be installed."""
    return any(kind.__name__ in class_names and kind.__module__.startswith("sklearn.") for kind in type(model).__mro__)


def dense(matrix: ModelInput) -> ModelInput:
    """A sparse matrix as an array; anything else as it is."""
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def unwrapped(model: Model) -> Model:
    """The model to which a search, a frozen model or a pipeline of one step hands its rows; else the model itself."""
    if is_a(model, "FrozenEstimator"):
        return unwrapped(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unwrapped(model.best_estimator_)
    if is_a(model, "Pipeline") and len(model.steps) == 1:
        return unwrapped(model[0])
    return model


def inner_model(model: Model) -> Model | None:
    """The one model in a wrapper that changes only its output: by a threshold, or by transforming the target back."""
    if is_a(model, "TransformedTargetRegressor"):
        return model.regressor_
    return model.estimator_ if is_a(model, "BaseThresholdClassifier") else None


def input_names(model: Model) -> list[Hashable] | None:
    """The columns that the model was fitted on, if it knows their names."""
    if made_by(model, "lightgbm"):  # It renames columns, and makes up names for an array's.
        return None
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        names = getattr(model, "feature_names", None)
    return None if names is None else [str(name) for name in names]


def _difference(given: Sequence[Hashable], fitted: Sequence[Hashable]) -> str:
    """How the given column names differ from the fitted ones, in words."""
    lacking = [name for name in fitted if name not in given]
    extra = [name for name in given if name not in fitted]
    faults = []
    if lacking:
        faults.append(f"it lacks {lacking}")
    if extra:
        faults.append(f"it also has {extra}")
    return "; ".join(faults) or "their order differs"


def checked_input(model: Model, X: ModelInput) -> Table:
    """X as a table. Raises ValueError unless it has rows, and the columns that the model was fitted on."""
    table = Table(X)
    model = unwrapped(model)
    fitted = input_names(model)
    table.check(table.names, "feature")
    if not table.rows:
        raise ValueError("X is empty: it has no rows. Check the step that loaded or filtered it.")

    given = [str(name) for name in table.names]
    if made_by(model, "lightgbm"):
        fitted = lightgbm_names(model)
        given = [name.replace(" ", "_") for name in given]
    # A wrapper around LightGBM repeats its names: with underscores for spaces, or made up for an array.
    is_renamed = fitted in ([name.replace(" ", "_") for name in given], [f"Column_{at}" for at in range(len(given))])
    if fitted is not None and hasattr(X, "columns") and given != fitted and not is_renamed:
        raise ValueError(f"X's columns are not the model's: {_difference(given, fitted)}. Pass X[{fitted}].")

    fitted_width = getattr(model, "n_features_in_", len(given))
    if fitted_width != len(given):
        raise ValueError(f"X has {len(given)} columns, but the model was fitted on {fitted_width}. Pass the same ones.")
    return table


def ranking(names: Sequence[Hashable], importance: np.ndarray, **more: np.ndarray) -> pd.DataFrame:
    """feature, importance, any further columns, rank; best first."""
    table = pd.DataFrame({"feature": names_index(list(names)), "importance": importance, **more})
    table["rank"] = table["importance"].rank(method="min", ascending=False).astype(np.int64)
    return table.sort_values("rank", kind="stable", ignore_index=True)
