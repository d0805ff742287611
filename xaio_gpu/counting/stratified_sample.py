"""Samples of rows that keep the classes' ratios.

The rows are lined up by stratum, pattern, target and a seeded hash of the id, and taken at even steps. So each class
gets its share to within one row, and neither the order of the table nor its partitions matter.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ..backends import PLAIN
from ..encoding.fixed_point import FixedPoint
from ..tables.order_statistics import KnownValues, answer_in_order, merge_distinct
from ..tables.partition import Partition
from ..tables.source import KeptReader, Reader
from .coded_rows import CodedRows, join_rows

HASH_BITS = 14
GOLDEN_RATIO = 0x9E3779B9  # its fraction in 32 bits, whose multiples spread evenly


def _groups(rows: CodedRows) -> np.ndarray:
    """Each line's stratum and pattern, as one number. A partition's own patterns are known by a hash of their codes."""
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
    """The groups with their lines, and with their rows."""
    groups = _groups(rows)
    by_records = PLAIN.count_distinct(groups, None)
    return by_records, by_records if rows.counts is None else PLAIN.count_distinct(groups, rows.counts)


def _merge_groups(parts: list[tuple[tuple[np.ndarray, np.ndarray], ...]]) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    return tuple(merge_distinct(list(counts)) for counts in zip(*parts, strict=True))


def _sortable_bits(values: np.ndarray) -> np.ndarray:
    """Unsigned integers in the order of these floats."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits >> np.uint64(63), ~bits, bits | np.uint64(1 << 63))


@dataclass(frozen=True)
class _SortKeyReader:
    """Reads the rows of some groups as byte strings that sort as the rows line up."""

    rows: Reader[CodedRows]
    groups: np.ndarray  # ascending
    fixed: FixedPoint

    @property
    def columns(self) -> Sequence[Hashable]:
        return self.rows.columns

    def keyed(self, rows: CodedRows) -> tuple[CodedRows, np.ndarray]:
        """The lines in these groups, and their keys."""
        group = pd.Index(self.groups).get_indexer(_groups(rows))
        inside = np.flatnonzero(group >= 0)
        rows = rows.take(inside)
        assert rows.targets is not None
        words = [group[inside].astype(">u4")]
        for column in reversed(rows.targets[: self.fixed.form.solved]):
            words.append(column if self.fixed.binary else _sortable_bits(column.astype(np.float64)).astype(">u8"))
        shuffled = pd.util.hash_pandas_object(rows.ids, hash_key="xaio_gpu sample0", categorize=False)
        words.append(shuffled.to_numpy().astype(">u8"))
        letters = np.hstack([word.view(np.uint8).reshape(inside.size, word.itemsize) for word in words])
        return rows, letters.view(f"S{letters.shape[1]}").ravel()

    def read(self, partition: Partition) -> KnownValues | None:
        rows = self.rows.read(partition)
        if rows is None:
            return None
        rows, keys = self.keyed(rows)
        return KnownValues(keys, rows.counts, PLAIN)


def _first_takers(wanted: np.ndarray, rows: CodedRows, key_positions: np.ndarray) -> tuple[CodedRows, np.ndarray]:
    """Rows with one key are alike in all that is shown, so the first ones are taken, as many as are wanted of it."""
    counts = rows.rows_per_record()
    earlier = pd.Series(counts).groupby(key_positions).cumsum().to_numpy() - counts
    taken = np.clip(wanted[key_positions] - earlier, 0, counts)
    if rows.counts is not None:
        rows = replace(rows, counts=taken)
    takers = np.flatnonzero(taken)
    return rows.take(takers), key_positions[takers]


def _fetch(
    line_up: _SortKeyReader, keys: np.ndarray, wanted: np.ndarray, rows: CodedRows
) -> tuple[CodedRows, np.ndarray]:
    rows, own_keys = line_up.keyed(rows)
    key_positions = np.minimum(np.searchsorted(keys, own_keys), keys.size - 1)
    matching = np.flatnonzero(keys[key_positions] == own_keys)
    return _first_takers(wanted, rows.take(matching), key_positions[matching])


def _merge_fetched(wanted: np.ndarray, parts: list[tuple[CodedRows, np.ndarray]]) -> tuple[CodedRows, np.ndarray]:
    rows, key_positions = zip(*parts, strict=True)
    return _first_takers(wanted, join_rows(rows), np.concatenate(key_positions))


def sample_rows(
    fitted_rows: KeptReader[CodedRows], size: int, fixed: FixedPoint, *, all_records_if_few: bool
) -> CodedRows:
    """`size` of the rows, in the table's order. A counted line may be picked several times, and has that count.

    With `all_records_if_few`, a counted table of no more lines is returned whole.
    """
    (groups, records), (_, rows) = fitted_rows.run(_count_groups, _merge_groups)
    total = int(rows.sum())
    if size >= (records.sum() if all_records_if_few else total):
        return fitted_rows.run(lambda rows: rows, join_rows)
    picks = np.array([(2 * step + 1) * total // (2 * size) for step in range(size)])

    # Only the groups in which a pick falls need lining up.
    group_of_pick = np.searchsorted(np.cumsum(rows), picks, "right")
    is_picked = np.bincount(group_of_pick, minlength=groups.size) > 0
    positions = picks - np.cumsum(rows * ~is_picked)[group_of_pick]
    line_up = _SortKeyReader(fitted_rows.reader, groups[is_picked], fixed)
    plan = answer_in_order(
        line_up,
        lambda ordered: ordered.locate(positions).values,
        records=int(records[is_picked].sum()),
        sample=None,
        travels=fitted_rows.pass_runner.travels,
        positions_asked=size,
    )
    keys, wanted = np.unique(fitted_rows.pass_runner.answer(plan), return_counts=True)
    return fitted_rows.run(partial(_fetch, line_up, keys, wanted), partial(_merge_fetched, wanted))[0]


def _with_ids(ids: pd.Index, rows: CodedRows) -> CodedRows:
    return rows.take(np.flatnonzero(rows.ids.isin(ids)))


def rows_with_ids(fitted_rows: KeptReader[CodedRows], ids: pd.Index) -> CodedRows:
    """All the rows that have one of these ids, in the table's order."""
    return fitted_rows.run(partial(_with_ids, ids), join_rows)
