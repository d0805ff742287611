"""Exact order statistics of a column, without sorting all of it or bringing it to one place.

The values are dealt into slots, and only each slot's rows are counted. A question whose answer lies inside a slot gets
a provisional one. The slots that were asked about are then dealt out in turn or, once they are small enough, fetched,
and the question is put again, until nothing is provisional.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN, Backend
from ..backends.arrays import SAMPLE_SIZE, Array, Codes, to_host
from .columns import NumberColumn
from .source import Answer, PassPlan, Reader, add_up, ask, changed_error

SORT_UP_TO = 2**16  # In memory, a column of no more values is simply sorted.
BUCKETS = 4096
MIN_SENT = 1024
MAX_SENT = 2**20


@dataclass(frozen=True)
class _EqualWidthSlots:
    """Slots of equal width. Their range affects the time alone, since they are in order whatever it is."""

    low: float
    high: float
    size: int

    @classmethod
    def around(cls, sample: np.ndarray, records: int) -> "_EqualWidthSlots | None":
        """None if the sample has no range that floats can divide."""
        ordered = np.sort(sample)
        low = float(ordered[ordered.size // 20])
        high = float(ordered[-1 - ordered.size // 20])
        if low == high:  # One value fills nine tenths, and so the whole sample's range is used.
            low, high = float(ordered[0]), float(ordered[-1])
        return cls(low, high, min(BUCKETS, 2 + records // 64)) if 1e-30 < high - low < 1e30 else None

    def slots(self, known: "KnownValues") -> Array:
        position = known.backend.xp.clip(known.values, self.low, self.high)
        position -= self.low
        position *= (self.size - 1) / (self.high - self.low)
        return known.backend.convert(position, np.int16)

    def guesses(self) -> np.ndarray:
        return np.linspace(self.low, self.high, self.size)

    def exact(self) -> np.ndarray:
        return np.zeros(self.size, bool)


@dataclass(frozen=True, eq=False)
class _PointSlots:
    """A slot for each of some distinct values, and one for each gap around them."""

    values: np.ndarray

    @property
    def size(self) -> int:
        return 2 * self.values.size + 1

    def slots(self, known: "KnownValues") -> Array:
        values = to_host(known.values)
        below = np.searchsorted(self.values, values)
        is_point = self.values[np.minimum(below, self.values.size - 1)] == values
        return known.backend.put(2 * below + is_point)

    def guesses(self) -> np.ndarray:
        return self.values[np.minimum(np.arange(self.size) // 2, self.values.size - 1)]

    def exact(self) -> np.ndarray:
        return np.arange(self.size) % 2 == 1


SlotRule = _EqualWidthSlots | _PointSlots


@dataclass(frozen=True)
class KnownValues:
    """One partition's values, none of them NaN, and how many rows each stands for."""

    values: Array
    counts: Array | None
    backend: Backend
    _slots: dict[SlotRule, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, column: NumberColumn, counts: Array | None, backend: Backend) -> "KnownValues":
        """The column's numbers that are not missing, as floats."""
        present = column.present(backend)
        if present is None:
            return cls(column.floats(backend), counts, backend)
        return cls(column.known(backend), None if counts is None else backend.compress(counts, present), backend)

    def only(self, mask: Array) -> "KnownValues":
        """The lines that a mask selects."""
        counts = None if self.counts is None else self.backend.compress(self.counts, mask)
        return KnownValues(self.backend.compress(self.values, mask), counts, self.backend)

    def slots(self, dealer: SlotRule) -> Array:
        """Each value's slot."""
        if dealer not in self._slots:
            self._slots[dealer] = dealer.slots(self)
        return self._slots[dealer]


class _Cut(NamedTuple):
    dealer: SlotRule
    chosen: np.ndarray  # a mask of its slots


CutPath = tuple[_Cut, ...]
"""Leads from the whole column to some of its values."""


def _follow(path: CutPath, known: KnownValues) -> KnownValues:
    backend = known.backend
    for dealer, chosen in path:
        known = known.only(backend.take(backend.put(chosen), known.slots(dealer)))
    return known


def _count_slots(path: CutPath, dealer: SlotRule, known: KnownValues) -> np.ndarray:
    """[lines or rows, slot]."""
    known = _follow(path, known)
    slots = Codes(known.slots(dealer), dealer.size)
    records = to_host(known.backend.tally(slots))
    rows = records if known.counts is None else to_host(known.backend.tally(slots, known.counts))
    return np.stack([records, rows])


def _glimpse(path: CutPath, step: int, known: KnownValues) -> np.ndarray:
    return to_host(_follow(path, known).values)[::step].copy()


def _fetch(path: CutPath, known: KnownValues) -> tuple[np.ndarray, np.ndarray]:
    known = _follow(path, known)
    return known.backend.count_distinct(known.values, known.counts)


