"""Raw feature columns: bins, pools, identifiers and missing values."""

import datetime
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from . import work_sizes
from .helpers import GLOBAL_TABLES, assert_matches_naive, assert_same_bits, customers

pytestmark = pytest.mark.old_versions

RNG = np.random.default_rng(0)


def prepared(column, name="x", backend="cpu", engine="LIDE", **options):
    """The label that each row gets, and the column's row of the preparation."""
    df = pd.DataFrame({name: column}).assign(y=lambda df: np.arange(len(df)) % 2, z=lambda df: np.arange(len(df)) % 3)
    explainer = Explainer(engine, backend=backend).fit(df, target_cols="y", **options)
    frame = explainer.explain().to_frame()
    labels = frame["value"][(frame["feature"] == name) & (frame["target"] == 0)]
    return labels.reset_index(drop=True), explainer.preparation.set_index("column").loc[name]


def holds(label, value, read=float):
    """Whether a value lies in a bin, going by the label's words alone."""
    tests = {"<": value.__lt__, "<=": value.__le__, ">": value.__gt__, ">=": value.__ge__}
    parts = [re.fullmatch("([<>]=?)?(.*)", part).groups() for part in label.split(" to ")]
    unsigned = [value.__eq__] if len(parts) == 1 else [value.__ge__, value.__le__]
    return all(tests.get(sign, default)(read(edge)) for (sign, edge), default in zip(parts, unsigned, strict=True))


