"""Gradient boosting of small trees on the residuals, for the many faint interactions that no test would accept alone.

Early stopping on held-out records decides how many trees there are. `tree_tables.py` turns them into ordinary terms.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..backends.portable_math import round_to_16_bits
from ..encoding.privacy import MIN_ROWS
from ..kernels.tree_layout import TREE_DEPTH, TreeAxes
from .axes import Axis
from .penalised_fit import AdditiveModel
from .tree_tables import GrownTree, trees_as_terms

LEARNING_RATE = 0.2
MAX_TREES = 400
MAX_RECORDS_PER_TREE = 2**13  # Each tree is grown on a subsample of at most this size.
LEAF_RIDGE = 2.0  # the L2 penalty on a leaf's value, in units of the model's noise
MIN_NOISE = 0.01  # For that penalty, the noise is clipped to lie between this and 1.

# Early stopping
FOLDS = 3
ENOUGH_HELD_OUT = 2000  # Once about this many records are held out, no further fold is used.
TREES_PER_EVALUATION = 4
PATIENCE = 60  # Boosting stops after this many trees without an improvement, plus one for each tree that is kept.
MIN_TREES = 16  # From this many on, it also stops if the trees together are well short of an improvement.
MIN_IMPROVEMENT = 2e-4  # An improvement is a fall in deviance by this share of the total sum of squares.
MIN_Z_SCORE = 2.5  # If the held-out gain of all the trees has a lower z score, none is kept.


class _Booster:
    """The sample's scores while trees are grown on some of its records. The others are held out.

    The records are put in another order: one subsample after another, and then the held-out ones.

    Args:
        scores: The scores to start from, as [target, record].
        levels: The levels that trees split on, as [axis, record].
    """

    def __init__(
        self,
        model: AdditiveModel,
        scores: np.ndarray,
        levels: np.ndarray,
        axes: TreeAxes,
        is_held_out: np.ndarray,
    ) -> None:
        self._model = model
        self._axes = axes
        self._ridge = LEAF_RIDGE * min(max(model.noise, MIN_NOISE), 1.0)
        training = np.flatnonzero(~is_held_out)
        count = math.ceil(training.size / MAX_RECORDS_PER_TREE)
        subsamples = [training[first::count] for first in range(count)]
        self.order = np.concatenate([*subsamples, np.flatnonzero(is_held_out)])
        bounds = itertools.accumulate(map(len, subsamples), initial=0)
        self._subsamples = list(itertools.starmap(slice, itertools.pairwise(bounds)))
        self.held_out = slice(training.size, None)
        self._levels = levels.take(self.order, axis=1)
        self._subsample_levels = [self._levels[:, records].copy() for records in self._subsamples]
        self._targets = model.sample.targets.take(self.order, axis=1)
        self._weights = model.weights[self.order]
        self.scores = scores.take(self.order, axis=1)
        # Rounding lets whole rows add up exactly, and leaves every record some evidence.
        self.evidence = np.maximum(round_to_16_bits(model.sample.evidence[self.order]), 2.0**-16)

    def _statistics(self, records: slice) -> np.ndarray:
        """Return each target's gradient, then each target's curvature, then the evidence, as [statistic, record]."""
        targets = self._targets[:, records]
        means = self._model.means_of(self.scores[:, records])
        statistics = np.concatenate(
            [targets - means, self._model.link.curvature(targets, means), self.evidence[None, records]]
        )
        statistics[:-1] *= self._weights[records]
        return statistics

    def grow(self, number: int, allowed_axes: np.ndarray) -> GrownTree:
        """Grow a tree, add it to the scores, and return it.

        Args:
            number: The number of trees so far, which selects the subsample.
            allowed_axes: The axes that each depth may split on, as [depth, choice].
        """
        algebra = self._model.sample.algebra
        subsample = number % len(self._subsamples)
        levels = self._subsample_levels[subsample]
        statistics = self._statistics(self._subsamples[subsample])
        tree, by_leaf = algebra.grow_tree(levels, statistics, self._axes, allowed_axes, self._ridge, 2 * MIN_ROWS)
        targets = len(self.scores)
        values = LEARNING_RATE * by_leaf[:targets] / (by_leaf[targets:-1] + self._ridge)
        algebra.add_tree(tree, values, self._levels, self.scores)
        return GrownTree(tree, values, by_leaf[-1])

    def held_out_losses(self) -> np.ndarray:
        """Return each held-out record's part of the deviance."""
        model = self._model
        means = model.means_of(self.scores[:, self.held_out])
        return self._weights[self.held_out] * model.link.loss(
            self._targets[:, self.held_out], means, model.sample.algebra
        )


