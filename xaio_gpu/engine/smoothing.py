"""The smoothed engine's rule: which prior a cohort's worth is shrunk toward, and how strongly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN, Backend
from ..backends.arrays import Codes
from ..backends.game import Prior, worth_bits
from ..passes.patterns import Patterns
from ..passes.sums import FixedPoint, Moments, Sums
from ..prepare.labels import natural_key
from .effects import Effects, Sample, Term, add_up, fit_effects

STRENGTHS = 2.0 ** np.arange(10, -9, -1)  # in rows; the first wins a tie
OPTIMISM = 4  # The prior has seen the row that is left out, so the best strength in that test is too great.
PRIOR_BITS = 40  # leaves float64 room to add up every term exactly


def natural_ranks(labels: np.ndarray) -> np.ndarray:
    """Each label's place in an order that a Categorical's own does not affect."""
    return np.argsort(sorted(range(labels.size), key=lambda code: natural_key(labels[code])))


def _sampled(patterns: Patterns, ranks: Sequence[np.ndarray], backend: Backend) -> np.ndarray:
    """The patterns to fit on: all, or about as many as the solve can pay for, chosen by a hash of their values.

    A rare level's patterns are chosen more readily, so that the sample does not miss it.
    """
    size = patterns.size
    most = 2**15 if len(patterns.features) < 14 else 2**17
    if size <= most:
        return np.arange(size)
    hashes = np.zeros(size, np.int32)
    bounds = np.full(size, 2**30 * most // size, np.int32)
    for j, feature in enumerate(patterns.features):
        table = np.random.RandomState(j).randint(2**30, size=feature.size, dtype=np.int32)  # Its stream is frozen.
        hashes ^= backend.take(table[ranks[j]], feature.values)
        wanted = 256 if feature.size <= 256 else 32
        held = backend.tally(feature)
        if wanted * size > most * held.min():
            by_level = (2**30 * np.minimum(wanted, held) // held).astype(np.int32)
            bounds = np.maximum(bounds, backend.take(by_level, feature.values))
    return np.flatnonzero(hashes < bounds)


def _chains(sample: Sample) -> Iterator[list[int]]:
    """Orders in which to add the features, each also backwards."""
    orders = np.random.RandomState(0)
    for _ in range(6 if sample.count.size <= 2**13 else 2):
        order = orders.permutation(len(sample.levels)).tolist()
        yield order
        yield order[::-1]


class _Cohorts(NamedTuple):
    """Of cohorts of several rows. With residuals r and w = 1 / (rows − 1 + α), a cohort's error in predicting each
    row from the others is Σ (r − w·(Σr − r))², which is Σr² − 2·w·agreement + w²·spread."""

    rows: np.ndarray
    agreement: np.ndarray
    spread: np.ndarray


def _cohorts_along(chain: list[int], sample: Sample, by_pattern: Effects) -> Iterator[_Cohorts]:
    cohorts = Codes(sample.keys(()), 1)
    prior = by_pattern[()]
    for length, j in enumerate(chain, 1):
        levels = sample.levels[j]
        keys = Codes(cohorts.values * np.int64(levels) + sample.codes[j], cohorts.size * levels)
        cohorts = keys if keys.size <= sample.count.size else PLAIN.number(keys)[0]
        taken = set(chain[:length])
        prior = prior + sum(effect for term, effect in by_pattern.items() if j in term and set(term) <= taken)

        rows = np.bincount(cohorts.values, sample.count, cohorts.size)
        shared = np.flatnonzero(rows > 1)
        sums, squares = (add_up(cohorts.values, part, cohorts.size) for part in sample.residuals(prior.clip(0, 1)))
        square_of_sum = (sums[:, shared] ** 2).sum(axis=0)
        sum_of_squares = squares[:, shared].sum(axis=0)
        rows = rows[shared]
        yield _Cohorts(rows, square_of_sum - sum_of_squares, (rows - 2) * square_of_sum + sum_of_squares)


def choose_strength(sample: Sample, effects: Effects) -> float:
    """The α with which cohorts best predict each of their rows from the others, along a few chains of coalitions."""
    by_pattern = {term: effect.take(sample.keys(term), axis=1) for term, effect in effects.items()}
    found = [cohorts for chain in _chains(sample) for cohorts in _cohorts_along(chain, sample, by_pattern)]
    cohorts = _Cohorts(*map(np.concatenate, zip(*found, strict=True)))
    rows, which = np.unique(cohorts.rows, return_inverse=True)
    agreement = np.bincount(which, cohorts.agreement, rows.size)
    spread = np.bincount(which, cohorts.spread, rows.size)
    w = 1 / (rows - 1 + STRENGTHS[:, None])
    errors = (w * w * spread - 2 * w * agreement).sum(axis=1)
    nearly_best = errors <= errors.min() + 1e-9 * abs(errors.min()) + 1e-20
    return float(STRENGTHS[np.argmax(nearly_best)]) / OPTIMISM


def mass_of_a_row(sums: Sums, fixed: FixedPoint) -> float:
    """The integer weight that counts as one row of evidence.

    It is Σw²/Σw, so that all rows together count as Kish's effective sample, which is never more than they are.
    """
    if not (fixed.weighting and sums.weighted and sums.twice_weighted):
        return 1.0
    return _heaviest(fixed) * int(sums.twice_weighted.mass.sum()) / int(sums.weighted.mass.sum())


def _heaviest(fixed: FixedPoint) -> float:
    assert fixed.weighting is not None
    return fixed.weighting.heaviest * fixed.weighting.scale


@dataclass(frozen=True)
class Smoother:
    """Fits priors on one table's patterns."""

    patterns: Patterns
    ranks: list[np.ndarray]  # per feature, as `natural_ranks` gives them
    fixed: FixedPoint

    def _samples(self, sums: Sums, backend: Backend) -> tuple[Sample, Sample | None]:
        """The patterns to fit on: with every row counted once, and with their weights if they have any."""
        levels = self.patterns.levels
        chosen = _sampled(self.patterns, self.ranks, backend)
        # Levels and patterns are put in an order of their own, so that a Categorical's changes no float sum.
        codes = [
            ranks[feature.values[chosen]] for feature, ranks in zip(self.patterns.features, self.ranks, strict=True)
        ]
        order = np.argsort(PLAIN.pack([*map(Codes, codes, levels)][::-1]).values, kind="stable")
        codes = [code[order] for code in codes]

        def sample(moments: Moments, per_row: float) -> Sample:
            parts = (moments.mass, moments.stretched, moments.squares)
            return Sample(levels, codes, *(part.take(chosen[order], axis=-1) / per_row for part in parts))

        plain = sample(sums.plain, 2.0**self.fixed.bits)
        if not (sums.weighted and sums.twice_weighted):
            return plain, None
        per_row = mass_of_a_row(sums, self.fixed)
        twice = sample(sums.twice_weighted, per_row**2 / _heaviest(self.fixed))
        return plain, replace(sample(sums.weighted, per_row), twice_weighted=twice)

    def _table(self, term: Term, effect: np.ndarray) -> np.ndarray:
        """An effect in the features' own order of levels, and in the integers of the game."""
        fixed = self.fixed
        levels = self.patterns.levels
        by_rank = effect.reshape(-1, *(levels[j] for j in term))
        by_code = by_rank[np.ix_(np.arange(len(effect)), *(self.ranks[j] for j in term))]
        scaled = by_code.reshape(len(effect), -1) * (fixed.width / fixed.form.span)
        if not term:
            scaled = scaled + fixed.form.scaled(np.array([[low] for low, _ in fixed.ranges or [(0.0, 1.0)]]))
        bits = worth_bits(len(levels))
        kept_bits = min(bits, PRIOR_BITS)
        return np.rint(scaled * 2.0**kept_bits).astype(np.int64) << bits - kept_bits

    def fit(self, sums: Sums, backend: Backend, strength: float | None = None) -> Prior:
        """The prior. Unless its strength is given, that is chosen from the rows alone, whatever their weights."""
        plain, weighted = self._samples(sums, backend)
        effects = fit_effects(weighted or plain)
        if strength is None:
            in_rows = choose_strength(plain, fit_effects(plain) if weighted else effects)
            strength = in_rows * mass_of_a_row(sums, self.fixed)
        tables = {term: self._table(term, effect) for term, effect in effects.items()}
        return Prior(strength, tables, self.patterns.levels)
