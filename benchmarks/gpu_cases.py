"""What the steps of the GPU check have in common: their tables, and a way to go on after a failure."""

import argparse
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd

from xaio_gpu import Explainer
from xaio_gpu.backends import cuda
from xaio_gpu.results.global_tables import GLOBAL_TABLES

from . import kernels, workload
from .measure import fit_with_tables, line, machine

ENGINES = ("LIDE", "direct")
MOST_DRAWN = 10**7  # rows; a longer table repeats them, since drawing takes longer than fitting

Columns = dict[str, np.ndarray]


class Case(NamedTuple):
    """A table of the benchmark's features, as codes or as raw numbers, with the target `y`."""

    rows: int
    width: int
    raw: bool = False

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.width}{', raw numbers' if self.raw else ''}"

    def small(self) -> "Case":
        """Return a much smaller case, for a rehearsal."""
        return self._replace(rows=max(200, self.rows // 10**4), width=min(self.width, 4 + self.width // 4))

    def columns(self, seed: int = 0) -> Columns:
        drawn = min(self.rows, MOST_DRAWN)
        df = workload.table(drawn, self.width, seed)
        columns = {name: df[name].array.codes for name in df.columns[: self.width]}
        if self.raw:
            rng = np.random.default_rng(seed)
            columns = {name: np.exp(codes + rng.normal(size=drawn)) for name, codes in columns.items()}
            columns["f0"][::17] = np.nan
        columns["y"] = df["yes"].to_numpy()
        return {name: np.resize(column, self.rows) for name, column in columns.items()}


def start(description: str) -> tuple[cuda.Device, bool]:
    """Say what the step runs on. Return the GPU, and whether this is a rehearsal."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--small", action="store_true", help="tiny tables, whose times mean nothing")
    small = parser.parse_args().small
    device = cuda.open_device()
    kernels.run_as_ptx_on_a_mock(device)
    print(f"{device.name}, CuPy {device.xp.__version__}; {machine()}")
    if small:
        print("\nA rehearsal at small sizes: its times are not measurements.")
    return device, small


def upload(columns: Columns, device: cuda.Device) -> dict:
    on_device = {name: device.xp.asarray(column) for name, column in columns.items()}
    device.xp.cuda.Device().synchronize()
    return on_device


def fit(columns: dict, engine: str, backend: str) -> Explainer:
    """Explain `y` by every other column."""
    return fit_with_tables(columns, [name for name in columns if name != "y"], "y", engine=engine, backend=backend)


def fit_with_values(columns: dict, backend: str):
    """Fit with the default engine, and return the values of the class 1 as float32, where the back end made them."""
    explanation = Explainer(backend=backend).fit(columns, target_cols="y").explain()
    if backend != "cuda":
        return explanation.to_numpy(1, np.float32)
    values = explanation.to_cupy(1, np.float32)
    values.device.synchronize()
    return values


def four_reasons(explainer: Explainer, columns: dict, backend: str) -> dict:
    """Return the four strongest reasons of some new rows, where the back end made them."""
    explanation = explainer.set_params(backend=backend).explain(columns)
    if backend != "cuda":
        return explanation.top_reasons(output="numpy")
    reasons = explanation.top_reasons(output="cupy")
    reasons["worth"].device.synchronize()
    return reasons


def assert_same_tables(found: Explainer, expected: Explainer) -> None:
    for name in ("preparation", *GLOBAL_TABLES):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name), check_exact=True, obj=name)


class Findings:
    """A count of failures. Each is printed as a row of the table, so that the cases after it still run."""

    def __init__(self) -> None:
        self.failures = 0

    @contextmanager
    def noting(self, *cells: object) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.failures += 1
            line(*cells, "FAILED")
            traceback.print_exc()

    @property
    def exit_status(self) -> int:
        return 1 if self.failures else 0
