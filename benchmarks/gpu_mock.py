"""What the main jobs ask of a GPU and of its host, on the mock runtime: real_cupy/run python -m benchmarks.gpu_mock

The counts are exact. The host's time is this machine's CPU time, less what the mock takes to stand in for the device.
"""

import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import FrameType

from xaio_gpu.backends import cuda

from . import kernels
from .gpu_cases import Case, fit, fit_with_values, four_reasons, upload
from .measure import duration, heading, line, machine

ROWS = (250_000, 4_000_000)
SAMPLING_SECONDS = 0.001


def host_seconds(job: Callable[[], object]) -> float:
    """Return the job's CPU time outside the mock, whose calls are found by sampling the stack."""
    seconds = 0.0
    latest = time.thread_time()

    def sample(_signal: int, frame: FrameType) -> None:
        nonlocal seconds, latest
        if not any("real_cupy" in caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)):
            seconds += time.thread_time() - latest
        latest = time.thread_time()

    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, SAMPLING_SECONDS, SAMPLING_SECONDS)
    try:
        job()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds


def demands(job: Callable[[], object]) -> tuple[Counter, float]:
    """Return the mock's counts for a warm run of the job, and the host's own CPU seconds."""
    counts = sys.modules["real_cupy"].counts
    job()
    before = counts.copy()
    seconds = host_seconds(job)
    return counts - before, seconds


def main() -> int:
    device = cuda.open_device()
    if "real_cupy" not in sys.modules:
        raise SystemExit("Run this under the mock runtime. On a GPU, run benchmarks.gpu instead.")
    print(machine())
    heading("Columns on the device", "Launches", "Copies to the host", "Their bytes", "The host's time")
    for raw in (False, True):
        explainer = fit(Case(ROWS[0], 8, raw).columns(seed=1), "direct", "cpu")
        jobs = {"a fit and `to_cupy`": fit_with_values, "four reasons for new rows": partial(four_reasons, explainer)}
        for title, job in jobs.items():
            for case in (Case(rows, 8, raw) for rows in ROWS):
                counts, seconds = demands(partial(job, upload(case.columns(), device), "cuda"))
                cells = (f"{counts[name]:,}" for name in ("launches", "d2h", "d2h_bytes"))
                line(f"{title}, {case}", *cells, duration([seconds]))

    start = time.perf_counter()
    kernels.compile_kernels("sm_90")
    heading("Modules that those jobs load", "NVRTC's time for ours, for sm_90")
    line(sys.modules["real_cupy"].counts["modules"], duration([time.perf_counter() - start]))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
