"""How a feature's values are merged for show, and which class is shown."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer


def test_merged_values_keep_their_order_and_their_direction(rng):
    df = pd.DataFrame({"years": rng.integers(0, 18, 9000), "store": rng.integers(0, 18, 9000)})
    df = df.assign(y=df["years"] + df["store"] * 5 % 18 + rng.normal(size=9000), store="s" + df["store"].astype(str))
    explainer = Explainer().fit(df, target_cols="y", bins=False)
    explanation = explainer.explain()
    for name, levels in explainer.levels().items():
        j = explanation.feature_names.index(name)
        pushes = pd.Series(explanation.values[:, j, 0])
        level = levels.level_of_code[explanation.codes[:, j]]
        assert levels.means[0] == pytest.approx(pushes.groupby(level).mean().tolist())
        by_value = pushes.groupby([level, df[name]]).mean()
        assert len(levels.labels) == 10
        assert (np.sign(by_value).groupby(level=0).nunique() == 1).all()
    assert (np.diff(explainer.levels()["years"].means[0]) > 0).all()
    assert {"s0", "s7"} <= set(explainer.levels()["store"].labels)


def test_of_a_class_and_its_negation_the_class_is_shown():
    for labels in (["fire", "not fire"], ["Recid", "No_Recid"]):
        df = pd.DataFrame({"x": [0, 1] * 20, "y": labels * 20})
        assert set(Explainer().fit(pd.concat([df] * 5), target_cols="y").segments()["target"]) == {labels[0]}
