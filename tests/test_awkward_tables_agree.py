"""One table has one answer: in memory or on Dask, fitted or new, whole or row by row, written out or counted."""

import re
from contextlib import nullcontext
from functools import cache

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, plot

from . import work_sizes
from .awkward import COLUMNS, awkward_table
from .helpers import GLOBAL_TABLES, LOCAL_TABLES, SAMPLE_RECORDS, assert_same_tables, customers, cut_up

dask = pytest.importorskip("dask")

SEEDS = [seed if seed % 8 in (1, 2, 4, 7) else pytest.param(seed, marks=pytest.mark.slow) for seed in range(16)]
FAILED_ONCE = ["dates, with 0 for none", "<10 among numbers", "2 and '2', pooled", "dates 300 ns apart"]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


def engine_of(seed):
    return "LIDE" if seed // 8 % 2 else "smoothed" if seed % 8 in (0, 4, 7) else "direct"


def random_cuts(seed, rows):
    """Uneven partitions, of which one is empty and one has a single row."""
    inner = np.random.default_rng(seed).integers(0, rows, 1 + seed % 3).tolist()
    return sorted([0, *inner, inner[0], inner[0] + 1, rows])


def reasons(explanation):
    return explanation.reason_codes().drop(columns="id")


def reasons_without_disclaimers(explanation):
    """Only a new row is told when its reasons do not account for its own score."""
    table = reasons(explanation)
    return table.assign(
        sentence=table["sentence"].str.replace(r"^.*do not account for\. By the reasons alone, ", "", regex=True),
        flags=table["flags"].str.replace(r"(; )?y: not accounted for$", "", regex=True),
    )


def assert_same_rows(one, other, reasons_of=reasons):
    for name in ("values", "residual", "support"):
        assert getattr(one, name).tobytes() == getattr(other, name).tobytes(), name
    assert one.data.tolist() == other.data.tolist()
    assert reasons_of(one).equals(reasons_of(other))


def assert_lazy_table_equals(lazy, table):
    text = [name for name in table if table[name].dtype.kind not in "if" or name == "target"]
    computed = lazy.compute().reset_index(drop=True)
    assert computed.astype(dict.fromkeys(text, str)).equals(table.astype(dict.fromkeys(text, str)))


@pytest.mark.parametrize("seed", SEEDS)
def test_memory_equals_dask_in_any_partitioning(seed):
    df, arguments = awkward_table(seed)
    arguments["num_samples_global_expl"] = 200 if seed % 5 == 0 else None
    in_memory = Explainer(engine_of(seed)).fit(df, **arguments)
    with work_sizes.few_values_fetched_at_once() if seed % 2 else nullcontext():
        on_dask = Explainer(engine_of(seed)).fit(cut_up(df, random_cuts(seed, len(df))), **arguments)
    assert_same_tables(on_dask, in_memory)
    assert on_dask.chance_level().equals(in_memory.chance_level())
    assert on_dask.fidelity == in_memory.fidelity
    assert_same_rows(on_dask.explain(df, check_feed=False), in_memory.explain(df, check_feed=False))
    assert on_dask.sample_ids_to_display.equals(in_memory.sample_ids_to_display)
    assert_same_rows(on_dask.sample(), in_memory.sample())
    assert np.asarray(on_dask.importance_values).tobytes() == in_memory.importance_values.tobytes()


@pytest.mark.parametrize("seed", SEEDS)
def test_new_rows_are_coded_as_the_fitted_ones(seed, tmp_path):
    df, arguments = awkward_table(seed + 100)
    features = [name for name in df if name in ("driver", "few labels")] if seed % 8 == 3 else None
    explainer = Explainer(engine_of(seed)).fit(df, features, **arguments)
    fitted = explainer.explain()
    explainer.save(tmp_path / "fit")
    for source in (explainer, Explainer.load(tmp_path / "fit")):
        again = source.explain(df.loc[fitted.ids])
        assert again.values.tobytes() == fitted.values.tobytes()
        assert again.residual.tobytes() == fitted.residual.tobytes()
    assert_same_rows(explainer.explain(df)[fitted.ids], fitted, reasons_without_disclaimers)
    for position in [*range(0, len(fitted), 100), len(fitted) - 1]:
        assert_same_rows(
            explainer.explain(df.loc[fitted.ids[[position]]]), fitted[position], reasons_without_disclaimers
        )


