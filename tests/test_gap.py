"""`explain_gap`: against brute force, and on planted changes of mix and of rate."""

import itertools

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import explain_gap

from .helpers import cut_up

MONTHS = ("May", "June")


def shipments(seed, rows=6000, mix=0.0, rate=0.0, noise=3):
    """In June, more may go far and heavy, and carrier D may be later."""
    rng = np.random.default_rng(seed)
    is_june = rng.random(rows) < 0.45
    far = rng.random(rows) < 0.3 + mix * is_june
    size = np.where(rng.random(rows) < mix * is_june, 2, rng.integers(0, 3, rows))
    carrier = rng.choice(list("ABCD"), rows)
    chance = 0.1 + 0.25 * far + 0.08 * size + 0.1 * far * (size == 2) + rate * is_june * (carrier == "D")
    columns = {"month": np.where(is_june, "June", "May"), "far": far, "size": size, "carrier": carrier}
    others = {f"n{j}": rng.integers(0, 3, rows) for j in range(noise)}
    return pd.DataFrame(columns | others | {"y": rng.random(rows) < chance})


def gap_of(df, **options):
    return explain_gap(df, "y", by="month", between=MONTHS, **options)


def naive_mix(df, features):
    """Kitagawa's: each cohort's change in share, at the mean of its two rates."""
    if not features:
        return 0.0
    sums = df.assign(total=df["y"] * df["w"]).groupby([*features, "month"])[["w", "total"]].sum().unstack()
    shares = sums["w"] / sums["w"].sum()
    return ((shares["June"] - shares["May"]) * (sums["total"] / sums["w"]).mean(axis=1)).sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weighted", [False, True])
def test_against_brute_force(seed, weighted):
    rng = np.random.default_rng(seed)
    df = shipments(seed, mix=0.3, rate=0.2)
    df = df.assign(
        w=rng.uniform(0.5, 3, len(df)) if weighted else 1.0, y=df["y"] * 40 + rng.normal(size=len(df)) * seed
    )
    features = ["far", "size", "carrier"]
    expected = dict.fromkeys(features, 0.0)
    for order in itertools.permutations(features):
        for position, name in enumerate(order):
            expected[name] += (naive_mix(df, order[: position + 1]) - naive_mix(df, order[:position])) / 6
    gap = gap_of(df, feature_cols=features, weight_col="w", target_type="numeric")
    means = df.groupby("month").apply(lambda rows: np.average(rows["y"], weights=rows["w"]), include_groups=False)
    assert gap.mix["contribution"].sum() == pytest.approx(naive_mix(df, features), abs=1e-7)
    # The shares come from the surrogate, which smooths the noise of the cohorts' own means.
    assert dict(zip(gap.mix["feature"], gap.mix["contribution"], strict=True)) == pytest.approx(expected, abs=0.1)
    assert gap.gap == pytest.approx(means["June"] - means["May"])
    assert gap.groups["mean"].tolist() == pytest.approx(means[list(MONTHS)].tolist())
    assert gap.mix["contribution"].sum() + gap.remainder == pytest.approx(gap.gap, abs=1e-12)
    reordered = gap_of(df[df.columns[::-1]], feature_cols=features[::-1], weight_col="w", target_type="numeric")
    assert reordered.mix["contribution"].tolist() == pytest.approx(gap.mix["contribution"].tolist(), abs=1e-12)


def test_simpsons_paradox_at_berkeley():
    """Bickel, Hammel and O'Connell, 1975."""
    men = [(512, 313), (353, 207), (120, 205), (138, 279), (53, 138), (22, 351)]
    women = [(89, 19), (17, 8), (202, 391), (131, 244), (94, 299), (24, 317)]
    cells = itertools.product(["male", "female"], "ABCDEF", [True, False])
    df = pd.DataFrame(cells, columns=["sex", "department", "y"]).assign(count=np.ravel([men, women]))
    gap = explain_gap(df, "y", by="sex", between=("male", "female"), count_col="count")
    assert [gap.gap, *gap.mix["contribution"], gap.remainder] == pytest.approx([-0.142, -0.178, 0.036], abs=5e-4)
    assert gap.segments["conditions"].tolist() == [{"department": "A"}]
    assert "department accounts for -17.8 points" in gap.sentence
    assert "Simpson's paradox" in repr(gap)


