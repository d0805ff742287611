"""Impurity importance, tree SHAP, and the study that sets all methods side by side."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, decomposition, ensemble, impute, linear_model, pipeline, preprocessing, tree

from xaio_gpu import compare_importances, impurity_importance, shap_explain
from xaio_gpu.cli import main

from .helpers import customers

lightgbm, xgboost, shap = map(pytest.importorskip, ["lightgbm", "xgboost", "shap"])

DF = customers().assign(plan_pro=lambda df: df["calls"] % 3)  # Its name is also that of a one-hot column.
X, Y = DF[["plan", "income", "plan_pro", "town", "calls"]], (DF["churn"] == "yes").astype(int)
NUMBERS = DF[["calls", "plan_pro"]].assign(**{"basic plan": (DF["plan"] == "basic") * 1.0})
METHODS = ["permutation", "impurity", "shap", "data_only"]


def piped(model):
    encode = compose.ColumnTransformer(
        [
            ("text", preprocessing.OneHotEncoder(sparse_output=False), ["plan", "town"]),
            (
                "numbers",
                pipeline.make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()),
                [1, 2],
            ),
        ]
    )
    return pipeline.make_pipeline(encode, model)


OWNERS = ["plan"] * 3 + ["town"] * DF["town"].nunique() + ["income", "plan_pro", "income"]


def test_impurity_is_folded_into_the_users_columns():
    model = piped(ensemble.RandomForestClassifier(10, random_state=0)).fit(X, Y)
    table = impurity_importance(model)
    expected = pd.Series(model[-1].feature_importances_).groupby(OWNERS).sum().to_dict() | {"calls": 0}
    assert table.set_index("feature")["importance"].to_dict() == pytest.approx(expected)
    assert table["rank"].tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "make", [lambda: xgboost.XGBClassifier(n_estimators=5), lambda: lightgbm.LGBMClassifier(n_estimators=5, verbose=-1)]
)
def test_impurity_of_boosters_is_their_gain(make):
    for model in (make().fit(NUMBERS, Y), make().fit(NUMBERS.to_numpy(), Y)):
        table = impurity_importance(model)
        assert table["importance"].sum() == pytest.approx(1)
        assert table["feature"][0] in ("basic plan", "basic_plan", 2)
        assert table["importance"][0] > 0.6


def test_models_that_cannot_be_traced():
    linear = linear_model.LogisticRegression().fit(NUMBERS, Y)
    mixed = pipeline.make_pipeline(decomposition.PCA(2), tree.DecisionTreeClassifier()).fit(NUMBERS, Y)
    for method in (impurity_importance, lambda model: shap_explain(model, NUMBERS)):
        with pytest.raises(ValueError, match="LogisticRegression is not"):
            method(linear)
        with pytest.raises(ValueError, match="PCA mixes columns"):
            method(mixed)


def test_functions_in_a_pipeline_are_followed_or_refused():
    def with_step(function):
        return pipeline.make_pipeline(
            preprocessing.FunctionTransformer(function), tree.DecisionTreeClassifier(max_depth=1)
        )

    for function in (np.log1p, lambda rows: rows[rows.columns[::-1]]):
        assert impurity_importance(with_step(function).fit(NUMBERS, Y))["feature"][0] == "basic plan"
    with pytest.raises(ValueError, match="does not say which columns"):
        impurity_importance(with_step(lambda rows: rows.to_numpy()[:, ::-1]).fit(NUMBERS, Y))


def test_study_of_boosters():
    df, held = NUMBERS.assign(y=Y), DF.index > 280
    trained = (
        xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(NUMBERS[~held], Y[~held]), 5),
        lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(NUMBERS[~held], Y[~held]), 20),
    )
    studies = [compare_importances(df, "y", model, test=held) for model in trained]
    studies.append(compare_importances(df.assign(y=DF["churn"]), "y", xgboost.XGBClassifier(n_estimators=5)))
    assert studies[-1].per_class["target"].tolist() == ["no", "yes"]
    for study in studies:
        assert set(study.importances.set_index("feature")[METHODS].idxmax()) == {"basic plan"}


MODELS = {
    "forest": (lambda: ensemble.RandomForestClassifier(5, random_state=0), "probability", "predict_proba"),
    "tree": (lambda: tree.DecisionTreeRegressor(max_depth=4), "target", "predict"),
    "boosting": (lambda: ensemble.HistGradientBoostingClassifier(max_iter=5), "log-odds", "decision_function"),
    "xgboost": (lambda: xgboost.XGBClassifier(n_estimators=5), "log-odds", {"output_margin": True}),
    "xgboost amounts": (lambda: xgboost.XGBRegressor(n_estimators=5), "target", "predict"),
    "poisson": (
        lambda: xgboost.XGBRegressor(n_estimators=5, objective="count:poisson"),
        "raw score",
        {"output_margin": True},
    ),
    "lightgbm": (lambda: lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), "log-odds", {"raw_score": True}),
    "lightgbm amounts": (lambda: lightgbm.LGBMRegressor(n_estimators=5, verbose=-1), "target", "predict"),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # LightGBM makes up names for an array.
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_shap_adds_up_to_the_models_output(name, classes):
    make, units, how = MODELS[name]
    model, part = piped(make()).fit(X, Y + (classes > 2) * DF["member"] * Y), X[100:160]
    explanation = shap_explain(model, part)
    output = model.predict(part, **how) if isinstance(how, dict) else getattr(model, how)(part)
    output = output.reshape(len(part), -1)
    total = explanation.base_values + explanation.values.sum(axis=1)
    np.testing.assert_allclose(total[:, -output.shape[1] :], output, atol=1e-5)
    assert (explanation.units, explanation.ids.tolist()) == (units, part.index.tolist())
    assert (explanation.feature_names[0], explanation.feature_names[-1]) == ("plan", "calls")
    assert explanation.global_importance("top_k", top_k=1)["feature"][0] == "plan"
    reasons = explanation.reason_codes(2)
    assert len(json.loads(reasons["REASON_CODE"][0])) == 2
    assert reasons["sentence"].str.contains("plan is basic").any()


def test_shap_is_the_packages_own_summed_by_column():
    model = piped(ensemble.RandomForestClassifier(5, random_state=0)).fit(X, Y)
    theirs = shap.TreeExplainer(model[-1]).shap_values(model[0].transform(X))[:, :, 1]
    explanation, expected = shap_explain(model, X), pd.DataFrame(theirs.T).groupby(OWNERS).sum().T.assign(calls=0.0)
    np.testing.assert_allclose(explanation.values[:, :, 1], expected[explanation.feature_names], atol=1e-12)


def test_shap_of_boosters_on_categorical_columns():
    table = X.astype({"plan": "category", "town": "category"})
    for model in (
        xgboost.XGBClassifier(n_estimators=5, enable_categorical=True),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
    ):
        explanation = shap_explain(model.fit(table, Y), table)
        odds = np.exp(explanation.base_values[1] + explanation.values[:, :, 1].sum(axis=1))
        np.testing.assert_allclose(odds / (1 + odds), model.predict_proba(table)[:, 1], atol=1e-5)


@pytest.mark.slow
def test_study_of_classes():
    study = compare_importances(DF, "churn")
    assert study.better_than_chance
    assert list(study.statistics) == ["auc", "accuracy", "kappa", "mcc"]
    assert study.per_class.columns.tolist() == ["target", "recall", "precision", "f1", "support"]
    assert np.abs(study.per_class.set_index("target")["support"] - 0.3 * DF["churn"].value_counts()).max() <= 1
    table = study.importances.set_index("feature")
    assert table.columns.tolist() == ["permutation", "permutation_std", *METHODS[1:], "why_no_data_only"]
    assert table[["permutation", "shap", "data_only"]].idxmax().tolist() == ["plan"] * 3
    assert table.isna().sum(axis=1).to_dict() == {name: int(name == "name") for name in table.index}
    assert study.importances.equals(compare_importances(DF, "churn").importances)


@pytest.mark.slow
def test_nothing_is_learned_from_the_held_out_rows():
    held = DF.index % 3 == 0
    other = DF.assign(
        income=DF["income"].mask(held, 1e9),
        plan=DF["plan"].mask(held, "aaa"),
        churn=DF["churn"].mask(held, DF["churn"][::-1].to_numpy()),
    )
    one, two = (
        compare_importances(df, "churn", test=held).importances.set_index("feature")["impurity"] for df in (DF, other)
    )
    assert one.sort_index().equals(two.sort_index())


def test_each_blank_in_data_only_has_its_reason(tmp_path, capsys):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(2, size=(600, 9)), columns=list("abcdefghi"))
    df["y"] = df @ np.arange(12, 3, -1) + rng.normal(size=600) / 10
    df = df.assign(copy=df["a"], same="secret", name=[f"person {row}" for row in range(600)])
    df["noise"] = rng.choice(["p", "q", None], 600)
    df.to_csv(tmp_path / "a.csv", index=False)
    command = ["compare", str(tmp_path / "a.csv"), "--target", "y", "--repeats", "1", "--test", "0.1"]

    assert main([*command, "--json", "--report", str(tmp_path / "a.html")]) == 0
    rows = json.loads(capsys.readouterr().out)["importances"]
    reasons = {entry["feature"]: entry["why_no_data_only"] for entry in rows if entry["data_only"] is None}
    assert {entry["why_no_data_only"] for entry in rows if entry["feature"] not in reasons} == {""}
    assert reasons == {
        "same": "constant: every row has the same value",
        "name": "identifier: it has 600 different values in 600 rows",
    }
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert all(reason in printed for reason in reasons.values())
    assert "secret" not in printed + (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize(("noise", "max_leaves"), [(5.0, 256), (0.0, 1024)])
def test_the_default_forest_grows_only_while_that_helps(noise, max_leaves):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(size=(1730, 1)))
    y = np.sin(300 * rows[0].to_numpy()) + noise * rng.normal(size=1730)
    df = rows.add_prefix("x").assign(y=y)
    study = compare_importances(df, "y", test=df.index >= 1700, n_repeats=1)
    assert any(f"with up to {max_leaves:,} leaves each" in note for note in study.notes)


def test_the_study_says_how_many_rows_shap_explained():
    df = pd.concat([NUMBERS.assign(y=Y)] * 3, ignore_index=True)
    study = compare_importances(df, "y", tree.DecisionTreeClassifier(random_state=0), test=0.5, n_repeats=1)
    assert any("on all 600 held-out rows" in note for note in study.notes)


@pytest.mark.slow
def test_adult_gets_a_stable_ranking_from_an_accurate_forest(shared):
    df = pd.read_csv(shared / "data" / "adult_train.csv")
    studies = [compare_importances(df, "class", n_repeats=1, seed=seed) for seed in (0, 1)]
    one, two = (study.importances.set_index("feature")["shap"] for study in studies)
    assert one.corr(two, method="spearman") > 0.95
    for study in studies:
        assert study.statistics["auc"] > 0.905
        assert any("on all 9,768 held-out rows" in note for note in study.notes)


def test_study_with_the_users_model():
    df = NUMBERS.assign(y=NUMBERS["basic plan"] * 5 + DF["member"] + DF["calls"] / 7)
    fitted = linear_model.LinearRegression().fit(NUMBERS, df["y"])
    study = compare_importances(df, "y", fitted)
    assert study.model is not fitted
    assert list(study.statistics) == ["rmse", "mae", "mape", "r2"]
    assert study.importances[["impurity", "shap"]].isna().all(axis=None)
    assert compare_importances(df, "y", fitted, test=df.index > 300).model is fitted
    boosted = compare_importances(df, "y", lightgbm.LGBMRegressor(n_estimators=20, verbose=-1))
    assert not boosted.importances.isna().any(axis=None)


@pytest.mark.parametrize("target", ["member", "calls"])
@pytest.mark.slow
def test_chance_is_the_first_thing_said(target, tmp_path, capsys):
    DF.drop(columns="plan_pro").to_csv(tmp_path / "a.csv", index=False)
    assert main(["compare", str(tmp_path / "a.csv"), "--target", target]) == 0
    assert capsys.readouterr().out.startswith("The model is no better than chance")


@pytest.mark.slow
def test_impurity_overrates_the_titanics_names(shared, capsys):
    features = "pclass,name,sex,age,sibsp,parch,fare,embarked"
    assert (
        main(
            ["compare", str(shared / "data" / "titanic3.csv"), "--target", "survived", "--features", features, "--json"]
        )
        == 0
    )
    table = pd.DataFrame(json.loads(capsys.readouterr().out)["importances"]).set_index("feature")
    assert table.at["name", "impurity"] > 0.15
    assert abs(table.at["name", "permutation"]) < 0.02
    assert (table.index[0], table.at["sex", "permutation"] > 0.12) == ("sex", True)
