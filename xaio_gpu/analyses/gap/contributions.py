"""The shares of the mix: each column's mean Shapley value in the second group, less that in the first.

The surrogate shrinks weak effects, and is learnt from a sample. So each share is corrected by what all the residuals
show along that column's shift between the groups. What the shares then miss of the mix goes to the least certain.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...backends.algebra import PLAIN_ALGEBRA
from ...common.stats import Z_95, kish_rows, nonzero_divisor
from ...shapley.axis_layout import RECORDS_FOR_MEANS
from ...surrogate.families import find_families
from ...surrogate.main_effects import PreparedColumn
from ...surrogate.sample import Sample
from .compared_columns import ComparedColumn
from .estimates import Uncertainty

RIDGE = 0.02  # The correction cannot tell near copies apart, so it leaves the surrogate's division among them.
GRAM_BITS = 18  # Whole numbers of so many bits have exact inner products, whatever the library that adds them.


class ColumnEffect(NamedTuple):
    """A column of the mix, with the sums that its share comes from. All are of the scaled target."""

    column: ComparedColumn
    values: np.ndarray  # [group, cluster]: the weighted sum of its Shapley values
    sampled_values: np.ndarray  # its Shapley values in the sample's first records
    residuals: np.ndarray  # [group, code]: the weighted sum of the residuals


def _centred(lines: np.ndarray, group: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return lines[line, record], less each one's weighted mean in the record's group."""
    group_weights = nonzero_divisor(np.bincount(group, weights, 2))
    return lines - np.array([np.bincount(group, line * weights, 2) / group_weights for line in lines])[:, group]


def _precision(leanings: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the inverse of the covariance of some centred lines[line, record], with a ridge."""
    rooted = leanings * np.sqrt(weights / weights.sum())
    units = nonzero_divisor(np.abs(rooted).max(axis=1, keepdims=True)) / 2**GRAM_BITS
    integers = np.rint(rooted / units)
    covariance = integers @ integers.T * units * units.T
    return PLAIN_ALGEBRA.inverse(covariance + np.diag(RIDGE * covariance.diagonal() + 1e-12))


def share_mix(
    effects: Sequence[ColumnEffect], sample_weights: np.ndarray, uncertainty: Uncertainty
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's share of the mix in the means, and half the width of its interval, in the target's units."""
    figures = uncertainty.figures
    mix = figures.gap - figures.remainder
    if len(effects) == 1:
        return np.array([mix.value]), np.array([uncertainty.half_width(mix)])
    by_group = figures.by_group
    group_weights = by_group.weight_sum[:, None]
    columns = [effect.column for effect in effects]
    group = columns[0].sample_group
    leanings = _centred(np.array([column.leaning[column.sample_codes] for column in columns]), group, sample_weights)
    precision = _precision(leanings, sample_weights)

    # Regress the residuals on the leanings, within the groups.
    products = []
    for column, _, _, residuals in effects:
        centred = residuals - column.shares * residuals.sum(axis=1, keepdims=True)
        products.append((centred * column.leaning).sum() / group_weights.sum())
    slopes = PLAIN_ALGEBRA.multiply(np.array([products]), precision)[0]
    shifts = np.array([(np.diff(column.shares, axis=0) * column.leaning).sum() for column in columns])
    means = np.array([effect.values.sum(axis=1, keepdims=True) / group_weights for effect in effects])
    shares = (means[:, 1, 0] - means[:, 0, 0] + slopes * shifts) * figures.scale
    doubts = shifts**2 * precision.diagonal()
    portions = doubts / doubts.sum() if doubts.sum() > 0 else np.full(doubts.size, 1 / doubts.size)
    shares += (mix.value - shares.sum()) * portions
    if uncertainty.is_unknown:
        return shares, np.full(shares.size, np.nan)

    # Both the effects and the groups' make-up are uncertain.
    evidence = kish_rows(by_group.weight_sum, by_group.weight_squared) / uncertainty.redundancy
    by_rows = uncertainty.by_rows(figures.remainder)
    inflation = max(uncertainty.half_width(figures.remainder) / by_rows, 1) if by_rows else 1.0
    of_effects = Z_95 * inflation * np.sqrt(doubts * figures.like_for_like.pooled_variance / evidence.sum())
    head = slice(RECORDS_FOR_MEANS)
    values = _centred(np.array([effect.sampled_values for effect in effects]), group[head], sample_weights[head])
    values += slopes[:, None] * leanings[:, head]
    record_weights = sample_weights[head] / (np.bincount(group[head], sample_weights[head], 2) * evidence)[group[head]]
    of_make_up = Z_95 * np.sqrt((values**2 * record_weights).sum(axis=1))
    if uncertainty.layout:
        signs = np.array([[-1], [1]])
        for j, effect in enumerate(effects):
            totals = signs * (effect.values - uncertainty.cluster_weights * means[j]) / group_weights
            of_make_up[j] = max(of_make_up[j], uncertainty.by_clusters(totals))
    return shares, np.sqrt(of_effects**2 + of_make_up**2) * figures.scale


def cancelling_families(
    columns: Sequence[ComparedColumn], shares: np.ndarray, half_widths: np.ndarray, sample: Sample
) -> list[list[Hashable]]:
    """Return the families of near copies in which clear shares have opposite signs, so that only their sum is sound."""
    signs = np.sign(shares) * (np.abs(shares) > half_widths)
    if not {-1, 1} <= set(signs):
        return []
    sign_of = {column.position: sign for column, sign in zip(columns, signs, strict=True)}
    name_of = {column.position: column.name for column in columns}
    return [
        [name_of[position] for position in family]
        for family in find_families([PreparedColumn(position, sample) for position in name_of], sample)
        if {-1, 1} <= {sign_of[position] for position in family}
    ]
