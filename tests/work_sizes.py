"""Shrinks the pieces in which work is done, so that a small table crosses their boundaries.

None of these sizes may change a result. Each function is a context manager, and may also decorate a test. Outside
`internals/`, no other module knows the package's constants.
"""

from contextlib import contextmanager
from unittest import mock

from xaio_gpu.backends import cpu_rows, cpu_solver, runner, table_operations
from xaio_gpu.cli import feed_files
from xaio_gpu.encoding import matching
from xaio_gpu.files import chunks, delimited, reading
from xaio_gpu.models import permutation
from xaio_gpu.tables import order_statistics


@contextmanager
def _constants(module, **values):
    with mock.patch.multiple(module, **values):
        yield


def files_read_in_chunks_of(rows):
    """The text file of a fit is read so many rows at a time."""
    return _constants(reading, CELLS_PER_CHUNK=1, MIN_ROWS_PER_CHUNK=rows)


def feeds_read_in_chunks_of(rows):
    """`apply` and `drift` read their file so many rows at a time."""
    return _constants(feed_files, ROWS_PER_CHUNK=rows)


def text_split_in_small_blocks(size=1):
    """A block has `size` bytes, but grows to hold some dozen rows."""
    return _constants(delimited, BLOCK_BYTES=size)


def repeats_judged_by_a_few_cells():
    """A column's first few cells decide whether its text is packed."""
    return _constants(chunks, SAMPLED_CELLS=8)


def default_memory_budget(size):
    """A call that takes no `memory_budget` has this one, or the usual one for None."""
    return _constants(runner, DEFAULT_MEMORY_BUDGET=size or runner.DEFAULT_MEMORY_BUDGET)


def new_values_matched_in_bulk():
    """New values are matched by the bin, however few they are."""
    return _constants(matching, MAX_VALUES_MATCHED_SINGLY=0)


def no_column_sorted_whole():
    """In memory, quantiles are found as those of a long column are."""
    return _constants(order_statistics, MAX_SORTED_VALUES=10)


def few_values_fetched_at_once():
    """On Dask, a sixteenth of a short column is fetched at once, as of a long one."""
    return _constants(order_statistics, MIN_FETCH_LIMIT=30)


def quantiles_found_in_many_rounds():
    """On Dask, each read narrows a quantile down only a little."""
    return _constants(order_statistics, MIN_FETCH_LIMIT=12, MAX_FETCH_LIMIT=12, MAX_SLOTS=12)


def models_called_on_small_batches():
    return _constants(permutation, MAX_BATCH_CELLS=1000)


@contextmanager
def cpu_work_in_pieces_of(rows):
    """The compiled kernels take even a short table, and threads share it so many rows at a time."""
    with (
        _constants(cpu_rows, CHUNK_ROWS=rows, MIN_KERNEL_ROWS=rows),
        _constants(table_operations, BLOCK_CELLS=1, MIN_BLOCK_ROWS=rows * 5 // 7),  # Their boundaries differ.
        _constants(cpu_solver, MIN_TASK_COST=1),
    ):
        yield
