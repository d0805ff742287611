"""The search for segments. A *box* takes one value, or one range of neighbouring bins, of each of a few features.

For every coalition of that size, one cube of sums gives all its boxes and their parents.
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
from ...surrogate.significance import USUAL_RISK
from ..moments import Halves, Moments

MAX_BOXES = 6_000_000  # of one depth
MIN_BOXES_PER_COALITION = 4000
MAX_COALITIONS = 20_000
FOUND = 2.0  # the score that a box needs on each half
MIN_GAIN = 0.1  # A condition must move the mean by this part of the box's whole difference.
SAME_BOX = 0.4  # Of two that share this much of their rows, a coalition offers only the better.
PRICE_OF_AN_END = 0.3  # of the score, that a range must gain by its second end
MAX_OFFERED = 8  # by a coalition of ranges, in each direction
SHORTER_BY = 6  # times, at least, than the patterns that a shortcut stands for
MAX_SHORTCUTS = 64
TINY = 1e-300
EDGES_TRIED = 8  # How many places a learnt edge could have had instead, that would give other findings.


class ConditionAxis(NamedTuple):
    """One feature's conditions. Each is a run of groups of codes; the last is all of them."""

    groups: np.ndarray  # [code]
    starts: np.ndarray  # [condition]
    stops: np.ndarray
    is_inner: np.ndarray  # whether it is a range with two ends

    @classmethod
    def of(cls, groups: np.ndarray, ordered: int, named: int) -> "ConditionAxis":
        """The first groups have an order, and those from `named` on are no condition."""
        size = int(groups.max()) + 1
        ranges = [run for run in itertools.combinations(range(ordered + 1), 2) if run != (0, size)]
        singles = [(group, group + 1) for group in range(ordered, named)]
        starts, stops = np.array([*ranges, *singles, (0, size)]).T
        return cls(groups, starts, stops, (starts > 0) & (stops < ordered))

    @property
    def size(self) -> int:
        """Its groups."""
        return int(self.stops[-1])

    def meets(self, condition: int) -> np.ndarray:
        """A mask of the codes."""
        return (self.groups >= self.starts[condition]) & (self.groups < self.stops[condition])


class Box(NamedTuple):
    """One that is worth a closer look."""

    coalition: tuple[int, ...]
    axes: list[ConditionAxis]
    positions: np.ndarray  # of its condition on each
    score: float  # on all rows; negative if its target is low
    found: float  # the size of that on the half that was searched

    @property
    def conditions(self) -> dict[int, np.ndarray]:
        """By feature, a mask of the codes that meet it."""
        return {
            j: axis.meets(position) for j, axis, position in zip(self.coalition, self.axes, self.positions, strict=True)
        }


def _merged_neighbours(weight_sum: np.ndarray, total: np.ndarray, size: int) -> np.ndarray:
    """A group for each bin. The two neighbours that differ least are merged until so many are left."""
    starts = list(range(weight_sum.size))
    while len(starts) > size:
        weight_sums, totals = np.add.reduceat([weight_sum, total], starts, axis=1)
        means = totals / nonzero_divisor(weight_sums)
        losses = (
            np.diff(means) ** 2
            * weight_sums[1:]
            * weight_sums[:-1]
            / nonzero_divisor(weight_sums[1:] + weight_sums[:-1])
        )
        del starts[int(losses.argmin()) + 1]
    return np.searchsorted(starts, np.arange(weight_sum.size), "right") - 1


