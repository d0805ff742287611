"""The pass that counts the rows that take part, and finds the ranges of their targets and weights."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..encoding.target_form import TargetForm
from ..encoding.target_values import has_class
from ..encoding.weights import MAX_COUNTED_ROWS, WEIGHT_BITS, Weighting
from ..tables.order_statistics import merge_samples
from ..tables.partition import Partition
from ..tables.source import PassPlan, request_pass
from ..tables.table import EMPTY_TABLE_MESSAGE, MAX_ROWS
from .scope import KeptRows, Scope
from .target_type import no_target_error

WEIGHT_EXPONENTS = range(-400, 400)  # binary exponents, which cover every allowed weight
SUM_TOLERANCE = 0.011  # by which probabilities that were saved with two decimals may miss a sum of 1


@dataclass(frozen=True)
class MinMax:
    """The least and the greatest of some values."""

    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of(cls, values: Array) -> "MinMax":
        return cls(float(values.min()), float(values.max()))

    def __or__(self, other: "MinMax") -> "MinMax":
        return MinMax(min(self.low, other.low), max(self.high, other.high))

    @property
    def varies(self) -> bool:
        return self.low < self.high


@dataclass(frozen=True)
class RowCounts:
    """The size of the table at each step, from all its records down to the rows that take part."""

    table_records: int  # without totals and repeated headers
    counted_rows: int  # the rows that those records stand for
    weighted_rows: int  # the counted rows with a weight above 0
    rows: int  # the weighted rows with a target: those that take part
    records: int  # the records that take part
    classless_rows: int  # the rows that take part although every class's column is 0


@dataclass(frozen=True)
class TargetExtent:
    """The ranges and distributions of some rows' targets and weights."""

    is_binary: bool  # whether every target is 0 or 1
    targets: list[MinMax]  # for each column of the target
    samples: list[np.ndarray]  # some values of each column of the target
    rows_by_winner: np.ndarray  # [class]
    class_sums: MinMax  # of each row's sum over the classes; empty for a column of labels or an amount
    weights: MinMax
    weight_exponents: np.ndarray  # rows by the binary exponent of their weight


@dataclass(frozen=True)
class TargetTotals:
    """The summary of one partition in this pass, or of the whole table."""

    counts: RowCounts
    extent: TargetExtent | None  # None if no row takes part


@dataclass(frozen=True)
class _EveryRecordReader:
    """A reader of a scope that does not skip a partition with no kept records, since the others are counted too."""

    scope: Scope

    @property
    def columns(self) -> list[Hashable]:
        return self.scope.columns

    def read(self, partition: Partition) -> KeptRows | None:
        return self.scope.rows(partition) if partition.table.rows else None


def _count_exponents(weights: Array, counts: Array | None, backend: Backend) -> np.ndarray:
    """Return the rows for each of `WEIGHT_EXPONENTS`, which are those of `math.frexp`: a float's own, less 1022."""
    stored = backend.apply(np.right_shift, weights.view(np.int64), 52)
    return to_host(
        backend.tally_combinations([Codes(stored, len(WEIGHT_EXPONENTS), WEIGHT_EXPONENTS.start + 1022)], counts)
    )


def _extent(rows: KeptRows) -> TargetExtent:
    backend = rows.backend
    columns = rows.targets.columns if rows.targets else []
    is_given_by_class = len(columns) > 1 and not (rows.scope.target and rows.scope.target.has_label_column)
    exponents = np.zeros(len(WEIGHT_EXPONENTS), np.int64)
    if rows.weights is not None:
        exponents = _count_exponents(rows.weights, rows.counts, backend)
    return TargetExtent(
        is_binary=bool(columns) and columns[0].dtype == np.int8,
        targets=[MinMax.of(column) for column in columns],
        samples=[backend.sample(column).astype(np.float64) for column in columns],
        rows_by_winner=to_host(backend.tally(rows.targets.winner, rows.counts)) if rows.targets else np.zeros(0),
        class_sums=MinMax.of(reduce(partial(backend.apply, np.add), columns)) if is_given_by_class else MinMax(),
        weights=MinMax() if rows.weights is None else MinMax.of(rows.weights),
        weight_exponents=exponents,
    )


