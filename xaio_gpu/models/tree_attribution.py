"""Takes a model apart, down to its trees, and puts their Shapley values together as it puts their outputs together."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from .aliases import Model, ModelInput
from .contributions import by_row, tree_contributions
from .folding import fold, take_apart, transformed
from .inspection import dense, is_a
from .predicting import is_classifier
from .refusals import mismatch_error, refusal
from .shap_units import Attribution, adds_up, in_units, prediction_names


def attribute(model: Model, X: ModelInput, names: Sequence[Hashable] | None = None) -> Attribution:
    """The values of X's rows on X's own columns, whose names may be given. Raises ValueError unless they add up."""
    steps, estimator = take_apart(model)
    encoded = transformed(X, steps)
    shares, _ = fold(model, encoded.shape[1], list(names or range(X.shape[1])))
    attribution = _of_estimator(estimator, encoded)
    folded = attribution.values.transpose(0, 2, 1) @ shares
    return attribution._replace(values=folded.transpose(0, 2, 1))


def _of_estimator(estimator: Model, encoded: ModelInput) -> Attribution:
    with warnings.catch_warnings():
        # The columns have been checked, and their names are only what the steps before gave them.
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        for class_name, of_wrapper in _WRAPPERS.items():
            if is_a(estimator, class_name):
                return of_wrapper(estimator, encoded)
        return in_units(estimator, tree_contributions(estimator, encoded))


def _checked(wrapper: Model, encoded: ModelInput, attribution: Attribution) -> Attribution:
    predict = wrapper.predict_proba if is_classifier(wrapper) else wrapper.predict
    if not adds_up(attribution.values, attribution.base, by_row(predict(encoded))):
        raise mismatch_error(wrapper)
    return attribution


def _of_threshold(wrapper: Model, encoded: ModelInput) -> Attribution:
    """A threshold changes no probability, but it decides the class."""
    inner = attribute(wrapper.estimator_, encoded)
    return inner._replace(decisions=pd.Index(inner.output_names).get_indexer(wrapper.predict(encoded)))


def _of_transformed_target(wrapper: Model, encoded: ModelInput) -> Attribution:
    """A change of scale is undone. Any other transformation is a link, and leaves a raw score."""
    inner = attribute(wrapper.regressor_, encoded)
    trial_scores = np.array([0, 1, 0.3])[:, None].repeat(inner.base.size, axis=1)
    with np.errstate(all="ignore"):
        at_zero, at_one, between = by_row(wrapper.transformer_.inverse_transform(trial_scores))
        slope = at_one - at_zero
        is_straight = np.allclose(between - at_zero, 0.3 * slope, rtol=1e-6, atol=0)
    if inner.kind == "numeric" and is_straight:
        rescaled = inner._replace(values=inner.values * slope, base=inner.base * slope + at_zero)
        if adds_up(rescaled.values, rescaled.base, by_row(wrapper.predict(encoded))):
            return rescaled
    return inner._replace(kind="score")


def _of_member(wrapper: Model, member: Model, rows: ModelInput) -> Attribution:
    try:
        return attribute(member, rows)
    except ValueError as error:
        raise ValueError(f"A member of this {type(wrapper).__name__} cannot be explained. {error}") from error


def _of_one_model_per_target(wrapper: Model, encoded: ModelInput) -> Attribution:
    members = [_of_member(wrapper, member, encoded) for member in wrapper.estimators_]
    values = np.concatenate([member.values for member in members], axis=2)
    base = np.concatenate([member.base for member in members])
    if any(member.kind != "numeric" for member in members):
        return Attribution(values, base, "score", prediction_names(base.size))
    return _checked(wrapper, encoded, Attribution(values, base, "numeric", prediction_names(base.size)))


def _of_average(
    wrapper: Model, encoded: ModelInput, columns_of_member: Sequence[np.ndarray | None], weights: Sequence[float]
) -> Attribution:
    """A weighted mean of members, each of which sees the columns at some places, or (None) the rows as they are."""
    has_classes = is_classifier(wrapper)
    names = wrapper.classes_.tolist() if has_classes else prediction_names(by_row(wrapper.predict(encoded)).shape[1])
    kind = "probability" if has_classes else "numeric"
    values = np.zeros((*encoded.shape, len(names)))
    base = np.zeros(len(names))
    for member, columns, weight in zip(wrapper.estimators_, columns_of_member, weights, strict=True):
        rows = encoded if columns is None else np.asarray(dense(encoded))[:, columns]
        part = _of_member(wrapper, member, rows)
        if part.kind != kind:
            cause = f"averages its members' outputs, but the values of a {type(member).__name__} come before a link"
            raise refusal(wrapper, f"{cause}, as log-odds do. Pass one of its estimators_")
        # A member knows the classes by their places, and may not have seen them all.
        outputs = np.array(part.output_names, int) if has_classes else np.arange(len(names))
        share = weight / sum(weights)
        base[outputs] += share * part.base
        for position, column in enumerate(range(encoded.shape[1]) if columns is None else columns):
            values[:, column, outputs] += share * part.values[:, position]
    return _checked(wrapper, encoded, Attribution(values, base, kind, names))


def _of_bagging(wrapper: Model, encoded: ModelInput) -> Attribution:
    return _of_average(wrapper, encoded, wrapper.estimators_features_, [1.0] * len(wrapper.estimators_))


def _of_voting(wrapper: Model, encoded: ModelInput) -> Attribution:
    if getattr(wrapper, "voting", "soft") == "hard":
        raise refusal(wrapper, "takes a majority vote (voting='hard'), which is not a sum. Use voting='soft'")
    given = [1.0] * len(wrapper.estimators) if wrapper.weights is None else wrapper.weights
    weights = [weight for weight, (_, member) in zip(given, wrapper.estimators, strict=True) if member != "drop"]
    return _of_average(wrapper, encoded, [None] * len(weights), weights)


_WRAPPERS = {
    "BaseThresholdClassifier": _of_threshold,
    "TransformedTargetRegressor": _of_transformed_target,
    "MultiOutputRegressor": _of_one_model_per_target,
    "BaggingClassifier": _of_bagging,
    "BaggingRegressor": _of_bagging,
    "VotingClassifier": _of_voting,
    "VotingRegressor": _of_voting,
}
