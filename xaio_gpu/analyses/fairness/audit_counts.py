"""The one pass of an audit: the rows of each combination of attributes, truth and prediction."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends.arrays import Codes, to_host
from ...encoding.features import Feature, columns_of
from ...encoding.weights import Weighting, weight_sums
from ...profiling.scope import Columns, KeptRows, Scope
from ...tables.group_sums import GroupSums, distinct_rows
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


def _count(features: Sequence[Feature], weighting: Weighting | None, rows: KeptRows) -> Cells:
    backend = rows.backend
    coded = [rows.coded(feature)._replace(size=feature.coding.labels.size) for feature in features]
    index, columns = distinct_rows(coded, backend)
    sums = weight_sums([index], weighting, rows.weights, rows.counts, backend)
    pairs = zip(coded, columns, strict=True)
    first_seen = [_in_order_of_appearance(codes, np.unique(used.values).size) for codes, used in pairs]
    return Cells(columns, sums, first_seen)


def _merge(parts: list[Cells]) -> Cells:
    columns, sums = GroupSums.merge([GroupSums(part.columns, part.sums) for part in parts])
    orders = zip(*(part.first_seen for part in parts), strict=True)
    return Cells(columns, sums, [list(dict.fromkeys(code for codes in order for code in codes)) for order in orders])


def count_cells(features: Sequence[Feature], scope: Scope, weighting: Weighting | None) -> Inquiry[Cells]:
    """The sums are integers, so they do not depend on the partitions or the back end."""
    return ask(Columns(scope, columns_of(features)), partial(_count, features, weighting), _merge)
