"""Exact Shapley explanations of tabular decisions from data alone, on a CPU or a GPU.

Start with `Explainer`, which finds what drives a table's target, and returns an `Explanation` of its rows.
"""

import importlib
from typing import TYPE_CHECKING

from .common.version import __version__

if TYPE_CHECKING:
    from . import plot
    from .analyses.drift.drift_result import Drift
    from .analyses.gap.explain_gap import Gap, explain_gap
    from .common.errors import NotFittedError
    from .compare import Study, compare_importances
    from .explainer import Explainer
    from .explanation.explanation import Explanation
    from .fairness import Fairness
    from .models.permutation import permutation_importance
    from .models.tree_importance import impurity_importance
    from .results.feed_check import BrokenFeedError
    from .tree_explainer import TreeExplainer, shap_explain
    from .why import Why

# A name's module is imported when the name is first used, so that a program does not wait for what it does not use.
_MODULES = {
    "BrokenFeedError": ".results.feed_check",
    "Drift": ".analyses.drift.drift_result",
    "Explainer": ".explainer",
    "Explanation": ".explanation.explanation",
    "Fairness": ".fairness",
    "Gap": ".analyses.gap.explain_gap",
    "NotFittedError": ".common.errors",
    "Study": ".compare",
    "TreeExplainer": ".tree_explainer",
    "Why": ".why",
    "compare_importances": ".compare",
    "explain_gap": ".analyses.gap.explain_gap",
    "impurity_importance": ".models.tree_importance",
    "permutation_importance": ".models.permutation",
    "shap_explain": ".tree_explainer",
}

__all__ = [
    "BrokenFeedError",
    "Drift",
    "Explainer",
    "Explanation",
    "Fairness",
    "Gap",
    "NotFittedError",
    "Study",
    "TreeExplainer",
    "Why",
    "__version__",
    "compare_importances",
    "explain_gap",
    "impurity_importance",
    "permutation_importance",
    "plot",
    "shap_explain",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # A type checker would take any name for valid.

    def __getattr__(name: str) -> object:
        if name == "plot":
            return importlib.import_module(".plot", __name__)
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_MODULES[name], __name__), name)
        return globals()[name]
