"""What a column says by itself, at little cost: from its labels or its first bins."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends.algebra import sums_by_cell
from ..common.stats import normal_score
from ..encoding.privacy import MIN_ROWS
from .links import Link
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .sample import Candidate, Sample

MIN_GROUPS = 12  # Among fewer, no test could tell a trait's effect from the groups' own.


def null_model(sample: Sample, targets: np.ndarray | None = None) -> AdditiveModel:
    """Return the model that expects the mean of every line, for the sample's targets or for others."""
    targets = sample.targets if targets is None else targets
    unit = float(np.ptp(targets)) or 1.0
    scatter = None if sample.scatter is None else sample.scatter / unit**2
    return AdditiveModel(
        replace(sample, targets=(targets - targets.min()) / unit, scatter=scatter), Link("identity"), id
    )


def marginal_score(candidate: Candidate, model: AdditiveModel) -> float:
    """Return the score of the model's residuals by the column's codes, or of their trend over its bins if higher.

    A code's own noise counts if it exceeds the overall one, so a few rows of a rare class do not pass for an effect.
    """
    codes, size, _ = candidate.coded
    parts = model.gradient, model.curvature, model.line_noise
    sums, curvature, noise = (sums_by_cell(codes, part, size) for part in parts)
    about_their_mean = noise - sums**2 * (candidate.rows >= MIN_ROWS) / np.maximum(candidate.rows, 1)
    variances = np.maximum(model.noise * curvature, about_their_mean) + 1e-300
    freedom = int(np.count_nonzero(curvature[0])) - 1
    targets = len(sums)
    score = float(normal_score((sums**2 / variances).sum() / targets, freedom, targets)) if freedom else -1.0
    if candidate.amount_codes > 2:
        positions = np.arange(candidate.amount_codes)
        slopes = positions - (curvature[:, positions] * positions).sum() / (curvature[:, positions].sum() + 1e-300)
        trend = (sums[:, positions] * slopes).sum(axis=1) ** 2 / (variances[:, positions] * slopes**2).sum(axis=1)
        score = max(score, math.sqrt(max(float(trend.mean()) - math.log(4), 0)))
    return round(score, 4)


def design_effects(columns: Sequence[PreparedColumn], sample: Sample) -> dict[int, float]:
    """Return for each column how many rows hold one row's evidence on it.

    That is 1, unless it has one value in each group of some label. Then the groups are its evidence.
    """
    found = dict.fromkeys((column.position for column in columns), 1.0)
    model = null_model(sample)
    for label in columns:
        axis = label.labels if label.candidate.amounts is None else label.shared_values
        if axis is None or axis.size < MIN_GROUPS:
            continue
        for column in (column for column in columns if column is not label and column.nests_in(axis)):
            if label.candidate.amounts is None or not column.shared_values or column.shared_values.size < axis.size:
                sums, curvature = (
                    sums_by_cell(axis.levels, part, axis.size) for part in (model.gradient, model.curvature)
                )
                mean_square = float((sums**2 / (curvature + 1e-300)).mean()) / model.noise
                found[column.position] = max(found[column.position], round(mean_square, 6))
    return found


def predicted_share(effects: np.ndarray, levels: np.ndarray, size: int, sample: Sample) -> float:
    """Return the share of the variance of effects[target, line] that some levels predict, beyond what chance would."""
    weights = sample.weights / sample.weights.sum()
    centred = effects - (effects * weights).sum(axis=1, keepdims=True)
    shares = np.bincount(levels, weights, size)
    between = float((sums_by_cell(levels, centred * weights, size) ** 2 / (shares + 1e-300)).sum())
    by_chance = min((np.count_nonzero(shares) - 1) * float((weights**2 / sample.evidence).sum()), 0.99)
    return round((between / (float((weights * centred**2).sum()) + 1e-300) - by_chance) / (1 - by_chance), 9)
