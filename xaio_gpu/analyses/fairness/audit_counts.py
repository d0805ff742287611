"""The one pass of an audit: the rows of each combination of attributes, truth and prediction."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends.arrays import Codes, to_host
from ...encoding.features import Feature, columns_of
from ...encoding.weights import Weighting, sum_weights
from ...profiling.scope import KeptRows, Scope, ScopeReader
from ...tables.group_sums import GroupSums, distinct_rows
from ...tables.source import PassPlan, ask

FIRST_LOOK = 1024  # lines, among which most codes come first


class AuditCells(NamedTuple):
    """Distinct combinations of some columns' codes."""

    columns: list[Codes]
    sums: np.ndarray  # int64 [3, cell]: the rows, their integer weights, and those times their share of the heaviest
    first_seen: list[list[int]]  # per column, the codes that rows have, in the order in which they come


def _in_order_of_appearance(codes: Codes, wanted: int) -> list[int]:
    lines = FIRST_LOOK
    while True:
        values = to_host(codes.values[:lines]).astype(np.int64) - codes.offset
        found, firsts = np.unique(values, return_index=True)
        if found.size == wanted:
            return found[np.argsort(firsts)].tolist()
        lines *= 16


def _count(features: Sequence[Feature], weighting: Weighting | None, rows: KeptRows) -> AuditCells:
    backend = rows.backend
    coded = [rows.coded(feature)._replace(size=feature.coding.labels.size) for feature in features]
    index, columns = distinct_rows(coded, backend)
    sums = sum_weights([index], weighting, rows.weights, rows.counts, backend)
    pairs = zip(coded, columns, strict=True)
    first_seen = [_in_order_of_appearance(codes, np.unique(used.values).size) for codes, used in pairs]
    return AuditCells(columns, sums, first_seen)


def _merge(parts: list[AuditCells]) -> AuditCells:
    columns, sums = GroupSums.merge([GroupSums(part.columns, part.sums) for part in parts])
    orders = zip(*(part.first_seen for part in parts), strict=True)
    return AuditCells(
        columns, sums, [list(dict.fromkeys(code for codes in order for code in codes)) for order in orders]
    )


def count_audit_cells(features: Sequence[Feature], scope: Scope, weighting: Weighting | None) -> PassPlan[AuditCells]:
    """The sums are integers, so they do not depend on the partitions or the back end."""
    return ask(ScopeReader(scope, columns_of(features)), partial(_count, features, weighting), _merge)
