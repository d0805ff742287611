"""A model's outputs, and the metrics that score them."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..options import require
from .common import boosts_classes, on_host

Metric = str | Callable[..., float]
OF_CLASSES = {
    "accuracy": "accuracy_score",
    "auc": "roc_auc_score",
    "kappa": "cohen_kappa_score",
    "mcc": "matthews_corrcoef",
}
LOSSES = {"rmse": "root_mean_squared_error", "mae": "mean_absolute_error", "mape": "mean_absolute_percentage_error"}


def _fractional(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values != np.rint(values)).any())


def _wants_scores(metric: Metric) -> bool:
    """auc does, and so does a function that names its second argument as scikit-learn's do for scores."""
    if isinstance(metric, str):
        return metric == "auc"
    second = list(inspect.signature(metric).parameters)[1:2]
    return getattr(metric, "__name__", "") == "log_loss" or second in (["y_score"], ["y_prob"], ["y_proba"])


class _Classifier:
    """A booster's own Booster, whose `predict` gives probabilities, with the methods of a classifier."""

    def __init__(self, booster: Any, first_rows: Any) -> None:
        self._predict = getattr(booster, "inplace_predict", booster.predict)
        self.classes_ = np.arange(self.predict_proba(first_rows).shape[1])

    def predict_proba(self, rows: Any) -> np.ndarray:
        found = on_host(self._predict(rows))
        return found if found.ndim == 2 else np.stack([1 - found, found], axis=1)

    def predict(self, rows: Any) -> np.ndarray:
        return self.predict_proba(rows).argmax(axis=1)


