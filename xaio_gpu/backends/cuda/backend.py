"""The `cuda` back end's memory, and its solver."""

import math
import traceback
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Self

import numpy as np

from ..arrays import Advance, Array, Entries, Result, to_host
from ..cube import cell_count
from ..game import Game
from ..tiled import TiledBackend
from .device import Device
from .patterns import sum_importance
from .row_steps import CudaRowSteps
from .tiles import BLOCK_CELLS, FIELD_BITS, MATCH_FEATURES, TOP_BITS, CudaTiles

SHRINKS = 4  # how often the tiles are cut to a quarter when memory runs out
KEPT_FROM = 2**13  # patterns; a smaller history is uploaded in about the time of a launch
SHARED_MEMORY_GAIN = 8  # how many cells of a cube in shared memory cost as much as one in device memory

# For new rows, by a fit's codes on the host: its codes, counts and totals on a device. They go when the fit does.
_histories: dict[tuple[int, Device], list[Array]] = {}


def forget_histories() -> None:
    """Free the device memory that is kept for new rows."""
    _histories.clear()


class CudaBackend(CudaRowSteps, TiledBackend):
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

    def _match_up_to(self, levels: list[int]) -> int:
        if not TOP_BITS <= len(levels) <= MATCH_FEATURES or levels[-1] > 2**FIELD_BITS:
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

    def shrink(self, game: Game, shrinking) -> tuple[np.ndarray, np.ndarray]:
        return OnDevice(self, self.device, game).shrink(shrinking)

    def solve(self, game: Game, advance: Advance, first: int = 0) -> np.ndarray:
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
