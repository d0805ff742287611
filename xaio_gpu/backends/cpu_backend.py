"""The `cpu` back end: Numba kernels that release the GIL, on a thread pool.

The pool lives for one fit, so nothing is shared between fits and nothing is left over for a fork to inherit.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ..common.progress import ProgressCallback
from ..kernels import row_loops, table_lookups
from ..kernels.lanes import LANES
from ..kernels.packed_tables import PackedTables
from .algebra import CompiledAlgebra
from .arrays import HASH_CONSTANTS, N_MAGNITUDES, Array, Codes, ImportanceEntries, code_type
from .cpu_solver import CpuSolver
from .game import Game
from .interface import Backend
from .row_operations import Item, ItemResult

CHUNK_ROWS = 2**17  # so many rows' keys stay in the second-level cache; no thread gets fewer rows
LOOKUP_BLOCK_ROWS = 2**13  # rows per block of table look-ups, and the fewest that are worth a kernel in `digitize`
MAX_SCANNED_THRESHOLDS = 32  # Up to so many, comparing with each is faster than a binary search.
MAX_PADDED_BYTES = 2**27  # Above this size of the solver's padded sums, the targets are solved in batches.


def _read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. Numba would compile a kernel twice, for writable and for read-only arguments."""
    view = array.view()
    view.flags.writeable = False
    return view


def _codes_and_scratch(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return codes[input, row] as the look-up kernels take them, and working memory for each row's cell."""
    return np.array(codes, order="C"), np.empty(codes.shape[1], np.int32)


class CpuBackend(Backend):
    """The back end that runs Numba kernels on a pool of threads, by default one for each core."""

    name = "cpu"
    algebra = CompiledAlgebra()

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
        if values.size < LOOKUP_BLOCK_ROWS:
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

    def sum_coalitions(self, game: Game, on_progress: ProgressCallback) -> np.ndarray:
        return CpuSolver(self, self._pool, self.threads, game, on_progress).run()

    def solve(self, game: Game, on_progress: ProgressCallback) -> np.ndarray:
        # The solver pads each pattern's sums to whole vectors. With many classes, only one batch at a time is padded.
        targets, patterns = game.full_worth.shape
        batch_size = max(1, MAX_PADDED_BYTES // (8 * patterns * (game.width + LANES)))
        if batch_size >= targets or game.width % LANES == 0:
            return super().solve(game, on_progress)
        sums = np.empty((targets, patterns, game.width), np.int64)
        for start in range(0, targets, batch_size):
            batch = game.for_targets(slice(start, start + batch_size))
            share = len(batch.base) / targets
            batch_sums = self.sum_coalitions(batch, lambda done, share=share: on_progress(done * share))  # type: ignore[misc]
            sums[start : start + batch_size] = batch_sums[:, :, : game.width]
            del batch_sums
        return self.shapley(game, sums)

    def shapley(self, game: Game, sums: np.ndarray) -> np.ndarray:
        values = sums.view(np.float64)

        def recover(target: int) -> None:
            value_sums = game.value_sums(target, game.full_worth[target])
            self._map_slices(
                lambda part: row_loops.recover_shapley(
                    sums[target, part], value_sums[part], game.width, game.unit, values[target, part]
                ),
                value_sums.size,
            )

        for target in range(len(sums)):
            recover(target)
        return values[:, :, : game.width]

    def add_entries(self, packed: PackedTables, codes: np.ndarray, outputs: int) -> np.ndarray:
        out = np.zeros((outputs, len(packed.entries), codes.shape[1]))
        table_lookups.add_entries(packed, *_codes_and_scratch(codes), out)
        return out

    def lower_to_min_entries(self, packed: PackedTables, codes: np.ndarray, out: np.ndarray) -> None:
        table_lookups.lower_to_min_entries(packed, *_codes_and_scratch(codes), out)

    def tally_entries(self, packed: PackedTables, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def add(part: slice) -> np.ndarray:
            out = np.zeros(packed.entries.shape[1], np.int64)
            for first in range(part.start, part.stop, LOOKUP_BLOCK_ROWS):
                block = slice(first, min(first + LOOKUP_BLOCK_ROWS, part.stop))
                table_lookups.tally_entries(packed, *_codes_and_scratch(codes[:, block]), weights[block], out)
            return out

        first, *others = self._map_slices(add, weights.size, LOOKUP_BLOCK_ROWS)
        return sum(others, first)

    def _sum_feature_importance(
        self, values: Array, codes: Codes, entries: ImportanceEntries, scale: float
    ) -> tuple[np.ndarray, int]:
        signed = np.zeros(codes.size, np.int64)
        absolute_sum = row_loops.sum_importance(values, codes.values, entries[:3], entries.weights, scale, signed)
        return signed, absolute_sum
