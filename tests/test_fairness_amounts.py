"""The audit of a numeric prediction, by its means and its errors."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Fairness, NotFittedError, plot
from xaio_gpu.cli import main

from .helpers import cut_up


def quotes(seed=0, rows=3000, surcharge=30):
    """Men drive further, which costs more. On top of that, women are charged a surcharge."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["male", "female"], rows, p=[0.6, 0.4])
    df = pd.DataFrame({"sex": sex, "age": rng.integers(18, 80, rows), "miles": rng.integers(0, 8, rows)})
    df["miles"] += 2 * (sex == "male") * rng.integers(0, 2, rows)
    fair = 300 + 20 * df["miles"]
    price = fair + surcharge * (sex == "female") + rng.normal(0, 40, rows)
    return df.assign(cost=(fair + rng.normal(0, 50, rows)).round(2), price=price.round(2))


def audit(df, sensitive="sex", truth="cost", backend="auto", **options):
    return Fairness(backend=backend).fit(df, sensitive, truth, "price", **options)


@pytest.mark.parametrize("weighted", [False, True])
def test_against_brute_force(weighted, rng):
    df = quotes().assign(w=rng.uniform(0.5, 3, 3000) if weighted else 1.0)
    df = df.assign(price=df["price"].mask(df.index % 17 == 0), cost=df["cost"].mask(df.index % 5 == 0))
    groups = audit(df, weight_col="w").groups.set_index("group")
    assert set(groups["reference"]) == {"male"}
    df = df.dropna(subset="price")
    error = df["price"] - df["cost"]
    figures = {"mean": df["price"], "true_mean": df["cost"], "mean_error": error, "mean_absolute_error": error.abs()}
    for name, values in figures.items():
        for sex, own in values.dropna().groupby(df["sex"]):
            weights = df["w"][own.index]
            mean = np.average(own, weights=weights)
            half_width = 1.96 * np.sqrt((weights**2 * (own - mean) ** 2).sum()) / weights.sum()
            assert groups[name][sex] == pytest.approx(mean)
            assert 0.99 < (groups[f"{name}_high"][sex] - mean) / half_width < 1.1
        assert groups[f"{name}_gap"]["female"] == pytest.approx(groups[name]["female"] - groups[name]["male"])


def test_the_findings():
    fairness = audit(quotes())
    opening, of_sex, gap, *_ = fairness.summary(with_gaps=True)
    assert opening.startswith("price is an amount")
    assert "The mean error, price less cost, ranges from" in of_sex
    assert "for female. The mean size" in of_sex
    assert gap == fairness.explain_gap("sex").sentence
    assert fairness.explain_gap("sex").remainder == pytest.approx(30, abs=4)
    assert fairness.gap_features["feature"][0] == "miles"
    with pytest.raises(NotFittedError, match="needs classes, but 'price' holds amounts"):
        _ = fairness.fairness_info


def test_fair_errors_seldom_differ():
    sentences = [audit(quotes(seed, 600, surcharge=0)).summary()[1].split(". ")[1] for seed in range(40)]
    assert 0 < sum("may be chance" not in sentence for sentence in sentences) <= 5


@pytest.mark.parametrize("figure", ["mean", "mean_error", "mean_absolute_error"])
def test_a_range_that_stands_out_in_any_figure_is_a_group(figure):
    df = quotes(rows=10_000)
    extra = 200 * (df["age"] >= 76) * (df.index % 2 * 2 - 1 if "absolute" in figure else 1)
    groups = audit(df.assign(price=df["price"] + extra, cost=df["cost"] + extra * (figure == "mean")), "age").groups
    assert groups["group"][groups[figure].idxmax()] == ">=76"


def test_the_middle_of_a_slope_is_not_cut_up():
    df = quotes(rows=10_000)
    assert len(audit(df.assign(price=df["price"] + 10 * df["age"]), "age", None).groups) <= 7


def test_small_groups_that_miss_the_rare_large_claims():
    covers = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        cost = rng.lognormal(8, 1, 2000) * (rng.random(2000) < 0.05)
        df = pd.DataFrame({"sex": np.where(np.arange(2000) < 60, "few", "many"), "price": 200.5, "cost": cost})
        few = audit(df).groups.iloc[0]
        covers.append(few["true_mean_low"] <= 0.05 * np.exp(8.5) <= few["true_mean_high"])
    assert np.mean(covers) >= 0.9


def test_a_placeholder_in_the_truth_leaves_the_predictions_interval():
    df = quotes()
    odd = audit(df.assign(cost=df["cost"].mask(df.index == 0, 1e12))).groups
    assert odd["mean_low"].equals(audit(df).groups["mean_low"])


