"""CPU kernels that sum a sample's lines into tables. They add in NumPy's order, and so get its bits."""

import numpy as np

from .jit import kernel

Array = np.ndarray


@kernel
def add_up(keys: Array, values: Array, out: Array) -> None:
    """out[:, key] += values[:, line]. Several rows at a time, since one's additions wait for each other."""
    rows = values.shape[0]
    for row in range(0, rows - 3, 4):
        for line in range(keys.size):
            key = np.uint64(keys[line])
            for step in range(4):
                out[row + step, key] += values[row + step, line]
    if rows & 2:
        row = rows & ~3
        for line in range(keys.size):
            key = np.uint64(keys[line])
            for step in range(2):
                out[row + step, key] += values[row + step, line]
    if rows & 1:
        for line in range(keys.size):
            out[rows - 1, np.uint64(keys[line])] += values[rows - 1, line]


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
