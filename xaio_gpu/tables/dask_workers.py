"""Tasks on Dask's workers: their share of a GPU, the merging of their results, and which back ends they ran on."""

import os
import socket
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any

import cloudpickle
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

FAN_IN = 8  # how many tasks' results one task merges

MergeResults = Callable[[list], object]
Delayed = Any  # a node of a Dask graph


def _visible_gpu() -> tuple[str, str]:
    """Return the host and the GPU that this process would use, without starting CUDA.

    dask-cuda lists each worker's own GPU first in CUDA_VISIBLE_DEVICES.
    """
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]


def _tasks_per_gpu() -> int:
    """Return the most tasks that the current scheduler may run on one GPU at once."""
    scheduler = dask.base.get_scheduler()
    client = getattr(scheduler, "__self__", None)
    if not hasattr(client, "nthreads"):
        threads = dask.config.get("num_workers", None) or dask.system.CPU_COUNT
        return 1 if scheduler is dask.local.get_sync else int(threads)
    assert client is not None
    threads_by_worker = client.nthreads()
    tasks: Counter[tuple[str, str]] = Counter()
    for worker, gpu in client.run(_visible_gpu, on_error="ignore").items():
        tasks[gpu] += threads_by_worker.get(worker, 1)
    return max(tasks.values(), default=1)


def task_hardware(hardware: Hardware) -> Hardware:
    """Return the hardware for one of a machine's many tasks: one thread by default, and its share of the GPU."""
    tasks_per_gpu = _tasks_per_gpu() if hardware.backend in ("auto", "cuda") else 1
    return replace(hardware, threads=hardware.threads or 1, tasks_per_gpu=tasks_per_gpu)


@dataclass(frozen=True)
class TaskResult:
    """What one task, or several merged ones, send back to the client."""

    result: Any
    backends: frozenset[str] = frozenset()  # the names of the back ends that did the work
    gpu_failure: str | None = None  # the cause, if a GPU failed and the CPU took over


def on_worker(hardware: Hardware, step: Callable[[Backend], object], gpu_pays: bool) -> TaskResult:
    """Run a step on this worker's own back end. A GPU's failure is sent back, so that the client can warn of it."""
    failures: list[str] = []
    with Runner(hardware, failures.append) as runner:
        result = runner.run(step, gpu_pays=gpu_pays)
    return TaskResult(result, frozenset([runner.backend_used]), min(failures, default=None))


def on_partition(df: AnyTable, hardware: Hardware, work: Callable[[Partition], object]) -> TaskResult:
    """Run some work on one partition, on this worker. A partition of cuDF makes the GPU worth using."""
    return on_worker(hardware, lambda backend: work(Partition(Table(df), backend)), gpu_pays=is_cudf(df))


def _merge_task_results(merge_results: MergeResults, *task_results: TaskResult) -> TaskResult:
    results = [task_result.result for task_result in task_results if task_result.result is not None]
    gpu_failures = [task_result.gpu_failure for task_result in task_results if task_result.gpu_failure]
    return TaskResult(
        result=merge_results(results) if results else None,
        backends=frozenset().union(*(task_result.backends for task_result in task_results)),
        gpu_failure=min(gpu_failures, default=None),
    )


class _SharedValue:
    """A value that many tasks use. It passes from worker to worker as the bytes that it first arrived in.

    A worker hands it on while its own tasks may be filling the value's caches. To pickle it then can fail, and Dask
    would wait for it for ever.
    """

    def __init__(self, value: object, pickled: bytes | None = None) -> None:
        self.value = value
        self._pickled = pickled

    def __reduce__(self) -> tuple[Callable[[bytes], "_SharedValue"], tuple[bytes]]:
        return _unpickle_shared, (self._pickled or cloudpickle.dumps(self.value),)


def _unpickle_shared(pickled: bytes) -> _SharedValue:
    return _SharedValue(cloudpickle.loads(pickled), pickled)


def takes_graph_nodes(task: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a task so that, for each result of `Workers.graph_node` among its arguments, it gets the value."""

    @wraps(task)
    def with_values(*arguments: object) -> Any:
        return task(*(argument.value if isinstance(argument, _SharedValue) else argument for argument in arguments))

    return with_values


class Workers:
    """The client's side of one fit's tasks.

    Attributes:
        hardware: The hardware for the next tasks. Once a GPU has failed, it names the CPU.
        backends: The names of the back ends that have run a task.
    """

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = task_hardware(hardware)
        self.backends: set[str] = set()

    @staticmethod
    def graph_node(value: object) -> Delayed:
        """Return a value as one node of the graph, so that no task carries a copy. See `takes_graph_nodes`."""
        return dask.delayed(_SharedValue(value), traverse=False)

    def merged(self, tasks: Sequence[Delayed], merge_results: MergeResults) -> Any:
        """Compute tasks that each return a `TaskResult`, and merge their results in a tree, skipping any None."""
        merge = dask.delayed(partial(_merge_task_results, merge_results))
        while len(tasks) > 1:
            tasks = [merge(*tasks[first : first + FAN_IN]) for first in range(0, len(tasks), FAN_IN)]
        task_result = tasks[0].compute()
        self.backends |= task_result.backends
        if task_result.gpu_failure:
            self.hardware = replace(self.hardware, backend="cpu")
            warn_of_fallback(task_result.gpu_failure)
        return task_result.result
