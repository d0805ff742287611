"""The CPU's match route for rows that are not in the history. `backends.unseen` is the plain version."""

from typing import NamedTuple

import numpy as np

from .jit import helper, kernel, routine
from .lanes import LANES, bit_count, load, store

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
    """One thread's working memory: per coalition, its cohort's sums and its prior."""

    counts: Array
    totals: Array
    priors: Array
    masks: Array  # of a block of patterns


@routine
def _add_across(sums: Array, width: int, upwards: int) -> None:
    """For each feature in turn, add the masks with it to those without; or, if `upwards` is 1, the other way."""
    for j in range(width):
        source = (1 - upwards) << j
        target = upwards << j
        if 1 << j < LANES:
            for i in range(1 << width >> 1):
                mask = i + (i >> j << j)
                sums[np.uint64(mask + target)] += sums[np.uint64(mask + source)]
        else:
            for vector in range((1 << width >> 1) // LANES):
                mask = vector * LANES + (vector * LANES >> j << j)
                store(sums, mask + target, load(sums, mask + target) + load(sums, mask + source))


@helper
def _count_by_agreement(history: History, lattice: Lattice, row: Array, never_seen: int) -> None:
    """Add up the patterns by the mask of features on which each agrees with the row. All agree on the never seen."""
    counts = lattice.counts
    totals = lattice.totals
    masks = lattice.masks
    for mask in range(1 << row.size):
        counts[mask] = 0
        totals[mask] = 0
    for first in range(0, history.mass.size, masks.size):
        block = min(masks.size, history.mass.size - first)
        for i in range(block):
            masks[i] = never_seen
        for j in range(row.size):
            codes = history.codes[j, first : first + block]
            code = row[j]
            bit = np.uint32(1 << j)
            for i in range(block):
                masks[i] |= bit if codes[i] == code else np.uint32(0)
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
    _add_across(priors, width, np.int64(1))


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
    seen = 0
    for j in range(width):
        seen |= (row[j] >= 0) << j
    _count_by_agreement(history, lattice, row, size - 1 - seen)
    _add_across(counts, width, np.int64(0))
    _add_across(totals, width, np.int64(0))
    _sum_prior(lattice.priors, width, terms)

    worth = 0
    for mask in range(size):
        worth = 0
        if counts[mask] >= least:
            beyond_the_prior = totals[mask] * scale - float(counts[mask]) * float(lattice.priors[mask])
            worth = int(np.rint(beyond_the_prior / (counts[mask] + strength)))
        worth = worth if mask & seen else history.base
        totals[mask] = worth * history.weights[bit_count(mask)]
    out[width] = worth
    for j in range(width - 1, -1, -1):
        lower, upper = totals[: 1 << j], totals[1 << j : 2 << j]
        with_it = 0
        for i in range(lower.size):
            with_it += upper[i]
            lower[i] += upper[i]
        out[j] = with_it
