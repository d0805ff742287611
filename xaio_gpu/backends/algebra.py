"""The learner's operations on records, matrices and trees, which give the same bits on every machine.

A library's matrix product adds in an order that depends on the processor and the threads. So each sum here is either
added in one fixed order, or has terms that were rounded so that it is exact. For the same reason, the inverse does not
come from LAPACK.
"""

import math

import numpy as np

from ..kernels.packed_bases import PackedBases
from ..kernels.tree_layout import SmallTree, TreeAxes
from . import numpy_trees, portable_math


def power_of_two_above(value: float) -> float:
    """Return a power of two that exceeds the value, by at most a factor of 2."""
    return math.ldexp(1, math.frexp(value)[1])


def round_for_exact_sums(values: np.ndarray) -> np.ndarray:
    """Return values[..., record], rounded so that every sum over records is exact, and so the same in any order."""
    largest = max(float(values.max()), -float(values.min()), 1e-200)
    shift = power_of_two_above(largest) * 2.0 ** values.shape[-1].bit_length()
    rounded = values + shift
    rounded -= shift
    return rounded


def sums_by_cell(cells: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Return [row, cell]: the sums of values[row, record] over the records in each of `size` cells."""
    return np.array([np.bincount(cells, row, size) for row in values])


class Algebra:
    """The learner's operations, in NumPy. It holds no resource, so it may outlive its back end."""

    # Records

    def exp(self, exponents: np.ndarray) -> np.ndarray:
        """Return `portable_math.exp` of the exponents."""
        return portable_math.exp(exponents)

    def rough_log(self, values: np.ndarray) -> np.ndarray:
        """Return the natural logarithm of positive numbers. Its last bits differ between machines."""
        return np.log(values)

    def exact_sums_by_cell(self, cells: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        """Return `sums_by_cell` of values that come from `round_for_exact_sums`."""
        return sums_by_cell(cells, values, size)

    def add_from_table(self, table: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
        """Add table[row, the record's cell] to out[row, record]."""
        out += table.take(cells, axis=1)

    def argsort(self, values: np.ndarray) -> np.ndarray:
        """Return the positions of some float64 values in a stable, ascending order. NaN comes last."""
        return np.argsort(values, kind="stable")

    # Matrices

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the product of two matrices, with the terms of each element added from the first to the last."""
        if len(left) < len(right):
            return np.array([np.add.accumulate(row[:, None] * right)[-1] + 0.0 for row in left])
        return sum(map(np.outer, left.T, right), np.zeros(1))

    def inverse(self, matrix: np.ndarray) -> np.ndarray:
        """Return the inverse of a symmetric, positive definite matrix."""
        swept = self._swept(matrix)
        return -np.where(np.tri(len(matrix), dtype=bool), swept, swept.T)

    def _swept(self, matrix: np.ndarray) -> np.ndarray:
        """Return the matrix after the sweep operator on every pivot: minus the inverse, in the lower triangle."""
        matrix = matrix.copy()
        for k in range(len(matrix)):
            reciprocal = 1 / matrix[k, k]
            pivots = np.append(matrix[k, :k], matrix[k:, k])
            scaled = pivots * reciprocal
            matrix -= np.outer(scaled, pivots)
            matrix[k] = matrix[:, k] = scaled
            matrix[k, k] = -reciprocal
        return matrix

    def rounded_rows(self, packed: PackedBases, records: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Return [record, function]: some records' rows of the design matrix, each times a factor, as whole numbers."""
        return np.rint(np.vstack([packed.functions(number, records) for number in range(packed.bases)]) * factors).T

    def sum_rows_by_cell(
        self, cells: np.ndarray, size: int, packed: PackedBases, bases: int, records: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add up some records' weights, and their weighted rows of the design matrix, in each of `size` cells.

        The weights must be whole numbers, small enough for the sums to be exact.

        Args:
            cells: The cell of every record.
            bases: How many of the first bases to take.

        Returns:
            The weights' sums as [cell], and the rows' sums as [cell, function].
        """
        cells = cells[records]
        sums = [np.zeros((0, size))]
        sums += [sums_by_cell(cells, packed.functions(number, records) * weights, size) for number in range(bases)]
        return np.bincount(cells, weights, size), np.vstack(sums).T

    # Trees

    def grow_tree(
        self,
        levels: np.ndarray,
        sums: np.ndarray,
        axes: TreeAxes,
        candidate_axes: np.ndarray,
        ridge: float,
        min_rows: float,
    ) -> tuple[SmallTree, np.ndarray]:
        """Return one regression tree, and its sums[statistic, leaf]. `numpy_trees.grow` describes the arguments."""
        return numpy_trees.grow(levels, sums, axes, candidate_axes, ridge, min_rows)

    def add_tree(self, tree: SmallTree, values: np.ndarray, levels: np.ndarray, out: np.ndarray) -> None:
        """Add values[target, the record's leaf] to out[target, record], given levels[axis, record]."""
        out += values.take(numpy_trees.leaves(tree, levels), axis=1)


PLAIN_ALGEBRA = Algebra()
"""A shared instance, for work that is too small for kernels."""
