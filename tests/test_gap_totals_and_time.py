"""`explain_gap` for totals, ratios, summary tables and ratings, and over periods of time."""

import datetime

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import explain_gap

from .helpers import cut_up

SUMMER = {"by": "time", "between": ("2024-07", "2024-08")}


def orders(seed=0, rows=20_000, days=62):
    rng = np.random.default_rng(seed)
    time = pd.Timestamp("2024-07-01") + pd.to_timedelta(rng.integers(0, days * 86400, rows), "s")
    country = rng.choice(["US", "DE", "FR", "BR"], rows)
    return pd.DataFrame({"time": time, "country": country, "revenue": rng.lognormal(3, 0.5, rows).round(2)})


def without_most_of_germany(df):
    return df[~((df["time"] >= "2024-08") & (df["country"] == "DE") & (df.index % 5 > 0))]


def test_a_total_against_brute_force():
    df = without_most_of_germany(orders())
    df = df.assign(revenue=df["revenue"] + 10 * (df["country"] == "DE") + 2 * (df["time"] >= "2024-08"))
    gap = explain_gap(df, "revenue", measure="total", **SUMMER)
    by_month = df.groupby(df["time"].dt.month)["revenue"]
    rows, means = by_month.size(), by_month.mean()
    cohorts = df.groupby(["country", df["time"].dt.month])["revenue"]
    shares = cohorts.size().unstack() / rows
    rate = cohorts.mean().unstack().diff(axis=1)[8] @ shares.mean(axis=1)
    assert gap.gap == pytest.approx(by_month.sum().diff()[8])
    assert gap.volume == pytest.approx(rows.diff()[8] * means.mean())
    assert gap.remainder == pytest.approx(rate * rows.mean())
    assert gap.volume + gap.mix["contribution"].sum() + gap.remainder == pytest.approx(gap.gap)
    assert gap.volumes["contribution"].sum() == pytest.approx(gap.volume)
    assert sum(size for _, size, _ in gap.steps()) == round(gap.gap)


@pytest.mark.parametrize("measure", ["mean", "total"])
def test_it_says_whose_volume_was_lost(measure):
    df = without_most_of_germany(orders())
    df["plan"] = np.where((df["time"] >= "2024-08") == (df.index % 10 > 0), "new", "old")  # a mere exchange
    gap = explain_gap(df, "revenue", measure=measure, **SUMMER)
    july, august = df[df["country"] == "DE"].groupby(df["time"].dt.month).size()
    assert gap.volumes.iloc[0, :4].tolist() == ["country", "DE", july, august]
    assert f"Where country is DE, the change is from {july:,} to {august:,}" in gap.sentence
    assert (gap.gap_interval[1] < 0) == (measure == "total")


@pytest.mark.parametrize("each", [1, 9.99])
def test_the_total_of_a_constant_counts_the_rows(each, tmp_path):
    df = without_most_of_germany(orders(days=92)).assign(revenue=each)
    rows = df.groupby(df["time"].dt.month).size()
    gap = explain_gap(df, "revenue", "time", "month", measure="total")
    assert gap.gap == gap.volume == pytest.approx(each * (rows[9] - rows[7]))
    assert gap.periods["volume"][1:].tolist() == pytest.approx((each * rows.diff()[1:]).tolist())
    assert "Where country is DE" in gap.sentence
    assert "like and like" not in gap.sentence
    assert gap.mix.empty
    gap.report(tmp_path / "gap.html")
    assert "is left between like and like" not in (tmp_path / "gap.html").read_text("utf-8")
    with pytest.raises(ValueError, match="nothing to explain"):
        explain_gap(df, "revenue", **SUMMER)


@pytest.mark.parametrize(("last_days", "is_lasting"), [([0.0], True), ([0.0] * 10, False)])
def test_a_change_has_ended_only_if_the_days_after_it_show_that(last_days, is_lasting):
    levels = np.array([0.0] * 30 + [2.0] * (32 - len(last_days)) + last_days) + np.resize([0.5, -0.5], 62)
    day = np.repeat(np.arange(62), 20)
    df = pd.DataFrame({"time": pd.Timestamp("2024-07-01") + pd.to_timedelta(day, "D")})
    df["y"] = levels[day] + np.resize([4.0, -4.0], day.size)
    assert explain_gap(df, "y", **SUMMER).changes["is_lasting"].tolist() == [is_lasting]


