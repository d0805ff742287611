"""Exact Shapley explanations of tabular decisions from data alone, on a CPU or a GPU."""

from . import plot
from .explainer import Explainer, NotFittedError
from .fairness.api import Fairness
from .feed import BrokenFeedError
from .gap import Gap, explain_gap
from .models.permutation import permutation_importance
from .models.study import Study, compare_importances
from .models.trees import impurity_importance, shap_explain
from .results.explanation import Explanation
from .version import __version__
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
