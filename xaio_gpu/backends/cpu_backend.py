"""The `cpu` back end: Numba kernels that release the GIL, on a thread pool.

The pool lives for one fit, so nothing is shared between fits and nothing is left over for a fork to inherit.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ..common.progress import Advance
from ..kernels import row_loops, table_lookups
from ..kernels.lanes import LANES
from ..kernels.packed_tables import PackedTables
from .algebra import CompiledAlgebra
from .arrays import MAGNITUDES, MIX_CONSTANTS, Array, Codes, ImportanceEntries, Item, Result, code_type
from .cpu_solver import CpuSolver
from .game import Game
from .interface import Backend

CHUNK = 2**17  # rows whose keys stay in the second-level cache
LOOKED_UP = 2**13  # rows at a time
FEW_THRESHOLDS = 32  # that are quicker to compare with one by one than to search
MAX_PADDED_BYTES = 2**27


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles writable and read-only arguments apart, and pandas hands out both."""
    view = array.view()
    view.flags.writeable = False
    return view


def _with_cells(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return codes[input, row] as the kernels take them, and working memory for a cell of each row."""
    return np.array(codes, order="C"), np.empty(codes.shape[1], np.int32)


class CpuBackend(Backend):
    """Tuned kernels on all cores."""

    name = "cpu"
    algebra = CompiledAlgebra()

    def __init__(self, memory_budget: int, threads: int | None = None) -> None:
        super().__init__(memory_budget)
        self.threads: int = threads or numba.config.NUMBA_NUM_THREADS
        self._owner = threading.get_ident()
        self._pool = ThreadPoolExecutor(self.threads, "xaio_gpu")

    def __exit__(self, *_: object) -> None:
        self.held.clear()
        self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterable[Result]:
        if self.threads == 1 or len(items) == 1 or threading.get_ident() != self._owner:
            return map(function, items)
        return self._pool.map(function, items)

    def _in_parts(self, function: Callable[[slice], Result], size: int, least: int = CHUNK) -> list[Result]:
        """Apply the function to one slice of range(size) per thread, each at least `least` long."""
        parts = max(1, min(self.threads, size // least))
        cuts = [size * part // parts for part in range(parts + 1)]
        return list(self.map(function, list(itertools.starmap(slice, itertools.pairwise(cuts)))))

    def digitize(self, values: Array, thresholds: np.ndarray) -> Codes:
        if values.size < LOOKED_UP:
            return super().digitize(values, thresholds)
        are_few = thresholds.size <= FEW_THRESHOLDS
        codes = np.zeros(values.size, np.int8 if are_few else np.int32)
        values = _read_only(values)
        kernel = row_loops.digitize if are_few else row_loops.search
        self._in_parts(lambda part: kernel(values[part], thresholds, codes[part]), values.size)
        return Codes(codes.astype(code_type(thresholds.size + 2), copy=False), thresholds.size + 2)

    def take(self, table: Array, positions: Array) -> Array:
        if positions.size < CHUNK:
            return table.take(positions)
        out = np.empty(positions.size, table.dtype)
        table = _read_only(table)
        positions = _read_only(positions)
        self._in_parts(lambda part: row_loops.look_up(table, positions[part], out[part]), positions.size)
        return out

    def _as_number(self, digits: Sequence[Codes], dtype: type) -> Array:
        keys: np.ndarray = np.zeros(digits[0].values.size, dtype)
        columns = [(_read_only(values), offset, size) for values, size, offset in digits]

        def add(part: slice) -> None:
            for first in range(part.start, part.stop, CHUNK):
                chunk = slice(first, min(first + CHUNK, part.stop))
                for values, offset, size in columns:
                    row_loops.add_digit(keys[chunk], values[chunk], offset, size)

        self._in_parts(add, keys.size)
        return keys

    def mix(self, hashes: Array, values: Array) -> None:
        if values.size < CHUNK:
            super().mix(hashes, values)
            return
        values = _read_only(values.astype(np.float64, copy=False))
        bits = values.view(np.uint64)
        self._in_parts(lambda part: row_loops.mix(hashes[part], values[part], bits[part], MIX_CONSTANTS), values.size)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        def add(part: slice) -> np.ndarray:
            out = np.zeros(keys.size, np.int64)
            if weights is None:
                row_loops.count(_read_only(keys.values[part]), out)
            else:
                row_loops.add_up(_read_only(keys.values[part]), _read_only(weights[part]), out)
            return out

        first, *others = self._in_parts(add, keys.values.size, max(CHUNK, 4 * keys.size))
        return sum(others, first)

    def tally_magnitudes(self, values: Array, weights: Array | None) -> Array:
        if values.size < CHUNK or weights is not None:
            return super().tally_magnitudes(values, weights)
        out = np.zeros(MAGNITUDES, np.int64)
        row_loops.count_magnitudes(_read_only(values), out)
        return out

    def _find_examples(self, keys: Codes) -> Array:
        examples = np.full(keys.size, -1, np.int32)
        self._in_parts(lambda part: row_loops.find_examples(keys.values[part], part.start, examples), keys.values.size)
        return examples

    def sum_coalitions(self, game: Game, advance: Advance) -> np.ndarray:
        return CpuSolver(self, self._pool, self.threads, game, advance).run()

    def solve(self, game: Game, advance: Advance) -> np.ndarray:
        # The solver pads each pattern's sums to whole vectors. For many classes that is worth saving.
        targets, patterns = game.own.shape
        step = max(1, MAX_PADDED_BYTES // (8 * patterns * (game.width + LANES)))
        if step >= targets or game.width % LANES == 0:
            return super().solve(game, advance)
        sums = np.empty((targets, patterns, game.width), np.int64)
        for start in range(0, targets, step):
            part = game.of_targets(slice(start, start + step))
            share = len(part.base) / targets
            found = self.sum_coalitions(part, lambda done, share=share: advance(done * share))  # type: ignore[misc]
            sums[start : start + step] = found[:, :, : game.width]
            del found
        return self.shapley(game, sums)

    def shapley(self, game: Game, sums: np.ndarray) -> np.ndarray:
        values = sums.view(np.float64)

        def recover(target: int) -> None:
            gain = game.gain(target, game.own[target])
            self._in_parts(
                lambda part: row_loops.recover(
                    sums[target, part], gain[part], game.width, game.unit, values[target, part]
                ),
                gain.size,
            )

        for target in range(len(sums)):
            recover(target)
        return values[:, :, : game.width]

    def add_entries(self, packed: PackedTables, codes: np.ndarray, outputs: int) -> np.ndarray:
        out = np.zeros((outputs, len(packed.entries), codes.shape[1]))
        table_lookups.add_entries(packed, *_with_cells(codes), out)
        return out

    def least_entries(self, packed: PackedTables, codes: np.ndarray, out: np.ndarray) -> None:
        table_lookups.least_entries(packed, *_with_cells(codes), out)

    def tally_entries(self, packed: PackedTables, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def add(part: slice) -> np.ndarray:
            out = np.zeros(packed.entries.shape[1], np.int64)
            for first in range(part.start, part.stop, LOOKED_UP):
                block = slice(first, min(first + LOOKED_UP, part.stop))
                table_lookups.tally_entries(packed, *_with_cells(codes[:, block]), weights[block], out)
            return out

        first, *others = self._in_parts(add, weights.size, LOOKED_UP)
        return sum(others, first)

    def _sum_one(self, values: Array, codes: Codes, entries: ImportanceEntries, scale: float) -> tuple[np.ndarray, int]:
        signed = np.zeros(codes.size, np.int64)
        size = row_loops.sum_importance(values, codes.values, entries[:3], entries.weights, scale, signed)
        return signed, size
