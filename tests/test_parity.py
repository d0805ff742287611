"""Against the recorded output of xaiographs 2.0.0. Each difference is deliberate, and listed in docs/xaiographs.md."""

import json

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

pytestmark = pytest.mark.old_versions


def compare(ours, theirs, keys, tolerance=1e-6):
    assert list(ours.columns) == list(theirs.columns)
    ours, theirs = (table.sort_values(keys, ignore_index=True) for table in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=tolerance, rtol=0)


@pytest.mark.parametrize("case", ["titanic", "compas", "probabilities"])
def test_every_table(case, backend, shared):
    folder = shared / "parity" / case
    settings, df = json.loads((folder / "case.json").read_text()), pd.read_csv(folder / "input.csv")
    explainer = Explainer("LIDE", backend=backend).fit(df, settings["feature_cols"], settings["target_cols"])

    def theirs(name):
        return pd.read_csv(folder / f"{name}.csv")

    for name, keys in {
        "global_explainability": ["feature"],
        "global_target_explainability": ["target", "feature"],
        "global_target_feature_value_explainability": ["target", "feature_value"],
        "global_frequency_feature_value": ["feature_value"],
        "local_feature_value_explainability": ["id", "feature_value"],
    }.items():
        compare(getattr(explainer, name), theirs(name), keys)
        if name.startswith("global"):
            assert getattr(explainer, name)[keys].equals(theirs(name)[keys]), f"{name} is in another order"

    selected = explainer.top_features["feature"].tolist()
    order = [selected.index(name) for name in settings["importance_values_feature_order"]]
    expected = np.load(folder / "importance_values.npy")
    np.testing.assert_allclose(explainer.importance_values[:, order], expected, atol=1e-8, rtol=0)

    # With two classes they list only the first. With more, they rank by summed ranks, and we by summed distances.
    distances, ours = theirs("top_features_by_target"), explainer.top_features_by_target
    compare(ours[ours["target"].isin(distances["target"])], distances, ["target", "feature"])
    assert ours["target"].unique().tolist() == settings["target_cols"]
    assert selected == distances.groupby("feature")["distance"].sum().sort_values(ascending=False).index.tolist()

    # Theirs is |1 − residual|, which passes 1 where the residual is negative.
    reliability = theirs("local_reliability")
    reliability["reliability"] = 1 - (1 - reliability["reliability"]).abs()
    # Exactly halfway, their rounding goes either way (0.125 gives both 0.12 and 0.13 in COMPAS); ours goes to even.
    residual = explainer.explain().residual[np.arange(len(df)), df[settings["target_cols"]].to_numpy().argmax(axis=1)]
    halfway = np.abs(residual * 100 % 1 - 0.5) < 1e-9
    compare(explainer.local_reliability[~halfway], reliability[~halfway], ["id"])
    compare(explainer.local_reliability[halfway], reliability[halfway], ["id"], tolerance=0.010001)

    if case == "titanic":
        compare(explainer.top_features, theirs("top_features"), ["feature"])
        assert ours.iloc[0].tolist() == ["SURVIVED", "gender", pytest.approx(0.262507, abs=5e-7)]
        assert explainer.global_explainability.iloc[0].tolist() == ["gender", pytest.approx(0.124936, abs=5e-7), 1]
