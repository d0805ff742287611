"""A long solve reports its progress, and can be interrupted."""

import os
import signal
import sys
import threading

import numpy as np
import pandas as pd
import pytest

from xaio_gpu.backends import cpu_solver
from xaio_gpu.tables.memory_source import MemorySource

from ..helpers import assert_same_bits, fit, random_table

pytestmark = pytest.mark.old_versions


def test_progress_adds_up(backend, monkeypatch):
    monkeypatch.setattr(cpu_solver, "MAX_TASK_COST", 2000)
    steps = []
    solve = MemorySource.solve
    monkeypatch.setattr(MemorySource, "solve", lambda *arguments: solve(*arguments[:-1], steps.append))
    fit(*random_table(0, 80, [4] * 7), backend, memory_budget=50_000)
    assert len(steps) > 3
    assert min(steps) >= 0
    assert sum(steps) == pytest.approx(1)


@pytest.fixture
def hears_ctrl_c():
    """A shell's background jobs start out ignoring it."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "threads"), [("cpu", 1), ("cpu", 2), ("numpy", None)])
def test_ctrl_c_stops_a_fit_that_would_take_hours(name, threads, hears_ctrl_c, monkeypatch):
    small = random_table(0)
    fitted = fit(*small, name, number_of_features=24, threads=threads, max_work=1e14)
    # Near twins never split a group, so this takes far longer than the planner expects of independent features.
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 20, (20_000, 1)) + (rng.random((20_000, 24)) < 0.1)
    df = pd.DataFrame(codes).assign(t0=rng.integers(0, 2, len(codes))).assign(t1=lambda df: 1 - df["t0"])
    solve = MemorySource.solve
    before = threading.active_count()
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    monkeypatch.setattr(MemorySource, "solve", lambda *arguments: timer.start() or solve(*arguments))
    with pytest.raises(KeyboardInterrupt):
        fitted.fit(df, list(range(24)), ["t0", "t1"], bins=False)
    timer.join()
    monkeypatch.undo()
    assert threading.active_count() == before
    assert_same_bits(fitted, fit(*small))
