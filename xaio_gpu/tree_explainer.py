"""`TreeExplainer` and `shap_explain`: exact tree SHAP of a fitted model."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .backends import checked_hardware
from .explanation.explanation import Explanation
from .models.aliases import Model, ModelInput
from .models.column_tracing import final_estimator, input_width
from .models.model_explainer import ModelExplainer
from .models.model_input import CheckedInput
from .models.refusals import check_fitted
from .tables.dask_frames import is_partitioned

if TYPE_CHECKING:
    from .explanation.lazy import LazyExplanation


def _explain(explainer: ModelExplainer, X: ModelInput) -> "Explanation | LazyExplanation":
    if not is_partitioned(X):
        return explainer.explain(X)
    from .models.dask_rows import explain_lazily

    return explain_lazily(explainer, X)


class TreeExplainer:
    """A fitted tree model that has been read once, to explain any number of rows by exact tree SHAP.

    It takes the arguments of `shap_explain`, other than the rows. If the model is fitted anew, make a new explainer.

    Example:
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from xaio_gpu import TreeExplainer
        >>> from xaio_gpu.datasets import load_titanic
        >>> df = load_titanic()
        >>> X = df[["class", "family_size"]]
        >>> explainer = TreeExplainer(DecisionTreeClassifier().fit(X, df["survived"]))
        >>> explainer.explain(X[:1]).values.shape  # rows, features, classes
        (1, 2, 2)
    """

    __slots__ = ("_explainer",)  # Setting an attribute of `Explainer`, such as `wording`, would have no effect.

    def __init__(
        self,
        model: Model,
        *,
        background: ModelInput | None = None,
        units: str | None = None,
        feature_names: Sequence[Hashable] | None = None,
        backend: str = "auto",
        threads: int | None = None,
        memory_budget: int | None = None,
    ) -> None:
        hardware = checked_hardware(backend, threads, memory_budget)
        check_fitted(final_estimator(model))
        self._explainer = ModelExplainer(model, input_width(model), hardware, background, units, feature_names)

    def explain(self, X: ModelInput) -> Any:
        """Return the `Explanation` of some rows, as `shap_explain` does, or a `LazyExplanation` of rows on Dask."""
        return _explain(self._explainer, X)

    def report(
        self,
        path: str | os.PathLike,
        X: ModelInput,
        *,
        ids: Sequence[Hashable] | None = None,
        rows: int | None = None,
        source: str | None = None,
    ) -> None:
        """Write one self-contained HTML page on what drives the model's output in these rows.

        The page shows no single row, and names no rare value, unless `ids` or `rows` asks for real rows. It turns
        log-odds into probabilities, unless the background is too large for that.

        Args:
            path: The file to write.
            X: The rows to average over. Of a Dask DataFrame, the first 10,000 are taken.
            ids: The ids of at most 1,000 rows to show.
            rows: The number of rows to show, at most 1,000.
            source: A name for the data, which the page records.
        """
        from .report.model_report import write_model_report

        write_model_report(Path(path), self._explainer, X, ids=ids, rows=rows, source=source)


def shap_explain(
    model: Model,
    X: ModelInput,
    *,
    background: ModelInput | None = None,
    units: str | None = None,
    feature_names: Sequence[Hashable] | None = None,
    backend: str = "auto",
    threads: int | None = None,
    memory_budget: int | None = None,
) -> Any:
    """Compute the exact tree SHAP values of X's rows, on X's own columns.

    `base_values + values.sum(axis=1)` is the model's output, in the `units` that the explanation names: probability for
    scikit-learn's trees and forests, log-odds for boosted classifiers, and the target's own for regression. It is
    "raw score" before any other link. The sums are checked against the model on every row.

    To explain rows as they arrive, make a `TreeExplainer`, which reads the model only once.

    Args:
        model: A fitted tree model of scikit-learn, XGBoost, LightGBM or CatBoost, or a pipeline that ends in one.
        X: Rows as the model takes them: a frame, an array, a sparse matrix or a Dask DataFrame; or one row as a dict.
        background: Rows to compare with, in the same form, for interventional values. By default, a row is compared
            with the training rows as the trees counted them.
        units: "probability" turns a classifier's log-odds into probabilities.
        feature_names: Names for the columns of an array or a sparse matrix. By default, their positions.
        backend: "auto", "cuda", "cpu" or "numpy". All give the same bits.
        threads: The number of threads on the CPU. The default is one for each core.
        memory_budget: The working memory in bytes, beside the model, the rows and the result.

    Returns:
        An Explanation or, for rows on Dask, a LazyExplanation.

    Raises:
        ValueError: If no values add up to the model's output. The message names the cause.
    """
    hardware = checked_hardware(backend, threads, memory_budget)
    check_fitted(final_estimator(model))
    if is_partitioned(X):
        return _explain(ModelExplainer(model, input_width(model), hardware, background, units), X)
    checked = CheckedInput.of(model, X, "X", feature_names)
    return ModelExplainer(model, len(checked.names), hardware, background, units).explain_checked(checked)
