"""The learner's operations as Numba kernels."""

import itertools
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

from ..common.forking import IMPORT_LOCK
from ..kernels.packed_bases import PADDING, PackedBases
from ..kernels.tree_layout import MAX_TREE_LEVELS, STATISTICS_AT_A_TIME, TREE_DEPTH, SmallTree, TreeAxes
from .algebra import Algebra


@cache
def _kernels(name: str) -> ModuleType:
    """Import a module of `kernels/` on first use, since that loads Numba."""
    with IMPORT_LOCK:
        return import_module(f"..kernels.{name}", __package__)


def _padded(count: int, multiple: int = PADDING) -> int:
    return count + -count % multiple


class CompiledAlgebra(Algebra):
    """The learner's operations, with the hot loops in Numba. It gives the same bits as `Algebra`."""

    def exp(self, exponents: np.ndarray) -> np.ndarray:
        out = np.empty(exponents.shape)
        _kernels("record_loops").exponentials(exponents.ravel(), out.ravel())
        return out

    def rough_log(self, values: np.ndarray) -> np.ndarray:
        out = np.empty(values.shape)
        _kernels("record_loops").logarithms(values.ravel(), out.ravel())
        return out

    def exact_sums_by_cell(self, cells: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        kernels = _kernels("record_loops")
        out = np.empty((len(values), size))
        kernels.sum_by_cell(cells, np.ascontiguousarray(values), np.empty((kernels.INTERLEAVED_SUMS, size)), out)
        return out

    def add_from_table(self, table: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
        _kernels("record_loops").add_from_table(np.ascontiguousarray(table), cells, out)

    def argsort(self, values: np.ndarray) -> np.ndarray:
        kernels = _kernels("record_loops")
        # Integers that sort as the floats do. Adding 0 turns −0 into 0.
        bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.int64)
        keys = np.empty((2, values.size), np.uint64)
        np.bitwise_xor(bits, bits >> 63 | -(2**63), out=keys[0].view(np.int64))
        positions = np.empty((2, values.size), np.int32)
        positions[0] = np.arange(values.size, dtype=np.int32)
        return positions[kernels.radix_sort(keys, positions, np.empty(2**kernels.RADIX_BITS, np.int32))].astype(np.intp)

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        out = np.zeros((len(left), right.shape[1]))
        _kernels("linear_algebra").multiply(np.ascontiguousarray(left), np.ascontiguousarray(right), out)
        return out

    def _swept(self, matrix: np.ndarray) -> np.ndarray:
        size = len(matrix)
        padded = np.zeros((size, _padded(size)))
        padded[:, :size] = matrix
        _kernels("linear_algebra").sweep(padded.ravel(), padded.shape[1], np.zeros(padded.shape[1]))
        return padded[:, :size]

    def rounded_rows(self, packed: PackedBases, records: np.ndarray, factors: np.ndarray) -> np.ndarray:
        functions = packed.function_starts[-1]
        out = np.empty((records.size, _padded(functions + PADDING)))
        _kernels("linear_algebra").gather_rows(packed, records, factors, out)
        return out[:, :functions]

    def sum_rows_by_cell(
        self, cells: np.ndarray, size: int, packed: PackedBases, bases: int, records: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        starts = packed.function_starts[: bases + 1].tolist()
        # A cross table with more cells than records would stay mostly empty.
        sizes = np.diff(packed.cell_starts[: bases + 1]).tolist()
        tallied = next((number for number, other in enumerate(sizes) if size * other > records.size), bases)
        widths = [_padded(stop - start) for start, stop in itertools.pairwise(starts)]
        columns = np.cumsum([1, *sizes[:tallied], *widths[tallied:]])
        table = np.zeros((size, columns[-1]))
        out = np.empty((size, starts[-1] + PADDING))
        _kernels("linear_algebra").sum_rows_by_cell(
            cells, packed, (records, weights), tallied, columns[:-1], table, out
        )
        return table[:, 0], out[:, : starts[-1]]

    def grow_tree(
        self,
        levels: np.ndarray,
        sums: np.ndarray,
        axes: TreeAxes,
        candidate_axes: np.ndarray,
        ridge: float,
        min_rows: float,
    ) -> tuple[SmallTree, np.ndarray]:
        tree = SmallTree.without_splits()
        width = _padded(len(sums), STATISTICS_AT_A_TIME)
        by_record = np.zeros((levels.shape[1], width))
        records = levels, sums, by_record, np.ones(levels.shape[1], np.uint8)
        histograms = np.empty((candidate_axes.shape[1], 2 ** (TREE_DEPTH - 1), MAX_TREE_LEVELS, width))
        scratch = histograms, np.empty(MAX_TREE_LEVELS, np.intp), np.empty(MAX_TREE_LEVELS), np.empty((2, len(sums)))
        by_leaf = np.zeros((2**TREE_DEPTH, width))
        _kernels("tree_growing").grow(
            tree, records, axes, candidate_axes, (float(ridge), float(min_rows)), scratch, by_leaf
        )
        return tree, by_leaf.T[: len(sums)]

    def add_tree(self, tree: SmallTree, values: np.ndarray, levels: np.ndarray, out: np.ndarray) -> None:
        nodes = np.empty(levels.shape[1], np.uint8)
        _kernels("tree_growing").add_tree(tree, np.ascontiguousarray(values), levels, nodes, out)
