"""Tree SHAP values of a whole model, through its pipeline and its wrappers.

The model is taken apart down to its trees, and their Shapley values are combined as the model combines their outputs.
"""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from .aliases import Model, ModelInput
from .column_tracing import apply_steps, column_shares, split_pipeline
from .contributions import as_output_matrix, tree_contributions
from .inspection import is_sklearn, to_dense
from .predicting import is_classifier
from .refusals import mismatch_error, unsupported_error
from .shap_units import Attribution, adds_up, prediction_names, resolve_units


def attribute_to_columns(model: Model, X: ModelInput, names: Sequence[Hashable] | None = None) -> Attribution:
    """Return the Shapley values of X's rows on X's own columns, whose `names` may be given.

    Raise ValueError unless the values add up to the model's outputs.
    """
    steps, estimator = split_pipeline(model)
    encoded = apply_steps(X, steps)
    shares, _ = column_shares(model, encoded.shape[1], list(names or range(X.shape[1])))
    attribution = _attribute_estimator(estimator, encoded)
    by_user_column = attribution.values.transpose(0, 2, 1) @ shares
    return attribution._replace(values=by_user_column.transpose(0, 2, 1))


def _attribute_estimator(estimator: Model, encoded: ModelInput) -> Attribution:
    """Return the values on the columns that a pipeline's last step sees, which `encoded` holds."""
    with warnings.catch_warnings():
        # The columns have been checked, and their names are only what the steps before gave them.
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        for class_name, attribute_wrapper in _ATTRIBUTE_BY_WRAPPER.items():
            if is_sklearn(estimator, class_name):
                return attribute_wrapper(estimator, encoded)
        return resolve_units(estimator, tree_contributions(estimator, encoded))


def _check_sums(wrapper: Model, encoded: ModelInput, attribution: Attribution) -> Attribution:
    """Return the attribution, or raise ValueError if it does not add up to the wrapper's own outputs."""
    predict = wrapper.predict_proba if is_classifier(wrapper) else wrapper.predict
    if not adds_up(attribution.values, attribution.base, as_output_matrix(predict(encoded))):
        raise mismatch_error(wrapper)
    return attribution


def _attribute_threshold_classifier(wrapper: Model, encoded: ModelInput) -> Attribution:
    """Return the inner model's values with the wrapper's classes: a threshold changes no probability."""
    inner = attribute_to_columns(wrapper.estimator_, encoded)
    return inner._replace(decisions=pd.Index(inner.output_names).get_indexer(wrapper.predict(encoded)))


def _attribute_transformed_target(wrapper: Model, encoded: ModelInput) -> Attribution:
    """Return the inner regressor's values, in the target's units if the transformation is affine.

    Any other transformation is a link, and leaves the values as raw scores.
    """
    inner = attribute_to_columns(wrapper.regressor_, encoded)
    trial_scores = np.array([0, 1, 0.3])[:, None].repeat(inner.base.size, axis=1)
    with np.errstate(all="ignore"):
        at_zero, at_one, between = as_output_matrix(wrapper.transformer_.inverse_transform(trial_scores))
        slope = at_one - at_zero
        is_affine = np.allclose(between - at_zero, 0.3 * slope, rtol=1e-6, atol=0)
    if inner.kind == "numeric" and is_affine:
        rescaled = inner._replace(values=inner.values * slope, base=inner.base * slope + at_zero)
        if adds_up(rescaled.values, rescaled.base, as_output_matrix(wrapper.predict(encoded))):
            return rescaled
    return inner._replace(kind="score")


def _attribute_member(wrapper: Model, member: Model, rows: ModelInput) -> Attribution:
    """Return the values of one member of an ensemble. An error says which ensemble it belongs to."""
    try:
        return attribute_to_columns(member, rows)
    except ValueError as error:
        raise ValueError(f"A member of this {type(wrapper).__name__} cannot be explained. {error}") from error


def _attribute_multi_output(wrapper: Model, encoded: ModelInput) -> Attribution:
    """Return the values of a wrapper that has one model for each target, side by side as outputs."""
    members = [_attribute_member(wrapper, member, encoded) for member in wrapper.estimators_]
    values = np.concatenate([member.values for member in members], axis=2)
    base = np.concatenate([member.base for member in members])
    if any(member.kind != "numeric" for member in members):
        return Attribution(values, base, "score", prediction_names(base.size))
    return _check_sums(wrapper, encoded, Attribution(values, base, "numeric", prediction_names(base.size)))


def _attribute_average(
    wrapper: Model, encoded: ModelInput, columns_of_member: Sequence[np.ndarray | None], weights: Sequence[float]
) -> Attribution:
    """Return the weighted mean of the members' values.

    `columns_of_member` has, for each member, the positions of the columns that it sees, or None if it sees the rows as
    they are.
    """
    has_classes = is_classifier(wrapper)
    if has_classes:
        names = wrapper.classes_.tolist()
    else:
        names = prediction_names(as_output_matrix(wrapper.predict(encoded)).shape[1])
    kind = "probability" if has_classes else "numeric"
    values = np.zeros((*encoded.shape, len(names)))
    base = np.zeros(len(names))
    for member, columns, weight in zip(wrapper.estimators_, columns_of_member, weights, strict=True):
        rows = encoded if columns is None else np.asarray(to_dense(encoded))[:, columns]
        part = _attribute_member(wrapper, member, rows)
        if part.kind != kind:
            cause = f"averages its members' outputs, but the values of a {type(member).__name__} come before a link"
            raise unsupported_error(wrapper, f"{cause}, as log-odds do. Pass one of its estimators_")
        # A member knows the classes by their positions, and may not have seen them all.
        outputs = np.array(part.output_names, int) if has_classes else np.arange(len(names))
        share = weight / sum(weights)
        base[outputs] += share * part.base
        for position, column in enumerate(range(encoded.shape[1]) if columns is None else columns):
            values[:, column, outputs] += share * part.values[:, position]
    return _check_sums(wrapper, encoded, Attribution(values, base, kind, names))


def _attribute_bagging(wrapper: Model, encoded: ModelInput) -> Attribution:
    return _attribute_average(wrapper, encoded, wrapper.estimators_features_, [1.0] * len(wrapper.estimators_))


def _attribute_voting(wrapper: Model, encoded: ModelInput) -> Attribution:
    if getattr(wrapper, "voting", "soft") == "hard":
        raise unsupported_error(wrapper, "takes a majority vote (voting='hard'), which is not a sum. Use voting='soft'")
    all_weights = [1.0] * len(wrapper.estimators) if wrapper.weights is None else wrapper.weights
    weights = [weight for weight, (_, member) in zip(all_weights, wrapper.estimators, strict=True) if member != "drop"]
    return _attribute_average(wrapper, encoded, [None] * len(weights), weights)


# How to attribute each of scikit-learn's wrappers and ensembles of whole models, by its class name.
_ATTRIBUTE_BY_WRAPPER = {
    "BaseThresholdClassifier": _attribute_threshold_classifier,
    "TransformedTargetRegressor": _attribute_transformed_target,
    "MultiOutputRegressor": _attribute_multi_output,
    "BaggingClassifier": _attribute_bagging,
    "BaggingRegressor": _attribute_bagging,
    "VotingClassifier": _attribute_voting,
    "VotingRegressor": _attribute_voting,
}
