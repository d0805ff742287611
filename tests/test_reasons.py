"""Reason codes, sentences, and the aggregations of an Explanation."""

import json

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from .helpers import fit, random_table

pytestmark = pytest.mark.old_versions


@pytest.mark.parametrize("with_target", [True, False])
def test_reason_codes(with_target):
    df, features, targets = random_table(0, classes=3)
    df, features = df.rename(columns={"f0": 'say "é"'}), ['say "é"', *features[1:]]
    explanation = fit(df, features, targets).explain(df if with_target else df[features])
    table, worths = explanation.reason_codes(top_k=3), explanation.base_values + explanation.values.sum(axis=1)
    assert table.columns.tolist() == ["id", "target", "worth", "REASON_CODE", "sentence", "support", "flags", "fit_id"]
    assert table["id"].tolist() == df.index.tolist()
    for r, row in table.iterrows():
        target = targets.index(row["target"])
        assert df.at[r, row["target"]] == 1 if with_target else worths[r, target] >= worths[r].max() - 1e-12
        assert row["worth"] == pytest.approx(worths[r, target])
        values = dict(zip(explanation.feature_names, explanation.values[r, :, target], strict=True))
        assert json.loads(row["REASON_CODE"]) == [
            {
                "attr": name,
                "val": values[name],
                "pct": pytest.approx(100 * abs(values[name]) / sum(map(abs, values.values())), abs=1e-6),
            }
            for name in sorted(values, key=lambda name: -abs(values[name]))[:3]
        ]


@pytest.fixture
def contracts():
    """Churn is 10%, plus 40 points if monthly and 20 if new; the four groups are equally large."""
    groups = [("Monthly", 2, 7), ("Monthly", 30, 5), ("Yearly", 2, 3), ("Yearly", 30, 1)]
    rows = [
        (contract, tenure, "Yes" if i < churned else "No") for contract, tenure, churned in groups for i in range(10)
    ]
    return pd.DataFrame(rows, columns=["Contract", "tenure", "Churn"])


def test_sentences(contracts):
    explainer = Explainer("LIDE").fit(contracts, target_cols="Churn", bins={"tenure": [6]})
    sentences = explainer.explain().reason_codes()["sentence"]
    assert sentences[[0, 9, 10]].tolist() == [
        "Churn is more likely (70%, against 40% overall) mainly because Contract is Monthly (+20 points) and tenure is "
        "under 6 (+10).",
        "Not Churn is less likely (30%, against 60% overall) mainly because Contract is Monthly (-20 points) and "
        "tenure is under 6 (-10).",
        "Churn is more likely (50%, against 40% overall) mainly because Contract is Monthly (+20 points).",
    ]
    assert "tenure is 6 or more (+10)" in sentences[39]
    unknown = explainer.explain(pd.DataFrame({"Contract": ["Weekly"], "tenure": [np.nan]})).reason_codes()
    assert unknown["sentence"][0] == "Not Churn is as likely as overall (60%)."
    assert [reason["pct"] for reason in json.loads(unknown["REASON_CODE"][0])] == [0, 0]

    wording = {("Contract", "Monthly"): "they can leave any month", "tenure_<6": "they are new"}
    own = explainer.explain().reason_codes(wording=wording)["sentence"][0]
    assert own.endswith("because they can leave any month (+20 points) and they are new (+10).")
    with pytest.raises(ValueError, match="Did you mean 'Contract_Monthly'"):
        explainer.explain().reason_codes(wording={("Contract", "Montly"): "x"})


def test_sentences_for_amounts_and_rare_classes(contracts):
    df = contracts.assign(bill=np.where(contracts["Contract"] == "Monthly", 3000.5, 1000.5))
    sentence = Explainer("LIDE").fit(df, ["Contract"], "bill").explain().reason_codes()["sentence"][39]
    assert sentence == "bill is lower (1,000, against 2,000 overall) mainly because Contract is Yearly (-1,000)."
    df = pd.DataFrame({"card": ["old", "new"] * 500, "state": ["fraud"] * 1 + ["fine"] * 999})
    sentence = Explainer("LIDE").fit(df, target_cols="state").explain().reason_codes()["sentence"][0]
    assert sentence.startswith("state = fraud is more likely (0.20%, against 0.10% overall)")


def test_global_importance():
    df, features, targets = random_table(0, 200, classes=3)
    explanation = fit(df.assign(twin=df["f1"]), [*features, "twin"], targets).explain()
    sizes = pd.DataFrame(np.abs(explanation.values).mean(axis=2), columns=explanation.feature_names)
    first, last = (part.rank(axis=1, ascending=False, method="first") <= 2 for part in (sizes, sizes.iloc[:, ::-1]))
    for method, expected in {
        "mean_abs": sizes.mean(),
        "top_k": (first.mean() + last.mean()) / 2,  # The twins share a place.
        "mean_rank": sizes.rank(axis=1, ascending=False).mean(),
    }.items():
        table = explanation.global_importance(method, top_k=2).set_index("feature")
        assert table["importance"].to_dict() == pytest.approx(expected.to_dict())
        assert table["rank"].tolist() == sorted(table["importance"].rank(method="min", ascending=method == "mean_rank"))
        assert table["importance"].iloc[0] == (min if method == "mean_rank" else max)(table["importance"])
    with pytest.raises(ValueError, match="method is 'median'"):
        explanation.global_importance("median")
