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

from ...common.errors import Option, OptionError
from ...common.forking import cached_property
from ...common.stats import bonferroni_threshold, nonzero_divisor
from ...encoding.codebook import Coding
from ...reasons.conditions import ordered_codes
from ...surrogate.significance import DEFAULT_RISK
from ..moments import Halves

MAX_DEPTH = 6
MAX_COALITIONS = 20_000
MAX_BOXES = 6_000_000  # The coalitions of one depth share this budget evenly.
MIN_BOXES_PER_COALITION = 4000  # A coalition's budget is never smaller.
MIN_HALF_SCORE = 2.0  # A box needs this score on each half of the rows.
MIN_GAIN = 0.1  # Each condition must move the mean by this share of the box's whole difference.
MAX_JACCARD = 0.4  # Of two boxes of a coalition that overlap this much, only the better is proposed.
TWO_SIDED_PENALTY = 0.3  # A range must gain this much score by its second end.
MAX_PROPOSED = 8  # A coalition with ranges proposes at most this many boxes in each direction.
MIN_CUBE_REDUCTION = 6  # A shared cube needs this many times fewer cells than there are patterns.
MAX_OLDER_CUBES = 64  # So many shared cubes are kept besides the newest.
LEARNT_EDGE_FACTOR = 8  # A condition on bins counts as this many tests, since the edges could have lain elsewhere.
TINY = 1e-300


class ConditionAxis(NamedTuple):
    """The conditions that are tried on one feature.

    The feature's codes are merged into groups, and a condition is the run of groups from a start up to a stop. The last
    condition holds all groups, so it stands for no condition on this feature.
    """

    groups: np.ndarray  # [code]
    starts: np.ndarray  # [condition]
    stops: np.ndarray  # [condition], exclusive
    is_two_sided: np.ndarray  # [condition]: whether it is a range with both a lower and an upper end

    @classmethod
    def of(cls, groups: np.ndarray, ordered_stop: int, labels_stop: int) -> "ConditionAxis":
        """Return the axis of every range of the groups below `ordered_stop`, and each further group by itself.

        A group from `labels_stop` on holds the labels that get no condition.
        """
        size = int(groups.max()) + 1
        ranges = [run for run in itertools.combinations(range(ordered_stop + 1), 2) if run != (0, size)]
        singles = [(group, group + 1) for group in range(ordered_stop, labels_stop)]
        starts, stops = np.array([*ranges, *singles, (0, size)]).T
        return cls(groups, starts, stops, (starts > 0) & (stops < ordered_stop))

    @property
    def group_count(self) -> int:
        return int(self.stops[-1])

    def code_mask(self, condition: int) -> np.ndarray:
        """Return a mask of the feature's codes that meet a condition."""
        return (self.groups >= self.starts[condition]) & (self.groups < self.stops[condition])


class Box(NamedTuple):
    """A candidate segment: one condition on each feature of a coalition."""

    coalition: tuple[int, ...]
    axes: list[ConditionAxis]  # for each feature of the coalition
    conditions: np.ndarray  # [axis]: the position of the box's condition on that axis
    score: float  # on all rows; negative if the box's target is low
    searched_score: float  # on the searched half; positive if it has the same sign there

    @property
    def code_masks(self) -> dict[int, np.ndarray]:
        """A mask of the codes that meet the box's condition, for each of its features."""
        triples = zip(self.coalition, self.axes, self.conditions, strict=True)
        return {feature: axis.code_mask(condition) for feature, axis, condition in triples}


def _merge_order(weight_sum: np.ndarray, total: np.ndarray) -> list[int]:
    """Return every bin but the first, in the order in which Ward's criterion merges it into the group before it."""
    sums = np.array([weight_sum, total])
    starts = np.arange(weight_sum.size)
    order = []
    while starts.size > 1:
        weights, totals = np.add.reduceat(sums, starts, axis=1)
        means = totals / nonzero_divisor(weights)
        losses = np.diff(means) ** 2 * weights[1:] * weights[:-1] / nonzero_divisor(weights[1:] + weights[:-1])
        order.append(int(starts[losses.argmin() + 1]))
        starts = starts[starts != order[-1]]
    return order


