"""What the main jobs ask of a GPU and of its host, on the mock runtime: real_cupy/run python -m benchmarks.gpu_mock

The counts are exact. The host's time is this machine's CPU time, less what the mock takes to stand in for the device.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from unittest import mock

from xaio_gpu.backends import cuda

from . import kernels
from .gpu_cases import Case, fit, fit_with_values, four_reasons, upload
from .measure import duration, heading, line, machine

ROWS = (250_000, 1_000_000, 4_000_000)


def demands(job: Callable[[], object], device: cuda.Device) -> tuple[Counter, float]:
    """Return the mock's counts for a warm run of the job, and the host's own CPU seconds."""
    counts = sys.modules["real_cupy"].counts
    device_seconds = []

    def timed(function: Callable, *arguments: object) -> object:
        start = time.process_time()
        result = function(*arguments)
        device_seconds.append(time.process_time() - start)
        return result

    job()
    libraries = device.xp.cuda
    stand_ins = {device: ["launch"], libraries.thrust: ["sort", "argsort"], libraries.cub: ["cub_reduction"]}
    with ExitStack() as patches:
        for owner, names in stand_ins.items():
            for name in names:
                patches.enter_context(mock.patch.object(owner, name, partial(timed, getattr(owner, name))))
        before = counts.copy()
        start = time.process_time()
        job()
        return counts - before, time.process_time() - start - sum(device_seconds)


def main() -> int:
    if "real_cupy" not in sys.modules:
        raise SystemExit("Run this under the mock runtime. On a GPU, run benchmarks.gpu instead.")
    device = cuda.open_device()
    print(machine())
    heading("Columns on the device", "Launches", "Copies to the host", "Their bytes", "The host's time")
    for raw in (False, True):
        explainer = fit(Case(ROWS[0], 8, raw).columns(seed=1), "direct", "cpu")
        jobs = {"a fit and `to_cupy`": fit_with_values, "four reasons for new rows": partial(four_reasons, explainer)}
        for title, job in jobs.items():
            for case in (Case(rows, 8, raw) for rows in ROWS):
                counts, seconds = demands(partial(job, upload(case.columns(), device), "cuda"), device)
                cells = (f"{counts[name]:,}" for name in ("launches", "d2h", "d2h_bytes"))
                line(f"{title}, {case}", *cells, duration([seconds]))

    start = time.perf_counter()
    kernels.compile_kernels("sm_90")
    heading("Modules that those jobs load", "NVRTC's time for ours, for sm_90")
    line(sys.modules["real_cupy"].counts["modules"], duration([time.perf_counter() - start]))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
