"""`compare_importances`: four kinds of global importance for one table, and how far to trust them."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .backends import Hardware
from .common.options import require
from .encoding.roles import Names, Roles, assign_roles
from .explainer import Explainer, fit_of
from .models.aliases import Model, PerRow, UserTable
from .models.comparison import Comparison
from .models.holdout import fit_model, held_out, model_input, read_target
from .models.importance_table import ImportanceTable, forest_note
from .models.judging import judge
from .models.predicting import is_regressor
from .models.scoring import Metric
from .profiling.non_data.skipping import rows_to_skip
from .tables.row_positions import Partitions
from .tables.series import host_column
from .tables.table import Table
from .text.identifiers import names_row_labels
from .text.spelling import SpellingOption


@dataclass(frozen=True, repr=False)
class Study(Comparison):
    """What `compare_importances` found.

    Attributes:
        verdict: Whether the model beats chance on the held-out rows, in words. If it does not, only `data_only` in
            the importances means anything.
        better_than_chance: The same as a bool.
        statistics: The held-out metrics, by name.
        per_class: target, recall, precision, f1, support; None for regression.
        importances: feature, permutation, permutation_std, impurity, shap, data_only; NaN where a method has no figure.
            Then why_no_data_only: the reason for a NaN in data_only, and "" elsewhere.
        notes: How the figures were made, and why any are missing.
        model: The model that was measured.
        explainer: The one behind `data_only`.
    """

    explainer: Explainer


def _fit_data_only(table: Table, roles: Roles, target_type: str, spelling: SpellingOption) -> Explainer:
    names = [*roles.features, *roles.targets, roles.id]
    columns: UserTable = {name: table[name] for name in names if name is not None}
    if table.skipped.size:
        by_position = pd.DataFrame({name: host_column(column).array for name, column in columns.items()})
        columns = by_position.drop(by_position.index[table.skipped])
    return Explainer("smoothed").fit(
        columns, None, roles.targets, id_col=roles.id, target_type=target_type, spelling=spelling
    )


def _without_row_labels(roles: Roles, data_only: Explainer) -> list[Hashable]:
    """In a sorted table they would give the target away."""
    lines = data_only.preparation
    identifiers = lines["column"][lines["action"] == "identifier"]
    unwanted = {name for name in identifiers if names_row_labels(name)} - roles.named
    return [name for name in roles.features if name not in unwanted]


def compare_importances(
    df: UserTable,
    target: Hashable,
    model: Model = None,
    *,
    feature_cols: Names | None = None,
    id_col: Hashable | None = None,
    target_type: str = "auto",
    test: float | PerRow = 0.3,
    metric: Metric | None = None,
    n_repeats: int = 5,
    seed: int = 0,
    spelling: SpellingOption = None,
) -> Study:
    """Fit a model on part of the table, judge it on the rest, and set four kinds of importance side by side.

    Args:
        df: Any table that `Explainer.fit` takes.
        target: The column to predict.
        model: By default a 100-tree random forest, with trees no larger than helps it. A scikit-learn-style model is
            copied and fitted anew on the training rows, since it may have seen the others; but a fitted model with your
            own `test` mask is used as it is.
        feature_cols: By default, every column but the target and the id.
        id_col: As in `Explainer.fit`.
        target_type: As in `Explainer.fit`. A probability is predicted as an amount.
        test: The share of rows to hold out, stratified for classes; or one bool per row, True to hold it out.
        metric: For permutation importance. By default accuracy, or rmse.
        n_repeats: For permutation importance.
        seed: Fixes the split, the forest and the shuffles.
        spelling: As in `Explainer.fit`.
    """
    require("sklearn.base")  # Say that it is missing before any work is done.
    table = Table(df)
    table.check_rows()
    roles = assign_roles(table, feature_cols, [target], id_col=id_col, spelling=spelling)
    table = table.skipping(rows_to_skip(table, roles, Hardware(), lambda names: Partitions.of(table)))
    if target_type == "auto" and is_regressor(model):
        target_type = "numeric"
    data_only = _fit_data_only(table, roles, target_type, spelling)
    names = _without_row_labels(roles, data_only) if model is None else list(roles.features)

    outcome = read_target(table, data_only.target, data_only.reading)
    X = model_input(df, table, names, model, roles.spelling)
    if outcome.kept is not None:
        X = X[outcome.kept]
    held = held_out(test, table.rows, outcome, seed)
    is_default_forest = model is None
    model, predicts_codes = fit_model(model, X, outcome, ~held, own_split=not np.isscalar(test), seed=seed)

    X = X[held]
    y = outcome.class_codes[held] if predicts_codes else outcome.values[held]
    statistics, per_class, better_than_chance, verdict = judge(model, X, y, outcome.numeric, seed)
    if predicts_codes:
        assert per_class is not None
        per_class["target"] = outcome.class_names

    default_metric = "rmse" if outcome.numeric else "accuracy"
    importances = ImportanceTable(model, X, names)
    if is_default_forest:
        importances.notes.append(forest_note(model))
    importances.add_permutation(y, metric or default_metric, n_repeats, seed)
    importances.add_impurity()
    importances.add_shap(seed)
    importances.add_data_only(fit_of(data_only))
    return Study(
        verdict=verdict,
        better_than_chance=better_than_chance,
        statistics=statistics,
        per_class=per_class,
        importances=importances.table(),
        notes=importances.notes,
        model=model,
        _within_chance=fit_of(data_only).features_within_chance(),
        explainer=data_only,
    )
