"""The selection rate, true and false positive rates and precision of groups, with their intervals."""

from typing import NamedTuple

import numpy as np

from ...common.stats import wilson_interval
from .audit import Audit

RATE_NAMES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision")


class Rate(NamedTuple):
    """One rate in each of several groups. A rate over no rows is NaN, never 0."""

    value: np.ndarray
    evidence: np.ndarray  # the effective number of rows in its denominator

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of the 95% Wilson score interval."""
        return wilson_interval(self.value, np.where(self.evidence > 0, self.evidence, np.nan))

    def gap_interval(self, other: "Rate") -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds of Newcombe's 95% interval for this rate minus that of other, independent rows."""
        low, high = self.interval
        other_low, other_high = other.interval
        gap = self.value - other.value
        return (
            gap - np.hypot(self.value - low, other_high - other.value),
            gap + np.hypot(high - self.value, other.value - other_low),
        )

    def repeated(self, group: int) -> "Rate":
        """Return the rate of one group, repeated in the place of every group."""
        return Rate(*(np.full_like(by_group, by_group[group]) for by_group in self))


def ratio_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return a ratio, or NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def class_rates(audit: Audit, sums: np.ndarray, class_position: int) -> dict[str, Rate]:
    """Return each group's four rates by name, with one class as the positive one. `sums` are as in `Crosstab`.

    If the truth follows the prediction, true and false positive rates cannot be measured, and are NaN.
    """

    def rate(numerator: np.ndarray, denominator: np.ndarray) -> Rate:
        return Rate(ratio_or_nan(numerator[1], denominator[1]), audit.effective_rows(denominator))

    with_truth = sums[:, :, :-1]
    true_positives = with_truth[:, :, class_position, class_position]
    predicted_positives = with_truth[:, :, :, class_position].sum(axis=2)
    positives = with_truth[:, :, class_position].sum(axis=2)
    negatives = with_truth.sum(axis=(2, 3)) - positives
    if audit.truth_follows_prediction:
        positives = negatives = np.zeros_like(positives)
    rates = [
        rate(sums[:, :, :, class_position].sum(axis=2), sums.sum(axis=(2, 3))),
        rate(true_positives, positives),
        rate(predicted_positives - true_positives, negatives),
        rate(true_positives, predicted_positives),
    ]
    return dict(zip(RATE_NAMES, rates, strict=True))
