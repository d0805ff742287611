"""Seeded property tests against brute force, and the Shapley axioms."""

import itertools

import numpy as np
import pandas as pd
import pytest

from . import naive
from .helpers import assert_matches_naive, fit, random_table


def random_case(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(2, 6, rng.integers(1, 7)).tolist()
    return random_table(seed, int(rng.integers(20, 90)), levels, classes=int(rng.integers(2, 5)), soft=seed % 2)


@pytest.mark.parametrize("seed", range(12))
def test_values_match_brute_force(seed, backend):
    df, features, targets = random_case(seed)
    assert_matches_naive(fit(df, features, targets, backend), df, targets)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.slow
def test_wide_table_matches_brute_force(soft, backend):
    df, features, targets = random_table(1, 40, [2, 3] * 6, soft=soft)
    assert_matches_naive(fit(df, features, targets, backend), df, targets, chosen=[0, 17, 39])


@pytest.mark.parametrize("seed", range(8))
def test_selection_matches_brute_force(seed, backend):
    df, features, targets = random_table(seed, 80, [2, 7, 3, 5, 4, 9, 2, 6], classes=2 + seed % 3, soft=seed % 2)
    explainer = fit(df, features, targets, backend, number_of_features=3)
    won = naive.winners(df[targets].to_numpy().tolist())
    expected = naive.distances([df[name].tolist() for name in features], won, len(targets))

    table = explainer.top_features_by_target
    assert table["target"].unique().tolist() == [targets[c] for c in expected]
    for c, distances in expected.items():
        rows = table[table["target"] == targets[c]]
        assert rows["distance"].is_monotonic_decreasing
        assert rows.set_index("feature")["distance"][features].tolist() == pytest.approx(distances, abs=1e-12)
    ranked = [features[j] for j in np.argsort(-np.sum(list(expected.values()), axis=0), kind="stable")]
    assert explainer.top_features["feature"].tolist() == ranked
    assert explainer.explain().feature_names == ranked[:3]


@pytest.mark.parametrize("sample", [None, 15])
@pytest.mark.parametrize("seed", range(6))
def test_tables_match_brute_force(seed, sample, backend):
    df, features, targets = random_case(seed)
    explainer = fit(df, features, targets, backend).fit(df, features, targets, num_samples_global_expl=sample)
    names, rows = explainer.explain().feature_names, explainer.explain().ids
    values, residual, _ = naive.lide(df[names].to_numpy().tolist(), df[targets], rows)
    importance = values + residual[:, None] / len(names)
    won = naive.winners(df[targets].to_numpy()[rows].tolist())
    entries = pd.DataFrame(
        [
            (row, name, f"{name}_{df.at[row, name]}", target, importance[i, j, t], won[i] == t)
            for (i, row), (j, name), (t, target) in itertools.product(*map(enumerate, (rows, names, targets)))
        ],
        columns=["id", "feature", "feature_value", "target", "importance", "won"],
    )

    def check(table, expected, ranks):
        ours = table.set_index(expected.index.names).loc[expected.index]
        assert len(table) == len(expected)
        np.testing.assert_allclose(ours["importance"], expected, atol=1e-9, rtol=0)
        assert ours["rank"].tolist() == ranks(expected.round(10)).astype(int).tolist()

    sizes = entries.assign(importance=entries["importance"].abs())
    check(
        explainer.global_explainability,
        sizes.groupby("feature")["importance"].mean(),
        lambda x: x.rank(method="min", ascending=False),
    )
    check(
        explainer.global_target_explainability,
        sizes.groupby(["target", "feature"])["importance"].mean(),
        lambda x: x.groupby("target").rank(method="min", ascending=False),
    )
    check(
        explainer.global_target_feature_value_explainability,
        entries.groupby(["target", "feature_value"])["importance"].mean(),
        lambda x: x.abs().groupby("target").rank(method="dense", ascending=False),
    )
    check(
        explainer.local_feature_value_explainability,
        entries[entries["won"]].set_index(["id", "feature_value"])["importance"],
        lambda x: x.groupby("id").rank(ascending=False),
    )
    frequency = explainer.global_frequency_feature_value.set_index("feature_value")["frequency"]
    assert frequency.to_dict() == entries[entries["won"]]["feature_value"].value_counts().to_dict()
    reliability = explainer.local_reliability
    assert reliability["target"].tolist() == [targets[t] for t in won]
    expected = 1 - np.abs(residual[np.arange(len(rows)), won])
    np.testing.assert_allclose(reliability["reliability"], expected, atol=0.00500001, rtol=0)


@pytest.mark.parametrize("soft", [False, True])
def test_values_add_up(soft, backend):
    df, features, targets = random_table(3, 300, [3, 2, 4, 5, 2, 3, 2], classes=3, soft=soft)
    explainer = fit(df, features, targets, backend)
    explanation = explainer.explain()
    total = explanation.base_values + explanation.values.sum(axis=1) + explanation.residual
    np.testing.assert_allclose(total, df[targets], atol=1e-14)
    np.testing.assert_allclose(
        explanation.base_values + explainer.importance_values.sum(axis=1), df[targets], atol=1e-14
    )


@pytest.mark.parametrize("soft", [False, True])
def test_twins_get_equal_values_and_ranks(soft, backend):
    df, features, targets = random_table(4, 200, soft=soft)
    df["twin"] = df["f2"].map({0: "z", 1: "y", 2: "x", 3: "w"})
    explainer = fit(df, [*features, "twin"], targets, backend)
    explanation = explainer.explain()
    position = explanation.feature_names.index("f2")
    assert explanation.feature_names[position + 1] == "twin"
    assert explanation.values[:, position].any()
    np.testing.assert_array_equal(explanation.values[:, position], explanation.values[:, position + 1])
    ranks = explainer.global_explainability.set_index("feature")["rank"]
    assert ranks["twin"] == ranks["f2"]


@pytest.mark.parametrize(("classes", "soft"), [(2, False), (3, False), (2, True), (3, True)])
def test_useless_feature_gets_exactly_zero(classes, soft, backend):
    df, features, targets = random_table(5, 70, classes=classes, soft=soft)
    df = pd.concat([df.assign(useless=value) for value in "aabbbc"], ignore_index=True)
    explanation = fit(df, [*features, "useless"], targets, backend).explain()
    assert explanation.feature_names[-1] == "useless"
    assert explanation.values[:, -1].tobytes() == np.zeros((len(df), classes)).tobytes()


def test_known_game(backend):
    df = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "both": [0, 0, 0, 1], "not": [1, 1, 1, 0]})
    values = fit(df, ["a", "b"], ["both", "not"], backend).explain().values[:, :, 0]
    assert (8 * values).tolist() == [[-1, -1], [-3, 1], [1, -3], [3, 3]]


@pytest.mark.parametrize("width", [17, 22, 24])
def test_widest_games_do_not_overflow(width):
    # Two rows that differ everywhere: any one feature tells them apart, so each gets 1/M of ±1/2.
    df = pd.DataFrame({**{j: [0, 1] for j in range(width)}, "yes": [1, 0], "no": [0, 1]})
    values = fit(df, list(range(width)), ["yes", "no"]).explain().values[:, :, 0]
    np.testing.assert_allclose(values, np.outer([0.5, -0.5], np.full(width, 1 / width)), atol=1e-15)


def test_24_features_match_a_sum_over_all_coalitions():
    df, features, targets = random_table(0, 25, [2] * 24)
    explanation = fit(df, features, targets).explain()
    same = (df[explanation.feature_names] == df.loc[0, explanation.feature_names]).to_numpy()
    expected = naive.shapley_by_lattice(same, df["t0"].to_numpy())
    np.testing.assert_allclose(explanation.values[0, :, 0], expected, atol=1e-8, rtol=0)