def test_a_short_run_within_a_lasting_change_is_compared_with_the_days_of_that_change():
    df = orders()
    df["revenue"] += 8 * (df["time"] >= "2024-07-25") + 15 * df["time"].between("2024-08-10", "2024-08-14")
    lasting, short = explain_gap(df, "revenue", **SUMMER).changes.itertuples()
    assert lasting.inside == pytest.approx(df["revenue"][df["time"] >= "2024-07-25"].mean())
    assert lasting.outside == pytest.approx(df["revenue"][df["time"] < "2024-07-25"].mean())
    is_around = (df["time"] >= "2024-07-25") & ~df["time"].between("2024-08-10", "2024-08-14")
    assert short.outside == pytest.approx(df["revenue"][is_around].mean())


def test_a_ratio_is_one_of_two_sums(rng):
    df = pd.DataFrame({"week": rng.choice(["first", "second"], 3000), "device": rng.choice(["phone", "desk"], 3000)})
    is_phone = df["device"] == "phone"
    df["visits"] = rng.poisson(np.where(is_phone & (df["week"] == "second"), 40, 3))
    df["orders"] = rng.binomial(df["visits"], np.where(is_phone, 0.05, 0.3))
    gap = explain_gap(df, "orders", "week", per="visits")
    sums = df.groupby("week")[["orders", "visits"]].sum()
    assert gap.groups["mean"].tolist() == pytest.approx((sums["orders"] / sums["visits"]).tolist())
    assert gap.groups["volume"].tolist() == pytest.approx(sums["visits"].tolist())
    assert gap.mix["feature"].tolist() == ["device"]
    assert gap.remainder_interval[0] < 0 < gap.remainder_interval[1]
    assert gap.sentence.startswith("The ratio of orders to visits is")
    total = explain_gap(df, "orders", "week", per="visits", measure="total")
    assert total.gap == pytest.approx(sums["orders"].diff().iloc[1])
    assert "the visits rose from" in total.sentence
    with pytest.raises(ValueError, match="'visits' is 0 in a row where 'orders' is 9"):
        explain_gap(df.assign(orders=df["orders"].mask(df["visits"] == 0, 9)), "orders", "week", per="visits")


@pytest.mark.parametrize("kinds", [3, 50])
def test_a_summary_table_gets_kitagawas_split(kinds, rng):
    claims = rng.integers(100, 1500, (2, kinds))
    costs = rng.uniform(50, 500, kinds) + rng.uniform(0, 30, (2, kinds))
    names = [f"kind {number}" for number in range(kinds)]
    df = pd.DataFrame({"year": np.repeat([2023, 2024], kinds), "kind": names * 2})
    gap = explain_gap(df.assign(claims=claims.ravel(), cost=costs.ravel()), "cost", "year", weight_col="claims")
    shares = claims / claims.sum(axis=1, keepdims=True)
    assert gap.remainder == pytest.approx((costs[1] - costs[0]) @ shares.mean(axis=0))
    assert gap.mix["contribution"].tolist() == pytest.approx([(shares[1] - shares[0]) @ costs.mean(axis=0)])
    assert np.isnan(gap.gap_interval).all()
    assert "cannot show how much of that is chance" in gap.sentence


def test_a_rating_is_compared_by_its_mean_unless_a_class_is_named(rng):
    df = pd.DataFrame({"site": rng.choice(["north", "south"], 2000), "tenure": rng.integers(0, 8, 2000)})
    df["rating"] = (rng.normal(3, 1, 2000) + 0.5 * (df["site"] == "south")).round().clip(1, 5).astype(int)
    for target_class, values in [(None, df["rating"]), (5, df["rating"] == 5)]:
        gap = explain_gap(df, "rating", "site", target_class=target_class)
        assert gap.gap == pytest.approx(values.groupby(df["site"]).mean().diff().iloc[1])


@pytest.mark.parametrize(
    ("between", "ends"),
    [
        (("2024-W28", "2024-W29"), ["2024-07-08", "2024-07-15", "2024-07-15", "2024-07-22"]),
        (
            ("2024-07-01..2024-07-10", "2024-08-05 to 2024-08-06"),
            ["2024-07-01", "2024-07-11", "2024-08-05", "2024-08-07"],
        ),
        ((("2024-07-03", "2024-07-20"), "2024-08"), ["2024-07-03", "2024-07-21", "2024-08-01", "2024-09-01"]),
        (
            (datetime.date(2024, 8, 2), datetime.date(2024, 7, 2)),
            ["2024-08-02", "2024-08-03", "2024-07-02", "2024-07-03"],
        ),
    ],
)
def test_weeks_days_and_ranges(between, ends):
    df = orders(rows=5000)
    gap = explain_gap(df, "revenue", "time", between)
    expected = [df["revenue"][df["time"].between(*pair, "left")] for pair in (ends[:2], ends[2:])]
    assert gap.groups["rows"].tolist() == list(map(len, expected))
    assert gap.groups["mean"].tolist() == pytest.approx([rows.mean() for rows in expected])


