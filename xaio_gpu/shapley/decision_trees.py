"""Decision trees in one form for all libraries, and the listing of their leaves' paths."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..kernels.leaf_paths import COVER, HIGH, INPUT, LABEL_SET, LOW, TAKES_MISSING, LeafPaths


class DecisionTree(NamedTuple):
    """A binary tree whose root is node 0. The arrays have an element for each node, and nothing may change them."""

    left: np.ndarray  # the node's child, or −1 at a leaf
    right: np.ndarray
    inputs: np.ndarray  # the input that the node splits on
    thresholds: np.ndarray  # the greatest input that goes left
    missing_left: np.ndarray  # whether NaN goes left
    covers: np.ndarray  # the weight of the training rows that reached the node
    values: np.ndarray  # [node, score]: what a leaf adds to the scores from `first_score` on
    first_score: int = 0
    left_labels: Mapping[int, np.ndarray] = {}  # for a node that splits on labels, the codes that go left
    weight: float = 1.0  # multiplies the values, so that a large forest's need not be copied


def _rounded_down(numbers: np.ndarray, precision: type) -> np.ndarray:
    """Return the greatest numbers of a type that are no greater than these."""
    with np.errstate(over="ignore"):
        nearest: np.ndarray = numbers.astype(precision)
        return np.where(nearest > numbers, np.nextafter(nearest, precision(-np.inf)), nearest)


class _Conditions:
    """The condition that leads to each node of some trees. After them comes one that every row meets."""

    def __init__(
        self, trees: Sequence[DecisionTree], roots: np.ndarray, input_numbers: np.ndarray, precision: type
    ) -> None:
        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(tree, field) for tree in trees])

        offsets = roots.repeat([tree.left.size for tree in trees])
        self.is_leaf = joined("left") < 0
        self.children = np.stack([joined("left") + offsets, joined("right") + offsets])
        parents = np.flatnonzero(~self.is_leaf)
        left, right = self.children[:, parents]

        self.tests = np.tile(np.array([-1, 1, -1], np.int32), (offsets.size + 1, 1))
        self.tests[left, INPUT] = self.tests[right, INPUT] = input_numbers[joined("inputs")[parents]]
        self.tests[left, TAKES_MISSING] = joined("missing_left")[parents]
        self.tests[right, TAKES_MISSING] = 1 - self.tests[left, TAKES_MISSING]

        self.numbers = np.tile([-np.inf, np.inf, 1], (offsets.size + 1, 1))
        thresholds = _rounded_down(joined("thresholds")[parents], precision)
        self.numbers[left, HIGH] = thresholds
        with np.errstate(over="ignore"):
            self.numbers[right, LOW] = np.nextafter(thresholds, precision(np.inf))
        self.numbers[right[thresholds == np.inf], HIGH] = -np.inf  # Such a split sends only NaN right.
        covers = joined("covers").astype(np.float64)
        totals = covers[left] + covers[right]
        for side in (left, right):
            self.numbers[side, COVER] = np.divide(covers[side], totals, out=np.full(totals.size, 0.5), where=totals > 0)
        self.label_sets = self._label_sets(trees, roots)

    def _label_sets(self, trees: Sequence[DecisionTree], roots: np.ndarray) -> np.ndarray:
        """Give both children of each split on labels a set of their own. The last set holds every label."""
        splits = {
            root + node: codes
            for root, tree in zip(roots, trees, strict=True)
            for node, codes in tree.left_labels.items()
        }
        greatest_code = max((int(codes.max(initial=0)) for codes in splits.values()), default=0)
        label_sets = np.full((2 * len(splits) + 1, (greatest_code + 1) // 8 + 1), 255, np.uint8)
        for split, (node, codes) in enumerate(splits.items()):
            goes_left = np.zeros(8 * label_sets.shape[1], bool)
            goes_left[codes] = True
            label_sets[2 * split : 2 * split + 2] = np.packbits([goes_left, ~goes_left], axis=1, bitorder="little")
            self.tests[self.children[:, node], LABEL_SET] = 2 * split, 2 * split + 1
        return label_sets

    def narrow(self, nodes: np.ndarray, earlier: np.ndarray) -> None:
        """Make some nodes' conditions include the earlier ones on the same inputs."""
        own, former = self.numbers[nodes], self.numbers[earlier]
        np.maximum(own[:, LOW], former[:, LOW], out=own[:, LOW])
        np.minimum(own[:, HIGH], former[:, HIGH], out=own[:, HIGH])
        own[:, COVER] *= former[:, COVER]
        self.numbers[nodes] = own
        self.tests[nodes, TAKES_MISSING] &= self.tests[earlier, TAKES_MISSING]
        if len(self.label_sets) > 1:
            self.label_sets[self.tests[nodes, LABEL_SET]] &= self.label_sets[self.tests[earlier, LABEL_SET]]


def list_paths(
    trees: Sequence[DecisionTree], input_numbers: np.ndarray, precision: type, scaled_values: np.ndarray
) -> tuple[LeafPaths, np.ndarray]:
    """Return the paths of the trees' leaves, and each leaf's share of its tree's cover.

    All trees are descended together, a level at a time.

    Args:
        input_numbers: The kernels' number for each of the trees' inputs.
        precision: The type of the inputs, which can hold every bound.
        scaled_values: [node of all the trees, score], in units of the integer sums.
    """
    roots = np.cumsum([0, *(tree.left.size for tree in trees[:-1])])
    conditions = _Conditions(trees, roots, input_numbers, precision)
    input_of = conditions.tests[:, INPUT].copy()
    nodes = roots
    steps = np.full((nodes.size, 1), -1, np.int32)  # [node, slot]; the last slot is always free
    reaches = np.ones(nodes.size)
    ranks = np.arange(nodes.size, dtype=np.float64)  # These sort the nodes by tree, and then from left to right.
    half_width = 0.5
    found = []
    while nodes.size:
        is_leaf = conditions.is_leaf[nodes]
        leaf_steps = steps[is_leaf]
        is_step = leaf_steps >= 0
        found.append((nodes[is_leaf], is_step.sum(axis=1), leaf_steps[is_step], reaches[is_leaf], ranks[is_leaf]))

        children = conditions.children[:, nodes[~is_leaf]]
        steps = steps[~is_leaf]
        slots = ((input_of[steps] == input_of[children[0], None]) | (steps < 0)).argmax(axis=1)
        reaches = (reaches[~is_leaf] * conditions.numbers[children, COVER]).ravel()
        ranks = (ranks[~is_leaf] + [[0], [half_width]]).ravel()
        half_width /= 2
        nodes = children.ravel()
        steps = np.tile(steps, (2, 1))
        cells = np.arange(nodes.size), np.tile(slots, 2)
        conditions.narrow(nodes, steps[cells])
        steps[cells] = nodes
        if (steps[:, -1] >= 0).any():
            steps = np.pad(steps, ((0, 0), (0, 1)), constant_values=-1)

    nodes, lengths, steps, reaches, ranks = map(np.concatenate, zip(*found, strict=True))
    first_scores = np.array([tree.first_score for tree in trees])[np.searchsorted(roots, nodes, "right") - 1]
    order = np.argsort(ranks, kind="stable")
    leaves = np.stack([np.cumsum(lengths) - lengths, lengths, first_scores], axis=1).astype(np.int64)[order]
    values = scaled_values[nodes[order]]
    return LeafPaths(leaves, values, steps, conditions.tests, conditions.numbers, conditions.label_sets), reaches[order]
