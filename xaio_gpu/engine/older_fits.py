"""Explains the rows that a default fit in a file of format 1 or 2 has not seen. docs/file-format.md has the rule.

Worths are in the integer units of `backends/game.py`, and Shapley values in those of the scaled target.
"""

import math
from typing import NamedTuple

import numpy as np

from ..backends.game import Game, worth_bits
from ..common.errors import Option, OptionError
from ..common.progress import Advance

LOG_ODDS_UNIT = 256.0
FAR_OFF = 0.5  # of the range, from which the plain sum's values are not trusted at all
FAINT = 1e-6  # of a feature's push, that counts even if it goes the other way

PriorTables = dict[tuple[int, ...], np.ndarray]
"""For some sets of the game's features, a table as [target, *levels]."""


class Prior(NamedTuple):
    """A coalition is worth the sum of the row's cells in the tables within it, plus what its cohort adds to that."""

    strength: float  # the count that is added to a cohort's
    least: float  # the count below which a cohort adds nothing
    tables: PriorTables
    ceiling: float = 1.0  # the greatest value of the scaled target
    curve: PriorTables | None = None  # in log-odds over LOG_ODDS_UNIT; a whole row's worth follows their curve
    margin: float = 0.0  # that is cut off at each end of the curve


class PriorResults(NamedTuple):
    """Some rows' results."""

    values: np.ndarray  # [target, row, feature]
    own: np.ndarray  # int64 [target, row]: what all features together are worth


def _cells(tables: PriorTables, row: np.ndarray) -> PriorTables:
    """Return the row's cell in each table in which it has no value that was never seen."""
    return {term: table[:, *row[list(term)]] for term, table in tables.items() if (row[list(term)] >= 0).all()}


def _split_evenly(cells: PriorTables, targets: int, width: int) -> np.ndarray:
    values = np.zeros((targets, width))
    for term, cell in cells.items():
        values[:, list(term)] += cell[:, None] / max(len(term), 1)
    return values * 2.0 ** -worth_bits(width)


def _what_cohorts_add(game: Game, prior: Prior, row: np.ndarray, cells: PriorTables) -> np.ndarray:
    """Return [target, coalition]."""
    masks = np.arange(2**game.width)
    bits = 1 << np.arange(game.width)
    agreement = bits @ ((game.codes == row[:, None]) | (row[:, None] < 0))
    sums = np.array([np.bincount(agreement, part, masks.size) for part in (game.count, *game.total)])
    summed = np.zeros((len(game.total), masks.size))
    for term, cell in cells.items():
        summed[:, bits[list(term)].sum()] = cell
    for bit in bits:
        over_supersets, over_subsets = (part.reshape(len(part), -1, 2, bit) for part in (sums, summed))
        over_supersets[:, :, 0] += over_supersets[:, :, 1]
        over_subsets[:, :, 1] += over_subsets[:, :, 0]
    count, totals = sums[0], sums[1:] * game.scale
    added = np.rint((totals - count * summed) * (count >= prior.least) / (np.maximum(count, 1) + prior.strength))
    return np.where(masks & (bits @ (row >= 0)), added, (game.base - cells[()])[:, None])


def _coefficients(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return [coalition]: its weight in the Shapley value of a member, and in that of any other feature."""
    sizes = sum(np.arange(2**width) >> j & 1 for j in range(width))
    weights = np.array([*(1 / (width * math.comb(width - 1, size)) for size in range(width)), 0])
    return weights[sizes - 1], weights[sizes]


def _shared_out(change: np.ndarray, claims: np.ndarray) -> np.ndarray:
    claimed = claims.sum(axis=1, keepdims=True)
    return claims * change / np.where(claimed > 0, claimed, 1)


def _finished(game: Game, prior: Prior, row: np.ndarray, values: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Bring own[target, 1] within the range or onto the curve, change the values to match, and return it."""
    unit = 2.0 ** -worth_bits(game.width)
    within = own.clip(0, round(prior.ceiling / unit))
    values += _shared_out((within - own) * unit, np.maximum(values * np.sign(own - within), 0))
    if prior.curve is None or row.min() < 0:
        return within
    cells = _cells(prior.curve, row)
    pushes = _split_evenly(cells, *values.shape)
    odds_against = (
        1 - (np.sum([*cells.values()], axis=0)[:, None] * LOG_ODDS_UNIT * unit).clip(-40, 40) / 4096
    ) ** 4096
    share = ((1 / (1 + odds_against) - prior.margin) / (1 - 2 * prior.margin)).clip(0, 1)
    is_moved = pushes.any(axis=1, keepdims=True)
    moved = np.where(is_moved, np.rint(share * prior.ceiling / unit), within)
    distrust = np.minimum(((moved - own) * unit / (FAR_OFF * prior.ceiling)) ** 2, 1) * is_moved
    values *= 1 - distrust
    for change in ((1 - distrust) * (moved - within), distrust * (moved - game.base[:, None])):
        values += _shared_out(change * unit, np.maximum(pushes * np.sign(change), FAINT * np.abs(pushes)))
    return moved


def solve_unseen(
    game: Game, prior: Prior | None, rows: np.ndarray, max_work: float, advance: Advance, *, adds_up: bool
) -> PriorResults:
    """Return the results of codes[row, feature], with −1 for a value never seen. A truth table has no prior."""
    prior = prior or Prior(0.0, 1.0, {(): game.base})
    rows, positions = np.unique(rows, axis=0, return_inverse=True)
    targets, width = len(game.base), game.width
    steps = len(rows) * targets * (game.count.size + width * 2**width)
    if steps > max_work:
        raise OptionError(
            f"{len(rows):,} of these rows are combinations that the history lacks, and explaining them takes "
            f"{steps:.2g} steps, past ",
            Option("max_work"),
            f"={max_work:.2g}. Explain fewer rows at a time, or raise ",
            Option("max_work"),
            ".",
        )
    of_a_member, of_another = _coefficients(width)
    solved = PriorResults(np.empty((targets, len(rows), width)), np.empty((targets, len(rows)), np.int64))
    for position, row in enumerate(rows):
        cells = _cells(prior.tables, row)
        added = _what_cohorts_add(game, prior, row, cells)
        weighted = added * (of_a_member + of_another)
        values = np.array([weighted.reshape(targets, -1, 2, 2**j)[:, :, 1].sum(axis=(1, 2)) for j in range(width)]).T
        values = (values - (added * of_another).sum(axis=1, keepdims=True)) * (row >= 0) * 2.0 ** -worth_bits(width)
        values += _split_evenly(cells, targets, width)
        own = _finished(game, prior, row, values, added[:, -1:] + np.sum([*cells.values()], axis=0)[:, None])
        if adds_up:
            shares = np.maximum(own, 1) / np.maximum(own, 1).sum()
            values -= shares * values.sum(axis=0)
            own = np.rint(shares * game.base.sum())
        solved.values[:, position] = values + 0.0
        solved.own[:, position] = own[:, 0]
        advance(1 / len(rows))
    return PriorResults(solved.values[:, positions.ravel()], solved.own[:, positions.ravel()])
