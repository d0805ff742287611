"""Systematic samples of the fitted rows that keep the classes' ratios, and the look-up of rows by id.

The rows are sorted by stratum, pattern, target and a seeded hash of the id, and taken at even steps. So each class gets
its share to within one row, and neither the order of the table nor its partitions matter.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ..backends import NUMPY
from ..encoding.fixed_point import FixedPoint
from ..tables.order_statistics import KnownValues, merge_distinct, query_order_statistics
from ..tables.partition import Partition
from ..tables.source import KeptReader, Reader
from .coded_rows import CodedRows, join_rows

HASH_BITS = 14  # of the hash that stands for a pattern
GOLDEN_RATIO = 0x9E3779B9  # the ratio's fraction in 32 bits, whose multiples spread evenly (Fibonacci hashing)


def _group_keys(rows: CodedRows) -> np.ndarray:
    """Return each record's *group*: its stratum and its pattern, as one number.

    Patterns that are numbered within a partition are replaced by a hash of their codes, which all partitions share.
    """
    assert rows.strata is not None
    pattern = rows.pattern
    if rows.inputs is not None:
        hashes = np.zeros(rows.inputs.shape[1], np.uint32)
        for codes in rows.inputs:
            hashes += codes.astype(np.uint32)
            hashes *= np.uint32(GOLDEN_RATIO)
        pattern = (hashes >> np.uint32(32 - HASH_BITS))[pattern]
    return rows.strata.astype(np.int64) << 32 | pattern


def _count_groups(rows: CodedRows) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    """Return (groups, records in each) and (groups, rows in each) for one partition."""
    groups = _group_keys(rows)
    by_records = NUMPY.count_distinct(groups, None)
    return by_records, by_records if rows.counts is None else NUMPY.count_distinct(groups, rows.counts)


def _merge_groups(parts: list[tuple[tuple[np.ndarray, np.ndarray], ...]]) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    return tuple(merge_distinct(list(counts)) for counts in zip(*parts, strict=True))


def _sortable_bits(values: np.ndarray) -> np.ndarray:
    """Return unsigned integers that sort as these floats do."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits >> np.uint64(63), ~bits, bits | np.uint64(1 << 63))


@dataclass(frozen=True)
class _SortKeyReader:
    """A reader of the records in some groups, as byte strings that sort in the order of the sample."""

    rows: Reader[CodedRows]
    groups: np.ndarray  # their keys, in ascending order
    fixed_point: FixedPoint

    @property
    def columns(self) -> Sequence[Hashable]:
        return self.rows.columns

    def with_keys(self, rows: CodedRows) -> tuple[CodedRows, np.ndarray]:
        """Return the records that are in the reader's groups, and their sort keys."""
        group = pd.Index(self.groups).get_indexer(_group_keys(rows))
        inside = np.flatnonzero(group >= 0)
        rows = rows.take(inside)
        assert rows.targets is not None
        fields = [group[inside].astype(">u4")]
        is_binary = self.fixed_point.is_binary
        for column in reversed(rows.targets[: self.fixed_point.form.solved_classes]):
            fields.append(column if is_binary else _sortable_bits(column.astype(np.float64)).astype(">u8"))
        id_hashes = pd.util.hash_pandas_object(rows.ids, hash_key="xaio_gpu sample0", categorize=False)
        fields.append(id_hashes.to_numpy().astype(">u8"))
        key_bytes = np.hstack([field.view(np.uint8).reshape(inside.size, field.itemsize) for field in fields])
        return rows, key_bytes.view(f"S{key_bytes.shape[1]}").ravel()

    def read(self, partition: Partition) -> KnownValues | None:
        rows = self.rows.read(partition)
        if rows is None:
            return None
        rows, keys = self.with_keys(rows)
        return KnownValues(keys, rows.counts, NUMPY)


def _take_first(wanted: np.ndarray, rows: CodedRows, key_positions: np.ndarray) -> tuple[CodedRows, np.ndarray]:
    """Return the first `wanted[k]` rows with each sort key k, and the `key_positions` of their records.

    Rows with equal keys are alike in all that is shown, so it does not matter which are taken.
    """
    counts = rows.rows_per_record()
    earlier = pd.Series(counts).groupby(key_positions).cumsum().to_numpy() - counts
    taken = np.clip(wanted[key_positions] - earlier, 0, counts)
    if rows.counts is not None:
        rows = rows.replace(counts=taken)
    positions = np.flatnonzero(taken)
    return rows.take(positions), key_positions[positions]


def _fetch(
    key_reader: _SortKeyReader, keys: np.ndarray, wanted: np.ndarray, rows: CodedRows
) -> tuple[CodedRows, np.ndarray]:
    """Return a partition's first `wanted[k]` rows with each of the ascending `keys`, and each record's k."""
    rows, record_keys = key_reader.with_keys(rows)
    key_positions = np.minimum(np.searchsorted(keys, record_keys), keys.size - 1)
    matching = np.flatnonzero(keys[key_positions] == record_keys)
    return _take_first(wanted, rows.take(matching), key_positions[matching])


def _merge_fetched(wanted: np.ndarray, parts: list[tuple[CodedRows, np.ndarray]]) -> tuple[CodedRows, np.ndarray]:
    rows, key_positions = zip(*parts, strict=True)
    return _take_first(wanted, join_rows(rows), np.concatenate(key_positions))


def sample_rows(
    fitted_rows: KeptReader[CodedRows], size: int, fixed_point: FixedPoint, *, all_records_if_few: bool
) -> CodedRows:
    """Return `size` of the fitted rows, or all if there are no more, in the table's order.

    A record with a count may be picked several times, and its count is then the number of picks. With
    `all_records_if_few`, a table of at most `size` records is returned whole, whatever its counts.
    """
    (groups, records), (_, rows) = fitted_rows.run(_count_groups, _merge_groups)
    total = int(rows.sum())
    if size >= (records.sum() if all_records_if_few else total):
        return fitted_rows.run(lambda rows: rows, join_rows)
    picks = np.array([(2 * step + 1) * total // (2 * size) for step in range(size)])

    # Only the groups in which a pick falls need sorting.
    group_of_pick = np.searchsorted(np.cumsum(rows), picks, "right")
    is_picked = np.bincount(group_of_pick, minlength=groups.size) > 0
    positions = picks - np.cumsum(rows * ~is_picked)[group_of_pick]
    key_reader = _SortKeyReader(fitted_rows.reader, groups[is_picked], fixed_point)
    plan = query_order_statistics(
        key_reader,
        lambda ordered: ordered.locate(positions).values,
        records=int(records[is_picked].sum()),
        sample=None,
        is_distributed=fitted_rows.pass_runner.is_distributed,
        queried_positions=size,
    )
    keys, wanted = np.unique(fitted_rows.pass_runner.answer(plan), return_counts=True)
    return fitted_rows.run(partial(_fetch, key_reader, keys, wanted), partial(_merge_fetched, wanted))[0]


def _with_ids(ids: pd.Index, rows: CodedRows) -> CodedRows:
    return rows.take(np.flatnonzero(rows.ids.isin(ids)))


def rows_with_ids(fitted_rows: KeptReader[CodedRows], ids: pd.Index) -> CodedRows:
    """Return all the records that have one of these ids, in the table's order."""
    return fitted_rows.run(partial(_with_ids, ids), join_rows)
