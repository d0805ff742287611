"""The match route for rows that are not in the history, in array operations that NumPy and CuPy share."""

import numpy as np

from .arrays import Array, Codes
from .base import Backend
from .game import Game, weights, worth

NO_ROWS = 64  # more mismatches than any cohort has


def _halves(lattice: Array, j: int) -> tuple[Array, Array]:
    """Views of the masks without feature j, and of those with it."""
    split = lattice.reshape(-1, 2, 2**j)
    return split[:, 0], split[:, 1]


def sum_nearest(backend: Backend, game: Game, target: int, rows: np.ndarray) -> Array:
    """[row, feature + 1]: B, then V(all)."""
    xp, n, size = backend.xp, len(rows), 2**game.width
    masks = xp.zeros((n, game.count.size), np.int32) + xp.arange(0, n * size, size, dtype=np.int32)[:, None]
    for j, feature in enumerate(game.features):
        masks += (feature.values == backend.put(rows[:, j : j + 1])).astype(np.int32) << j
    counts, totals = (
        backend.tally(Codes(masks.ravel(), n * size), (xp.zeros((n, 1), np.int64) + part).ravel())
        for part in (game.count, game.total[target])
    )

    # Feature by feature: from the rows that disagree and that agree, the nearest cohorts without it and with it.
    mismatches = (counts == 0).astype(np.int8) * NO_ROWS
    for j in range(game.width):
        far, near = _halves(mismatches, j)
        for a, b in (_halves(counts, j), _halves(totals, j)):
            a[:], b[:] = a * (far <= near) + b * (near <= far), a * (far < near) + b * (near <= far + 1)
        far[:], near[:] = xp.minimum(far, near), xp.minimum(far + 1, near)

    summed, sizes = None, xp.zeros(size, np.int8)
    if game.prior:
        summed = xp.zeros((n, size), np.int64)
        summed[:, backend.put(game.prior.terms[:, 0])] = backend.put(game.prior.of_rows(rows, target))
    for j in range(game.width):
        _halves(sizes, j)[1][:] += 1
        if summed is not None:
            without, with_it = _halves(summed, j)
            with_it += without.copy()

    worths = worth(xp, totals.reshape(n, size), counts.reshape(n, size), game.scale, game.prior, summed)
    seen = backend.put((rows >= 0) @ (1 << np.arange(game.width)))
    worths = xp.where(xp.arange(size) & seen[:, None] != 0, worths, int(game.base[target]))
    out = xp.empty((n, game.width + 1), np.int64)
    out[:, -1] = worths[:, -1]
    worths *= backend.put(weights(game.width)[:, 0])[sizes]
    for j in reversed(range(game.width)):
        out[:, j] = worths[:, 2**j :].sum(axis=1)
        worths = worths[:, : 2**j] + worths[:, 2**j :]
    return out
