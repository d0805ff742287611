"""Tables that lie on a GPU, or are fitted on one, give the CPU's bits."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from .helpers import assert_same_bits, fit, random_table, to_device

DF, FEATURES, TARGETS = random_table(0, 200, [2, 3, 4, 5, 3], soft=True)


@pytest.mark.parametrize("engine", ["LIDE", "direct"])
@pytest.mark.essential
def test_columns_on_the_device_stay_there(engine, device):
    explainer = fit(to_device(DF, device), FEATURES, TARGETS, "auto", engine)
    assert explainer.backend_used == "cuda"
    assert_same_bits(explainer, fit(DF, FEATURES, TARGETS, "cpu", engine))


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_bad_input_is_not_taken_for_a_failure_of_the_gpu(name, device):
    with pytest.raises(ValueError, match="'t0' holds 7"):
        fit(to_device(DF.assign(t0=7), device), FEATURES, TARGETS, name)


@pytest.mark.parametrize("engine", ["LIDE", "direct"])
@pytest.mark.essential
def test_columns_already_on_the_device(engine, device):
    df, features, targets = random_table(0, 200, soft=True)
    df = df.assign(f0=df["f0"] > 0, f1=(df["f1"] / 8).where(df["f1"] > 0), f2=df["f2"] * 10**12, id=df.index * 3)
    for backend in ("cuda", "cpu"):
        assert_same_bits(
            fit(to_device(df, device), features, targets, backend, engine), fit(df, features, targets, engine=engine)
        )


@pytest.mark.parametrize("engine", ["LIDE", "direct"])
@pytest.mark.essential
def test_cupy_matrix(engine, device):
    matrix = np.random.default_rng(0).normal(size=(300, 4))
    matrix[:, 3] += matrix[:, 0] > 0
    for backend in ("cuda", "cpu"):
        assert_same_bits(
            fit(device.xp.asarray(matrix), [0, 1, 2], 3, backend, engine), fit(matrix, [0, 1, 2], 3, engine=engine)
        )


@pytest.mark.parametrize("dtype", ["longdouble", "f2", "f4", ">f8", ">i4", "i1", "u1", "u4", "u8"])
@pytest.mark.essential
def test_every_type_of_number(dtype, device):
    rng = np.random.default_rng(0)
    columns = {"few": rng.integers(0, 4, 300) * 30, "many": rng.integers(0, 120, 300)}
    columns = {name: column.astype(dtype) for name, column in columns.items()}
    columns["y"] = (columns["few"] / 2 + rng.integers(0, 50, 300)).astype(dtype)
    on_gpu, expected = (Explainer(backend=name).fit(columns, target_cols="y") for name in ("cuda", "numpy"))
    assert_same_bits(on_gpu, expected)
    assert on_gpu.explain(columns).values.tobytes() == expected.explain().values.tobytes()


@pytest.mark.essential
def test_new_number_that_is_subnormal_in_the_fitted_type(backend):
    x = np.tile(np.arange(-50, 50, dtype=np.float32), 3)
    explainer = Explainer(backend=backend).fit({"x": x, "y": x >= 0}, target_cols="y", bins={"x": [0]})
    assert explainer.explain({"x": [-1e-40, -1.0]}).to_frame()["value"].tolist() == [">=0", ">=0", "<0", "<0"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rows", "levels", "soft"),
    [
        pytest.param(3_000_000, [2, 3, 4, 5, 6, 3], True, marks=pytest.mark.essential),  # Threads meet at atomics.
        (200_000, [2, 3, 4, 5] * 3, False),
        (3000, [2, 3, 4] * 6, True),
    ],
)
@pytest.mark.parametrize("engine", ["LIDE", "direct"])
def test_large_tables_repeat_the_cpu_bits(engine, rows, levels, soft):
    case = random_table(0, rows, levels, soft=soft)
    expected = fit(*case, "cpu", engine)
    for budget in (None, None, 2**26):
        explainer = fit(*case, "cuda", engine, memory_budget=budget)
        assert explainer.importance_values.tobytes() == expected.importance_values.tobytes()
        pd.testing.assert_frame_equal(explainer.global_explainability, expected.global_explainability, check_exact=True)


def test_fit_keeps_no_view_of_the_callers_columns(device):
    df = DF.assign(id=DF.index * 2)
    columns = to_device(df, device)
    explainer = fit(columns, FEATURES, TARGETS, "cuda")
    for column in columns.values():
        column.fill(0)
    np.testing.assert_array_equal(explainer.explain().ids, df["id"])
    np.testing.assert_array_equal(explainer.explain().residual, fit(df, FEATURES, TARGETS).explain().residual)
