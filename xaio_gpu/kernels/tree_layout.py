"""The layout of a boosted tree, which the CPU kernels and their NumPy twins share. Importing it does not load Numba."""

from typing import NamedTuple

import numpy as np

TREE_DEPTH = 3  # the splits on the way from the root to a leaf
MAX_TREE_LEVELS = 64  # the most levels that an axis may have
STATISTICS_AT_A_TIME = 4  # that the kernel adds to a histogram in one instruction


class TreeAxes(NamedTuple):
    """The axes that a tree may split on. Each array is [axis]."""

    sizes: np.ndarray  # its number of levels
    is_label: np.ndarray  # whether its levels have no order; each node then orders them by their mean residual


class SmallTree(NamedTuple):
    """The splits of a complete binary tree of depth `TREE_DEPTH`.

    The root is node 1, and node k has the children 2k and 2k + 1. A node that sends no level to the right does not
    split.
    """

    axes: np.ndarray  # [node]: the axis that the node splits on
    goes_right: np.ndarray  # bool [node, level]

    @classmethod
    def without_splits(cls) -> "SmallTree":
        """Return a tree that sends every record to its first leaf, ready to be grown in place."""
        return cls(np.zeros(2**TREE_DEPTH, np.intp), np.zeros((2**TREE_DEPTH, MAX_TREE_LEVELS), bool))
