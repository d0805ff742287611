"""Solves the combinations that a history lacks: each against all patterns or, if they are many, all in one game."""

import numpy as np

from ..backends import Backend, Runner, work
from ..backends.arrays import Advance
from ..backends.game import Game, Solved
from ..options import Option, OptionError

WORTH_IN_STEPS = 6  # about how much longer a worth of a whole solve takes than a step of matching


def _check(rows: int, steps: float, max_work: float) -> None:
    if steps > max_work:
        raise OptionError(
            f"{rows:,} of these rows are combinations that the history lacks, and explaining them takes "
            f"{steps:.2g} steps, past ",
            Option("max_work"),
            f"={max_work:.2g}. Explain fewer rows at a time, or raise ",
            Option("max_work"),
            ".",
        )


def _worths_in_bulk(game: Game, rows: int, steps_one_by_one: int) -> float:
    """The work of a solve that so many rows join; 0 if that would take longer than matching each."""
    if steps_one_by_one <= work.STEPS_TO_START:
        return 0
    worths = work.worths_of(game, rows)
    return worths if WORTH_IN_STEPS * worths + work.STEPS_TO_START < steps_one_by_one else 0


def _one_by_one(game: Game, rows: np.ndarray, steps: int, runner: Runner, advance: Advance) -> Solved:
    assert game.prior is not None
    values, own = runner.run(
        lambda backend: backend.solve_unseen(game, rows.T, advance),
        gpu_pays=steps >= work.GPU_FROM_UNSEEN_STEPS,
        steps=steps * game.width,
    )
    host = runner.host_for(steps=10 * own.size * len(game.prior.tables))
    return host.finish(game.of_new_rows(rows, own), values)


def solve_unseen(
    game: Game, rows: np.ndarray, max_work: float, runner: Runner, advance: Advance, *, on_device: bool
) -> Solved:
    """Of the distinct codes[feature, row], with −1 for a value never seen. Both ways give the same bits.

    `on_device` says whether the rows have been there so far.
    """
    targets = len(game.base)
    size = rows.shape[1]
    steps_of_a_row = targets * (game.count.size + game.width * 2**game.width)
    in_bulk = rows.min(axis=0) >= 0  # A value never seen agrees with every pattern, which a pattern's cannot.
    bulk_rows = int(in_bulk.sum())
    bulk_worths = _worths_in_bulk(game, bulk_rows, bulk_rows * steps_of_a_row)
    in_bulk &= bulk_worths > 0
    steps = int((~in_bulk).sum()) * steps_of_a_row
    _check(size, steps + bulk_worths, max_work)
    bulk_share = bulk_worths / (bulk_worths + steps)

    def all_at_once(backend: Backend) -> Solved:
        wider = backend.with_new_rows(game, rows[:, in_bulk])
        return backend.solve(wider, lambda done: advance(done * bulk_share), first=game.count.size)

    values = np.empty((targets, size, game.width))
    own = np.empty((targets, size), np.int64)
    if bulk_worths:
        gpu_pays = on_device or bulk_worths >= work.GPU_FROM_WORTHS
        values[:, in_bulk], own[:, in_bulk] = runner.run(all_at_once, gpu_pays=gpu_pays)
    if steps:
        values[:, ~in_bulk], own[:, ~in_bulk] = _one_by_one(
            game, rows[:, ~in_bulk], steps, runner, lambda done: advance(done * (1 - bulk_share))
        )
    return Solved(values, own)
