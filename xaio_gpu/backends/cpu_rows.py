"""A back end's operations on rows, as Numba kernels that release the GIL, on a thread pool.

The pool lives for one call, so nothing is shared between fits and nothing is left over for a fork to inherit.
"""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ..kernels import row_loops
from .arrays import HASH_CONSTANTS, N_MAGNITUDES, Array, Codes, code_type
from .row_operations import HASH_SLOT_BITS, Item, ItemResult, RowOperations, even_cuts

CHUNK_ROWS = 2**16  # So many rows' temporary arrays stay in the second-level cache.
MIN_THREAD_CHUNKS = 2  # No thread gets fewer chunks.
MIN_KERNEL_ROWS = 2**13  # the fewest rows that are worth loading a kernel for
MAX_SCANNED_THRESHOLDS = 32  # Up to so many, comparing with each is faster than a binary search.
MAX_SCANNED_KEYS = 4  # Up to so many, comparing with each is faster than adding to their counters.
SPARSE_RATIO = 16  # If fewer than one element in so many is wanted, the others are not worth reading.
MAX_HASHED_VALUES = 2**16  # More distinct values would outgrow the cache, and are sorted.


def _read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. Numba would compile a kernel twice, for writable and for read-only arguments."""
    view = array.view()
    view.flags.writeable = False
    return view


def _as_integers(array: np.ndarray) -> np.ndarray:
    """Return a view as integers of the same width. A kernel that only moves elements then compiles once a width."""
    return array.view(f"i{array.itemsize}")


def _from_zero(codes: Codes) -> np.ndarray:
    """Return the codes without their offset."""
    return codes.values.astype(np.intp) - codes.offset if codes.offset else codes.values


def _chunks(part: slice) -> list[slice]:
    return [slice(first, min(first + CHUNK_ROWS, part.stop)) for first in range(part.start, part.stop, CHUNK_ROWS)]


def _add_digits(keys: np.ndarray, digits: Sequence[Codes], rows: slice) -> None:
    """Append these rows' codes in each column to their keys."""
    for values, size, offset in digits:
        row_loops.add_digit(keys, _read_only(values[rows]), offset, size)


