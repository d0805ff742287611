"""Dask gives the bits of a fit in memory."""

import json
import os
import pickle
import signal

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.backends import Hardware, cuda, work
from xaio_gpu.cli import main
from xaio_gpu.counting import learning_sample
from xaio_gpu.results.new_rows import NewRows
from xaio_gpu.tables import order_statistics

from .helpers import assert_same_tables, customers, cut_up, one_warning, random_table
from .pairwise import pairwise

dask, dd, distributed = map(pytest.importorskip, ["dask", "dask.dataframe", "distributed"])

from xaio_gpu.tables import dask_source as dask_source  # noqa: E402  # They need Dask.
from xaio_gpu.tables import dask_workers  # noqa: E402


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


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(
        **options, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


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


@pytest.mark.parametrize(("scheduler", "tasks"), [("synchronous", 1), ("threads", 4)])
@pytest.mark.parametrize("budget", [None, 2**26])
def test_tasks_share_one_budget_on_a_gpu(scheduler, tasks, budget, device, monkeypatch):
    budgets = set()
    enter = cuda.CudaBackend.__enter__
    monkeypatch.setattr(cuda.CudaBackend, "__enter__", lambda self: budgets.add(self.memory_budget) or enter(self))
    monkeypatch.setattr(device, "free_bytes", lambda: 2**30)
    df, features, targets = random_table(0)
    with dask.config.set(scheduler=scheduler, num_workers=4):
        explainer = Explainer(backend="cuda", memory_budget=budget).fit(partitioned(df, 2), features, targets)
        explainer.explain().reason_codes().compute()
    assert budgets == {(budget or 2**29) // tasks}
    assert explainer.backend_used == "cuda"


@pytest.mark.slow
def test_worker_processes_share_a_gpu_unless_each_has_its_own(client):
    def see_gpus(names):
        os.environ["CUDA_VISIBLE_DEVICES"] = names

    first, second = client.nthreads()
    before = client.run(lambda: os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
    assert dask_workers.Workers(Hardware()).hardware.tasks_per_gpu == 2
    client.run(see_gpus, "0,1", workers=[first])
    client.run(see_gpus, "1,0", workers=[second])
    assert dask_workers.Workers(Hardware()).hardware.tasks_per_gpu == 1
    client.run(see_gpus, before[first])


@pytest.mark.slow
def test_gpu_that_fails_on_the_workers(device, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    for module, threshold in ((dask_source, "MIN_WORTHS_TO_DISTRIBUTE"), (work, "MIN_GPU_WORTHS")):
        monkeypatch.setattr(module, threshold, 1)
    df, features, targets = random_table(0, 100, [2, 3] * 3)
    expected = Explainer("LIDE", backend="cpu").fit(df, features, targets)
    working = Explainer("LIDE").fit(partitioned(df, 3), features, targets)
    assert working.backend_used == "cpu and cuda"  # the passes, and the solve
    assert_same(working, expected, df)

    monkeypatch.setattr(device, "launch", out_of_memory)
    with one_warning("out of memory"):
        explainer = Explainer("LIDE").fit(partitioned(df, 3), features, targets)
    assert explainer.backend_used == "cpu"
    assert_same(explainer, expected, df)

    monkeypatch.setattr(NewRows, "_is_on_device", True)
    new = df.assign(f0=9)
    with one_warning("out of memory"):
        values = explainer.explain(partitioned(new, 3), check_feed=False).to_frame()["shapley_value"].compute()
    assert values.tolist() == expected.explain(new, check_feed=False).values.ravel().tolist()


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
def test_quantiles_that_need_several_rounds(monkeypatch):
    for limit in ("MIN_FETCH_LIMIT", "MAX_FETCH_LIMIT", "BUCKETS"):
        monkeypatch.setattr(order_statistics, limit, 12)
    df = table_for("chance")[["income", "gain", "row", "chance"]]
    assert_same(*both(df, partitioned(df, 7), target_cols="chance"), df)


@pytest.mark.slow
def test_wide_solve_is_spread_over_the_workers(client, monkeypatch):
    monkeypatch.setattr(dask_source, "MIN_WORTHS_TO_DISTRIBUTE", 0)
    df, _, targets = random_table(0, 400, [2, 3, 4] * 3, classes=3)
    with distributed.get_task_stream() as stream:
        one, other = both(df, partitioned(df, 2), "LIDE", width=9, target_cols=targets)
    assert_same(one, other, df)
    assert sum("_sum_range" in str(task["key"]) for task in stream.data) >= 16


def test_only_summaries_reach_the_client(monkeypatch):
    received = []
    merged = dask_workers.Workers.merged

    def spy(self, tasks, combine):
        received.append(merged(self, tasks, combine))
        return received[-1]

    monkeypatch.setattr(dask_workers.Workers, "merged", spy)
    monkeypatch.setattr(learning_sample, "MAX_RECORDS", 500)
    monkeypatch.setattr(learning_sample, "BUCKETS", 2**10)
    df = raw(30_000)[["name", "row", "plan", "income", "churn"]]
    Explainer().fit(partitioned(df, 3), target_cols="churn")
    assert b"person" not in pickle.dumps(received)
    assert max(len(pickle.dumps(one)) for one in received) < 2 * len(df)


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
