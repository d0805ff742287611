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
from ..encoding.privacy import MIN_ROWS
from ..kernels.tree_layout import DEPTH, SmallTree
from .axes import Axis
from .penalised_fit import AdditiveModel
from .terms import Term, TermKind, on_axes

TREES_PER_LOOK = 4  # at the held-out lines
RATE = 0.2
MAX_TREES = 400
PATIENCE = 60  # trees that may bring nothing before the search ends, beside one for each that has helped
RECORDS_PER_TREE = 2**13
RIDGE = 2.0  # times the noise, that each leaf's curvature gains
MIN_NOISE = 0.01
FOLDS = 3
ENOUGH_HELD_OUT = 2000  # lines
CLEAR = 2.5  # the score that the held-out lines must give the trees, or there are none
MIN_SHARE = 2e-4  # of the target's variation, that further trees must explain


class _BoostedRecords:
    """Some lines, while trees are added to their scores."""

    def __init__(self, model: AdditiveModel, scores: np.ndarray, levels: np.ndarray, records: np.ndarray) -> None:
        self._link = model.link
        self._ridge = RIDGE * min(max(model.noise, MIN_NOISE), 1.0)
        self._algebra = model.sample.algebra
        self._levels = levels[records]
        self._targets = model.sample.targets.take(records, axis=1)
        self._weights = model.weights[records]
        self.scores = scores.take(records, axis=1)
        self.evidence = model.sample.evidence[records]

    def _sums(self, records: slice) -> np.ndarray:
        targets, weights = self._targets[:, records], self._weights[records]
        means = self._link.mean(self.scores[:, records])
        parts = (
            weights * (targets - means),
            weights * self._link.curvature(targets, means),
            self.evidence[None, records],
        )
        return np.vstack([in_fixed_point(part) for part in parts])

    def grow(self, number: int, is_label: np.ndarray, choices: np.ndarray) -> tuple[SmallTree, np.ndarray, np.ndarray]:
        """Add a tree, which sees one stretch of the lines. Return it, with its leaves' values and rows."""
        stretches = -(-len(self._levels) // RECORDS_PER_TREE)
        records = slice(number % stretches, None, stretches)
        sums = self._sums(records)
        tree = self._algebra.grow(self._levels[records], sums, is_label, choices, self._ridge, 2 * MIN_ROWS)
        leaves = self._algebra.leaves(tree, self._levels)
        by_leaf = sums_by_cell(leaves[records], sums, 2**DEPTH)
        targets = len(self.scores)
        values = RATE * by_leaf[:targets] / (by_leaf[targets:-1] + self._ridge)
        self.scores += values.take(leaves, axis=1)
        return tree, values, by_leaf[-1]

    def add(self, tree: SmallTree, values: np.ndarray) -> None:
        """Add a tree that was grown on other lines."""
        self.scores += values.take(self._algebra.leaves(tree, self._levels), axis=1)

    def losses(self) -> np.ndarray:
        """Return each line's share of the deviance."""
        return self._weights * self._link.loss(self._targets, self._link.mean(self.scores))


def _best_count(model: AdditiveModel, levels: np.ndarray, is_label: np.ndarray, choices: np.ndarray) -> int:
    """Return how many trees do best on held-out lines. The fewer lines there are, the more folds are held out."""
    folds = model.sample.folds(FOLDS)
    parts = []
    for fold in range(min(FOLDS, -(-ENOUGH_HELD_OUT * FOLDS // folds.size))):
        is_held_out = folds == fold
        if is_held_out.any() and not is_held_out.all():
            scores = model.scores_without(is_held_out)
            parts.append(
                [_BoostedRecords(model, scores, levels, np.flatnonzero(mask)) for mask in (~is_held_out, is_held_out)]
            )
    if not parts:
        return 0

    def losses() -> np.ndarray:
        return np.concatenate([held_out.losses() for _, held_out in parts])

    before = best = losses()
    margin = MIN_SHARE * model.variation * before.size / folds.size
    grown = kept = 0
    while grown < min(MAX_TREES, 2 * kept + PATIENCE):
        for learnt, held_out in parts:
            held_out.add(*learnt.grow(grown, is_label, choices[grown])[:2])
        grown += 1
        if grown % TREES_PER_LOOK == 0 and (latest := losses()).sum() < best.sum() - margin:
            best, kept = latest, grown
    gains = before - best
    evidence = np.concatenate([held_out.evidence for _, held_out in parts])
    return kept if gains.sum() > CLEAR * math.sqrt((gains**2 / evidence).sum()) else 0


class _SplitEffect(NamedTuple):
    """What one split adds to the node above it."""

    path: list[tuple[int, np.ndarray]]  # for each split above it: the axis, and a mask of the levels that lead here
    axis: int
    goes_right: np.ndarray
    changes: np.ndarray  # [target, side]


def _splits(tree: SmallTree, values: np.ndarray, weights: np.ndarray) -> tuple[list[_SplitEffect], np.ndarray]:
    """Return a tree as its splits and its mean, from its leaves' values[target, leaf] and weights."""
    found = []
    is_split = np.count_nonzero(tree.goes_right, axis=1) > 0
    for depth in reversed(range(DEPTH)):
        pairs, weights = values.reshape(len(values), -1, 2), weights.reshape(-1, 2)
        values = (pairs * weights).sum(axis=2) / (weights.sum(axis=1) + 1e-300)
        weights = weights.sum(axis=1)
        for k, node in enumerate(range(2**depth, 2 ** (depth + 1))):
            above = [(node >> (up + 1), node >> up & 1) for up in range(depth)]
            path = [(int(tree.axes[one]), tree.goes_right[one] == side) for one, side in above if is_split[one]]
            if is_split[node]:
                found.append(
                    _SplitEffect(path, int(tree.axes[node]), tree.goes_right[node], pairs[:, k] - values[:, k, None])
                )
    return found, values


def _as_term(splits: Sequence[_SplitEffect], axes: Sequence[Axis], joined: dict[tuple[int, bytes], Axis]) -> Term:
    """Return the sum of some splits that have the same axes. Levels that none of them tells apart are joined.

    Args:
        joined: The coarser axes that have been made so far.
    """
    masks = defaultdict(list)
    for split in splits:
        for position, mask in [*split.path, (split.axis, split.goes_right)]:
            masks[position].append(mask[: axes[position].size])
    positions = sorted(masks)
    coarse, examples = [], []
    for position in positions:
        first_alike: dict[tuple[bool, ...], int] = {}
        sides = zip(*(mask.tolist() for mask in masks[position]), strict=True)
        firsts = [first_alike.setdefault(own, level) for level, own in enumerate(sides)]
        examples.append(list(first_alike.values()))
        new = np.searchsorted(examples[-1], firsts)
        if (position, new.tobytes()) not in joined:
            joined[position, new.tobytes()] = axes[position].joined(new)
        coarse.append(joined[position, new.tobytes()])
    grids = dict(zip(positions, np.ix_(*examples), strict=True))
    table = np.zeros((len(splits[0].changes), *(axis.size for axis in coarse)))
    for split in splits:
        change = split.changes[:, split.goes_right[grids[split.axis]].astype(np.intp)]
        for position, mask in split.path:
            change = change * mask[grids[position]]
        table += change
    return replace(on_axes(TermKind.TREES, coarse, None), coefficients=table.reshape(len(table), -1))


def boost(model: AdditiveModel, axes: Sequence[Axis]) -> None:
    """Add the trees' tables to the model. Each axis has at most LEVELS levels."""
    levels = np.stack([axis.levels for axis in axes], axis=1, dtype=np.uint8, casting="unsafe")
    is_label = np.array([axis.thresholds is None for axis in axes])
    # Each depth may split on a random half of the axes, so that near copies take turns. The stream is frozen.
    shuffled = np.random.RandomState(0).random_sample((MAX_TREES, DEPTH, len(axes))).argsort()
    choices = np.sort(shuffled[:, :, : len(axes) // 2 + 1])
    everyone = _BoostedRecords(model, model.scores, levels, np.arange(len(levels)))
    by_axes = defaultdict(list)
    for number in range(_best_count(model, levels, is_label, choices)):
        splits, mean = _splits(*everyone.grow(number, is_label, choices[number]))
        model.intercept = model.intercept + mean
        for split in splits:
            by_axes[frozenset([split.axis, *(position for position, _ in split.path)])].append(split)
    joined: dict[tuple[int, bytes], Axis] = {}
    model.terms += [_as_term(splits, axes, joined) for splits in by_axes.values()]
    model.shift(everyone.scores - model.scores)