@pytest.mark.parametrize("name", COLUMNS)
def test_each_value_alone_gets_its_fitted_code(name):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"a": rng.integers(0, 3, 600), name: COLUMNS[name](rng, 600), "y": rng.random(600) < 0.5})
    explainer = Explainer("LIDE").fit(df, target_cols="y")
    codes = explainer.explain().codes
    _, first_of_each = np.unique(
        codes[:, explainer.explain().feature_names.index(name) if codes.shape[1] > 1 else 0], return_index=True
    )
    for row in [*first_of_each, 0, 599]:
        assert explainer.explain(df[row : row + 1]).codes.tolist() == codes[row : row + 1].tolist()


@pytest.mark.parametrize("name", FAILED_ONCE)
def test_columns_that_had_two_answers(name):
    rng = np.random.default_rng(0)
    a = rng.integers(0, 3, 600)
    df = pd.DataFrame({"a": a, "y": (rng.random(600) < 0.2 + 0.25 * a).astype(int), "x": COLUMNS[name](rng, 600)})
    in_memory = Explainer().fit(df, target_cols="y")
    assert "x" in in_memory.explain().feature_names
    assert_same_rows(in_memory.explain(df, check_feed=False), in_memory.explain())
    assert_same_rows(in_memory.explain(df.tail(1)), in_memory.explain()[-1])
    assert_same_tables(Explainer().fit(cut_up(df, [0, 200, 400, 600]), target_cols="y"), in_memory)


def counted(seed, records=200):
    df, arguments = awkward_table(seed, records)
    rng = np.random.default_rng(seed)
    counts = (
        np.where(rng.random(records) < 0.05, 30, rng.integers(0, 4, records)) if seed % 3 else np.ones(records, int)
    )
    if seed % 4 == 1:
        df["w"] = rng.lognormal(size=records) * (rng.random(records) < 0.9)
        arguments["weight_col"] = "w"
    return df.assign(n=counts), df.loc[df.index.repeat(counts)], arguments


def assert_counts_equal_rows(from_counts, expanded):
    assert_same_tables(from_counts, expanded, GLOBAL_TABLES)
    assert from_counts.preparation[:-1].equals(expanded.preparation)


@pytest.mark.parametrize("seed", SEEDS)
def test_counts_equal_the_expanded_table(seed):
    records, rows, arguments = counted(seed + 200)
    arguments["num_samples_global_expl"] = 150 if seed % 5 == 0 else None
    expanded = Explainer(engine_of(seed)).fit(rows, **arguments)
    from_counts = Explainer(engine_of(seed)).fit(records, count_col="n", **arguments)
    assert_counts_equal_rows(from_counts, expanded)
    assert_same_rows(from_counts.explain(rows), expanded.explain(rows))
    assert set(from_counts.explain().ids) == set(expanded.explain().ids)
    assert set(from_counts.sample_ids_to_display) == set(expanded.sample_ids_to_display)
    assert from_counts.chance_level(1).equals(expanded.chance_level(1))
    pd.testing.assert_frame_equal(from_counts.explain().global_importance(), expanded.explain().global_importance())
    on_dask = Explainer(engine_of(seed)).fit(cut_up(records, random_cuts(seed, 200)), count_col="n", **arguments)
    assert_same_tables(on_dask, from_counts)


@pytest.mark.parametrize("seed", [1, 4, 5, 13])
def test_counts_and_weights_on_every_back_end(seed, backend):
    records, rows, arguments = counted(seed)
    from_counts = Explainer(engine_of(seed), backend=backend).fit(records, count_col="n", **arguments)
    expanded = Explainer(engine_of(seed), backend="cpu").fit(rows, **arguments)
    assert_counts_equal_rows(from_counts, expanded)
    unseen = records.head(20).assign(driver=7)
    assert (
        from_counts.explain(unseen, check_feed=False).values.tobytes()
        == expanded.explain(unseen, check_feed=False).values.tobytes()
    )


@cache
def sampled_fit(seed):
    records, rows, arguments = counted(seed, 110_000)
    assert len(rows.drop_duplicates()) > SAMPLE_RECORDS
    return records, rows, arguments, Explainer(engine_of(seed), backend="cpu").fit(rows, **arguments)


