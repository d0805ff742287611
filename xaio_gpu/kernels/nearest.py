"""The CPU's match route for rows that are not in the history. `backends.nearest` is the plain version."""

from typing import Any, NamedTuple

import numpy as np

from .jit import helper, kernel

Array = Any
NO_ROWS = 64  # more mismatches than any cohort has


class History(NamedTuple):
    """The fitted patterns, for one target."""

    codes: Array  # [feature, pattern]
    count: Array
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
    far_count, near_count = lattice.counts[low:high], lattice.counts[high : high + run]
    far_total, near_total = lattice.totals[low:high], lattice.totals[high : high + run]
    for i in range(run):
        a, b, count_a, count_b, total_a, total_b = (
            far[i],
            near[i],
            far_count[i],
            near_count[i],
            far_total[i],
            near_total[i],
        )
        far[i], near[i] = min(a, b), min(a + 1, b)
        far_count[i], near_count[i] = (
            count_a * (a <= b) + count_b * (b <= a),
            count_a * (a < b) + count_b * (b <= a + 1),
        )
        far_total[i], near_total[i] = (
            total_a * (a <= b) + total_b * (b <= a),
            total_a * (a < b) + total_b * (b <= a + 1),
        )


@kernel
def sum_nearest(history: History, lattice: Lattice, row: Array, terms: tuple[Array, Array], out: Array) -> None:
    """out[j] = B_j, and out[M] = V(all), for a row of codes with −1 for a value never seen.

    `terms` holds the prior's masks, and the row's value in each.
    """
    width, size, (scale, strength, top) = row.size, 1 << row.size, history.rule
    counts, totals, priors, masks = lattice.counts, lattice.totals, lattice.priors, lattice.masks
    for mask in range(size):
        counts[mask], totals[mask] = 0, 0
    for first in range(0, history.count.size, masks.size):
        block = min(masks.size, history.count.size - first)
        for i in range(block):
            masks[i] = 0
        for j in range(width):
            codes, code, bit = history.codes[j, first : first + block], row[j], np.uint32(1 << j)
            for i in range(block):
                masks[i] |= bit * (codes[i] == code)
        for i in range(block):
            counts[masks[i]] += history.count[np.uint64(first + i)]
            totals[masks[i]] += history.total[np.uint64(first + i)]
    for mask in range(size):
        lattice.mismatches[mask] = NO_ROWS * (counts[mask] == 0)
    for j in range(width):
        for block in range(size >> j + 1):
            _merge(lattice, block << j + 1, 1 << j)

    if strength:
        for mask in range(size):
            priors[mask] = 0
        for term in range(terms[0].size):
            priors[terms[0][term]] = terms[1][term]
        for j in range(width):
            for i in range(size >> 1):
                mask = i + (i >> j << j)
                priors[mask + (1 << j)] += priors[mask]

    seen = 0
    for j in range(width):
        seen |= (row[j] >= 0) << j
    lattice.mismatches[0] = 0  # From here on, the coalition's size.
    for mask in range(size):
        lattice.mismatches[mask] = lattice.mismatches[mask >> 1] + (mask & 1)
        prior = min(max(float(priors[mask]), 0.0), top) if strength else 0.0
        worth = int(np.rint((totals[mask] * scale + strength * prior) / (counts[mask] + strength)))
        out[width] = worth if mask & seen else history.base
        totals[mask] = out[width] * history.weights[lattice.mismatches[mask]]
    for j in range(width - 1, -1, -1):
        lower, upper, with_it = totals[: 1 << j], totals[1 << j : 2 << j], 0
        for i in range(lower.size):
            with_it += upper[i]
            lower[i] += upper[i]
        out[j] = with_it
