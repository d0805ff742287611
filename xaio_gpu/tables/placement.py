"""Whether the work on a table in memory belongs on the GPU, by its size and the estimate in `backends/work.py`."""

from collections.abc import Hashable, Iterable, Sequence

import pandas as pd

from ..backends import Runner, work
from .table import Table

MAX_VALUE_BYTES = 8
DEVICE_VALUE_BYTES = 4  # what a value on the device is taken to need
WORKING_BYTES = 64  # what a GPU needs for each row, besides its columns


def _value_bytes(column: pd.Series) -> int:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes.itemsize
    return min(MAX_VALUE_BYTES, getattr(column.dtype, "itemsize", 1)) if column.dtype.kind in "biufmM" else 0


def bytes_per_row(table: Table, names: Iterable[Hashable]) -> int:
    """Return the size of one row's numbers and codes. Text does not count, since the host reads it in any case."""
    return sum(_value_bytes(table.host_slice(name, slice(1))) for name in names)


def pays_to_upload(
    costs: work.JobCosts, table: Table, names: Sequence[Hashable], runner: Runner, uploads: int = 1
) -> bool:
    """Return whether a job on these columns, which are in main memory, should be faster on the GPU."""
    # The first test spares a small table the look at its columns' types.
    return costs.pays(runner.hardware, table.rows * len(names) * MAX_VALUE_BYTES, uploads) and costs.pays(
        runner.hardware, table.rows * bytes_per_row(table, names), uploads
    )


def rows_with_room(table: Table, names: Sequence[Hashable], runner: Runner) -> int:
    """Return how many rows of these columns the GPU has room to work on. If it does not work, return all of them."""
    free_bytes = runner.free_gpu_bytes()
    row_bytes = bytes_per_row(table, names) + WORKING_BYTES
    return table.rows if free_bytes is None else free_bytes // row_bytes


def gpu_pays_for_new_rows(table: Table, names: Sequence[Hashable], runner: Runner) -> bool:
    """Return whether new rows with these features should be explained on the GPU."""
    if table.has_on_device(names):
        # Looking up the types of columns on the device would take longer than explaining a few rows.
        return work.NEW_ROWS.pays_on_device(runner.hardware, table.rows * len(names) * DEVICE_VALUE_BYTES)
    return pays_to_upload(work.NEW_ROWS, table, names, runner) and table.rows <= rows_with_room(table, names, runner)