def _classless_rows(rows: KeptRows) -> int:
    if not (rows.records and rows.targets and rows.scope.target and rows.scope.target.keeps_classless):
        return 0
    has_one = has_class(rows.targets.columns, rows.backend)
    return int(rows.backend.tally(Codes(has_one.view(np.int8), 2), rows.counts)[0])


def _summarise(rows: KeptRows) -> TargetTotals:
    table = rows.partition.table
    table_records = table.rows - table.skipped.size
    counts = RowCounts(
        table_records, rows.counted_rows, rows.weighted_rows, rows.rows, rows.records, _classless_rows(rows)
    )
    return TargetTotals(counts, _extent(rows) if rows.records else None)


def _merge_extents(first: TargetExtent, second: TargetExtent) -> TargetExtent:
    return TargetExtent(
        is_binary=first.is_binary and second.is_binary,
        targets=[left | right for left, right in zip(first.targets, second.targets, strict=True)],
        samples=[merge_samples(pair) for pair in zip(first.samples, second.samples, strict=True)],
        rows_by_winner=first.rows_by_winner + second.rows_by_winner,
        class_sums=first.class_sums | second.class_sums,
        weights=first.weights | second.weights,
        weight_exponents=first.weight_exponents + second.weight_exponents,
    )


def _merge(parts: list[TargetTotals]) -> TargetTotals:
    extents = [part.extent for part in parts if part.extent]
    extent = reduce(_merge_extents, extents) if extents else None
    by_field = zip(*(vars(part.counts).values() for part in parts), strict=True)
    return TargetTotals(RowCounts(*map(sum, by_field)), extent)


def _check_counts(counts: RowCounts, scope: Scope) -> None:
    if not counts.counted_rows:
        raise ValueError(f"Count column {scope.count_name!r} is 0 in every record. Check that it is the right column.")
    if not counts.weighted_rows:
        raise ValueError(f"Weight column {scope.weight_name!r} is 0 in every row. Check that it is the right column.")
    if scope.target and not counts.rows:
        raise no_target_error(scope.target.columns)
    limit = MAX_ROWS if scope.count_name is None else MAX_COUNTED_ROWS
    if counts.rows > limit:
        raise ValueError(f"The table has {counts.rows:,} rows, and the limit is {limit:,}. Fit on a sample.")


def count_rows(scope: Scope) -> PassPlan[tuple[RowCounts, TargetExtent]]:
    """Return the counts of the scope's rows, and the extent of their targets and weights.

    Raises ValueError if no row takes part, or too many do.
    """
    totals = yield from request_pass(_EveryRecordReader(scope), _summarise, _merge)
    if totals is None:
        raise ValueError(EMPTY_TABLE_MESSAGE)
    _check_counts(totals.counts, scope)
    assert totals.extent is not None
    return totals.counts, totals.extent


def complete_form(draft: TargetForm, counts: RowCounts, extent: TargetExtent) -> TargetForm:
    """Return the target's final form, now that its columns' ranges and their sums in each row are known."""
    if draft.kind != "probability":
        return draft
    if not any(extremes.varies for extremes in extent.targets):
        winner = draft.names[int(extent.rows_by_winner.argmax())]
        raise ValueError(f"Every row has the class {winner!r}, so there is nothing to explain.")
    distance_from_one = max(1 - extent.class_sums.low, extent.class_sums.high - 1)
    return replace(
        draft,
        kind="classes" if extent.is_binary and len(draft.columns) > 1 else "probability",
        mirrored=len(draft.names) == 2 and distance_from_one <= 2.0**-50,
        adds_up=distance_from_one <= SUM_TOLERANCE,
        keeps_classless=counts.classless_rows > 0,
    )


def choose_weighting(extent: TargetExtent) -> Weighting | None:
    """Return the scaling that turns the weights into integers, or None if all rows weigh the same.

    The scale is a power of two that keeps the sum of all integer weights within WEIGHT_BITS bits, before rounding.
    """
    if not extent.weights.varies:
        return None
    bound = math.fsum(
        math.ldexp(rows, power) for power, rows in zip(WEIGHT_EXPONENTS, extent.weight_exponents, strict=True)
    )
    return Weighting(scale=math.ldexp(1, WEIGHT_BITS - math.frexp(bound)[1]), max_weight=extent.weights.high)
