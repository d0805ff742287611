"""Exact Shapley explanations of tabular decisions from data alone, on a CPU or a GPU."""

from .explainer import Explainer, NotFittedError
from .models.permutation import permutation_importance
from .models.study import Study, compare_importances
from .models.trees import impurity_importance, shap_explain
from .results.explanation import Explanation

__all__ = [
    "Explainer",
    "Explanation",
    "NotFittedError",
    "Study",
    "compare_importances",
    "impurity_importance",
    "permutation_importance",
    "shap_explain",
]
__version__ = "0.1.0"
