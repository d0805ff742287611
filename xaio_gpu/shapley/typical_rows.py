"""Typical rows, which can be shown and saved because they are no one's own."""

from collections.abc import Sequence

import numpy as np

from ..encoding.privacy import MIN_ROWS
from .table_sum import TableSum

MAX_TYPICAL = 30


def typical_rows(
    tables: TableSum, inputs: np.ndarray, worths: np.ndarray, level_rows: Sequence[np.ndarray]
) -> np.ndarray:
    """Return inputs[input, row] of rows that each sum up several of these, whose worths are alike.

    Each feature gets its commonest code among those, unless that is rare, and the median of its finer codes there.
    """
    groups = np.array_split(np.argsort(worths, kind="stable"), min(MAX_TYPICAL, -(-worths.size // MIN_ROWS)))
    found = np.empty((len(inputs), len(groups)), inputs.dtype)
    for position, records in enumerate(groups):
        own = inputs[:, records]
        for feature, rows in enumerate(level_rows):
            votes = (np.bincount(own[feature], minlength=rows.size) + rows / (rows.sum() + 1)) * (rows >= MIN_ROWS)
            found[feature, position] = votes.argmax() if votes.any() else rows.argmax()
        for source in range(tables.width, len(inputs)):
            feature = tables.feature_of(source)
            alike = np.sort(own[source, own[feature] == found[feature, position]])
            found[source, position] = alike[alike.size // 2] if alike.size else -1
    return np.unique(found, axis=1)
