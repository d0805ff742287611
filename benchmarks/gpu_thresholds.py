"""The timings behind `auto`'s estimates of start-up: python -m benchmarks.gpu_thresholds"""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

from xaio_gpu import Explainer
from xaio_gpu.backends import cuda

from . import gpu_cases
from .gpu_cases import Case, fit, upload
from .measure import duration, heading, line, timings

FIRST_FIT = Case(80_000, 16)  # about 5·10⁹ worths
HISTORY = Case(10**6, 8)
NEW_ROWS = (10**3, 10**4, 10**5, 10**6)
PROCESSES = 3


def time_fit(case: Case, backend: str, threads: int | None) -> float:
    columns = case.columns()
    explainer = Explainer("LIDE", number_of_features=case.width, backend=backend, threads=threads)
    start = time.perf_counter()
    explainer.fit(columns, target_cols="y")
    return time.perf_counter() - start


def in_new_process(case: Case, backend: str, threads: int | None = None) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(time_fit, case, backend, threads).result()


def time_first_fits(case: Case) -> None:
    uncached, cached = [], []
    for _ in range(PROCESSES):
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, CUPY_CACHE_DIR=cache, CUDA_CACHE_PATH=cache),
        ):
            uncached.append(in_new_process(case, "cuda"))
            cached.append(in_new_process(case, "cuda"))
    heading(f"A process's first fit, {case}", "Time")
    line("`cuda`, with nothing compiled yet", duration(uncached))
    line("`cuda`, with CuPy's cache on disk", duration(cached))
    in_new_process(case, "cpu")  # fills Numba's cache
    for threads in (None, 2):
        times = [in_new_process(case, "cpu", threads) for _ in range(PROCESSES)]
        line(f"`cpu`, {threads or 'all'} threads, with Numba's cache on disk", duration(times))


def time_new_rows(history: Case, sizes: tuple[int, ...], device: cuda.Device) -> None:
    columns = history.columns()
    explainers = [fit(columns, "LIDE", backend) for backend in ("cuda", "cpu")]
    heading(f"Known rows on the device, after {history}", "`cuda`", "`cpu`")
    for size in sizes:
        rows = upload({name: column[:size] for name, column in columns.items()}, device)
        line(f"{size:,}", *map(duration, timings(*(partial(one.explain, rows) for one in explainers))))


def main() -> int:
    device, small = gpu_cases.start(__doc__)
    time_new_rows(HISTORY.small() if small else HISTORY, (100,) if small else NEW_ROWS, device)
    time_first_fits(FIRST_FIT.small() if small else FIRST_FIT)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
