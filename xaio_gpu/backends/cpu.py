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

from ..kernels import rows, unseen
from ..kernels.lanes import LANES
from .algebra import CompiledAlgebra
from .arrays import Item, Result
from .arrays import MAGNITUDES, MIX_CONSTANTS, Advance, Array, Codes, Entries
from .base import TERM_ROWS, Backend
from .game import Game, Prior, Solved, weights
from .phases import Solver

CHUNK = 2**17  # rows whose keys stay in the second-level cache
LATTICE_CELL_BYTES = 24
MOST_PADDED_BYTES = 2**27


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles writable and read-only arguments apart, and pandas hands out both."""
    view = array.view()
    view.flags.writeable = False
    return view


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
        if values.size < CHUNK or thresholds.size > 32:
            return super().digitize(values, thresholds)
        codes = np.zeros(values.size, np.int8)
        values = _read_only(values)
        self._in_parts(lambda part: rows.digitize(values[part], thresholds, codes[part]), values.size)
        return Codes(codes, thresholds.size + 2)

    def take(self, table: Array, places: Array) -> Array:
        if places.size < CHUNK:
            return table.take(places)
        out = np.empty(places.size, table.dtype)
        table = _read_only(table)
        places = _read_only(places)
        self._in_parts(lambda part: rows.look_up(table, places[part], out[part]), places.size)
        return out

    def _as_number(self, digits: Sequence[Codes], dtype: type) -> Array:
        keys: np.ndarray = np.zeros(digits[0].values.size, dtype)
        columns = [(_read_only(values), offset, size) for values, size, offset in digits]

        def add(part: slice) -> None:
            for first in range(part.start, part.stop, CHUNK):
                chunk = slice(first, min(first + CHUNK, part.stop))
                for values, offset, size in columns:
                    rows.add_digit(keys[chunk], values[chunk], offset, size)

        self._in_parts(add, keys.size)
        return keys

    def mix(self, hashes: Array, values: Array) -> None:
        if values.size < CHUNK:
            super().mix(hashes, values)
            return
        values = _read_only(values.astype(np.float64, copy=False))
        bits = values.view(np.uint64)
        self._in_parts(lambda part: rows.mix(hashes[part], values[part], bits[part], MIX_CONSTANTS), values.size)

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

    def tally_magnitudes(self, values: Array, weights: Array | None) -> Array:
        if values.size < CHUNK or weights is not None:
            return super().tally_magnitudes(values, weights)
        out = np.zeros(MAGNITUDES, np.int64)
        rows.count_magnitudes(_read_only(values), out)
        return out

    def _find_examples(self, keys: Codes) -> Array:
        examples = np.full(keys.size, -1, np.int32)
        self._in_parts(lambda part: rows.find_examples(keys.values[part], part.start, examples), keys.values.size)
        return examples

    def sum_coalitions(self, game: Game, advance: Advance) -> np.ndarray:
        return Solver(self, self._pool, self.threads, game, advance).run()

    def solve(self, game: Game, advance: Advance, first: int = 0) -> Solved:
        # The solver pads each pattern's sums to whole vectors. For many classes that is worth saving.
        targets, patterns = game.own.shape
        step = max(1, MOST_PADDED_BYTES // (8 * patterns * (game.width + LANES)))
        if step >= targets or game.width % LANES == 0:
            return super().solve(game, advance, first)
        sums = np.empty((targets, patterns - first, game.width), np.int64)
        for start in range(0, targets, step):
            part = game.of_targets(slice(start, start + step))
            share = len(part.base) / targets
            found = self.sum_coalitions(part, lambda done, share=share: advance(done * share))  # type: ignore[misc]
            sums[start : start + step] = found[:, first:, : game.width]
            del found
        return self.values_from(game.part(slice(first, None)), sums)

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

    def _lattices(self, width: int, tasks: int) -> "queue.SimpleQueue[unseen.Lattice]":
        """Working memory for the threads to take in turn. There is less than one each if memory is short."""
        size = 2**width
        lattices: queue.SimpleQueue[unseen.Lattice] = queue.SimpleQueue()
        for _ in range(max(1, min(self.threads, tasks, self.memory_budget // (LATTICE_CELL_BYTES * size)))):
            counts, totals, priors = np.empty((3, size), np.int64)
            lattices.put(unseen.Lattice(counts, totals, priors, np.empty(2048, np.uint32)))
        return lattices

    def _sum_unseen(self, game: Game, new_rows: np.ndarray, advance: Advance) -> np.ndarray:
        prior = game.prior
        assert prior is not None
        targets = len(game.base)
        out = np.empty((targets, len(new_rows), game.width + 1), np.int64)
        by_size = weights(game.width)[:, 0].copy()
        masks = prior.terms[:, 0].copy()
        lattices = self._lattices(game.width, targets * len(new_rows))
        step = max(1, 2**22 // (game.count.size + game.width * 2**game.width))

        def solve(task: tuple[int, int]) -> int:
            target, first = task
            history = unseen.History(
                game.codes, game.count, game.total[target], by_size, game.rule, int(game.base[target])
            )
            part = new_rows[first : first + step].astype(game.codes.dtype, order="C")
            terms = prior.of_rows(part, target).copy()
            lattice = lattices.get()
            try:
                for row, values, result in zip(part, terms, out[target, first:], strict=False):
                    unseen.sum_unseen(history, lattice, row, (masks, values), result)
            finally:
                lattices.put(lattice)
            return len(part)

        for done in self.map(solve, list(itertools.product(range(targets), range(0, len(new_rows), step)))):
            advance(done / (targets * len(new_rows)))
        return out

    def sum_terms(self, prior: Prior, codes: np.ndarray, target: int, values: np.ndarray | None = None) -> np.ndarray:
        summed = np.empty(codes.shape[1], np.int64)
        if summed.size <= TERM_ROWS:
            return super().sum_terms(prior, codes, target, values)
        sixths = prior.sixths.max(axis=1) * (values is not None)
        for first in range(0, summed.size, TERM_ROWS):
            block = slice(first, first + TERM_ROWS)
            by_feature = codes[:, block].astype(np.int32, order="C")
            shares = np.zeros(by_feature.shape, np.int64)
            cells = np.empty(by_feature.shape[1], np.int64)
            rows.sum_terms(by_feature, prior.terms, sixths, prior.values[target], cells, summed[block], shares)
            if values is not None:
                values[block] += shares.T * prior.sixth
        return summed

    def _sum_one(self, values: Array, codes: Codes, entries: Entries, scale: float) -> tuple[np.ndarray, int]:
        signed = np.zeros(codes.size, np.int64)
        size = rows.sum_importance(values, codes.values, entries[:3], entries.weights, scale, signed)
        return signed, size
