"""The default engine's work per pattern, before a solve and after it. `patterns.cu` repeats it step for step.

After the solve, it goes from what the cohorts add to the whole game's Shapley values. Each step adds a game whose
values are known, so the result is still exact. All work in place, on values[row, feature] and V(all).
"""

from typing import NamedTuple, Protocol

import numpy as np

from .game import LOG_ODDS_UNIT, Game, Prior, on_the_curve, worth, worth_bits

FAR_OFF = 0.5  # of the range, from which the plain sum's values are not trusted at all
FAINT = 1e-6  # of a feature's push, that counts even if it goes the other way


class SumTerms(Protocol):
    """As `Backend.sum_terms`."""

    def __call__(self, prior: Prior, codes: np.ndarray, target: int, values: np.ndarray | None = None) -> np.ndarray:
        """g(all)."""


class Shrinking(NamedTuple):
    """How much of its own mean each pattern keeps."""

    strength: float  # β, in the units of the game's counts
    is_heard: np.ndarray  # [pattern]: whether it keeps any
    more_bits: int  # of fraction, that the totals gain


def _expected(
    prior: Prior, codes: np.ndarray, target: int, sum_terms: SumTerms, pushes: np.ndarray | None = None
) -> np.ndarray:
    """p, in the units of V. With a curve, each feature's log-odds are added to `pushes`."""
    assert prior.curve is not None
    whole = 2.0 ** worth_bits(len(codes))
    log_odds = sum_terms(prior.curve, codes, target, pushes) * (LOG_ODDS_UNIT / whole)
    return on_the_curve(log_odds, prior.margin) * (prior.ceiling * whole)


def shrink(game: Game, shrinking: Shrinking, sum_terms: SumTerms) -> tuple[np.ndarray, np.ndarray]:
    """The totals with each pattern's mean shrunk toward the prior, and then what its cohort adds to the prior."""
    prior = game.prior
    assert prior is not None
    own_share = game.count / (game.count + shrinking.strength) * shrinking.is_heard
    total = np.empty(game.total.shape, np.int64)
    own = np.empty_like(total)
    for target, real_total in enumerate(game.total):
        summed = sum_terms(prior, game.codes, target)
        if prior.curve:
            expected = _expected(prior, game.codes, target, sum_terms)
        else:
            expected = summed.astype(np.float64).clip(0, prior.ceiling * 2.0 ** worth_bits(game.width))
        expected = expected / game.scale * game.count
        total[target] = np.rint(expected + own_share * ((real_total << shrinking.more_bits) - expected))
        own[target] = worth(np, total[target], game.count, game.scale, prior, summed)
    return total, own


def _shared_out(change: np.ndarray, claims: np.ndarray) -> np.ndarray:
    """Each row's change, in the ratio of the features' claims."""
    claimed = sum(claims.T)
    return claims * (change / np.where(claimed > 0, claimed, 1))[:, None]


def _bring_within_range(values: np.ndarray, own: np.ndarray, prior: Prior) -> None:
    """The features that push a worth out of the range give that back."""
    unit = 2.0 ** -worth_bits(values.shape[1])
    top = round(prior.ceiling / unit)
    rows = np.flatnonzero((own < 0) | (own > top))
    if rows.size:
        within = own[rows].clip(0, top)
        excess = (own[rows] - within) * unit
        values[rows] += _shared_out(-excess, np.maximum(values[rows] * np.sign(excess)[:, None], 0))
        own[rows] = within


def _follow_the_curve(game: Game, target: int, values: np.ndarray, own: np.ndarray, sum_terms: SumTerms) -> None:
    """Move each worth to what the curve and the row's own pattern say. The features that push that way there do it.

    The further off the plain sum was, the less its values are trusted: the curve shares out their place too.
    """
    prior = game.prior
    assert prior is not None
    unit = 2.0 ** -worth_bits(game.width)
    unbounded = own.copy()
    _bring_within_range(values, own, prior)
    pushes = np.zeros(values.shape)
    wanted = _expected(prior, game.codes, target, sum_terms, pushes)
    count = game.count
    heard = (game.total[target] * game.scale - count * wanted) / (np.maximum(count, 1) + prior.strength)
    wanted += heard * (count >= prior.least)
    is_moved = (game.codes.min(axis=0) >= 0) & pushes.any(axis=1)  # The curve knows nothing of a value never seen.
    moved = np.where(is_moved, np.rint(wanted).astype(np.int64), own)
    distrust = np.minimum(((moved - unbounded) * unit / (FAR_OFF * prior.ceiling)) ** 2, 1) * is_moved
    trust = 1 - distrust
    values *= trust[:, None]
    faint = FAINT * np.abs(pushes)
    for change in (trust * (moved - own) * unit, distrust * (moved - game.whole_base[target]) * unit):
        values += _shared_out(change, np.maximum(pushes * np.sign(change)[:, None], faint))
    values += 0.0  # Whether a 0 came out negative depends on the processor.
    own[:] = moved


def _balance(values: np.ndarray, own: np.ndarray, whole: int) -> None:
    """What those steps have added to the classes' sum is taken back in their ratio."""
    floored = np.maximum(own, 1)  # The curve may give no class a chance.
    shares = floored / sum(floored)
    excess = sum(values)
    for of_class, share in zip(values, shares, strict=True):
        of_class -= share[:, None] * excess
    own[:] = np.rint(shares * whole)


def finish(game: Game, values: np.ndarray, sum_terms: SumTerms) -> np.ndarray:
    """Turn the game's values[target, pattern, feature] into the whole game's, and return that one's V(all)."""
    prior = game.prior
    assert prior is not None
    own = game.own.copy()
    for target, (of_target, worths) in enumerate(zip(values, own, strict=True)):
        worths += sum_terms(prior, game.codes, target, of_target)
        if prior.curve:
            _follow_the_curve(game, target, of_target, worths, sum_terms)
        else:
            _bring_within_range(of_target, worths, prior)
    if game.adds_up:
        _balance(values, own, int(game.whole_base.sum()))
    return own
