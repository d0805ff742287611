"""Tables whose rows are read one batch at a time, so that memory does not grow with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from ..backends import Hardware
from ..common.prefetching import prefetched
from .frames import AnyTable, Frame, IndexedColumns, open_frame
from .read_checks import ReadChecks
from .scans import Scan, scan_of
from .series import AnyColumn
from .table import Table

CELL_BYTES = 8  # what a value is taken to need, at least, once it is worked on
# The work on rows takes several times their own size, so they get only a share of the memory budget.
BATCH_SHARE = 1 / 16  # for one batch
HELD_SHARE = 1 / 4  # for a table that is held in memory whole
MIN_BATCH_ROWS = 100

Batches = Generator[IndexedColumns, None, None]


def rows_per_batch(memory_budget: int, columns: int) -> int:
    """Return how many rows of so many columns make one batch."""
    return max(MIN_BATCH_ROWS, int(memory_budget * BATCH_SHARE) // (CELL_BYTES * columns))


class BatchedTable(Frame, ABC):
    """A table that is read in batches. As a `Frame`, it has the table's columns and none of its rows."""

    def __init__(self, empty: AnyTable) -> None:
        self._empty = open_frame(empty)
        super().__init__(empty, self._empty.names, 0)

    def column(self, name: Hashable) -> AnyColumn:
        return self._empty.column(name)

    @abstractmethod
    def batches(self, names: Sequence[Hashable], *, in_order: bool) -> Batches:
        """Yield at least one batch of these columns, indexed by the rows' positions. Close it if you stop early.

        Every read must give the same rows, or it ends with a ValueError. With `in_order`, they must be in the same
        order too.
        """

    def held(self, names: Sequence[Hashable]) -> IndexedColumns | None:
        """Return all rows of these columns if an earlier read found them few enough to hold, and otherwise None."""
        return None


def _cut_evenly(pieces: Iterable[pa.Table | pa.RecordBatch], names: list[str], rows: int) -> Iterator[pa.Table]:
    """Yield the rows of some pieces as tables of exactly so many rows, and then any that remain."""
    waiting: list[pa.Table] = []
    waiting_rows = 0
    for piece in pieces:
        waiting.append(pa.table(piece).rename_columns(names))
        waiting_rows += len(piece)
        while waiting_rows >= rows:
            joined = pa.concat_tables(waiting)
            waiting_rows -= rows
            waiting = [joined.slice(rows)] if waiting_rows else []
            yield joined.slice(0, rows).combine_chunks()
    if waiting_rows:
        yield pa.concat_tables(waiting).combine_chunks()


def _indexed(rows: pa.Table, names: Sequence[Hashable], start: int) -> IndexedColumns:
    return IndexedColumns({name: rows[name] for name in names}, pd.RangeIndex(start, start + len(rows)))


class Origin(NamedTuple):
    """What must be known of a scanned table to write results about it."""

    paths: Sequence[Path]  # where it is stored, as far as that is known; no output may replace these
    schema: pa.Schema


class ScannedTable(BatchedTable):
    """A Parquet table, a dataset or a query. If its first read fits a share of the budget, it is not read again."""

    def __init__(self, scan: Scan, memory_budget: int) -> None:
        super().__init__(scan.empty)
        self.origin = Origin(scan.paths, scan.schema)
        self._scan = scan
        self._memory_budget = memory_budget
        self._checks = ReadChecks(scan.kind)
        self._batch_rows = 0  # It is set by the first read, since every read must be cut alike.
        self._may_be_held = True
        self._held: list[pa.Table] = []

    def _holds(self, names: Sequence[Hashable]) -> bool:
        return bool(self._held) and set(names) <= set(self._held[0].column_names)

    def _read(self, names: list[str], *, in_order: bool) -> Generator[pa.Table, None, None]:
        """Yield the batches of a new read, while another thread reads and checks the next."""
        self._batch_rows = self._batch_rows or rows_per_batch(self._memory_budget, len(names))
        held: list[pa.Table] = []
        room = self._memory_budget * HELD_SHARE
        with closing(self._scan.read(names, self._batch_rows)) as pieces:
            checked = self._checks.checked(_cut_evenly(pieces, names, self._batch_rows), in_order=in_order)
            with closing(prefetched(checked)) as batches:
                for batch in batches:
                    room -= max(batch.nbytes, CELL_BYTES * len(batch) * len(names))
                    self._may_be_held &= room >= 0
                    held = [*held, batch] if self._may_be_held else []
                    yield batch
        if self._may_be_held:
            self._held = held
            self._may_be_held = False

    def _tables(self, names: Sequence[Hashable], *, in_order: bool) -> Generator[pa.Table, None, None]:
        yield from (
            self._held if self._holds(names) else self._read([*map(str, dict.fromkeys(names))], in_order=in_order)
        )

    def _without_rows(self, names: Sequence[Hashable]) -> IndexedColumns:
        return IndexedColumns({name: self.column(name) for name in names}, pd.RangeIndex(0))

    def batches(self, names: Sequence[Hashable], *, in_order: bool) -> Batches:
        start = 0
        with closing(self._tables(names, in_order=in_order)) as tables:
            for table in tables:
                yield _indexed(table, names, start)
                start += len(table)
        if not start:
            yield self._without_rows(names)

    def whole(self, names: Sequence[Hashable], *, in_order: bool) -> IndexedColumns:
        """Return all rows of these columns, however many they are."""
        tables = list(self._tables(names, in_order=in_order))
        return _indexed(pa.concat_tables(tables), names, 0) if tables else self._without_rows(names)

    def held(self, names: Sequence[Hashable]) -> IndexedColumns | None:
        return self.whole(names, in_order=False) if self._holds(names) else None

    def collect(self, names: Sequence[Hashable]) -> Frame:
        """Return the table in memory. These columns are read now, and any other when it is asked for."""
        # A new table's first read is this one, so that later columns are checked against this order of the rows.
        return _CollectedTable(self if self._holds(names) else ScannedTable(self._scan, self._memory_budget), names)


