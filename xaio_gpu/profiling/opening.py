"""The user's table as a source of passes, without the rows that are not data."""

from collections.abc import Hashable, Sequence
from contextlib import closing

from ..backends import Hardware, Runner, work
from ..encoding.roles import Roles
from ..tables.batch_source import BatchSource
from ..tables.batched_table import MIN_BATCH_ROWS, BatchedTable, SlicedTable
from ..tables.dask_frames import is_partitioned
from ..tables.frames import AnyTable
from ..tables.memory_source import MemorySource
from ..tables.placement import pays_to_upload, rows_with_room
from ..tables.source import Source
from ..tables.table import Table
from .non_data.skipping import rows_to_skip

TYPICAL_READS = 10  # of a table in batches, in one fit
BATCHES_IN_ROOM = 4  # A GPU works on all of a batch's columns together, so a batch gets only a part of its room.


def _source_in_memory(table: Table, roles: Roles, columns: Sequence[Hashable], runner: Runner) -> Source:
    """Return the source of a table in memory. One that is to go to a GPU which lacks the room goes in batches."""
    used = [*roles.features, *roles.targets]
    if table.has_on_device(used):
        return MemorySource(table, runner, gpu_pays=True)
    if not runner.tries_gpu(gpu_pays=pays_to_upload(work.FIT, table, used, runner)):
        return MemorySource(table, runner)
    room = rows_with_room(table, used, runner)
    if table.rows <= room:
        return MemorySource(table, runner, gpu_pays=True)
    if not runner.tries_gpu(gpu_pays=pays_to_upload(work.FIT, table, used, runner, uploads=TYPICAL_READS)):
        return MemorySource(table, runner)
    return BatchSource(SlicedTable(table, max(MIN_BATCH_ROWS, room // BATCHES_IN_ROOM)), columns, runner.hardware)


def open_source(
    df: AnyTable, table: Table, roles: Roles, hardware: Hardware, runner: Runner, others: Sequence[Hashable] = ()
) -> Source:
    """Return a source for the rows of `df`, without its totals and repeated headers.

    `table` is `df` as a Table. If `df` is on Dask or in batches, it has the columns and no rows. `others` names any
    columns without a role that passes will read.
    """
    in_use = {*roles.columns, *others}
    columns = [name for name in table.names if name in in_use]
    source: Source
    if isinstance(df, BatchedTable):
        source = BatchSource(df, columns, hardware)
    elif is_partitioned(df):
        from ..tables.dask_source import DaskSource

        source = DaskSource(df, hardware)
    else:
        source = _source_in_memory(table, roles, columns, runner)
    with closing(source):
        skipped = rows_to_skip(table, roles, hardware, source.partitions)
    if isinstance(df, BatchedTable) and (held := df.held(columns)):
        source = _source_in_memory(Table(held), roles, columns, runner)
    if skipped:
        source.skip(skipped)
    return source
