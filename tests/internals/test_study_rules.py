"""How a study words the methods' disagreements, and how many rows it gives to SHAP."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from xaio_gpu.models import importance_table, ranks


@pytest.mark.parametrize(
    ("method", "figures", "said"),
    [
        ("shap", [6, 5, 4, 3, 2, 1], "The methods agree"),
        ("impurity", [6, 5, 4, 3, 2, 9], "f: 6th by Permutation, 1st by Impurity, 6th by SHAP and 6th by Data only"),
        ("data_only", [6, 5, 4, 3, 2, 9], "b can stand in"),
        ("shap", [0.5, 5, 4, 3, 2, 1], "cannot do without it"),
        ("data_only", [np.nan, 5, 4, 3, 2, 1], "left it out (no room)"),
    ],
)
def test_disagreements(method, figures, said):
    table = pd.DataFrame(dict.fromkeys(ranks.METHOD_NAMES, range(6, 0, -1))).assign(
        feature=list("abcdef"), permutation_std=0
    )
    table[method] = figures
    (sentence,) = ranks.disagreements(
        ranks.as_ranks(table, []), np.where(table[method].isna(), "no room", ""), {"f": "b"}
    )
    assert said in sentence


def test_shap_gets_a_sample_of_many_held_out_rows(monkeypatch):
    monkeypatch.setattr(importance_table, "MAX_SHAP_ROWS", 50)
    X = pd.DataFrame({"x": range(60)})
    table = importance_table.ImportanceTable(DecisionTreeRegressor().fit(X, X["x"]), X, ["x"])
    table.add_shap(seed=0)
    assert "on 50 of the 60 held-out rows" in table.notes[0]
