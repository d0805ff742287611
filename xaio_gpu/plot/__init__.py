"""Plots, on Matplotlib (the extra `plot`). Each draws on `ax` or a new figure, returns the axes, and never shows it.

`source` is a fitted Explainer or any Explanation. `target` names a class; by default it is the "yes" of two, else the
first. The plots use nothing of either that their users could not.
"""

from .analysis_plots import drift, gap, segments
from .bars import importance, methods, permutation
from .fairness_plot import fairness
from .heatmaps import heatmap
from .points import beeswarm, dependence
from .row_plot import waterfall

__all__ = [
    "beeswarm",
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
