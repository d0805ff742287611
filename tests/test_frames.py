"""Every kind of frame gives the same result."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu import Explainer

from . import emulator
from .helpers import GLOBAL_TABLES, assert_same_bits, customers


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


@pytest.mark.parametrize("table", ["file.csv", np.zeros(3), pd.Series([1]), [[1, 2]]])
def test_not_a_table(table):
    with pytest.raises(TypeError, match="Pass a pandas"):
        explain(table)


class FakeCudf:
    """The few cuDF calls that the product makes, on pandas, with the results that cuDF 26.10's source gives."""

    __module__ = "cudf.fake"

    def __init__(self, data):
        self.data, self.ndim = data, data.ndim

    columns = property(lambda self: self.data.columns)
    index = property(lambda self: FakeCudf(self.data.index))
    dtype = property(lambda self: self.data.dtype)

    @property
    def cat(self):
        codes = self.data.cat.codes.astype("Int8")
        return SimpleNamespace(codes=FakeCudf(codes.mask(codes < 0)), categories=FakeCudf(self.data.cat.categories))

    def __len__(self):
        return len(self.data)

    def __getitem__(self, name):
        return FakeCudf(self.data[name])

    def astype(self, dtype):
        integers = self.data.to_numpy().view(dtype) if self.dtype.kind in "mM" else self.data
        return FakeCudf(pd.Series(integers, dtype=dtype.capitalize()).mask(self.data.isna()))

    def fillna(self, value):
        return FakeCudf(self.data.fillna(value))

    def copy(self):
        return FakeCudf(self.data.copy())

    def take(self, places):
        return FakeCudf(self.data.take(places))

    def factorize(self):
        codes, distinct = pd.factorize(self.data)
        return emulator.xp.asarray(codes.astype(np.int16)), FakeCudf(distinct)

    def to_cupy(self):
        return emulator.xp.asarray(
            self.data.to_numpy(float, na_value=np.nan) if self.data.hasnans else self.data.to_numpy()
        )

    def to_pandas(self):
        emulator.DeviceArray.fetched += 8 * len(self)
        return self.data


def test_cudf_calls_on_a_stand_in(emulated, monkeypatch):
    df = gappy(20_000)
    monkeypatch.setattr(emulator.DeviceArray, "fetched", 0)
    explainer = Explainer("LIDE", number_of_features=4, backend="cuda").fit(FakeCudf(df), target_cols="churn")
    assert emulator.DeviceArray.fetched < 8 * len(df)  # No column came to the host, not even the names'.
    assert_same_bits(explainer, Explainer("LIDE", number_of_features=4, backend="cpu").fit(df, target_cols="churn"))
    assert_same_bits(explain(FakeCudf(gappy())), explain(gappy()))


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["churn", "income"])
@pytest.mark.parametrize("name", ["cuda", "cpu"])
def test_cudf(name, target):
    cudf = pytest.importorskip("cudf")
    df = gappy()
    df = df.assign(
        member=df["member"].astype("boolean").mask(df.index % 7 == 0), seen=df["joined"].dt.tz_localize("UTC")
    )
    assert_same_bits(explain(cudf.from_pandas(df), name, target), explain(df, "cpu", target))
