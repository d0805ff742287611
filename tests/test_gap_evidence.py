"""`explain_gap` where a confident, wrong answer is easy to give: many columns, new values, and clusters of rows."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import explain_gap

from .helpers import cut_up
from .test_segments import meets
from .test_traps import normals


def holds(interval, value=0):
    return interval[0] <= value <= interval[1]


def test_thirty_small_differences_leave_no_remainder(rng):
    is_second = rng.random(10_000) < 0.5
    df = normals(rng, 10_000, 30, "x").add(0.15 * is_second, axis=0)
    gap = explain_gap(df.assign(y=df.sum(axis=1) + rng.normal(size=10_000), group=is_second), "y", by="group")
    assert abs(gap.remainder) < 0.15 < 4 < gap.gap
    assert len(gap.mix) == 30
    assert "comes most of all from x" in gap.sentence


def test_a_new_plan_is_the_answer(rng):
    is_later = rng.random(20_000) < 0.5
    is_new = is_later & (rng.random(20_000) < 0.85)
    df = normals(rng, 20_000, 2).assign(year=2023 + is_later, plan=np.where(is_new, "new", "old"))
    gap = explain_gap(df.assign(y=rng.random(20_000) < np.where(is_new, 0.4, 0.1)), "y", by="year")
    assert not gap.left_out
    assert holds(gap.remainder_interval)
    assert gap.mix["feature"][0] == "plan"
    assert "plan is new in 85% of the rows where year is 2024, against 0%" in gap.sentence


def test_a_new_price_list_is_the_answer(rng):
    is_later = rng.integers(0, 2, 20_000)
    price = (rng.choice(np.exp(rng.normal(2.7, 0.6, 40)), 20_000) * np.where(is_later, 1.2, 1)).round(2)
    df = pd.DataFrame({"year": 2020 + is_later, "price": price, "quantity": rng.choice([1, 2, 3, 6, 12, 24], 20_000)})
    gap = explain_gap(df.assign(sales=(price * df["quantity"]).round(2)), "sales", by="year")
    assert gap.mix["feature"][0] == "price"
    assert abs(gap.remainder) < 0.03 * gap.gap
    assert gap.segments.empty


def test_it_says_how_the_groups_differ(shared):
    df = pd.read_csv(shared / "data" / "telco_churn.csv")
    sentence = explain_gap(df, "Churn", "SeniorCitizen").sentence
    assert "InternetService is Fiber optic in 73% of the rows where SeniorCitizen is 1, against 38%." in sentence


def test_a_difference_in_many_labels_is_not_told_by_one(rng):
    is_second = rng.random(20_000) < 0.5
    shop = rng.integers(0, 60, 20_000)
    shop = np.where(is_second & (rng.random(20_000) < 0.5), shop | 1, shop)
    df = pd.DataFrame({"group": is_second, "shop": [f"shop {number}" for number in shop]})
    gap = explain_gap(df.assign(y=shop % 2 + rng.normal(size=20_000)), "y", "group")
    assert "The difference is spread over many values of shop." in gap.sentence


def test_a_segments_figure_is_true_of_the_rows_that_it_counts(rng):
    """Large orders are all in June, and differ. Among the others, only the north has changed."""
    df = pd.DataFrame({"month": rng.choice(["May", "June"], 20_000), "area": rng.choice(list("NSEW"), 20_000)})
    is_june = df["month"] == "June"
    df["size"] = np.where(is_june & (rng.random(20_000) < 0.4), "large", rng.choice(["small", "usual"], 20_000))
    df["y"] = 5 * (df["size"] == "large") + 2 * (is_june & (df["area"] == "N")) + rng.normal(size=20_000)
    (segment,) = explain_gap(df, "y", "month", ("May", "June")).segments.itertuples()
    counted = df[meets(df, segment.conditions) & (df["size"] != "large")]
    assert (segment.conditions, segment.rows) == ({"area": "N"}, len(counted))
    assert segment.mean == pytest.approx(-counted.groupby("month")["y"].mean().diff().iloc[1], abs=0.01)


def stores(seed, effect=0.0, names=True):
    """Whole stores are in each arm. A store's size says nothing of its luck."""
    rng = np.random.default_rng(seed)
    store = rng.integers(0, 40, 3000)
    arm = rng.permutation(40)[store] % 2
    labels = [f"S{number}" for number in store] if names else 100 + store
    df = pd.DataFrame({"store": labels, "arm": arm, "size": rng.integers(0, 5, 40)[store], "x": rng.normal(size=3000)})
    return df.assign(y=effect * arm + rng.normal(size=40)[store] + df["x"] + rng.normal(size=3000))


def days(seed, effect=0.0):
    rng = np.random.default_rng(seed)
    day = rng.integers(0, 61, 6000)
    df = pd.DataFrame({"arm": pd.Timestamp("2024-05-01") + pd.to_timedelta(day, "D"), "x": rng.normal(size=6000)})
    return df.assign(y=effect * (day > 30) + rng.normal(0, 0.3, 61)[day] + df["x"] + rng.normal(size=6000))


