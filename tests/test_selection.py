"""The default engine selects a feature by what it adds, and says why each other column was left out."""

import re

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from . import traps
from .helpers import by_default, details, importances


def test_near_copies_do_not_push_out_the_driver(rng):
    explainer = by_default(traps.near_copies(rng))
    assert importances(explainer).index[0] == "b"
    assert sorted(*explainer.families) == sorted(f"balance{j}" for j in range(12))
    assert importances(explainer).iloc[1] < 2 * importances(explainer).iloc[-1]


def test_copies_share_their_credit_evenly(rng):
    df = traps.noise(rng, 4000, 7).assign(x=rng.normal(size=4000))
    df = df.assign(**{f"copy{j}": df.x * (j + 2) for j in range(4)}, y=df.x + rng.normal(size=4000))
    explainer = by_default(df)
    sizes = importances(explainer)
    assert sorted(*explainer.families) == sorted(sizes.index[sizes > 0]) == [*(f"copy{j}" for j in range(4)), "x"]
    np.testing.assert_allclose(sizes[:5], np.sqrt(2 / np.pi) / 5, rtol=0.15)


def test_features_that_matter_only_together(rng):
    assert set(importances(by_default(traps.only_together(rng))).index[:2]) == {"a", "b"}


def test_pair_is_found_beside_eight_weaker_drivers(rng):
    df = traps.noise(rng, 5000, 20).assign(a=rng.normal(size=5000), b=rng.choice(["p", "q"], 5000))
    df["y"] = 0.2 * df.iloc[:, :9].sum(axis=1) + 3 * ((df.a > 0) ^ (df.b == "p")) + rng.normal(size=5000)
    assert set(importances(by_default(df)).index[:2]) == {"a", "b"}


def test_three_that_matter_only_together(rng):
    df = traps.noise(rng, 4000, 20, levels=2).assign(c=rng.normal(size=4000))
    df["y"] = (df.noise3 == 1) ^ (df.noise17 == 1) ^ (df.c > 0) ^ (rng.random(4000) < 0.1)
    assert set(importances(by_default(df)).index[:3]) == {"noise3", "noise17", "c"}


def test_small_group_that_is_treated_differently(rng):
    df, merit = traps.small_group(rng)
    explanation = by_default(df).explain()[((df.group == "d") & (merit > 0.5)).to_numpy()]
    against = explanation.values[:, :, -1].argmin(axis=1)
    assert (against == explanation.feature_names.index("group")).all()
    largest = np.abs(explanation.values[:, :, -1]).argmax(axis=1)
    assert (largest == against).mean() > 0.95


def test_what_had_no_room_is_measured(rng):
    df = pd.DataFrame(rng.normal(size=(20_000, 4)), columns=["a", "b", "c", "idle"])
    df["y"] = 3 * df.a + 2 * df.b + df.c + rng.normal(size=20_000)
    explainer = Explainer(number_of_features=2).fit(df, target_cols="y")
    assert explainer.top_features["feature"].tolist() == ["a", "b", "c", "idle"]
    assert details(explainer)["idle"] == "adds nothing"
    lost = re.fullmatch(r"no room: it would explain about (.*)% more of the target's variance", details(explainer)["c"])
    assert float(lost[1]) == pytest.approx(100 / 15, abs=1)


def test_forced_feature_keeps_its_place(rng):
    df = traps.noise(rng, 2000, 6)
    df["y"] = 3 * df.noise0 + 2 * df.noise1 + df.noise2 + rng.normal(size=2000)
    explainer = Explainer(number_of_features=3).fit(df, target_cols="y", always_include="noise5")
    assert explainer.explain().feature_names == ["noise0", "noise1", "noise5"]


def test_label_of_many_levels_is_selected_only_if_it_matters(rng):
    df = traps.noise(rng, 20_000, 8)
    df = df.assign(town=rng.integers(0, 400, 20_000), street=rng.integers(0, 400, 20_000))
    df["y"] = rng.normal(size=400)[df.town] + 0.1 * df.iloc[:, :7].sum(axis=1) + rng.normal(size=20_000)
    names = by_default(df.assign(town=df.town.map("t{}".format), street=df.street.map("s{}".format))).top_features
    assert names["feature"][0] == "town"
    assert "street" not in names["feature"][:8].tolist()


def test_rank_that_decides_is_no_identifier(rng):
    df = traps.place_in_class(rng).assign(ticket=rng.permutation(5000), draw=rng.permutation(5000))
    explainer = by_default(df)
    assert importances(explainer).index[0] == "place"
    assert explainer.preparation.query("action == 'identifier'")["column"].tolist() == ["ticket", "draw"]


@pytest.mark.parametrize("name", ["Unnamed: 0", "index", "RowNumber", "PassengerId", "no"])
def test_row_numbers_of_a_sorted_table_stay_out(name, rng):
    df = traps.noise(rng, 1000, 2).assign(y=np.arange(1000) < 300, **{name: np.arange(1000)})
    assert name not in by_default(df).explain().feature_names


def test_multiple_of_a_selected_column_takes_no_place(rng):
    df = pd.DataFrame({"minutes": rng.gamma(9, 20, 4000), "calls": rng.integers(0, 6, 4000)})
    df = df.assign(charge=(0.17 * df.minutes).round(2), y=(df.minutes / 100) ** 3 + df.calls / 5)
    assert "calls" in Explainer(number_of_features=2).fit(df, target_cols="y").explain().feature_names


def test_label_of_about_ten_rows_a_value_still_counts(rng):
    towns = rng.integers(0, 600, 6000)
    df = traps.noise(rng, 6000, 2).assign(town=[f"t{town}" for town in towns])
    assert by_default(df.assign(y=rng.random(600)[towns] + rng.normal(size=6000) / 10)).fidelity > 0.6


def test_tiny_group_beats_an_eighth_near_copy(rng):
    df, merit = traps.small_group(rng)
    df["group"] = np.where(rng.random(30_000) < 0.005, "d", "a")
    assert "group" in by_default(df.assign(y=(merit > 0.5) & (df.group != "d"))).explain().feature_names


def test_a_column_that_is_mostly_missing_is_no_copy_of_just_any_other(shared):
    explainer = Explainer(number_of_features=2).fit(
        pd.read_csv(shared / "data" / "titanic3.csv"), target_cols="survived"
    )
    assert re.findall("'(.*?)'(?!s)", details(explainer)["body"]) in ([], ["boat"])
