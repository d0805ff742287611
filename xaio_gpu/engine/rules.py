"""From the patterns' sums to the game that a back end solves. docs/method.md defines it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..backends import Backend
from ..backends.game import Game, Prior, worth, worth_bits
from ..learning.lesson import Lesson
from ..learning.sample import FEWEST_ROWS
from ..learning.tables import Tables
from ..passes.patterns import Patterns
from ..passes.sums import FixedPoint, Sums
from ..prepare.target_form import TargetForm

PRIOR_BITS = 44  # leaves float64 room to add up every term exactly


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


def as_prior(tables: Tables, levels: Sequence[int], codes: Sequence[np.ndarray], places: Sequence[int]) -> Prior:
    """From tables over features of so many levels. Each has a place in the game, and a level for each code.

    As it stands, it counts only for empty cohorts.
    """
    in_game = {}
    for features, table in tables.items():
        by_level = table.reshape(-1, *(levels[j] for j in features))
        by_code = by_level[np.ix_(np.arange(len(table)), *(codes[j] for j in features))]
        term = [places[j] for j in features]
        reordered = by_code.transpose(0, *(1 + np.argsort(term)))
        in_game[tuple(sorted(term))] = _as_integers(reordered.reshape(len(table), -1), len(places))
    return Prior(0.0, 1.0, in_game, [codes[j].size for j in np.argsort(places)])


def learnt_prior(lesson: Lesson, codes: Sequence[np.ndarray], places: Sequence[int], form: TargetForm) -> Prior:
    """The lesson's, in the scale of the game."""
    ceiling = lesson.width / form.span
    tables = {features: table * ceiling for features, table in lesson.tables.items()}
    levels = [column.levels for column in lesson.design.model.columns]
    one_row = lesson.redundancy.mass_of_a_row
    strengths = lesson.strengths
    least = strengths.least_cohort * one_row * (1 - 1e-9)  # Rounding in the weights must not shut a cohort out.
    return replace(
        as_prior(tables, levels, codes, places), strength=strengths.cohort * one_row, least=least, ceiling=ceiling
    )


def _full_prior(prior: Prior, codes: np.ndarray, backend: Backend) -> np.ndarray:
    """[target, pattern]: g(all)."""
    return np.array([backend.sum_terms(prior, codes, target) for target in range(len(prior.values))])


def _too_small(rows: np.ndarray, fewest_rows: float) -> np.ndarray:
    """A mask of the patterns whose own mean stays out of the game.

    If they held only a few rows in all, their targets would follow from the base value, so the next size joins them.
    """
    is_small = rows < fewest_rows - 1e-6
    if 0 < rows[is_small].sum() < FEWEST_ROWS and not is_small.all():
        is_small |= rows == rows[~is_small].min()
    return is_small


def _levelled(prior: Prior, plain: Game, backend: Backend) -> Prior:
    """The prior with g(∅) at the base value, and every term at a mean of 0 over all rows, not just the sample's."""
    mass = int(plain.count.sum())

    def as_cells(means: Sequence[float]) -> np.ndarray:
        return _as_integers(np.array(means)[:, None] * 2.0 ** -worth_bits(plain.width), plain.width)

    tables: Tables = {(): as_cells(plain.base.tolist())}
    for term, table in prior.tables.items():
        if term:
            shares = backend.tally(backend.pack([plain.features[j] for j in term]), plain.count) / mass
            tables[term] = table - as_cells([math.fsum(cells * shares) for cells in table])  # in any order of levels
    return replace(prior, tables=tables)


def smoothed_game(plain: Game, prior: Prior, rows: np.ndarray, lesson: Lesson, backend: Backend) -> Game:
    """Each pattern's mean is shrunk toward the prior, and a small one's entirely, so no row's target is in the game.

    Its `own` and `base` are as yet only what the cohorts add to the prior, which is what a back end solves.
    """
    if lesson.adds_up:  # Probabilities that were rounded miss 1 by a little.
        plain = replace(plain, base=np.rint(plain.base / plain.base.sum() * 2.0 ** worth_bits(plain.width)))
    prior = _levelled(prior, plain, backend)
    summed = _full_prior(prior, Patterns(plain.features).codes(), backend)
    # Totals of a 0/1 target have had no need of fraction bits so far.
    full_range = int(plain.count.sum()) * 2.0 ** worth_bits(plain.width) / plain.scale
    more_bits = max(0, 53 - int(full_range).bit_length())
    scale = plain.scale / 2.0**more_bits
    redundancy = lesson.redundancy
    own_share = plain.count / (plain.count + lesson.strengths.pattern * redundancy.mass_of_a_row)
    own_share[_too_small(rows, redundancy.fewest_rows)] = 0
    expected = summed.clip(0, prior.ceiling * 2.0 ** worth_bits(plain.width)) / scale * plain.count
    total = np.rint(expected + own_share * ((plain.total << more_bits) - expected)).astype(np.int64)
    own = worth(np, total, plain.count, scale, prior, summed)
    return Game(plain.features, plain.count, total, scale, own, np.zeros_like(plain.base), prior)


def beyond_the_prior(game: Game, backend: Backend) -> Game:
    """What is left for a back end to solve: the game of what the cohorts add to the prior."""
    prior = game.prior
    assert prior is not None
    summed = _full_prior(prior, Patterns(game.features).codes(), backend)
    own = worth(np, game.total, game.count, game.scale, prior, summed)
    return replace(game, own=own, base=game.base - prior.tables[()][:, 0])


def _bring_within_range(values: np.ndarray, own: np.ndarray, top: int, unit: float) -> None:
    """One target's values [row, feature] and V(all), in place. The features that push a worth out give that back."""
    rows = np.flatnonzero((own < 0) | (own > top))
    within = own[rows].clip(0, top)
    excess = (own[rows] - within) * unit
    pushes = np.maximum(values[rows] * np.sign(excess)[:, None], 0)
    pushed = sum(pushes.T)
    values[rows] -= pushes * (excess / np.where(pushed > 0, pushed, 1))[:, None]
    own[rows] = within


def _balance(values: np.ndarray, own: np.ndarray, whole: int) -> None:
    """In place. What bringing them within range has added to the classes' sum is taken back in their ratio."""
    shares = own / sum(own)
    excess = sum(values)
    for of_class, share in zip(values, shares, strict=True):
        of_class -= share[:, None] * excess
    own[:] = np.rint(shares * whole)


def with_the_prior(
    game: Game, codes: np.ndarray, values: np.ndarray, own: np.ndarray, form: TargetForm, backend: Backend
) -> None:
    """Turn what the cohorts add, as values [target, row, feature] and V(all), into the whole game's, in place."""
    prior = game.prior
    assert prior is not None
    unit = 2.0 ** -worth_bits(game.width)
    for target, (of_target, worths) in enumerate(zip(values, own, strict=True)):
        worths += backend.sum_terms(prior, codes, target, of_target)
        _bring_within_range(of_target, worths, round(prior.ceiling / unit), unit)
    if form.needs_balancing:
        _balance(values, own, int(game.base.sum()))


def solved(
    game: Game, solve: Callable[[Game], np.ndarray], form: TargetForm, backend: Backend
) -> tuple[Game, np.ndarray]:
    """The whole game, and its Shapley values [target, pattern, feature]."""
    if game.prior is None:
        return game, solve(game)
    values = solve(game)
    whole = replace(game, own=game.own.copy(), base=game.base + game.prior.tables[()][:, 0])
    with_the_prior(whole, Patterns(game.features).codes(), values, whole.own, form, backend)
    return whole, values
