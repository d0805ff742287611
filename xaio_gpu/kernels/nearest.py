"""The CPU's match route for rows that are not in the history. `backends.nearest` is the plain version."""

from typing import NamedTuple

import numpy as np

from .jit import helper, kernel

Array = np.ndarray
NO_ROWS = 64  # more mismatches than any cohort has


class History(NamedTuple):
    """The fitted patterns, for one target."""

    codes: Array  # [feature, pattern]
    mass: Array  # `Game.count`
    total: Array
    weights: Array  # [size]: u
    rule: tuple[float, float, float]  # scale, strength, top
    base: int


class Lattice(NamedTuple):
    """One thread's working memory: per coalition, the nearest cohort."""

    mismatches: Array
    counts: Array
    totals: Array
    priors: Array
    masks: Array  # of a block of patterns


@helper
def _merge(lattice: Lattice, low: int, run: int) -> None:
    """From the rows that disagree and agree on a feature, the nearest cohorts without it and with it."""
    high = low + run
    far, near = lattice.mismatches[low:high], lattice.mismatches[high : high + run]
    far_counts, near_counts = lattice.counts[low:high], lattice.counts[high : high + run]
    far_totals, near_totals = lattice.totals[low:high], lattice.totals[high : high + run]
    for i in range(run):
        a, b = far[i], near[i]
        count_a, count_b = far_counts[i], near_counts[i]
        total_a, total_b = far_totals[i], near_totals[i]
        far[i] = min(a, b)
        near[i] = min(a + 1, b)
        far_counts[i] = count_a * (a <= b) + count_b * (b <= a)
        near_counts[i] = count_a * (a < b) + count_b * (b <= a + 1)
        far_totals[i] = total_a * (a <= b) + total_b * (b <= a)
        near_totals[i] = total_a * (a < b) + total_b * (b <= a + 1)


@helper
def _count_by_agreement(history: History, lattice: Lattice, row: Array) -> None:
    """Add up the patterns by the mask of features on which each agrees with the row."""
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
                masks[i] |= bit * (codes[i] == code)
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
def sum_nearest(history: History, lattice: Lattice, row: Array, terms: tuple[Array, Array], out: Array) -> None:
    """out[j] = B_j, and out[M] = V(all), for a row of codes with −1 for a value never seen.

    `terms` holds the prior's masks, and the row's value in each.
    """
    width = row.size
    size = 1 << width
    scale, strength, top = history.rule
    counts = lattice.counts
    totals = lattice.totals
    _count_by_agreement(history, lattice, row)
    for mask in range(size):
        lattice.mismatches[mask] = NO_ROWS * (counts[mask] == 0)
    for j in range(width):
        for block in range(size >> j + 1):
            _merge(lattice, block << j + 1, 1 << j)
    if strength:
        _sum_prior(lattice.priors, width, terms)

    seen = 0
    for j in range(width):
        seen |= (row[j] >= 0) << j
    lattice.mismatches[0] = 0  # From here on, the coalition's size.
    for mask in range(size):
        lattice.mismatches[mask] = lattice.mismatches[mask >> 1] + (mask & 1)
        prior = min(max(float(lattice.priors[mask]), 0.0), top) if strength else 0.0
        worth = int(np.rint((totals[mask] * scale + strength * prior) / (counts[mask] + strength)))
        out[width] = worth if mask & seen else history.base
        totals[mask] = out[width] * history.weights[lattice.mismatches[mask]]
    for j in range(width - 1, -1, -1):
        lower, upper = totals[: 1 << j], totals[1 << j : 2 << j]
        with_it = 0
        for i in range(lower.size):
            with_it += upper[i]
            lower[i] += upper[i]
        out[j] = with_it
