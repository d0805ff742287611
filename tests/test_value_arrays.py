"""`to_numpy` and `to_cupy` give parts of `values`, and every back end's kernels give NumPy's bits."""

import copy
import pickle
import sys
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from xaio_gpu import Explainer, shap_explain

from . import work_sizes

ROWS = 1500
CASES = {  # the target, and the explainer's options
    "logit": ("yes", {}),
    "identity": ("amount", {"link": "identity"}),
    "log": ("amount", {"link": "log"}),
    "softmax": ("kind", {"link": "logit"}),
    "linear classes": ("kind", {"link": "identity"}),
    "smoothed": ("yes", {"importance_engine": "smoothed"}),
    "LIDE": ("kind", {"importance_engine": "LIDE", "number_of_features": 3}),
}


@cache
def table():
    """Return the features, and a column for each kind of target."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.normal(size=ROWS), "b": rng.choice([*"pqr"], ROWS), "noise": rng.integers(0, 3, ROWS)})
    x["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 24 * 90, ROWS), "h")
    score = x["a"] * (1 + 2 * (x["b"] == "p")) + 2 * (x["at"].dt.hour < 8) + rng.normal(size=ROWS) / 2
    return x, {"yes": score > 1, "amount": np.exp(score / 3), "kind": np.array([*"ABC"])[np.digitize(score, [0, 2])]}


@cache
def fitted(case):
    x, targets = table()
    target, options = CASES[case]
    return Explainer(**options).fit(x, targets[target])


def on(backend, case, **options):
    return copy.deepcopy(fitted(case)).set_params(backend=backend, **options)


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape, found.flags.c_contiguous) == (expected.dtype, expected.shape, True)
    assert found.tobytes() == expected.tobytes()


def check_every_part(read, explanation, values):
    for dtype in (np.float32, "float64"):
        assert_same_bits(read(dtype=dtype), values.astype(dtype))
        for position, name in enumerate(explanation.target_names):
            assert_same_bits(read(name, dtype), values[:, :, position].astype(dtype))


@pytest.mark.parametrize("case", CASES)
def test_the_cpu_kernels_give_the_bits_of_numpy(case):
    new = table()[0].head(700).assign(a=lambda x: 3 * x["a"], b=lambda x: x["b"].replace("q", "never seen"))
    for rows in (None, new):
        expected = on("numpy", case).explain(rows, check_feed=False)
        with work_sizes.cpu_work_in_pieces_of(300):
            found = on("cpu", case, threads=3).explain(rows, check_feed=False)
            check_every_part(found.to_numpy, found, expected.values)
            for name in ("worth", "link_values", "support", "values"):
                assert_same_bits(getattr(found, name), getattr(expected, name))
        np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), found.worth, atol=1e-9)


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_the_gpu_kernels_give_the_bits_of_numpy(case):
    explanation = on("auto", case, memory_budget=2**17).explain()
    values = on("numpy", case).explain().values
    check_every_part(lambda *given, **named: explanation.to_cupy(*given, **named).get(), explanation, values)


@cache
def other_explanations():
    x, targets = table()
    numbers = x[["a", "noise"]]
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(numbers, targets["kind"])
    return {
        "tree SHAP": shap_explain(tree, numbers[:50]),
        "merged rows": Explainer().fit(x[["b", "noise"]].assign(up=x["a"] > 0), targets["yes"]).explain(),
        "nothing used": Explainer().fit(x[["noise"]], targets["yes"]).explain(),
        "no rows": fitted("logit").explain()[:0],
        "reordered rows": fitted("softmax").explain()[[5, 2, 2, -1]],
        "the cpu's": on("cpu", "log").explain(),
    }


@pytest.mark.parametrize("method", ["to_numpy", pytest.param("to_cupy", marks=pytest.mark.gpu)])
def test_any_explanation_gives_its_parts(method):
    for explanation in other_explanations().values():

        def read(*given, explanation=explanation, **named):
            array = getattr(explanation, method)(*given, **named)
            return array.get() if method == "to_cupy" else array

        check_every_part(read, explanation, copy.deepcopy(explanation).values)


def test_each_read_gives_a_new_array():
    explanation = on("cpu", "logit").explain()
    expected = on("numpy", "logit").explain().values
    for _ in range(3):
        assert_same_bits(values := explanation.values, expected)
        values[:] = 7
        explanation.to_numpy(True)[:] = 7
    assert_same_bits(pickle.loads(pickle.dumps(explanation))[10:20].values, expected[10:20])


def test_one_class_is_built_without_the_rest():
    explanation = on("cpu", "softmax", threads=1).explain(pd.concat([table()[0]] * 100))
    explanation[:1].to_numpy("A", np.float32)  # This loads the kernels.
    tracemalloc.start()
    try:
        one_class = explanation.to_numpy("A", np.float32)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * one_class.nbytes  # All of `values` would be six times as large.


@pytest.mark.parametrize("method", ["to_numpy", "to_cupy"])
def test_bad_arguments(method):
    read = getattr(fitted("softmax").explain(), method)
    with pytest.raises(ValueError, match="no class 'D'"):
        read("D")
    for dtype in (np.int32, np.float16, "double precision"):
        with pytest.raises(ValueError, match=r"dtype is .*Give 'float32' or 'float64'"):
            read(dtype=dtype)


def test_to_cupy_without_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"CuPy cannot be imported.*to_numpy\(\)"):
        fitted("logit").explain().to_cupy()
