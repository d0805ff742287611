"""The learner's linear algebra and trees, which give the same bits on every machine.

A library's matrix product adds in an order that depends on the processor and the threads. So the factors of each
product here are rounded to whole numbers, small enough that float64 holds every partial sum exactly. For the same
reason, the inverse does not come from LAPACK.
"""

import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ..common.forking import IMPORT_LOCK
from ..kernels.tree_layout import MAX_TREE_LEVELS, TREE_DEPTH, SmallTree
from . import numpy_trees

RECORDS_PER_BLOCK = 2**11  # in one exact matrix product
FACTOR_BITS = 21  # Two such factors, summed over one block of records, fill the 53 bits of a float64.


class BasisFunctions(NamedTuple):
    """The basis functions of one term, each given by its value in every cell, and the cell of each record."""

    basis: np.ndarray  # [function, cell]
    cells: np.ndarray  # intp [record]: each record's cell


def power_of_two_above(value: float) -> float:
    """Return a power of two that exceeds the value, by at most a factor of 2."""
    return math.ldexp(1, math.frexp(value)[1])


def round_for_exact_sums(values: np.ndarray) -> np.ndarray:
    """Return values[row, record], rounded so that every sum over records is exact, and so the same in any order."""
    largest = max(float(values.max()), -float(values.min()), 1e-200)
    shift = power_of_two_above(largest) * 2.0 ** values.shape[-1].bit_length()
    rounded = values + shift
    rounded -= shift
    return rounded


def sums_by_cell(cells: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Return [row, cell]: the sums of values[row, record] over the records in each of `size` cells."""
    return np.array([np.bincount(cells, row, size) for row in values])


class Algebra:
    """The learner's linear algebra and trees, in NumPy. It holds no resource, so it may outlive its back end."""

    def grow_tree(
        self,
        levels: np.ndarray,
        sums: np.ndarray,
        is_label: np.ndarray,
        candidate_axes: np.ndarray,
        ridge: float,
        min_rows: float,
    ) -> SmallTree:
        """Return one regression tree, grown from histograms. `numpy_trees.grow` describes the arguments."""
        return numpy_trees.grow(levels, sums, is_label, candidate_axes, ridge, min_rows)

    def find_leaves(self, tree: SmallTree, levels: np.ndarray) -> np.ndarray:
        """Return each record's leaf in the tree, counted from 0, given levels[record, axis]."""
        return numpy_trees.leaves(tree, levels)

    def inverse(self, matrix: np.ndarray) -> np.ndarray:
        """Return the inverse of a symmetric, positive definite matrix."""
        swept = matrix.copy()
        self._sweep(swept)
        return -np.where(np.tri(len(matrix), dtype=bool), swept, swept.T)

    def weighted_products(
        self, left: Sequence[BasisFunctions], weights: np.ndarray, right: Sequence[BasisFunctions] | None = None
    ) -> np.ndarray:
        """Return [left function, right function]: the weighted sum over the records of the two functions' product.

        This is XᵀWY for the design matrices X of `left` and Y of `right`. Without `right` it is XᵀWX, and no weight may
        be negative.
        """
        roots = np.sqrt(np.abs(weights))
        largest_root = power_of_two_above(float(roots.max()))
        roots /= largest_root
        sides = [(left, roots)]
        if right is not None:
            sides.append((right, np.copysign(roots, weights)))

        # Each function is measured in a unit of its own, in which its largest value is 2^FACTOR_BITS.
        units = [[np.abs(term.basis).max(axis=1) * 2.0**-FACTOR_BITS + 1e-300 for term in side] for side, _ in sides]
        bases = [
            [np.ascontiguousarray(term.basis / unit[:, None]) for term, unit in zip(side, side_units, strict=True)]
            for (side, _), side_units in zip(sides, units, strict=True)
        ]
        scales = [np.concatenate(side_units) * largest_root for side_units in units]
        total = np.zeros((scales[0].size, scales[-1].size))
        for first in range(0, weights.size, RECORDS_PER_BLOCK):
            records = slice(first, first + RECORDS_PER_BLOCK)
            designs = [
                self._design_matrix(side_bases, [term.cells[records] for term in side], factors[records])
                for side_bases, (side, factors) in zip(bases, sides, strict=True)
            ]
            total += designs[0] @ designs[-1].T
        return total * np.outer(scales[0], scales[-1])

    def _design_matrix(
        self, bases: Sequence[np.ndarray], cells: Sequence[np.ndarray], factors: np.ndarray
    ) -> np.ndarray:
        """Return [function, record]: each function's value times the record's factor, rounded to a whole number."""
        out = np.empty((sum(map(len, bases)), factors.size))
        first = 0
        for basis, record_cells in zip(bases, cells, strict=True):
            self._gather_rounded(basis, record_cells, factors, out[first : first + len(basis)])
            first += len(basis)
        return out

    def _sweep(self, matrix: np.ndarray) -> None:
        """Apply the sweep operator to every pivot, in place. The lower triangle ends as that of minus the inverse."""
        for k in range(len(matrix)):
            reciprocal = 1 / matrix[k, k]
            pivots = np.append(matrix[k, :k], matrix[k:, k])
            scaled = pivots * reciprocal
            matrix -= np.outer(scaled, pivots)
            matrix[k] = matrix[:, k] = scaled
            matrix[k, k] = -reciprocal

    def _gather_rounded(self, basis: np.ndarray, cells: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
        np.rint(basis.take(cells, axis=1) * factors, out=out)


@cache
def _kernel_module(name: str) -> ModuleType:
    """Import a module of `kernels/` on first use, since that loads Numba."""
    with IMPORT_LOCK:
        return import_module(f"..kernels.{name}", __package__)


class CompiledAlgebra(Algebra):
    """The learner's linear algebra and trees, with the hot loops in Numba. It gives the same bits as `Algebra`."""

    def _sweep(self, matrix: np.ndarray) -> None:
        _kernel_module("linear_algebra").sweep(matrix, np.empty(len(matrix)))

    def _gather_rounded(self, basis: np.ndarray, cells: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
        _kernel_module("linear_algebra").gather_rounded(basis, cells, factors, out)

    def grow_tree(
        self,
        levels: np.ndarray,
        sums: np.ndarray,
        is_label: np.ndarray,
        candidate_axes: np.ndarray,
        ridge: float,
        min_rows: float,
    ) -> SmallTree:
        tree = SmallTree.without_splits()
        records = np.ascontiguousarray(levels), np.ascontiguousarray(sums), np.ones(len(levels), np.intp)
        histograms = np.zeros((2**TREE_DEPTH, candidate_axes.shape[1], MAX_TREE_LEVELS, len(sums)))
        scratch = histograms, np.empty(MAX_TREE_LEVELS, np.intp), np.empty(MAX_TREE_LEVELS), np.empty((2, len(sums)))
        _kernel_module("tree_growing").grow(
            tree, records, is_label, candidate_axes, (float(ridge), float(min_rows)), scratch
        )
        return tree

    def find_leaves(self, tree: SmallTree, levels: np.ndarray) -> np.ndarray:
        nodes = np.ones(len(levels), np.intp)
        _kernel_module("tree_growing").descend(tree, levels, nodes, TREE_DEPTH)
        return nodes - 2**TREE_DEPTH
