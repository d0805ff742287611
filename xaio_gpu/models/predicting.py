"""How to ask any kind of model for its predictions, and for its scores of the classes."""

from collections.abc import Callable

import numpy as np

from ..options import require
from .aliases import Model, ModelInput, PerRow
from .common import boosts_classes, on_host

Predict = Callable[[ModelInput], PerRow]


class _BoosterClassifier:
    """A booster's own Booster, whose `predict` gives probabilities, with the methods of a classifier."""

    def __init__(self, booster: Model, trial_rows: ModelInput) -> None:
        self._predict = getattr(booster, "inplace_predict", booster.predict)
        class_count = self.predict_proba(trial_rows).shape[1]
        self.classes_ = np.arange(class_count)

    def predict_proba(self, rows: ModelInput) -> np.ndarray:
        probabilities = on_host(self._predict(rows))
        if probabilities.ndim == 2:
            return probabilities
        return np.stack([1 - probabilities, probabilities], axis=1)

    def predict(self, rows: ModelInput) -> np.ndarray:
        return self.predict_proba(rows).argmax(axis=1)


def with_classifier_methods(model: Model, trial_rows: ModelInput) -> Model:
    """A Booster that predicts probabilities, wrapped as a classifier; any other model as it is."""
    if not boosts_classes(model):
        return model
    predicts_classes = hasattr(model, "save_config") and "multi:softmax" in model.save_config()
    return model if predicts_classes else _BoosterClassifier(model, trial_rows)


def is_classifier(model: Model) -> bool:
    """Whether the model knows its classes."""
    return getattr(model, "classes_", None) is not None


def is_regressor(model: Model) -> bool:
    """Whether the model tells scikit-learn that it predicts amounts."""
    return hasattr(model, "__sklearn_tags__") and require("sklearn.base").is_regressor(model)


def predict_function(model: Model) -> Predict:
    """What gives the model's predictions. Raises TypeError if nothing does."""
    predict = getattr(model, "predict", model)
    if hasattr(model, "inplace_predict"):  # XGBoost's own Booster
        predict = model.inplace_predict
    if not callable(predict):
        raise TypeError(f"A {type(model).__name__} cannot predict. Pass a fitted model, or a function of X.")
    return predict


def score_method(model: Model) -> Predict | None:
    """The model's method that scores the classes, if it has one."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba
    return getattr(model, "decision_function", None)
