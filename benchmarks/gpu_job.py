"""The main job on the GPU, from a raw table to reason codes, against the CPU's bits: python -m benchmarks.gpu_job"""

import os
import pickle
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from xaio_gpu import Explainer
from xaio_gpu.backends import cuda
from xaio_gpu.datasets import load_titanic

from . import gpu_cases
from .gpu_cases import ENGINES, Case, Findings, assert_same_tables
from .measure import duration, heading, line


def seconds_for(job) -> str:
    start = time.perf_counter()
    job()
    return duration([time.perf_counter() - start])


def assert_same_rows(found, expected) -> None:
    assert found.to_cupy().get().tobytes() == expected.values.tobytes(), "the values on the device differ"
    assert found.top_reasons().equals(expected.top_reasons()), "the top reasons differ"
    assert found.values.tobytes() == expected.values.tobytes(), "the Shapley values differ"
    pd.testing.assert_frame_equal(found.reason_codes(3), expected.reason_codes(3), check_exact=True)


def check_job(title: str, engine: str, tables: tuple, given: tuple, folder: Path, findings: Findings) -> None:
    """Check each stage against the CPU. `tables` are the rows to fit and the new rows, and `given` the GPU's copies."""
    expected = Explainer(engine, backend="cpu").fit(tables[0], target_cols="y")
    expected_new = expected.explain(tables[1])
    explainer = Explainer(engine, backend="cuda")

    def fit() -> None:
        explainer.fit(given[0], target_cols="y")
        assert_same_tables(explainer, expected)
        assert_same_rows(explainer.explain(), expected.explain())

    def new_rows() -> None:
        assert_same_rows(explainer.explain(given[1]), expected_new)

    def saved_file() -> None:
        explainer.save(folder / "fit.xaio")
        assert_same_rows(Explainer.load(folder / "fit.xaio", backend="cuda").explain(given[1]), expected_new)

    def pickled() -> None:
        assert_same_tables(pickle.loads(pickle.dumps(explainer)), expected)

    for stage in (fit, new_rows, saved_file, pickled):
        cells = (title, engine, stage.__name__.replace("_", " "))
        with findings.noting(*cells):
            line(*cells, f"the CPU's bits, {seconds_for(stage)}")


def main(folder: Path) -> int:
    os.environ["CUPY_CACHE_DIR"] = str(folder)  # as in a fresh container
    opening = seconds_for(cuda.open_device)
    device, small = gpu_cases.start(__doc__)
    findings = Findings()

    titanic = load_titanic().rename(columns={"survived": "y"})
    Explainer(backend="cpu").fit(titanic, target_cols="y")  # Numba compiles here, not in the times below.
    heading("With nothing compiled yet", "Time")
    line("import CuPy, start CUDA, compile the kernels", opening)
    for title in ("the first Titanic fit", "the second"):
        with findings.noting(title):
            line(title, seconds_for(partial(Explainer(backend="cuda").fit, titanic, target_cols="y")))

    passengers = titanic[:1000], titanic[1000:].drop(columns="y")
    case = Case(1000 if small else 200_000, 6, raw=True)
    numbers = case.columns(), case._replace(rows=case.rows // 10).columns(seed=1)
    amounts = tuple({**columns, "y": np.log(columns["f1"]) + columns["y"]} for columns in numbers)
    heading("Table", "Engine", "Stage", "Outcome, and the time with the comparison")
    for engine in ENGINES:
        check_job("Titanic, on the host", engine, passengers, passengers, folder, findings)
        for target, tables in (("classes", numbers), ("an amount", amounts)):
            given = tuple(gpu_cases.upload(columns, device) for columns in tables)
            check_job(f"{case}, {target}, on the device", engine, tables, given, folder, findings)
    return findings.exit_status


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(main(Path(scratch)))
