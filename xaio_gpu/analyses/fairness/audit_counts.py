"""The pass that counts an audit's rows for each combination of attributes, prediction and truth."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends.arrays import Codes, to_host
from ...encoding.features import Feature, columns_of
from ...encoding.weights import Weighting, sum_weights
from ...profiling.scope import KeptRows, Scope, ScopeReader
from ...tables.group_sums import GroupSums, distinct_rows
from ...tables.source import PassPlan, request_pass
from .amounts import Amounts

WEIGHT_SUMS = 3  # that every cell has
FIRST_PREFIX = 1024  # Most codes appear within this many records, so the search for their order starts with these.


class AuditCells(NamedTuple):
    """The combinations of some columns' codes that occur, or *cells*, with some sums for each.

    The sums are the rows, their integer weights, and each integer weight times its share of the heaviest. The last
    stands for the squared weights. Without weights, all three are the rows. The sums of any `Amounts` follow.
    """

    columns: list[Codes]  # for each column: [cell]
    sums: np.ndarray  # int64 [sum, cell]
    first_seen: list[list[int]]  # for each column: the codes that occur, in the order of their first rows

    @property
    def rows(self) -> np.ndarray:
        """The number of rows in each cell."""
        return self.sums[0]


def _in_order_of_appearance(codes: Codes, distinct_count: int) -> list[int]:
    """Return a column's distinct codes in the order of their first records, reading only as far as is needed."""
    prefix = FIRST_PREFIX
    while True:
        values = to_host(codes.values[:prefix]).astype(np.int64) - codes.offset
        distinct, first_positions = np.unique(values, return_index=True)
        if distinct.size == distinct_count:
            return distinct[np.argsort(first_positions)].tolist()
        prefix *= 16


def _count_partition(
    features: Sequence[Feature], weighting: Weighting | None, amounts: Amounts | None, rows: KeptRows
) -> AuditCells:
    backend = rows.backend
    by_record = [rows.codes_of(feature)._replace(size=feature.coding.labels.size) for feature in features]
    cell, by_cell = distinct_rows(by_record, backend)
    sums = sum_weights([cell], weighting, rows.weights, rows.counts, backend)
    if amounts:
        sums = np.vstack([sums, amounts.sums_by_cell(cell, rows)])
    pairs = zip(by_record, by_cell, strict=True)
    first_seen = [_in_order_of_appearance(codes, np.unique(cell_codes.values).size) for codes, cell_codes in pairs]
    return AuditCells(by_cell, sums, first_seen)


def _merge_partitions(parts: list[AuditCells]) -> AuditCells:
    columns, sums = GroupSums.merge([GroupSums(part.columns, part.sums) for part in parts])
    by_column = zip(*(part.first_seen for part in parts), strict=True)
    first_seen = [list(dict.fromkeys(code for codes in by_part for code in codes)) for by_part in by_column]
    return AuditCells(columns, sums, first_seen)


def count_audit_cells(
    features: Sequence[Feature], scope: Scope, weighting: Weighting | None, amounts: Amounts | None
) -> PassPlan[AuditCells]:
    """Return the cells of some features. The sums are integers, so neither partitions nor back end can change them."""
    reader = ScopeReader(scope, columns_of(features))
    return request_pass(reader, partial(_count_partition, features, weighting, amounts), _merge_partitions)