class SearchedFeature:
    """A feature in the search, which builds its axis of conditions to suit a budget.

    A label with fewer than `min_rows` rows gets no condition.
    """

    def __init__(self, coding: Coding, codes: np.ndarray, halves: Halves, min_rows: int) -> None:
        self.codes = codes.astype(np.intp)  # [pattern]
        self.code_count = coding.labels.size
        self.is_binned = coding.edges is not None
        self.ordered_codes = ordered_codes(coding)
        self._rows = np.bincount(codes, halves.whole.rows, self.code_count)
        self._weight_sum = np.bincount(codes, halves.searched.weight_sum, self.code_count)
        self._total = np.bincount(codes, halves.searched.total, self.code_count)
        label_codes = np.setdiff1d(np.flatnonzero(self._rows >= min_rows), self.ordered_codes)
        self._label_codes = label_codes[np.argsort(-self._rows[label_codes], kind="stable")]
        self.condition_count = math.comb(self.ordered_codes.size + 1, 2) + self._label_codes.size
        self.axis = cache(self._build_axis)

    def cumulative_rows(self, axis: ConditionAxis) -> np.ndarray:
        """Return the number of rows before each group of an axis, followed by the number of all rows."""
        return np.append(0, np.bincount(axis.groups, self._rows).cumsum())

    @cached_property
    def _merged_bins(self) -> list[int]:
        return _merge_order(self._weight_sum[self.ordered_codes], self._total[self.ordered_codes])

    def _bin_groups(self, group_count: int) -> np.ndarray:
        """Return each bin's group, after merging neighbours until so many groups are left."""
        starts_group = np.ones(self.ordered_codes.size, bool)
        if group_count < starts_group.size:
            starts_group[self._merged_bins[: starts_group.size - group_count]] = False
        return np.cumsum(starts_group) - 1

    def _build_axis(self, budget: int) -> ConditionAxis:
        """Return an axis of about `budget` conditions, by merging similar bins and skipping the smallest labels."""
        ordered = self.ordered_codes
        affordable_bins = (math.isqrt(8 * budget + 1) - 1) // 2  # n bins make n(n + 1)/2 ranges.
        bin_count = min(ordered.size, max(2, affordable_bins))
        labels = self._label_codes[:budget]
        groups = np.full(self.code_count, bin_count + labels.size)
        groups[ordered] = self._bin_groups(bin_count)
        groups[labels] = bin_count + np.arange(labels.size)
        return ConditionAxis.of(groups, bin_count, bin_count + labels.size)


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
    """The five sums that the search needs, for each pattern of some features.

    They are the rows, the weight and the target's total of all rows, and the weight and total of the searched half.
    """

    codes: dict[int, np.ndarray]  # by feature: [pattern]
    sums: Sequence[np.ndarray]  # [sum][pattern]

    def by_box(self, coalition: Sequence[int], axes: Sequence[ConditionAxis]) -> np.ndarray:
        """Return the sums of every box of a coalition, as [sum, condition on axis 1, condition on axis 2, ...]."""
        sizes = [axis.group_count + 1 for axis in axes]  # An empty group in front starts the cumulative sums at 0.
        keys: np.ndarray | int = 0
        for position, (feature, axis) in enumerate(zip(coalition, axes, strict=True)):
            keys = keys + ((axis.groups + 1) * math.prod(sizes[position + 1 :])).take(self.codes[feature])
        cube = np.array([np.bincount(keys, sums, math.prod(sizes)) for sums in self.sums]).reshape(-1, *sizes)
        for dimension, axis in enumerate(axes, 1):
            cumulative = cube.cumsum(dimension)
            cube = cumulative.take(axis.stops, dimension) - cumulative.take(axis.starts, dimension)
        return cube


