"""Exact order statistics of a column, without sorting all of it or bringing it to one machine.

The values are assigned to ascending slots, and only each slot's rows are counted. A query for a position inside a slot
gets a provisional answer. The slots that were queried are then refined: divided into further slots or, once they are
small enough, fetched. The query is run again, until no answer is provisional.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import NUMPY, Backend
from ..backends.arrays import MAX_SAMPLED_VALUES, Array, Codes, to_host
from .column_forms import NumberColumn
from .source import Answer, PassPlan, Reader, add_up, changed_between_passes_error, request_pass

MAX_SORTED_VALUES = 2**16  # In memory, a column of no more values is simply sorted.
MAX_SLOTS = 4096  # the most slots of equal width
MIN_FETCH_LIMIT = 1024  # On Dask, a sixteenth of the values may be fetched at once, but within these two bounds.
MAX_FETCH_LIMIT = 2**20


@dataclass(frozen=True)
class _EqualWidthSlots:
    """Slots of equal width, whose first and last take all values beyond the range. So the range affects only speed."""

    low: float
    high: float
    size: int

    @classmethod
    def around(cls, sample: np.ndarray, records: int) -> "_EqualWidthSlots | None":
        """Return slots over the middle 90% of a sample, or None if it has no range that floats can divide."""
        ordered = np.sort(sample)
        low = float(ordered[ordered.size // 20])
        high = float(ordered[-1 - ordered.size // 20])
        if low == high:  # One value fills nine tenths of the sample, so its whole range is used.
            low, high = float(ordered[0]), float(ordered[-1])
        return cls(low, high, min(MAX_SLOTS, 2 + records // 64)) if 1e-30 < high - low < 1e30 else None

    def slots(self, known: "KnownValues") -> Array:
        scaled = known.backend.xp.clip(known.values, self.low, self.high)
        scaled -= self.low
        scaled *= (self.size - 1) / (self.high - self.low)
        return known.backend.convert(scaled, np.int16)

    def approximate_values(self) -> np.ndarray:
        return np.linspace(self.low, self.high, self.size)

    def is_exact(self) -> np.ndarray:
        return np.zeros(self.size, bool)


@dataclass(frozen=True, eq=False)
class _PointSlots:
    """A slot for each of some ascending distinct values, and one for each gap before, between and after them."""

    values: np.ndarray

    @property
    def size(self) -> int:
        return 2 * self.values.size + 1

    def slots(self, known: "KnownValues") -> Array:
        values = to_host(known.values)
        below = np.searchsorted(self.values, values)
        is_point = self.values[np.minimum(below, self.values.size - 1)] == values
        return known.backend.put(2 * below + is_point)

    def approximate_values(self) -> np.ndarray:
        return self.values[np.minimum(np.arange(self.size) // 2, self.values.size - 1)]

    def is_exact(self) -> np.ndarray:
        return np.arange(self.size) % 2 == 1


SlotRule = _EqualWidthSlots | _PointSlots
"""A division of the number line into `size` ascending slots.

`slots` gives each value's slot, `approximate_values` a stand-in for each slot's values, and `is_exact` a mask of the
slots that hold only that one value.
"""


@dataclass(frozen=True)
class KnownValues:
    """One partition's non-missing values, and how many rows each stands for (None for one each)."""

    values: Array
    counts: Array | None
    backend: Backend
    _slots: dict[SlotRule, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, column: NumberColumn, counts: Array | None, backend: Backend) -> "KnownValues":
        """Return a column's non-missing values, as floats."""
        present = column.present_mask(backend)
        if present is None:
            return cls(column.floats(backend), counts, backend)
        return cls(column.known_values(backend), None if counts is None else backend.compress(counts, present), backend)

    def select(self, mask: Array) -> "KnownValues":
        """Return the values that a mask selects."""
        counts = None if self.counts is None else self.backend.compress(self.counts, mask)
        return KnownValues(self.backend.compress(self.values, mask), counts, self.backend)

    def slots(self, rule: SlotRule) -> Array:
        """Return each value's slot under the rule. The result is cached."""
        if rule not in self._slots:
            self._slots[rule] = rule.slots(self)
        return self._slots[rule]


