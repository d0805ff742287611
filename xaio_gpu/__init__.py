"""Exact Shapley explanations of tabular decisions from data alone, on a CPU or a GPU.

Start with `Explainer`, which finds what drives a table's target, and returns an `Explanation` of its rows.
"""

from . import plot
from .analyses.gap.explain_gap import Gap, explain_gap
from .common.errors import NotFittedError
from .common.version import __version__
from .compare import Study, compare_importances
from .explainer import Explainer
from .explanation.explanation import Explanation
from .fairness import Fairness
from .models.permutation import permutation_importance
from .models.tree_importance import impurity_importance, shap_explain
from .results.feed_check import BrokenFeedError
from .why import Why

__all__ = [
    "BrokenFeedError",
    "Explainer",
    "Explanation",
    "Fairness",
    "Gap",
    "NotFittedError",
    "Study",
    "Why",
    "__version__",
    "compare_importances",
    "explain_gap",
    "impurity_importance",
    "permutation_importance",
    "plot",
    "shap_explain",
]
