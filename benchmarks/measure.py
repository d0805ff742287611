"""Timing, memory and the description of the machine."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numba
import pandas as pd

from xaio_gpu import Explainer, __version__
from xaio_gpu.results.global_tables import GLOBAL_TABLES


def fit_with_tables(df, features, targets, width=None, engine="LIDE", **options) -> Explainer:
    """Fit every row and build the six global tables, which is what the benchmarks time."""
    explainer = Explainer(engine, number_of_features=width or len(features), **options).fit(df, features, targets)
    for name in GLOBAL_TABLES:
        getattr(explainer, name)
    return explainer


def group_by(df: pd.DataFrame, features: list[str], target: str) -> pd.Series:
    """Return each row's cohort mean by pandas. This cost of a single coalition is the benchmarks' yardstick."""
    return df.groupby(features, observed=True)[target].transform("mean")


def timings(*jobs: Callable[[], object], seconds: float = 4.0) -> list[list[float]]:
    """Return each job's times after one warm-up. The jobs alternate for 3 to 25 rounds, as many as fit in `seconds`."""
    times: list[list[float]] = [[] for _ in jobs]
    while len(times[0]) < 4 or (len(times[0]) < 26 and sum(sum(runs[1:]) for runs in times) < seconds):
        for job, runs in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            runs.append(time.perf_counter() - start)
    return [runs[1:] for runs in times]


def duration(times: list[float]) -> str:
    """Return the median time as text, followed by the fastest and the slowest."""
    scale, unit = (1, "s") if statistics.median(times) >= 1 else (1000, "ms")
    middle, low, high = (f"{float(f'{f(times) * scale:.3g}'):g}" for f in (statistics.median, min, max))
    return f"{middle} {unit}" + f" ({low}–{high})" * (len(times) > 1)


def ratio(one: list[float], other: list[float]) -> float:
    """Return the ratio of two jobs' median times."""
    return statistics.median(one) / statistics.median(other)


def _status(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_so_far() -> str:
    """Return the most resident memory that this process has had. Linux only."""
    return f"{_status('VmHWM') / 1e6:,.0f} MB" if platform.system() == "Linux" else "not measured"


def peak_memory(job: Callable[[], object]) -> str:
    """Return how far the process's resident memory rises during the job. Linux only."""
    if platform.system() != "Linux":
        return "not measured"

    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that the job could reuse would hide its needs.
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    job()
    return f"{(_status('VmHWM') - before) / 1e6:,.0f} MB"


def machine() -> str:
    """Return a description of the processor and the packages' versions."""
    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = re.search(r"model name\s*: (.*)", info)
    packages = ", ".join(f"{package} {version(package)}" for package in ("numpy", "pandas", "numba"))
    return (
        f"{name[1] if name else platform.processor()}{', AVX-512' * ('avx512f' in info)}, "
        f"{numba.config.NUMBA_NUM_THREADS} threads; "
        f"xaio-gpu {__version__}, Python {platform.python_version()}, {packages}"
    )


def line(*cells: object) -> None:
    """Print one line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    line(*cells)
    print("|---" * len(cells) + "|")
