"""Anonymous rows for a report, with no id and no target."""

import numpy as np
import pandas as pd

from ..counting.coded_rows import CodedRows
from ..encoding.privacy import FEWEST_ROWS
from ..engine.pattern_engine import PatternEngine
from ..engine.table_engine import TableEngine
from ..explanation.explanation import Explanation
from ..results.explained import ExplainedRows
from ..results.fit_result import Fit

EXAMPLES = 30


def _of_patterns(history: PatternEngine) -> tuple[CodedRows, np.ndarray]:
    """Small patterns are shown only if they hold most rows, have no rare value, and hide their own targets."""
    support = history.support
    is_safe = support >= FEWEST_ROWS
    if not history.holds_targets and 2 * support[is_safe].sum() < support.sum():
        is_safe = np.all([np.bincount(codes, support)[codes] >= FEWEST_ROWS for codes in history.game.codes], axis=0)
    patterns = np.flatnonzero(is_safe)
    return CodedRows(patterns, pd.RangeIndex(patterns.size)), support[patterns]


def _of_tables(history: TableEngine) -> tuple[CodedRows, np.ndarray]:
    count = history.examples.shape[1]
    return CodedRows(np.arange(count), pd.RangeIndex(count), inputs=history.examples), np.ones(count)


def example_rows(fit: Fit) -> Explanation:
    """Evenly spread over the fitted rows, from the highest worth to the lowest."""
    history = fit.history
    assert isinstance(history, PatternEngine | TableEngine)
    rows, weights = _of_tables(history) if isinstance(history, TableEngine) else _of_patterns(history)
    explanation = Explanation(ExplainedRows.of_fitted(history, rows))
    order = np.argsort(-explanation.worth[:, history.target.place(None)], kind="stable")
    if order.size > EXAMPLES:
        reached = np.cumsum(weights[order])
        order = order[np.unique(np.searchsorted(reached, (np.arange(EXAMPLES) + 0.5) / EXAMPLES * reached[-1]))]
    return explanation[order]
