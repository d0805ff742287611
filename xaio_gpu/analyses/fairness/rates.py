"""The figures of groups, with their intervals: four rates of a class, or the means of an amount and of its errors."""

from typing import NamedTuple

import numpy as np

from ...common.stats import nonzero_divisor, student_t_95, wilson_interval
from ..moments import Moments
from .amounts import MEAN_NAMES
from .audit import Audit
from .audit_counts import WEIGHT_SUMS

FOUR_FIFTHS = 0.8
RATE_NAMES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision")


class Rate(NamedTuple):
    """One rate, or one mean amount, in each of several groups. Over no rows it is NaN, never 0."""

    value: np.ndarray
    evidence: np.ndarray  # the effective number of rows in its denominator
    deviation: np.ndarray | None = None  # of a mean amount: the standard deviation of one row's

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of the 95% interval: Wilson's for a rate, and Student's for a mean."""
        if self.deviation is None:
            return wilson_interval(self.value, np.where(self.evidence > 0, self.evidence, np.nan))
        quantiles = np.array([student_t_95(max(rows - 1, 1)) for rows in self.evidence.tolist()])
        half_width = quantiles * self.deviation / np.sqrt(np.where(self.evidence > 1, self.evidence, np.nan))
        return self.value - half_width, self.value + half_width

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
        return Rate(*(np.full_like(by_group, by_group[group]) for by_group in self if by_group is not None))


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


def selection_moments(audit: Audit, sums: np.ndarray, class_position: int) -> Moments:
    """Return each group's moments of whether a row is predicted to be in a class. `sums` are as in `Crosstab`."""
    scales = np.array([1, *[audit.weighting.max_integer if audit.weighting else 1] * 2])[:, None]
    rows, weight_sum, squares = sums.sum(axis=(2, 3)) / scales
    _, selected_weight, selected_squares = sums[:, :, :, class_position].sum(axis=2) / scales
    return Moments(rows, weight_sum, selected_weight, squares, selected_squares, selected_squares)


def amount_moments(audit: Audit, sums: np.ndarray, name: str) -> tuple[Moments, float, float]:
    """Return `Amounts.moments` for each group. `sums` are as in `Crosstab`."""
    assert audit.amounts is not None
    counted = sums if name == "mean" else sums[:, :, :-1]  # The others are of the rows that have a truth.
    return audit.amounts.moments(name, counted[WEIGHT_SUMS:].sum(axis=(2, 3)))


def _amount_mean(audit: Audit, sums: np.ndarray, name: str) -> Rate:
    moments, scale, origin = amount_moments(audit, sums, name)
    mean = np.where(moments.rows > 0, origin + scale * moments.mean, np.nan)
    evidence = np.minimum(moments.weight_sum**2 / nonzero_divisor(moments.weight_squared), moments.rows)
    return Rate(mean, evidence, scale * np.sqrt(moments.variance + moments.unseen_variance(moments.pooled_variance)))


def group_figures(audit: Audit, sums: np.ndarray, class_position: int) -> dict[str, Rate]:
    """Return the figures that an audit has for each group, by name. `Audit.leading_figure` comes first."""
    count = 1 if audit.request.truth is None else None
    if audit.amounts:
        return {name: _amount_mean(audit, sums, name) for name in MEAN_NAMES[:count]}
    return dict(list(class_rates(audit, sums, class_position).items())[:count])
