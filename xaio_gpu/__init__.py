"""Exact Shapley explanations of tabular decisions from data alone, on a CPU or a GPU."""

from . import plot
from .explainer import Explainer, NotFittedError
from .feed import BrokenFeedError
from .models.permutation import permutation_importance
from .models.study import Study, compare_importances
from .models.trees import impurity_importance, shap_explain
from .results.explanation import Explanation
from .version import __version__

__all__ = [
    "BrokenFeedError",
    "Explainer",
    "Explanation",
    "NotFittedError",
    "Study",
    "__version__",
    "compare_importances",
    "impurity_importance",
    "permutation_importance",
    "plot",
    "shap_explain",
]
