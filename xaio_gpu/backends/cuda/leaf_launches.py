"""The solver for trees' leaves, as launches of the kernels in `leaves.cu`."""

import numpy as np

from ...kernels.leaf_paths import LeafGame, LeafPaths
from ..arrays import Array
from ..leaf_operations import LeafOperations, leaves_by_length
from .table_launches import CudaTableOperations

MAX_WORKERS = 2**18  # about as many threads as a large GPU runs at once


class CudaLeafOperations(CudaTableOperations, LeafOperations):
    """Kernels for the games of trees' leaves. A leaf that has fewer cases than there are rows gets a table of them."""

    def put_inputs(self, inputs: np.ndarray) -> Array:
        return self.put(inputs.astype(np.float64, copy=False))  # The device would take a subnormal float32 for 0.

    def add_leaf_terms(self, paths: LeafPaths, game: LeafGame, inputs: Array, out: Array) -> None:
        rows, others = inputs.shape[1], game.background.shape[1]
        background = self.put_inputs(game.background)
        quadrature, weights = self._uploaded(game.quadrature, game.weights)
        of_leaves = (
            *map(self.put, paths), paths.values.shape[1], paths.label_sets.shape[1],
            *self._uploaded(game.players, game.pair_columns), len(game.pair_columns), game.scores,
        )  # fmt: skip

        def solve(results: Array, chosen: Array, length: int, cases: int) -> None:
            lines = 2 * length + max(length, game.term_count(length))
            workers = max(1, min(MAX_WORKERS, chosen.size * cases, self.block_cells // lines))
            self.device.launch(
                "solve_leaves", workers,
                results, results is not out, self.xp.empty((lines, workers), np.int64), workers,
                chosen, chosen.size, length, inputs, cases, *of_leaves,
                background, others, quadrature[(length + 1) // 2], weights, len(weights), game.weight_unit,
            )  # fmt: skip

        for length, leaves in leaves_by_length(paths):
            cells = game.term_count(length) * paths.values.shape[1] * 2**length
            if not cells:
                continue
            if 2**length >= rows or cells > self.block_cells:
                solve(out, self.put(leaves), length, rows)
                continue
            for chunk in np.array_split(leaves, -(-leaves.size // (self.block_cells // cells))):
                chosen = self.put(chunk)
                table = self.xp.empty(chunk.size * cells, np.int64)
                solve(table, chosen, length, 2**length)
                self.device.launch(
                    "add_leaf_entries", chunk.size * rows,
                    out, table, chosen, chunk.size, length, inputs, rows, *of_leaves,
                )  # fmt: skip
