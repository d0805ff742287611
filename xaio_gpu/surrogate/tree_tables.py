"""Boosted trees as terms. A split, together with the one or two above it, is a table on up to three axes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backends.algebra import Algebra
from ..kernels.tree_layout import MAX_TREE_LEVELS, TREE_DEPTH, SmallTree
from .axes import Axis
from .terms import Term, TermKind

_ALL_LEVELS = 2**MAX_TREE_LEVELS - 1
_LEVEL_BITS = np.uint64(1) << np.arange(MAX_TREE_LEVELS, dtype=np.uint64)


class GrownTree(NamedTuple):
    """A tree's splits, with what it adds to the scores."""

    splits: SmallTree
    values: np.ndarray  # [target, leaf]
    evidence: np.ndarray  # [leaf]


class _Child(NamedTuple):
    """One side of a split: the box of levels that leads there, and what it adds to the mean of the split's node."""

    levels: dict[int, int]  # by the axis's offset among the boosted axes: a bit for each level in the box
    tests: list[tuple[int, int]]  # for each split on the way: its axis, and a bit for each level that goes right
    change: list[float]  # [target]


def _node_means(trees: Sequence[GrownTree]) -> np.ndarray:
    """Return the mean of the leaves below each node, as [tree, node, target]. Node 0 means nothing."""
    means = np.stack([tree.values.T for tree in trees])
    weights = np.stack([tree.evidence[:, None] for tree in trees])
    by_depth = [means]
    for _ in range(TREE_DEPTH):
        sums = means * weights
        weights = weights[:, ::2] + weights[:, 1::2]
        means = (sums[:, ::2] + sums[:, 1::2]) / (weights + 1e-300)
        by_depth.append(means)
    return np.hstack([means, *reversed(by_depth)])


def _children_by_axes(trees: Sequence[GrownTree], means: np.ndarray) -> dict[tuple[int, ...], list[_Child]]:
    """Return both sides of every split, keyed by the axes that lead there."""
    changes = (means - means[:, np.arange(means.shape[1]) // 2]).tolist()
    right_levels = (np.stack([tree.splits.goes_right for tree in trees]) * _LEVEL_BITS).sum(axis=2).tolist()
    by_axes = defaultdict(list)
    for tree, change_at, right_at in zip(trees, changes, right_levels, strict=True):
        reached = {1: _Child({}, [], [])}
        for node, axis in list(enumerate(tree.splits.axes.tolist()))[1:]:
            parent, right = reached[node], right_at[node]
            for child, side in ((2 * node, _ALL_LEVELS ^ right), (2 * node + 1, right)):
                reached[child] = parent
                if right:
                    levels = parent.levels | {axis: parent.levels.get(axis, _ALL_LEVELS) & side}
                    reached[child] = _Child(levels, [*parent.tests, (axis, right)], change_at[child])
                    by_axes[tuple(sorted(levels))].append(reached[child])
    return by_axes


def _level_sets(size: int, tests: set[int]) -> tuple[int, ...]:
    """Return the sets of levels, as bits, that none of the tests tells apart, in the order of their first levels."""
    sets = [2**size - 1]
    for test in tests:
        sets = [part for levels in sets for part in (levels & test, levels & ~test) if part]
    return tuple(sorted(sets, key=lambda levels: levels & -levels))


def trees_as_terms(trees: Sequence[GrownTree], axes: Sequence[Axis], algebra: Algebra) -> tuple[list[Term], np.ndarray]:
    """Return some trees as a term for each set of axes, and a constant [target, 1].

    A term merges the levels that none of its splits tells apart.
    """
    means = _node_means(trees)
    merged_axes: dict[tuple[int, tuple[int, ...]], Axis] = {}  # so that terms share them
    terms = []
    for used_axes, children in _children_by_axes(trees, means).items():
        term_axes = []
        boxes = []  # for each axis: whether each child holds each merged level
        for k in used_axes:
            sets = _level_sets(axes[k].size, {right for child in children for axis, right in child.tests if axis == k})
            set_bits = np.array(sets, np.uint64)
            if (k, sets) not in merged_axes:
                is_member = _LEVEL_BITS[: axes[k].size, None] & set_bits > 0
                merged_axes[k, sets] = axes[k].merged(is_member.argmax(axis=1))
            term_axes.append(merged_axes[k, sets])
            boxes.append(np.array([child.levels[k] for child in children], np.uint64)[:, None] & set_bits > 0)
        changes = np.array([child.change for child in children])
        for box in boxes[:-1]:
            changes = (changes[:, :, None] * box[:, None, :]).reshape(len(children), -1)
        coefficients = algebra.multiply(changes.T, boxes[-1].astype(np.float64)).reshape(means.shape[2], -1)
        terms.append(Term(TermKind.TREES, tuple(term_axes), None, coefficients=coefficients))
    return terms, means[:, 1].sum(axis=0)[:, None]
