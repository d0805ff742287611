"""How much of the target the worths explain on rows that no choice saw. All is learnt again without a third of them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .links import Link
from .sample import Sample
from .surrogate import LearnerOptions, learn

FOLDS = 3
FEW_ROWS = 100  # below which a third is missed too much, and a tenth is held out at a time
ENOUGH_ROWS = 12_000  # held out, after which no further third is


class Fidelity(NamedTuple):
    """Measures of how well the worths fit. One that does not suit the target is NaN."""

    r2: float = math.nan
    deviance_explained: float = math.nan  # for chances, and under the logarithm
    auc: float = math.nan  # for two classes


def _shares_by_fold(sample: Sample) -> np.ndarray:
    """Return [fold, line]. Equal rows that are no copies are dealt out one by one, unless they are of one time."""
    generator = np.random.RandomState(0)  # Its stream is frozen.
    rows = np.maximum(np.rint(sample.evidence), 1).astype(np.int64)
    left = rows
    dealt = []
    folds = 10 if rows.sum() < FEW_ROWS else FOLDS
    for fold in range(folds):
        dealt.append(generator.binomial(left, 1 / (folds - fold)))
        left = left - dealt[-1]
    is_whole = (rows == 1) | (sample.time_blocks is not None)
    return np.where(is_whole, sample.folds(folds) == np.arange(folds)[:, None], np.array(dealt) / rows)


def _part(sample: Sample, shares: np.ndarray) -> Sample:
    whole = replace(sample, weights=sample.weights * shares, evidence=sample.evidence * shares)
    return whole.take(np.flatnonzero(shares > 0))


def held_out_worths(sample: Sample, wishes: LearnerOptions) -> Iterator[tuple[Sample, np.ndarray, np.ndarray]]:
    """Yield some thirds of the sample, each with its lines' places and with the worths that the other two give it."""
    held_out_rows = 0.0
    for shares in _shares_by_fold(sample):
        if held_out_rows < ENOUGH_ROWS and shares.max() > 0 and shares.min() < 1:
            learnt, held_out = _part(sample, 1 - shares), _part(sample, shares)
            held_out_rows += held_out.evidence.sum()
            is_constant = not np.ptp(learnt.targets, axis=1).any()
            worths = learnt.means + 0 * held_out.targets if is_constant else learn(learnt, wishes).predict(held_out)
            yield held_out, np.flatnonzero(shares > 0), worths


def _area_under_the_curve(targets: np.ndarray, worths: np.ndarray, weights: np.ndarray) -> float:
    _, positions = np.unique(worths, return_inverse=True)
    yes, no = (np.bincount(positions, weights * side) for side in (targets, 1 - targets))
    pairs = yes.sum() * no.sum()
    return float((yes * (np.cumsum(no) - no / 2)).sum() / pairs) if pairs else math.nan


def measure_fidelity(sample: Sample, actual: np.ndarray, wishes: LearnerOptions, link: Link) -> Fidelity:
    """Return the fidelity, to the actual targets, of the surrogate that is learnt from a sample under this link."""
    thirds = held_out_worths(sample, wishes._replace(link=link.name))
    learnt_means = sample.means
    sample = replace(sample, targets=actual)
    parts = [(actual[:, records], worths + sample.means - learnt_means, one.weights) for one, records, worths in thirds]
    if not parts:
        return Fidelity(0.0)
    targets, worths, weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    unit = float(np.abs(sample.targets - sample.means).max()) or 1.0
    error, variation = (float((weights * ((targets - guess) / unit) ** 2).sum()) for guess in (worths, sample.means))
    found = Fidelity(1 - error / variation if variation else 0.0)
    if link.name != "identity":
        unit = 1.0 if link.name == "logit" else float(sample.means.mean())
        guesses = (targets, worths, sample.means)
        best, ours, plain = (float((weights * link.loss(targets / unit, one / unit)).sum()) for one in guesses)
        found = found._replace(deviance_explained=round(1 - (ours - best) / (plain - best or 1), 9))
    if sample.is_binary and len(targets) == 1:
        found = found._replace(auc=_area_under_the_curve(targets[0], worths[0], weights))
    return found
