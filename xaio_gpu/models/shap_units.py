"""Finds what a model's scores are measured in, and what its outputs are called, from its own numbers."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .aliases import Model, ModelInput
from .attribution import prediction_names
from .output_links import OutputLink, find_link, link_of_loss
from .predicting import is_classifier, is_classifying_booster, is_regressor
from .refusals import unsupported_error
from .sklearn_trees import has_several_targets
from .tree_model import TreeModel


class ScoreUnits(NamedTuple):
    """The meaning of a model's scores."""

    kind: str  # "probability", "log-odds", "numeric" or "score"
    output_names: list[Hashable]  # If there are two for one score, that is the second's.
    link: OutputLink = OutputLink("identity")
    has_own_decisions: bool = False  # whether the predicted class need not be the one with the largest score


def _class_names(estimator: Model, count: int) -> list[Hashable]:
    """Return the name of each class, or the numbers up to `count` for a model that does not know its classes."""
    if not is_classifier(estimator):
        return list(range(count))
    if has_several_targets(estimator):
        return [f"output {target} = {name}" for target, names in enumerate(estimator.classes_) for name in names]
    return np.asarray(estimator.classes_).tolist()


def _class_units(model: TreeModel, link: OutputLink, *, has_own_decisions: bool = False) -> ScoreUnits:
    """Return the units of a model that scores classes."""
    estimator = model.estimator
    kind = "log-odds" if link.takes_log_odds else "score"
    count = model.constants.size
    if is_classifier(estimator) and len(estimator.classes_) == 1:
        raise unsupported_error(estimator, "was fitted on one class, and so has no odds. Fit it on rows of two or more")
    if count > 1 and model.may_have_labels and link.function not in ("softmax", "argmax"):
        return ScoreUnits(kind, [f"label {label}" for label in range(count)], link)
    return ScoreUnits(kind, _class_names(estimator, max(2, count)), link, has_own_decisions)


def _units_without_link(model: TreeModel) -> ScoreUnits:
    """Return the units of a model whose outputs are its scores. Only a booster's objective can tell more."""
    estimator, objective = model.estimator, model.objective
    count = model.constants.size
    if objective == "binary:logitraw":
        if is_regressor(estimator):
            return ScoreUnits("score", prediction_names(count))
        return _class_units(model, OutputLink("logistic"))
    if not is_classifier(estimator):
        has_no_known_units = "rank" in objective or (objective == "custom" and not is_regressor(estimator))
        return ScoreUnits("score" if has_no_known_units else "numeric", prediction_names(count))
    if not objective:
        return ScoreUnits("probability", _class_names(estimator, count))
    link = link_of_loss(estimator.objective, count) if objective == "custom" else OutputLink("identity")
    return _class_units(model, link, has_own_decisions=link.function == "identity")


def find_units(model: TreeModel, rows: ModelInput, scores: np.ndarray) -> ScoreUnits:
    """Return the units of a model's scores, given those[row, score] of some rows."""
    has_classes = is_classifier(model.estimator) or is_classifying_booster(model.estimator)
    link = find_link(scores, model.outputs(rows), model.scales, has_classes=has_classes)
    if link.function == "identity":
        return _units_without_link(model)
    is_amount = is_regressor(model.estimator)
    if link.takes_log_odds and not is_amount:
        return _class_units(model, link)
    if is_classifier(model.estimator) or (link.function == "sign" and not is_amount):
        return _class_units(model, link, has_own_decisions=True)
    return ScoreUnits("score", prediction_names(model.constants.size))


def decisions_of(outputs: np.ndarray) -> np.ndarray:
    """Return the class that a booster's wrapper predicts from outputs[row, output]. It takes them for probabilities."""
    return outputs.argmax(axis=1) if outputs.shape[1] > 1 else (outputs[:, 0] > 0.5).astype(int)