def test_a_pure_change_of_mix_leaves_no_remainder():
    gap = gap_of(shipments(0, 20_000, mix=0.3))
    assert gap.mix["feature"].tolist() == ["far", "size"]
    assert gap.gap_interval[0] > 0.1
    assert gap.remainder_interval[0] < 0 < gap.remainder_interval[1] < 0.03
    assert gap.segments.empty
    assert "which may be chance" in gap.sentence


def test_a_pure_change_of_rate_is_traced_to_its_segment():
    gap = gap_of(shipments(1, 20_000, rate=0.3, noise=30))
    assert gap.mix["contribution"].abs().sum() < 0.01
    assert gap.segments["conditions"].tolist() == [{"carrier": "D"}]
    row = gap.segments.iloc[0]
    assert row["low"] < 0.3 < row["high"]
    assert row["contribution"] == pytest.approx(gap.remainder, abs=0.015)


@pytest.mark.parametrize(("inside", "outside"), [(-0.15, 0.2), (-0.3, 0), (0, 0.3)])
def test_the_segment_is_the_one_that_is_unlike_the_rest(inside, outside):
    df = shipments(8, 12_000, noise=1)
    chance = 0.4 + (df["month"] == "June") * np.where(df["carrier"] == "A", inside, outside)
    gap = gap_of(df.assign(y=np.random.default_rng(0).random(len(df)) < chance))
    assert gap.segments["conditions"].tolist() == [{"carrier": "A"}]


@pytest.mark.parametrize("change", [-0.3, 0.3])
def test_of_two_values_the_one_that_changed_is_named(change):
    df = shipments(9, noise=1)
    chance = 0.5 + change * ((df["month"] == "June") & df["far"])
    gap = gap_of(df.assign(y=np.random.default_rng(0).random(len(df)) < chance))
    assert gap.segments["conditions"].tolist() == [{"far": True}]


def test_a_mix_that_lies_in_how_two_features_go_together():
    rng = np.random.default_rng(0)
    df = shipments(10, 8000, noise=10).assign(home=rng.choice(list("NSEW"), 8000))
    stays = rng.random(8000) < np.where(df["month"] == "June", 0.9, 0.3)
    df["shop"] = np.where(stays, df["home"], rng.choice(list("NSEW"), 8000))
    gap = gap_of(df.assign(y=rng.random(8000) < 0.1 + 0.4 * (df["home"] != df["shop"])))
    assert set(gap.mix["feature"][:2]) == {"home", "shop"}
    assert gap.remainder_interval[0] < 0 < gap.remainder_interval[1]


def test_many_small_differences_in_make_up_do_not_pass_for_a_remainder():
    rng = np.random.default_rng(1)
    is_june = rng.random(6000) < 0.5
    flags = rng.random((6000, 14)) < 0.4 + 0.15 * is_june[:, None]
    df = pd.DataFrame(flags).add_prefix("f").assign(month=np.where(is_june, "June", "May"))
    gap = gap_of(df.assign(y=flags.sum(axis=1) + rng.normal(size=6000)))
    assert sorted(gap.mix["feature"]) == sorted(df.columns[:14])
    assert "other columns" not in gap.sentence
    assert abs(gap.remainder) < 0.1 < 2 < gap.gap


def test_a_weak_feature_whose_mix_moved_is_chosen_over_strong_ones_that_did_not():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(0, 2, (20_000, 14))).assign(month=rng.choice(MONTHS, 20_000))
    df["moved"] = rng.random(len(df)) < np.where(df["month"] == "June", 0.8, 0.2)
    df["idle"] = rng.random(len(df)) < np.where(df["month"] == "June", 0.8, 0.2)
    gap = gap_of(df.assign(y=3 * df[list(range(14))].sum(axis=1) + df["moved"] + rng.normal(size=len(df)) / 2))
    assert gap.mix["feature"][0] == "moved"
    assert gap.mix["low"][0] < 0.6 < gap.mix["high"][0]
    assert "idle" not in gap.sentence


def amounts(seed, rows):
    rng = np.random.default_rng(seed)
    is_june = rng.random(rows) < 0.5
    x = rng.normal(size=(rows, 4)) + np.outer(is_june, [0.5, 0.3, -0.2, 0.3])
    y = x @ [2, 1, 1, 1] + rng.normal(size=rows)
    return pd.DataFrame(x, columns=list("abcd")).assign(month=np.where(is_june, "June", "May"), y=y)


