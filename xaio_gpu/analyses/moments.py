"""Sums from which any set of patterns has a mean and its error, and their random split into two halves.

The pass adds integers, so the sums have the same bits however the rows are ordered, partitioned or counted.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..common.stats import nonzero_divisor, student_t_95, wilson_interval
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..tables.group_sums import GroupSums
from ..tables.source import KeptReader

PARCELS = 16  # into which a pattern's rows are put by their target and weight, unless those are just 0 and 1


class Moments(NamedTuple):
    """Of some sets of rows, with a weight w and a target y each. All arrays have one shape."""

    rows: np.ndarray
    weight_sum: np.ndarray  # Σ w
    total: np.ndarray  # Σ wy
    weight_squared: np.ndarray  # Σ w²
    sum_w2y: np.ndarray  # Σ w²y
    sum_w2y2: np.ndarray  # Σ w²y²

    @property
    def mean(self) -> np.ndarray:
        """0 for an empty set."""
        return self.total / nonzero_divisor(self.weight_sum)

    def scatter_about(self, centre: np.ndarray | float) -> np.ndarray:
        """Σ w²(y − centre)²."""
        return np.maximum(self.sum_w2y2 - centre * (2 * self.sum_w2y - centre * self.weight_squared), 0)

    @property
    def variance(self) -> np.ndarray:
        """Of one row."""
        return (
            self.scatter_about(self.mean)
            / nonzero_divisor(self.weight_squared)
            * self.rows
            / np.maximum(self.rows - 1, 1)
        )

    def take(self, positions: np.ndarray) -> "Moments":
        """Some of the sets."""
        return Moments(*(part[positions] for part in self))

    def summed(self) -> "Moments":
        """Of all the sets together."""
        return Moments(*(part.sum() for part in self))

    def grouped(self, groups: np.ndarray, size: int) -> "Moments":
        """Of the sets of each group together."""
        return Moments(*(np.bincount(groups, part, size) for part in self))

    def without(self, some: "Moments") -> "Moments":
        """Of the other rows."""
        has_rows = self.rows > some.rows
        return Moments(*((whole - part) * has_rows for whole, part in zip(self, some, strict=True)))

    def transformed(
        self, weight: np.ndarray | float, slope: np.ndarray | float, shift: np.ndarray | float
    ) -> "Moments":
        """With each row's w times `weight`, and slope·y + shift for its y."""
        sum_w2y = slope * self.sum_w2y + shift * self.weight_squared
        squares = slope**2 * self.sum_w2y2 + shift * (slope * self.sum_w2y + sum_w2y)
        return Moments(
            rows=self.rows,
            weight_sum=weight * self.weight_sum,
            total=weight * (slope * self.total + shift * self.weight_sum),
            weight_squared=weight**2 * self.weight_squared,
            sum_w2y=weight**2 * sum_w2y,
            sum_w2y2=weight**2 * squares,
        )


def interval(measured: Moments, redundancy: float, *, is_binary: bool) -> tuple[float, float]:
    """Of the mean, at 95%. That of a 0/1 target is Wilson's, which holds at 0 and 1 too."""
    mean = float(measured.mean)
    evidence = float(measured.weight_sum**2 / measured.weight_squared) / redundancy
    if is_binary:
        low, high = wilson_interval(mean, evidence)
        return float(low), float(high)
    half_width = student_t_95(max(evidence - 1, 1)) * math.sqrt(measured.variance / evidence)
    return mean - half_width, mean + half_width


class Halves(NamedTuple):
    """[pattern]: of all rows, of the half that is searched, and of the other."""

    whole: Moments
    finding: Moments
    confirming: Moments


class Parcels(NamedTuple):
    """Each holds rows of one pattern, most often with one target and one weight."""

    pattern: np.ndarray  # ascending
    moments: Moments

    def halves(self, patterns: int) -> Halves:
        """Each row goes to either half by a coin; the coins are the same every time.

        Which rows of a mixed parcel go is not known from its sums. Their total is drawn with the mean and the variance
        that it would have.
        """
        generator = np.random.RandomState(0)  # Its stream is frozen.
        whole = self.moments
        share = generator.binomial(whole.rows.astype(np.int64), 0.5) / whole.rows
        spread = np.sqrt(share * (1 - share) * whole.variance * whole.weight_squared)
        luck = spread * generator.standard_normal(share.size)

        def half(share: np.ndarray, luck: np.ndarray) -> Moments:
            moments = Moments(*(share * part for part in whole))
            moments = moments._replace(rows=np.rint(moments.rows), total=moments.total + luck)
            return moments.grouped(self.pattern, patterns)

        return Halves(whole.grouped(self.pattern, patterns), half(share, luck), half(1 - share, -luck))


def _parcels(target: np.ndarray, weights: np.ndarray | None, fixed: FixedPoint) -> Codes:
    """Return each record's parcel within its pattern: its 0/1 target, or else a hash of its target and its weight."""
    if fixed.binary and weights is None:
        return Codes(target.astype(np.int64), 2)
    hashes = np.zeros(target.size, np.uint64)
    for values in [target] if weights is None else [target, weights]:
        PLAIN.mix(hashes, values)
    return Codes((hashes % np.uint64(PARCELS)).astype(np.int64), PARCELS)


def _one(fixed: FixedPoint) -> float:
    """What 1 is in the sums."""
    return 1.0 if fixed.binary and not fixed.weighting else 2.0 ** (62 - fixed.rows.bit_length())


def _count(fixed: FixedPoint, position: int, rows: CodedRows) -> GroupSums:
    """Return the six sums of `Moments` in fixed point, by pattern and parcel."""
    assert rows.targets is not None
    target = rows.targets[position].astype(np.float64)
    target = fixed.form.scaled(target.clip(*fixed.winsorising_range) if fixed.winsorising_range else target)
    weights = rows.weights / fixed.weighting.heaviest if fixed.weighting and rows.weights is not None else None
    keys = [Codes(rows.pattern, int(rows.pattern.max()) + 1), _parcels(target, weights, fixed)]
    if weights is not None:
        weighted = weights * target
        products = [weights, weighted, weights**2, weights * weighted, weighted**2]
        return GroupSums.of(keys, [None, *(product * _one(fixed) for product in products)], rows.counts, PLAIN)

    # Every weight is 1, so most of the sums follow from the others.
    powers = [] if fixed.binary else [target, target**2]
    groups, (count, *sums) = GroupSums.of(keys, [None, *(y * _one(fixed) for y in powers)], rows.counts, PLAIN)
    total, squares = sums or [count * groups[1].values] * 2
    weight_sum = count * int(_one(fixed))
    return GroupSums(groups, np.array([count, weight_sum, total, weight_sum, total, squares]))


def count_parcels(rows: KeptReader[CodedRows], fixed: FixedPoint, position: int) -> Parcels:
    """Of the target at this place, scaled as `fixed` scales it. The heaviest row weighs 1."""
    (patterns, _), (lines, *sums) = rows.run(partial(_count, fixed, position), GroupSums.merge)
    moments = Moments(lines.astype(np.float64), *(part / _one(fixed) for part in sums))
    return Parcels(patterns.values.astype(np.int64), moments)
