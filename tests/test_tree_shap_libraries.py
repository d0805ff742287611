"""Tree SHAP against each library's own contributions and shap's, and the pipelines and names of other libraries."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import compose, ensemble, pipeline

from xaio_gpu import TreeExplainer, compare_importances, impurity_importance, permutation_importance, shap_explain

from .naive_trees import in_column_order, interaction_indices, interventional_worth, shapley

catboost, category_encoders, lightgbm, shap, xgboost = map(
    pytest.importorskip, ["catboost", "category_encoders", "lightgbm", "shap", "xgboost"]
)
creation, encoding, imputation = (
    pytest.importorskip(f"feature_engine.{part}") for part in ("creation", "encoding", "imputation")
)

RNG = np.random.default_rng(0)
ROWS = 500
NUMBERS = pd.DataFrame(RNG.normal(size=(ROWS, 3)) * (RNG.random((ROWS, 3)) < 0.7), columns=["a", "b", "c"])
GAPS = NUMBERS.mask(RNG.random(NUMBERS.shape) < 0.1)
TEXT = GAPS.assign(town=RNG.choice([*"abcdefghijkl"], ROWS), sex=RNG.choice(["f", "m"], ROWS))[["town", *"abc", "sex"]]
LABELS = TEXT.astype({"town": "category", "sex": "category"})
AMOUNT = (
    NUMBERS["a"] * NUMBERS["b"]
    + (NUMBERS["c"] == 0)
    + GAPS["a"].isna()
    + 2 * TEXT["town"].isin([*"adk"]) * (1 + (TEXT["sex"] == "f") + (NUMBERS["b"] > 0))
).to_numpy()
TARGETS = {"amount": AMOUNT, "two": (AMOUNT > 1) * 1, "three": np.digitize(AMOUNT, [0.5, 2])}


def extreme(target, **options):
    kind = xgboost.XGBRegressor if target == "amount" else xgboost.XGBClassifier
    return kind(**{"n_estimators": 6, "max_depth": 5, "n_jobs": 1, "enable_categorical": True, **options})


def light(target, **options):
    kind = lightgbm.LGBMRegressor if target == "amount" else lightgbm.LGBMClassifier
    return kind(n_estimators=6, min_child_samples=3, min_data_per_group=5, verbose=-1, n_jobs=1, **options)


def cat(target, **options):
    kind = catboost.CatBoostRegressor if target == "amount" else catboost.CatBoostClassifier
    return kind(
        **{"iterations": 12, "depth": 5, "verbose": 0, "thread_count": 1, "allow_writing_files": False, **options}
    )


def assert_contributions(explanation, names, contributions, tolerance):
    """`contributions` has, for each row and score, the columns' values and then the base value."""
    by_score = np.reshape(contributions, (len(explanation), -1, len(names) + 1)).transpose(0, 2, 1)
    scores = by_score.shape[2]
    np.testing.assert_allclose(in_column_order(explanation, names)[:, :, -scores:], by_score[:, :-1], atol=tolerance)
    np.testing.assert_allclose(explanation.base_values[-scores:], by_score[0, -1], atol=tolerance)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.filterwarnings("ignore:.*is (now )?deprecated")
@pytest.mark.parametrize("options", [{}, {"booster": "dart", "rate_drop": 0.3}, {"max_cat_to_onehot": 20}])
def test_xgboosts_own_contributions_and_interactions(target, options):
    model = extreme(target, **options).fit(LABELS, TARGETS[target])
    matrix = xgboost.DMatrix(LABELS, enable_categorical=True)
    explanation = shap_explain(model, LABELS)
    assert_contributions(explanation, LABELS.columns, model.get_booster().predict(matrix, pred_contribs=True), 1e-5)
    theirs = model.get_booster().predict(matrix, pred_interactions=True).reshape(ROWS, -1, 6, 6)[:, :, :-1, :-1]
    ours = in_column_order(explanation, LABELS, explanation.interaction_values)[..., -theirs.shape[1] :]
    np.testing.assert_allclose(ours, np.moveaxis(theirs, 1, -1), atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}, {"use_missing": False}])
