"""A back end's steps over rows, in array operations that NumPy and CuPy share."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from types import TracebackType
from typing import Any, Self

import numpy as np

from .algebra import Algebra
from .arrays import MAGNITUDES, MISSING_NUMBER, MIXERS, SAMPLE_SIZE, Array, Codes, Item, Result, code_type, to_host


def _consecutive(values: np.ndarray) -> bool:
    return values.tolist() == list(range(values[0], values[0] + values.size))


class RowSteps:
    """They take and return contiguous arrays of one dimension, which `put` has placed. Use it in a `with` block."""

    name: str
    xp: Any = np
    algebra = Algebra()

    def __init__(self, memory_budget: int) -> None:
        self.memory_budget = memory_budget
        self.held: dict[Hashable, Any] = {}  # what steps leave for later ones; it goes when the `with` block ends

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, _error: object, trace: TracebackType | None) -> None:
        """Release threads and device memory."""
        self.held.clear()

    def put(self, array: Array) -> Array:
        """The array, contiguous and where this back end computes. It may share the caller's memory."""
        return np.ascontiguousarray(to_host(array))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterable[Result]:
        """Apply the function to every item, side by side if the back end has threads."""
        return map(function, items)

    def convert(self, values: Array, dtype: type) -> Array:
        """A copy in another type. CuPy's kernels take a subnormal float32 for 0, so every back end makes it 0."""
        converted = values.astype(dtype)
        if converted.dtype == np.float32:
            converted *= ~(abs(converted) < float(np.finfo(np.float32).tiny))
        return converted

    def any(self, mask: Array) -> bool:
        """Whether any element is true."""
        return bool(mask.any())

    def all(self, mask: Array) -> bool:
        """Whether every element is true."""
        return bool(mask.all())

    def count(self, mask: Array) -> int:
        """How many elements are true."""
        return int(np.count_nonzero(mask))

    def are_whole(self, values: Array) -> bool:
        """Whether no number has a fraction, and none is NaN."""
        return values.dtype.kind != "f" or self.all(self.xp.rint(values) == values)

    def ranks(self, mask: Array) -> Array:
        """At each true place of the mask, how many true places come before it, as int32."""
        return self.xp.cumsum(mask, dtype=np.int32) - 1

    def positions(self, mask: Array) -> Array:
        """The places at which the mask is true, as int64."""
        return np.flatnonzero(mask)

    def take(self, table: Array, positions: Array) -> Array:
        """table[places]. No place is negative."""
        return table[positions]

    def compress(self, values: Array, mask: Array) -> Array:
        """values[mask]."""
        return values[mask]

    def sample(self, values: Array) -> np.ndarray:
        """Up to SAMPLE_SIZE evenly spaced values, in main memory."""
        return values[:: 1 + values.size // SAMPLE_SIZE]

    def mark_runs(self, values: Array) -> Array:
        """A mask of the places at which a run of equal values starts. One more true place marks the end."""
        starts = np.ones(values.size + 1, bool)
        np.not_equal(values[1:], values[:-1], out=starts[1:-1])
        return starts

    def distinct(self, values: Array) -> Array:
        """The distinct values in ascending order. There must be no NaN."""
        ordered = self.xp.sort(values)
        return self.compress(ordered, self.mark_runs(ordered)[:-1])

    def count_distinct(self, values: Array, counts: Array | None) -> tuple[np.ndarray, np.ndarray]:
        """In main memory: the distinct values in ascending order, and the rows of each. There must be no NaN."""
        if counts is None:
            ordered = self.xp.sort(values)
            bounds = self.positions(self.mark_runs(ordered))
            return to_host(self.take(ordered, bounds[:-1])), np.diff(to_host(bounds))
        order, rank, bounds = self.sort(values)
        distinct = self.take(values, self.take(order, bounds[:-1]))
        return to_host(distinct), to_host(self.tally(Codes(rank, distinct.size), self.take(counts, order)))

    def digitize(self, values: Array, thresholds: np.ndarray) -> Codes:
        """Code each number by how many of the ascending thresholds it reaches, and NaN by the code after the last."""
        size = thresholds.size + 2
        reached = self.xp.searchsorted(self.put(thresholds), values, "right") if thresholds.size else 0
        return Codes(self.xp.where(values == values, reached, size - 1).astype(code_type(size)), size)

    def recode(self, codes: Codes, new: np.ndarray) -> Codes:
        """Replace each code c by new[c]."""
        size = int(new.max()) + 1
        return Codes(self.look_up(new.astype(code_type(size)), codes), size)

    def look_up(self, table: np.ndarray, codes: Codes) -> Array:
        """Each code's entry in a table in main memory."""
        return self.take(self.put(table), self.pack([codes]).values if codes.offset else codes.values)

    def translate(self, codes: Codes, new: np.ndarray, in_use: np.ndarray | None = None) -> Codes:
        """As `recode`. But where the codes in use differ from the new ones by a constant, only the offset changes."""
        low, high = 0, codes.size - 1
        if in_use is not None:
            low, high = int(in_use[0]), int(in_use[-1])
        elif not _consecutive(new):
            low, high = (int(end) - codes.offset for end in (codes.values.min(), codes.values.max()))
        if _consecutive(new[low : high + 1]):
            return Codes(codes.values, int(new[high]) + 1, codes.offset + low - int(new[low]))
        return self.recode(codes, new)

    def pack(self, columns: Sequence[Codes]) -> Codes:
        """One key per row, in the rows' lexicographic order. Keys are renumbered densely before they would overflow."""
        digits: list[Codes] = []
        size = 1
        for column in columns:
            if size * column.size >= 2**62:
                digits = [self.number(self.pack(digits))[0]]
                size = digits[0].size
            digits.append(column)
            size *= column.size
        return Codes(self._as_number(digits, np.int32 if size < 2**31 else np.int64), size)

    def _as_number(self, digits: Sequence[Codes], dtype: type) -> Array:
        keys: np.ndarray = np.zeros(digits[0].values.size, dtype)
        for values, size, offset in digits:
            keys *= size
            keys += values.astype(np.int64) - offset
        return keys

    def mix(self, hashes: Array, values: Array) -> None:
        """Stir a number, as a float64, into each uint64 hash, in place. All NaNs count alike, as do 0 and −0."""
        values = values.astype(np.float64, copy=False)
        hashes ^= self.xp.where(values == values, values + 0.0, MISSING_NUMBER).view(np.uint64)
        hashes += np.uint64(MIXERS[0])
        for mixer in MIXERS[1:]:
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(mixer)
        hashes ^= hashes >> np.uint64(32)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        """Per key, the number of rows or the sum of their integer weights, as int64. The keys have no offset."""
        out = np.zeros(keys.size, np.int64)
        np.add.at(out, keys.values, 1 if weights is None else weights.astype(np.int64, copy=False))
        return out

    def tally_together(self, columns: Sequence[Codes], weights: Array | None = None) -> Array:
        """As `tally`, per combination of these few columns' codes."""
        return self.tally(self.pack(columns), weights)

    def tally_magnitudes(self, values: Array, weights: Array | None) -> Array:
        """As `tally`, by the floats' magnitudes, from the least."""
        with np.errstate(over="ignore", invalid="ignore"):
            upper_bits = self.convert(values, np.float32).view(np.int32) >> 16
        return self.tally_together([Codes(upper_bits, MAGNITUDES, -MAGNITUDES // 2)], weights)

    def sort(self, keys: Array) -> tuple[Array, Array, Array]:
        """Return the rows in order of key, each one's rank among the distinct keys, and the bounds of their runs."""
        order = self.xp.argsort(keys)
        starts = self.mark_runs(self.take(keys, order))
        return order, self.ranks(starts[:-1]), self.positions(starts)

    def number(self, keys: Codes) -> tuple[Codes, Array]:
        """Number the distinct keys in ascending order. Return each row's number, and one row for each number."""
        rows = keys.values.size
        if keys.size <= 4 * rows:
            examples = self._find_examples(keys)
            used = examples >= 0
            index = self.take(self.ranks(used), keys.values)
            examples = self.compress(examples, used)
        else:
            order, rank, bounds = self.sort(keys.values)
            index = self.xp.empty(rows, np.int32)
            index[order] = rank
            examples = self.convert(self.take(order, bounds[:-1]), np.int32)
        return Codes(index, examples.size), examples

    def _find_examples(self, keys: Codes) -> Array:
        examples = np.full(keys.size, -1, np.int32)
        examples[keys.values] = np.arange(keys.values.size, dtype=np.int32)
        return examples

    def fetch_codes(self, codes: Codes, rows: Array) -> Codes:
        """These rows' codes in main memory, with no offset and in the narrowest type."""
        values = to_host(self.take(codes.values, rows)).astype(np.int64) - codes.offset
        return Codes(values.astype(code_type(codes.size)), codes.size)
