"""CPU kernels that sum a sample's lines into tables. They add in NumPy's order, and so get its bits."""

import numpy as np

from .jit import kernel

Array = np.ndarray


@kernel
def add_up(keys: Array, values: Array, out: Array) -> None:
    """out[:, key] += values[:, line]. Two rows at a time, since one's additions wait for each other."""
    for row in range(0, values.shape[0] - 1, 2):
        for line in range(keys.size):
            key = np.uint64(keys[line])
            out[row, key] += values[row, line]
            out[row + 1, key] += values[row + 1, line]
    if values.shape[0] % 2:
        row = values.shape[0] - 1
        for line in range(keys.size):
            out[row, np.uint64(keys[line])] += values[row, line]


@kernel
def add_to_all(cells: Array, values: Array, out: Array) -> None:
    """out[cell] += values[line], for each of cells[line, table]."""
    for line in range(cells.shape[0]):
        for table in range(cells.shape[1]):
            out[cells[line, table]] += values[line]


@kernel
def sum_of_all(cells: Array, values: Array, out: Array) -> None:
    """out[line] = the sum of values[cell] over cells[line, table]."""
    for line in range(cells.shape[0]):
        total = 0.0
        for table in range(cells.shape[1]):
            total += values[cells[line, table]]
        out[line] = total
