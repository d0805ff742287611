"""Every kind of frame gives the same result."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu import Explainer

from .helpers import GLOBAL_TABLES, assert_same_bits, customers

pytestmark = pytest.mark.old_versions


def gappy(rows=400):
    df = customers(rows)
    gap = df.index % 11 == 0
    return df.assign(
        id=df.index * 2,
        plan=df["plan"].mask(gap),
        joined=df["joined"].mask(gap),
        rooms=(df["calls"] % 4).mask(gap),
        tier=pd.Categorical(df["plan"].mask(~gap & df["member"])),
        wait=pd.to_timedelta(df["calls"], "min"),
    )


def explain(table, backend="cpu", target="churn"):
    return Explainer(number_of_features=12, backend=backend).fit(table, target_cols=target)


def arrow(df):
    return pa.Table.from_pandas(df.astype({"rooms": "Int64"}), preserve_index=False)


def polars(df):
    return pytest.importorskip("polars").from_arrow(arrow(df)).cast({"joined": pytest.importorskip("polars").Date})


@pytest.mark.parametrize(
    "convert",
    [
        lambda df: df.convert_dtypes(),
        lambda df: df.astype({"plan": object, "town": "string", "calls": object}),
        lambda df: arrow(df).to_pandas(types_mapper=pd.ArrowDtype),
        arrow,
        lambda df: pa.concat_tables([arrow(df).slice(0, 9), arrow(df).slice(9)]),
        lambda df: arrow(df).to_batches()[0],
        polars,
        lambda df: df.to_records(index=False),
        lambda df: {name: df[name].to_numpy() for name in df},
    ],
    ids=["nullable", "objects", "arrow types", "arrow", "chunks", "batch", "polars", "records", "dict"],
)
def test_same_result(convert):
    df = gappy()
    one, other = explain(convert(df)), explain(df)
    assert one.importance_values.tobytes() == other.importance_values.tobytes()
    assert one.explain().ids.tolist() == df["id"].tolist()
    for name in ("preparation", *GLOBAL_TABLES):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)


def test_matrix_columns_are_named_by_position():
    matrix = np.random.default_rng(0).normal(size=(200, 3))
    assert_same_bits(explain(matrix, target=2), explain(pd.DataFrame(matrix), target=2))


@pytest.mark.parametrize("convert", [pa.Table.to_pandas, lambda table: table], ids=["pandas", "arrow"])
def test_two_columns_of_one_name_matter_only_if_used(convert):
    table = convert(pa.table([[0, 1] * 20, [0, 1] * 20, range(40), range(40)], names=["x", "y", "z", "z"]))
    assert Explainer().fit(table, ["x"], "y").explain(table).values.shape[:2] == (40, 1)
    with pytest.raises(ValueError, match="2 columns named 'z'"):
        Explainer().fit(table, ["x", "z"], "y")


def test_a_subclass_of_a_polars_frame_is_read():
    class Subclass(pytest.importorskip("polars").DataFrame):
        pass

    assert_same_bits(explain(Subclass(arrow(gappy()))), explain(polars(gappy())))


def test_an_explanation_of_a_polars_frame_can_be_pickled():
    explanation = explain(gappy()).explain(polars(gappy()))
    copy = pickle.loads(pickle.dumps(explanation))
    assert copy.ids.tolist() == gappy()["id"].tolist()
    assert copy.reason_codes(flat=True).equals(explanation.reason_codes(flat=True))


@pytest.mark.parametrize("table", [np.zeros(3), pd.Series([1]), [[1, 2]]])
def test_not_a_table(table):
    with pytest.raises(TypeError, match="Pass a pandas"):
        explain(table)
