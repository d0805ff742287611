"""The model behind the prior: a sum of tables, each on one, two or three features.

No step favours one feature over its twin.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..stats import normal_score
from . import significance, views
from .ridge import Ridge
from .sample import FEWEST_ROWS, Column, Observed, Residuals, joint, or_one
from .together import find_teams
from .views import View

Features = tuple[int, ...]

GROUPS = (2, 5, None)  # of each feature, in the views of one term; None for all its levels
MAX_CELLS = 2**16  # of a pair's or a triple's table
OWN_SCORE = 0.5  # that a view of an established feature needs
ALL_TRIPLES_UP_TO = 10  # features


@dataclass
class Term:
    """One table."""

    features: Features
    views: list[View]
    keys: np.ndarray  # each line's cell
    mass: np.ndarray  # [cell]
    ridge: np.ndarray  # [cell], in the units of mass; infinite where too few rows lie
    freedom: int
    score: float
    gain: float  # the fall in squared error that it promises, in rows' variances
    effect: np.ndarray  # [target, cell]

    @property
    def name(self) -> tuple[Features, tuple[int, ...]]:
        """Tells it from the terms on other features, or on other views of the same."""
        return self.features, tuple(view.column.levels for view in self.views)


def best(scores: Sequence[float], most: int) -> list[int]:
    """The places of the highest scores, in their given order. Those that tie with the last one are in too."""
    least = min(sorted(scores)[-most:], default=0.0)
    return [place for place, score in enumerate(scores) if score >= least * (1 - 1e-9)]


class Model:
    """Ridge regression on the terms that pass a test, one order after another.

    Attributes:
        terms: Those that it has kept.
        fitted: [target, line]: the mean plus their sum.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        observed: Observed,
        rounds: Sequence[int],
        candidates: int = 0,
        hasty: bool = False,
    ) -> None:
        """Each of the rounds adds terms on so many features. The columns may be the best of so many candidates.

        A hasty model tries fewer terms, and drops none.
        """
        self.hasty = hasty
        self.candidates = max(candidates, len(columns))
        self.columns = columns
        self.observed = observed
        self.mean = observed.overall
        self.terms: list[Term] = []
        self._established: set[int] = set()  # the features that have shown an effect of their own
        self.fitted = np.repeat(self.mean, observed.lines, axis=1)
        self._least_variance = 1e-6 * observed.residuals(self.mean).variance
        self.views = [self._views_of(column) for column in columns]
        for order in rounds:
            self._grow(order)

    def _views_of(self, column: Column) -> list[View]:
        return [
            views.by_own_effect(column, groups, self.observed) if groups else views.whole(column) for groups in GROUPS
        ]

    def _residuals(self, fitted: np.ndarray) -> Residuals:
        residuals = self.observed.residuals(fitted)
        return residuals._replace(variance=np.maximum(residuals.variance, self._least_variance))

    def _parts(self, residuals: Residuals) -> np.ndarray:
        """What every test adds up: the exposure, then the residuals' sums."""
        return np.vstack([self.observed.exposure, residuals.sums])

    def _grow(self, order: int) -> None:
        """Add the best terms of this order, fit, drop the terms that the others make needless, and fit again."""
        residuals = self._residuals(self.fitted)
        parts = self._parts(residuals)
        known = {term.name for term in self.terms}

        def passing(features: Features) -> list[Term]:
            tested = [self._test(features, seen, parts, residuals) for seen in self._ways_to_see(features, known)]
            found = [term for term in tested if term]
            if order > 1:
                return sorted(found, key=lambda term: -term.gain)[:1]
            return found if features[0] in self._established or any(map(self._establishes, found)) else []

        passed = [term for found in self.observed.map(passing, self._sets_to_try(order)) for term in found]
        self._established.update(term.features[0] for term in passed if order == 1)
        if not passed:
            return
        most = len(passed) if order == 1 else max(3, len(self.columns))
        self.terms += [passed[place] for place in best([term.gain for term in passed], most)]
        self._fit()
        if not self.hasty:
            self._drop_needless_terms()
            self._fit()

    def _establishes(self, term: Term) -> bool:
        """Whether a feature's own effect is more than the best of the candidates would show by chance."""
        return term.score > math.sqrt(2 * math.log(self.candidates) + term.views[0].ln_choices)

    def _sets_to_try(self, order: int) -> list[Features]:
        """All of that size. Of very many triples, only those that two pairs suggest or that a quick search finds."""
        width = len(self.columns)
        if order < 3 or (width <= ALL_TRIPLES_UP_TO and not self.hasty):
            return list(itertools.combinations(range(width), order))
        pairs = [term.features for term in self.terms if len(term.features) == 2]
        unions = {tuple(sorted({*one, *other})) for one, other in itertools.combinations(pairs, 2)}
        teams = find_teams(list(self.columns), self.observed, self.fitted.clip(0, 1))
        return sorted(features for features in {*unions, *teams} if len(features) == 3)

    def _ways_to_see(self, features: Features, known: set) -> Iterable[list[View]]:
        """From coarse to fine, leaving out those that the model has, and those with more cells than rows."""
        if len(features) > 1 and math.prod(self.columns[j].levels for j in features) > MAX_CELLS:
            return
        tried = set()
        # Labels are grouped by their own effect, so their groups would find that effect in any noise.
        whole_only = [
            not self.columns[j].ordered and (len(features) == 1 or j not in self._established) for j in features
        ]
        for fineness in range(len(GROUPS)):
            seen = [
                self.views[j][-1 if is_whole else fineness] for j, is_whole in zip(features, whole_only, strict=True)
            ]
            shape = tuple(view.column.levels for view in seen)
            is_supported = len(features) == 1 or math.prod(shape) <= self.observed.totals[2] / 2
            if is_supported and shape not in tried and (features, shape) not in known:
                tried.add(shape)
                yield seen

    def _drop_needless_terms(self) -> None:
        """Test each term again, given all the others."""
        variance = self._residuals(self.fitted).variance

        def again(term: Term) -> Term | None:
            without_it = self._residuals(self.fitted - term.effect.take(term.keys, axis=1))._replace(variance=variance)
            retested = self._test(term.features, term.views, self._parts(without_it), without_it, term.keys)
            return retested and replace(term, ridge=retested.ridge)

        self.terms = [term for term in self.observed.map(again, self.terms) if term]

    def _freedom(self, features: Features, seen: list[View], used_cells: int) -> int:
        """What is left once the lower terms have had their share."""
        if len(features) == 1:
            return max(1, used_cells - 1)
        has_table = {term.features for term in self.terms}
        parts = (part for order in range(1, len(features)) for part in itertools.combinations(range(len(seen)), order))
        taken = sum(
            math.prod(seen[place].column.levels - 1 for place in part)
            for part in parts
            if tuple(features[place] for place in part) in has_table
        )
        return max(1, used_cells - 1 - taken, used_cells // 2)

    def _test(
        self,
        features: Features,
        seen: list[View],
        parts: np.ndarray,
        residuals: Residuals,
        keys: np.ndarray | None = None,
    ) -> Term | None:
        """The term, with the ridge that its excess variance calls for, if the residuals clearly depend on it."""
        observed = self.observed
        cells = math.prod(view.column.levels for view in seen)
        keys = joint([view.column for view in seen], observed.lines).codes if keys is None else keys
        column = Column(keys, cells)
        added = observed.add_up(column, parts)
        exposure = added[0]
        sums = added[1:]
        used_cells = int(np.count_nonzero(exposure))
        freedom = self._freedom(features, seen, used_cells)
        targets = len(sums)
        rivals = math.comb(len(self.columns), len(features))
        needed = OWN_SCORE if len(features) == 1 else significance.best_by_chance(rivals)
        if len(features) > 1 and self._established.issuperset(features):
            needed -= 0.5  # Features that matter are likelier to matter together.

        expected = or_one(exposure) * residuals.variance
        chi_square = float((sums**2 / expected).sum()) / targets
        if chi_square <= freedom or normal_score(chi_square, freedom, targets) <= needed:
            return None
        mass, evidence = observed.add_up(column, observed.sizes[::2])
        own = significance.Cells(mass, exposure, sums, observed.add_up(column, residuals.noise))
        noise = own.guarded(residuals.variance, residuals.is_even).noise
        score = float(normal_score((sums**2 / or_one(noise)).sum() / targets, freedom, targets))
        if score <= needed:
            return None

        rows = mass**2 / or_one(exposure)
        typical_rows = (rows.sum() - (rows**2).sum() / rows.sum()) / max(1, used_cells - 1)  # of a cell, if uneven
        excess = chi_square / freedom - 1
        ridge = typical_rows / excess * exposure / or_one(mass)
        ridge[evidence < FEWEST_ROWS - 1e-6] = np.inf
        gain = (chi_square - freedom) * excess / (excess + 1)
        return Term(features, seen, keys, mass, ridge, freedom, score, gain, np.zeros((targets, cells)))

    def _fit(self) -> None:
        """All terms at once, from the effects so far."""
        observed = self.observed
        self.fitted = np.repeat(self.mean, observed.lines, axis=1)
        if not self.terms:
            return
        ridge = Ridge([term.keys for term in self.terms], [term.ridge for term in self.terms], observed)
        effects = np.hstack([term.effect for term in self.terms])
        self.fitted += ridge.per_line(effects)
        residuals = self._residuals(self.fitted)
        enough = 0.1 * float(residuals.variance.sum())  # a tenth of one row's error
        of_effects, of_lines = ridge.step(effects, residuals.sums, observed.mass[None], enough)
        self.fitted += of_lines
        for term, effect in zip(self.terms, ridge.by_table(effects + of_effects), strict=True):
            term.effect = effect

    def predict(self, columns: Sequence[Column]) -> np.ndarray:
        """[target, line], for other lines of the same features."""
        lines = columns[0].codes.size
        values = np.repeat(self.mean, lines, axis=1)
        for term in self.terms:
            pairs = zip(term.features, term.views, strict=True)
            grouped = [Column(view.group_of[columns[j].codes], view.column.levels) for j, view in pairs]
            values += term.effect.take(joint(grouped, lines).codes, axis=1)
        return values

    def without(self, feature: int) -> np.ndarray:
        """[target, line]: the sum, with each of the feature's terms averaged over the feature."""
        values = self.fitted.copy()
        for term in self.terms:
            if feature in term.features:
                shape = [view.column.levels for view in term.views]
                axis = term.features.index(feature)
                mass = term.mass.reshape(shape)
                effect = term.effect.reshape(-1, *shape)
                mean = (effect * mass).sum(axis + 1, keepdims=True) / or_one(mass.sum(axis, keepdims=True))
                values -= (effect - mean).reshape(len(effect), -1).take(term.keys, axis=1)
        return values

    def partners(self, feature: int) -> list[tuple[Term, Column]]:
        """The feature's interactions, strongest first, each with the cells of its other features."""
        terms = [term for term in self.terms if feature in term.features and len(term.features) > 1]
        found = []
        for term in sorted(terms, key=lambda term: -term.gain):
            others = [view.column for j, view in zip(term.features, term.views, strict=True) if j != feature]
            found.append((term, joint(others, self.observed.lines)))
        return found
