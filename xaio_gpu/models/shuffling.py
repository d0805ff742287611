"""A model's outputs for rows in which some columns are shuffled, without predicting the same row twice.

A shuffled row keeps its own values, but for one group of columns, which it takes from another row: its donor. Each
shuffled row gets a whole number as its key, so that equal keys mean equal rows, and outputs are cached by key.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..backends import NUMPY
from ..backends.arrays import Codes
from ..tables.table import Table
from .aliases import ModelInput
from .model_rows import is_sparse, mixed_rows
from .scoring import Scorer

MAX_CACHED_OUTPUTS = 2**21

Shuffler = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function from rows and their donors to the model's outputs, as [row, output]."""


def _column_codes(column: pd.Series) -> Codes:
    """Return codes that are equal where the column's values are. Missing counts as a value."""
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # Lists and the like: every row counts as different.
        return Codes(np.arange(len(column), dtype=np.int32), len(column))
    return Codes(codes.astype(np.int32), len(distinct))


def _group_key_parts(columns: list[Codes], positions: Sequence[int]) -> np.ndarray:
    """Return what the columns at these positions add to each row's exact key, which has a digit for each column."""
    parts = np.zeros(len(columns[0].values), np.int64)
    for position in positions:
        digit_value = math.prod(column.size for column in columns[position + 1 :])
        parts += columns[position].values.astype(np.int64) * digit_value
    return parts


class _OutputCache:
    """The model's outputs by key. It stops growing once it holds MAX_CACHED_OUTPUTS numbers."""

    def __init__(self, keys: np.ndarray, outputs: np.ndarray) -> None:
        self._keys = pd.Index(keys)
        self._outputs = outputs

    def look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return [key, output], and the positions of the unknown keys, whose outputs the caller must fill in."""
        slots = self._keys.get_indexer(keys)
        known = slots >= 0
        outputs = np.empty((keys.size, self._outputs.shape[1]))
        outputs[known] = self._outputs[slots[known]]
        return outputs, np.flatnonzero(~known)

    def add(self, keys: np.ndarray, outputs: np.ndarray) -> None:
        if keys.size and self._outputs.size < MAX_CACHED_OUTPUTS:
            self._keys = self._keys.append(pd.Index(keys))
            self._outputs = np.concatenate([self._outputs, outputs])


class Predictor:
    """The model's outputs for X, as it is (`outputs`) and with some columns shuffled (`shuffler`)."""

    def __init__(self, X: ModelInput, table: Table, scorer: Scorer, batch_rows: int) -> None:
        self._X = X
        self._scorer = scorer
        self._batch_rows = batch_rows
        self._columns: list[Codes] | None = None
        self._exact_keys: np.ndarray | None = None  # each row's values as one number, where that fits
        self._cache: _OutputCache | None = None  # by exact key, so that it serves every group

        if is_sparse(X) or table.has_on_device(table.names):  # Predicting costs less than looking for repeats.
            self._pattern_of_row = np.arange(table.rows)
            pattern_rows = self._pattern_of_row
        else:
            self._columns = [_column_codes(table[name]) for name in table.names]
            keys = NUMPY.pack(self._columns)
            patterns, pattern_rows = NUMPY.factorize(keys)
            self._pattern_of_row = patterns.values
            if keys.size == math.prod(column.size for column in self._columns):
                self._exact_keys = keys.values.astype(np.int64)

        pattern_outputs = self.predict(pattern_rows, [], pattern_rows)
        self.outputs = pattern_outputs[self._pattern_of_row]
        if self._exact_keys is not None:
            self._cache = _OutputCache(self._exact_keys[pattern_rows], pattern_outputs)

    def predict(self, rows: np.ndarray, positions: Sequence[int], donors: np.ndarray) -> np.ndarray:
        """Return the model's outputs for these rows, with the columns at `positions` taken from the donors.

        Every row is predicted, a batch at a time, with no use of the cache.
        """
        outputs = []
        for start in range(0, rows.size, self._batch_rows):
            batch = slice(start, start + self._batch_rows)
            outputs.append(self._scorer.outputs(mixed_rows(self._X, rows[batch], positions, donors[batch])))
        return np.concatenate(outputs)

    def shuffler(self, positions: Sequence[int]) -> Shuffler:
        """Return a function from rows and their donors to outputs, for the group of columns at these positions."""
        if self._columns is None:
            return lambda rows, donors: self.predict(rows, positions, donors)
        group, _ = NUMPY.factorize(NUMPY.pack([self._columns[position] for position in positions]))

        if self._exact_keys is not None:
            assert self._cache is not None
            donor_parts = _group_key_parts(self._columns, positions)
            row_parts = self._exact_keys - donor_parts
            cache = self._cache
        else:
            # A key pairs the row's pattern with the donor's values in this group, so it is of no use to other groups.
            donor_parts = group.values
            row_parts = self._pattern_of_row.astype(np.int64) * group.size
            cache = _OutputCache(np.zeros(0, np.int64), self.outputs[:0])
        return _GroupShuffler(self, positions, group, row_parts, donor_parts, cache).outputs


@dataclass(frozen=True)
class _GroupShuffler:
    """The shuffles of one group of columns. A shuffled row's key is `row_parts[row] + donor_parts[donor]`."""

    predictor: Predictor
    positions: Sequence[int]
    group: Codes  # each row's values in the group, as one code
    row_parts: np.ndarray
    donor_parts: np.ndarray
    cache: _OutputCache

    def outputs(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Return [row, output]. A row whose donor has the same values in the group keeps the outputs that it had."""
        outputs = self.predictor.outputs[rows]
        changed = np.flatnonzero(self.group.values[rows] != self.group.values[donors])
        # Rows that the model treats alike take the same branches in its trees, and run faster side by side.
        changed = changed[np.argsort(outputs[changed, -1], kind="stable")]

        repeats_are_rare = 4 * self.group.size > len(self.predictor.outputs)
        if repeats_are_rare and changed.size:
            outputs[changed] = self.predictor.predict(rows[changed], self.positions, donors[changed])
        else:
            outputs[changed] = self._look_up_or_predict(rows[changed], donors[changed])
        return outputs

    def _look_up_or_predict(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Return the outputs of these shuffled rows. The model sees one example of each key that is not cached."""
        key_of_row, keys = pd.factorize(self.row_parts[rows] + self.donor_parts[donors])
        example_of_key = np.empty(keys.size, np.intp)
        example_of_key[key_of_row] = np.arange(key_of_row.size)

        key_outputs, unknown = self.cache.look_up(keys)
        if unknown.size:
            examples = example_of_key[unknown]
            key_outputs[unknown] = self.predictor.predict(rows[examples], self.positions, donors[examples])
            self.cache.add(keys[unknown], key_outputs[unknown])
        return key_outputs[key_of_row]
