"""`auto` weighs the cores and the start-up, and a table that a GPU cannot hold goes through it in batches."""

import os
import sys

import pytest

from xaio_gpu import Explainer
from xaio_gpu.backends import Hardware, cuda, work
from xaio_gpu.backends.cuda import start_up

from ..helpers import assert_same_bits, assert_same_tables, customers

SLOW_ON_THE_CPU = work.JobCosts(cpu=1, kernels=0, upload=0, launches=0)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A function that gives the process so many cores, and a GPU that is "absent", "new", "cached" or "started"."""

    def describe(cores, gpu):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
        monkeypatch.setattr(start_up, "has_started", lambda: gpu == "started")
        monkeypatch.setattr(start_up, "_has_driver", lambda: gpu != "absent")
        monkeypatch.delitem(sys.modules, "cupy", raising=False)
        monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
        (tmp_path / "module.cubin").write_bytes(start_up.OUR_KERNEL if gpu == "cached" else b"another kernel")

    return describe


@pytest.mark.parametrize(
    ("costs", "size", "cores", "gpu", "pays"),
    [
        # The faster back end in the timings of docs/gpu.md.
        (work.SOLVE, 5e9, 16, "new", False),
        (work.SOLVE, 5e9, 2, "new", False),
        (work.SOLVE, 5e9, 2, "cached", True),
        (work.SOLVE, 1.6e9, 16, "started", True),
        (work.SOLVE, 1e11, 16, "new", True),
        (work.FIT, 9e8, 16, "started", True),
        (work.FIT, 9e8, 16, "cached", False),
        (work.NEW_ROWS, 8e7, 16, "started", True),
        (work.NEW_ROWS, 8e3, 16, "started", False),
        # Beyond those timings.
        (work.FIT, 9e8, 2, "new", True),
        (work.FIT, 1e12, 64, "started", False),
        (work.SOLVE, 1e15, 1, "absent", False),
    ],
)
def test_estimate(costs, size, cores, gpu, pays, machine):
    machine(cores, gpu)
    assert costs.pays(Hardware(), size) == pays
    assert not costs.pays(Hardware("cpu"), size)
    assert "cupy" not in sys.modules


def test_threads_count_as_cores_do(machine):
    machine(16, "cached")
    assert work.FIT.pays(Hardware(threads=2), 9e8)
    assert not work.FIT.pays(Hardware(threads=1, tasks_per_gpu=16), 9e8)


def test_kernels_that_changed_must_be_compiled_again(machine, tmp_path):
    machine(2, "cached")
    assert start_up.OUR_KERNEL.decode() in cuda.kernel_source()
    assert start_up.are_kernels_cached()
    os.utime(tmp_path / "module.cubin", (-1, -1))
    assert not start_up.are_kernels_cached()


def test_driver_without_cupy_is_no_cause_for_a_warning(machine, monkeypatch):
    machine(2, "new")
    monkeypatch.setitem(sys.modules, "cupy", None)
    for job in ("FIT", "NEW_ROWS"):
        monkeypatch.setattr(work, job, SLOW_ON_THE_CPU)
    explainer = Explainer("LIDE").fit(customers(), target_cols="churn")
    assert explainer.backend_used == "cpu"
    assert len(explainer.explain(customers())) == 400


@pytest.mark.parametrize("engine", ["direct", "LIDE"])
@pytest.mark.parametrize("has_room", [True, False])
def test_host_table_goes_to_the_gpu(has_room, engine, device, monkeypatch):
    df = customers(1500).drop(columns=["name", "joined"]).set_axis(range(3000, 0, -2))
    expected = Explainer(engine, backend="cpu").fit(df, target_cols="churn")
    monkeypatch.setattr(work, "FIT", SLOW_ON_THE_CPU)
    if not has_room:
        monkeypatch.setattr(device, "free_bytes", lambda: 120_000)
    upload = device.upload
    amounts = []

    def note_amounts(array):
        if df["income"].iloc[1] in array.ravel()[1:2]:
            amounts.append(array.size)
        return upload(array)

    monkeypatch.setattr(device, "upload", note_amounts)
    explainer = Explainer(engine).fit(df, target_cols="churn")
    assert (max(amounts) == len(df)) == has_room
    assert explainer.backend_used == "cuda"
    assert type(explainer.explain()) is type(expected.explain())
    assert_same_bits(explainer, expected)
    assert_same_tables(explainer, expected)
