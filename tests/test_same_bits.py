"""Back end, route, threads, memory and row order change no bit."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, backends
from xaio_gpu.backends import adders, cpu, cuda, phases, planner, tiled
from xaio_gpu.passes import draw

from . import helpers
from .helpers import GLOBAL_TABLES, assert_same_bits, in_forked_child, random_table
from .pairwise import pairwise

pytestmark = pytest.mark.usefixtures("weak_prior")

CASES = {
    "dense": {"rows": 900, "levels": [2, 3, 4, 2, 3]},
    "sparse": {"rows": 50, "levels": [5, 2, 3, 4, 2, 6, 3], "classes": 3},
    "soft": {"rows": 70, "levels": [3, 2, 5, 4, 2, 2], "classes": 3, "soft": True},
}
ENGINES = ["LIDE", "smoothed"]


def for_pairs_of(**factors):
    """Run a test on these factors, the engines and the tables, pairwise."""
    return pairwise(["engine", "case"], engine=ENGINES, case=CASES, **factors)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def fit(engine):
    return partial(helpers.fit, engine=engine)


@pytest.fixture(params=CASES)
def case(request):
    return random_table(7, **CASES[request.param])


@pytest.mark.essential
@pytest.mark.old_versions
def test_back_ends(fit, case, backend):
    assert_same_bits(fit(*case, backend), fit(*case, "cpu" if backend == "numpy" else "numpy"))


@for_pairs_of(inner=[0, 1, 3, 5])
def test_numpy_routes(fit, case, inner, monkeypatch):
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: inner)
    assert_same_bits(fit(*case, "numpy"), fit(*case, "cpu"))


@for_pairs_of(route=[(0, 0, 9), (2, 0, 0), (5, 0, 0), (5, 0, 10**6), (1, 0, 9), (3, 5, 20), (5, 10**6, 0)])
@pytest.mark.essential
def test_cuda_routes(fit, case, route, device, monkeypatch):
    inner, match_up_to, in_block_up_to = route
    monkeypatch.setattr(cuda.tiles, "BLOCK_MEMBERS", in_block_up_to)
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: inner)
    monkeypatch.setattr(cuda.CudaBackend, "_match_up_to", lambda self, levels: match_up_to)
    assert_same_bits(fit(*case, "cuda"), fit(*case, "cpu"))


@for_pairs_of(few=[1, 2, 4, 7], cubes=[(), (1,), (2, 4), (3, 5)])
@pytest.mark.old_versions
def test_cpu_routes(fit, case, few, cubes, monkeypatch):
    choose = planner.choose

    def forced(levels, *rest):
        depths = range(len(levels) + 1)
        cube_from = [2 * r if r == 0 or r in cubes else 2**62 for r in depths]
        return [few for _ in depths], [0, *cube_from[1:]], choose(levels, *rest)[2]

    monkeypatch.setattr(planner, "choose", forced)
    assert_same_bits(fit(*case, "cpu"), fit(*case, "numpy"))


@pytest.mark.parametrize("levels", [[2, 3] * 5, [2] * 17, [3, 2, 300, 4, 2]])
def test_cpu_across_vector_and_code_widths(fit, levels):
    df, features, targets = random_table(3, 4000 if 300 in levels else 14, levels)
    assert_same_bits(fit(df, features, targets, "cpu", bins=False), fit(df, features, targets, "numpy", bins=False))


@for_pairs_of(threads=[1, 2, 5])
def test_threads(fit, case, threads, monkeypatch):
    monkeypatch.setattr(phases, "SHORTEST_TASK", 1)
    monkeypatch.setattr(cpu, "CHUNK", 7)
    assert_same_bits(fit(*case, threads=threads), fit(*case, "numpy"))


def test_threads_on_a_table_large_enough_to_share(fit):
    case = random_table(0, 300_000, [2, 3, 4, 5, 6, 3, 4, 2, 3])
    one, many = (fit(*case, threads=threads) for threads in (1, 4))
    assert one.importance_values.tobytes() == many.importance_values.tobytes()
    pd.testing.assert_frame_equal(one.global_explainability, many.global_explainability, check_exact=True)


def test_ranges_of_coalitions_add_up(fit, case, backend):
    history = helpers.fit_of(fit(*case)).history
    game = helpers.beyond_the_prior(history.game)
    parts = [replace(game, decided=2, taken=taken << game.width - 2) for taken in range(4)]
    with backends.Runner(backends.Hardware(backend)) as runner:
        sums = runner.run(lambda opened: sum(opened.sum_coalitions(part, float) for part in parts), gpu_pays=True)
        whole = runner.host.shapley(game, runner.host.sum_coalitions(game, float))
        assert runner.host.shapley(game, sums).tobytes() == whole.tobytes()


@pytest.mark.slow
def test_tiny_memory_budget(fit, case, backend):
    assert_same_bits(fit(*case, backend, memory_budget=20_000), fit(*case, "numpy"))


@pytest.mark.parametrize("sample", [None, 31])
@pytest.mark.slow
def test_row_order(engine, case, sample, backend):
    df, features, targets = case
    df = df.assign(f0=df["f0"].map("level {}".format), f1=df["f1"] / 4)
    one, other = (
        Explainer(engine, backend=backend).fit(table, features, targets, 10, sample)
        for table in (df, df.sample(frac=1, random_state=0))
    )
    back = np.argsort(other.explain().ids)
    np.testing.assert_array_equal(one.explain().ids, other.explain().ids[back])
    assert one.importance_values.tobytes() == other.importance_values[back].tobytes()
    assert set(one.sample_ids_to_display) == set(other.sample_ids_to_display)
    for name in GLOBAL_TABLES:
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)


def test_fits_from_several_threads(fit):
    cases = [random_table(seed, 3000, [3, 4] * 5) for seed in range(4)]
    together = threading.Barrier(len(cases))

    def run(case):
        together.wait()
        return fit(*case, threads=3)

    with ThreadPoolExecutor(len(cases)) as pool:
        for case, explainer in zip(cases, pool.map(run, cases), strict=True):
            assert_same_bits(explainer, fit(*case, threads=1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_fit_after_fork(fit):
    case = random_table(0, 3000, [3, 4] * 5)
    before = fit(*case, threads=2)
    in_forked_child(lambda: assert_same_bits(fit(*case, threads=2), before))


@pytest.mark.old_versions
def test_compiled_searches_repeat_numpys(monkeypatch):
    monkeypatch.setattr(adders, "COMPILED_FROM", 0)
    monkeypatch.setattr(adders, "LINES_FOR_A_THREAD", 1)
    monkeypatch.setattr(cpu, "CHUNK", 7)
    monkeypatch.setattr(cpu, "TERM_ROWS", 50)
    monkeypatch.setattr(draw, "MOST_LINES", 1000)
    df = helpers.customers(1500).assign(zero=lambda df: np.where(df["calls"] < 40, -0.0, df["calls"]))
    one, other = (Explainer(backend=name, threads=3).fit(df, target_cols="plan") for name in ("cpu", "numpy"))
    assert_same_bits(one, other)
    assert one.fidelity == other.fidelity
    new = df.assign(member="perhaps")
    assert one.explain(new, check_feed=False).values.tobytes() == other.explain(new, check_feed=False).values.tobytes()
