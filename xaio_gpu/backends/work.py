"""The estimate by which `auto` chooses between the CPU and the GPU, and the size of a solve.

The constants come from the timings on an H100 in docs/gpu.md, which says how.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from .cube import cell_count
from .cuda import start_up
from .runner import Hardware

START_SECONDS = 0.7  # to import CuPy, start CUDA, and load the kernels from CuPy's cache
COMPILE_SECONDS = 3.5  # if they are not in that cache
UPLOAD_SECONDS = 0.33e-9  # for a byte
FETCH_SECONDS = 0.39e-9  # for a byte
UNSHARED_SECONDS = 0.01  # Threads shorten no job to less than this.


def _threads(hardware: Hardware) -> int:
    """Return how many threads would do the work that one GPU could."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, (hardware.threads or cores) * hardware.tasks_per_gpu)


def _repays_start(saved_seconds: float) -> bool:
    """Return whether a saving exceeds the start-up that is still to pay. It does not import CuPy to find out."""
    if start_up.has_started():
        return saved_seconds > 0
    if saved_seconds <= START_SECONDS or not start_up.may_have_gpu():
        return False
    return saved_seconds > START_SECONDS + COMPILE_SECONDS or start_up.are_kernels_cached()


class JobCosts(NamedTuple):
    """The seconds that one kind of job takes. Its size is in bytes of numeric columns or, for a solve, in worths."""

    cpu: float  # for each unit of size, on one thread
    kernels: float  # for each unit of size
    upload: float  # for each unit of size
    launches: float  # for any size

    def _cpu_seconds(self, hardware: Hardware, size: float) -> float:
        return max(size * self.cpu / _threads(hardware), min(size * self.cpu, UNSHARED_SECONDS))

    def pays(self, hardware: Hardware, size: float, uploads: int = 1) -> bool:
        """Return whether `auto` should send a job to the GPU, if its data is in main memory and is copied so often."""
        gpu_seconds = self.launches + size * (self.kernels + uploads * self.upload)
        return hardware.backend == "auto" and _repays_start(self._cpu_seconds(hardware, size) - gpu_seconds)

    def pays_on_device(self, hardware: Hardware, size: float) -> bool:
        """Return whether a job should stay on the GPU that holds its data.

        The start-up is not counted, since a program that keeps its rows there will have to pay it in any case.
        """
        return self._cpu_seconds(hardware, size) + size * FETCH_SECONDS > self.launches + size * self.kernels


FIT = JobCosts(cpu=13e-9, kernels=0.34e-9, upload=UPLOAD_SECONDS, launches=0.05)  # all of a fit's passes
NEW_ROWS = JobCosts(cpu=24e-9, kernels=0.35e-9, upload=UPLOAD_SECONDS, launches=0.0024)
SOLVE = JobCosts(cpu=1.2e-9, kernels=7.6e-12, upload=0, launches=0.05)  # LIDE's
TREE_SHAP = JobCosts(cpu=0.25e-9, kernels=10e-12, upload=0, launches=0.01)  # `kernels` is an estimate


def max_worths(levels: Sequence[int], patterns: int, targets: int) -> int:
    """Return an upper bound on the number of worths that LIDE computes for features with these numbers of levels."""
    return targets * min(cell_count(levels), patterns * 2 ** len(levels))