def test_lightgbms_own_contributions(target, options):
    model = light(target, **options).fit(LABELS, TARGETS[target])
    rows = LABELS.assign(town=LABELS["town"].cat.rename_categories({"a": "never seen"}))
    assert_contributions(shap_explain(model, rows), rows.columns, model.predict(rows, pred_contrib=True), 1e-11)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (GAPS, {}),
        (GAPS, {"nan_mode": "Max"}),
        (TEXT, {"cat_features": ["town", "sex"], "max_ctr_complexity": 3, "iterations": 30, "learning_rate": 0.3}),
        (LABELS, {"cat_features": ["town", "sex"], "one_hot_max_size": 20}),
    ],
)
def test_catboosts_own_contributions(target, rows, options):
    model = cat(target, **options).fit(rows, TARGETS[target])
    theirs = model.get_feature_importance(catboost.Pool(rows, cat_features=options.get("cat_features")), "ShapValues")
    explanation = shap_explain(model, rows)
    assert explanation.units == ("target" if target == "amount" else "log-odds")
    assert_contributions(explanation, rows.columns, theirs, 1e-9)


@pytest.mark.parametrize("policy", ["Depthwise", "Lossguide"])
def test_catboosts_own_contributions_of_trees_that_are_not_symmetric(policy):
    """For some such trees, CatBoost's own values do not add up to its prediction, and so are no reference."""
    compared = 0
    for seed in range(12):
        model = cat("amount", grow_policy=policy, iterations=1, depth=3, random_seed=seed).fit(GAPS, AMOUNT)
        theirs = model.get_feature_importance(catboost.Pool(GAPS), "ShapValues")
        if np.allclose(theirs.sum(axis=1), model.predict(GAPS), rtol=0, atol=1e-9):
            assert_contributions(shap_explain(model, GAPS), GAPS.columns, theirs, 1e-9)
            compared += 1
    assert compared > 2


@pytest.mark.parametrize(
    ("model", "y", "units", "names"),
    [
        (cat("amount", loss_function="Poisson"), np.abs(AMOUNT), "raw score", ["prediction"]),
        (cat("amount", loss_function="MultiRMSE"), np.c_[AMOUNT, -AMOUNT], "target", ["prediction 0", "prediction 1"]),
        (
            cat("two", loss_function="MultiLogloss"),
            np.c_[AMOUNT > 0, AMOUNT > 2] * 1,
            "log-odds",
            ["label 0", "label 1"],
        ),
        (cat("three", loss_function="MultiClassOneVsAll"), TARGETS["three"], "log-odds", [0, 1, 2]),
        (cat("two"), np.where(AMOUNT > 1, "yes", "no"), "log-odds", ["no", "yes"]),
    ],
)
def test_catboosts_units(model, y, units, names):
    explanation = shap_explain(model.fit(GAPS, y), GAPS)
    assert (explanation.units, explanation.target_names) == (units, names)


@pytest.mark.parametrize("target", TARGETS)
def test_catboost_by_every_method(target):
    model = cat(target, cat_features=["town", "sex"])
    with pytest.raises(ValueError, match="is not fitted"):
        shap_explain(model, TEXT)
    study = compare_importances(TEXT.assign(y=TARGETS[target]), "y", model, n_repeats=1)
    importances = study.importances.set_index("feature")[["permutation", "impurity", "shap"]]
    assert importances.notna().all(axis=None)
    assert (importances.rank(ascending=False).loc["town"] <= 2).all()


def test_catboosts_refusals_give_advice():
    model = cat("amount", cat_features=["town"], grow_policy="Depthwise").fit(TEXT[["town", "a"]], AMOUNT)
    with pytest.raises(ValueError, match=r"not symmetric.*grow_policy='SymmetricTree'"):
        shap_explain(model, TEXT[["town", "a"]])
    model = cat("two", iterations=30, learning_rate=0.3, max_ctr_complexity=3)
    model.fit(TEXT, TARGETS["two"], cat_features=["town", "sex"])
    with pytest.raises(ValueError, match=r"several columns at once.*max_ctr_complexity=1"):
        shap_explain(model, TEXT, background=TEXT[:5])
    assert compare_importances(TEXT.assign(y=TARGETS["two"]), "y", model, n_repeats=1).better_than_chance


