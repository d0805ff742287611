"""Anonymous rows for a report, with no id and no target."""

import numpy as np
import pandas as pd

from ..counting.coded_rows import CodedRows
from ..encoding.privacy import MIN_ROWS
from ..engine.pattern_engine import PatternEngine
from ..engine.table_engine import TableEngine
from ..explanation.explanation import Explanation
from ..results.explained import ExplainedRows
from ..results.fit_result import Fit

EXAMPLES = 30


def _of_patterns(engine: PatternEngine) -> tuple[CodedRows, np.ndarray]:
    """Small patterns are shown only if they hold most rows, have no rare value, and hide their own targets."""
    support = engine.support
    is_safe = support >= MIN_ROWS
    if not engine.holds_targets and 2 * support[is_safe].sum() < support.sum():
        is_safe = np.all([np.bincount(codes, support)[codes] >= MIN_ROWS for codes in engine.game.codes], axis=0)
    patterns = np.flatnonzero(is_safe)
    return CodedRows(patterns, pd.RangeIndex(patterns.size)), support[patterns]


def _of_tables(engine: TableEngine) -> tuple[CodedRows, np.ndarray]:
    count = engine.examples.shape[1]
    return CodedRows(np.arange(count), pd.RangeIndex(count), inputs=engine.examples), np.ones(count)


def example_rows(fit: Fit) -> Explanation:
    """Evenly spread over the fitted rows, from the highest worth to the lowest."""
    engine = fit.engine
    assert isinstance(engine, PatternEngine | TableEngine)
    rows, weights = _of_tables(engine) if isinstance(engine, TableEngine) else _of_patterns(engine)
    explanation = Explanation(ExplainedRows.of_fitted(engine, rows))
    order = np.argsort(-explanation.worth[:, engine.target.position(None)], kind="stable")
    if order.size > EXAMPLES:
        reached = np.cumsum(weights[order])
        order = order[np.unique(np.searchsorted(reached, (np.arange(EXAMPLES) + 0.5) / EXAMPLES * reached[-1]))]
    return explanation[order]
