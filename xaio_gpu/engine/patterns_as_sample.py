"""A game's own patterns as a sample to learn from. A fit without a prior has no other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backends.game import Game, Prior, worth_bits
from ..learning.curve import fit_curve
from ..learning.design import ROUNDS
from ..learning.effects import Model
from ..learning.sample import Column, Observed, number_patterns
from ..learning.tables import prior_tables
from ..passes.draw import MOST_LINES
from ..prepare.codebook import Coding
from .rules import as_prior, with_curve


class PatternSample(NamedTuple):
    """The columns are in selection order."""

    patterns: np.ndarray  # the game's, that were drawn
    columns: list[Column]
    observed: Observed


def _ranks(coding: Coding) -> np.ndarray:
    return coding.ranks(np.ones(coding.labels.size, bool))


def means_of(game: Game) -> np.ndarray:
    """[target, pattern], between 0 and 1."""
    return game.total * (game.scale * 2.0 ** -worth_bits(game.width)) / game.count


def as_sample(
    game: Game, codebook: Sequence[Coding], places: Sequence[int], evidence: np.ndarray, scatter: np.ndarray
) -> PatternSample:
    """Up to MOST_LINES patterns, large ones more readily, in an order that a Categorical's own does not affect."""
    columns = [
        Column(_ranks(coding)[game.features[place].values], coding.labels.size, coding.amount_codes.size)
        for coding, place in zip(codebook, places, strict=True)
    ]
    _, patterns = number_patterns(columns)
    chances = np.ones(patterns.size)
    if patterns.size > MOST_LINES:
        priorities = np.random.RandomState(0).random_sample(patterns.size) / evidence[patterns]
        bound = np.partition(priorities, MOST_LINES)[MOST_LINES]
        patterns = patterns[priorities < bound]
        chances = np.minimum(evidence[patterns] * bound, 1)
    mass = game.count[patterns] / chances
    observed = Observed.of(means_of(game)[:, patterns], mass, evidence[patterns], scatter[:, patterns])
    return PatternSample(patterns, [column.take(patterns) for column in columns], observed)


def fallback_prior(game: Game, codebook: Sequence[Coding], places: Sequence[int], support: np.ndarray) -> Prior:
    """For the empty cohorts of new rows. A pattern's rows are taken to vary about as much as the patterns' means do."""
    means = means_of(game)
    scatter = np.minimum(means.var(axis=1, keepdims=True) * (1 - 1 / support), means * (1 - means))
    _, columns, observed = as_sample(game, codebook, places, support.astype(np.float64), scatter)
    model = Model(columns, observed, ROUNDS)
    codes = [_ranks(coding) for coding in codebook]
    prior = as_prior(prior_tables(model), [column.levels for column in columns], codes, places)
    return with_curve(prior, fit_curve(model), codes, places)
