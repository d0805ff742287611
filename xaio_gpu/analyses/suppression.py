"""Which cells of a published table must be hidden, so that the figures of tiny ones do not follow from the others."""

from collections.abc import Sequence

import numpy as np

from ..encoding.privacy import MIN_ROWS


def are_tiny(rows: np.ndarray) -> np.ndarray:
    """Return a mask of the groups that have rows, but too few to publish."""
    return (rows > 0) & (rows < MIN_ROWS)


def are_shown(rows: np.ndarray, codes_by_column: Sequence[np.ndarray]) -> np.ndarray:
    """Return a mask of the groups whose figures may be published, given their rows and their codes in each column.

    Tiny groups are hidden. Those of several columns also add up to each column's published totals, so they need
    complementary suppression: the smallest other groups are hidden too, until they could make up for any change in the
    tiny ones and leave those totals as they are.
    """
    is_shown = rows >= MIN_ROWS
    tiny = np.flatnonzero(are_tiny(rows)).tolist()
    if len(codes_by_column) == 1 or not tiny:
        return is_shown
    # [total, group]: 1 if the group is part of that total
    membership = np.vstack([np.unique(codes)[:, None] == codes for codes in codes_by_column]).astype(float)

    def rank(groups: list[int]) -> int:
        return int(np.linalg.matrix_rank(membership[:, groups])) if groups else 0

    def exposed_sums(hidden: list[int]) -> int:
        """Return how many independent sums of tiny groups follow from the totals, if these groups are hidden too."""
        return rank([*hidden, *tiny]) - rank(hidden)

    hidden: list[int] = []
    for group in np.argsort(rows, kind="stable").tolist():
        if is_shown[group] and rank([*hidden, group]) > len(hidden):
            hidden.append(group)
    fewest_exposed = exposed_sums(hidden)
    for group in hidden[::-1]:  # Show again, the largest first, each group that need not be hidden.
        others = [other for other in hidden if other != group]
        if exposed_sums(others) == fewest_exposed:
            hidden = others
    is_shown[hidden] = False
    return is_shown
