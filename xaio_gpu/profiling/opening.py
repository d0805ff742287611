"""The user's table as a source of passes, without the rows that are not data."""

from ..backends import Hardware, Runner
from ..encoding.roles import Roles
from ..tables.dask_frames import is_partitioned
from ..tables.frames import AnyTable
from ..tables.memory_source import MemorySource
from ..tables.source import Source
from ..tables.table import Table
from .non_data.skipping import rows_to_skip


def open_source(df: AnyTable, table: Table, roles: Roles, hardware: Hardware, runner: Runner) -> Source:
    """Return a source for the rows of `df`, without its totals and repeated headers.

    `table` is `df` as a Table. For Dask, it has the columns and no rows.
    """
    source: Source
    if is_partitioned(df):
        from ..tables.dask_source import DaskSource

        source = DaskSource(df, hardware)
    else:
        source = MemorySource(table, [*roles.features, *roles.targets], runner)
    if skipped := rows_to_skip(table, roles, hardware, source.partitions):
        source.skip(skipped)
    return source
