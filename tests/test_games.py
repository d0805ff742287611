"""The `direct` and `smoothed` engines against a brute-force twin of docs/method.md. The twin reads the saved tables."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from . import naive
from .helpers import read_saved

KINDS = ("amount", "count", "yes or no", "probability", "three classes")


@cache
def table(kind, rows=1500):
    """Correlated columns with a slope, a cut-off and interactions."""
    rng = np.random.default_rng(KINDS.index(kind))
    df = pd.DataFrame({"u": rng.normal(size=rows), "plan": rng.choice(list("abc"), rows), "idle": rng.random(rows)})
    df["v"] = 0.6 * df["u"] + rng.normal(size=rows)
    df["flag"] = rng.random(rows) < np.where(df["plan"] == "a", 0.7, 0.3)
    z = df["u"] + (df["v"] > 0.5) * (1 + 2 * df["flag"]) - 2 * (df["plan"] == "b") * df["flag"] - 0.5
    y = {
        "amount": z + rng.normal(0, 0.3, rows),
        "count": rng.poisson(np.exp(z / 2 + 2)),
        "yes or no": rng.logistic(size=rows) < 2 * z,
        "probability": 1 / (1 + np.exp(-z)),
        "three classes": np.array(list("xyz"))[np.digitize(2 * z + rng.logistic(size=rows), [-1, 1])],
    }
    return df.assign(y=y[kind], w=rng.uniform(0.5, 2, rows))


def link_for(kind):
    return "log" if kind == "count" else "auto"


def fitted(kind, weighted, backend="cpu"):
    df = table(kind)
    explainer = Explainer(link=link_for(kind), backend=backend)
    return explainer.fit(df, list(df.columns[:5]), "y", weight_col="w" if weighted else None)


@cache
def saved_fit(kind, weighted):
    """The explanation of the fitted rows, and the saved file's description and arrays."""
    explainer = fitted(kind, weighted)
    with tempfile.TemporaryDirectory() as folder:
        explainer.save(Path(folder) / "fit")
        return explainer.explain(), *read_saved(Path(folder) / "fit")


@cache
def read_tables(kind, weighted):
    """Each saved table as (its axes' features, levels[row, axis], entries[target, *levels]), from the raw columns."""
    explanation, description, arrays = saved_fit(kind, weighted)
    df, unread = table(kind), dict(arrays)

    def take(name, *shape):
        piece, unread[name] = np.split(unread[name], [np.prod(shape)])
        return piece.reshape(shape)

    inputs = list(explanation.codes.T)
    for feature, _, size in description["tables"]["inputs"]:
        inputs.append(np.searchsorted(take("thresholds", size), df[explanation.feature_names[feature]], "right"))
    tables = []
    for game in description["tables"]["games"]:
        levels = np.stack([take("levels", codes)[inputs[position]] for position, codes, _ in game["axes"]], axis=1)
        worths = take("worths", len(arrays["link_base"]), *(size + 1 for _, _, size in game["axes"]))
        tables.append((game["owners"], levels, worths[:, *(slice(-1) for _ in game["axes"])]))
    return tables


def mean_of(link, scores):
    if link == "logit":
        return (
            1 / (1 + np.exp(-scores)) if scores.shape[-1] == 1 else np.exp(scores) / np.exp(scores).sum(-1)[..., None]
        )
    return np.exp(scores) if link == "log" else scores


