"""The solver for trees' leaves, as Numba kernels on a pool of threads."""

import numpy as np

from ..common.forking import IMPORT_LOCK
from ..kernels.leaf_paths import LENGTH, LeafGame, LeafPaths
from .arrays import Array
from .leaf_operations import LeafOperations
from .row_operations import even_cuts

BLOCK_ROWS = 2**15  # The rows of a block share their cases' solutions, and should stay in the cache.
MAX_UNBUNDLED_ROWS = 16  # So few rows share too few cases to be worth grouping.
MIN_THREAD_WORK = 2**16  # in leaves × rows, of which a thread takes about a millisecond


class CpuLeafOperations(LeafOperations):
    """Kernels for the games of trees' leaves. The threads share out the rows or, if those are few, the leaves."""

    def add_leaf_terms(self, paths: LeafPaths, game: LeafGame, inputs: Array, out: Array) -> None:
        with IMPORT_LOCK:
            from ..kernels import leaf_sums  # Only tree SHAP needs these kernels.

        leaves, rows = len(paths.leaves), inputs.shape[1]
        longest = int(paths.leaves[:, LENGTH].max(initial=0))
        bytes_per_row = 8 * sum(leaf_sums.BundleWork.line_counts(paths, game, longest, len(out))) + 16
        block_rows = max(1, min(rows, BLOCK_ROWS, self.memory_budget // (4 * self.threads * bytes_per_row)))

        are_bundled = rows > MAX_UNBUNDLED_ROWS or game.background.shape[1] > MAX_UNBUNDLED_ROWS
        min_single_length = leaf_sums.KEY_BITS + 1 if are_bundled else 1

        def add(leaf_range: tuple[int, int], row_range: tuple[int, int], sums: np.ndarray) -> np.ndarray:
            first, stop = row_range
            blocks = even_cuts(stop - first, max(1, -(-(stop - first) // block_rows)))
            jobs = [leaf_sums.LeafJob(*leaf_range, first + start, end - start) for start, end in blocks]
            work = leaf_sums.LeafWork.empty(game, longest, block_rows)
            if are_bundled:
                bundle = leaf_sums.BundleWork.empty(paths, game, longest, block_rows, len(out))
                for job in jobs:
                    leaf_sums.add_bundled_leaves(paths, game, job, inputs, work, bundle, sums)
            if longest >= min_single_length:
                for job in jobs:
                    leaf_sums.add_single_leaves(paths, game, job, min_single_length, inputs, work, sums)
            return sums

        threads = max(1, min(self.threads, leaves * (rows + 8) // MIN_THREAD_WORK))
        if threads == 1 or 2 * rows > threads * block_rows or threads * out.nbytes > self.memory_budget // 4:
            list(self.map(lambda row_range: add((0, leaves), row_range, out), even_cuts(rows, threads)))
        else:
            for sums in self.map(lambda cut: add(cut, (0, rows), np.zeros_like(out)), even_cuts(leaves, threads)):
                np.add(out, sums, out=out)
