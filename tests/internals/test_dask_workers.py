"""What Dask's workers are given, what they send back, and how they share a GPU."""

import gc
import os
import pickle

import pytest

from xaio_gpu import Explainer
from xaio_gpu.backends import Hardware, cuda, work
from xaio_gpu.tables.partition import Partition

from ..helpers import customers, cut_up, one_warning, random_table
from ..test_dask import assert_same, both, partitioned

dask, distributed = map(pytest.importorskip, ["dask", "distributed"])

from xaio_gpu.tables import dask_source, dask_workers  # noqa: E402  # They need Dask.


@pytest.mark.parametrize(("scheduler", "tasks"), [("synchronous", 1), ("threads", 4)])
@pytest.mark.parametrize(("budget", "in_all"), [(None, 2**29), (2**26, 2**26)])
def test_tasks_share_one_budget_on_a_gpu(scheduler, tasks, budget, in_all, device, monkeypatch):
    budgets = set()
    enter = cuda.CudaBackend.__enter__
    monkeypatch.setattr(cuda.CudaBackend, "__enter__", lambda self: budgets.add(self.memory_budget) or enter(self))
    monkeypatch.setattr(device, "free_bytes", lambda: 2**30)
    df, features, targets = random_table(0)
    with dask.config.set(scheduler=scheduler, num_workers=4):
        explainer = Explainer(backend="cuda", memory_budget=budget).fit(partitioned(df, 2), features, targets)
        explainer.explain().reason_codes().compute()
    assert budgets == {in_all // tasks}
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

    monkeypatch.setattr(dask_source, "MIN_WORTHS_TO_DISTRIBUTE", 1)
    monkeypatch.setattr(work, "SOLVE", work.SOLVE._replace(cpu=1))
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

    monkeypatch.setattr(work, "NEW_ROWS", work.NEW_ROWS._replace(cpu=1))
    new = df.assign(f0=9)
    with one_warning("out of memory"):
        values = explainer.explain(partitioned(new, 3), check_feed=False).to_frame()["shapley_value"].compute()
    assert values.tolist() == expected.explain(new, check_feed=False).values.ravel().tolist()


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

    def bytes_received(rows):
        received.clear()
        df = customers(rows)[["name", "plan", "income", "churn"]].assign(row=range(5, rows + 5))
        Explainer().fit(partitioned(df, 3), target_cols="churn")
        assert b"person" not in pickle.dumps(received)
        return len(pickle.dumps(received))

    # Both tables fill the sample, so whatever grows is sent for each row.
    assert bytes_received(150_000) - bytes_received(100_000) < 2 * 50_000


@pytest.mark.parametrize("on_dask", [False, True])
def test_no_partition_waits_for_the_garbage_collector(on_dask):
    df = customers()

    def partitions():
        return sum(type(found) is Partition for found in gc.get_objects())

    gc.collect()
    before = partitions()  # Earlier tests' errors hold some.
    gc.disable()
    try:
        with dask.config.set(scheduler="sync"):
            Explainer().fit(cut_up(df, [0, 200, 400]) if on_dask else df, target_cols="income").sample()
        assert partitions() <= before
    finally:
        gc.enable()


def test_a_worker_hands_on_a_shared_value_without_reading_what_its_tasks_change():
    on_one_worker = pickle.loads(pickle.dumps(dask_workers.Workers.graph_node({"given": 1}).compute(scheduler="sync")))
    dask_workers.takes_graph_nodes(lambda value: value.update(cached=2))(on_one_worker)
    on_another = pickle.loads(pickle.dumps(on_one_worker))
    read = dask_workers.takes_graph_nodes(dict)
    assert (read(on_one_worker), read(on_another)) == ({"given": 1, "cached": 2}, {"given": 1})
