"""Tree SHAP values of scikit-learn's models, from the shap package.

Where shap refuses or misreads a model, it is handed the trees one by one, with what each leaf adds to each output.
"""

import numpy as np
import pandas as pd

from ..common.options import import_optional
from .aliases import Model, ModelInput
from .inspection import is_from_package, is_sklearn, to_dense
from .refusals import check_sums_trees, no_trees_error, unsupported_error

TreeArrays = dict[str, np.ndarray]
"""One tree in shap's own format."""


def _tree_arrays(member: Model, node_values: np.ndarray) -> TreeArrays:
    """Return a tree's splits in shap's format, with these values of [node, output]."""
    nodes = member.tree_
    return {
        "children_left": nodes.children_left,
        "children_right": nodes.children_right,
        "children_default": np.where(nodes.missing_go_to_left, nodes.children_left, nodes.children_right),
        "features": nodes.feature,
        "thresholds": nodes.threshold.copy(),
        "values": node_values,
        "node_sample_weight": nodes.weighted_n_node_samples.copy(),
    }


def _gradient_boosting_trees(estimator: Model) -> list[TreeArrays]:
    """Return gradient boosting's trees, one for each round and score, scaled by the learning rate."""
    initial_model = estimator.init_
    if not isinstance(initial_model, str) and not is_sklearn(initial_model, "DummyClassifier", "DummyRegressor"):
        cause = (
            f"starts from the output of a {type(initial_model).__name__} (init=), which its trees do not account for"
        )
        raise unsupported_error(estimator, cause)
    steps = estimator.learning_rate * np.eye(estimator.estimators_.shape[1])
    return [
        _tree_arrays(member, member.tree_.value[:, 0] * steps[score])
        for (_, score), member in np.ndenumerate(estimator.estimators_)
    ]


def _adaboost_trees(estimator: Model) -> list[TreeArrays]:
    """Return AdaBoost's trees. Each leaf gives the tree's weight to one class, and takes as much from the rest."""
    classes = estimator.classes_
    shares = estimator.estimator_weights_ / estimator.estimator_weights_.sum()
    trees = []
    for member, share in zip(estimator.estimators_, shares, strict=False):  # It may have stopped early.
        if not hasattr(member, "tree_"):
            raise unsupported_error(estimator, f"boosts {type(member).__name__} models, and not single trees")
        winners = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        votes = np.where(winners[:, None] == classes, share, -share / (classes.size - 1))
        trees.append(_tree_arrays(member, 2 * votes[:, 1:] if classes.size == 2 else votes))
    return trees


def _multi_target_trees(estimator: Model) -> list[TreeArrays]:
    """Return the trees of a classifier of several targets. The outputs are each target's classes in turn."""
    members = getattr(estimator, "estimators_", [estimator])
    trees = []
    for member in members:
        by_target = [member.tree_.value[:, target, :count] for target, count in enumerate(estimator.n_classes_)]
        trees.append(_tree_arrays(member, np.hstack(by_target) / len(members)))
    return trees


def has_several_targets(estimator: Model) -> bool:
    """Return whether the model is a tree or a forest that has classes for each of several targets."""
    return getattr(estimator, "n_outputs_", 1) > 1 and hasattr(estimator, "classes_")


def _for_shap(estimator: Model) -> Model:
    """Return what to give shap's TreeExplainer: the model itself, or its trees in shap's format."""
    if is_sklearn(estimator, "BaseGradientBoosting"):
        trees = _gradient_boosting_trees(estimator)
    elif is_sklearn(estimator, "AdaBoostClassifier"):
        trees = _adaboost_trees(estimator)
    elif has_several_targets(estimator) and is_from_package(estimator, "sklearn"):
        trees = _multi_target_trees(estimator)
    else:
        return estimator
    return {"trees": trees, "input_dtype": np.float32}


def _starting_scores(estimator: Model, first_row: ModelInput, sum_of_trees: np.ndarray) -> np.ndarray:
    """Return the constant to which gradient boosting adds its trees. It is read off one row; the others check it."""
    raw_scores = getattr(estimator, "decision_function", estimator.predict)
    return np.ravel(raw_scores(first_row)) - sum_of_trees


def _with_nan(encoded: ModelInput) -> ModelInput:
    """Return a pandas frame as floats with NaN, since shap cannot read the NA of pandas' nullable types."""
    return encoded.to_numpy(np.float64, na_value=np.nan) if isinstance(encoded, pd.DataFrame) else encoded


def sklearn_shap_values(estimator: Model, encoded: ModelInput) -> tuple[np.ndarray, np.ndarray]:
    """Return the Shapley values, as [row, column, output], and the base value of each output."""
    check_sums_trees(estimator)
    if np.any(getattr(estimator, "is_categorical_", None)):
        cause = "splits on categorical features of its own, which shap misreads. Encode them in a pipeline"
        raise unsupported_error(estimator, cause)
    shap = import_optional("shap")
    try:
        explainer = shap.TreeExplainer(_for_shap(estimator))
    except (shap.utils._exceptions.InvalidModelError, AttributeError) as error:
        raise no_trees_error(estimator, "Tree SHAP") from error

    values = explainer.shap_values(_with_nan(to_dense(encoded)), check_additivity=False)
    values = np.reshape(values, (*encoded.shape, -1))
    base = np.ravel(explainer.expected_value).astype(float)
    if is_sklearn(estimator, "BaseGradientBoosting"):
        first_row = encoded.tocsr()[:1] if hasattr(encoded, "tocsr") else encoded[:1]
        base = base + _starting_scores(estimator, first_row, base + values[0].sum(axis=0))
    return values, base
