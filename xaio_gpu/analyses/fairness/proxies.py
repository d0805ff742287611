"""How well each other column predicts an attribute: Goodman and Kruskal's τ, which no spelling of values changes."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ...encoding.features import ColumnOptions, Feature, columns_of
from ...encoding.weights import Weighting, sum_weights
from ...profiling.feature_coding import CodingContext, decide_column
from ...profiling.scope import KeptRows, ScopeReader
from ...tables.group_sums import merge_sums
from ...tables.source import PassPlan, Source, ask
from ...text.identifiers import names_ids
from ..segments.segment_table import as_table
from .audit import Audit
from .audit_coding import each_value

BINS = 20  # of a column of amounts
MAX_VALUES = 20_000  # of a column, that are also taken one by one
_TYPES = {"attribute": object, "column": object, "strength": float}


def _cross(
    attributes: Sequence[Feature], columns: Sequence[Feature], weighting: Weighting | None, rows: KeptRows
) -> list[np.ndarray]:
    coded = [rows.coded(one)._replace(size=one.coding.labels.size) for one in [*attributes, *columns]]
    pairs = itertools.product(coded[: len(attributes)], coded[len(attributes) :])
    return [sum_weights(pair, weighting, rows.weights, rows.counts, rows.backend)[1:] for pair in pairs]


def cross(attributes: Sequence[Feature], columns: Sequence[Feature], audit: Audit) -> PassPlan[list[np.ndarray]]:
    """For each attribute and column: [weights and squared weights, group, value]."""
    reader = ScopeReader(audit.setting.scope, columns_of([*attributes, *columns]))
    return ask(reader, partial(_cross, attributes, columns, audit.weighting), merge_sums)


def _unlike(weight_sum: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """From [group, value]: the chance that two different rows of a value differ in group. NaN for a lone row."""
    total = weight_sum.sum(axis=0) ** 2
    pairs = total - squares.sum(axis=0)
    return (total - (weight_sum**2).sum(axis=0)) / np.where(pairs > 1e-6 * total, pairs, np.nan)


def strength(weight_sum: np.ndarray, squares: np.ndarray) -> float:
    """The share of that chance among all rows which knowing the value removes. A lone row's value tells nothing."""
    (overall,) = _unlike(weight_sum.sum(axis=1, keepdims=True), squares.sum(axis=1, keepdims=True))
    if not overall > 0:
        return np.nan
    left = (
        np.sort(np.nan_to_num(_unlike(weight_sum, squares), nan=overall) * weight_sum.sum(axis=0)).sum()
        / weight_sum.sum()
    )
    return float(np.clip(1 - left / overall, 0, 1))


def codings_of(name: Hashable, setting: CodingContext) -> PassPlan[list[Feature]]:
    """A column of names, postcodes or codes tells most value by value, and one of amounts by its bins."""
    decided = yield from decide_column(name, ColumnOptions(BINS), setting)
    found = [decided] if isinstance(decided, Feature) else []
    is_whole = found and not found[0].coding.blurs
    if is_whole or names_ids(name):
        return found
    finest = yield from each_value(name, setting, MAX_VALUES)
    return [*found, finest] if isinstance(finest, Feature) else found


def find_proxies(source: Source, audit: Audit) -> pd.DataFrame:
    """By attribute, the strongest first."""
    attributes = [feature.name for feature in audit.attributes]
    setting = replace(audit.setting, learns=False)
    others = [name for name in audit.request.roles.features if name not in attributes]
    coded = source.answer_all([codings_of(name, setting) for name in others])
    columns = [*audit.attributes, *(column for codings in coded for column in codings)]
    tables = iter(source.answer(cross(audit.attributes, columns, audit)))
    heaviest = audit.weighting.heaviest_integer if audit.weighting else 1
    lines = []
    for attribute in attributes:
        strengths: dict[Hashable, float] = {}
        for column in columns:
            weight_sum, squares = next(tables).astype(np.float64)
            strengths[column.name] = max(strength(weight_sum, squares * heaviest), strengths.get(column.name, 0))
        del strengths[attribute]
        strongest_first = sorted(strengths.items(), key=lambda pair: -pair[1])
        lines += [{"attribute": attribute, "column": name, "strength": size} for name, size in strongest_first]
    return as_table(lines, _TYPES)
