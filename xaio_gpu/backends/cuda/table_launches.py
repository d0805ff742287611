"""A back end's look-ups in packed tables, as launches of the kernels in `tables.cu` and `conversions.cu`."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...kernels.exponential_table import POWERS_OF_TWO
from ...kernels.packed_conversion import SOFTMAX
from ...kernels.packed_tables import PackedTables
from ..arrays import Array, Codes, to_host
from ..table_operations import Conversion, OutputColumns, TableOperations, ValueWeights, stacked_type
from .device import Device

MAX_BLOCK_CELLS = 2**24  # Launches of this size take much longer than the host needs to start them.
BYTES_PER_CELL = 32  # with the temporaries of the steps that follow a look-up


def _code_arguments(codes: Array) -> tuple[Array, int, int]:
    """Return codes[input, row] as the kernels take them: the array, its item size, and the length of a line."""
    return codes, codes.itemsize, codes.shape[1]


class CudaTableOperations(TableOperations):
    """Kernels for the look-ups in packed tables, and for the operations on their results."""

    device: Device

    @property
    def block_cells(self) -> int:
        return min(MAX_BLOCK_CELLS, self.memory_budget // BYTES_PER_CELL)

    def _uploaded(self, *arrays: np.ndarray) -> list[Array]:
        """Return small arrays of constants on the device. Each is uploaded once, however many blocks need it."""
        for array in arrays:
            if ("uploaded", id(array)) not in self.cache:  # The entry holds the array, so no other can get its id.
                self.cache["uploaded", id(array)] = array, self.put(np.ascontiguousarray(array))
        return [self.cache["uploaded", id(array)][1] for array in arrays]

    def stack_codes(self, columns: Sequence[Codes]) -> Array:
        out = self.xp.empty((len(columns), columns[0].values.size), stacked_type(columns))
        for line, (values, _, offset) in zip(out, columns, strict=True):
            self.device.launch("copy_codes", line.size, line, out.itemsize, values, values.itemsize, offset, line.size)
        return out

    def add_entries(self, packed: PackedTables, codes: Array, block: slice, outputs: int) -> Array:
        rows = block.stop - block.start
        out = self.xp.zeros((outputs, len(packed.entries), rows))
        self.device.launch(
            "add_entries", rows,
            out, *self._uploaded(*packed), *_code_arguments(codes), packed.tables, *packed.entries.shape,
            block.start, rows,
        )  # fmt: skip
        return out

    def min_entries(self, packed: PackedTables, codes: Array, most: int) -> Array:
        out = self.xp.empty(codes.shape[1], np.int64)
        self.device.launch(
            "min_entries", out.size, out, *self._uploaded(*packed), *_code_arguments(codes), packed.tables, most
        )
        return out

    def tally_entries(self, packed: PackedTables, codes: Array, weights: Array | None) -> np.ndarray:
        out = self.xp.zeros(packed.entries.shape[1], np.int64)
        cells = self.xp.empty(codes.shape[1], np.int32)
        axes = self._uploaded(packed.starts, packed.axes, packed.cell_offsets)
        for table, (start, stop) in enumerate(pairwise([*packed.layers[:, 1].tolist(), out.size])):
            self.device.launch("find_cells", cells.size, cells, *axes, *_code_arguments(codes), table)
            self._add_tally(Codes(cells, stop - start), weights, out[start:stop])
        return to_host(out)

    def _add_tally(self, keys: Codes, weights: Array | None, out: Array) -> None:
        sums = out.ravel()
        self.apply(np.add, sums, self.tally(keys, weights), out=sums)

    def convert_values(self, conversion: Conversion, link_values: Array) -> tuple[Array, Array]:
        packed = conversion.packed
        _, targets, rows = link_values.shape
        work = self.xp.empty((packed.work_layers, targets, rows))
        constants = self._uploaded(packed.offsets, packed.targets, POWERS_OF_TWO)
        arguments = (link_values, work, *constants, *link_values.shape)
        if packed.link == SOFTMAX:
            self.device.launch("convert_softmax", rows, *arguments)
        else:
            self.device.launch("convert_each_target", rows, *arguments, packed.link, packed.sums_to_one)
        return link_values, work[0]

    def tally_values(self, values: Array, codes: Array, block: slice, weighing: ValueWeights, out: Array) -> None:
        features, targets, rows = values.shape
        keys = self.xp.empty(values.size, np.int32)
        terms = self.xp.empty(values.size, np.int64)
        # The kernel takes an array and a flag for each. Without counts or weights, any array of integers stands in.
        counts, weights = ((out, 0) if array is None else (array, 1) for array in (weighing.counts, weighing.weights))
        self.device.launch(
            "weigh_values", rows,
            keys, terms, values, features, targets, *self._uploaded(weighing.slots), out.shape[1],
            *_code_arguments(codes), *counts, *weights, weighing.scale, block.start, rows,
        )  # fmt: skip
        self._add_tally(Codes(keys, out.size), terms, out)

    def write_columns(self, results: Array, columns: OutputColumns, out: Array) -> None:
        rows, width = out.shape
        self.device.launch(
            "write_columns", out.size, out, out.itemsize, results, *self._uploaded(*columns), width, rows
        )

    def take_rows(self, table: Array, positions: Array) -> Array:
        out = self.xp.empty((positions.size, *table.shape[1:]), table.dtype)
        self.device.launch(
            "take_rows", out.size,
            out, table, table.itemsize, positions, positions.itemsize, math.prod(table.shape[1:]), positions.size,
        )  # fmt: skip
        return out
