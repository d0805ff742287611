"""A fit keeps only its coded rows on its device, and is not tied to it."""

import copy
import gc
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from xaio_gpu import Explainer
from xaio_gpu.backends import cuda
from xaio_gpu.backends.arrays import on_device
from xaio_gpu.tables.memory_source import MemorySource

from ..helpers import GLOBAL_TABLES, LOCAL_TABLES, assert_same_bits, customers, fit, random_table, to_device

DF, FEATURES, TARGETS = random_table(0, 300, [2, 3, 4, 5, 3], soft=True)


def run_python(program, *arguments):
    command = [sys.executable, "-W", "error", "-c", program, *map(str, arguments)]
    return subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).strip()


class NoDeviceArrays(pickle.Pickler):
    def persistent_id(self, value):
        assert not on_device(value)


WITHOUT_A_GPU = """
import pickle, sys
sys.modules["cupy"] = None
from tests.helpers import assert_same_bits
with open(sys.argv[1], "rb") as file:
    explainer, expected, new = pickle.load(file)
assert_same_bits(explainer, expected)
values = [one.explain(new, check_feed=False).values.tobytes() for one in (explainer, expected)]
assert values[0] == values[1]
assert explainer.chance_level(2).equals(expected.chance_level(2))
print(explainer.backend_used)
"""


@pytest.mark.parametrize("engine", ["LIDE", "direct", "smoothed"])
@pytest.mark.slow
def test_pickle_opens_without_a_gpu(engine, device, tmp_path):
    df = DF.assign(id=DF.index * 2, t0=DF["t0"].mask(DF.index % 9 == 0))
    explainer = fit(to_device(df, device), FEATURES, TARGETS, "cuda", engine)
    with (tmp_path / "fit").open("wb") as file:
        NoDeviceArrays(file).dump((explainer, fit(df, FEATURES, TARGETS, "cpu", engine), df.assign(f0=9)))
    assert run_python(WITHOUT_A_GPU, tmp_path / "fit") == "cuda"
    assert explainer.backend == "cuda"


LOAD_THEN_FORK = """
import sys
from tests.helpers import customers, in_forked_child
from xaio_gpu import Explainer
explainer = Explainer.load(sys.argv[1], backend=sys.argv[2])
assert "cupy" not in sys.modules
in_forked_child(lambda: explainer.explain(customers(seed=1)).values.tofile(sys.argv[3]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("name", ["auto", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.slow
def test_load_then_fork(name, tmp_path):
    explainer = Explainer(backend=name).fit(customers(), target_cols="churn")
    explainer.save(tmp_path / "fit")
    run_python(LOAD_THEN_FORK, tmp_path / "fit", name, tmp_path / "values")
    assert (tmp_path / "values").read_bytes() == explainer.explain(customers(seed=1)).values.tobytes()


@pytest.fixture
def cupy():
    module = cuda.open_device().xp
    gc.collect()
    module.get_default_memory_pool().free_all_blocks()
    gc.disable()  # Memory must not have to wait for the collector.
    yield module
    gc.enable()


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["LIDE", "direct", "smoothed"])
@pytest.mark.essential
def test_memory_goes_back(engine, cupy):
    pool = cupy.get_default_memory_pool()
    columns = to_device(DF, cuda.open_device())
    before = pool.used_bytes()
    explainer = fit(columns, FEATURES, TARGETS, "cuda", engine)
    with_rows = pool.used_bytes()
    assert before < with_rows
    explainer.explain(DF.assign(f0=9), check_feed=False)
    explainer.explain().to_cupy()
    explainer.chance_level(1)
    for name in GLOBAL_TABLES + LOCAL_TABLES:
        getattr(explainer, name)
    assert pool.used_bytes() == with_rows
    del explainer
    assert pool.used_bytes() == before


@pytest.mark.gpu
def test_memory_goes_back_while_an_error_is_kept(cupy):
    pool = cupy.get_default_memory_pool()
    before = pool.total_bytes()
    with pytest.raises(ValueError, match="past max_work") as kept:
        fit(DF, FEATURES, TARGETS, "cuda", max_work=10)
    assert kept.value.__traceback__
    assert pool.total_bytes() == before


@pytest.mark.gpu
@pytest.mark.essential
def test_allocator_of_another_library_is_asked_seldom_and_repaid(cupy, monkeypatch):
    """`import cudf` installs one that asks the driver for every array."""
    theirs = cupy.cuda.MemoryPool()
    sizes = []

    def allocate(size):
        sizes.append(size)
        return theirs.malloc(size)

    device = cuda.open_device()
    launches = []
    launch = device.launch
    monkeypatch.setattr(device, "launch", lambda *arguments: launches.append(launch(*arguments)))

    def requests_and_launches(memory_budget):
        sizes.clear()
        launches.clear()
        with cupy.cuda.using_allocator(allocate):
            explainer = fit(DF, FEATURES, TARGETS, "cuda", memory_budget=memory_budget)
            assert cupy.cuda.get_allocator() is allocate
        assert theirs.used_bytes() > 0
        del explainer
        assert theirs.used_bytes() == 0
        return len(sizes), len(launches)

    requests_for_few_tiles, few_launches = requests_and_launches(50_000)
    requests_for_many_tiles, many_launches = requests_and_launches(3_000)
    assert many_launches > 2 * few_launches
    assert 0 < requests_for_few_tiles < few_launches
    assert 0 < requests_for_many_tiles <= 1.2 * requests_for_few_tiles  # Equal fits may differ by a request.


COUNT_MODULES = """
import sys
from cupy.cuda import compiler
from xaio_gpu import Explainer, datasets

