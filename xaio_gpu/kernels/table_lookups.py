"""CPU kernels that look rows up in the tables of `kernels/packed_tables.py`.

In each of them, `codes` is [input, row], and `cells` is working memory with one element for each row.
"""

from typing import TYPE_CHECKING

import numpy as np

from .jit import inlined, kernel

if TYPE_CHECKING:
    from .packed_tables import PackedTables


@inlined
def _find_cells(packed: "PackedTables", table: int, codes: np.ndarray, cells: np.ndarray) -> None:
    """Set cells[row] to the position of the row's cell in one table."""
    for row in range(cells.size):
        cells[row] = 0
    for axis in range(packed.starts[table, 0], packed.starts[table + 1, 0]):
        input_codes = codes[packed.axes[axis, 0]]
        start = packed.axes[axis, 1]
        for row in range(cells.size):
            cells[row] += packed.cell_offsets[np.uint64(start + input_codes[row])]


@kernel
def add_entries(packed: "PackedTables", codes: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    """Add each row's entry in every layer to out[the layer's output, target, row]."""
    for table in range(len(packed.starts) - 1):
        _find_cells(packed, table, codes, cells)
        for layer in range(packed.starts[table, 1], packed.starts[table + 1, 1]):
            for target in range(len(packed.entries)):
                entries = packed.entries[target, packed.layers[layer, 1] :]
                sums = out[packed.layers[layer, 0], target]
                for row in range(cells.size):
                    sums[row] += entries[np.uint32(cells[row])]


@kernel
def lower_to_min_entries(packed: "PackedTables", codes: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    """Lower out[row] to the smallest of the row's entries, if that is less. Each table must have one layer."""
    for table in range(len(packed.starts) - 1):
        _find_cells(packed, table, codes, cells)
        entries = packed.entries[0, packed.layers[table, 1] :]
        for row in range(cells.size):
            out[row] = min(out[row], entries[np.uint32(cells[row])])


@kernel
def tally_entries(
    packed: "PackedTables", codes: np.ndarray, cells: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add to out[entry] the weights of the rows that have that entry. Each table must have one layer."""
    for table in range(len(packed.starts) - 1):
        _find_cells(packed, table, codes, cells)
        sums = out[packed.layers[table, 1] :]
        for row in range(cells.size):
            sums[np.uint32(cells[row])] += weights[row]
