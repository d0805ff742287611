"""Boosts small trees on what the terms leave: the many faint interactions that no test would accept one by one.

A split, with the one or two above it, is a table on up to three axes. Held-out lines decide how many trees there are.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends.algebra import in_fixed_point, sums_by_cell
from ..backends.trees import DEPTH, LEVELS, Tree
from ..prepare.bounds import FEWEST_ROWS
from .axes import Axis
from .model import Model
from .terms import Kind, Term, on_axes

TREES_PER_LOOK = 4  # at the held-out lines
RATE = 0.25
MOST_TREES = 400
PATIENCE = 25  # trees that may bring nothing, before the search ends
LINES_PER_TREE = 2**13
RIDGE = 2.0  # that each leaf's curvature gains
CLEAR = 2.0  # the score that the held-out lines must give the trees, or there are none
LEAST_SHARE = 2e-4  # of the target's variation, that further trees must explain


class _Residuals:
    """Some lines, while trees are added to their scores."""

    def __init__(self, model: Model, scores: np.ndarray, levels: np.ndarray, lines: np.ndarray) -> None:
        self._link = model.link
        self.levels = levels[lines]
        self.scores = scores[:, lines]
        self.targets = model.sample.targets[:, lines]
        self.weights = model.weights[lines]
        self.evidence = model.sample.evidence[lines]

    def sums(self, lines: slice) -> np.ndarray:
        """Return the gradient of each target, then the curvature of each, then the rows, as [sum, line]."""
        targets, weights = self.targets[:, lines], self.weights[lines]
        means = self._link.mean(self.scores[:, lines])
        parts = weights * (targets - means), weights * self._link.curvature(targets, means), self.evidence[None, lines]
        return np.vstack([in_fixed_point(part) for part in parts])

    def losses(self) -> np.ndarray:
        """Return each line's share of the deviance."""
        return self.weights * self._link.loss(self.targets, self._link.mean(self.scores))


def _leaf_values(sums: np.ndarray) -> np.ndarray:
    targets = len(sums) // 2
    return RATE * sums[:targets] / (sums[targets:-1] + RIDGE)