sources = set()
compile_module = compiler._compile_module_with_cache
def counting(source, *arguments, **options):
    sources.add(source)
    return compile_module(source, *arguments, **options)
compiler._compile_module_with_cache = counting

df = datasets.load_titanic()
for engine in ("direct", "smoothed", "LIDE"):
    Explainer(engine, backend="cuda").fit(df, target_cols="survived").explain(df).reason_codes()
    Explainer(engine, backend="cuda").fit(*datasets.load_titanic_discretized()[:3])
print(len(sources))
"""


@pytest.mark.gpu
def test_titanic_compiles_few_modules():
    assert 1 < int(run_python(COUNT_MODULES)) <= 27


def applicants(rows, cupy, *, has_amounts):
    """Return columns on the device, with ids, and with some rows that have no target."""
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(0, 3, rows) for name in "abc"}
    if has_amounts:
        columns["c"] = rng.normal(size=rows)
    score = columns["a"] + columns["b"] * columns["c"] + rng.normal(size=rows)
    columns |= {"y": np.where(np.arange(rows) % 50, score > 1, np.nan), "id": 3 * np.arange(rows)}
    return {name: cupy.asarray(column) for name, column in columns.items()}


@pytest.mark.gpu
@pytest.mark.parametrize(("engine", "has_amounts"), [("direct", False), ("direct", True), ("LIDE", False)])
def test_no_row_reaches_the_host_from_the_kept_rows(engine, has_amounts, cupy, monkeypatch):
    counts = pytest.importorskip("real_cupy").counts
    keep = MemorySource.keep
    monkeypatch.setattr(MemorySource, "keep", lambda *arguments: (counts.clear(), keep(*arguments))[1])
    rows = 50_000
    explanation = Explainer(engine).fit(applicants(rows, cupy, has_amounts=has_amounts), target_cols="y").explain()
    values = explanation.to_cupy(1, np.float32)
    assert 0 < counts["d2h_bytes"] < rows
    assert values.get().tobytes() == explanation.to_numpy(1, np.float32).tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["LIDE", "direct"])
def test_what_reaches_the_host_does_not_grow_with_the_rows(engine, cupy):
    counts = pytest.importorskip("real_cupy").counts
    columns = applicants(20_000, cupy, has_amounts=False)
    fetched = []
    for copies in (1, 3):
        repeated = {name: cupy.asarray(np.tile(columns[name].get(), copies)) for name in "abcy"}
        counts.clear()
        Explainer(engine).fit(repeated, target_cols="y").explain().to_cupy()
        fetched.append(counts["d2h_bytes"])
    assert fetched[1] - fetched[0] < 4000  # a tenth of a byte for each further row


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["LIDE", "direct"])
def test_later_changes_to_the_columns_change_nothing(engine, cupy):
    columns = applicants(600, cupy, has_amounts=True) | {"n": cupy.full(600, 2), "w": cupy.linspace(1, 2, 600)}
    columns["y"] = cupy.nan_to_num(columns["y"]) + 0.5 * columns["a"]
    options = {"target_cols": "y", "count_col": "n", "weight_col": "w"}
    expected = Explainer(engine, backend="numpy").fit(columns, **options)
    explainer = Explainer(engine).fit(columns, **options)
    for column in columns.values():
        column[:] = 0
    assert_same_bits(explainer, expected)
    for name in ("ids", "residual", "weights", "codes"):
        np.testing.assert_array_equal(getattr(explainer.explain(), name), getattr(expected.explain(), name))


@pytest.mark.gpu
def test_a_copy_holds_no_device_memory(cupy):
    pool = cupy.get_default_memory_pool()
    columns = applicants(600, cupy, has_amounts=True)
    before = pool.used_bytes()
    explainer = Explainer().fit(columns, target_cols="y")
    copies = copy.deepcopy(explainer), pickle.loads(pickle.dumps(explainer.explain()))
    del explainer
    assert pool.used_bytes() == before
    assert copies[0].explain().to_frame().equals(copies[1].to_frame())
    assert copies[1].ids.tolist() == [3 * row for row in range(600) if row % 50]
