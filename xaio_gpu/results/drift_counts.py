"""The counts of new rows by each feature's values, from which drift is measured.

The counts of a feed's parts add up exactly, so the result does not depend on how the feed is split.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import NUMPY
from ..backends.arrays import Codes
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import Coding
from ..encoding.value_states import ValueState
from ..tables.column_forms import object_array
from ..tables.group_sums import group_sums, merge_sums
from .input_rows import RowStates

WEIGHT_BITS = 24  # the significant bits of a weight that are kept
UNIT_BITS = 720  # A weight of 1 is held as 2 to this power, so that even the square of the least weight is an integer.


class DriftCounts(NamedTuple):
    """The summed weights of some new rows, by each feature's values.

    The sums are Python integers, in units of 2^−`UNIT_BITS`, which add up exactly whatever the weights.
    """

    rows: int
    is_weighted: bool
    squared_weight_sum: int  # the sum of the squared weights
    cells: list[np.ndarray]  # per feature, the weight of each fitted code, of other values, and of those out of range
    as_fitted: list[np.ndarray]  # per feature, the weight that counts as each fitted code, and last as none
    states: list[np.ndarray]  # per feature, the weight in each ValueState
    absent: frozenset[Hashable]  # the features that the rows lack, which they may if those add nothing


def merge(parts: Sequence[DriftCounts | None]) -> DriftCounts | None:
    """Return the total counts of several parts of one table. None stands for no rows."""
    if not any(parts):
        return None
    rows, is_weighted, squared_sums, *by_feature, absent = zip(*filter(None, parts), strict=True)
    cells, as_fitted, states = map(merge_sums, by_feature)
    ever_absent = frozenset().union(*absent)
    return DriftCounts(sum(rows), any(is_weighted), sum(squared_sums), cells, as_fitted, states, ever_absent)


class _ExactWeights(NamedTuple):
    """The weights of some records, each held as `factors * units[power]` so that their sums are exact."""

    pattern: np.ndarray
    factors: np.ndarray  # int64: the record's count times its weight's mantissa
    power: np.ndarray  # the position in `units` of its weight's power of two
    units: np.ndarray  # powers of two, as Python integers

    @classmethod
    def of(cls, rows: CodedRows, weights: np.ndarray | None) -> "_ExactWeights":
        if weights is None:
            one_power = np.zeros(rows.records, np.int8)
            return cls(rows.pattern, rows.rows_per_record(), one_power, object_array([1 << UNIT_BITS]))
        mantissas, exponents = np.frexp(weights)
        powers, power = np.unique(exponents + UNIT_BITS - WEIGHT_BITS, return_inverse=True)
        factors = np.rint(mantissas * 2**WEIGHT_BITS).astype(np.int64) * rows.rows_per_record()
        return cls(rows.pattern, factors, power, object_array([1 << bits for bits in powers.tolist()]))

    def merged(self, patterns: int) -> "_ExactWeights":
        """Return one record for each pattern and power of two. `patterns` is the number of patterns."""
        keys = [Codes(self.pattern, patterns), Codes(self.power, self.units.size)]
        (factors,) = group_sums(keys, [self.factors], None, NUMPY)
        used = np.nonzero(factors)
        return _ExactWeights(used[0], factors[used], used[1], self.units)

    def take(self, records: np.ndarray) -> "_ExactWeights":
        return _ExactWeights(self.pattern[records], self.factors[records], self.power[records], self.units)

    def weight_sum_by(self, keys: np.ndarray, size: int) -> np.ndarray:
        """Return the summed weight of each key below `size`, given a key for each record."""
        (sums,) = group_sums([Codes(keys, size), Codes(self.power, self.units.size)], [self.factors], None, NUMPY)
        return sums.astype(object) @ self.units


def _worst_states(coding: Coding, flagged: Sequence[RowStates]) -> np.ndarray | None:
    """Return each record's state for a feature, or None if none is flagged. A group takes its columns' greatest."""
    names = {coding.name, *(member.name for member in coding.members)}
    by_column = [states for column, states in flagged if column.name in names]
    return np.maximum.reduce(by_column) if by_column else None


def count_for_drift(
    codebook: Sequence[Coding],
    rows: CodedRows,
    codes: np.ndarray,
    as_fitted: np.ndarray,
    flagged: Sequence[RowStates],
    present: Collection[Hashable],
) -> DriftCounts | None:
    """Return the counts of some new rows, or None if there are no rows.

    Args:
        codes: [pattern, feature]. A value that the fit never saw has a code after the fitted ones.
        as_fitted: [pattern, feature]: the fitted code that each value counts as, or −1.
        flagged: The states of the columns that have any flagged row.
        present: The fit's names for the columns that the rows have.
    """
    if not rows.records:
        return None
    weights = _ExactWeights.of(rows, rows.weights)
    merged = weights.merged(len(codes))
    cells, by_fitted_code, states = [], [], []
    for feature, coding in enumerate(codebook):
        size = coding.labels.size
        cell_of = np.minimum(codes[:, feature].astype(np.intp), size)
        by_cell = merged.weight_sum_by(cell_of[merged.pattern], size + 2)
        by_state = np.zeros(len(ValueState), object)
        if (state := _worst_states(coding, flagged)) is not None:
            flagged_records = np.flatnonzero(state >= ValueState.MISSING)
            by_state = weights.take(flagged_records).weight_sum_by(state[flagged_records], len(ValueState))
            beyond = weights.take(flagged_records[state[flagged_records] == ValueState.BEYOND])
            by_cell -= beyond.weight_sum_by(cell_of[beyond.pattern], size + 2)
            by_cell[-1] = by_state[ValueState.BEYOND]
        cells.append(by_cell)
        fitted_codes = as_fitted[merged.pattern, feature].astype(np.intp) % (size + 1)  # −1 becomes the last.
        by_fitted_code.append(merged.weight_sum_by(fitted_codes, size + 1))
        states.append(by_state)
    squared = merged if rows.weights is None else _ExactWeights.of(rows, rows.weights**2)
    squared_weight_sum = squared.weight_sum_by(np.zeros(squared.pattern.size, np.int8), 1)[0]
    absent = frozenset(
        coding.name for coding in codebook if all(part.name not in present for part in (coding, *coding.members))
    )
    row_count = int(rows.rows_per_record().sum())
    return DriftCounts(row_count, rows.weights is not None, squared_weight_sum, cells, by_fitted_code, states, absent)
