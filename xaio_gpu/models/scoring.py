"""A model's outputs, and the metrics that score them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..options import require
from .common import on_host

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
        if classifier or self.y.dtype.kind not in "iuf" or any(metric in OF_CLASSES for metric in self.names):
            self.classes = pd.Index(model.classes_ if classifier else sorted(pd.unique(self.y)))
        self._scores = next(
            (getattr(model, m) for m in ("predict_proba", "decision_function") if hasattr(model, m)), None
        )
        self._check(model, first, classifier)
        if self.classes is not None:
            self.classes = self.classes.append(pd.Index(pd.unique(self.y[self._codes(self.y) < 0])))
        self.truth = self.y if self.classes is None else self._codes(self.y)
        # A function is a loss if a perfect prediction gets less from it than a poor one.
        self.signs = np.array(
            [
                -1 if m in LOSSES or (callable(m) and m(self.y, self.y) < m(self.y, np.roll(self.y, 1))) else 1
                for m in self.metrics
            ]
        )

    def _check(self, model: Any, first: np.ndarray, classifier: bool) -> None:
        regressor = hasattr(model, "__sklearn_tags__") and require("sklearn.base").is_regressor(model)
        if not classifier and _fractional(first) and not regressor:
            self._scores = self._scores or self._predict  # A function may return scores itself.
        for name in (metric for metric in self.metrics if isinstance(metric, str)):
            if name in LOSSES and (classifier or self.y.dtype.kind not in "iuf"):
                raise ValueError(
                    f"{name} is for amounts, but this model predicts classes. Use {', '.join(OF_CLASSES)}."
                )
            if name in OF_CLASSES and (regressor or _fractional(self.y) or (name != "auc" and _fractional(first))):
                raise ValueError(f"{name} is for classes, but this model or y has amounts. Use {', '.join(LOSSES)}.")
            if name == "auc" and self._scores is None:
                raise ValueError(
                    "auc needs scores, but the model has no predict_proba or decision_function. Use accuracy."
                )
            if name == "mape" and (self.y == 0).any():
                raise ValueError(f"mape divides by the target, which is 0 in {(self.y == 0).sum():,} rows. Use mae.")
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
        if self.metrics != ["auc"]:
            predictions = self._call(self._predict, rows)
            if self.classes is not None:
                self.classes = self.classes.append(pd.Index(pd.unique(predictions[self._codes(predictions) < 0])))
                predictions = self._codes(predictions)
        scores = [self._call(self._scores, rows)] if self._scores and "auc" in self.metrics else []
        return np.column_stack([predictions, *scores]).astype(np.float64, copy=False)

    def score(self, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Each metric's value, given part of `truth` and the outputs for the same rows."""
        predictions = outputs[:, 0] if self.classes is None else outputs[:, 0].astype(int)
        weighted, found = {} if weights is None else {"sample_weight": weights}, []
        for metric in self.metrics:
            if callable(metric):
                pair = [
                    part if self.classes is None else self.classes.to_numpy()[part] for part in (truth, predictions)
                ]
                found.append(metric(*pair, **weighted))
            elif metric == "auc":
                found.append(self._auc(truth, outputs[:, 1:], weighted))
            else:
                found.append(getattr(self._sklearn, {**OF_CLASSES, **LOSSES}[metric])(truth, predictions, **weighted))
        return np.array(found, float)

    def _auc(self, truth: np.ndarray, scores: np.ndarray, weighted: dict[str, np.ndarray]) -> float:
        """With more than two classes, the mean over those present of each against the rest."""
        by_class = {1: scores[:, -1]} if scores.shape[1] <= 2 else dict(enumerate(scores.T))
        present = [code for code in by_class if 0 < np.count_nonzero(truth == code) < truth.size]
        if not present:
            raise ValueError("auc needs two classes, but these rows have one. Use more rows, or accuracy.")
        return float(np.mean([self._sklearn.roc_auc_score(truth == c, by_class[c], **weighted) for c in present]))
