"""Dask gives the bits of a fit in memory."""

import json
import os
import signal

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from . import work_sizes
from .helpers import assert_same_tables, customers, cut_up
from .pairwise import pairwise

dask, dd, distributed = map(pytest.importorskip, ["dask", "dask.dataframe", "distributed"])


def raw(rows=1500):
    df, rng = customers(rows), np.random.default_rng(1)
    chance = rng.beta(2, 5, rows) * np.where(df["plan"] == "basic", 1, 0.5)
    return df.assign(
        row=df.index + 5,
        store_id=rng.zipf(1.5, rows) % 70,
        state=[f"s{n % 45}" for n in np.minimum(rng.geometric(0.03, rows), 44)],
        gain=np.where(rng.random(rows) < 0.9, 0, rng.random(rows) * 900).astype(np.float32),
        charge=df["income"].astype(str).mask(df["income"].isna(), " ").mask(df.index % 97 == 5, "unknown"),
        rooms=(df["calls"] % 3).mask(df.index < 300),
        late=np.where(df.index > rows - 9, "new", "old"),
        churn=df["churn"].mask(df.index % 50 == 0).mask(df.index > rows - 30, "paused"),
        chance=chance,
        rare=chance / 10,
        yes=(df["churn"] == "yes") * 1,
        no=((df["churn"] == "no") & (df.index % 40 > 0)) * 1,
    )


RAW, TARGETS = raw(), ["churn", "chance", "rare", "yes", "no"]


def table_for(target):
    return RAW.drop(columns=[name for name in TARGETS if name not in np.atleast_1d(target)])


def partitioned(df, parts):
    """With 7 parts, they are uneven, and two are empty."""
    if parts == 7:
        return cut_up(df, [0, 0, 3, 290, 290, 900, len(df) - 30, len(df)])
    return cut_up(df, np.linspace(0, len(df), parts + 1).astype(int))


def assert_same(one, other, df):
    assert_same_tables(one, other)
    assert one.explain(df, check_feed=False).values.tobytes() == other.explain(df, check_feed=False).values.tobytes()


def both(df, frame, engine="direct", features=None, width=6, backend="cpu", **options):
    return (
        Explainer(engine, number_of_features=width, backend=backend).fit(table, features, **options)
        for table in (frame, df)
    )


@pairwise(engine=["direct", "smoothed", "LIDE"], target=["churn", "income"], parts=[1, 2, 7])
@pytest.mark.slow
def test_on_two_worker_processes(engine, target, parts, client):
    df = table_for(target)
    assert_same(*both(df, partitioned(df, parts), engine, target_cols=target), df)


@pytest.mark.parametrize("engine", ["LIDE", "direct"])
@pytest.mark.parametrize("target", ["churn", "income", "calls", "member", "chance", "rare", ["yes", "no"]])
@pytest.mark.slow
def test_every_target_on_the_local_scheduler(target, engine):
    df, forced = table_for(target), ["store_id", "state", "gain", "charge", "rooms", "late", "joined"]
    assert_same(*both(df, partitioned(df, 7), engine, width=8, target_cols=target, always_include=forced), df)


@pytest.mark.old_versions
def test_options(backend):
    df, options = table_for(["yes", "no"]), {"bins": {"calls": False, "income": [1000, 5000], "rooms": 2, None: 3}}
    features = ["calls", "income", "rooms", "joined", "town"]
    fits = both(df, partitioned(df, 2), "LIDE", features, backend=backend, target_cols=["yes", "no"], **options)
    assert_same(*fits, df)


@pytest.mark.old_versions
def test_categories_that_differ_between_partitions():
    df = table_for("churn")[["plan", "town", "late", "churn"]]
    frame = partitioned(df, 7).map_partitions(
        lambda part: part.astype("category"), meta=df[:0].astype("category"), enforce_metadata=False
    )
    assert_same(*both(df, frame, target_cols="churn"), df)


@pytest.mark.parametrize(
    "values",
    [
        pd.array([None] * 300 + [2**60, 2**60 + 1] * 150, "Int64"),
        pd.array([None, 5] * 150 + [2**60 + n % 30 for n in range(300)], "Int64"),
        pd.array([None if n % 50 == 0 else 2**60 + n % 25 for n in range(600)], "Int64"),
        np.array([1, 2] * 150 + [2**63, 2**63 + 1] * 150, "u8"),
        ["<other>"] * 100 + ["a"] * 200 + [f"r{n % 120}" for n in range(300)],
    ],
    ids=range(5),
)
@pytest.mark.old_versions
def test_awkward_values(values):
    df = pd.DataFrame({"x": values, "y": np.arange(600) % 7 < 3})
    one, other = both(df, partitioned(df, 2), "LIDE", target_cols="y")
    assert_same(one, other, df)
    assert other.explain(df).values.tobytes() == other.explain().values.tobytes()
    assert other.preparation["levels"][0] > 2


@pytest.mark.slow
@work_sizes.quantiles_found_in_many_rounds()
def test_quantiles_that_need_several_rounds():
    df = table_for("chance")[["income", "gain", "row", "chance"]]
    assert_same(*both(df, partitioned(df, 7), target_cols="chance"), df)


