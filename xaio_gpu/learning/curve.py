"""The same terms fitted through a logistic curve, for a target that saturates.

A sum of tables cannot follow a rule of many conditions: each one that fails takes all the chance away, and the next has
none left to take. On the curve they simply add up.
"""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends.game import on_the_curve
from .effects import Model, Term
from .ridge import Ridge
from .rounding import rounded

NEWTON_STEPS = 10
LONGEST_STEP = 6.0  # in log-odds, at first
SETTLED = 0.01  # of the error, by which a last step changes it
CLEAR = 0.3  # of the variance; if a plain sum leaves more, interactions on the curve would mostly fit noise
EXACT = 0.01  # of the variance, that the curve leaves of a rule
RULE_MARGIN = 0.02  # A rule's worths are 0 and 1, which the curve reaches only if its ends are cut off.


class Curve(NamedTuple):
    """A model whose sum is in log-odds."""

    model: Model
    margin: float

    def worths(self, log_odds: np.ndarray) -> np.ndarray:
        """Of the model's sums."""
        return on_the_curve(log_odds, self.margin)


def _flat(model: Model) -> Model:
    """With the mean in log-odds, and no terms."""
    flat = copy.copy(model)
    shares = model.mean[:, 0].clip(1e-9, 1 - 1e-9)
    flat.mean = np.array([[round(math.log(share / (1 - share)), 6)] for share in shares])
    flat.fitted = np.repeat(flat.mean, model.observed.lines, axis=1)
    flat.terms = []
    return flat


def _error(curved: Model) -> float:
    return curved.observed.squared_error(on_the_curve(curved.fitted, 0.0))


def _add_terms(curved: Model, new_terms: list[Term]) -> None:
    """Refit with these too, by Newton's method."""
    observed = curved.observed
    terms = [*curved.terms, *(replace(term, effect=np.zeros(term.effect.shape)) for term in new_terms)]
    ridge = Ridge([term.keys for term in terms], [term.ridge for term in terms], observed)
    effects = np.hstack([term.effect for term in terms])
    error = _error(curved)
    for number in range(NEWTON_STEPS):
        shares = on_the_curve(curved.fitted, 0.0)
        slopes = observed.mass * shares * (1 - shares)
        # An effect in log-odds moves the target by the slope times as much, and the noise is what is left by now.
        scale = slopes.sum(axis=1, keepdims=True) / observed.mass.sum()
        residuals = observed.mass * (observed.mean - shares)
        of_effects, of_lines = ridge.step(effects, residuals, slopes, 1e-4 * error, scale)
        length = min(1.0, LONGEST_STEP * 2 ** (number / 2) / max(np.abs(of_lines).max(), 1e-300))
        effects = effects + length * of_effects
        curved.fitted = curved.fitted + length * of_lines
        previous_error = error
        error = _error(curved)
        if abs(previous_error - error) < SETTLED * error:
            break
    curved.terms = [replace(term, effect=effect) for term, effect in zip(terms, ridge.by_table(effects), strict=True)]


def _rounded(curved: Model) -> Model:
    shares = on_the_curve(curved.fitted, 0.0)
    mass = curved.observed.mass
    slope = (mass * shares * (1 - shares)).sum(axis=1, keepdims=True) / mass.sum()
    return rounded(curved, shares, np.maximum(slope, 1e-12))


def fit_curve(model: Model) -> Curve | None:
    """None unless it follows the target better than the plain sum does, or follows a rule.

    Single features come first. Interactions then get only what those leave, which keeps rare combinations in line.
    """
    observed = model.observed
    variation = observed.squared_error(observed.overall)
    plain_error = observed.squared_error(model.fitted.clip(0, 1))
    singles = [term for term in model.terms if len(term.features) == 1]
    interactions = [term for term in model.terms if len(term.features) > 1]
    if not interactions:
        return None

    has_two_outcomes = bool((observed.mean * (1 - observed.mean) - observed.scatter < 1e-9).all())
    rules_error = EXACT * variation * has_two_outcomes
    curved = _flat(model)
    for terms in (singles, interactions if plain_error < CLEAR * variation else []):
        if terms and _error(curved) >= rules_error / 10:
            _add_terms(curved, terms)
    if _error(curved) < rules_error:
        return Curve(_rounded(curved), RULE_MARGIN)
    return Curve(_rounded(curved), 0.0) if _error(curved) < plain_error else None
