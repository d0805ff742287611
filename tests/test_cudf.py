"""cuDF frames give pandas' result: on a stand-in, and on cuDF itself where that can run."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu import Explainer, permutation_importance

from . import cudf_stand_in
from .cudf_stand_in import Cudf
from .helpers import assert_same_bits, one_warning
from .test_frames import explain, gappy

STEP = np.arange(300)
GAP = STEP % 7 == 0
DAYS = pd.Series(pd.Timestamp("2020-03-01 23:30") + pd.to_timedelta(STEP % 90, "D"))
HUGE = pd.Series(2**60 + STEP % 3, dtype="Int64")


def arrow(column, kind=None):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(column, kind)))


COLUMNS = {
    "Int64": pd.Series(STEP % 50, dtype="Int64"),
    "Int8": pd.Series(STEP % 5, dtype="Int8"),
    "UInt16": pd.Series(STEP % 50, dtype="UInt16"),
    "Float64": pd.Series(STEP % 70 / 8, dtype="Float64"),
    "Float32": pd.Series(STEP % 7 / 10, dtype="Float32"),
    "boolean": pd.Series(STEP % 3 > 0, dtype="boolean"),
    "huge": HUGE,
    "huge negative": -HUGE,
    "just past floats": HUGE - 2**60 + 2**53 - 1,
    "plain huge": HUGE,  # The stand-in shows these two as int64, with nulls.
    "plain integers": pd.Series(STEP % 50, dtype="Int64"),
    "arrow integers": arrow(STEP % 50),
    "arrow huge": arrow(HUGE),
    "arrow floats": arrow(STEP % 70 / 8),
    "arrow text": arrow([f"v{n % 4}" for n in STEP]),
    "arrow times": arrow(DAYS),
    "arrow zoned times": arrow(DAYS.dt.tz_localize("Asia/Tokyo")),
    "arrow durations": arrow(DAYS - DAYS[0]),
    "arrow decimals": arrow([Decimal(int(n % 70)) / 4 for n in STEP], pa.decimal128(9, 2)),
    "zoned times": DAYS.dt.tz_localize("Asia/Tokyo"),
    "durations": DAYS - DAYS[0],
}


@pytest.fixture
def to_stand_in(monkeypatch):
    cudf_stand_in.install(monkeypatch)
    return cudf_stand_in.from_pandas


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.gpu) for name in ("stand-in", "cudf")])
def to_cudf(request):
    if request.param == "cudf":
        return pytest.importorskip("cudf").from_pandas
    to_stand_in = request.getfixturevalue("to_stand_in")
    return lambda df: to_stand_in(df, pytest.importorskip("cupy"))


@pytest.mark.parametrize("gaps", [False, True], ids=["whole", "gaps"])
@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.slow
def test_every_type_of_column(name, gaps, to_cudf):
    df = pd.DataFrame({name: COLUMNS[name].mask(GAP & gaps), "y": (STEP % 3 == 0) | (STEP % 50 > 40)})
    expected = explain(df, "cpu", "y")
    for backend in ("cuda", "cpu"):
        explainer = explain(to_cudf(df), backend, "y")
        assert_same_bits(explainer, expected)
        assert explainer.preparation.equals(expected.preparation)
        assert explainer.explain(to_cudf(df)).values.tobytes() == expected.explain().values.tobytes()


@pytest.mark.parametrize("target", ["churn", "income"])
@pytest.mark.parametrize("name", ["auto", "cpu"])
@pytest.mark.essential
def test_raw_table(name, target, to_cudf):
    explainer = explain(to_cudf(gappy()), name, target)
    assert explainer.backend_used == {"auto": "cuda", "cpu": "cpu"}[name]
    assert_same_bits(explainer, explain(gappy(), "cpu", target))


def test_huge_ids_with_gaps_stay_exact(to_cudf):
    df = pd.DataFrame({"plain id": (HUGE + STEP * 3).mask(GAP), "x": STEP % 3, "y": STEP % 2})
    ids = Explainer().fit(to_cudf(df), target_cols="y", id_col="plain id").local_reliability["id"]
    assert ids.dropna().tolist() == df["plain id"].dropna().tolist()


@pytest.mark.old_versions
@pytest.mark.parametrize("names", [["a", "b", "c"], [2, 0, 1]], ids=["text", "integers"])
def test_a_model_gets_shuffled_rows_as_cudf(names, to_stand_in):
    columns = [pd.Categorical(STEP % 4), STEP % 50 / 2, pd.array(STEP % 3, "Int8")]
    df = pd.DataFrame(dict(zip(names, columns, strict=True))).set_axis(STEP % 5)

    def model(rows):
        assert isinstance(rows, cudf_stand_in.DataFrame)
        assert rows.data.dtypes.equals(df.dtypes)
        assert rows.data.index.equals(pd.RangeIndex(len(rows)))
        return rows.data[names[1]] * 2

    expected = permutation_importance(lambda rows: rows[names[1]] * 2, df, STEP % 50, metric="mae")
    assert permutation_importance(model, to_stand_in(df, np), STEP % 50, metric="mae").equals(expected)


@pytest.mark.old_versions
def test_new_rows_keep_their_index_on_the_cpu(to_stand_in):
    df = gappy().drop(columns="id").set_axis(np.arange(400) * 3)
    explainer = explain(to_stand_in(df, np))
    assert_same_bits(explainer, explain(df))
    assert explainer.explain(to_stand_in(df, np)).ids.tolist() == df.index.tolist()


def test_columns_do_not_come_to_the_host(device, to_stand_in, monkeypatch):
    df = gappy(20_000).drop(columns="id")
    monkeypatch.setattr(Cudf, "fetched", 0)
    Explainer("LIDE", number_of_features=4).fit(to_stand_in(df, device.xp), target_cols="churn")
    assert 0 < Cudf.fetched < len(df) / 4  # the rows at each end, and some distinct values; not even all the names


@pytest.mark.parametrize("id_col", ["id", None], ids=["column", "index"])
def test_ids_come_to_the_host_when_they_are_read(id_col, device, to_stand_in, monkeypatch):
    ids = np.arange(20_000) * 7
    df = pd.DataFrame({"x": ids % 3, "y": np.where(ids % 11, ids % 6 < 2, np.nan)})
    df = df.assign(id=ids) if id_col else df.set_axis(ids)
    monkeypatch.setattr(Cudf, "fetched", 0)
    explanation = Explainer("LIDE").fit(to_stand_in(df, device.xp), target_cols="y").explain()
    assert Cudf.fetched < len(df) / 4
    assert explanation.ids.tolist() == ids[ids % 11 > 0].tolist()


def test_frame_on_a_full_device(device, to_stand_in, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError("std::bad_alloc: out_of_memory")

    for name in ("astype", "factorize", "to_cupy"):
        monkeypatch.setattr(cudf_stand_in.Series, name, out_of_memory)
    with one_warning("out of memory"):
        assert_same_bits(explain(to_stand_in(gappy(), device.xp), "auto"), explain(gappy()))


def test_categories_come_from_a_full_device_in_pieces(device, to_stand_in, monkeypatch):
    to_pandas = Cudf.to_pandas

    def with_little_room(self, **options):
        if self.dtype == "category" and len(self) > 17_000:
            raise MemoryError("std::bad_alloc: out_of_memory")
        return to_pandas(self, **options)

    monkeypatch.setattr(Cudf, "to_pandas", with_little_room)
    df = gappy(20_000)[["plan", "churn"]].astype({"plan": "category"})
    assert_same_bits(explain(to_stand_in(df, device.xp), "cpu"), explain(df))


@pytest.mark.slow
def test_proxies_of_cudf_pandas_are_host_data(backend, monkeypatch):
    """`cudf.pandas` gives pandas' own classes the attribute by which a device array is known."""
    expected = explain(gappy())
    for kind in (pd.Series, pd.Index):
        uploading = property(lambda self: pytest.fail("a proxy was asked for its device memory"))
        monkeypatch.setattr(kind, "__cuda_array_interface__", uploading, raising=False)
    df = gappy()
    for table in (df, {name: df[name] for name in df}):
        explainer = explain(table, backend)
        assert_same_bits(explainer, expected)
        assert explainer.explain(table).ids.tolist() == df["id"].tolist()
