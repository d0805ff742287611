"""Back end, threads, memory, partitions and the order of rows or categories change no bit."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from . import work_sizes
from .helpers import (
    GLOBAL_TABLES,
    assert_same_bits,
    assert_same_tables,
    cut_up,
    fit,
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


@pytest.mark.parametrize("levels", [[2, 3] * 5, [2] * 17, [3, 2, 300, 4, 2]])
def test_cpu_across_vector_and_code_widths(levels):
    df, features, targets = random_table(3, 4000 if 300 in levels else 14, levels)
    assert_same_bits(fit(df, features, targets, "cpu", bins=False), fit(df, features, targets, "numpy", bins=False))


@for_pairs_of(threads=[1, 2, 5])
@work_sizes.cpu_work_in_pieces_of(rows=7)
def test_threads(case, threads):
    assert_same_bits(fit(*case, threads=threads), fit(*case, "numpy"))


def test_threads_on_a_table_large_enough_to_share(engine):
    case = random_table(0, 300_000, [2, 3, 4, 5, 6, 3, 4, 2, 3])
    one, many = (fit(*case, engine=engine, threads=threads) for threads in (1, 4))
    assert one.importance_values.tobytes() == many.importance_values.tobytes()
    pd.testing.assert_frame_equal(one.global_explainability, many.global_explainability, check_exact=True)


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
    """A table that takes every kind of term to explain. Some records are repeated, and keep their index."""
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


@cache
def long_rides(seed=0):
    """More distinct records than a sample holds, with a cut-off, a rare label and outliers. Some are repeated."""
    rows = 80_000
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(
        {
            "distance": rng.lognormal(1, 0.6, rows),
            "city": rng.choice(["Bonn", "Graz", "Lyon", "Oslo"], rows, p=[0.5, 0.3, 0.195, 0.005]),
            "member": rng.random(rows) < 0.5,
        }
    )
    fare = 2 * (df["distance"] > 4.321) + 3 * (df["city"] == "Oslo") + df["member"] + rng.standard_t(3, rows) / 10
    return df.assign(y=fare).take(np.repeat(np.arange(rows), np.where(np.arange(rows) % 50, 1, 3)))


TABLES = {
    "classes": partial(rides, "classes"),
    "amount": partial(rides, "amount"),
    "sampled amount": long_rides,
    "sampled classes": lambda seed=0: long_rides(seed).assign(
        y=lambda df: np.digitize(df["y"], [0.5, 2.1]).astype(str)
    ),
}


def fit_rides(df, engine, backend="cpu", threads=1, **arguments):
    return Explainer(engine, backend=backend, threads=threads).fit(df, target_cols="y", **arguments)


@cache
def plain_fit(engine, table):
    return fit_rides(TABLES[table](), engine)


def assert_same_values(one, other, table):
    """Compare the values of fitted rows, and of new ones in a city that was never seen."""
    assert_same_tables(one, other, ["global_explainability", "global_target_explainability"])
    new = TABLES[table](seed=1)[:300].replace({"city": {"Oslo": "Riga"}})
    found, expected = (
        explainer.explain(pd.concat([TABLES[table]()[:2000], new], ignore_index=True), check_feed=False)
        for explainer in (one, other)
    )
    for name in ("base_values", "values", "link_values", "worth", "support"):
        assert getattr(found, name).tobytes() == getattr(expected, name).tobytes(), name


SHORT_FITS = [
    ("direct", "classes"),
    ("smoothed", "amount"),
    ("LIDE", "classes"),
    pytest.param("smoothed", "classes", marks=pytest.mark.slow),
    pytest.param("direct", "amount", marks=pytest.mark.slow),
    pytest.param("LIDE", "amount", marks=pytest.mark.slow),
]
SAMPLED_FITS = [("smoothed", "sampled amount"), pytest.param("direct", "sampled classes", marks=pytest.mark.slow)]
on_rides = pytest.mark.parametrize(("engine", "table"), SHORT_FITS + SAMPLED_FITS)


@on_rides
@pytest.mark.old_versions
def test_rides_in_numpy(engine, table):
    one, other = fit_rides(TABLES[table](), engine, "numpy"), plain_fit(engine, table)
    assert_same_bits(one, other)
    assert_same_values(one, other, table)
    assert one.chance_level().equals(other.chance_level())


@pytest.mark.slow
@pytest.mark.old_versions
def test_fidelity_in_numpy():
    assert fit_rides(rides("classes"), "direct", "numpy").fidelity == plain_fit("direct", "classes").fidelity


@on_rides
@pytest.mark.essential
def test_rides_on_a_gpu(engine, table, device):
    df = TABLES[table]()
    columns = {**{name: df[name].to_numpy() for name in df}, **to_device(df.select_dtypes(["number", bool]), device)}
    explainer = fit_rides(columns, engine, "cuda")
    assert explainer.backend_used == "cuda"
    assert_same_tables(explainer, plain_fit(engine, table))
    assert_same_values(explainer, plain_fit(engine, table), table)


@on_rides
@pytest.mark.old_versions
def test_rides_on_threads(engine, table):
    """A long table is shared out as it is. A short one would be too short to share."""
    expected = plain_fit(engine, table)
    with nullcontext() if "sampled" in table else work_sizes.cpu_work_in_pieces_of(rows=70):
        explainer = fit_rides(TABLES[table](), engine, threads=3)
        assert_same_bits(explainer, expected)
        assert_same_values(explainer, expected, table)


@on_rides
def test_rides_with_rows_and_categories_in_another_order(engine, table):
    df = TABLES[table]().sample(frac=1, random_state=0)
    df["city"] = pd.Categorical(df["city"], ["Lyon", "unused", "Oslo", "Bonn", "Graz"])
    assert_same_values(fit_rides(df, engine), plain_fit(engine, table), table)


@on_rides
def test_rides_counted(engine, table):
    df = TABLES[table]()
    counted = df[~df.index.duplicated()].assign(n=df.index.value_counts())
    explainer = fit_rides(counted, engine, count_col="n")
    assert_same_tables(explainer, plain_fit(engine, table), GLOBAL_TABLES)
    assert_same_values(explainer, plain_fit(engine, table), table)


@on_rides
def test_rides_in_partitions(engine, table):
    df = TABLES[table]()
    with pytest.importorskip("dask").config.set(scheduler="sync"):
        explainer = fit_rides(cut_up(df, [0, 0, 1, 700, len(df)]), engine)
    assert_same_tables(explainer, plain_fit(engine, table))
    assert_same_values(explainer, plain_fit(engine, table), table)
