"""Checks tree SHAP values against the model's own output, and finds from that what they are measured in."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .aliases import Model
from .boosters import objective_name
from .contributions import Contributions
from .inspection import is_from_package
from .output_links import OutputLink, find_link, link_of_loss
from .predicting import is_classifier, is_regressor
from .refusals import mismatch_error, unsupported_error
from .sklearn_trees import has_several_targets


class Attribution(NamedTuple):
    """Shapley values, and what they add up to."""

    values: np.ndarray  # [row, column, output]
    base: np.ndarray  # [output]
    kind: str  # of the outputs: "probability", "log-odds", "numeric" or "score"
    output_names: list[Hashable]
    decisions: np.ndarray | None = None  # [row]: the predicted class's position, if it need not be the largest output


def adds_up(values: np.ndarray, base: np.ndarray, outputs: np.ndarray) -> bool:
    """Return whether the values and the base add up to these outputs, as closely as sums in float32 can."""
    totals = base + values.sum(axis=1)
    if totals.shape != outputs.shape:
        return False
    tolerance = 1e-4 * np.abs(values).sum(axis=1).max() + 2e-5 * np.abs(base).max() + 1e-12
    return bool((np.abs(totals - outputs) <= tolerance).all())


def prediction_names(count: int) -> list[Hashable]:
    """Return the names for the outputs of a model that has no classes."""
    return ["prediction"] if count == 1 else [f"prediction {output}" for output in range(count)]


def _class_names(estimator: Model, count: int) -> list[Hashable]:
    """Return the name of each class, or the numbers up to `count` for a model that does not know its classes."""
    if not is_classifier(estimator):
        return list(range(count))
    if has_several_targets(estimator):
        return [f"output {target} = {name}" for target, names in enumerate(estimator.classes_) for name in names]
    return np.asarray(estimator.classes_).tolist()


def _class_attribution(
    estimator: Model, contributions: Contributions, link: OutputLink, decisions: np.ndarray | None = None
) -> Attribution:
    """Return the values with one output for each class. A single score becomes two outputs of opposite signs."""
    kind = "log-odds" if link.takes_log_odds else "score"
    values = link.scale * contributions.values
    base = link.scale * contributions.base
    if is_classifier(estimator) and len(estimator.classes_) == 1:
        raise unsupported_error(estimator, "was fitted on one class, and so has no odds. Fit it on rows of two or more")
    if base.size == 1:  # The one score is the second class's.
        values = np.concatenate([0.0 - values, values], axis=2)
        base = np.array([-base[0], base[0]])
    elif is_from_package(estimator, "xgboost") and link.function not in ("softmax", "argmax"):
        # Each output is a label of its own, and a row may have many.
        return Attribution(values, base, kind, [f"label {label}" for label in range(base.size)])
    return Attribution(values, base, kind, _class_names(estimator, base.size), decisions)


def _amount_attribution(contributions: Contributions, kind: str) -> Attribution:
    """Return the values unchanged, as those of a model that has no classes."""
    return Attribution(contributions.values, contributions.base, kind, prediction_names(contributions.base.size))


def _units_from_outputs(estimator: Model, contributions: Contributions) -> Attribution:
    """Find the units for a model that gives no raw scores: its values add up to its outputs, or their logarithms."""
    if adds_up(contributions.values, contributions.base, contributions.outputs):
        if is_classifier(estimator):
            names = _class_names(estimator, contributions.base.size)
            return Attribution(contributions.values, contributions.base, "probability", names)
        return _amount_attribution(contributions, "numeric")
    may_be_exponential = not is_classifier(estimator) and (contributions.outputs > 0).all()
    if may_be_exponential and adds_up(contributions.values, contributions.base, np.log(contributions.outputs)):
        return _amount_attribution(contributions, "score")
    raise mismatch_error(estimator)


def _units_from_objective(estimator: Model, contributions: Contributions) -> Attribution:
    """Find the units for a booster whose outputs are its raw scores, and so show no link, from its objective."""
    objective = objective_name(estimator)
    if objective == "binary:logitraw":
        if is_regressor(estimator):
            return _amount_attribution(contributions, "score")
        return _class_attribution(estimator, contributions, OutputLink("logistic"))
    if not is_classifier(estimator):
        has_no_known_units = "rank" in objective or (objective == "custom" and not is_regressor(estimator))
        return _amount_attribution(contributions, "score" if has_no_known_units else "numeric")

    link = OutputLink("identity")
    if objective == "custom":
        link = link_of_loss(estimator.objective, contributions.base.size)
    decisions = _decisions(contributions) if link.function == "identity" else None
    return _class_attribution(estimator, contributions, link, decisions)


def _decisions(contributions: Contributions) -> np.ndarray:
    """Return the class that a booster's wrapper predicts. It treats any outputs as probabilities."""
    if contributions.outputs.shape[1] > 1:
        return contributions.outputs.argmax(axis=1)
    return (contributions.outputs[:, 0] > 0.5).astype(int)


def resolve_units(estimator: Model, contributions: Contributions) -> Attribution:
    """Return the values with their units and their outputs' names.

    Raise ValueError unless they add up to the model's outputs, or to the raw scores behind those.
    """
    if contributions.scores is None:
        return _units_from_outputs(estimator, contributions)
    if not adds_up(contributions.values, contributions.base, contributions.scores):
        is_far_from_zero = np.abs(contributions.base).max() > 1000 * np.abs(contributions.values).max()
        if is_from_package(estimator, "xgboost") and is_far_from_zero:
            cause = "adds small steps to a large number in float32, which rounds them away. Centre the target"
            raise unsupported_error(estimator, cause)
        raise mismatch_error(estimator)

    link = find_link(contributions.scores, contributions.outputs, contributions.scales)
    if link.function == "identity" and is_from_package(estimator, "xgboost", "lightgbm"):
        return _units_from_objective(estimator, contributions)
    if link.takes_log_odds and not is_regressor(estimator):
        return _class_attribution(estimator, contributions, link)
    if is_classifier(estimator) or (link.function == "sign" and not is_regressor(estimator)):
        return _class_attribution(estimator, contributions, link, _decisions(contributions))
    return _amount_attribution(contributions, "score")
