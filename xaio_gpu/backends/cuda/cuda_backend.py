"""The `cuda` back end's handling of device memory, and its solver."""

import math
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from types import TracebackType
from typing import Self

import numpy as np

from ...common.progress import ProgressCallback
from ..arrays import Array, Codes, ImportanceEntries
from ..cube import cell_count
from ..game import Game
from ..tiled import TiledBackend
from .device import Device
from .leaf_launches import CudaLeafOperations
from .pattern_launches import shapley, sum_importance
from .reason_launches import CudaReasonOperations
from .row_launches import CudaRowOperations
from .tile_launches import BLOCK_CELLS, FIELD_BITS, MATCH_FEATURES, TOP_BITS, CudaTiles

MAX_RETRIES = 4  # of a solve that runs out of memory, each with a quarter of the budget
SHARED_MEMORY_SPEEDUP = 8  # how many cells of a cube in shared memory cost as much as one in device memory


class CudaBackend(CudaRowOperations, CudaReasonOperations, CudaLeafOperations, TiledBackend):
    """The back end that runs passes over rows, look-ups in tables and LIDE's solver on a GPU.

    When its `with` block ends, it frees all its device memory but that of the arrays which its steps have returned.

    Args:
        memory_budget: The bytes that the solver may use. The default is half of the device's free memory.
        tasks_per_gpu: How many tasks may use this GPU at once. They split the budget evenly.
    """

    name = "cuda"
    max_tile_size = 2**26

    def __init__(self, device: Device, memory_budget: int | None = None, tasks_per_gpu: int = 1) -> None:
        self.device = device
        self._requested_budget = memory_budget
        self._tasks_per_gpu = tasks_per_gpu
        super().__init__(self._share_of_memory())
        self.xp = device.xp
        self._exit_stack = ExitStack()
        self.free_unused_memory: Callable[[], None] = lambda: None

    def _share_of_memory(self) -> int:
        return (self._requested_budget or self.device.free_bytes() // 2) // self._tasks_per_gpu

    def __enter__(self) -> Self:
        self.free_unused_memory = self._exit_stack.enter_context(self.device.pooled_memory())
        return self

    def __exit__(self, _kind: object, _error: object, trace: TracebackType | None) -> None:
        traceback.clear_frames(trace)  # The frames' variables would hold device memory as long as the error lives.
        self.cache.clear()
        self._exit_stack.close()

    def _match_up_to(self, levels: list[int]) -> int:
        if not TOP_BITS <= len(levels) <= MATCH_FEATURES or levels[-1] > 2**FIELD_BITS:
            return 0
        # Costs are in cube cells, estimated from the bytes moved. A member costs 1/4 for each mask, but at least 32 for
        # its block's barriers, and 1/16 for each other member. So solve n · (per_member + n / 16) = cube cost for n.
        per_member = max(32, 2 ** len(levels) / 4)
        return int(8 * (math.sqrt(per_member**2 + self._cube_cost(cell_count(levels)) / 4) - per_member))

    def _cube_cost(self, cells: int) -> float:
        return cells / SHARED_MEMORY_SPEEDUP if cells <= BLOCK_CELLS else cells

    def _start_tiles(self, game: Game, inner: int) -> CudaTiles:
        return CudaTiles(self, game, inner, self.device, self._match_up_to(game.levels[:inner]))

    def solve(self, game: Game, on_progress: ProgressCallback) -> np.ndarray:
        game = game.moved(self.put)
        return shapley(self.device, game, self._sum_tiles(game, on_progress))

    def sum_importance(
        self, values: np.ndarray, features: Sequence[Codes], entries: ImportanceEntries, scale: float
    ) -> list[tuple[np.ndarray, int]]:
        return sum_importance(self, self.device, values, features, entries, scale)

    def _sum_tiles(self, game: Game, on_progress: ProgressCallback) -> Array:
        """Return the sums B on the device. If memory runs out, start again with smaller tiles."""
        solve = partial(super()._sum_tiles, game, on_progress)
        self.free_unused_memory()
        self.memory_budget = self._share_of_memory()
        for _ in range(MAX_RETRIES):
            try:
                return solve()
            except MemoryError:
                pass  # The tiles are freed only once this block has ended.
            self.free_unused_memory()
            self.memory_budget = min(self.memory_budget, self.device.free_bytes()) // 4
        return solve()
