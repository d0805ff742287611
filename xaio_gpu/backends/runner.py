"""Which back end does each step of a call, and what happens when the GPU fails.

A step is a function of a back end that returns its results in main memory. So nothing is tied to a device, and a step
that fails on the GPU can simply be run again on the CPU, which gives the same bits.
"""

import inspect
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from . import cuda
from .arrays import Advance
from .base import Backend, Result
from .game import Game
from .plain import NumpyBackend

DEFAULT_MEMORY_BUDGET = 2**29

# From where `auto` expects the GPU to pay for starting CUDA, compiling and copying. docs/gpu.md gives the reasons.
GPU_FROM_WORTHS = 5e9  # of a solve
GPU_FROM_NEW_ROWS = 10_000  # that are on the device already
GPU_FROM_NEAREST_STEPS = 1e11  # for new rows that the history lacks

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.host.__exit__(None, None, None)

    def run(self, step: Callable[[Backend], Result], *, gpu_pays: bool) -> Result:
        """The step's result. `auto` tries the GPU if that should pay, until it has failed once."""
        if self._hardware.backend == "cuda" or (gpu_pays and self._may_try_gpu):
            try:
                return self._run_on_gpu(step)
            except Exception as error:  # CuPy's, cuDF's and the compiler's errors have no common base class.
                if _refuses_input(error):
                    raise
                self._give_up_gpu(error)
        self.used = self.host.name
        return step(self.host)

    def _run_on_gpu(self, step: Callable[[Backend], Result]) -> Result:
        hardware = self._hardware
        with cuda.CudaBackend(cuda.open_device(), hardware.memory_budget, hardware.gpu_sharers) as backend:
            result = step(backend)
        self.used = backend.name
        return result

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
