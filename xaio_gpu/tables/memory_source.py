"""A table in main memory or on a GPU as a source: one partition, whose cache lasts from pass to pass."""

from collections.abc import Hashable, Sequence
from functools import partial

from ..backends import Backend, Runner, work
from ..common.progress import ProgressCallback, no_progress
from .partition import Partition
from .row_positions import Partitions
from .source import Answer, Data, KeptReader, Pass, PassPlan, Reader, Source, StepRunner, Summary, add_up, run_plan
from .table import Table


class MemorySource(Source):
    """A source of one partition.

    On the CPU, plans run side by side in threads.

    Args:
        gpu_pays: Whether the passes should run on the GPU, as they should if the table is there.
    """

    is_distributed = False

    def __init__(self, table: Table, runner: Runner, *, gpu_pays: bool = False) -> None:
        self.names = table.names
        self._table = table
        self._runner = runner
        self._gpu_pays = gpu_pays
        self._is_coded_already = table.is_coded_already()

    def partitions(self, names: Sequence[Hashable]) -> Partitions:
        return Partitions.of(self._table)

    def skip(self, positions: Sequence[int]) -> None:
        self._table = self._table.with_skipped(positions)
        self.skipped = positions

    def _run(self, pass_: Pass[Data, Summary]) -> Summary | None:
        def step(backend: Backend) -> Summary | None:
            # The back end holds the partition, so that its arrays go when the back end does.
            if self not in backend.cache:
                backend.cache[self] = Partition(self._table, backend)
            return pass_.on(backend.cache[self])

        return self._runner.run(step, gpu_pays=self._gpu_pays)

    def answer_all(
        self, plans: Sequence[PassPlan[Answer]], on_progress: ProgressCallback = no_progress
    ) -> list[Answer]:
        # Coded columns leave so little to do outside Python that threads would only wait for each other.
        one_by_one = self._runner.tries_gpu(gpu_pays=self._gpu_pays) or self._is_coded_already
        map_plans = map if one_by_one else self._runner.host.map
        answers = []
        for answer in map_plans(partial(run_plan, run=self._run), plans):
            answers.append(answer)
            on_progress(1 / len(plans))
        return answers

    def keep(self, reader: Reader[Data]) -> KeptReader[Data]:
        data = self._run(Pass(reader, lambda data: data, add_up))
        assert data is not None
        self._runner.release(self)
        return KeptReader.in_memory(data)

    def step_runner(self, runner: Runner, worths: float) -> StepRunner:
        return partial(runner.run, gpu_pays=self._gpu_pays or work.SOLVE.pays(runner.hardware, worths))

    @property
    def backend_used(self) -> str:
        return self._runner.backend_used
