"""Coarser views of a column. An interaction that the rows cannot support level by level may show in a few groups."""

import math
from typing import NamedTuple

import numpy as np

from .sample import Column, Observed, or_one


class View(NamedTuple):
    """A column with its levels put into groups."""

    group_of: np.ndarray  # [level]
    column: Column  # of the groups
    ln_choices: float  # ln of the number of views that a search could have ended with instead


def _view(column: Column, group_of: np.ndarray) -> View:
    _, group_of = np.unique(group_of, return_inverse=True)
    groups = int(group_of.max()) + 1
    if column.ordered:
        edges = np.unique(group_of[: column.ordered]).size - 1
        ln_choices = edges * max(column.ln_choices, math.log(column.ordered) * (groups < column.levels))
    else:
        ln_choices = column.levels * math.log(groups) * (groups < column.levels)
    return View(group_of, Column(group_of.take(column.codes), groups), ln_choices + column.ln_search)


def whole(column: Column) -> View:
    """Each level by itself."""
    return View(np.arange(column.levels), column, max(column.ordered - 1, 0) * column.ln_choices + column.ln_search)


def _positions(mass: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Of levels in their order, from 0 to 1: half by the rows passed, and half by how far the mean has travelled."""
    by_mass = (np.cumsum(mass) - mass / 2) / (mass.sum() or 1)
    steps = np.abs(np.diff(means, prepend=means[:1]))
    travelled = np.cumsum(steps)
    return (by_mass + travelled / travelled[-1]) / 2 if travelled[-1] > 0 else by_mass


def coarse(column: Column, groups: int, mass: np.ndarray, effect: np.ndarray) -> View:
    """About so many groups: neighbouring amounts, or labels of a like effect. `mass` and `effect` are by level."""
    if np.count_nonzero(mass) <= groups + 1:
        return whole(column)
    order = np.arange(column.ordered) if column.ordered else np.argsort(effect, kind="stable")
    group_of = groups + np.arange(column.levels)  # Missing, and each word among amounts, stays by itself.
    group_of[order] = np.minimum(_positions(mass[order], effect[order]) * groups, groups - 1)
    group_of[mass == 0] = np.minimum(group_of[mass == 0], groups - 1)
    return _view(column, group_of)


def leading(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Of values[target, place], the row that varies most."""
    if len(values) == 1:
        return values[0]
    centred = values - (values * mass).sum(axis=1, keepdims=True) / mass.sum()
    return values[np.argmax((centred**2 * mass).sum(axis=1).round(9))]


def by_own_effect(column: Column, groups: int, observed: Observed, *, plain: bool = False) -> View:
    """`coarse`, by the levels' mean targets. If it is `plain`, amounts are grouped by their rows alone."""
    mass = observed.mass_by_level(column)
    sums = observed.add_up(column, (observed.mean - observed.overall) * observed.mass)
    effect = leading(sums / or_one(mass + 10), mass)
    return coarse(column, groups, mass, effect * 0 if plain and column.ordered else effect)


def of_prediction(fitted: np.ndarray, observed: Observed) -> Column:
    """Low, middling and high predictions. A feature often matters more in one of these, as each part of a rule does."""
    values = leading(fitted.clip(0, 1), observed.mass)
    ordered = np.sort(values)
    low, high = ordered[[ordered.size // 50, -1 - ordered.size // 50]]
    thresholds = low + (high - low) * np.array([0.2, 0.5, 0.8]) if high > low + 1e-9 else np.zeros(0)
    return Column(sum((values > threshold for threshold in thresholds), np.zeros(values.size, np.intp)), 4)
