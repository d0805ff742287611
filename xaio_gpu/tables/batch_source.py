"""A table in batches as a source. This process works on one batch at a time, on all its cores or on the GPU."""

import copy
import itertools
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ..backends import Backend, Hardware, Runner, work
from ..backends.arrays import StepResult
from ..backends.runner import warn_of_fallback
from .batched_table import BATCH_SHARE, HELD_SHARE, BatchedTable, SlicedTable
from .frames import IndexedColumns
from .partition import Partition
from .placement import bytes_per_row
from .rounds import RoundSource, columns_read, merge_summaries
from .row_positions import Partitions, PartitionWork
from .source import Data, KeptReader, Pass, PassByValue, PassPlan, Reader, RowReader, StepRunner, Summary
from .table import EMPTY_TABLE_MESSAGE, Table
from .value_shares import plan_in_shares

# About how much memory a fit's coded rows take.
CODED_BYTES_PER_ROW = 16
CODED_BYTES_PER_VALUE = 3


def _merged_in_pairs(passes: Sequence[Pass], by_batch: Iterable[list[object]]) -> list[object]:
    """Return each pass's merged summary, given [batch][pass].

    Only summaries of equally many batches are merged on the way. So few wait at any time, and none is merged often.
    """
    merge = partial(merge_summaries, [pass_.merge for pass_ in passes])
    waiting = []
    for count, summaries in enumerate(by_batch, 1):
        waiting.append(summaries)
        while count % 2 == 0:
            waiting[-2:] = [merge(waiting[-2:])]
            count //= 2
    return merge(waiting)


def _summarise_batch(passes: Sequence[Pass], batch: Table, backend: Backend) -> list[object]:
    partition = Partition(batch, backend)
    return list(backend.map(lambda pass_: pass_.on(partition), passes))


def _run_on_batches(
    source: "BatchSource", names: Sequence[Hashable], at_hand: Mapping[int, Table], works: Mapping[int, PartitionWork]
) -> Sequence[Any]:
    """Run each work on the batch of its number, which takes a read unless all those batches are at hand."""
    if works.keys() <= at_hand.keys():
        return [work(at_hand[number]) for number, work in works.items()]
    with closing(source.read(names, in_order=True)) as batches:
        numbered = zip(range(max(works) + 1), batches, strict=False)
        return [works[number](batch) for number, batch in numbered if number in works]


class _BatchPartitions(Partitions):
    """The batches of some columns, by number. `on_each` must come first, since it finds out how many there are.

    Batches that are asked for in ascending order take one read between them, and those at the two ends take none.
    """

    def __init__(self, source: "BatchSource", names: Sequence[Hashable]) -> None:
        self._ends: dict[int, Table] = {}  # the first batch and the last two
        super().__init__(0, partial(_run_on_batches, source, names, self._ends))
        self._source = source
        self._names = names
        self._read: Generator[Table, None, None] | None = None
        self._next = 0  # the number of the batch that `_read` gives next

    def on_each(self, work: PartitionWork) -> Sequence[Any]:
        results = []
        row_counts = []
        with closing(self._source.read(self._names)) as batches:
            for number, batch in enumerate(batches):
                if number > 2:
                    self._ends.pop(number - 2)
                self._ends[number] = batch
                row_counts.append(batch.rows)
                results.append(work(batch))
        if not any(row_counts):
            raise ValueError(EMPTY_TABLE_MESSAGE)
        self._row_counts = row_counts
        self.count = len(row_counts)
        return results

    def on_one(self, number: int, work: PartitionWork) -> Any:
        """Return the work's result for one batch. It only looks for sums, so the rows may be in any order."""
        if number == 0:
            return work(self._ends[0])
        if self._read is None or self._read is not self._source.latest_read or number < self._next:
            self._read = self._source.read(self._names)
            self._next = 0
        batch = next(itertools.islice(self._read, number - self._next, None))
        self._next = number + 1
        return work(batch)


