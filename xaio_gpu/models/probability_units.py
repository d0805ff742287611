"""Tree SHAP values of log-odds, restated in probabilities. docs/tree-shap.md defines the conversion."""

from functools import partial, reduce

import numpy as np

from ..backends import Runner
from ..backends.portable_math import exp, log
from ..shapley.target_units import secant, softmax_values
from ..shapley.tree_shap import TreeShap, input_reader
from ..surrogate.links import LinkPoint
from .output_links import OutputLink

MAX_BACKGROUND_ROWS = 1000  # Each is solved by itself.


def _point_at(link: OutputLink, scores: np.ndarray) -> LinkPoint:
    log_odds = link.scale * scores
    if link.function == "logistic":
        chances = 1 / (1 + exp(-log_odds))
        return LinkPoint(log_odds, chances, chances * (1 - chances))
    log_odds -= log_odds.max(axis=0)
    odds = exp(log_odds)
    total = reduce(np.add, odds)
    return LinkPoint(log_odds - log(total), odds / total, odds / total)


def probabilities(link: OutputLink, scores: np.ndarray) -> np.ndarray:
    """Return the probabilities of scores[score, row]."""
    return _point_at(link, scores).means


def rescaled(link: OutputLink, values: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return in probabilities the values[player, score, row] that lead away from the scores start[score, row]."""
    starts = np.broadcast_to(start, values.shape[1:])
    slopes = secant(_point_at(link, starts), _point_at(link, starts + values.sum(axis=0)))
    log_odds = link.scale * values
    return log_odds * slopes if link.function == "logistic" else softmax_values(log_odds, slopes)


def against_each_row(
    link: OutputLink, solver: TreeShap, inputs: np.ndarray, background: np.ndarray, scores: np.ndarray, runner: Runner
) -> np.ndarray:
    """Return the mean, over the background's rows, of the rescaled values of inputs[input, row] against each.

    A row's values against another are minus that one's against it. So the shorter of the two tables is looped over.

    Args:
        scores: The background's scores, as [score, row].
    """
    rows, others = inputs.shape[1], background.shape[1]
    solve = partial(solver.solve, runner=runner)
    sums = np.zeros((solver.player_count, len(scores), rows))
    if others <= rows:
        for other in range(others):
            values = solve(input_reader(inputs), rows, background=background[:, other, None].copy())
            sums += rescaled(link, values, scores[:, other, None])
    else:
        for row in range(rows):
            values = -solve(input_reader(background), others, background=inputs[:, row, None].copy())
            sums[:, :, row] += rescaled(link, values, scores).cumsum(axis=2)[:, :, -1]
    return sums / others
