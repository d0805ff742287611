"""The metrics, and how a model's outputs are scored by them."""

import inspect
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ..common.options import import_optional
from .aliases import Model, ModelInput, PerRow
from .inspection import as_host_array
from .model_rows import is_sparse
from .predicting import Predict, is_classifier, is_regressor, predict_function, score_method, with_classifier_methods

Metric = str | Callable[..., float]
"""The name of a metric, or a function of the true values and the predictions or scores."""

# The named metrics, for classes and for amounts, and their functions in sklearn.metrics.
CLASSIFICATION_METRICS = {
    "accuracy": "accuracy_score",
    "auc": "roc_auc_score",
    "kappa": "cohen_kappa_score",
    "mcc": "matthews_corrcoef",
}
REGRESSION_LOSSES = {
    "rmse": "root_mean_squared_error",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
}
_NAMED_METRICS = CLASSIFICATION_METRICS | REGRESSION_LOSSES

TRIAL_ROWS = 200  # how many rows of X are predicted first, to see what kind of output the model gives


def _metric_list(metrics: Metric | Sequence[Metric]) -> list[Metric]:
    """Return the metrics as a list, with names in lower case. Raise ValueError if one is unknown or none is given."""
    given = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
    listed = [metric.casefold() if isinstance(metric, str) else metric for metric in given]
    known = list(_NAMED_METRICS)
    for metric in listed or [""]:  # An empty list is refused as an empty name.
        if not callable(metric) and metric not in known:
            raise ValueError(f"metric is {metric!r}. Choose from {', '.join(known)}, or a function.")
    return listed


def _metric_name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "metric")


def _wants_scores(metric: Metric) -> bool:
    """Return whether the metric takes the classes' scores instead of predictions.

    "auc" and `log_loss` do, and so does a function that names its second argument as scikit-learn's do for scores.
    """
    if isinstance(metric, str):
        return metric == "auc"
    arguments = list(inspect.signature(metric).parameters)
    if getattr(metric, "__name__", "") == "log_loss":
        return True
    return len(arguments) > 1 and arguments[1] in ("y_score", "y_prob", "y_proba")


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values != np.rint(values)).any())


def _as_array(values: PerRow) -> np.ndarray:
    """Return the values in main memory, with one dimension if they are a single column."""
    array = as_host_array(values)
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def _checked_target(y: PerRow) -> np.ndarray:
    target = _as_array(y)
    if target.ndim != 1 or pd.isna(target).any():
        raise ValueError("y must be one column with no missing value. Drop the rows that have no target.")
    return pd.Series(target).infer_objects().to_numpy()


