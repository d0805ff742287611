"""Draws the bounded sample that the default engine learns from.

Equal rows have one hash, and become one line with their count. The lines with the least *priority*, a uniform number
from that hash over the line's *size*, are kept. So neither the order of the rows nor their partitions matter, and a
counted table gives the sample of the expanded one. A line's size is about its count, and more if it has a rare value.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import PLAIN, Backend
from ..backends.arrays import Array, Codes, to_host
from ..encoding.features import Feature, columns_of
from ..encoding.weights import sum_weights
from ..profiling.outcome import ALWAYS_WHOLE, TargetProfile
from ..profiling.scope import ColumnReader, KeptRows, ScopeReader
from ..tables.columns import NumberColumn, objects
from ..tables.group_sums import group_sums
from ..tables.source import PassPlan, add_up, ask

MAX_RECORDS = 2**16
MAX_CELLS = 2**22  # lines × columns, unless that leaves fewer than ALWAYS_WHOLE
BUCKETS = 2**16  # of hashes, whose rows are counted to find the lines that repeat
CUT_OFF_BOOST = 128.0
NO_UNIT = 0


@dataclass(frozen=True)
class SampledColumn:
    """How one candidate is read for the sample."""

    feature: Feature
    ranks: np.ndarray  # [code]: its place in an order that a Categorical's own does not affect
    rows: np.ndarray  # [code]
    as_amounts: bool  # whether its amounts are wanted too
    cut_offs: Sequence[tuple[float, float]] = ()  # stretches of amounts from which more lines are wanted


class DrawnRecords(NamedTuple):
    """Distinct lines in the order of their hashes. Every array has the lines on its last axis."""

    hashes: np.ndarray  # uint64
    sizes: np.ndarray
    codes: np.ndarray  # [candidate, line]
    amounts: np.ndarray  # [candidate read as amounts, line]
    targets: np.ndarray  # [solved target, line]
    sums: np.ndarray  # int64 [3, line]: the rows, their integer weights, and those times their share of the heaviest
    units: np.ndarray  # uint64: a hash of the id that all its rows have, or NO_UNIT

    @property
    def priorities(self) -> np.ndarray:
        """Of each line."""
        return _uniform(self.hashes, PLAIN) / self.sizes

    def take(self, records: np.ndarray) -> "DrawnRecords":
        """Some of the lines."""
        return DrawnRecords(*(array.take(records, axis=-1) for array in self))

    def merged(self, index: Codes, examples: np.ndarray) -> "DrawnRecords":
        """With the lines of one number made one, which takes after its example."""
        sums = group_sums([index], self.sums, None, PLAIN)
        return self.take(examples)._replace(sums=sums, units=_common_units(self.units, index, examples))


def _common_units(units: np.ndarray, index: Codes, examples: np.ndarray) -> np.ndarray:
    common = units[examples]
    common[index.values[units != common[index.values]]] = NO_UNIT
    return common


def _uniform(hashes: Array, backend: Backend) -> Array:
    """Between 0 and 1, from the hashes' highest bits."""
    return backend.convert((hashes >> np.uint64(11)).view(np.int64), np.float64) * 2.0**-53


def _buckets(hashes: Array) -> Codes:
    return Codes((hashes & np.uint64(BUCKETS - 1)).view(np.int64), BUCKETS)


def _number_hashes(hashes: Array, backend: Backend) -> tuple[Codes, Array]:
    return backend.number(Codes(hashes.view(np.int64), 2**64))


def _hash_ids(ids: pd.Index) -> np.ndarray:
    """The same for 1 and 1.0, since a gap turns one partition's integers into floats."""
    codes, distinct = pd.factorize(ids)
    is_number = distinct.dtype.kind in "iuf"
    keys = distinct.to_numpy(np.float64) + 0.0 if is_number else objects([str(value) for value in distinct.tolist()])
    return np.append(pd.util.hash_array(keys, categorize=False) | np.uint64(1), np.uint64(NO_UNIT))[codes]


class _PartitionRecords(NamedTuple):
    """A partition's kept lines or, if most of them repeat others, one of each kind."""

    positions: Array | None  # among the kept lines; None for all
    counts: Array | None
    hashes: Array
    boosts: Array | float


