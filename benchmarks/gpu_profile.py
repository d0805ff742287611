"""Where a fit's time goes on the GPU, by kernel and by stage: python -m benchmarks.gpu_profile

Launches are made to wait for their kernels, so the parts add up, to a little more than an ordinary fit takes.
"""

import cProfile
import os
import pstats
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from xaio_gpu import explainer
from xaio_gpu import fit as sequence
from xaio_gpu.backends import cuda
from xaio_gpu.counting import patterns
from xaio_gpu.encoding import fixed_point
from xaio_gpu.engine import pattern_fit, table_fit
from xaio_gpu.engine.table_summary import TableSummariser
from xaio_gpu.selection import feature_selection
from xaio_gpu.shapley.solving import UnsolvedTables
from xaio_gpu.tables.memory_source import MemorySource

from . import gpu_cases
from .gpu_cases import ENGINES, Case, Findings, fit, upload
from .measure import duration, heading, line

CASES = [Case(10**7, 12), Case(10**5, 20), Case(10**8, 8), Case(10**7, 8, raw=True), Case(10**6, 16)]
STAGES = {
    "the whole fit": (explainer, "fit_table"),
    "read the target": (sequence, "profile_target"),
    "code and choose the columns": (sequence, "choose_features"),
    "find patterns": (patterns, "patterns_of"),
    "code the rows": (MemorySource, "keep"),
    "count the tables' cells": (table_fit, "count_cells"),
    "solve the tables (host)": (UnsolvedTables, "solve"),
    "look the rows up, for the global sums": (TableSummariser, "sums"),
    "solve the patterns": (cuda.CudaBackend, "solve"),
    "global sums of the patterns": (pattern_fit, "summarise"),
    "within those: weigh the sample (host)": (feature_selection, "prepare_sample"),
    "within those: learn the surrogate (host)": (feature_selection, "learn"),
    "within those: add up the target": (fixed_point.FixedPoint, "add_up"),
    "within those: sorts": (cuda.CudaBackend, "sort"),
    "within those: uploads": (cuda.CudaBackend, "put"),
    "within those: giving memory back": (cuda.CudaBackend, "__exit__"),
}
BUSIEST = 10

Times = dict[str, list[float]]


def timed(function: Callable, times: Times, title: str | None = None) -> Callable:
    """Wrap a function to note each call's time in `times`, under `title` or else under the call's first argument."""

    def timing(*arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        times[title or arguments[0]].append(time.perf_counter() - start)
        return result

    return timing


def time_parts(columns: dict, engine: str, device: cuda.Device) -> tuple[Times, Times]:
    """Return a fit's times by stage and by kernel. In Python 3.12, threads spoil cProfile's cumulative times."""
    by_stage = {title: [] for title in STAGES}
    by_kernel = defaultdict(list)
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(device, "launch", timed(device.launch, by_kernel)))
        for title, (owner, name) in STAGES.items():
            patches.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name), by_stage, title)))
        fit(columns, engine, "cuda")
    return by_stage, by_kernel


def report(columns: dict, engine: str, device: cuda.Device) -> None:
    fit(columns, engine, "cuda")  # compiles
    by_stage, by_kernel = time_parts(columns, engine, device)
    heading("Stage", "Calls", "Time")
    for title, times in by_stage.items():
        if times:  # Each engine has only some of the stages.
            line(title, len(times), duration([sum(times)]))

    heading("Kernel", "Launches", "Time")
    for kernel, times in sorted(by_kernel.items(), key=lambda item: -sum(item[1])):
        line(f"`{kernel}`", len(times), duration([sum(times)]))

    with cProfile.Profile() as profiler:
        fit(columns, engine, "cuda")
    heading("Function, with the CuPy operators in it", "Calls", "Own time")
    busiest = sorted(pstats.Stats(profiler).stats.items(), key=lambda item: -item[1][2])[:BUSIEST]
    for (file, _, name), (_, calls, own, _, _) in busiest:
        line(f"`{name}` in {Path(file).name}", calls, duration([own]))


def main() -> int:
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
    device, small = gpu_cases.start(__doc__)
    findings = Findings()
    for case in map(Case.small, CASES) if small else CASES:
        columns = upload(case.columns(), device)
        for engine in ENGINES:
            print(f"\n## {case}, {engine}")
            with findings.noting(case, engine):
                report(columns, engine, device)
    return findings.exit_status


if __name__ == "__main__":
    raise SystemExit(main())
