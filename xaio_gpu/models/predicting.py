"""One way to get any kind of model's predictions, and its scores of the classes."""

from collections.abc import Callable

import numpy as np

from ..common.options import import_optional
from . import boosters
from .aliases import Model, ModelInput, PerRow
from .column_tracing import apply_steps, final_estimator, split_pipeline
from .inspection import as_host_array, is_from_package
from .output_links import link_of_loss

Predict = Callable[[ModelInput], PerRow]


class _ScoringClassifier:
    """A function that scores the classes, wrapped in the methods of a classifier.

    If it gives one score a row, that is the second class's, which wins above `threshold`.
    """

    def __init__(self, scores: Predict, classes: np.ndarray, threshold: float) -> None:
        self.classes_ = classes
        self._scores = scores
        self._threshold = threshold

    def predict_proba(self, rows: ModelInput) -> np.ndarray:
        scores = as_host_array(self._scores(rows))
        if scores.ndim == 2:
            return scores
        return np.stack([2 * self._threshold - scores, scores], axis=1)

    def predict(self, rows: ModelInput) -> np.ndarray:
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]


def _is_native_booster(model: Model) -> bool:
    """Return whether the model is XGBoost's or LightGBM's own Booster, and not a scikit-learn wrapper."""
    return is_from_package(model, "xgboost", "lightgbm") and not hasattr(model, "fit")


def is_classifying_booster(model: Model) -> bool:
    """Return whether the model is XGBoost's or LightGBM's own Booster, trained to classify."""
    return _is_native_booster(model) and boosters.objective_name(model).startswith(("binary", "multi"))


def _booster_as_classifier(booster: Model, trial_rows: ModelInput) -> Model:
    """Return a Booster as a classifier. Its `predict` gives probabilities, but for two objectives.

    "multi:softmax" gives the classes, and "binary:logitraw" gives log-odds.
    """
    objective = boosters.objective_name(booster)
    if objective == "multi:softmax":
        return booster
    scores = predict_function(booster)
    trial = as_host_array(scores(trial_rows))
    class_count = trial.shape[1] if trial.ndim == 2 else 2
    return _ScoringClassifier(scores, np.arange(class_count), 0.0 if objective == "binary:logitraw" else 0.5)


def _custom_loss_as_classifier(model: Model) -> Model:
    """Wrap LightGBM's classifier with a custom loss, whose own `predict` warns and gives raw scores."""
    steps, estimator = split_pipeline(model)
    booster = boosters.lightgbm_booster(estimator)
    link = link_of_loss(estimator.objective, booster.num_model_per_iteration())

    def scores(rows: ModelInput) -> np.ndarray:
        raw_scores = booster.predict(apply_steps(rows, steps))
        return link.outputs(raw_scores) if link.takes_log_odds else raw_scores

    return _ScoringClassifier(scores, estimator.classes_, 0.0 if link.function == "unknown" else 0.5)


def with_classifier_methods(model: Model, trial_rows: ModelInput) -> Model:
    """Return a booster that only scores its classes wrapped as a classifier, and any other model unchanged."""
    if is_classifying_booster(model):
        return _booster_as_classifier(model, trial_rows)
    estimator = final_estimator(model)
    if is_from_package(estimator, "lightgbm") and is_classifier(estimator) and callable(estimator.objective):
        return _custom_loss_as_classifier(model)
    return model


def is_classifier(model: Model) -> bool:
    """Return whether the model has `classes_`. Those of CatBoost's regressors are empty."""
    classes = getattr(model, "classes_", None)
    return classes is not None and len(classes) > 0


def is_regressor(model: Model) -> bool:
    """Return whether the model's scikit-learn tags say that it predicts amounts."""
    return hasattr(model, "__sklearn_tags__") and import_optional("sklearn.base").is_regressor(model)


def predict_function(model: Model) -> Predict:
    """Return the function that gives the model's predictions. Raise TypeError if it has none."""
    if hasattr(model, "inplace_predict"):  # XGBoost's own Booster
        if boosters.xgboost_is_linear(model):  # Only trees predict in place.
            return lambda rows: model.predict(boosters.xgboost_matrix(model, rows))
        return model.inplace_predict
    predict = getattr(model, "predict", model)
    if not callable(predict):
        raise TypeError(f"A {type(model).__name__} cannot predict. Pass a fitted model, or a function of X.")
    return predict


def score_method(model: Model) -> Predict | None:
    """Return the model's method that scores the classes, or None if it has none."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba
    return getattr(model, "decision_function", None)
