"""From the patterns' sums to the game that a back end solves."""

from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.game import Game, Prior, worth, worth_bits
from ..passes.patterns import Patterns
from ..passes.sums import FixedPoint, Sums
from .smoothing import Smoother


def _full_prior(prior: Prior, features: list[Codes], target: int, backend: Backend) -> np.ndarray:
    """g(all features) per pattern."""
    summed = np.full(features[0].values.size, int(prior.tables[()][target, 0]), np.int64)
    for term, table in prior.tables.items():
        if term:
            summed += backend.take(table[target], backend.pack([features[j] for j in term]).values)
    return summed


@dataclass(frozen=True)
class Rules:
    """An engine, on one table's patterns."""

    patterns: Patterns
    fixed: FixedPoint
    smoother: Smoother | None  # None for LIDE

    def game(self, sums: Sums, backend: Backend, strength: float | None = None) -> Game:
        """`strength` fixes the smoothed engine's α, which otherwise comes from the data."""
        features = self.patterns.features
        bits = worth_bits(len(features))
        if sums.weighted:  # These totals are in the units of the weights.
            count, total = sums.weighted.mass, sums.weighted.total
            scale = 2.0**bits
        else:
            count, total = sums.rows, sums.plain.total
            scale = 2.0 ** (bits - self.fixed.bits)

        prior = full = None
        if self.smoother:
            prior = self.smoother.fit(sums, backend, strength)
            full = np.stack([_full_prior(prior, features, target, backend) for target in range(len(total))])
        own = worth(np, total, count, scale, prior, full)
        base = np.rint(total.sum(axis=1) * scale / int(count.sum())).astype(np.int64)
        return Game(features, count, total, scale, own, base, prior)
