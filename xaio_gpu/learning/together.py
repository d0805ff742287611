"""Finds columns that matter only together, by trying every pair and, among few columns, every triple.

Each column is reduced to a few contrasts. They and the residuals are rounded to small integers, so a matrix product
adds them up exactly, in whatever order a machine's library does it.
"""

import numpy as np

from . import significance, views
from .sample import Column, Observed

MOST_PRODUCTS = 2e9  # for the pairs, and again for the triples; beyond it, fewer lines are used
FEWEST_LINES = 500
MOST_FOUND = 8
STEPS = 16  # of the integers, in one standard deviation


def _contrasts(column: Column, observed: Observed) -> list[np.ndarray]:
    """Up to three yes/no questions about a column: its halves and quarters, or its commonest levels."""
    mass = observed.mass_by_level(column)
    if column.ordered and np.count_nonzero(mass) > 4:
        quarter = np.minimum((np.cumsum(mass) - mass / 2) / mass.sum() * 4, 3).astype(int)
        by_level = [quarter >= 2, quarter % 3 == 0, quarter % 2 == 0]
    else:
        commonest = np.argsort(-mass, kind="stable")[: min(3, np.count_nonzero(mass) - 1)]
        by_level = [np.arange(column.levels) == level for level in commonest]
    shares = [mass[answers].sum() / mass.sum() for answers in by_level]
    pairs = zip(by_level, shares, strict=True)
    return [np.rint(STEPS * (answers - share))[column.codes] for answers, share in pairs if 0.05 < share < 0.95]


def _scores(contrasts: np.ndarray, squares: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """[contrast, contrast]: how far the residuals go with the product of the two, in standard errors."""
    agreement = (contrasts * residuals) @ contrasts.T
    by_contrast = squares @ residuals**2
    variance = np.outer(by_contrast, by_contrast) / max((residuals**2).sum(), 1)
    return np.abs(agreement) / np.sqrt(np.maximum(variance, 1))


def _passing(scores: np.ndarray, owners: np.ndarray, tries: float) -> list[tuple[float, tuple[int, ...]]]:
    first, second = np.nonzero((scores > significance.best_by_chance(tries) - 0.5) & (owners[:, None] < owners))
    strongest = np.argsort(-scores[first, second], kind="stable")[: 9 * MOST_FOUND]
    return [(scores[first[k], second[k]], (int(owners[first[k]]), int(owners[second[k]]))) for k in strongest]


def find_teams(columns: list[Column], observed: Observed, fitted: np.ndarray) -> list[tuple[int, ...]]:
    """The pairs and triples whose product the residuals follow, clearest first."""
    by_column = [_contrasts(column, observed) for column in columns]
    owners = np.repeat(np.arange(len(columns)), [len(found) for found in by_column])
    sums = views.leading(observed.residuals(fitted).sums, observed.mass)
    if owners.size < 2 or not sums.any():
        return []
    contrasts = np.array([contrast for found in by_column for contrast in found])
    residuals = np.rint(STEPS * np.clip(sums / np.sqrt((sums**2).mean()), -8, 8))

    # The lines are in the order of a hash, so the first ones are as good as any.
    lines = max(FEWEST_LINES, int(MOST_PRODUCTS / owners.size**2))
    head = contrasts[:, :lines]
    found = _passing(_scores(head, head**2, residuals[:lines]), owners, owners.size**2 / 2)
    lines = int(MOST_PRODUCTS / owners.size**3 * 3)
    if lines >= FEWEST_LINES:
        head = contrasts[:, : min(lines, 2**13)]
        squares = head**2
        for pivot, owner in enumerate(owners.tolist()):
            later = np.searchsorted(owners, owner, "right")
            scores = _scores(head[later:], squares[later:], residuals[: head.shape[1]] * head[pivot])
            found += [(score, (owner, *pair)) for score, pair in _passing(scores, owners[later:], owners.size**3 / 6)]
    return list(dict.fromkeys(team for _, team in sorted(found, reverse=True)))[:MOST_FOUND]
