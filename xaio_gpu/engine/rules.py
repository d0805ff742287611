"""From the patterns' sums to the game that a back end solves. docs/method.md defines it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.game import Game, Prior, worth, worth_bits
from ..learning.lesson import Lesson
from ..learning.sample import FEWEST_ROWS
from ..learning.tables import Tables
from ..passes.patterns import Patterns
from ..passes.sums import FixedPoint, Sums
from ..prepare.target_form import TargetForm

PRIOR_BITS = 40  # leaves float64 room to add up every term exactly


def plain_game(patterns: Patterns, sums: Sums, fixed: FixedPoint) -> Game:
    """LIDE's: a cohort is worth its mean."""
    fraction_bits = 0 if fixed.weighting else fixed.bits  # Weighted totals are in the units of the weights.
    scale = 2.0 ** (worth_bits(len(patterns.features)) - fraction_bits)
    own = worth(np, sums.total, sums.mass, scale, None, None)
    base = np.rint(sums.total.sum(axis=1) * scale / int(sums.mass.sum())).astype(np.int64)
    return Game(patterns.features, sums.mass, sums.total, scale, own, base)


def _as_integers(values: np.ndarray, width: int) -> np.ndarray:
    """In the units of V."""
    bits = worth_bits(width)
    kept_bits = min(bits, PRIOR_BITS)
    return np.rint(values * 2.0**kept_bits).astype(np.int64) << bits - kept_bits


def as_prior(
    tables: Tables, levels: Sequence[int], codes: Sequence[np.ndarray], places: Sequence[int], strength: float
) -> Prior:
    """From tables over features of so many levels. Each has a place in the game, and a level for each code."""
    in_game = {}
    for features, table in tables.items():
        by_level = table.reshape(-1, *(levels[j] for j in features))
        by_code = by_level[np.ix_(np.arange(len(table)), *(codes[j] for j in features))]
        term = [places[j] for j in features]
        reordered = by_code.transpose(0, *(1 + np.argsort(term)))
        in_game[tuple(sorted(term))] = _as_integers(reordered.reshape(len(table), -1), len(places))
    return Prior(strength, in_game, [codes[j].size for j in np.argsort(places)])


def learnt_prior(lesson: Lesson, codes: Sequence[np.ndarray], places: Sequence[int], form: TargetForm) -> Prior:
    """The lesson's, in the scale of the game."""
    ceiling = lesson.width / form.span
    tables = {features: table * ceiling for features, table in lesson.tables.items()}
    levels = [column.levels for column in lesson.design.model.columns]
    prior = as_prior(tables, levels, codes, places, lesson.strengths.cohort * lesson.redundancy.mass_of_a_row)
    return replace(prior, ceiling=ceiling)


def full_prior(prior: Prior, features: Sequence[Codes], backend: Backend) -> np.ndarray:
    """[target, pattern]: the sum of all terms."""
    summed = np.repeat(prior.tables[()], features[0].values.size, axis=1)
    for term, table in prior.tables.items():
        if term:
            cells = backend.pack([features[j] for j in term]).values
            for of_target, values in zip(summed, table, strict=True):
                of_target += backend.take(values, cells)
    return summed


def _too_small(rows: np.ndarray, fewest_rows: float) -> np.ndarray:
    """A mask of the patterns whose own mean stays out of the game.

    If they held only a few rows in all, their targets would follow from the base value, so the next size joins them.
    """
    is_small = rows < fewest_rows - 1e-6
    if 0 < rows[is_small].sum() < FEWEST_ROWS and not is_small.all():
        is_small |= rows == rows[~is_small].min()
    return is_small


def _levelled(prior: Prior, summed: np.ndarray, plain: Game) -> tuple[Prior, np.ndarray]:
    """The prior and its sums, moved so that the mean over all rows is the base value, also once it is cut off."""
    mass = plain.count / plain.count.sum()
    shift = np.zeros((len(summed), 1), np.int64)
    for _ in range(3):
        gap = plain.base - ((summed + shift).clip(0, prior.top) * mass).sum(axis=1)
        shift += _as_integers(gap[:, None] * 2.0 ** -worth_bits(plain.width), plain.width)
    return replace(prior, tables={**prior.tables, (): prior.tables[()] + shift}), summed + shift


def smoothed_game(plain: Game, prior: Prior, rows: np.ndarray, lesson: Lesson, backend: Backend) -> Game:
    """Each pattern's mean is shrunk toward the prior, and a small one's entirely, so no row's target is in the game."""
    prior, summed = _levelled(prior, full_prior(prior, plain.features, backend), plain)
    # Totals of a 0/1 target have had no need of fraction bits so far.
    full_range = int(plain.count.sum()) * 2.0 ** worth_bits(plain.width) / plain.scale
    more_bits = max(0, 53 - int(full_range).bit_length())
    scale = plain.scale / 2.0**more_bits
    redundancy = lesson.redundancy
    own_share = plain.count / (plain.count + lesson.strengths.pattern * redundancy.mass_of_a_row)
    own_share[_too_small(rows, redundancy.fewest_rows)] = 0
    expected = summed.clip(0, prior.top) / scale * plain.count
    total = np.rint(expected + own_share * ((plain.total << more_bits) - expected)).astype(np.int64)
    own = worth(np, total, plain.count, scale, prior, summed)
    return replace(plain, total=total, scale=scale, own=own, prior=prior)


def balance(values: np.ndarray, own: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The values [target, pattern, feature] and V(all) of the game in which the classes' worths add up to 1.

    Cutting the prior off at 0 adds to a coalition's sum. That excess is taken back in the ratio of the row's worths.
    """
    shares = own / sum(own)
    excess = sum(values)
    return values - shares[:, :, None] * excess, np.rint(shares * 2.0 ** worth_bits(width)).astype(np.int64)


def balanced(game: Game, values: np.ndarray, form: TargetForm) -> tuple[Game, np.ndarray]:
    """A solved game, balanced if it needs that."""
    if game.prior is None or not form.needs_balancing:
        return game, values
    values, own = balance(values, game.own, game.width)
    return replace(game, own=own), values