class _SharedCubes:
    """A cache of the patterns' sums, grouped by a few features that have few codes.

    Such a cube has far fewer cells than there are patterns, and serves every coalition within its features.
    """

    def __init__(self, patterns: _PatternSums, code_counts: Sequence[int]) -> None:
        self._patterns = patterns
        self._code_counts = code_counts
        self._max_cells = patterns.sums[0].size // MIN_CUBE_REDUCTION
        self._cubes: list[_PatternSums] = []

    def _widened(self, coalition: tuple[int, ...]) -> list[int]:
        """Return the coalition with as many more features as a cube has room for, the coarsest first."""
        features = list(coalition)
        for feature in sorted(set(self._patterns.codes) - set(coalition), key=lambda j: (self._code_counts[j], j)):
            if math.prod(self._code_counts[j] for j in [*features, feature]) <= self._max_cells:
                features.append(feature)
        return features

    def sums_for(self, coalition: tuple[int, ...]) -> _PatternSums:
        """Return a cube that has the coalition's features or, if none could be shared, the patterns themselves."""
        for cube in self._cubes:
            if all(feature in cube.codes for feature in coalition):
                return cube
        features = self._widened(coalition)
        if len(features) == len(coalition):
            return self._patterns
        shape = [self._code_counts[j] for j in features]
        keys = np.ravel_multi_index([self._patterns.codes[j] for j in features], shape)
        sums = [np.bincount(keys, by_pattern, math.prod(shape)) for by_pattern in self._patterns.sums]
        codes = dict(zip(features, np.indices(shape).reshape(len(shape), -1), strict=True))
        self._cubes = [_PatternSums(codes, sums), *self._cubes[:MAX_OLDER_CUBES]]
        return self._cubes[0]


