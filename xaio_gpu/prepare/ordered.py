"""Exact order statistics of a long column, without sorting all of it."""

from typing import Protocol

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host

SORT_UP_TO = 2**16
BUCKETS = 4096


def distinct(values: Array, backend: Backend) -> Array:
    """The distinct values in ascending order. There must be no NaN."""
    ordered = backend.xp.sort(values)
    first = backend.xp.ones(ordered.size, bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return ordered[first]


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
        self.size, self._values, self._backend = values.size, values, backend
        self._bucket, self._starts = None, np.array([0, values.size])
        self._sorted: dict[int, Array] = {}
        if values.size <= SORT_UP_TO:
            return
        sample = np.sort(to_host(values[:: 1 + values.size // 1000]))
        low, high = float(sample[sample.size // 20]), float(sample[-1 - sample.size // 20])
        if low == high:  # One value fills nine tenths, and so the whole sample's range is used.
            low, high = float(sample[0]), float(sample[-1])
        if 1e-30 < high - low < 1e30:
            position = backend.xp.clip(values, low, high)
            position -= low
            position *= (BUCKETS - 1) / (high - low)
            self._bucket = position.astype(np.int16)
            self._starts = np.append(0, np.cumsum(to_host(backend.tally(Codes(self._bucket, BUCKETS)))))

    def _sort(self, values: Array) -> Array:
        xp = self._backend.xp
        if values.size <= SORT_UP_TO:
            return xp.sort(values)
        pivot = values[values.size // 2]  # So large a bucket is usually one heavy value, which needs no sorting.
        below, above = xp.sort(values[values < pivot]), xp.sort(values[values > pivot])
        ordered = xp.empty(values.size, values.dtype)
        ordered[:], ordered[: below.size], ordered[values.size - above.size :] = pivot, below, above
        return ordered

    def _around(self, place: int) -> tuple[Array, int]:
        """The sorted bucket that holds this place, and the place where it starts."""
        bucket = int(np.searchsorted(self._starts, place, "right")) - 1
        if bucket not in self._sorted:
            inside = self._values if self._bucket is None else self._values[self._bucket == bucket]
            self._sorted[bucket] = self._sort(inside)
        return self._sorted[bucket], int(self._starts[bucket])

    def at(self, place: int) -> float:
        bucket, start = self._around(place)
        return float(str(to_host(bucket[place - start : place - start + 1])[0]))

    def run(self, place: int) -> tuple[int, int]:
        bucket, start = self._around(place)
        value, search = bucket[place - start : place - start + 1], self._backend.xp.searchsorted
        return start + int(search(bucket, value, "left")[0]), start + int(search(bucket, value, "right")[0])

    def repeats(self, most: int) -> int:
        for part in (self._values[: 2 * most + 2], self._values):
            if (found := part.size - distinct(part, self._backend).size) > most:
                break
        return found
