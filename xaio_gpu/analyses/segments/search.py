"""The search for candidate segments, or *boxes*.

A box has one *condition* on each feature of a small coalition: one value, or one range of neighbouring bins. Its
*depth* is the number of its conditions, and its *parents* are the boxes that lack one of them. Its *score* is the
difference between its mean target and that of the other rows, in standard errors.

For each coalition, one cube of cumulative sums gives the sums of all its boxes and of their parents.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ...backends.algebra import Algebra, round_for_exact_sums
from ...common.forking import cached_property
from ...common.stats import bonferroni_threshold
from ...surrogate.axes import level_type
from ...surrogate.significance import DEFAULT_RISK
from ..moments import Halves
from .grouping import ConditionAxis, Grouping

DEEP_FEATURES = 8  # Boxes of three conditions or more are made from the first so many features.
FIRST_BUDGET = 1500  # the boxes that each coalition is tried with
SECOND_BUDGET = 50_000  # the boxes that the most promising coalitions are tried with again
RETRIED_COALITIONS = 4  # of each depth
MAX_SHARE = 0.9  # A box that holds more of the rows is told by its complement.
MIN_HALF_SCORE = 2.0  # A box needs this score on each half of the rows.
MIN_GAIN = 0.1  # Each condition must move the mean by this share of the box's whole difference.
MAX_JACCARD = 0.4  # Of two boxes of a coalition that overlap this much, only the better is proposed.
TWO_SIDED_PENALTY = 0.3  # A range must gain this much score by its second end.
MAX_PROPOSED = 8  # A coalition with ranges proposes at most this many boxes in each direction.
TINY = 1e-300
_ALL = slice(None)


class Box(NamedTuple):
    """A candidate segment: one condition on each feature of a coalition."""

    coalition: tuple[int, ...]
    axes: list[ConditionAxis]  # for each feature of the coalition
    conditions: np.ndarray  # [axis]: the position of the box's condition on that axis
    score: float  # on all rows; negative if the box's target is low
    searched_score: float  # on the searched half; positive if it has the same sign there
    is_negated: bool = False  # whether it holds the rows that do not meet its one condition

    @property
    def code_masks(self) -> dict[int, np.ndarray]:
        """A mask of the codes that meet the box's condition, for each of its features."""
        triples = zip(self.coalition, self.axes, self.conditions, strict=True)
        return {feature: axis.code_mask(condition) ^ self.is_negated for feature, axis, condition in triples}


class SearchedFeature:
    """A feature in the search, which builds its axis of conditions to suit a budget.

    Args:
        grouping: The finest groups of its codes.
        codes: Each pattern's code. Codes of one group need not be told apart.
        focus: The patterns by whose targets its bins are merged.
    """

    def __init__(self, grouping: Grouping, codes: np.ndarray, halves: Halves, focus: np.ndarray | slice = _ALL) -> None:
        self.grouping = grouping
        self.codes = codes.astype(np.intp, copy=False)
        size = grouping.groups.size
        self._rows = np.bincount(self.codes, halves.whole.rows, size)
        sums = halves.searched.weight_sum, halves.searched.total
        self._weight_sum, self._total = (np.bincount(self.codes[focus], part[focus], size) for part in sums)
        self.condition_count = grouping.condition_count
        self._axis_of = cache(self._build_axis)

    def cumulative_rows(self, axis: ConditionAxis) -> np.ndarray:
        """Return the number of rows before each group of an axis, followed by the number of all rows."""
        return np.append(0, np.bincount(axis.groups, self._rows).cumsum())

    def _build_axis(self, bins: int, labels: int) -> ConditionAxis:
        return self.grouping.merged_by_target(self._weight_sum, self._total, bins, labels).axis()

    def axis(self, budget: int) -> ConditionAxis:
        """Return an axis of about `budget` conditions, by merging like bins and skipping the plainest labels."""
        affordable_bins = (math.isqrt(8 * budget + 1) - 1) // 2  # n bins make n(n + 1)/2 ranges.
        return self._axis_of(min(self.grouping.bins, max(2, affordable_bins)), min(self.grouping.labels, budget))


