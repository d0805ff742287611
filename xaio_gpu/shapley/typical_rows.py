"""Typical rows, which can be shown and saved because each is a composite of several fitted rows."""

import math
from collections.abc import Sequence

import numpy as np

from ..encoding.privacy import MIN_ROWS
from .table_sum import TableSum

MAX_TYPICAL_ROWS = 30


def typical_rows(
    tables: TableSum, codes: np.ndarray, worths: np.ndarray, level_rows: Sequence[np.ndarray]
) -> np.ndarray:
    """Return distinct typical rows as [input, row]. Each stands for a group of records with similar worths.

    A feature gets its commonest code in the group, among those that are not rare in the table. Its fine inputs get
    their medians over the group's records with that code.

    Args:
        codes: The records' codes, as [input, record].
        worths: Each record's worth.
        level_rows: For each feature, the fitted rows that have each of its codes.
    """
    group_count = min(MAX_TYPICAL_ROWS, math.ceil(worths.size / MIN_ROWS))
    groups = np.array_split(np.argsort(worths, kind="stable"), group_count)
    typical = np.empty((len(codes), len(groups)), codes.dtype)
    for row, records in enumerate(groups):
        group = codes[:, records]
        for feature, rows in enumerate(level_rows):
            tie_breaks = rows / (rows.sum() + 1)
            votes = (np.bincount(group[feature], minlength=rows.size) + tie_breaks) * (rows >= MIN_ROWS)
            typical[feature, row] = votes.argmax() if votes.any() else rows.argmax()
        for input_number in range(tables.width, len(codes)):
            feature = tables.feature_of(input_number)
            fine_codes = np.sort(group[input_number, group[feature] == typical[feature, row]])
            typical[input_number, row] = fine_codes[fine_codes.size // 2] if fine_codes.size else -1
    return np.unique(typical, axis=1)