def test_amounts_too_fine_to_match_one_by_one():
    gap = gap_of(amounts(0, 20_000))
    contributions = gap.mix.set_index("feature")["contribution"].to_dict()
    assert contributions == pytest.approx({"a": 1, "b": 0.3, "c": -0.2, "d": 0.3}, abs=0.06)
    assert abs(gap.remainder) < 0.05
    assert gap.groups["unmatched_share"].max() < 0.05


@pytest.mark.parametrize("kind", ["labels", "amounts"])
@pytest.mark.slow
def test_intervals_cover(kind):
    if kind == "labels":
        gaps = [gap_of(shipments(seed, 3000, mix=0.3, rate=0.2, noise=1)) for seed in range(100)]
        large = gap_of(shipments(100, 10**6, mix=0.3, rate=0.2, noise=0))
        truths = large.gap, 0.05, large.mix["contribution"][0]
    else:
        gaps = [gap_of(amounts(seed, 2000)) for seed in range(50)]
        truths = 1.4, 0, 1
    intervals = np.array([[gap.gap_interval, gap.remainder_interval, gap.mix.loc[0, ["low", "high"]]] for gap in gaps])
    coverage = ((intervals[:, :, 0] <= truths) & (truths <= intervals[:, :, 1])).mean(axis=0)
    assert coverage.min() >= 0.88
    assert coverage.mean() <= 0.99


def test_rows_with_no_like_are_reported():
    df = shipments(2)
    new = (df["month"] == "June") & (df.index % 5 == 0)
    df = df.assign(
        carrier=df["carrier"].mask(new, "E"),
        y=df["y"] | new,
        day=np.where(df["month"] == "June", 40, 10) + df.index % 25,
    )
    gap = gap_of(df)
    assert gap.unmatched.to_numpy().tolist() == [["carrier", "E", "June", new.sum()]]
    assert gap.groups["unmatched_rows"].tolist() == [0, new.sum()]
    assert gap.remainder_interval[0] < 0 < gap.remainder_interval[1]
    assert list(gap.left_out) == ["day"]
    assert "had no counterpart in the other group, such as where carrier is E" in gap.sentence
    assert gap.sentence.index("day is left out") < gap.sentence.index("Between like and like")


def test_rows_without_a_target_are_reported():
    df = shipments(7).assign(n=2)
    lacks = (df["month"] == "June") & (df.index % 4 == 0)
    gap = gap_of(df.assign(y=df["y"].mask(lacks)), count_col="n")
    assert gap.groups["rows_without_target"].tolist() == [0, 2 * lacks.sum()]
    assert "no target are left out: 0% of those where month is May and 2" in gap.sentence


def test_groups_that_hardly_overlap_and_effects_that_do_not_add_up():
    rng = np.random.default_rng(0)
    is_june = rng.random(12_000) < 0.3
    tenure = np.where(is_june, 72 - rng.exponential(15, 12_000), rng.exponential(18, 12_000)).clip(0, 72).round()
    fibre = rng.random(12_000) < np.where(is_june, 0.25, 0.55)
    chance = 0.1 + 0.8 / (1 + np.exp(0.06 * tenure - 2.5 * fibre))
    df = pd.DataFrame({"month": np.where(is_june, "June", "May"), "tenure": tenure, "fibre": fibre})
    gap = gap_of(df.assign(y=chance - 0.05 * is_june))
    assert gap.gap < -0.3
    assert gap.remainder == pytest.approx(-0.05, abs=0.005)
    assert gap.sentence.index("had no counterpart") < gap.sentence.index("Between like and like")


def test_a_stray_row_is_no_like_for_a_crowd():
    df = shipments(3).assign(channel=lambda df: np.where((df["month"] == "June") & df["far"], "app", "shop"))
    df.loc[(df["month"] == "May").idxmax(), ["channel", "y"]] = "app", True
    gap = gap_of(df, feature_cols=["channel"])
    assert gap.unmatched["value"].tolist() == ["app"]
    assert gap.remainder == pytest.approx(
        np.diff(df[df["channel"] == "shop"].groupby("month")["y"].mean()[list(MONTHS)])[0]
    )


