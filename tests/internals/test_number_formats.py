"""How figures are spelt and rounded."""

import numpy as np
import pytest

from xaio_gpu.common.formatting import NumberFormat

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