class BatchSource(RoundSource):
    """A source that reads its table again for each round.

    Its first read is one of `partitions`, and covers all the `used` columns, of which later reads take some.

    Attributes:
        latest_read: The read that `partitions` may have left open. A query's connection allows only one at a time.
    """

    def __init__(self, table: BatchedTable, used: Sequence[Hashable], hardware: Hardware) -> None:
        self.names = table.names
        self.latest_read: Generator[Table, None, None] | None = None
        self._table = table
        self._used = used
        self._hardware = hardware
        self._budget = np.inf if isinstance(table, SlicedTable) else hardware.host_budget  # Its rows are in memory.
        self._in_order = False
        self._backend_used = hardware.backend
        self._categories: dict[Hashable, pd.Index] | None = None  # of each categorical column, after the first read
        self._rows = 0
        self._row_bytes = 0

    def __getstate__(self) -> dict[str, object]:
        """Return a state with "auto" in place of "cuda", since a pickle may be opened where there is no GPU."""
        hardware = self._hardware
        return {
            **vars(self),
            "_hardware": replace(hardware, backend="auto") if hardware.backend == "cuda" else hardware,
        }

    def partitions(self, names: Sequence[Hashable]) -> Partitions:
        return _BatchPartitions(self, names)

    def read(self, names: Sequence[Hashable], *, in_order: bool = False) -> Generator[Table, None, None]:
        """Start a read of these columns for `partitions`, in place of any that is still open."""
        self.close()
        is_first = self._categories is None
        self.latest_read = self._first_read(self._used) if is_first else self._batches(names, in_order=in_order)
        return self.latest_read

    def close(self) -> None:
        if self.latest_read:
            self.latest_read.close()
        self.latest_read = None

    def _first_read(self, names: Sequence[Hashable]) -> Generator[Table, None, None]:
        """Yield the batches, and note the table's size and all the categories that its columns would have in memory."""
        dtypes: dict[Hashable, pd.CategoricalDtype] = {}
        with closing(self._table.batches(names, in_order=False)) as frames:
            for number, batch in enumerate(map(Table, frames)):
                if number == 0:
                    self._row_bytes = bytes_per_row(batch, names)
                    first = {name: batch.host_slice(name, slice(1)).dtype for name in names}
                    dtypes = {name: dtype for name, dtype in first.items() if isinstance(dtype, pd.CategoricalDtype)}
                dtypes = {name: _with_all_categories(dtype, batch[name].dtype) for name, dtype in dtypes.items()}
                self._rows += batch.rows
                yield batch
        self._categories = {name: dtype.categories for name, dtype in dtypes.items()}

    def _batches(self, names: Sequence[Hashable], *, in_order: bool) -> Generator[Table, None, None]:
        """Yield the batches of a later read, each with the whole table's categories, and its rows to skip."""
        names = names or self._used[:1]  # A pass that only counts the rows names no column.
        start = 0
        with closing(self._table.batches(names, in_order=in_order or self._in_order)) as frames:
            for frame in frames:
                recoded = {
                    name: Table(frame)[name].cat.set_categories(categories)
                    for name, categories in (self._categories or {}).items()
                    if name in frame.names
                }
                batch = Table(IndexedColumns(frame.data | recoded, frame.host_index()))
                yield batch.with_skipped([at - start for at in self.skipped if 0 <= at - start < batch.rows])
                start += batch.rows

    def skip(self, positions: Sequence[int]) -> None:
        self.skipped = positions
        self._in_order = True

    def in_one_order(self) -> Self:
        source = copy.copy(self)
        source._in_order = True
        return source

    def _fall_back_to_cpu(self, cause: str) -> None:
        self._hardware = replace(self._hardware, backend="cpu")
        warn_of_fallback(cause)

    def _on_each_batch(
        self, names: Sequence[Hashable], step: Callable[[Table, Backend], StepResult]
    ) -> Generator[StepResult, None, None]:
        """Yield the result of `step(batch, backend)` for each batch of these columns."""
        # Either processor would code the rows again in each round, so they compare as they do for a table in memory.
        gpu_pays = work.FIT.pays(self._hardware, self._rows * self._row_bytes)
        with (
            Runner(self._hardware, self._fall_back_to_cpu) as runner,
            closing(self._batches(names, in_order=False)) as batches,
        ):
            for batch in batches:
                yield runner.run(partial(step, batch), gpu_pays=gpu_pays)
        self._backend_used = runner.backend_used

    def _run_round(self, passes: Sequence[Pass]) -> list[object]:
        with closing(self._on_each_batch(columns_read(passes), partial(_summarise_batch, passes))) as by_batch:
            return _merged_in_pairs(passes, by_batch)

    def each_batch(self, reader: Reader[Data]) -> Generator[Data, None, None]:
        """Yield the reader's data for each batch in which it finds any."""
        with closing(self._on_each_batch(reader.columns, lambda *on: reader.read(Partition(*on)))) as by_batch:
            yield from (data for data in by_batch if data is not None)

    def _plan_by_value(self, pass_: PassByValue[Summary]) -> PassPlan[Summary | None]:
        return plan_in_shares(pass_, 2 * BATCH_SHARE * self._budget)

    def keep(self, reader: RowReader[Data]) -> KeptReader[Data]:
        coded_bytes = self._rows * (CODED_BYTES_PER_ROW + CODED_BYTES_PER_VALUE * len(reader.columns))
        if coded_bytes > HELD_SHARE * self._budget:
            return KeptReader(self, reader)
        with closing(self.each_batch(reader)) as batches:
            return KeptReader.in_memory(reader.join([reader.join([data]) for data in batches]))

    def step_runner(self, runner: Runner, worths: float) -> StepRunner:
        def run(step: Callable[[Backend], StepResult]) -> StepResult:
            result = runner.run(step, gpu_pays=self._backend_used == "cuda" or work.SOLVE.pays(self._hardware, worths))
            self._backend_used = runner.backend_used
            return result

        return run

    @property
    def backend_used(self) -> str:
        return self._backend_used


def _with_all_categories(earlier: pd.CategoricalDtype, latest: pd.CategoricalDtype) -> pd.CategoricalDtype:
    """Return a type with the categories of both. If they differ and have no order of their own, they are sorted."""
    if earlier.categories.equals(latest.categories):
        return latest
    categories = earlier.categories.union(latest.categories, sort=not latest.ordered)
    return pd.CategoricalDtype(categories, latest.ordered)
