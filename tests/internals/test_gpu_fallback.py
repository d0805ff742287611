"""`auto` takes the GPU where it should pay, and never fails where `cpu` would work."""

import itertools
import os
import sys
import warnings

import numpy as np
import pytest

from xaio_gpu import Explainer
from xaio_gpu.backends import cuda, work
from xaio_gpu.backends.cuda import device as device_module
from xaio_gpu.cli import main
from xaio_gpu.datasets import load_titanic

from ..helpers import assert_same_bits, fit, in_forked_child, one_warning, random_table, to_device

DF, FEATURES, TARGETS = random_table(0, 200, [2, 3, 4, 5, 3], soft=True)
SLOW_ON_THE_CPU = work.JobCosts(cpu=1, kernels=0, upload=0, launches=0)


def on_cpu(engine="LIDE"):
    return fit(DF, FEATURES, TARGETS, "cpu", engine)


def fail_launches(device, monkeypatch, error, when=lambda number: True):
    """Make some launches raise. Returns the names of all the kernels asked for."""
    launch = device.launch
    names = []

    def failing(name, *rest):
        names.append(name)
        if when(len(names)):
            raise error
        launch(name, *rest)

    monkeypatch.setattr(device, "launch", failing)
    return names


def test_small_host_work_does_not_start_cuda(monkeypatch):
    monkeypatch.setattr(cuda, "open_device", lambda: pytest.fail("CUDA was started"))
    df = load_titanic()
    explainer = Explainer().fit(df, target_cols="survived")
    explainer.explain(df.head(1).assign(gender="never seen"))
    explainer.chance_level(1)
    assert explainer.backend_used == "cpu"


@pytest.mark.parametrize(("costs", "used"), [(SLOW_ON_THE_CPU, "cuda"), (work.SOLVE, "cpu")])
def test_long_solve_of_a_host_table(costs, used, device, monkeypatch):
    monkeypatch.setattr(work, "SOLVE", costs)
    launched = fail_launches(device, monkeypatch, None, when=lambda number: False)
    explainer = fit(DF, FEATURES, TARGETS, "auto")
    assert explainer.backend_used == used
    assert ("choose_routes" in launched) == (used == "cuda")
    assert "find_examples" not in launched  # The rows are numbered where they are.
    assert_same_bits(explainer, on_cpu())


@pytest.mark.parametrize("engine", ["LIDE", "direct"])
@pytest.mark.essential
def test_new_rows(engine, device, monkeypatch, tmp_path):
    on_cpu(engine).save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit")
    many = random_table(1, 10_000, [2, 3, 4, 5, 3])[0][FEATURES]
    expected = on_cpu(engine).explain(many).values

    def used_for(rows):
        values = loaded.explain(rows).values
        assert values.tobytes() == expected[: len(values)].tobytes()
        return loaded.backend_used

    launched = fail_launches(device, monkeypatch, None, when=lambda number: False)
    assert (used_for(many[:500]), used_for(to_device(many[:1], device)), launched) == ("cpu", "cpu", [])
    assert used_for(many) == used_for(to_device(many, device)) == "cuda"
    assert "find_examples" in launched


def test_no_gpu_is_no_cause_for_a_warning(monkeypatch):
    monkeypatch.setattr(work, "SOLVE", SLOW_ON_THE_CPU)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert fit(DF, FEATURES, TARGETS, "auto").backend_used == "cpu"


@pytest.mark.parametrize("engine", ["LIDE", "direct"])
def test_failure_at_any_point_of_a_fit(engine, device, monkeypatch):
    columns = to_device(DF, device)
    expected = on_cpu(engine)
    for first_failure in itertools.count(1, 13):
        with monkeypatch.context() as patched, warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            launched = fail_launches(device, patched, MemoryError(), when=first_failure.__le__)
            explainer = fit(columns, FEATURES, TARGETS, "auto", engine)
        assert_same_bits(explainer, expected)
        if len(launched) < first_failure:
            break
        assert (len(warned), explainer.backend_used) == (1, "cpu")
    assert (warned, explainer.backend_used, first_failure > 50) == ([], "cuda", True)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "ran out of memory. Free some"),
        (RuntimeError("cudaErrorLaunchFailure"), "cudaErrorLaunchFailure.*nvidia-smi"),
        (OSError("Read-only file system: '.cupy'"), "Read-only"),
        (ValueError("a library's own complaint"), "own complaint"),
    ],
    ids=["memory", "driver", "cache", "library"],
)
def test_auto_warns_and_cuda_raises(error, cause, device, monkeypatch):
    fail_launches(device, monkeypatch, error)
    with one_warning(cause) as warned:
        assert_same_bits(Explainer("LIDE").fit(to_device(DF, device), FEATURES, TARGETS), on_cpu())
    assert warned[0].filename == __file__
    with pytest.raises(RuntimeError, match=f"{cause}.*backend='cpu'"):
        fit(DF, FEATURES, TARGETS, "cuda")


