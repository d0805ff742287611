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