class _SlotChoice(NamedTuple):
    rule: SlotRule
    chosen: np.ndarray  # a mask of the rule's slots


SlotPath = tuple[_SlotChoice, ...]
"""A subset of the column's values: those in the chosen slots of the first rule, of them those of the second, …."""


def _values_on_path(path: SlotPath, known: KnownValues) -> KnownValues:
    backend = known.backend
    for rule, chosen in path:
        known = known.select(backend.take(backend.put(chosen), known.slots(rule)))
    return known


def _count_slots(path: SlotPath, rule: SlotRule, known: KnownValues) -> np.ndarray:
    """Return [2, slot]: the number of records on the path in each slot, and then the number of rows."""
    known = _values_on_path(path, known)
    slots = Codes(known.slots(rule), rule.size)
    records = to_host(known.backend.tally(slots))
    rows = records if known.counts is None else to_host(known.backend.tally(slots, known.counts))
    return np.stack([records, rows])


def _sample_values(path: SlotPath, step: int, known: KnownValues) -> np.ndarray:
    """Return every `step`-th of the values on the path, in main memory."""
    return to_host(_values_on_path(path, known).values)[::step].copy()


def _fetch_distinct(path: SlotPath, known: KnownValues) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values on the path, and their row counts."""
    known = _values_on_path(path, known)
    return known.backend.count_distinct(known.values, known.counts)


def merge_distinct(summaries: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Merge the partitions' results of `count_distinct`: ascending values, and their row counts."""
    values, rows = zip(*summaries, strict=True)
    return NUMPY.count_distinct(np.concatenate(values), np.concatenate(rows))


