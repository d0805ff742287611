"""The smoothed engine's model of the target: main, pair and triple effects. docs/method.md gives the method.

It is fitted on the host from the patterns' integer sums, with no BLAS and no random numbers, so every back end gets
the same model. No step favours one feature over its twin.
"""

import itertools
import math
from dataclasses import dataclass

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
    """Patterns in main memory, with the targets scaled to lie between 0 and 1."""

    levels: list[int]
    codes: list[np.ndarray]  # intp [pattern], per feature
    count: np.ndarray  # [pattern]
    total: np.ndarray  # [target, pattern]
    squares: np.ndarray  # [target, pattern]: the sum of the squared target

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


class _Model:
    """Ridge regression on the terms that pass a test, one order after another."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.rows = sample, sample.count.sum()
        self.mean = sample.total.sum(axis=1, keepdims=True) / self.rows
        self.least_variance = 1e-6 * sample.residuals(self.mean)[1].sum(axis=1, keepdims=True) / self.rows + 1e-30
        self.terms: dict[Term, _Kept] = {}
        self.fitted = self.mean

    def grow(self, order: int) -> None:
        """Add the best terms of this order, fit, drop the terms that the others make needless, and fit again."""
        sample, width = self.sample, len(self.sample.levels)
        residuals = sample.residuals(self.fitted)
        variance, passed = self._variance(residuals), {}
        for term in itertools.combinations(range(width), order):
            if order == 1 or sample.cells(term) <= min(MAX_CELLS, self.rows):
                kept = self._test(term, sample.keys(term), residuals, variance)
                passed.update({term: kept} if kept else {})
        if not passed:
            return
        self.terms |= {term: passed[term] for term in best({term: passed[term].score for term in passed}, width)}
        self._fit()
        variance = self._variance(sample.residuals(self.fitted))
        for term, old in list(self.terms.items()):
            if new := self._test(
                term, old.keys, sample.residuals(self.fitted - old.effect.take(old.keys, 1)), variance
            ):
                old.ridge = new.ridge
            else:
                old.ridge = math.inf
        self.terms = {term: kept for term, kept in self.terms.items() if kept.ridge < math.inf}
        self._fit()

    def _variance(self, residuals: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        return np.maximum(residuals[1].sum(axis=1, keepdims=True) / self.rows, self.least_variance)

    def _test(
        self, term: Term, keys: np.ndarray, residuals: tuple[np.ndarray, np.ndarray], variance: np.ndarray
    ) -> _Kept | None:
        """The term, with the ridge that its excess variance calls for, if the residuals clearly depend on it."""
        cells, width = self.sample.cells(term), len(self.sample.levels)
        count, sums = np.bincount(keys, self.sample.count, cells), add_up(keys, residuals[0], cells)
        used = int(np.count_nonzero(count))
        lower = (self.terms.get(part) for order in range(1, len(term)) for part in itertools.combinations(term, order))
        freedom = max(1, used - 1 - sum(kept.freedom for kept in lower if kept))
        classes = len(sums)
        free_classes = max(1, classes - 1)
        needed = 0.0 if len(term) == 1 else math.sqrt(2 * math.log(3 * math.comb(width, len(term))) + 2)

        expected = np.maximum(count, 1) * variance
        chi_square = float((sums**2 / expected).sum()) / classes
        if chi_square <= freedom or _score(chi_square * free_classes, freedom * free_classes) <= needed:
            return None
        # A few rows of a rare class must not pass for an effect, so a cell's own variance counts if it is larger.
        robust = float((sums**2 / np.maximum(expected, add_up(keys, residuals[1], cells))).sum()) / classes
        if (score := _score(robust * free_classes, freedom * free_classes)) <= needed:
            return None
        typical_rows = (self.rows - (count**2).sum() / self.rows) / max(1, used - 1)  # of a cell, if they are uneven
        ridge = typical_rows / (chi_square / freedom - 1)
        return _Kept(keys, count, freedom, score, ridge, np.zeros((classes, cells)))

    def _fit(self) -> None:
        """Preconditioned conjugate gradients on all terms at once, from the effects so far."""
        kept, count = list(self.terms.values()), self.sample.count
        self.fitted = self.mean
        if not kept:
            return
        cuts = np.cumsum([term.count.size for term in kept])[:-1]

        def per_pattern(effects: np.ndarray) -> np.ndarray:
            values = np.zeros(self.sample.total.shape)
            for term, effect in zip(kept, np.split(effects, cuts, axis=1), strict=True):
                values += effect.take(term.keys, axis=1)
            return values

        def per_cell(values: np.ndarray) -> np.ndarray:
            return np.hstack([add_up(term.keys, values, term.count.size) for term in kept])

        ridge = np.concatenate([np.full(term.count.size, term.ridge) for term in kept])
        diagonal = np.concatenate([term.count for term in kept]) + ridge
        effects = np.hstack([term.effect for term in kept])
        self.fitted = self.mean + per_pattern(effects)
        gradient = per_cell(self.sample.total - count * self.fitted) - ridge * effects
        direction = gradient / diagonal
        gain = (gradient * direction).sum()
        enough = 0.01 * self._variance(self.sample.residuals(self.fitted)).sum()  # a hundredth of one row's error
        for _ in range(FIT_STEPS):
            if gain <= enough:
                break
            change = per_pattern(direction)
            curvature = per_cell(count * change) + ridge * direction
            step = gain / (direction * curvature).sum()
            effects, gradient, self.fitted = (
                effects + step * direction,
                gradient - step * curvature,
                self.fitted + step * change,
            )
            previous, gain = gain, (gradient * gradient / diagonal).sum()
            direction = gradient / diagonal + gain / previous * direction
        for term, effect in zip(kept, np.split(effects, cuts, axis=1), strict=True):
            term.effect = effect


def best(scores: dict[Term, float], most: int) -> list[Term]:
    """The terms with the highest scores, in their given order. Terms that tie with the last one are in too."""
    least = sorted(scores.values())[-most:][:1]
    return [term for term, score in scores.items() if score >= least[0] * (1 - 1e-9)]


def _centre(effects: Effects, sample: Sample) -> None:
    """Move whatever a table says about fewer features into their tables, so that it has mean 0 along every axis."""
    for order in range(MAX_ORDER, 0, -1):
        for term in [term for term in effects if len(term) == order]:
            shape = [sample.levels[j] for j in term]
            count = np.bincount(sample.keys(term), sample.count, sample.cells(term)).reshape(shape)
            shares = [count / np.maximum(count.sum(axis, keepdims=True), 1) / order for axis in range(order)]
            effect, moved = effects[term].reshape(-1, *shape), [np.zeros(1)] * order
            for _ in range(CENTRING_STEPS if order > 1 else 1):
                means = [(effect * share).sum(axis + 1, keepdims=True) for axis, share in enumerate(shares)]
                effect, moved = effect - sum(means), [old + new for old, new in zip(moved, means, strict=True)]
            effects[term] = effect.reshape(len(effect), -1)
            for axis, mean in enumerate(moved):
                lower = term[:axis] + term[axis + 1 :]
                effects[lower] = effects.get(lower, 0) + mean.reshape(len(mean), -1)


def _add_proxies(effects: Effects, sample: Sample) -> None:
    """Let a feature stand in for a correlated one that a coalition lacks.

    Feature i's table gains the mean of j's main effect given i, and the pair's table takes it back when j is known.
    """
    width, proxies, sizes = len(sample.levels), {}, {}
    counts = [np.maximum(np.bincount(sample.codes[i], sample.count, sample.levels[i]), 1) for i in range(width)]
    for (j,) in [term for term in effects if len(term) == 1]:
        effect = effects[j,].take(sample.codes[j], axis=1)
        weighted, found = sample.count * effect, {}
        variance = float((weighted * effect).sum()) / sample.count.sum() + 1e-300
        for i in range(width):
            if i != j and sample.cells((i, j)) <= MAX_CELLS:
                sums, freedom = add_up(sample.codes[i], weighted, sample.levels[i]), sample.levels[i] - 1
                chi_square = float((sums**2 / counts[i]).sum()) / variance
                if _score(chi_square, freedom) > PROXY_SCORE:
                    found[i] = sums / counts[i] * (1 - freedom / chi_square)
        # Proxies overlap, and each of the others is in half of the coalitions.
        together = sample.count * sum(proxy.take(sample.codes[i], axis=1) for i, proxy in found.items())
        for i, proxy in found.items():
            sizes[i, j] = float((counts[i] * proxy**2).sum())
            overlap = float((add_up(sample.codes[i], together, sample.levels[i]) * proxy).sum()) / sizes[i, j] - 1
            proxies[i, j] = proxy / (1 + max(overlap, 0) / 2)
    for i, j in best(dict(sizes), 2 * width):  # type: ignore[arg-type]
        proxy, pair = proxies[i, j], (min(i, j), max(i, j))
        effects[i,] = effects.get((i,), 0) + proxy
        spread = proxy.repeat(sample.levels[j], axis=1) if i < j else np.tile(proxy, sample.levels[j])
        effects[pair] = effects.get(pair, 0) - spread


def fit_effects(sample: Sample) -> Effects:
    """Effects whose sum over the terms within a coalition estimates its cohorts' mean target."""
    model = _Model(sample)
    for order in range(1, MAX_ORDER + 1):
        model.grow(order)
    effects = {term: kept.effect for term, kept in model.terms.items()}
    _centre(effects, sample)
    _add_proxies(effects, sample)
    return {**effects, (): model.mean}