class Scorer:
    """Turns rows into one matrix of outputs that serves every metric: predictions in column 0, any scores after it.

    Class labels are held as codes, which scikit-learn's metrics handle many times faster than text.
    """

    def __init__(self, model: Any, metrics: Metric | Sequence[Metric], y: Any, first_rows: Any) -> None:
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
        self.metrics = [metric.casefold() if isinstance(metric, str) else metric for metric in listed]
        self.names = [m if isinstance(m, str) else getattr(m, "__name__", "metric") for m in self.metrics]
        for metric in self.metrics or [""]:
            if not callable(metric) and metric not in (*OF_CLASSES, *LOSSES):
                raise ValueError(
                    f"metric is {metric!r}. Choose from {', '.join([*OF_CLASSES, *LOSSES])}, or a function."
                )
        self._sklearn = require("sklearn.metrics")
        if any(hasattr(metric, "_score_func") for metric in self.metrics):
            raise TypeError("metric is a scikit-learn scorer. Pass its function of (y_true, y_pred) instead.")
        self._wants_scores = [_wants_scores(metric) for metric in self.metrics]
        if boosts_classes(model) and "multi:softmax" not in getattr(model, "save_config", str)():
            model = _Classifier(model, first_rows)
        self._predict = getattr(model, "predict", model)
        if hasattr(model, "inplace_predict"):  # XGBoost's own Booster
            self._predict = model.inplace_predict
        if not callable(self._predict):
            raise TypeError(f"A {type(model).__name__} cannot predict. Pass a fitted model, or a function of X.")

        self.y = self._call(lambda y: y, y)
        if self.y.ndim != 1 or pd.isna(self.y).any():
            raise ValueError("y must be one column with no missing value. Drop the rows that have no target.")
        self.y = pd.Series(self.y).infer_objects().to_numpy()
        first = self._call(self._predict, first_rows)
        classifier = getattr(model, "classes_", None) is not None
        self.classes: pd.Index | None = None
        if classifier or self.y.dtype.kind not in "iuf" or any(self._wants_scores) or set(self.names) & set(OF_CLASSES):
            self.classes = pd.Index(model.classes_ if classifier else sorted(pd.unique(self.y)))
        self._scores = next(
            (getattr(model, m) for m in ("predict_proba", "decision_function") if hasattr(model, m)), None
        )
        self._check(model, first, classifier)
        if self.classes is not None:
            self.classes = self.classes.append(pd.Index(pd.unique(self.y[self._codes(self.y) < 0])))
        self.truth = self.y if self.classes is None else self._codes(self.y)
        self.signs = np.array([self._sign(place, first_rows) for place in range(len(self.metrics))])

    def _sign(self, place: int, first_rows: Any) -> int:
        """−1 for a loss: for a function, one that gives a perfect prediction less than shuffled ones."""
        if isinstance(metric := self.metrics[place], str):
            return -1 if metric in LOSSES else 1
        perfect = np.zeros((self.truth.size, self.outputs(first_rows).shape[1]))
        perfect[:, 0], columns = self.truth, perfect.shape[1] - 1
        perfect[:, 1:] = self.truth[:, None] == np.arange(columns) + (columns == 1)
        rng = np.random.default_rng(0)
        best, *poor = (
            self._one(place, self.truth, part, {}) for part in (perfect, *(rng.permutation(perfect) for _ in range(3)))
        )
        if best == np.mean(poor):
            raise ValueError(
                f"{self.names[place]} gives shuffled predictions the score of perfect ones. Choose another."
            )
        return 1 if best > np.mean(poor) else -1

    def _check(self, model: Any, first: np.ndarray, classifier: bool) -> None:
        regressor = hasattr(model, "__sklearn_tags__") and require("sklearn.base").is_regressor(model)
        if not classifier and _fractional(first) and not regressor:
            self._scores = self._scores or self._predict  # A function may return scores itself.
        if any(self._wants_scores) and self._scores is None:
            name = self.names[self._wants_scores.index(True)]
            raise ValueError(
                f"{name} needs scores, but the model has no predict_proba or decision_function. Use accuracy."
            )
        if first.ndim > 1 and not all(self._wants_scores):
            raise ValueError(f"The model gives {first.shape[1]} outputs a row. Pass a function that gives one.")
        for name in (metric for metric in self.metrics if isinstance(metric, str)):
            if name in LOSSES and (classifier or self.y.dtype.kind not in "iuf"):
                raise ValueError(
                    f"{name} is for amounts, but this model predicts classes. Use {', '.join(OF_CLASSES)}."
                )
            if name in OF_CLASSES and (regressor or _fractional(self.y) or (name != "auc" and _fractional(first))):
                raise ValueError(f"{name} is for classes, but this model or y has amounts. Use {', '.join(LOSSES)}.")
            if name == "mape" and (self.y == 0).any():
                raise ValueError(f"mape divides by the target, which is 0 in {(self.y == 0).sum():,} rows. Use mae.")
        if (
            not classifier
            and self.classes is not None
            and not all(self._wants_scores)
            and (self._codes(first) < 0).all()
        ):
            raise ValueError(
                f"The model predicts {first[0]!r}, but y holds {self.classes[:9].tolist()}. Use the same labels."
            )
        if classifier and (self._codes(self.y) < 0).all():
            raise ValueError(
                f"y holds {self.y[0]!r}, but the model's classes are {list(model.classes_)}. Use the same labels."
            )

    @staticmethod
    def _call(method: Callable[[Any], Any], rows: Any) -> np.ndarray:
        found = on_host(method(rows))
        return found[:, 0] if found.ndim == 2 and found.shape[1] == 1 else found

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        assert self.classes is not None
        codes, distinct = pd.factorize(labels)
        known = {label: code for code, label in enumerate(self.classes)}
        return np.array([known.get(label, -1) for label in distinct], int)[codes]

    def outputs(self, rows: Any) -> np.ndarray:
        """[row, output]."""
        predictions = np.zeros(len(rows))
        if not all(self._wants_scores):
            predictions = self._call(self._predict, rows)
            if self.classes is not None:
                self.classes = self.classes.append(pd.Index(pd.unique(predictions[self._codes(predictions) < 0])))
                predictions = self._codes(predictions)
        scores = [self._call(self._scores, rows)] if self._scores and any(self._wants_scores) else []
        return np.column_stack([predictions, *scores]).astype(np.float64, copy=False)

    def score(self, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Each metric's value, given part of `truth` and the outputs for the same rows."""
        weighted = {} if weights is None else {"sample_weight": weights}
        return np.array([self._one(place, truth, outputs, weighted) for place in range(len(self.metrics))], float)

    def _one(self, place: int, truth: np.ndarray, outputs: np.ndarray, weighted: dict[str, np.ndarray]) -> float:
        metric, predictions = self.metrics[place], outputs[:, 0] if self.classes is None else outputs[:, 0].astype(int)
        if metric == "auc":
            return self._auc(truth, outputs[:, 1:], weighted)
        if isinstance(metric, str):
            return getattr(self._sklearn, {**OF_CLASSES, **LOSSES}[metric])(truth, predictions, **weighted)
        if self._wants_scores[place]:  # With codes for classes, "the second class" is 1 whatever its label.
            return metric(truth, outputs[:, -1] if outputs.shape[1] <= 3 else outputs[:, 1:], **weighted)
        pair = [part if self.classes is None else self.classes.to_numpy()[part] for part in (truth, predictions)]
        return metric(*pair, **weighted)

    def orient(self, outputs: np.ndarray) -> None:
        """A plain function does not say which class its one score is for. Take the one that it predicts."""
        if self._scores is self._predict and outputs.shape[1] == 2 and self._auc(self.truth, outputs[:, 1:], {}) < 0.5:
            self.signs[[metric == "auc" for metric in self.metrics]] = -1

    def _auc(self, truth: np.ndarray, scores: np.ndarray, weighted: dict[str, np.ndarray]) -> float:
        """With more than two classes, the mean over those present of each against the rest."""
        by_class = {1: scores[:, -1]} if scores.shape[1] <= 2 else dict(enumerate(scores.T))
        present = [code for code in by_class if 0 < np.count_nonzero(truth == code) < truth.size]
        if not present:
            raise ValueError("auc needs two classes, but these rows have one. Use more rows, or accuracy.")
        return float(np.mean([self._sklearn.roc_auc_score(truth == c, by_class[c], **weighted) for c in present]))
