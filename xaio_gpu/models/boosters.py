"""The settings and trees of XGBoost's and LightGBM's models, read from their own Boosters.

A model's options have many aliases, and a loaded model has lost some. So these functions read what the library itself
saves.
"""

import json
from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from ..common.options import import_optional
from .aliases import Model, ModelInput


def xgboost_booster(model: Model) -> Model:
    """Return XGBoost's own Booster, given it or its scikit-learn wrapper."""
    return model.get_booster() if hasattr(model, "get_booster") else model


def xgboost_settings(model: Model) -> dict:
    """Return the model's options in force, under XGBoost's own names."""
    return json.loads(xgboost_booster(model).save_config())["learner"]


def xgboost_is_linear(model: Model) -> bool:
    """Return whether the model boosts linear terms in place of trees."""
    return xgboost_settings(model)["gradient_booster"]["name"] == "gblinear"


def xgboost_predicting_rounds(model: Model) -> int:
    """Return how many rounds the model's own `predict` uses, or 0 for all.

    After early stopping, the wrapper stops at its best round. A Booster goes on to its last.
    """
    return 0 if model is xgboost_booster(model) else getattr(model, "best_iteration", -1) + 1


def xgboost_predicting_trees(model: Model) -> Model:
    """Return a Booster of the trees that the model's own `predict` uses."""
    rounds = xgboost_predicting_rounds(model)
    return xgboost_booster(model)[:rounds] if rounds else xgboost_booster(model)


def _as_labels(exported: pa.Array) -> list[object]:
    """Return XGBoost's labels as Python's. Version 3.2 cuts text that is not ASCII at the wrong bytes."""
    if not pa.types.is_string(exported.type):
        return exported.to_pylist()
    return [label.decode(errors="replace") for label in exported.view(pa.binary()).to_pylist()]


def xgboost_categories(model: Model) -> dict[int, list[object]]:
    """Return the labels of each categorical column, by its position. XGBoost keeps them from version 3.1 on."""
    booster = xgboost_booster(model)
    if "c" not in (booster.feature_types or []) or not hasattr(booster, "get_categories"):
        return {}
    kept = booster.get_categories(export_to_arrow=True)
    columns = [] if kept.empty() else kept.to_arrow()
    return {position: _as_labels(labels) for position, (_, labels) in enumerate(columns) if labels is not None}


def is_vector_leaf_error(error: Exception) -> bool:
    """Return whether XGBoost failed because a leaf has several outputs, which a loaded model's options do not show."""
    return any(words in str(error) for words in ("multi-target tree", "vector leaf", "vector-leaf"))


def xgboost_matrix(model: Model, rows: ModelInput) -> ModelInput:
    """Return the rows as a DMatrix, read as the model's own `predict` reads them."""
    return import_optional("xgboost", "boosters").DMatrix(
        rows,
        missing=getattr(model, "missing", np.nan),
        feature_types=None if hasattr(rows, "columns") else xgboost_booster(model).feature_types,
        enable_categorical=True,
    )


def lightgbm_booster(model: Model) -> Model:
    """Return LightGBM's own Booster, given it or its scikit-learn wrapper. It stops at its best round by itself."""
    return getattr(model, "booster_", model)


def lightgbm_names(model: Model) -> list[Hashable] | None:
    """Return LightGBM's names for its columns, with underscores for spaces; None if it made them up for an array."""
    names = lightgbm_booster(model).feature_name()
    return None if names[0] == "Column_0" else names


def lightgbm_settings(model: Model) -> dict[str, str]:
    """Return the `name=value` lines of the model's text, up to its first round's trees. A flag's value is empty."""
    text = lightgbm_booster(model).model_to_string(num_iteration=1)
    head, _, _ = text.partition("\nend of trees")
    lines = [line.partition("=") for line in head.splitlines()]
    return {name: value for name, _, value in lines}


def lightgbm_averaged_rounds(model: Model) -> int:
    """Return what `predict` divides the trees' sum by: a forest's rounds, or 1. It leaves raw scores undivided."""
    if "average_output" not in lightgbm_settings(model):
        return 1
    booster = lightgbm_booster(model)
    rounds = booster.current_iteration()
    return min(booster.best_iteration, rounds) if booster.best_iteration > 0 else rounds


def lightgbm_sigmoid_scale(model: Model) -> float:
    """Return the factor by which `predict` multiplies a score before the logistic function."""
    _, _, scale = lightgbm_settings(model).get("objective", "").partition("sigmoid:")
    return float(scale.split()[0]) if scale else 1.0


def objective_name(model: Model) -> str:
    """Return the library's main name for a booster's objective, or "custom" if LightGBM was given a function."""
    if hasattr(xgboost_booster(model), "save_config"):
        return xgboost_settings(model)["objective"]["name"]
    return lightgbm_settings(model).get("objective", "custom").split()[0]
