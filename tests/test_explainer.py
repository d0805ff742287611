"""The public interface: options, results, errors and limits."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, NotFittedError

from .conftest import why_no_gpu
from .helpers import GLOBAL_TABLES, LOCAL_TABLES, assert_same_bits, fit, random_table

pytestmark = pytest.mark.old_versions


def test_call_written_for_xaiographs(tmp_path):
    df, features, targets = random_table(0, 300)
    one = Explainer("LIDE", str(tmp_path), 3, 0)
    assert one.fit(df, pd.Index(features), tuple(targets), 20, 50_000, 5000, True) is one
    assert one.importance_values.shape == (300, 3, 2)
    assert one.sample_ids_to_display.name == "id"


def test_explanation():
    df, features, targets = random_table(0, classes=3)
    df["f1"] = df["f1"].map({0: "a", 1: "b"})
    explanation = fit(df.assign(id=df.index + 100), features, targets).explain()
    assert (len(explanation), explanation.target_names) == (60, targets)
    shapes = [getattr(explanation, name).shape for name in ("values", "base_values", "residual", "support", "ids")]
    assert shapes == [(60, 4, 3), (3,), (60, 3), (60,), (60,)]
    frame = explanation.to_frame()
    assert frame.columns.tolist() == ["id", "feature", "value", "target", "shapley_value"]
    assert len(frame) == 60 * 4 * 3
    for entry in frame.itertuples():
        row, cell = entry.id - 100, df.at[entry.id - 100, entry.feature]
        assert entry.value is None if pd.isna(cell) else entry.value == cell
        position = row, explanation.feature_names.index(entry.feature), targets.index(entry.target)
        assert entry.shapley_value == explanation.values[position]


def test_samples_keep_the_ratios_and_every_cohort():
    df, features, targets = random_table(2, 1000, classes=3)
    sampled = Explainer("LIDE").fit(df, features, targets, num_samples_local_expl=40, num_samples_global_expl=200)
    rows, shown = sampled.explain().ids, sampled.sample_ids_to_display
    assert (len(set(rows)), len(set(shown))) == (200, 40)
    assert set(shown) <= set(rows)
    assert np.all(np.abs(df.loc[rows, targets].sum() - df[targets].mean() * 200) <= 1)
    assert np.all(np.abs(df.loc[shown, targets].sum() - df.loc[rows, targets].mean() * 40) <= 1)
    np.testing.assert_array_equal(sampled.importance_values, fit(df, features, targets).importance_values[rows])


def test_silent_unless_verbose(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit(*random_table(0))
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    fit(*random_table(0), verbose=1)
    out, err = capfd.readouterr()
    assert not out
    assert "Explaining 100%" in err


@pytest.mark.parametrize("engine", ["LIDE", "direct"])
def test_pickles(engine):
    fitted = fit(*random_table(0, 300), engine=engine)
    assert_same_bits(pickle.loads(pickle.dumps(fitted)), fitted)


@pytest.mark.parametrize(
    "name", [*GLOBAL_TABLES, *LOCAL_TABLES, "importance_values", "sample_ids_to_display", "backend_used"]
)
def test_read_before_fit(name):
    with pytest.raises(NotFittedError, match=rf"{name} is not available yet\. Call fit"):
        getattr(Explainer(), name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda df: {"feature_cols": ["f0", "F1"]}, "feature column 'F1' is not in the table. Did you mean 'f1'"),
        (lambda df: {"target_cols": ["t0", "outcome"]}, "target column 'outcome' is not in the table. The columns are"),
        (lambda df: {"feature_cols": ["f0", "t1"]}, "'t1' is both a feature and a target"),
        (lambda df: {"feature_cols": ["f0", "f0"]}, "'f0' is listed twice"),
        (lambda df: {"feature_cols": []}, "feature_cols is empty"),
        (lambda df: {"df": df.head(0)}, "table is empty"),
        (lambda df: {"df": pd.DataFrame()}, "table is empty"),
        (lambda df: {"df": pd.concat([df, df["f2"]], axis=1)}, "2 columns named 'f2'"),
        (lambda df: {"df": df.assign(t1=df["t1"] * 7)}, "'t1' holds 7"),
        (lambda df: {"df": df.assign(t1="yes")}, "'t1' holds 'yes'"),
        (lambda df: {"df": df.assign(f1=[[1]] * len(df))}, r"'f1' holds values such as \[1\]"),
        (lambda df: {"df": df.assign(f0=1), "feature_cols": ["f0"]}, "constant"),
        (lambda df: {"num_samples_global_expl": 0}, "num_samples_global_expl is 0"),
    ],
)
def test_bad_input_is_named_and_the_earlier_fit_stays(change, message):
    df, features, targets = case = random_table(0)
    fitted = fit(*case)
    with pytest.raises(ValueError, match=message):
        fitted.fit(**{"df": df, "feature_cols": features, "target_cols": targets} | change(df))
    assert_same_bits(fitted, fit(*case))


def test_second_fit_replaces_every_table():
    fitted = fit(*random_table(0))
    for name in (*GLOBAL_TABLES, *LOCAL_TABLES, "importance_values"):
        getattr(fitted, name)  # Whatever is cached must not outlive its fit.
    assert_same_bits(fitted.fit(*random_table(1)), fit(*random_table(1)))


@pytest.mark.parametrize(
    "options",
    [{"importance_engine": "SHAP"}, {"backend": "gpu"}, {"number_of_features": 0}, {"threads": 1.5}, {"max_work": "1"}],
)
def test_bad_option(options):
    ((name, value),) = options.items()
    with pytest.raises(ValueError, match=f"{name} is {value!r}"):
        Explainer(**options)


def test_without_a_gpu():
    if not why_no_gpu():
        pytest.skip("this machine has a GPU")
    assert Explainer().fit(*random_table(0)).backend_used == "cpu"
    with pytest.raises(RuntimeError, match=r"cuda back end cannot run.*(driver|CuPy)"):
        fit(*random_table(0), "cuda")


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"CuPy cannot be imported.*cuda12"):
        fit(*random_table(0), "cuda")


def test_import_and_numpy_back_end_touch_neither_cuda_nor_numba():
    program = (
        "import sys, xaio_gpu, xaio_gpu.datasets as d;"
        "xaio_gpu.Explainer(backend='numpy').fit(*d.load_titanic_discretized()[:3]);"
        "print({'cupy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_past_24_features():
    df, features, targets = random_table(0, 10, [2] * 30)
    with pytest.raises(ValueError, match="number_of_features=25 is past LIDE's limit of 24"):
        fit(df, features, targets, number_of_features=25)
    assert fit(df, features[:3], targets, number_of_features=99).importance_values.shape[1] <= 3


def test_past_the_work_limit_says_what_would_fit(backend):
    case = random_table(0, 200, [6] * 8)
    with pytest.raises(
        ValueError, match=r"past max_work=1e\+04\. Set number_of_features=5, use at most 39 rows, or raise max_work"
    ):
        fit(*case, backend, max_work=10_000)
    assert fit(*case, backend, max_work=10_000, number_of_features=5).importance_values.shape == (200, 5, 2)


@pytest.mark.parametrize("engine", ["direct", "smoothed"])
def test_only_lide_has_limits_on_work_and_features(engine):
    case = random_table(0, 300, [2] * 30)
    assert fit(*case, engine=engine, max_work=1).explain().shape == (300, 30, 2)


def test_repeated_rows_add_no_work():
    df, features, targets = random_table(0, 30, [6] * 8)
    df = pd.concat([df] * 50)
    work = 30 * 2**8  # patterns × coalitions
    assert fit(df, features, targets, max_work=work).explain().support.min() == 50
    with pytest.raises(ValueError, match="max_work"):
        fit(df, features, targets, max_work=work - 1)


@pytest.mark.parametrize("name", ["numpy", "cpu"])
def test_memory_budget_holds(name):
    case = random_table(0, 1500, [2, 3, 4] * 4)

    def peak(budget):
        tracemalloc.start()
        fit(*case, name, memory_budget=budget)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    fit(*case, name)
    assert peak(2**20) < 2**20 + 1500 * 400  # the budget, and what is kept per row and pattern