def _best_tree_count(model: AdditiveModel, levels: np.ndarray, axes: TreeAxes, allowed_axes: np.ndarray) -> int:
    """Return how many trees do best on held-out records. The smaller the sample, the more folds are used."""
    folds = model.sample.folds(FOLDS)
    boosters = []
    for fold in range(min(FOLDS, math.ceil(ENOUGH_HELD_OUT * FOLDS / folds.size))):
        is_held_out = folds == fold
        if is_held_out.any() and not is_held_out.all():
            boosters.append(_Booster(model, model.scores_without(is_held_out), levels, axes, is_held_out))
    if not boosters:
        return 0

    def held_out_losses() -> np.ndarray:
        return np.concatenate([booster.held_out_losses() for booster in boosters])

    initial = best = held_out_losses()
    margin = MIN_IMPROVEMENT * model.total_squares * initial.size / folds.size
    evidence = np.concatenate([booster.evidence[booster.held_out] for booster in boosters])

    def gain_and_error(losses: np.ndarray) -> tuple[float, float]:
        gains = initial - losses
        return float(gains.sum()), math.sqrt((gains**2 / evidence).sum())

    grown = kept = 0
    while grown < min(MAX_TREES, 2 * kept + PATIENCE):
        for booster, number in itertools.product(boosters, range(grown, grown + TREES_PER_EVALUATION)):
            booster.grow(number, allowed_axes[number])
        grown += TREES_PER_EVALUATION
        latest = held_out_losses()
        if latest.sum() < best.sum() - margin:
            best, kept = latest, grown
        elif grown >= MIN_TREES:
            gain, error = gain_and_error(latest)
            if gain + error < margin * min(grown / PATIENCE, 1):  # At this pace, the trees will not improve on none.
                break
    gain, error = gain_and_error(best)
    return kept if gain > MIN_Z_SCORE * error else 0


def boost(model: AdditiveModel, axes: Sequence[Axis]) -> None:
    """Boost trees on some axes, and add their tables to the model. No axis may exceed `MAX_TREE_LEVELS` levels."""
    levels = np.stack([axis.levels for axis in axes], dtype=np.uint8, casting="unsafe")
    tree_axes = TreeAxes(np.array([axis.size for axis in axes]), np.array([axis.thresholds is None for axis in axes]))
    # Each depth may split on a random half of the axes, so that near copies take turns.
    generator = np.random.RandomState(0)  # NumPy never changes this generator's stream.
    shuffled = generator.random_sample((MAX_TREES, TREE_DEPTH, len(axes))).argsort()
    allowed_axes = np.sort(shuffled[:, :, : len(axes) // 2 + 1])
    count = _best_tree_count(model, levels, tree_axes, allowed_axes)
    if not count:
        return
    booster = _Booster(model, model.scores, levels, tree_axes, np.zeros(model.sample.records, bool))
    trees = [booster.grow(number, allowed_axes[number]) for number in range(count)]
    terms, mean = trees_as_terms(trees, axes, model.sample.algebra)
    model.terms += terms
    model.intercept = model.intercept + mean
    scores = np.empty(model.scores.shape)
    scores[:, booster.order] = booster.scores
    model.shift(scores - model.scores)
