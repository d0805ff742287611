"""Which back end does each step of a call, and what happens when the GPU fails.

A step is a function of a back end that returns its results in main memory. What it leaves with the back end is only a
shortcut. So nothing is tied to a device, and a step that fails on the GPU can simply be run again on the CPU.
"""

import inspect
import traceback
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np

from . import cuda
from .arrays import Advance
from .base import Backend, Result
from .game import Game
from .plain import NumpyBackend

DEFAULT_MEMORY_BUDGET = 2**29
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
        from .cpu import CpuBackend
    except ImportError as error:
        raise RuntimeError(
            f"The cpu back end cannot run: Numba cannot be imported ({error}). Reinstall it, or pass backend='numpy'."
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
        host: The back end for work in main memory.
        used: The name of the back end that finished the latest step.
    """

    def __init__(self, hardware: Hardware, on_fallback: Callable[[str], None] = warn_of_fallback) -> None:
        self.host = _open_host(hardware)
        self.used = self.host.name
        self._hardware = hardware
        self._on_fallback = on_fallback
        self._may_try_gpu = hardware.backend == "auto"
        self._gpu: cuda.CudaBackend | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, _error: object, trace: TracebackType | None) -> None:
        self.host.__exit__(None, None, None)
        self._close_gpu(trace)

    def _close_gpu(self, trace: TracebackType | None) -> None:
        gpu = self._gpu
        self._gpu = None
        if gpu:
            gpu.__exit__(None, None, trace)

    def tries_gpu(self, *, gpu_pays: bool) -> bool:
        """Whether a step would go to the GPU. `auto` sends it there if that should pay, until one has failed."""
        return self._hardware.backend == "cuda" or (gpu_pays and self._may_try_gpu)

    def run(self, step: Callable[[Backend], Result], *, gpu_pays: bool) -> Result:
        """The step's result."""
        if self.tries_gpu(gpu_pays=gpu_pays):
            try:
                return self._run_on_gpu(step)
            except Exception as error:  # CuPy's, cuDF's and the compiler's errors have no common base class.
                if _refuses_input(error):  # The step's frames would keep its closures, and their device arrays.
                    raise error.with_traceback(None) from None
                self._close_gpu(error.__traceback__)
                self._give_up_gpu(error)
        self.used = self.host.name
        return step(self.host)

    def _run_on_gpu(self, step: Callable[[Backend], Result]) -> Result:
        if self._gpu is None:
            hardware = self._hardware
            self._gpu = cuda.CudaBackend(cuda.open_device(), hardware.memory_budget, hardware.gpu_sharers).__enter__()
        result = step(self._gpu)
        self.used = self._gpu.name
        return result

    def release(self, key: Hashable) -> None:
        """Drop what steps have left with the back ends under this key."""
        for backend in (self.host, self._gpu):
            if backend:
                backend.held.pop(key, None)

    def _give_up_gpu(self, error: Exception) -> None:
        if self._hardware.backend == "cuda":
            raise RuntimeError(
                f"The cuda back end cannot run. {cuda.diagnose(error)} Or pass backend='cpu', for the same results."
            ) from error
        self._may_try_gpu = False
        if not isinstance(error, cuda.NoGpuError):
            self._on_fallback(cuda.diagnose(error))

    def solve(self, game: Game, advance: Advance, *, gpu_pays: bool) -> np.ndarray:
        """The Shapley values, as float64 [target, pattern, feature]."""
        sums = self.run(lambda backend: backend.sum_coalitions(game, advance), gpu_pays=gpu_pays)
        return self.host.shapley(game, sums)