@cache
def brute_force_values(kind, weighted, row):
    weights = table(kind)["w"].to_numpy() if weighted else np.ones(len(table(kind)))
    tables = read_tables(kind, weighted)
    return naive.shapley_of(lambda players: naive.worth_of_tables(tables, weights, row, players), 5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_link_values_match_brute_force(kind, weighted, backend):
    df = table(kind)
    weights = df["w"].to_numpy() if weighted else np.ones(len(df))
    explanation = saved_fit(kind, weighted)[0] if backend == "cpu" else fitted(kind, weighted, backend).explain()
    tables = read_tables(kind, weighted)
    assert max(len(set(owners)) for owners, _, _ in tables) > 1
    solved = len(tables[0][2])
    for row in range(0, len(df), 150):
        expected = brute_force_values(kind, weighted, row)
        np.testing.assert_allclose(explanation.link_values[row, :, :solved], expected, atol=1e-9, rtol=0)
        cohorts = [(levels == levels[row]).all(axis=1).sum() for _, levels, _ in tables if levels.shape[1] > 1]
        codes = explanation.codes[:, :4]
        assert explanation.support[row] == min(*cohorts, *(codes == codes[row]).sum(axis=0))
    np.testing.assert_allclose(np.average(explanation.link_values, 0, weights), 0, atol=1e-9)


@pytest.mark.parametrize("engine", ["direct", "smoothed"])
@pytest.mark.parametrize("kind", KINDS)
def test_values_in_the_targets_units(kind, engine):
    df = table(kind)
    explanation = Explainer(engine, link=link_for(kind)).fit(df, list(df.columns[:5]), "y", weight_col="w").explain()
    values, worth, base = explanation.values, explanation.worth, explanation.base_values
    targets = worth + explanation.residual
    np.testing.assert_allclose(base, np.average(targets, 0, df["w"]), rtol=1e-9)
    np.testing.assert_allclose(base + values.sum(axis=1), worth, atol=1e-10)
    assert explanation.link == {"amount": "identity", "count": "log"}.get(kind, "logit")
    assert np.array_equal(values == 0, explanation.link_values == 0)
    assert not values[:, explanation.feature_names.index("idle")].any()
    if explanation.link == "logit":
        np.testing.assert_allclose(values.sum(axis=2), 0, atol=1e-12)
        assert 0 < worth.min() < worth.max() < 1
    solved = 1 if len(base) < 3 else 3
    scores = (explanation.link_base_values + explanation.link_values.sum(axis=1))[:, :solved]
    assert np.isclose(mean_of(explanation.link, scores), worth[:, :solved], atol=1e-7).mean() > 0.99


@pytest.mark.parametrize("kind", ["count", "yes or no"])
def test_the_two_sides_share_the_move_by_their_shapley_values(kind):
    df = table(kind)
    explanation, _, arrays = saved_fit(kind, False)
    base = explanation.base_values[0]
    start = np.log(base if kind == "count" else base / (1 - base))
    for row in range(0, len(df), 100):
        pushes = explanation.link_values[row, :, 0] - arrays["offsets"][:, 0, 0]
        sides = [pushes * (pushes > 0), pushes * (pushes < 0)]

        def worth(players, sides=sides):
            return mean_of(explanation.link, np.array([start + sum(sides[one].sum() for one in players)]))[0]

        shares = zip(sides, naive.shapley_of(worth, 2), strict=True)
        expected = sum(side * share / (side.sum() or 1) for side, share in shares)
        np.testing.assert_allclose(explanation.values[row, :, 0], expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_smoothed_is_the_cohort_game_of_the_worths_where_cohorts_are_large(seed):
    """Four columns that all go together are each other's proxies, so nothing is left out of any game."""
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.normal(size=(20_000, 1)) + rng.normal(size=(20_000, 4)) > 0).add_prefix("x")
    y = df @ rng.uniform(0.5, 2, 4) + 2 * (df["x0"] & df["x1"]) + rng.normal(size=20_000)
    explanation = Explainer("smoothed", link="identity").fit(df, y=y.astype(float).rename("y")).explain()
    rows = df[explanation.feature_names].to_numpy()
    for row in rows[:12]:
        same = rows == row
        expected = naive.shapley_of(
            lambda players, same=same: explanation.worth[same[:, players].all(axis=1)].mean(), 4
        )
        np.testing.assert_allclose(explanation.values[same.all(axis=1).argmax(), :, 0], expected, atol=0.005)
