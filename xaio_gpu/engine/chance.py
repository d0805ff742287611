"""The importance that features reach when the target has nothing to do with them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..backends import Runner, work
from ..backends.arrays import Advance, Codes
from ..passes.rows import Rows, join_rows
from ..sources.base import Lasting
from .history import History
from .rules import Rules
from .summary import summarise

MOST_SHUFFLED = 10**7  # rows that have to be fetched from Dask, or written out from their counts


def can_shuffle(rows: Lasting[Rows], rules: Rules) -> bool:
    """Whether all rows' targets are, or can be, in main memory."""
    return rules.fixed.rows <= max(MOST_SHUFFLED, rows.held.lines if rows.held else 0)


def _without_ids(rows: Rows) -> Rows:
    return replace(rows, ids=pd.RangeIndex(rows.lines), strata=None, winner=None)


def _sorted_targets(population: Lasting[Rows]) -> Rows:
    """A line for every row. Sorted, so that the order of the table does not matter. Its patterns mean nothing."""
    rows = _without_ids(population.run(_without_ids, join_rows))
    assert rows.targets is not None
    order = np.lexsort(rows.targets if rows.weights is None else [rows.weights, *rows.targets])
    return replace(rows, counts=None).take(order if rows.counts is None else order.repeat(rows.counts[order]))


def shuffled_importance(
    history: History,
    rules: Rules,
    population: Lasting[Rows],
    shuffles: int,
    seed: int,
    runner: Runner,
    advance: Advance,
) -> np.ndarray:
    """[shuffle, selected feature]: the global importance with the rows' targets, and their weights, dealt at random.

    The smoothed engine fits its prior anew but keeps its strength. A shuffle alone would call for the greatest
    strength, and set a bar so low that noise in the real fit would clear it.
    """
    fixed = rules.fixed
    if not can_shuffle(population, rules):
        raise ValueError(
            f"chance_level shuffles every row's target in main memory, and takes at most {MOST_SHUFFLED:,} rows from "
            f"Dask or from counts. This fit has {fixed.rows:,}. Call it on a fit of a sample."
        )
    host = runner.host
    strength = history.game.prior.strength if history.game.prior else None
    rows = _sorted_targets(population)
    assert rows.targets is not None
    patterns = np.arange(history.support.size, dtype=np.int32).repeat(history.support)

    rng = np.random.default_rng(seed)
    found = []
    for _ in range(shuffles):
        dealt = replace(rows, pattern=rng.permutation(patterns))
        sums = fixed.add_up(Codes(dealt.pattern, history.support.size), rows.targets, None, rows.weights, host)
        game = rules.game(sums, host, strength)
        values = runner.solve(game, lambda done: advance(done / shuffles), gpu_pays=work.gpu_pays(game))
        summary = summarise(replace(history, game=game, values=values), fixed, Lasting.holding(dealt), host)
        found.append(summary.mean_size.mean(axis=0))
    return np.array(found)
