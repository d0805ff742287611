"""The counts of a column's distinct values.

Only the common values are listed. The rare ones are summarised by their sizes, so they can stay on Dask's workers.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..encoding.features import RARE_ROWS
from ..tables.column_forms import DistinctValues, object_array
from ..tables.source import PassByValue, PassPlan
from ..text import label_variants
from ..text.detection import SAMPLED_VALUES
from ..text.labels import natural_key
from ..text.spelling import Spelling
from .scope import ColumnReader, DistinctReader

MAX_FULLY_LISTED = 400  # In a column with no more levels than this, even the rare values are listed.


@dataclass(frozen=True)
class ValueCounts:
    """The counts of a column's distinct values, ignoring missing ones."""

    levels: int  # the number of distinct values
    rows: int
    levels_by_size: np.ndarray  # [size]: how many values have that many rows, for the sizes below RARE_ROWS
    listed: dict[Hashable, int]  # rows by value: for all values if they are few, or else for the common ones
    example: Hashable = None  # a value for a message to quote, if one was asked for
    merges: label_variants.Merges = field(default_factory=dict)  # the spellings merged into each listed value

    def rows_in_levels_under(self, size: float) -> int:
        """Return how many rows have a value with fewer than `size` rows. `size` must not exceed RARE_ROWS."""
        sizes = np.arange(RARE_ROWS)
        return int((sizes * self.levels_by_size)[sizes < size].sum())

    @property
    def lists_all(self) -> bool:
        """Whether even the rarest value is listed."""
        return len(self.listed) == self.levels


def _as_distinct_values(rows_by_value: dict[Hashable, int]) -> DistinctValues:
    size = len(rows_by_value)
    return DistinctValues(
        object_array(list(rows_by_value)), np.arange(size), np.fromiter(rows_by_value.values(), np.int64, size)
    )


def _count(min_listed_rows: int, merging: Spelling | None, quote: bool, distinct: DistinctValues) -> ValueCounts:
    merges: label_variants.Merges = {}
    if merging:
        rows_by_value = dict(zip(distinct.values(), distinct.row_counts.tolist(), strict=True))
        merged, merges = label_variants.merge_variants(rows_by_value, merging)
        distinct = _as_distinct_values(merged)
    rows = distinct.row_counts
    positions = np.flatnonzero(rows >= (1 if rows.size <= MAX_FULLY_LISTED else min_listed_rows))
    listed = dict(zip(distinct.values(positions), rows[positions].tolist(), strict=True))
    return ValueCounts(
        levels=rows.size,
        rows=int(rows.sum()),
        levels_by_size=np.bincount(rows[rows < RARE_ROWS], minlength=RARE_ROWS),
        listed=listed,
        example=min(distinct.values(slice(SAMPLED_VALUES)), key=natural_key, default=None) if quote else None,
        merges={label: others for label, others in merges.items() if label in listed},
    )


def _merge(min_listed_rows: int, parts: list[ValueCounts]) -> ValueCounts:
    """Merge the counts of disjoint sets of values."""
    levels = sum(part.levels for part in parts)
    min_rows = 1 if levels <= MAX_FULLY_LISTED else min_listed_rows
    return ValueCounts(
        levels=levels,
        rows=sum(part.rows for part in parts),
        levels_by_size=np.sum([part.levels_by_size for part in parts], axis=0),
        listed={value: rows for part in parts for value, rows in part.listed.items() if rows >= min_rows},
        example=min((part.example for part in parts), key=natural_key),
        merges={label: others for part in parts for label, others in part.merges.items()},
    )


def count_distinct_values(
    reader: ColumnReader, *, min_listed_rows: int = RARE_ROWS, merging: Spelling | None = None, quote: bool = False
) -> PassPlan[ValueCounts]:
    """Count a column's distinct values in one pass.

    Args:
        min_listed_rows: The least number of rows for which a value is listed, in a column of many values.
        merging: If given, the spelling by whose rules the variants of a value count as one.
        quote: Whether to fetch an example of the values, for a message.
    """
    count = partial(_count, min_listed_rows, merging, quote)
    return (yield PassByValue(DistinctReader(reader), count, partial(_merge, min_listed_rows)))


def with_variants_merged(reader: ColumnReader, value_counts: ValueCounts, spelling: Spelling) -> PassPlan[ValueCounts]:
    """Return the counts with the spelling variants of each value merged. This needs no pass if all are listed."""
    quote = value_counts.example is not None
    if value_counts.lists_all:
        return _count(1, spelling, quote, _as_distinct_values(value_counts.listed))
    return (yield from count_distinct_values(reader, merging=spelling, quote=quote))
