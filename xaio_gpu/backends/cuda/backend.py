"""A back end's steps as kernel launches.

CuPy compiles a module for each of its operations and each type that it meets, at a fifth of a second apiece. So the
steps that meet many types have kernels of their own, which take the type as an argument and compile together.
"""

import math
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from types import TracebackType
from typing import Self

import numpy as np

from ..arrays import MIX_CONSTANTS, SAMPLE_SIZE, Advance, Array, Codes, code_type, on_device, to_host
from ..base import Result
from ..cube import cell_count
from ..game import Game
from ..tiled import TiledBackend
from .device import Device
from .tiles import FIELD_BITS, MATCH_FEATURES, CudaTiles

SHRINKS = 4  # how often the tiles are cut to a quarter when memory runs out


def _kernel_type(dtype: np.dtype) -> int | None:
    """A type as common.cuh spells it, or None if the kernels cannot read it."""
    if dtype.kind in "bi":
        return dtype.itemsize
    return -dtype.itemsize if dtype in (np.float32, np.float64) else None


class CudaBackend(TiledBackend):
    """Passes over rows and coalitions run on the device. No array may outlive the `with` block.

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
        out = self.xp.empty(places.size, table.dtype)
        self.device.launch("take", out.size, out, table, table.itemsize, places, places.itemsize, out.size)
        return out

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

    def _add_digits(self, keys: Array, digits: Sequence[Codes]) -> None:
        for values, size, offset in digits:
            digit = (values, values.itemsize, offset, size)
            self.device.launch("add_digit", keys.size, keys, keys.itemsize, *digit, keys.size)

    def mix(self, hashes: Array, values: Array) -> None:
        constants = MIX_CONSTANTS.view(np.int64).tolist()
        self.device.launch("mix", hashes.size, hashes, values.view(np.uint64), hashes.size, *constants)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        values = keys.values
        out = self.xp.zeros(keys.size, np.int64)
        weighing = (values, 0) if weights is None else (weights, weights.itemsize)
        self.device.launch("tally", values.size, values, values.itemsize, *weighing, values.size, out, keys.size)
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
        return int(8 * (math.sqrt(per_member**2 + cell_count(levels) / 4) - per_member))

    def _tiles(self, game: Game, inner: int) -> CudaTiles:
        return CudaTiles(self, game, inner, self.device, self._match_up_to(game.levels[:inner]))

    def sum_coalitions(self, game: Game, advance: Advance) -> np.ndarray:
        return self._shrinking(partial(super().sum_coalitions, game, advance))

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