class CpuRowOperations(RowOperations):
    """Kernels for the operations on rows, on a pool of threads, by default one for each core."""

    def __init__(self, memory_budget: int, threads: int | None = None) -> None:
        super().__init__(memory_budget)
        self.threads: int = threads or numba.config.NUMBA_NUM_THREADS
        self._owner_thread = threading.get_ident()
        self._pool = ThreadPoolExecutor(self.threads, "xaio_gpu")

    def __exit__(self, *_: object) -> None:
        self.cache.clear()
        self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], ItemResult], items: Sequence[Item]) -> Iterable[ItemResult]:
        # A thread of the pool must not wait for the pool, so a nested call runs serially.
        if self.threads == 1 or len(items) == 1 or threading.get_ident() != self._owner_thread:
            return map(function, items)
        return self._pool.map(function, items)

    def _map_slices(self, function: Callable[[slice], ItemResult], size: int, min_length: int = 0) -> list[ItemResult]:
        """Apply the function to slices that cover range(size), at most one for each thread, and list the results.

        No slice is shorter than `min_length`, unless it is the only one. The default is `MIN_THREAD_CHUNKS` chunks.
        """
        parts = max(1, min(self.threads, size // (min_length or MIN_THREAD_CHUNKS * CHUNK_ROWS)))
        if parts == 1:
            return [function(slice(0, size))]
        float_errors = np.geterr()  # Each thread has its own setting.

        def on_slice(bounds: tuple[int, int]) -> ItemResult:
            with np.errstate(**float_errors):
                return function(slice(*bounds))

        return list(self.map(on_slice, even_cuts(size, parts)))

    def _for_chunks(self, function: Callable[[slice], object], size: int) -> None:
        """Call the function on chunks that cover range(size), so that its temporary arrays stay in the cache."""
        self._map_slices(lambda part: list(map(function, _chunks(part))), size)

    def _fill(self, kernel: Callable[..., object], values: Array, *arguments: object, out: np.ndarray) -> np.ndarray:
        """Fill and return `out` by a kernel that takes the values, then the other arguments, and then `out`."""
        values = _read_only(values)
        self._map_slices(lambda part: kernel(values[part], *arguments, out[part]), values.size)
        return out

    def apply(self, function: np.ufunc, *operands: Array | float, out: Array | None = None) -> Array:
        size = max(getattr(operand, "size", 0) for operand in operands)
        if size <= CHUNK_ROWS:
            return function(*operands, out=out)

        def parts(rows: slice) -> list[Array | float]:
            return [operand[rows] if isinstance(operand, np.ndarray) else operand for operand in operands]

        result = np.empty(size, function(*parts(slice(0))).dtype) if out is None else out
        self._map_slices(lambda rows: function(*parts(rows), out=result[rows]), size)
        return result

    def convert(self, values: Array, dtype: type) -> Array:
        if values.size <= CHUNK_ROWS:
            return super().convert(values, dtype)
        out: np.ndarray = np.empty(values.size, dtype)
        convert = super().convert
        self._for_chunks(lambda rows: np.copyto(out[rows], convert(values[rows], dtype)), values.size)
        return out

    def _hash_distinct(self, values: Array, limit: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the result of `count_if_few` for records of one row each, by a hash table."""
        limit = min(limit, values.size)
        slots = np.zeros(2 << limit.bit_length(), np.int32)
        distinct = np.empty(limit, values.dtype)
        rows = np.empty(limit, np.int64)
        values = _read_only(values)
        found = row_loops.count_distinct(values, _as_integers(values), HASH_CONSTANTS[1], slots, distinct, rows)
        if found < 0:
            return None
        order = np.argsort(distinct[:found])
        return distinct[order], rows[order]

    def _tally_distinct(self, values: Array, counts: Array | None) -> tuple[Array, Array]:
        may_hash = counts is None and values.size >= MIN_KERNEL_ROWS
        hashed = self._hash_distinct(values, MAX_HASHED_VALUES) if may_hash else None
        return hashed or super()._tally_distinct(values, counts)

    def count_if_few(self, values: Array, counts: Array | None, limit: int) -> tuple[np.ndarray, np.ndarray] | None:
        if counts is not None or values.size < MIN_KERNEL_ROWS:
            return super().count_if_few(values, counts, limit)
        return self._hash_distinct(values, limit)

    def cut_evenly(self, values: Array, low: float, high: float, size: int) -> Codes:
        out = np.empty(values.size, np.int16)
        return Codes(self._fill(row_loops.cut_evenly, values, low, high, (size - 1) / (high - low), out=out), size)

    def hash_into_slots(self, values: Array) -> Codes:
        out = np.empty(values.size, np.int16)
        self._fill(row_loops.hash_into_slots, values, HASH_CONSTANTS[1], np.uint64(64 - HASH_SLOT_BITS), out=out)
        return Codes(out, 2**HASH_SLOT_BITS)

    def digitize(self, values: Array, thresholds: np.ndarray) -> Codes:
        if values.size < MIN_KERNEL_ROWS or not thresholds.size:
            return super().digitize(values, thresholds)
        size = thresholds.size + 2
        if thresholds.size <= MAX_SCANNED_THRESHOLDS:
            codes = np.empty(values.size, np.int8)
            return Codes(self._fill(row_loops.digitize_by_scan, values, thresholds, out=codes), size)
        codes = self._fill(row_loops.digitize_by_search, values, thresholds, out=np.zeros(values.size, np.int32))
        return Codes(codes.astype(code_type(size), copy=False), size)

    def take(self, table: Array, positions: Array) -> Array:
        if positions.size < MIN_KERNEL_ROWS:
            return table.take(positions)
        return self.look_up(table, Codes(positions, table.size))

    def look_up(self, table: np.ndarray, codes: Codes) -> Array:
        positions, _, offset = codes
        if positions.size < MIN_KERNEL_ROWS:
            return table.take(_from_zero(codes))
        out = np.empty(positions.size, table.dtype)
        entries = _read_only(_as_integers(self.put(table)))
        positions = _read_only(positions)
        self._map_slices(
            lambda part: row_loops.take(entries, positions[part], offset, _as_integers(out)[part]), out.size
        )
        return out

    def compress(self, values: Array, mask: Array) -> Array:
        if values.size < MIN_KERNEL_ROWS:
            return values[mask]
        kept = self.count(mask)
        if kept * SPARSE_RATIO < values.size:
            return values.take(np.flatnonzero(mask))
        out = np.empty(kept + 1, values.dtype)
        row_loops.compress(_read_only(_as_integers(values)), _read_only(mask), _as_integers(out))
        return out[:-1]

    def _pack_digits(self, digits: Sequence[Codes], dtype: type) -> Array:
        keys: np.ndarray = np.zeros(digits[0].values.size, dtype)
        self._for_chunks(lambda rows: _add_digits(keys[rows], digits, rows), keys.size)
        return keys

    def mix(self, hashes: Array, values: Array) -> None:
        if values.size < MIN_KERNEL_ROWS:
            super().mix(hashes, values)
            return

        def mix_chunk(rows: slice) -> None:
            floats = _read_only(values[rows].astype(np.float64, copy=False))
            row_loops.mix(hashes[rows], floats, floats.view(np.uint64), HASH_CONSTANTS)

        self._for_chunks(mix_chunk, values.size)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        return self.tally_combinations([keys], weights)

    def tally_combinations(self, columns: Sequence[Codes], weights: Array | None = None) -> Array:
        (values, size, offset), *others = columns
        counts_one_column = not others and weights is None
        if counts_one_column and values.size < MIN_KERNEL_ROWS:
            return np.bincount(_from_zero(columns[0]), minlength=size)
        size *= math.prod(column.size for column in others)
        scans = counts_one_column and size <= MAX_SCANNED_KEYS

        def add_chunk(rows: slice, out: np.ndarray) -> None:
            keys = values[rows]
            if scans:
                out += [np.count_nonzero(keys == key) for key in range(offset, offset + size)]
                return
            if others or offset:
                keys = np.zeros(keys.size, np.int32 if size < 2**31 else np.int64)
                _add_digits(keys, columns, rows)
            if weights is None:
                row_loops.count(_read_only(keys), out)
            else:
                row_loops.sum_weights(_read_only(keys), _read_only(weights[rows]), out)

        def add(part: slice) -> np.ndarray:
            out = np.zeros(size, np.int64)
            for rows in _chunks(part):
                add_chunk(rows, out)
            return out

        first, *rest = self._map_slices(add, values.size, max(MIN_THREAD_CHUNKS * CHUNK_ROWS, 4 * size))
        return sum(rest, first)

    def tally_magnitudes(self, values: Array, weights: Array | None) -> Array:
        if values.size < MIN_KERNEL_ROWS or weights is not None:
            return super().tally_magnitudes(values, weights)
        out = np.zeros(N_MAGNITUDES, np.int64)
        row_loops.count_magnitudes(_read_only(values), out)
        return out

    def _argsort(self, keys: Array) -> Array:
        if keys.dtype != np.int64 or not MIN_KERNEL_ROWS <= keys.size <= 2 * CHUNK_ROWS:
            return np.argsort(keys)
        # NumPy sorts 16-bit digits by counting, which is several times faster while they fit the cache. The highest two
        # leave the keys nearly in order, and its stable sort is quick to finish those.
        highest = keys >> max(0, max(int(keys.max()), ~int(keys.min())).bit_length() - 31)
        order = np.lexsort([highest.astype(np.uint16), (highest >> 16).astype(np.int16)])
        return order[np.argsort(keys[order], kind="stable")]

    def _find_examples(self, keys: Codes) -> Array:
        examples = np.full(keys.size, -1, np.int32)
        self._map_slices(
            lambda part: row_loops.find_examples(keys.values[part], part.start, examples), keys.values.size
        )
        return examples