def _weight_keyword(weights: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the keyword that passes weights to a metric: none without weights, as a function may not take it."""
    return {} if weights is None else {"sample_weight": weights}


class Scorer:
    """A model and some metrics: it predicts rows, and scores the outputs against the target.

    One matrix of outputs serves every metric, with the predictions in column 0 and any scores after it. Class labels
    are held as codes, which scikit-learn's metrics handle many times faster than text.

    Attributes:
        names: The metrics' names.
        classes: The label of each code; None if the model predicts amounts.
        truth: y, as codes if it holds classes.
        signs: For each metric, 1 if larger is better, and −1 if it is a loss.
    """

    def __init__(self, model: Model, metrics: Metric | Sequence[Metric], y: PerRow, trial_rows: ModelInput) -> None:
        self._metrics = _metric_list(metrics)
        self.names = [_metric_name(metric) for metric in self._metrics]
        self._sklearn_metrics = import_optional("sklearn.metrics")
        if any(hasattr(metric, "_score_func") for metric in self._metrics):
            raise TypeError("metric is a scikit-learn scorer. Pass its function of (y_true, y_pred) instead.")
        self._wants_scores = [_wants_scores(metric) for metric in self._metrics]
        self._needs_scores = any(self._wants_scores)
        self._needs_predictions = not all(self._wants_scores)

        model = with_classifier_methods(model, trial_rows)
        self._predict = predict_function(model)
        self._y = _checked_target(y)
        self._y_is_numeric = self._y.dtype.kind in "iuf"
        trial = _as_array(self._predict(trial_rows))
        self.classes = self._known_classes(model)
        self._predict_scores = self._score_function(model, trial)

        self._check_outputs(trial)
        self._check_named_metrics(model, trial)
        self._check_labels(model, trial)

        self.truth = self._y if self.classes is None else self._encode(self._y)
        self.signs = np.array([self._sign(position, trial_rows) for position in range(len(self._metrics))])

    def outputs(self, rows: ModelInput) -> np.ndarray:
        """Return [row, output]: the predictions, or 0 if no metric needs them, and then any scores that one needs."""
        predictions = np.zeros(rows.shape[0] if is_sparse(rows) else len(rows))
        if self._needs_predictions:
            predictions = _as_array(self._predict(rows))
            if self.classes is not None:
                predictions = self._encode(predictions)
        columns = [predictions]
        if self._predict_scores and self._needs_scores:
            columns.append(_as_array(self._predict_scores(rows)))
        return np.column_stack(columns).astype(np.float64, copy=False)

    def score(self, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return each metric's value, given part of `truth` and the outputs for the same rows."""
        values = [self._score_metric(position, truth, outputs, weights) for position in range(len(self._metrics))]
        return np.array(values, float)

    def orient(self, outputs: np.ndarray) -> None:
        """Flip the sign of "auc" if the one score of a plain function turns out to be the first class's.

        Such a function does not say which class it scores. `outputs` are those of all rows, unshuffled.
        """
        scores = outputs[:, 1:]
        gives_one_score = self._predict_scores is self._predict and scores.shape[1] == 1
        if gives_one_score and self._auc(self.truth, scores) < 0.5:
            is_auc = [metric == "auc" for metric in self._metrics]
            self.signs[is_auc] = -1

    def _known_classes(self, model: Model) -> pd.Index | None:
        """Return the model's classes; or those in y, if y or a metric calls for classes; or else None."""
        if is_classifier(model):
            return pd.Index(model.classes_)
        has_class_metric = any(name in CLASSIFICATION_METRICS for name in self.names)
        if not self._y_is_numeric or self._needs_scores or has_class_metric:
            return pd.Index(sorted(pd.unique(self._y)))
        return None

    def _score_function(self, model: Model, trial: np.ndarray) -> Predict | None:
        """Return the function that scores the classes, or None. `trial` holds the predictions of some rows."""
        method = score_method(model)
        if not is_classifier(model) and _has_fractions(trial) and not is_regressor(model):
            return method or self._predict  # A function may return scores itself.
        return method

    def _check_outputs(self, trial: np.ndarray) -> None:
        """Raise ValueError unless the model gives what the metrics need: scores, or one prediction a row."""
        if self._needs_scores and self._predict_scores is None:
            name = self.names[self._wants_scores.index(True)]
            raise ValueError(
                f"{name} needs scores, but the model has no predict_proba or decision_function. Use accuracy."
            )
        if self._needs_predictions and trial.ndim > 1:
            raise ValueError(f"The model gives {trial.shape[1]} outputs a row. Pass a function that gives one.")

    def _check_named_metrics(self, model: Model, trial: np.ndarray) -> None:
        """Raise ValueError if a metric for amounts would score classes, or the other way round."""
        named = [metric for metric in self._metrics if isinstance(metric, str)]
        for name in named:
            if name in REGRESSION_LOSSES and (is_classifier(model) or not self._y_is_numeric):
                raise ValueError(
                    f"{name} is for amounts, but this model predicts classes. Use {', '.join(CLASSIFICATION_METRICS)}."
                )
            if name in CLASSIFICATION_METRICS:
                predicts_amounts = name != "auc" and _has_fractions(trial)  # For auc, fractions are scores.
                if is_regressor(model) or _has_fractions(self._y) or predicts_amounts:
                    raise ValueError(
                        f"{name} is for classes, but this model or y has amounts. Use {', '.join(REGRESSION_LOSSES)}."
                    )
            if name == "mape":
                zeros = (self._y == 0).sum()
                if zeros:
                    raise ValueError(f"mape divides by the target, which is 0 in {zeros:,} rows. Use mae.")

    def _check_labels(self, model: Model, trial: np.ndarray) -> None:
        """Raise ValueError if the model and y have no label in common."""
        if self.classes is None:
            return
        if is_classifier(model):
            if (self._codes(self._y) < 0).all():
                raise ValueError(
                    f"y holds {self._y[0]!r}, but the model's classes are {list(model.classes_)}. Use the same labels."
                )
        elif self._needs_predictions and (self._codes(trial) < 0).all():
            raise ValueError(
                f"The model predicts {trial[0]!r}, but y holds {self.classes[:9].tolist()}. Use the same labels."
            )

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        """Return each label's position in `classes`, or −1 if it is not there."""
        assert self.classes is not None
        code_of_label = {label: code for code, label in enumerate(self.classes)}
        label_of_row, distinct_labels = pd.factorize(labels)
        distinct_codes = np.array([code_of_label.get(label, -1) for label in distinct_labels], int)
        return distinct_codes[label_of_row]

    def _encode(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels' codes, after adding any new label to `classes`."""
        assert self.classes is not None
        new_labels = pd.unique(labels[self._codes(labels) < 0])
        self.classes = self.classes.append(pd.Index(new_labels))
        return self._codes(labels)

    def _perfect_outputs(self, width: int) -> np.ndarray:
        """Return the outputs, as [row, output], of a model that is always right and sure of it."""
        score_count = width - 1
        scored_classes = np.array([1]) if score_count == 1 else np.arange(score_count)  # One score is class 1's.
        perfect = np.zeros((self.truth.size, width))
        perfect[:, 0] = self.truth
        perfect[:, 1:] = self.truth[:, None] == scored_classes
        return perfect

    def _sign(self, position: int, trial_rows: ModelInput) -> int:
        """Return −1 if the metric at this position is a loss, and otherwise 1.

        A function counts as a loss if it gives perfect predictions a lower value than shuffled ones.
        """
        metric = self._metrics[position]
        if isinstance(metric, str):
            return -1 if metric in REGRESSION_LOSSES else 1
        perfect = self._perfect_outputs(width=self.outputs(trial_rows).shape[1])
        rng = np.random.default_rng(0)
        shuffles = [rng.permutation(perfect) for _ in range(3)]
        perfect_score = self._score_metric(position, self.truth, perfect)
        shuffled_score = np.mean([self._score_metric(position, self.truth, shuffled) for shuffled in shuffles])
        if perfect_score == shuffled_score:
            raise ValueError(
                f"{self.names[position]} gives shuffled predictions the score of perfect ones. Choose another."
            )
        return 1 if perfect_score > shuffled_score else -1

    def _score_metric(
        self, position: int, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        """Return the value of the metric at this position in the list."""
        metric = self._metrics[position]
        predictions = outputs[:, 0] if self.classes is None else outputs[:, 0].astype(int)
        scores = outputs[:, 1:]
        if metric == "auc":
            return self._auc(truth, scores, weights)

        weight_keyword = _weight_keyword(weights)
        if isinstance(metric, str):
            function = getattr(self._sklearn_metrics, _NAMED_METRICS[metric])
            return function(truth, predictions, **weight_keyword)
        if self._wants_scores[position]:
            if scores.shape[1] <= 2:  # With codes for classes, "the second class" is 1 whatever its label.
                scores = outputs[:, -1]
            return metric(truth, scores, **weight_keyword)
        if self.classes is None:
            return metric(truth, predictions, **weight_keyword)
        labels = self.classes.to_numpy()
        return metric(labels[truth], labels[predictions], **weight_keyword)

    def _auc(self, truth: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> float:
        """Return the area under the ROC curve. Beyond two classes, it is the mean over those present of one-vs-rest."""
        scores_of_class = {1: scores[:, -1]} if scores.shape[1] <= 2 else dict(enumerate(scores.T))
        areas = []
        for code, class_scores in scores_of_class.items():
            in_class = truth == code
            if 0 < np.count_nonzero(in_class) < truth.size:
                areas.append(self._sklearn_metrics.roc_auc_score(in_class, class_scores, **_weight_keyword(weights)))
        if not areas:
            raise ValueError("auc needs two classes, but these rows have one. Use more rows, or accuracy.")
        return float(np.mean(areas))
