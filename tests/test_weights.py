"""`count_col` and `weight_col`. That counts equal the expanded table is in test_awkward_tables_agree.py."""

import json

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, plot
from xaio_gpu.cli import main

from . import naive
from .helpers import assert_same_bits, assert_same_tables, customers, plain_rows, random_table

pytestmark = pytest.mark.old_versions

ENGINES = ["LIDE", "direct"]


def weighted_table(seed, soft=False):
    df, features, targets = random_table(seed, 80, [3, 2, 4, 2], classes=2 + seed % 2, soft=soft)
    return df.assign(w=np.random.default_rng(seed).lognormal(0, 1.5, 80)), features, targets


@pytest.mark.parametrize("soft", [False, True])
def test_lides_values_match_brute_force(soft, backend):
    df, features, targets = weighted_table(int(soft), soft)
    explainer = Explainer("LIDE", backend=backend).fit(df, features, targets, weight_col="w")
    explanation = explainer.explain()
    y = df[targets].to_numpy(float)
    w = df["w"].to_numpy()
    rows = plain_rows(df, explanation.feature_names)
    expected, _, _ = naive.lide(rows, y, weights=w)
    np.testing.assert_allclose(explanation.values, expected, atol=1e-9, rtol=0)
    np.testing.assert_allclose(explanation.base_values, w @ y / w.sum(), atol=1e-12)
    assert explanation.support.tolist() == [rows.count(row) for row in rows]


@pytest.mark.parametrize("sample", [None, 30])
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("engine", ENGINES)
def test_global_tables_are_weighted_means(engine, soft, sample):
    df, features, targets = weighted_table(1, soft)
    explainer = Explainer(engine).fit(df, features, targets, num_samples_global_expl=sample, weight_col="w")
    explanation = explainer.explain()
    rows = df.loc[explanation.ids]
    values = explainer.importance_values
    sizes = explainer.global_explainability.set_index("feature")["importance"][explanation.feature_names]
    np.testing.assert_allclose(sizes, np.average(np.abs(values).mean(axis=2), 0, rows["w"]), rtol=1e-9)
    sizes = explanation.global_importance().set_index("feature")["importance"][explanation.feature_names]
    np.testing.assert_allclose(sizes, np.average(np.abs(explanation.values).mean(axis=2), 0, rows["w"]), rtol=1e-9)

    chosen = (rows["f0"] == 1).to_numpy()
    by_value = explainer.global_target_feature_value_explainability.set_index(["target", "feature_value"])
    pushes = values[chosen, explanation.feature_names.index("f0"), 0]
    assert by_value["importance"]["t0", "f0_1"] == pytest.approx(np.average(pushes, 0, rows["w"][chosen]), abs=1e-9)
    assert explainer.global_frequency_feature_value.set_index("feature_value")["frequency"]["f0_1"] == chosen.sum()


@pytest.mark.parametrize("engine", ENGINES)
def test_scale_of_the_weights_changes_nothing(engine):
    df, features, targets = weighted_table(0)

    def fit(weights):
        return Explainer(engine).fit(df.assign(w=weights), features, targets, weight_col="w")

    assert_same_bits(fit(df["w"] * 2.0**70), fit(df["w"]))
    np.testing.assert_allclose(fit(df["w"] / 1e9).importance_values, fit(df["w"]).importance_values, atol=1e-9)
    assert_same_bits(fit(1234.5), Explainer(engine).fit(df, features, targets))


def noise_share(explainer):
    importance = explainer.global_explainability.set_index("feature")["importance"]
    return importance.drop("driver").sum() / importance["driver"]


def survey(seed, rows=1500):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({f"noise {j}": rng.integers(0, 4, rows) for j in range(5)}).assign(
        driver=rng.integers(0, 2, rows)
    )
    return df.assign(y=rng.random(rows) < 0.05 + 0.25 * df["driver"]), rng


def test_weights_are_no_evidence_where_counts_are():
    df, rng = survey(0)
    df["w"] = rng.integers(200, 2000, len(df))
    weighted, counted = (Explainer().fit(df, target_cols="y", **{role: "w"}) for role in ("weight_col", "count_col"))
    assert noise_share(weighted) < 0.25 < 1 < noise_share(counted)
    assert weighted.explain().support.max() < len(df)


def test_weights_undo_an_oversampled_class():
    population, rng = survey(1, 20_000)
    sample = population[population["y"] | (rng.random(20_000) < 0.1)]
    explainer = Explainer().fit(sample.assign(w=np.where(sample["y"], 1, 10)), target_cols="y", weight_col="w")
    explanation = explainer.explain(population)
    worths = pd.Series(explanation.base_values[1] + explanation.values[:, :, 1].sum(axis=1))
    np.testing.assert_allclose(worths.groupby(population["driver"]).mean(), [0.05, 0.3], atol=0.03)
    assert explainer.chance_level(5).query("above_chance")["feature"].tolist()[0] == "driver"


