"""The rows that take part, in all: how many they are, the ranges of their targets, and their weights."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from ..backends.arrays import Array, Codes, to_host
from ..encoding.target_form import TargetForm
from ..encoding.target_values import has_class
from ..encoding.weights import MAX_COUNTED_ROWS, WEIGHT_BITS, Weighting
from ..tables.order_statistics import merge_samples
from ..tables.partition import Partition
from ..tables.source import PassPlan, ask
from ..tables.table import EMPTY, MAX_ROWS
from .scope import KeptRows, Scope
from .target_type import no_target_error

EXPONENTS = range(-400, 400)  # of the weights, as powers of two
ROUNDING = 0.011  # by which probabilities that were saved with two decimals may miss a sum of 1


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
    """From all lines of the table down to the rows that take part."""

    table_records: int
    counted_rows: int
    weighted_rows: int  # with a weight above 0
    rows: int  # with a target too
    records: int  # that stand for those
    classless_rows: int  # among those


@dataclass(frozen=True)
class TargetExtent:
    """Of the targets and the weights of some rows."""

    binary: bool  # whether every target is 0 or 1
    targets: list[MinMax]
    samples: list[np.ndarray]  # of each target
    winners: np.ndarray  # rows by class
    class_sums: MinMax  # of each row's classes
    weights: MinMax
    weight_exponents: np.ndarray  # rows by the exponent of their weight


@dataclass(frozen=True)
class TargetTotals:
    """Of a partition, or of the table."""

    counts: RowCounts
    extent: TargetExtent | None  # None without rows


@dataclass(frozen=True)
class _EveryRecordReader:
    """Reads a scope's rows even if none is kept, since the others are counted too."""

    scope: Scope

    @property
    def columns(self) -> list[Hashable]:
        return self.scope.columns

    def read(self, partition: Partition) -> KeptRows | None:
        return self.scope.rows(partition) if partition.table.rows else None


def _extent(rows: KeptRows) -> TargetExtent:
    backend = rows.backend
    columns = rows.targets.columns if rows.targets else []
    is_given_by_class = len(columns) > 1 and not (rows.scope.target and rows.scope.target.labelled)
    exponents = np.zeros(len(EXPONENTS), np.int64)
    if rows.weights is not None:
        by_row = Codes(backend.xp.frexp(rows.weights)[1], len(EXPONENTS), EXPONENTS.start)
        exponents = to_host(backend.tally(backend.pack([by_row]), rows.counts))
    return TargetExtent(
        binary=bool(columns) and columns[0].dtype == np.int8,
        targets=[MinMax.of(column) for column in columns],
        samples=[backend.sample(column).astype(np.float64) for column in columns],
        winners=to_host(backend.tally(rows.targets.winner, rows.counts)) if rows.targets else np.zeros(0),
        class_sums=MinMax.of(sum(columns[1:], columns[0])) if is_given_by_class else MinMax(),
        weights=MinMax() if rows.weights is None else MinMax.of(rows.weights),
        weight_exponents=exponents,
    )


def _classless_rows(rows: KeptRows) -> int:
    if not (rows.records and rows.targets and rows.scope.target and rows.scope.target.keeps_classless):
        return 0
    return int(rows.backend.tally(Codes(has_class(rows.targets.columns).view(np.int8), 2), rows.counts)[0])


def _total(rows: KeptRows) -> TargetTotals:
    table = rows.partition.table
    table_records = table.rows - table.skipped.size
    counts = RowCounts(
        table_records, rows.counted_rows, rows.weighted_rows, rows.rows, rows.records, _classless_rows(rows)
    )
    return TargetTotals(counts, _extent(rows) if rows.records else None)


def _merge_extents(one: TargetExtent, other: TargetExtent) -> TargetExtent:
    return TargetExtent(
        binary=one.binary and other.binary,
        targets=[mine | theirs for mine, theirs in zip(one.targets, other.targets, strict=True)],
        samples=[merge_samples(pair) for pair in zip(one.samples, other.samples, strict=True)],
        winners=one.winners + other.winners,
        class_sums=one.class_sums | other.class_sums,
        weights=one.weights | other.weights,
        weight_exponents=one.weight_exponents + other.weight_exponents,
    )


def _merge(parts: list[TargetTotals]) -> TargetTotals:
    extent = None
    for part in parts:
        extent = _merge_extents(extent, part.extent) if extent and part.extent else extent or part.extent
    by_field = zip(*(vars(part.counts).values() for part in parts), strict=True)
    return TargetTotals(RowCounts(*map(sum, by_field)), extent)


def _check(counts: RowCounts, scope: Scope) -> None:
    if not counts.counted_rows:
        raise ValueError(f"Count column {scope.count_name!r} is 0 in every line. Check that it is the right column.")
    if not counts.weighted_rows:
        raise ValueError(f"Weight column {scope.weight_name!r} is 0 in every row. Check that it is the right column.")
    if scope.target and not counts.rows:
        raise no_target_error(scope.target.columns)
    limit = MAX_ROWS if scope.count_name is None else MAX_COUNTED_ROWS
    if counts.rows > limit:
        raise ValueError(f"The table has {counts.rows:,} rows, and the limit is {limit:,}. Fit on a sample.")


def count_rows(scope: Scope) -> PassPlan[tuple[RowCounts, TargetExtent]]:
    """Raises ValueError if there is nothing to fit, or too much."""
    totals = yield from ask(_EveryRecordReader(scope), _total, _merge)
    if totals is None:
        raise ValueError(EMPTY)
    _check(totals.counts, scope)
    assert totals.extent is not None
    return totals.counts, totals.extent


def completed(draft: TargetForm, counts: RowCounts, extent: TargetExtent) -> TargetForm:
    """The form of a target, once all its rows have been seen."""
    if draft.kind != "probability":
        return draft
    if not any(span.varies for span in extent.targets):
        winner = draft.names[int(extent.winners.argmax())]
        raise ValueError(f"Every row has the class {winner!r}, so there is nothing to explain.")
    off_one = max(1 - extent.class_sums.low, extent.class_sums.high - 1)
    return replace(
        draft,
        kind="classes" if extent.binary and len(draft.columns) > 1 else "probability",
        mirrored=len(draft.names) == 2 and off_one <= 2.0**-50,
        adds_up=off_one <= ROUNDING,
        keeps_classless=counts.classless_rows > 0,
    )


def weighting(extent: TargetExtent) -> Weighting | None:
    """None if all rows weigh the same."""
    if not extent.weights.varies:
        return None
    bound = math.fsum(math.ldexp(rows, power) for power, rows in zip(EXPONENTS, extent.weight_exponents, strict=True))
    return Weighting(scale=math.ldexp(1, WEIGHT_BITS - math.frexp(bound)[1]), heaviest=extent.weights.high)
