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
    assert shap_explain(model, rows).reason_codes()["flags"].tolist() == ["", "income: missing", ""]
    flags = shap_explain(model, rows, background=X[:200])[1:].reason_codes()["flags"]
    assert [set(text.split("; ")) for text in flags] == [{"income: missing"}, {"income: out of range", "plan: unseen"}]


def test_later_changes_to_the_rows_change_nothing(model):
    rows, background = X.copy(), X[:20].copy()
    explainer = TreeExplainer(model, background=background)
    explanation = explainer.explain(rows)
    rows.iloc[:, 0] = background.iloc[:, 0] = 0.0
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
    for column in ("REASON_CODE", "flags", *["sentence"][: len(options)]):
        assert reasons[column].tolist() == expected.reason_codes()[column].tolist()


def test_the_report(model, visit, tmp_path):
    explainer = TreeExplainer(model, background=X, units="probability")
    path = tmp_path / "model.html"
    explainer.report(path, X)
    assert "hush" not in path.read_text("utf-8")
    page = visit(path)
    rate = model.predict_proba(X)[:, 1].mean()
    finding = part(page, "finding").inner_text()
    assert f"In the background, by the model, the chance of yes is {rate:.0%}" in finding.replace(
        f"{rate:.1%}", f"{rate:.0%}"
    )
    assert "unused moves it not at all" in finding
    assert MARKUP in part(page, "heatmap").inner_text()
    importance = explainer.explain(X).global_importance().set_index("feature")["importance"]
    bars = {name: number(figure) for name, figure in chart(part(page, "ranking")).items()}
    assert bars == pytest.approx((100 * importance[["income", "plan"]]).to_dict(), abs=0.5)
    assert not page.locator("#rows").count()

    explainer.report(path, X, ids=[1000])
    page = visit(path)
    assert "holds real rows" in page.inner_text("body")
    assert "1000" in page.locator("table#rows").inner_text()
