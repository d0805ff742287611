"""Back end, route, threads, memory, partitions and the order of rows or categories change no bit."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, backends
from xaio_gpu.backends import cpu_backend, cpu_planner, cpu_solver, cuda, tiled
from xaio_gpu.counting import learning_sample
from xaio_gpu.profiling import target_profile
from xaio_gpu.shapley import table_sum
from xaio_gpu.surrogate.surrogate import learn
from xaio_gpu.surrogate.terms import TermKind

from .helpers import (
    GLOBAL_TABLES,
    assert_same_bits,
    assert_same_tables,
    cut_up,
    fit,
    fit_of,
    in_forked_child,
    random_table,
    to_device,
)
from .pairwise import pairwise

CASES = {
    "dense": {"rows": 900, "levels": [2, 3, 4, 2, 3]},
    "sparse": {"rows": 50, "levels": [5, 2, 3, 4, 2, 6, 3], "classes": 3},
    "soft": {"rows": 70, "levels": [3, 2, 5, 4, 2, 2], "classes": 3, "soft": True},
}
ENGINES = ["LIDE", "direct", "smoothed"]


def for_pairs_of(**factors):
    """Run a test of LIDE's solvers on these factors and the tables, pairwise."""
    return pairwise(["case"], case=CASES, **factors)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(params=CASES)
def case(request):
    return random_table(7, **CASES[request.param])


@pytest.mark.essential
@pytest.mark.old_versions
def test_back_ends(engine, case, backend):
    assert_same_bits(fit(*case, backend, engine), fit(*case, "cpu" if backend == "numpy" else "numpy", engine))


@for_pairs_of(inner=[0, 1, 3, 5])
def test_numpy_routes(case, inner, monkeypatch):
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: inner)
    assert_same_bits(fit(*case, "numpy"), fit(*case, "cpu"))


@for_pairs_of(route=[(0, 0, 9), (2, 0, 0), (5, 0, 0), (5, 0, 10**6), (1, 0, 9), (3, 5, 20), (5, 10**6, 0)])
@pytest.mark.essential
def test_cuda_routes(case, route, device, monkeypatch):
    inner, match_up_to, in_block_up_to = route
    monkeypatch.setattr(cuda.tile_launches, "MAX_BLOCK_MEMBERS", in_block_up_to)
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: inner)
    monkeypatch.setattr(cuda.CudaBackend, "_match_up_to", lambda self, levels: match_up_to)
    assert_same_bits(fit(*case, "cuda"), fit(*case, "cpu"))


@for_pairs_of(few=[1, 2, 4, 7], cubes=[(), (1,), (2, 4), (3, 5)])
@pytest.mark.old_versions
def test_cpu_routes(case, few, cubes, monkeypatch):
    choose = cpu_planner.cheapest_routes

    def forced(levels, *rest):
        depths = range(len(levels) + 1)
        cube_from = [2 * r if r == 0 or r in cubes else 2**62 for r in depths]
        return [few for _ in depths], [0, *cube_from[1:]], choose(levels, *rest)[2]

    monkeypatch.setattr(cpu_planner, "cheapest_routes", forced)
    assert_same_bits(fit(*case, "cpu"), fit(*case, "numpy"))


@pytest.mark.parametrize("levels", [[2, 3] * 5, [2] * 17, [3, 2, 300, 4, 2]])
def test_cpu_across_vector_and_code_widths(levels):
    df, features, targets = random_table(3, 4000 if 300 in levels else 14, levels)
    assert_same_bits(fit(df, features, targets, "cpu", bins=False), fit(df, features, targets, "numpy", bins=False))


@for_pairs_of(threads=[1, 2, 5])
def test_threads(case, threads, monkeypatch):
    monkeypatch.setattr(cpu_solver, "MIN_TASK_COST", 1)
    monkeypatch.setattr(cpu_backend, "CHUNK_ROWS", 7)
    assert_same_bits(fit(*case, threads=threads), fit(*case, "numpy"))


def test_threads_on_a_table_large_enough_to_share(engine):
    case = random_table(0, 300_000, [2, 3, 4, 5, 6, 3, 4, 2, 3])
    one, many = (fit(*case, engine=engine, threads=threads) for threads in (1, 4))
    assert one.importance_values.tobytes() == many.importance_values.tobytes()
    pd.testing.assert_frame_equal(one.global_explainability, many.global_explainability, check_exact=True)