def _axes_within_budget(features: Sequence[SearchedFeature], budget: float) -> list[ConditionAxis]:
    """Return the features' axes, so that together they make at most about `budget` boxes.

    The features with the fewest conditions take what they need, and the others share the rest evenly.
    """
    axes = {}
    for done, feature in enumerate(sorted(features, key=lambda feature: feature.condition_count)):
        even_share = int(budget ** (1 / (len(features) - done)))
        axes[feature] = feature.axis(min(max(even_share, 3), feature.condition_count))
        budget /= axes[feature].starts.size
    return [axes[feature] for feature in features]


class _PatternSums(NamedTuple):
    """The five sums that the search needs, for each pattern.

    They are the rows, the weight and the target's total of all rows, and the weight and total of the searched half.
    """

    sums: np.ndarray  # [sum, pattern], rounded for exact sums
    algebra: Algebra

    def by_box(self, features: Sequence[SearchedFeature], axes: Sequence[ConditionAxis]) -> np.ndarray:
        """Return the sums of every box of a coalition, as [sum, condition on axis 1, condition on axis 2, ...]."""
        sizes = [axis.group_count + 1 for axis in axes]  # An empty group in front starts the cumulative sums at 0.
        cells: np.ndarray = np.zeros(self.sums.shape[1], level_type(math.prod(sizes)))
        for position, (feature, axis) in enumerate(zip(features, axes, strict=True)):
            cells += ((axis.groups + 1) * math.prod(sizes[position + 1 :])).astype(cells.dtype).take(feature.codes)
        cube = self.algebra.exact_sums_by_cell(cells, self.sums, math.prod(sizes)).reshape(-1, *sizes)
        for dimension, axis in reversed(list(enumerate(axes, 1))):
            cumulative = cube.cumsum(dimension)
            cube = cumulative.take(axis.stops, dimension)
            cube -= cumulative.take(axis.starts, dimension)
        return cube


