"""Whether each feature's effect is more than a search through noise would have found."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..stats import normal_score
from .effects import Model
from .sample import FEWEST_ROWS, Column, Residuals, joint, number_patterns
from .significance import difference_within

TESTS_OF_A_COLUMN = 6  # three views, each of the target and of what the other features leave
USUAL_RISK = 0.05


class Finding(NamedTuple):
    """A feature's clearest test."""

    score: float
    ln_tries: float  # ln of the number of tests that the search could have ended with instead

    def needed(self, risk: float) -> float:
        """The score that noise passes in any of those tests with at most this risk."""
        return -NormalDist().inv_cdf(risk * math.exp(-min(self.ln_tries, 600)))

    def chance_share(self, risk: float) -> float:
        """How much of the feature's effect chance could reach. It is above 1 for an effect that may be noise."""
        return self.needed(risk) / max(self.score, 1.0)


# In a population, the target either depends on a feature or does not.
CERTAIN = Finding(math.inf, 0.0)
IDLE = Finding(0.0, 0.0)


def _tests(model: Model, feature: int, candidates: int) -> Iterator[Finding]:
    observed = model.observed
    targets = len(observed.mean)
    alone = observed.residuals(observed.overall)
    given_the_others = observed.residuals(model.without(feature).clip(0, 1))
    everyone = joint([], observed.lines)

    def test(context: Column, column: Column, residuals: Residuals, ln_tries: float) -> Finding:
        found = difference_within(context, column, observed, residuals)
        score = normal_score(found.chi_square, found.freedom, targets)
        return Finding(float(score), ln_tries + math.log(TESTS_OF_A_COLUMN))

    for view in model.views[feature]:
        for residuals in (alone, given_the_others):
            yield test(everyone, view.column, residuals, math.log(candidates) + view.ln_choices)
    for term, partners in model.partners(feature):
        ln_tries = len(term.features) * math.log(candidates) + sum(view.ln_choices for view in term.views)
        yield test(partners, term.views[term.features.index(feature)].column, given_the_others, ln_tries)
    column = model.columns[feature]
    others = [other for other in model.columns if other is not column]
    if others and observed.evidence.mean() >= FEWEST_ROWS:  # Large patterns show effects of any order.
        index, _ = number_patterns(others)
        if index.size * column.levels <= 4 * observed.lines:
            ln_tries = math.log(math.comb(candidates, len(model.columns)) * len(model.columns))
            ln_tries += sum(seen[-1].ln_choices for seen in model.views)
            yield test(Column(index.values.astype(np.intp), index.size), column, alone, ln_tries)


def findings(model: Model, candidates: int) -> list[Finding]:
    """For each of the model's features, which were picked from so many candidates."""
    features = range(len(model.columns))
    return [min(_tests(model, j, candidates), key=lambda test: test.chance_share(USUAL_RISK)) for j in features]
