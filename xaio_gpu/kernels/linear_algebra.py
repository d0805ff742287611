"""The CPU kernels of `backends/algebra.py`. They repeat its float operations in order, and so give the same bits."""

import numpy as np

from .jit import kernel


@kernel
def sweep(matrix: np.ndarray, pivots: np.ndarray) -> None:
    """Apply the sweep operator to every pivot of a symmetric, positive definite matrix, in place.

    The lower triangle ends as that of minus the inverse. `pivots` is working memory, one element for each row.
    """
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
def gather_rounded(basis: np.ndarray, cells: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Set out[function, record] to basis[function, cells[record]] × factors[record], rounded to a whole number."""
    for function in range(basis.shape[0]):
        by_cell = basis[function]
        by_record = out[function]
        for record in range(cells.size):
            by_record[record] = np.rint(by_cell[np.uint64(cells[record])] * factors[record])
