"""Tests of whether a term's effect is more than a search through noise would have found.

A test looks at a term in independent *directions*, in which its estimate has uncorrelated errors. Each direction has an
*information*, which is one over the variance of that error, and a χ², which is the squared estimate times the
information. The tests only decide between choices, so they may use NumPy's own linear algebra.
"""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..common.stats import bonferroni_threshold
from .penalised_fit import AdditiveModel, Block
from .terms import Term

DEFAULT_RISK = 0.05  # the probability that a search through pure noise finds anything
VARIANCE_RATIOS = 4.0 ** np.arange(-3, 12)  # the prior variances that are tried, over a term's least error variance
TWO_SIDED_COST = math.log(4)  # about what a χ² loses when a two-sided test is restated as a one-sided one


class EffectTest(NamedTuple):
    """The result of testing an effect, with the size of the search that found it."""

    z_score: float
    ln_tries: float  # ln of the number of tests that the search could have ended with instead

    def threshold(self, risk: float = DEFAULT_RISK) -> float:
        """Return the z score that noise passes in any of the search's tests with at most this risk."""
        return search_threshold(self.ln_tries, risk)

    def chance_share(self, risk: float) -> float:
        """Return the share of the effect that chance could reach. It is above 1 for an effect that may be noise."""
        return self.threshold(risk) / max(self.z_score, 1.0)


CERTAIN = EffectTest(math.inf, 0.0)  # for a column of a formula, which has no noise
NO_EFFECT = EffectTest(0.0, 0.0)  # for a feature without any effect


@lru_cache(2**10)
def search_threshold(ln_tries: float, risk: float = DEFAULT_RISK) -> float:
    """Return the z score that the best of exp(ln_tries) tests of noise passes with this risk, by Bonferroni's rule."""
    return bonferroni_threshold(risk * math.exp(-min(ln_tries, 600)))


def twice_log_bayes_factor(
    information: np.ndarray, chi_squares: np.ndarray, variance: float | np.ndarray
) -> np.ndarray:
    """Return 2·ln of the Bayes factor that each direction gives to an effect of this prior variance, against none."""
    ratios = variance * information
    return chi_squares * ratios / (1 + ratios) - np.log1p(ratios)


def variance_component_test(information: np.ndarray, chi_squares: np.ndarray) -> tuple[float, float]:
    """Return the z score of a term's directions, and the prior variance under which they are likeliest.

    The z score is the root of the likelihood-ratio statistic of that variance against a variance of 0.
    """
    largest = float(information.max())
    if not largest > 0:
        return 0.0, 1e-12
    variances = VARIANCE_RATIOS / 4.0 ** round(math.log(largest, 4))
    by_variance = twice_log_bayes_factor(information.ravel(), chi_squares.ravel(), variances[:, None]).sum(axis=1)
    best = int(by_variance.round(6).argmax())
    statistic = float(by_variance[best])
    if information.size == 1:
        statistic = float(chi_squares.sum()) - TWO_SIDED_COST
    return math.sqrt(max(statistic, 0.0)), float(variances[best])


def screening_test(
    model: AdditiveModel, term: Term, gradient: np.ndarray, curvature: np.ndarray
) -> tuple[float, float]:
    """Return a rough z score and prior variance for a term that is not in the model, without fitting it.

    The term's basis functions are taken as independent directions.

    Args:
        gradient: The sums of the model's gradient, as [target, cell].
        curvature: The sums of the model's curvature, as [target, cell].
    """
    if term.basis is None:
        projected, information = term.mask(gradient), term.mask(curvature)
    else:
        projected, information = gradient @ term.basis.T, curvature @ term.basis.T**2
    chi_squares = projected**2 / np.maximum(information, 1e-300) / model.noise
    return variance_component_test(information / model.noise, chi_squares)


class Posterior:
    """The normal posterior of a block's coefficients, from which terms can be removed one by one without a refit."""

    def __init__(self, model: AdditiveModel, block: Block) -> None:
        self._block = block
        self._noise = model.noise
        self.coefficients = block.coefficients(model)
        self._covariance = np.broadcast_to(block.covariance, (len(self.coefficients), *block.covariance.shape[1:]))

    def directions(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        """Return the information and the χ² of the terms' directions given all other terms, as [target, direction]."""
        positions = self._block.positions_of(terms)
        penalties = self._block.penalties[positions]
        coefficients = self.coefficients[:, positions]
        if self._block.is_diagonal:
            information = np.broadcast_to(self._block.information, coefficients.shape)
            gradient = coefficients * (information + penalties)
        elif positions.size == 1:  # The general case gives the same, but its calls take ten times as long.
            precision = 1 / self._covariance[:, positions, positions]
            information, gradient = precision - penalties, precision * coefficients
        else:
            precision = np.linalg.inv(self._covariance[:, positions[:, None], positions])
            information, eigenvectors = np.linalg.eigh(precision - np.diag(penalties))
            gradient = np.einsum("tji,tjk,tk->ti", eigenvectors, precision, coefficients)
        is_identified = information > 1e-7 * (information.max() + penalties.max())
        squares = gradient**2 / np.where(is_identified, information, np.inf)
        return information * is_identified / self._noise, squares / self._noise

    def removal_cost(self, terms: Sequence[Term]) -> float:
        """Return the weighted sum of squares by which the scores would change, if refitted without the terms."""
        without = copy.copy(self)
        without.exclude(terms)
        change = self.coefficients if len(terms) == len(self._block.terms) else self.coefficients - without.coefficients
        return self._block.sum_of_squares(change)

    def exclude(self, terms: Sequence[Term]) -> None:
        """Condition on the terms' coefficients being 0. Do nothing if they are all of the block's terms."""
        if len(terms) == len(self._block.terms):
            return
        positions = self._block.positions_of(terms)
        covariances = self._covariance[:, :, positions]
        regression = covariances @ np.linalg.inv(covariances[:, positions])
        self.coefficients = self.coefficients - np.einsum("tij,tj->ti", regression, self.coefficients[:, positions])
        self._covariance = self._covariance - regression @ covariances.transpose(0, 2, 1)

    def effects(self, terms: Sequence[Term]) -> np.ndarray:
        """Return what the terms add to the scores under the posterior mean, as [target, record]."""
        block = self._block
        effects = np.zeros((len(self.coefficients), terms[0].cells.size))
        for term in terms:
            coefficients = self.coefficients.take(block.positions[term], axis=1)
            table = coefficients if term.basis is None else coefficients @ term.basis
            block.algebra.add_from_table(table, term.cells, effects)
        return effects
