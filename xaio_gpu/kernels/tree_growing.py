"""CPU kernels that grow a small tree.

They take the steps of `backends/numpy_trees.py` in its order, and so get its bits.
"""

import numpy as np

from .jit import helper, kernel
from .tree_layout import DEPTH, LEVELS, SmallTree

Array = np.ndarray


@kernel
def descend(tree: SmallTree, levels: Array, nodes: Array, steps: int) -> None:
    """Move each line so many steps down from its node."""
    for line in range(nodes.size):
        node = np.uint64(nodes[line])
        for _ in range(steps):
            node = node + node + np.uint64(tree.goes_right[node, levels[line, np.uint64(tree.axes[node])]])
        nodes[line] = node


@helper
def _count(levels: Array, sums: Array, nodes: Array, axes: Array, histograms: Array) -> None:
    for line in range(nodes.size):
        of_node = histograms[np.uint64(nodes[line])]
        if len(sums) == 3:  # One target, whose sums stay in registers.
            first, second, third = sums[0, line], sums[1, line], sums[2, line]
            for position in range(axes.size):
                level = levels[line, np.uint64(axes[position])]
                of_node[position, level, 0] += first
                of_node[position, level, 1] += second
                of_node[position, level, 2] += third
        else:
            for position in range(axes.size):
                for part in range(len(sums)):
                    of_node[position, levels[line, axes[position]], part] += sums[part, line]


@helper
def _mean(histogram: Array, level: int, target: int, ridge: float) -> float:
    return histogram[level, target] / (histogram[level, histogram.shape[1] // 2 + target] + 2 * ridge)


@helper
def _sort_by_mean_residual(histogram: Array, ridge: float, order: Array, means: Array) -> None:
    telling = 0
    most = -1.0
    for target in range(histogram.shape[1] // 2):
        differs = 0.0
        for level in range(LEVELS):
            differs += histogram[level, target] * _mean(histogram, level, target, ridge)
        if differs > most:
            telling = target
            most = differs
    for level in range(LEVELS):
        mean = _mean(histogram, level, telling, ridge)
        position = level
        while position and means[position - 1] > mean:
            means[position] = means[position - 1]
            order[position] = order[position - 1]
            position -= 1
        means[position] = mean
        order[position] = level


@helper
def _best_cut(histogram: Array, order: Array, ridge: float, min_rows: float, sides: Array) -> tuple[float, int]:
    left, whole = sides[0], sides[1]
    parts = left.size
    targets = parts // 2
    for part in range(parts):
        left[part] = 0.0
        whole[part] = 0.0
        for level in range(LEVELS):
            whole[part] += histogram[level, part]
    best, best_cut = 0.0, 0
    for cut in range(LEVELS):
        for part in range(parts):
            left[part] += histogram[order[cut], part]
        if min(left[parts - 1], whole[parts - 1] - left[parts - 1]) >= min_rows:
            of_left = of_right = of_whole = 0.0
            for k in range(targets):
                of_left += left[k] ** 2 / (left[targets + k] + ridge)
                of_right += (whole[k] - left[k]) ** 2 / (whole[targets + k] - left[targets + k] + ridge)
                of_whole += whole[k] ** 2 / (whole[targets + k] + ridge)
            if of_left + of_right - of_whole > best:
                best, best_cut = of_left + of_right - of_whole, cut
    return best, best_cut


@kernel
def grow(
    tree: SmallTree,
    records: tuple[Array, Array, Array],
    is_label: Array,
    choices: Array,
    rule: tuple[float, float],
    scratch: tuple,
) -> None:
    """Grow one tree. `records` holds the levels, sums and nodes, and `rule` the ridge and the fewest rows."""
    levels, sums, nodes = records
    ridge, min_rows = rule
    histograms, order, means, sides = scratch
    for depth in range(DEPTH):
        _count(levels, sums, nodes, choices[depth], histograms)
        for node in range(2**depth, 2 ** (depth + 1)):
            best = 0.0
            for position in range(choices.shape[1]):
                for level in range(LEVELS):
                    order[level] = level
                if is_label[choices[depth, position]]:
                    _sort_by_mean_residual(histograms[node, position], ridge, order, means)
                gain, cut = _best_cut(histograms[node, position], order, ridge, min_rows, sides)
                if gain > best:
                    best = gain
                    tree.axes[node] = choices[depth, position]
                    for k in range(LEVELS):
                        tree.goes_right[node, order[k]] = k > cut
        descend(tree, levels, nodes, np.int64(1))
