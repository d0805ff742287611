"""What the CPU kernels and their NumPy twins agree on. Importing it does not load Numba."""

from typing import NamedTuple

import numpy as np

DEPTH = 3
LEVELS = 64  # of an axis


class SmallTree(NamedTuple):
    """Node k has the children 2k and 2k + 1, and the root is node 1. A node that sends no level right is no split."""

    axes: np.ndarray  # [node]
    goes_right: np.ndarray  # bool [node, level]

    @classmethod
    def without_splits(cls) -> "SmallTree":
        """Return one to be grown."""
        return cls(np.zeros(2**DEPTH, np.intp), np.zeros((2**DEPTH, LEVELS), bool))
