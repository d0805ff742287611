"""Whether a term's effect is more than a search through noise would have found.

A *score* is a test's statistic as a standard normal one. Scores and bars only ever decide between choices, so the
library's own linear algebra may work them out.
"""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common.stats import bonferroni_threshold
from .penalised_fit import AdditiveModel, Block
from .terms import Term

USUAL_RISK = 0.05
RATIOS = 4.0 ** np.arange(-3, 12)  # tried for a term's variance, over that of the noise in its best known direction


class EffectTest(NamedTuple):
    """A feature's clearest test."""

    score: float
    ln_tries: float  # ln of the number of tests that the search could have ended with instead

    def needed(self, risk: float) -> float:
        """Return the score that noise passes in any of those tests with at most this risk."""
        return search_threshold(self.ln_tries, risk)

    def chance_share(self, risk: float) -> float:
        """Return how much of the feature's effect chance could reach. It is above 1 for an effect that may be noise."""
        return self.needed(risk) / max(self.score, 1.0)


CERTAIN = EffectTest(math.inf, 0.0)
IDLE = EffectTest(0.0, 0.0)


def search_threshold(ln_tries: float, risk: float = USUAL_RISK) -> float:
    """Return the score that the best of so many tests of noise passes with this risk, by Bonferroni's rule."""
    return bonferroni_threshold(risk * math.exp(-min(ln_tries, 600)))


def evidence(information: np.ndarray, squares: np.ndarray, variance: float | np.ndarray) -> np.ndarray:
    """Return twice the log of the Bayes factor that one direction gives to an effect of this variance, against none.

    Args:
        information: One over the variance of the noise in that direction.
        squares: The squared estimate, times the information.
    """
    ratios = variance * information
    return squares * ratios / (1 + ratios) - np.log1p(ratios)


def score_of(information: np.ndarray, squares: np.ndarray) -> tuple[float, float]:
    """Return the score of some independent directions of one term, and the variance under which they are likeliest."""
    largest = float(information.max())
    if not largest > 0:
        return 0.0, 1e-12
    variances = RATIOS / 4.0 ** round(math.log(largest, 4))
    by_variance = evidence(information.ravel(), squares.ravel(), variances[:, None]).sum(axis=1)
    best = int(by_variance.round(6).argmax())
    statistic = float(by_variance[best])
    if information.size == 1:  # The test is two-sided, which costs about ln 4.
        statistic = float(squares.sum()) - math.log(4)
    return math.sqrt(max(statistic, 0.0)), float(variances[best])


def rough_score(model: AdditiveModel, term: Term, sums: np.ndarray, curvature: np.ndarray) -> tuple[float, float]:
    """Return `score_of` for a term that is not in the model, from the gradient and the curvature of its cells."""
    if term.basis is None:
        pull, information = term.project(sums), term.project(curvature)
    else:
        pull, information = sums @ term.basis.T, curvature @ term.basis.T**2
    return score_of(information / model.noise, pull**2 / np.maximum(information, 1e-300) / model.noise)


class Posterior:
    """What is known of a block's coefficients, while terms are taken out of it one after another."""

    def __init__(self, model: AdditiveModel, block: Block) -> None:
        self._block = block
        self._noise = model.noise
        self.coefficients = block.coefficients(model)
        self._covariance = np.broadcast_to(block.covariance, (len(self.coefficients), *block.covariance.shape[1:]))

    def positions(self, terms: Sequence[Term]) -> np.ndarray:
        """Return the places of the terms' coefficients."""
        return np.concatenate([self._block.positions[term] for term in terms])

    def directions(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        """Return the information and the squares of the terms' independent directions, given all other terms."""
        positions = self.positions(terms)
        penalties = self._block.used_penalties[positions]
        coefficients = self.coefficients[:, positions]
        if self._block.is_diagonal:
            information = np.broadcast_to(self._block.information, coefficients.shape)
            pull = coefficients * (information + penalties)
        else:
            precision = np.linalg.inv(self._covariance[:, positions[:, None], positions])
            information, turned = np.linalg.eigh(precision - np.diag(penalties))
            pull = np.einsum("tji,tjk,tk->ti", turned, precision, coefficients)
        is_known = information > 1e-7 * (information.max() + penalties.max())
        squares = pull**2 / np.where(is_known, information, np.inf)
        return information * is_known / self._noise, squares / self._noise

    def cost(self, terms: Sequence[Term]) -> float:
        """Return the weighted squares by which the scores would change without the terms, after a refit."""
        without = copy.copy(self)
        without.exclude(terms)
        change = self.coefficients if len(terms) == len(self._block.terms) else self.coefficients - without.coefficients
        return self._block.size_of(change)

    def exclude(self, terms: Sequence[Term]) -> None:
        """Go on as if the terms were not in the block."""
        if len(terms) == len(self._block.terms):
            return
        positions = self.positions(terms)
        across = self._covariance[:, :, positions]
        regression = across @ np.linalg.inv(across[:, positions])
        self.coefficients = self.coefficients - np.einsum("tij,tj->ti", regression, self.coefficients[:, positions])
        self._covariance = self._covariance - regression @ across.transpose(0, 2, 1)

    def effects(self, terms: Sequence[Term]) -> np.ndarray:
        """Return [target, line]: the terms' joint effect."""
        tables = (term.table(self.coefficients[:, self._block.positions[term]]) for term in terms)
        return np.sum([table.take(term.cells, axis=1) for table, term in zip(tables, terms, strict=True)], axis=0)