def excess_and_score(inside: np.ndarray, parent: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each box's mean lies above its parent's, and its score against the parent's other rows.

    `inside` and `parent` are [weight and target total, ...]. `noise` is the variance of a total per unit of weight.
    """
    weight_sum, total = inside
    share = weight_sum / (parent[0] + TINY)
    excess = total - share * parent[1]
    is_split = (share > 1e-9) & (share < 1 - 1e-9)
    return excess / (weight_sum + TINY), is_split * excess / np.sqrt(np.abs(weight_sum * (1 - share)) * noise + TINY)


def _suppress_overlaps(
    conditions: np.ndarray, axes: Sequence[ConditionAxis], cumulative_rows: Sequence[np.ndarray]
) -> list[int]:
    """Return the positions of the boxes that do not overlap a better one much (non-maximum suppression).

    `conditions` is [axis, box], with the best box first. The length of a box's side is its number of rows on that axis.
    """
    triples = list(zip(axes, cumulative_rows, conditions, strict=True))
    starts = np.array([cumulative[axis.starts[on_axis]] for axis, cumulative, on_axis in triples])
    stops = np.array([cumulative[axis.stops[on_axis]] for axis, cumulative, on_axis in triples])
    volumes = (stops - starts).prod(axis=0)
    remaining = np.arange(conditions.shape[1])
    kept: list[int] = []
    while remaining.size and len(kept) < MAX_PROPOSED:
        best = remaining[0]
        kept.append(best)
        sides = np.minimum(stops[:, remaining], stops[:, [best]]) - np.maximum(starts[:, remaining], starts[:, [best]])
        shared = sides.clip(0).prod(axis=0)
        remaining = remaining[shared < MAX_JACCARD * (volumes[remaining] + volumes[best] - shared)]
    return kept


@dataclass(frozen=True)
class BoxSearch:
    """A search of the patterns of some features for boxes whose mean target stands out."""

    features: list[SearchedFeature]  # the most promising first
    halves: Halves
    algebra: Algebra
    redundancy: float  # the number of rows that hold one row's evidence
    min_rows: int  # inside a box, and outside it
    max_depth: int
    signs: tuple[int, ...]  # 1 for high segments, −1 for low ones; the first sign wins a tie
    column_count: int  # the number of columns from which the features were selected
    class_count: int = 1  # the number of classes that each get such a search
    effort: float = 1.0  # the share of `SECOND_BUDGET` that is tried

    @cached_property
    def thresholds(self) -> list[float]:
        """The score that a box needs, by depth.

        It has a Bonferroni correction for all the boxes of all the columns that could have been selected.
        """
        width = len(self.features)
        tests = np.ones(1)
        for feature in self.features:  # The polynomial's coefficients count the boxes of each depth.
            tests = np.convolve(tests, [1, feature.condition_count])
        columns = max(self.column_count, width)
        selections = [math.comb(columns, depth) / math.comb(width, depth) for depth in range(width + 1)]
        risk = DEFAULT_RISK / (2 * self.max_depth * self.class_count)
        return [bonferroni_threshold(risk, max(count, 1)) for count in (tests * selections).tolist()]

    def parent_threshold(self, depth: int) -> float:
        """Return the score that a box of this depth needs against each of its parents."""
        return self.thresholds[min(depth, 2)]

    @cached_property
    def _noise(self) -> float:
        return self.halves.whole.summed().noise * self.redundancy

    def _significant_boxes(self, cube: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the boxes of a cube that stand out from the other rows and from their parents.

        The result is their conditions [axis, box], their scores on all rows, and their scores on the searched half.
        """
        rows, whole, searched = 0, slice(1, 3), slice(3, 5)  # the sums of `_PatternSums`
        depth = cube.ndim - 1
        noise = self._noise
        inside = cube[(slice(None), *[slice(-1)] * depth)]  # The last condition of an axis is no condition.
        overall = cube.reshape(len(cube), -1)[:, -1]
        excess, score = excess_and_score(inside[whole], overall[whole], noise)
        is_large = (inside[rows] >= self.min_rows) & (overall[rows] - inside[rows] >= self.min_rows)
        if depth > 1:
            is_large &= inside[rows] <= MAX_SHARE * overall[rows]
        conditions = np.array(np.nonzero(is_large & (np.abs(score) >= self.thresholds[depth])))
        if not conditions.size:
            return conditions, np.zeros(0), np.zeros(0)
        score = score[*conditions]
        signs = np.sign(score)
        inside = cube[:, *conditions]
        difference = excess[*conditions] / (1 - inside[1] / overall[1])  # between the box and the other rows
        searched_score = signs * excess_and_score(inside[searched], overall[searched], noise)[1]
        passes = searched_score >= MIN_HALF_SCORE
        if depth > 1:
            parents = np.where(np.eye(depth, dtype=bool)[:, :, None], -1, conditions[:, None])  # [axis, parent, box]
            gains, parent_scores = excess_and_score(inside[whole], cube[whole, *parents], noise)
            beats_parent = (signs * parent_scores >= self.parent_threshold(depth)) & (gains / difference >= MIN_GAIN)
            passes &= beats_parent.all(axis=0)
        return conditions[:, passes], score[passes], searched_score[passes]

    def _focused_on(self, box: Box) -> list[SearchedFeature]:
        """Return a box's features, each with the bins that differ among the rows that meet its other conditions."""
        features = [self.features[j] for j in box.coalition]
        meets = [mask[feature.codes] for feature, mask in zip(features, box.code_masks.values(), strict=True)]
        misses = len(meets) - np.sum(meets, axis=0, dtype=np.int8)
        return [
            SearchedFeature(feature.grouping, feature.codes, self.halves, np.flatnonzero(misses == ~own))
            for feature, own in zip(features, meets, strict=True)
        ]

    def _propose(
        self, coalition: tuple[int, ...], sums: _PatternSums, budget: float, near: Box | None = None
    ) -> Iterator[Box]:
        """Yield a coalition's significant boxes, in bins that suit any box that they are to be `near`.

        Among ranges that overlap, only the searched half chooses.
        """
        features = [self.features[j] for j in coalition]
        if near and math.prod(feature.condition_count for feature in features) > budget:
            features = self._focused_on(near)
        axes = _axes_within_budget(features, budget)
        cube = sums.by_box(features, axes)
        conditions, scores, searched_scores = self._significant_boxes(cube)
        has_ranges = any(feature.grouping.bins > 2 for feature in features)
        for sign in (1, -1):
            proposed = np.flatnonzero(sign * scores > 0)
            if has_ranges and proposed.size:
                pairs = zip(axes, conditions[:, proposed], strict=True)
                two_sided = sum(axis.is_two_sided[on_axis] for axis, on_axis in pairs)
                best_first = np.argsort(TWO_SIDED_PENALTY * two_sided - searched_scores[proposed], kind="stable")
                proposed = proposed[best_first]
                cumulative_rows = [feature.cumulative_rows(axis) for feature, axis in zip(features, axes, strict=True)]
                proposed = proposed[_suppress_overlaps(conditions[:, proposed], axes, cumulative_rows)]
            for box in proposed.tolist():
                is_negated = bool(cube[0, *conditions[:, box]] > MAX_SHARE * cube[0].flat[-1])
                score = float(-scores[box] if is_negated else scores[box])
                if np.sign(score) in self.signs:
                    yield Box(coalition, axes, conditions[:, box], score, float(searched_scores[box]), is_negated)

    def _sort_key(self, box: Box) -> tuple[float, bool, int]:
        """Return a key that puts larger scores first, then the first of `signs`, and then fewer conditions.

        Scores are rounded, so that a box ties with its complement, whose score is the same but for rounding.
        """
        return -float(f"{abs(box.score):.9g}"), box.score * self.signs[0] < 0, len(box.coalition)

    def _boxes_of_depth(self, depth: int, sums: _PatternSums) -> Iterator[Box]:
        """Yield the boxes of every coalition in coarse groups, and those of the most promising ones in finer groups."""
        width = len(self.features) if depth < 3 else min(len(self.features), DEEP_FEATURES)
        second_budget = self.effort * SECOND_BUDGET
        first_budget = SECOND_BUDGET if depth == 1 else FIRST_BUDGET
        by_coalition = {
            coalition: list(self._propose(coalition, sums, first_budget))
            for coalition in itertools.combinations(range(width), depth)
        }
        was_coarse = [
            coalition
            for coalition, boxes in by_coalition.items()
            if boxes and math.prod(self.features[j].condition_count for j in coalition) > first_budget
        ]
        was_coarse.sort(key=lambda coalition: min(map(self._sort_key, by_coalition[coalition])))
        for coalition in was_coarse[: RETRIED_COALITIONS if second_budget > first_budget else 0]:
            coarse = by_coalition[coalition]
            best = max(coarse, key=lambda box: box.searched_score)
            by_coalition[coalition] = list(self._propose(coalition, sums, second_budget, best)) or coarse
        return itertools.chain.from_iterable(by_coalition.values())

    def boxes(self) -> list[Box]:
        """Return the boxes that stand out from the other rows and from their parents, the largest score first."""
        whole, searched, _ = self.halves
        parts = whole.rows, whole.weight_sum, whole.total, searched.weight_sum, searched.total
        sums = _PatternSums(np.array([parts[0], *map(round_for_exact_sums, parts[1:])]), self.algebra)
        depths = range(1, self.max_depth + 1)
        return sorted((box for depth in depths for box in self._boxes_of_depth(depth, sums)), key=self._sort_key)
