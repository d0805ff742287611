"""The part of the benchmark that runs on Dask: worker processes of one thread and 2 GB each, on this machine."""

import argparse
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster

from . import workload
from .measure import duration, fit_with_tables, heading, line, peak_so_far

ROWS_IN_A_FILE = 2_000_000


def _write(folder: Path, rows: int, width: int) -> None:
    """Write Parquet files whose rows are drawn from one population of at most ten million."""
    population = workload.table(min(rows, 10**7), width)
    for number, first in enumerate(range(0, rows, ROWS_IN_A_FILE)):
        size = min(ROWS_IN_A_FILE, rows - first)
        part = population if size == rows else population.sample(size, replace=True, random_state=number)
        part.to_parquet(folder / f"{number:04}.parquet", index=False)


def _measure(folder: Path, width: int, workers: int, yardstick: bool) -> tuple[float, str, float | None, pd.DataFrame]:
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit="2GB", **options) as cluster,
        Client(cluster) as client,
    ):
        df, features = dd.read_parquet(folder), [f"f{j}" for j in range(width)]
        client.run(
            lambda: fit_with_tables(workload.table(9000, 9), features[:8], "yes", backend="cpu") and None
        )  # the warm-up
        start = time.perf_counter()
        explainer = fit_with_tables(df, features, workload.TARGETS, backend="cpu")
        seconds, peak = (
            time.perf_counter() - start,
            max(client.run(peak_so_far).values(), key=lambda text: (len(text), text)),
        )
        start = time.perf_counter()
        if yardstick:
            df.groupby(features, observed=True)["yes"].mean().compute()
        return seconds, peak, time.perf_counter() - start if yardstick else None, explainer.global_explainability


def run(options: argparse.Namespace) -> None:
    heading(
        "Parquet table",
        "Two workers",
        "One worker",
        "One ÷ two",
        "Dask's group-by mean, two workers",
        "Group-bys",
        "A worker's peak memory",
    )
    for rows, width in [(2 * 10**7, 8), (2 * 10**8, 8), (10**5, 16)]:
        with tempfile.TemporaryDirectory() as folder:
            _write(Path(folder), options.rows(rows), width)
            (two, peak, mean, table), (one, _, _, other) = (
                _measure(Path(folder), width, n, n == 2 and width == 8) for n in (2, 1)
            )
        pd.testing.assert_frame_equal(table, other, check_exact=True)
        against = (duration([mean]), f"{two / mean:.2f}") if mean else ("", "")
        line(f"{options.rows(rows):,} × {width}", duration([two]), duration([one]), f"{one / two:.2f}", *against, peak)
