"""The readers that a fit's passes use: of the records that take part, and of one column of those records."""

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
from ..encoding.weights import read_counts, read_divisors, read_weights
from ..tables.column_forms import CodedColumn, DistinctValues, NumberColumn, Unit
from ..tables.order_statistics import KnownValues
from ..tables.partition import Partition
from ..tables.source import changed_between_passes_error
from ..text import parsing
from ..text.spelling import Reading, Spelling


@dataclass(frozen=True, eq=False)
class Scope:
    """The rule for which records take part: those with a count and a weight above 0, and a target if one is named."""

    count_name: Hashable | None = None
    weight_name: Hashable | None = None
    target: TargetForm | None = None
    reading: Reading = field(default_factory=Reading)  # how to read the text of the count, weight and target
    within: Coding | None = None  # if set, only the records that have one of its labels take part
    per_name: Hashable | None = None  # if set, the target is divided by this column, and the weight multiplied
    is_summed: bool = False  # whether the target's total is wanted, so that even a constant one counts the rows

    @property
    def columns(self) -> list[Hashable]:
        """The columns that decide which records take part."""
        names = [name for name in (self.count_name, self.weight_name, self.per_name) if name is not None]
        names += [self.within.name] if self.within else []
        return [*names, *(self.target.columns if self.target else ())]

    def rows(self, partition: Partition) -> "KeptRows":
        """Return the records that take part, which may be none. The partition must not be empty."""
        return partition.cached(self, "rows", lambda: KeptRows(self, partition))

    def read(self, partition: Partition) -> "KeptRows | None":
        """Return the records that take part, or None if there are none."""
        rows = self.rows(partition) if partition.table.rows else None
        return rows if rows and rows.records else None


@dataclass(frozen=True)
class ScopeReader:
    """A reader of the records in a scope, for a pass that also needs the columns `names`."""

    scope: Scope
    names: list[Hashable]

    @property
    def columns(self) -> list[Hashable]:
        return [*self.names, *self.scope.columns]

    def read(self, partition: Partition) -> "KeptRows | None":
        return self.scope.read(partition)


