"""The passes of a `direct` or `smoothed` fit over all its rows: reading their inputs, and counting them by cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type, to_host
from ..counting.coded_rows import CodedRows, FittedRowReader
from ..encoding.fixed_point import FixedPoint
from ..kernels.packed_tables import PackedTables
from ..profiling.scope import KeptRows
from ..tables.group_sums import distinct_rows, merge_sums
from .axis_layout import stacked
from .inputs import FineInput, read_inputs


def merged_if_alike(columns: Sequence[Codes], backend: Backend) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each row's pattern and the patterns' codes, in main memory. Rows are merged only where that is quick."""
    rows = columns[0].values.size
    if math.prod(column.size for column in columns) > 4 * rows:
        return each_by_itself(columns)
    index, distinct = distinct_rows(columns, backend)
    return to_host(index.values), [column.values for column in distinct]


def each_by_itself(columns: Sequence[Codes]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the same, with a pattern for each row."""

    def fetched(codes: Codes) -> np.ndarray:
        values = to_host(codes.values)
        return (values.astype(np.int64) - codes.offset).astype(code_type(codes.size)) if codes.offset else values

    return np.arange(columns[0].values.size, dtype=np.int32), list(map(fetched, columns))


@dataclass(frozen=True)
class TableRowReader(FittedRowReader):
    """Reads a partition's fitted rows, with patterns of its own."""

    inputs: Sequence[FineInput]

    def _patterns(self, rows: KeptRows) -> tuple[np.ndarray, np.ndarray | None]:
        backend = rows.backend

        def amounts_of(feature: int) -> Array:
            coding = self.features[feature].coding
            column = rows.column(coding.name)
            rows.partition.forget(coding.name)
            return coding.matcher.amounts(column, backend, coding.spelling)

        columns = [*map(rows.coded, self.features), *read_inputs(self.inputs, amounts_of, backend)]
        rows.forget_codes()
        # A weighted value is rounded row by row, so that its sum does not depend on the partitions.
        pattern, codes = each_by_itself(columns) if self.outcome.fixed.weighting else merged_if_alike(columns, backend)
        return pattern, stacked(codes)


class CellCounts(NamedTuple):
    """Of all the fitted rows. A mass is the sum of their integer weights."""

    rows: np.ndarray  # [entry of the tables]
    weight_sum: np.ndarray
    totals: np.ndarray  # [solved target], as `Sums.total`
    all_rows: np.ndarray  # of no dimension


def count_cells(cells: PackedTables, fixed: FixedPoint, rows: CodedRows, backend: Backend) -> CellCounts:
    """Return those of some rows."""
    assert rows.inputs is not None
    assert rows.targets is not None
    index = Codes(rows.pattern, rows.inputs.shape[1])
    sums = fixed.add_up([index], rows.targets, rows.counts, rows.weights, backend)
    by_rows = backend.tally_entries(cells, rows.inputs, sums.rows)
    by_weight_sum = backend.tally_entries(cells, rows.inputs, sums.weight_sum) if fixed.weighting else by_rows
    return CellCounts(by_rows, by_weight_sum, sums.total.sum(axis=1), sums.rows.sum())


def merge_counts(parts: list[CellCounts]) -> CellCounts:
    """Return those of several partitions."""
    return CellCounts(*merge_sums(parts))