@dataclass(frozen=True, eq=False)
class _SamplingPlan:
    """One sample's plan."""

    probes: Sequence[SampledColumn]
    outcome: TargetProfile
    unit_name: Hashable | None
    bucket_sizes: np.ndarray | None = None

    @property
    def max_records(self) -> int:
        return min(MAX_RECORDS, max(ALWAYS_WHOLE, MAX_CELLS // len(self.probes)))

    @property
    def reader(self) -> ScopeReader:
        names = columns_of(probe.feature for probe in self.probes)
        return ScopeReader(self.outcome.scope, names if self.unit_name is None else [*names, self.unit_name])

    def _boosts(self, rows_by_level: np.ndarray, rivals: int) -> np.ndarray:
        """Each level is drawn as if it had its part of an eighth of the table, shared with so many other columns."""
        least_rows = rows_by_level.sum() / (8 * rivals * np.count_nonzero(rows_by_level))
        return np.where(rows_by_level > 0, np.maximum(least_rows / np.maximum(rows_by_level, 1), 1), 1)

    def _amounts(self, probe: SampledColumn, rows: KeptRows) -> Array:
        name = probe.feature.name
        seen = ColumnReader.of_amounts(rows.scope, probe.feature.coding).read(rows.partition)
        assert seen is not None
        assert isinstance(seen.column, NumberColumn)
        if isinstance(rows.column(name), NumberColumn):  # Unlike text, these cost little to read again.
            rows.partition.forget(name)
        return seen.column.values

    def _targets(self, rows: KeptRows) -> list[Array]:
        assert rows.targets is not None
        return rows.targets.columns[: self.outcome.form.solved]

    def _one_of_each(self, rows: KeptRows) -> tuple[Array | None, Array | None]:
        """A coarse table's kinds of line with their counts, which is quicker than hashing every line."""
        backend = rows.backend
        needs_every_line = self.unit_name is not None or rows.weights is not None or not self.outcome.fixed.binary
        if needs_every_line or any(probe.as_amounts for probe in self.probes):
            return None, rows.counts
        columns = [rows.coded(probe.feature) for probe in self.probes]
        columns += [Codes(target, 2) for target in self._targets(rows)]
        if math.prod(column.size for column in columns) > 4 * rows.records:
            return None, rows.counts
        index, examples = backend.number(backend.pack(columns))
        return examples, backend.tally(index, rows.counts)

    def _find_entries(self, rows: KeptRows) -> _PartitionRecords:
        backend = rows.backend
        xp = backend.xp
        positions, counts = self._one_of_each(rows)
        hashes = xp.zeros(rows.records if positions is None else positions.size, np.uint64)
        boosts: Array | float = 1.0

        def by_code(table: np.ndarray, codes: Codes) -> Array:
            chosen = codes if positions is None else codes._replace(values=backend.take(codes.values, positions))
            return backend.look_up(table, chosen)

        def mix_in(values: Array) -> None:
            backend.mix(hashes, values if positions is None else backend.take(values, positions))

        for probe in self.probes:
            codes = rows.coded(probe.feature)
            backend.mix(hashes, by_code(probe.ranks.astype(np.int32), codes))
            by_level = self._boosts(probe.rows, len(self.probes))
            if by_level.max() > 1:
                boosts = xp.maximum(boosts, by_code(by_level, codes))
            if probe.as_amounts:
                amounts = self._amounts(probe, rows)
                mix_in(amounts)
                amounts = backend.convert(amounts, np.float64) if probe.cut_offs else amounts
                for low, high in probe.cut_offs:
                    boosts = xp.where((amounts >= low) & (amounts <= high), CUT_OFF_BOOST, boosts)
        for target in self._targets(rows):
            mix_in(target)
        by_rarity = self._boosts(self.outcome.rarity.rows, 1)
        if by_rarity.max() > 1:
            boosts = xp.maximum(boosts, by_code(by_rarity, self.outcome.rarity.of(rows)))
        return _PartitionRecords(positions, counts, hashes, boosts)

    def _entries(self, rows: KeptRows) -> _PartitionRecords:
        return rows.partition.hold(_SamplingPlan, "entries", partial(self._find_entries, rows))

    def count_buckets(self, rows: KeptRows) -> np.ndarray:
        entries = self._entries(rows)
        return to_host(rows.backend.tally(_buckets(entries.hashes), entries.counts))

    def _likeliest(self, entries: _PartitionRecords, backend: Backend) -> tuple[Array, Array, Codes, Array]:
        """Entries among which lie the least priorities, their sizes, each one's line, and an entry of each line."""
        hashes = entries.hashes
        bucket_sizes = np.ones(BUCKETS) if self.bucket_sizes is None else self.bucket_sizes
        sizes = backend.take(backend.put(bucket_sizes), _buckets(hashes).values) * entries.boosts
        priorities = _uniform(hashes, backend) / sizes
        bound = 1.5 * self.max_records / float(sizes.sum())
        while True:
            chosen = backend.positions(priorities <= bound)
            if chosen.size > self.max_records or chosen.size == hashes.size:
                index, examples = _number_hashes(backend.take(hashes, chosen), backend)
                if index.size > self.max_records or chosen.size == hashes.size:
                    return chosen, backend.take(sizes, chosen), index, examples
            bound *= 4

    def _sums(self, rows: KeptRows, entries: _PartitionRecords, chosen: Array, index: Codes) -> np.ndarray:
        backend = rows.backend
        counts = None if entries.counts is None else backend.take(entries.counts, chosen)
        weighting = self.outcome.fixed.weighting
        weights = backend.take(rows.weights, chosen) if weighting else None
        return sum_weights([index], weighting, weights, counts, backend)

    def _units(self, rows: KeptRows, chosen: Array, index: Codes, examples: Array) -> np.ndarray:
        if self.unit_name is None:
            return np.full(index.size, NO_UNIT, np.uint64)
        ids = rows.partition.table.ids(self.unit_name)
        ids = ids if rows.kept is None else ids[to_host(rows.kept)]
        return _common_units(_hash_ids(ids[to_host(chosen)]), index.on_host(), to_host(examples))

    def draw(self, rows: KeptRows) -> DrawnRecords:
        backend = rows.backend
        entries = self._entries(rows)
        rows.partition.forget(_SamplingPlan)
        chosen, sizes, index, examples = self._likeliest(entries, backend)
        of_records = backend.take(chosen, examples)
        positions = of_records if entries.positions is None else backend.take(entries.positions, of_records)

        def fetch(columns: list[Array]) -> np.ndarray:
            fetched = [to_host(backend.take(column, positions)) for column in columns]
            return np.array(fetched, np.float64).reshape(len(columns), index.size)

        codes = [backend.fetch_codes(rows.coded(probe.feature), positions).values for probe in self.probes]
        amounts = [fetch([self._amounts(probe, rows)])[0] for probe in self.probes if probe.as_amounts]
        drawn = DrawnRecords(
            hashes=to_host(backend.take(entries.hashes, of_records)),
            sizes=to_host(backend.take(sizes, examples)),
            codes=np.array(codes),
            amounts=np.reshape(amounts, (len(amounts), index.size)) + 0.0,
            targets=fetch(self._targets(rows)) + 0.0,
            sums=self._sums(rows, entries, chosen, index),
            units=self._units(rows, chosen, index, examples),
        )
        return self._least(drawn)

    def _least(self, drawn: DrawnRecords) -> DrawnRecords:
        """One line more than is wanted: its priority is the bound that all others are under."""
        if drawn.hashes.size <= self.max_records + 1:
            return drawn
        priorities = drawn.priorities
        return drawn.take(np.flatnonzero(priorities <= np.partition(priorities, self.max_records)[self.max_records]))

    def merge(self, parts: list[DrawnRecords]) -> DrawnRecords:
        joined = DrawnRecords(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
        return self._least(joined.merged(*_number_hashes(joined.hashes, PLAIN)))


def draw_sample(
    probes: Sequence[SampledColumn], outcome: TargetProfile, unit_name: Hashable | None
) -> PassPlan[tuple[DrawnRecords, np.ndarray]]:
    """The lines, and the chance that each had of being drawn. `unit_name` is a column of ids that may repeat."""
    drawing = _SamplingPlan(probes, outcome, unit_name)
    if outcome.counts.rows > drawing.max_records:
        by_bucket = yield from ask(drawing.reader, drawing.count_buckets, add_up)
        crowded = 2 * np.median(by_bucket) + 8  # Fewer rows than this meet in a bucket by chance.
        drawing = replace(drawing, bucket_sizes=np.maximum(by_bucket, crowded).astype(np.float64))
    drawn = yield from ask(drawing.reader, drawing.draw, drawing.merge)
    if drawn.hashes.size <= drawing.max_records:
        return drawn, np.ones(drawn.hashes.size)
    priorities = drawn.priorities
    drawn = drawn.take(np.flatnonzero(priorities < priorities.max()))
    return drawn, np.minimum(drawn.sizes * priorities.max(), 1)
