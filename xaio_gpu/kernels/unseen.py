"""The CPU's match route for rows that are not in the history. `backends.unseen` is the plain version."""

from typing import NamedTuple

import numpy as np

from .jit import helper, kernel

Array = np.ndarray


class History(NamedTuple):
    """The fitted patterns, for one target."""

    codes: Array  # [feature, pattern]
    mass: Array  # `Game.count`
    total: Array
    weights: Array  # [size]: u
    rule: tuple[float, float, float]  # scale, strength, least
    base: int


class Lattice(NamedTuple):
    """One thread's working memory: per coalition, its size and its cohort's sums."""

    sizes: Array
    counts: Array
    totals: Array
    priors: Array
    masks: Array  # of a block of patterns


@helper
def _add_halves(sums: Array, low: int, run: int) -> None:
    """The cohorts without a feature also hold the rows that agree on it."""
    without = sums[low : low + run]
    with_it = sums[low + run : low + 2 * run]
    for i in range(run):
        without[i] += with_it[i]


@helper
def _count_by_agreement(history: History, lattice: Lattice, row: Array) -> None:
    """Add up the patterns by the mask of features on which each agrees with the row. All agree on −1."""
    counts = lattice.counts
    totals = lattice.totals
    masks = lattice.masks
    for mask in range(1 << row.size):
        counts[mask] = 0
        totals[mask] = 0
    for first in range(0, history.mass.size, masks.size):
        block = min(masks.size, history.mass.size - first)
        for i in range(block):
            masks[i] = 0
        for j in range(row.size):
            codes = history.codes[j, first : first + block]
            code = row[j]
            bit = np.uint32(1 << j)
            for i in range(block):
                masks[i] |= bit * ((codes[i] == code) | (code < 0))
        for i in range(block):
            counts[masks[i]] += history.mass[np.uint64(first + i)]
            totals[masks[i]] += history.total[np.uint64(first + i)]


@helper
def _sum_prior(priors: Array, width: int, terms: tuple[Array, Array]) -> None:
    """priors[mask] = the sum of the terms within the mask."""
    masks, values = terms
    for mask in range(1 << width):
        priors[mask] = 0
    for term in range(masks.size):
        priors[masks[term]] = values[term]
    for j in range(width):
        for i in range(1 << width >> 1):
            mask = i + (i >> j << j)
            priors[mask + (1 << j)] += priors[mask]


@kernel
def sum_unseen(history: History, lattice: Lattice, row: Array, terms: tuple[Array, Array], out: Array) -> None:
    """out[j] = B_j, and out[M] = V(all), for a row of codes with −1 for a value never seen.

    `terms` holds the prior's masks, and the row's value in each.
    """
    width = row.size
    size = 1 << width
    scale, strength, least = history.rule
    counts = lattice.counts
    totals = lattice.totals
    _count_by_agreement(history, lattice, row)
    for j in range(width):
        for block in range(size >> j + 1):
            _add_halves(counts, block << j + 1, 1 << j)
            _add_halves(totals, block << j + 1, 1 << j)
    _sum_prior(lattice.priors, width, terms)

    seen = 0
    for j in range(width):
        seen |= (row[j] >= 0) << j
    lattice.sizes[0] = 0
    for mask in range(size):
        lattice.sizes[mask] = lattice.sizes[mask >> 1] + (mask & 1)
        worth = 0
        if counts[mask] >= least:
            beyond_the_prior = totals[mask] * scale - float(counts[mask]) * float(lattice.priors[mask])
            worth = int(np.rint(beyond_the_prior / (counts[mask] + strength)))
        out[width] = worth if mask & seen else history.base
        totals[mask] = out[width] * history.weights[lattice.sizes[mask]]
    for j in range(width - 1, -1, -1):
        lower, upper = totals[: 1 << j], totals[1 << j : 2 << j]
        with_it = 0
        for i in range(lower.size):
            with_it += upper[i]
            lower[i] += upper[i]
        out[j] = with_it