@pytest.mark.parametrize("towns", [["Genève", "Paris", "Rome"], ["Bogotá", "Lima"]])
def test_xgboosts_labels_that_are_not_ascii(towns):
    codes = np.arange(ROWS) % len(towns)
    rows = NUMBERS.assign(town=pd.Categorical.from_codes(codes, towns))
    model = extreme("amount").fit(rows, AMOUNT + 5 * codes)
    contributions = model.get_booster().predict(xgboost.DMatrix(rows, enable_categorical=True), pred_contribs=True)
    assert_contributions(shap_explain(model, rows), rows.columns, contributions, 1e-4)


@pytest.mark.parametrize("make", [extreme, light])
def test_one_row_of_text_for_a_booster_of_categories(make):
    explainer = TreeExplainer(make("amount").fit(LABELS, AMOUNT))
    assert np.array_equal(explainer.explain(TEXT.iloc[3].to_dict()).values, explainer.explain(LABELS[3:4]).values)


def test_lightgbms_codes_of_any_size():
    rows = np.c_[RNG.choice([0, 3, 7, 2_000_000], ROWS), NUMBERS["a"]]
    model = light("amount").fit(rows, (rows[:, 0] % 2) + rows[:, 1], categorical_feature=[0]).booster_
    rows[:5] = np.c_[[-1, -0.5, 3.9, 4, np.nan], np.full(5, -np.float32(1e-35))]
    assert_contributions(shap_explain(model, rows), range(2), model.predict(rows, pred_contrib=True), 1e-11)


def test_a_confident_first_row_does_not_hide_the_link():
    model = extreme("two", n_estimators=40, min_child_weight=0, reg_lambda=0, learning_rate=1).fit(GAPS, TARGETS["two"])
    for row in np.argsort(model.predict(GAPS, output_margin=True))[:100:4]:
        assert shap_explain(model, GAPS.iloc[[row]]).units == "log-odds"


@pytest.mark.parametrize(
    ("make", "X"),
    [
        (lambda: extreme("amount"), LABELS),
        (lambda: light("amount"), LABELS),
        (lambda: cat("amount", cat_features=["town", "sex"], max_ctr_complexity=1), TEXT),
        (lambda: cat("amount", grow_policy="Lossguide"), GAPS),
    ],
)
def test_boosters_against_a_background(make, X):
    model = make().fit(X, AMOUNT)
    rows, background = X[:12], X[-20:]
    values, interactions = shapley(interventional_worth(model.predict, rows, background), X.shape[1])
    explanation = shap_explain(model, rows, background=background)
    np.testing.assert_allclose(in_column_order(explanation, rows), values, atol=1e-5)
    np.testing.assert_allclose(interaction_indices(explanation, rows.columns), interactions, atol=1e-5)


@pytest.mark.parametrize(("units", "model_output"), [(None, "raw"), ("probability", "probability")])
def test_shaps_values_with_a_background(units, model_output):
    model = light("two").fit(NUMBERS, TARGETS["two"])
    theirs = shap.TreeExplainer(model, NUMBERS[-40:], model_output=model_output, feature_perturbation="interventional")
    explanation = shap_explain(model, NUMBERS[:60], background=NUMBERS[-40:], units=units)
    contributions = np.c_[theirs.shap_values(NUMBERS[:60]), np.full(60, theirs.expected_value)]
    assert_contributions(explanation, NUMBERS.columns, contributions, 1e-6)


def test_leaves_with_several_outputs():
    model = extreme("amount", multi_strategy="multi_output_tree").fit(GAPS, np.c_[AMOUNT, NUMBERS["c"]])
    values, _ = shapley(interventional_worth(model.predict, GAPS[:9], GAPS[-9:]), 3)
    np.testing.assert_allclose(
        in_column_order(shap_explain(model, GAPS[:9], background=GAPS[-9:]), GAPS), values, atol=1e-5
    )


def test_an_absent_cell_is_missing_to_xgboost():
    X = sparse.csr_matrix(NUMBERS.to_numpy())
    X.data[::7] = 0  # A 0 that the matrix holds is a number.
    model = extreme("amount").fit(X, AMOUNT)
    contributions = model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)
    assert_contributions(shap_explain(model, X), range(3), contributions, 1e-5)
    with_nan = np.where(NUMBERS == 0, np.nan, X.toarray())
    pd.testing.assert_frame_equal(
        *(permutation_importance(model, rows, AMOUNT, metric="mae") for rows in (X, with_nan))
    )


