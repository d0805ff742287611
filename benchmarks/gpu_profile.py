"""Where a fit's time goes on the GPU, by kernel and by stage: python -m benchmarks.gpu_profile

Launches are made to wait for their kernels, so the parts add up, to a little more than an ordinary fit takes.
"""

import cProfile
import os
import pstats
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

from xaio_gpu import fitting
from xaio_gpu.backends import cpu, cuda, tiled
from xaio_gpu.backends.arrays import to_host
from xaio_gpu.engine import patterns, selection, solution, summary, sums
from xaio_gpu.prepare import features, targets

from . import gpu_cases
from .gpu_cases import ENGINES, Case, Findings, fit, upload
from .measure import duration, heading, line

CASES = [Case(10**7, 12), Case(10**5, 20), Case(10**8, 8), Case(10**7, 8, raw=True), Case(10**6, 16)]
STAGES = {
    "the whole fit": fitting.fit,
    "read the target": targets.read_targets,
    "code the columns": features.encode,
    "histograms": selection.histograms,
    "find patterns": patterns.find_patterns,
    "add up the target": sums.FixedPoint.add_up,
    "set the game and fit the prior (host)": solution.set_game,
    "sum the coalitions": tiled.TiledBackend.sum_coalitions,
    "Shapley values from the sums (host)": cpu.CpuBackend.shapley,
    "global sums (host)": summary.summarise,
    "within those: sorts": cuda.CudaBackend.sort,
    "within those: uploads": cuda.CudaBackend.put,
    "within those: downloads": to_host,
    "within those: giving memory back": cuda.CudaBackend.__exit__,
}
BUSIEST = 10


def profile(columns: dict, engine: str, device: cuda.Device) -> tuple[dict[str, list[float]], dict]:
    """Each kernel's launch times, and cProfile's figures by function."""
    times_of = defaultdict(list)
    launch = device.launch

    def timed_launch(kernel: str, *arguments) -> None:
        start = time.perf_counter()
        launch(kernel, *arguments)
        times_of[kernel].append(time.perf_counter() - start)

    fit(columns, engine, "cuda")  # compiles
    with mock.patch.object(device, "launch", timed_launch), cProfile.Profile() as profiler:
        fit(columns, engine, "cuda")
    return times_of, pstats.Stats(profiler).stats


def report(times_of: dict[str, list[float]], functions: dict) -> None:
    heading("Stage", "Calls", "Time")
    for title, function in STAGES.items():
        code = function.__code__
        _, calls, _, cumulative, _ = functions.get((code.co_filename, code.co_firstlineno, code.co_name), [0] * 5)
        line(title, calls, duration([cumulative]))

    heading("Kernel", "Launches", "Time")
    for kernel, times in sorted(times_of.items(), key=lambda item: -sum(item[1])):
        line(f"`{kernel}`", len(times), duration([sum(times)]))

    heading("Function, with the CuPy operators in it", "Calls", "Own time")
    busiest = sorted(functions.items(), key=lambda item: -item[1][2])[:BUSIEST]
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
                report(*profile(columns, engine, device))
    return findings.exit_status


if __name__ == "__main__":
    raise SystemExit(main())
