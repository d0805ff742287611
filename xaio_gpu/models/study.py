"""All four kinds of global importance for one table, with the held-out statistics that say how far to trust them."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..backends import PLAIN, Hardware
from ..common.options import require
from ..encoding.roles import Names, Roles, assign_roles
from ..encoding.target_form import TargetForm
from ..explainer import Explainer, story_of
from ..profiling.non_data.skipping import rows_to_skip
from ..profiling.scope import Scope
from ..results.explained import names_index
from ..tables.libraries import library
from ..tables.partition import Partition
from ..tables.row_positions import Partitions
from ..tables.table import Table, host_column
from ..text.identifiers import names_row_labels
from ..text.spelling import Reading, Said, Spelling
from . import ranks
from .aliases import Model, PerRow, UserTable
from .described_columns import plain_column
from .folding import final_estimator
from .inspection import inner_model, made_by, on_host
from .judging import judge
from .permutation import permutation_importance
from .predicting import is_regressor
from .scoring import Metric
from .tree_importance import impurity_importance, shap_explain

SHAP_WORK = 2.56e7  # leaves of all trees × rows: 1,000 rows of the smallest default forest
SHAP_FEWEST_ROWS = 300  # With fewer, the ranking changes from one sample to the next.
SHAP_MOST_ROWS = 10_000


@dataclass(frozen=True, repr=False)
class Study:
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

    verdict: str
    better_than_chance: bool
    statistics: dict[str, float]
    per_class: pd.DataFrame | None
    importances: pd.DataFrame
    notes: list[str]
    model: Model
    explainer: Explainer

    @property
    def _ranks(self) -> pd.DataFrame:
        return ranks.as_ranks(self.importances, story_of(self.explainer).doubtful)

    @property
    def ranks(self) -> pd.DataFrame:
        """The importances side by side, as text: a place such as "1st", "no effect" or "left out"."""
        return ranks.side_by_side(self._ranks)

    @property
    def methods(self) -> dict[str, str]:
        """What each column of `ranks` measures."""
        return {ranks.NAMES[method]: ranks.MEANINGS[method] for method in self._ranks}

    @property
    def disagreements(self) -> list[str]:
        """For each leading feature on which the methods are far apart: its places, and the likeliest reason."""
        return ranks.disagreements(self._ranks, self.importances["why_no_data_only"])

    def __repr__(self) -> str:
        statistics = ", ".join(f"{name} {value:.3f}" for name, value in self.statistics.items())
        tables = [
            table.to_string(index=False, na_rep="") for table in (self.per_class, self.importances) if table is not None
        ]
        return "\n\n".join([self.verdict, statistics, *tables, "\n".join(self.notes)])


@dataclass(frozen=True)
class _Target:
    """The column to predict, on the rows that have a value in it."""

    values: np.ndarray  # amounts, or the labels of classes
    numeric: bool
    class_codes: np.ndarray  # each row's place in class_names; of no use for amounts
    class_names: list[Hashable]
    kept: np.ndarray | None  # a mask of the table's rows, if some have no target


def _read_target(table: Table, form: TargetForm, reading: Reading) -> _Target:
    rows = Scope(target=form, reading=reading).rows(Partition(table, PLAIN))
    targets = rows.targets
    assert targets is not None
    numeric = not form.labelled
    class_codes = targets.winner.values
    class_names = form.names
    values = targets.columns[0] if numeric else names_index(class_names).to_numpy()[class_codes]
    return _Target(values, numeric, class_codes, class_names, rows.kept)


def _fit_data_only(table: Table, roles: Roles, target_type: str, spelling: Said) -> Explainer:
    names = [*roles.features, *roles.targets, roles.id]
    columns: UserTable = {name: table[name] for name in names if name is not None}
    if table.skipped.size:
        by_place = pd.DataFrame({name: host_column(column).array for name, column in columns.items()})
        columns = by_place.drop(by_place.index[table.skipped])
    return Explainer("smoothed").fit(
        columns, None, roles.targets, id_col=roles.id, target_type=target_type, spelling=spelling
    )


def _without_row_labels(roles: Roles, data_only: Explainer) -> list[Hashable]:
    """In a sorted table they would give the target away."""
    lines = data_only.preparation
    identifiers = lines["column"][lines["action"] == "identifier"]
    unwanted = {name for name in identifiers if names_row_labels(name)} - roles.named
    return [name for name in roles.features if name not in unwanted]


def _model_input(df: UserTable, table: Table, names: list[Hashable], model: Model, said: Spelling) -> pd.DataFrame:
    """The features: plain for the default forest, and as the user gave them for the user's model."""
    if model is None:
        columns = [plain_column(table, name, said) for name in names]
        return pd.concat(columns, axis=1, keys=range(len(names)))
    if library(df) == "pandas":
        return df[names]
    return pd.DataFrame({name: host_column(table[name]) for name in names})


