"""The importance that features reach when the target has nothing to do with them."""

from dataclasses import replace

import numpy as np

from ..backends import Backend
from ..backends.arrays import Advance, to_host
from ..prepare.targets import Targets
from .solution import Solution, solve
from .summary import summarise


def shuffled_importance(
    solution: Solution, targets: Targets, engine: str, shuffles: int, seed: int, backend: Backend, advance: Advance
) -> np.ndarray:
    """[shuffle, selected feature]: the global importance with the rows' targets dealt out at random.

    The smoothed engine fits its prior anew but keeps its strength. A shuffle alone would call for the greatest
    strength, and set a bar so low that noise in the real fit would clear it.
    """
    patterns, prior, rng = solution.patterns, solution.game.prior, np.random.default_rng(seed)
    # Both sides start sorted, so that the order of the table's rows does not matter.
    order = backend.put(np.lexsort([to_host(column) for column in targets.columns]))
    targets = replace(targets, columns=[column[order] for column in targets.columns])
    index = np.arange(patterns.index.size, dtype=np.int32).repeat(to_host(patterns.count))
    strength, found = prior.strength if prior else None, []
    for _ in range(shuffles):
        dealt = replace(patterns, index=patterns.index._replace(values=backend.put(rng.permutation(index))))
        shuffled = solve(dealt, targets, engine, backend, lambda done: advance(done / shuffles), strength)
        found.append(summarise(shuffled, targets, None, backend).mean_size.mean(axis=0))
    return np.array(found)
