"""Steps on a fit's coded rows, which run wherever those lie: in main memory, on a GPU, on Dask or in batches."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from ..backends import Backend, Runner
from ..backends.arrays import StepResult
from ..tables.partition import Partition
from ..tables.source import KeptReader, Reader, Summary
from .coded_rows import CodedRows

NUMPY_COST_PER_RECORD = 50  # about how many elements NumPy would process in a step, for each record


@dataclass(frozen=True)
class _StepReader(Generic[StepResult]):
    """A reader that runs a step on a partition's rows, with the back end that has read them."""

    rows: Reader[CodedRows]
    step: Callable[[CodedRows, Backend], StepResult]

    @property
    def columns(self) -> Sequence[Hashable]:
        return self.rows.columns

    def read(self, partition: Partition) -> StepResult | None:
        rows = self.rows.read(partition)
        return None if rows is None else self.step(rows.condensed or rows, partition.backend)


def map_rows(
    rows: KeptReader[CodedRows], step: Callable[[CodedRows, Backend], StepResult], runner: Runner
) -> KeptReader[StepResult]:
    """Return a reader of a step's result for each partition. The step gets the condensed rows, if there are any.

    On rows in memory the step runs at once. On any others it runs in each later pass.
    """
    in_memory = rows.data_in_memory
    if in_memory is None:
        return KeptReader(rows.pass_runner, _StepReader(rows.reader, step))
    in_memory = in_memory.condensed or in_memory
    if runner.tries_gpu(gpu_pays=in_memory.is_on_device):
        return KeptReader.in_memory(runner.run(partial(step, in_memory), gpu_pays=True))
    return KeptReader.in_memory(step(in_memory, runner.host_for(in_memory.records * NUMPY_COST_PER_RECORD)))


def summarise_rows(
    rows: KeptReader[CodedRows],
    step: Callable[[CodedRows, Backend], Any],
    merge: Callable[[list[Any]], Summary],
    runner: Runner,
) -> Summary:
    """Run a step on each partition of the rows, and return the merged results."""
    return map_rows(rows, step, runner).run(lambda summary: summary, merge)
