"""A cheap additive model of the target for every coalition of a gap's features."""

from collections.abc import Sequence

import numpy as np

from ...common.stats import nonzero_divisor
from .group_patterns import GroupPatterns


class Regression:
    """An approximate additive model of the group and any coalition of the features.

    Backfitting each coalition would be slow. So a feature's table is a least-squares blend of two that are fitted once:
    its effect beside all the other features, and its effect alone.
    """

    def __init__(self, patterns: GroupPatterns) -> None:
        self._patterns = patterns
        alone = [patterns.backfit([codes])[0] for codes in patterns.features]
        self._tables = list(zip(patterns.effects, alone, strict=True))
        regressors = [1.0 - patterns.group, patterns.group]
        for codes, tables in zip(patterns.features, self._tables, strict=True):
            regressors += [table.take(codes.values) for table in tables]
        design = np.array(regressors)  # [regressor, pattern]
        self._gram = np.einsum("il,jl->ij", design * patterns.moments.weight_sum, design)
        self._totals = np.einsum("il,l->i", design, patterns.moments.total)

    def fit(self, coalition: Sequence[int]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Return the intercept of each pattern's group and, by feature of the coalition, its effect in each pattern."""
        used = [0, 1, *(2 + 2 * j + table for j in coalition for table in (0, 1))]
        norms = np.sqrt(nonzero_divisor(self._gram.diagonal()[used]))
        gram = self._gram[np.ix_(used, used)] / np.outer(norms, norms)
        coefficients = np.linalg.lstsq(gram, self._totals[used] / norms, rcond=1e-9)[0] / norms
        effects = {}
        for j, (beside_factor, alone_factor) in zip(coalition, coefficients[2:].reshape(-1, 2), strict=True):
            beside, alone = self._tables[j]
            effects[j] = (beside_factor * beside + alone_factor * alone).take(self._patterns.features[j].values)
        return coefficients[:2].take(self._patterns.group), effects
