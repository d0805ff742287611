"""The anonymous example rows of a report, which have no id and no target."""

import numpy as np
import pandas as pd

from ..counting.coded_rows import CodedRows
from ..encoding.privacy import MIN_ROWS
from ..engine.pattern_engine import PatternEngine
from ..engine.table_engine import TableEngine
from ..explanation.explanation import Explanation
from ..results.explained import ExplainedRows
from ..results.fit_result import Fit

MAX_EXAMPLES = 30


def _safe_patterns(engine: PatternEngine) -> tuple[CodedRows, np.ndarray]:
    """Return the patterns that may be shown as rows, and the support of each.

    Normally these are the patterns of at least MIN_ROWS rows. If those cover under half of the rows, and a pattern does
    not reveal its rows' targets, they are all the patterns that have no rare value.
    """
    support = engine.support
    is_safe = support >= MIN_ROWS
    if not engine.holds_targets and 2 * support[is_safe].sum() < support.sum():
        is_safe = np.all([np.bincount(codes, support)[codes] >= MIN_ROWS for codes in engine.game.codes], axis=0)
    patterns = np.flatnonzero(is_safe)
    return CodedRows(patterns, pd.RangeIndex(patterns.size)), support[patterns]


def _typical_rows(engine: TableEngine) -> tuple[CodedRows, np.ndarray]:
    """Return the typical rows that the engine keeps, and an equal weight for each."""
    count = engine.figures.typical_inputs.shape[1]
    return CodedRows(np.arange(count), pd.RangeIndex(count), inputs=engine.figures.typical_inputs), np.ones(count)


def example_rows(fit: Fit) -> Explanation:
    """Return examples that are evenly spread over the fitted rows, from the highest worth to the lowest."""
    engine = fit.engine
    assert isinstance(engine, PatternEngine | TableEngine)
    rows, weights = _typical_rows(engine) if isinstance(engine, TableEngine) else _safe_patterns(engine)
    explanation = Explanation(ExplainedRows.of_fitted(engine, rows))
    order = np.argsort(-explanation.worth[:, engine.target.class_position(None)], kind="stable")
    if order.size > MAX_EXAMPLES:
        cumulative_weights = np.cumsum(weights[order])
        even_steps = (np.arange(MAX_EXAMPLES) + 0.5) / MAX_EXAMPLES * cumulative_weights[-1]
        order = order[np.unique(np.searchsorted(cumulative_weights, even_steps))]
    return explanation[order]