class KeptRows:
    """The records of one partition that are in a scope. Every array is on the back end.

    Attributes:
        mask: A mask of the partition's records, or None if all are kept.
        counts: The count of each kept record, or None without a count column.
        weights: The weight of each kept record, or None without a weight column.
        targets: The target of each kept record, or None if the scope has no target.
        records: The number of kept records.
        rows: The number of rows that the kept records stand for.
        weighted_rows: The number of rows before those with no target were dropped.
        counted_rows: The number of rows before those with no target or a weight of 0 were dropped.
    """

    def __init__(self, scope: Scope, partition: Partition) -> None:
        self.scope = scope
        self.partition: Partition = weakref.proxy(partition)  # It holds this object; a cycle would keep its memory.
        self.backend = backend = partition.backend
        self.mask: Array | None = None
        self.counts: Array | None = None
        self.weights: Array | None = None
        self.targets: TargetValues | None = None
        self.records = partition.table.rows

        if partition.table.skipped.size:
            self._keep(backend.put(partition.table.data_mask))
        if scope.within:
            codes, _ = scope.within.encode(self._kept_part(partition.column(scope.within.name)), backend)
            self._keep(backend.look_up(np.arange(codes.size) < scope.within.labels.size, codes))
        if scope.count_name is not None and self.records:
            column = self._kept_part(partition.column(scope.count_name))
            self.counts = read_counts(scope.count_name, column, backend, scope.reading)
            self._keep(backend.apply(np.greater, self.counts, 0))
        self.counted_rows = self._count_rows()
        if scope.weight_name is not None and self.records:
            column = self._kept_part(partition.column(scope.weight_name))
            self.weights = read_weights(scope.weight_name, column, backend, scope.reading)
            self._keep(backend.apply(np.greater, self.weights, 0))
        if scope.per_name is not None and self.records:
            self._keep_rows_with_divisors()
        self.weighted_rows = self._count_rows()
        if scope.target and self.records:
            self.targets = self._read_targets(scope.target)
            self._keep(self.targets.kept)
        if scope.per_name is not None and self.targets and self.records:
            divisors = self._divisors()
            ratios = backend.apply(np.divide, backend.convert(self.targets.columns[0], np.float64), divisors)
            self.targets = replace(self.targets, columns=[ratios])
            self.weights = divisors if self.weights is None else backend.apply(np.multiply, self.weights, divisors)
        self.rows = self._count_rows()

    def _read_targets(self, form: TargetForm) -> TargetValues:
        columns = [self._kept_part(self.partition.column(name)) for name in form.columns]
        return read_targets(columns, form, self.backend, self.scope.reading)

    def _divisors(self) -> Array:
        name = self.scope.per_name
        return read_divisors(name, self._kept_part(self.partition.column(name)), self.backend, self.scope.reading)

    def _keep_rows_with_divisors(self) -> None:
        """Drop the records whose divisor is 0. Raise ValueError if that would lose any of the target's sum."""
        backend, form = self.backend, self.scope.target
        is_positive = backend.apply(np.greater, self._divisors(), 0)
        if form and not backend.all(is_positive):
            targets = self._read_targets(form)
            has_divisor = is_positive if targets.kept is None else backend.compress(is_positive, targets.kept)
            lost = backend.compress(targets.columns[0], backend.apply(np.equal, has_divisor.view(np.int8), 0))
            if lost.size and (largest := max(float(lost.max()), float(lost.min()), key=abs)):
                raise ValueError(
                    f"Column {self.scope.per_name!r} is 0 in a row where {form.columns[0]!r} is {largest:g}, which is "
                    "no ratio. Correct such rows, or add them to others."
                )
        self._keep(is_positive)

    def _count_rows(self) -> int:
        return self.records if self.counts is None or not self.records else int(self.counts.sum())

    def _keep(self, mask: Array | None) -> None:
        """Drop more records. The mask has an element for each record that is kept so far."""
        backend = self.backend
        if mask is None or backend.all(mask):
            return
        self.records = backend.count(mask)
        self.counts = None if self.counts is None else backend.compress(self.counts, mask)
        self.weights = None if self.weights is None else backend.compress(self.weights, mask)
        if self.mask is None:
            self.mask = mask
        else:
            # The records before the first that was kept have the rank −1, and are dropped whatever is looked up.
            ranks = backend.apply(np.maximum, backend.ranks(self.mask), 0)
            self.mask = backend.apply(np.bitwise_and, self.mask, backend.take(mask, ranks))

    def _kept_part(self, column: NumberColumn | CodedColumn) -> NumberColumn | CodedColumn:
        return column if self.mask is None else column.select(self.mask, self.backend)

    def column(self, name: Hashable) -> NumberColumn | CodedColumn:
        """Return one column of the kept records."""
        return self.partition.cached(name, self.scope, lambda: self._kept_part(self.partition.column(name)))

    @property
    def codes_topic(self) -> Hashable:
        """The topic under which the partition caches the features' codes, and what is made of them."""
        return self.scope, "codes"

    def codes_of(self, feature: Feature) -> Codes:
        """Return a feature's codes for the kept records. The partition caches them, and frees the column.

        The cache holds the codes of the feature's original labels. A narrowed feature's codes are translated from
        those.
        """
        topic = self.codes_topic
        key = feature.codes_key
        if feature.used is None:
            return self.partition.cached(topic, key, lambda: self._encode(feature))
        original = self.partition.get_cached(topic, key)
        if original is None:
            return self._encode(feature)
        narrowed_codes = np.maximum(np.cumsum(feature.used) - 1, 0)
        return self.backend.shift_or_recode(original, narrowed_codes, in_use=np.flatnonzero(feature.used))

    def forget_codes(self) -> None:
        """Free the cached codes of every feature."""
        self.partition.evict(self.codes_topic)

    def _as_encoded(self, feature: Feature) -> EncodedFeature:
        labels = feature.coding.labels
        return EncodedFeature(self.codes_of(feature), labels, np.arange(labels.size))

    def _encode(self, feature: Feature) -> Codes:
        """Encode a feature. Raise ValueError for a value that has no code, since the table must then have changed."""
        coding = feature.coding
        if isinstance(coding, CompositeCoding):
            codes = coding.combine([self._as_encoded(member) for member in feature.members], self.backend).codes
        else:
            codes, _ = coding.encode(self.column(coding.name), self.backend)
        size = coding.labels.size
        if codes.size > size and int(codes.values.max()) - codes.offset >= size:
            raise changed_between_passes_error(f"Column {coding.name!r}")
        if feature.used is None:  # Codes that no row has would only slow the counting down.
            size = min(size, codes.size)
        self.partition.evict(coding.name)
        return codes._replace(size=size)


