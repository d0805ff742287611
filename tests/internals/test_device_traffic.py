"""What a fit and the analyses of columns on the GPU compile, and what they bring to the host."""

import copy
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, Fairness, explain_gap
from xaio_gpu.backends import cuda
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


def upload(device, columns):
    return {name: device.xp.asarray(values) for name, values in columns.items()}


def fit_on(device, columns, **roles):
    return Explainer(backend="cuda").fit(upload(device, columns), None, "y", **roles)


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


@pytest.fixture
def counts(device, monkeypatch):
    """The mock's counts of copies. The bounds on what a fit fetches are lowered, so that short tables reach them."""
    need("real_cupy" in sys.modules, "this machine has a GPU, and only the mock counts bytes")
    monkeypatch.setattr(learning_sample, "MAX_RECORDS", 300)
    monkeypatch.setattr(column_forms, "MAX_TALLIED_VALUES", 64)
    monkeypatch.setattr(order_statistics, "MAX_SORTED_VALUES", 64)
    monkeypatch.setattr(order_statistics, "MAX_SLOTS", 64)
    return sys.modules["real_cupy"].counts


@pytest.mark.parametrize("target", ["two classes", "amount"])
def test_the_bytes_that_a_fit_fetches_do_not_grow_with_the_rows(target, device, counts):
    def fetched_bytes(rows):
        columns, targets = columns_and_targets(rows)
        before = counts["d2h_bytes"]
        if target == "two classes":  # Nearly every record of this coarse table has copies, under other ids.
            columns = {name: columns[name] for name in ("flag", "code")}
        fit_on(device, columns | {"y": targets[target], "key": np.arange(rows) // 2}, id_col="key")
        return counts["d2h_bytes"] - before

    assert fetched_bytes(30_000) - fetched_bytes(10_000) < 20_000 / 2


def table_with_a_segment(rows, target, *, has_amounts=False):
    """Return two features and a group. The target is high where `a` is, and in the second group."""
    rng = np.random.default_rng(0)
    a = rng.normal(size=rows) if has_amounts else rng.integers(-1, 2, rows)
    group = rng.integers(0, 2, rows)
    score = 2 * (a > 0) + group + rng.normal(size=rows)
    targets = {"two classes": score > 1, "three classes": np.digitize(score, [0, 2]), "amount": 10 * score}
    return {"a": a, "b": rng.integers(0, 3, rows), "group": group, "y": targets[target]}


ANALYSES = {
    "segments": lambda explainer, columns: explainer.segments(),
    "drift": lambda explainer, columns: explainer.drift(columns),
    "feed": lambda explainer, columns: explainer.check_feed([columns]),
    "gap": lambda explainer, columns: explain_gap(columns, "y", "group", backend="cuda"),
    "fairness": lambda explainer, columns: Fairness(backend="cuda").fit(columns, ["group"], predict_col="y"),
}


@pytest.mark.parametrize(
    ("analysis", "target", "has_amounts"),
    [
        *((name, "two classes", False) for name in ANALYSES),
        ("segments", "amount", False),
        ("gap", "amount", False),
        *((name, "amount", True) for name in ("segments", "drift", "feed")),
    ],
)
def test_the_bytes_that_an_analysis_fetches_do_not_grow_with_the_rows(analysis, target, has_amounts, device, counts):
    """Segments and gaps fetch some sums for each pattern, and the shorter table already has nearly all patterns."""

    def fetched_bytes(rows):
        columns = table_with_a_segment(rows, target, has_amounts=has_amounts)
        explainer = fit_on(device, columns, bins={"a": [-1, 0, 1]} if has_amounts else None)
        before = counts["d2h_bytes"]
        ANALYSES[analysis](explainer, upload(device, columns))
        return counts["d2h_bytes"] - before

    assert fetched_bytes(30_000) - fetched_bytes(10_000) < 20_000 / 2


@pytest.mark.parametrize("roles", [{}, {"count_col": "n"}, {"weight_col": "w", "count_col": "n"}], ids=str)
@pytest.mark.parametrize("has_amounts", [False, True])
@pytest.mark.parametrize("target", ["two classes", "three classes", "amount"])
def test_segments_and_gaps_have_the_bits_of_the_cpu_and_compile_no_module(
    target, has_amounts, roles, device, compiled, rng
):
    multipliers = {"w": 1 + rng.random(600), "n": rng.integers(0, 3, 600)}
    columns = table_with_a_segment(600, target, has_amounts=has_amounts)
    columns |= {name: multipliers[name] for name in roles.values()}
    target_class = 2 if target == "three classes" else None

    def analyse(table, backend):
        segments = Explainer(backend=backend).fit(table, None, "y", **roles).segments()
        return segments, explain_gap(table, "y", "group", target_class=target_class, backend=backend, **roles)

    segments, gap = analyse(upload(device, columns), "cuda")
    assert compiled == []
    cpu_segments, cpu_gap = analyse(columns, "cpu")
    assert len(segments) > 0
    pd.testing.assert_frame_equal(segments, cpu_segments, check_exact=True)
    pd.testing.assert_frame_equal(gap.mix, cpu_gap.mix, check_exact=True)
    assert (gap.gap_interval, gap.remainder_interval) == (cpu_gap.gap_interval, cpu_gap.remainder_interval)


def test_the_segments_of_lide_are_counted_on_the_device(device, counts):
    columns = table_with_a_segment(40_000, "two classes")
    explainer = Explainer("LIDE", backend="cuda").fit(upload(device, columns), None, "y")
    before = counts["d2h_bytes"]
    segments = explainer.segments()
    assert 0 < counts["d2h_bytes"] - before < 40_000 / 4
    expected = Explainer("LIDE", backend="cpu").fit(columns, None, "y").segments()
    pd.testing.assert_frame_equal(segments, expected, check_exact=True)


def test_the_segments_of_rows_that_have_left_the_device_need_no_gpu(device):
    explainer = fit_on(device, table_with_a_segment(600, "amount"))
    expected = explainer.segments()
    copied = copy.deepcopy(explainer).set_params(backend="cuda")
    with mock.patch.object(cuda, "open_device", side_effect=RuntimeError("CUDA does not survive a fork")):
        pd.testing.assert_frame_equal(copied.segments(), expected, check_exact=True)
