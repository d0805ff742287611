"""A back end's operations on rows, written in the array operations that NumPy and CuPy share."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import TracebackType
from typing import Any, Self, TypeVar

import numpy as np

from .algebra import Algebra
from .arrays import HASH_MIXERS, MAX_SAMPLED_VALUES, N_MAGNITUDES, NAN_STAND_IN, Array, Codes, code_type, to_host

Item = TypeVar("Item")
ItemResult = TypeVar("ItemResult")  # what the function that is given to `map` returns for one item

HASH_SLOT_BITS = 14  # `hash_into_slots` has 2 to this power slots.


def even_cuts(size: int, parts: int) -> list[tuple[int, int]]:
    """Return the starts and the stops of so many runs that cover range(size), and differ in length by at most 1."""
    return list(itertools.pairwise(size * part // parts for part in range(parts + 1)))


def _are_consecutive(values: np.ndarray) -> bool:
    first = int(values[0])
    return values.tolist() == list(range(first, first + values.size))


class RowOperations:
    """The operations on rows that every back end has, in their plain versions. Use it in a `with` block.

    Unless they say otherwise, the operations take and return contiguous arrays of one dimension, which lie where `put`
    places them. `cpu` and `cuda` override some with kernels that give the same results.
    """

    name: str
    xp: Any = np  # the array module: NumPy or CuPy
    algebra = Algebra()

    def __init__(self, memory_budget: int) -> None:
        self.memory_budget = memory_budget
        self.cache: dict[Hashable, Any] = {}  # what steps cache for later steps, until the `with` block ends

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, _error: object, trace: TracebackType | None) -> None:
        """Release threads and device memory."""
        self.cache.clear()

    def put(self, array: Array) -> Array:
        """Return the array, contiguous and where this back end computes. It may share the caller's memory."""
        return np.ascontiguousarray(to_host(array))

    def map(self, function: Callable[[Item], ItemResult], items: Sequence[Item]) -> Iterable[ItemResult]:
        """Apply the function to every item, in parallel if the back end has threads. The order is kept."""
        return map(function, items)

    def apply(self, function: np.ufunc, *operands: Array | float, out: Array | None = None) -> Array:
        """Return function(*operands), for one or two operands that are arrays or numbers. `out` may be one of them.

        Call this in place of an operator, for which CuPy would compile a module. `cuda/row_launches.py` lists the
        functions that need none.
        """
        return function(*operands, out=out)

    def where(self, mask: Array, chosen: Array | float, other: Array | float) -> Array:
        """Return `chosen` where the mask is true, and `other` elsewhere. Each is an array or a number."""
        return self.xp.where(mask, chosen, other)

    def copy(self, values: Array) -> Array:
        """Return a copy. CuPy would compile a module for its `copy`, but needs none for this assignment."""
        copied = self.xp.empty(values.size, values.dtype)
        copied[:] = values
        return copied

    def convert(self, values: Array, dtype: type) -> Array:
        """Return a copy in another dtype. A subnormal float32 becomes 0 on every back end, as CuPy takes it for 0."""
        converted = values.astype(dtype)
        if converted.dtype == np.float32:
            converted *= ~(abs(converted) < float(np.finfo(np.float32).tiny))
        return converted

    def any(self, mask: Array) -> bool:
        """Return whether any element of the mask is true."""
        return bool(mask.any())

    def all(self, mask: Array) -> bool:
        """Return whether every element of the mask is true."""
        return bool(mask.all())

    def count(self, mask: Array) -> int:
        """Return how many elements of the mask are true."""
        return int(np.count_nonzero(mask))

    def are_whole(self, values: Array) -> bool:
        """Return whether no number has a fractional part, and none is NaN."""
        return values.dtype.kind != "f" or self.all(self.apply(np.equal, self.apply(np.rint, values), values))

    def ranks(self, mask: Array) -> Array:
        """Return, as int32, the rank among the mask's true elements of the latest one at or before each position."""
        return np.cumsum(mask, dtype=np.int32) - 1

    def positions(self, mask: Array) -> Array:
        """Return the positions at which the mask is true, as int64."""
        return np.flatnonzero(mask)

    def take(self, table: Array, positions: Array) -> Array:
        """Return table[positions]. No position may be negative."""
        return table[positions]

    def compress(self, values: Array, mask: Array) -> Array:
        """Return values[mask]."""
        return values[mask]

    def sample(self, values: Array) -> np.ndarray:
        """Return up to `MAX_SAMPLED_VALUES` evenly spaced values, in main memory."""
        return values[:: 1 + values.size // MAX_SAMPLED_VALUES]

    def mark_runs(self, values: Array) -> Array:
        """Return a mask of where each run of equal values starts, with one more true element to mark the end."""
        starts = np.ones(values.size + 1, bool)
        np.not_equal(values[1:], values[:-1], out=starts[1:-1])
        return starts

    def _sorted_runs(self, values: Array) -> tuple[Array, Array]:
        """Return the values in ascending order, and their `mark_runs`."""
        ordered = self.copy(values)
        ordered.sort()
        return ordered, self.mark_runs(ordered)

    def distinct(self, values: Array) -> Array:
        """Return the distinct values in ascending order. There must be no NaN."""
        ordered, starts = self._sorted_runs(values)
        return self.compress(ordered, starts[:-1])

    def _without_nan(self, values: Array, counts: Array | None) -> tuple[Array, Array | None]:
        if values.dtype.kind != "f" or self.all(is_number := self.apply(np.equal, values, values)):
            return values, counts
        return self.compress(values, is_number), None if counts is None else self.compress(counts, is_number)

    def _tally_distinct(self, values: Array, counts: Array | None) -> tuple[Array, Array]:
        """Return the distinct values other than NaN in ascending order, and the number of rows of each."""
        values, counts = self._without_nan(values, counts)
        if counts is None:
            ordered, starts = self._sorted_runs(values)
            bounds = self.positions(starts)
            return self.take(ordered, bounds[:-1]), self.apply(np.subtract, bounds[1:], bounds[:-1])
        numbers, examples = self._factorize_by_sorting(values)
        return self.take(values, examples), self.tally(Codes(numbers, examples.size), counts)

    def count_distinct(self, values: Array, counts: Array | None, min_rows: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct values in ascending order, and the number of rows of each, in main memory.

        `counts` says how many rows each record stands for, or is None if each stands for one. NaN is left out, and so
        is a value with fewer than `min_rows` rows.
        """
        distinct, rows = self._tally_distinct(values, counts)
        if min_rows:
            is_common = self.apply(np.greater_equal, rows, min_rows)
            distinct, rows = self.compress(distinct, is_common), self.compress(rows, is_common)
        return to_host(distinct), to_host(rows)

    def count_if_few(self, values: Array, counts: Array | None, limit: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the result of `count_distinct`, or None if there are more than `limit` distinct values.

        The first records are tried alone, since they often exceed the limit already.
        """
        if values.size > 4 * limit and self.distinct(self._without_nan(values[: 2 * limit], None)[0]).size > limit:
            return None
        distinct, rows = self._tally_distinct(values, counts)
        return (to_host(distinct), to_host(rows)) if distinct.size <= limit else None

    def cut_evenly(self, values: Array, low: float, high: float, size: int) -> Codes:
        """Code each float by its place among `size` slots of equal width, at most 2^15. There must be no NaN.

        The first slot starts at `low` and the last at `high`. They also take the values beyond those.
        """
        places = (values.astype(np.float64).clip(low, high) - low) * ((size - 1) / (high - low))
        return Codes(places.astype(np.int16), size)

    def hash_into_slots(self, values: Array) -> Codes:
        """Code each float by a quick hash, so that equal values have one code, and others seldom share it."""
        bits = (values.astype(np.float64) + 0.0).view(np.uint64)
        slots = bits * np.uint64(HASH_MIXERS[0]) >> np.uint64(64 - HASH_SLOT_BITS)
        return Codes(slots.astype(np.int16), 2**HASH_SLOT_BITS)

    def digitize(self, values: Array, thresholds: np.ndarray) -> Codes:
        """Code each number by how many of the ascending thresholds it reaches. NaN gets one more than there are."""
        size = thresholds.size + 2
        reached = self.xp.searchsorted(self.put(thresholds), values, "right") if thresholds.size else 0
        is_number = values == values  # False for NaN, in any dtype.
        return Codes(self.xp.where(is_number, reached, size - 1).astype(code_type(size)), size)

    def recode(self, codes: Codes, new: np.ndarray) -> Codes:
        """Return the codes with each code c replaced by new[c]. `new` is in main memory."""
        size = int(new.max()) + 1
        return Codes(self.look_up(new.astype(code_type(size)), codes), size)

    def look_up(self, table: np.ndarray, codes: Codes) -> Array:
        """Return each code's entry in a table. The table is in main memory, and the result is not moved there."""
        return self.take(self.put(table), self.pack([codes]).values if codes.offset else codes.values)

    def shift_or_recode(self, codes: Codes, new: np.ndarray, in_use: np.ndarray | None = None) -> Codes:
        """Return the codes with each code c replaced by new[c], without a copy if possible.

        If the new codes differ from the old by a constant, over the range that occurs, only the offset changes.
        `in_use` lists the codes that occur, in ascending order, and saves a pass to find that range.
        """
        low, high = 0, codes.size - 1
        if in_use is not None:
            low, high = int(in_use[0]), int(in_use[-1])
        elif not _are_consecutive(new):
            low, high = (int(end) - codes.offset for end in (codes.values.min(), codes.values.max()))
        if _are_consecutive(new[low : high + 1]):
            return Codes(codes.values, int(new[high]) + 1, codes.offset + low - int(new[low]))
        return self.recode(codes, new)

    def pack(self, columns: Sequence[Codes]) -> Codes:
        """Return one key for each row, which sorts as the row's codes do, with the first column leading.

        Keys that would overflow are first renumbered densely, so they can then be compared only within one call.
        """
        digits: list[Codes] = []
        size = 1
        for column in columns:
            if size * column.size >= 2**62:
                digits = [self.factorize(self.pack(digits))[0]]
                size = digits[0].size
            digits.append(column)
            size *= column.size
        return Codes(self._pack_digits(digits, np.int32 if size < 2**31 else np.int64), size)

    def _pack_digits(self, digits: Sequence[Codes], dtype: type) -> Array:
        """Return each row's codes as one mixed-radix number, with the first column as the highest digit."""
        keys: np.ndarray = np.zeros(digits[0].values.size, dtype)
        for values, size, offset in digits:
            keys *= size
            keys += values.astype(np.int64) - offset
        return keys

    def mix(self, hashes: Array, values: Array) -> None:
        """Mix each number, as a float64, into its uint64 hash, in place. All NaNs hash alike, as do 0 and −0."""
        values = values.astype(np.float64, copy=False)
        hashes ^= self.xp.where(values == values, values + 0.0, NAN_STAND_IN).view(np.uint64)
        hashes += np.uint64(HASH_MIXERS[0])
        for mixer in HASH_MIXERS[1:]:
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(mixer)
        hashes ^= hashes >> np.uint64(32)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        """Return int64 [key]: the number of rows, or the sum of their integer weights. The keys' offset must be 0."""
        out = np.zeros(keys.size, np.int64)
        np.add.at(out, keys.values, 1 if weights is None else weights.astype(np.int64, copy=False))
        return out

    def tally_combinations(self, columns: Sequence[Codes], weights: Array | None = None) -> Array:
        """Return the number of rows, or the sum of their integer weights, for each combination of codes.

        The result is flat, in C order, and has an element for every possible combination, so the columns must be few.
        They may have offsets.
        """
        return self.tally(self.pack(columns), weights)

    def tally_magnitudes(self, values: Array, weights: Array | None) -> Array:
        """Return the number of rows, or the sum of their integer weights, for each magnitude of the floats.

        `arrays.py` defines a magnitude. Magnitude m is at position m + `N_MAGNITUDES` // 2 of the result.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            bits = self.convert(values, np.float32).view(np.int32)
        upper_bits = self.apply(np.right_shift, bits, 16, out=bits)
        return self.tally_combinations([Codes(upper_bits, N_MAGNITUDES, -N_MAGNITUDES // 2)], weights)

    def _argsort(self, keys: Array) -> Array:
        return self.xp.argsort(keys)

    def sort(self, keys: Array) -> tuple[Array, Array, Array]:
        """Sort the rows by key, and return three arrays.

        They are the rows' positions in that order, each sorted row's rank among the distinct keys, and the bounds of
        the runs of equal keys. The sort need not be stable.
        """
        order = self._argsort(keys)
        starts = self.mark_runs(self.take(keys, order))
        return order, self.ranks(starts[:-1]), self.positions(starts)

    def factorize(self, keys: Codes) -> tuple[Codes, Array]:
        """Number the distinct keys in ascending order. Return each row's number, and an example row for each."""
        rows = keys.values.size
        if keys.size <= 4 * rows:
            examples = self._find_examples(keys)
            used = self.apply(np.greater_equal, examples, 0)
            numbers = self.take(self.ranks(used), keys.values)
            examples = self.compress(examples, used)
        else:
            numbers, examples = self._factorize_by_sorting(keys.values)
        return Codes(numbers, examples.size), examples

    def _factorize_by_sorting(self, values: Array) -> tuple[Array, Array]:
        """Return the two results of `factorize` as int32 arrays, for any numbers but NaN."""
        order, rank, bounds = self.sort(values)
        numbers = self.xp.empty(values.size, np.int32)
        numbers[order] = rank
        return numbers, self.convert(self.take(order, bounds[:-1]), np.int32)

    def _find_examples(self, keys: Codes) -> Array:
        """Return int32 [key]: the position of any row that has the key, or −1 if none has."""
        examples = np.full(keys.size, -1, np.int32)
        examples[keys.values] = np.arange(keys.values.size, dtype=np.int32)
        return examples

    def take_codes(self, codes: Codes, rows: Array) -> Codes:
        """Return the codes of the rows at these positions."""
        return codes._replace(values=self.take(codes.values, rows))

    def fetch_codes(self, codes: Codes, rows: Array) -> Codes:
        """Return the codes of the rows at these positions, in main memory, with no offset and in the narrowest type."""
        values = to_host(self.take(codes.values, rows))
        values = values.astype(np.int64) - codes.offset if codes.offset else values
        return Codes(values.astype(code_type(codes.size), copy=False), codes.size)