class KeptColumn(NamedTuple):
    """One column of a partition's kept records, with their counts and the number of rows that they stand for."""

    column: NumberColumn | CodedColumn
    counts: Array | None
    rows: int
    backend: Backend


@dataclass(frozen=True)
class ColumnReader:
    """A reader of one column of a scope.

    `read_as` is None for the column as it is, "labels" to make labels of its integers, "target" for a target's numbers,
    or a unit to parse its text as amounts.
    """

    scope: Scope
    name: Hashable
    read_as: Unit | Literal["labels", "target"] | None = None
    spelling: Spelling = field(default_factory=Spelling)

    @classmethod
    def of_amounts(cls, scope: Scope, coding: Coding) -> "ColumnReader":
        """Return a reader of a fitted column's amounts, which parses them as its coding says."""
        return cls(scope, coding.name, coding.unit, replace(coding.spelling, zone=coding.zone))

    @property
    def columns(self) -> list[Hashable]:
        return [self.name, *self.scope.columns]

    def read(self, partition: Partition) -> KeptColumn | None:
        rows = self.scope.read(partition)
        if rows is None:
            return None
        column = partition.cached(self.name, self, lambda: self._convert(rows.column(self.name), rows.backend))
        return KeptColumn(column, rows.counts, rows.rows, rows.backend)

    def _convert(self, column: NumberColumn | CodedColumn, backend: Backend) -> NumberColumn | CodedColumn:
        if self.read_as == "target":
            return NumberColumn(target_numbers(self.name, column, backend, self.spelling))
        if isinstance(column, NumberColumn):
            column = column.with_missing(parsing.numeric_missing_markers(self.spelling), backend)
            return column.as_integer_labels(backend) if self.read_as == "labels" else column
        if self.read_as is None or self.read_as == "labels":
            return column
        distinct = column.value_counts(backend)
        amounts = parsing.parse_amounts(self.name, distinct.for_parsing(), self.read_as, self.spelling)
        return column.as_numbers(distinct.positions, amounts, self.read_as, backend)


@dataclass(frozen=True)
class DistinctReader:
    """A reader of a column's distinct values, each with its number of rows."""

    reader: ColumnReader

    @property
    def columns(self) -> list[Hashable]:
        return self.reader.columns

    def read(self, partition: Partition) -> DistinctValues | None:
        kept = self.reader.read(partition)
        return kept and kept.column.value_counts(kept.backend, kept.counts)


@dataclass(frozen=True)
class NumberReader:
    """A reader of a column's non-missing amounts, as the floats that are binned."""

    reader: ColumnReader

    @property
    def columns(self) -> list[Hashable]:
        return self.reader.columns

    def read(self, partition: Partition) -> KnownValues | None:
        # Tallied values take so little room that they are kept after their column has been freed.
        key = self.reader.scope, self.reader.name, self.reader.spelling
        if tallied := partition.get_cached(KnownValues, key):
            return tallied
        kept = self.reader.read(partition)
        # A partition in which every value is missing may have any type.
        if kept is None or isinstance(kept.column, CodedColumn):
            return None
        column = kept.column
        known = partition.cached(self.reader.name, self, lambda: KnownValues.of(column, kept.counts, kept.backend))
        if not known.values.size:
            return None
        return partition.cached(KnownValues, key, lambda: known) if known.is_tallied else known
