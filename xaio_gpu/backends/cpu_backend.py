"""The `cpu` back end: Numba kernels for the look-ups in tables, and for LIDE's solver."""

import numpy as np

from ..common.progress import ProgressCallback
from ..kernels import conversions, row_loops, table_lookups
from ..kernels.lanes import LANES
from ..kernels.packed_conversion import SOFTMAX
from ..kernels.packed_tables import PackedTables
from .arrays import Array, Codes, ImportanceEntries
from .compiled_algebra import CompiledAlgebra
from .cpu_leaves import CpuLeafOperations
from .cpu_reasons import CpuReasonOperations
from .cpu_rows import CpuRowOperations
from .cpu_solver import CpuSolver
from .game import Game
from .interface import Backend
from .table_operations import Conversion, OutputColumns, ValueWeights

MAX_PADDED_BYTES = 2**27  # Above this size of the solver's padded sums, the targets are solved in batches.


def _writable(array: np.ndarray) -> np.ndarray:
    """Return the array, or a copy if it is read-only. Numba would compile a kernel again for a read-only argument."""
    return array if array.flags.writeable else array.copy()


def _block_arguments(codes: np.ndarray, block: slice) -> tuple[np.ndarray, int, np.ndarray]:
    """Return a block of codes[input, row] as the look-up kernels take it, with working memory for each row's cell."""
    return _writable(codes), block.start, np.empty(block.stop - block.start, np.int32)


def _multipliers(array: np.ndarray | None, block: slice) -> np.ndarray:
    """Return a block's counts or weights as the kernels take them: empty if there are none."""
    return np.empty(0, np.int64) if array is None else _writable(array[block])


class CpuBackend(CpuRowOperations, CpuReasonOperations, CpuLeafOperations, Backend):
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

    def add_entries(self, packed: PackedTables, codes: Array, block: slice, outputs: int) -> Array:
        out = np.zeros((outputs, len(packed.entries), block.stop - block.start))
        table_lookups.add_entries(packed, *_block_arguments(codes, block), out)
        return out

    def _lower_to_min_entries(self, packed: PackedTables, codes: np.ndarray, block: slice, out: np.ndarray) -> None:
        table_lookups.lower_to_min_entries(packed, *_block_arguments(codes, block), out)

    def _tally_block(
        self, packed: PackedTables, codes: np.ndarray, block: slice, weights: np.ndarray | None, out: np.ndarray
    ) -> None:
        table_lookups.tally_entries(packed, *_block_arguments(codes, block), _multipliers(weights, block), out)

    def convert_values(self, conversion: Conversion, link_values: Array) -> tuple[Array, Array]:
        packed = conversion.packed
        work = np.empty((packed.work_layers, *link_values.shape[1:]))
        kernel = conversions.convert_softmax if packed.link == SOFTMAX else conversions.convert_each_target
        kernel(packed, link_values, work)
        return link_values, work[0]

    def tally_values(self, values: Array, codes: Array, block: slice, weighing: ValueWeights, out: Array) -> None:
        multipliers = _multipliers(weighing.counts, block), _multipliers(weighing.weights, block)
        table_lookups.tally_values(
            values, _writable(codes), block.start, weighing.slots, multipliers, weighing.scale, out
        )

    def write_columns(self, results: Array, columns: OutputColumns, out: Array) -> None:
        table_lookups.write_columns(results, *columns, out)

    def _sum_feature_importance(
        self, values: Array, codes: Codes, entries: ImportanceEntries, scale: float
    ) -> tuple[np.ndarray, int]:
        signed = np.zeros(codes.size, np.int64)
        absolute_sum = row_loops.sum_importance(values, codes.values, entries[:3], entries.weights, scale, signed)
        return signed, absolute_sum
