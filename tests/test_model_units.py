"""Whatever a model's objective, mode or wrapper: values that add up to its own output in named units, or the cause."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import (
    calibration,
    compose,
    ensemble,
    frozen,
    linear_model,
    model_selection,
    multiclass,
    multioutput,
    pipeline,
    preprocessing,
    tree,
)

from xaio_gpu import impurity_importance, permutation_importance, shap_explain

lightgbm, xgboost, shap = map(pytest.importorskip, ["lightgbm", "xgboost", "shap"])

# Newer versions of XGBoost warn of some of the kinds of model that are tried here.
pytestmark = pytest.mark.filterwarnings("ignore:.*is (now )?deprecated")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(240, 3)), columns=["main driver", "minor", "noise"])
SIGNAL = (X["main driver"] + 0.4 * X["minor"] + 0.3 * RNG.normal(size=len(X))).to_numpy()
TWO = (SIGNAL > 0.3).astype(int)
THREE = np.digitize(SIGNAL, [-0.5, 0.5])
WORDS = np.array(["low", "mid", "high"])[THREE]
AMOUNT = 5 * np.exp(SIGNAL / 2)
LABELS = np.stack([TWO, X["minor"] > 0], axis=1)
BAGGED = {"subsample": 0.7, "subsample_freq": 1}


def log_loss(y, score):
    chance = special.expit(score)
    return chance - y, chance * (1 - chance)


def weighted_log_loss(y, score, weight):
    gradient, hessian = log_loss(y, score)
    return gradient * (1 + y), hessian * (1 + y)


def softmax_loss(y, scores):
    chances = special.softmax(scores, axis=1)
    return chances - np.eye(3)[y.astype(int)], 2 * chances * (1 - chances)


def squared_loss(y, score):
    return score - y, np.ones_like(score)


def hinge_loss(y, score):
    sign = 2 * y - 1
    return np.where(sign * score < 1, -sign, 0.0), np.ones_like(score)


def light(kind="Classifier", **options):
    return getattr(lightgbm, f"LGBM{kind}")(n_estimators=8, learning_rate=0.3, verbose=-1, n_jobs=1, **options)


def extreme(kind="Classifier", **options):
    return getattr(xgboost, f"XGB{kind}")(n_estimators=8, max_depth=3, n_jobs=1, **options)


def light_booster(y, **options):
    return lightgbm.train({"verbose": -1, "num_threads": 1, **options}, lightgbm.Dataset(X, y), 8)


def extreme_booster(y, **options):
    return xgboost.train({"max_depth": 3, "nthread": 1, **options}, xgboost.DMatrix(X, y), 8)


def forest(kind="Classifier", **options):
    return getattr(ensemble, f"RandomForest{kind}")(4, max_depth=4, random_state=0, **options)


def boosting(kind="Classifier", **options):
    return getattr(ensemble, f"GradientBoosting{kind}")(n_estimators=6, random_state=0, **options)


def explained(model, rows=X):
    """The explanation and its totals. One row alone must get the same, and the model must be left as it was."""
    before = pickle.dumps(model)
    explanation = shap_explain(model, rows)
    assert pickle.dumps(model) == before
    totals = explanation.base_values + explanation.values.sum(axis=1)
    alone = shap_explain(model, rows[7:8])
    assert (alone.units, alone.target_names) == (explanation.units, explanation.target_names)
    np.testing.assert_allclose(alone.base_values + alone.values.sum(axis=1), totals[7:8], atol=1e-6)
    return explanation, totals


def assert_names_classes(explanation, classes):
    reasons = explanation.reason_codes()
    assert reasons["target"].tolist() == list(classes)
    for name, sentence in zip(classes, reasons["sentence"], strict=True):
        assert sentence.removeprefix("Class ").startswith(f"{name} is ")
        assert ("%" in sentence) == (explanation.units == "probability")


def assert_close(totals, outputs):
    np.testing.assert_allclose(totals, np.reshape(outputs, totals.shape), rtol=1e-4, atol=1e-5)


@pytest.fixture(autouse=True)
def _prints_nothing(capfd):
    yield
    assert tuple(capfd.readouterr()) == ("", "")


LOG_ODDS = {
    "lightgbm rf": lambda: light(boosting_type="rf", **BAGGED),
    "lightgbm random_forest": lambda: light(boosting_type="random_forest", **BAGGED),
    "lightgbm boost": lambda: light(boosting_type=None, boost="random_forest", sigmoid=0.4, **BAGGED),
    "lightgbm dart": lambda: light(boosting_type="dart", drop_rate=0.5),
    "lightgbm goss": lambda: light(data_sample_strategy="goss"),
    "lightgbm sigmoid": lambda: light(sigmoid=1 / 3),
    "xgboost dart": lambda: extreme(booster="dart", rate_drop=0.5),
    "xgboost forest": lambda: extreme("RFClassifier"),
    "xgboost missing": lambda: extreme(missing=X.iat[7, 0]),
    "gradient boosting": boosting,
    "gradient boosting from zero": lambda: boosting(init="zero"),
    "histograms": lambda: ensemble.HistGradientBoostingClassifier(max_iter=4),
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=7, random_state=0),
    "search": lambda: model_selection.GridSearchCV(light(), {"num_leaves": [3, 5]}, cv=2),
    "pipeline of one": lambda: pipeline.make_pipeline(light()),
}


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("name", LOG_ODDS)
def test_log_odds_give_the_models_probabilities(name, y):
    model = LOG_ODDS[name]().fit(X, y)
    explanation, totals = explained(model)
    assert explanation.units == "log-odds"
    assert_close(special.softmax(totals, axis=1) if y is THREE else special.expit(totals), model.predict_proba(X))
    assert_names_classes(explanation, model.predict(X))


@pytest.mark.parametrize(
    ("make", "y"),
    [
        (lambda: light(objective="cross_entropy"), TWO),
        (lambda: light(objective="xentropy", sigmoid=3), TWO),  # This objective has no use for the option.
        (lambda: light(objective="multiclassova", sigmoid=2), WORDS),
        (lambda: extreme(objective="reg:logistic"), TWO),
        (lambda: extreme(objective=log_loss), TWO),
        (lambda: boosting(loss="exponential"), TWO),
    ],
)
def test_log_odds_of_each_class_against_the_rest(make, y):
    model = make().fit(X, y)
    explanation, totals = explained(model)
    assert explanation.units == "log-odds"
    assert_close(special.expit(totals), model.predict_proba(X))
    assert_names_classes(explanation, model.predict(X))


@pytest.mark.parametrize(
    ("make", "y"),
    [
        (lambda: light(objective="multiclass", sigmoid=3), WORDS),
        (lambda: extreme(objective="multi:softmax"), THREE),
        (lambda: extreme(objective="multi:softprob", num_class=2), TWO),
        (lambda: extreme(objective=softmax_loss), THREE),
        (boosting, WORDS),
    ],
)
def test_log_odds_before_the_softmax(make, y):
    model = make().fit(X, y)
    explanation, totals = explained(model)
    assert explanation.units == "log-odds"
    assert_close(special.softmax(totals, axis=1), model.predict_proba(X))
    assert_names_classes(explanation, model.classes_[totals.argmax(axis=1)])


@pytest.mark.parametrize(
    ("loss", "y", "units", "threshold"),
    [
        (log_loss, TWO, "log-odds", 0),
        (weighted_log_loss, TWO, "log-odds", 0),
        (softmax_loss, WORDS, "log-odds", None),
        (hinge_loss, TWO, "raw score", 0),
        (squared_loss, TWO, "raw score", 0.5),
        (lambda y, score: log_loss(TWO, score), TWO, "raw score", 0),  # It cannot be tried on other rows.
    ],
)
def test_lightgbm_classifier_with_the_users_loss(loss, y, units, threshold):
    model = light(objective=loss).fit(X, y)
    scores = model.predict(X, raw_score=True)
    explanation = shap_explain(model, X)
    totals = explanation.base_values + explanation.values.sum(axis=1)
    assert explanation.units == units
    assert_close(totals if threshold is None else totals[:, 1], scores)
    classes = model.classes_[scores.argmax(axis=1) if threshold is None else (scores > threshold).astype(int)]
    assert_names_classes(explanation, classes)
    expected = permutation_importance(model, X, classes, metric=["accuracy", "auc"])
    assert expected.query("rank == 1")["feature"].tolist() == ["main driver"] * 2
    assert expected["importance"][0] > 0.3


@pytest.mark.parametrize(
    ("make", "raw"),
    [
        (lambda: light(objective="cross_entropy_lambda"), "raw_score"),
        (lambda: light(objective="regression"), "raw_score"),
        (lambda: extreme(objective="binary:hinge"), "output_margin"),
        (lambda: extreme(objective="reg:squarederror"), "output_margin"),
        (lambda: extreme(objective="count:poisson"), "output_margin"),
    ],
)
def test_classifiers_whose_scores_are_no_log_odds(make, raw):
    model = make().fit(X, TWO)
    explanation, totals = explained(model)
    assert explanation.units == "raw score"
    assert_close(totals[:, 1], model.predict(X, **{raw: True}))
    assert_names_classes(explanation, model.predict(X))


def test_xgboost_that_gives_its_log_odds_as_they_are():
    booster = extreme_booster(TWO, objective="binary:logitraw")
    log_odds = booster.inplace_predict(X)
    wrapper = extreme(objective="binary:logitraw").fit(X, TWO)
    for model, expected in ((booster, log_odds), (wrapper, wrapper.predict(X, output_margin=True))):
        explanation, totals = explained(model)
        assert explanation.units == "log-odds"
        assert_close(totals[:, 1], expected)
        assert_names_classes(explanation, (expected > 0).astype(int))
    by_hand = permutation_importance(lambda rows: (booster.inplace_predict(rows) > 0) * 1, X, TWO, metric="accuracy")
    assert permutation_importance(booster, X, TWO, metric="accuracy").equals(by_hand)


def transformed_target(regressor, **options):
    return compose.TransformedTargetRegressor(regressor, **options)


def scaled(estimator):
    return pipeline.make_pipeline(preprocessing.StandardScaler().set_output(transform="pandas"), estimator)


def same(totals):
    return totals


REGRESSORS = {
    "lightgbm rf": (lambda: light("Regressor", boosting_type="random_forest", **BAGGED), same),
    "lightgbm rf poisson": (lambda: light("Regressor", boosting_type="rf", objective="poisson", **BAGGED), np.exp),
    "lightgbm sigmoid": (lambda: light("Regressor", sigmoid=3), same),
    "lightgbm own loss": (lambda: light("Regressor", objective=squared_loss), same),
    "lightgbm quantile": (lambda: light("Regressor", objective="quantile"), same),
    "lightgbm gamma": (lambda: light("Regressor", objective="gamma"), np.exp),
    "lightgbm tweedie": (lambda: light("Regressor", objective="tweedie"), np.exp),
    "lightgbm root": (lambda: light("Regressor", reg_sqrt=True), np.square),
    "xgboost own loss": (lambda: extreme("Regressor", objective=squared_loss), same),
    "xgboost dart": (lambda: extreme("Regressor", booster="dart", rate_drop=0.5), same),
    "xgboost forest": (lambda: extreme("RFRegressor"), same),
    "xgboost quantiles": (lambda: extreme("Regressor", objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), same),
    "xgboost gamma": (lambda: extreme("Regressor", objective="reg:gamma"), np.exp),
    "xgboost tweedie": (lambda: extreme("Regressor", objective="reg:tweedie"), np.exp),
    "xgboost cox": (lambda: extreme("Regressor", objective="survival:cox"), np.exp),
    "extra tree": (lambda: tree.ExtraTreeRegressor(max_depth=4, random_state=0), same),
    "poisson forest": (lambda: forest("Regressor", criterion="poisson"), same),
    "huber": (lambda: boosting("Regressor", loss="huber"), same),
    "from zero": (lambda: boosting("Regressor", init="zero"), same),
    "histograms poisson": (lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4), np.exp),
    "histograms gamma": (lambda: ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=4), np.exp),
    "bagging": (lambda: ensemble.BaggingRegressor(n_estimators=3, bootstrap_features=True, random_state=0), same),
    "voting": (
        lambda: ensemble.VotingRegressor(
            [("a", scaled(forest("Regressor"))), ("b", "drop"), ("c", light("Regressor"))], weights=[1, 2, 3]
        ),
        same,
    ),
    "scaled target": (lambda: transformed_target(light("Regressor"), transformer=preprocessing.StandardScaler()), same),
    "log target": (lambda: transformed_target(scaled(forest("Regressor")), func=np.log, inverse_func=np.exp), np.exp),
    "log target at the end": (
        lambda: scaled(transformed_target(extreme("Regressor"), func=np.log1p, inverse_func=np.expm1)),
        np.expm1,
    ),
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(name):
    make, link = REGRESSORS[name]
    model = make().fit(X, AMOUNT)
    explanation, totals = explained(model)
    assert explanation.units == ("target" if link is same else "raw score")
    assert_close(link(totals), model.predict(X))
    assert explanation.feature_names[0] == "main driver"


def test_small_rates_are_not_taken_for_probabilities():
    model = light_booster(AMOUNT * 1e-6, objective="poisson", min_sum_hessian_in_leaf=0)
    explanation, totals = explained(model)
    assert (explanation.units, explanation.target_names) == ("raw score", ["prediction"])
    assert_close(totals, np.log(model.predict(X)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: forest("Regressor"),
        lambda: extreme("Regressor"),
        lambda: multioutput.MultiOutputRegressor(light("Regressor")),
    ],
)
def test_several_amounts(make):
    model = make().fit(X, np.stack([AMOUNT, X["minor"]], axis=1))
    explanation, totals = explained(model)
    assert (explanation.units, explanation.target_names) == ("target", ["prediction 0", "prediction 1"])
    assert_close(totals, model.predict(X))


def test_several_labels():
    model = extreme().fit(X, LABELS)
    explanation, totals = explained(model)
    assert (explanation.units, explanation.target_names) == ("log-odds", ["label 0", "label 1"])
    assert_close(special.expit(totals), model.predict_proba(X))

    for model in (forest(), tree.DecisionTreeClassifier(max_depth=3, random_state=0)):
        explanation, totals = explained(model.fit(X, np.stack([TWO, THREE], axis=1)))
        assert (explanation.units, explanation.target_names[1:3]) == ("probability", ["output 0 = 1", "output 1 = 0"])
        assert_close(totals, np.hstack(model.predict_proba(X)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ensemble.ExtraTreesClassifier(3, max_depth=4, class_weight="balanced", random_state=0),
        lambda: ensemble.BaggingClassifier(tree.DecisionTreeClassifier(max_depth=3), 3, max_features=2, random_state=0),
        lambda: ensemble.VotingClassifier([("a", forest()), ("b", scaled(forest(criterion="entropy")))], voting="soft"),
        lambda: frozen.FrozenEstimator(scaled(forest()).fit(X, WORDS)),
    ],
)
def test_probabilities(make):
    model = make().fit(X, WORDS)
    explanation, totals = explained(model)
    assert explanation.units == "probability"
    assert_close(totals, model.predict_proba(X))
    assert_names_classes(explanation, model.predict(X))


def test_a_threshold_decides_the_class():
    model = model_selection.FixedThresholdClassifier(scaled(forest()), threshold=0.1).fit(X, np.where(TWO, "yes", "no"))
    explanation, totals = explained(model)
    assert_close(totals, model.predict_proba(X))
    assert_names_classes(explanation, model.predict(X))
    assert (model.predict(X) != model.estimator_.predict(X)).any()
    assert impurity_importance(model).equals(impurity_importance(model.estimator_))


@pytest.mark.parametrize(
    ("train", "y", "options", "units", "link"),
    [
        (light_booster, TWO, {"application": "binary", "sigmoid": 2}, "log-odds", special.expit),
        (light_booster, TWO, {"objective": "xentropy", "boosting": "rf", **BAGGED}, "log-odds", special.expit),
        (light_booster, THREE, {"objective": "ovr", "num_class": 3}, "log-odds", special.expit),
        (light_booster, THREE, {"loss": "softmax", "num_class": 3}, "log-odds", lambda z: special.softmax(z, axis=1)),
        (light_booster, AMOUNT, {"boost": "random_forest", **BAGGED}, "target", same),
        (light_booster, TWO, {"objective": lambda score, data: log_loss(TWO, score)}, "raw score", same),
        (extreme_booster, TWO, {"objective": "reg:logistic"}, "log-odds", special.expit),
        (extreme_booster, TWO, {"objective": "binary:hinge"}, "raw score", lambda z: z > 0),
        (extreme_booster, THREE, {"objective": "multi:softmax", "num_class": 3}, "log-odds", lambda z: z.argmax(1)),
        (extreme_booster, AMOUNT, {"objective": "count:poisson"}, "raw score", np.exp),
        (extreme_booster, AMOUNT, {"num_parallel_tree": 3, "subsample": 0.7}, "target", same),
    ],
)
def test_own_boosters_also_after_loading(train, y, options, units, link):
    booster = train(y, **options)
    if train is light_booster:
        outputs = booster.predict(X)
        loaded = lightgbm.Booster(model_str=booster.model_to_string())
    else:
        outputs = booster.inplace_predict(X)
        loaded = xgboost.Booster(model_file=booster.save_raw())
    for model in (booster, loaded):
        explanation, totals = explained(model)
        assert explanation.units == units
        assert_close(link(totals if y is THREE else totals[:, -1]) * 1.0, outputs)


def test_rankers_give_scores():
    for make in (light, extreme):
        model = make("Ranker").fit(X, THREE, group=[40] * 6)
        explanation, totals = explained(model)
        assert explanation.units == "raw score"
        assert_close(totals, model.predict(X))


def test_survival_times_and_offsets():
    times = xgboost.DMatrix(X, label_lower_bound=AMOUNT, label_upper_bound=AMOUNT)
    survival = xgboost.train({"objective": "survival:aft", "nthread": 1}, times, 5)
    explanation, totals = explained(survival)
    assert explanation.units == "raw score"
    assert_close(np.exp(totals), survival.predict(times))
    offsets = X["noise"].to_numpy(copy=True)
    for model in (light().fit(X, TWO, init_score=offsets), extreme().fit(X, TWO, base_margin=offsets)):
        assert_close(special.expit(explained(model)[1]), model.predict_proba(X))


@pytest.mark.parametrize("make", [light, extreme, boosting])
def test_sparse_rows_in_a_pipeline(make):
    model = pipeline.make_pipeline(preprocessing.KBinsDiscretizer(4, strategy="uniform"), make()).fit(X, THREE)
    encoded = model[0].transform(X)
    assert sparse.issparse(encoded)
    probabilities = model[-1].booster_.predict(encoded) if make is light else model.predict_proba(X)
    assert_close(special.softmax(explained(model)[1], axis=1), probabilities)


def test_xgboost_reads_categories_as_it_does_to_predict():
    frame = X.assign(noise=pd.Categorical(WORDS))
    model = extreme(enable_categorical=True).fit(frame, TWO)
    reordered = frame.assign(noise=frame["noise"].cat.reorder_categories(["mid", "low", "high"]))
    assert_close(special.expit(explained(model, reordered)[1]), model.predict_proba(reordered))
    codes = X.assign(noise=THREE).to_numpy()
    model = extreme(enable_categorical=True, feature_types=["q", "q", "c"]).fit(codes, TWO)
    assert_close(special.expit(explained(model, codes)[1]), model.predict_proba(codes))


@pytest.mark.parametrize(
    ("make", "y", "cause"),
    [
        (lambda: light("Regressor", linear_tree=True), AMOUNT, "linear_tree"),
        (lambda: xgboost.XGBClassifier(booster="gblinear", n_estimators=3), TWO, "gblinear"),
        (light, 0 * TWO, "one class"),
        (lambda: xgboost.XGBRegressor(n_estimators=600, n_jobs=1), AMOUNT + 1e7, "float32"),
        (lambda: boosting(init=linear_model.LogisticRegression()), TWO, r"LogisticRegression \(init=\)"),
        (lambda: ensemble.IsolationForest(n_estimators=3, random_state=0), TWO, "anomaly score"),
        (lambda: ensemble.AdaBoostRegressor(n_estimators=3, random_state=0), AMOUNT, "weighted median"),
        (lambda: ensemble.AdaBoostClassifier(forest(), n_estimators=2), TWO, "boosts RandomForestClassifier"),
        (lambda: ensemble.BaggingRegressor(linear_model.Ridge(), 2), AMOUNT, "member of this Bagging.*Ridge is not"),
        (lambda: ensemble.VotingClassifier([("a", forest())]), TWO, "majority vote"),
        (lambda: ensemble.VotingClassifier([("a", boosting())], voting="soft"), TWO, "before a link"),
        (lambda: calibration.CalibratedClassifierCV(forest(), cv=2), TWO, "calibrates"),
        (
            lambda: multiclass.OneVsRestClassifier(forest()),
            THREE,
            "combines other models, which are in its estimators_",
        ),
        (lambda: model_selection.GridSearchCV(forest(), {}, cv=2, refit=False), TWO, "refit=True"),
    ],
)
def test_refusals_name_the_cause(make, y, cause):
    rows = X.assign(code=THREE)
    model = make().fit(rows, y)
    with pytest.raises(ValueError, match=f"{cause}.*permutation_importance"):
        shap_explain(model, rows)


def test_a_linear_booster_has_only_permutation_importance():
    linear = xgboost.train({"booster": "gblinear", "nthread": 1}, xgboost.DMatrix(X, AMOUNT), 3)
    with pytest.raises(ValueError, match="gblinear"):
        impurity_importance(linear)
    assert permutation_importance(linear, X, AMOUNT, metric="rmse")["feature"][0] == "main driver"


@pytest.mark.parametrize("make", [light, extreme, forest, lambda: scaled(boosting())])
def test_models_that_are_not_fitted(make):
    for method in (impurity_importance, lambda model: shap_explain(model, X)):
        with pytest.raises(ValueError, match="is not fitted"):
            method(make())


class DoubledForest(ensemble.RandomForestRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


class DoubledLightGBM(lightgbm.LGBMRegressor):
    def predict(self, X, **options):
        return 2 * super().predict(X, **options)


def test_values_that_do_not_add_up_are_refused():
    with pytest.raises(ValueError, match="do not add up"):
        shap_explain(DoubledForest(2, max_depth=2, random_state=0).fit(X, AMOUNT), X)


def test_a_boosters_subclass_is_asked_for_its_own_output():
    assert shap_explain(DoubledLightGBM(n_estimators=2, verbose=-1).fit(X, AMOUNT), X).units == "raw score"


def by_every_method(model):
    explanation = shap_explain(model, X)
    rankings = impurity_importance(model), permutation_importance(model, X, AMOUNT, metric="rmse")
    return [explanation.values, *(ranking["importance"] for ranking in rankings)]


def assert_described_alike(model, twin):
    for figures, expected in zip(by_every_method(model), by_every_method(twin), strict=True):
        np.testing.assert_allclose(figures, expected, atol=1e-6)


# The held-out target has only half the signal, so the best round comes early.
HELD_OUT = AMOUNT.mean() + (AMOUNT - AMOUNT.mean()) / 2


def test_xgboost_after_early_stopping():
    stopped = xgboost.XGBRegressor(n_estimators=50, early_stopping_rounds=10, n_jobs=1)
    stopped.fit(X, AMOUNT, eval_set=[(X, HELD_OUT)], verbose=False)
    rounds = stopped.get_booster().num_boosted_rounds()
    assert rounds == stopped.best_iteration + 11
    best = xgboost.XGBRegressor(n_estimators=stopped.best_iteration + 1, n_jobs=1).fit(X, AMOUNT)
    assert_described_alike(stopped, best)
    # Its own Booster predicts with every tree.
    assert_described_alike(stopped.get_booster(), xgboost.XGBRegressor(n_estimators=rounds, n_jobs=1).fit(X, AMOUNT))
    assert stopped.get_booster().num_boosted_rounds() == rounds


@pytest.mark.parametrize("mode", [{}, {"boosting": "rf", **BAGGED}], ids=["boosted", "forest"])
def test_lightgbm_after_early_stopping(mode):
    options = {"verbose": -1, "num_threads": 1, **mode}
    stopped = lightgbm.train(
        options,
        lightgbm.Dataset(X, AMOUNT),
        80,
        valid_sets=[lightgbm.Dataset(X, HELD_OUT)],
        callbacks=[lightgbm.early_stopping(10, verbose=False)],
        keep_training_booster=True,
    )
    assert stopped.current_iteration() == stopped.best_iteration + 10
    assert_described_alike(stopped, lightgbm.train(options, lightgbm.Dataset(X, AMOUNT), stopped.best_iteration))


@pytest.mark.parametrize(
    "model", [forest(), ensemble.HistGradientBoostingClassifier(max_iter=5)], ids=["forest", "hist"]
)
def test_nullable_columns_with_gaps(model):
    rows = X.astype("Float64").mask(X > 1)
    model.fit(rows, X.iloc[:, 0] > 0)
    assert shap_explain(model, rows).values.tobytes() == shap_explain(model, X.mask(X > 1)).values.tobytes()
