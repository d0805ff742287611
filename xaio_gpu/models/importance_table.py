"""Gathers a model's permutation, impurity and SHAP importance, and that from the data alone, in one table."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..backends import Hardware
from ..results.explained import names_index
from ..results.fit_result import Fit
from ..selection.preparation import preparation_table
from .aliases import Model, PerRow
from .column_tracing import final_estimator
from .inspection import is_from_package, match_names
from .model_explainer import ModelExplainer
from .permutation import permutation_importance
from .scoring import Metric
from .tree_importance import impurity_importance

MAX_SHAP_ROWS = 20_000


def forest_note(model: Model) -> str:
    """Return the note that describes the default forest."""
    trees = final_estimator(model).estimators_
    max_leaves = max(tree.get_n_leaves() for tree in trees)
    return f"model: a random forest of {len(trees)} trees, with up to {max_leaves:,} leaves each."


def _why_left_out(role: str, action: str, detail: str) -> str:
    """Return why the data-only fit left a column out, given its row of `Explainer.preparation`.

    Nothing is said of the column's values, since a report may show the text.
    """
    if role == "candidate":  # After the reason come any counts of rare and of missing values.
        return "; ".join(part for part in detail.split("; ") if not part[:1].isdigit())
    return "constant: every row has the same value" if action == "constant" else f"{action}: {detail}"


class ImportanceTable:
    """The table of importances, built one method at a time, with a note on each method.

    X holds the held-out rows, and `names` are the user's names for its columns.
    """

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
        """Add impurity importance, or a blank column and the reason if the model has none."""
        try:
            ranked = impurity_importance(self._model)
            is_catboost = is_from_package(final_estimator(self._model), "catboost")
            measure = "change in the prediction" if is_catboost else "gain"
            self.notes.append(f"impurity: the share of the {measure} at the column's splits, on the training rows.")
            self._columns["impurity"] = self._in_column_order(ranked)
        except ValueError as error:
            self._leave_blank("impurity", error)

    def add_shap(self, seed: int) -> None:
        """Add the mean |SHAP value| of X's rows, or a blank column and the reason if there are no values."""
        try:
            is_sampled = len(self._X) > MAX_SHAP_ROWS
            rows = self._X.sample(MAX_SHAP_ROWS, random_state=seed) if is_sampled else self._X
            explanation = ModelExplainer(self._model, rows.shape[1], Hardware()).explain(rows)
            which = f"{len(rows):,} of the {len(self._X):,}" if is_sampled else f"all {len(rows):,}"
            self.notes.append(f"shap: the mean |value| on {which} held-out rows, in units of {explanation.units}.")
            self._columns["shap"] = self._in_column_order(explanation.global_importance())
        except ValueError as error:
            self._leave_blank("shap", error)

    def add_data_only(self, fit: Fit) -> None:
        """Add the importance from a fit with no model, and the reason for each column that the fit left out."""
        ranked = fit.global_tables.explainability()
        by_feature = dict(zip(ranked["feature"], ranked["importance"], strict=True))
        by_column = {part.name: by_feature[coding.name] for coding in fit.engine.codebook for part in coding.members}
        self._columns["data_only"] = [by_column.get(name, np.nan) for name in self._names]
        fates = {fate.column: fate for fate in preparation_table(fit.preparation).itertuples()}
        self._columns["why_no_data_only"] = [
            "" if name in by_column else _why_left_out(fates[name].role, fates[name].action, fates[name].detail)
            for name in self._names
        ]
        note = (
            f"data_only: the smoothed engine on all rows, with no model; blank outside its {len(by_feature)} features."
        )
        if len(by_column) != len(by_feature):
            note += " One-hot columns each show their whole feature's figure."
        self.notes.append(note)

    def table(self) -> pd.DataFrame:
        """Return the table, with the most important feature by permutation first."""
        table = pd.DataFrame(self._columns)
        return table.sort_values("permutation", ascending=False, kind="stable", ignore_index=True)

    def _leave_blank(self, method: str, reason: ValueError) -> None:
        self._columns[method] = np.nan
        self.notes.append(f"{method}: left blank. {reason}")

    def _in_column_order(self, ranked: pd.DataFrame, column: str = "importance") -> np.ndarray:
        """Return one column of a ranking in the order of X's columns, with NaN for any that it does not rank."""
        by_column = dict(zip(match_names(list(self._X.columns), list(ranked["feature"])), ranked[column], strict=True))
        return np.array([by_column.get(name, np.nan) for name in self._X.columns])
