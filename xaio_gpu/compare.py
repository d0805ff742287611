"""`compare_importances`: four kinds of global importance for one table, and how far to trust them."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .backends import Hardware
from .common.options import import_optional
from .encoding.roles import Names, Roles, assign_roles
from .explainer import Explainer, fit_of
from .models.aliases import Model, PerRow
from .models.comparison import Comparison
from .models.held_out_scores import score_held_out
from .models.holdout import fit_model, held_out_mask, model_input, read_target
from .models.importance_table import ImportanceTable, forest_note
from .models.predicting import is_regressor
from .models.scoring import Metric
from .models.stand_ins import find_stand_ins
from .profiling.non_data.skipping import rows_to_skip
from .tables.batched_table import ScannedTable, open_table
from .tables.frames import AnyTable
from .tables.row_positions import Partitions
from .tables.series import host_column
from .tables.table import Table
from .text.identifiers import is_index_name
from .text.spelling import SpellingOption


@dataclass(frozen=True, repr=False)
class Study(Comparison):
    """The result of `compare_importances`: a model's held-out scores, and its importances by four methods.

    Attributes:
        verdict: Whether the model beats chance on the held-out rows, in words. If it does not, only `data_only` in
            the importances means anything.
        better_than_chance: Whether the model beats chance, as a bool.
        statistics: The held-out metrics, by name.
        per_class: A table of target, recall, precision, f1 and support; None for regression.
        importances: A table of feature, permutation, permutation_std, impurity, shap and data_only, with NaN where a
            method has no figure. Its last column, why_no_data_only, gives the reason for a NaN in data_only, or "".
        notes: How the figures were made, and why any are missing.
        model: The model that was measured.
        explainer: The fitted explainer that gave `data_only`.
    """

    explainer: Explainer


def _fit_data_only(table: Table, roles: Roles, target_type: str, spelling: SpellingOption) -> Explainer:
    """Return an explainer fitted on the table itself, with no model, and without the skipped rows."""
    names = [*roles.features, *roles.targets, roles.id]
    columns: AnyTable = {name: table[name] for name in names if name is not None}
    if table.skipped.size:
        by_position = pd.DataFrame({name: host_column(column).array for name, column in columns.items()})
        columns = by_position.drop(by_position.index[table.skipped])
    return Explainer("smoothed").fit(
        columns, None, roles.targets, id_col=roles.id, target_type=target_type, spelling=spelling
    )


def _without_row_labels(roles: Roles, data_only: Explainer) -> list[Hashable]:
    """Return the features without row numbers and ids, which in a sorted table would give the target away.

    A column is dropped if the fit took it for an identifier, its name suggests row labels, and the user did not name
    it.
    """
    preparation = data_only.preparation
    identifiers = preparation["column"][preparation["action"] == "identifier"]
    unwanted = {name for name in identifiers if is_index_name(name)} - roles.named
    return [name for name in roles.features if name not in unwanted]


def compare_importances(
    df: AnyTable,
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
        df: Any table that `Explainer.fit` takes, other than a Dask DataFrame. It is loaded into memory.
        target: The column to predict.
        model: By default a 100-tree random forest, with trees no larger than helps it. A scikit-learn-style model is
            copied and fitted anew on the training rows, since it may have seen the others; but a fitted model with your
            own `test` mask is used as it is.
        feature_cols: By default, every column but the target and the id.
        id_col: The column of the rows' ids, which is no feature.
        target_type: The kind of target, as in `Explainer.fit`. A probability is predicted as an amount.
        test: The share of rows to hold out, stratified for classes; or one bool per row, True to hold it out.
        metric: The metric of permutation importance. By default accuracy, or rmse.
        n_repeats: Shuffles per column, for permutation importance.
        seed: Fixes the split, the forest and the shuffles.
        spelling: How text columns write numbers and dates, as in `Explainer.fit`.
    """
    import_optional("sklearn.base")  # Say that it is missing before any work is done.
    df = open_table(df, Hardware())
    if isinstance(df, ScannedTable):
        df = df.whole(df.names, in_order=False)
    table = Table(df)
    table.check_rows()
    roles = assign_roles(table, feature_cols, [target], id_col=id_col, spelling=spelling)
    table = table.with_skipped(rows_to_skip(table, roles, Hardware(), lambda names: Partitions.of(table)))
    if target_type == "auto" and is_regressor(model):
        target_type = "numeric"
    data_only = _fit_data_only(table, roles, target_type, spelling)
    names = _without_row_labels(roles, data_only) if model is None else list(roles.features)

    holdout_target = read_target(table, data_only.target, data_only.reading)
    X = model_input(df, table, names, model, roles)
    if holdout_target.kept is not None:
        X = X[holdout_target.kept]
    is_held_out = held_out_mask(test, table.rows, holdout_target, seed)
    is_default_forest = model is None
    model, predicts_codes = fit_model(
        model, X, holdout_target, ~is_held_out, is_users_split=not np.isscalar(test), seed=seed
    )

    X = X[is_held_out]
    y = holdout_target.class_codes[is_held_out] if predicts_codes else holdout_target.values[is_held_out]
    statistics, per_class, better_than_chance, verdict = score_held_out(model, X, y, holdout_target.numeric, seed)
    if predicts_codes:
        assert per_class is not None
        per_class["target"] = holdout_target.class_names

    default_metric = "rmse" if holdout_target.numeric else "accuracy"
    importances = ImportanceTable(model, X, names)
    if is_default_forest:
        importances.notes.append(forest_note(model))
    importances.add_permutation(y, metric or default_metric, n_repeats, seed)
    importances.add_impurity()
    importances.add_shap(seed)
    importances.add_data_only(fit_of(data_only))
    ranked = importances.table()
    return Study(
        verdict=verdict,
        better_than_chance=better_than_chance,
        statistics=statistics,
        per_class=per_class,
        importances=ranked,
        notes=importances.notes,
        model=model,
        _within_chance=fit_of(data_only).features_within_chance(),
        _stand_ins=find_stand_ins(table, ranked["feature"].tolist()),
        _is_own_forest=is_default_forest,
        explainer=data_only,
    )
