"""The passes that add each binned column's range and common numbers to its baseline, for checking new rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..backends import NUMPY
from ..backends.arrays import Array, to_host
from ..encoding.bins import Edge, thresholds
from ..encoding.codebook import Coding
from ..encoding.feature_groups import CompositeCoding
from ..encoding.value_states import ColumnBaseline, allowing_for_rounding, estimate_range, min_common_rows
from ..tables.column_forms import NumberColumn
from ..tables.order_statistics import merge_distinct
from ..tables.source import CachingPass, PassPlan, Source, add_up, request_pass
from .scope import ColumnReader, KeptColumn, KeptRows, NumberReader, Scope, ScopeReader


def _count_magnitudes(kept: KeptColumn) -> tuple[np.ndarray, np.ndarray]:
    """Return the slots of `Backend.tally_magnitudes` that a partition fills, and the rows in each."""
    assert isinstance(kept.column, NumberColumn)
    rows = to_host(kept.backend.tally_magnitudes(kept.column.floats(kept.backend), kept.counts))
    return np.flatnonzero(rows), rows[rows > 0]


def _sorted_values(reader: ColumnReader, rows: KeptRows) -> tuple[Array, np.ndarray | None]:
    """Return a partition's numbers in ascending order, and None if each record is one row.

    If the records have counts, return the distinct numbers, and the number of rows before each and after the last.
    """

    def sort() -> tuple[Array, np.ndarray | None]:
        known = NumberReader(reader).read(rows.partition)
        if known is None:
            return np.zeros(0), np.zeros(1, np.int64)
        if known.counts is None:
            return known.backend.xp.sort(known.values), None
        values, counts = known.backend.count_distinct(known.values, known.counts)
        return values, np.append(0, np.cumsum(counts))

    return rows.partition.cached(reader.name, "in order", sort)


def _candidate_numbers(reader: ColumnReader, share: float, rows: KeptRows) -> list[float]:
    """Return a short list of numbers that includes every one that fills this share of the partition's rows."""
    values, rows_before = _sorted_values(reader, rows)
    min_rows = max(1, int(share * rows.rows))
    if rows_before is None:  # A run of `min_rows` equal values covers one of these positions.
        return np.unique(to_host(values[min_rows - 1 :: min_rows])).tolist()
    return np.unique(values[np.diff(rows_before) >= min_rows]).tolist()


def _rows_below(reader: ColumnReader, points: np.ndarray, rows: KeptRows) -> np.ndarray:
    """Return int [2, point]: the partition's rows below each point, and its rows up to and including each point."""
    values, rows_before = _sorted_values(reader, rows)
    backend = rows.backend if rows_before is None else NUMPY
    queries = backend.put(points.astype(values.dtype))
    positions = np.array([to_host(backend.xp.searchsorted(values, queries, side)) for side in ("left", "right")])
    return positions if rows_before is None else rows_before[positions]


def _with_common_numbers(
    baseline: ColumnBaseline, reader: ColumnReader, edges: Sequence[Edge]
) -> PassPlan[ColumnBaseline]:
    """Add the column's common numbers to its baseline, and whether its `edges` may allow for rounding.

    A number that fills a share of all rows fills that share of some partition's. So one pass collects such candidates,
    and a second counts them in all partitions.
    """
    rows_reader = ScopeReader(reader.scope, [reader.name])
    min_rows = min_common_rows(baseline.rows)
    by_partition = yield from request_pass(
        rows_reader, partial(_candidate_numbers, reader, min_rows / baseline.rows), add_up
    )
    candidates = sorted(set(by_partition))
    points = np.concatenate(
        [thresholds(edges, np.float64), thresholds(allowing_for_rounding(edges), np.float64), candidates]
    )
    below, up_to = yield from request_pass(rows_reader, partial(_rows_below, reader, points), add_up)
    below_edges, below_moved_edges, _ = np.split(below, [len(edges), 2 * len(edges)])
    counts = (up_to - below)[2 * len(edges) :].tolist()
    common = [(value + 0.0, rows) for value, rows in zip(candidates, counts, strict=True) if rows >= min_rows]
    return baseline._replace(common=common, allows_rounding=bool((below_edges == below_moved_edges).all()))


def _with_range(coding: Coding, scope: Scope) -> PassPlan[Coding]:
    """Add a binned column's range to its baseline and, if it holds numbers, the common ones. Leave others alone."""
    if coding.edges is None or coding.unit is None or coding.baseline is None:
        return coding
    reader = ColumnReader.of_amounts(scope, coding)
    magnitudes, rows = yield from request_pass(reader, _count_magnitudes, merge_distinct)
    baseline = coding.baseline._replace(value_range=estimate_range(magnitudes, rows, coding.unit, coding.baseline.rows))
    if coding.unit == "number":
        baseline = yield from _with_common_numbers(baseline, reader, [] if coding.is_float32 else coding.edges)
    yield CachingPass(scope, lambda kept: kept.partition.evict(coding.name), add_up)
    return replace(coding, baseline=baseline)


def with_value_ranges(source: Source, codebook: list[Coding], scope: Scope) -> list[Coding]:
    """Return the codebook with the range and the common numbers of each binned column added to its baseline."""
    members = iter(source.answer_all([_with_range(part, scope) for coding in codebook for part in coding.members]))
    updated: list[Coding] = []
    for coding in codebook:
        if isinstance(coding, CompositeCoding):
            updated.append(replace(coding, parts=[next(members) for _ in coding.parts]))
        else:
            updated.append(next(members))
    return updated