class SearchedFeature:
    """Gives a feature's axis with as many conditions as there is room for."""

    def __init__(self, coding: Coding, codes: np.ndarray, halves: Halves, min_rows: int) -> None:
        self.levels = size = coding.labels.size
        self._rows = rows = np.bincount(codes, halves.whole.rows, size)
        self.codes = codes.astype(np.intp)
        self.is_learnt = coding.edges is not None
        self.ordered = ordered_codes(coding)
        others = np.setdiff1d(np.flatnonzero(rows >= min_rows), self.ordered)
        self._labels = others[np.argsort(-rows[others], kind="stable")]
        self._weight_sum = np.bincount(codes, halves.finding.weight_sum, size)
        self._total = np.bincount(codes, halves.finding.total, size)
        self.axis = cache(self._axis)
        self.conditions = math.comb(self.ordered.size + 1, 2) + self._labels.size

    def running_weight_sum(self, axis: ConditionAxis) -> np.ndarray:
        """[group + 1]: the rows before each."""
        return np.append(0, np.bincount(axis.groups, self._rows).cumsum())

    def _axis(self, room: int) -> ConditionAxis:
        """Where there is no room, bins are merged and the smallest labels passed over."""
        ordered = min(self.ordered.size, max(2, (math.isqrt(8 * room + 1) - 1) // 2))
        labels = self._labels[:room]
        groups = np.full(self._weight_sum.size, ordered + labels.size)
        groups[self.ordered] = _merged_neighbours(self._weight_sum[self.ordered], self._total[self.ordered], ordered)
        groups[labels] = ordered + np.arange(labels.size)
        return ConditionAxis.of(groups, ordered, ordered + labels.size)


def _axes(features: Sequence[SearchedFeature], budget: float) -> list[ConditionAxis]:
    """The features with the fewest conditions take what they need, and the others share the rest evenly."""
    axes = {}
    for taken, feature in enumerate(sorted(features, key=lambda feature: feature.conditions)):
        room = int(budget ** (1 / (len(features) - taken)))
        axes[feature] = feature.axis(min(max(room, 3), feature.conditions))
        budget /= axes[feature].starts.size
    return [axes[feature] for feature in features]


class _PatternSums(NamedTuple):
    """Patterns, or the fewer lines that they make without some features."""

    codes: dict[int, np.ndarray]  # by feature
    sums: Sequence[np.ndarray]

    def by_box(self, coalition: Sequence[int], axes: Sequence[ConditionAxis]) -> np.ndarray:
        """[sum, condition of each axis]."""
        sizes = [axis.size + 1 for axis in axes]  # with an empty group in front
        keys: np.ndarray | int = 0
        for position, (feature, axis) in enumerate(zip(coalition, axes, strict=True)):
            keys = keys + ((axis.groups + 1) * math.prod(sizes[position + 1 :])).take(self.codes[feature])
        cube = np.array([np.bincount(keys, part, math.prod(sizes)) for part in self.sums]).reshape(-1, *sizes)
        for position, axis in enumerate(axes, 1):
            running = cube.cumsum(position)
            cube = running.take(axis.stops, position) - running.take(axis.starts, position)
        return cube


class _SharedCubes:
    """Coarse features share the work: one pass over the patterns serves all the coalitions within a few of them."""

    def __init__(self, patterns: _PatternSums, levels: Sequence[int]) -> None:
        self._patterns = patterns
        self._levels = levels
        self._max_records = patterns.sums[0].size // SHORTER_BY
        self._made: list[_PatternSums] = []

    def _widened(self, coalition: tuple[int, ...]) -> list[int]:
        features = list(coalition)
        for feature in sorted(set(self._patterns.codes) - set(coalition), key=lambda j: (self._levels[j], j)):
            if math.prod(self._levels[j] for j in [*features, feature]) <= self._max_records:
                features.append(feature)
        return features

    def lines_with(self, coalition: tuple[int, ...]) -> _PatternSums:
        """As few as it is worth making."""
        for lines in self._made:
            if all(feature in lines.codes for feature in coalition):
                return lines
        features = self._widened(coalition)
        if len(features) == len(coalition):
            return self._patterns
        shape = [self._levels[j] for j in features]
        keys = np.ravel_multi_index([self._patterns.codes[j] for j in features], shape)
        sums = [np.bincount(keys, part, math.prod(shape)) for part in self._patterns.sums]
        codes = dict(zip(features, np.indices(shape).reshape(len(shape), -1), strict=True))
        self._made = [_PatternSums(codes, sums), *self._made[:MAX_SHORTCUTS]]
        return self._made[0]


def _contrast(inside: np.ndarray, parent: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """From [mass and total, …]: how far the mean lies above the parent's; and the score against its other rows."""
    weight_sum, total = inside
    share = weight_sum / (parent[0] + TINY)
    excess = total - share * parent[1]
    is_split = (share > 1e-9) & (share < 1 - 1e-9)
    return excess / (weight_sum + TINY), is_split * excess / np.sqrt(np.abs(weight_sum * (1 - share)) * noise + TINY)


def _least_alike(positions: np.ndarray, axes: Sequence[ConditionAxis], weight_sums: Sequence[np.ndarray]) -> list[int]:
    """Of boxes [axis, box], best first: those that are not much like a better one, by each axis's running mass."""
    starts = np.array(
        [running[axis.starts[row]] for axis, running, row in zip(axes, weight_sums, positions, strict=True)]
    )
    stops = np.array(
        [running[axis.stops[row]] for axis, running, row in zip(axes, weight_sums, positions, strict=True)]
    )
    volumes = (stops - starts).prod(axis=0)
    left = np.arange(positions.shape[1])
    chosen: list[int] = []
    while left.size and len(chosen) < MAX_OFFERED:
        best = left[0]
        chosen.append(best)
        sides = np.minimum(stops[:, left], stops[:, [best]]) - np.maximum(starts[:, left], starts[:, [best]])
        shared = sides.clip(0).prod(axis=0)
        left = left[shared < SAME_BOX * (volumes[left] + volumes[best] - shared)]
    return chosen


@dataclass(frozen=True)
class BoxSearch:
    """Of the patterns of some features."""

    features: list[SearchedFeature]
    halves: Halves
    redundancy: float  # the rows that hold one row's evidence
    min_rows: int
    depth: int
    signs: tuple[int, ...]  # 1 for high segments, −1 for low ones
    columns: int  # from which the features were selected
    targets: int = 1  # that are searched in this way
    effort: float = 1.0  # the share of MOST_BOXES

    @cached_property
    def bars(self) -> list[float]:
        """[conditions]: the score that noise seldom passes in any box of any columns that could have been selected."""
        width = len(self.features)
        tries = np.ones(1)
        for feature in self.features:  # The coefficients count the boxes of each depth.
            tries = np.convolve(tries, [1, feature.conditions * (EDGES_TRIED if feature.is_learnt else 1)])
        selections = [math.comb(max(self.columns, width), size) / math.comb(width, size) for size in range(width + 1)]
        risk = USUAL_RISK / (2 * self.depth * self.targets)
        return [bonferroni_threshold(risk, max(count, 1)) for count in (tries * selections).tolist()]

    def bar_for_a_condition(self, depth: int) -> float:
        """What each condition of a box must add to the others."""
        return self.bars[min(depth, 2)]

    def _noise(self, moments: Moments) -> float:
        """The variance of a total, for each unit of mass."""
        everyone = moments.summed()
        return float(
            max(everyone.variance, 1e-300)
            * everyone.weight_squared
            / nonzero_divisor(everyone.weight_sum)
            * self.redundancy
        )

    def _promising(self, cube: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[axis, box]: the conditions of the boxes that pass; and their scores on all rows and on the half."""
        depth = cube.ndim - 1
        inside = cube[(slice(None), *[slice(-1)] * depth)]
        everyone = cube.reshape(len(cube), -1)[:, -1]
        excess, score = _contrast(inside[1:3], everyone[1:3], noise)
        is_large = (inside[0] >= self.min_rows) & (everyone[0] - inside[0] >= self.min_rows)
        positions = np.array(np.nonzero(is_large & (np.abs(score) >= self.bars[depth])))
        if not positions.size:
            return positions, np.zeros(0), np.zeros(0)
        score = score[*positions]
        signs = np.sign(score)
        inside = cube[:, *positions]
        difference = excess[*positions] / (1 - inside[1] / everyone[1])  # from the other rows
        found = signs * _contrast(inside[3:], everyone[3:], noise)[1]
        passes = found >= FOUND
        if depth > 1:
            of_parents = np.where(np.eye(depth, dtype=bool)[:, :, None], -1, positions[:, None])  # [axis, parent, box]
            gains, added = _contrast(inside[1:3], cube[1:3, *of_parents], noise)
            adds = (signs * added >= self.bar_for_a_condition(depth)) & (gains / difference >= MIN_GAIN)
            passes &= adds.all(axis=0)
        return positions[:, passes], score[passes], found[passes]

    def _of_coalition(
        self, coalition: tuple[int, ...], lines: _PatternSums, budget: float, noise: float
    ) -> Iterator[Box]:
        features = [self.features[position] for position in coalition]
        axes = _axes(features, budget)
        positions, scores, found = self._promising(lines.by_box(coalition, axes), noise)
        has_ranges = any(feature.ordered.size > 2 for feature in features)
        for sign in self.signs:
            offered = np.flatnonzero(sign * scores > 0)
            if has_ranges and offered.size:
                ends = sum(axis.is_inner[row] for axis, row in zip(axes, positions[:, offered], strict=True))
                offered = offered[np.argsort(PRICE_OF_AN_END * ends - found[offered], kind="stable")]
                weight_sums = [feature.running_weight_sum(axis) for feature, axis in zip(features, axes, strict=True)]
                offered = offered[_least_alike(positions[:, offered], axes, weight_sums)]
            for box in offered.tolist():
                yield Box(coalition, axes, positions[:, box], float(scores[box]), float(found[box]))

    def boxes(self) -> list[Box]:
        """Those that stand out from the rest and from each of their parents, the clearest first."""
        noise = self._noise(self.halves.whole)
        usable = [position for position, feature in enumerate(self.features) if feature.conditions]
        whole, finding, _ = self.halves
        sums = [whole.rows, whole.weight_sum, whole.total, finding.weight_sum, finding.total]
        patterns = _PatternSums({j: self.features[j].codes for j in usable}, sums)
        shortcuts = _SharedCubes(patterns, [feature.levels for feature in self.features])
        found: list[Box] = []
        for depth in range(min(self.depth, len(usable)), 0, -1):
            budget = max(self.effort * MAX_BOXES / math.comb(len(usable), depth), MIN_BOXES_PER_COALITION)
            for coalition in itertools.combinations(usable, depth):
                found += self._of_coalition(coalition, shortcuts.lines_with(coalition), budget, noise)
        return sorted(found, key=self._rank)

    def _rank(self, box: Box) -> tuple[float, bool, int]:
        """A box and the rest of the rows have the same score. Then the one with the first sign leads."""
        return -float(f"{abs(box.score):.9g}"), box.score * self.signs[0] < 0, len(box.coalition)


def check_depth(depth: int, features: int) -> None:
    """Raise ValueError if the search would take too long."""
    coalitions = sum(math.comb(features, size) for size in range(1, depth + 1))
    if coalitions > MAX_COALITIONS or min(depth, features) > 6:
        raise OptionError(
            Option("max_conditions"),
            f" is {depth}, and the limit is 6, and {MAX_COALITIONS:,} sets of features. Give fewer.",
        )
