"""The top reasons as columns, and new rows that stay on the GPU."""

import json
import pickle
import sys
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu import Explainer

from .helpers import customers, to_device
from .work_sizes import cpu_work_in_pieces_of


def loans(rows, seed=0, *, coarse=False):
    """A table of numbers alone, which can lie on a GPU. If it is `coarse`, many rows are alike."""
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"income": rng.lognormal(0, 1, rows), "debt": rng.random(rows), "kind": rng.integers(0, 3, rows)})
    if coarse:
        df = df.assign(income=(df["income"] > 1) * 1.0, debt=(df["debt"] * 2).round())
    score = np.log1p(df["income"]) * 2 - 3 * df["debt"] + df["kind"] + rng.normal(size=rows) / 3
    return df.assign(amount=score + 1000, approved=(score > 1) * 1, grade=np.digitize(score, [0, 2]))


@cache
def fitted(target, engine="direct", coarse=False, backend="numpy"):
    options = {"target_type": "classes"} if target == "grade" else {}
    explainer = Explainer(engine, backend=backend)
    return explainer.fit(loans(600, coarse=coarse), ["income", "debt", "kind"], target, **options)


def odd_loans(rows, *, coarse=False):
    """New rows with a blank one, and with missing, unseen and wild values."""
    df = loans(rows, 1, coarse=coarse).astype(float)
    df.loc[0, ["income", "debt", "kind"]] = np.nan
    df.loc[1, ["income", "approved", "grade", "amount"]] = np.nan
    df.loc[2, ["kind", "income"]] = 7, 1e9
    return df.assign(decision=df["approved"].mask(df.index == 5))


def listed(table):
    """Each row's (feature, push) pairs in a table of top reasons."""
    ranks = range(1, (table.num_columns - 3) // 3 + 1)
    rows = ([(row[f"reason_{k}_feature"], row[f"reason_{k}_push"]) for k in ranks] for row in table.to_pylist())
    return [[reason for reason in row if reason != (None, None)] for row in rows]


@pytest.mark.parametrize(
    ("target", "engine", "coarse", "options"),
    [
        ("approved", "direct", False, {}),
        ("approved", "direct", True, {"target": "decision", "direction": "for"}),
        ("grade", "direct", False, {"exclude": "debt"}),
        ("grade", "LIDE", True, {"target": 1, "direction": "against"}),
        ("amount", "smoothed", False, {}),
    ],
)
@cpu_work_in_pieces_of(50)
def test_top_reasons_are_those_of_reason_codes(target, engine, coarse, options, backend):
    explainer = fitted(target, engine, coarse, backend)
    new = odd_loans(600, coarse=coarse)
    for explanation in (explainer.explain(new), explainer.explain(new.drop(columns=target))[::-2]):
        table = explanation.top_reasons(2, **options)
        table.validate(full=True)
        codes = explanation.reason_codes(2, **options)
        assert listed(table) == [
            [(one["attr"], one["val"]) for one in json.loads(text)] for text in codes["REASON_CODE"]
        ]
        assert table["target"].to_pylist() == [None if name is None else str(name) for name in codes["target"]]
        assert table["id"].to_pylist() == codes["id"].tolist()
        np.testing.assert_array_equal(table["worth"].to_numpy(), codes["worth"])


@pytest.mark.parametrize("target", ["approved", "grade"])
@pytest.mark.old_versions
def test_top_reasons_are_the_largest_values(target):
    explanation = fitted(target).explain()
    arrays = explanation.top_reasons(9, output="numpy")
    table = explanation.top_reasons(9).to_pandas()
    rows = np.arange(len(explanation))
    values = explanation.values[rows, :, explanation.classes]
    assert arrays["target"].tolist() == explanation.classes.tolist()
    assert len(arrays) == 2 + 3 * 3
    for rank, features in enumerate(np.argsort(-np.abs(values), axis=1, kind="stable").T, 1):
        assert arrays[f"reason_{rank}_feature"].tolist() == features.tolist()
        assert arrays[f"reason_{rank}_value"].tolist() == explanation.codes[rows, features].tolist()
        assert arrays[f"reason_{rank}_push"].tolist() == values[rows, features].tolist()
        assert table[f"reason_{rank}_value"].tolist() == [*map(str, explanation.data[rows, features])]


def test_ids_of_mixed_types_and_no_rows():
    df = customers()
    explainer = Explainer(backend="numpy").fit(df, target_cols="churn")
    assert explainer.explain(df[:2].set_axis([7, "b"])).top_reasons()["id"].to_pylist() == ["7", "b"]
    empty = explainer.explain(df[:0]).top_reasons(1)
    assert (empty.num_rows, empty["reason_1_value"].type) == (0, pa.dictionary(pa.int32(), pa.string()))
    assert explainer.explain().top_reasons(exclude=list(df)).column_names == ["id", "target", "worth"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"output": "torch"}, "output"), ({"top_k": 0}, "top_k"), ({"exclude": "incme"}, "Did you mean 'income'")],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fitted("approved").explain().top_reasons(**options)