def test_no_figure_of_a_few_true_amounts_is_published(tmp_path):
    df = quotes()
    of_women = df.index[df["sex"] == "female"]
    df.loc[of_women, "cost"] = [123_456, 123_456, *[np.nan] * (of_women.size - 2)]
    fairness = audit(df)
    fairness.report(tmp_path / "page.html")
    assert "123," not in (tmp_path / "page.html").read_text("utf-8") + "".join(fairness.summary())
    assert "mean error" not in fairness.summary()[1]


@pytest.mark.parametrize(
    ("price", "cost", "is_amount"),
    [
        (lambda df: df["price"].round(), None, True),
        (lambda df: df["price"].map("${:,.2f}".format), None, True),
        (lambda df: df["miles"] % 3 * 10 + 9.99, None, True),
        (lambda df: df["price"] / 1000, lambda df: df["cost"] / 1000, True),
        (lambda df: df["age"], lambda df: df["age"] + df["miles"], True),
        (lambda df: df["age"], lambda df: df["age"] + (df["miles"] == 0), False),
        (lambda df: df["miles"], None, False),
    ],
)
def test_what_is_taken_for_an_amount(price, cost, is_amount):
    df = quotes()
    fairness = audit(df.assign(price=price(df), cost=(cost or price)(df)), truth=cost and "cost")
    assert ("mean" in fairness.groups) == is_amount


def test_the_type_can_be_given():
    df = quotes()
    assert "mean" in audit(df.assign(price=df["price"] / 1000), truth=None, predict_type="numeric").groups
    assert "mean" not in audit(df.assign(price=df["age"]), truth=None, predict_type="classes").groups


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"price": lambda df: df["price"] / 1000}, {"truth": None}, "give threshold.*pass predict_type='numeric'"),
        ({"cost": lambda df: df["miles"] % 2}, {}, "If they are scores, give threshold"),
        ({}, {"predict_type": "numeric", "threshold": 3}, "no classes. Leave out threshold"),
        ({"price": "dear"}, {"predict_type": "numeric"}, "'price' holds no numbers"),
        ({"price": lambda df: df["price"].mask(df.index == 3, np.inf)}, {}, "'price' holds an infinite amount"),
        ({"price": pd.Timestamp("2024-01-01")}, {"predict_type": "numeric"}, "'price' holds no numbers"),
        ({}, {"favourable": 1}, "predict_type='numeric' and no favourable"),
        ({"price": np.nan}, {"predict_type": "numeric"}, "No row has a prediction"),
    ],
)
def test_mistakes(change, options, message):
    with pytest.raises(ValueError, match=message):
        audit(quotes(rows=300).assign(**change), **options)


@pytest.mark.parametrize("weight", [None, "w"])
def test_same_bits_however_the_table_comes(weight, backend):
    df = quotes(rows=1200).assign(w=lambda df: 1 + df["miles"] % 3)
    df.loc[:1, "cost"] = np.nan
    expected = audit(df, backend="numpy", weight_col=weight)
    for rows in (df, cut_up(df, [0, 1, 700, 700, 1200])):
        fairness = audit(rows, backend=backend, weight_col=weight)
        for name in ("groups", "gap_features"):
            pd.testing.assert_frame_equal(getattr(fairness, name), getattr(expected, name), check_exact=True)


def test_the_command_and_its_page_keep_a_tiny_group_private(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    df = quotes()
    df.loc[:1, ["sex", "price"]] = "lone group", 987.5
    df.to_csv("t.csv", index=False)
    line = ["fairness", "t.csv", "--sensitive", "sex", "--prediction", "price", "--truth", "cost"]
    assert main([*line, "--report", "page.html"]) == 0
    text, page = capsys.readouterr().out, (tmp_path / "page.html").read_text("utf-8")
    assert "mean_absolute_error" in text
    assert "By sex, the errors of price differ by more than chance." in page
    assert "lone group" not in text + page
    assert main([*line, "--json"]) == 0
    assert [group["mean"] for group in json.loads(capsys.readouterr().out)["groups"]] == audit(df).groups[
        "mean"
    ].tolist()


def test_the_plot():
    pytest.importorskip("matplotlib").use("Agg")
    fairness = audit(quotes())
    for rate, column in [(None, "mean"), ("mean_error", "mean_error")]:
        ax = plot.fairness(fairness, rate=rate)
        ax.figure.savefig(io.BytesIO())
        np.testing.assert_allclose([bar.get_width() for bar in ax.patches], sorted(fairness.groups[column]))
    pytest.importorskip("matplotlib.pyplot").close("all")
