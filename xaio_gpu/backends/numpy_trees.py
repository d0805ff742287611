"""Small regression trees, grown from histograms in NumPy. `kernels/tree_growing.py` takes the same steps in Numba.

Records are given as levels[axis, record] and sums[statistic, record]. The statistics are the gradient for each target,
then the curvature for each target, and last the number of rows.
"""

import numpy as np

from ..kernels.tree_layout import TREE_DEPTH, SmallTree, TreeAxes


def _descend(tree: SmallTree, nodes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the child of each record's node that the record goes to."""
    return 2 * nodes + tree.goes_right[nodes, levels[tree.axes[nodes], np.arange(nodes.size)]]


def leaves(tree: SmallTree, levels: np.ndarray) -> np.ndarray:
    """Return each record's leaf, counted from 0."""
    nodes = np.ones(levels.shape[1], np.intp)
    for _ in range(TREE_DEPTH):
        nodes = _descend(tree, nodes, levels)
    return nodes - 2**TREE_DEPTH


def _scores(sums: np.ndarray, ridge: float) -> np.ndarray:
    """Return gradient² / (curvature + ridge), added up over the targets in order. A split gains the rise in this."""
    targets = len(sums) // 2
    return np.add.accumulate(sums[:targets] ** 2 / (sums[targets:-1] + ridge))[-1]


def _order_by_mean_residual(histograms: np.ndarray, ridge: float) -> np.ndarray:
    """Return [node, rank]: the levels, sorted by their mean residual in the target in which they differ most.

    `histograms` is [statistic, node, level].
    """
    targets = len(histograms) // 2
    means = histograms[:targets] / (histograms[targets:-1] + 2 * ridge)
    best_target = (histograms[:targets] * means).cumsum(axis=2)[:, :, -1].argmax(axis=0)
    return np.argsort(means[best_target, np.arange(best_target.size)], kind="stable")


def grow(
    levels: np.ndarray,
    sums: np.ndarray,
    axes: TreeAxes,
    candidate_axes: np.ndarray,
    ridge: float,
    min_rows: float,
) -> tuple[SmallTree, np.ndarray]:
    """Return a tree in which each node takes the split that gains most, if any gains, and its sums[statistic, leaf].

    Args:
        candidate_axes: [depth, candidate]: the axes that the nodes at each depth may split on.
        ridge: The penalty that is added to the curvature of each leaf.
        min_rows: The fewest rows on each side of a split.
    """
    tree = SmallTree.without_splits()
    nodes = np.ones(levels.shape[1], np.intp)
    for depth, candidates in enumerate(candidate_axes.tolist()):
        n_nodes = 2**depth
        best_gains = np.zeros(n_nodes)
        for axis in candidates:
            size = axes.sizes[axis]
            cells = (nodes - n_nodes) * size + levels[axis]
            flat_histograms = [np.bincount(cells, statistic, n_nodes * size) for statistic in sums]
            histograms = np.reshape(flat_histograms, (-1, n_nodes, size))
            if axes.is_label[axis]:
                order = _order_by_mean_residual(histograms, ridge)
            else:
                order = np.tile(np.arange(size), (n_nodes, 1))
            left = np.take_along_axis(histograms, order[None], axis=2).cumsum(axis=2)
            right = left[:, :, -1:] - left
            gains = _scores(left, ridge) + _scores(right, ridge) - _scores(left[:, :, -1:], ridge)
            gains *= np.minimum(left[-1], right[-1]) >= min_rows
            for node in np.flatnonzero(gains.max(axis=1) > best_gains).tolist():
                best_gains[node] = gains[node].max()
                tree.axes[n_nodes + node] = axis
                tree.goes_right[n_nodes + node] = False
                tree.goes_right[n_nodes + node, order[node]] = np.arange(size) > gains[node].argmax()
        nodes = _descend(tree, nodes, levels)
    return tree, np.array([np.bincount(nodes - 2**TREE_DEPTH, statistic, 2**TREE_DEPTH) for statistic in sums])
