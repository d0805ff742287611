"""Feature selection by Jensen-Shannon distance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, to_host

BUNDLE_SLOTS = 4096  # fits a CPU's first-level cache, and a GPU block's shared memory


@dataclass(frozen=True)
class Ranking:
    """How well each candidate feature tells the classes apart."""

    distances: np.ndarray  # [class, feature]
    measured: np.ndarray  # [class]: False if it wins no row, or all of them
    order: list[int]  # best first, constant features last
    varying: int  # how many are not constant


def histograms(columns: Sequence[Codes], strata: Codes, backend: Backend) -> list[np.ndarray]:
    """Each column's rows by [class, code]. Narrow columns are counted jointly, so that one pass serves several."""
    bundles: list[list[Codes]] = []
    slots = BUNDLE_SLOTS + 1
    for column in columns:
        if slots * column.size > BUNDLE_SLOTS:
            bundles.append([strata])
            slots = strata.size
        bundles[-1].append(column)
        slots *= column.size

    found = []
    for bundle in bundles:
        joint = to_host(backend.tally(backend.pack(bundle)))
        for column in bundle[1:]:
            joint = joint.reshape(strata.size, column.size, -1)
            found.append(joint.sum(axis=2))
            joint = joint.sum(axis=1)
    return found


def _statistics(counts: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """[statistic, measured class] for one feature."""
    counts = counts[:, counts.any(axis=0)]
    sides = np.stack([counts[measured], counts.sum(axis=0) - counts[measured]])
    shares = sides / sides.sum(axis=2, keepdims=True)
    ratios = np.where(sides > 0, shares / shares.mean(axis=0), 1)
    # Sorted, so that the sums do not depend on the order of the values.
    d = np.sort(np.maximum((shares * np.log(ratios)).mean(axis=0), 0), axis=1)
    n, total = d.shape[1], d.sum(axis=1)
    return np.sqrt([(d[:, (n - 1) // 2] + d[:, n // 2]) / 2, total / n, d[:, -1], total])


def _shares(values: np.ndarray) -> np.ndarray:
    """Scale to sum to 1 over the last axis, unless all are 0."""
    total = values.sum(axis=-1, keepdims=True)
    return values / np.where(total > 0, total, 1)


def rank_features(counts: Sequence[np.ndarray]) -> Ranking:
    """Rank features, given each one's rows by [class, code]."""
    wins = counts[0].sum(axis=1)
    measured = (wins > 0) & (wins < wins.sum())
    distances = np.zeros((wins.size, len(counts)))
    statistics = np.stack([_statistics(count, measured) for count in counts], axis=2)
    distances[measured] = _shares(_shares(statistics).sum(axis=0))
    constant = [int(np.count_nonzero(count.any(axis=0))) < 2 for count in counts]
    score = distances.sum(axis=0).round(12)  # Rounding errors must not break a tie.
    order = sorted(range(len(counts)), key=lambda feature: (constant[feature], -score[feature]))
    return Ranking(distances, measured, order, len(counts) - sum(constant))
