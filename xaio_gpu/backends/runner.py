"""Which back end does each step of a call, and what happens when the GPU fails.

A step is a function of a back end that returns its results in main memory. What it leaves with the back end is only a
shortcut. So nothing is tied to a device, and a step that fails on the GPU can simply be run again on the CPU.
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
from ..common.forking import IMPORTING
from . import cuda
from .arrays import Result
from .interface import Backend
from .numpy_backend import NumpyBackend

DEFAULT_MEMORY_BUDGET = 2**29
STEPS_TO_LOAD_NUMBA = 2e8  # that NumPy takes in about the same time
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Hardware:
    """What the user asked of the machine. It holds no resource, so it can travel to a Dask worker."""

    backend: str = "auto"
    threads: int | None = None
    memory_budget: int | None = None
    gpu_sharers: int = 1  # how many tasks may use one GPU at once


def _open_host(hardware: Hardware) -> Backend:
    memory_budget = hardware.memory_budget or DEFAULT_MEMORY_BUDGET
    if hardware.backend == "numpy":
        return NumpyBackend(memory_budget)
    try:
        with IMPORTING:
            from .cpu_backend import CpuBackend
    except ImportError as error:
        raise BackendError(
            f"The cpu back end cannot run: Numba cannot be imported ({error}). Reinstall it, or pass ",
            Option("backend", "numpy"),
            ".",
        ) from error
    return CpuBackend(memory_budget, hardware.threads)


def _is_ours(filename: str) -> bool:
    return Path(filename).is_relative_to(_PACKAGE)


def _refuses_input(error: Exception) -> bool:
    """Whether this is the package's own complaint about the data, which the CPU would only repeat."""
    *_, (raised_in, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, ValueError) and _is_ours(raised_in.f_code.co_filename)


def warn_of_fallback(cause: str) -> None:
    """Tell the user, at their own line, that the CPU has taken over."""
    level = 1
    frame = inspect.currentframe()
    while frame and _is_ours(frame.f_code.co_filename):
        frame = frame.f_back
        level += 1
    warnings.warn(f"Going on on the CPU, with the same results. {cause}", RuntimeWarning, stacklevel=level)


class Runner:
    """One call's use of the machine. Use it in a `with` block.

    Attributes:
        used: The name of the back end that finished the latest step.
    """

    _steps_without_numba: ClassVar[float] = 0  # in this process

    def __init__(self, hardware: Hardware, on_fallback: Callable[[str], None] = warn_of_fallback) -> None:
        self._host: Backend | None = None
        self._host_name = "numpy" if hardware.backend == "numpy" else "cpu"
        self.used = self._host_name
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
        """The back end for work in main memory."""
        self._host = self._host or _open_host(self.hardware)
        return self._host

    def host_for(self, steps: float) -> Backend:
        """The same, unless Numba has yet to be loaded and all that it would have done so far is not worth that."""
        Runner._steps_without_numba += steps
        if "numba" in sys.modules or Runner._steps_without_numba > STEPS_TO_LOAD_NUMBA:
            return self.host
        return NumpyBackend(self.hardware.memory_budget or DEFAULT_MEMORY_BUDGET)

    def _close_gpu(self, trace: TracebackType | None) -> None:
        gpu = self._gpu
        self._gpu = None
        if gpu:
            gpu.__exit__(None, None, trace)

    def tries_gpu(self, *, gpu_pays: bool) -> bool:
        """Whether a step would go to the GPU. `auto` sends it there if that should pay, until one has failed."""
        return self.hardware.backend == "cuda" or (gpu_pays and self._may_try_gpu)

    def run(self, step: Callable[[Backend], Result], *, gpu_pays: bool, steps: float | None = None) -> Result:
        """The step's result. With an estimate of its `steps`, it may leave nothing with the back end."""
        if self.tries_gpu(gpu_pays=gpu_pays):
            try:
                return self._run_on_gpu(step)
            except Exception as error:  # CuPy's, cuDF's and the compiler's errors have no common base class.
                if _refuses_input(error):  # The step's frames would keep its closures, and their device arrays.
                    raise error.with_traceback(None) from None
                self._close_gpu(error.__traceback__)
                self._give_up_gpu(error)
        self.used = self._host_name
        return step(self.host if steps is None else self.host_for(steps))

    def _run_on_gpu(self, step: Callable[[Backend], Result]) -> Result:
        if self._gpu is None:
            hardware = self.hardware
            self._gpu = cuda.CudaBackend(cuda.open_device(), hardware.memory_budget, hardware.gpu_sharers).__enter__()
        result = step(self._gpu)
        self.used = self._gpu.name
        return result

    def release(self, key: Hashable) -> None:
        """Drop what steps have left with the back ends under this key."""
        for backend in (self._host, self._gpu):
            if backend:
                backend.held.pop(key, None)

    def _give_up_gpu(self, error: Exception) -> None:
        if self.hardware.backend == "cuda":
            raise BackendError(
                f"The cuda back end cannot run. {cuda.diagnose(error)} Or pass ",
                Option("backend", "cpu"),
                ", for the same results.",
            ) from error
        self._may_try_gpu = False
        if not isinstance(error, cuda.NoGpuError):
            self._on_fallback(cuda.diagnose(error))
