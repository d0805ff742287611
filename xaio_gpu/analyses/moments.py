"""Sums that give the mean target of any set of patterns and its standard error, and their split into random halves.

The pass over the rows adds integers, so the sums have the same bits however the rows are ordered, partitioned or
merged into records.
"""

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import Backend, Runner
from ..backends.arrays import Array, Codes
from ..common.stats import kish_rows, nonzero_divisor, student_t_95, wilson_interval
from ..counting.coded_rows import CodedRows
from ..counting.row_steps import summarise_rows
from ..encoding.fixed_point import FixedPoint
from ..tables.group_sums import GroupSums
from ..tables.source import KeptReader

BUCKETS_PER_PATTERN = 16  # This must be a power of two. An unweighted 0/1 target needs only 2.


class Moments(NamedTuple):
    """The weighted sums of several sets of rows, in which each row has a weight w and a target y.

    All arrays have the same shape, with one element for each set.
    """

    rows: np.ndarray
    weight_sum: np.ndarray  # Σ w
    total: np.ndarray  # Σ wy
    weight_squared: np.ndarray  # Σ w²
    sum_w2y: np.ndarray  # Σ w²y
    sum_w2y2: np.ndarray  # Σ w²y²

    @property
    def mean(self) -> np.ndarray:
        """The weighted mean target, or 0 for an empty set."""
        return self.total / nonzero_divisor(self.weight_sum)

    def scatter_about(self, centre: np.ndarray | float) -> np.ndarray:
        """Return Σ w²(y − centre)²."""
        return np.maximum(self.sum_w2y2 - centre * (2 * self.sum_w2y - centre * self.weight_squared), 0)

    @property
    def variance(self) -> np.ndarray:
        """The sample variance of one row's target, weighted by w². Times Σ w², it is the variance of `total`."""
        uncorrected = self.scatter_about(self.mean) / nonzero_divisor(self.weight_squared)
        return uncorrected * self.rows / np.maximum(self.rows - 1, 1)

    def take(self, positions: np.ndarray) -> "Moments":
        """Return the moments of the sets at these positions."""
        return Moments(*(sums[positions] for sums in self))

    def summed(self) -> "Moments":
        """Return the moments of all the sets together, as scalars."""
        return Moments(*(sums.sum() for sums in self))

    def grouped(self, groups: np.ndarray, size: int) -> "Moments":
        """Return the moments of `size` larger sets. `groups` says to which of them each set belongs."""
        return Moments(*(np.bincount(groups, sums, size) for sums in self))

    def without(self, subset: "Moments") -> "Moments":
        """Return the moments of each set without a subset of its rows. They are exactly 0 where no row is left."""
        has_rows = self.rows > subset.rows
        return Moments(*((whole - part) * has_rows for whole, part in zip(self, subset, strict=True)))

    def transformed(
        self, weight: np.ndarray | float, slope: np.ndarray | float, shift: np.ndarray | float
    ) -> "Moments":
        """Return the moments that the rows would have with weight·w in place of w, and slope·y + shift for y."""
        sum_w2y = slope * self.sum_w2y + shift * self.weight_squared
        sum_w2y2 = slope**2 * self.sum_w2y2 + shift * (slope * self.sum_w2y + sum_w2y)
        return Moments(
            rows=self.rows,
            weight_sum=weight * self.weight_sum,
            total=weight * (slope * self.total + shift * self.weight_sum),
            weight_squared=weight**2 * self.weight_squared,
            sum_w2y=weight**2 * sum_w2y,
            sum_w2y2=weight**2 * sum_w2y2,
        )


def mean_interval(moments: Moments, redundancy: float, *, is_binary: bool) -> tuple[float, float]:
    """Return the 95% interval of one set's mean: Student's, or for a 0/1 target Wilson's, which holds at 0 and 1 too.

    `redundancy` is the number of rows that hold one row's evidence.
    """
    mean = float(moments.mean)
    evidence = float(kish_rows(moments.weight_sum, moments.weight_squared)) / redundancy
    if is_binary:
        low, high = wilson_interval(mean, evidence)
        return float(low), float(high)
    half_width = student_t_95(max(evidence - 1, 1)) * math.sqrt(moments.variance / evidence)
    return mean - half_width, mean + half_width


class Halves(NamedTuple):
    """The moments of each pattern: of all its rows, of the half that is searched, and of the held-out half."""

    whole: Moments
    searched: Moments
    held_out: Moments


