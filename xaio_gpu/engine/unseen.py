"""Solves the combinations that a history lacks: each against all patterns or, if they are many, all in one game."""

from dataclasses import replace

import numpy as np

from ..backends import PLAIN, Runner, work
from ..backends.arrays import Advance, Codes
from ..backends.game import Game
from ..passes.patterns import Patterns
from .rules import beyond_the_prior

WORTH_IN_STEPS = 6  # about how much longer a worth of a whole solve takes than a step of matching


def _with_empty_patterns(game: Game, rows: np.ndarray, runner: Runner) -> tuple[Game, np.ndarray]:
    """The game in which these rows are patterns of no rows, and their places there."""
    pairs = zip(game.features, rows.T, strict=True)
    index, patterns = Patterns.number([Codes(np.append(old.values, new), old.size) for old, new in pairs], PLAIN)
    old_places, new_places = np.split(index.values, [game.count.size])
    count = np.zeros(patterns.size, np.int64)
    total = np.zeros((len(game.base), patterns.size), np.int64)
    count[old_places] = game.count
    total[:, old_places] = game.total
    return beyond_the_prior(
        replace(game, features=patterns.features, count=count, total=total), runner.host
    ), new_places


def _check(rows: int, steps: float, max_work: float) -> None:
    if steps > max_work:
        raise ValueError(
            f"{rows:,} of these rows are combinations that the history lacks, and explaining them takes "
            f"{steps:.2g} steps, past max_work={max_work:.2g}. Explain fewer rows at a time, or raise max_work."
        )


def solve_unseen(
    game: Game, rows: np.ndarray, max_work: float, runner: Runner, advance: Advance
) -> tuple[np.ndarray, np.ndarray]:
    """What the cohorts add to the prior, as Shapley values [target, row, feature] and V(all).

    The rows of codes are distinct, with −1 for a value never seen. Both ways give the same bits.
    """
    targets = len(game.base)
    steps_of_a_row = targets * (game.count.size + game.width * 2**game.width)
    in_bulk = rows.min(axis=1) >= 0  # A value never seen agrees with every pattern, which a pattern's cannot.
    bulk_rows = int(in_bulk.sum())
    bulk_worths = work.most_worths(game.levels, game.count.size + bulk_rows, targets)
    if WORTH_IN_STEPS * bulk_worths + work.STEPS_TO_START >= bulk_rows * steps_of_a_row:
        in_bulk[:] = False
        bulk_worths = 0
    steps = int((~in_bulk).sum()) * steps_of_a_row
    _check(len(rows), steps + bulk_worths, max_work)

    values = np.empty((targets, len(rows), game.width))
    own = np.empty((targets, len(rows)), np.int64)
    bulk_share = bulk_worths / (bulk_worths + steps)
    if bulk_worths:
        wider, places = _with_empty_patterns(game, rows[in_bulk], runner)
        solved = runner.solve(wider, lambda done: advance(done * bulk_share), gpu_pays=work.gpu_pays(wider))
        values[:, in_bulk] = solved[:, places]
        own[:, in_bulk] = wider.own[:, places]
    if steps:
        rest = game.without_priors_base
        values[:, ~in_bulk], own[:, ~in_bulk] = runner.run(
            lambda backend: backend.solve_unseen(rest, rows[~in_bulk], lambda done: advance(done * (1 - bulk_share))),
            gpu_pays=steps >= work.GPU_FROM_UNSEEN_STEPS,
            steps=steps * game.width,
        )
    return values, own
