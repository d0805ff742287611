"""Where the explained columns' amounts lie, so that new rows can be checked against it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..backends import PLAIN
from ..backends.arrays import Array, to_host
from ..encoding.bins import Edge, thresholds
from ..encoding.codebook import Coding
from ..encoding.feature_groups import CompositeCoding
from ..encoding.value_states import ColumnBaseline, allowing_for_rounding, common_from, span_of
from ..tables.columns import NumberColumn
from ..tables.order_statistics import merge_distinct
from ..tables.source import CachingPass, PassPlan, Source, add_up, ask
from .scope import ColumnReader, KeptColumn, KeptRows, NumberReader, Scope, ScopeReader


def _count_magnitudes(seen: KeptColumn) -> tuple[np.ndarray, np.ndarray]:
    assert isinstance(seen.column, NumberColumn)
    rows = to_host(seen.backend.tally_magnitudes(seen.column.floats(seen.backend), seen.counts))
    return np.flatnonzero(rows), rows[rows > 0]


def _in_order(view: ColumnReader, rows: KeptRows) -> tuple[Array, np.ndarray | None]:
    """Return a partition's numbers in ascending order and, if its lines have counts, the rows before each."""

    def sort() -> tuple[Array, np.ndarray | None]:
        known = NumberReader(view).read(rows.partition)
        if known is None:
            return np.zeros(0), np.zeros(1, np.int64)
        if known.counts is None:
            return known.backend.xp.sort(known.values), None
        values, counts = known.backend.count_distinct(known.values, known.counts)
        return values, np.append(0, np.cumsum(counts))

    return rows.partition.hold(view.name, "in order", sort)


def _nominate(view: ColumnReader, share: float, rows: KeptRows) -> list[float]:
    """Return some numbers, among them all that fill this share of the partition's rows."""
    values, before = _in_order(view, rows)
    least = max(1, int(share * rows.rows))
    picked = values[np.diff(before) >= least] if before is not None else to_host(values[least - 1 :: least])
    return np.unique(picked).tolist()


def _rows_below(view: ColumnReader, points: np.ndarray, rows: KeptRows) -> np.ndarray:
    """Return the rows below each point, and then those up to it."""
    values, before = _in_order(view, rows)
    backend = rows.backend if before is None else PLAIN
    wanted = backend.put(points.astype(values.dtype))
    positions = np.array([to_host(backend.xp.searchsorted(values, wanted, side)) for side in ("left", "right")])
    return positions if before is None else before[positions]


def _with_common(usual: ColumnBaseline, view: ColumnReader, edges: Sequence[Edge]) -> PassPlan[ColumnBaseline]:
    """A number that fills a share of all rows fills that share of some partition's."""
    reader = ScopeReader(view.scope, [view.name])
    least = common_from(usual.rows)
    nominees = sorted(set((yield from ask(reader, partial(_nominate, view, least / usual.rows), add_up))))
    bounds = [thresholds(some, np.float64) for some in (edges, allowing_for_rounding(edges))]
    below, up_to = yield from ask(reader, partial(_rows_below, view, np.concatenate([*bounds, nominees])), add_up)
    at_edges, beside_edges, _ = np.split(below, [len(edges), 2 * len(edges)])
    counts = (up_to - below)[2 * len(edges) :].tolist()
    common = [(value + 0.0, rows) for value, rows in zip(nominees, counts, strict=True) if rows >= least]
    return usual._replace(common=common, allows_rounding=bool((at_edges == beside_edges).all()))


def _with_span(coding: Coding, scope: Scope) -> PassPlan[Coding]:
    if coding.edges is None or coding.unit is None or coding.usual is None:
        return coding
    view = ColumnReader.of_amounts(scope, coding)
    magnitudes, rows = yield from ask(view, _count_magnitudes, merge_distinct)
    usual = coding.usual._replace(span=span_of(magnitudes, rows, coding.unit, coding.usual.rows))
    if coding.unit == "number":
        usual = yield from _with_common(usual, view, [] if coding.single else coding.edges)
    yield CachingPass(scope, lambda kept: kept.partition.forget(coding.name), add_up)
    return replace(coding, usual=usual)


def with_spans(source: Source, codebook: list[Coding], scope: Scope) -> list[Coding]:
    """The same codings, with the span and the common numbers of each binned column."""
    found = iter(source.answer_all([_with_span(part, scope) for coding in codebook for part in coding.members]))
    return [
        replace(coding, parts=[next(found) for _ in coding.parts])
        if isinstance(coding, CompositeCoding)
        else next(found)
        for coding in codebook
    ]
