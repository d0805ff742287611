"""The `cpu` back end: Numba kernels for the look-ups in tables, and for LIDE's solver."""

import numpy as np

from ..common.progress import ProgressCallback
from ..kernels import row_loops, table_lookups
from ..kernels.lanes import LANES
from ..kernels.packed_tables import PackedTables
from .algebra import CompiledAlgebra
from .arrays import Array, Codes, ImportanceEntries
from .cpu_rows import CpuRowOperations
from .cpu_solver import CpuSolver
from .game import Game
from .interface import Backend

LOOKUP_BLOCK_ROWS = 2**13  # rows per block of table look-ups
MAX_PADDED_BYTES = 2**27  # Above this size of the solver's padded sums, the targets are solved in batches.


def _codes_and_scratch(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return codes[input, row] as the look-up kernels take them, and working memory for each row's cell."""
    return np.array(codes, order="C"), np.empty(codes.shape[1], np.int32)


class CpuBackend(CpuRowOperations, Backend):
    """The back end that runs Numba kernels on a pool of threads, by default one for each core."""

    name = "cpu"
    algebra = CompiledAlgebra()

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
