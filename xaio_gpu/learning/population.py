"""Tells a truth table, which is a whole population, from a sample."""

import math
from collections.abc import Sequence

import numpy as np

from .effects import Model
from .sample import FEWEST_ROWS, Candidate, Column, Observed, joint, number_patterns

MOST_COLUMNS = 24
FEW_OUTCOMES = 10
FEW_LINES = 50  # too few to tell a formula from noise
FORMULA = 0.9  # of the variance, that a model of the columns explains in a table of a formula


def _follows_a_formula(columns: Sequence[Column], targets: np.ndarray) -> bool:
    ones = np.ones(targets.shape[1])
    observed = Observed.of((targets - targets.min()) / np.ptp(targets), ones, ones, np.zeros(targets.shape))
    fitted = Model(columns, observed, (1, 2, 3)).fitted
    return observed.squared_error(fitted) < (1 - FORMULA) * observed.squared_error(observed.overall)


def _determines(source: Column, other: Column) -> bool:
    by_level = np.zeros(source.levels, np.intp)
    by_level[source.codes] = other.codes
    return bool((by_level[source.codes] == other.codes).all())


def _free_places(columns: Sequence[Column]) -> list[int]:
    """Of the columns but those that number the lines, or that follow from one other."""
    lines = columns[0].codes.size
    places = [j for j, column in enumerate(columns) if column.levels < lines] or [0]
    for j in reversed(places):
        if any(
            k != j and columns[k].levels >= columns[j].levels and _determines(columns[k], columns[j]) for k in places
        ):
            places.remove(j)
    return places


def deciding(columns: Sequence[Column], targets: np.ndarray) -> list[bool]:
    """For each column of a population: whether changing it, or the one that it follows from, changes any target."""
    free = [columns[j] for j in _free_places(columns)]
    in_order = np.argsort(joint(free, targets.shape[1]).codes)
    table = targets[:, in_order].reshape(-1, *(column.levels for column in free))
    decisive = [column for axis, column in enumerate(free, 1) if np.ptp(table, axis=axis).any()]
    return [any(_determines(source, column) for source in decisive) for column in columns]


def is_population(candidates: Sequence[Candidate], targets: np.ndarray, rows: np.ndarray) -> bool:
    """Whether distinct lines hold every combination of their columns' values, each with one target that is no noise.

    A panel of one measurement for each store and month is complete too, and so is any sample of a single column.
    """
    columns = [candidate for candidate in candidates if isinstance(candidate, Column)]
    if len(columns) < len(candidates) or len(columns) > MOST_COLUMNS or number_patterns(columns)[0].size != rows.size:
        return False
    columns = [columns[j] for j in _free_places(columns)]
    if math.prod(column.levels for column in columns) != rows.size or number_patterns(columns)[0].size != rows.size:
        return False
    if rows.min() >= FEWEST_ROWS:
        return True
    has_few_outcomes = np.unique(targets, axis=1).shape[1] <= FEW_OUTCOMES
    return len(columns) > 1 and (has_few_outcomes or rows.size < FEW_LINES or _follows_a_formula(columns, targets))