class PatternBuckets(NamedTuple):
    """The moments of each pattern's rows, in a few buckets by target and weight.

    A bucket of equal rows can be halved exactly from its sums alone, and so without regard to the order of the rows.
    """

    pattern: np.ndarray  # [bucket], ascending
    moments: Moments  # [bucket]

    def halves(self, pattern_count: int) -> Halves:
        """Split the rows into two halves as if by a coin for each row, with the same coins on every call.

        If a bucket's rows differ, its sums do not say what total a half of them has. That total is then drawn from a
        normal distribution with the mean and the variance that it would have.
        """
        generator = np.random.RandomState(0)  # NumPy promises never to change this generator's stream.
        whole = self.moments
        share = generator.binomial(whole.rows.astype(np.int64), 0.5) / whole.rows
        spread = np.sqrt(share * (1 - share) * whole.variance * whole.weight_squared)
        noise = spread * generator.standard_normal(share.size)

        def half(share: np.ndarray, noise: np.ndarray) -> Moments:
            moments = Moments(*(share * sums for sums in whole))
            moments = moments._replace(rows=np.rint(moments.rows), total=moments.total + noise)
            return moments.grouped(self.pattern, pattern_count)

        return Halves(whole.grouped(self.pattern, pattern_count), half(share, noise), half(1 - share, -noise))


def _bucket_codes(target: Array, weights: Array | None, fixed_point: FixedPoint, backend: Backend) -> Codes:
    """Return each record's bucket within its pattern: its 0/1 target, or else a hash of its target and its weight."""
    if fixed_point.is_binary and weights is None:
        return Codes(backend.convert(target, np.int8), 2)
    hashes = backend.xp.zeros(target.size, np.uint64)
    backend.mix(hashes, target)
    if weights is not None:
        backend.mix(hashes, weights)
    bits = hashes.view(np.int64)
    return Codes(backend.apply(np.bitwise_and, bits, BUCKETS_PER_PATTERN - 1, out=bits), BUCKETS_PER_PATTERN)


def _fixed_point_scale(fixed_point: FixedPoint) -> float:
    """Return the integer that stands for 1 in the sums. It leaves room in an int64 to add up all rows."""
    return 1.0 if fixed_point.is_binary and not fixed_point.weighting else 2.0 ** (62 - fixed_point.rows.bit_length())


def _sum_partition(
    pattern_count: int, fixed_point: FixedPoint, class_position: int, rows: CodedRows, backend: Backend
) -> GroupSums:
    """Return the six sums of `Moments` in fixed point, by pattern and bucket. Only those leave the back end."""
    kept = rows.kept
    assert kept.pattern is not None
    assert kept.targets is not None
    multiply = partial(backend.apply, np.multiply)
    scale = _fixed_point_scale(fixed_point)
    target = fixed_point.scaled(kept.targets[class_position].on(backend), backend)
    counts = kept.counts and kept.counts.on(backend)
    weights = None
    if fixed_point.weighting and kept.weights:
        weights = backend.apply(np.divide, kept.weights.on(backend), fixed_point.weighting.max_weight)
    keys = [Codes(kept.pattern.on(backend), pattern_count), _bucket_codes(target, weights, fixed_point, backend)]
    if weights is not None:
        weighted = multiply(weights, target)
        squares = itertools.starmap(multiply, [(weights, weights), (weights, weighted), (weighted, weighted)])
        products = itertools.chain([weights, weighted], squares)
        scaled = (multiply(product, scale) for product in products)  # one at a time, to save memory
        return GroupSums.of(keys, itertools.chain([None], scaled), counts, backend)

    # Every weight is 1, so most of the sums follow from the others.
    if fixed_point.is_binary:
        groups, (count,) = GroupSums.of(keys, [None], counts, backend)
        total = total_of_squares = count * groups[1].values  # A bucket's code is its target.
    else:
        addends = [None, multiply(target, scale), multiply(multiply(target, target), scale)]
        groups, (count, total, total_of_squares) = GroupSums.of(keys, addends, counts, backend)
    weight_sum = count * int(scale)
    return GroupSums(groups, np.array([count, weight_sum, total, weight_sum, total, total_of_squares]))


def sum_buckets(
    rows: KeptReader[CodedRows], pattern_count: int, fixed_point: FixedPoint, class_position: int, runner: Runner
) -> PatternBuckets:
    """Return the moments of one class's target by pattern and bucket, in one pass over the rows.

    The target is capped and scaled as in `fixed_point`, and the weights are scaled so that the heaviest is 1.
    """
    sum_partition = partial(_sum_partition, pattern_count, fixed_point, class_position)
    (patterns, _), (row_counts, *sums) = summarise_rows(rows, sum_partition, GroupSums.merge, runner)
    scale = _fixed_point_scale(fixed_point)
    moments = Moments(row_counts.astype(np.float64), *(integers / scale for integers in sums))
    return PatternBuckets(patterns.values.astype(np.int64), moments)
