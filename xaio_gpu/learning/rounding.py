"""Rounds the prior's effects, so that no row's target can be worked back from them.

An effect follows from its cell's sum of targets. With that sum exact, taking away the sums of a large pattern, or of
other cells, could leave a single row's.
"""

import copy
from dataclasses import replace

import numpy as np

from .effects import Model, Term
from .sample import Observed, or_one

LEAST_STEP = 4.0  # of a cell's sum, in standard deviations of one row's residual
STEP_IN_ERRORS = 0.5  # standard errors of that sum, if that is more; it adds 2% to the variance
LONGEST_STEP = 0.25  # of an effect


def _rounded_term(term: Term, observed: Observed, deviation: np.ndarray) -> Term:
    rows = np.bincount(term.keys, observed.evidence, term.mass.size)
    step_of_sum = deviation * np.maximum(LEAST_STEP, STEP_IN_ERRORS * np.sqrt(rows)) * term.mass / or_one(rows)
    step = np.minimum(step_of_sum / or_one(term.mass + term.ridge), LONGEST_STEP)
    is_exact = step < 1e-15
    step[is_exact] = 1
    return replace(term, effect=np.where(is_exact, term.effect, np.rint(term.effect / step) * step))


def rounded(model: Model, worths: np.ndarray, slope: np.ndarray | float = 1.0) -> Model:
    """`worths` are what it expects of its lines, which an effect moves by about `slope` times itself."""
    observed = model.observed
    deviation = np.sqrt(observed.residuals(worths).variance) / slope
    result = copy.copy(model)
    result.terms = [_rounded_term(term, observed, deviation) for term in model.terms]
    effects = (term.effect.take(term.keys, axis=1) for term in result.terms)
    result.fitted = sum(effects, np.repeat(model.mean, observed.lines, axis=1))
    return result
