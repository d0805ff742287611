"""The smoothed engine's model of the target: main, pair and triple effects. docs/method.md gives the method.

It is fitted on the host from the patterns' integer sums, with no BLAS and no random numbers, so every back end gets
the same model. No step favours one feature over its twin.
"""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Term = tuple[int, ...]
Effects = dict[Term, np.ndarray]
"""For each set of features, a table [target, cell] in which the last feature is the fastest axis."""

MAX_ORDER = 3
MAX_CELLS = 2**16  # of a pair's or a triple's table
FIT_STEPS = 10
CENTRING_STEPS = 20
PROXY_SCORE = 3.0


@dataclass(frozen=True)
class Sample:
    """Patterns in main memory, with the targets scaled to lie between 0 and 1. A weighted row counts by its weight."""

    levels: list[int]
    codes: list[np.ndarray]  # intp [pattern], per feature
    count: np.ndarray  # [pattern]
    total: np.ndarray  # [target, pattern]
    squares: np.ndarray  # [target, pattern]: the sum of the squared target
    twice_weighted: "Sample | None" = None  # the same with squared weights, by which a weighted sum's variance goes

    def cells(self, term: Term) -> int:
        """The size of a term's table."""
        return math.prod(self.levels[j] for j in term)

    def keys(self, term: Term) -> np.ndarray:
        """Each pattern's cell in a term's table."""
        keys = self.codes[term[0]] if term else np.zeros(self.count.size, np.intp)
        for j in term[1:]:
            keys = keys * self.levels[j] + self.codes[j]
        return keys

    def residuals(self, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per target and pattern, the sum of the rows' residuals, and of their squares."""
        sums = self.total - self.count * fitted
        return sums, self.squares - fitted * (self.total + sums)


def add_up(keys: np.ndarray, values: np.ndarray, cells: int) -> np.ndarray:
    """[target, cell]: the sums of values[target, pattern]."""
    return np.array([np.bincount(keys, row, cells) for row in values])


def _or_one(counts: np.ndarray) -> np.ndarray:
    """To divide by: an empty cell's sums are 0 anyway."""
    return np.where(counts > 0, counts, 1)


def _score(chi_square: float, freedom: float) -> float:
    """A χ² statistic as a standard normal one (Wilson and Hilferty)."""
    return (math.cbrt(chi_square / freedom) - 1 + 2 / (9 * freedom)) / math.sqrt(2 / (9 * freedom))


@dataclass
class _Kept:
    keys: np.ndarray
    count: np.ndarray  # [cell]
    freedom: int
    score: float
    ridge: float  # in rows
    effect: np.ndarray  # [target, cell]


class _Residuals(NamedTuple):
    """[target, pattern]."""

    sums: np.ndarray
    noise: np.ndarray  # the variance of each sum, as its own rows show it


class _Model:
    """Ridge regression on the terms that pass a test, one order after another."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.rows = sample.count.sum()
        self.mean = sample.total.sum(axis=1, keepdims=True) / self.rows
        self.least_variance = 1e-6 * sample.residuals(self.mean)[1].sum(axis=1, keepdims=True) / self.rows + 1e-30
        self.terms: dict[Term, _Kept] = {}
        self.fitted = self.mean

    def grow(self, order: int) -> None:
        """Add the best terms of this order, fit, drop the terms that the others make needless, and fit again."""
        passed = self._passing_terms(order)
        if not passed:
            return
        scores = {term: kept.score for term, kept in passed.items()}
        self.terms |= {term: passed[term] for term in best(scores, len(self.sample.levels))}
        self._fit()
        self._drop_needless_terms()
        self._fit()

    def _passing_terms(self, order: int) -> dict[Term, _Kept]:
        sample = self.sample
        residuals = self._residuals(self.fitted)
        variance = self._variance()
        passed = {}
        for term in itertools.combinations(range(len(sample.levels)), order):
            if order == 1 or sample.cells(term) <= min(MAX_CELLS, self.rows):
                kept = self._test(term, sample.keys(term), residuals, variance)
                if kept:
                    passed[term] = kept
        return passed

    def _drop_needless_terms(self) -> None:
        """Test each term again, given all the others."""
        variance = self._variance()
        for term, kept in self.terms.items():
            without_it = self._residuals(self.fitted - kept.effect.take(kept.keys, axis=1))
            again = self._test(term, kept.keys, without_it, variance)
            kept.ridge = again.ridge if again else math.inf
        self.terms = {term: kept for term, kept in self.terms.items() if kept.ridge < math.inf}

    def _residuals(self, fitted: np.ndarray) -> _Residuals:
        sums, squares = self.sample.residuals(fitted)
        twice_weighted = self.sample.twice_weighted
        return _Residuals(sums, twice_weighted.residuals(fitted)[1] if twice_weighted else squares)

    def _variance(self) -> np.ndarray:
        """[target, 1]: of one row's residual."""
        squares = self.sample.residuals(self.fitted)[1]
        return np.maximum(squares.sum(axis=1, keepdims=True) / self.rows, self.least_variance)

    def _freedom(self, term: Term, used_cells: int) -> int:
        lower_terms = (part for order in range(1, len(term)) for part in itertools.combinations(term, order))
        return max(1, used_cells - 1 - sum(self.terms[part].freedom for part in lower_terms if part in self.terms))

    def _needed_score(self, term: Term) -> float:
        """The more terms of an order there are, the clearer each must be."""
        rivals = math.comb(len(self.sample.levels), len(term))
        return 0.0 if len(term) == 1 else math.sqrt(2 * math.log(3 * rivals) + 2)

    def _test(self, term: Term, keys: np.ndarray, residuals: _Residuals, variance: np.ndarray) -> _Kept | None:
        """The term, with the ridge that its excess variance calls for, if the residuals clearly depend on it."""
        sample = self.sample
        cells = sample.cells(term)
        count = np.bincount(keys, sample.count, cells)
        sums = add_up(keys, residuals.sums, cells)
        used_cells = int(np.count_nonzero(count))
        freedom = self._freedom(term, used_cells)
        classes = len(sums)
        free_classes = max(1, classes - 1)
        needed = self._needed_score(term)

        exposure = np.bincount(keys, sample.twice_weighted.count, cells) if sample.twice_weighted else count
        expected = _or_one(exposure) * variance
        chi_square = float((sums**2 / expected).sum()) / classes
        if chi_square <= freedom or _score(chi_square * free_classes, freedom * free_classes) <= needed:
            return None
        # A few rows of a rare class must not pass for an effect, so a cell's own variance counts if it is larger.
        robust = float((sums**2 / np.maximum(expected, add_up(keys, residuals.noise, cells))).sum()) / classes
        score = _score(robust * free_classes, freedom * free_classes)
        if score <= needed:
            return None
        typical_rows = (self.rows - (count**2).sum() / self.rows) / max(1, used_cells - 1)  # of a cell, if uneven
        ridge = typical_rows / (chi_square / freedom - 1)
        return _Kept(keys, count, freedom, score, ridge, np.zeros((classes, cells)))

    def _by_term(self, effects: np.ndarray) -> list[np.ndarray]:
        """All terms' tables side by side, taken apart."""
        return np.split(effects, np.cumsum([kept.count.size for kept in self.terms.values()])[:-1], axis=1)

    def _per_pattern(self, effects: np.ndarray) -> np.ndarray:
        values = np.zeros(self.sample.total.shape)
        for kept, effect in zip(self.terms.values(), self._by_term(effects), strict=True):
            values += effect.take(kept.keys, axis=1)
        return values

    def _per_cell(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([add_up(kept.keys, values, kept.count.size) for kept in self.terms.values()])

    def _fit(self) -> None:
        """Preconditioned conjugate gradients on all terms at once, from the effects so far."""
        terms = list(self.terms.values())
        count = self.sample.count
        self.fitted = self.mean
        if not terms:
            return
        ridge = np.concatenate([np.full(kept.count.size, kept.ridge) for kept in terms])
        diagonal = np.concatenate([kept.count for kept in terms]) + ridge
        effects = np.hstack([kept.effect for kept in terms])
        self.fitted = self.mean + self._per_pattern(effects)
        gradient = self._per_cell(self.sample.total - count * self.fitted) - ridge * effects
        direction = gradient / diagonal
        gain = (gradient * direction).sum()
        enough = 0.01 * self._variance().sum()  # a hundredth of one row's error
        for _ in range(FIT_STEPS):
            if gain <= enough:
                break
            change = self._per_pattern(direction)
            curvature = self._per_cell(count * change) + ridge * direction
            step = gain / (direction * curvature).sum()
            effects = effects + step * direction
            gradient = gradient - step * curvature
            self.fitted = self.fitted + step * change
            previous_gain = gain
            gain = (gradient * gradient / diagonal).sum()
            direction = gradient / diagonal + gain / previous_gain * direction
        for kept, effect in zip(terms, self._by_term(effects), strict=True):
            kept.effect = effect


def best(scores: dict[Term, float], most: int) -> list[Term]:
    """The terms with the highest scores, in their given order. Terms that tie with the last one are in too."""
    least = min(sorted(scores.values())[-most:], default=0.0)
    return [term for term, score in scores.items() if score >= least * (1 - 1e-9)]


def _centre(term: Term, effects: Effects, sample: Sample) -> None:
    """Move whatever a table says about fewer features into their tables, so that it has mean 0 along every axis."""
    order = len(term)
    shape = [sample.levels[j] for j in term]
    count = np.bincount(sample.keys(term), sample.count, sample.cells(term)).reshape(shape)
    shares = [count / _or_one(count.sum(axis, keepdims=True)) / order for axis in range(order)]
    effect = effects[term].reshape(-1, *shape)
    moved = [np.zeros(1)] * order
    for _ in range(CENTRING_STEPS if order > 1 else 1):
        means = [(effect * share).sum(axis + 1, keepdims=True) for axis, share in enumerate(shares)]
        effect = effect - sum(means)
        moved = [earlier + mean for earlier, mean in zip(moved, means, strict=True)]
    effects[term] = effect.reshape(len(effect), -1)
    for axis, mean in enumerate(moved):
        lower = term[:axis] + term[axis + 1 :]
        effects[lower] = effects.get(lower, 0) + mean.reshape(len(mean), -1)


def _proxies_of(j: int, effects: Effects, sample: Sample, counts: list[np.ndarray]) -> dict[int, np.ndarray]:
    """For each feature that clearly predicts j's main effect: that prediction, [target, level]."""
    effect = effects[j,].take(sample.codes[j], axis=1)
    weighted = sample.count * effect
    variance = float((weighted * effect).sum()) / sample.count.sum() + 1e-300
    found = {}
    for i, levels in enumerate(sample.levels):
        if i != j and sample.cells((i, j)) <= MAX_CELLS:
            sums = add_up(sample.codes[i], weighted, levels)
            freedom = levels - 1
            chi_square = float((sums**2 / counts[i]).sum()) / variance
            if _score(chi_square, freedom) > PROXY_SCORE:
                found[i] = sums / counts[i] * (1 - freedom / chi_square)
    return found


def _add_proxies(effects: Effects, sample: Sample) -> None:
    """Let a feature stand in for a correlated one that a coalition lacks.

    Feature i's table gains the mean of j's main effect given i, and the pair's table takes it back when j is known.
    """
    width = len(sample.levels)
    counts = [_or_one(np.bincount(sample.codes[i], sample.count, sample.levels[i])) for i in range(width)]
    proxies: Effects = {}
    sizes: dict[Term, float] = {}
    for (j,) in [term for term in effects if len(term) == 1]:
        found = _proxies_of(j, effects, sample, counts)
        # Proxies overlap, and each of the others is in half of the coalitions.
        together = sample.count * sum(proxy.take(sample.codes[i], axis=1) for i, proxy in found.items())
        for i, proxy in found.items():
            sizes[i, j] = float((counts[i] * proxy**2).sum())
            overlap = float((add_up(sample.codes[i], together, sample.levels[i]) * proxy).sum()) / sizes[i, j] - 1
            proxies[i, j] = proxy / (1 + max(overlap, 0) / 2)
    for i, j in best(sizes, 2 * width):
        proxy = proxies[i, j]
        pair = (min(i, j), max(i, j))
        effects[i,] = effects.get((i,), 0) + proxy
        spread = proxy.repeat(sample.levels[j], axis=1) if i < j else np.tile(proxy, sample.levels[j])
        effects[pair] = effects.get(pair, 0) - spread


def fit_effects(sample: Sample) -> Effects:
    """Effects whose sum over the terms within a coalition estimates its cohorts' mean target."""
    model = _Model(sample)
    for order in range(1, MAX_ORDER + 1):
        model.grow(order)
    effects = {term: kept.effect for term, kept in model.terms.items()}
    for order in range(MAX_ORDER, 0, -1):
        for term in [term for term in effects if len(term) == order]:
            _centre(term, effects, sample)
    _add_proxies(effects, sample)
    return {**effects, (): model.mean}
