"""The `cuda` back end's memory, and its solver."""

import math
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from types import TracebackType
from typing import Self

import numpy as np

from ...common.progress import Advance
from ..arrays import Array, Codes, ImportanceEntries
from ..cube import cell_count
from ..game import Game
from ..tiled import TiledBackend
from .device import Device
from .pattern_launches import shapley, sum_importance
from .row_launches import CudaRowSteps
from .tile_launches import BLOCK_CELLS, FIELD_BITS, MATCH_FEATURES, TOP_BITS, CudaTiles

SHRINKS = 4  # how often the tiles are cut to a quarter when memory runs out
SHARED_MEMORY_GAIN = 8  # how many cells of a cube in shared memory cost as much as one in device memory


class CudaBackend(CudaRowSteps, TiledBackend):
    """Passes over rows and coalitions run on the device. Nothing outlives the `with` block.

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

    def solve(self, game: Game, advance: Advance) -> np.ndarray:
        game = game.moved(self.put)
        return shapley(self.device, game, self._sum_tiles(game, advance))

    def sum_importance(
        self, values: np.ndarray, features: Sequence[Codes], entries: ImportanceEntries, scale: float
    ) -> list[tuple[np.ndarray, int]]:
        return sum_importance(self, self.device, values, features, entries, scale)

    def _sum_tiles(self, game: Game, advance: Advance) -> Array:
        """Solve, and start again with smaller tiles if memory runs out."""
        solve = partial(super()._sum_tiles, game, advance)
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