@pytest.mark.parametrize("names", [True, False])
def test_stores_are_the_evidence_in_a_trial_of_whole_stores(names, backend):
    df = stores(0, names=names)
    gap = explain_gap(df, "y", "arm", backend="numpy")
    by_store = df.groupby(["arm", "store"])["y"].mean().groupby("arm")
    error = np.sqrt((by_store.var() / by_store.size()).sum())
    assert np.ptp(gap.gap_interval) / 2 == pytest.approx(2.02 * error, rel=0.1)
    assert gap.clusters == "40 values of store"
    in_parts = explain_gap(cut_up(df, [0, 1, 700, 3000]), "y", "arm", backend=backend)
    assert (in_parts.gap_interval, in_parts.remainder_interval) == (gap.gap_interval, gap.remainder_interval)


@pytest.mark.slow
@pytest.mark.parametrize(("table", "between"), [(stores, None), (days, "month")])
def test_intervals_cover_with_clusters(table, between):
    gaps = [explain_gap(table(seed, effect=0.5 * (seed % 2)), "y", "arm", between) for seed in range(60)]
    for name in ("gap_interval", "remainder_interval"):
        covers = [holds(getattr(gap, name), 0.5 * (seed % 2)) for seed, gap in enumerate(gaps)]
        assert np.mean(covers) >= 0.88
    assert np.mean([gap.gap_interval[0] > 0 for gap in gaps[1::2]]) > (0.2 if table is stores else 0.9)
    assert sum(len(gap.changes) + len(gap.segments) > 0 for gap in gaps[::2]) <= 2


def test_columns_that_are_not_features_still_mark_clusters():
    df = stores(0).assign(notes=[{"a": 1}] * 3000)
    assert explain_gap(df.drop(columns="notes"), "y", "arm", feature_cols=["x"]).clusters == "40 values of store"
    assert explain_gap(df, "y", "arm", feature_cols=["x"]).clusters == "40 values of store"
    assert explain_gap(df.drop(columns="store"), "y", "arm", feature_cols=["x"]).clusters is None


@pytest.mark.slow
@pytest.mark.parametrize("measure", ["mean", "total"])
def test_two_single_days_are_judged_by_the_days_around_them(measure):
    gaps = [explain_gap(days(seed), "y", "arm", ("2024-05-20", "2024-05-21"), measure=measure) for seed in range(40)]
    assert sum(not holds(gap.gap_interval) for gap in gaps) <= 4


@pytest.mark.slow
def test_days_that_resemble_the_day_before():
    found = 0
    for seed in range(40):
        df = days(seed)
        luck = np.convolve(np.random.default_rng(seed).normal(size=100), 0.6 ** np.arange(20))[20:]
        df["y"] += luck[(df["arm"] - df["arm"].min()).dt.days]
        found += not holds(explain_gap(df, "y", "arm", "month").gap_interval)
    assert found <= 5


@pytest.mark.parametrize(("rows", "rate"), [(3, 0.1), (30, 0.03)])
def test_a_small_group_with_no_event_may_be_chance(rows, rate):
    df = pd.DataFrame({"group": ["a"] * 2000 + ["b"] * rows, "y": np.arange(2000 + rows) < 2000 * rate})
    assert holds(explain_gap(df, "y", "group").gap_interval)


def test_it_names_the_columns_that_set_unmatched_rows_apart(rng):
    is_second = rng.random(8000) < 0.5
    df = normals(rng, 8000, 2, "x").assign(group=is_second)
    df["x1"] = df["x0"] + 0.3 * df["x1"] + 1.5 * is_second
    gap = explain_gap(df.assign(y=df["x0"] + rng.normal(size=8000)), "y", "group")
    assert set(gap.separating) == {"x0", "x1"}


@pytest.mark.parametrize("routes", [60, 150])
@pytest.mark.parametrize("discount", [0, 300])
def test_a_rule_beside_a_proxy_whose_link_has_changed(discount, routes, rng):
    """The route fixes the distance. Flights take longer in the second month, and so seem shorter for their time."""
    route = np.minimum(rng.zipf(1.2, 20_000), routes)
    is_second = rng.random(20_000) < 0.5
    distance = rng.uniform(200, 2500, 151).round()[route]
    minutes = distance / (7.5 - 0.4 * is_second) + rng.normal(0, 8, 20_000)
    df = pd.DataFrame({"month": is_second, "route": [f"route {number}" for number in route], "minutes": minutes})
    df["class"] = rng.choice(list("abcd"), 20_000)
    gap = explain_gap(df.assign(y=distance - discount * is_second * (df["class"] == "a")), "y", "month")
    assert holds(gap.remainder_interval, -discount / 4)
    if routes == 60:  # Of more, the rare ones are pooled, and can only be compared by their minutes.
        assert gap.segments["conditions"].tolist() == ([{"class": "a"}] if discount else [])
