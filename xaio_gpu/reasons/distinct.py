"""Wording each distinct value once, since Python is slow and most values recur in many rows."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from ..backends import NUMPY
from ..backends.arrays import Codes
from ..tables.group_sums import distinct_rows

Words = TypeVar("Words")

MIN_MERGED = 32  # Fewer values are worded sooner than their repeats are found.


def map_distinct(word: Callable[..., Words], *columns: np.ndarray) -> tuple[np.ndarray, list[Words]]:
    """Call a function on the columns' values, once for each combination of them.

    Returns:
        Each row's position among the results, and the results.
    """
    rows = columns[0].size
    if rows < MIN_MERGED:
        return np.arange(rows), list(map(word, *(column.tolist() for column in columns)))
    factorized = [pd.factorize(column) for column in columns]  # None gets the code −1.
    positions, combinations = distinct_rows([Codes(codes, known.size + 1, -1) for codes, known in factorized], NUMPY)
    arguments = (
        map([None, *known.tolist()].__getitem__, codes.values.tolist())
        for (_, known), codes in zip(factorized, combinations, strict=True)
    )
    return positions.values, list(map(word, *arguments))
