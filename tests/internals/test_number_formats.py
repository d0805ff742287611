"""How figures are spelt and rounded."""

import json

import numpy as np
import pytest

from xaio_gpu.common.formatting import NumberFormat
from xaio_gpu.reasons.citing import strongest_reasons
from xaio_gpu.reasons.reason_lists import reasons_as_json

from ..browser import number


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


@pytest.mark.old_versions
def test_reason_lists_hold_every_float_exactly():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-30, 30, (300, 1))
    values[:20] = np.rint(values[:20]).clip(-1e12, 1e12)
    cited = strongest_reasons(values, np.abs(values), -1.0, np.ones(3, bool), 2)
    lists = reasons_as_json(cited, np.abs(values).sum(axis=1), ['a"', 2, "é"], None)
    for row, found in zip(values, lists.to_pylist(), strict=True):
        order = sorted(range(3), key=lambda j: -abs(row[j]))[:2]
        reasons = json.loads(found)
        assert [(one["attr"], one["val"]) for one in reasons] == [(['a"', "2", "é"][j], row[j]) for j in order]
        assert {type(one[key]) for one in reasons for key in ("val", "pct")} == {float}
