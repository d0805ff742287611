"""The range that is saved in place of a column's extremes, at every magnitude that a float has."""

import numpy as np
import pytest

from xaio_gpu.encoding.privacy import private_range


def sorted_values(seed, sizes):
    rng = np.random.default_rng(seed)
    draw = [rng.normal, rng.lognormal, rng.uniform][seed % 3]
    return np.sort(draw(size=rng.choice(sizes))) * 10.0 ** rng.integers(-200, 200)


def range_of(values):
    return private_range(values, np.ones(values.size), values[0], values[-1])


@pytest.mark.parametrize("seed", range(30))
def test_the_range_holds_every_value_and_keeps_its_sign(seed):
    values = sorted_values(seed, [3, 30, 3000])
    low, high = range_of(values)
    assert low < values[0] < values[-1] < high
    assert (low < 0) == (values[0] < 0)


@pytest.mark.parametrize("seed", range(30))
def test_the_range_does_not_follow_the_outermost_value(seed):
    values = sorted_values(seed, [30, 3000])
    low, high = range_of(values)
    assert range_of(np.append(values[:-1], (values[-1] + high) / 2)) == (low, high)
