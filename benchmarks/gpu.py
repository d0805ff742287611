"""The GPU benchmark, with the columns already on the device: python -m benchmarks.gpu"""

import time
from functools import partial

import pandas as pd

from xaio_gpu.backends import cuda
from xaio_gpu.explainer import GLOBAL_TABLES

from . import workload
from .measure import duration, fit_with_tables, heading, line, machine, timings

CASES = [(10**8, 8), (10**7, 12), (10**6, 16), (10**5, 20)]


def main(cases: list[tuple[int, int]] = CASES) -> None:
    device = cuda.open_device()
    print(f"{device.name}; {machine()}")
    heading("Table", "`cuda`", "Host to device", "`cpu`, one run")
    fit_with_tables(workload.table(300_000, 8).head(cases[0][0]), ["f0", "f1"], workload.TARGETS, backend="cpu")
    for rows, width in cases:
        df = workload.table(rows, width)
        features = list(df.columns[:width])
        host = {name: df[name].array.codes if name in features else df[name].to_numpy() for name in df}

        def upload(host=host):
            columns = {name: device.xp.asarray(column) for name, column in host.items()}
            int(columns["no"][-1])  # Waits for the copies.
            return columns

        on_gpu = partial(fit_with_tables, upload(), features, workload.TARGETS, backend="cuda")
        gpu_times, upload_times = timings(on_gpu, upload, seconds=2)
        start = time.perf_counter()
        expected = fit_with_tables(host, features, workload.TARGETS, backend="cpu")
        cpu_time = time.perf_counter() - start
        explainer = on_gpu()
        for name in GLOBAL_TABLES:
            pd.testing.assert_frame_equal(getattr(explainer, name), getattr(expected, name), check_exact=True)
        line(f"{rows:,} × {width}", duration(gpu_times), duration(upload_times), duration([cpu_time]))


if __name__ == "__main__":
    main()
