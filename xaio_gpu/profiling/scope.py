"""The readers of a fit's passes: the rows that take part, and one column of them."""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..encoding.codebook import Coding, EncodedFeature
from ..encoding.feature_groups import CompositeCoding
from ..encoding.features import Feature
from ..encoding.target_form import TargetForm
from ..encoding.target_values import TargetValues, read_targets, target_numbers
from ..encoding.weights import read_counts, read_weights
from ..tables.columns import CodedColumn, DistinctValues, NumberColumn, Unit
from ..tables.order_statistics import KnownValues
from ..tables.partition import Partition
from ..tables.source import changed_error
from ..text import parsing
from ..text.spelling import Reading, Spelling


@dataclass(frozen=True, eq=False)
class Scope:
    """The lines of the table that take part: those with a count and a weight above 0, and a target if one is named."""

    count_name: Hashable | None = None
    weight_name: Hashable | None = None
    target: TargetForm | None = None
    reading: Reading = field(default_factory=Reading)  # of those columns
    within: Coding | None = None  # if only rows with one of its labels take part

    @property
    def columns(self) -> list[Hashable]:
        """Those that decide it."""
        names = [name for name in (self.count_name, self.weight_name) if name is not None]
        names += [self.within.name] if self.within else []
        return [*names, *(self.target.columns if self.target else ())]

    def rows(self, partition: Partition) -> "KeptRows":
        """Those of a partition that is not empty."""
        return partition.hold(self, "rows", lambda: KeptRows(self, partition))

    def read(self, partition: Partition) -> "KeptRows | None":
        """None if there are none."""
        rows = self.rows(partition) if partition.table.rows else None
        return rows if rows and rows.records else None


@dataclass(frozen=True)
class ScopeReader:
    """Reads the rows of a scope, for a pass that needs these other columns of theirs."""

    scope: Scope
    names: list[Hashable]

    @property
    def columns(self) -> list[Hashable]:
        return [*self.names, *self.scope.columns]

    def read(self, partition: Partition) -> "KeptRows | None":
        return self.scope.read(partition)


class KeptRows:
    """One partition's lines within a scope. Its arrays are the back end's, with an element for each such line.

    Attributes:
        kept: A mask of the partition's lines, or None for all.
        lines: How many are kept.
        rows: How many rows they stand for.
        counted_rows: The same, with those that have no weight or no target.
        weighted_rows: The same, with those that have no target.
    """

    def __init__(self, scope: Scope, partition: Partition) -> None:
        self.scope = scope
        self.partition: Partition = weakref.proxy(partition)  # It holds this, and a cycle would keep its memory.
        self.backend = backend = partition.backend
        self.kept: Array | None = None
        self.counts: Array | None = None
        self.weights: Array | None = None
        self.targets: TargetValues | None = None
        self.records = partition.table.rows

        if partition.table.skipped.size:
            self._keep(backend.put(partition.table.is_data))
        if scope.within:
            codes, _ = scope.within.apply(self._only(partition.column(scope.within.name)), backend)
            self._keep(backend.look_up(np.arange(codes.size) < scope.within.labels.size, codes))
        if scope.count_name is not None and self.records:
            column = self._only(partition.column(scope.count_name))
            self.counts = read_counts(scope.count_name, column, backend, scope.reading)
            self._keep(self.counts > 0)
        self.counted_rows = self._count_rows()
        if scope.weight_name is not None and self.records:
            column = self._only(partition.column(scope.weight_name))
            self.weights = read_weights(scope.weight_name, column, backend, scope.reading)
            self._keep(self.weights > 0)
        self.weighted_rows = self._count_rows()
        if scope.target and self.records:
            columns = [self._only(partition.column(name)) for name in scope.target.columns]
            self.targets = read_targets(columns, scope.target, backend, scope.reading)
            self._keep(self.targets.kept)
        self.rows = self._count_rows()

    def _count_rows(self) -> int:
        return self.records if self.counts is None or not self.records else int(self.counts.sum())

    def _keep(self, mask: Array | None) -> None:
        """Narrow the lines down, by a mask of those kept so far."""
        backend = self.backend
        if mask is None or backend.all(mask):
            return
        self.records = backend.count(mask)
        self.counts = None if self.counts is None else backend.compress(self.counts, mask)
        self.weights = None if self.weights is None else backend.compress(self.weights, mask)
        if self.kept is None:
            self.kept = mask
        else:
            self.kept = self.kept.copy()
            self.kept[backend.positions(self.kept)] = mask

    def _only(self, column: NumberColumn | CodedColumn) -> NumberColumn | CodedColumn:
        return column if self.kept is None else column.only(self.kept, self.backend)

    def column(self, name: Hashable) -> NumberColumn | CodedColumn:
        """One column's kept lines."""
        return self.partition.hold(name, self.scope, lambda: self._only(self.partition.column(name)))

    def coded(self, feature: Feature) -> Codes:
        """A feature's codes. Once they are known, nothing else of its column is held."""
        topic = (self.scope, "codes")
        coding = feature.coding
        key = (
            feature.name,
            bool(feature.members),
            coding.pooled,
            coding.edges is None,
            coding.spelling,
            *(coding.edges or ()),
        )
        if feature.used is None:
            return self.partition.hold(topic, key, lambda: self._code(feature))
        first = self.partition.find(topic, key)
        if first is None:
            return self._code(feature)
        new = np.maximum(np.cumsum(feature.used) - 1, 0)
        return self.backend.translate(first, new, in_use=np.flatnonzero(feature.used))

    def forget_codes(self) -> None:
        """Free every feature's codes."""
        self.partition.forget((self.scope, "codes"))

    def _as_applied(self, feature: Feature) -> EncodedFeature:
        labels = feature.coding.labels
        return EncodedFeature(self.coded(feature), labels, np.arange(labels.size))

    def _code(self, feature: Feature) -> Codes:
        coding = feature.coding
        if isinstance(coding, CompositeCoding):
            codes = coding.combine([self._as_applied(member) for member in feature.members], self.backend).codes
        else:
            codes, _ = coding.apply(self.column(coding.name), self.backend)
        size = coding.labels.size
        if codes.size > size and int(codes.values.max()) - codes.offset >= size:
            raise changed_error(f"Column {coding.name!r}")
        if feature.used is None:  # Codes that no row has would only slow the counting down.
            size = min(size, codes.size)
        self.partition.forget(coding.name)
        return codes._replace(size=size)


