"""Statistical tests that several parts share."""

import numpy as np

Numbers = np.ndarray | float


def normal_score(chi_square: Numbers, freedom: Numbers, targets: int = 1) -> np.ndarray:
    """Return a χ² as a standard normal score, by Wilson and Hilferty's formula.

    With several targets, `chi_square` is a mean over them, and one of them follows from the rest.
    """
    spread = 2 / (9 * np.maximum(freedom, 1) * max(1, targets - 1))
    return (np.cbrt(chi_square / np.maximum(freedom, 1)) - 1 + spread) / np.sqrt(spread)


def likelihood_ratio(counts: np.ndarray) -> tuple[float, int]:
    """Return the G statistic for the independence of a table's lines and columns, and its degrees of freedom."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)].astype(np.float64)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = 2 * float((counts * np.log(np.where(counts > 0, counts / expected, 1))).sum())
    return max(statistic, 0), (counts.shape[0] - 1) * (counts.shape[1] - 1)


def dependence(counts: np.ndarray) -> tuple[float, int]:
    """Return Pearson's χ² for the independence of a table's lines and columns, and its degrees of freedom."""
    sums = counts.sum(axis=1, dtype=np.float64), counts.sum(axis=0, dtype=np.float64)
    expected = np.outer(*sums) / counts.sum()
    freedom = (np.count_nonzero(sums[0]) - 1) * (np.count_nonzero(sums[1]) - 1)
    return float(((counts - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()), int(freedom)


def best_by_chance(tries: Numbers) -> np.ndarray:
    """Return a normal score that the best of so many tests of noise seldom passes."""
    return np.sqrt(2 * np.log(3 * tries) + 2)
