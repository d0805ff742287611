"""The learner's linear algebra and its trees, with the same bits on every machine.

A library's matrix product adds in an order that depends on the processor and the threads. So each product here is of
whole numbers, small enough that float64 holds every partial sum exactly. The inverse is our own, for the same reason.
"""

import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ..common.forking import IMPORTING
from ..kernels.tree_layout import DEPTH, LEVELS, SmallTree
from . import numpy_trees

RECORDS_AT_A_TIME = 2**11
FACTOR_BITS = 21  # Two factors and LINES_AT_A_TIME make the 53 bits of a float64.


class BasisFunctions(NamedTuple):
    """Some functions of a line's cell."""

    basis: np.ndarray  # [function, cell]
    cells: np.ndarray  # intp [line]


def power_of_two_above(value: float) -> float:
    """Return a power of two that exceeds the value, by at most a factor of 2."""
    return math.ldexp(1, math.frexp(value)[1])


def in_fixed_point(values: np.ndarray) -> np.ndarray:
    """Return values[row, line], rounded so that every sum over lines is exact, and so the same in any order."""
    largest = max(float(values.max()), -float(values.min()), 1e-200)
    shift = power_of_two_above(largest) * 2.0 ** values.shape[-1].bit_length()
    rounded = values + shift
    rounded -= shift
    return rounded


def sums_by_cell(cells: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Return [row, cell]: the sums of values[row, line]."""
    return np.array([np.bincount(cells, row, size) for row in values])


class Algebra:
    """In NumPy. It holds no resource, so it may outlive its back end."""

    def _sweep(self, matrix: np.ndarray) -> None:
        for k in range(len(matrix)):
            reciprocal = 1 / matrix[k, k]
            pivots = np.append(matrix[k, :k], matrix[k:, k])
            scaled = pivots * reciprocal
            matrix -= np.outer(scaled, pivots)
            matrix[k] = matrix[:, k] = scaled
            matrix[k, k] = -reciprocal

    def _spread_rounded(self, basis: np.ndarray, cells: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
        np.rint(basis.take(cells, axis=1) * factors, out=out)

    def grow(
        self,
        levels: np.ndarray,
        sums: np.ndarray,
        is_label: np.ndarray,
        choices: np.ndarray,
        ridge: float,
        min_rows: float,
    ) -> SmallTree:
        """As `trees.grow`."""
        return numpy_trees.grow(levels, sums, is_label, choices, ridge, min_rows)

    def leaves(self, tree: SmallTree, levels: np.ndarray) -> np.ndarray:
        """As `trees.leaves`."""
        return numpy_trees.leaves(tree, levels)

    def inverse(self, matrix: np.ndarray) -> np.ndarray:
        """Return the inverse of a symmetric, positive definite matrix."""
        swept = matrix.copy()
        self._sweep(swept)
        return -np.where(np.tri(len(matrix), dtype=bool), swept, swept.T)

    def products(
        self, left: Sequence[BasisFunctions], weights: np.ndarray, right: Sequence[BasisFunctions] | None = None
    ) -> np.ndarray:
        """Return [left function, right function]: the sum over the lines of their product times the line's weight.

        Without `right`, the functions are multiplied with each other, and no weight may be negative.
        """
        roots = np.sqrt(np.abs(weights))
        largest_root = power_of_two_above(float(roots.max()))
        roots /= largest_root
        sides = [(left, roots)] if right is None else [(left, roots), (right, np.copysign(roots, weights))]
        units = [[np.abs(part.basis).max(axis=1) * 2.0**-FACTOR_BITS + 1e-300 for part in side] for side, _ in sides]
        bases = [
            [np.ascontiguousarray(part.basis / unit[:, None]) for part, unit in zip(side, of_side, strict=True)]
            for (side, _), of_side in zip(sides, units, strict=True)
        ]
        scales = [np.concatenate(of_side) * largest_root for of_side in units]
        total = np.zeros((scales[0].size, scales[-1].size))
        for first in range(0, weights.size, RECORDS_AT_A_TIME):
            records = slice(first, first + RECORDS_AT_A_TIME)
            spread = [
                self._spread(scaled, [part.cells[records] for part in side], factors[records])
                for scaled, (side, factors) in zip(bases, sides, strict=True)
            ]
            total += spread[0] @ spread[-1].T
        return total * np.outer(scales[0], scales[-1])

    def _spread(self, bases: Sequence[np.ndarray], cells: Sequence[np.ndarray], factors: np.ndarray) -> np.ndarray:
        out = np.empty((sum(map(len, bases)), factors.size))
        first = 0
        for basis, of_records in zip(bases, cells, strict=True):
            self._spread_rounded(basis, of_records, factors, out[first : first + len(basis)])
            first += len(basis)
        return out


@cache
def _kernels(name: str) -> ModuleType:
    with IMPORTING:
        return import_module(f"..kernels.{name}", __package__)


class CompiledAlgebra(Algebra):
    """In Numba."""

    def _sweep(self, matrix: np.ndarray) -> None:
        _kernels("linear_algebra").sweep(matrix, np.empty(len(matrix)))

    def _spread_rounded(self, basis: np.ndarray, cells: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
        _kernels("linear_algebra").spread_rounded(basis, cells, factors, out)

    def grow(
        self,
        levels: np.ndarray,
        sums: np.ndarray,
        is_label: np.ndarray,
        choices: np.ndarray,
        ridge: float,
        min_rows: float,
    ) -> SmallTree:
        tree = SmallTree.without_splits()
        records = np.ascontiguousarray(levels), np.ascontiguousarray(sums), np.ones(len(levels), np.intp)
        histograms = np.zeros((2**DEPTH, choices.shape[1], LEVELS, len(sums)))
        scratch = histograms, np.empty(LEVELS, np.intp), np.empty(LEVELS), np.empty((2, len(sums)))
        _kernels("tree_growing").grow(tree, records, is_label, choices, (float(ridge), float(min_rows)), scratch)
        return tree

    def leaves(self, tree: SmallTree, levels: np.ndarray) -> np.ndarray:
        nodes = np.ones(len(levels), np.intp)
        _kernels("tree_growing").descend(tree, levels, nodes, DEPTH)
        return nodes - 2**DEPTH