def _given_mask(test: PerRow, table_rows: int, target: _Target) -> np.ndarray:
    mask = on_host(test)
    if mask.dtype != bool or mask.shape != (table_rows,):
        raise ValueError(f"test has {mask.size:,} values of type {mask.dtype}. Give a share, or one bool per row.")
    return mask if target.kept is None else mask[target.kept]


def _drawn_mask(share: float, target: _Target, seed: int) -> np.ndarray:
    """Evenly spaced rows of a random order. With that order sorted by class, each class gives the same share."""
    rows = target.class_codes.size
    order = np.random.default_rng(seed).permutation(rows)
    if not target.numeric:
        order = order[np.argsort(target.class_codes[order], kind="stable")]
    held_so_far = np.floor(np.arange(rows + 1) * share + 0.5)
    mask = np.zeros(rows, bool)
    mask[order] = np.diff(held_so_far) > 0
    return mask


def _held_out(test: float | PerRow, table_rows: int, target: _Target, seed: int) -> np.ndarray:
    """A mask over the rows that have a target."""
    if not np.isscalar(test):
        held = _given_mask(test, table_rows, target)
    elif isinstance(test, float) and 0 < test < 1:
        held = _drawn_mask(test, target, seed)
    else:
        raise ValueError(f"test is {test!r}. Give a share between 0 and 1, or one bool per row.")
    training_rows = (~held).sum()
    held_rows = held.sum()
    if min(training_rows, held_rows) < 2:
        raise ValueError(f"The split leaves {training_rows} rows to fit on and {held_rows} to judge by. Use more rows.")
    return held


def _fit_model(
    model: Model, X: pd.DataFrame, target: _Target, training: np.ndarray, *, own_split: bool, seed: int
) -> tuple[Model, bool]:
    """A model that has seen only the training rows, and whether it predicts the classes' codes, not their labels."""
    if model is None:
        from .forest import fit_forest

        return fit_forest(X[training], target.values[training], target.numeric, seed), False

    can_be_copied = hasattr(model, "get_params")
    if own_split and (not can_be_copied or hasattr(model, "n_features_in_")):  # The user has fitted it.
        return model, False
    if not can_be_copied:
        raise ValueError(
            f"This {type(model).__name__} cannot be fitted anew. Pass test=, marking the rows it has not seen."
        )
    # XGBoost takes classes only as 0, 1, …
    predicts_codes = not target.numeric and made_by(final_estimator(model), "xgboost")
    y = target.class_codes if predicts_codes else target.values
    copy = require("sklearn.base").clone(model)
    return copy.fit(X[training], y[training]), predicts_codes


def _leaf_count(model: Model) -> int:
    """Of all scikit-learn's trees in the model. The boosters' are not counted, since their own SHAP is fast."""
    estimator = final_estimator(model)
    if hasattr(estimator, "tree_"):
        return int(estimator.tree_.n_leaves)
    inner = inner_model(estimator)
    members = getattr(estimator, "estimators_", []) if inner is None else [inner]
    return sum(map(_leaf_count, members.ravel() if isinstance(members, np.ndarray) else members))


def _forest_note(model: Model) -> str:
    trees = final_estimator(model).estimators_
    most_leaves = max(map(_leaf_count, trees))
    return f"model: a random forest of {len(trees)} trees, with up to {most_leaves:,} leaves each."


def _shap_row_count(model: Model, available_rows: int) -> int:
    """Enough rows for a stable ranking, and more if they take only seconds."""
    affordable_rows = SHAP_WORK / max(1, _leaf_count(model))
    return int(min(available_rows, SHAP_MOST_ROWS, max(SHAP_FEWEST_ROWS, affordable_rows)))


def _why_left_out(role: str, action: str, detail: str) -> str:
    """From a column's line in `Explainer.preparation`, with nothing of its values: a report may show it."""
    if role == "candidate":  # After the reason come any counts of rare and of missing values.
        return "; ".join(part for part in detail.split("; ") if not part[:1].isdigit())
    return "constant: every row has the same value" if action == "constant" else f"{action}: {detail}"


