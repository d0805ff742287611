"""Counts new rows by each feature's values, for drift. The counts of a feed's parts add up exactly."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import Coding
from ..encoding.value_states import ValueState
from ..tables.columns import objects
from ..tables.group_sums import group_sums, merge_sums
from .input_rows import RowStates

WEIGHT_BITS = 24  # of a weight, that count
UNIT_BITS = 720  # A weight of 1 is 2 to this power, so that even the square of the least is a whole number.


class DriftCounts(NamedTuple):
    """Of new rows. Its sums are Python's integers, which add up exactly whatever the weights."""

    rows: int
    is_weighted: bool
    squares: int  # the sum of the squared weights
    cells: list[np.ndarray]  # per feature, the mass of each fitted code, of other values, and of those out of range
    as_fitted: list[np.ndarray]  # per feature, the mass that counts as each fitted code, and as none
    states: list[np.ndarray]  # per feature, the mass in each State
    absent: frozenset[Hashable]  # the features that the rows lack, since they add nothing


def merge(tallies: Sequence[DriftCounts | None]) -> DriftCounts | None:
    """Of several parts of one table. That of a part with no rows is None."""
    if not any(tallies):
        return None
    rows, is_weighted, squares, *by_feature, absent = zip(*filter(None, tallies), strict=True)
    cells, as_fitted, states = map(merge_sums, by_feature)
    return DriftCounts(sum(rows), any(is_weighted), sum(squares), cells, as_fitted, states, frozenset().union(*absent))


class _WeightedPatterns(NamedTuple):
    """Lines that are alike in pattern and in their weight's power of two, merged where nothing else is needed."""

    pattern: np.ndarray
    factors: np.ndarray  # int64: the rows, times the weights' mantissas
    power: np.ndarray  # the place of that in `units`
    units: np.ndarray  # Python's integers

    @classmethod
    def of(cls, rows: CodedRows, weights: np.ndarray | None) -> "_WeightedPatterns":
        if weights is None:
            return cls(rows.pattern, rows.rows_per_record(), np.zeros(rows.records, np.int8), objects([1 << UNIT_BITS]))
        mantissas, exponents = np.frexp(weights)
        powers, power = np.unique(exponents + UNIT_BITS - WEIGHT_BITS, return_inverse=True)
        factors = np.rint(mantissas * 2**WEIGHT_BITS).astype(np.int64) * rows.rows_per_record()
        return cls(rows.pattern, factors, power, objects([1 << bits for bits in powers.tolist()]))

    def merged(self, patterns: int) -> "_WeightedPatterns":
        keys = [Codes(self.pattern, patterns), Codes(self.power, self.units.size)]
        (factors,) = group_sums(keys, [self.factors], None, PLAIN)
        used = np.nonzero(factors)
        return _WeightedPatterns(used[0], factors[used], used[1], self.units)

    def take(self, lines: np.ndarray) -> "_WeightedPatterns":
        return _WeightedPatterns(self.pattern[lines], self.factors[lines], self.power[lines], self.units)

    def weight_sum_by(self, keys: np.ndarray, size: int) -> np.ndarray:
        """From a key for each line."""
        (sums,) = group_sums([Codes(keys, size), Codes(self.power, self.units.size)], [self.factors], None, PLAIN)
        return sums.astype(object) @ self.units


def _states_of(coding: Coding, flagged: Sequence[RowStates]) -> np.ndarray | None:
    """[line]: a group's state is the oddest of its columns'. None if no line is odd."""
    names = {coding.name, *(member.name for member in coding.members)}
    own = [states for column, states in flagged if column.name in names]
    return np.maximum.reduce(own) if own else None


def tally(
    codebook: Sequence[Coding],
    rows: CodedRows,
    codes: np.ndarray,
    as_fitted: np.ndarray,
    flagged: Sequence[RowStates],
    present: Collection[Hashable],
) -> DriftCounts | None:
    """From each pattern's codes, and the fitted codes that they count as, or −1. `present` are the rows' columns."""
    if not rows.records:
        return None
    lines = _WeightedPatterns.of(rows, rows.weights)
    merged = lines.merged(len(codes))
    cells, counted, states = [], [], []
    for feature, coding in enumerate(codebook):
        size = coding.labels.size
        cell_of = np.minimum(codes[:, feature].astype(np.intp), size)
        by_cell = merged.weight_sum_by(cell_of[merged.pattern], size + 2)
        by_state = np.zeros(len(ValueState), object)
        if (state := _states_of(coding, flagged)) is not None:
            odd = np.flatnonzero(state >= ValueState.MISSING)
            by_state = lines.take(odd).weight_sum_by(state[odd], len(ValueState))
            beyond = lines.take(odd[state[odd] == ValueState.BEYOND])
            by_cell -= beyond.weight_sum_by(cell_of[beyond.pattern], size + 2)
            by_cell[-1] = by_state[ValueState.BEYOND]
        cells.append(by_cell)
        counted.append(merged.weight_sum_by(as_fitted[merged.pattern, feature].astype(np.intp) % (size + 1), size + 1))
        states.append(by_state)
    squared = merged if rows.weights is None else _WeightedPatterns.of(rows, rows.weights**2)
    squares = squared.weight_sum_by(np.zeros(squared.pattern.size, np.int8), 1)[0]
    absent = frozenset(one.name for one in codebook if all(part.name not in present for part in (one, *one.members)))
    return DriftCounts(
        int(rows.rows_per_record().sum()), rows.weights is not None, squares, cells, counted, states, absent
    )
