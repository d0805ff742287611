"""Time, peak memory and reads of a table in batches, beside the same table in memory: python -m benchmarks.batches"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from xaio_gpu import Explainer
from xaio_gpu.tables.read_checks import ReadChecks

from .measure import heading, line, peak_so_far

KINDS = ("memory", "path", "dataset", "polars", "duckdb")
ROWS_PER_GROUP = 10**6


def customers(rows: int, seed: int) -> pa.Table:
    """Return four amounts, three small integers, a label and a target."""
    rng = np.random.default_rng(seed)
    amounts = {f"amount {j}": rng.lognormal(size=rows).round(3) for j in range(4)}
    counts = {f"count {j}": rng.integers(0, 4 + j, rows) for j in range(3)}
    plan = rng.integers(0, 3, rows)
    score = np.log(amounts["amount 0"] + 0.1) + (amounts["amount 1"] > 2) + counts["count 0"] / 3 - plan
    labels = pa.array(["basic", "plus", "pro"]).take(plan)
    return pa.table({**amounts, **counts, "plan": labels, "y": score > rng.logistic(size=rows)})


def write_table(path: Path, rows: int) -> None:
    with pyarrow.parquet.ParquetWriter(path, customers(1, 0).schema) as writer:
        for start in range(0, rows, ROWS_PER_GROUP):
            writer.write_table(customers(min(ROWS_PER_GROUP, rows - start), start))


def opened(path: Path, kind: str) -> object:
    if kind == "polars":
        import polars

        return polars.scan_parquet(path)
    if kind == "duckdb":
        import duckdb

        return duckdb.read_parquet(str(path))
    return {"memory": pyarrow.parquet.read_table, "path": Path, "dataset": pyarrow.dataset.dataset}[kind](path)


def measure(path: Path, kind: str) -> tuple[str, ...]:
    """Return the cells of one line: a fit's seconds by the clock and in CPU time, its reads, and the peak memory."""
    Explainer().fit(customers(100_000, 0), target_cols="y")  # loads the kernels
    with mock.patch.object(ReadChecks, "checked", autospec=True, side_effect=ReadChecks.checked) as reads:
        start, cpu_start = time.perf_counter(), time.process_time()
        fit_id = Explainer().fit(opened(path, kind), target_cols="y").fit_id
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return f"{seconds:.1f} s", f"{cpu_seconds:.1f} s", str(reads.call_count or 1), peak_so_far(), fit_id[:8]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7, 4 * 10**7])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    heading("Table", "Fit", "CPU time", "Reads", "Peak memory", "`fit_id`")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.parquet"
            write_table(path, rows)
            for kind in options.kinds:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    line(f"{rows:,} × 8, {kind}", *process.submit(measure, path, kind).result())
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
