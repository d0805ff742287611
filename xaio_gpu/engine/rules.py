"""From the patterns' sums to the game that a back end solves. docs/method.md defines it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends import Backend
from ..backends.arrays import to_host
from ..backends.finishing import Shrinking
from ..backends.game import LOG_ODDS_UNIT, Game, Prior, worth, worth_bits
from ..learning.curve import Curve
from ..learning.lesson import Lesson
from ..learning.sample import FEWEST_ROWS
from ..learning.tables import Tables, centred_tables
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
    return Game(patterns.codes, patterns.levels, sums.mass, sums.total, scale, own, base)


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


def with_curve(prior: Prior, curve: Curve | None, codes: Sequence[np.ndarray], places: Sequence[int]) -> Prior:
    """The prior with the curve that was fitted beside it, if there is one."""
    if curve is None:
        return prior
    tables = {features: table / LOG_ODDS_UNIT for features, table in centred_tables(curve.model).items()}
    levels = [column.levels for column in curve.model.columns]
    return replace(prior, curve=as_prior(tables, levels, codes, places), margin=curve.margin)


def learnt_prior(lesson: Lesson, codes: Sequence[np.ndarray], places: Sequence[int], form: TargetForm) -> Prior:
    """The lesson's, in the scale of the game."""
    low, high = lesson.target_range
    ceiling = (high - low) / form.span
    tables = {features: table * ceiling for features, table in lesson.tables.items()}
    levels = [column.levels for column in lesson.design.model.columns]
    one_row = lesson.redundancy.mass_of_a_row
    strengths = lesson.strengths
    least = strengths.least_cohort * one_row * (1 - 1e-9)  # Rounding in the weights must not shut a cohort out.
    prior = with_curve(as_prior(tables, levels, codes, places), lesson.design.curve, codes, places)
    return replace(prior, strength=strengths.cohort * one_row, least=least, ceiling=ceiling)


def _too_small(rows: np.ndarray, fewest_rows: float) -> np.ndarray:
    """A mask of the patterns whose own mean stays out of the game.

    If they held only a few rows in all, their targets would follow from the base value, so the next size joins them.
    """
    is_small = rows < fewest_rows - 1e-6
    if 0 < rows[is_small].sum() < FEWEST_ROWS and not is_small.all():
        is_small |= rows == rows[~is_small].min()
    return is_small


def _levelled(prior: Prior, plain: Game, mass: int, backend: Backend) -> Prior:
    """The prior with g(∅) at the base value, and every term at a mean of 0 over all rows, not just the sample's."""
    features = plain.features

    def as_cells(means: Sequence[float]) -> np.ndarray:
        return _as_integers(np.array(means)[:, None] * 2.0 ** -worth_bits(plain.width), plain.width)

    tables: Tables = {(): as_cells(plain.base.tolist())}
    for term, table in prior.tables.items():
        if term:
            shares = to_host(backend.tally_together([features[j] for j in term], plain.count)) / mass
            tables[term] = table - as_cells([math.fsum(cells * shares) for cells in table])  # in any order of levels
    return replace(prior, tables=tables)


def smoothed_game(plain: Game, prior: Prior, rows: np.ndarray, lesson: Lesson, backend: Backend) -> Game:
    """Each pattern's mean is shrunk toward the prior, and a small one's entirely, so no row's target is in the game.

    Its `own` and `base` are as yet only what the cohorts add to the prior, which is what a back end solves.
    """
    if lesson.adds_up:  # Probabilities that were rounded miss 1 by a little.
        shares = plain.base / plain.base.sum()
        plain = replace(plain, base=np.rint(shares * 2.0 ** worth_bits(plain.width)).astype(np.int64))
    mass = int(plain.count.sum())
    moved = plain.moved(backend.put)
    prior = _levelled(prior, moved, mass, backend)
    # Totals of a 0/1 target have had no need of fraction bits so far.
    full_range = mass * 2.0 ** worth_bits(plain.width) / plain.scale
    more_bits = max(0, 53 - int(full_range).bit_length())
    scale = plain.scale / 2.0**more_bits
    redundancy = lesson.redundancy
    strength = lesson.strengths.pattern * redundancy.mass_of_a_row
    shrinking = Shrinking(strength, ~_too_small(rows, redundancy.fewest_rows), more_bits)
    total, own = backend.shrink(replace(moved, scale=scale, prior=prior), shrinking)
    base = np.zeros_like(plain.base)
    return Game(plain.codes, plain.levels, plain.count, total, scale, own, base, prior, lesson.adds_up)
