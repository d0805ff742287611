"""A frame that has kept its file's totals, units or notes is fitted as the clean table is."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu import Explainer, Fairness, compare_importances, explain_gap
from xaio_gpu.cli import main

from .helpers import cut_up, details, to_device

pytestmark = pytest.mark.old_versions


def sales(rows=300):
    rng = np.random.default_rng(0)
    plan = rng.choice(["a", "b", "c"], rows)
    fee = rng.integers(1, 90, rows)
    left = (plan == "a") | (rng.random(rows) < 0.1)
    spent = (fee + rng.normal(0, 5, rows)).round(1)
    return pd.DataFrame({"plan": plan, "fee": fee, "left": left * 1, "spent": spent})


CLEAN = sales()
HEADER, *LINES = CLEAN.to_csv(index=False).splitlines()
TOTAL = "Total,13500,120,13480.5"
UNITS = "name,(EUR),(yes/no),(EUR)"
LAYOUTS = {
    "a total": [*LINES, TOTAL],
    "a total first": [TOTAL, *LINES],
    "a nameless total": [*LINES, ",13500,120,13480.5"],
    "a mean": [*LINES, "Average,45.2,0.4,44.93"],
    "a total in another language": [*LINES, "Summe,13500,120,13480.5"],
    "a total among blanks and notes": [*LINES, ",,,", TOTAL, "Source: the sales office,,,", *[",,,"] * 30],
    "subtotals": [*LINES[:150], "a Total,6700,60,6740.5", *LINES[150:], "b Total,6800,60,6740", f"Grand {TOTAL}"],
    "a total above many notes": [*LINES, TOTAL, *(f"Note {'i' * n}" for n in range(1, 9))],
    "a lone subtotal": [*LINES[:150], "Subtotal,6700,60,6740.5", *LINES[150:]],
    "a repeated header": [*LINES[:150], HEADER, *LINES[150:]],
    "units": [UNITS, *LINES],
    "units and a total": [UNITS, *LINES, TOTAL],
}


def frame(kind):
    return pd.read_csv(io.StringIO("\n".join([HEADER, *LAYOUTS[kind]])))


def fitted(df, target="left", backend="cpu", **options):
    return Explainer(backend=backend).fit(df, target_cols=target, **options)


def assert_same_values(found, expected):
    assert list(map(str, found.target.names)) == list(map(str, expected.target.names))
    assert found.importance_values.tobytes() == expected.importance_values.tobytes()


@pytest.mark.parametrize("target", ["left", "spent"])
@pytest.mark.parametrize("kind", LAYOUTS)
def test_the_frame_of_a_file(kind, target):
    df = frame(kind)
    found = fitted(df, target)
    assert_same_values(found, fitted(CLEAN, target))
    assert "of totals, units or notes: left out" in details(found)[target]
    assert found.local_reliability["id"].tolist() == df.index[df["plan"].isin(CLEAN["plan"])].tolist()
    assert (
        found.explain(df, check_feed=False).values[df["plan"].isin(CLEAN["plan"])].tobytes()
        == found.explain().values.tobytes()
    )
    assert df.equals(frame(kind))


def test_a_total_that_pandas_added():
    df = CLEAN.copy()
    df.loc["Total"] = df.sum(numeric_only=True)
    assert_same_values(fitted(df), fitted(CLEAN))


def test_a_total_of_counts():
    counted = CLEAN.groupby(["plan", "fee", "left"]).size().reset_index(name="n")
    with_total = pd.concat([counted, pd.DataFrame({"plan": ["Total"], "n": [300]})], ignore_index=True)
    assert details(fitted(with_total, count_col="n"))["n"] == details(fitted(counted, count_col="n"))["n"]


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, lambda df: df.to_dict("list"), lambda df: df.to_dict()])
def test_other_tables(convert):
    assert_same_values(fitted(convert(frame("units and a total"))), fitted(CLEAN))


def test_columns_on_a_device(device):
    numbers = frame("a nameless total").drop(columns="plan").assign(place=[*CLEAN["fee"] % 3, np.nan])
    numbers = numbers[["place", "fee", "left", "spent"]]
    assert_same_values(fitted(to_device(numbers, device), backend="cuda"), fitted(numbers[:-1]))


@pytest.mark.parametrize("cuts", [[0, 302], [0, 120, 150, 302], [0, 0, 1, 200, 301, 302, 302]])
def test_on_dask(cuts):
    df = frame("units and a total")
    found = fitted(cut_up(df, cuts))
    assert found.preparation.equals(fitted(df).preparation)
    assert found.global_explainability.equals(fitted(CLEAN).global_explainability)
    assert found.local_reliability.compute()["id"].tolist() == list(range(1, 301))


def test_partitions_that_dask_joins(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    df = frame("subtotals")
    unused = pd.DataFrame(np.random.default_rng(0).random((len(df), 20))).add_prefix("unused ")
    dd.from_pandas(df.join(unused), npartitions=12).to_parquet(tmp_path)
    found = fitted(dd.read_parquet(tmp_path, columns=list(df)))
    assert details(found)["left"].endswith("3 rows of totals, units or notes: left out (at 150, 301 and 302, from 0)")
    assert found.global_explainability.equals(fitted(CLEAN).global_explainability)


def test_a_total_named_in_the_second_column():
    assert_same_values(fitted(frame("a total").assign(year=2024)[["year", *CLEAN]]), fitted(CLEAN))


def test_an_unused_column_is_not_read():
    pl = pytest.importorskip("polars")
    df = pl.from_pandas(CLEAN).select(pl.col("fee").cast(pl.Int128).alias("wide"), pl.all())
    assert len(fitted(df, feature_cols=["plan", "fee"]).explain()) == 300


def test_a_long_table():
    clean = sales(12_000)
    df = pd.concat([clean, pd.DataFrame([["Total", 540_000, 4800, 539_000.5]], columns=clean.columns)])
    for table in (df, cut_up(df, [0, 5500, 6000, 12_001])):
        assert fitted(table).global_explainability.equals(fitted(clean).global_explainability)


def test_the_command_on_parquet(tmp_path, capsys):
    frame("units and a total").to_parquet(tmp_path / "t.parquet")
    assert main(["explain", str(tmp_path / "t.parquet"), "--target", "left", "--json"]) == 0
    ranking = json.loads(capsys.readouterr().out)["ranking"]
    assert [line["importance"] for line in ranking] == fitted(CLEAN).global_explainability["importance"].tolist()


def test_gaps_audits_and_comparisons():
    df = frame("units and a total")
    assert explain_gap(df, "left", "plan", ("a", "b")).gap == explain_gap(CLEAN, "left", "plan", ("a", "b")).gap
    audits = [Fairness().fit(table, ["plan"], predict_col="left") for table in (df, CLEAN)]
    assert audits[0].groups["selection_rate"].equals(audits[1].groups["selection_rate"])
    assert "Left out, as totals, units or notes: 2 rows." in audits[0].summary()[-2]
    pytest.importorskip("sklearn")
    assert compare_importances(df, "left").importances.equals(compare_importances(CLEAN, "left").importances)


@pytest.mark.parametrize(
    "row",
    [
        "Max,40,1,38.5",
        "Total,40,0,41.5",
        "a,40,2,38.5",
        "b,40,1,99999.5",
        "rare,12,1,10.5",
        "a,,1,",
        "enterprise,450,2,460.5",
        ",450,1,460.5",
    ],
)
def test_an_odd_real_row_stays(row):
    for lines in ([row, *LINES], [*LINES, row]):
        assert len(fitted(pd.read_csv(io.StringIO("\n".join([HEADER, *lines])))).explain()) == 301
