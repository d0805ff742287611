"""The errors for models whose trees cannot be read, each of which names the cause."""

from ..common.options import import_optional
from .aliases import Model
from .inspection import is_from_package, is_sklearn

REMEDY = "permutation_importance works for any model."

# The models of scikit-learn whose output is not a sum over their trees, and why.
_NO_SUM_OF_TREES = {
    "AdaBoostRegressor": "predicts the weighted median of its trees, which is not a sum",
    "IsolationForest": "gives an anomaly score that is exponential in its trees' path lengths, and not their sum",
    "CalibratedClassifierCV": (
        "calibrates the outputs of the models inside it, so that no sum of trees gives its probabilities. "
        "For the model before calibration, pass its calibrated_classifiers_[0].estimator"
    ),
}


def unsupported_error(estimator: Model, cause: str, method: str = "Tree SHAP") -> ValueError:
    """Return the error for a model that the method cannot describe. The `cause` continues a sentence after "it"."""
    return ValueError(f"{method} cannot describe this {type(estimator).__name__}: it {cause}. {REMEDY}")


def mismatch_error(estimator: Model) -> ValueError:
    """Return the error for Shapley values that do not add up to the model's outputs."""
    cause = (
        "gives outputs that its trees' values do not add up to. It may change its trees' sum, or have been fitted anew "
        "since a TreeExplainer read it"
    )
    return unsupported_error(estimator, cause)


def linear_booster_error(estimator: Model, method: str) -> ValueError:
    """Return the error for XGBoost's linear models."""
    return unsupported_error(estimator, "is a linear model (booster='gblinear'), with no trees", method)


def vector_leaves_error(estimator: Model, method: str) -> ValueError:
    """Return the error for the gains of XGBoost's trees that have several outputs in a leaf."""
    cause = (
        "has several outputs in each leaf (multi_strategy='multi_output_tree'), for which XGBoost does not compute "
        "this. Fit it with multi_strategy='one_output_per_tree'"
    )
    return unsupported_error(estimator, cause, method)


def no_trees_error(estimator: Model, method: str) -> ValueError:
    """Return the error for a model that has no trees for this method to read."""
    if hasattr(estimator, "cv_results_"):
        return unsupported_error(estimator, "has kept no model. Fit it with refit=True", method)
    if is_sklearn(estimator, "IsolationForest", "RandomTreesEmbedding"):
        return unsupported_error(estimator, "splits at random, and predicts no target", method)
    for attribute in ("calibrated_classifiers_", "estimators_", "estimator_"):
        if hasattr(estimator, attribute):
            cause = f"only wraps or combines other models, which are in its {attribute}. Pass one of those"
            return unsupported_error(estimator, cause, method)
    needed = "a fitted tree model" if method == "Tree SHAP" else "a fitted tree model that records it"
    return ValueError(f"{method} needs {needed}, which this {type(estimator).__name__} is not. {REMEDY}")


def check_sums_trees(estimator: Model) -> None:
    """Raise ValueError for one of scikit-learn's models whose output is known not to be a sum over its trees."""
    for class_name, cause in _NO_SUM_OF_TREES.items():
        if is_sklearn(estimator, class_name):
            raise unsupported_error(estimator, cause)


def check_fitted(estimator: Model) -> None:
    """Raise ValueError for a scikit-learn-style model that has not been fitted."""
    if is_from_package(estimator, "catboost"):
        if not estimator.is_fitted():
            raise ValueError(f"This {type(estimator).__name__} is not fitted. Fit it first.")
    elif hasattr(estimator, "__sklearn_tags__") and hasattr(estimator, "fit"):
        import_optional("sklearn.utils.validation").check_is_fitted(
            estimator, msg="This %(name)s is not fitted. Fit it first."
        )
