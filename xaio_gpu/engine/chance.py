"""The importance that features reach when the target has nothing to do with them."""

from dataclasses import replace

import numpy as np

from ..backends import Runner
from ..backends.arrays import Advance
from ..prepare.targets import Targets
from .limits import gpu_pays
from .solution import Solution, set_game
from .summary import summarise
from .sums import FixedPoint


def shuffled_importance(
    solution: Solution, targets: Targets, engine: str, shuffles: int, seed: int, runner: Runner, advance: Advance
) -> np.ndarray:
    """[shuffle, selected feature]: the global importance with the rows' targets dealt out at random.

    The smoothed engine fits its prior anew but keeps its strength. A shuffle alone would call for the greatest
    strength, and set a bar so low that noise in the real fit would clear it.
    """
    host = runner.host
    patterns = solution.patterns
    strength = solution.game.prior.strength if solution.game.prior else None
    # Both sides start sorted, so that the order of the table's rows does not matter.
    order = np.lexsort(targets.columns)
    targets = replace(targets, columns=[column[order] for column in targets.columns])
    index = np.arange(patterns.index.size, dtype=np.int32).repeat(patterns.count)
    fixed = FixedPoint.of(targets, engine, host)

    rng = np.random.default_rng(seed)
    found = []
    for _ in range(shuffles):
        dealt = replace(patterns, index=patterns.index._replace(values=rng.permutation(index)))
        game = set_game(dealt, fixed.add_up(dealt.index, targets.solved, host), fixed, engine, host, strength)
        values = runner.solve(game, lambda done: advance(done / shuffles), gpu_pays=gpu_pays(game))
        found.append(summarise(Solution(dealt, game, values), targets, None, host).mean_size.mean(axis=0))
    return np.array(found)
