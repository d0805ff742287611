"""A Dask DataFrame as a source. It adds only a schedule for the passes. Importing this module needs Dask.

The workers send the client summaries, and not the table:

- In every fit: the target's classes or range, the number of rows, and the range of the weights. For each column: its
  type, up to 20 values and some sample points; its common values and how many values have each count (beyond 200
  values, a shuffle keeps the rare ones on the workers); for quantiles, the counts between points and then the values
  at an edge; its rows by class and value, and by magnitude. For one-hot columns and groups, the rows of their
  combinations.
- For `direct` and `smoothed`: the rows by hash bucket, and then a bounded sample, which is drawn again if more rows
  could move a cut-off; histograms by the learnt bins; each cell's rows, weight and target sum; and integer sums of
  the Shapley values by feature and level.
- For LIDE: the patterns with their integer sums; for a large solve, the sums of 32 ranges of coalitions; and for a
  target that is not 0/1, sums of importance and of squares, the latter for the fidelity and the chance level.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import dask
import dask.dataframe
import numpy as np

from ..backends import Backend, Hardware, Runner, work
from ..backends.game import Game
from ..common.progress import ProgressCallback, no_progress
from . import dask_shuffle
from .dask_files import naming_bad_files
from .dask_frames import DaskFrame, without_rows
from .dask_workers import TaskResult, Workers, on_partition, on_worker, takes_graph_nodes
from .frames import AnyTable
from .rounds import RoundSource, columns_read, merge_summaries
from .row_positions import Partitions, PartitionWork
from .source import Answer, Data, KeptReader, Pass, PassByValue, PassPlan, Reader, StepRunner, Summary, add_up
from .table import Table

MIN_WORTHS_TO_DISTRIBUTE = 2e8  # A solve of fewer worths takes less time than sending it to the workers.
SPLIT_FEATURES = 5  # A large solve is cut into 2^5 ranges of coalitions, by which of 5 features they contain.


@takes_graph_nodes
def _summarise_partition(df: AnyTable, hardware: Hardware, passes: Sequence[Pass]) -> TaskResult:
    return on_partition(df, hardware, lambda partition: [pass_.on(partition) for pass_ in passes])


@takes_graph_nodes
def _on_table(df: AnyTable, work: PartitionWork) -> object:
    return work(Table(df))


def _drop_rows(df: AnyTable, positions: np.ndarray) -> AnyTable:
    return df.take(np.delete(np.arange(len(df)), positions)) if positions.size else df


@takes_graph_nodes
def _sum_range(game: Game, taken: int, hardware: Hardware, worths: float) -> TaskResult:
    """Sum the game over one range of coalitions. The bits of `taken` say which of the split features they contain."""
    part = replace(game, decided=SPLIT_FEATURES, taken=taken << (game.width - SPLIT_FEATURES))

    def step(backend: Backend) -> np.ndarray:
        return backend.sum_coalitions(part, no_progress)[:, :, : game.width]

    return on_worker(hardware, step, work.SOLVE.pays(hardware, worths))


class DaskSource(RoundSource):
    """A source whose passes run on the current Dask Client, or else on Dask's local scheduler."""

    def __init__(self, df: DaskFrame, hardware: Hardware) -> None:
        self.df = df
        self.names = list(df.columns)
        self._workers = Workers(hardware)

    def select_columns(self, columns: Iterable[Hashable]) -> DaskFrame:
        """Return the frame with just these columns, so that Dask reads no others."""
        return self.df[list(dict.fromkeys(columns))]

    def partitions(self, names: Sequence[Hashable]) -> Partitions:
        delayed = self.select_columns(names).to_delayed()

        def run(works: Mapping[int, PartitionWork]) -> Sequence[object]:
            tasks = [
                dask.delayed(_on_table)(delayed[number], Workers.graph_node(work)) for number, work in works.items()
            ]
            with naming_bad_files(self.df):
                return dask.compute(*tasks)

        return Partitions(len(delayed), run)

    def skip(self, positions: Sequence[int]) -> None:
        self.skipped = positions
        partitions = self.df.to_delayed()  # Dask may join partitions in another way for each expression.
        bounds = np.cumsum([0, *dask.compute(*map(dask.delayed(len), partitions))])
        by_partition = np.split(positions, np.searchsorted(positions, bounds[1:-1]))
        kept = [
            dask.delayed(_drop_rows)(partition, dropped - start)
            for partition, dropped, start in zip(partitions, by_partition, bounds, strict=False)
        ]
        self.df = dask.dataframe.from_delayed(kept, meta=without_rows(self.df), verify_meta=False)

    def _run_round(self, passes: Sequence[Pass]) -> list[object]:
        workers = self._workers
        frame = self.select_columns(columns_read(passes))
        arguments = workers.graph_node(workers.hardware), workers.graph_node(passes)
        tasks = [dask.delayed(_summarise_partition)(partition, *arguments) for partition in frame.to_delayed()]
        return workers.merged(tasks, partial(merge_summaries, [pass_.merge for pass_ in passes]))

    def _plan_by_value(self, pass_: PassByValue[Summary]) -> PassPlan[Summary]:
        """Return the pass's summary: computed on the client if the values are few, or else after a shuffle."""
        gathered = yield dask_shuffle.gathering_pass(pass_)
        if gathered:
            return pass_.summarise(gathered[0])
        return dask_shuffle.run_with_shuffle(self.select_columns(pass_.reader.columns), pass_, self._workers)

    def answer_all(
        self, plans: Sequence[PassPlan[Answer]], on_progress: ProgressCallback = no_progress
    ) -> list[Answer]:
        with naming_bad_files(self.df):
            return super().answer_all(plans, on_progress)

    def keep(self, reader: Reader[Data]) -> KeptReader[Data]:
        return KeptReader(self, reader)

    def step_runner(self, runner: Runner, worths: float) -> StepRunner:
        return lambda step: step(runner.host)  # The client need have no GPU.

    def solve(self, game: Game, runner: Runner, worths: float, on_progress: ProgressCallback) -> np.ndarray:
        host = runner.host
        if game.width <= SPLIT_FEATURES or worths < MIN_WORTHS_TO_DISTRIBUTE:
            return host.solve(game, on_progress)
        workers = self._workers
        game_node = workers.graph_node(game)
        hardware_node = workers.graph_node(workers.hardware)
        tasks = [
            dask.delayed(_sum_range)(game_node, taken, hardware_node, worths) for taken in range(2**SPLIT_FEATURES)
        ]
        return host.shapley(game, workers.merged(tasks, add_up))

    @property
    def backend_used(self) -> str:
        return " and ".join(sorted(self._workers.backends))
