"""Many small tables in a few flat arrays, so that one kernel looks rows up in all of them.

Rows are given as codes[input, row], with −1 for a value that the fit never saw.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class TableAxis(NamedTuple):
    """One axis of a small table, and how a row's code picks a level on it.

    The axis has `size` levels, and then one more that stands for *any* value. An unseen value is looked up there.
    """

    input: int  # the position, on the first axis of the rows' codes, of the input that this axis reads
    level_of: np.ndarray  # [code of the input]: its level, or −1 for any
    size: int


TableLayer = tuple[int, np.ndarray]
"""One set of entries over a table's cells: the position of the output that they add to, and entries[target, cell]."""


class PackedTables(NamedTuple):
    """Many small tables in flat arrays. Each table has some axes, and one or more layers of entries over its cells."""

    starts: np.ndarray  # [table + 1, 2]: the table's first axis and its first layer
    axes: np.ndarray  # [axis, 2]: the axis's input, and the position in `cell_offsets` of that input's code 0
    cell_offsets: np.ndarray  # axis after axis, from code −1 up: what the code adds to the position of a row's cell
    layers: np.ndarray  # [layer, 2]: the layer's output and its first entry
    entries: np.ndarray  # [target, entry]

    @property
    def tables(self) -> int:
        """The number of tables."""
        return len(self.starts) - 1

    @classmethod
    def from_tables(
        cls, tables: Sequence[tuple[Sequence[TableAxis], Sequence[TableLayer]]], targets: int, dtype: type
    ) -> "PackedTables":
        """Pack tables that are each given as axes and layers. A table's cells are in C order."""
        starts = [(0, 0)]
        axes = []
        layers = []
        cell_offsets = [np.zeros(0, np.int32)]
        entries: list[np.ndarray] = [np.zeros((targets, 0), dtype)]
        offset_count = entry_count = 0
        offsets_of: dict[tuple[int, int], int] = {}  # Tables share the offsets of an axis that has the same stride.
        for table_axes, table_layers in tables:
            stride = math.prod(axis.size + 1 for axis in table_axes)
            for axis in table_axes:
                stride //= axis.size + 1
                if (id(axis), stride) not in offsets_of:
                    offsets_of[id(axis), stride] = offset_count + 1
                    levels = np.concatenate(([-1], axis.level_of))
                    cell_offsets.append(np.where(levels < 0, axis.size, levels) * stride)
                    offset_count += levels.size
                axes.append((axis.input, offsets_of[id(axis), stride]))
            for output, layer in table_layers:
                layers.append((output, entry_count))
                entries.append(layer.reshape(targets, -1))
                entry_count += entries[-1].shape[1]
            starts.append((len(axes), len(layers)))
        return cls(
            _as_pairs(starts),
            _as_pairs(axes),
            np.concatenate(cell_offsets, dtype=np.int32),
            _as_pairs(layers),
            np.ascontiguousarray(np.concatenate(entries, axis=1, dtype=dtype)),
        )

    def entry_positions(self, codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield, for each layer, its output and the position in `entries` of each row's entry."""
        codes = codes.astype(np.intp)
        axes = self.axes.tolist()
        layers = self.layers.tolist()
        for (first_axis, first_layer), (axis_stop, layer_stop) in pairwise(self.starts.tolist()):
            table_axes = axes[first_axis:axis_stop]
            cells = sum(self.cell_offsets.take(codes[axis_input] + start) for axis_input, start in table_axes)
            for output, start in layers[first_layer:layer_stop]:
                yield output, np.add(cells, start, dtype=np.intp)


def _as_pairs(pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """Return the pairs as int64 [pair, 2], even if there are none."""
    return np.array(pairs, np.int64).reshape(-1, 2)