def merge_samples(samples: Sequence[np.ndarray]) -> np.ndarray:
    """Return one sample from those of several partitions, thinned so that it stays small."""
    joined = np.concatenate(samples)
    return joined[:: 1 + joined.size // (2 * MAX_SAMPLED_VALUES)]


class LocatedValues(NamedTuple):
    """The values at some positions of the sorted column, and where each one's run of ties starts and stops."""

    values: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class _SlotCounts:
    """A node in the tree of refinements: the values on one path, counted by slot.

    With no rule, each slot is one distinct value. A child refines several of the node's slots at once.
    """

    def __init__(
        self, path: SlotPath, rule: SlotRule | None, values: np.ndarray, records: np.ndarray, rows: np.ndarray
    ) -> None:
        self.path = path
        self.rule = rule
        self.values = values
        self.records = records
        self.rows = rows
        self.bounds = np.append(0, np.cumsum(rows))
        self.is_exact = rule.is_exact() if rule else np.ones(values.size, bool)
        self.needs_refining = np.zeros(values.size, bool)
        self.children: list[_SlotCounts] = []
        self.child_of = np.full(values.size, -1)  # for each slot, the child that refines it, or −1
        self.shift = np.zeros(values.size, np.int64)  # for each slot, what turns a position here into the child's

    def locate(self, positions: np.ndarray) -> LocatedValues:
        """Return the values at these positions among the node's rows, and mark the slots that gave provisional ones."""
        slots = self.bounds.searchsorted(positions, "right") - 1
        located = LocatedValues(self.values[slots], self.bounds[slots], self.bounds[slots + 1])
        if self.rule is None:
            return located
        child_of = self.child_of[slots]
        provisional = ~self.is_exact[slots] & (child_of < 0)
        self.needs_refining[slots[provisional]] = True
        located.starts[provisional] = positions[provisional]
        located.stops[provisional] = positions[provisional] + 1
        for number in set(child_of.tolist()) - {-1}:
            inside = child_of == number
            shift = self.shift[slots[inside]]
            inner = self.children[number].locate(positions[inside] + shift)
            located.values[inside] = inner.values
            located.starts[inside] = inner.starts - shift
            located.stops[inside] = inner.stops - shift
        return located

    def add_child(self, child: "_SlotCounts") -> None:
        """Add the node that refines the marked slots, and clear the marks."""
        rows = self.rows[self.needs_refining]
        if child.bounds[-1] != rows.sum():
            raise changed_between_passes_error("A row")
        self.shift[self.needs_refining] = np.cumsum(rows) - rows - self.bounds[:-1][self.needs_refining]
        self.child_of[self.needs_refining] = len(self.children)
        self.children.append(child)
        self.needs_refining = np.zeros_like(self.needs_refining)

    def unrefined(self) -> list["_SlotCounts"]:
        """Return the nodes, from this one down, that have given a provisional answer."""
        below = [node for child in self.children for node in child.unrefined()]
        return [self, *below] if self.needs_refining.any() else below


class OrderStatistics:
    """A column's rows as if they were sorted. Its answers may be provisional, until `query_order_statistics` returns.

    Attributes:
        size: The number of rows.
        locate: Takes an array of positions, and returns their `LocatedValues`.
    """

    def __init__(self, root: _SlotCounts) -> None:
        self.size = int(root.bounds[-1])
        self.locate = root.locate

    def value_at(self, position: int) -> float:
        """Return the value at this position. A float32 goes by its shortest decimal, so 0.1 stays 0.1."""
        return float(str(self.locate(np.array([position])).values[0]))

    def tie_range(self, position: int) -> tuple[int, int]:
        """Return the positions at which the values equal to the one at this position start and stop."""
        located = self.locate(np.array([position]))
        return int(located.starts[0]), int(located.stops[0])


def _count_in_slots(
    reader: Reader[KnownValues], path: SlotPath, rule: SlotRule, dtype: np.dtype
) -> PassPlan[_SlotCounts]:
    """Count the values on the path in the rule's slots, and return their node."""
    records, rows = yield from request_pass(reader, partial(_count_slots, path, rule), add_up)
    return _SlotCounts(path, rule, rule.approximate_values().astype(dtype), records, rows)


def _refine(reader: Reader[KnownValues], path: SlotPath, records: int, max_fetched: float) -> PassPlan[_SlotCounts]:
    """Return a node for the `records` values on the path: fetched if few, or else counted around a sample of them."""
    if records <= max_fetched:
        values, rows = yield from request_pass(reader, partial(_fetch_distinct, path), merge_distinct)
        return _SlotCounts(path, None, values, rows, rows)
    step = int(4 * records // max_fetched)
    points = np.unique((yield from request_pass(reader, partial(_sample_values, path, step), np.concatenate)))
    if not points.size:
        raise changed_between_passes_error("A row")
    return (yield from _count_in_slots(reader, path, _PointSlots(points), points.dtype))


def query_order_statistics(
    reader: Reader[KnownValues],
    query: Callable[[OrderStatistics], Answer],
    *,
    records: int,
    sample: np.ndarray | None,
    is_distributed: bool,
    queried_positions: int = 0,
) -> PassPlan[Answer]:
    """Return a query's exact answer on all the values that the reader finds.

    Args:
        query: A function of the sorted column. It is called repeatedly, so it must have no side effects.
        records: The number of values, at least 1.
        sample: A sample of the values if they are floats, or else None.
        is_distributed: Whether summaries are sent between processes, and so must be small.
        queried_positions: How many positions the query reads, if that is thousands.
    """
    max_fetched = np.inf
    if is_distributed:
        max_fetched = max(MIN_FETCH_LIMIT, min(MAX_FETCH_LIMIT, records // 16), 32 * queried_positions)
    is_too_long_to_sort = records > min(MAX_SORTED_VALUES, max_fetched)
    equal_slots = _EqualWidthSlots.around(sample, records) if sample is not None and is_too_long_to_sort else None
    if equal_slots and sample is not None:
        root = yield from _count_in_slots(reader, (), equal_slots, sample.dtype)
    else:
        root = yield from _refine(reader, (), records, max_fetched)

    while True:
        answer = query(OrderStatistics(root))
        unrefined = root.unrefined()
        if not unrefined:
            return answer
        for node in unrefined:
            assert node.rule is not None
            path = (*node.path, _SlotChoice(node.rule, node.needs_refining))
            marked_records = int(node.records[node.needs_refining].sum())
            child = yield from _refine(reader, path, marked_records, max_fetched)
            node.add_child(child)