@pytest.mark.parametrize(
    ("seed", "backend"), [(5, "numpy"), (5, "cpu"), (7, "cpu"), pytest.param(5, "cuda", marks=pytest.mark.gpu)]
)
@pytest.mark.slow
def test_a_table_long_enough_to_be_sampled(seed, backend):
    """Counted, partitioned and on any back end, it gives the fit of the expanded table. Seed 5 has weights."""
    records, rows, arguments, expanded = sampled_fit(seed)
    table = cut_up(records, random_cuts(seed, len(records))) if backend == "cpu" else records
    from_counts = Explainer(engine_of(seed), backend=backend).fit(table, count_col="n", **arguments)
    assert_counts_equal_rows(from_counts, expanded)
    assert_same_rows(*(one.explain(rows[::100], check_feed=False) for one in (from_counts, expanded)))
    assert from_counts.chance_level().equals(expanded.chance_level())


@pytest.mark.parametrize(("engine", "target"), [("direct", "churn"), ("LIDE", "income")])
def test_dask_fit_is_a_whole_fit(engine, target, tmp_path):
    df = customers()
    fits = {}
    for name, table in (("memory", df), ("dask", cut_up(df, [0, 0, 13, 14, 250, 400]))):
        explainer = fits[name] = Explainer(engine, tmp_path / name, 4).fit(table, target_cols=target, id_col="name")
        explainer.chance_level(2)
        explainer.report(tmp_path / name / "sample.html")
        explainer.report(tmp_path / name / "chosen.html", ids=df["name"][[300, 2]], df=df)
        explainer.report(tmp_path / f"{name}.html", ids=df["name"][[300, 2]])
    by_bins, by_own_values = (
        re.findall(r'"cells":\["[^"]*","[^"]*"', (tmp_path / f"{name}.html").read_text()) for name in ("dask", "memory")
    )
    assert by_bins == by_own_values != []
    files = sorted(path.name for path in (tmp_path / "memory").iterdir())
    assert len(files) == 13
    for name in files:
        assert (tmp_path / "dask" / name).read_text() == (tmp_path / "memory" / name).read_text(), name
    for name in LOCAL_TABLES:
        assert getattr(fits["dask"], name).npartitions == 5
        assert_lazy_table_equals(getattr(fits["dask"], name), getattr(fits["memory"], name))
    assert_lazy_table_equals(fits["dask"].explain().reason_codes(), fits["memory"].explain().reason_codes())
    with pytest.raises(ValueError, match="No explained row has the id 'nobody'"):
        fits["dask"].sample(ids=["nobody"])


def test_dask_fit_can_be_plotted():
    pytest.importorskip("matplotlib").use("Agg")
    df = customers()
    explainer = Explainer().fit(cut_up(df, [0, 200, 400]), target_cols="churn")
    assert len(plot.beeswarm(explainer).collections[0].get_offsets()) == 400
    assert len(plot.dependence(explainer, "plan").collections[0].get_offsets()) == 400
    assert plot.waterfall(explainer, id=399).get_title("left").endswith("row 399")
    assert plot.waterfall(explainer).get_title("left").endswith(f"row {explainer.sample_ids_to_display[0]}")
    pytest.importorskip("matplotlib.pyplot").close("all")


def test_per_row_results_read_nothing_until_computed():
    reads = []
    df = customers()
    frame = cut_up(df, [0, 200, 400]).map_partitions(lambda part: reads.append(1) or part, meta=df[:0])
    explainer = Explainer().fit(frame, target_cols="churn")
    reads.clear()
    lazy = explainer.local_reliability, explainer.importance_values, explainer.explain().to_frame()
    assert not reads
    lazy[0].compute()
    assert len(reads) == 2


@pytest.mark.parametrize("column", ["plan", "calls", "churn"])
def test_frame_that_changes_between_passes(column):
    df = customers()

    def reads_of_a_fit(changed_at):
        reads = []

        def fickle(part):
            reads.append(1)
            return part.assign(**{column: part[column].shift(200)}) if len(reads) == changed_at else part

        Explainer().fit(cut_up(df, [0, 400]).map_partitions(fickle, meta=df[:0]), ["plan", "calls"], "churn")
        return len(reads)

    last_read = reads_of_a_fit(changed_at=None)
    with pytest.raises(ValueError, match="changed between passes"):
        reads_of_a_fit(changed_at=last_read)
