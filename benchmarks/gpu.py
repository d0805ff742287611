"""The GPU benchmark, printed as the table of docs/gpu.md: python -m benchmarks.gpu"""

import time
from collections.abc import Callable
from functools import partial

from xaio_gpu.backends import cuda

from . import gpu_cases
from .gpu_cases import ENGINES, Case, Findings, assert_same_tables, fit, fit_with_values, four_reasons, upload
from .measure import duration, heading, line

FITS = [
    Case(10**7, 12),
    Case(10**5, 20),
    Case(10**8, 8),
    Case(10**6, 16),
    Case(10**7, 8, raw=True),
    Case(10**5, 14),
    Case(10**4, 20),
]
WITH_VALUES = [Case(10**8, 8), Case(10**7, 50)]
# A fitted table, and how many new rows it explains. The first has few patterns, and the second one for each row.
NEW_ROWS = [(Case(10**6, 8), 10**8), (Case(10**6, 8, raw=True), 10**7)]
MOST_COMPARED = 10**6  # rows of values
SECONDS = 1.0


def timed(job: Callable[[], object], most_runs: int, *, warm_up: bool) -> tuple[object, str]:
    """Return the job's result, and its time over as many runs as fit in SECONDS."""
    if warm_up:
        job()
    times: list[float] = []
    while sum(times) < SECONDS and len(times) < most_runs:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return result, duration(times)


def compare(job: Callable, host: dict, on_device: dict, assert_same: Callable, runs: int) -> list[str]:
    """Return the job's times on `cuda` from the device, on `cuda` from the host, and on `cpu`. All must agree."""
    from_device, device_time = timed(partial(job, on_device, backend="cuda"), runs, warm_up=True)
    from_host, host_time = timed(partial(job, host, backend="cuda"), runs, warm_up=False)
    expected, cpu_time = timed(partial(job, host, backend="cpu"), runs, warm_up=False)
    assert_same(from_device, expected)
    assert_same(from_host, expected)
    return [device_time, host_time, cpu_time]


def time_fits(case: Case, device: cuda.Device, findings: Findings, runs: int) -> None:
    host = case.columns()
    on_device = upload(host, device)
    for engine in ENGINES:
        with findings.noting(case, engine):
            job = partial(fit, engine=engine)
            line(case, engine, *compare(job, host, on_device, assert_same_tables, runs))


def time_values(case: Case, device: cuda.Device, findings: Findings, runs: int) -> None:
    def assert_same(found, expected) -> None:
        step = 1 + case.rows // MOST_COMPARED
        assert found[::step].get().tobytes() == expected[::step].tobytes(), "the Shapley values differ"

    host = case.columns()
    title = f"{case}, with one class's values"
    with findings.noting(title, "direct"):
        line(title, "direct", *compare(fit_with_values, host, upload(host, device), assert_same, runs))


def time_new_rows(history: Case, rows: int, device: cuda.Device, findings: Findings, runs: int) -> None:
    explainer = fit(history.columns(), "direct", "cpu")
    new = history._replace(rows=rows).columns(seed=1)
    del new["y"]

    def assert_same(found: dict, expected: dict) -> None:
        for name, column in expected.items():
            assert found[name].get().tobytes() == column.tobytes(), f"{name} differs"

    title = f"four reasons for {rows:,} new rows, after {history}"
    with findings.noting(title, "direct"):
        line(title, "direct", *compare(partial(four_reasons, explainer), new, upload(new, device), assert_same, runs))


def main() -> int:
    device, small = gpu_cases.start(__doc__)
    findings = Findings()
    runs = 1 if small else 9
    for engine in ENGINES:  # Numba compiles here, not in the CPU's times.
        for raw in (False, True):
            warmed = fit(Case(1000 if small else 300_000, 9, raw).columns(), engine, "cpu")
            warmed.explain(Case(100, 9, raw).columns(seed=1))
    heading("Table", "Engine", "`cuda`, columns on the device", "`cuda`, columns on the host", "`cpu`")
    for case in WITH_VALUES:
        time_values(case.small() if small else case, device, findings, runs)
    for history, rows in NEW_ROWS:
        time_new_rows(history.small() if small else history, 100 if small else rows, device, findings, runs)
    for case in FITS:
        time_fits(case.small() if small else case, device, findings, runs)
    return findings.exit_status


if __name__ == "__main__":
    raise SystemExit(main())
