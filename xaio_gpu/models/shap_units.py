"""Checks tree SHAP values against the model's own output, and finds from that what they are measured in."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .aliases import Model
from .boosters import objective_name
from .contributions import Contributions
from .inspection import made_by
from .output_links import OutputLink, find_link, link_of_loss
from .predicting import is_classifier, is_regressor
from .refusals import mismatch_error, refusal
from .sklearn_trees import has_several_targets


class Attribution(NamedTuple):
    """Shapley values, and what they add up to."""

    values: np.ndarray  # [row, column, output]
    base: np.ndarray  # [output]
    kind: str  # of the outputs: "probability", "log-odds", "numeric" or "score"
    output_names: list[Hashable]
    decisions: np.ndarray | None = None  # [row]: the place of the model's class, if it need not be the largest output


def adds_up(values: np.ndarray, base: np.ndarray, outputs: np.ndarray) -> bool:
    """Whether the values give these outputs, as closely as sums in float32 can."""
    totals = base + values.sum(axis=1)
    if totals.shape != outputs.shape:
        return False
    tolerance = 1e-4 * np.abs(values).sum(axis=1).max() + 2e-5 * np.abs(base).max() + 1e-12
    return bool((np.abs(totals - outputs) <= tolerance).all())


def prediction_names(count: int) -> list[Hashable]:
    """For the outputs of a model that has no classes."""
    return ["prediction"] if count == 1 else [f"prediction {output}" for output in range(count)]


def _class_names(estimator: Model, count: int) -> list[Hashable]:
    if not is_classifier(estimator):
        return list(range(count))
    if has_several_targets(estimator):
        return [f"output {target} = {name}" for target, names in enumerate(estimator.classes_) for name in names]
    return np.asarray(estimator.classes_).tolist()


def _of_classes(
    estimator: Model, found: Contributions, link: OutputLink, decisions: np.ndarray | None = None
) -> Attribution:
    """One output for each class, from scores."""
    kind = "log-odds" if link.takes_log_odds else "score"
    values = link.scale * found.values
    base = link.scale * found.base
    if is_classifier(estimator) and len(estimator.classes_) == 1:
        raise refusal(estimator, "was fitted on one class, and so has no odds. Fit it on rows of two or more")
    if base.size == 1:  # The one score is the second class's.
        values = np.concatenate([0.0 - values, values], axis=2)
        base = np.array([-base[0], base[0]])
    elif made_by(estimator, "xgboost") and link.function not in ("softmax", "argmax"):  # A row may have many labels.
        return Attribution(values, base, kind, [f"label {label}" for label in range(base.size)])
    return Attribution(values, base, kind, _class_names(estimator, base.size), decisions)


def _of_amounts(found: Contributions, kind: str) -> Attribution:
    return Attribution(found.values, found.base, kind, prediction_names(found.base.size))


def _without_scores(estimator: Model, found: Contributions) -> Attribution:
    """For a model that gives only its final outputs: the values add up to those, or to their logarithms."""
    if adds_up(found.values, found.base, found.outputs):
        if is_classifier(estimator):
            return Attribution(found.values, found.base, "probability", _class_names(estimator, found.base.size))
        return _of_amounts(found, "numeric")
    may_be_exponential = not is_classifier(estimator) and (found.outputs > 0).all()
    if may_be_exponential and adds_up(found.values, found.base, np.log(found.outputs)):
        return _of_amounts(found, "score")
    raise mismatch_error(estimator)


def _of_bare_scores(estimator: Model, found: Contributions) -> Attribution:
    """For a booster whose outputs are its scores. They cannot show their units, so its loss has to."""
    objective = objective_name(estimator)
    if objective == "binary:logitraw":
        if is_regressor(estimator):
            return _of_amounts(found, "score")
        return _of_classes(estimator, found, OutputLink("logistic"))
    if not is_classifier(estimator):
        has_no_known_units = "rank" in objective or (objective == "custom" and not is_regressor(estimator))
        return _of_amounts(found, "score" if has_no_known_units else "numeric")

    link = link_of_loss(estimator.objective, found.base.size) if objective == "custom" else OutputLink("identity")
    return _of_classes(estimator, found, link, _decisions(found) if link.function == "identity" else None)


def _decisions(found: Contributions) -> np.ndarray:
    """The class that a booster's wrapper predicts: it takes the outputs for probabilities, whatever they are."""
    if found.outputs.shape[1] > 1:
        return found.outputs.argmax(axis=1)
    return (found.outputs[:, 0] > 0.5).astype(int)


def in_units(estimator: Model, found: Contributions) -> Attribution:
    """Raises ValueError unless the values add up to the model's outputs, or to the scores behind them."""
    if found.scores is None:
        return _without_scores(estimator, found)
    if not adds_up(found.values, found.base, found.scores):
        is_far_from_zero = np.abs(found.base).max() > 1000 * np.abs(found.values).max()
        if made_by(estimator, "xgboost") and is_far_from_zero:
            cause = "adds small steps to a large number in float32, which rounds them away. Centre the target"
            raise refusal(estimator, cause)
        raise mismatch_error(estimator)

    link = find_link(found.scores, found.outputs, found.scales)
    if link.function == "identity" and (made_by(estimator, "xgboost") or made_by(estimator, "lightgbm")):
        return _of_bare_scores(estimator, found)
    if link.takes_log_odds and not is_regressor(estimator):
        return _of_classes(estimator, found, link)
    if is_classifier(estimator) or (link.function == "sign" and not is_regressor(estimator)):
        return _of_classes(estimator, found, link, _decisions(found))
    return _of_amounts(found, "score")
