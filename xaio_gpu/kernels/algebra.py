"""CPU kernels of linear algebra. They take the steps of `backends/algebra.py` in its order, and so get its bits."""

import numpy as np

from .jit import kernel

Array = np.ndarray


@kernel
def sweep(matrix: Array, pivots: Array) -> None:
    """Turn the lower triangle of a positive definite matrix into minus that of its inverse. `pivots` is scratch."""
    size = matrix.shape[0]
    for k in range(size):
        reciprocal = 1 / matrix[k, k]
        for j in range(size):
            pivots[j] = matrix[k, j] if j < k else matrix[j, k]
        for i in range(size):
            factor = pivots[i] * reciprocal
            row = matrix[i]
            for j in range(i + 1):
                row[j] -= factor * pivots[j]
        for j in range(size):
            matrix[max(j, k), min(j, k)] = pivots[j] * reciprocal
        matrix[k, k] = -reciprocal


@kernel
def spread_rounded(basis: Array, cells: Array, factors: Array, out: Array) -> None:
    """out[function, line] = basis[function, cells[line]] × factors[line], rounded to a whole number."""
    for function in range(basis.shape[0]):
        by_cell = basis[function]
        by_line = out[function]
        for line in range(cells.size):
            by_line[line] = np.rint(by_cell[np.uint64(cells[line])] * factors[line])


@kernel
def histograms(levels: Array, nodes: Array, values: Array, out: Array) -> None:
    """out[node, axis, level] += values[line], for each of levels[line, axis]."""
    for line in range(levels.shape[0]):
        of_node = out[np.uint64(nodes[line])]
        if values.shape[1] == 3:  # One target, whose sums stay in registers.
            first, second, third = values[line, 0], values[line, 1], values[line, 2]
            for axis in range(levels.shape[1]):
                level = levels[line, axis]
                of_node[axis, level, 0] += first
                of_node[axis, level, 1] += second
                of_node[axis, level, 2] += third
        else:
            for axis in range(levels.shape[1]):
                for place in range(values.shape[1]):
                    of_node[axis, levels[line, axis], place] += values[line, place]
