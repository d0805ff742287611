"""Marginal statistics: cheap measures of what one column says by itself, from its labels or its initial bins."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends.algebra import sums_by_cell
from ..common.stats import normal_score
from ..encoding.privacy import MIN_ROWS
from .links import IdentityLink
from .main_effects import PreparedColumn, constant_within
from .penalised_fit import AdditiveModel
from .sample import Candidate, Sample
from .significance import TWO_SIDED_COST

MIN_CLUSTERS = 12  # Among fewer clusters, no test could tell the effect of a trait from that of the clusters.


def null_model(sample: Sample, targets: np.ndarray | None = None) -> AdditiveModel:
    """Return a linear model with only an intercept, for the sample's targets or for other targets[target, record]."""
    if targets is not None:
        sample = replace(sample, targets=targets)
    span = float(np.ptp(sample.targets)) or 1.0
    return AdditiveModel(sample.rescaled(sample.targets.min(), span), IdentityLink(), penalty_groups=id)


def marginal_z_score(candidate: Candidate, model: AdditiveModel) -> float:
    """Return the z score of a χ² test of the residuals by the column's codes, or of a trend over its bins if higher.

    Each code's variance is the larger of the pooled one and its own, so that a few rows of a rare class do not pass
    for an effect.
    """
    codes, size, _ = candidate.coded
    sums, curvature = model.cell_sums(codes, size)
    about_zero = sums_by_cell(codes, model.gradient_variance, size)
    about_their_mean = about_zero - sums**2 * (candidate.rows >= MIN_ROWS) / np.maximum(candidate.rows, 1)
    variances = np.maximum(model.noise * curvature, about_their_mean) + 1e-300
    freedom = int(np.count_nonzero(curvature[0])) - 1
    targets = len(sums)
    z_score = float(normal_score((sums**2 / variances).sum() / targets, freedom, targets)) if freedom else -1.0
    if candidate.amount_code_count > 2:
        bins = np.arange(candidate.amount_code_count)
        centred = bins - (curvature[:, bins] * bins).sum() / (curvature[:, bins].sum() + 1e-300)
        trend = (sums[:, bins] * centred).sum(axis=1) ** 2 / (variances[:, bins] * centred**2).sum(axis=1)
        z_score = max(z_score, math.sqrt(max(float(trend.mean()) - TWO_SIDED_COST, 0)))
    return round(z_score, 4)


def design_effects(columns: Sequence[PreparedColumn], sample: Sample) -> dict[int, float]:
    """Return for each column's position how many rows hold one row's evidence on it.

    That is 1, unless the column is constant within the clusters that another column's labels form, as a school's size
    is within schools. It is then the target's mean square between those clusters, over the noise.
    """
    effects = dict.fromkeys((column.position for column in columns), 1.0)
    model = null_model(sample)
    for clustering in columns:
        has_labels = clustering.candidate.amounts is None
        clusters = clustering.labels if has_labels else clustering.shared_value_axis
        if clusters is None or clusters.size < MIN_CLUSTERS:
            continue
        for column in constant_within(clusters, [other for other in columns if other is not clustering]):
            # Of two numbers that determine each other, neither is known to be the one that names the clusters.
            if has_labels or not column.shared_value_axis or column.shared_value_axis.size < clusters.size:
                sums, curvature = model.cell_sums(clusters.levels, clusters.size)
                mean_square = float((sums**2 / (curvature + 1e-300)).mean()) / model.noise
                effects[column.position] = max(effects[column.position], round(mean_square, 6))
    return effects


def predicted_share(effects: np.ndarray, levels: np.ndarray, size: int, sample: Sample) -> float:
    """Return the adjusted R² of effects[target, record] on the records' levels, of which there are `size`."""
    weights = sample.weights / sample.weights.sum()
    centred = effects - (effects * weights).sum(axis=1, keepdims=True)
    shares = np.bincount(levels, weights, size)
    between = float((sums_by_cell(levels, centred * weights, size) ** 2 / (shares + 1e-300)).sum())
    by_chance = min((np.count_nonzero(shares) - 1) * float((weights**2 / sample.evidence).sum()), 0.99)
    return round((between / (float((weights * centred**2).sum()) + 1e-300) - by_chance) / (1 - by_chance), 9)
