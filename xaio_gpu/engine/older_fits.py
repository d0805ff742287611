"""The Shapley values of rows that a default fit from a file of format 1 or 2 has not seen.

Such a fit holds patterns and a `Prior`, in place of a surrogate. This code must go on giving the results of the
versions that saved those files.

Worths are in the integer units of `backends/game.py`, and Shapley values in those of the scaled target.
"""

import math
from typing import NamedTuple

import numpy as np

from ..backends.game import Game, worth_bits
from ..common.errors import Option, OptionError
from ..common.progress import ProgressCallback
from ..common.stats import nonzero_divisor

LOG_ODDS_UNIT = 256.0  # The tables of a curve hold the log-odds divided by this.
# If the curve moves a worth by this share of the range, the row's values come from the curve's tables alone.
FULL_DISTRUST_DISTANCE = 0.5
OPPOSING_SHARE = 1e-6  # the share of a feature's log-odds that counts if it opposes the change being shared out

PriorTables = dict[tuple[int, ...], np.ndarray]
"""A table as [target, *levels] for each of some sets of the game's features."""


class Prior(NamedTuple):
    """An additive model of the target, toward which the mean of each cohort is shrunk.

    A coalition is worth the sum of the row's cells in the tables within it, plus the shrunk mean residual of its
    cohort.
    """

    strength: float  # the pseudo-count that is added to a cohort's count
    min_count: float  # the count below which a cohort adds nothing
    tables: PriorTables
    ceiling: float = 1.0  # the greatest value of the scaled target
    curve: PriorTables | None = None  # tables of log-odds, whose logistic curve gives the worth of all features
    margin: float = 0.0  # the probability that is cut off at each end of the curve


class PriorResults(NamedTuple):
    """The Shapley values and the worths of some unseen rows."""

    values: np.ndarray  # [target, row, feature]
    worths: np.ndarray  # int64 [target, row]: the worth of all features together


def _cells_of_row(tables: PriorTables, row: np.ndarray) -> PriorTables:
    """Return the row's cell in each table, except those tables for which it has a value that was never seen."""
    return {term: table[:, *row[list(term)]] for term, table in tables.items() if (row[list(term)] >= 0).all()}


def _split_evenly(cells: PriorTables, targets: int, width: int) -> np.ndarray:
    """Return Shapley values as [target, feature], with each cell shared equally among its table's features."""
    values = np.zeros((targets, width))
    for term, cell in cells.items():
        values[:, list(term)] += cell[:, None] / max(len(term), 1)
    return values * 2.0 ** -worth_bits(width)


def _cohort_corrections(game: Game, prior: Prior, row: np.ndarray, cells: PriorTables) -> np.ndarray:
    """Return what each cohort's shrunk mean adds to the sum of the row's cells, as [target, coalition]."""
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
    added = np.rint((totals - count * summed) * (count >= prior.min_count) / (np.maximum(count, 1) + prior.strength))
    return np.where(masks & (bits @ (row >= 0)), added, (game.base - cells[()])[:, None])


def _shapley_weights(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each coalition's weight in the Shapley value of a member, and in that of any other feature."""
    sizes = sum(np.arange(2**width) >> j & 1 for j in range(width))
    weights = np.array([*(1 / (width * math.comb(width - 1, size)) for size in range(width)), 0])
    return weights[sizes - 1], weights[sizes]


def _share_out(change: np.ndarray, claims: np.ndarray) -> np.ndarray:
    """Return change[target, 1] divided among the features, in proportion to claims[target, feature]."""
    return claims * change / nonzero_divisor(claims.sum(axis=1, keepdims=True))


def _constrain(game: Game, prior: Prior, row: np.ndarray, values: np.ndarray, worths: np.ndarray) -> np.ndarray:
    """Return worths[target, 1] brought within the range or onto the curve, and change `values` in place to match."""
    unit = 2.0 ** -worth_bits(game.width)
    within = worths.clip(0, round(prior.ceiling / unit))
    values += _share_out((within - worths) * unit, np.maximum(values * np.sign(worths - within), 0))
    if prior.curve is None or row.min() < 0:
        return within
    cells = _cells_of_row(prior.curve, row)
    curve_values = _split_evenly(cells, *values.shape)
    log_odds = (np.sum([*cells.values()], axis=0)[:, None] * LOG_ODDS_UNIT * unit).clip(-40, 40)
    odds_against = (1 - log_odds / 4096) ** 4096  # approximates exp(−log_odds)
    share = ((1 / (1 + odds_against) - prior.margin) / (1 - 2 * prior.margin)).clip(0, 1)
    is_moved = curve_values.any(axis=1, keepdims=True)
    moved = np.where(is_moved, np.rint(share * prior.ceiling / unit), within)
    distrust = np.minimum(((moved - worths) * unit / (FULL_DISTRUST_DISTANCE * prior.ceiling)) ** 2, 1) * is_moved
    values *= 1 - distrust
    for change in ((1 - distrust) * (moved - within), distrust * (moved - game.base[:, None])):
        claims = np.maximum(curve_values * np.sign(change), OPPOSING_SHARE * np.abs(curve_values))
        values += _share_out(change * unit, claims)
    return moved


def solve_unseen(
    game: Game,
    prior: Prior | None,
    rows: np.ndarray,
    max_work: float,
    on_progress: ProgressCallback,
    *,
    sums_to_one: bool,
) -> PriorResults:
    """Return the results of the codes rows[row, feature], in which −1 stands for a value that was never seen.

    The fit of a truth table has no prior. With `sums_to_one`, the worths of the classes are made to add up to 1.
    """
    prior = prior or Prior(0.0, 1.0, {(): game.base})
    rows, positions = np.unique(rows, axis=0, return_inverse=True)
    targets, width = len(game.base), game.width
    steps = len(rows) * targets * (game.count.size + width * 2**width)
    if steps > max_work:
        raise OptionError(
            f"{len(rows):,} of these rows are combinations that the fit never saw. Explaining them takes "
            f"{steps:.2g} steps, which exceeds ",
            Option("max_work"),
            f"={max_work:.2g}. Explain fewer rows at a time, or raise ",
            Option("max_work"),
            ".",
        )
    member_weights, other_weights = _shapley_weights(width)
    solved = PriorResults(np.empty((targets, len(rows), width)), np.empty((targets, len(rows)), np.int64))
    for position, row in enumerate(rows):
        cells = _cells_of_row(prior.tables, row)
        corrections = _cohort_corrections(game, prior, row, cells)
        weighted = corrections * (member_weights + other_weights)
        values = np.array([weighted.reshape(targets, -1, 2, 2**j)[:, :, 1].sum(axis=(1, 2)) for j in range(width)]).T
        values = values - (corrections * other_weights).sum(axis=1, keepdims=True)
        values = values * (row >= 0) * 2.0 ** -worth_bits(width)
        values += _split_evenly(cells, targets, width)
        worths = _constrain(game, prior, row, values, corrections[:, -1:] + np.sum([*cells.values()], axis=0)[:, None])
        if sums_to_one:
            shares = np.maximum(worths, 1) / np.maximum(worths, 1).sum()
            values -= shares * values.sum(axis=0)
            worths = np.rint(shares * game.base.sum())
        solved.values[:, position] = values + 0.0
        solved.worths[:, position] = worths[:, 0]
        on_progress(1 / len(rows))
    return PriorResults(solved.values[:, positions.ravel()], solved.worths[:, positions.ravel()])
