"""Sums that give the mean target of any set of patterns and its standard error, and their split into random halves.

The pass over the rows adds integers, so the sums have the same bits however the rows are ordered, partitioned or
merged into records.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..common.stats import kish_rows, nonzero_divisor, student_t_95, wilson_interval
from ..encoding.fixed_point import FixedPoint
from ..tables.group_sums import GroupSums

BUCKETS_PER_PATTERN = 16  # This must be a power of two. An unweighted 0/1 target needs only 2.
FLOAT_HEADROOM = 2**10  # A float64 has so many times fewer whole numbers than an int64.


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

    @property
    def noise(self) -> float:
        """The variance of a total of the target, per unit of weight, in the one set that these moments are of."""
        return max(float(self.variance * self.weight_squared / nonzero_divisor(self.weight_sum)), 1e-300)

    def unseen_variance(self, pooled: float | np.ndarray) -> np.ndarray:
        """Return what to add to each set's `variance`, since a small set may have missed the rare, large targets.

        It makes up the `pooled` variance, but by no more than one further row could, with a target at most 1 away.
        """
        rows = kish_rows(self.weight_sum, nonzero_divisor(self.weight_squared))
        return np.clip(pooled - self.variance, 0, 1 / nonzero_divisor(rows))

    @property
    def pooled_variance(self) -> float:
        """The variance of a row about the mean of its own set."""
        weights = self.weight_squared * (self.rows > 1)
        return float((self.variance * weights).sum() / nonzero_divisor(weights.sum()))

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

    @classmethod
    def of(cls, by_bucket: GroupSums, fixed_point: FixedPoint) -> tuple[list[np.ndarray], "PatternBuckets"]:
        """Return each key's code in each pattern, and the buckets, from sums whose last key is the bucket."""
        codes = [key.values for key in by_bucket.keys[:-1]]
        is_new = np.append(True, np.any([line[1:] != line[:-1] for line in codes], axis=0))
        return [line[is_new] for line in codes], cls(is_new.cumsum() - 1, moments_of(by_bucket.sums, fixed_point))

    def halves(self) -> Halves:
        """Split the rows into two halves as if by a coin for each row, with the same coins on every call.

        If a bucket's rows differ, its sums do not say what total a half of them has. That total is then drawn from a
        normal distribution with the mean and the variance that it would have.
        """
        generator = np.random.RandomState(0)  # NumPy promises never to change this generator's stream.
        whole = self.moments
        pattern_count = int(self.pattern[-1]) + 1
        share = generator.binomial(whole.rows.astype(np.int64), 0.5) / whole.rows
        spread = np.sqrt(share * (1 - share) * whole.variance * whole.weight_squared)
        noise = spread * generator.standard_normal(share.size)

        def half(share: np.ndarray, noise: np.ndarray) -> Moments:
            moments = Moments(*(share * sums for sums in whole))
            moments = moments._replace(rows=np.rint(moments.rows), total=moments.total + noise)
            return moments.grouped(self.pattern, pattern_count)

        return Halves(whole.grouped(self.pattern, pattern_count), half(share, noise), half(1 - share, -noise))


class MomentAddends(NamedTuple):
    """What is added up for the `Moments` of some records, in fixed point. The arrays are on a back end."""

    target: Array  # [record]: between −1 and 1; int8 if it is 0 or 1 in the whole table
    weights: Array | None  # [record]: at most 1
    counts: Array | None
    scale: float  # the integer that stands for 1
    backend: Backend

    @classmethod
    def of(
        cls, target: Array, weights: Array | None, counts: Array | None, fixed_point: FixedPoint, backend: Backend
    ) -> "MomentAddends":
        """Return the addends of a scaled target, with the weights scaled so that the table's heaviest is 1."""
        scaled_weights = None
        if fixed_point.weighting and weights is not None:
            scaled_weights = backend.apply(np.divide, weights, fixed_point.weighting.max_weight)
        return cls(target, scaled_weights, counts, moment_scale(fixed_point), backend)

    def _scaled(self, values: Array) -> Array:
        return self.backend.apply(np.multiply, values, self.scale)

    def by_keys(self, keys: Sequence[Codes]) -> GroupSums:
        """Return the six sums of `Moments` for each combination of the keys' codes that occurs."""
        target, weights, counts, scale, backend = self
        multiply = partial(backend.apply, np.multiply)
        if weights is not None:
            weighted = multiply(weights, target)
            squares = itertools.starmap(multiply, [(weights, weights), (weights, weighted), (weighted, weighted)])
            products = map(self._scaled, itertools.chain([weights, weighted], squares))  # one at a time, for memory
            return GroupSums.of(keys, itertools.chain([None], products), counts, backend)

        # Every weight is 1, so most of the sums follow from the others.
        if target.dtype == np.int8:
            groups, (count, ones) = GroupSums.of(keys, [None, backend.convert(target, np.int64)], counts, backend)
            total = total_of_squares = ones * int(scale)
        else:
            addends = [None, self._scaled(target), self._scaled(multiply(target, target))]
            groups, (count, total, total_of_squares) = GroupSums.of(keys, addends, counts, backend)
        weight_sum = count * int(scale)
        return GroupSums(groups, np.array([count, weight_sum, total, weight_sum, total, total_of_squares]))

    def buckets(self) -> Codes:
        """Return each record's bucket within its pattern: its 0/1 target, or else a hash of its target and weight."""
        backend = self.backend
        if self.target.dtype == np.int8 and self.weights is None:
            return Codes(self.target, 2)
        hashes = backend.xp.zeros(self.target.size, np.uint64)
        backend.mix(hashes, self.target)
        if self.weights is not None:
            backend.mix(hashes, self.weights)
        bits = hashes.view(np.int64)
        return Codes(backend.apply(np.bitwise_and, bits, BUCKETS_PER_PATTERN - 1, out=bits), BUCKETS_PER_PATTERN)

    def weights_and_totals(self) -> list[Array]:
        """Return each record's weight and its weighted target as int64, times its count.

        Their scale is `scale` over `FLOAT_HEADROOM`, so that even a float64 holds their sums.
        """
        target, weights, counts, _, backend = self

        def as_integers(values: Array) -> Array:
            scaled = backend.apply(np.multiply, values, self.scale / FLOAT_HEADROOM)
            integers = backend.convert(backend.apply(np.rint, scaled, out=scaled), np.int64)
            return integers if counts is None else backend.apply(np.multiply, integers, counts, out=integers)

        weights = backend.apply(np.add, backend.xp.zeros(target.size), 1.0) if weights is None else weights
        return [as_integers(weights), as_integers(backend.apply(np.multiply, weights, target))]


def moment_scale(fixed_point: FixedPoint) -> float:
    """Return the integer that stands for 1 in the sums of moments. It leaves room in an int64 to add up all rows."""
    return 2.0 ** (62 - fixed_point.rows.bit_length())


def moments_of(sums: np.ndarray, fixed_point: FixedPoint) -> Moments:
    """Return the moments that the six integer sums of `MomentAddends.by_keys` stand for."""
    return Moments(sums[0].astype(np.float64), *(sums[1:] / moment_scale(fixed_point)))
