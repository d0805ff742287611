"""The match route for rows that are not in the history, in array operations that NumPy and CuPy share."""

import numpy as np

from .arrays import Array, Codes
from .base import Backend
from .game import Game, Prior, weights, worth


def _halves(lattice: Array, j: int) -> tuple[Array, Array]:
    """Views of the masks without feature j, and of those with it."""
    split = lattice.reshape(-1, 2, 2**j)
    return split[:, 0], split[:, 1]


def _tally_agreement(backend: Backend, game: Game, target: int, rows: np.ndarray) -> tuple[Array, Array]:
    """[row · 2^M + mask]: the count and the target sum of the patterns that agree with the row on just that mask."""
    xp = backend.xp
    coalitions = 2**game.width
    cell_count = len(rows) * coalitions
    first_cells = xp.arange(0, cell_count, coalitions, dtype=np.int32)
    cells = xp.zeros((len(rows), game.count.size), np.int32) + first_cells[:, None]
    for j, feature in enumerate(game.features):
        codes = backend.put(rows[:, j : j + 1])
        cells += ((feature.values == codes) | (codes < 0)).astype(np.int32) << j

    def tally(per_pattern: Array) -> Array:
        for_each_row = xp.zeros((len(rows), 1), np.int64) + per_pattern
        return backend.tally(Codes(cells.ravel(), cell_count), for_each_row.ravel())

    return tally(game.count), tally(game.total[target])


def _merge_into_cohorts(width: int, sums: Array) -> None:
    """Turn the sums by mask of agreement into the sums of each coalition's cohort, in place."""
    for j in range(width):
        without, with_it = _halves(sums, j)
        without += with_it.copy()


def _sum_terms(backend: Backend, prior: Prior, target: int, rows: np.ndarray) -> Array:
    """[row, coalition]: the sum of the row's cells in the tables of the terms within the coalition."""
    width = len(prior.levels)
    summed = backend.xp.zeros((len(rows), 2**width), np.int64)
    term_masks = backend.put(prior.terms[:, 0])
    summed[:, term_masks] = backend.put(prior.of_rows(rows, target))
    for j in range(width):
        without, with_it = _halves(summed, j)
        with_it += without.copy()
    return summed


def _worths(backend: Backend, game: Game, target: int, rows: np.ndarray) -> Array:
    """[row, coalition]: V."""
    xp = backend.xp
    coalitions = 2**game.width
    counts, totals = _tally_agreement(backend, game, target, rows)
    _merge_into_cohorts(game.width, counts)
    _merge_into_cohorts(game.width, totals)
    assert game.prior is not None
    summed = _sum_terms(backend, game.prior, target, rows)
    shape = (len(rows), coalitions)
    worths = worth(xp, totals.reshape(shape), counts.reshape(shape), game.scale, game.prior, summed)

    # A coalition of only values never seen is worth the base value.
    seen_masks = backend.put((rows >= 0) @ (1 << np.arange(game.width)))
    has_seen_value = (xp.arange(coalitions) & seen_masks[:, None]) != 0
    return xp.where(has_seen_value, worths, int(game.base[target]))


def _coalition_weights(backend: Backend, width: int) -> Array:
    """[coalition]: u(|S|)."""
    sizes = backend.xp.zeros(2**width, np.int8)
    for j in range(width):
        _, with_it = _halves(sizes, j)
        with_it += 1
    return backend.put(weights(width)[:, 0])[sizes]


def sum_unseen(backend: Backend, game: Game, target: int, rows: np.ndarray) -> Array:
    """[row, feature + 1]: B, then V(all)."""
    worths = _worths(backend, game, target, rows)
    out = backend.xp.empty((len(rows), game.width + 1), np.int64)
    out[:, -1] = worths[:, -1]
    worths *= _coalition_weights(backend, game.width)
    for j in reversed(range(game.width)):
        out[:, j] = worths[:, 2**j :].sum(axis=1)
        worths = worths[:, : 2**j] + worths[:, 2**j :]
    return out
