"""A back end's look-ups in packed tables, and its operations on their results, in their plain versions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..kernels.packed_conversion import PackedConversion
from ..kernels.packed_tables import PackedTables
from .arrays import Array, Codes
from .row_operations import ItemResult, RowOperations, even_cuts

BLOCK_CELLS = 2**16  # the float64 cells of one block of rows, which should stay in the processor's cache
MIN_BLOCK_ROWS = 2**9


class Conversion(Protocol):
    """A conversion of link values to the target's units, both in NumPy and as the kernels take it."""

    @property
    def packed(self) -> PackedConversion:
        """The conversion as flat arrays."""

    def apply(self, link_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return values[feature, target, row] and worths[target, row]. It may overwrite the link values."""


class ValueWeights(NamedTuple):
    """How to add rows' values up by code, in fixed point. A row's term is round(value · scale · weight) · count."""

    slots: np.ndarray  # int64 [feature of the values, 2]: its input, and the slot of that input's code 0
    scale: float
    counts: Array | None  # int64 [row], on the back end
    weights: Array | None  # int64 [row], on the back end


class OutputColumns(NamedTuple):
    """The columns of an output, each of which is a multiple of one line of some results[line, row]."""

    sources: np.ndarray  # int64 [column]: the line
    factors: np.ndarray  # float64 [column]: 1, −1 or 0


def stacked_type(columns: Sequence[Codes]) -> type:
    """Return the type in which these columns are stacked: int16 or int32, for which the kernels are compiled."""
    return np.int16 if max(column.size for column in columns) <= 2**15 else np.int32


class TableOperations(RowOperations):
    """The look-ups of rows in packed tables, which `cpu` and `cuda` override with kernels that give the same bits.

    `codes` is a contiguous [input, row]. It and all other arrays of rows lie where `put` places them, while the tables
    are in main memory. A `block` is one of the slices that `map_blocks` gives.
    """

    threads = 1

    @property
    def block_cells(self) -> int:
        """How many float64 cells the results of one block of rows should fill."""
        return BLOCK_CELLS

    def map_blocks(
        self, function: Callable[[list[slice]], ItemResult], rows: int, cells_per_row: int
    ) -> list[ItemResult]:
        """Cut some rows into blocks, call the function once for each thread's run of them, and list the results."""
        # With a length that is an odd number of cache lines, the lines of a result fall into different cache sets.
        length = max(self.block_cells // max(cells_per_row, 1), MIN_BLOCK_ROWS) // 16 * 16 + 8
        blocks = [slice(first, min(first + length, rows)) for first in range(0, rows, length)]
        runs = max(1, min(self.threads, len(blocks)))
        by_run = [blocks[start:stop] for start, stop in even_cuts(len(blocks), runs)]
        return list(self.map(function, by_run))

    def for_blocks(self, function: Callable[[slice], None], rows: int, cells_per_row: int) -> None:
        """Call a function for each block of some rows, on all threads."""
        self.map_blocks(lambda blocks: [*map(function, blocks)], rows, cells_per_row)

    def stack_codes(self, columns: Sequence[Codes]) -> Array:
        """Return some columns of codes as [input, row], without their offsets."""
        out: np.ndarray = np.empty((len(columns), columns[0].values.size), stacked_type(columns))

        def copy(block: slice) -> None:
            for line, (values, _, offset) in zip(out, columns, strict=True):
                line[block] = values[block]
                if offset:  # If the copy has wrapped around, this wraps back.
                    line[block] -= np.int64(offset).astype(out.dtype)

        self.for_blocks(copy, out.shape[1], 0)
        return out

    def add_entries(self, packed: PackedTables, codes: Array, block: slice, outputs: int) -> Array:
        """Return [output, target, row of the block]: the sum of each row's entries in the layers for that output."""
        out = np.zeros((outputs, len(packed.entries), block.stop - block.start))
        for output, positions in packed.entry_positions(codes[:, block]):
            out[output] += packed.entries.take(positions, axis=1)
        return out

    def min_entries(self, packed: PackedTables, codes: Array, most: int) -> Array:
        """Return int64 [row]: the smallest of the row's entries, or `most` if that is less. A table has one layer."""
        out = np.full(codes.shape[1], most)
        self.for_blocks(
            lambda block: self._lower_to_min_entries(packed, codes, block, out[block]), out.size, len(codes)
        )
        return out

    def _lower_to_min_entries(self, packed: PackedTables, codes: np.ndarray, block: slice, out: np.ndarray) -> None:
        for _, positions in packed.entry_positions(codes[:, block]):
            np.minimum(out, packed.entries[0].take(positions), out=out)

    def tally_entries(self, packed: PackedTables, codes: Array, weights: Array | None) -> np.ndarray:
        """Return [entry], in main memory: the rows that have it, or their int64 weights. A table has one layer."""

        def tally(blocks: list[slice]) -> np.ndarray:
            out = np.zeros(packed.entries.shape[1], np.int64)
            for block in blocks:
                self._tally_block(packed, codes, block, weights, out)
            return out

        return np.sum(self.map_blocks(tally, codes.shape[1], len(codes)), axis=0)

    def _tally_block(
        self, packed: PackedTables, codes: np.ndarray, block: slice, weights: np.ndarray | None, out: np.ndarray
    ) -> None:
        for _, positions in packed.entry_positions(codes[:, block]):
            np.add.at(out, positions, 1 if weights is None else weights[block])

    def convert_values(self, conversion: Conversion, link_values: Array) -> tuple[Array, Array]:
        """Return values[feature, target, row] and worths[target, row]. The link values may be overwritten."""
        return conversion.apply(link_values)

    def tally_values(self, values: Array, codes: Array, block: slice, weighing: ValueWeights, out: Array) -> None:
        """Add the terms of a block's values[feature, target, row] to int64 out[target, slot, is negative]."""
        scaled = values * weighing.scale
        terms = np.rint(scaled if weighing.weights is None else scaled * weighing.weights[block]).astype(np.int64)
        if weighing.counts is not None:
            terms *= weighing.counts[block]
        for (input_number, first_slot), by_target in zip(weighing.slots, terms, strict=True):
            slots = first_slot + codes[input_number, block]
            for sums, addends in zip(out, by_target, strict=True):
                np.add.at(sums.ravel(), 2 * slots + (addends < 0), addends)

    def write_columns(self, results: Array, columns: OutputColumns, out: Array) -> None:
        """Fill out[row, column], of float32 or float64, from results[line, row]. No element becomes −0 in float64."""
        out[:] = (results[columns.sources] * columns.factors[:, None] + 0.0).T

    def take_rows(self, table: Array, positions: Array) -> Array:
        """Return table[positions], for a contiguous table of any number of dimensions."""
        out = np.empty((positions.size, *table.shape[1:]), table.dtype)

        def take(block: slice) -> None:
            table.take(positions[block], axis=0, out=out[block], mode="clip")  # The default mode writes to a buffer.

        self.for_blocks(take, positions.size, 2)
        return out
