"""Fidelity by cross-validation: how well the worths fit held-out rows. The whole search is repeated for each fold."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .links import Link
from .sample import Sample
from .surrogate import LearnerOptions, learn

FOLDS = 3
FEW_ROWS = 100  # A sample with less evidence than this cannot spare a third,
FOLDS_FOR_FEW_ROWS = 10  # and gets this many folds.
ENOUGH_HELD_OUT = 12_000  # Once this many rows of evidence have been held out, no further fold is used.


class Fidelity(NamedTuple):
    """Measures of how well the worths fit held-out rows. A measure that does not suit the target is NaN."""

    r2: float = math.nan
    deviance_explained: float = math.nan  # under any link but the identity
    auc: float = math.nan  # for two classes


def _shares_by_fold(sample: Sample) -> np.ndarray:
    """Return the share of each record's rows that each fold holds out, as [fold, record].

    A record's independent rows are dealt to the folds one by one, unless the sample is split by time.
    """
    generator = np.random.RandomState(0)  # NumPy never changes this generator's stream.
    rows = np.maximum(np.rint(sample.evidence), 1).astype(np.int64)
    folds = FOLDS_FOR_FEW_ROWS if rows.sum() < FEW_ROWS else FOLDS
    remaining = rows
    dealt = []
    for fold in range(folds):
        dealt.append(generator.binomial(remaining, 1 / (folds - fold)))
        remaining = remaining - dealt[-1]
    stays_whole = (rows == 1) | (sample.time_blocks is not None)
    return np.where(stays_whole, sample.folds(folds) == np.arange(folds)[:, None], np.array(dealt) / rows)


def _subsample(sample: Sample, shares: np.ndarray) -> Sample:
    """Return the sample that has the given share of each record's rows."""
    reweighted = replace(sample, weights=sample.weights * shares, evidence=sample.evidence * shares)
    return reweighted.take(np.flatnonzero(shares > 0))


def held_out_worths(sample: Sample, options: LearnerOptions) -> Iterator[tuple[Sample, np.ndarray, np.ndarray]]:
    """Yield for each fold its held-out sample, those records' positions, and their worths as [target, record].

    The worths are predicted by a surrogate that was learnt from the other folds.
    """
    held_out_rows = 0.0
    for shares in _shares_by_fold(sample):
        if held_out_rows < ENOUGH_HELD_OUT and shares.max() > 0 and shares.min() < 1:
            training, held_out = _subsample(sample, 1 - shares), _subsample(sample, shares)
            held_out_rows += held_out.evidence.sum()
            if np.ptp(training.targets, axis=1).any():
                worths = learn(training, options).predict(held_out)
            else:
                worths = np.repeat(training.means, held_out.records, axis=1)
            yield held_out, np.flatnonzero(shares > 0), worths


def _roc_auc(targets: np.ndarray, worths: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted area under the ROC curve, or NaN if only one class is present."""
    _, ranks = np.unique(worths, return_inverse=True)
    positives, negatives = (np.bincount(ranks, weights * side) for side in (targets, 1 - targets))
    pairs = positives.sum() * negatives.sum()
    return float((positives * (np.cumsum(negatives) - negatives / 2)).sum() / pairs) if pairs else math.nan


def measure_fidelity(sample: Sample, uncapped_targets: np.ndarray, options: LearnerOptions, link: Link) -> Fidelity:
    """Return the fidelity of the surrogate that is learnt from a sample under a given link.

    Args:
        uncapped_targets: The targets before any was capped for learning alone, as [target, record]. The worths are
            compared with these, after a shift to their mean.
    """
    uncapped = replace(sample, targets=uncapped_targets)
    means = uncapped.means
    folds = [
        (uncapped_targets[:, records], worths + means - sample.means, held_out.weights)
        for held_out, records, worths in held_out_worths(sample, options._replace(link=link.name))
    ]
    if not folds:
        return Fidelity(0.0)
    targets, worths, weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*folds, strict=True))
    largest = float(np.abs(uncapped_targets - means).max()) or 1.0  # Dividing by it prevents overflow.
    residual, total = (float((weights * ((targets - fitted) / largest) ** 2).sum()) for fitted in (worths, means))
    fidelity = Fidelity(1 - residual / total if total else 0.0)
    if not link.is_linear:
        _, _, scale = link.standardise(uncapped)
        saturated, achieved, null = (
            float((weights * link.loss(targets / scale, fitted / scale)).sum()) for fitted in (targets, worths, means)
        )
        fidelity = fidelity._replace(deviance_explained=round(1 - (achieved - saturated) / (null - saturated or 1), 9))
    if sample.is_binary and len(targets) == 1:
        fidelity = fidelity._replace(auc=_roc_auc(targets[0], worths[0], weights))
    return fidelity
