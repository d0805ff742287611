"""The strength of each column as a proxy of a sensitive attribute: Goodman and Kruskal's τ.

Unlike a correlation, τ does not depend on how values are spelt or ordered. It is estimated from pairs of different
rows, so that rare values raise no false alarm.
"""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ...encoding.features import ColumnOptions, Feature, columns_of
from ...encoding.weights import Weighting
from ...profiling.decimal_marks import MarkFinder
from ...profiling.feature_coding import CodingContext, code_every_value, decide_column
from ...profiling.scope import KeptRows, ScopeReader
from ...tables.group_sums import group_sums, merge_sums
from ...tables.source import PassPlan, Source, request_pass
from ...text.identifiers import is_id_name
from ..typed_table import typed_table
from .audit import Audit

BIN_COUNT = 20  # for a column of amounts
MAX_VALUES = 20_000  # A column with no more distinct values is also tried value by value.
_DTYPES = {"attribute": object, "column": object, "strength": float}


def _count_partition(
    attributes: Sequence[Feature], columns: Sequence[Feature], weighting: Weighting | None, rows: KeptRows
) -> list[np.ndarray]:
    codes = [rows.codes_of(feature)._replace(size=feature.coding.labels.size) for feature in [*attributes, *columns]]
    pairs = itertools.product(codes[: len(attributes)], codes[len(attributes) :])
    backend = rows.backend
    if weighting is None:
        return [group_sums(pair, [None], rows.counts, backend).repeat(2, axis=0) for pair in pairs]
    # `sum_weights` would convert the weights again for each pair.
    addends = [backend.convert(part, np.int64) for part in weighting.integers_and_squares(rows.weights, backend)]
    if rows.counts is not None:
        addends = [backend.apply(np.multiply, part, rows.counts) for part in addends]
    return [group_sums(pair, addends, None, backend) for pair in pairs]


def contingency_tables(
    attributes: Sequence[Feature], columns: Sequence[Feature], audit: Audit
) -> PassPlan[list[np.ndarray]]:
    """Return a table for each attribute and, within it, each column, from one pass.

    A table is [2, attribute's code, column's code], and holds the weights and squared weights of `AuditCells`.
    """
    reader = ScopeReader(audit.context.scope, columns_of([*attributes, *columns]))
    return request_pass(reader, partial(_count_partition, attributes, columns, audit.weighting), merge_sums)


def _gini_impurity(weight_sum: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Return, for each value, the chance that two different rows with that value are in different groups.

    The arguments are the weights and squared weights [group, value]. A value with a single row gets NaN.
    """
    all_pairs = weight_sum.sum(axis=0) ** 2
    distinct_pairs = all_pairs - squares.sum(axis=0)
    unlike_pairs = all_pairs - (weight_sum**2).sum(axis=0)
    return unlike_pairs / np.where(distinct_pairs > 1e-6 * all_pairs, distinct_pairs, np.nan)


def goodman_kruskal_tau(weight_sum: np.ndarray, squares: np.ndarray) -> float:
    """Return the share of the groups' Gini impurity that knowing the value removes, or NaN if there is one group.

    The arguments are the weights and squared weights [group, value]. A value with a single row removes nothing.
    """
    (overall,) = _gini_impurity(weight_sum.sum(axis=1, keepdims=True), squares.sum(axis=1, keepdims=True))
    if not overall > 0:
        return np.nan
    by_value = np.nan_to_num(_gini_impurity(weight_sum, squares), nan=overall) * weight_sum.sum(axis=0)
    within = np.sort(by_value).sum() / weight_sum.sum()  # Sorted, so that the order of the values changes no bit.
    return float(np.clip(1 - within / overall, 0, 1))


def candidate_context(source: Source, audit: Audit) -> CodingContext:
    """Return the context in which the columns that the audit has not read are coded."""
    roles = audit.request.roles
    return replace(audit.context, learns=False, mark_finder=MarkFinder(source, roles.text_columns, roles.spelling))


def candidate_codings(name: Hashable, context: CodingContext) -> PassPlan[list[Feature]]:
    """Return up to two codings of a column: the default one and, if that merges values, one that keeps every value.

    Amounts tell most in bins, but postcodes and the like tell most value by value. A column whose name says that it
    holds ids or people's names gets only the default coding.
    """
    default = yield from decide_column(name, ColumnOptions(BIN_COUNT), context)
    codings = [default] if isinstance(default, Feature) else []
    keeps_every_value = codings and not codings[0].coding.merges_values
    if keeps_every_value or is_id_name(name):
        return codings
    finest = yield from code_every_value(name, context, MAX_VALUES)
    return [*codings, finest] if isinstance(finest, Feature) else codings


def find_proxies(source: Source, audit: Audit) -> pd.DataFrame:
    """Return the table of `Fairness.proxies`. A column's strength is that of its better coding."""
    attributes = [feature.name for feature in audit.attributes]
    context = candidate_context(source, audit)
    others = [name for name in audit.request.roles.features if name not in attributes]
    by_column = source.answer_all([candidate_codings(name, context) for name in others])
    columns = [*audit.attributes, *(feature for codings in by_column for feature in codings)]
    tables = iter(source.answer(contingency_tables(audit.attributes, columns, audit)))
    max_integer = audit.weighting.max_integer if audit.weighting else 1
    rows = []
    for attribute in attributes:
        strengths: dict[Hashable, float] = {}
        for column in columns:
            weight_sum, squares = next(tables).astype(np.float64)
            tau = goodman_kruskal_tau(weight_sum, squares * max_integer)
            strengths[column.name] = max(tau, strengths.get(column.name, 0))
        del strengths[attribute]
        strongest_first = sorted(strengths.items(), key=lambda pair: -pair[1])
        rows += [{"attribute": attribute, "column": name, "strength": strength} for name, strength in strongest_first]
    return typed_table(rows, _DTYPES)
