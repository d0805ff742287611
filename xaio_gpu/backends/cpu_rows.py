"""A back end's operations on rows, as Numba kernels that release the GIL, on a thread pool.

The pool lives for one call, so nothing is shared between fits and nothing is left over for a fork to inherit.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ..kernels import row_loops
from .arrays import HASH_CONSTANTS, N_MAGNITUDES, Array, Codes, code_type
from .row_operations import Item, ItemResult, RowOperations

CHUNK_ROWS = 2**17  # so many rows' keys stay in the second-level cache; no thread gets fewer rows
MIN_DIGITIZED_ROWS = 2**13  # the fewest rows that are worth a kernel in `digitize`
MAX_SCANNED_THRESHOLDS = 32  # Up to so many, comparing with each is faster than a binary search.


def _read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. Numba would compile a kernel twice, for writable and for read-only arguments."""
    view = array.view()
    view.flags.writeable = False
    return view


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

    def _map_slices(
        self, function: Callable[[slice], ItemResult], size: int, min_length: int = CHUNK_ROWS
    ) -> list[ItemResult]:
        """Apply the function to slices that cover range(size), at most one for each thread, and list the results.

        No slice is shorter than `min_length`, unless it is the only one.
        """
        parts = max(1, min(self.threads, size // min_length))
        cuts = [size * part // parts for part in range(parts + 1)]
        return list(self.map(function, list(itertools.starmap(slice, itertools.pairwise(cuts)))))

    def digitize(self, values: Array, thresholds: np.ndarray) -> Codes:
        if values.size < MIN_DIGITIZED_ROWS:
            return super().digitize(values, thresholds)
        are_few = thresholds.size <= MAX_SCANNED_THRESHOLDS
        codes = np.zeros(values.size, np.int8 if are_few else np.int32)
        values = _read_only(values)
        kernel = row_loops.digitize_by_scan if are_few else row_loops.digitize_by_search
        self._map_slices(lambda part: kernel(values[part], thresholds, codes[part]), values.size)
        return Codes(codes.astype(code_type(thresholds.size + 2), copy=False), thresholds.size + 2)

    def take(self, table: Array, positions: Array) -> Array:
        if positions.size < CHUNK_ROWS:
            return table.take(positions)
        out = np.empty(positions.size, table.dtype)
        table = _read_only(table)
        positions = _read_only(positions)
        self._map_slices(lambda part: row_loops.take(table, positions[part], out[part]), positions.size)
        return out

    def _pack_digits(self, digits: Sequence[Codes], dtype: type) -> Array:
        keys: np.ndarray = np.zeros(digits[0].values.size, dtype)
        columns = [(_read_only(values), offset, size) for values, size, offset in digits]

        def add(part: slice) -> None:
            for first in range(part.start, part.stop, CHUNK_ROWS):
                chunk = slice(first, min(first + CHUNK_ROWS, part.stop))
                for values, offset, size in columns:
                    row_loops.add_digit(keys[chunk], values[chunk], offset, size)

        self._map_slices(add, keys.size)
        return keys

    def mix(self, hashes: Array, values: Array) -> None:
        if values.size < CHUNK_ROWS:
            super().mix(hashes, values)
            return
        values = _read_only(values.astype(np.float64, copy=False))
        bits = values.view(np.uint64)
        self._map_slices(
            lambda part: row_loops.mix(hashes[part], values[part], bits[part], HASH_CONSTANTS), values.size
        )

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        def add(part: slice) -> np.ndarray:
            out = np.zeros(keys.size, np.int64)
            if weights is None:
                row_loops.count(_read_only(keys.values[part]), out)
            else:
                row_loops.sum_weights(_read_only(keys.values[part]), _read_only(weights[part]), out)
            return out

        first, *others = self._map_slices(add, keys.values.size, max(CHUNK_ROWS, 4 * keys.size))
        return sum(others, first)

    def tally_magnitudes(self, values: Array, weights: Array | None) -> Array:
        if values.size < CHUNK_ROWS or weights is not None:
            return super().tally_magnitudes(values, weights)
        out = np.zeros(N_MAGNITUDES, np.int64)
        row_loops.count_magnitudes(_read_only(values), out)
        return out

    def _find_examples(self, keys: Codes) -> Array:
        examples = np.full(keys.size, -1, np.int32)
        self._map_slices(
            lambda part: row_loops.find_examples(keys.values[part], part.start, examples), keys.values.size
        )
        return examples
