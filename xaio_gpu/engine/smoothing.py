"""The smoothed engine's rule: which prior a cohort's worth is shrunk toward, and how strongly."""

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.game import Prior, worth_bits
from ..backends.plain import NumpyBackend
from .effects import Effects, Sample, add_up, fit_effects
from .patterns import Patterns
from .sums import FixedPoint

STRENGTHS = 2.0 ** np.arange(10, -9, -1)  # in rows; the first wins a tie
OPTIMISM = 4  # The prior has seen the row that is left out, so the best strength in that test is too great.
PRIOR_BITS = 40  # leaves float64 room to add up every term exactly


def _sampled(patterns: Patterns, backend: Backend) -> np.ndarray | slice:
    """The patterns to fit on: all, or about as many as the solve can pay for, chosen by a hash of their values.

    A rare level's patterns are chosen more readily, so that the sample does not miss it.
    """
    size = patterns.count.size
    most = 2**15 if len(patterns.features) < 14 else 2**17
    if size <= most:
        return slice(None)
    hashes = np.zeros(size, np.int32)
    bounds = np.full(size, 2**30 * most // size, np.int32)
    for j, (feature, ranks) in enumerate(zip(patterns.features, patterns.ranks, strict=True)):
        table = np.random.RandomState(j).randint(2**30, size=feature.size, dtype=np.int32)  # Its stream is frozen.
        hashes ^= backend.take(table[ranks], feature.values)
        wanted = 256 if feature.size <= 256 else 32
        held = backend.tally(feature)
        if wanted * size > most * held.min():
            by_level = (2**30 * np.minimum(wanted, held) // held).astype(np.int32)
            bounds = np.maximum(bounds, backend.take(by_level, feature.values))
    return np.flatnonzero(hashes < bounds)


def _choose_strength(sample: Sample, effects: Effects) -> float:
    """The α with which cohorts best predict each of their rows from the others, along a few chains of coalitions."""
    width, numpy = len(sample.levels), NumpyBackend(0)
    added = {term: effect.take(sample.keys(term), axis=1) for term, effect in effects.items()}
    orders = np.random.RandomState(0)
    sizes, agreements, spreads = [], [], []
    for _ in range(6 if sample.count.size <= 2**13 else 2):
        order = orders.permutation(width).tolist()
        for chain in (order, order[::-1]):
            cohorts, prior = Codes(sample.keys(()), 1), added[()]
            for k, j in enumerate(chain, 1):
                keys = Codes(
                    cohorts.values * np.int64(sample.levels[j]) + sample.codes[j], cohorts.size * sample.levels[j]
                )
                cohorts = keys if keys.size <= sample.count.size else numpy.number(keys)[0]
                prior = prior + sum(value for term, value in added.items() if j in term and set(term) <= {*chain[:k]})
                n = np.bincount(cohorts.values, sample.count, cohorts.size)
                (shared,) = np.nonzero(n > 1)
                sums, squares = (add_up(cohorts.values, x, cohorts.size) for x in sample.residuals(prior.clip(0, 1)))
                n, square_of_sum, squares = (
                    n[shared],
                    (sums[:, shared] ** 2).sum(axis=0),
                    squares[:, shared].sum(axis=0),
                )
                sizes.append(n)
                agreements.append(square_of_sum - squares)
                spreads.append((n - 2) * square_of_sum + squares)
    # With residuals r and w = 1 / (n − 1 + α), a cohort's error is Σ (r − w·(Σr − r))², here less the constant Σr².
    n, which = np.unique(np.concatenate(sizes), return_inverse=True)
    agreement, spread = (np.bincount(which, np.concatenate(parts), n.size) for parts in (agreements, spreads))
    w = 1 / (n - 1 + STRENGTHS[:, None])
    errors = (w * w * spread - 2 * w * agreement).sum(axis=1)
    return float(STRENGTHS[np.argmax(errors <= errors.min() + 1e-9 * abs(errors.min()) + 1e-20)]) / OPTIMISM


def fit_prior(
    patterns: Patterns, sums: np.ndarray, fixed: FixedPoint, backend: Backend, strength: float | None
) -> Prior:
    """Fit the prior on what `FixedPoint.add_up` gave, and choose its strength unless one is given."""
    chosen = _sampled(patterns, backend)
    levels = patterns.levels
    # Levels and patterns are put in an order of their own, so that a Categorical's changes no float sum.
    codes = [ranks[f.values[chosen]] for f, ranks in zip(patterns.features, patterns.ranks, strict=True)]
    order = np.argsort(NumpyBackend(0).pack([*map(Codes, codes, levels)][::-1]).values, kind="stable")
    total, squares = (
        sums[kind][:, chosen][:, order] * 2.0**-fixed.bits for kind in ((1, 2) if fixed.ranges else (0, 0))
    )
    count = patterns.count[chosen][order].astype(float)
    sample = Sample(
        levels, [code[order] for code in codes], count, np.ascontiguousarray(total), np.ascontiguousarray(squares)
    )
    effects = fit_effects(sample)

    bits, tables = worth_bits(len(levels)), {}
    kept, lows = min(bits, PRIOR_BITS), np.array([[low] for low, _ in fixed.ranges or [(0.0, 1.0)]])
    for term, effect in effects.items():
        by_code = effect.reshape(-1, *(levels[j] for j in term))[
            np.ix_(np.arange(len(effect)), *(patterns.ranks[j] for j in term))
        ]
        scaled = by_code.reshape(len(effect), -1) * (fixed.width / fixed.form.span) + (
            0 if term else fixed.form.scaled(lows)
        )
        tables[term] = np.rint(scaled * 2.0**kept).astype(np.int64) << bits - kept
    return Prior(strength or _choose_strength(sample, effects), tables, levels)
