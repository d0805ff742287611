"""An attribute that is an amount is searched for the ranges that are treated worst."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Fairness

from .helpers import cut_up


def applicants(is_refused, seed=0, rows=20_000):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"age": rng.normal(42, 12, rows).clip(18, 85).round(), "income": rng.integers(0, 5, rows)})
    return df.assign(approved=(rng.random(rows) < 0.7) & ~is_refused(df["age"]))


def audit(df, backend="auto", **options):
    return Fairness(backend=backend).fit(df, ["age"], predict_col="approved", **options)


@pytest.mark.parametrize(
    ("is_refused", "failing"),
    [
        (lambda age: age >= 68, [">=68"]),
        (lambda age: age >= 50, [">=50"]),
        (lambda age: age.between(35, 36), ["35 to <37"]),
        (lambda age: (age < 21) | (age >= 68), ["<21", ">=68"]),
    ],
)
def test_a_refused_range_is_a_group(is_refused, failing):
    df = applicants(is_refused)
    fairness = audit(df)
    groups = fairness.groups.query("four_fifths == 'fails'")
    assert groups["group"].tolist() == failing
    assert (groups["rows"].sum(), groups["selection_rate"].max()) == (is_refused(df["age"]).sum(), 0)
    assert fairness.groups["rows"].sum() == len(df)
    assert "Independence: grade E for the worst treated group" in fairness.summary()[1]
    assert fairness.explain_gap("age").remainder == pytest.approx(-0.7, abs=0.03)


def test_a_second_range_that_pulls_its_own_bin_down(rng):
    df = pd.DataFrame({"age": np.tile(np.arange(18, 71), 400)})
    groups = audit(df.assign(approved=(rng.random(len(df)) < 0.6) & df["age"].between(21, 67))).groups
    assert groups.query("four_fifths == 'fails'")["group"].tolist() == ["<21", ">=68"]


def test_amounts_that_hardly_repeat_and_some_that_are_missing(rng):
    df = applicants(lambda age: age < 0).assign(age=rng.uniform(18, 70, 20_000))
    df = df.assign(approved=df["approved"] & (df["age"] < 68), age=df["age"].mask(df.index % 50 == 0))
    groups = audit(df).groups
    (failing,) = groups.query("four_fifths == 'fails'").itertuples()
    assert float(failing.group.removeprefix(">=")) == pytest.approx(68, abs=0.11)
    assert groups["rows"].iloc[-1] == 400


def test_either_class_is_searched_if_none_is_known_to_be_favourable():
    df = applicants(lambda age: age >= 68)
    df["approved"] = df["approved"].map({True: "A", False: "B"})
    assert ">=68" in set(audit(df).groups["group"])


@pytest.mark.parametrize("bins", [{"age": [30, 50]}, {"age": 3}])
def test_the_users_bins_are_kept(bins):
    assert len(audit(applicants(lambda age: age >= 68), bins=bins).groups) == 3


@pytest.mark.parametrize("rows", [300, 5000])
def test_noise_seldom_makes_a_group(rows):
    audits = [audit(applicants(lambda age: age < 0, seed, rows)) for seed in range(40)]
    assert sum(any("stands out" in text for text in fairness.summary()) for fairness in audits) <= 2


@pytest.mark.parametrize("weight", [None, "w"])
def test_same_bits_however_the_table_comes(weight, backend):
    df = applicants(lambda age: age >= 62, rows=3000).assign(w=lambda df: 1 + df["income"] % 3)
    expected = audit(df, "numpy", weight_col=weight).groups
    assert ">=62" in set(expected["group"])
    counted = df.value_counts().reset_index(name="n")
    for rows, more in [(df[::-1], {}), (counted, {"count_col": "n"}), (cut_up(df, [0, 1, 700, 700, 3000]), {})]:
        pd.testing.assert_frame_equal(
            audit(rows, backend, weight_col=weight, **more).groups, expected, check_exact=True
        )
