"""The passes that add each binned column's range and common numbers to its baseline, for checking new rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import NUMPY
from ..backends.arrays import to_host
from ..encoding.bins import Edge, thresholds
from ..encoding.codebook import Coding
from ..encoding.feature_groups import CompositeCoding
from ..encoding.value_states import ColumnBaseline, allowing_for_rounding, estimate_range, min_common_rows
from ..tables.order_statistics import KnownValues, merge_distinct
from ..tables.source import CachingPass, Pass, PassPlan, Source, add_up, request_pass
from .scope import ColumnReader, KeptRows, NumberReader, Scope, ScopeReader


class _Survey(NamedTuple):
    """What the first pass finds in a column, or in one partition of it."""

    magnitudes: tuple[np.ndarray, np.ndarray]  # the slots of `Backend.tally_magnitudes` that have rows, and those rows
    candidates: set[float]  # the numbers that are common in some partition


def _survey(reader: NumberReader, common_share: float | None, rows: KeptRows) -> _Survey:
    """Survey a partition. A number is common if it fills this share of the rows; None asks for no common numbers."""
    known = reader.read(rows.partition) or KnownValues(np.zeros(0), None, NUMPY)
    by_magnitude = to_host(known.backend.tally_magnitudes(known.values, known.counts))
    filled = np.flatnonzero(by_magnitude > 0)
    common = [] if common_share is None else known.common_values(max(1, int(common_share * rows.rows))).tolist()
    return _Survey((filled, by_magnitude[filled]), set(common))


def _merge_surveys(parts: list[_Survey]) -> _Survey:
    magnitudes, candidates = zip(*parts, strict=True)
    return _Survey(merge_distinct(list(magnitudes)), set().union(*candidates))


def _with_common_numbers(
    baseline: ColumnBaseline, reader: NumberReader, candidates: list[float], edges: Sequence[Edge], precision: type
) -> PassPlan[ColumnBaseline]:
    """Add the common ones among some numbers to a column's baseline, and whether its `edges` may allow for rounding."""
    numbers: np.ndarray = np.array(candidates, precision)
    with np.errstate(over="ignore"):
        next_numbers = np.where(numbers == np.inf, np.nan, np.nextafter(numbers, precision(np.inf)))
    exact, moved = thresholds(edges, np.float64), thresholds(allowing_for_rounding(edges), np.float64)
    is_moved = exact != moved
    starts = np.append(numbers, exact[is_moved])
    stops = np.append(next_numbers, moved[is_moved])
    points = np.append(starts, stops)
    below = (yield Pass(reader, partial(KnownValues.rows_below, points=points), add_up)) if points.size else None
    below_starts, below_stops = (np.zeros(points.size) if below is None else below).reshape(2, starts.size)
    counts, moved_rows = np.split(below_stops - below_starts, [numbers.size])
    min_rows = min_common_rows(baseline.rows)
    common = [
        (value + 0.0, count) for value, count in zip(candidates, counts.tolist(), strict=True) if count >= min_rows
    ]
    return baseline._replace(common=common, allows_rounding=not moved_rows.any())


def _with_range(coding: Coding, scope: Scope) -> PassPlan[Coding]:
    """Add a binned column's range to its baseline and, if it holds numbers, the common ones. Leave others alone.

    A number that fills a share of all rows fills that share of some partition's. So one pass collects such candidates,
    and a second counts them in all partitions.
    """
    baseline = coding.baseline
    if coding.edges is None or coding.unit is None or baseline is None:
        return coding
    reader = NumberReader(ColumnReader.of_amounts(scope, coding))
    common_share = min_common_rows(baseline.rows) / baseline.rows if coding.unit == "number" else None
    survey = partial(_survey, reader, common_share)
    magnitudes, candidates = yield from request_pass(ScopeReader(scope, [coding.name]), survey, _merge_surveys)
    baseline = baseline._replace(value_range=estimate_range(*magnitudes, coding.unit, baseline.rows))
    if coding.unit == "number":
        edges, precision = ([], np.float32) if coding.is_float32 else (coding.edges, np.float64)
        baseline = yield from _with_common_numbers(baseline, reader, sorted(candidates), edges, precision)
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
