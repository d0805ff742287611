"""The statistics that several layers share. SciPy has most of them, but takes a second to import."""

import math
from statistics import NormalDist
from typing import TypeVar

import numpy as np

Floats = np.ndarray | float
WeightSums = TypeVar("WeightSums", float, np.ndarray)

Z_95 = 1.959963984540054  # A two-sided 95% interval reaches this many standard errors each way.


def nonzero_divisor(divisor: np.ndarray) -> np.ndarray:
    """Return the divisor with 1 wherever it is not above 0, so that a mean over no rows is 0."""
    return np.where(divisor > 0, divisor, 1)


def bonferroni_threshold(risk: float, tests: float = 1) -> float:
    """Return the normal score that the best of so many one-sided tests of noise passes with at most this risk."""
    return -NormalDist().inv_cdf(risk / tests)


def best_by_chance(tests: Floats) -> np.ndarray:
    """Return a normal score that the best of so many tests of noise passes in fewer than 1 search in 40."""
    return np.sqrt(2 * np.log(3 * tests) + 2)


def inverse_mills_ratio(margin: float) -> float:
    """Return the mean of a standard normal variable, given that it exceeds −margin."""
    normal = NormalDist()
    return normal.pdf(margin) / normal.cdf(margin)


def student_t(normal_quantile: float, freedom: float) -> float:
    """Return the quantile of Student's t that corresponds to a normal one, by the inverse of Wallace's approximation.

    At 97.5% it is within 2% from 3 degrees of freedom on, and within 25% for 1.
    """
    corrected = normal_quantile * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(min(corrected**2 / freedom, 700)))


def student_t_95(freedom: float) -> float:
    """Return the 97.5% quantile of Student's t, in single precision so that it is the same on every machine."""
    return float(np.float32(student_t(Z_95, freedom)))


def wilson_interval(rate: Floats, effective_rows: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of the 95% Wilson score interval. The row count may be fractional."""
    z2_per_row = Z_95**2 / effective_rows
    centre = rate + z2_per_row / 2
    half_width = np.sqrt(np.maximum(z2_per_row * rate * (1 - rate), 0) + z2_per_row**2 / 4)
    low = (centre - half_width) / (1 + z2_per_row)
    high = (centre + half_width) / (1 + z2_per_row)
    return np.minimum(np.maximum(low, 0), rate), np.maximum(np.minimum(high, 1), rate)


def normal_score(chi_square: Floats, freedom: Floats, targets: int = 1) -> np.ndarray:
    """Return a χ² as a standard normal score, by Wilson and Hilferty's formula.

    With several targets, `chi_square` is a mean over them, and one of them follows from the rest.
    """
    variance = 2 / (9 * np.maximum(freedom, 1) * max(1, targets - 1))
    return (np.cbrt(chi_square / np.maximum(freedom, 1)) - 1 + variance) / np.sqrt(variance)


def g_statistic(counts: np.ndarray) -> tuple[float, int]:
    """Return the G statistic for independence in a contingency table, and its degrees of freedom."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)].astype(np.float64)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = 2 * float((counts * np.log(np.where(counts > 0, counts / expected, 1))).sum())
    return max(statistic, 0), (counts.shape[0] - 1) * (counts.shape[1] - 1)


def pearson_chi_square(counts: np.ndarray) -> tuple[float, int]:
    """Return Pearson's χ² for independence in a contingency table, and its degrees of freedom."""
    sums = counts.sum(axis=1, dtype=np.float64), counts.sum(axis=0, dtype=np.float64)
    expected = np.outer(*sums) / counts.sum()
    freedom = (np.count_nonzero(sums[0]) - 1) * (np.count_nonzero(sums[1]) - 1)
    return float(((counts - expected) ** 2 / nonzero_divisor(expected)).sum()), int(freedom)


def kish_rows(weight_sum: WeightSums, weight_squared: WeightSums) -> WeightSums:
    """Return Kish's effective number of rows from Σ w and Σ w²: so many equal weights give as precise a mean."""
    return weight_sum**2 / weight_squared
