"""Splits a table into training and held-out rows, and fits a model on the training rows."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..backends import NUMPY
from ..common.options import import_optional
from ..encoding.roles import Roles
from ..encoding.target_form import TargetForm
from ..profiling.scope import Scope
from ..results.explained import names_index
from ..tables.frames import AnyTable
from ..tables.partition import Partition
from ..tables.series import host_column
from ..tables.table import Table
from ..text.spelling import Reading
from .aliases import Model, PerRow
from .column_tracing import final_estimator
from .described_columns import forest_columns
from .inspection import as_host_array, fitted_width, is_from_package


@dataclass(frozen=True)
class HoldoutTarget:
    """The column to predict, on the rows that have a value in it."""

    values: np.ndarray  # amounts, or the labels of classes
    numeric: bool
    class_codes: np.ndarray  # each row's position in `class_names`; meaningless for amounts
    class_names: list[Hashable]
    kept: np.ndarray | None  # a mask of the table's rows that have a target; None if all have one


def read_target(table: Table, form: TargetForm, reading: Reading) -> HoldoutTarget:
    """Return the target column as the data-only fit read it, whose `form` and `reading` are given."""
    rows = Scope(target=form, reading=reading).rows(Partition(table, NUMPY))
    targets = rows.targets
    assert targets is not None
    numeric = not form.has_label_column
    class_codes = targets.winner.values
    class_names = form.names
    values = targets.columns[0] if numeric else names_index(class_names).to_numpy()[class_codes]
    return HoldoutTarget(values, numeric, class_codes, class_names, rows.mask)


def model_input(df: AnyTable, table: Table, names: list[Hashable], model: Model, roles: Roles) -> pd.DataFrame:
    """Return the features: as floats and text for the default forest (no `model`), and else as the user gave them."""
    if model is None:
        return pd.concat(forest_columns(table, names, roles), axis=1, keys=range(len(names)))
    if isinstance(df, pd.DataFrame):
        return df[names]
    return pd.DataFrame({name: host_column(table[name]) for name in names})


def _given_mask(test: PerRow, table_rows: int, target: HoldoutTarget) -> np.ndarray:
    """Return the user's mask of held-out rows, checked, over the rows that have a target."""
    mask = as_host_array(test)
    if mask.dtype != bool or mask.shape != (table_rows,):
        raise ValueError(f"test has {mask.size:,} values of type {mask.dtype}. Give a share, or one bool per row.")
    return mask if target.kept is None else mask[target.kept]


def _drawn_mask(share: float, target: HoldoutTarget, seed: int) -> np.ndarray:
    """Return a mask of a random share of the rows, stratified by class.

    It takes evenly spaced rows of a random order. With that order sorted by class, each class gives the same share.
    """
    rows = target.class_codes.size
    order = np.random.default_rng(seed).permutation(rows)
    if not target.numeric:
        order = order[np.argsort(target.class_codes[order], kind="stable")]
    held_so_far = np.floor(np.arange(rows + 1) * share + 0.5)
    mask = np.zeros(rows, bool)
    mask[order] = np.diff(held_so_far) > 0
    return mask


def held_out_mask(test: float | PerRow, table_rows: int, target: HoldoutTarget, seed: int) -> np.ndarray:
    """Return a mask of the held-out rows among those that have a target. `test` is a share or the user's own mask."""
    if not np.isscalar(test):
        is_held_out = _given_mask(test, table_rows, target)
    elif isinstance(test, float) and 0 < test < 1:
        is_held_out = _drawn_mask(test, target, seed)
    else:
        raise ValueError(f"test is {test!r}. Give a share between 0 and 1, or one bool per row.")
    training_rows = (~is_held_out).sum()
    held_rows = is_held_out.sum()
    if min(training_rows, held_rows) < 2:
        raise ValueError(f"The split leaves {training_rows} rows to fit on and {held_rows} to judge by. Use more rows.")
    return is_held_out


def _fitted_anew(model: Model, X: pd.DataFrame, y: np.ndarray) -> Model:
    if not is_from_package(final_estimator(model), "catboost"):
        return import_optional("sklearn.base").clone(model).fit(X, y)
    # scikit-learn cannot clone a CatBoost model that names its categorical columns, which its fit may have been told.
    options = {}
    if is_from_package(model, "catboost") and model.is_fitted() and "cat_features" not in model.get_params():
        options["cat_features"] = model.get_cat_feature_indices()
    return copy.deepcopy(model).fit(X, y, **options)


def fit_model(
    model: Model, X: pd.DataFrame, target: HoldoutTarget, training: np.ndarray, *, is_users_split: bool, seed: int
) -> tuple[Model, bool]:
    """Return a model that has seen only the training rows, and whether it predicts class codes instead of labels.

    A given model is cloned and fitted anew, unless the user has both fitted it and chosen the split.
    """
    if model is None:
        from .forest import fit_forest

        return fit_forest(X[training], target.values[training], target.numeric, seed), False

    can_be_copied = hasattr(model, "get_params")
    if is_users_split and (not can_be_copied or fitted_width(model)):  # The user has fitted it.
        return model, False
    if not can_be_copied:
        raise ValueError(
            f"This {type(model).__name__} cannot be fitted anew. Pass test=, marking the rows it has not seen."
        )
    # XGBoost takes classes only as 0, 1, …
    predicts_codes = not target.numeric and is_from_package(final_estimator(model), "xgboost")
    y = target.class_codes if predicts_codes else target.values
    return _fitted_anew(model, X[training], y[training]), predicts_codes