def test_command_warns_in_one_line(device, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(work, "SOLVE", SLOW_ON_THE_CPU)
    fail_launches(device, monkeypatch, MemoryError())
    DF.to_csv(tmp_path / "table.csv", index=False)
    with warnings.catch_warnings(action="default"):
        assert main(["explain", str(tmp_path / "table.csv"), "--target", *TARGETS, "--engine", "LIDE"]) == 0
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert line.startswith("xaio-gpu: Continuing on the CPU")
    assert "cpu back end" in printed.out


def test_tiles_shrink_until_they_fit(device, monkeypatch):
    budgets = []
    tiles = cuda.CudaBackend._start_tiles

    def short_of_memory(backend, *rest):
        budgets.append(backend.memory_budget)
        if backend.memory_budget > 100_000:
            raise MemoryError
        return tiles(backend, *rest)

    monkeypatch.setattr(cuda.CudaBackend, "_start_tiles", short_of_memory)
    assert_same_bits(fit(DF, FEATURES, TARGETS, "cuda", memory_budget=1_600_000), on_cpu())
    assert budgets == [1_600_000, 400_000, 100_000]


@pytest.fixture
def leave_free():
    """A function that leaves so many bytes for CuPy to allocate."""
    pool = cuda.open_device().xp.get_default_memory_pool()

    def limit(size):
        pool.free_all_blocks()
        pool.set_limit(pool.total_bytes() + size)

    yield limit
    pool.set_limit(0)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "layout", ["columns", "matrix", "views", pytest.param("reversed views", marks=pytest.mark.essential)]
)
def test_table_on_a_full_device(layout, leave_free):
    cupy = cuda.open_device().xp
    matrix = np.random.default_rng(0).normal(size=(400_000, 8))
    matrix[:, 7] = matrix[:, 0] + matrix[:, 7] > 0
    rows = slice(None, None, -1 if layout == "reversed views" else 1)
    table = cupy.asarray(matrix)
    if layout != "matrix":
        table = {j: table[:, j].copy() if layout == "columns" else table[rows, j] for j in range(8)}
    expected = Explainer("LIDE", backend="cpu").fit(matrix[rows], target_cols=7, id_col=6)
    leave_free(200_000)
    with one_warning("out of memory"):
        explainer = Explainer("LIDE").fit(table, target_cols=7, id_col=6)
    assert explainer.backend_used == "cpu"
    assert explainer.importance_values.tobytes() == expected.importance_values.tobytes()
    with one_warning("out of memory"):
        explanation = explainer.explain(table)
    assert explanation.values.tobytes() == expected.explain().values.tobytes()
    assert explanation.ids.tolist() == matrix[rows, 6].tolist()
    with pytest.raises(RuntimeError, match=r"out of memory.*backend='cpu'"):
        Explainer(backend="cuda").fit(table, target_cols=7)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["LIDE", "direct"])
def test_budget_beyond_the_free_memory(engine, leave_free):
    case = random_table(0, 1500, [4, 5, 3, 6] * 2)
    new = random_table(1, 300, [4, 5, 3, 6] * 2)[0]
    expected = fit(*case, "cpu", engine)
    leave_free(1_500_000)
    explainer = fit(*case, "cuda", engine, memory_budget=2**34)
    assert_same_bits(explainer, expected)
    assert explainer.explain(new).values.tobytes() == expected.explain(new).values.tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("whose", ["ours", "CuPy's"])
@pytest.mark.essential
def test_kernel_that_does_not_compile(whose, monkeypatch):
    device = cuda.open_device()
    columns = to_device(DF, device)
    if whose == "ours":
        monkeypatch.setattr(device_module, "kernel_source", lambda: "this is not C++")
        monkeypatch.setattr(device_module, "_load", device_module._load.__wrapped__)
    else:
        monkeypatch.setattr(device.xp, "argsort", device.xp.ElementwiseKernel("T x", "T y", "this is not C++"))
    with one_warning("error.*the extra `cuda12`"):
        explainer = fit(columns, FEATURES, TARGETS, "auto")
    assert explainer.backend_used == "cpu"
    assert_same_bits(explainer, on_cpu())
    with pytest.raises(RuntimeError, match=r"the extra `cuda12`.*backend='cpu'"):
        fit(columns, FEATURES, TARGETS, "cuda")


@pytest.mark.gpu
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.essential
def test_fork_after_cuda_has_started(monkeypatch):
    monkeypatch.setattr(work, "SOLVE", SLOW_ON_THE_CPU)
    before = fit(DF, FEATURES, TARGETS, "auto")
    assert before.backend_used == "cuda"

    def child():
        with one_warning("forked.*spawn"):
            after = fit(DF, FEATURES, TARGETS, "auto")
        assert after.backend_used == "cpu"
        assert_same_bits(after, before)
        assert before.explain(DF).values.tobytes() == after.explain().values.tobytes()
        with pytest.raises(RuntimeError, match=r"forked.*spawn.*backend='cpu'"):
            fit(DF, FEATURES, TARGETS, "cuda")

    in_forked_child(child)


@pytest.mark.gpu
def test_fork_after_another_library_has_started_cuda(monkeypatch):
    runtime = cuda.open_device().xp.cuda.runtime

    def not_initialised():
        raise runtime.CUDARuntimeError(3)

    monkeypatch.setattr(work, "SOLVE", SLOW_ON_THE_CPU)
    monkeypatch.setattr(runtime, "getDevice", not_initialised)
    with one_warning("forked.*spawn"):
        assert fit(DF, FEATURES, TARGETS, "auto").backend_used == "cpu"