def _excess_and_score(inside: np.ndarray, parent: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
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

    features: list[SearchedFeature]
    halves: Halves
    redundancy: float  # the number of rows that hold one row's evidence
    min_rows: int  # inside a box, and outside it
    max_depth: int
    signs: tuple[int, ...]  # 1 for high segments, −1 for low ones; the first sign wins a tie
    column_count: int  # the number of columns from which the features were selected
    class_count: int = 1  # the number of classes that each get such a search
    effort: float = 1.0  # the share of `MAX_BOXES` that is tried

    @cached_property
    def thresholds(self) -> list[float]:
        """The score that a box needs, by depth.

        It has a Bonferroni correction for all the boxes of all the columns that could have been selected.
        """
        width = len(self.features)
        tests = np.ones(1)
        for feature in self.features:  # The polynomial's coefficients count the boxes of each depth.
            tests = np.convolve(tests, [1, feature.condition_count * (LEARNT_EDGE_FACTOR if feature.is_binned else 1)])
        columns = max(self.column_count, width)
        selections = [math.comb(columns, depth) / math.comb(width, depth) for depth in range(width + 1)]
        risk = DEFAULT_RISK / (2 * self.max_depth * self.class_count)
        return [bonferroni_threshold(risk, max(count, 1)) for count in (tests * selections).tolist()]

    def parent_threshold(self, depth: int) -> float:
        """Return the score that a box of this depth needs against each of its parents."""
        return self.thresholds[min(depth, 2)]

    def _noise(self) -> float:
        """Return the variance of a total of the target, per unit of weight."""
        overall = self.halves.whole.summed()
        variance_of_total = max(overall.variance, TINY) * overall.weight_squared
        return float(variance_of_total / nonzero_divisor(overall.weight_sum) * self.redundancy)

    def _significant_boxes(self, cube: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the boxes of a cube that stand out from the other rows and from their parents.

        The result is their conditions [axis, box], their scores on all rows, and their scores on the searched half.
        """
        rows, whole, searched = 0, slice(1, 3), slice(3, 5)  # the sums of `_PatternSums`
        depth = cube.ndim - 1
        inside = cube[(slice(None), *[slice(-1)] * depth)]  # The last condition of an axis is no condition.
        overall = cube.reshape(len(cube), -1)[:, -1]
        excess, score = _excess_and_score(inside[whole], overall[whole], noise)
        is_large = (inside[rows] >= self.min_rows) & (overall[rows] - inside[rows] >= self.min_rows)
        conditions = np.array(np.nonzero(is_large & (np.abs(score) >= self.thresholds[depth])))
        if not conditions.size:
            return conditions, np.zeros(0), np.zeros(0)
        score = score[*conditions]
        signs = np.sign(score)
        inside = cube[:, *conditions]
        difference = excess[*conditions] / (1 - inside[1] / overall[1])  # between the box and the other rows
        searched_score = signs * _excess_and_score(inside[searched], overall[searched], noise)[1]
        passes = searched_score >= MIN_HALF_SCORE
        if depth > 1:
            parents = np.where(np.eye(depth, dtype=bool)[:, :, None], -1, conditions[:, None])  # [axis, parent, box]
            gains, parent_scores = _excess_and_score(inside[whole], cube[whole, *parents], noise)
            beats_parent = (signs * parent_scores >= self.parent_threshold(depth)) & (gains / difference >= MIN_GAIN)
            passes &= beats_parent.all(axis=0)
        return conditions[:, passes], score[passes], searched_score[passes]

    def _propose(self, coalition: tuple[int, ...], sums: _PatternSums, budget: float, noise: float) -> Iterator[Box]:
        """Yield a coalition's significant boxes. Among ranges that overlap, only the searched half chooses."""
        features = [self.features[j] for j in coalition]
        axes = _axes_within_budget(features, budget)
        conditions, scores, searched_scores = self._significant_boxes(sums.by_box(coalition, axes), noise)
        has_ranges = any(feature.ordered_codes.size > 2 for feature in features)
        for sign in self.signs:
            proposed = np.flatnonzero(sign * scores > 0)
            if has_ranges and proposed.size:
                pairs = zip(axes, conditions[:, proposed], strict=True)
                two_sided = sum(axis.is_two_sided[on_axis] for axis, on_axis in pairs)
                best_first = np.argsort(TWO_SIDED_PENALTY * two_sided - searched_scores[proposed], kind="stable")
                proposed = proposed[best_first]
                cumulative_rows = [feature.cumulative_rows(axis) for feature, axis in zip(features, axes, strict=True)]
                proposed = proposed[_suppress_overlaps(conditions[:, proposed], axes, cumulative_rows)]
            for box in proposed.tolist():
                yield Box(coalition, axes, conditions[:, box], float(scores[box]), float(searched_scores[box]))

    def _sort_key(self, box: Box) -> tuple[float, bool, int]:
        """Return a key that puts larger scores first, then the first of `signs`, and then fewer conditions.

        Scores are rounded, so that a box ties with its complement, whose score is the same but for rounding.
        """
        return -float(f"{abs(box.score):.9g}"), box.score * self.signs[0] < 0, len(box.coalition)

    def boxes(self) -> list[Box]:
        """Return the boxes that stand out from the other rows and from their parents, the largest score first."""
        noise = self._noise()
        usable = [j for j, feature in enumerate(self.features) if feature.condition_count]
        whole, searched, _ = self.halves
        sums = [whole.rows, whole.weight_sum, whole.total, searched.weight_sum, searched.total]
        patterns = _PatternSums({j: self.features[j].codes for j in usable}, sums)
        cubes = _SharedCubes(patterns, [feature.code_count for feature in self.features])
        boxes: list[Box] = []
        for depth in range(min(self.max_depth, len(usable)), 0, -1):
            budget = max(self.effort * MAX_BOXES / math.comb(len(usable), depth), MIN_BOXES_PER_COALITION)
            for coalition in itertools.combinations(usable, depth):
                boxes += self._propose(coalition, cubes.sums_for(coalition), budget, noise)
        return sorted(boxes, key=self._sort_key)


def check_depth(max_depth: int, feature_count: int) -> None:
    """Raise an OptionError for `max_conditions` if a search of so many features to this depth would take too long."""
    coalitions = sum(math.comb(feature_count, depth) for depth in range(1, max_depth + 1))
    if coalitions > MAX_COALITIONS or min(max_depth, feature_count) > MAX_DEPTH:
        raise OptionError(
            Option("max_conditions"),
            f" is {max_depth}, but the search is limited to {MAX_DEPTH} conditions and {MAX_COALITIONS:,} sets of "
            "features. Give fewer.",
        )
