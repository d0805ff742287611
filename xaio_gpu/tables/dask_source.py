"""A Dask DataFrame as a source. All that it adds is the schedule. Importing this module needs Dask."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import dask
import dask.dataframe
import numpy as np

from ..backends import Backend, Hardware, Runner, work
from ..backends.game import Game
from ..common.progress import Advance, no_progress
from . import dask_shuffle
from .dask_files import naming_files
from .dask_frames import DaskFrame, without_rows
from .dask_workers import TaskResult, Workers, on_partition, on_worker
from .frames import AnyTable
from .row_positions import Partitions, PartitionWork
from .source import (
    Answer,
    CachingPass,
    KeptReader,
    Pass,
    PassByValue,
    PassPlan,
    Reader,
    Seen,
    Source,
    StepRunner,
    add_up,
)
from .table import Table

SPREAD_FROM = 2e8  # worths; a smaller solve takes less time than sending it out
DECIDED = 5  # A wide solve is cut into 2^5 ranges of coalitions.


def _summarise(df: AnyTable, hardware: Hardware, passes: Sequence[Pass]) -> TaskResult:
    return on_partition(df, hardware, lambda partition: [wanted.on(partition) for wanted in passes])


def _merge(merges: Sequence, by_partition: list[list[object]]) -> list[object]:
    merged = []
    for merge, summaries in zip(merges, zip(*by_partition, strict=True), strict=True):
        present = [summary for summary in summaries if summary is not None]
        merged.append(merge(present) if present else None)
    return merged


def _on_table(df: AnyTable, work: PartitionWork) -> object:
    return work(Table(df))


def _without(df: AnyTable, positions: np.ndarray) -> AnyTable:
    return df.take(np.delete(np.arange(len(df)), positions)) if positions.size else df


def _sum_range(game: Game, taken: int, hardware: Hardware, gpu_pays: bool) -> TaskResult:
    part = replace(game, decided=DECIDED, taken=taken << game.width - DECIDED)

    def step(backend: Backend) -> np.ndarray:
        return backend.sum_coalitions(part, no_progress)[:, :, : game.width]

    return on_worker(hardware, step, gpu_pays)


class DaskSource(Source):
    """Runs on the current Client, or else on Dask's local scheduler. The frame is read anew for each round."""

    travels = True

    def __init__(self, df: DaskFrame, hardware: Hardware) -> None:
        self.df = df
        self.names = list(df.columns)
        self._workers = Workers(hardware)

    def only(self, columns: Iterable[Hashable]) -> DaskFrame:
        """The frame with just these columns, so that no others are read."""
        return self.df[list(dict.fromkeys(columns))]

    def partitions(self, names: Sequence[Hashable]) -> Partitions:
        delayed = self.only(names).to_delayed()

        def run(works: Mapping[int, PartitionWork]) -> Sequence[object]:
            tasks = [dask.delayed(_on_table)(delayed[number], Workers.shared(work)) for number, work in works.items()]
            with naming_files(self.df):
                return dask.compute(*tasks)

        return Partitions(len(delayed), run)

    def skip(self, positions: Sequence[int]) -> None:
        self.skipped = positions
        partitions = self.df.to_delayed()  # Dask may join partitions in another way for each expression.
        bounds = np.cumsum([0, *dask.compute(*map(dask.delayed(len), partitions))])
        by_partition = np.split(positions, np.searchsorted(positions, bounds[1:-1]))
        kept = [
            dask.delayed(_without)(partition, own - start)
            for partition, own, start in zip(partitions, by_partition, bounds, strict=False)
        ]
        self.df = dask.dataframe.from_delayed(kept, meta=without_rows(self.df), verify_meta=False)

    def _run_together(self, passes: Sequence[Pass]) -> list[object]:
        """One round: each partition is read once, for all these passes."""
        workers = self._workers
        frame = self.only(name for wanted in passes for name in wanted.reader.columns)
        arguments = workers.shared(workers.hardware), workers.shared(passes)
        tasks = [dask.delayed(_summarise)(partition, *arguments) for partition in frame.to_delayed()]
        return workers.merged(tasks, partial(_merge, [wanted.merge for wanted in passes]))

    def _in_plain_passes(self, plan: PassPlan[Answer]) -> PassPlan[Answer]:
        """The same inquiry, asking only for passes that can share a round."""
        summary = None
        while True:
            try:
                wanted = plan.send(summary)
            except StopIteration as finished:
                return finished.value
            if isinstance(wanted, CachingPass):
                summary = None
            elif isinstance(wanted, PassByValue):
                summary = yield from self._by_value(wanted)
            else:
                summary = yield wanted

    def _by_value(self, wanted: PassByValue) -> PassPlan[object]:
        gathered = yield dask_shuffle.gathering(wanted)
        if gathered:
            return wanted.summarise(gathered[0])
        return dask_shuffle.shuffled(self.only(wanted.reader.columns), wanted, self._workers)

    def answer_all(self, plans: Sequence[PassPlan[Answer]], advance: Advance = no_progress) -> list[Answer]:
        running = [self._in_plain_passes(plan) for plan in plans]
        answers: dict[int, Answer] = {}
        summaries: dict[int, object] = dict.fromkeys(range(len(running)))
        with naming_files(self.df):
            while summaries:
                waiting = {}
                for position, summary in summaries.items():
                    try:
                        waiting[position] = running[position].send(summary)
                    except StopIteration as finished:
                        answers[position] = finished.value
                        advance(1 / len(running))
                merged = self._run_together(list(waiting.values())) if waiting else []
                summaries = dict(zip(waiting, merged, strict=True))
        return [answers[position] for position in range(len(running))]

    def keep(self, reader: Reader[Seen]) -> KeptReader[Seen]:
        return KeptReader(self, reader)

    def running(self, runner: Runner, worths: float) -> StepRunner:
        return lambda step: step(runner.host)  # The client need have no GPU.

    def solve(self, game: Game, runner: Runner, worths: float, advance: Advance) -> np.ndarray:
        host = runner.host
        if game.width <= DECIDED or worths < SPREAD_FROM:
            return host.solve(game, advance)
        workers = self._workers
        gpu_pays = "cuda" in workers.backends or worths >= work.GPU_FROM_WORTHS
        game_node = workers.shared(game)
        hardware_node = workers.shared(workers.hardware)
        tasks = [dask.delayed(_sum_range)(game_node, taken, hardware_node, gpu_pays) for taken in range(2**DECIDED)]
        return host.shapley(game, workers.merged(tasks, add_up))

    @property
    def backend_used(self) -> str:
        return " and ".join(sorted(self._workers.backends))
