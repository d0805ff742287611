"""The default engine takes the right amount of evidence from its rows."""

import itertools

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from . import traps
from .helpers import by_default, details, importances, worths


def assert_only_a_matters(explainer):
    found = importances(explainer)
    assert found.index[0] == "a"
    assert found.drop("a").max() < found["a"] / 3
    assert explainer.chance_level().query("above_chance")["feature"].tolist() == ["a"]
    assert explainer.fidelity < 0.06


@pytest.mark.parametrize("times", [2, 10])
def test_copies_give_the_answer_of_each_row_once(times):
    once, copied = (by_default(traps.copies(np.random.default_rng(0), n)) for n in (1, times))
    assert_only_a_matters(copied)
    np.testing.assert_allclose(copied.explain().values[::times], once.explain().values, atol=1e-9)


@pytest.mark.parametrize("how", ["bootstrap", "one class", "renumbered", "one row"])
def test_oversampling_is_no_evidence(how, rng):
    df = traps.copies(rng, 1)
    extra = {"one class": df[df["y"]].sample(2000, replace=True, random_state=0), "one row": df.iloc[[0] * 30]}
    df = pd.concat([df, extra.get(how, df.sample(8000, replace=True, random_state=0))], ignore_index=True)
    assert_only_a_matters(by_default(df.assign(number=df.index, position=df.index) if how == "renumbered" else df))


