"""CPU kernels that look rows up in the tables of `kernels/packed_tables.py`, and that add up or write out the results.

In each of them, `codes` is [input, row], and `first` is the position there of the first row to take. `cells` is working
memory, with an element for each row to take. An array of weights or counts is empty if all of them are 1.
"""

from typing import TYPE_CHECKING

import numpy as np

from .jit import inlined, kernel

if TYPE_CHECKING:
    from .packed_tables import PackedTables


@inlined
def _find_cells(packed: "PackedTables", table: int, codes: np.ndarray, first: int, cells: np.ndarray) -> None:
    """Set cells[row] to the position of the row's cell in one table."""
    first_axis = packed.starts[table, 0]
    for axis in range(first_axis, packed.starts[table + 1, 0]):
        input_codes = codes[packed.axes[axis, 0], first:]
        start = packed.axes[axis, 1]
        for row in range(cells.size):
            earlier = cells[row] if axis > first_axis else 0
            cells[row] = earlier + packed.cell_offsets[np.uint64(start + input_codes[row])]


@kernel
def add_entries(packed: "PackedTables", codes: np.ndarray, first: int, cells: np.ndarray, out: np.ndarray) -> None:
    """Add each row's entry in every layer to out[the layer's output, target, row]."""
    for table in range(len(packed.starts) - 1):
        _find_cells(packed, table, codes, first, cells)
        for layer in range(packed.starts[table, 1], packed.starts[table + 1, 1]):
            for target in range(len(packed.entries)):
                entries = packed.entries[target, packed.layers[layer, 1] :]
                sums = out[packed.layers[layer, 0], target]
                for row in range(cells.size):
                    sums[row] += entries[np.uint32(cells[row])]


@kernel
def lower_to_min_entries(
    packed: "PackedTables", codes: np.ndarray, first: int, cells: np.ndarray, out: np.ndarray
) -> None:
    """Lower out[row] to the smallest of the row's entries, if that is less. Each table must have one layer."""
    for table in range(len(packed.starts) - 1):
        _find_cells(packed, table, codes, first, cells)
        entries = packed.entries[0, packed.layers[table, 1] :]
        for row in range(cells.size):
            out[row] = min(out[row], entries[np.uint32(cells[row])])


@kernel
def tally_entries(
    packed: "PackedTables", codes: np.ndarray, first: int, cells: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add to out[entry] the weights of the rows that have that entry. Each table must have one layer."""
    for table in range(len(packed.starts) - 1):
        _find_cells(packed, table, codes, first, cells)
        sums = out[packed.layers[table, 1] :]
        for row in range(cells.size):
            sums[np.uint32(cells[row])] += weights[row] if weights.size else 1


@kernel
def tally_values(
    values: np.ndarray,
    codes: np.ndarray,
    first: int,
    slots: np.ndarray,
    multipliers: tuple[np.ndarray, np.ndarray],
    scale: float,
    out: np.ndarray,
) -> None:
    """Add values[feature, target, row] to `out` in fixed point, as `TableOperations.tally_values` does."""
    counts, weights = multipliers
    features, targets, rows = values.shape
    for feature in range(features):
        feature_codes = codes[slots[feature, 0], first:]
        for target in range(targets):
            sums = out[target, slots[feature, 1] :]
            for row in range(rows):
                scaled = values[feature, target, row] * scale
                term = np.int64(np.rint(scaled * weights[row] if weights.size else scaled))
                term *= counts[row] if counts.size else 1
                sums[np.uint64(feature_codes[row]), np.uint64(term < 0)] += term


@kernel
def write_columns(values: np.ndarray, sources: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Set out[row, column] to values[sources[column], row] times factors[column], with 0 in place of −0."""
    for row in range(len(out)):
        for column in range(sources.size):
            out[row, column] = values[np.uint64(sources[column]), row] * factors[column] + 0.0
