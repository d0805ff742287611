"""The CPU kernels of the learner's matrices. Each gives the bits of its plain version in `backends/algebra.py`."""

from typing import TYPE_CHECKING

import numpy as np

from .jit import inlined, kernel
from .lanes import LANES, broadcast, load, store

if TYPE_CHECKING:
    from .packed_bases import PackedBases

_ROUNDER = 1.5 * 2.0**52  # Adding this, and then taking it away, rounds a float to a whole number.


@kernel
def sweep(matrix: np.ndarray, stride: int, pivots: np.ndarray) -> None:
    """Apply the sweep operator to every pivot of a symmetric, positive definite matrix, in place.

    The matrix is flat, and its rows are padded to `stride`, a whole number of vectors. The lower triangle ends as that
    of minus the inverse. `pivots` is working memory, as long as a padded row.
    """
    size = matrix.size // stride
    for k in range(size):
        reciprocal = 1 / matrix[k * stride + k]
        for j in range(size):
            pivots[j] = matrix[max(j, k) * stride + min(j, k)]
        for i in range(size):
            factor = broadcast(-(pivots[i] * reciprocal))
            for j in range(0, i + 1, LANES):
                store(matrix, i * stride + j, load(matrix, i * stride + j) + factor * load(pivots, j))
        for j in range(size):
            matrix[max(j, k) * stride + min(j, k)] = pivots[j] * reciprocal
        matrix[k * stride + k] = -reciprocal


@kernel
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Add the matrix product to `out`, one term after another."""
    for i in range(left.shape[0]):
        for k in range(left.shape[1]):
            factor = left[i, k]
            for j in range(right.shape[1]):
                out[i, j] += factor * right[k, j]


@kernel
def gather_rows(packed: "PackedBases", records: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Set out[k] to the design matrix's row of records[k], times factors[k], rounded. Its rows must be padded."""
    starts = packed.function_starts
    for k in range(records.size):
        record = np.uint64(records[k])
        row = out[k]
        factor = broadcast(factors[k])
        for basis in range(len(packed.cells)):
            count = starts[basis + 1] - starts[basis]
            first_value = packed.value_starts[basis] + packed.cells[basis, record] * count
            for j in range(0, count, LANES):  # The next basis overwrites what the last vector has too much.
                scaled = load(packed.values, first_value + j) * factor
                store(row, starts[basis] + j, scaled + broadcast(_ROUNDER) + broadcast(-_ROUNDER))


@inlined
def _add_functions(packed: "PackedBases", basis: int, cell: int, weight: float, out: np.ndarray, start: int) -> None:
    """Add a basis's functions in one cell, times a weight, to out[start:]. The rest of the last vector is spoilt."""
    count = packed.function_starts[basis + 1] - packed.function_starts[basis]
    first_value = packed.value_starts[basis] + cell * count
    for j in range(0, count, LANES):
        store(out, start + j, load(out, start + j) + broadcast(weight) * load(packed.values, first_value + j))


@kernel
def sum_rows_by_cell(
    cells: np.ndarray,
    packed: "PackedBases",
    weighted_records: tuple[np.ndarray, np.ndarray],
    tallied: int,
    columns: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[cell] to the weighted sum of the design matrix's rows of the records in that cell. Its rows are padded.

    The weights are added up in a cross table first. That has a column for each cell of the first bases, and for each
    function of the others.

    Args:
        cells: The cell of every record.
        weighted_records: The positions of the records to add up, and their weights.
        tallied: The number of bases that have a column for each cell.
        columns: The first column of each basis.
        table: Zeros, as [cell, column]. The first column ends as each cell's total weight.
    """
    records, weights = weighted_records
    for k in range(records.size):
        record = np.uint64(records[k])
        sums = table[np.uint64(cells[record])]
        weight = weights[k]
        sums[0] += weight
        for basis in range(tallied):
            sums[np.uint64(columns[basis] + packed.cells[basis, record])] += weight
        for basis in range(max(tallied, 0), columns.size):
            _add_functions(packed, basis, packed.cells[basis, record], weight, sums, columns[basis])

    starts = packed.function_starts
    for cell in range(len(table)):
        sums = table[cell]
        for basis in range(columns.size):
            count = starts[basis + 1] - starts[basis]
            for j in range(0, count, LANES):
                if basis < tallied:
                    total = broadcast(0.0)
                    for other in range(packed.cell_starts[basis + 1] - packed.cell_starts[basis]):
                        functions = load(packed.values, packed.value_starts[basis] + other * count + j)
                        total = total + broadcast(sums[np.uint64(columns[basis] + other)]) * functions
                else:
                    total = load(sums, columns[basis] + j)
                store(out[cell], starts[basis] + j, total)
