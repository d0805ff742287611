"""Many small tables in a few flat arrays, so that one kernel looks rows up in all of them.

Rows come as codes[input, row], in main memory, with −1 for a value never seen.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class TableAxis(NamedTuple):
    """It has `size` levels, and one more for *any* value, at which a value never seen is looked up."""

    input: int
    level_of: np.ndarray  # [code of the input]; −1 for any
    size: int


TableLayer = tuple[int, np.ndarray]
"""The output that it is for, and its entries by [target, cell]."""


class PackedTables(NamedTuple):
    """Each table has some axes, and some sheets of entries over their cells."""

    bounds: np.ndarray  # [table + 1, 2]: its first axis and its first sheet
    axes: np.ndarray  # [axis, 2]: its input, and the place in `steps` of that input's code 0
    steps: np.ndarray  # what each code adds to the number of a cell
    sheets: np.ndarray  # [sheet, 2]: its output and its first entry
    entries: np.ndarray  # [target, entry]

    @classmethod
    def of(
        cls, tables: Sequence[tuple[Sequence[TableAxis], Sequence[TableLayer]]], targets: int, dtype: type
    ) -> "PackedTables":
        """Return the packed tables. The last axis of each is the fastest."""
        bounds, axes, sheets = [(0, 0)], [], []
        steps = [np.zeros(0, np.int32)]
        entries: list[np.ndarray] = [np.zeros((targets, 0), dtype)]
        step_count = entry_count = 0
        for of_table, its_sheets in tables:
            for position, axis in enumerate(of_table):
                stride = math.prod(later.size + 1 for later in of_table[position + 1 :])
                axes.append((axis.input, step_count + 1))
                steps.append(np.append(-1, axis.level_of) % (axis.size + 1) * stride)
                step_count += steps[-1].size
            for output, sheet in its_sheets:
                sheets.append((output, entry_count))
                entries.append(sheet.reshape(targets, -1))
                entry_count += entries[-1].shape[1]
            bounds.append((len(axes), len(sheets)))
        bounds_, axes_, sheets_ = (np.array(pairs, np.int64).reshape(-1, 2) for pairs in (bounds, axes, sheets))
        joined: np.ndarray = np.ascontiguousarray(np.concatenate(entries, axis=1, dtype=dtype))
        return cls(bounds_, axes_, np.concatenate(steps, dtype=np.int32), sheets_, joined)

    def positions(self, codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each sheet's output, and each row's entry in that sheet."""
        codes = codes.astype(np.intp)
        axes, sheets, bounds = (array.tolist() for array in (self.axes, self.sheets, self.bounds))
        for (first_axis, first_sheet), (axis_stop, sheet_stop) in pairwise(bounds):
            cells = sum(self.steps.take(codes[source] + start) for source, start in axes[first_axis:axis_stop])
            for output, start in sheets[first_sheet:sheet_stop]:
                yield output, np.add(cells, start, dtype=np.intp)
