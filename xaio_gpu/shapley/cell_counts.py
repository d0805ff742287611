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
from .axis_layout import stack_codes
from .inputs import FineInput, read_inputs


def input_patterns(columns: Sequence[Codes], backend: Backend) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each record's pattern and each column's codes by pattern, in main memory.

    Equal records share a pattern only if the columns have few combinations of codes, since merging is then quick.
    """
    records = columns[0].values.size
    if math.prod(column.size for column in columns) > 4 * records:
        return _one_pattern_per_record(columns)
    patterns, distinct = distinct_rows(columns, backend)
    return to_host(patterns.values), [column.values for column in distinct]


def _one_pattern_per_record(columns: Sequence[Codes]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each record's pattern and each column's codes by pattern, in main memory, without merging any records."""

    def on_host(codes: Codes) -> np.ndarray:
        values = to_host(codes.values)
        return (values.astype(np.int64) - codes.offset).astype(code_type(codes.size)) if codes.offset else values

    return np.arange(columns[0].values.size, dtype=np.int32), list(map(on_host, columns))


@dataclass(frozen=True)
class TableRowReader(FittedRowReader):
    """A reader of a partition's fitted rows as the tables' inputs. Each partition numbers its own patterns."""

    inputs: Sequence[FineInput]

    def _patterns(self, rows: KeptRows) -> tuple[np.ndarray, np.ndarray | None]:
        backend = rows.backend

        def amounts_of(feature: int) -> Array:
            coding = self.features[feature].coding
            column = rows.column(coding.name)
            rows.partition.evict(coding.name)
            return coding.matcher.amounts(column, backend, coding.spelling)

        columns = [*map(rows.codes_of, self.features), *read_inputs(self.inputs, amounts_of, backend)]
        rows.forget_codes()
        if self.target.fixed_point.weighting:
            # A weighted value is rounded record by record, so that its sum does not depend on the partitions.
            patterns, codes = _one_pattern_per_record(columns)
        else:
            patterns, codes = input_patterns(columns, backend)
        return patterns, stack_codes(codes)


class CellCounts(NamedTuple):
    """Integer sums over some fitted rows, by cell of the tables and in all."""

    rows: np.ndarray  # [entry of the packed tables]
    weight_sum: np.ndarray  # [entry of the packed tables]: the rows' integer weights or, without weights, their number
    target_sum: np.ndarray  # [solved target]: the sum over all the rows, on the scale of `TargetSums.target_sum`
    all_rows: np.ndarray  # the number of rows, as a scalar


def count_cells(cells: PackedTables, fixed_point: FixedPoint, rows: CodedRows, backend: Backend) -> CellCounts:
    """Count one partition's rows in the cells of the tables."""
    assert rows.inputs is not None
    assert rows.targets is not None
    patterns = Codes(rows.pattern, rows.inputs.shape[1])
    sums = fixed_point.add_up([patterns], rows.targets, rows.counts, rows.weights, backend)
    cell_rows = backend.tally_entries(cells, rows.inputs, sums.rows)
    cell_weights = backend.tally_entries(cells, rows.inputs, sums.weight_sum) if fixed_point.weighting else cell_rows
    return CellCounts(cell_rows, cell_weights, sums.target_sum.sum(axis=1), sums.rows.sum())


def merge_counts(parts: list[CellCounts]) -> CellCounts:
    """Add up the counts of several partitions."""
    return CellCounts(*merge_sums(parts))