def test_groups_in_any_spelling_and_periods_of_dates():
    df = shipments(4, mix=0.3)
    expected = gap_of(df)
    with_others = pd.concat([df, df[:500].assign(month="July"), df[:50].assign(month=None)], ignore_index=True)
    start = with_others["month"].map({"May": "2024-05-01", "June": "2024-06-01", "July": "2024-07-01"})
    days = pd.to_datetime(start) + pd.to_timedelta(with_others.index % 30, "D")
    for month, between in [
        (with_others["month"], ("may", " JUNE")),
        (days.dt.month, ("5", 6)),
        (days, ("2024-05", "June 2024")),
        (days.dt.strftime("%d/%m/%Y"), ("2024-05", "2024-06")),
    ]:
        gap = explain_gap(with_others.assign(month=month), "y", "month", between)
        assert gap.mix["contribution"].tolist() == pytest.approx(expected.mix["contribution"].tolist(), abs=1e-9)
    assert explain_gap(df, "y", "month").gap == -expected.gap


@pytest.mark.parametrize("weight", [None, "w"])
def test_same_bits_however_the_table_comes(weight, backend):
    df = shipments(5, 4000, mix=0.3, rate=0.4, noise=1).assign(w=lambda df: 1 + df.index % 3)
    df = pd.concat([df, df[:100].assign(month="July")], ignore_index=True).drop(columns=[] if weight else "w")
    expected = gap_of(df, weight_col=weight, backend="numpy")
    assert len(expected.segments)
    counted = df.value_counts().reset_index(name="n")
    for rows, more in [(df[::-1], {}), (counted, {"count_col": "n"}), (cut_up(df, [0, 1, 700, 700, 4000, 4100]), {})]:
        gap = gap_of(rows, weight_col=weight, backend=backend, **more)
        assert (gap.remainder, gap.remainder_interval) == (expected.remainder, expected.remainder_interval)
        for name in ("mix", "segments", "groups"):
            pd.testing.assert_frame_equal(getattr(gap, name), getattr(expected, name), check_exact=True)


def test_nothing_to_split_by():
    df = shipments(6)[["month", "n0", "y"]]
    for rows in (df, df.assign(n0=df["month"]), df.assign(n0=1)):
        gap = gap_of(rows)
        assert gap.mix.empty
        assert gap.remainder == gap.gap


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"between": ("May", "Jun")}, "no value 'Jun'. Its values are 'June', 'May'"),
        ({}, {"between": ("May", "may")}, "two different values"),
        ({}, {"between": "May"}, "two different values"),
        ({}, {"by": "Month"}, "Did you mean 'month'"),
        ({}, {"by": "y", "between": None}, "names the groups, so it cannot also be"),
        ({}, {"by": "carrier", "between": None}, "Say in between which two"),
        ({"y": lambda df: df["carrier"]}, {}, "4 classes.*target_class"),
        ({"y": lambda df: df["y"].where(df["month"] == "May")}, {}, "'June' in 0 row"),
        ({"month": lambda df: df.index / 7}, {"between": (0.5, 0.6)}, "No row.*0.5"),
        ({"month": pd.Timestamp("2024-05-03")}, {"between": ("2024", "2024-05")}, "overlap"),
        ({"month": pd.Timestamp("2024-05-03")}, {"between": ("spring", "2024-05")}, "'spring' is no period"),
        ({"month": pd.Timestamp("2024-05-03")}, {}, "'May' is no period"),
    ],
)
def test_mistakes(change, options, message):
    with pytest.raises(ValueError, match=message):
        explain_gap(shipments(0, 400).assign(**change), "y", **{"by": "month", "between": MONTHS} | options)


@pytest.mark.parametrize(("apart", "are_copies"), [(0.3, True), (1.5, False)])
def test_near_copies_that_cancel_are_named_by_their_sum(apart, are_copies, rng):
    is_june = rng.random(8000) < 0.5
    heat = rng.normal(size=8000) + 0.6 * is_june
    df = pd.DataFrame({"month": np.where(is_june, "June", "May"), "heat": heat})
    df["dew"] = heat + rng.normal(0, apart, 8000)
    gap = gap_of(df.assign(y=5 * df["dew"] - 2 * df["heat"] + rng.normal(size=8000)))
    assert gap.cancelling == [["dew", "heat"]] * are_copies
    total = gap.number_format.number(gap.mix["contribution"].sum(), "+")
    assert (f"from dew with its near copy heat ({total})" in gap.sentence) == are_copies
    assert ("works against the gap" in gap.sentence) != are_copies