class _Importances:
    """Gathers the table of importances, one method at a time, with a note on each. X holds the held-out rows."""

    def __init__(self, model: Model, X: pd.DataFrame, names: list[Hashable]) -> None:
        self.notes: list[str] = []
        self._model = model
        self._X = X
        self._names = names
        self._columns: dict[str, PerRow] = {"feature": names_index(names)}

    def add_permutation(self, y: np.ndarray, metric: Metric, n_repeats: int, seed: int) -> None:
        ranked = permutation_importance(self._model, self._X, y, metric=metric, n_repeats=n_repeats, seed=seed)
        self._columns["permutation"] = self._in_column_order(ranked)
        self._columns["permutation_std"] = self._in_column_order(ranked, "std")
        metric_name = getattr(metric, "__name__", metric)
        self.notes.append(f"permutation: the mean loss in {metric_name} on the held-out rows.")

    def add_impurity(self) -> None:
        try:
            ranked = impurity_importance(self._model)
            self.notes.append("impurity: the share of the gain at the column's splits, on the training rows.")
            self._columns["impurity"] = self._in_column_order(ranked)
        except ValueError as error:
            self._leave_blank("impurity", error)

    def add_shap(self, seed: int) -> None:
        try:
            sample = self._X.sample(_shap_row_count(self._model, len(self._X)), random_state=seed)
            explanation = shap_explain(self._model, sample)
            self.notes.append(
                f"shap: the mean |value| on {len(explanation):,} held-out rows, in units of {explanation.units}."
            )
            self._columns["shap"] = self._in_column_order(explanation.global_importance())
        except ValueError as error:
            self._leave_blank("shap", error)

    def add_data_only(self, explainer: Explainer) -> None:
        ranked = explainer.global_explainability
        by_feature = dict(zip(ranked["feature"], ranked["importance"], strict=True))
        by_column = {part.name: by_feature[coding.name] for coding in explainer.codebook for part in coding.members}
        self._columns["data_only"] = [by_column.get(name, np.nan) for name in self._names]
        lines = {line.column: line for line in explainer.preparation.itertuples()}
        self._columns["why_no_data_only"] = [
            "" if name in by_column else _why_left_out(lines[name].role, lines[name].action, lines[name].detail)
            for name in self._names
        ]
        shared = "" if len(by_column) == len(by_feature) else " One-hot columns each show their whole feature's figure."
        self.notes.append(
            f"data_only: the smoothed engine on all rows, with no model; blank outside its {len(by_feature)} features."
            + shared
        )

    def table(self) -> pd.DataFrame:
        """The features, most important first by permutation."""
        table = pd.DataFrame(self._columns)
        return table.sort_values("permutation", ascending=False, kind="stable", ignore_index=True)

    def _leave_blank(self, method: str, reason: ValueError) -> None:
        self._columns[method] = np.nan
        self.notes.append(f"{method}: left blank. {reason}")

    def _in_column_order(self, ranked: pd.DataFrame, figure: str = "importance") -> np.ndarray:
        """A ranking's figure for each column of X, or NaN if it has none."""
        by_feature = dict(zip(ranked["feature"], ranked[figure], strict=True))
        figures = []
        for name in self._X.columns:
            # A model may know a name only as text, and LightGBM writes underscores for spaces.
            spellings = (name, str(name).replace(" ", "_"), str(name))
            matches = [by_feature[spelling] for spelling in spellings if spelling in by_feature]
            figures.append(matches[0] if matches else np.nan)
        return np.array(figures)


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
    spelling: Said = None,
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

    outcome = _read_target(table, data_only.target, data_only.reading)
    X = _model_input(df, table, names, model, roles.spelling)
    if outcome.kept is not None:
        X = X[outcome.kept]
    held = _held_out(test, table.rows, outcome, seed)
    is_default_forest = model is None
    model, predicts_codes = _fit_model(model, X, outcome, ~held, own_split=not np.isscalar(test), seed=seed)

    X = X[held]
    y = outcome.class_codes[held] if predicts_codes else outcome.values[held]
    statistics, per_class, better_than_chance, verdict = judge(model, X, y, outcome.numeric, seed)
    if predicts_codes:
        assert per_class is not None
        per_class["target"] = outcome.class_names

    default_metric = "rmse" if outcome.numeric else "accuracy"
    importances = _Importances(model, X, names)
    if is_default_forest:
        importances.notes.append(_forest_note(model))
    importances.add_permutation(y, metric or default_metric, n_repeats, seed)
    importances.add_impurity()
    importances.add_shap(seed)
    importances.add_data_only(data_only)
    return Study(
        verdict, better_than_chance, statistics, per_class, importances.table(), importances.notes, model, data_only
    )
