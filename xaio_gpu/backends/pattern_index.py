"""Finds rows of codes among sorted patterns, in main memory."""

import math
from collections.abc import Sequence

import numpy as np

from .arrays import code_type


class PatternIndex:
    """All codes are [feature, row], with −1 for a value never seen. Patterns are sorted by the last feature first."""

    def __init__(self, patterns: np.ndarray, levels: Sequence[int]) -> None:
        self._levels = levels
        self._keys = self._as_keys(patterns)

    def _as_keys(self, codes: np.ndarray) -> np.ndarray:
        """Integers or, if those would overflow, byte strings that sort as the patterns do."""
        if math.prod(levels + 1 for levels in self._levels) >= 2**63:
            dtype = np.dtype(code_type(max(self._levels))).newbyteorder(">")
            return np.ascontiguousarray(codes[::-1].T, dtype).view(f"S{dtype.itemsize * len(codes)}").ravel()
        keys = np.zeros(codes.shape[1], np.int64)
        for of_feature, levels in zip(codes[::-1], self._levels[::-1], strict=True):
            keys *= levels + 1
            keys += of_feature
        return keys

    def positions(self, codes: np.ndarray) -> np.ndarray:
        """Each row's pattern, or −1."""
        keys = self._as_keys(codes)
        positions = np.minimum(np.searchsorted(self._keys, keys), self._keys.size - 1)
        return np.where(self._keys[positions] == keys, positions, -1)