def test_ranges_of_coalitions_add_up(case, backend):
    game = fit_of(fit(*case)).engine.game
    parts = [replace(game, decided=2, taken=taken << game.width - 2) for taken in range(4)]
    with backends.Runner(backends.Hardware(backend)) as runner:
        sums = runner.run(lambda opened: sum(opened.sum_coalitions(part, float) for part in parts), gpu_pays=True)
        whole = runner.host.shapley(game, runner.host.sum_coalitions(game, float))
        assert runner.host.shapley(game, sums).tobytes() == whole.tobytes()


@pytest.mark.slow
def test_tiny_memory_budget(case, backend):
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


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_fits_from_several_threads(engine):
    cases = [random_table(seed, 3000, [3, 4] * 5) for seed in range(4)]
    together = threading.Barrier(len(cases))

    def run(case):
        together.wait()
        return fit(*case, engine=engine, threads=3)

    with ThreadPoolExecutor(len(cases)) as pool:
        for case, explainer in zip(cases, pool.map(run, cases), strict=True):
            assert_same_bits(explainer, fit(*case, engine=engine, threads=1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("engine", ENGINES[:2])
def test_fit_after_fork(engine):
    case = random_table(0, 3000, [3, 4] * 5)
    before = fit(*case, engine=engine, threads=2)
    in_forked_child(lambda: assert_same_bits(fit(*case, engine=engine, threads=2), before))


@cache
def rides(target, seed=0):
    """A table that takes every kind of term to explain. Some lines are repeated, and keep their index."""
    rows = 1500
    rng = np.random.default_rng(seed)
    distance = rng.lognormal(1, 0.6, rows).round(2)
    minutes = (distance * rng.lognormal(1, 0.4, rows)).round()
    age, city, hours = rng.integers(18, 80, rows), rng.integers(0, 4, rows), rng.integers(0, 200 * 24, rows)
    member = rng.random(rows) < 0.5
    fare = np.sin(distance / 2) + 1.5 * (age >= 65) + city / 3 + 2 * (member & (city % 2 == 0))
    fare += 1.5 * (hours % 24 // 6 == 1) + rng.normal(0, 0.1, rows)
    fare += 3 * ((minutes > 6) & (distance < 4) & (age < 55) & (city > 0) & (hours // 24 % 7 < 5))  # left to the trees
    columns = {
        "distance": np.where(rng.random(rows) < 0.05, np.nan, distance),
        "minutes": minutes,
        "age": age,
        "city": np.array(["Bonn", "Graz", "Lyon", "Oslo"])[city],
        "member": member,
        "start": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
        "noise": np.where(rng.random(rows) < 0.1, -0.0, rng.normal(size=rows)),
        "y": fare if target == "amount" else pd.qcut(fare, 3, labels=["cheap", "dear", "luxury"]).astype(str),
    }
    return pd.DataFrame(columns).take(np.repeat(np.arange(rows), np.where(np.arange(rows) % 50, 1, 3)))


def fit_rides(table, engine, lines, backend="cpu", threads=1, **arguments):
    """With `lines`, the sample has only so many, as that of a long table."""
    with (
        mock.patch.object(learning_sample, "MAX_RECORDS", lines or learning_sample.MAX_RECORDS),
        mock.patch.object(target_profile, "MIN_SAMPLE_CAPACITY", lines or target_profile.MIN_SAMPLE_CAPACITY),
    ):
        return Explainer(engine, backend=backend, threads=threads).fit(table, target_cols="y", **arguments)


@cache
def plain_fit(engine, target, lines):
    return fit_rides(rides(target), engine, lines)


def assert_same_values(one, other, target):
    """Of the fitted rows, and of new ones in a city that was never seen."""
    assert_same_tables(one, other, ["global_explainability", "global_target_explainability"])
    new = rides(target, seed=1)[:300].replace({"city": {"Oslo": "Riga"}})
    found, expected = (
        explainer.explain(pd.concat([rides(target), new], ignore_index=True), check_feed=False)
        for explainer in (one, other)
    )
    for name in ("base_values", "values", "link_values", "worth", "support"):
        assert getattr(found, name).tobytes() == getattr(expected, name).tobytes(), name


LINES = 1400
FITS = [
    ("direct", "classes", None),
    ("smoothed", "amount", LINES),
    ("LIDE", "classes", None),
    pytest.param("smoothed", "classes", LINES, marks=pytest.mark.slow),
    pytest.param("direct", "amount", None, marks=pytest.mark.slow),
    pytest.param("LIDE", "amount", None, marks=pytest.mark.slow),
]
on_rides = pytest.mark.parametrize(("engine", "target", "lines"), FITS)


def test_the_rides_take_every_kind_of_term():
    """Or else the tests below would prove little."""
    direct = fit_of(plain_fit("direct", "classes", None))
    kinds = {term.kind for term in learn(direct.diagnostics.sample, direct.diagnostics.learner_options).terms}
    assert kinds >= set(TermKind) - {TermKind.FINE_CURVE}
    assert direct.engine.tables.cycles
    assert direct.engine.target.solved_classes == 3
    smoothed = fit_of(plain_fit("smoothed", "amount", LINES))
    assert smoothed.diagnostics.sample.records <= LINES


@on_rides
@pytest.mark.old_versions
def test_rides_in_numpy(engine, target, lines):
    one, other = fit_rides(rides(target), engine, lines, "numpy"), plain_fit(engine, target, lines)
    assert_same_bits(one, other)
    assert_same_values(one, other, target)
    assert one.chance_level().equals(other.chance_level())


@pytest.mark.slow
@pytest.mark.old_versions
def test_fidelity_in_numpy():
    assert (
        fit_rides(rides("classes"), "direct", None, "numpy").fidelity == plain_fit("direct", "classes", None).fidelity
    )


@on_rides
@pytest.mark.essential
def test_rides_on_a_gpu(engine, target, lines, device):
    df = rides(target)
    table = {**{name: df[name].to_numpy() for name in df}, **to_device(df.select_dtypes(["number", bool]), device)}
    explainer = fit_rides(table, engine, lines, "cuda")
    assert explainer.backend_used == "cuda"
    assert_same_tables(explainer, plain_fit(engine, target, lines))
    assert_same_values(explainer, plain_fit(engine, target, lines), target)


@on_rides
@pytest.mark.old_versions
def test_rides_in_small_parts_on_threads(engine, target, lines, monkeypatch):
    expected = plain_fit(engine, target, lines)
    monkeypatch.setattr(cpu_backend, "CHUNK_ROWS", 70)
    monkeypatch.setattr(cpu_backend, "LOOKUP_BLOCK_ROWS", 50)
    monkeypatch.setattr(table_sum, "CELLS_AT_A_TIME", 1)
    explainer = fit_rides(rides(target), engine, lines, threads=3)
    assert_same_bits(explainer, expected)
    assert_same_values(explainer, expected, target)


@on_rides
def test_rides_with_rows_and_categories_in_another_order(engine, target, lines):
    df = rides(target).sample(frac=1, random_state=0)
    df["city"] = pd.Categorical(df["city"], ["Lyon", "unused", "Oslo", "Bonn", "Graz"])
    assert_same_values(fit_rides(df, engine, lines), plain_fit(engine, target, lines), target)


@on_rides
def test_rides_counted(engine, target, lines):
    df = rides(target)
    counted = df[~df.index.duplicated()].assign(n=df.index.value_counts())
    explainer = fit_rides(counted, engine, lines, count_col="n")
    assert_same_tables(explainer, plain_fit(engine, target, lines), GLOBAL_TABLES)
    assert_same_values(explainer, plain_fit(engine, target, lines), target)


@on_rides
def test_rides_in_partitions(engine, target, lines):
    df = rides(target)
    with pytest.importorskip("dask").config.set(scheduler="sync"):
        explainer = fit_rides(cut_up(df, [0, 0, 1, 700, len(df)]), engine, lines)
    assert_same_tables(explainer, plain_fit(engine, target, lines))
    assert_same_values(explainer, plain_fit(engine, target, lines), target)
