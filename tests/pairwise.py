"""Parametrises a test over several factors, with far fewer cases than all their combinations."""

import itertools

import pytest


def covering(*sizes):
    """Return combinations of levels in which any two levels of two factors meet at least once."""
    candidates = {
        levels: set(itertools.combinations(enumerate(levels), 2)) for levels in itertools.product(*map(range, sizes))
    }
    unmet = set().union(*candidates.values())
    chosen = []
    while unmet:
        chosen.append(max(candidates, key=lambda levels: len(candidates[levels] & unmet)))
        unmet -= candidates[chosen[-1]]
    return chosen


def pairwise(indirect=(), **factors):
    """Like `pytest.mark.parametrize` for each factor. `indirect` names those that go to a fixture."""
    values = [list(levels) for levels in factors.values()]
    cases = [tuple(map(list.__getitem__, values, levels)) for levels in covering(*map(len, values))]
    return pytest.mark.parametrize(list(factors), cases, indirect=list(indirect), ids=str)
