"""Permutation importance that predicts no row twice."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..backends.arrays import Codes, on_device
from ..backends.plain import NumpyBackend
from ..options import positive
from ..prepare.table import Table, library
from .common import checked_input, on_host, ranking
from .scoring import Metric, Scorer

BATCH_CELLS = 2**22  # of X, in one call of the model
REMEMBERED = 2**21  # outputs


def _mixed(X: Any, rows: np.ndarray, places: Sequence[int] = (), donors: np.ndarray | None = None) -> Any:
    """X's rows, with the columns at these places taken from the donors. Types stay as they are, and where they are."""
    if library(X) == "pandas":
        batch = X.take(rows).reset_index(drop=True)
        for j in places:
            batch.isetitem(j, X.iloc[:, j].take(donors).reset_index(drop=True))
    elif library(X) == "cudf":
        batch = X.take(rows).reset_index(drop=True)
        for name in (X.columns[j] for j in places):
            batch[name] = X[name].take(donors).reset_index(drop=True)
    elif library(X) == "polars":
        batch = X[rows].with_columns([X.to_series(j).gather(donors) for j in places])
    elif library(X) == "pyarrow":
        batch = X.take(rows)
        for j in places:
            batch = batch.set_column(j, X.schema.field(j), X.column(j).take(donors))
    else:
        batch = X[rows]
        for j in places:
            batch[:, j] = X[:, j][donors]
    return batch


class _Memory:
    """Outputs by key, up to a bounded number."""

    def __init__(self, keys: np.ndarray, outputs: np.ndarray) -> None:
        self.keys, self.outputs = pd.Index(keys), outputs

    def add(self, keys: np.ndarray, outputs: np.ndarray) -> None:
        if keys.size and self.outputs.size < REMEMBERED:
            self.keys, self.outputs = self.keys.append(pd.Index(keys)), np.concatenate([self.outputs, outputs])


