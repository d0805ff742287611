"""How much each of many columns would add to a prediction. Columns of a like size are scored together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..stats import normal_score
from . import significance
from .sample import Column, Observed, Residuals
from .significance import Cells, Difference, difference

GROUPS = 4  # of a column's levels, within each group of a context
CHUNK = 2**20  # cells, in one step


class Gains(NamedTuple):
    """By column."""

    squares: np.ndarray  # the expected fall in squared error; 0 unless it is clearly more than chance
    score: np.ndarray  # by how much the clearest test passes its bar, or misses it


def judged(found: Difference, tries: np.ndarray | float, targets: int) -> Gains:
    """Of tests that are each the best of so many."""
    margin = normal_score(found.chi_square, found.freedom, targets) - significance.best_by_chance(tries)
    squares = found.squares * (1 - found.freedom / np.maximum(found.chi_square, 1e-300))
    return Gains(np.where(margin > 0, squares, 0), np.where(found.freedom > 0, margin, -np.inf))


def _two_ways(inside: Cells, whole: Cells) -> Difference:
    """Between each of some sets of cells and the rest."""
    sides = (np.stack([part, all_of_it - part], axis=-1) for part, all_of_it in zip(inside, whole, strict=True))
    mass, exposure, sums, noise = sides
    return difference(Cells(np.where(mass > 1e-9, mass, 0), exposure, sums, noise))


def _by_level(cells: Cells, is_ordered: np.ndarray, rivals: int) -> list[Gains]:
    """From cells [column, level]: all levels apart, the best one alone, and the best cut."""
    targets = len(cells.sums)
    levels = np.maximum(np.count_nonzero(cells.mass, axis=1), 1)[:, None]
    whole = Cells(*(part.sum(axis=-1, keepdims=True) for part in cells))
    alone = judged(_two_ways(cells, whole), rivals * levels, targets)
    cut = judged(_two_ways(Cells(*(part.cumsum(axis=-1) for part in cells)), whole), rivals * np.sqrt(levels), targets)
    return [
        judged(difference(cells), rivals, targets),
        Gains(alone.squares.max(axis=1), alone.score.max(axis=1)),
        Gains(cut.squares.max(axis=1) * is_ordered, np.where(is_ordered, cut.score.max(axis=1), -np.inf)),
    ]


def _cells(codes: Iterable[np.ndarray], levels: int, observed: Observed, residuals: Residuals) -> Cells:
    """[column, level], from each column's codes."""
    parts = np.vstack([observed.sizes[:2], residuals.both])
    sums = np.stack([observed.add_up(Column(column, levels), parts) for column in codes], axis=1)
    return Cells(sums[0], sums[1], *np.split(sums[2:], 2))


def _in_groups(cells: Cells, is_ordered: np.ndarray) -> Cells:
    """From cells [column, context, level], with the amounts of each column in a few groups. Labels stay apart."""
    mass = cells.mass.sum(axis=1)
    columns, levels = mass.shape
    quarter = np.minimum((mass.cumsum(axis=1) - mass / 2) / mass.sum(axis=1, keepdims=True) * GROUPS, GROUPS - 1)
    is_grouped = is_ordered & (np.count_nonzero(mass, axis=1) > GROUPS)
    group = np.where(is_grouped[:, None], quarter.astype(int), np.arange(levels))
    keys = np.arange(cells.mass.size // levels).reshape(columns, -1, 1) * levels + group[:, None]

    def regroup(part: np.ndarray) -> np.ndarray:
        rows = part.reshape(-1, keys.size)
        return np.array([np.bincount(keys.ravel(), row, keys.size) for row in rows]).reshape(part.shape)

    return Cells(*map(regroup, cells))


def gains_of(
    columns: Sequence[Column], context: Column, observed: Observed, residuals: Residuals, rivals: int
) -> Gains:
    """Of each column, by itself or within the context, whichever is more."""
    by_size = defaultdict(list)
    for place, column in enumerate(columns):
        by_size[max(8, 2 ** (column.levels - 1).bit_length())].append(place)
    found = Gains(np.zeros(len(columns)), np.zeros(len(columns)))
    for levels, alike in by_size.items():
        first_cells = context.codes * levels
        step = max(1, CHUNK // (levels * context.levels * len(residuals.sums)))
        for first in range(0, len(alike), step):
            places = alike[first : first + step]
            is_ordered = np.array([columns[place].ordered > 0 for place in places])
            codes = (columns[place].codes + first_cells for place in places)
            cells = _cells(codes, context.levels * levels, observed, residuals).reshaped(-1, context.levels, levels)
            overall = Cells(*(part.sum(axis=-2) for part in cells)).guarded(residuals.variance, residuals.is_even)
            within = difference(_in_groups(cells, is_ordered).guarded(residuals.variance, residuals.is_even)).summed(1)
            tests = [*_by_level(overall, is_ordered, rivals), judged(within, rivals, len(residuals.sums))]
            found.squares[places] = np.max([test.squares for test in tests], axis=0)
            found.score[places] = np.max([test.score for test in tests], axis=0)
    return found