NUMBERS = {
    "normal": RNG.normal(size=1000),
    "counts": RNG.poisson(30, 1000),
    "far from zero": 1e10 + RNG.random(1000),
    "tiny": RNG.random(1000) * 1e-200,
    "huge": RNG.normal(size=1000) * 1e307,
    "float32": RNG.integers(0, 40, 1000).astype(np.float32) / np.float32(10),
    "float32 zeros": np.maximum(RNG.normal(size=1000), 0).astype(np.float32),
    "infinite": np.append(RNG.normal(size=990), [np.inf] * 6 + [-np.inf] * 4),
    "mostly infinite": np.append(RNG.normal(size=400), [np.inf, -np.inf] * 300),
    "ties at the minimum": np.maximum(RNG.normal(size=1000), 0),
    "ties at the maximum": np.minimum(RNG.integers(0, 300, 1000), 100),
    "ties in the middle": np.where(RNG.random(1000) < 0.6, 40, RNG.integers(1, 99, 1000)),
    "unsigned": RNG.integers(0, 250, 1000).astype(np.uint8),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_every_number_lies_in_the_bin_that_its_label_names(kind, backend):
    values = NUMBERS[kind]
    labels, row = prepared(values, backend=backend)
    assert row["action"] == "binned"
    assert 4 <= labels.nunique() == row["levels"] <= 6
    assert all(holds(label, float(str(value))) for label, value in zip(labels, values, strict=True))
    assert row["detail"].endswith(", ".join(labels[np.argsort(values)].unique()))
    assert prepared(values[::-1])[0].tolist() == labels[::-1].tolist()


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.parametrize("matters", [False, True])
def test_every_number_lies_in_the_learnt_bin_that_its_label_names(kind, matters):
    values = NUMBERS[kind]
    noise = np.random.default_rng(1).normal(size=values.size)
    df = pd.DataFrame({"x": values, "y": pd.Series(values).rank() * matters + noise})
    labels = Explainer().fit(df, target_cols="y").explain().data[:, 0]
    assert 4 <= len(set(labels)) <= (40 if matters else 6)
    assert all(holds(label, float(str(value))) for label, value in zip(labels, values, strict=True))


@pytest.mark.parametrize("kind", NUMBERS)
def test_long_columns_get_the_bins_of_a_full_sort(kind, backend):
    expected = prepared(NUMBERS[kind])[0]
    with work_sizes.no_column_sorted_whole():
        assert prepared(NUMBERS[kind], backend=backend)[0].tolist() == expected.tolist()


def test_bins_are_even_and_their_edges_round():
    values = np.append(np.random.default_rng(1).uniform(0, 100, 5000), np.nan)
    labels = prepared(values)[0]
    assert labels.value_counts().between(900, 1100).all()
    assert set(labels) == {"<20", "20 to <40", "40 to <60", "60 to <80", ">=80", None}
    with work_sizes.cpu_work_in_pieces_of(rows=100):
        assert prepared(values)[0].tolist() == labels.tolist()


def test_mostly_zeros_keep_their_information():
    values = np.where(RNG.random(5000) < 0.92, 0, RNG.integers(100, 99999, 5000))
    labels, row = prepared(values)
    assert (labels == "0").tolist() == (values == 0).tolist()
    assert row["levels"] == 5


@pytest.mark.parametrize("values", [[0] * 999 + [1], np.arange(1000) % 20 * 1.5, [f"v{n}" for n in range(20)]])
def test_few_levels_are_never_altered(values):
    labels, row = prepared(values)
    assert labels.tolist() == list(values)
    assert row["action"] == "kept"


DAYS = pd.Series(pd.Timestamp("2021-03-01") + pd.to_timedelta(RNG.integers(0, 700, 500), "D"))


@pytest.mark.parametrize(
    "column",
    [DAYS.astype("M8[s]"), DAYS.dt.tz_localize("Asia/Tokyo"), DAYS.dt.date, DAYS.astype(str), DAYS.dt.to_period("D")],
)
def test_dates(column):
    labels = prepared(column.where(column.index > 0))[0]
    assert labels[0] is None
    assert labels.nunique() == 5
    assert all(holds(label, day, pd.Timestamp) for label, day in zip(labels[1:], DAYS[1:], strict=True))
    assert all(re.fullmatch(r"[<>=]*[\d-]{10}( to <[\d-]{10})?", label) for label in labels[1:])


def test_durations():
    spans = pd.Series(pd.to_timedelta(RNG.integers(0, 10**5, 500), "s"))
    labels = prepared(spans)[0]
    assert labels.nunique() == 5
    assert all(holds(label, span, pd.Timedelta) for label, span in zip(labels, spans, strict=True))
    assert prepared(spans.astype(object))[0].tolist() == labels.tolist()


@pytest.mark.parametrize("engine", ["LIDE", "smoothed"])
def test_bins_as_the_user_says(engine):
    ages = np.arange(600) % 90
    labels = prepared(ages, engine=engine, bins={"x": [-np.inf, 18, 65]})[0]
    assert labels.tolist() == np.select([ages < 18, ages < 65], ["<18", "18 to <65"], ">=65").tolist()
    assert (
        prepared(ages, engine=engine, bins=3)[0].nunique()
        == prepared(ages % 9, engine=engine, bins={"x": 3})[0].nunique()
        == 3
    )
    assert prepared(ages, engine=engine, bins={"x": False})[0].tolist() == ages.tolist()
    assert set(prepared(DAYS, engine=engine, bins={"x": [datetime.date(2022, 1, 1)]})[0]) == {
        "<2022-01-01",
        ">=2022-01-01",
    }


@pytest.mark.parametrize(
    ("column", "bins", "message"),
    [
        (range(50), {"x": [3, 1]}, r"edges for column 'x' are \[3, 1\]"),
        (range(50), {"x": ["young"]}, "edges for column 'x'"),
        (range(50), {"X": 3}, "Did you mean 'x'"),
        (range(50), {"x": 1}, r"bins\['x'\] is 1"),
        (range(50), [1, 2], r"bins is \[1, 2\]"),
        (list("abab"), {"x": 3}, "'x' holds .*cannot be binned"),
    ],
)
def test_bad_bins(column, bins, message):
    with pytest.raises(ValueError, match=message):
        prepared(column, bins=bins)


def test_numbers_held_as_text_or_objects_are_binned(backend):
    values = RNG.uniform(0, 500, 400).round(2)
    expected = prepared(np.append([np.nan] * 3, values[3:]))[0].tolist()
    assert prepared([" ", "", None, *map(str, values[3:])], backend=backend)[0].tolist() == expected
    assert prepared([None] * 3 + [Decimal(str(value)) for value in values[3:]])[0].tolist() == expected
    assert prepared(["NA", "unknown", None, *values[3:]], backend=backend)[0].tolist() == [
        None,
        "unknown",
        *expected[2:],
    ]


@pytest.mark.parametrize("convert", [list, pd.Categorical])
def test_rare_levels_are_pooled(convert, backend):
    values = ["big"] * 200 + ["edge"] * 20 + ["under"] * 19 + [f"r{n % 110}" for n in range(220)] + [None] * 2
    labels, row = prepared(convert(values), backend=backend)
    assert labels.tolist() == [value if value in ("big", "edge", None) else "<other>" for value in values]
    assert (row["action"], row["levels"]) == ("pooled", 4)


@pytest.mark.parametrize("name", ["store_id", "StoreID", "zip", "postal code"])
def test_numbers_that_name_things_are_not_binned(name):
    values = np.append(np.arange(900) % 30 * 7, [1, 2])
    assert prepared(values, name)[0].tolist() == [*values[:900], "<other>", "<other>"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("name", [f"person {n}" for n in range(300)]),
        ("ticket", pd.Categorical([f"T{n}" for n in RNG.integers(0, 400, 300)])),
        ("row", range(300)),
        ("row", RNG.permutation(300) + 1.0),
        ("row", RNG.choice(800, 300, replace=False)),
        ("row", [f"{n:05}" for n in RNG.choice(90_000, 300, replace=False)]),
        ("customerID", RNG.choice(10**9, 300, replace=False)),
        ("ticket number", RNG.integers(0, 900, 300)),
        ("row", [*range(299), 7]),
        ("email", [f"{n}@example.org" if n % 9 > 3 else None for n in range(300)]),
        ("name", [f"person {n}" if n % 6 else "unknown" for n in range(300)]),
        *(
            (name, RNG.choice(10**8, 300, replace=False))
            for name in ("CUSTID", "id_client", "cust_num", "Loan#", "phone")
        ),
    ],
)
def test_identifiers_appear_in_no_output(name, values):
    df = pd.DataFrame({name: values, "a": np.arange(300) % 4, "y": np.arange(300) % 2})
    explainer = Explainer().fit(df, target_cols="y")
    row = explainer.preparation.iloc[0]
    assert (row["role"], row["action"]) == ("left out", "identifier")
    assert row["detail"]
    assert not any(name in getattr(explainer, table).to_csv() for table in GLOBAL_TABLES)
    for options in ({"feature_cols": [name, "a"]}, {"always_include": name}):
        with pytest.raises(ValueError, match=f"'{name}' only identifies rows"):
            explainer.fit(df, target_cols="y", **options)


