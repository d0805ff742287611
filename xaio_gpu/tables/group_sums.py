"""Sums by key, which merge across partitions. The fit, segments, gaps, drift and fairness all use them.

All sums are of integers. So they have the same bits on every back end, however the rows are ordered or partitioned.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import NUMPY, Backend
from ..backends.arrays import Array, Codes, to_host

MIN_ROWS_FOR_THREADS = 2**10  # For fewer distinct rows, starting a thread takes longer than the work.


def distinct_rows(columns: Sequence[Codes], backend: Backend) -> tuple[Codes, list[Codes]]:
    """Number the distinct combinations of the columns' codes, in ascending order.

    Returns:
        Each record's number, on the back end; and for each column, its code in each combination, in main memory.
    """
    if columns[0].values.size == 1:  # a shortcut for explaining a single row
        first = backend.xp.zeros(1, np.int32)
        return Codes(first, 1), [backend.fetch_codes(column, first) for column in columns]
    row_numbers, examples = backend.factorize(backend.pack(columns))
    map_columns = backend.map if row_numbers.size >= MIN_ROWS_FOR_THREADS else map
    return row_numbers, list(map_columns(lambda column: backend.fetch_codes(column, examples), columns))


def join_codes(parts: Sequence[Sequence[Codes]]) -> list[Codes]:
    """Concatenate each column of several partitions' `distinct_rows`."""
    return [
        Codes(np.concatenate([piece.values for piece in pieces]), max(piece.size for piece in pieces))
        for pieces in zip(*parts, strict=True)
    ]


def group_sums(
    keys: Sequence[Codes], values: Iterable[Array | None], counts: Array | None, backend: Backend
) -> np.ndarray:
    """Return the sum of each array of values for every combination of the keys' codes.

    Args:
        keys: A few columns of codes. For more combinations than memory could hold, use `GroupSums.of`.
        values: Arrays with an element for each record. None stands for 1, and so counts the rows. A float is rounded
            to an integer before it is added, so scale it first.
        counts: How many rows each record stands for. None if each is one row.

    Returns:
        int64 [value, code of the first key, code of the second, ...], in main memory.
    """
    is_one_plain_key = len(keys) == 1 and not keys[0].offset
    sums = []
    for addends in values:
        if addends is None:
            addends = counts
        else:
            if addends.dtype.kind == "f":
                addends = backend.convert(backend.apply(np.rint, addends), np.int64)
            if counts is not None:
                addends = backend.apply(np.multiply, addends, counts)
        total = backend.tally(keys[0], addends) if is_one_plain_key else backend.tally_combinations(keys, addends)
        sums.append(to_host(total))
    return np.reshape(sums, (len(sums), *(key.size for key in keys)))


def merge_sums(parts: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Merge the partitions' lists of `group_sums` results, by adding the arrays at each position of the lists."""
    return [sum(others, first) for first, *others in zip(*parts, strict=True)]


class GroupSums(NamedTuple):
    """Sums for only the combinations of the keys' codes that occur, sorted with the first key leading."""

    keys: list[Codes]  # each key's code in each group
    sums: np.ndarray  # int64 [value, group]

    @classmethod
    def of(
        cls, keys: Sequence[Codes], values: Iterable[Array | None], counts: Array | None, backend: Backend
    ) -> "GroupSums":
        """Group some records and add up their values. The arguments are those of `group_sums`."""
        groups, distinct = distinct_rows(keys, backend)
        return cls(distinct, group_sums([groups], values, counts, backend))

    @classmethod
    def merge(cls, parts: Sequence["GroupSums"]) -> "GroupSums":
        """Return the groups and the sums of several partitions together."""
        keys = join_codes([part.keys for part in parts])
        return cls.of(keys, np.hstack([part.sums for part in parts]), None, NUMPY)
