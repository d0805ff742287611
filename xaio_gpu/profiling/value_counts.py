"""A count of a column's distinct values. The common ones are listed; of the rare ones, only their number travels."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..encoding.features import RARE_ROWS
from ..tables.columns import DistinctValues, objects
from ..tables.source import PassByValue, PassPlan
from ..text import label_variants
from ..text.detection import FIRST_LOOK
from ..text.labels import natural_key
from ..text.spelling import Spelling
from .scope import ColumnReader, DistinctReader

LISTS_ALL_UP_TO = 400  # levels


@dataclass(frozen=True)
class ValueCounts:
    """Of the values that are not missing."""

    levels: int
    rows: int
    small: np.ndarray  # [size]: how many levels have that many rows, below RARE_ROWS
    listed: dict[Hashable, int]  # rows by value: all of them if they are few, else the common ones
    example: Hashable = None
    merges: label_variants.Merges = field(default_factory=dict)  # of the listed values

    def rows_in_levels_under(self, size: float) -> int:
        """The size is at most RARE_ROWS."""
        sizes = np.arange(RARE_ROWS)
        return int((sizes * self.small)[sizes < size].sum())

    @property
    def lists_all(self) -> bool:
        """Whether even the rarest value is listed."""
        return len(self.listed) == self.levels


def _as_levels(rows_by_value: dict[Hashable, int]) -> DistinctValues:
    size = len(rows_by_value)
    return DistinctValues(
        objects(list(rows_by_value)), np.arange(size), np.fromiter(rows_by_value.values(), np.int64, size)
    )


def _count(common_from: int, merging: Spelling | None, quote: bool, levels: DistinctValues) -> ValueCounts:
    merges: label_variants.Merges = {}
    if merging:
        merged, merges = label_variants.merged(dict(zip(levels.values(), levels.rows.tolist(), strict=True)), merging)
        levels = _as_levels(merged)
    rows = levels.rows
    positions = np.flatnonzero(rows >= (1 if rows.size <= LISTS_ALL_UP_TO else common_from))
    listed = dict(zip(levels.values(positions), rows[positions].tolist(), strict=True))
    return ValueCounts(
        levels=rows.size,
        rows=int(rows.sum()),
        small=np.bincount(rows[rows < RARE_ROWS], minlength=RARE_ROWS),
        listed=listed,
        example=min(levels.values(slice(FIRST_LOOK)), key=natural_key, default=None) if quote else None,
        merges={label: others for label, others in merges.items() if label in listed},
    )


def _merge(common_from: int, parts: list[ValueCounts]) -> ValueCounts:
    levels = sum(part.levels for part in parts)
    least = 1 if levels <= LISTS_ALL_UP_TO else common_from
    return ValueCounts(
        levels=levels,
        rows=sum(part.rows for part in parts),
        small=np.sum([part.small for part in parts], axis=0),
        listed={value: rows for part in parts for value, rows in part.listed.items() if rows >= least},
        example=min((part.example for part in parts), key=natural_key),
        merges={label: others for part in parts for label, others in part.merges.items()},
    )


def count_distinct_values(
    view: ColumnReader, *, common_from: int = RARE_ROWS, merging: Spelling | None = None, quote: bool = False
) -> PassPlan[ValueCounts]:
    """With `merging`, a value's spellings count as one. With `quote`, fetch one for a message."""
    count = partial(_count, common_from, merging, quote)
    return (yield PassByValue(DistinctReader(view), count, partial(_merge, common_from)))


def with_variants_merged(view: ColumnReader, value_counts: ValueCounts, spelling: Spelling) -> PassPlan[ValueCounts]:
    """The same census, with a value's spellings counted as one."""
    if value_counts.lists_all:
        return _count(1, spelling, value_counts.example is not None, _as_levels(value_counts.listed))
    return (yield from count_distinct_values(view, merging=spelling, quote=value_counts.example is not None))
