"""CPU kernels that grow a small regression tree from histograms.

They repeat the float operations of `backends/numpy_trees.py` in its order, and so give the same bits. That module
describes the arrays `levels` and `sums`. A `histogram` here is [level, statistic], for one node and one axis.
"""

import numpy as np

from .jit import inlined, kernel
from .tree_layout import MAX_TREE_LEVELS, TREE_DEPTH, SmallTree


@kernel
def descend(tree: SmallTree, levels: np.ndarray, nodes: np.ndarray, depths: int) -> None:
    """Move each record down the tree from nodes[record] by so many depths, in place."""
    for record in range(nodes.size):
        node = np.uint64(nodes[record])
        for _ in range(depths):
            node = node + node + np.uint64(tree.goes_right[node, levels[record, np.uint64(tree.axes[node])]])
        nodes[record] = node


@inlined
def _fill_histograms(
    levels: np.ndarray, sums: np.ndarray, nodes: np.ndarray, axes: np.ndarray, histograms: np.ndarray
) -> None:
    """Add each record's statistics to histograms[its node, candidate axis, its level, statistic]."""
    for record in range(nodes.size):
        node_histograms = histograms[np.uint64(nodes[record])]
        if len(sums) == 3:  # One target, whose sums stay in registers.
            gradient, curvature, rows = sums[0, record], sums[1, record], sums[2, record]
            for candidate in range(axes.size):
                level = levels[record, np.uint64(axes[candidate])]
                node_histograms[candidate, level, 0] += gradient
                node_histograms[candidate, level, 1] += curvature
                node_histograms[candidate, level, 2] += rows
        else:
            for candidate in range(axes.size):
                for statistic in range(len(sums)):
                    node_histograms[candidate, levels[record, axes[candidate]], statistic] += sums[statistic, record]


@inlined
def _mean_residual(histogram: np.ndarray, level: int, target: int, ridge: float) -> float:
    return histogram[level, target] / (histogram[level, histogram.shape[1] // 2 + target] + 2 * ridge)


@inlined
def _sort_by_mean_residual(histogram: np.ndarray, ridge: float, order: np.ndarray, means: np.ndarray) -> None:
    """Fill `order` with the levels, sorted by their mean residual in the target in which they differ most.

    The sort is a stable insertion sort, and `means` is its working memory.
    """
    best_target = 0
    best_score = -1.0
    for target in range(histogram.shape[1] // 2):
        score = 0.0
        for level in range(MAX_TREE_LEVELS):
            score += histogram[level, target] * _mean_residual(histogram, level, target, ridge)
        if score > best_score:
            best_target = target
            best_score = score
    for level in range(MAX_TREE_LEVELS):
        mean = _mean_residual(histogram, level, best_target, ridge)
        rank = level
        while rank and means[rank - 1] > mean:
            means[rank] = means[rank - 1]
            order[rank] = order[rank - 1]
            rank -= 1
        means[rank] = mean
        order[rank] = level


@inlined
def _best_cut(
    histogram: np.ndarray, order: np.ndarray, ridge: float, min_rows: float, sides: np.ndarray
) -> tuple[float, int]:
    """Return the largest gain of a split, and the rank in `order` of the last level that it sends left.

    The gain is 0 if no split gains anything and leaves `min_rows` on each side. `sides` is working memory.
    """
    left, whole = sides[0], sides[1]
    statistics = left.size
    targets = statistics // 2
    for statistic in range(statistics):
        left[statistic] = 0.0
        whole[statistic] = 0.0
        for level in range(MAX_TREE_LEVELS):
            whole[statistic] += histogram[level, statistic]
    best_gain, best_cut = 0.0, 0
    for cut in range(MAX_TREE_LEVELS):
        for statistic in range(statistics):
            left[statistic] += histogram[order[cut], statistic]
        if min(left[statistics - 1], whole[statistics - 1] - left[statistics - 1]) >= min_rows:
            left_score = right_score = whole_score = 0.0
            for target in range(targets):
                left_score += left[target] ** 2 / (left[targets + target] + ridge)
                right_curvature = whole[targets + target] - left[targets + target]
                right_score += (whole[target] - left[target]) ** 2 / (right_curvature + ridge)
                whole_score += whole[target] ** 2 / (whole[targets + target] + ridge)
            gain = left_score + right_score - whole_score
            if gain > best_gain:
                best_gain, best_cut = gain, cut
    return best_gain, best_cut


@kernel
def grow(
    tree: SmallTree,
    records: tuple[np.ndarray, np.ndarray, np.ndarray],
    is_label: np.ndarray,
    candidate_axes: np.ndarray,
    regularisation: tuple[float, float],
    scratch: tuple,
) -> None:
    """Grow one tree in place, as `numpy_trees.grow` does.

    Args:
        records: The records' levels, their sums, and their nodes, which start as 1.
        regularisation: The ridge penalty, and the fewest rows on each side of a split.
        scratch: Working memory: zeroed histograms, an order of levels, their means, and the sums left of a cut and in
            all.
    """
    levels, sums, nodes = records
    ridge, min_rows = regularisation
    histograms, order, means, sides = scratch
    for depth in range(TREE_DEPTH):
        _fill_histograms(levels, sums, nodes, candidate_axes[depth], histograms)
        for node in range(2**depth, 2 ** (depth + 1)):
            best_gain = 0.0
            for candidate in range(candidate_axes.shape[1]):
                for level in range(MAX_TREE_LEVELS):
                    order[level] = level
                if is_label[candidate_axes[depth, candidate]]:
                    _sort_by_mean_residual(histograms[node, candidate], ridge, order, means)
                gain, cut = _best_cut(histograms[node, candidate], order, ridge, min_rows, sides)
                if gain > best_gain:
                    best_gain = gain
                    tree.axes[node] = candidate_axes[depth, candidate]
                    for rank in range(MAX_TREE_LEVELS):
                        tree.goes_right[node, order[rank]] = rank > cut
        descend(tree, levels, nodes, np.int64(1))