def _search(model: Model, levels: np.ndarray, is_label: np.ndarray, is_held_out: np.ndarray) -> list[Tree]:
    """Return as many trees as do best on the held-out lines."""
    algebra = model.sample.algebra
    scores = model.scores_without(is_held_out)
    learnt, held_out = (_Residuals(model, scores, levels, np.flatnonzero(mask)) for mask in (~is_held_out, is_held_out))
    generator = np.random.RandomState(0)  # Its stream is frozen.
    stretches = -(-len(learnt.levels) // LINES_PER_TREE)
    before = best = held_out.losses()
    margin = LEAST_SHARE * model.variation * is_held_out.mean()
    trees: list[Tree] = []
    kept = 0
    while len(trees) < min(MOST_TREES, kept + PATIENCE + kept // 4):
        lines = slice(len(trees) % stretches, None, stretches)
        sums = learnt.sums(lines)
        # Each depth may split on a random half of the axes, so that near copies take turns.
        choices = np.sort(generator.random_sample((DEPTH, is_label.size)).argsort()[:, : is_label.size // 2 + 1])
        tree = algebra.grow(learnt.levels[lines], sums, is_label, choices, RIDGE, 2 * FEWEST_ROWS)
        leaves = algebra.leaves(tree, learnt.levels)
        values = _leaf_values(sums_by_cell(leaves[lines], sums, 2**DEPTH))
        learnt.scores += values.take(leaves, axis=1)
        held_out.scores += values.take(algebra.leaves(tree, held_out.levels), axis=1)
        trees.append(tree)
        if len(trees) % TREES_PER_LOOK == 0 and (losses := held_out.losses()).sum() < best.sum() - margin:
            best, kept = losses, len(trees)
    gains = before - best
    return trees[:kept] if gains.sum() > CLEAR * math.sqrt((gains**2 / held_out.evidence).sum()) else []


class _Split(NamedTuple):
    """What one split adds to the node above it."""

    path: list[tuple[int, np.ndarray]]  # for each split above it: the axis, and a mask of the levels that lead here
    axis: int
    goes_right: np.ndarray
    changes: np.ndarray  # [target, side]


def _splits(tree: Tree, values: np.ndarray, weights: np.ndarray) -> tuple[list[_Split], np.ndarray]:
    """Return a tree as its splits and its mean, from its leaves' values[target, leaf] and weights."""
    found = []
    is_split = tree.goes_right.any(axis=1)
    for depth in reversed(range(DEPTH)):
        pairs, weights = values.reshape(len(values), -1, 2), weights.reshape(-1, 2)
        values = (pairs * weights).sum(axis=2) / (weights.sum(axis=1) + 1e-300)
        weights = weights.sum(axis=1)
        for k, node in enumerate(range(2**depth, 2 ** (depth + 1))):
            above = [(node >> (up + 1), node >> up & 1) for up in range(depth)]
            path = [(int(tree.axes[one]), tree.goes_right[one] == side) for one, side in above if is_split[one]]
            if is_split[node]:
                found.append(
                    _Split(path, int(tree.axes[node]), tree.goes_right[node], pairs[:, k] - values[:, k, None])
                )
    return found, values


def _as_term(splits: Sequence[_Split], axes: Sequence[Axis], joined: dict[tuple[int, bytes], Axis]) -> Term:
    """Return the sum of some splits that have the same axes. Levels that none of them tells apart are joined.

    Args:
        joined: The coarser axes that have been made so far.
    """
    masks = defaultdict(list)
    for split in splits:
        for place, mask in [*split.path, (split.axis, split.goes_right)]:
            masks[place].append(mask[: axes[place].size])
    places = sorted(masks)
    coarse, examples = [], []
    for place in places:
        first_alike: dict[tuple[bool, ...], int] = {}
        sides = zip(*(mask.tolist() for mask in masks[place]), strict=True)
        firsts = [first_alike.setdefault(own, level) for level, own in enumerate(sides)]
        examples.append(list(first_alike.values()))
        new = np.searchsorted(examples[-1], firsts)
        if (place, new.tobytes()) not in joined:
            joined[place, new.tobytes()] = axes[place].joined(new)
        coarse.append(joined[place, new.tobytes()])
    grids = dict(zip(places, np.ix_(*examples), strict=True))
    table = np.zeros((len(splits[0].changes), *(axis.size for axis in coarse)))
    for split in splits:
        change = split.changes[:, split.goes_right[grids[split.axis]].astype(np.intp)]
        for place, mask in split.path:
            change = change * mask[grids[place]]
        table += change
    return replace(on_axes(Kind.TREES, coarse, None), coefficients=table.reshape(len(table), -1))


def boost(model: Model, axes: Sequence[Axis], is_held_out: np.ndarray) -> None:
    """Add the trees' tables to the model. Each axis has at most LEVELS levels, in an order in which to cut it."""
    if not axes or is_held_out.all() or not is_held_out.any():
        return
    levels = np.stack([axis.levels for axis in axes], axis=1, dtype=np.uint8, casting="unsafe")
    everyone = _Residuals(model, model.scores, levels, np.arange(len(levels)))
    by_axes = defaultdict(list)
    for tree in _search(model, levels, np.array([axis.thresholds is None for axis in axes]), is_held_out):
        leaves = model.sample.algebra.leaves(tree, levels)
        sums = sums_by_cell(leaves, everyone.sums(slice(None)), 2**DEPTH)
        values = _leaf_values(sums)
        everyone.scores += values.take(leaves, axis=1)
        splits, mean = _splits(tree, values, sums[-1])
        model.intercept = model.intercept + mean
        for split in splits:
            by_axes[frozenset([split.axis, *(place for place, _ in split.path)])].append(split)
    joined: dict[tuple[int, bytes], Axis] = {}
    model.terms += [_as_term(splits, axes, joined) for splits in by_axes.values()]
    model.shift(everyone.scores - model.scores)
