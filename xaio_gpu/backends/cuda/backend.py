"""A back end's steps as kernel launches.

CuPy compiles a module for each of its operations and each type that it meets, at a fifth of a second apiece. So the
steps that meet many types have kernels of their own, which take the type as an argument and compile together.
"""

import math
import traceback
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Self

import numpy as np

from ..arrays import MIX_CONSTANTS, SAMPLE_SIZE, Advance, Array, Codes, Entries, code_type, on_device, to_host
from ..base import Result
from ..cube import cell_count
from ..finishing import Shrinking
from ..game import Game, Solved
from ..tiled import TiledBackend
from .device import Device
from .patterns import OnDevice, sum_importance
from .tiles import BLOCK_CELLS, FIELD_BITS, MATCH_FEATURES, CudaTiles

SHRINKS = 4  # how often the tiles are cut to a quarter when memory runs out
KEPT_FROM = 2**13  # patterns; a smaller history is uploaded in about the time of a launch
SHARED_MEMORY_GAIN = 8  # how many cells of a cube in shared memory cost as much as one in device memory

# For new rows, by a fit's codes on the host: its codes, counts and totals on a device. They go when the fit does.
_histories: dict[tuple[int, Device], list[Array]] = {}


def forget_histories() -> None:
    """Free the device memory that is kept for new rows."""
    _histories.clear()


def _kernel_type(dtype: np.dtype) -> int | None:
    """A type as common.cuh spells it, or None if the kernels cannot read it."""
    if dtype.kind in "bi":
        return dtype.itemsize
    return -dtype.itemsize if dtype in (np.float32, np.float64) else None


