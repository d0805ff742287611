"""CPU kernels that grow a small regression tree from histograms.

They repeat the float operations of `backends/numpy_trees.py` in its order, and so give the same bits. That module
describes the arrays `levels` and `sums`. A `histogram` here is [level, statistic], for one node and one axis. Its
statistics are padded to a multiple of `STATISTICS_AT_A_TIME`.
"""

import numpy as np

from .jit import inlined, kernel
from .lanes import add_four
from .tree_layout import MAX_TREE_LEVELS, STATISTICS_AT_A_TIME, TREE_DEPTH, SmallTree, TreeAxes


@inlined
def _child(tree: SmallTree, node: np.uint64, levels: np.ndarray, record: int) -> np.uint64:
    """Return the child of a node that a record goes to. Unsigned positions spare Numba its test for negative ones."""
    level = levels[np.uint64(tree.axes[node]), np.uint64(record)]
    return node + node + np.uint64(tree.goes_right[node, level])


@kernel
def add_tree(tree: SmallTree, values: np.ndarray, levels: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
    """Add values[target, the record's leaf] to out[target, record]. `nodes` is working memory."""
    for record in range(nodes.size):
        node = np.uint64(1)
        for _ in range(TREE_DEPTH):
            node = _child(tree, node, levels, record)
        nodes[record] = node - np.uint64(2**TREE_DEPTH)
    for target in range(len(out)):
        by_leaf = values[target]
        by_record = out[target]
        for record in range(nodes.size):
            by_record[record] += by_leaf[nodes[record]]


@inlined
def _fill_histograms(
    levels: np.ndarray, by_record: np.ndarray, nodes: np.ndarray, depth: int, axes: np.ndarray, histograms: np.ndarray
) -> None:
    """Add by_record[record, statistic] to histograms[candidate axis, node at this depth, level].

    Three axes are filled at a time, so that records of one level need not wait for each other.
    """
    width = by_record.shape[1]
    first_node = 2**depth
    for candidate in range(0, axes.size, 3):
        second, third = min(candidate + 1, axes.size - 1), min(candidate + 2, axes.size - 1)
        first_levels, second_levels, third_levels = levels[axes[candidate]], levels[axes[second]], levels[axes[third]]
        first_sums, second_sums, third_sums = histograms[candidate], histograms[second], histograms[third]
        for statistic in range(0, width, STATISTICS_AT_A_TIME):
            for record in range(nodes.size):
                start = (nodes[record] - first_node) * MAX_TREE_LEVELS * width + statistic
                source = record * width + statistic
                add_four(first_sums, start + first_levels[record] * width, by_record, source)
                if second > candidate:
                    add_four(second_sums, start + second_levels[record] * width, by_record, source)
                if third > second:
                    add_four(third_sums, start + third_levels[record] * width, by_record, source)


@inlined
def _sort_by_mean_residual(
    histogram: np.ndarray, targets: int, ridge: float, order: np.ndarray, means: np.ndarray
) -> None:
    """Fill `order` with the levels, sorted by their mean residual in the target in which they differ most.

    The sort is a stable insertion sort, and `means` is its working memory.
    """
    best_target = 0
    best_score = -1.0
    for target in range(targets if targets > 1 else 0):
        score = 0.0
        for level in range(order.size):
            score += histogram[level, target] * (
                histogram[level, target] / (histogram[level, targets + target] + 2 * ridge)
            )
        if score > best_score:
            best_target = target
            best_score = score
    for level in range(order.size):
        mean = histogram[level, best_target] / (histogram[level, targets + best_target] + 2 * ridge)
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
        total = 0.0
        for rank in range(order.size):
            total += histogram[np.uint64(order[rank]), statistic]
        whole[statistic] = total
    whole_score = 0.0
    for target in range(targets):
        whole_score += whole[target] ** 2 / (whole[targets + target] + ridge)
    best_gain, best_cut = 0.0, 0
    for cut in range(order.size):
        level = np.uint64(order[cut])
        if histogram[level, statistics - 1] == 0:  # A level without rows changes nothing.
            continue
        for statistic in range(statistics):
            left[statistic] += histogram[level, statistic]
        if min(left[statistics - 1], whole[statistics - 1] - left[statistics - 1]) >= min_rows:
            left_score = right_score = 0.0
            for target in range(targets):
                left_score += left[target] ** 2 / (left[targets + target] + ridge)
                right_curvature = whole[targets + target] - left[targets + target]
                right_score += (whole[target] - left[target]) ** 2 / (right_curvature + ridge)
            gain = left_score + right_score - whole_score
            if gain > best_gain:
                best_gain, best_cut = gain, cut
    return best_gain, best_cut


@kernel
def grow(
    tree: SmallTree,
    records: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    axes: TreeAxes,
    candidate_axes: np.ndarray,
    regularisation: tuple[float, float],
    scratch: tuple,
    by_leaf: np.ndarray,
) -> None:
    """Grow one tree in place, as `numpy_trees.grow` does, and add its records' sums to by_leaf[leaf, statistic].

    Args:
        records: The records' levels, their sums, zeros for those as [record, padded statistic], and their nodes, which
            start as 1.
        regularisation: The ridge penalty, and the fewest rows on each side of a split.
        scratch: Working memory: histograms, an order of levels, their means, and the sums left of a cut and in all.
    """
    levels, sums, by_record, nodes = records
    ridge, min_rows = regularisation
    histograms, all_levels, means, sides = scratch
    for statistic in range(len(sums)):
        for record in range(nodes.size):
            by_record[record, statistic] = sums[statistic, record]
    for depth in range(TREE_DEPTH):
        for candidate, axis in enumerate(candidate_axes[depth]):
            for node in range(2**depth):
                for level in range(axes.sizes[axis]):
                    for statistic in range(by_record.shape[1]):
                        histograms[candidate, node, level, statistic] = 0.0
        _fill_histograms(levels, by_record, nodes, depth, candidate_axes[depth], histograms)
        for node in range(2**depth, 2 ** (depth + 1)):
            best_gain = 0.0
            for candidate, axis in enumerate(candidate_axes[depth]):
                histogram = histograms[candidate, node - 2**depth]
                order = all_levels[: axes.sizes[axis]]
                for level in range(order.size):
                    order[level] = level
                if axes.is_label[axis]:
                    _sort_by_mean_residual(histogram, len(sums) // 2, ridge, order, means)
                gain, cut = _best_cut(histogram, order, ridge, min_rows, sides)
                if gain > best_gain:
                    best_gain = gain
                    tree.axes[node] = axis
                    for level in range(MAX_TREE_LEVELS):
                        tree.goes_right[node, level] = False
                    for rank in range(order.size):
                        tree.goes_right[node, order[rank]] = rank > cut
        for record in range(nodes.size):
            nodes[record] = _child(tree, np.uint64(nodes[record]), levels, record)
    width = by_record.shape[1]
    for statistic in range(0, width, STATISTICS_AT_A_TIME):
        for record in range(nodes.size):
            add_four(
                by_leaf, (nodes[record] - 2**TREE_DEPTH) * width + statistic, by_record, record * width + statistic
            )
