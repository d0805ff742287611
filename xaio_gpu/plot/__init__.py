"""Plots of explanations and analyses. They need Matplotlib, which the extra `plot` installs.

Each function draws on `ax`, or else on a new figure, and returns the axes. None calls `show`.

A *push* is a feature's Shapley value in the target's units. Orange raises the target, and blue lowers it. A probability
is given in percent, and a change in one in percentage points.
"""

from .analysis_plots import drift, gap, segments
from .bars import importance, methods, permutation
from .column_plot import column
from .fairness_plot import fairness
from .heatmaps import heatmap
from .points import beeswarm, dependence
from .row_plot import waterfall

__all__ = [
    "beeswarm",
    "column",
    "dependence",
    "drift",
    "fairness",
    "gap",
    "heatmap",
    "importance",
    "methods",
    "permutation",
    "segments",
    "waterfall",
]
