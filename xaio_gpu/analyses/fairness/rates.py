"""Rates with their intervals. One over no rows is NaN, never 0."""

from typing import NamedTuple

import numpy as np

from ...common.stats import wilson_interval
from .audit import Audit

NAMES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision")


class Rate(NamedTuple):
    """For each of some groups."""

    value: np.ndarray
    evidence: np.ndarray  # the rows that it is a share of

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Wilson's, at 95%."""
        return wilson_interval(self.value, np.where(self.evidence > 0, self.evidence, np.nan))

    def gap_interval(self, other: "Rate") -> tuple[np.ndarray, np.ndarray]:
        """Newcombe's, of this rate less that of other rows."""
        low, high = self.interval
        other_low, other_high = other.interval
        gap = self.value - other.value
        return (
            gap - np.hypot(self.value - low, other_high - other.value),
            gap + np.hypot(high - self.value, other.value - other_low),
        )

    def of(self, group: int) -> "Rate":
        """One group's, as many times."""
        return Rate(*(np.full_like(part, part[group]) for part in self))


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where the whole is 0."""
    return part / np.where(whole > 0, whole, np.nan)


def rates_of(audit: Audit, sums: np.ndarray, position: int) -> dict[str, Rate]:
    """Of one class against the rest, from a Crosstab's sums."""

    def rate(part: np.ndarray, whole: np.ndarray) -> Rate:
        return Rate(share(part[1], whole[1]), audit.evidence(whole))

    known = sums[:, :, :-1]
    hits = known[:, :, position, position]
    true = known[:, :, position].sum(axis=2)
    predicted = known[:, :, :, position].sum(axis=2)
    tells = not audit.truth_follows_prediction
    found = [
        rate(sums[:, :, :, position].sum(axis=2), sums.sum(axis=(2, 3))),
        rate(hits, true * tells),
        rate(predicted - hits, (known.sum(axis=(2, 3)) - true) * tells),
        rate(hits, predicted),
    ]
    return dict(zip(NAMES, found, strict=True))