def test_all_missing_columns_are_named():
    with pytest.raises(ValueError, match=r"(?=.*'income' \(did you mean 'incomes'\?\))(?=.*'debt')"):
        fitted("approved").explain({"incomes": 1.0, "kind": 1})


@pytest.mark.parametrize("name", ["cuda", "cpu"])
def test_top_reasons_as_cupy_arrays(name, device):
    new = odd_loans(60)
    explanation = fitted("approved", backend=name).explain(to_device(new, device))
    expected = fitted("approved").explain(new).top_reasons(target="decision", output="numpy")
    for column, array in explanation.top_reasons(target="decision", output="cupy").items():
        np.testing.assert_array_equal(array.get(), expected[column], strict=True)
    with pytest.raises(ValueError, match=r"holds the decision 2\.0, which is no class"):
        explanation.top_reasons(target="grade", output="cupy")


@pytest.mark.parametrize("name", ["cuda", "cpu"])
def test_later_changes_on_the_device_change_nothing(name, device):
    new = odd_loans(60).assign(id=np.arange(60) * 2)
    columns = to_device(new, device)
    explanation = fitted("amount", backend=name).explain(columns)
    for column in columns.values():
        column.set(np.ones(60, column.dtype))
    expected = fitted("amount").explain(new)
    for found in (explanation, pickle.loads(pickle.dumps(explanation))):
        pd.testing.assert_frame_equal(found.reason_codes(flat=True), expected.reason_codes(flat=True))
        np.testing.assert_array_equal(found.residual, expected.residual)


@pytest.mark.parametrize("coarse", [False, True])
def test_only_small_tables_leave_the_device(coarse, device):
    if "real_cupy" not in sys.modules:
        pytest.skip("only the mock runtime counts copies")
    counts = sys.modules["real_cupy"].counts
    weighted = {"count_col": "n", "weight_col": "w"}
    df = loans(600, coarse=coarse).assign(n=2, w=1 + np.arange(600) % 3)
    explainer, on_host = (
        Explainer(backend=name).fit(df, ["income", "debt", "kind"], "approved", **weighted)
        for name in ("cuda", "numpy")
    )
    once = odd_loans(400, coarse=coarse).assign(id=1, n=np.arange(400) % 3, w=np.arange(400) % 5 / 3)
    fetched = []
    for new in (once, pd.concat([once] * 3)):
        columns = to_device(new, device)
        before = counts.copy()
        explanation = explainer.explain(columns)
        explanation.top_reasons(target="decision", output="cupy")
        explanation.top_reasons(output="cupy")
        drift = explainer.drift(columns)
        used = counts - before
        fetched.append(used["d2h_bytes"])
        assert not used["modules"]
        pd.testing.assert_frame_equal(drift, on_host.drift(new))
    assert 0 < fetched[0] == fetched[1]


def test_text_that_utf8_cannot_hold_becomes_a_question_mark():
    df = pd.DataFrame({"id": [f"n{row}" for row in range(40)], "city": ["Rome", "Oslo"] * 20})
    new = pd.DataFrame({"id": ["\ud800a"], "city": ["\ud800b"]}, dtype=object)
    explanation = Explainer().fit(df, df["city"].to_numpy() == "Rome").explain(new)
    (row,) = explanation.top_reasons(1).to_pylist()
    assert (row["id"], row["reason_1_value"]) == ("?a", "?b")
