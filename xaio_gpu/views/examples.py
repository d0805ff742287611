"""Anonymous rows for a report: some of the fit's patterns, with no id and no target."""

import numpy as np
import pandas as pd

from ..passes.rows import Rows
from ..prepare.bounds import FEWEST_ROWS
from ..results.explained import Explained
from ..results.explanation import Explanation
from ..results.fitted import Fit

EXAMPLES = 30


def _safe_patterns(fit: Fit) -> np.ndarray:
    """A mask. Small ones are shown only if they hold most rows, have no rare value, and hide their own targets."""
    history = fit.history
    support = history.support
    is_common = support >= FEWEST_ROWS
    if fit.holds_targets or 2 * support[is_common].sum() >= support.sum():
        return is_common
    return np.all([np.bincount(codes, support)[codes] >= FEWEST_ROWS for codes in history.game.codes], axis=0)


def example_rows(fit: Fit) -> Explanation:
    """Evenly spread over the fitted rows, from the highest worth to the lowest."""
    history = fit.history
    patterns = np.flatnonzero(_safe_patterns(fit))
    target = history.target.place(None)
    worths = -history.game.own[0] if target >= history.target.solved else history.game.own[target]
    patterns = patterns[np.argsort(-worths[patterns], kind="stable")]
    if patterns.size > EXAMPLES:
        reached = np.cumsum(history.support[patterns])
        patterns = patterns[np.unique(np.searchsorted(reached, (np.arange(EXAMPLES) + 0.5) / EXAMPLES * reached[-1]))]
    return Explanation(Explained.of_fitted(history, Rows(patterns, pd.RangeIndex(patterns.size))))