def merge_distinct(summaries: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Merge what `count_distinct` gave."""
    values, rows = zip(*summaries, strict=True)
    return PLAIN.count_distinct(np.concatenate(values), np.concatenate(rows))


def merge_samples(samples: Sequence[np.ndarray]) -> np.ndarray:
    """One sample from those of several partitions, thinned so that it stays small."""
    joined = np.concatenate(samples)
    return joined[:: 1 + joined.size // (2 * SAMPLE_SIZE)]


class LocatedValues(NamedTuple):
    """The values at some places in ascending order, and where the runs of values that equal them start and stop."""

    values: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class _SlotCounts:
    """Some of the column's values in slots. Without a dealer, each slot is one distinct value."""

    def __init__(
        self, path: CutPath, dealer: SlotRule | None, values: np.ndarray, records: np.ndarray, rows: np.ndarray
    ) -> None:
        self.path = path
        self.dealer = dealer
        self.values = values
        self.records = records
        self.rows = rows
        self.bounds = np.append(0, np.cumsum(rows))
        self.exact = dealer.exact() if dealer else np.ones(values.size, bool)
        self.asked = np.zeros(values.size, bool)
        # A child holds several slots. For each slot: its child's number or -1, and from a place here to one there.
        self.children: list[_SlotCounts] = []
        self.child_of = np.full(values.size, -1)
        self.shift = np.zeros(values.size, np.int64)

    def locate(self, positions: np.ndarray) -> LocatedValues:
        slots = self.bounds.searchsorted(positions, "right") - 1
        found = LocatedValues(self.values[slots], self.bounds[slots], self.bounds[slots + 1])
        if self.dealer is None:
            return found
        child_of = self.child_of[slots]
        provisional = ~self.exact[slots] & (child_of < 0)
        self.asked[slots[provisional]] = True
        found.starts[provisional] = positions[provisional]
        found.stops[provisional] = positions[provisional] + 1
        for number in set(child_of.tolist()) - {-1}:
            inside = child_of == number
            shift = self.shift[slots[inside]]
            inner = self.children[number].locate(positions[inside] + shift)
            found.values[inside] = inner.values
            found.starts[inside] = inner.starts - shift
            found.stops[inside] = inner.stops - shift
        return found

    def adopt(self, child: "_SlotCounts") -> None:
        """Take a node of the values in the slots that were asked about."""
        rows = self.rows[self.asked]
        if child.bounds[-1] != rows.sum():
            raise changed_error("A row")
        self.shift[self.asked] = np.cumsum(rows) - rows - self.bounds[:-1][self.asked]
        self.child_of[self.asked] = len(self.children)
        self.children.append(child)
        self.asked = np.zeros_like(self.asked)

    def waiting(self) -> list["_SlotCounts"]:
        """The nodes, from here down, that have given a provisional answer."""
        below = [node for child in self.children for node in child.waiting()]
        return [self, *below] if self.asked.any() else below


class OrderStatistics:
    """A column as if it were sorted, as far as that is known."""

    def __init__(self, root: _SlotCounts) -> None:
        self.size = int(root.bounds[-1])
        self.locate = root.locate

    def at(self, position: int) -> float:
        """The value at this place. A float32 keeps its short spelling."""
        return float(str(self.locate(np.array([position])).values[0]))

    def run(self, position: int) -> tuple[int, int]:
        """Where the values that equal the one at this place start and stop."""
        found = self.locate(np.array([position]))
        return int(found.starts[0]), int(found.stops[0])


def _dealt(reader: Reader[KnownValues], path: CutPath, dealer: SlotRule, dtype: np.dtype) -> PassPlan[_SlotCounts]:
    records, rows = yield from ask(reader, partial(_count_slots, path, dealer), add_up)
    return _SlotCounts(path, dealer, dealer.guesses().astype(dtype), records, rows)


def _look_into(reader: Reader[KnownValues], path: CutPath, records: int, max_fetched: float) -> PassPlan[_SlotCounts]:
    if records <= max_fetched:
        values, rows = yield from ask(reader, partial(_fetch, path), merge_distinct)
        return _SlotCounts(path, None, values, rows, rows)
    step = int(4 * records // max_fetched)
    points = np.unique((yield from ask(reader, partial(_glimpse, path, step), np.concatenate)))
    if not points.size:
        raise changed_error("A row")
    return (yield from _dealt(reader, path, _PointSlots(points), points.dtype))


def answer_in_order(
    reader: Reader[KnownValues],
    question: Callable[[OrderStatistics], Answer],
    *,
    records: int,
    sample: np.ndarray | None,
    travels: bool,
    positions_asked: int = 0,
) -> PassPlan[Answer]:
    """The question's answer, on all the values that the reader finds.

    Args:
        lines: How many values there are, at least 1.
        sample: Some of them, if they are floats.
        travels: Whether summaries must be small.
        positions_asked: How many places the question asks about, if that is thousands.
    """
    max_fetched = max(MIN_SENT, min(MAX_SENT, records // 16), 32 * positions_asked) if travels else np.inf
    is_long = records > min(SORT_UP_TO, max_fetched)
    buckets = _EqualWidthSlots.around(sample, records) if sample is not None and is_long else None
    if buckets and sample is not None:
        root = yield from _dealt(reader, (), buckets, sample.dtype)
    else:
        root = yield from _look_into(reader, (), records, max_fetched)

    while True:
        answer = question(OrderStatistics(root))
        waiting = root.waiting()
        if not waiting:
            return answer
        for node in waiting:
            assert node.dealer is not None
            path = (*node.path, _Cut(node.dealer, node.asked))
            node.adopt((yield from _look_into(reader, path, int(node.records[node.asked].sum()), max_fetched)))
