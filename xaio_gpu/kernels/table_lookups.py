"""CPU kernels that look rows up in the tables of `kernels/packed_tables.py`.

`cells` is working memory, one element for each row.
"""

from typing import TYPE_CHECKING

import numpy as np

from .jit import helper, kernel

if TYPE_CHECKING:
    from .packed_tables import PackedTables

Array = np.ndarray


@helper
def _find_cells(packed: "PackedTables", table: int, codes: Array, cells: Array) -> None:
    for row in range(cells.size):
        cells[row] = 0
    for axis in range(packed.bounds[table, 0], packed.bounds[table + 1, 0]):
        of_input = codes[packed.axes[axis, 0]]
        start = packed.axes[axis, 1]
        for row in range(cells.size):
            cells[row] += packed.steps[np.uint64(start + of_input[row])]


@kernel
def add_entries(packed: "PackedTables", codes: Array, cells: Array, out: Array) -> None:
    """out[output, target, row] += the row's entry in each sheet."""
    for table in range(len(packed.bounds) - 1):
        _find_cells(packed, table, codes, cells)
        for sheet in range(packed.bounds[table, 1], packed.bounds[table + 1, 1]):
            for target in range(len(packed.entries)):
                entries = packed.entries[target, packed.sheets[sheet, 1] :]
                sums = out[packed.sheets[sheet, 0], target]
                for row in range(cells.size):
                    sums[row] += entries[np.uint32(cells[row])]


@kernel
def least_entries(packed: "PackedTables", codes: Array, cells: Array, out: Array) -> None:
    """out[row] = the least of itself and the row's entries. Each table has one sheet."""
    for table in range(len(packed.bounds) - 1):
        _find_cells(packed, table, codes, cells)
        entries = packed.entries[0, packed.sheets[table, 1] :]
        for row in range(cells.size):
            out[row] = min(out[row], entries[np.uint32(cells[row])])


@kernel
def tally_entries(packed: "PackedTables", codes: Array, cells: Array, weights: Array, out: Array) -> None:
    """out[entry] += the weights of the rows that have that entry. Each table has one sheet."""
    for table in range(len(packed.bounds) - 1):
        _find_cells(packed, table, codes, cells)
        sums = out[packed.sheets[table, 1] :]
        for row in range(cells.size):
            sums[np.uint32(cells[row])] += weights[row]
