"""The viewer's table of absolute Pearson correlations, in which text counts as its place in sorted order.

Each value becomes two small integers. Their products add up exactly in floats, so partitions change no bit.
"""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...backends.arrays import to_host
from ...profiling.column_profile import LabelProfile, survey
from ...profiling.scope import ColumnReader, KeptColumn, KeptRows, Scope, ScopeReader
from ...profiling.value_counts import count_distinct_values
from ...results.explained import names_index
from ...tables.columns import CodedColumn, NumberColumn
from ...tables.source import PassPlan, Source, add_up, ask
from ...text.labels import natural_key
from ..segments.segment_table import as_table

HIGH = 0.9
LIMB = 2**20
LINES_AT_A_TIME = 4096  # so that a sum of products stays below 2^53
_PAIR_TYPES = {"feature_1": object, "feature_2": object, "correlation_value": float, "is_correlation_sensible": bool}


class _UnitScale(NamedTuple):
    """How one column's values come to lie between −1 and 1."""

    view: ColumnReader
    positions: dict[Hashable, int] | None  # of labels
    centre: float
    reach: float

    @classmethod
    def of(cls, view: ColumnReader, positions: dict[Hashable, int] | None, low: float, high: float) -> "_UnitScale":
        return cls(view, positions, low / 2 + high / 2, math.ldexp(1, math.frexp(high / 2 - low / 2)[1]))

    def values(self, rows: KeptRows) -> np.ndarray:
        seen = self.view.read(rows.partition)
        assert seen is not None
        column = seen.column
        if isinstance(column, CodedColumn):
            levels = column.levels(seen.backend)
            positions = np.array([(self.positions or {})[value] for value in levels.values()], np.float64)
            column = column.as_numbers(levels.positions, positions, "number", seen.backend)
        return (to_host(column.values).astype(np.float64) - self.centre) / self.reach


def _finite_ends(seen: KeptColumn) -> list[float]:
    values = to_host(seen.column.values) if isinstance(seen.column, NumberColumn) else np.zeros(0)
    finite = values[np.isfinite(values)]
    return [float(finite.min()), float(finite.max())] if finite.size else []


def _scale_of(name: Hashable, scope: Scope) -> PassPlan[_UnitScale]:
    view, profile = yield from survey(ColumnReader(scope, name))
    if isinstance(profile, LabelProfile):
        value_counts = yield from count_distinct_values(view, common_from=1)
        positions = {value: position for position, value in enumerate(sorted(value_counts.listed, key=natural_key))}
        return _UnitScale.of(view, positions, 0, len(positions))
    ends = (yield from ask(view, _finite_ends, add_up)) or [0.0]
    return _UnitScale.of(view, None, min(ends), max(ends))


def _products(scales: Sequence[_UnitScale], rows: KeptRows) -> np.ndarray:
    """Python's numbers [3 × column, 5 × column]: of whether each is known, its two limbs, and its square's two."""
    values = np.array([scale.values(rows) for scale in scales])
    factors = [to_host(part) for part in (rows.counts, rows.weights) if part is not None]
    weight_sum = np.prod(factors, axis=0) if factors else None
    total: np.ndarray | int = 0
    for first in range(0, rows.records, LINES_AT_A_TIME):
        lines = slice(first, first + LINES_AT_A_TIME)
        is_known = np.isfinite(values[:, lines])
        known = np.where(is_known, values[:, lines], 0)
        limbs = np.vstack([is_known, *_limbs(known), *_limbs(known**2)])
        products = (limbs if weight_sum is None else limbs * weight_sum[lines])[: 3 * len(scales)] @ limbs.T
        total = total + (products.astype(np.int64) if weight_sum is None else products).astype(object)
    return np.asarray(total)


def _limbs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    high = np.rint(values * LIMB)
    return high, np.rint((values * LIMB - high) * LIMB)


def correlation_matrix(source: Source, names: Sequence[Hashable], scope: Scope) -> pd.DataFrame:
    """Above the diagonal. Each pair goes by the rows that have both."""
    scales = source.answer_all([_scale_of(name, scope) for name in names])
    width = len(names)
    products = source.answer(ask(ScopeReader(scope, list(names)), partial(_products, scales), add_up))
    blocks = products.reshape(3, width, 5, width).transpose(0, 2, 1, 3)
    with_values = blocks[:, 1] * LIMB + blocks[:, 2]
    rows = blocks[0, 0]
    sums = with_values[0]  # [i, j]: of j, over the rows that have i too
    covariance = rows * (with_values[1] * LIMB + with_values[2]) - sums * sums.T
    variance = rows * (blocks[0, 3] * LIMB + blocks[0, 4]) * LIMB**2 - sums * sums
    variance = np.where(variance > rows * rows * LIMB**2 * 2, variance, np.nan).astype(np.float64)
    correlations = np.minimum(np.abs(covariance.astype(np.float64)) / np.sqrt(variance) / np.sqrt(variance.T), 1)
    labels = names_index(names)
    return pd.DataFrame(np.where(np.tri(width, dtype=bool), np.nan, correlations), labels, labels)


def highest_pairs(matrix: pd.DataFrame, sensitive: Sequence[Hashable]) -> pd.DataFrame:
    """By the later column, and then the earlier."""
    lines = []
    for later, earlier in np.argwhere(matrix.to_numpy().T > HIGH).tolist():
        pair = matrix.columns[later], matrix.columns[earlier]
        is_sensitive = any(name in sensitive for name in pair)
        lines.append(dict(zip(_PAIR_TYPES, [*pair, matrix.iat[earlier, later], is_sensitive], strict=True)))
    return as_table(lines, _PAIR_TYPES)
