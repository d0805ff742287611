"""The smoothed engine: that it solves its game exactly, and that the game is a good one."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import accuracy
from xaio_gpu import Explainer
from xaio_gpu.passes import draw

from .helpers import fit, fit_of, naive_game, plain_rows, random_table


def smoothed(df, features, targets, backend="cpu", **options):
    return fit(df, features, targets, backend, "smoothed", **options)


@pytest.fixture(scope="module")
def populations():
    return accuracy.populations(200_000, 0)


def test_is_the_default():
    assert Explainer().importance_engine == "smoothed"


@pytest.mark.parametrize("seed", range(12))
def test_values_match_brute_force(seed, backend, request):
    if seed % 4:
        request.getfixturevalue("weak_prior")
    levels = np.random.default_rng(seed).integers(2, 5, 1 + seed % 6).tolist()
    df, features, targets = random_table(seed, 120, levels, classes=2 + seed % 2, soft=seed % 3 > 0)
    y, span = df[targets].to_numpy(), 1
    if seed % 3 == 2:  # a numeric target from 100 to 164
        targets = ["amount"]
        df["amount"] = 100 + 64 * (y[:, 0] - y[:, 0].min()) / np.ptp(y[:, 0])
    explainer = smoothed(df, features, targets, backend)
    explanation = explainer.explain()
    if seed % 3 == 2:
        span = explainer.target.span
        y = (df[targets].to_numpy() - explainer.target.low) / span
    game = naive_game(explainer, df, y)
    for r in range(0, len(df), 15):
        values, worths = game.values(game.rows[r])
        np.testing.assert_allclose(explanation.values[r], span * values, atol=1e-9, rtol=0)
        np.testing.assert_allclose(explanation.residual[r], span * (y[r] - worths), atol=1e-9, rtol=0)
    np.testing.assert_allclose(explanation.base_values, df[targets].mean(), atol=1e-9, rtol=0)


def test_triples_and_proxies_match_brute_force(populations, backend, weak_prior):
    df = populations["parity of three features, 15% noise"].head(1500).drop(columns=["f4", "noise 12"])
    explainer = Explainer(backend=backend).fit(df, target_cols="y")
    assert max(map(len, fit_of(explainer).history.game.prior.tables)) == 3
    game = naive_game(explainer, df, pd.get_dummies(df["y"]).to_numpy(float))
    np.testing.assert_allclose(explainer.explain().values[0], game.values(game.rows[0])[0], atol=1e-9, rtol=0)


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


def test_tends_to_lide_as_cohorts_grow(populations):
    df = populations["the benchmark table's"]
    gaps = [
        np.abs(
            np.subtract(
                *(
                    Explainer(e).fit(df.head(rows), accuracy.REAL[:3], "y").explain().values
                    for e in ("LIDE", "smoothed")
                )
            )
        ).mean()
        for rows in (2000, 20_000, 200_000)
    ]
    assert gaps[0] > 3 * gaps[1] > 9 * gaps[2]
    assert gaps[2] < 6e-4


@pytest.mark.parametrize(("target", "most"), list(enumerate([0.3, 0.2, 0.35, 0.25, 1])))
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
    rank = (
        Explainer()
        .fit(df, ["wide", *accuracy.REAL, *accuracy.NOISE], "y")
        .global_explainability.set_index("feature")["rank"]
    )
    assert rank.get("wide", 99) > rank[["f1", "f2", "f4"]].max()  # the drivers of true importance 0.05 or more


def test_rare_certain_driver_survives_a_large_table():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(0, 8, (300_000, 6))).assign(flag=lambda df: df.index < 60)
    explanation = Explainer().fit(df.assign(y=df["flag"] | (rng.random(len(df)) < 0.2)), target_cols="y").explain()
    assert explanation.values[:60, explanation.feature_names.index("flag"), 1].mean() > 0.7


def test_one_wild_outlier_does_not_hide_the_effects():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(0, 4, (5000, 6)))
    df["y"] = np.where(df.index > 0, 10 * df[0] + rng.normal(size=len(df)), 1e5)
    assert np.median(np.abs(Explainer().fit(df, target_cols="y").explain().residual)) < 1


def test_tiny_probabilities_are_smoothed_like_large_ones():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(0, 4, (5000, 6)))
    y = (1 + df[0]) * rng.exponential(size=len(df))
    large, tiny = (
        Explainer().fit(df.assign(y=y * s), target_cols="y").explain().global_importance() for s in (1e-3, 1e-8)
    )
    np.testing.assert_allclose(tiny["importance"] * 1e5, large["importance"], rtol=0.02)


def test_sampled_prior_depends_on_neither_back_end_nor_category_order(backend, monkeypatch):
    monkeypatch.setattr(draw, "MOST_LINES", 2000)
    df, features, targets = random_table(0, 20_000, [20, 19, 18, 17])
    expected = smoothed(df, features, targets, "numpy")
    assert fit_of(expected).trust.sample.observed.lines == 2000
    df = df.assign(**{name: pd.Categorical(df[name], categories=range(19, -1, -1)) for name in features})
    assert smoothed(df, features, targets, backend).importance_values.tobytes() == expected.importance_values.tobytes()


def test_24_features():
    df = pd.DataFrame(np.eye(6, dtype=int)[np.arange(60) % 6][:, np.arange(24) % 6]).add_prefix("f")
    values = smoothed(df.assign(y=[1, 0] * 30), list(df), "y").explain().values[0, :, 1]
    assert values.max() > 0
    assert len(set(values.round(5))) <= 3  # Its own four twins, the features of its class, and those of the other.


@pytest.mark.parametrize(
    ("engine", "kind"),
    [("LIDE", "rule"), ("smoothed", "rule"), ("smoothed", "three classes"), ("smoothed", "probability")],
)
@pytest.mark.slow
def test_curve_matches_brute_force(engine, kind, backend, weak_prior, rng, tmp_path):
    df = pd.DataFrame(rng.choice(3, (700, 5), p=[0.15, 0.35, 0.5])).add_prefix("f")
    passes = (df.iloc[:, :4] > 0).all(axis=1)
    chance = 1 / (1 + np.exp(16 - 3 * df.sum(axis=1)))
    targets = {
        "rule": {"t0": passes, "t1": ~passes},
        "three classes": {"t0": passes & (df.f4 > 1), "t1": passes & (df.f4 < 2), "t2": ~passes},
        "probability": {"t0": chance, "t1": 1 - chance},
    }[kind]
    y = pd.DataFrame(targets).astype(float)
    explainer = fit(df.join(y), list(df), list(y), backend, engine)
    assert fit_of(explainer).history.game_for_new_rows.prior.curve
    game = naive_game(explainer, df, y.to_numpy())
    new = pd.DataFrame(rng.integers(0, 3, (12, 5)), columns=df.columns)
    explanation = explainer.explain(new)
    assert 0 < (explanation.support > 0).sum() < 12
    expected = [game.values(row)[0] for row in plain_rows(new, explanation.feature_names)]
    np.testing.assert_allclose(explanation.values, expected, atol=1e-7, rtol=0)
    explainer.save(tmp_path / "fit")
    assert Explainer.load(tmp_path / "fit").explain(new).values.tobytes() == explanation.values.tobytes()
