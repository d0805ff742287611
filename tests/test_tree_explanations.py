"""What a user does with a model's explanation: reasons, flags, pickles, Dask and the report."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, ensemble, pipeline, preprocessing

from xaio_gpu import TreeExplainer, shap_explain

from .browser import chart, number, part
from .helpers import cut_up

MARKUP = "</script><b>bold</b>"
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": np.where(RNG.random(600) < 0.1, np.nan, RNG.integers(10_000, 90_000, 600)),
        "plan": ["hush", *RNG.choice([MARKUP, "plus", "pro"], 599)],
        "unused": np.nan,
    },
    index=pd.RangeIndex(1000, 1600),
)
Y = np.where((X["income"] > 50_000) | (X["plan"] == "pro"), "yes", "no")


@pytest.fixture(scope="module")
def model():
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["plan"]),
        ("passthrough", ["income"]),
    )
    return pipeline.make_pipeline(encoder, ensemble.HistGradientBoostingClassifier(max_iter=10)).fit(X, Y)


def test_a_sentence_quotes_the_rows_own_value_whatever_rows_are_beside_it(model):
    explainer = TreeExplainer(model, units="probability")
    row = X.index[(X["income"] > 60_000) & (X["plan"] == "plus")][0]
    reasons = explainer.explain(X).reason_codes().set_index("id")
    assert f"income is {X.at[row, 'income']:.0f} (" in reasons.at[row, "sentence"]
    assert explainer.explain(X.loc[[row]]).reason_codes()["sentence"][0] == reasons.at[row, "sentence"]


@pytest.mark.parametrize(
    ("number", "words"), [(1 / 3, "0.333333"), (1234567.891, "1234567.89"), (-2.5, "-2.5"), (99.9999999, "100")]
)
def test_a_sentence_rounds_a_long_number(number, words):
    rows = pd.DataFrame({"x": [number, -1e9]})
    forest = ensemble.RandomForestRegressor(1, bootstrap=False).fit(rows, [1, 0])
    assert f"x is {words} (" in shap_explain(forest, rows).reason_codes()["sentence"][0]


def test_wording_decisions_and_kept_columns(model):
    wording = pd.DataFrame(
        {"feature": ["income", "plan"], "code": ["R1", "R2"], "text": ["An income of {value}", "Plan"]}
    )
    rows = X.dropna(subset="income")[:50]
    reasons = shap_explain(model, rows).reason_codes(1, wording=wording, flat=True, keep=["plan"], target="no")
    by_income = (reasons["reason_1_code"] == "R1").to_numpy(bool)
    assert 0 < by_income.sum() < 50
    assert reasons["reason_1_text"][by_income].tolist() == [f"An income of {n:.0f}" for n in rows["income"][by_income]]
    assert reasons["plan"].tolist() == rows["plan"].tolist()


def test_flags(model):
    rows = pd.DataFrame({"income": [30_000, np.nan, 1e9], "plan": ["plus", "plus", "new"], "unused": np.nan})
    for background in (None, X[:3]):
        flags = shap_explain(model, rows, background=background).reason_codes()["flags"]
        assert flags.tolist() == ["", "income: missing", "plan: unseen"]


def test_one_row_as_a_dict_and_columns_beside_the_models(model):
    explainer = TreeExplainer(model)
    expected = explainer.explain(X.loc[[1001]].assign(income=np.nan)).reason_codes(target="no")
    row = {"decision": "no", "unused": None, "plan": X.at[1001, "plan"], "income": None}
    for given in (row, pd.Series(row), {name: [value] for name, value in row.items()}):
        reasons = explainer.explain(given).reason_codes(target="decision", keep=["decision"])
        assert reasons[["target", "sentence", "flags"]].equals(expected[["target", "sentence", "flags"]])
    with pytest.raises(AttributeError):
        explainer.wording = "wording.csv"


def test_names_for_an_array():
    rows = X[["income", "unused"]].fillna(0).to_numpy()
    forest = ensemble.RandomForestClassifier(2, random_state=0).fit(rows, Y)
    explanation = shap_explain(forest, rows, feature_names=["pay", "nothing"])
    assert explanation.reason_codes()["sentence"].str.contains("pay is").any()
    with pytest.raises(ValueError, match="feature_names has 1 different names, and X has 2"):
        shap_explain(forest, rows, feature_names=["pay", "pay"])


def test_a_score_among_many_classes_is_not_called_a_chance():
    rows = X[["income"]]
    booster = ensemble.HistGradientBoostingClassifier(max_iter=3).fit(rows, np.digitize(rows["income"], [3e4, 6e4]))
    assert not shap_explain(booster, rows).reason_codes()["sentence"].str.contains("likely").any()


def test_later_changes_to_the_rows_change_nothing(model):
    incomes = X[["income"]].to_numpy(copy=True)
    rows = pd.DataFrame({"income": incomes[:, 0], "plan": X["plan"], "unused": np.nan}, X.index, copy=False)
    background = X[:20].copy()
    explainer = TreeExplainer(model, background=background)
    explanation = explainer.explain(rows)
    incomes[:] = background.iloc[:, 0] = 0.0
    expected = shap_explain(model, X, background=X[:20])
    assert explanation.reason_codes().equals(expected.reason_codes())
    assert explanation.interactions().equals(expected.interactions())


def test_pickles(model):
    explainer = pickle.loads(pickle.dumps(TreeExplainer(model, background=X[:20])))
    explanation = explainer.explain(X)[5:9]
    saved = pickle.dumps(explanation)
    assert b"sklearn" not in saved
    loaded = pickle.loads(saved)
    assert loaded[1:].reason_codes().equals(explanation[1:].reason_codes())
    assert loaded.to_frame().equals(explanation.to_frame())
    with pytest.raises(ValueError, match="Explain the rows again"):
        loaded.interactions()


@pytest.mark.parametrize("options", [{}, {"background": X[:30], "units": "probability"}])
@pytest.mark.old_versions
def test_dask_has_the_same_bits(model, options, client, tmp_path):
    expected = shap_explain(model, X, **options)
    lazy = shap_explain(model, cut_up(X, [0, 0, 1, 250, 250, 600]), **options)
    assert (lazy.units, lazy.target_names) == (expected.units, expected.target_names)
    keys = ["id", "feature", "target"]
    values, frame = (table.sort_values(keys) for table in (lazy.to_frame().compute(), expected.to_frame()))
    assert values["shapley_value"].to_numpy().tobytes() == frame["shapley_value"].to_numpy().tobytes()
    lazy.to_parquet(tmp_path / "reasons")
    reasons = pd.read_parquet(tmp_path / "reasons").sort_values("id")
    for column in ("REASON_CODE", "flags"):
        assert reasons[column].tolist() == expected.reason_codes()[column].tolist()


def test_partitions_share_the_order_of_the_features_and_the_decimals():
    rows = pd.DataFrame({"a": [0.0, 50, 25, 25], "b": [25.0, 25, 0, 50]})
    forest = ensemble.RandomForestRegressor(2, bootstrap=False, random_state=0).fit(rows, [0, 1000, 499, 501])
    lazy = shap_explain(forest, cut_up(pd.concat([rows, rows[2:]], ignore_index=True), [0, 4, 6]))
    assert lazy.to_frame().compute()["feature"].tolist() == lazy.feature_names * 6
    sentences = lazy.reason_codes().compute()["sentence"].tolist()
    assert sentences[4:] == sentences[2:4]


def test_the_report_names_no_rare_amount_and_opens_on_the_yes(visit, tmp_path):
    rows = pd.DataFrame({"n": [76543, *np.arange(400) % 4]})
    booster = ensemble.HistGradientBoostingClassifier(max_iter=3).fit(rows, np.where(rows["n"] > 2, "yes", "no"))
    for background, subject in ((None, "chance of yes"), (pd.concat([rows] * 3), "log-odds of yes")):
        TreeExplainer(booster, background=background).report(tmp_path / "model.html", rows)
        page = visit(tmp_path / "model.html")
        assert subject in part(page, "finding").inner_text()
        assert "76543" not in page.content().replace(",", "")


def test_the_report(model, visit, tmp_path):
    explainer = TreeExplainer(model, background=X, units="probability")
    path = tmp_path / "model.html"
    explainer.report(path, X)
    assert "hush" not in path.read_text("utf-8")
    page = visit(path)
    rate = model.predict_proba(X)[:, 1].mean()
    finding = part(page, "finding").inner_text()
    assert f"chance of yes averages {rate:.1%} in these rows, against {rate:.1%} in the background" in finding
    assert "unused moves it not at all" in finding
    assert MARKUP in part(page, "columns").inner_text()
    importance = explainer.explain(X).global_importance().set_index("feature")["importance"]
    bars = {name: number(figure) for name, figure in chart(part(page, "ranking")).items()}
    assert bars == pytest.approx((100 * importance[["income", "plan"]]).to_dict(), abs=0.5)
    assert not page.locator("#rows").count()

    explainer.report(path, X, ids=[1000])
    page = visit(path)
    assert "holds real rows" in page.inner_text("body")
    assert "1000" in page.locator("table#rows").inner_text()
