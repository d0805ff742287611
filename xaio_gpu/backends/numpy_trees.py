"""Grows a small regression tree from histograms, in NumPy. `kernels/tree_growing.py` takes the same steps.

Lines come as levels[line, axis]. Their *sums* are the gradient of each target, the curvature of each, and the rows, in
fixed point, so that they add up exactly.
"""

import numpy as np

from ..kernels.tree_layout import DEPTH, LEVELS, SmallTree


def _descend(tree: SmallTree, nodes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return 2 * nodes + tree.goes_right[nodes, levels[np.arange(nodes.size), tree.axes[nodes]]]


def leaves(tree: SmallTree, levels: np.ndarray) -> np.ndarray:
    """Return each line's leaf, counted from 0."""
    nodes = np.ones(len(levels), np.intp)
    for _ in range(DEPTH):
        nodes = _descend(tree, nodes, levels)
    return nodes - 2**DEPTH


def _gains(sums: np.ndarray, ridge: float) -> np.ndarray:
    targets = len(sums) // 2
    return np.add.accumulate(sums[:targets] ** 2 / (sums[targets:-1] + ridge))[-1]


def _by_mean_residual(histograms: np.ndarray, ridge: float) -> np.ndarray:
    """Return [node, place]: the levels in order, in the target where they differ most."""
    targets = len(histograms) // 2
    means = histograms[:targets] / (histograms[targets:-1] + 2 * ridge)
    telling = (histograms[:targets] * means).cumsum(axis=2)[:, :, -1].argmax(axis=0)
    return np.argsort(means[telling, np.arange(telling.size)], kind="stable")


def grow(
    levels: np.ndarray, sums: np.ndarray, is_label: np.ndarray, choices: np.ndarray, ridge: float, min_rows: float
) -> SmallTree:
    """Return the tree for sums[sum, line]. The levels of an axis that `is_label` have no order.

    Args:
        choices: [depth, place]: the axes that each depth may split on.
    """
    tree = SmallTree.without_splits()
    nodes = np.ones(len(levels), np.intp)
    for depth, axes in enumerate(choices.tolist()):
        count = 2**depth
        best = np.zeros(count)
        for axis in axes:
            cells = (nodes - count) * LEVELS + levels[:, axis]
            histograms = np.reshape([np.bincount(cells, part, count * LEVELS) for part in sums], (-1, count, LEVELS))
            order = _by_mean_residual(histograms, ridge) if is_label[axis] else np.tile(np.arange(LEVELS), (count, 1))
            left = np.take_along_axis(histograms, order[None], axis=2).cumsum(axis=2)
            right = left[:, :, -1:] - left
            gains = _gains(left, ridge) + _gains(right, ridge) - _gains(left[:, :, -1:], ridge)
            gains *= np.minimum(left[-1], right[-1]) >= min_rows
            for k in np.flatnonzero(gains.max(axis=1) > best).tolist():
                best[k] = gains[k].max()
                tree.axes[count + k] = axis
                tree.goes_right[count + k, order[k]] = np.arange(LEVELS) > gains[k].argmax()
        nodes = _descend(tree, nodes, levels)
    return tree
