"""The `cpu` back end: Numba kernels that release the GIL, on a thread pool.

The pool lives for one fit, so nothing is shared between fits and nothing is left over for a fork to inherit.
"""

import itertools
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ..kernels import nearest, rows
from .arrays import Advance, Array, Codes, Entries
from .base import Backend, Item, Result
from .game import Game, weights
from .phases import Solver

CHUNK = 2**17  # rows whose keys stay in the second-level cache


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles writable and read-only arguments apart, and pandas hands out both."""
    view = array.view()
    view.flags.writeable = False
    return view


class CpuBackend(Backend):
    """Tuned kernels on all cores."""

    name = "cpu"

    def __init__(self, memory_budget: int, threads: int | None = None) -> None:
        super().__init__(memory_budget)
        self.threads: int = threads or numba.config.NUMBA_NUM_THREADS
        self._owner = threading.get_ident()
        self._pool = ThreadPoolExecutor(self.threads, "xaio_gpu")

    def __exit__(self, *_: object) -> None:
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
        if values.size < CHUNK or thresholds.size > 32:
            return super().digitize(values, thresholds)
        codes, values = np.zeros(values.size, np.int8), _read_only(values)
        self._in_parts(lambda part: rows.digitize(values[part], thresholds, codes[part]), values.size)
        return Codes(codes, thresholds.size + 2)

    def take(self, table: Array, places: Array) -> Array:
        if places.size < CHUNK:
            return table.take(places)
        out, table, places = np.empty(places.size, table.dtype), _read_only(table), _read_only(places)
        self._in_parts(lambda part: rows.look_up(table, places[part], out[part]), places.size)
        return out

    def _add_digits(self, keys: Array, digits: Sequence[Codes]) -> None:
        columns = [(_read_only(values), offset, size) for values, size, offset in digits]

        def add(part: slice) -> None:
            for first in range(part.start, part.stop, CHUNK):
                chunk = slice(first, min(first + CHUNK, part.stop))
                for values, offset, size in columns:
                    rows.add_digit(keys[chunk], values[chunk], offset, size)

        self._in_parts(add, keys.size)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        def add(part: slice) -> np.ndarray:
            out = np.zeros(keys.size, np.int64)
            if weights is None:
                rows.count(_read_only(keys.values[part]), out)
            else:
                rows.add_up(_read_only(keys.values[part]), _read_only(weights[part]), out)
            return out

        first, *others = self._in_parts(add, keys.values.size, max(CHUNK, 4 * keys.size))
        return sum(others, first)

    def _find_examples(self, keys: Codes) -> Array:
        examples = np.full(keys.size, -1, np.int32)
        self._in_parts(lambda part: rows.find_examples(keys.values[part], part.start, examples), keys.values.size)
        return examples

    def sum_coalitions(self, game: Game, advance: Advance) -> np.ndarray:
        return Solver(self, self._pool, self.threads, game, advance).run()

    def shapley(self, game: Game, sums: np.ndarray) -> np.ndarray:
        values = sums.view(np.float64)

        def recover(target: int) -> None:
            gain = game.gain(target, game.own[target])
            self._in_parts(
                lambda part: rows.recover(sums[target, part], gain[part], game.width, game.unit, values[target, part]),
                gain.size,
            )

        for target in range(len(sums)):
            recover(target)
        return values[:, :, : game.width]

    def _sum_nearest(self, game: Game, new_rows: np.ndarray, advance: Advance) -> np.ndarray:
        size, out = 2**game.width, np.empty((len(game.base), len(new_rows), game.width + 1), np.int64)
        codes, u = np.stack([feature.values for feature in game.features]), weights(game.width)[:, 0].copy()
        masks = game.prior.terms[:, 0].copy() if game.prior else np.zeros(0, np.int64)
        lattices: queue.SimpleQueue[nearest.Lattice] = queue.SimpleQueue()  # Fewer than threads, if memory is short.
        for _ in range(max(1, min(self.threads, out[..., 0].size, self.memory_budget // (21 * size)))):
            arrays = (np.empty(size, dtype) for dtype in (np.int8, np.int32, np.int64, np.int64))
            lattices.put(nearest.Lattice(*arrays, masks=np.empty(2048, np.uint32)))  # type: ignore[misc]

        def solve(task: tuple[int, int]) -> int:
            (target, first), lattice = task, lattices.get()
            history = nearest.History(codes, game.count, game.total[target], u, game.rule, int(game.base[target]))
            part = np.ascontiguousarray(new_rows[first : first + step])
            terms = game.prior.of_rows(part, target).copy() if game.prior else np.zeros((len(part), 0), np.int64)
            try:
                for row, values, result in zip(part, terms, out[target, first:], strict=False):
                    nearest.sum_nearest(history, lattice, row, (masks, values), result)
            finally:
                lattices.put(lattice)
            return len(part)

        step = max(1, 2**22 // (game.count.size + game.width * size))
        for done in self.map(solve, list(itertools.product(range(len(out)), range(0, len(new_rows), step)))):
            advance(done / out[..., 0].size)
        return out

    def sum_importance(self, values: Array, codes: Codes, entries: Entries, scale: float) -> tuple[np.ndarray, int]:
        signed = np.zeros(codes.size, np.int64)
        return signed, rows.sum_importance(values, codes.values, tuple(entries), scale, signed)
