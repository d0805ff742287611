"""What all the methods need to know about a model and its input."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..backends.arrays import to_host
from ..prepare.table import Table, library
from ..results.explanation import names_index


def on_host(values: Any) -> np.ndarray:
    """A column or a model's output, from any library, as a NumPy array."""
    return values.to_numpy() if library(values) == "cudf" else np.asarray(to_host(values))


def made_by(model: Any, package: str) -> bool:
    """Whether the model's class, or one that it inherits from, is that package's."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(model).__mro__)


def boosts_classes(model: Any) -> bool:
    """Whether this is XGBoost's or LightGBM's own Booster, trained to classify."""
    if hasattr(model, "save_config"):
        return '"binary:' in model.save_config() or '"multi:' in model.save_config()
    return made_by(model, "lightgbm") and str(getattr(model, "params", {}).get("objective")).startswith(
        ("binary", "multi")
    )


def input_names(model: Any) -> list[Hashable] | None:
    """The columns that the model was fitted on, if it knows their names."""
    if made_by(model, "lightgbm"):  # It renames columns, and makes up names for an array's.
        return None
    names = getattr(model, "feature_names_in_", None)
    names = getattr(model, "feature_names", None) if names is None else names
    return None if names is None else [str(name) for name in names]


def checked_input(model: Any, X: Any) -> Table:
    """X as a table. Raises ValueError unless it has rows, and the columns that the model was fitted on."""
    table, fitted = Table(X), input_names(model)
    table.check(table.names, "feature")
    if not table.rows:
        raise ValueError("X is empty: it has no rows. Check the step that loaded or filtered it.")
    given = [str(name) for name in table.names]
    if made_by(model, "lightgbm"):
        fitted, given = getattr(model, "booster_", model).feature_name(), [name.replace(" ", "_") for name in given]
        fitted = None if fitted[0] == "Column_0" else fitted
    if fitted is not None and hasattr(X, "columns") and given != fitted:
        lacking, extra = [n for n in fitted if n not in given], [n for n in given if n not in fitted]
        fault = "; ".join(f"{word} {names}" for word, names in (("it lacks", lacking), ("it also has", extra)) if names)
        raise ValueError(f"X's columns are not the model's: {fault or 'their order differs'}. Pass X[{fitted}].")
    if (expected := getattr(model, "n_features_in_", len(given))) != len(given):
        raise ValueError(f"X has {len(given)} columns, but the model was fitted on {expected}. Pass the same ones.")
    return table


def ranking(names: Sequence[Hashable], importance: np.ndarray, **more: np.ndarray) -> pd.DataFrame:
    """feature, importance, any further columns, rank; best first."""
    table = pd.DataFrame({"feature": names_index(list(names)), "importance": importance, **more})
    table["rank"] = table["importance"].rank(method="min", ascending=False).astype(np.int64)
    return table.sort_values("rank", kind="stable", ignore_index=True)