@pytest.mark.slow
def test_killed_worker_changes_no_bit(client, tmp_path):
    def die_once(part):
        if len(part) > 500 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    df = table_for("churn")
    assert_same(*both(df, partitioned(df, 7).map_partitions(die_once, meta=df[:0]), target_cols="churn"), df)
    assert (tmp_path / "died").exists()


@pytest.mark.slow
def test_explaining_is_lazy_and_partitioned(client, tmp_path):
    df = table_for("churn")
    explainer, in_memory = both(df, partitioned(df, 7), target_cols="churn", id_col="name")
    lazy = explainer.explain(partitioned(df, 7))
    expected = in_memory.explain(df)
    assert lazy.to_frame().npartitions == 7
    assert lazy.to_frame()["shapley_value"].compute().tolist() == expected.values.ravel().tolist()
    lazy.to_parquet(tmp_path / "out", top_k=2)
    assert pd.read_parquet(tmp_path / "out").to_dict("list") == expected.reason_codes(2).to_dict("list")
    with pytest.raises(ValueError, match="not an empty folder"):
        lazy.to_parquet(tmp_path / "out")
    with pytest.raises(ValueError, match="'plan' is not in the table"):
        explainer.explain(partitioned(df.drop(columns="plan"), 2))
    with pytest.raises(AttributeError, match="Call to_frame"):
        _ = lazy.values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda df: df[:0], "table is empty"),
        (lambda df: df.assign(churn=np.nan), "No row has a target"),
        (lambda df: df.assign(churn="x"), "only the class"),
    ],
)
def test_bad_tables(change, message):
    with pytest.raises(ValueError, match=message):
        Explainer().fit(partitioned(change(table_for("churn")), 2), target_cols="churn")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(3):
        table_for("churn")[500 * number : 500 * number + 500].to_parquet(
            tmp_path / "data" / f"part{number}.parquet", index=False
        )
    return tmp_path / "data"


@pytest.mark.slow
def test_commands(folder, cluster, capsys, monkeypatch):
    monkeypatch.chdir(folder.parent)
    expected = Explainer().fit(table_for("churn"), target_cols="churn", id_col="name")
    for number, source in enumerate([["data"], ["data/part*.parquet", "--scheduler", cluster.scheduler_address]]):
        assert (
            main(
                [
                    "explain",
                    *source,
                    "--target",
                    "churn",
                    "--id",
                    "name",
                    "--json",
                    "--save",
                    "fit",
                    "--out",
                    "tables",
                    "--report",
                    "a.html",
                ]
            )
            == 0
        )
        assert json.loads(capsys.readouterr().out)["ranking"] == expected.global_explainability.to_dict("records")
        assert main(["apply", "fit", *source, "--out", f"out{number}", "--report", "b.html"]) == 0
        assert pd.read_parquet(f"out{number}").to_dict("list") == expected.explain(RAW).reason_codes().to_dict("list")
        capsys.readouterr()


def test_output_stays_out_of_the_input(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.parent)
    assert main(["explain", "data", "--target", "churn", "--save", "fit"]) == 0
    before = {file: file.read_bytes() for file in folder.iterdir()}
    for command in (
        "explain data --target churn --save data/part0.parquet",
        "explain data/*.parquet --target churn --report data/part0.parquet",
        "explain data/*.parquet --target churn --out data --format parquet",
        "explain data --target churn --out data/tables",
        "apply fit data --out data/out",
    ):
        assert main(command.split()) == 1
        assert "would replace the input" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.old_versions
def test_folder_of_keys_with_other_spellings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    df = RAW[["name", "plan", "calls", "churn"]].assign(plan=RAW["plan"].mask(RAW.index % 9 == 0))
    df.astype({"name": "category"}).rename(columns=str.upper).to_parquet("data", partition_cols=["PLAN"], index=False)
    fitted = Explainer().fit(df, target_cols="churn", id_col="name")
    fitted.save("fit")
    assert main(["apply", "fit", "data", "--out", "out"]) == 0
    found, expected = (
        t.set_index("id")["sentence"].to_dict() for t in (pd.read_parquet("out"), fitted.explain(df).reason_codes())
    )
    assert found == expected


@pytest.mark.parametrize("damage", ["cut off", "inside", "a column"])
@pytest.mark.slow
def test_unreadable_partition_is_named_and_leaves_no_output(damage, folder, capsys, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert main(["explain", "data", "--target", "churn", "--save", "fit"]) == 0
    frame, whole = dd.read_parquet(folder), (folder / "part2.parquet").read_bytes()
    (folder / "part2.parquet").write_bytes(
        whole[:999] if damage == "cut off" else bytes(len(whole) // 2) + whole[len(whole) // 2 :]
    )
    if damage == "a column":
        table_for("churn").drop(columns="plan").to_parquet(folder / "part2.parquet", index=False)
    with pytest.raises(ValueError, match=r"part2\.parquet"):
        Explainer().fit(frame, target_cols="churn")
    for command in (["explain", "data", "--target", "churn", "--out", "out"], ["apply", "fit", "data", "--out", "out"]):
        assert main(command) == 1
        assert "part2.parquet" in capsys.readouterr().err
    assert sorted(os.listdir()) == ["data", "fit"]
