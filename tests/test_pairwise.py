"""The helper that thins out combinations loses no pair."""

import itertools
import math

import pytest

from .pairwise import covering


@pytest.mark.parametrize("sizes", [(2, 3, 7), (2, 3, 4, 4)])
def test_every_pair_of_levels_meets(sizes):
    chosen = covering(*sizes)
    for one, other in itertools.combinations(range(len(sizes)), 2):
        assert len({(levels[one], levels[other]) for levels in chosen}) == sizes[one] * sizes[other]
    assert len(chosen) <= math.prod(sizes) / 2
