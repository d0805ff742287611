"""What a fit of columns on the GPU compiles, and what it brings to the host."""

import sys
from unittest import mock

import numpy as np
import pytest

from xaio_gpu import Explainer
from xaio_gpu.counting import learning_sample
from xaio_gpu.tables import column_forms, order_statistics

from ..conftest import need


def columns_and_targets(rows):
    rng = np.random.default_rng(0)
    score = rng.normal(size=rows)
    columns = {
        "floats": score,
        "gaps": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)).astype(np.float32),
        "mostly zeros": np.where(rng.random(rows) < 0.8, 0, rng.lognormal(size=rows)),
        "integers": rng.integers(0, 40, rows),
        "flag": rng.random(rows) < 0.3,
        "code": rng.integers(0, 5, rows).astype(np.uint8),
    }
    score = score + rng.normal(size=rows)
    targets = {
        "two classes": score > 0,
        "three classes": np.digitize(score, [0, 1]),
        "probability": np.where(rng.random(rows) < 0.1, np.nan, 1 / (1 + np.exp(-score))),
        "amount": 10 * score,
    }
    return columns, targets


def fit_on(device, columns, **roles):
    on_device = {name: device.xp.asarray(values) for name, values in columns.items()}
    return Explainer(backend="cuda").fit(on_device, None, "y", **roles)


@pytest.fixture
def compiled(device):
    """The calls of CuPy's compiler, which has forgotten its earlier kernels."""
    device.xp.clear_memo()
    compiler = device.xp.cuda.compiler
    with mock.patch.object(compiler, "_compile_module_with_cache", wraps=compiler._compile_module_with_cache) as spy:
        yield spy.call_args_list


def test_an_operator_compiles_a_module(device, compiled):
    assert (device.xp.zeros(3) + 1).get().tolist() == [1, 1, 1]
    assert len(compiled) == 1


@pytest.mark.parametrize("target", ["two classes", "three classes", "probability", "amount"])
def test_a_fit_compiles_no_module(target, device, compiled, rng):
    columns, targets = columns_and_targets(300)
    fit_on(device, columns | {"y": targets[target]})
    multipliers = {"w": rng.random(300).round(1), "n": rng.integers(0, 3, 300)}
    fit_on(device, columns | multipliers | {"y": targets[target]}, weight_col="w", count_col="n")
    assert compiled == []


def test_a_fit_of_a_matrix_compiles_no_module(device, compiled, rng):
    matrix = rng.normal(size=(300, 3))
    Explainer(backend="cuda").fit(device.xp.asarray(matrix), device.xp.asarray(matrix[:, 0] > matrix[:, 1]))
    assert compiled == []


@pytest.mark.parametrize("target", ["two classes", "amount"])
def test_the_bytes_that_a_fit_fetches_do_not_grow_with_the_rows(target, device, monkeypatch):
    """The bounds are lowered, so that short tables reach them."""
    need("real_cupy" in sys.modules, "this machine has a GPU, and only the mock counts bytes")
    from real_cupy import counts

    monkeypatch.setattr(learning_sample, "MAX_RECORDS", 300)
    monkeypatch.setattr(column_forms, "MAX_TALLIED_VALUES", 64)
    monkeypatch.setattr(order_statistics, "MAX_SORTED_VALUES", 64)
    monkeypatch.setattr(order_statistics, "MAX_SLOTS", 64)

    def fetched_bytes(rows):
        columns, targets = columns_and_targets(rows)
        before = counts["d2h_bytes"]
        if target == "two classes":  # Nearly every record of this coarse table has copies, under other ids.
            columns = {name: columns[name] for name in ("flag", "code")}
        fit_on(device, columns | {"y": targets[target], "key": np.arange(rows) // 2}, id_col="key")
        return counts["d2h_bytes"] - before

    assert fetched_bytes(30_000) - fetched_bytes(10_000) < 20_000 / 2
