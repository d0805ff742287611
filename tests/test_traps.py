"""Tables on which a confident, wrong answer is easy to give, each with the right one."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from .helpers import by_default, importances, worths

NOTICE = {"target": True, "top_k": 4, "direction": "for", "flat": True}


def normals(rng, rows, columns, prefix="noise"):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix(prefix)


def happens(rng, log_odds):
    return rng.logistic(size=len(log_odds)) < log_odds


def findings(explainer):
    return set(explainer.chance_level().query("above_chance")["feature"])


def cited(explainer, df):
    return set(explainer.explain(df).reason_codes(**NOTICE).filter(like="_feature").stack().dropna())


def held_out_r2(df, rows):
    new = df[rows:]
    return 1 - np.mean((new["y"] - worths(by_default(df[:rows]), new)) ** 2) / np.var(new["y"].astype(float))


def test_whoever_fails_one_of_twelve_checks_is_told_just_that_one(rng):
    df = normals(rng, 15_000, 12, "check").add(rng.normal(0, 0.5, 15_000), axis=0)
    fails = df > 2.2
    explainer = by_default(df.assign(y=fails.any(axis=1))[:12_000])
    new = df[12_000:][fails[12_000:].sum(axis=1) == 1]
    notices = explainer.explain(new).reason_codes(**NOTICE)
    assert np.mean(notices["reason_1_feature"].to_numpy() == new.idxmax(axis=1).to_numpy()) > 0.98
    assert notices["reason_2_feature"].isna().mean() > 0.98


def test_noise_is_never_a_reason(rng):
    df = normals(rng, 5000, 6).assign(score=rng.normal(size=5000))
    assert cited(by_default(df.assign(y=happens(rng, -1 - df["score"]))), df) == {"score"}


def test_a_column_that_the_rule_never_reads_is_never_a_reason(rng):
    df = pd.DataFrame({"score": rng.normal(680, 60, 10_000).round(), "dti": rng.beta(2, 5, 10_000)})
    df["age"] = rng.normal(df["score"] / 10 - 23, 8).round()
    assert cited(by_default(df.assign(y=(df["score"] < 620) | (df["dti"] > 0.45))), df) == {"score", "dti"}


def test_more_of_a_risk_does_not_lower_its_push(rng):
    df = normals(rng, 2000, 4).join(pd.DataFrame(rng.poisson(2, (2000, 4))).add_prefix("count"))
    explainer = by_default(df.assign(y=happens(rng, df @ [1, 0.8, 0.6, 0.5, 0.4, 0.3, 0.3, 0.2] - 4.4)))
    before = explainer.explain(df)
    for name in df.columns[4:]:
        after = explainer.explain(df.assign(**{name: df[name] + 1}), check_feed=False)
        assert (before.values - after.values)[:, before.feature_names.index(name), 1].max() < 0.05


def test_no_chance_is_zero_and_a_rare_event_is_ranked_as_the_truth_ranks_it(rng):
    df = normals(rng, 40_000, 4)
    log_odds = df @ [1, 0.8, 0.6, 0.4] - 6.5
    found = worths(by_default(df.assign(y=happens(rng, log_odds))))
    assert found.min() > 1e-7
    assert np.corrcoef(np.log(found), log_odds)[0, 1] > 0.97


def test_a_rule_on_a_ratio(rng):
    df = normals(rng, 10_000, 3).assign(income=rng.lognormal(11, 0.7, 10_000))
    df["debt"] = df["income"] * rng.beta(8, 14, 10_000)
    assert held_out_r2(df.assign(y=df["debt"] / df["income"] > 0.43), 5000) > 0.9


def test_a_rule_on_the_difference_of_two_dates(rng):
    due = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 730, 10_000), unit="D")
    df = normals(rng, 10_000, 2).assign(due=due, paid=due + pd.to_timedelta(rng.integers(-10, 11, 10_000), unit="D"))
    assert held_out_r2(df.assign(y=df["paid"] > df["due"]), 7500) > 0.85


def test_numbered_branches_have_their_own_effects(rng):
    df = normals(rng, 20_000, 2).assign(branch=rng.integers(0, 400, 20_000))
    assert held_out_r2(df.assign(y=rng.normal(rng.normal(0, 2, 400)[df["branch"]], 0.5)), 16_000) > 0.92


def test_many_labels_get_no_credit_for_their_noise(rng):
    sku = rng.integers(0, 1000, 60_000)
    df = pd.DataFrame({"sku": np.char.add("s", sku.astype(str)), "promo": rng.integers(0, 2, 60_000)})
    sizes = importances(by_default(df.assign(y=rng.normal(rng.normal(0, 0.1, 1000)[sku] + 0.2 * df["promo"]))))
    assert 0.02 < sizes["sku"] < 0.08 < sizes["promo"]


def test_large_claims_are_part_of_the_mean(rng):
    df = normals(rng, 20_000, 3).assign(plan=rng.integers(0, 2, 20_000))
    df["y"] = rng.normal(100 + 10 * df["plan"], 10) + (rng.random(20_000) < 0.004) * rng.lognormal(10.8, 0.3, 20_000)
    explainer = by_default(df)
    assert explainer.explain().base_values[0] == pytest.approx(df["y"].mean())
    assert importances(explainer)["plan"] == pytest.approx(5, rel=0.1)
    assert explainer.fidelity < 0.01


def test_whatever_quotes_a_capped_mean_says_so(rng):
    df = pd.DataFrame({"peril": rng.choice(["water", "theft", "fire"], 2000)})
    df["y"] = rng.gamma(2, 1000, 2000) * np.where(df["peril"] == "water", 1.5, 1)
    df.loc[:3, "y"] = [9e5, 1.2e6, 1.5e6, 2e6]
    explainer = by_default(df)
    for sentence in (explainer.segments()["description"][0], explainer.explain().reason_codes()["sentence"][9]):
        assert "overall, with a few wild values cut back" in sentence


def test_a_small_amount_has_the_digits_that_tell_it_from_the_base_value(rng):
    df = pd.DataFrame({"age": rng.integers(18, 85, 50_000), "exposure": rng.uniform(0.003, 1, 50_000)})
    df["y"] = rng.poisson(np.where(df["age"] < 26, 0.18, 0.06) * df["exposure"]) / df["exposure"]
    sentence = by_default(df, weight_col="exposure").explain({"age": 20}).reason_codes()["sentence"][0]
    assert sentence.startswith("y is higher (0.1")
    assert "against 0.07" in sentence


@pytest.mark.parametrize("seed", range(4))
def test_random_walks_do_not_explain_each_other(seed):
    rng = np.random.default_rng(seed)
    df = normals(rng, 1000, 7, "walk").cumsum().rename(columns={"walk6": "y"})
    assert len(findings(by_default(df.assign(date=pd.date_range("2020", periods=1000)))) - {"date"}) <= 1


def test_the_traits_of_schools_are_judged_across_schools(rng):
    school = rng.integers(0, 60, 6000)
    df = normals(rng, 60, 6, "trait").round(2).iloc[school].assign(school=np.char.add("S", school.astype(str)))
    by_chance = rng.normal(rng.normal(size=60)[school])
    assert len(findings(by_default(df.assign(y=by_chance))) - {"school"}) <= 1
    assert findings(by_default(df.assign(y=by_chance + df["trait2"]))) >= {"school", "trait2"}


def test_a_complete_panel_of_noise_is_no_truth_table(rng):
    df = pd.DataFrame(itertools.product(range(100), range(52)), columns=["store", "week"]).astype(str).add("x")
    explainer = by_default(df.assign(y=rng.integers(0, 2, len(df))))
    assert (findings(explainer), explainer.holds_targets) == (set(), False)
    assert explainer.fidelity < 0.01


@pytest.mark.slow
def test_memory_does_not_grow_with_the_square_of_the_columns(rng):
    df = normals(rng, 300, 1000).round(3)
    df["y"] = df.iloc[:, :2].sum(axis=1) > 0
    tracemalloc.start()
    explainer = by_default(df)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert findings(explainer) == {"noise0", "noise1"}


@pytest.mark.parametrize("seed", range(8))
def test_two_cut_offs_do_not_single_out_one_row(seed):
    rng = np.random.default_rng(seed)
    df = normals(rng, 250, 2, "x").assign(near=lambda df: df["x0"] + rng.normal(size=250) / 8)
    df["y"] = 2 * df["x0"] + df["x1"] + 6 * (df["x1"] > 0) + rng.normal(size=250)
    index = df["x1"].abs().idxmin()
    df.loc[index, "y"] += 25
    assert worths(by_default(df))[index] < df.loc[index, "y"] - 15


def test_columns_that_all_grow_with_time_get_no_huge_opposite_values(rng):
    time = np.linspace(0, 1, 600)
    df = pd.DataFrame({"month": time, "people": time + 0.1 * np.sin(5 * time), "spending": np.exp(time)})
    df["y"] = np.sin(7 * time) + rng.normal(size=600).cumsum() / 30
    assert np.abs(by_default(df).explain().values).max() < np.ptp(df["y"])


def test_columns_that_only_pass_together_are_findings_and_noise_beside_them_is_not(rng):
    size = rng.normal(size=(40, 1))
    df = normals(rng, 40, 9, "x") * 0.8 + size
    explainer = by_default(df.assign(y=size[:, 0] + rng.normal(size=40) / 2).join(normals(rng, 40, 3)))
    assert len(findings(explainer)) >= 3
    assert findings(explainer) <= set(df.columns)


def test_fidelity_of_a_straight_line_on_few_rows():
    assert by_default(pd.DataFrame({"x": np.arange(16) * 1.5, "y": np.arange(16) * 3.1})).fidelity > 0.85


def test_a_season_is_followed_through_the_stretches_that_are_held_out(rng):
    hours = np.arange(8760)
    weather = np.convolve(rng.normal(size=8760), np.ones(72) / 20, "same")
    time = pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, unit="h")
    assert by_default(pd.DataFrame({"time": time, "y": weather - 2 * np.cos(hours / 1394)})).fidelity > 0.7


def test_a_walk_that_does_drive_another_is_found(rng):
    df = normals(rng, 1000, 3, "walk").cumsum().assign(date=pd.date_range("2020-01-01", periods=1000))
    assert "walk0" in findings(by_default(df.assign(y=df["walk0"] / 2 + rng.normal(size=1000).cumsum())))


def test_a_positive_amount_with_a_long_tail_is_not_expected_to_be_zero(rng):
    size = rng.lognormal(1, 3, 80)
    assert worths(by_default(pd.DataFrame({"size": size, "y": size**0.75 * rng.lognormal(0, 0.7, 80)}))).min() > 0