class _Predictor:
    """The model's outputs for X with some columns shuffled."""

    def __init__(self, X: Any, table: Table, scorer: Scorer) -> None:
        self.X, self.scorer, self.step = X, scorer, max(1, BATCH_CELLS // len(table.names))
        self.columns: list[Codes] | None = None
        self.exact: np.ndarray | None = None  # each row as one number, where that fits
        self.memory: _Memory | None = None
        self.pattern = first = np.arange(table.rows)
        if library(X) != "cudf" and not on_device(X):  # On a GPU, predicting costs less than looking for repeats.
            self.columns = [self._codes(table[name]) for name in table.names]
            numpy = NumpyBackend(0)
            keys = numpy.pack(self.columns)
            (self.pattern, _, _), first = numpy.number(keys)
            if keys.size == math.prod(column.size for column in self.columns):
                self.exact = keys.values.astype(np.int64)
        distinct = self._predict(first, [], first)
        self.outputs = distinct[self.pattern]
        if self.exact is not None:
            self.memory = _Memory(self.exact[first], distinct)

    @staticmethod
    def _codes(column: pd.Series) -> Codes:
        try:
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
        except TypeError:  # Lists and the like: every row counts as different.
            return Codes(np.arange(len(column), dtype=np.int32), len(column))
        return Codes(codes.astype(np.int32), len(distinct))

    def _predict(self, rows: np.ndarray, places: Sequence[int], donors: np.ndarray) -> np.ndarray:
        parts = (slice(first, first + self.step) for first in range(0, rows.size, self.step))
        return np.concatenate([self.scorer.outputs(_mixed(self.X, rows[part], places, donors[part])) for part in parts])

    def shuffler(self, places: Sequence[int]) -> Any:
        """A function from rows and their donors to outputs, for this group of columns."""
        numpy, columns, memory = NumpyBackend(0), self.columns, self.memory
        if columns is None:
            return lambda rows, donors: self._predict(rows, places, donors)
        group = numpy.number(numpy.pack([columns[j] for j in places]))[0]
        # A shuffled row's key is rest[row] + part[donor].
        if self.exact is not None:
            part = sum(columns[j].values.astype(np.int64) * math.prod(c.size for c in columns[j + 1 :]) for j in places)
            rest = self.exact - part
        else:
            part, rest = group.values, self.pattern.astype(np.int64) * group.size
            memory = _Memory(np.zeros(0, np.int64), self.outputs[:0])

        def shuffled(rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
            assert memory is not None
            outputs, (changed,) = self.outputs[rows], np.nonzero(group.values[rows] != group.values[donors])
            # Rows that the model treats alike take the same branches in its trees, and run faster side by side.
            changed = changed[np.argsort(outputs[changed, -1], kind="stable")]
            rows, donors = rows[changed], donors[changed]
            if 4 * group.size > len(self.outputs) and rows.size:  # Hardly any row will come twice.
                outputs[changed] = self._predict(rows, places, donors)
                return outputs
            which, keys = pd.factorize(rest[rows] + part[donors])  # type: ignore[index]
            known, example = memory.keys.get_indexer(keys), np.empty(keys.size, np.intp)
            example[which] = np.arange(which.size)
            found, (new,) = np.empty((keys.size, outputs.shape[1])), np.nonzero(known < 0)
            found[known >= 0] = memory.outputs[known[known >= 0]]
            if new.size:
                found[new] = self._predict(rows[example[new]], places, donors[example[new]])
                memory.add(keys[new], found[new])
            outputs[changed] = found[which]
            return outputs

        return shuffled


def _groups(table: Table, groups: Any) -> dict[Hashable, list[int]]:
    if not isinstance(groups, Mapping):
        groups = {" + ".join(map(str, group)): group for group in groups or []}
    members = {name: [group] if isinstance(group, str) else list(group) for name, group in groups.items()}
    grouped = [column for columns in members.values() for column in columns]
    table.check(grouped, "groups")
    for name, columns in members.items():
        if not columns or (name in table.names and name not in grouped):
            raise ValueError(f"The group {name!r} is empty, or has the name of a column outside it. Change it.")
    members |= {name: [name] for name in table.names if name not in grouped}
    return {name: [table.names.index(column) for column in columns] for name, columns in members.items()}


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Metric | Sequence[Metric],
    n_repeats: int = 5,
    seed: int = 0,
    n_samples: int | None = None,
    groups: Mapping[Hashable, Sequence[Hashable]] | Sequence[Sequence[Hashable]] | None = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """How much the model's score worsens when one column is shuffled. Larger always means more important.

    Repeat r draws from `numpy.random.default_rng([seed, r])`: first `choice(rows, n_samples, replace=False)`, if fewer
    rows are asked for, then one `permutation` of those, which serves every column.

    Args:
        model: Anything with `predict`, or a function of X. A row's output must depend on that row alone.
        X: Held-out rows, as the model takes them: pandas, Polars, PyArrow, NumPy, CuPy or cuDF.
        y: Their targets.
        metric: accuracy, auc, kappa, mcc, rmse, mae, mape; a function of (y_true, y_pred); or a list of these.
            A function gets scores instead of predictions if its second argument is named y_score or y_proba.
        n_repeats: Shuffles per column.
        seed: Fixes the shuffles.
        n_samples: Draw this many rows afresh in each repeat. The reference score is on the same rows.
        groups: Columns to shuffle together, as lists, or as a dict that names each list.
        sample_weight: One weight per row, for the metrics.

    Returns:
        feature, importance, std, rank: the mean and the standard deviation over the repeats. With a list of metrics,
        a first column `metric`, and one ranking after another.
    """
    table, repeats = checked_input(model, X), positive("n_repeats", n_repeats)
    size = table.rows if n_samples is None else min(table.rows, positive("n_samples", n_samples))
    for name, column in (("y", y), ("sample_weight", sample_weight)):
        if column is not None and len(column) != table.rows:
            raise ValueError(f"X has {table.rows:,} rows, but {name} has {len(column):,}. Give one value per row.")
    members, weights = _groups(table, groups), None if sample_weight is None else on_host(sample_weight).astype(float)
    scorer = Scorer(model, metric, y, _mixed(X, np.arange(min(table.rows, 200))))
    predictor = _Predictor(X, table, scorer)
    scorer.orient(predictor.outputs)

    def draw(repeat: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, repeat])
        rows = np.arange(size) if size == table.rows else rng.choice(table.rows, size, replace=False)
        return rows, rng.permutation(rows)

    def score(rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return scorer.signs * scorer.score(scorer.truth[rows], outputs, None if weights is None else weights[rows])

    references = [
        score(rows, predictor.outputs[rows]) for rows, _ in map(draw, range(repeats if size < table.rows else 1))
    ]
    scores = []
    for places in members.values():
        shuffled = predictor.shuffler(places)
        scores.append([score(rows, shuffled(rows, donors)) for rows, donors in map(draw, range(repeats))])
    drops = np.array(references) - np.array(scores)  # [group, repeat, metric]
    tables = [ranking(list(members), part.mean(axis=0), std=part.std(axis=0)) for part in drops.T]
    if isinstance(metric, str) or callable(metric):
        return tables[0]
    return pd.concat(tables, keys=scorer.names, names=["metric"]).reset_index(level=0).reset_index(drop=True)
