"""How figures are spelt and rounded, and how a feature's values are merged for show."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.common.formatting import NumberFormat

from .browser import number


@pytest.mark.parametrize(
    "figures", [NumberFormat(True, 1), NumberFormat(True, 3), NumberFormat(False, 0), NumberFormat(False, 2)]
)
def test_steps_add_up_as_shown(figures, rng):
    for _ in range(300):
        start, *steps = rng.normal(size=rng.integers(2, 14)) * 10.0 ** rng.integers(-4, 4)
        end = start + sum(steps)
        shown = np.array([number(figures.number(step, "+")) for step in figures.round_to_add_up(start, steps, end)])
        assert number(figures.mean(start)) + shown.sum() == pytest.approx(number(figures.mean(end)), abs=1e-7)
        assert np.abs(shown - figures.scale * np.array(steps)).max() <= 1.5 * 10.0**-figures.decimals


def test_spelling():
    assert [NumberFormat(True, 1).change(value) for value in (-0.0004, -0.123)] == ["0.0 points", "-12.3 points"]
    assert NumberFormat.for_sizes(False, 18823.4).mean(-18823.4) == "-18,823"
    assert NumberFormat.for_sizes(False, 2.048e-5).number(-2.048e-5) == "-0.0000205"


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
        form = Explainer().fit(df, target_cols="y").target
        assert form.names[form.class_position(None)] == labels[0]
