"""The bounded sample that the surrogate is learnt from, drawn by priority sampling.

Equal rows have one hash, and become one record with their count. A record's *priority* is a uniform number, made from
that hash, divided by the record's *size*. The records with the least priorities are kept. So neither the order of the
rows nor their partitions matter, and a table with counts gives the same sample as the expanded table.

A record's size is about its count, times a *boost* if it has a rare level, a rare target or an amount near a cut-off.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import NUMPY, Backend
from ..backends.arrays import Array, Codes, code_type, to_host
from ..backends.row_operations import Item
from ..encoding.features import Feature, columns_of
from ..encoding.weights import sum_weights
from ..profiling.scope import ColumnReader, KeptRows, ScopeReader
from ..profiling.target_profile import MIN_SAMPLE_CAPACITY, TargetProfile
from ..tables.column_forms import NumberColumn, object_array
from ..tables.group_sums import group_sums
from ..tables.series import host_rows
from ..tables.source import PassPlan, add_up, request_pass
from .merged_records import merge_if_coarse

MAX_RECORDS = 2**16
MAX_CELLS = 2**22  # records × columns, unless that leaves fewer records than `MIN_SAMPLE_CAPACITY`
BUCKETS = 2**16  # The rows are counted by the last bits of their hashes, to estimate how often each record repeats.
# When the sample is drawn again to place a cut-off, a row near the cut-off is this many times as likely to be drawn.
CUT_OFF_BOOST = 128.0
NO_UNIT = 0  # the unit of a record whose rows have no id, or differ in it


@dataclass(frozen=True)
class SampledColumn:
    """One candidate feature, with what the sampler needs to know of it."""

    feature: Feature
    ranks: np.ndarray  # [code]: from `Coding.ranks`, so that the order of a Categorical does not affect the hashes
    rows: np.ndarray  # [code]: the table's rows
    as_amounts: bool  # whether to draw its amounts as well as its codes
    cut_offs: Sequence[tuple[float, float]] = ()  # ranges of amounts in which to draw more records

    def ranks_of(self, codes: Codes, backend: Backend) -> Array:
        """Return the rank of each of these codes."""
        used = np.flatnonzero(self.rows)
        if not codes.offset and np.array_equal(self.ranks[used], used):  # as the codes of bins mostly are
            return codes.values
        return backend.look_up(self.ranks.astype(code_type(self.ranks.size)), codes)

    def is_near_cut_off(self, amounts: Array, backend: Backend) -> Array:
        """Return a mask of the amounts that lie in one of `cut_offs`."""
        amounts = backend.convert(amounts, np.float64)
        is_near = backend.xp.zeros(amounts.size, np.bool_)
        for low, high in self.cut_offs:
            is_inside = backend.apply(np.greater_equal, amounts, low)
            backend.apply(np.bitwise_and, is_inside, backend.apply(np.less_equal, amounts, high), out=is_inside)
            backend.apply(np.bitwise_or, is_near, is_inside, out=is_near)
        return is_near


class DrawnRecords(NamedTuple):
    """The distinct records of a sample, in the order of their hashes. Records are on the last axis of every array."""

    hashes: np.ndarray  # uint64
    sizes: np.ndarray  # in proportion to each record's chance of being drawn, until that reaches 1
    codes: np.ndarray  # [candidate, record]
    amounts: np.ndarray  # [candidate that is read as amounts, record]
    targets: np.ndarray  # [solved target, record]
    sums: np.ndarray  # int64 [3, record]: the rows, weights and squared weights, as from `sum_weights`
    units: np.ndarray  # uint64: a hash of the id that all the record's rows share, or NO_UNIT

    @property
    def priorities(self) -> np.ndarray:
        """Each record's priority. The records with the least are drawn."""
        return _priorities(self.hashes, self.sizes, NUMPY)

    def take(self, positions: np.ndarray) -> "DrawnRecords":
        """Return the records at these positions."""
        return DrawnRecords(*(array.take(positions, axis=-1) for array in self))

    def merged(self, index: Codes, examples: np.ndarray) -> "DrawnRecords":
        """Merge the records that share a number in `index`. `examples` holds the position of one for each number."""
        sums = group_sums([index], self.sums, None, NUMPY)
        return self.take(examples)._replace(sums=sums, units=_shared_units(self.units, index, examples))


