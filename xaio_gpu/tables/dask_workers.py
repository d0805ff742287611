"""Tasks on Dask's workers: their share of a GPU, the merging of their results, and which back ends they ran on."""

import os
import socket
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.base
import dask.local
import dask.system

from ..backends import Backend, Hardware, Runner
from ..backends.runner import warn_of_fallback
from .frames import AnyTable
from .libraries import is_cudf
from .partition import Partition
from .table import Table

FAN_IN = 8

Combine = Callable[[list], object]
Delayed = Any  # a node of a Dask graph


def _visible_gpu() -> tuple[str, str]:
    """Names the GPU that this process would use, without starting CUDA. dask-cuda lists each worker's own first."""
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]


def _tasks_per_gpu() -> int:
    """The most tasks that the current scheduler may run on one GPU at once."""
    scheduler = dask.base.get_scheduler()
    client = getattr(scheduler, "__self__", None)
    if not hasattr(client, "nthreads"):
        threads = dask.config.get("num_workers", None) or dask.system.CPU_COUNT
        return 1 if scheduler is dask.local.get_sync else int(threads)
    assert client is not None
    threads_of = client.nthreads()
    tasks: Counter[tuple[str, str]] = Counter()
    for worker, gpu in client.run(_visible_gpu, on_error="ignore").items():
        tasks[gpu] += threads_of.get(worker, 1)
    return max(tasks.values(), default=1)


def for_tasks(hardware: Hardware) -> Hardware:
    """A task is one of many on its machine. It takes one thread unless told otherwise, and its share of the GPU."""
    sharers = _tasks_per_gpu() if hardware.backend in ("auto", "cuda") else 1
    return replace(hardware, threads=hardware.threads or 1, gpu_sharers=sharers)


@dataclass(frozen=True)
class TaskResult:
    """What one or more tasks send back."""

    result: Any
    backends: frozenset[str] = frozenset()
    gpu_failure: str | None = None


def on_worker(hardware: Hardware, step: Callable[[Backend], object], gpu_pays: bool) -> TaskResult:
    """Run the step on this worker's own back end. If its GPU fails, it is for the client to warn."""
    failures: list[str] = []
    with Runner(hardware, failures.append) as runner:
        result = runner.run(step, gpu_pays=gpu_pays)
    return TaskResult(result, frozenset([runner.used]), min(failures, default=None))


def on_partition(df: AnyTable, hardware: Hardware, work: Callable[[Partition], object]) -> TaskResult:
    """Work on one partition, on this worker. A GPU pays if the partition is on it."""
    return on_worker(hardware, lambda backend: work(Partition(Table(df), backend)), gpu_pays=is_cudf(df))


def _merge(combine: Combine, *outcomes: TaskResult) -> TaskResult:
    results = [outcome.result for outcome in outcomes if outcome.result is not None]
    return TaskResult(
        result=combine(results) if results else None,
        backends=frozenset().union(*(outcome.backends for outcome in outcomes)),
        gpu_failure=min((outcome.gpu_failure for outcome in outcomes if outcome.gpu_failure), default=None),
    )


class Workers:
    """The client's side of one fit's tasks.

    Attributes:
        hardware: For the next tasks. Once a GPU has failed, it names the CPU.
        backends: Those that have run a task.
    """

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = for_tasks(hardware)
        self.backends: set[str] = set()

    @staticmethod
    def shared(value: object) -> Delayed:
        """A value as one node of the graph, rather than a copy in each task."""
        return dask.delayed(value, traverse=False)

    def merged(self, tasks: Sequence[Delayed], combine: Combine) -> Any:
        """Compute tasks that return an Outcome, and merge their results in a tree. A result of None is skipped."""
        merge = dask.delayed(partial(_merge, combine))
        while len(tasks) > 1:
            tasks = [merge(*tasks[first : first + FAN_IN]) for first in range(0, len(tasks), FAN_IN)]
        outcome = tasks[0].compute()
        self.backends |= outcome.backends
        if outcome.gpu_failure:
            self.hardware = replace(self.hardware, backend="cpu")
            warn_of_fallback(outcome.gpu_failure)
        return outcome.result