@pytest.mark.parametrize("name", ["salary", "paid", "casino", "avg_ticket", "bid", "valid"])
def test_measurements_that_never_repeat_are_not_identifiers(name):
    assert prepared(RNG.choice(10**6, 300, replace=False), name)[1]["action"] == "binned"


def test_counts_are_not_identifiers_for_their_name():
    assert prepared(RNG.integers(0, 500, 300), "total_number")[1]["action"] == "binned"


def test_even_levels_of_a_small_table_are_kept():
    assert prepared([f"state {n % 40}" for n in range(400)])[1]["levels"] == 40


@pytest.mark.parametrize("spell", [lambda time: time, lambda time: f"{time:%H:%M}", lambda time: f"0 days {time}"])
def test_times_of_day(spell):
    times = [datetime.time(n // 60, n % 60) for n in range(0, 1440, 4)]
    assert prepared(list(map(spell, times)))[0].tolist()[::359] == ["<05:00:00", ">=19:00:00"]


def test_raw_table_is_the_exact_game_of_its_prepared_values(backend):
    df = customers(150)
    explainer = Explainer("LIDE", backend=backend).fit(df, target_cols="churn")
    frame = explainer.explain().to_frame().query("target == 'yes'")
    coded = frame.pivot(index="id", columns="feature", values="value").join(pd.get_dummies(df["churn"]))
    assert_matches_naive(explainer, coded, ["no", "yes"], chosen=range(0, 150, 10))
    assert_same_bits(explainer, Explainer("LIDE", backend="numpy").fit(df, target_cols="churn"))


def test_preparation_has_a_row_for_every_column():
    df = customers().assign(id=lambda df: df.index, same=1, empty=np.nan, blank=None)
    table = Explainer(number_of_features=2).fit(df, target_cols="churn").preparation
    assert table.columns.tolist() == ["column", "role", "action", "levels", "detail"]
    assert table["column"].tolist() == df.columns.tolist()
    rows = table.set_index("column")
    assert rows["role"][["plan", "member", "churn", "id"]].tolist() == ["feature", "candidate", "target", "id"]
    assert rows["action"][["town", "same", "empty", "blank"]].tolist() == ["pooled", *["constant"] * 3]
    assert "31 <missing>" in rows["detail"]["income"]
    listed = Explainer().fit(df, ["plan"], "churn", id_col="name")
    assert listed.preparation["role"].tolist()[:3] == ["id", "feature", "left out"]
    assert listed.explain().ids.tolist() == df["name"].tolist()


def test_always_include():
    df, explainer = customers(), Explainer(number_of_features=2)
    assert "member" not in explainer.fit(df, target_cols="churn").explain().feature_names
    assert explainer.fit(df, target_cols="churn", always_include=["member"]).explain().feature_names == [
        "plan",
        "member",
    ]
    assert explainer.fit(df, ["plan"], "churn", always_include="member").explain().feature_names == ["plan", "member"]
    with pytest.raises(ValueError, match="always_include has 3 features"):
        explainer.fit(df, target_cols="churn", always_include=["member", "town", "calls"])
    with pytest.raises(ValueError, match="'same' is constant"):
        explainer.fit(df.assign(same=1), target_cols="churn", always_include="same")
