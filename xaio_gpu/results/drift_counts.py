"""The counts of new rows by each feature's values, from which drift is measured.

The counts of a feed's parts add up exactly, so the result does not depend on how the feed is split.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..encoding.codebook import Coding, EncodedFeature
from ..encoding.value_states import ValueState
from ..tables.column_forms import object_array
from ..tables.group_sums import merge_sums
from .explained import ExplainedRows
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


class DriftRecords(NamedTuple):
    """What drift needs of some records besides their codes. The arrays are on the back end."""

    size: int
    counts: Array | None
    weights: Array | None
    flagged: Sequence[RowStates]  # the states of the columns that have any flagged row
    present: Collection[Hashable]  # the fit's names for the columns that the records have


class _ExactWeights(NamedTuple):
    """The weights of some records, each held as `factors * units[power]` so that their sums are exact."""

    factors: Array | None  # int64: the record's count times its weight's mantissa; None if all are 1
    power: list[Codes]  # the position in `units` of its weight's power of two; empty if there are no weights
    units: np.ndarray  # powers of two, as Python integers

    @classmethod
    def of(cls, counts: Array | None, weights: Array | None, backend: Backend) -> "_ExactWeights":
        if weights is None:
            return cls(counts, [], object_array([1 << UNIT_BITS]))
        sign_and_exponent = Codes(backend.apply(np.right_shift, weights.view(np.int64), 52), 2**12, -(2**11))
        is_used = to_host(backend.tally_combinations([sign_and_exponent])) > 0
        power = backend.recode(sign_and_exponent, np.maximum(np.cumsum(is_used) - 1, 0))
        biased = np.flatnonzero(is_used) % 2**11  # This is 0 for the weight 0, whose unit does not matter.
        exponents = np.where(biased, biased - 1022, 0) - WEIGHT_BITS
        mantissas = backend.apply(np.multiply, weights, backend.look_up(np.ldexp(1.0, -exponents), power))
        factors = backend.convert(backend.apply(np.rint, mantissas, out=mantissas), np.int64)
        if counts is not None:
            backend.apply(np.multiply, factors, counts, out=factors)
        return cls(factors, [power], object_array([1 << (UNIT_BITS + bits) for bits in exponents.tolist()]))

    def sum_by(self, keys: list[Codes], backend: Backend) -> np.ndarray:
        """Return the summed weight of each combination of the keys' codes, with an axis for each key."""
        sums = to_host(backend.tally_combinations([*keys, *self.power], self.factors))
        return sums.reshape(*(key.size for key in keys), self.units.size).astype(object) @ self.units


def _worst_states(coding: Coding, flagged: Sequence[RowStates], backend: Backend) -> Codes | None:
    """Return each record's state for a feature, or None if none is flagged. A group takes its columns' greatest."""
    names = {coding.name, *(member.name for member in coding.members)}
    by_column = [states.on(backend) for column, states in flagged if column.name in names]
    return Codes(reduce(partial(backend.apply, np.maximum), by_column), len(ValueState)) if by_column else None


def _count_feature(
    size: int, feature: EncodedFeature, states: Codes | None, weights: _ExactWeights, backend: Backend
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `cells`, `as_fitted` and `states` of `DriftCounts` for a feature that has `size` fitted codes."""
    codes = feature.codes
    # Unseen values may be many, so those that count as the same fitted code, or as none, are counted together.
    counted_as, merged = np.unique(feature.fitted_codes[size:], return_inverse=True)
    if merged.size > counted_as.size:
        codes = backend.recode(codes, np.append(np.arange(size), size + merged))
    elif merged.size:
        counted_as = feature.fitted_codes[size:]
    by_state = np.zeros(len(ValueState), object)
    by_code = np.zeros((2, size + counted_as.size), object)  # within the fitted range, and beyond it
    if states is None:
        by_code[0, : codes.size] = weights.sum_by([codes], backend)
    else:
        is_beyond = backend.apply(np.equal, states.values, int(ValueState.BEYOND)).view(np.int8)
        by_code[:, : codes.size] = weights.sum_by([Codes(is_beyond, 2), codes], backend)
        by_state[ValueState.MISSING :] = weights.sum_by([states], backend)[ValueState.MISSING :]
    within, beyond = by_code
    cells = object_array([*within[:size], sum(within[size:]), sum(beyond)])
    as_fitted = np.zeros(size + 1, object)
    np.add.at(as_fitted, np.append(np.arange(size), counted_as), within + beyond)  # −1 is the last.
    return cells, as_fitted, by_state


def count_for_drift(
    codebook: Sequence[Coding], features: Iterable[EncodedFeature], records: DriftRecords, backend: Backend
) -> DriftCounts:
    """Return the counts of some new records, of which there must be at least one. Only those leave the back end."""
    weights = _ExactWeights.of(records.counts, records.weights, backend)
    by_feature = [
        _count_feature(coding.labels.size, feature, _worst_states(coding, records.flagged, backend), weights, backend)
        for coding, feature in zip(codebook, features, strict=True)
    ]
    cells, as_fitted, states = map(list, zip(*by_feature, strict=True))
    rows = records.size if records.counts is None else int(records.counts.sum())
    squared_weight_sum = rows << UNIT_BITS
    if records.weights is not None:
        squares = backend.apply(np.multiply, records.weights, records.weights)
        squared_weight_sum = int(_ExactWeights.of(records.counts, squares, backend).sum_by([], backend))
    absent = frozenset(
        coding.name
        for coding in codebook
        if all(part.name not in records.present for part in (coding, *coding.members))
    )
    return DriftCounts(rows, records.weights is not None, squared_weight_sum, cells, as_fitted, states, absent)


def count_explained(explained: ExplainedRows, backend: Backend) -> DriftCounts | None:
    """Return the counts of explained rows from their codes, or None if they are not new or there are none."""
    input_rows = explained.input_rows
    if input_rows is None or not explained.rows.records:
        return None
    by_feature = zip(explained.patterns.codes_on(backend), explained.labels, input_rows.fitted_codes, strict=False)
    features = (
        EncodedFeature(Codes(explained.by_row(codes, backend), labels.size), labels, fitted_codes)
        for codes, labels, fitted_codes in by_feature
    )
    kept = explained.rows.kept
    counts, weights = (array and array.on(backend) for array in (kept.counts, kept.weights))
    records = DriftRecords(explained.rows.records, counts, weights, input_rows.states, input_rows.features)
    return count_for_drift(explained.codebook, features, records, backend)
