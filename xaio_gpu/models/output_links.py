"""Finds the link between a model's raw scores and its outputs, by trying each known one on the model's own numbers."""

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-3  # the largest relative error of a link that fits
FLOAT32_ERROR = 1e-5  # the largest that rounding alone gives


def _logistic(scores: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -scores))


def _softmax(scores: np.ndarray) -> np.ndarray:
    return np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))


def _softplus(scores: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, scores)


_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.positive,
    "logistic": _logistic,
    "softmax": _softmax,
    # These two are close to the logistic for small outputs, and are tried so as not to be taken for it.
    "exponential": np.exp,
    "softplus": _softplus,
}


class OutputLink(NamedTuple):
    """The inverse link of a model, by which outputs = function(scale × scores)."""

    function: str  # a key of _FUNCTIONS, "sign", "argmax" or "unknown"
    scale: float = 1.0

    @property
    def takes_log_odds(self) -> bool:
        """Whether the scaled scores are log-odds. A model that gives only the winner has just skipped the softmax."""
        return self.function in ("logistic", "softmax", "argmax")

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """Return the outputs for these scores. The function must be one of _FUNCTIONS."""
        return _FUNCTIONS[self.function](self.scale * scores)


def _max_relative_error(link: OutputLink, scores: np.ndarray, outputs: np.ndarray) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.abs(link.outputs(scores) - outputs) / (np.abs(outputs) + 1e-9)
    return float(np.nan_to_num(errors, nan=np.inf).max())


def find_link(scores: np.ndarray, outputs: np.ndarray, scales: Sequence[float], *, has_classes: bool) -> OutputLink:
    """Return the link that best turns the scores into the outputs. Both arrays are [row, output].

    The scales that log-odds may have are given, and not fitted, since some scale would fit any single row.
    """
    if outputs.shape != scores.shape:
        is_argmax = np.array_equal(outputs[:, 0], scores.argmax(axis=1))
        return OutputLink("argmax" if is_argmax else "unknown")

    links = [OutputLink("identity"), *(OutputLink("logistic", scale) for scale in scales)]
    if scores.shape[1] > 1:
        links += [OutputLink("softmax", scale) for scale in scales]
    errors = [_max_relative_error(link, scores, outputs) for link in links]
    if not has_classes or min(errors) > FLOAT32_ERROR:  # For a tiny chance, rounding could favour these two.
        links += [OutputLink("exponential"), OutputLink("softplus")]
        errors += [_max_relative_error(link, scores, outputs) for link in links[-2:]]
    if min(errors) <= TOLERANCE:
        return links[np.argmin(errors)]
    return OutputLink("sign" if np.array_equal(outputs, scores > 0) else "unknown")


def link_of_loss(loss: Callable[..., tuple[np.ndarray, np.ndarray]], score_count: int) -> OutputLink:
    """Return the link that a user's own loss for LightGBM implies, for a classifier that gives only raw scores.

    The gradient of a log loss, or of a squared error, is link(score) − truth, times any weight of the row's class.
    """
    class_count = max(2, score_count)
    labels = np.arange(class_count).repeat(4)
    truth = np.eye(class_count)[labels, -score_count:]
    scores = np.random.default_rng(0).uniform(-2, 2, truth.shape)
    try:
        arguments = [labels.astype(float), scores.squeeze().copy(), np.ones(labels.size), None]  # weights, groups
        gradients, _ = loss(*arguments[: len(inspect.signature(loss).parameters)])
        gradients = np.reshape(gradients, scores.shape, order="F")  # A flat gradient comes class by class.
    except Exception:  # It may work on the training rows alone, whose weights it holds.
        return OutputLink("unknown")

    for function in ("logistic", "softmax", "identity"):
        with np.errstate(divide="ignore", invalid="ignore"):
            weights = (gradients / (_FUNCTIONS[function](scores) - truth)).reshape(class_count, -1)
        if (weights > 0).all() and np.allclose(weights, weights[:, :1], rtol=TOLERANCE):
            return OutputLink(function)
    return OutputLink("unknown")
