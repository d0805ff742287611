"""XAIoGraphs' matrix of absolute Pearson correlations, in which a label counts as its rank in sorted order.

Each value is scaled to between −1 and 1, and split into two small integers, or *limbs*. Their products add up exactly
in floats, so without counts or weights the partitions cannot change a bit.
"""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...backends.arrays import to_host
from ...profiling.column_profile import LabelProfile, profile_column
from ...profiling.scope import ColumnReader, KeptColumn, KeptRows, Scope, ScopeReader
from ...profiling.value_counts import count_distinct_values
from ...results.explained import names_index
from ...tables.column_forms import CodedColumn, NumberColumn
from ...tables.source import PassPlan, Source, add_up, request_pass
from ...text.labels import natural_key
from ..typed_table import typed_table

HIGH_CORRELATION = 0.9
LIMB_BASE = 2**20
RECORDS_PER_BLOCK = 4096  # With so few, a sum of products of limbs stays below 2^53.
_PAIR_DTYPES = {"feature_1": object, "feature_2": object, "correlation_value": float, "is_correlation_sensible": bool}


class _UnitScale(NamedTuple):
    """The map from one column's values to numbers between −1 and 1."""

    reader: ColumnReader
    ranks: dict[Hashable, int] | None  # for a column of labels: each one's rank in sorted order
    centre: float
    divisor: float  # a power of two

    @classmethod
    def of(cls, reader: ColumnReader, ranks: dict[Hashable, int] | None, low: float, high: float) -> "_UnitScale":
        return cls(reader, ranks, low / 2 + high / 2, math.ldexp(1, math.frexp(high / 2 - low / 2)[1]))

    def scaled_values(self, rows: KeptRows) -> np.ndarray:
        kept = self.reader.read(rows.partition)
        assert kept is not None
        column = kept.column
        if isinstance(column, CodedColumn):
            distinct = column.value_counts(kept.backend)
            ranks = np.array([(self.ranks or {})[value] for value in distinct.values()], np.float64)
            column = column.as_numbers(distinct.positions, ranks, "number", kept.backend)
        return (to_host(column.values).astype(np.float64) - self.centre) / self.divisor


def _finite_extremes(kept: KeptColumn) -> list[float]:
    """Return a partition's least and greatest finite number, or an empty list if it has none."""
    values = to_host(kept.column.values) if isinstance(kept.column, NumberColumn) else np.zeros(0)
    finite = values[np.isfinite(values)]
    return [float(finite.min()), float(finite.max())] if finite.size else []


def _find_scale(name: Hashable, scope: Scope) -> PassPlan[_UnitScale]:
    reader, profile = yield from profile_column(ColumnReader(scope, name))
    if isinstance(profile, LabelProfile):
        value_counts = yield from count_distinct_values(reader, min_listed_rows=1)
        ranks = {value: rank for rank, value in enumerate(sorted(value_counts.listed, key=natural_key))}
        return _UnitScale.of(reader, ranks, 0, len(ranks))
    extremes = (yield from request_pass(reader, _finite_extremes, add_up)) or [0.0]
    return _UnitScale.of(reader, None, min(extremes), max(extremes))


def _limbs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whole numbers high and low, such that a value is about (high + low / LIMB_BASE) / LIMB_BASE."""
    high = np.rint(values * LIMB_BASE)
    return high, np.rint((values * LIMB_BASE - high) * LIMB_BASE)


def _sum_products(scales: Sequence[_UnitScale], rows: KeptRows) -> np.ndarray:
    """Return a partition's sums of products as Python numbers, which cannot overflow, in [3 × column, 5 × column].

    Each column has five parts: whether its value is known, the value's two limbs, and its square's two limbs. The
    first three parts of every column are multiplied by all five of every column.
    """
    values = np.array([scale.scaled_values(rows) for scale in scales])
    factors = [to_host(factor) for factor in (rows.counts, rows.weights) if factor is not None]
    weights = np.prod(factors, axis=0) if factors else None
    total: np.ndarray | int = 0
    for start in range(0, rows.records, RECORDS_PER_BLOCK):
        block = slice(start, start + RECORDS_PER_BLOCK)
        is_known = np.isfinite(values[:, block])
        known = np.where(is_known, values[:, block], 0)
        parts = np.vstack([is_known, *_limbs(known), *_limbs(known**2)])
        if weights is None:
            products = (parts[: 3 * len(scales)] @ parts.T).astype(np.int64)
        else:
            products = (parts * weights[block])[: 3 * len(scales)] @ parts.T
        total = total + products.astype(object)
    return np.asarray(total)


def correlation_matrix(source: Source, names: Sequence[Hashable], scope: Scope) -> pd.DataFrame:
    """Return the columns' absolute correlations above the diagonal, and NaN elsewhere.

    Each pair uses the rows that have both values. It is NaN too if either column is constant on those.
    """
    scales = source.answer_all([_find_scale(name, scope) for name in names])
    width = len(names)
    products = source.answer(request_pass(ScopeReader(scope, list(names)), partial(_sum_products, scales), add_up))
    blocks = products.reshape(3, width, 5, width).transpose(0, 2, 1, 3)  # [part of i, part of j, i, j]
    times_value = blocks[:, 1] * LIMB_BASE + blocks[:, 2]  # [part of i, i, j]: times the value of j
    rows = blocks[0, 0]
    sums = times_value[0]  # [i, j]: the sum of j over the rows that have i too
    covariance = rows * (times_value[1] * LIMB_BASE + times_value[2]) - sums * sums.T
    variance = rows * (blocks[0, 3] * LIMB_BASE + blocks[0, 4]) * LIMB_BASE**2 - sums * sums
    rounding_error = rows * rows * LIMB_BASE**2 * 2
    variance = np.where(variance > rounding_error, variance, np.nan).astype(np.float64)
    correlations = np.minimum(np.abs(covariance.astype(np.float64)) / np.sqrt(variance) / np.sqrt(variance.T), 1)
    labels = names_index(names)
    return pd.DataFrame(np.where(np.tri(width, dtype=bool), np.nan, correlations), labels, labels)


def highest_pairs(matrix: pd.DataFrame, sensitive: Sequence[Hashable]) -> pd.DataFrame:
    """Return the highly correlated pairs of a matrix, ordered by their later column and then by their earlier one."""
    rows = []
    for later, earlier in np.argwhere(matrix.to_numpy().T > HIGH_CORRELATION).tolist():
        pair = matrix.columns[later], matrix.columns[earlier]
        is_sensitive = any(name in sensitive for name in pair)
        rows.append(dict(zip(_PAIR_DTYPES, [*pair, matrix.iat[earlier, later], is_sensitive], strict=True)))
    return typed_table(rows, _PAIR_DTYPES)
