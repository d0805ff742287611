"""The plots of segments, of a gap, and of drift."""

import pandas as pd

from ..analyses.drift.drift_charts import scores_chart
from ..analyses.gap import gap_charts
from ..analyses.gap.gap_result import Gap
from ..analyses.segments.segment_chart import segment_chart
from . import drawing
from .chart_drawing import draw
from .drawing import Axes
from .plot_inputs import MAX_FEATURES


def _check_table(table: object, column: str, method: str) -> None:
    """Raise TypeError unless this is a table with `column`, by which the result of `method` is recognised."""
    if not isinstance(table, pd.DataFrame) or column not in table:
        raise TypeError(f"This is not a table from {method}. Pass what that returned.")


def segments(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot segments, each as a bar from the overall mean to its own, with its 95% interval.

    Args:
        table: The result of `Explainer.segments`, or a gap's `segments`. The first 24 are drawn.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    _check_table(table, "conditions", "segments()")
    if table.empty:
        ax = drawing.prepare_axes(ax, 0)
        ax.set(xticks=[], yticks=[])
        return drawing.set_titles(ax, "No segment stands out")
    return draw(segment_chart(table.head(MAX_FEATURES)), ax)


def gap(result: Gap, *, ax: Axes | None = None) -> Axes:
    """Plot the gap between two groups as a waterfall, with 95% intervals.

    There is a bar for any volume, for the mix and each feature's part of it, for the remainder, and for the whole gap.
    A gap over three periods or more is drawn as a line instead. For a waterfall, pass one of its steps.

    Args:
        result: The result of `explain_gap`.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    if not isinstance(result, Gap):
        raise TypeError(f"Cannot plot a {type(result).__name__} as a gap. Pass what explain_gap returned.")
    return draw(gap_charts.periods_chart(result) if len(result.periods) else gap_charts.split_chart(result), ax)


def drift(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each feature's population stability index (PSI) as a bar, in colour if the feature has drifted.

    Args:
        table: The result of `Explainer.drift`. The first 24 columns are drawn or, by group, the 24 worst.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    _check_table(table, "psi", "drift()")
    return draw(scores_chart(table), ax)
