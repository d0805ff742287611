"""The one pass of an audit: the rows of each combination of attributes, truth and prediction."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends import PLAIN
from ...backends.arrays import Array, Codes, to_host
from ...counting.patterns import distinct_rows
from ...encoding.features import Feature, columns_of
from ...encoding.weights import Weighting
from ...profiling.scope import Columns, KeptRows, Scope
from ...tables.source import Inquiry, ask

FIRST_LOOK = 1024  # lines, among which most codes come first


class Cells(NamedTuple):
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


def row_factors(rows: KeptRows, weighting: Weighting | None) -> list[Array | None]:
    """[line]: its rows' integer weight, and that times their share of the heaviest. Without weights, just its rows."""
    if weighting is None:
        return [rows.counts]
    factors = (rows.backend.convert(part, np.int64) for part in weighting.once_and_twice(rows.weights, rows.backend))
    return [part if rows.counts is None else part * rows.counts for part in factors]


def _count(features: Sequence[Feature], weighting: Weighting | None, rows: KeptRows) -> Cells:
    backend = rows.backend
    coded = [rows.coded(feature)._replace(size=feature.coding.labels.size) for feature in features]
    index, columns = distinct_rows(coded, backend)
    sums = [to_host(backend.tally(index, rows.counts))] * 3
    if weighting:
        sums[1:] = [to_host(backend.tally(index, factor)) for factor in row_factors(rows, weighting)]
    pairs = zip(coded, columns, strict=True)
    first_seen = [_in_order_of_appearance(codes, np.unique(used.values).size) for codes, used in pairs]
    return Cells(columns, np.array(sums), first_seen)


def _merge(parts: list[Cells]) -> Cells:
    by_column = zip(*(part.columns for part in parts), strict=True)
    joined = [Codes(np.concatenate([codes.values for codes in pieces]), pieces[0].size) for pieces in by_column]
    index, columns = distinct_rows(joined, PLAIN)
    sums = np.array([PLAIN.tally(index, line) for line in np.hstack([part.sums for part in parts])])
    orders = zip(*(part.first_seen for part in parts), strict=True)
    return Cells(columns, sums, [list(dict.fromkeys(code for codes in order for code in codes)) for order in orders])


def count_cells(features: Sequence[Feature], scope: Scope, weighting: Weighting | None) -> Inquiry[Cells]:
    """The sums are integers, so they do not depend on the partitions or the back end."""
    return ask(Columns(scope, columns_of(features)), partial(_count, features, weighting), _merge)
