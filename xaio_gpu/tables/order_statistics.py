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
from .column_forms import MAX_TALLIED_VALUES, NumberColumn
from .source import Answer, PassPlan, Reader, add_up, changed_between_passes_error, request_pass

MAX_SORTED_VALUES = MAX_TALLIED_VALUES  # the most values that are fetched and sorted at once, except on Dask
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
        return known.backend.cut_evenly(known.values, self.low, self.high, self.size).values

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
        backend = known.backend
        reached = backend.digitize(known.values, self.values)
        last_reached = backend.look_up(np.append(self.values[:1], self.values), reached)
        gap_after = backend.look_up(2 * np.arange(reached.size, dtype=np.int32), reached)
        return backend.apply(np.subtract, gap_after, backend.apply(np.equal, known.values, last_reached))

    def approximate_values(self) -> np.ndarray:
        return self.values[np.minimum(np.arange(self.size) // 2, self.values.size - 1)]

    def is_exact(self) -> np.ndarray:
        return np.arange(self.size) % 2 == 1


SlotRule = _EqualWidthSlots | _PointSlots
"""A division of the number line into `size` ascending slots.

`slots` gives each value's slot, `approximate_values` a stand-in for each slot's values, and `is_exact` a mask of the
slots that hold only that one value.
"""


@dataclass(frozen=True, eq=False)
class _SlotChoice:
    rule: SlotRule
    chosen: np.ndarray  # a mask of the rule's slots


SlotPath = tuple[_SlotChoice, ...]
"""A subset of the column's values: those in the chosen slots of the first rule, of them those of the second, …."""


@dataclass(frozen=True)
class KnownValues:
    """One partition's non-missing values, and how many rows each stands for (None for one each)."""

    values: Array
    counts: Array | None
    backend: Backend
    is_tallied: bool = False  # whether the values are ascending and distinct, and in main memory with their counts
    _slots: dict[SlotRule, Array] = field(default_factory=dict)
    _subsets: dict[_SlotChoice, "KnownValues"] = field(default_factory=dict)

    @classmethod
    def of(cls, column: NumberColumn, counts: Array | None, backend: Backend) -> "KnownValues":
        """Return a column's non-missing values, as floats. They are tallied if few are distinct."""
        if counted := column.count_if_few(backend, counts):
            distinct, rows = counted
            floats = NumberColumn(distinct).floats(NUMPY)  # Integers beyond 2^53 may become equal.
            return cls(floats, rows, NUMPY, is_tallied=NUMPY.all(floats[:-1] < floats[1:]))
        present = column.present_mask(backend)
        if present is None:
            return cls(column.floats(backend), counts, backend)
        return cls(column.known_values(backend), None if counts is None else backend.compress(counts, present), backend)

    def _select(self, codes: Codes, chosen: np.ndarray) -> "KnownValues":
        """Return the values whose codes are among those that the mask `chosen` selects."""
        backend = self.backend
        mask = backend.look_up(chosen, codes)
        counts = None if self.counts is None else backend.compress(self.counts, mask)
        return KnownValues(backend.compress(self.values, mask), counts, backend)

    def count_distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct values in ascending order, and the rows of each, in main memory."""
        if self.is_tallied and self.counts is not None:
            return self.values, self.counts
        return self.backend.count_distinct(self.values, self.counts)

    def common_values(self, min_rows: int) -> np.ndarray:
        """Return the values that have at least so many rows, in main memory.

        Only a value whose hash has that many rows can be one, so in most columns next to none need to be counted.
        """
        if self.is_tallied and self.counts is not None:
            return self.values[self.counts >= min_rows]
        slots = self.backend.hash_into_slots(self.values)
        is_crowded = to_host(self.backend.tally(slots, self.counts)) >= min_rows
        if not is_crowded.any():
            return np.zeros(0)
        suspects = self._select(slots, is_crowded)
        return self.backend.count_distinct(suspects.values, suspects.counts, min_rows)[0]

    def rows_below(self, points: np.ndarray) -> np.ndarray:
        """Return the number of rows below each of some points, which the values' type must hold. NaN is above all."""
        if self.is_tallied and self.counts is not None:
            return np.append(0, np.cumsum(self.counts))[np.searchsorted(self.values, points)]
        thresholds = np.unique(points[~np.isnan(points)])
        codes = self.backend.digitize(self.values, thresholds.astype(self.values.dtype))
        return np.cumsum(to_host(self.backend.tally(codes, self.counts)))[np.searchsorted(thresholds, points)]

    def slots(self, rule: SlotRule) -> Codes:
        """Return each value's slot under the rule. The result is cached."""
        if rule not in self._slots:
            self._slots[rule] = rule.slots(self)
        return Codes(self._slots[rule], rule.size)

    def on_path(self, path: SlotPath) -> "KnownValues":
        """Return the values on the path. The result is cached."""
        if not path:
            return self
        choice = path[0]
        if choice not in self._subsets:
            self._subsets[choice] = self._select(self.slots(choice.rule), choice.chosen)
        return self._subsets[choice].on_path(path[1:])


def _count_slots(path: SlotPath, rule: SlotRule, known: KnownValues) -> np.ndarray:
    """Return [2, slot]: the number of records on the path in each slot, and then the number of rows."""
    known = known.on_path(path)
    slots = known.slots(rule)
    records = to_host(known.backend.tally(slots))
    rows = records if known.counts is None else to_host(known.backend.tally(slots, known.counts))
    return np.stack([records, rows])


def _sample_values(path: SlotPath, step: int, known: KnownValues) -> np.ndarray:
    """Return every `step`-th of the values on the path, in main memory."""
    return to_host(known.backend.put(known.on_path(path).values[::step]))


def _fetch_distinct(path: SlotPath, known: KnownValues) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values on the path, and their row counts."""
    return known.on_path(path).count_distinct()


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

    def run_at(self, position: int, min_rows: int) -> tuple[np.generic, int, int]:
        """Return the value at one position, and the start and the stop of its run of ties.

        The answer is provisional if a slot is not yet refined. That slot is marked, if it has at least `min_rows`.
        """
        slot = self.bounds.searchsorted(position, "right") - 1
        if self.is_exact[slot]:
            return self.values[slot], int(self.bounds[slot]), int(self.bounds[slot + 1])
        if self.child_of[slot] < 0:
            self.needs_refining[slot] |= self.rows[slot] >= min_rows
            return self.values[slot], position, position + 1
        shift = int(self.shift[slot])
        value, start, stop = self.children[self.child_of[slot]].run_at(position + shift, min_rows)
        return value, start - shift, stop - shift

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
        self._root = root

    def value_at(self, position: int) -> float:
        """Return the value at this position. A float32 goes by its shortest decimal, so 0.1 stays 0.1."""
        return float(str(self._root.run_at(position, 0)[0]))

    def tie_range(self, position: int, min_rows: int = 0) -> tuple[int, int]:
        """Return the positions at which the values equal to the one at this position start and stop.

        A run of fewer than `min_rows` may be given as shorter than it is, which saves refining its slot.
        """
        return self._root.run_at(position, min_rows)[1:]


def _count_in_slots(
    reader: Reader[KnownValues], path: SlotPath, rule: SlotRule, dtype: np.dtype
) -> PassPlan[_SlotCounts]:
    """Count the values on the path in the rule's slots, and return their node."""
    records, rows = yield from request_pass(reader, partial(_count_slots, path, rule), add_up)
    return _SlotCounts(path, rule, rule.approximate_values().astype(dtype), records, rows)


def _refine(reader: Reader[KnownValues], path: SlotPath, records: int, max_fetched: int) -> PassPlan[_SlotCounts]:
    """Return a node for the `records` values on the path: fetched if few, or else counted around a sample of them."""
    if records <= max_fetched:
        values, rows = yield from request_pass(reader, partial(_fetch_distinct, path), merge_distinct)
        return _SlotCounts(path, None, values, rows, rows)
    step = 4 * records // max_fetched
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
    max_fetched = max(MIN_FETCH_LIMIT, min(MAX_FETCH_LIMIT, records // 16)) if is_distributed else MAX_SORTED_VALUES
    max_fetched = max(max_fetched, 32 * queried_positions)
    equal_slots = _EqualWidthSlots.around(sample, records) if sample is not None and records > max_fetched else None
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