class CudaBackend(TiledBackend):
    """Passes over rows and coalitions run on the device. Only a history for new rows outlives the `with` block.

    Args:
        sharers: How many tasks may use this GPU at once. They split the budget evenly.
    """

    name = "cuda"
    tile = 2**26

    def __init__(self, device: Device, memory_budget: int | None = None, sharers: int = 1) -> None:
        self.device = device
        self._asked_budget = memory_budget
        self._sharers = sharers
        super().__init__(self._share_of_memory())
        self.xp = device.xp
        self._memory = ExitStack()
        self.give_memory_back: Callable[[], None] = lambda: None

    def _share_of_memory(self) -> int:
        return (self._asked_budget or self.device.free_bytes() // 2) // self._sharers

    def __enter__(self) -> Self:
        self.give_memory_back = self._memory.enter_context(self.device.pooled_memory())
        return self

    def __exit__(self, _kind: object, _error: object, trace: TracebackType | None) -> None:
        traceback.clear_frames(trace)  # Their variables would hold device memory for as long as the error lives.
        self.held.clear()
        self._memory.close()

    def put(self, array: Array) -> Array:
        array = array if on_device(array) else np.asarray(array)
        return self.xp.ascontiguousarray(self.xp.asarray(array))

    def convert(self, values: Array, dtype: type) -> Array:
        if _kernel_type(values.dtype) is None:
            return super().convert(values, dtype)
        out = self.xp.empty(values.size, dtype)
        types = _kernel_type(out.dtype), _kernel_type(values.dtype)
        self.device.launch("convert", out.size, out, types[0], values, types[1], out.size)
        return out

    def any(self, mask: Array) -> bool:
        # CuPy ships min and max compiled, while `any` and `all` take it seconds.
        return mask.size > 0 and bool(mask.view(np.int8).max())

    def all(self, mask: Array) -> bool:
        return mask.size == 0 or bool(mask.view(np.int8).min())

    def count(self, mask: Array) -> int:
        return int(self.tally(Codes(mask.view(np.int8), 2))[1])

    def places(self, mask: Array) -> Array:
        ranks = self.ranks(mask)
        out = self.xp.empty(int(ranks[-1]) + 1 if mask.size else 0, np.int64)
        self.device.launch("list_places", mask.size, out, mask, ranks, mask.size)
        return out

    def take(self, table: Array, places: Array) -> Array:
        return self._take(table, Codes(places, table.size))

    def look_up(self, table: np.ndarray, codes: Codes) -> Array:
        return self._take(self.put(table), codes)

    def _take(self, table: Array, codes: Codes) -> Array:
        places, _, offset = codes
        out = self.xp.empty(places.size, table.dtype)
        self.device.launch("take", out.size, out, table, table.itemsize, places, places.itemsize, offset, out.size)
        return out

    def fetch_codes(self, codes: Codes, rows: Array) -> Codes:
        taken = codes._replace(values=self.take(codes.values, rows))
        return Codes(to_host(self._as_number([taken], code_type(codes.size))), codes.size)

    def compress(self, values: Array, mask: Array) -> Array:
        return self.take(values, self.places(mask))

    def sample(self, values: Array) -> np.ndarray:
        places = np.arange(0, values.size, 1 + values.size // SAMPLE_SIZE)
        return to_host(self.take(values, self.put(places)))

    def mark_runs(self, values: Array) -> Array:
        values = values.view(np.int64) if values.dtype == np.uint64 else values
        starts = self.xp.empty(values.size + 1, np.bool_)
        self.device.launch("mark_runs", starts.size, starts, values, _kernel_type(values.dtype), values.size)
        return starts

    def digitize(self, values: Array, thresholds: np.ndarray) -> Codes:
        if _kernel_type(values.dtype) is None:
            return super().digitize(values, thresholds)
        size = thresholds.size + 2
        out = self.xp.empty(values.size, code_type(size))
        wide = self.put(thresholds.astype(np.float64 if values.dtype.kind == "f" else np.int64))
        rows = (values, _kernel_type(values.dtype), values.size)
        self.device.launch("digitize", out.size, out, out.itemsize, *rows, wide, wide.size)
        return Codes(out, size)

    def _digits(self, digits: Sequence[Codes]) -> tuple[Array | int, ...]:
        """As `read_key` in rows.cu takes them."""
        (first, _, first_offset), *others = digits
        table = [(self.device.address(values), values.itemsize, offset, size) for values, size, offset in others]
        further = self.put(np.array(table, np.int64)) if others else self.xp.empty(1, np.int64)
        return first, first.itemsize, first_offset, further, len(others), first.size

    def _as_number(self, digits: Sequence[Codes], dtype: type) -> Array:
        keys = self.xp.empty(digits[0].values.size, dtype)
        self.device.launch("pack", keys.size, keys, keys.itemsize, *self._digits(digits))
        return keys

    def mix(self, hashes: Array, values: Array) -> None:
        values = values if _kernel_type(values.dtype) else values.astype(np.float64)
        constants = MIX_CONSTANTS.view(np.int64).tolist()
        self.device.launch("mix", hashes.size, hashes, values, _kernel_type(values.dtype), hashes.size, *constants)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        return self.tally_together([keys], weights)

    def tally_together(self, columns: Sequence[Codes], weights: Array | None = None) -> Array:
        values = columns[0].values
        out = self.xp.zeros(math.prod(column.size for column in columns), np.int64)
        weighing = (values, 0) if weights is None else (weights, weights.itemsize)
        self.device.launch("tally", values.size, out, out.size, *weighing, *self._digits(columns))
        return out

    def _find_examples(self, keys: Codes) -> Array:
        values = keys.values
        examples = self.xp.full(keys.size, -1, np.int32)
        self.device.launch("find_examples", values.size, examples, values, values.itemsize, values.size)
        return examples

    def _match_up_to(self, levels: list[int]) -> int:
        if not 0 < len(levels) <= MATCH_FEATURES or levels[-1] > 2**FIELD_BITS:
            return 0
        # In cube cells, from the bytes that each moves: a member costs a quarter per mask, at least 32 for its
        # block's barriers, and a sixteenth per other member. Solve n · (per_member + n / 16) = cells.
        per_member = max(32, 2 ** len(levels) / 4)
        return int(8 * (math.sqrt(per_member**2 + self._cost_of_cube(cell_count(levels)) / 4) - per_member))

    def _cost_of_cube(self, cells: int) -> float:
        return cells / SHARED_MEMORY_GAIN if cells <= BLOCK_CELLS else cells

    def _tiles(self, game: Game, inner: int) -> CudaTiles:
        return CudaTiles(self, game, inner, self.device, self._match_up_to(game.levels[:inner]))

    def _sum_tiles(self, game: Game, advance: Advance) -> Array:
        return self._shrinking(partial(super()._sum_tiles, game, advance))

    def shrink(self, game: Game, shrinking: Shrinking) -> tuple[np.ndarray, np.ndarray]:
        return OnDevice(self, self.device, game).shrink(shrinking)

    def solve(self, game: Game, advance: Advance, first: int = 0) -> Solved:
        game = game.moved(self.put)
        sums = self._sum_tiles(game, advance)
        return OnDevice(self, self.device, game).values_from(sums, first)

    def sum_importance(
        self, values: np.ndarray, game: Game, entries: Entries, scale: float
    ) -> list[tuple[np.ndarray, int]]:
        return sum_importance(self, self.device, values, game, entries, scale)

    def _history(self, game: Game) -> Game:
        key = id(game.codes), self.device
        arrays = _histories.get(key) or [self.put(array) for array in (game.codes, game.count, game.total)]
        if game.count.size >= KEPT_FROM and key not in _histories:
            _histories[key] = arrays
            weakref.finalize(game.codes, _histories.pop, key, None)
        codes, count, total = arrays
        return replace(game, codes=codes, count=count, total=total)

    def locate(self, game: Game, codes: np.ndarray) -> np.ndarray:
        patterns = self._history(game).codes
        out = self.xp.empty(codes.shape[1], np.int32)
        known = patterns, patterns.itemsize, game.count.size, game.width
        self.device.launch("locate", out.size, out, self.put(codes), out.size, *known)
        return to_host(out)

    def _sum_unseen(self, game: Game, rows: np.ndarray, advance: Advance) -> np.ndarray:
        return self._shrinking(partial(super()._sum_unseen, game, rows, advance))

    def _shrinking(self, solve: Callable[[], Result]) -> Result:
        """Solve, and start again with smaller tiles if memory runs out."""
        self.give_memory_back()
        self.memory_budget = self._share_of_memory()
        for _ in range(SHRINKS):
            try:
                return solve()
            except MemoryError:
                pass  # The tiles are freed only once this block has ended.
            self.give_memory_back()
            self.memory_budget = min(self.memory_budget, self.device.free_bytes()) // 4
        return solve()
