"""Exact Shapley explanations of tabular decisions from data alone, on a CPU or a GPU."""

from .explainer import Explainer, NotFittedError
from .results.explanation import Explanation

__all__ = ["Explainer", "Explanation", "NotFittedError"]
__version__ = "0.1.0"
