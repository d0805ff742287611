"""Why a model's trees cannot be read, in words that name the cause."""

from ..common.options import require
from .aliases import Model
from .inspection import is_a

REMEDY = "permutation_importance works for any model."

_NO_SUM_OF_TREES = {
    "AdaBoostRegressor": "predicts the weighted median of its trees, which is not a sum",
    "IsolationForest": "gives an anomaly score that is exponential in its trees' path lengths, and not their sum",
    "CalibratedClassifierCV": (
        "calibrates the outputs of the models inside it, so that no sum of trees gives its probabilities. "
        "For the model before calibration, pass its calibrated_classifiers_[0].estimator"
    ),
}


def refusal(estimator: Model, cause: str, method: str = "Tree SHAP") -> ValueError:
    """The error for a model that the method cannot describe. The cause goes on from "it"."""
    return ValueError(f"{method} cannot describe this {type(estimator).__name__}: it {cause}. {REMEDY}")


def mismatch_error(estimator: Model) -> ValueError:
    """The error for values that fail their check."""
    return refusal(estimator, "gives outputs that its trees' values do not add up to, in any known units")


def linear_booster_error(estimator: Model, method: str) -> ValueError:
    """The error for XGBoost's linear models."""
    return refusal(estimator, "is a linear model (booster='gblinear'), with no trees", method)


def vector_leaves_error(estimator: Model, method: str) -> ValueError:
    """The error for XGBoost's trees that have several outputs in a leaf."""
    cause = (
        "has several outputs in each leaf (multi_strategy='multi_output_tree'), for which XGBoost does not compute "
        "this. Fit it with multi_strategy='one_output_per_tree'"
    )
    return refusal(estimator, cause, method)


def no_trees_error(estimator: Model, method: str) -> ValueError:
    """The error for a model that has no trees for this method to read."""
    if hasattr(estimator, "cv_results_"):
        return refusal(estimator, "has kept no model. Fit it with refit=True", method)
    if is_a(estimator, "IsolationForest", "RandomTreesEmbedding"):
        return refusal(estimator, "splits at random, and predicts no target", method)
    for attribute in ("calibrated_classifiers_", "estimators_", "estimator_"):
        if hasattr(estimator, attribute):
            cause = f"only wraps or combines other models, which are in its {attribute}. Pass one of those"
            return refusal(estimator, cause, method)
    return ValueError(
        f"{method} needs a fitted tree model that records it, which this {type(estimator).__name__} is not. {REMEDY}"
    )


def check_sums_trees(estimator: Model) -> None:
    """Raise ValueError for one of scikit-learn's models whose output is known not to be a sum over its trees."""
    for class_name, cause in _NO_SUM_OF_TREES.items():
        if is_a(estimator, class_name):
            raise refusal(estimator, cause)


def check_fitted(estimator: Model) -> None:
    """Raise ValueError for a scikit-learn-style model that has not been fitted."""
    if hasattr(estimator, "__sklearn_tags__") and hasattr(estimator, "fit"):
        require("sklearn.utils.validation").check_is_fitted(estimator, msg="This %(name)s is not fitted. Fit it first.")