PIVOT = NUMBERS.set_axis(pd.MultiIndex.from_product([["spend"], ["May", "June", 7]]), axis=1)
SPACED = NUMBERS.set_axis(["loan amount", "term_years", "rate of interest"], axis=1)
NUMBERED = NUMBERS.set_axis([2, 0, 1], axis=1)


@pytest.mark.parametrize(
    ("make", "X"), [(extreme, PIVOT), (extreme, NUMBERED), (light, SPACED), (light, NUMBERED), (cat, SPACED)]
)
def test_names_that_a_booster_rewrites(make, X):
    model = make("amount").fit(X, AMOUNT)
    assert set(shap_explain(model, X).feature_names) == set(X.columns)
    with pytest.raises(ValueError, match="their order differs") as refusal:
        shap_explain(model, X.iloc[:, ::-1])
    advised = eval(str(refusal.value).partition("Pass ")[2].rstrip("."), {"X": X.iloc[:, ::-1]})
    assert advised.equals(X)


# A label of `plan` spells the name of the column `plan_pro`.
PLANS = pd.DataFrame(
    {
        "plan": np.where(TEXT["sex"] == "f", "pro_plus", "basic"),
        "plan_pro": TEXT["town"].where(TEXT["town"] < "d", "e"),
        "a": GAPS["a"],
        "b": NUMBERS["b"] + 9,
    }
)
TEXTS = ["plan", "plan_pro"]


@pytest.mark.parametrize(
    ("steps", "owners"),
    [
        ([category_encoders.WOEEncoder(cols=TEXTS)], [0, 1, 2, 3]),
        ([category_encoders.OneHotEncoder(cols=TEXTS, use_cat_names=True)], [0, 0, 1, 1, 1, 1, 2, 3]),
        ([category_encoders.BinaryEncoder(cols=TEXTS)], [0, 0, 1, 1, 1, 2, 3]),
        ([encoding.OneHotEncoder(variables=TEXTS)], [2, 3, 0, 0, 1, 1, 1, 1]),
        ([imputation.AddMissingIndicator(), encoding.MeanEncoder(variables=TEXTS)], [0, 1, 2, 3, 2]),
        (
            [
                compose.make_column_transformer(
                    (category_encoders.OrdinalEncoder(), TEXTS[::-1]), remainder="passthrough"
                )
            ],
            [1, 0, 2, 3],
        ),
        (
            [
                encoding.MeanEncoder(variables=TEXTS),
                creation.RelativeFeatures(["plan_pro"], ["b"], ["div"]),
            ],
            [0, 1, 2, 3, [1, 3]],
        ),
        (
            [
                encoding.MeanEncoder(variables=TEXTS),
                creation.MathFeatures(["plan", "b"], ["sum"], new_variables_names=["not_a"]),
            ],
            [0, 1, 2, 3, [0, 3]],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:::(feature_engine|category_encoders)", "ignore::FutureWarning")
def test_other_libraries_steps(steps, owners):
    model = pipeline.make_pipeline(*steps, ensemble.RandomForestClassifier(3, random_state=0)).fit(
        PLANS, TARGETS["two"]
    )
    shares = np.array([np.eye(4)[np.ravel(owner)].mean(axis=0) for owner in owners])
    impurity = impurity_importance(model).set_index("feature")["importance"]
    np.testing.assert_allclose(impurity[PLANS.columns], model[-1].feature_importances_ @ shares)
    encoded = model[:-1].transform(PLANS)
    by_encoded = in_column_order(shap_explain(model[-1], encoded), getattr(encoded, "columns", range(len(owners))))
    np.testing.assert_allclose(
        in_column_order(shap_explain(model, PLANS), PLANS)[..., 1], by_encoded[..., 1] @ shares, atol=1e-12
    )


def test_the_advice_for_a_step_that_hides_its_sources_can_be_followed():
    def hashing():
        return category_encoders.HashingEncoder(n_components=3, max_process=1)

    forest = ensemble.RandomForestRegressor(2, random_state=0)
    with pytest.raises(ValueError, match=r"its output 'col_0'.*one column at a time"):
        impurity_importance(pipeline.make_pipeline(hashing(), forest).fit(PLANS, AMOUNT))
    apart = compose.make_column_transformer(*((hashing(), [name]) for name in TEXTS), remainder="passthrough")
    assert set(impurity_importance(pipeline.make_pipeline(apart, forest).fit(PLANS, AMOUNT))["feature"]) == set(PLANS)
