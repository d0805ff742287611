"""Permutation importance. `shuffling.py` spares the model from predicting the same row twice."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..common.options import check_positive_int
from ..tables.table import Table
from .aliases import Model, ModelInput, PerRow
from .inspection import as_host_array, checked_names, ranking_table
from .model_rows import is_sparse, mixed_rows
from .scoring import TRIAL_ROWS, Metric, Scorer
from .shuffling import Predictor

MAX_BATCH_CELLS = 2**22  # the most cells of X in one call of the model

ShuffleGroups = Mapping[Hashable, Sequence[Hashable]] | Sequence[Sequence[Hashable]]
"""Columns to shuffle together: a list of lists, or a dict that names each list."""


@dataclass(frozen=True)
class _Shuffles:
    """The rows that each repeat uses. They are drawn again for every group, so that none has to be stored."""

    table_rows: int
    sample_rows: int
    repeats: int
    seed: int

    @property
    def sampled(self) -> bool:
        """Whether a repeat uses only some of the rows."""
        return self.sample_rows < self.table_rows

    def draw(self, repeat: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of this repeat, and for each its donor: the row that it takes the shuffled columns from."""
        rng = np.random.default_rng([self.seed, repeat])
        if self.sampled:
            rows = rng.choice(self.table_rows, self.sample_rows, replace=False)
        else:
            rows = np.arange(self.table_rows)
        return rows, rng.permutation(rows)


def _check_length(name: str, column: PerRow, rows: int) -> None:
    if column is not None and len(column) != rows:
        raise ValueError(f"X has {rows:,} rows, but {name} has {len(column):,}. Give one value per row.")


def _named_groups(groups: ShuffleGroups | None) -> dict[Hashable, list[Hashable]]:
    """Return the user's groups by name. One that has no name is called after its columns."""
    if not isinstance(groups, Mapping):
        groups = {" + ".join(map(str, group)): group for group in groups or []}
    return {name: [group] if isinstance(group, str) else list(group) for name, group in groups.items()}


def _positions_by_group(table: Table, groups: ShuffleGroups | None) -> dict[Hashable, list[int]]:
    """Return the positions of each group's columns in the table. A column that is in no group makes its own."""
    members = _named_groups(groups)
    grouped: list[Hashable] = []
    for columns in members.values():
        grouped += columns
    table.check_columns(grouped, "groups")

    ungrouped = [name for name in table.names if name not in grouped]
    positions = {}
    for name, columns in members.items():
        if not columns or name in ungrouped:
            raise ValueError(f"The group {name!r} is empty, or has the name of a column outside it. Change it.")
        positions[name] = [table.names.index(column) for column in columns]
    for name in ungrouped:
        positions[name] = [table.names.index(name)]
    return positions


def _score_drops(
    predictor: Predictor, scorer: Scorer, groups: list[list[int]], shuffles: _Shuffles, weights: np.ndarray | None
) -> np.ndarray:
    """Return [group, repeat, metric]: how much worse the score is with the group's columns shuffled."""

    def signed_scores(rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        row_weights = None if weights is None else weights[rows]
        return scorer.signs * scorer.score(scorer.truth[rows], outputs, row_weights)

    reference_scores = []
    reference_count = shuffles.repeats if shuffles.sampled else 1  # On all rows, every repeat has the same reference.
    for repeat in range(reference_count):
        rows, _ = shuffles.draw(repeat)
        reference_scores.append(signed_scores(rows, predictor.outputs[rows]))

    shuffled_scores = []
    for positions in groups:
        shuffled_outputs = predictor.shuffler(positions)
        group_scores = []
        for repeat in range(shuffles.repeats):
            rows, donors = shuffles.draw(repeat)
            group_scores.append(signed_scores(rows, shuffled_outputs(rows, donors)))
        shuffled_scores.append(group_scores)
    return np.array(reference_scores) - np.array(shuffled_scores)


def _stack_rankings(rankings: list[pd.DataFrame], metric_names: list[str]) -> pd.DataFrame:
    """Return one ranking after another, with a first column `metric`."""
    stacked = pd.concat(rankings, keys=metric_names, names=["metric"])
    return stacked.reset_index(level=0).reset_index(drop=True)


def permutation_importance(
    model: Model,
    X: ModelInput,
    y: PerRow,
    *,
    metric: Metric | Sequence[Metric],
    n_repeats: int = 5,
    seed: int = 0,
    n_samples: int | None = None,
    groups: ShuffleGroups | None = None,
    sample_weight: PerRow = None,
) -> pd.DataFrame:
    """Measure how much the model's score worsens when one column is shuffled. Larger always means more important.

    Repeat r draws from `numpy.random.default_rng([seed, r])`: first `choice(rows, n_samples, replace=False)`, if fewer
    rows are asked for, then one `permutation` of those, which serves every column.

    Args:
        model: Anything with `predict`, or a function of X. A row's output must depend on that row alone.
        X: Held-out rows, as the model takes them: a frame of pandas, Polars, PyArrow or cuDF, an array or a
            sparse matrix.
        y: Their targets.
        metric: accuracy, auc, kappa, mcc, rmse, mae, mape; a function of (y_true, y_pred); or a list of these.
            A function gets scores instead of predictions if its second argument is named y_score or y_proba.
        n_repeats: Shuffles per column.
        seed: Fixes the shuffles.
        n_samples: Draw this many rows afresh in each repeat. The reference score is on the same rows.
        groups: Columns to shuffle together, as lists, or as a dict that names each list.
        sample_weight: One weight per row, for the metrics.

    Returns:
        A table of feature, importance, std and rank, where importance and std are the mean and the standard deviation
        over the repeats. For a list of metrics, it has a first column `metric`, and one ranking after another.
    """
    names = checked_names(model, X)
    X = X.tocsr() if is_sparse(X) else X
    # The table of a sparse matrix has only its shape, which takes no memory.
    table = Table(np.broadcast_to(0.0, X.shape) if is_sparse(X) else X)
    repeats = check_positive_int("n_repeats", n_repeats)
    sample_rows = table.rows if n_samples is None else min(table.rows, check_positive_int("n_samples", n_samples))
    _check_length("y", y, table.rows)
    _check_length("sample_weight", sample_weight, table.rows)
    positions_by_group = _positions_by_group(table, groups)
    weights = None if sample_weight is None else as_host_array(sample_weight).astype(float)

    trial_rows = mixed_rows(X, np.arange(min(table.rows, TRIAL_ROWS)))
    scorer = Scorer(model, metric, y, trial_rows)
    predictor = Predictor(X, table, scorer, batch_rows=max(1, MAX_BATCH_CELLS // len(names)))
    scorer.orient(predictor.outputs)

    shuffles = _Shuffles(table.rows, sample_rows, repeats, seed)
    drops = _score_drops(predictor, scorer, list(positions_by_group.values()), shuffles, weights)
    rankings = [
        ranking_table(list(positions_by_group), metric_drops.mean(axis=0), std=metric_drops.std(axis=0))
        for metric_drops in drops.T  # each [repeat, group]
    ]
    if isinstance(metric, str) or callable(metric):
        return rankings[0]
    return _stack_rankings(rankings, scorer.names)