def test_weights_decide_the_selection():
    df, _ = survey(2)
    heavy = df.index < 300
    df = df.assign(y=np.where(heavy, df["noise 3"] > 1, df["y"]), w=np.where(heavy, 100, 1))
    assert Explainer(number_of_features=1).fit(df, target_cols="y", weight_col="w").explain().feature_names == [
        "noise 3"
    ]


def test_rows_that_weigh_nothing_are_left_out():
    df, features, targets = weighted_table(0)
    df.loc[::4, ["w", "f0"]] = 0, 77
    explainer = Explainer().fit(df, features, targets, weight_col="w")
    assert "20 rows weigh 0: left out" in explainer.preparation.set_index("role")["detail"]["weight"]
    assert_same_bits(explainer, Explainer().fit(df[df["w"] > 0], features, targets, weight_col="w"))


@pytest.mark.parametrize("role", ["count_col", "weight_col"])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, -2], "'n' holds -2. Give"),
        ([1, np.nan], "'n' has a missing value. Give"),
        (pd.array([1, None], "Int64"), "'n' has a missing value"),
        ([0, 0], "'n' is 0 in every"),
        ([1, np.inf], "'n' holds inf"),
        (["1", "many"], "'n' holds 'many', which is not a number"),
        (pd.to_datetime(["2020", "2021"]), "'n' holds dates"),
    ],
    ids=range(7),
)
def test_bad_values(role, values, message, backend):
    df = pd.DataFrame({"x": [0, 1], "y": [0, 1], "n": values})
    with pytest.raises(ValueError, match=message):
        Explainer(backend=backend).fit(df, target_cols="y", **{role: "n"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count_col": "income"}, "missing value"),
        ({"count_col": "half"}, "0.5, which is not a whole number.*weight_col"),
        ({"count_col": "vast"}, "limit is 100,000,000,000"),
        ({"count_col": "cals"}, "Did you mean 'calls'"),
        ({"weight_col": "churn"}, "both the weight and a target"),
        ({"weight_col": "calls", "count_col": "calls"}, "both the weight and the count"),
        ({"weight_col": "calls", "feature_cols": ["calls"]}, "both a feature and the weight"),
    ],
)
def test_bad_columns(arguments, message):
    with pytest.raises(ValueError, match=message):
        Explainer().fit(customers().assign(half=0.5, vast=10**9), target_cols="churn", **arguments)


@pytest.mark.parametrize("role", ["count_col", "weight_col"])
def test_new_rows_need_no_count_or_weight(role, backend):
    df = customers().assign(n=lambda df: df["calls"] % 3 + 1)
    explainer = Explainer(backend=backend, number_of_features=3).fit(df, target_cols="churn", **{role: "n"})
    some_missing = explainer.explain(df.assign(n=df["n"].mask(df.index < 10)))
    assert some_missing.values.tobytes() == explainer.explain().values.tobytes()
    assert some_missing.weights.tolist() == [0] * 10 + df["n"][10:].tolist()
    assert explainer.explain(df.assign(n=None)).weights is None


def test_a_counted_record_is_plotted_as_its_rows():
    pytest.importorskip("matplotlib").use("Agg")
    df = customers().groupby(["plan", "member", "churn"]).size().reset_index(name="n")
    counted = Explainer().fit(df, target_cols="churn", count_col="n")
    expanded = Explainer().fit(df.loc[df.index.repeat(df["n"])].drop(columns="n"), target_cols="churn")
    one, other = (plot.dependence(source, "plan").collections[0].get_offsets()[:, 1] for source in (counted, expanded))
    pytest.importorskip("matplotlib.pyplot").close("all")
    assert sorted(one) == sorted(other)


def test_saved_fit_keeps_its_weights(tmp_path):
    df = customers().assign(n=lambda df: df["calls"] % 3 + 1, w=lambda df: df["calls"] ** 3)
    fitted = Explainer().fit(df, target_cols="churn", count_col="n", weight_col="w")
    fitted.save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit")
    assert_same_tables(loaded, fitted)
    assert loaded.explain(df).support.tolist() == fitted.explain().support.tolist()
    pd.testing.assert_frame_equal(loaded.explain(df).global_importance(), fitted.explain().global_importance())
    assert loaded.levels()["town"].means.tolist() == fitted.levels()["town"].means.tolist()
    new = customers(50, seed=1)
    assert loaded.explain(new).values.tobytes() == fitted.explain(new).values.tobytes()


@pytest.mark.parametrize("file", ["table.csv", "folder"])
def test_command(file, tmp_path, capsys):
    df = customers().assign(N=lambda df: df["calls"] % 3, W=lambda df: df["calls"] / 8)
    df.to_csv(tmp_path / "table.csv", index=False, sep=";", decimal=",")
    (tmp_path / "folder").mkdir()
    df.to_parquet(tmp_path / "folder" / "part.parquet")
    options = ["--target", "churn", "--features", "plan,income", "--count", "n", "--weight", "w", "--json"]
    assert main(["explain", str(tmp_path / file), *options]) == 0
    expected = Explainer().fit(df, ["plan", "income"], "churn", count_col="N", weight_col="W")
    assert json.loads(capsys.readouterr().out)["ranking"] == expected.global_explainability.to_dict("records")