def test_many_periods_give_each_step_and_the_day_on_which_a_change_began():
    df = orders(rows=10_000, days=123)
    df["revenue"] += 8 * (df["time"] >= "2024-09-10")
    gap = explain_gap(df, "revenue", "time", "month")
    means = df.groupby(df["time"].dt.month)["revenue"].mean()
    assert gap.periods["period"].tolist() == ["2024-07", "2024-08", "2024-09", "2024-10"]
    assert gap.periods["value"].tolist() == pytest.approx(means.tolist())
    steps = gap.periods[1:]
    assert steps["gap"].tolist() == pytest.approx(means.diff()[1:].tolist())
    assert (steps["mix"] + steps["remainder"]).tolist() == pytest.approx(steps["gap"].tolist())
    assert steps["gap"].sum() == pytest.approx(gap.gap)
    assert steps["step"][2].between == ("2024-08", "2024-09")
    assert "A change began on 2024-09-10" in gap.sentence
    assert "the largest is from 2024-08 to 2024-09" in gap.sentence


@pytest.mark.parametrize("by", ["time", "month"])
def test_an_outage_is_named_by_its_days(by, rng):
    df = orders().drop(columns="revenue").assign(month=lambda df: df["time"].dt.strftime("%Y-%m"))
    df["paid"] = (rng.random(len(df)) < 0.6) & ~df["time"].between("2024-08-10", "2024-08-13")
    gap = explain_gap(df, "paid", by, SUMMER["between"])
    assert "From 2024-08-10 to 2024-08-12, the rate was 0.0%" in gap.sentence
    assert len(gap.changes) == 1


def test_days_with_no_rows_are_an_outage_of_the_total():
    df = orders()
    gap = explain_gap(df[~df["time"].between("2024-08-10", "2024-08-13")], "revenue", measure="total", **SUMMER)
    assert "From 2024-08-10 to 2024-08-12, the daily total was 0" in gap.sentence


@pytest.mark.parametrize("options", [{"measure": "total"}, {"per": "items"}, {"between": "month"}], ids=str)
def test_same_bits_however_the_table_comes(options, backend):
    df = without_most_of_germany(orders(rows=3000, days=80)).assign(items=lambda df: 1 + df.index % 4)
    df = df.assign(revenue=df["revenue"] * df["items"]).reset_index(drop=True)
    expected = explain_gap(df, "revenue", backend="numpy", **SUMMER | options)
    for rows in (df[::-1], cut_up(df, [0, 1, 700, 700, len(df)])):
        gap = explain_gap(rows, "revenue", backend=backend, **SUMMER | options)
        assert gap.unrounded_steps() == expected.unrounded_steps()
        assert gap.sentence == expected.sentence
        for name in ("volumes", "changes", "groups", "periods"):
            tables = (getattr(each, name).drop(columns="step", errors="ignore") for each in (gap, expected))
            pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "sum"}, "'total'"),
        ({"per": "country"}, "'country' holds"),
        ({"per": "revenue"}, "divides the target, so it cannot also be"),
        ({"between": "year"}, "lie in one year"),
        ({"between": "day"}, "70 periods, and the limit is 62"),
        ({"between": ("01/07/2024", "02/07/2024")}, "is no period"),
        ({"by": "country", "between": "week"}, "holds no dates"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        explain_gap(orders(rows=1000, days=70).assign(items=1), "revenue", **SUMMER | options)


def test_a_period_of_which_the_table_holds_a_part_is_left_out():
    df = orders(days=62 + 9)[["time", "revenue"]]
    gap = explain_gap(df, "revenue", "time", "month", measure="total")
    assert gap.between == ("2024-07", "2024-08")
    assert "2024-09 is left out, since the table holds only a part of it." in gap.sentence
    assert explain_gap(df, "revenue", "time", measure="total").between == ("2024-W27", "2024-W36")
