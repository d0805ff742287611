"""What users of scikit-learn and shap expect."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu import Explainer

from .conftest import need
from .helpers import GLOBAL_TABLES, LOCAL_TABLES, assert_same_bits, assert_same_tables, customers, cut_up, random_table

pytestmark = pytest.mark.old_versions

DF = customers()
X = DF.drop(columns="churn")
Y = DF["churn"]


@pytest.fixture(scope="module")
def fitted():
    return Explainer().fit(DF, target_cols="churn")


@pytest.mark.parametrize(
    "y",
    [Y, Y.to_numpy(), Y.tolist(), Y.to_frame(), Y.to_numpy()[:, None], pa.array(Y), Y.set_axis(Y.index[::-1])],
    ids=["series", "array", "list", "frame", "column", "arrow", "another index"],
)
def test_fit_x_y(y, fitted):
    assert_same_bits(Explainer().fit(X, y), fitted)


def test_target_beside_any_table(fitted):
    assert Explainer().fit(X, Y).explain(DF).residual.tobytes() == fitted.explain().residual.tobytes()
    assert_same_tables(Explainer().fit(pa.table(X), y=Y), fitted)
    frame = cut_up(DF, [0, 100, 400])
    assert_same_tables(Explainer().fit(frame.drop(columns="churn"), frame["churn"]), fitted)
    assert Explainer().fit(X, ["plan"], y=Y).explain().feature_names == ["plan"]
    assert list(X) == list(DF)[:-1]


@pytest.mark.parametrize("dtype", ["string", "category", "Int64", "boolean", "int64[pyarrow]"])
def test_arrays_of_pandas(dtype):
    y = (Y if dtype in ("string", "category") else (Y == "yes") * 1).astype(dtype)
    expected = Explainer().fit(X, y).importance_values.tobytes()
    assert Explainer().fit(X, y.array).importance_values.tobytes() == expected
    assert Explainer().fit({name: X[name].array for name in X}, pd.Index(y)).importance_values.tobytes() == expected


def test_target_on_dask_is_matched_by_position(fitted):
    dd = pytest.importorskip("dask.dataframe")
    cuts = [0, 100, 100, 400]
    for index in (DF.index[::-1], DF.index % 100):
        y = cut_up(DF.set_axis(index), cuts)["churn"]
        assert_same_tables(Explainer().fit(cut_up(X, cuts), y), fitted)
    frame = dd.from_pandas(DF, npartitions=3)
    assert_same_tables(Explainer().fit(frame.drop(columns="churn").reset_index(drop=True), frame[["churn"]]), fitted)
    with pytest.raises(ValueError, match="A partition of X has"):
        Explainer().fit(frame[frame["calls"] > 40][["plan"]], frame["churn"])


def test_matrices(backend):
    df, features, targets = random_table(0, classes=3, soft=True)
    explainer = Explainer(backend=backend).fit(df[features].to_numpy(), df[targets].to_numpy())
    assert explainer.explain().target_names == ["class 0", "class 1", "class 2"]
    assert explainer.importance_values.tobytes() == Explainer().fit(df, features, targets).importance_values.tobytes()


def test_unnamed_target_takes_a_free_name():
    assert Explainer().fit(X.rename(columns={"plan": "target"}), Y.to_numpy()).target.columns == ["target_"]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, Y[:-1]), {}, "X has 400 rows, but y has 399"),
        ((X, Y.to_numpy()[:30]), {}, "X has 400 rows, but y has 30"),
        ((DF, Y), {}, "Drop it from X"),
        ((DF, ["plan", "calls"]), {}, "No target is given"),
        ((DF, ["plan", "cals"]), {}, "No target is given"),
        ((DF, DF.columns[:3]), {}, "No target is given"),
        ((DF, "churn"), {}, "target_cols='churn'"),
        ((DF,), {"y": Y, "target_cols": "churn"}, "Both y and target_cols"),
    ],
    ids=range(8),
)
def test_bad_y(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        Explainer().fit(*arguments, **options)


def test_parameters():
    explainer = Explainer("lide", "out", threads=1)
    assert explainer.set_params(number_of_features=3) is explainer
    given = {"importance_engine": "lide", "destination_path": "out", "number_of_features": 3, "threads": 1}
    assert explainer.get_params() == Explainer().get_params() | given
    assert len(explainer.get_params()) == 9
    assert eval(repr(explainer)).get_params() == explainer.get_params()
    with pytest.raises(ValueError, match="Did you mean 'threads'"):
        explainer.set_params(backend="numpy", thread=2)
    assert explainer.backend == "auto"


def test_scikit_learn_tools(fitted):
    base, validation = map(pytest.importorskip, ["sklearn.base", "sklearn.utils.validation"])
    original = Explainer("lide", Path("out"), 3.0, backend="CUDA")
    assert base.clone(original).get_params() == original.get_params()
    validation.check_is_fitted(fitted)
    with pytest.raises(ValueError, match="not fitted"):
        validation.check_is_fitted(base.clone(fitted))


def test_parameters_need_no_scikit_learn():
    program = "import sys, xaio_gpu; repr(xaio_gpu.Explainer().set_params(threads=1)); print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_options_are_checked_when_used(fitted):
    explainer = Explainer("LIDE")
    explainer.importance_engine = "Smoothed"
    assert_same_bits(explainer.fit(DF, target_cols="churn"), fitted)
    bad = {"importance_engine": "SHAP", "number_of_features": 0, "backend": "gpu", "max_work": -1, "verbose": "yes"}
    for name, value in bad.items():
        before = getattr(explainer, name)
        setattr(explainer, name, value)
        for call in (lambda: explainer.fit(DF, target_cols="churn"), lambda: explainer.explain(DF)):
            with pytest.raises(ValueError, match=f"{name} is {value!r}"):
                call()
        setattr(explainer, name, before)


@pytest.mark.parametrize("rows", [slice(5, 90, 7), slice(None, None, -1), slice(0), [9, 2, 9], [-1], DF["member"], []])
def test_slices(rows, fitted):
    whole = fitted.explain()
    part = whole[rows]
    assert part.shape == whole.values[rows].shape
    for name in ("values", "residual", "support", "ids", "data"):
        assert getattr(part, name).tolist() == getattr(whole, name)[rows].tolist()
    assert part.reason_codes().equals(whole.reason_codes().iloc[np.arange(400)[rows]].reset_index(drop=True))


def test_one_row_and_bad_slices(fitted):
    explanation = fitted.explain()
    assert explanation[-1].shape == (1, 6, 2)
    assert [row.ids[0] for row in explanation[:3]] == [0, 1, 2]
    assert explanation[10:].with_ids([12, 11]).ids.tolist() == [12, 11]
    for rows, error in ((400, IndexError), ([True], IndexError), ((0, 1), TypeError), ("plan", TypeError)):
        with pytest.raises(error):
            explanation[rows]


def test_data_holds_the_values_that_were_explained(fitted):
    explanation = fitted.explain()
    data = pd.DataFrame(explanation.data, columns=explanation.feature_names)
    assert data["plan"].tolist() == DF["plan"].tolist()
    assert data["income"].isna().tolist() == DF["income"].isna().tolist()
    assert data["income"][DF["income"].idxmax()].startswith(">=")


def spoil(result):
    if isinstance(result, pd.DataFrame | pd.Series):
        result.iloc[:] = result.iloc[::-1].to_numpy()
    elif isinstance(result, np.ndarray):
        result[...] = 1
    elif isinstance(result, list):
        for part in result:
            spoil(getattr(part, "labels", None))
        result.clear()
    else:
        for part in getattr(result, "__dict__", {}).values():
            spoil(part)


def test_editing_a_result_changes_no_later_one():
    explainer, untouched = (Explainer("LIDE").fit(DF, target_cols="churn", id_col="calls") for _ in range(2))
    explanation = explainer.explain()
    untouched.chance_level(1)
    spoil(explainer.chance_level(1))
    of_explainer = ["preparation", *GLOBAL_TABLES, *LOCAL_TABLES, "importance_values", "sample_ids_to_display"]
    of_explainer += ["codebook", "target"]
    of_rows = ["values", "residual", "support", "ids", "data", "codes", "classes", "base_values", "feature_names"]
    of_rows += ["target_names", "codebook", "target"]
    for source, names in ((explainer, of_explainer), (explanation, of_rows)):
        for name in names:
            spoil(getattr(source, name))
    for table in (explanation.to_frame(), explanation.reason_codes(), explanation.global_importance()):
        spoil(table)
    for source, expected, names in ((explainer, untouched, of_explainer), (explanation, untouched.explain(), of_rows)):
        for name in names:
            assert repr(getattr(source, name)) == repr(getattr(expected, name)), name
    assert explanation.reason_codes().equals(untouched.explain().reason_codes())


TYPED_PROGRAM = """
from typing import assert_type
import numpy as np
from xaio_gpu import Explainer, Explanation

class OnDask:
    npartitions = 3

explainer = Explainer().set_params(threads=1).fit(np.zeros((2, 2)), [0, 1])
assert_type(explainer, Explainer)
assert_type(explainer.explain(), Explanation)
assert_type(explainer.explain({"a": [1]})[:1], Explanation)
reveal_type(explainer.explain(OnDask()))
assert_type(Explainer.load("file").explain(np.zeros((1, 2))).values, np.ndarray)
assert_type(explainer.explain().residual, np.ndarray | None)
assert_type(explainer.explain().shape, tuple[int, int, int])
"""


@pytest.mark.slow
def test_type_checker_sees_the_return_types(tmp_path):
    need(find_spec("mypy"), "this needs the extra `lint`")
    (tmp_path / "program.py").write_text(TYPED_PROGRAM)
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], env=os.environ, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert '.LazyExplanation"' in result.stdout