class _CollectedTable(Frame):
    def __init__(self, table: ScannedTable, names: Sequence[Hashable]) -> None:
        first = table.whole(names, in_order=False)
        super().__init__(first.data, table.names, first.rows)
        self._table = table
        self._first_names = first.names

    def column(self, name: Hashable) -> AnyColumn:
        if name not in self.data:
            # The first columns are read with it, since only they can show that the rows are in the same order.
            self.data[name] = self._table.whole([*self._first_names, name], in_order=True).column(name)
        return self.data[name]


class DerivedTable(BatchedTable):
    """Some columns of a table in batches, and any others that are computed from each batch.

    Args:
        kept: The columns that are passed on as they are.
        compute: Returns the new columns of a batch.
        inputs: The columns that `compute` needs.
        rows: The number of rows that the table must have, if `compute` goes by the rows' positions.
    """

    def __init__(
        self,
        table: BatchedTable,
        kept: Sequence[Hashable],
        compute: Callable[[Table], Mapping[Hashable, AnyColumn]] | None = None,
        inputs: Sequence[Hashable] = (),
        rows: int | None = None,
    ) -> None:
        super().__init__({**{name: table.column(name) for name in kept}, **(compute(Table(table)) if compute else {})})
        self._table = table
        self._kept = kept
        self._compute = compute
        self._inputs = inputs
        self._required_rows = rows

    def _sources(self, names: Sequence[Hashable]) -> list[Hashable]:
        kept = [name for name in names if name in self._kept]
        return kept if len(kept) == len(names) else [*kept, *self._inputs] or self._table.names[:1]

    def _derived(self, batch: IndexedColumns, names: Sequence[Hashable]) -> IndexedColumns:
        columns = batch.data
        if self._compute and not set(names) <= set(self._kept):
            columns = {**columns, **self._compute(Table(batch))}
        return IndexedColumns({name: columns[name] for name in names}, batch.host_index())

    def batches(self, names: Sequence[Hashable], *, in_order: bool) -> Batches:
        required = self._required_rows
        rows = 0
        with closing(self._table.batches(self._sources(names), in_order=in_order or required is not None)) as batches:
            for batch in batches:
                rows += batch.rows
                if required is None or rows <= required:
                    yield self._derived(batch, names)
        if required not in (None, rows):
            raise ValueError(f"X has {rows:,} rows, but y has {required:,}. Give one target per row.")

    def held(self, names: Sequence[Hashable]) -> IndexedColumns | None:
        held = self._table.held(self._sources(names))
        return held and self._derived(held, names)


class SlicedTable(BatchedTable):
    """A table in main memory, in batches of so many rows, for a GPU that cannot hold it. They keep its index."""

    def __init__(self, table: Table, batch_rows: int) -> None:
        super().__init__({})
        self.names = table.names
        self._table = table
        self._batch_rows = batch_rows

    def batches(self, names: Sequence[Hashable], *, in_order: bool) -> Batches:
        index = self._table.ids(None)
        for start in range(0, self._table.rows, self._batch_rows):
            span = slice(start, start + self._batch_rows)
            yield IndexedColumns({name: self._table.host_slice(name, span) for name in names}, index[span])


def open_table(data: AnyTable, hardware: Hardware) -> AnyTable:
    """Return a `ScannedTable` for a Parquet path, a dataset or a query. Return anything else unchanged."""
    scan = scan_of(data)
    return data if scan is None else ScannedTable(scan, hardware.host_budget)
