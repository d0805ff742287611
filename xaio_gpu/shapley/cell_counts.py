"""The passes of a `direct` or `smoothed` fit over all its rows: reading their inputs, and counting them by cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..counting.coded_rows import CodedRows, FittedRowReader
from ..counting.merged_records import merge_if_coarse
from ..encoding.features import Feature
from ..encoding.fixed_point import FixedPoint
from ..kernels.packed_tables import PackedTables
from ..profiling.scope import KeptRows
from ..tables.group_sums import merge_sums
from .inputs import FineInput, read_inputs


def merge_records(columns: Sequence[Codes], backend: Backend) -> tuple[Array | None, Array]:
    """Return each record's pattern, and codes[column, pattern]. Both stay on the back end.

    Equal records share a pattern only if the columns have few combinations of codes, since merging is then quick.
    Otherwise each record is its own pattern, and the first result is None.
    """
    records = columns[0].values.size
    if math.prod(column.size for column in columns) > 4 * records:
        return None, backend.stack_codes(columns)
    return _number_patterns(columns, backend)


def _number_patterns(columns: Sequence[Codes], backend: Backend) -> tuple[Array, Array]:
    patterns, examples = backend.factorize(backend.pack(columns))
    return patterns.values, backend.stack_codes([backend.take_codes(column, examples) for column in columns])


def input_codes(features: Sequence[Feature], inputs: Sequence[FineInput], rows: KeptRows) -> list[Codes]:
    """Return each record's code of every feature, and then of every fine input."""

    def amounts_of(feature: int) -> Array:
        coding = features[feature].coding
        column = rows.column(coding.name)
        rows.partition.evict(coding.name)
        return coding.matcher.amounts(column, rows.backend, coding.spelling)

    return [*map(rows.codes_of, features), *read_inputs(inputs, amounts_of, rows.backend)]


@dataclass(frozen=True)
class TableRowReader(FittedRowReader):
    """A reader of a partition's fitted rows as the tables' inputs. Each partition numbers its own patterns."""

    inputs: Sequence[FineInput]

    def _coded(self, rows: KeptRows) -> CodedRows:
        merged = None if self.inputs or self.further else merge_if_coarse(rows, self.features, self.target)
        if merged is None:
            return super()._coded(rows)
        assert rows.targets is not None
        backend, examples = rows.backend, merged.examples
        columns = [backend.take_codes(rows.codes_of(feature), examples) for feature in self.features]
        patterns, inputs = _number_patterns(columns, backend)
        rows.forget_codes()
        coded = self._with_patterns(rows, backend.take(patterns, merged.numbers.values), inputs)
        coded.condensed = CodedRows(
            pattern=patterns,
            ids=pd.RangeIndex(examples.size),
            targets=[backend.take(column, examples) for column in rows.targets.columns],
            winner=backend.take(rows.targets.winner.values, examples),
            counts=merged.counts,
            inputs=coded.kept.inputs,
        )
        return coded

    def _patterns(self, rows: KeptRows) -> tuple[Array | None, Array | None]:
        backend = rows.backend

        columns = input_codes(self.features, self.inputs, rows)
        rows.forget_codes()
        if self.target.fixed_point.weighting:
            # A weighted value is rounded record by record, so that its sum does not depend on the partitions.
            return None, backend.stack_codes(columns)
        return merge_records(columns, backend)


class CellCounts(NamedTuple):
    """Integer sums over some fitted rows, by cell of the tables and in all."""

    rows: np.ndarray  # [entry of the packed tables]
    weight_sum: np.ndarray  # [entry of the packed tables]: the rows' integer weights or, without weights, their number
    target_sum: np.ndarray  # [solved target]: the sum over all the rows, on the scale of `TargetSums.target_sum`
    all_rows: np.ndarray  # the number of rows, as a scalar


def pattern_multipliers(
    fixed_point: FixedPoint, rows: CodedRows, backend: Backend
) -> tuple[Array | None, Array | None]:
    """Return each pattern's number of rows, and the integer weight of each of those rows. None stands for all 1.

    Both are int64, on the back end. Records with weights never share a pattern.
    """
    kept = rows.kept
    counts = kept.counts and kept.counts.on(backend)
    weights = None
    if fixed_point.weighting and kept.weights:
        weights = backend.convert(fixed_point.weighting.integers(kept.weights.on(backend), backend), np.int64)
    if kept.pattern is None:
        return counts, weights
    assert kept.inputs is not None
    patterns = Codes(kept.pattern.on(backend), kept.inputs.shape[1])
    return backend.tally(patterns, counts), None if weights is None else backend.tally(patterns, weights)


def count_cells(cells: PackedTables, fixed_point: FixedPoint, rows: CodedRows, backend: Backend) -> CellCounts:
    """Count one partition's rows in the cells of the tables."""
    kept = rows.kept
    assert kept.inputs is not None
    assert kept.targets is not None
    assert kept.winner is not None
    inputs = kept.inputs.on(backend)
    counts, weights = pattern_multipliers(fixed_point, rows, backend)
    cell_rows = cell_weights = backend.tally_entries(cells, inputs, counts)
    if weights is not None:
        weight_sums = weights if counts is None else backend.apply(np.multiply, weights, counts)
        cell_weights = backend.tally_entries(cells, inputs, weight_sums)
    sums = fixed_point.add_up(
        [Codes(kept.winner.on(backend), len(kept.targets))],  # Only the totals are needed, so any key would do.
        [column.on(backend) for column in kept.targets[: fixed_point.form.solved_classes]],
        kept.counts and kept.counts.on(backend),
        kept.weights and kept.weights.on(backend),
        backend,
    )
    return CellCounts(cell_rows, cell_weights, sums.target_sum.sum(axis=1), sums.rows.sum())


def merge_counts(parts: list[CellCounts]) -> CellCounts:
    """Add up the counts of several partitions."""
    return CellCounts(*merge_sums(parts))