@pytest.mark.parametrize("id_name", ["id", "customer_id"])
def test_rows_of_one_id_are_no_new_evidence(id_name, rng):
    df = traps.copies(rng, 10)
    assert_only_a_matters(by_default(df.assign(spent=rng.normal(size=10_000), **{id_name: df.index // 10})))


def test_ids_that_repeat_for_no_reason_cost_no_evidence(rng):
    df = traps.copies(rng, 1)
    with_ids = by_default(df.assign(id=rng.integers(0, 50, 1000)))
    np.testing.assert_allclose(with_ids.explain().values, by_default(df).explain().values, atol=0.002)


def coarse_table(rng, noisy):
    """A table whose rows repeat because it has few cells, and each row's true chance."""
    df = pd.DataFrame({"city": rng.integers(0, 40, 20_000), "plan": rng.integers(0, 3, 20_000)})
    chance = rng.random((40, 3))[df.city, df.plan]
    df = df.assign(
        state=df.city // 5, city=df.city.map("c{}".format), y=rng.random(20_000) < chance if noisy else chance
    )
    return df, chance


@pytest.mark.parametrize("noisy", [False, True])
def test_equal_rows_of_a_coarse_table_are_evidence(noisy, rng):
    df, chance = coarse_table(rng, noisy)
    explainer = by_default(df)
    assert np.abs(worths(explainer, target=-noisy) - chance).mean() < (0.04 if noisy else 0.005)


def test_one_outlier_is_its_own_residual(rng):
    explainer = by_default(traps.one_outlier(rng))
    found = importances(explainer)
    assert found["a"] == pytest.approx(5, abs=0.2)
    assert found.drop("a").max() < 0.2
    assert explainer.explain().residual[0, 0] == pytest.approx(999_999 - 105, abs=10)
    assert "wild" in details(explainer)["y"]


@pytest.mark.parametrize("outliers", [[-1e12], [1e4, 1e6, -1e5], [999_999] * 30])
def test_several_outliers_on_either_side(outliers, rng):
    df = traps.one_outlier(rng)[1:]
    df.iloc[: len(outliers), -1] = outliers
    assert importances(by_default(df))["a"] == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("with_an_outlier", [False, True])
def test_small_group_keeps_its_huge_values(with_an_outlier, rng):
    df = traps.big_spenders(rng)
    df.loc[0, "y"] = 1e9 if with_an_outlier else 50
    found = worths(by_default(df))
    np.testing.assert_allclose(found[df.corporate], 50_000, rtol=0.06)
    np.testing.assert_allclose(found[~df.corporate], 50, atol=15)


@pytest.mark.parametrize("share", [1, 0.02])
def test_heavy_tail_holds_no_outliers(share, rng):
    df = traps.noise(rng, 10_000, 2).assign(y=rng.lognormal(0, 1.5, 10_000) * (rng.random(10_000) < share))
    assert by_default(df).explain().base_values[0] == pytest.approx(df["y"].mean(), rel=1e-9)


def by_cell(explainer):
    return explainer.explain().to_frame().set_index(["id", "feature", "target"])["shapley_value"].sort_index()


@pytest.mark.parametrize("times", [1, 3])
def test_truth_table_is_a_population(times, rng):
    df = pd.concat([traps.truth_table(rng)] * times, ignore_index=True)
    explainer = by_default(df)
    pd.testing.assert_series_equal(by_cell(explainer), by_cell(Explainer("LIDE").fit(df, target_cols="y")), atol=1e-12)
    assert explainer.holds_targets
    assert explainer.fidelity == 1
    assert explainer.chance_level().query("above_chance")["feature"].tolist() == ["a", "b"]


def test_complete_sample_of_a_rule_finds_only_the_rule(rng):
    explainer = by_default(traps.beyond_the_range(rng))
    assert explainer.chance_level().query("above_chance")["feature"].tolist() == ["defaults"]
    new = traps.noise(rng, 3, 2).assign(defaults=[5, 6, 40])
    assert worths(explainer, new) == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("engine", ["LIDE", "smoothed"])
def test_rare_driver_counts_in_combinations_never_seen(engine, rng):
    df = traps.rare_driver(rng)
    explainer = Explainer(engine).fit(df, target_cols="y")
    new = pd.DataFrame({"region": np.arange(150) // 10, "channel": np.arange(150) % 10, "bankrupt": True})
    assert len(new.merge(df[list(new)].drop_duplicates())) < 100  # The other combinations were never seen.
    assert ((explainer.explain(new).support == 0).sum() > 50) == (engine == "LIDE")
    np.testing.assert_allclose(worths(explainer, new, target=0), 0.95, atol=0.02)


@pytest.mark.parametrize("engine", ["LIDE", "smoothed"])
@pytest.mark.parametrize("soft", [False, True])
def test_worths_are_probabilities(engine, soft, rng):
    df = traps.five_classes(rng)
    odds = np.exp(3 * df.iloc[:, :5])
    y = odds.div(odds.sum(axis=1), axis=0).astype(np.float32).add_prefix("p ") if soft else df["y"]
    explainer = Explainer(engine).fit(df.drop(columns="y"), y)
    for explanation in (
        explainer.explain(),
        explainer.explain(3 * traps.five_classes(rng).drop(columns="y"), check_feed=False),
    ):
        found = explanation.base_values + explanation.values.sum(axis=1)
        assert found.min() > -1e-9
        assert found.max() < 1 + 1e-9
        np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-6 if soft else 1e-12)
        np.testing.assert_allclose(explanation.values.sum(axis=2), 0, atol=1e-6 if soft else 1e-12)


@pytest.mark.parametrize("amounts", [False, True])
def test_noise_oversampled_to_balance_has_no_finding(amounts):
    def has_finding(seed):
        rng = np.random.default_rng(seed)
        df = traps.noise(rng, 1000, 7) + amounts * rng.random((1000, 7))
        df["y"] = rng.random(1000) < 0.1
        df = pd.concat([df, df[df["y"]].sample(800, replace=True, random_state=seed)])
        return by_default(df).chance_level()["above_chance"].any()

    assert sum(map(has_finding, range(10))) <= 1


def test_rounded_counts_are_no_copies():
    yes = {(arm, site): rate + 10 * site for arm, rate in zip("ABC", (100, 120, 150), strict=True) for site in range(4)}
    records = [(*cell, y, count if y else 1000 - count) for cell, count in yes.items() for y in (0, 1)]
    explainer = by_default(pd.DataFrame(records, columns=["arm", "site", "y", "n"]), count_col="n")
    assert explainer.chance_level().set_index("feature")["above_chance"]["arm"]


@pytest.mark.parametrize("periods", [12, 365])
def test_panel_of_measurements_is_no_population(periods, rng):
    df = pd.DataFrame({"store": np.repeat(list("abcdefghij"), periods), "period": np.tile(range(periods), 10)})
    explainer = by_default(df.assign(y=rng.normal(size=len(df))))
    assert explainer.fidelity < 0.05
    assert not explainer.chance_level()["above_chance"].any()


def test_price_list_is_a_population():
    df = pd.DataFrame(itertools.product(range(1, 9), range(1, 11), "ab"), columns=["width", "height", "paint"])
    explainer = by_default(df.assign(y=df.width * df.height + 5 * (df.paint == "a")))
    assert np.abs(explainer.explain().residual).max() < 1e-9


def test_wide_truth_table_gets_the_columns_that_decide():
    df = pd.DataFrame(itertools.product(range(2), repeat=10))
    explainer = Explainer("LIDE", number_of_features=10).fit(df, y=df.iloc[:, 6:].sum(axis=1) % 2)
    assert set(explainer.chance_level().query("above_chance")["feature"]) == {6, 7, 8, 9}
    assert importances(explainer)[9] == pytest.approx(1 / 8)


def test_a_few_sentinels_in_a_small_table_are_outliers(rng):
    df = traps.one_outlier(rng)[1:201]
    df.iloc[:5, -1] = 999_999
    assert importances(by_default(df)).index[0] == "a"


@pytest.mark.parametrize(("name", "spell"), [("patient", int), ("patient_id", "P{}".format)])
def test_people_with_many_rows_each_are_no_feature(name, spell, rng):
    people = traps.noise(rng, 200, 5).assign(a=rng.integers(0, 2, 200), own=rng.normal(size=200))
    df = people.assign(**{name: list(map(spell, range(200)))}).loc[people.index.repeat(20)]
    explainer = by_default(df.assign(y=df.pop("own") + 0.8 * df.a + rng.normal(size=4000) / 2))
    assert explainer.chance_level().query("above_chance")["feature"].tolist() == ["a"]
    assert "names people" in details(explainer)[name]


@pytest.mark.parametrize("extra", [lambda df: df.a.map("a{}".format), lambda df: df.a % 2, lambda df: df.index + 1])
def test_truth_table_with_a_derived_column_is_a_population(extra, rng):
    df = traps.truth_table(rng).assign(extra=extra)
    np.testing.assert_allclose(worths(by_default(df)), df["y"], atol=1e-12)


def test_fidelity_of_a_coarse_table_that_was_balanced(rng):
    df = traps.noise(rng, 2000, 3).assign(a=rng.integers(0, 2, 2000))
    df = df.assign(y=rng.random(2000) < 0.03 + 0.06 * df.a)
    explainer = by_default(pd.concat([df[~df["y"]], *[df[df["y"]]] * 15]))
    assert explainer.fidelity > -0.02
    assert importances(explainer).drop("a").max() < importances(explainer)["a"] / 8
