"""Exact order statistics of a long column, without sorting all of it."""

from typing import Protocol

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host

SORT_UP_TO = 2**16
BUCKETS = 4096


class Sorted(Protocol):
    """What the preparation asks of a column's known values in ascending order, wherever they are."""

    size: int

    def at(self, place: int) -> float:
        """The value at this place. A float32 keeps its short spelling."""

    def run(self, place: int) -> tuple[int, int]:
        """Where the values that equal the one at this place start and stop."""

    def repeats(self, most: int) -> int:
        """How many values repeat an earlier one; any number above `most`, if they are more."""


class Ordered:
    """Numbers as if sorted. They are dealt into buckets of equal width, and a bucket is sorted when it is looked at.

    A sample chooses the buckets' range. That affects the time alone, since the buckets are in order whatever it is.
    """

    def __init__(self, values: Array, backend: Backend) -> None:
        self.size = values.size
        self._values = values
        self._backend = backend
        self._bucket = None  # each value's, unless there is only one
        self._starts = np.array([0, values.size])
        self._pieces: dict[int, list[np.ndarray]] = {}  # of the buckets looked at
        if values.size <= SORT_UP_TO:
            return
        sample = np.sort(backend.sample(values))
        low, high = float(sample[sample.size // 20]), float(sample[-1 - sample.size // 20])
        if low == high:  # One value fills nine tenths, and so the whole sample's range is used.
            low, high = float(sample[0]), float(sample[-1])
        if 1e-30 < high - low < 1e30:
            position = backend.xp.clip(values, low, high)
            position -= low
            position *= (BUCKETS - 1) / (high - low)
            self._bucket = backend.convert(position, np.int16)
            self._starts = np.append(0, np.cumsum(to_host(backend.tally(Codes(self._bucket, BUCKETS)))))

    def _sort(self, bucket: int) -> list[np.ndarray]:
        """The bucket in ascending order and in main memory, as pieces that share no value."""
        backend = self._backend
        values = self._values if self._bucket is None else backend.compress(self._values, self._bucket == bucket)
        if values.size <= SORT_UP_TO:
            return [to_host(backend.xp.sort(values))]
        # So large a bucket is usually one heavy value, which needs neither sorting nor room.
        pivot = values[values.size // 2 :][:1]
        below = to_host(backend.xp.sort(backend.compress(values, values < pivot)))
        above = to_host(backend.xp.sort(backend.compress(values, values > pivot)))
        return [below, np.broadcast_to(to_host(pivot), values.size - below.size - above.size), above]

    def _around(self, place: int) -> tuple[np.ndarray, int]:
        """The sorted piece that holds this place, and the place where it starts."""
        bucket = int(np.searchsorted(self._starts, place, "right")) - 1
        if bucket not in self._pieces:
            self._pieces[bucket] = self._sort(bucket)
        start = int(self._starts[bucket])
        for piece in self._pieces[bucket]:
            if place < start + piece.size:
                break
            start += piece.size
        return piece, start

    def at(self, place: int) -> float:
        piece, start = self._around(place)
        return float(str(piece[place - start]))

    def run(self, place: int) -> tuple[int, int]:
        piece, start = self._around(place)
        if piece[0] == piece[-1]:
            return start, start + piece.size
        value = piece[place - start]
        return start + int(piece.searchsorted(value, "left")), start + int(piece.searchsorted(value, "right"))

    def repeats(self, most: int) -> int:
        for part in (self._values[: 2 * most + 2], self._values):
            found = part.size - self._backend.distinct(part).size
            if found > most:
                break
        return found
