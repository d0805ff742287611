"""A Parquet path, an Arrow dataset, a Polars LazyFrame and a DuckDB relation give the bits of a table in memory."""

import decimal
import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest

from xaio_gpu import BrokenFeedError, Explainer, Fairness, compare_importances, explain_gap, permutation_importance

from . import work_sizes
from .helpers import assert_same_bits, assert_same_tables, customers

SMALL = 250_000  # a budget that cuts these tables into batches of some hundred rows, and holds none of them
KINDS = ["file", "folder", "dataset", "polars", "duckdb"]


def raw(rows=1500):
    df = customers(rows)
    late = df.index > rows - 40
    return df.assign(
        rooms=(df["calls"] % 3).astype("Int64").mask(df.index < 300),
        # Later batches bring new categories, whose order as text differs from their natural order.
        grade=pd.Categorical(np.where(late, "g10", np.where(df["calls"] > 40, "g2", "g9"))),
        town=df["town"].mask(df.index % 9 == 0, df["town"].str.upper() + "."),
        churn=df["churn"].mask(df.index % 50 == 0),
    )


TABLE = pa.Table.from_pandas(raw(), preserve_index=False)


def stored(table, kind, folder):
    """The table as one of the kinds that are read in batches, and what its own library loads into memory."""
    folder = folder / f"{kind}{len(list(folder.iterdir()))}"
    folder.mkdir()
    if kind == "folder":
        for number, start in enumerate(range(0, len(table), 230)):
            pyarrow.parquet.write_table(table[start : start + 230], folder / f"part.{number}.parquet")
        return folder, table
    path = folder / "table.parquet"
    pyarrow.parquet.write_table(table, path, row_group_size=1 + len(table) // 4)
    if kind == "polars":
        frame = pytest.importorskip("polars").scan_parquet(path)
        return frame, frame.collect()
    if kind == "duckdb":
        relation = connect().read_parquet(str(path))
        return relation, pa.table(relation)
    return pyarrow.dataset.dataset(path) if kind == "dataset" else str(path), table


def connect():
    return pytest.importorskip("duckdb").connect(config={"autoinstall_known_extensions": False})


def query_of(tables):
    """A query that gives the next of these tables on each run, and the columns that each run was asked for."""
    polars = pytest.importorskip("polars")
    register = pytest.importorskip("polars.io.plugins").register_io_source
    frames = map(polars.from_arrow, tables)
    first = next(frames)
    frames = itertools.chain([first], frames)
    reads = []

    def run(columns, *_):
        reads.append(columns or first.columns)
        return iter([next(frames).select(reads[-1])])

    return register(run, schema=first.schema), reads


def shuffled(table):
    return (table.take(np.random.default_rng(seed).permutation(len(table))) for seed in itertools.count())


@pytest.fixture(scope="module")
def fitted():
    return Explainer(memory_budget=SMALL).fit(TABLE, target_cols="churn")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.old_versions
def test_fit(kind, tmp_path):
    table, in_memory = stored(TABLE, kind, tmp_path)
    options = {"target_cols": "churn", "always_include": ["grade", "town", "rooms"]}
    expected = Explainer("LIDE").fit(in_memory, **options)
    for budget in (SMALL, None):
        explainer = Explainer("LIDE", memory_budget=budget).fit(table, **options)
        assert_same_bits(explainer, expected)
        assert_same_tables(explainer, expected)
        assert explainer.fit_id == expected.fit_id


@pytest.mark.parametrize("target", ["churn", pytest.param("income", marks=pytest.mark.slow)])
def test_default_engine(target, backend, tmp_path):
    explainer = Explainer(backend=backend, memory_budget=SMALL).fit(
        stored(TABLE, "file", tmp_path)[0], target_cols=target
    )
    expected = Explainer().fit(TABLE, target_cols=target)
    assert (explainer.fit_id, explainer.backend_used) == (expected.fit_id, backend)
    assert_same_bits(explainer, expected)
    assert explainer.sample_ids_to_display.equals(expected.sample_ids_to_display)
    pd.testing.assert_frame_equal(explainer.segments(), expected.segments())
    batches = list(explainer.explain().batches())
    assert len(batches) > 2
    assert np.array_equal(np.concatenate([batch.values for batch in batches]), expected.explain().values)
    assert np.array_equal(np.concatenate([batch.ids for batch in batches]), expected.explain().ids)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.old_versions
def test_new_rows(kind, fitted, tmp_path):
    table, in_memory = stored(TABLE, kind, tmp_path)
    expected = fitted.explain(in_memory)
    reasons = expected.reason_codes(2, keep="name")
    explanation = fitted.explain(table)
    batches = [batch.reason_codes(2, keep="name") for batch in explanation.batches(keep="name")]
    assert len(batches) > 1
    pd.testing.assert_frame_equal(pd.concat(batches, ignore_index=True), reasons)
    assert explanation.values.tobytes() == expected.values.tobytes()
    pd.testing.assert_frame_equal(explanation.reason_codes(2, keep="name"), reasons)
    pd.testing.assert_frame_equal(fitted.drift(table), fitted.drift(in_memory))


@pytest.mark.parametrize("name", ["reasons.parquet", "reasons"])
def test_results_as_parquet(name, fitted, tmp_path):
    path, _ = stored(TABLE, "file", tmp_path)
    explanation, expected = fitted.explain(path, id_col="name"), fitted.explain(TABLE, id_col="name")
    explanation.to_parquet(tmp_path / name, 2, keep=["rooms"])
    written, reasons = pd.read_parquet(tmp_path / name), expected.reason_codes(2, keep=["rooms"])
    for column in ("id", "worth", "REASON_CODE", "sentence"):
        assert written[column].tolist() == reasons[column].tolist()
    assert written["rooms"].isna().sum() == 300
    explanation.values_to_parquet(tmp_path / "values.parquet", "no")
    values = pd.read_parquet(tmp_path / "values.parquet")
    assert list(values) == ["id", "worth", *(f"shapley_{feature}" for feature in expected.feature_names)]
    assert np.array_equal(values.iloc[:, 2:], expected.values[:, :, 0])
    with pytest.raises(ValueError, match="would replace the input"):
        explanation.to_parquet(path)
    with pytest.raises(ValueError, match="not an empty folder"):
        explanation.to_parquet(tmp_path)


def test_feed_is_judged_as_a_whole(fitted, tmp_path):
    df = raw()
    fitted.explain(stored(pa.table(df.assign(plan=df["plan"].mask(df.index < 600))), "file", tmp_path)[0])
    broken, _ = stored(pa.table(df.assign(plan="unknown")), "file", tmp_path)
    for call in (fitted.explain, fitted.check_feed, lambda path: fitted.check_feed([path, path])):
        with pytest.raises(BrokenFeedError, match="plan"):
            call(broken)
    assert len(fitted.explain(broken, check_feed=False)) == len(df)


@pytest.mark.parametrize("budget", [SMALL, None])
def test_gap_and_fairness(budget, tmp_path):
    path, _ = stored(TABLE.append_column("score", pa.array((raw()["churn"] == "yes") * 0.8)), "file", tmp_path)
    in_memory = pyarrow.parquet.read_table(path)
    with work_sizes.default_memory_budget(budget):
        gaps = [explain_gap(table, "churn", "member") for table in (path, in_memory)]
        audits = [Fairness().fit(table, ["plan"], predict_col="churn", favourable="no") for table in (path, in_memory)]
        assert gaps[0].sentence == gaps[1].sentence
        pd.testing.assert_frame_equal(*(audit.proxies for audit in audits))
        assert audits[0].explain_gap("plan").sentence == audits[1].explain_gap("plan").sentence


@pytest.mark.parametrize("budget", [SMALL, None])
def test_target_beside_the_table(budget, tmp_path):
    X, y = TABLE.drop_columns("churn"), raw()["churn"]
    path, _ = stored(X, "file", tmp_path)
    explainer = Explainer("LIDE", memory_budget=budget)
    assert_same_bits(explainer.fit(path, y), Explainer("LIDE").fit(X, y))
    for other in (y[:-1], pd.concat([y, y])):
        with pytest.raises(ValueError, match=f"X has 1,500 rows, but y has {len(other):,}"):
            explainer.fit(path, other)


@pytest.mark.parametrize("position", [0, 1200, 6000])
def test_total_is_left_out(position, tmp_path, rng):
    df = pd.DataFrame({"shop": rng.choice(["a", "b"], 6000), "sold": rng.poisson(900, 6000), "y": rng.random(6000)})
    total = pd.DataFrame([{"shop": "Total", "sold": df["sold"].sum(), "y": df["y"].sum()}])
    table = pa.table(pd.concat([df[:position], total, df[position:]], ignore_index=True))
    explainer = Explainer("LIDE", memory_budget=SMALL).fit(stored(table, "file", tmp_path)[0], target_cols="y")
    assert len(explainer.explain()) == 6000
    assert_same_tables(explainer, Explainer("LIDE").fit(table, target_cols="y"))


def test_more_distinct_values_than_the_budget_holds(tmp_path, rng):
    stems = [f"{stem} {n}" for n in range(400) for stem in ("Straße", "road")]
    labels = pd.Series(rng.choice(stems, 4000, p=np.arange(800) ** 2 / (np.arange(800) ** 2).sum()))
    columns = {
        "street": labels.mask(rng.random(4000) < 0.3, labels.str.title() + " "),
        "serial": rng.permutation(4000),
        "price": pa.array([decimal.Decimal(int(n)) / 100 for n in rng.integers(0, 90_000, 4000)]),
        "y": rng.random(4000) < 0.3,
    }
    table = pa.table(columns)
    explainer = Explainer("LIDE", memory_budget=SMALL).fit(stored(table, "file", tmp_path)[0], target_cols="y")
    assert_same_tables(explainer, Explainer("LIDE").fit(table, target_cols="y"))


@pytest.mark.parametrize("kind", KINDS)
def test_names_are_only_names(kind, tmp_path, rng):
    names = ['a"; select 1; --', "a.b", "*", "^a.*$", "order", " é "]
    table = pa.table({name: rng.integers(0, 3, 300) for name in ["a", *names]})
    fits = (Explainer("LIDE").fit(one, names[1:], names[0]) for one in stored(table, kind, tmp_path))
    assert_same_bits(*fits)


def test_folders_named_by_a_key(tmp_path):
    table = TABLE.select(["calls", "member", "plan", "churn"]).drop_null().sort_by("churn")
    pyarrow.parquet.write_to_dataset(table, tmp_path, ["churn"])
    explainer = Explainer("LIDE", memory_budget=SMALL // 2).fit(tmp_path, target_cols="churn")
    assert_same_tables(explainer, Explainer("LIDE").fit(table, target_cols="churn"))


def test_join_whose_tables_share_a_name():
    connection = connect()
    left = connection.sql("select range as k, range % 2 as v from range(200)").set_alias("l")
    right = connection.sql("select range as k, range % 3 = 0 as y, range % 3 as V from range(200)").set_alias("r")
    explainer = Explainer("LIDE").fit(left.join(right, "k"), ["v", "V"], "y")
    assert explainer.top_features["feature"][0] == "V"


def test_reads_are_few_and_narrow():
    options = {"feature_cols": ["plan", "income", "calls"], "target_cols": "churn"}
    query, reads = query_of(itertools.repeat(TABLE))
    Explainer().fit(query, **options).explain().reason_codes()
    assert len(reads) == 1
    Explainer(memory_budget=SMALL // 2).fit(query, **options)
    assert len(reads) <= 22
    assert {name for names in reads for name in names} == {"plan", "income", "calls", "churn"}


def test_memory_does_not_grow_with_the_rows(tmp_path, rng):
    def peak(rows):
        x = rng.normal(size=rows)
        path, _ = stored(pa.table({"x": x, "z": rng.integers(0, 5, rows), "y": x > 0}), "file", tmp_path)
        tracemalloc.start()
        explainer = Explainer("LIDE", backend="numpy", memory_budget=2**22).fit(path, target_cols="y")
        explainer.explain(path).values_to_parquet(tmp_path / f"{rows}.parquet")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)
    assert peak(400_000) < 1.5 * peak(100_000)


def test_rows_in_another_order_on_each_run():
    table = pa.table(raw(4000)[["name", "plan", "income", "churn"]])
    query, _ = query_of(shuffled(table))
    expected = Explainer("LIDE").fit(table, target_cols="churn", id_col="name")
    explainer = Explainer("LIDE", memory_budget=SMALL).fit(query, target_cols="churn", id_col="name")
    assert_same_tables(explainer, expected)
    assert set(explainer.sample_ids_to_display) == set(expected.sample_ids_to_display)
    ids = table["name"][:50].to_pylist()
    assert np.array_equal(explainer.explain(query).with_ids(ids).values, expected.explain(table[:50]).values)

    without_ids = Explainer("LIDE", memory_budget=SMALL).fit(query, ["plan", "income"], "churn")
    assert_same_tables(without_ids, expected, ["global_explainability"])
    for by_position in (
        without_ids.sample,
        lambda: next(without_ids.explain(query).batches()),
        lambda: without_ids.explain(query).reason_codes(keep="name"),
        lambda: without_ids.fit(query, ["plan", "income"], y=table["churn"].to_numpy()),
    ):
        with pytest.raises(ValueError, match=r"LazyFrame gave .* in another order.*Sort it"):
            by_position()


@pytest.mark.parametrize("change", ["fewer rows", "a value", "a label", "one column's order"])
def test_other_rows_on_a_later_run(change):
    df = raw(4000)[["plan", "calls", "churn"]]
    changed = {
        "fewer rows": df[1:],
        "a value": df.assign(calls=df["calls"].mask(df.index == 5, 41)),
        "a label": df.assign(plan=df["plan"].replace("pro", "plus")),
        "one column's order": df.assign(calls=df["calls"].to_numpy()[::-1]),
    }[change]
    tables = [pa.Table.from_pandas(one, preserve_index=False) for one in (df, changed)]

    def fit(budget):
        query, _ = query_of(itertools.chain(tables[:1], itertools.repeat(tables[1])))
        return Explainer("LIDE", memory_budget=budget).fit(query, target_cols="churn")

    assert_same_bits(fit(None), Explainer("LIDE").fit(df, target_cols="churn"))
    with pytest.raises(ValueError, match=r"gave other rows.*Save it as Parquet"):
        fit(SMALL)


def test_connection_is_left_free_and_is_not_pickled():
    connection = connect()
    relation = connection.sql("select sin(range) as x, range % 3 as z, cos(range) as y from range(20000)")
    explainer = Explainer("LIDE", memory_budget=SMALL).fit(relation, target_cols="y")
    next(explainer.explain().batches())
    assert connection.execute("select 1").fetchall() == [(1,)]
    copy = pickle.loads(pickle.dumps(explainer))
    assert copy.explain(relation).values.tobytes() == explainer.explain().values.tobytes()
    with pytest.raises(ValueError, match="DuckDB relation, which a pickle"):
        copy.sample()


@pytest.mark.parametrize("kind", KINDS[:1] + KINDS[2:])
def test_no_rows(kind, fitted, tmp_path):
    table, _ = stored(TABLE[:0], kind, tmp_path)
    with pytest.raises(ValueError, match="The table is empty"):
        Explainer().fit(table, target_cols="churn")
    fitted.explain(table).to_parquet(tmp_path / "none.parquet")
    assert len(fitted.explain(table)) == len(pd.read_parquet(tmp_path / "none.parquet")) == 0


def test_refusals(fitted, tmp_path):
    (tmp_path / "table.csv").write_text("a,churn\n1,2\n")
    folder, _ = stored(TABLE, "folder", tmp_path)
    (folder / "part.3.parquet").write_bytes(b"PAR1")
    for table, error, message in [
        (tmp_path / "absent", ValueError, "holds or matches no file"),
        (tmp_path / "table.csv", ValueError, "not a Parquet file.*read_csv"),
        (folder, ValueError, r"Cannot read .*part\.3\.parquet"),
        ("memory://table.parquet", ValueError, "is an address"),
        (TABLE.to_reader(), TypeError, r"only once.*read_all\(\)"),
    ]:
        with pytest.raises(error, match=message):
            Explainer().fit(table, target_cols="churn")
    pd.testing.assert_frame_equal(fitted.drift(TABLE.to_reader(500)), fitted.drift(TABLE))
    with pytest.raises(ValueError, match="id_col is 'name', but no new rows"):
        fitted.explain(id_col="name")


def test_report_of_new_rows(fitted, tmp_path):
    path, _ = stored(TABLE, "file", tmp_path)
    for number, table in enumerate([path, TABLE]):
        fitted.report(tmp_path / f"{number}.html", [3, 1400], df=table)
    assert (tmp_path / "0.html").read_text("utf-8") == (tmp_path / "1.html").read_text("utf-8")
    fitted.report(tmp_path / "some.html", df=path, rows=5)


@pytest.mark.slow
def test_models_need_the_rows_in_memory(tmp_path):
    tree = pytest.importorskip("sklearn.tree").DecisionTreeClassifier(max_depth=2, random_state=0)
    path, table = stored(TABLE.select(["calls", "member", "churn"])[:300], "file", tmp_path)
    studies = [compare_importances(one, "churn", tree, n_repeats=1) for one in (path, table)]
    pd.testing.assert_frame_equal(*(study.importances for study in studies))
    with pytest.raises(TypeError, match="Load anything else into memory"):
        permutation_importance(studies[0].model, path, table["churn"], metric="accuracy")


@pytest.mark.parametrize("kind", ["polars", "duckdb"])
def test_only_earlier_results_are_replaced(kind, fitted, tmp_path):
    table, _ = stored(TABLE, kind, tmp_path)
    (source,) = tmp_path.rglob("*.parquet")
    explanation = fitted.explain(table)
    with pytest.raises(ValueError, match="holds no earlier results"):
        explanation.to_parquet(source)
    assert pyarrow.parquet.read_table(source).column_names == TABLE.column_names
    for write in (explanation.to_parquet, explanation.values_to_parquet, explanation.to_parquet):
        write(tmp_path / "out.parquet")
    assert "sentence" in pd.read_parquet(tmp_path / "out.parquet")
    with pytest.raises(ValueError, match="name of a CSV file"):
        explanation.to_parquet(tmp_path / "out.csv")


@pytest.mark.parametrize("pattern", ["", "*", "*/*.parquet", "**/*.parquet"])
def test_a_pattern_keeps_the_keys_of_folders_and_nothing_is_written_among_them(pattern, tmp_path):
    folder = tmp_path / "table"
    raw()[["plan", "calls", "churn"]].to_parquet(folder, partition_cols=["plan"])
    explainer = Explainer("LIDE").fit(folder / pattern, target_cols="churn")
    assert set(explainer.explain().feature_names) == {"plan", "calls"}
    inside = next(folder.iterdir()) / "out.parquet"
    for write in (explainer.save, explainer.report, explainer.explain().to_parquet):
        with pytest.raises(ValueError, match="would replace the input, or add to it"):
            write(inside)


@pytest.mark.parametrize(
    "pair",
    [("2024-03-01", "2024-07-01"), ("x" * 20 + "1" + "x" * 20, "x" * 41), (decimal.Decimal(100), decimal.Decimal(356))],
)
def test_a_change_in_the_middle_of_a_value_is_noticed(pair, tmp_path):
    def write(values):
        pyarrow.parquet.write_table(pa.table({"x": values * 4000, "y": [0, 1] * 4000}), tmp_path / "t.parquet")

    write(pair)
    explainer = Explainer("LIDE", memory_budget=20_000).fit(tmp_path / "t.parquet", target_cols="y")
    write(pair[::-1])
    with pytest.raises(ValueError, match="gave other rows"):
        explainer.explain().to_numpy()


def test_ids_that_pandas_saved_as_a_range(tmp_path):
    raw().set_axis(pd.RangeIndex(1000, 4000, 2, name="id")).to_parquet(tmp_path / "t.parquet")
    explainer = Explainer("LIDE", memory_budget=SMALL).fit(tmp_path / "t.parquet", ["plan", "calls"], "member")
    for explanation in (explainer.explain(), explainer.explain(tmp_path / "t.parquet")):
        assert explanation.ids.tolist() == list(range(1000, 4000, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_ids_and_kept_columns_keep_their_types_from_batch_to_batch(kind, tmp_path):
    rows = len(TABLE)
    late = {"flag": True, "list": [1, 2], "bytes": b"a", "price": decimal.Decimal("12.50")}
    kept = {name: [None] * (rows - 1) + [value] for name, value in late.items()}
    columns = {"id": [*map(decimal.Decimal, range(rows))], **kept}
    table, _ = stored(pa.table({"plan": TABLE["plan"], "member": TABLE["member"], **columns}), kind, tmp_path)
    explainer = Explainer("LIDE", memory_budget=20_000).fit(table, ["plan"], "member")
    explainer.explain(table).to_parquet(tmp_path / "reasons.parquet", keep=list(kept))
    explainer.explain().values_to_parquet(tmp_path / "values.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "reasons.parquet", columns=list(columns)).to_pydict() == columns
    for name in ("reasons.parquet", "values.parquet"):
        assert pd.read_parquet(tmp_path / name)["id"].tolist() == columns["id"]


def test_a_failed_write_leaves_the_connection_free(fitted, tmp_path):
    connection = connect()
    explanation = fitted.explain(connection.read_parquet(stored(TABLE, "file", tmp_path)[0]))
    for options, message in (({"exclude": "absent"}, "exclude names"), ({"keep": "room"}, "rooms")):
        with pytest.raises(ValueError, match=message) as _still_alive:
            explanation.to_parquet(tmp_path / "out.parquet", **options)
        assert connection.sql("select 1").fetchall() == [(1,)]


def test_files_that_pandas_saved_with_other_types_and_indexes(tmp_path):
    df = raw()[["plan", "town", "calls", "churn"]]
    parts = [df[:500], df[500:1000].astype({"plan": "category", "calls": str}), df[1000:].sample(300, random_state=0)]
    parts[2] = parts[2].assign(town=np.nan)
    for number, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{number}.parquet")
    whole = pd.concat(parts, ignore_index=True).astype({"calls": str})
    found, expected = (Explainer("LIDE").fit(table, target_cols="churn") for table in (tmp_path, whole))
    assert found.explain().values.tobytes() == expected.explain().values.tobytes()


def test_a_type_that_arrow_lacks_matters_only_in_a_column_that_is_read():
    polars = pytest.importorskip("polars")
    wide = polars.Series([[1]] * 40, dtype=polars.List(polars.Int128))
    frame = polars.LazyFrame({"x": [0, 1] * 20, "y": [0, 1] * 20, "wide": wide})
    assert Explainer("LIDE").fit(frame, ["x"], "y").explain().feature_names == ["x"]
    with pytest.raises(TypeError, match=r"'wide' .* which Arrow lacks"):
        Explainer("LIDE").fit(frame, target_cols="y")