class KeptColumn(NamedTuple):
    """One column of a partition's kept lines."""

    column: NumberColumn | CodedColumn
    counts: Array | None
    rows: int
    backend: Backend


@dataclass(frozen=True)
class ColumnReader:
    """Reads one column of a scope: as it is, as labels, as a target's numbers, or as amounts written in text."""

    scope: Scope
    name: Hashable
    read_as: Unit | Literal["labels", "target"] | None = None
    spelling: Spelling = field(default_factory=Spelling)

    @classmethod
    def of_amounts(cls, scope: Scope, coding: Coding) -> "ColumnReader":
        """Reads a fitted column's amounts."""
        return cls(scope, coding.name, coding.unit, replace(coding.spelling, zone=coding.zone))

    @property
    def columns(self) -> list[Hashable]:
        return [self.name, *self.scope.columns]

    def read(self, partition: Partition) -> KeptColumn | None:
        rows = self.scope.read(partition)
        if rows is None:
            return None
        column = partition.hold(self.name, self, lambda: self._convert(rows.column(self.name), rows.backend))
        return KeptColumn(column, rows.counts, rows.rows, rows.backend)

    def _convert(self, column: NumberColumn | CodedColumn, backend: Backend) -> NumberColumn | CodedColumn:
        if self.read_as == "target":
            return NumberColumn(target_numbers(self.name, column, backend, self.spelling))
        if isinstance(column, NumberColumn):
            column = column.without(parsing.missing_numbers(self.spelling), backend)
            return column.as_integer_labels(backend) if self.read_as == "labels" else column
        if self.read_as is None or self.read_as == "labels":
            return column
        levels = column.levels(backend)
        amounts = parsing.read_amounts(self.name, levels.to_parse(), self.read_as, self.spelling)
        return column.as_numbers(levels.positions, amounts, self.read_as, backend)


@dataclass(frozen=True)
class DistinctReader:
    """Reads a view's distinct values, each with its rows."""

    view: ColumnReader

    @property
    def columns(self) -> list[Hashable]:
        return self.view.columns

    def read(self, partition: Partition) -> DistinctValues | None:
        seen = self.view.read(partition)
        return seen and seen.column.levels(seen.backend, seen.counts)


@dataclass(frozen=True)
class NumberReader:
    """Reads the numbers of a view that are not missing, as the floats that get binned."""

    view: ColumnReader

    @property
    def columns(self) -> list[Hashable]:
        return self.view.columns

    def read(self, partition: Partition) -> KnownValues | None:
        seen = self.view.read(partition)
        if seen is None or isinstance(
            seen.column, CodedColumn
        ):  # A partition in which all are missing may have any type.
            return None
        column = seen.column
        known = partition.hold(self.view.name, self, lambda: KnownValues.of(column, seen.counts, seen.backend))
        return known if known.values.size else None
