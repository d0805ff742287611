"""What all the methods need to know about a model and its input."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..backends.arrays import to_host
from ..results.explained import names_index
from ..sources.table import Table, library
from .aliases import Model, ModelInput, PerRow


def on_host(values: PerRow) -> np.ndarray:
    """A column or a model's output, from any library, as a NumPy array."""
    return values.to_numpy() if library(values) == "cudf" else np.asarray(to_host(values))


def made_by(model: Model, package: str) -> bool:
    """Whether the model's class, or one that it inherits from, is that package's."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(model).__mro__)


def boosts_classes(model: Model) -> bool:
    """Whether this is XGBoost's or LightGBM's own Booster, trained to classify."""
    if hasattr(model, "save_config"):
        config = model.save_config()
        return '"binary:' in config or '"multi:' in config
    if not made_by(model, "lightgbm"):
        return False
    objective = getattr(model, "params", {}).get("objective")
    return str(objective).startswith(("binary", "multi"))


def xgboost_booster(model: Model) -> Model:
    """XGBoost's own Booster, given it or its scikit-learn wrapper."""
    return model.get_booster() if hasattr(model, "get_booster") else model


def lightgbm_booster(model: Model) -> Model:
    """LightGBM's own Booster, given it or its scikit-learn wrapper."""
    return getattr(model, "booster_", model)


def lightgbm_names(model: Model) -> list[Hashable] | None:
    """LightGBM's names for its columns, with underscores for spaces; None if it made them up for an array."""
    names = lightgbm_booster(model).feature_name()
    return None if names[0] == "Column_0" else names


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
    fitted = input_names(model)
    table.check(table.names, "feature")
    if not table.rows:
        raise ValueError("X is empty: it has no rows. Check the step that loaded or filtered it.")

    given = [str(name) for name in table.names]
    if made_by(model, "lightgbm"):
        fitted = lightgbm_names(model)
        given = [name.replace(" ", "_") for name in given]
    if fitted is not None and hasattr(X, "columns") and given != fitted:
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
