"""The `direct` and `smoothed` engines: that their answers are good ones. test_games.py shows that they are exact."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import accuracy
from xaio_gpu import Explainer

from .helpers import SAMPLE_RECORDS, by_default, fit, importances, random_table, worths


def smoothed(df, features, targets, backend="cpu", **options):
    return fit(df, features, targets, backend, "smoothed", **options)


@pytest.fixture(scope="module")
def populations():
    return accuracy.populations(200_000, 0)


def test_the_default():
    assert (Explainer().importance_engine, Explainer().number_of_features) == ("direct", None)


def test_importance_is_the_shapley_value_alone(backend):
    df, features, targets = random_table(0, 300, classes=3)
    explainer = smoothed(df, features, targets, backend)
    explanation = explainer.explain()
    values, won = explanation.values, df[targets].to_numpy().argmax(axis=1)
    np.testing.assert_array_equal(explainer.importance_values, values)
    np.testing.assert_allclose(
        explanation.base_values + values.sum(axis=1) + explanation.residual, df[targets], atol=1e-14
    )
    sizes = explainer.global_explainability.set_index("feature")["importance"][explanation.feature_names]
    np.testing.assert_allclose(sizes, np.abs(values).mean(axis=(0, 2)))
    local = explainer.local_feature_value_explainability["importance"]
    np.testing.assert_array_equal(local, values[np.arange(len(df)), :, won].ravel())
    by_value = explainer.global_target_feature_value_explainability.set_index(["target", "feature_value"])["importance"]
    assert by_value["t1", "f2_0"] == pytest.approx(
        values[df["f2"] == 0, explanation.feature_names.index("f2"), 1].mean()
    )


@pytest.mark.parametrize("seed", range(4))
def test_twins_get_equal_values(seed):
    df, features, _targets = random_table(seed, 2000)
    df = df.assign(t0=df["t0"] ^ (df["f0"] & (df["f2"] == 1)), twin=df["f2"])
    explanation = smoothed(df, [*features, "twin"], "t0").explain()
    one, other = (explanation.values[:, explanation.feature_names.index(name)] for name in ("f2", "twin"))
    assert np.abs(one).mean() > 0.01
    np.testing.assert_allclose(one, other, atol=1e-7, rtol=0)


@pytest.mark.parametrize(("target", "most"), list(enumerate([0.3, 0.35, 0.35])))
def test_nearer_the_truth_than_lide(target, most, populations):
    df, names = list(populations.values())[target], [*accuracy.REAL, *accuracy.NOISE]
    truth = accuracy.shapley(Explainer("LIDE").fit(df, accuracy.REAL, "y"), names)[:5000]
    lide, ours = (
        accuracy.shapley(Explainer(e).fit(df.head(5000), names, "y"), names) - truth for e in ("LIDE", "smoothed")
    )
    assert np.sqrt(np.mean(ours**2) / np.mean(lide**2)) < most


@pytest.mark.parametrize("spell", [int, "level {}".format])
@pytest.mark.parametrize("start", [0, 600, 1200])
def test_noise_of_200_levels_neither_outranks_nor_displaces_a_driver(spell, start, populations):
    df = populations["the benchmark table's"][start : start + 600]
    df = df.assign(wide=list(map(spell, np.random.default_rng(start).integers(0, 200, 600))))
    explainer = Explainer().fit(df, ["wide", *accuracy.REAL, *accuracy.NOISE], "y")
    importance = explainer.global_explainability.set_index("feature")["importance"]
    assert importance["wide"] == 0
    assert importance[["f1", "f2"]].min() > 0.03


def test_rare_certain_driver_survives_a_large_table():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(0, 8, (300_000, 6))).assign(flag=lambda df: df.index < 60)
    explanation = Explainer().fit(df.assign(y=df["flag"] | (rng.random(len(df)) < 0.2)), target_cols="y").explain()
    assert explanation.values[:60, explanation.feature_names.index("flag"), 1].mean() > 0.7


def test_one_outlier_does_not_hide_the_effects():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(0, 4, (5000, 6)))
    df["y"] = np.where(df.index > 0, 10 * df[0] + rng.normal(size=len(df)), 1e5)
    assert np.median(np.abs(Explainer().fit(df, target_cols="y").explain().residual)) < 1


@pytest.mark.parametrize("offset", [1e7, -1e10])
def test_an_amount_with_a_narrow_range_far_from_zero_has_its_effect(rng, offset):
    x = rng.random(3000)
    df = pd.DataFrame({"x": offset + x, "y": np.sin(6 * x) + rng.normal(size=3000) / 10})
    explainer = by_default(df)
    assert np.abs(worths(explainer) - np.sin(6 * x)).mean() < 0.03
    assert worths(explainer, df[["x"]]).tolist() == worths(explainer).tolist()
    assert explainer.explain(df).codes.tolist() == explainer.explain().codes.tolist()


def test_tiny_probabilities_are_smoothed_like_large_ones():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(0, 4, (5000, 6)))
    y = (1 + df[0]) * rng.exponential(size=len(df))
    large, tiny = (
        Explainer().fit(df.assign(y=y * s), target_cols="y").explain().global_importance() for s in (1e-3, 1e-8)
    )
    np.testing.assert_allclose(tiny["importance"] * 1e5, large["importance"], rtol=0.02)


@pytest.fixture(scope="module")
def sampled_fit():
    df, features, targets = random_table(0, 75_000, [20, 19, 18, 17, 16])
    assert len(df.drop_duplicates()) > SAMPLE_RECORDS
    return df, features, targets, smoothed(df, features, targets, "numpy")


def test_a_sampled_fit_depends_on_neither_back_end_nor_category_order(backend, sampled_fit):
    df, features, targets, expected = sampled_fit
    df = df.assign(**{name: pd.Categorical(df[name], categories=range(19, -1, -1)) for name in features})
    assert smoothed(df, features, targets, backend).importance_values.tobytes() == expected.importance_values.tobytes()


def test_every_column_that_adds_something_is_explained_and_no_other(rng):
    df = pd.DataFrame(rng.normal(size=(3000, 40))).add_prefix("x")
    explainer = by_default(df.assign(y=df.iloc[:, :30].sum(axis=1) + rng.normal(size=3000)))
    sizes = importances(explainer)
    assert set(sizes.index[sizes > 0]) == set(df.columns[:30])
    assert len(sizes) == 40
    whole, bare = explainer.explain(df), explainer.explain(df.iloc[:, :30])
    assert bare.values.tobytes() == whole.values.tobytes()
    assert bare.reason_codes(40, flat=True).equals(whole.reason_codes(40, flat=True))
    assert not whole.reason_codes(40)["REASON_CODE"].str.contains('"x3\\d"').any()
    assert set(explainer.drift(df.iloc[:, :30])["feature"]) == set(df.columns[:30])
    with pytest.raises(ValueError, match="'x29' is not in the table"):
        explainer.explain(df.iloc[:, :29])


def test_a_proxy_gets_credit_only_under_smoothed(rng):
    df = pd.DataFrame({"driver": rng.normal(size=5000), "noise": rng.normal(size=5000)})
    df = df.assign(proxy=0.8 * df["driver"] + 0.6 * rng.normal(size=5000), y=df["driver"] + rng.normal(size=5000))
    direct, shared = (Explainer(engine).fit(df, target_cols="y") for engine in ("direct", "smoothed"))
    assert importances(direct)["proxy"] == importances(shared)["noise"] == 0
    assert importances(shared)["proxy"] == pytest.approx(0.8 / 2 * np.sqrt(2 / np.pi), rel=0.1)
    np.testing.assert_allclose(shared.explain().worth, direct.explain().worth, atol=1e-9)
    assert shared.chance_level().query("above_chance")["feature"].tolist() == ["driver", "proxy"]


@pytest.mark.parametrize(("link", "found"), [("auto", "log"), ("identity", "identity"), ("log", "log")])
def test_effects_that_multiply_get_the_logarithm(rng, link, found, tmp_path):
    df = pd.DataFrame(rng.normal(size=(3000, 3))).add_prefix("x")
    explainer = Explainer(link=link).fit(df, y=rng.poisson(np.exp(df @ [0.7, 0.5, 0.3])))
    explanation = explainer.explain()
    assert explanation.link == found
    assert ("deviance_explained" in explainer.fidelities) == (found == "log")
    assert (len(explainer.interactions) == 0) == (found == "log")
    explainer.save(tmp_path / "fit")
    assert Explainer.load(tmp_path / "fit").link == link


@pytest.mark.parametrize(
    ("engine", "link", "y", "message"),
    [
        ("direct", "logit", [3.5, 9], "is an amount"),
        ("direct", "log", [-3.5, 9], "goes down to -3.5"),
        ("direct", "log", ["a", "b"], "is not an amount"),
        ("direct", "probit", ["a", "b"], "Choose from"),
        ("LIDE", "logit", ["a", "b"], "LIDE has no link"),
    ],
)
def test_a_link_that_does_not_suit_is_refused(engine, link, y, message):
    with pytest.raises(ValueError, match=message):
        Explainer(engine, link=link).fit({"x": [0, 1] * 20}, y=y * 20, target_type="numeric" if y[1] == 9 else "auto")


def test_interactions_are_ranked_and_given_per_row(rng, tmp_path):
    df = pd.DataFrame(rng.choice([-1, 1], (4000, 5)), columns=list("abcde"))
    explainer = by_default(df.assign(y=df.a * df.b + df.c * df.d / 2 + df.e + rng.normal(size=4000)))
    table = explainer.interactions
    assert [set(pair) for pair in table[["feature_1", "feature_2"]].to_numpy()] == [{"a", "b"}, {"c", "d"}]
    assert table["importance"].tolist() == pytest.approx([1, 0.5], abs=0.06)
    by_row = explainer.explain(df).interactions([("b", "a"), ("a", "e")])["interaction"].to_numpy().reshape(-1, 2)
    np.testing.assert_allclose(by_row, np.stack([df.a * df.b, 0 * df.a], axis=1), atol=0.15)
    explainer.save(tmp_path / "fit")
    assert Explainer.load(tmp_path / "fit").interactions.equals(table)
    with pytest.raises(ValueError, match="direct or the smoothed"):
        Explainer("LIDE").fit(df, y=df.a * df.b).explain().interactions()


@pytest.mark.parametrize(
    ("is_risky", "words"),
    [
        (lambda time: time.hour == 3, "time is in the hour from 03:00"),
        (lambda time: time.day_of_week == 5, "time is on a Saturday"),
        (lambda time: time.month == 2, "time is in February"),
        (lambda time: time.year == 2024, r"time is 202[34]-\d\d-\d\d.* or later"),
    ],
)
def test_a_reason_says_through_what_a_timestamp_acts(rng, is_risky, words):
    time = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 1460 * 86_400, 6000), unit="s")
    df = pd.DataFrame({"time": time, "y": rng.random(6000) < np.where(is_risky(time), 0.9, 0.02)})
    sentences = by_default(df).explain(df[is_risky(time)]).reason_codes(target=True)["sentence"]
    assert sentences.str.contains(words).mean() > 0.95


def test_a_score_that_the_reasons_do_not_account_for_is_flagged(rng):
    df = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "hidden"])
    df["score"] = 1 / (1 + np.exp(1 - df @ [1, 0.5, 1]))
    explainer = Explainer().fit(df, ["a", "b"], "score")
    codes = explainer.explain(df).reason_codes(target="score")
    base = df["score"].mean()
    is_opposite = ((df["score"] - base) * (codes["worth"] - base) < 0) & (abs(df["score"] - base) > 0.02)
    is_opposite &= abs(codes["worth"] - base) > 0.02
    assert is_opposite.sum() > 100
    assert (codes["flags"][is_opposite] == "score: not accounted for").all()
    assert codes["sentence"].str.contains("which the reasons do not account for").equals(codes["flags"] != "")
    assert not codes["flags"][abs(df["score"] - codes["worth"]) < 0.005].any()
    assert not explainer.explain(df[["a", "b"]]).reason_codes()["flags"].any()


def test_a_rare_events_fidelity_has_an_auc(rng):
    df = pd.DataFrame({"x": rng.normal(size=20_000)})
    explainer = by_default(df.assign(y=rng.logistic(size=20_000) < df["x"] - 5))
    assert explainer.fidelities["auc"] == pytest.approx(0.76, abs=0.04)
    assert explainer.fidelities["r2"] == explainer.fidelity < 0.05
    assert worths(explainer).min() > 0