def _shared_units(units: np.ndarray, index: Codes, examples: np.ndarray) -> np.ndarray:
    """Return the unit that all records with each number in `index` share, or NO_UNIT where they differ."""
    common = units[examples]
    common[index.values[units != common[index.values]]] = NO_UNIT
    return common


def _priorities(hashes: Array, sizes: Array, backend: Backend) -> Array:
    """Return each record's priority: a number in [0, 1) from the highest 53 bits of its hash, over its size."""
    bits = backend.apply(np.right_shift, hashes.view(np.int64), 11)
    backend.apply(np.bitwise_and, bits, 2**53 - 1, out=bits)  # The shift has copied the sign.
    uniform = backend.apply(np.multiply, bits, 2.0**-53)
    return backend.apply(np.divide, uniform, sizes, out=uniform)


def _buckets(hashes: Array, backend: Backend) -> Codes:
    """Return each record's bucket, which is the last 16 bits of its hash."""
    return Codes(backend.convert(hashes.view(np.int64), np.int16), BUCKETS, -BUCKETS // 2)


def _number_hashes(hashes: Array, backend: Backend) -> tuple[Codes, Array]:
    """Number the distinct hashes. Return each hash's number, and the position of an example of each number."""
    return backend.factorize(Codes(hashes.view(np.int64), 2**64))


def _hash_ids(ids: pd.Index) -> np.ndarray:
    """Return a hash of each id, or NO_UNIT for a missing one.

    1 and 1.0 have the same hash, since a missing id turns one partition's integers into floats.
    """
    codes, distinct = pd.factorize(ids)
    is_number = distinct.dtype.kind in "iuf"
    keys = distinct.to_numpy(np.float64) + 0.0 if is_number else object_array(list(map(str, distinct.tolist())))
    return np.append(pd.util.hash_array(keys, categorize=False) | np.uint64(1), np.uint64(NO_UNIT))[codes]


class _HashedRecords(NamedTuple):
    """A partition's kept records with their hashes. In a coarse table, equal records have been merged."""

    positions: Array | None  # among the kept records; None for all of them
    counts: Array | None
    hashes: Array
    boosts: Array | float


@dataclass(frozen=True, eq=False)
class _SamplingPlan:
    """The passes that draw one sample."""

    columns: Sequence[SampledColumn]
    target: TargetProfile
    unit_name: Hashable | None
    bucket_sizes: np.ndarray | None = None  # [bucket]: a record's size before its boost; None if all rows fit

    @property
    def max_records(self) -> int:
        return min(MAX_RECORDS, max(MIN_SAMPLE_CAPACITY, MAX_CELLS // len(self.columns)))

    @property
    def reader(self) -> ScopeReader:
        names = columns_of(column.feature for column in self.columns)
        return ScopeReader(self.target.scope, names if self.unit_name is None else [*names, self.unit_name])

    def _level_boosts(self, rows_by_level: np.ndarray, column_count: int) -> np.ndarray:
        """Return each level's boost, which is 1 unless the level is rare.

        An eighth of the table is divided equally among `column_count` columns, and then among a column's levels. A
        level with fewer rows than its portion is drawn as if it had that many.
        """
        min_rows = rows_by_level.sum() / (8 * column_count * np.count_nonzero(rows_by_level))
        return np.where(rows_by_level > 0, np.maximum(min_rows / np.maximum(rows_by_level, 1), 1), 1)

    def _amounts(self, column: SampledColumn, rows: KeptRows) -> Array:
        name = column.feature.name
        kept = ColumnReader.of_amounts(rows.scope, column.feature.coding).read(rows.partition)
        assert kept is not None
        assert isinstance(kept.column, NumberColumn)
        if isinstance(rows.column(name), NumberColumn):  # Unlike text, these cost little to read again.
            rows.partition.evict(name)
        return kept.column.values

    def _targets(self, rows: KeptRows) -> list[Array]:
        assert rows.targets is not None
        return rows.targets.columns[: self.target.form.solved_classes]

    def _hash_records(self, rows: KeptRows) -> _HashedRecords:
        """Hash each record's codes, amounts and targets, and work out its boost."""
        backend = rows.backend
        features = [column.feature for column in self.columns]
        merged = merge_if_coarse(rows, features, self.target) if self.unit_name is None else None
        hashes = backend.xp.zeros(merged.numbers.size if merged else rows.records, np.uint64)
        boosts: Array | float = 1.0

        def of_records(codes: Codes) -> Codes:
            return backend.take_codes(codes, merged.examples) if merged else codes

        for column in self.columns:
            codes = of_records(rows.codes_of(column.feature))
            backend.mix(hashes, column.ranks_of(codes, backend))
            by_level = self._level_boosts(column.rows, len(self.columns))
            if by_level.max() > 1:
                boosts = backend.apply(np.maximum, boosts, backend.look_up(by_level, codes))
            if column.as_amounts:
                amounts = self._amounts(column, rows)
                backend.mix(hashes, amounts)
                if column.cut_offs:
                    boosts = backend.where(column.is_near_cut_off(amounts, backend), CUT_OFF_BOOST, boosts)
        for target in self._targets(rows):
            backend.mix(hashes, backend.take(target, merged.examples) if merged else target)
        by_rarity = self._level_boosts(self.target.rarity.rows, 1)
        if by_rarity.max() > 1:
            kinds = of_records(self.target.rarity.of(rows))
            boosts = backend.apply(np.maximum, boosts, backend.look_up(by_rarity, kinds))
        positions, counts = (merged.examples, merged.counts) if merged else (None, rows.counts)
        return _HashedRecords(positions, counts, hashes, boosts)

    def _hashed(self, rows: KeptRows) -> _HashedRecords:
        return rows.partition.cached(_SamplingPlan, "hashed", partial(self._hash_records, rows))

    def count_buckets(self, rows: KeptRows) -> np.ndarray:
        """Return a partition's number of rows in each bucket of hashes."""
        hashed = self._hashed(rows)
        return to_host(rows.backend.tally_combinations([_buckets(hashed.hashes, rows.backend)], hashed.counts))

    def _shortlist(self, hashed: _HashedRecords, backend: Backend) -> tuple[Array, Array, Codes, Array]:
        """Find a short list of records that includes those with the least priorities, without sorting them all.

        Returns:
            Their positions in `hashed`, their sizes, the number of each one's distinct hash, and the position in the
            short list of an example of each number.
        """
        hashes = hashed.hashes
        bucket_sizes = np.ones(BUCKETS) if self.bucket_sizes is None else self.bucket_sizes
        sizes = backend.look_up(bucket_sizes, _buckets(hashes, backend))
        backend.apply(np.multiply, sizes, hashed.boosts, out=sizes)
        priorities = _priorities(hashes, sizes, backend)
        bound = 1.5 * self.max_records / float(sizes.sum())
        while True:
            chosen = backend.positions(backend.apply(np.less_equal, priorities, bound))
            if chosen.size > self.max_records or chosen.size == hashes.size:
                index, examples = _number_hashes(backend.take(hashes, chosen), backend)
                if index.size > self.max_records or chosen.size == hashes.size:
                    return chosen, backend.take(sizes, chosen), index, examples
            bound *= 4

    def _sums(self, rows: KeptRows, hashed: _HashedRecords, chosen: Array, index: Codes) -> np.ndarray:
        """Return the rows, weights and squared weights of the `chosen` records, for each distinct hash."""
        backend = rows.backend
        counts = None if hashed.counts is None else backend.take(hashed.counts, chosen)
        weighting = self.target.fixed_point.weighting
        weights = backend.take(rows.weights, chosen) if weighting else None
        return sum_weights([index], weighting, weights, counts, backend)

    def _units(self, rows: KeptRows, chosen: Array, index: Codes, examples: Array) -> np.ndarray:
        """Return the unit of the `chosen` records, for each distinct hash."""
        if self.unit_name is None:
            return np.full(index.size, NO_UNIT, np.uint64)
        backend = rows.backend
        table = rows.partition.table
        in_table = chosen if rows.mask is None else backend.take(backend.positions(rows.mask), chosen)

        def hashes_at(positions: Array) -> np.ndarray:
            return _hash_ids(pd.Index(host_rows(table[self.unit_name], positions, backend), tupleize_cols=False))

        column = None if table.holds_text(self.unit_name) else rows.partition.column(self.unit_name)
        if not isinstance(column, NumberColumn) or column.unit != "number":
            return _shared_units(hashes_at(in_table), index.on_host(), to_host(examples))
        # In a table of many copies nearly every record is chosen, so numbers are compared where they lie.
        ids = backend.convert(backend.take(column.values, in_table), np.float64)
        rows.partition.evict(self.unit_name)
        differs = backend.apply(np.not_equal, ids, backend.take(backend.take(ids, examples), index.values))
        is_shared = to_host(backend.tally(index, differs.view(np.int8))) == 0
        return np.where(is_shared, hashes_at(backend.take(in_table, examples)), np.uint64(NO_UNIT))

    def draw(self, rows: KeptRows) -> DrawnRecords:
        """Return a partition's records with the least priorities."""
        backend = rows.backend
        hashed = self._hashed(rows)
        rows.partition.evict(_SamplingPlan)
        chosen, sizes, index, examples = self._shortlist(hashed, backend)
        distinct = backend.take(chosen, examples)
        hashes, sizes = to_host(backend.take(hashed.hashes, distinct)), to_host(backend.take(sizes, examples))
        least = self._least(hashes, sizes)
        positions = backend.take(distinct, backend.put(least))
        positions = positions if hashed.positions is None else backend.take(hashed.positions, positions)

        def fetch(read: Callable[[Item], Array], items: Sequence[Item]) -> np.ndarray:
            numbers = np.empty((len(items), least.size))
            for row, values in zip(
                numbers, backend.map(lambda item: backend.take(read(item), positions), items), strict=True
            ):
                np.add(to_host(values), 0.0, out=row)  # which turns −0 into 0
            return numbers

        codes = [backend.fetch_codes(rows.codes_of(column.feature), positions).values for column in self.columns]
        return DrawnRecords(
            hashes=hashes[least],
            sizes=sizes[least],
            codes=np.array(codes),
            amounts=fetch(partial(self._amounts, rows=rows), [column for column in self.columns if column.as_amounts]),
            targets=fetch(lambda target: target, self._targets(rows)),
            sums=self._sums(rows, hashed, chosen, index).take(least, axis=1),
            units=self._units(rows, chosen, index, examples)[least],
        )

    def _least(self, hashes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the positions of the records with the least priorities, and of one more, which sets the threshold."""
        if hashes.size <= self.max_records + 1:
            return np.arange(hashes.size)
        priorities = _priorities(hashes, sizes, NUMPY)
        return np.flatnonzero(priorities <= np.partition(priorities, self.max_records)[self.max_records])

    def merge(self, parts: list[DrawnRecords]) -> DrawnRecords:
        """Merge the partitions' samples into that of the table."""
        joined = DrawnRecords(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
        distinct = joined.merged(*_number_hashes(joined.hashes, NUMPY))
        return distinct.take(self._least(distinct.hashes, distinct.sizes))


def draw_sample(
    columns: Sequence[SampledColumn], target: TargetProfile, unit_name: Hashable | None
) -> PassPlan[tuple[DrawnRecords, np.ndarray]]:
    """Return the sampled records, and the probability that each had of being drawn.

    `unit_name` is a column of ids that may repeat, such as a customer's over several months, or None.
    """
    plan = _SamplingPlan(columns, target, unit_name)
    if target.counts.rows > plan.max_records:
        by_bucket = yield from request_pass(plan.reader, plan.count_buckets, add_up)
        chance_limit = 2 * np.median(by_bucket) + 8  # Up to this many rows share a bucket by chance.
        plan = replace(plan, bucket_sizes=np.maximum(by_bucket, chance_limit).astype(np.float64))
    drawn = yield from request_pass(plan.reader, plan.draw, plan.merge)
    if drawn.hashes.size <= plan.max_records:
        return drawn, np.ones(drawn.hashes.size)
    priorities = drawn.priorities
    drawn = drawn.take(np.flatnonzero(priorities < priorities.max()))
    return drawn, np.minimum(drawn.sizes * priorities.max(), 1)
