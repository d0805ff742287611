"""The smoothed engine's rule: which prior a cohort's worth is shrunk toward, and how strongly."""

from collections.abc import Sequence

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..backends.game import Prior, worth_bits
from ..backends.plain import NumpyBackend
from ..prepare.targets import Targets
from .effects import Effects, Sample, add_up, fit_effects
from .patterns import Patterns

STRENGTHS = 2.0 ** np.arange(10, -9, -1)  # in rows; the first wins a tie
OPTIMISM = 4  # The prior has seen the row that is left out, so the best strength in that test is too great.
PRIOR_BITS = 26  # no more than the widest game's worths have


def _sampled(patterns: Patterns, backend: Backend) -> Array:
    """The patterns to fit on: all, or about as many as the solve can pay for, chosen by a hash of their values."""
    size = patterns.count.size
    most = max(2**15 if len(patterns.features) < 14 else 2**17, 32 * patterns.features[-1].size)
    if size <= most:
        return slice(None)
    hashes = backend.xp.zeros(size, np.int32)
    for j, (feature, ranks) in enumerate(zip(patterns.features, patterns.ranks, strict=True)):
        table = np.random.RandomState(j).randint(2**30, size=feature.size, dtype=np.int32)  # Its stream is frozen.
        hashes ^= backend.take(backend.put(table[ranks]), feature.values)
    return backend.xp.flatnonzero(hashes < 2**30 * most // size)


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
    patterns: Patterns, totals: Sequence[Array], targets: Targets, backend: Backend, strength: float | None = None
) -> Prior:
    """Fit the prior, and choose its strength unless one is given."""
    chosen, unit = _sampled(patterns, backend), 2.0**-targets.bits
    squares = totals
    if not targets.binary:
        scaled = (targets.scaled(column) for column in targets.solved)
        squares = [backend.tally(patterns.index, backend.xp.rint(y * y / unit).astype(np.int64)) for y in scaled]
    sample = Sample(
        levels=[feature.size for feature in patterns.features],
        codes=[to_host(feature.values[chosen]).astype(np.intp) for feature in patterns.features],
        count=to_host(patterns.count[chosen]).astype(float),
        total=np.array([to_host(total[chosen]) for total in totals]) * unit,
        squares=np.array([to_host(square[chosen]) for square in squares]) * unit,
    )
    effects = fit_effects(sample)
    shift = worth_bits(len(sample.levels)) - PRIOR_BITS
    tables = {term: np.rint(effect * 2.0**PRIOR_BITS).astype(np.int64) << shift for term, effect in effects.items()}
    return Prior(strength or _choose_strength(sample, effects), tables, sample.levels)
