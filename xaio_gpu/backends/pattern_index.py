"""The search for rows of codes among sorted patterns, in main memory."""

import math
from collections.abc import Sequence

import numpy as np

from .arrays import code_type


class PatternIndex:
    """An index of distinct patterns, for binary search.

    All codes are [feature, row], with −1 for a value that the fit never saw. The patterns must be sorted, with the last
    feature leading.
    """

    def __init__(self, patterns: np.ndarray, levels: Sequence[int]) -> None:
        self._levels = levels
        self._keys = self._as_keys(patterns)

    def _as_keys(self, codes: np.ndarray) -> np.ndarray:
        """Return a key for each row that sorts as the patterns do: an integer or, if that would overflow, bytes."""
        if math.prod(levels + 1 for levels in self._levels) >= 2**63:
            dtype = np.dtype(code_type(max(self._levels))).newbyteorder(">")
            return np.ascontiguousarray(codes[::-1].T, dtype).view(f"S{dtype.itemsize * len(codes)}").ravel()
        keys = np.zeros(codes.shape[1], np.int64)
        for feature_codes, levels in zip(codes[::-1], self._levels[::-1], strict=True):
            keys *= levels + 1
            keys += feature_codes
        return keys

    def positions(self, codes: np.ndarray) -> np.ndarray:
        """Return the position of each row's pattern, or −1 if the row matches none."""
        keys = self._as_keys(codes)
        positions = np.minimum(np.searchsorted(self._keys, keys), self._keys.size - 1)
        return np.where(self._keys[positions] == keys, positions, -1)
