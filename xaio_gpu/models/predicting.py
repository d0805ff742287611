"""How to ask any kind of model for its predictions, and for its scores of the classes."""

from collections.abc import Callable

import numpy as np

from ..common.options import require
from . import boosters
from .aliases import Model, ModelInput, PerRow
from .folding import final_estimator, take_apart, transformed
from .inspection import made_by, on_host
from .output_links import link_of_loss

Predict = Callable[[ModelInput], PerRow]


class _ScoringClassifier:
    """A function that scores the classes, with the methods of a classifier.

    One score is the second class's, which wins above `threshold`.
    """

    def __init__(self, scores: Predict, classes: np.ndarray, threshold: float) -> None:
        self.classes_ = classes
        self._scores = scores
        self._threshold = threshold

    def predict_proba(self, rows: ModelInput) -> np.ndarray:
        scores = on_host(self._scores(rows))
        if scores.ndim == 2:
            return scores
        return np.stack([2 * self._threshold - scores, scores], axis=1)

    def predict(self, rows: ModelInput) -> np.ndarray:
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]


def _is_own_booster(model: Model) -> bool:
    return (made_by(model, "xgboost") or made_by(model, "lightgbm")) and not hasattr(model, "fit")


def boosts_classes(model: Model) -> bool:
    """Whether this is XGBoost's or LightGBM's own Booster, trained to classify."""
    return _is_own_booster(model) and boosters.objective_name(model).startswith(("binary", "multi"))


def _of_booster(booster: Model, trial_rows: ModelInput) -> Model:
    """Its `predict` gives probabilities, with two exceptions."""
    objective = boosters.objective_name(booster)
    if objective == "multi:softmax":  # the classes themselves
        return booster
    scores = predict_function(booster)
    trial = on_host(scores(trial_rows))
    class_count = trial.shape[1] if trial.ndim == 2 else 2
    return _ScoringClassifier(scores, np.arange(class_count), 0.0 if objective == "binary:logitraw" else 0.5)


def _of_own_loss(model: Model) -> Model:
    """With the user's own loss, LightGBM's classifier warns, and predicts raw scores in place of classes."""
    steps, estimator = take_apart(model)
    booster = boosters.lightgbm_booster(estimator)
    link = link_of_loss(estimator.objective, booster.num_model_per_iteration())

    def scores(rows: ModelInput) -> np.ndarray:
        raw_scores = booster.predict(transformed(rows, steps))
        return link.outputs(raw_scores) if link.takes_log_odds else raw_scores

    return _ScoringClassifier(scores, estimator.classes_, 0.0 if link.function == "unknown" else 0.5)


def with_classifier_methods(model: Model, trial_rows: ModelInput) -> Model:
    """A booster that only scores its classes, wrapped as a classifier; any other model as it is."""
    if boosts_classes(model):
        return _of_booster(model, trial_rows)
    estimator = final_estimator(model)
    if made_by(estimator, "lightgbm") and is_classifier(estimator) and callable(estimator.objective):
        return _of_own_loss(model)
    return model


def is_classifier(model: Model) -> bool:
    """Whether the model knows its classes."""
    return getattr(model, "classes_", None) is not None


def is_regressor(model: Model) -> bool:
    """Whether the model tells scikit-learn that it predicts amounts."""
    return hasattr(model, "__sklearn_tags__") and require("sklearn.base").is_regressor(model)


def predict_function(model: Model) -> Predict:
    """What gives the model's predictions. Raises TypeError if nothing does."""
    if hasattr(model, "inplace_predict"):  # XGBoost's own Booster
        if boosters.xgboost_is_linear(model):  # Only trees predict in place.
            return lambda rows: model.predict(boosters.xgboost_matrix(model, rows))
        return model.inplace_predict
    predict = getattr(model, "predict", model)
    if not callable(predict):
        raise TypeError(f"A {type(model).__name__} cannot predict. Pass a fitted model, or a function of X.")
    return predict


def score_method(model: Model) -> Predict | None:
    """The model's method that scores the classes, if it has one."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba
    return getattr(model, "decision_function", None)
