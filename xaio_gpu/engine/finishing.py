"""From what the cohorts add, which a back end has solved, to the whole game's Shapley values.

Each step adds a game whose values are known, so the result is still exact. All work in place, on values[row, feature]
and V(all).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..backends import Backend
from ..backends.game import Game, worth_bits
from ..passes.patterns import Patterns
from ..prepare.target_form import TargetForm
from .rules import expected_of

FAR_OFF = 0.5  # of the range, from which the plain sum's values are not trusted at all
FAINT = 1e-6  # of a feature's push, that counts even if it goes the other way


def _share_out(values: np.ndarray, rows: np.ndarray | slice, change: np.ndarray, claims: np.ndarray) -> None:
    """Add each row's change to its values, in the ratio of the features' claims."""
    claimed = sum(claims.T)
    values[rows] += claims * (change / np.where(claimed > 0, claimed, 1))[:, None]


def _bring_within_range(values: np.ndarray, own: np.ndarray, game: Game) -> None:
    """The features that push a worth out of the range give that back."""
    assert game.prior is not None
    unit = 2.0 ** -worth_bits(game.width)
    top = round(game.prior.ceiling / unit)
    rows = np.flatnonzero((own < 0) | (own > top))
    within = own[rows].clip(0, top)
    excess = (own[rows] - within) * unit
    _share_out(values, rows, -excess, np.maximum(values[rows] * np.sign(excess)[:, None], 0))
    own[rows] = within


def _follow_the_curve(
    game: Game, codes: np.ndarray, are_fitted: bool, target: int, values: np.ndarray, own: np.ndarray, backend: Backend
) -> None:
    """Move each worth to what the curve and the row's own pattern say. The features that push that way there do it.

    The further off the plain sum was, the less its values are trusted: the curve shares out their place too.
    """
    prior = game.prior
    assert prior is not None
    unit = 2.0 ** -worth_bits(game.width)
    unbounded = own.copy()
    _bring_within_range(values, own, game)
    pushes = np.zeros(values.shape)
    wanted = expected_of(prior, codes, target, backend, pushes)
    if are_fitted:
        count = game.count
        heard = (game.total[target] * game.scale - count * wanted) / (count + prior.strength)
        wanted += heard * (count >= prior.least)
    is_moved = (codes.min(axis=1) >= 0) & pushes.any(axis=1)  # The curve knows nothing of a value never seen.
    moved = np.where(is_moved, np.rint(wanted).astype(np.int64), own)
    distrust = np.minimum(((moved - unbounded) * unit / (FAR_OFF * prior.ceiling)) ** 2, 1) * is_moved
    trust = 1 - distrust
    values *= trust[:, None]
    for change in (trust * (moved - own) * unit, distrust * (moved - game.base[target]) * unit):
        _share_out(values, slice(None), change, np.maximum(pushes * np.sign(change)[:, None], FAINT * np.abs(pushes)))
    own[:] = moved


def _balance(values: np.ndarray, own: np.ndarray, whole: int) -> None:
    """What those steps have added to the classes' sum is taken back in their ratio."""
    floored = np.maximum(own, 1)  # The curve may give no class a chance.
    shares = floored / sum(floored)
    excess = sum(values)
    for of_class, share in zip(values, shares, strict=True):
        of_class -= share[:, None] * excess
    own[:] = np.rint(shares * whole)


def finish(
    game: Game, new_rows: np.ndarray | None, values: np.ndarray, own: np.ndarray, form: TargetForm, backend: Backend
) -> None:
    """Of every target, for these codes[row, feature] that the game lacks or, without any, for its own patterns."""
    prior = game.prior
    assert prior is not None
    codes = Patterns(game.features).codes() if new_rows is None else new_rows
    for target, (of_target, worths) in enumerate(zip(values, own, strict=True)):
        worths += backend.sum_terms(prior, codes, target, of_target)
        if prior.curve:
            _follow_the_curve(game, codes, new_rows is None, target, of_target, worths, backend)
        else:
            _bring_within_range(of_target, worths, game)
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
    finish(whole, None, values, whole.own, form, backend)
    return whole, values
