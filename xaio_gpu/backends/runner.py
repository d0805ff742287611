"""The choice of a back end for each step of a call, and the fallback to the CPU when the GPU fails.

A *step* is a function of a back end that returns its results in main memory: one pass over a partition, or the sum over
coalitions. docs/gpu.md says which steps run on the GPU.

What a step caches with the back end, such as a partition's coded columns, is only a shortcut. So the CPU can start from
the table at any step, and a step that fails on the GPU is simply run again. A fit frees that cache before the solve.
`kept.py` says what may stay on a device after that.

In a process that has yet to load Numba, new rows are left to NumPy until that has cost about as much time as loading
Numba would.
"""

import inspect
import sys
import traceback
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import ClassVar, Self

from ..common.errors import BackendError, Option
from ..common.forking import IMPORT_LOCK
from . import cuda
from .arrays import StepResult
from .interface import Backend
from .numpy_backend import NumpyBackend

DEFAULT_MEMORY_BUDGET = 2**29
NUMBA_LOAD_COST = 2e8  # how many elements NumPy processes in about the time that it takes to load Numba
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Hardware:
    """The user's options for the machine. It holds no resource, so it can be sent to a Dask worker."""

    backend: str = "auto"
    threads: int | None = None
    memory_budget: int | None = None  # in bytes
    tasks_per_gpu: int = 1  # how many tasks may use one GPU at once

    @property
    def host_budget(self) -> int:
        """The working memory for a job in main memory, in bytes."""
        return self.memory_budget or DEFAULT_MEMORY_BUDGET


def _open_host(hardware: Hardware) -> Backend:
    """Return a new back end for work in main memory: `numpy` if the user chose that, and otherwise `cpu`."""
    if hardware.backend == "numpy":
        return NumpyBackend(hardware.host_budget)
    try:
        with IMPORT_LOCK:
            from .cpu_backend import CpuBackend
    except ImportError as error:
        raise BackendError(
            f"The cpu back end cannot run: Numba cannot be imported ({error}). Reinstall it, or pass ",
            Option("backend", "numpy"),
            ".",
        ) from error
    return CpuBackend(hardware.host_budget, hardware.threads)


def _is_in_package(filename: str) -> bool:
    return Path(filename).is_relative_to(_PACKAGE)


def is_input_error(error: Exception) -> bool:
    """Return whether this package raised the error about the data, so that the CPU would only repeat it."""
    *_, (raised_in, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, ValueError) and _is_in_package(raised_in.f_code.co_filename)


def warn_of_fallback(cause: str) -> None:
    """Warn that the CPU has taken over from the GPU. The warning points at the caller's line, outside the package."""
    level = 1
    frame = inspect.currentframe()
    while frame and _is_in_package(frame.f_code.co_filename):
        frame = frame.f_back
        level += 1
    warnings.warn(f"Continuing on the CPU, with the same results. {cause}", RuntimeWarning, stacklevel=level)


class Runner:
    """The back ends of one call, which it opens as its steps need them. Use it in a `with` block.

    Args:
        on_fallback: Called with the cause and the remedy when `auto` gives up on a GPU that has failed.

    Attributes:
        backend_used: The name of the back end that ran the latest step.
    """

    _cost_without_numba: ClassVar[float] = 0  # the estimated elements of all steps so far in this process

    def __init__(self, hardware: Hardware, on_fallback: Callable[[str], None] = warn_of_fallback) -> None:
        self._host: Backend | None = None
        self._host_name = "numpy" if hardware.backend == "numpy" else "cpu"
        self.backend_used = self._host_name
        self.hardware = hardware
        self._on_fallback = on_fallback
        self._may_try_gpu = hardware.backend == "auto"
        self._gpu: cuda.CudaBackend | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, _error: object, trace: TracebackType | None) -> None:
        if self._host:
            self._host.__exit__(None, None, None)
        self._close_gpu(trace)

    @property
    def host(self) -> Backend:
        """The back end for work in main memory, which is opened on first use."""
        self._host = self._host or _open_host(self.hardware)
        return self._host

    def host_for(self, numpy_cost: float) -> Backend:
        """Return the back end for a job in main memory, given about how many elements NumPy would process for it.

        This is `host` once Numba is loaded, or once all such jobs of the process add up to `NUMBA_LOAD_COST`. Until
        then it is a new NumPy back end.
        """
        Runner._cost_without_numba += numpy_cost
        if "numba" in sys.modules or Runner._cost_without_numba > NUMBA_LOAD_COST:
            return self.host
        return NumpyBackend(self.hardware.host_budget)

    def _close_gpu(self, trace: TracebackType | None) -> None:
        gpu = self._gpu
        self._gpu = None
        if gpu:
            gpu.__exit__(None, None, trace)

    def tries_gpu(self, *, gpu_pays: bool) -> bool:
        """Return whether a step would go to the GPU. Under `auto` it does if `gpu_pays`, until the GPU has failed."""
        return self.hardware.backend == "cuda" or (gpu_pays and self._may_try_gpu)

    def run(
        self, step: Callable[[Backend], StepResult], *, gpu_pays: bool, numpy_cost: float | None = None
    ) -> StepResult:
        """Run a step on the GPU or the host, and return its result.

        Args:
            gpu_pays: Whether the step should be faster on the GPU.
            numpy_cost: About how many elements NumPy would process. If this is given, `host_for` picks the host's back
                end, which may not outlive the step, so the step cannot rely on its cache.
        """
        if self.tries_gpu(gpu_pays=gpu_pays):
            try:
                return self._run_on_gpu(step)
            except Exception as error:  # CuPy's, cuDF's and the compiler's errors have no common base class.
                if is_input_error(error):
                    # The traceback is dropped, since its frames would keep the step's device arrays alive.
                    raise error.with_traceback(None) from None
                self._close_gpu(error.__traceback__)
                self._give_up_gpu(error)
        self.backend_used = self._host_name
        return step(self.host if numpy_cost is None else self.host_for(numpy_cost))

    def _run_on_gpu(self, step: Callable[[Backend], StepResult]) -> StepResult:
        if self._gpu is None:
            hardware = self.hardware
            self._gpu = cuda.CudaBackend(cuda.open_device(), hardware.memory_budget, hardware.tasks_per_gpu).__enter__()
        result = step(self._gpu)
        self.backend_used = self._gpu.name
        return result

    def free_gpu_bytes(self) -> int | None:
        """Open the GPU, and return how much of its memory is free, or None if it is not to be used or has failed."""
        return self.run(
            lambda backend: backend.device.free_bytes() if isinstance(backend, cuda.CudaBackend) else None,
            gpu_pays=True,
        )

    def release(self, key: Hashable) -> None:
        """Drop what steps have cached with the back ends under this key."""
        for backend in (self._host, self._gpu):
            if backend:
                backend.cache.pop(key, None)

    def _give_up_gpu(self, error: Exception) -> None:
        """Raise `BackendError` under `cuda`. Under `auto`, stop trying the GPU, and warn unless there is none."""
        if self.hardware.backend == "cuda":
            raise BackendError(
                f"The cuda back end cannot run. {cuda.diagnose(error)} Or pass ",
                Option("backend", "cpu"),
                ", for the same results.",
            ) from error
        self._may_try_gpu = False
        if not isinstance(error, cuda.NoGpuError):
            self._on_fallback(cuda.diagnose(error))
