"""Ridge regression on several tables at once."""

from collections.abc import Sequence

import numpy as np

from .sample import Observed

STEPS = 10


class Ridge:
    """The tables' cells lie one after another. Effects are [target, cell], and values [target, line]."""

    def __init__(self, keys: Sequence[np.ndarray], ridges: Sequence[np.ndarray], observed: Observed) -> None:
        """For each table: each line's cell, and each cell's ridge. A cell with an infinite one stays as it is."""
        self._adder = observed.adder
        self._bounds = np.cumsum([0, *(ridge.size for ridge in ridges)])
        self._cells = np.array(keys, np.uint32).T.copy()
        self._cells += self._bounds[:-1].astype(np.uint32)
        ridge = np.concatenate(ridges)
        self._is_free = np.isfinite(ridge)
        self._ridge = np.where(self._is_free, ridge, 0)

    def per_line(self, effects: np.ndarray) -> np.ndarray:
        """The sum of each line's cells."""
        return self._adder.sum_of_all(self._cells, effects)

    def _per_cell(self, values: np.ndarray) -> np.ndarray:
        return self._adder.add_to_all(self._cells, values, int(self._bounds[-1]))

    def by_table(self, effects: np.ndarray) -> list[np.ndarray]:
        """The effects taken apart."""
        return np.split(effects, self._bounds[1:-1], axis=1)

    def step(
        self,
        effects: np.ndarray,
        residuals: np.ndarray,
        weights: np.ndarray,
        enough: float,
        scale: np.ndarray | float = 1,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The change in the effects, and in each line's sum, toward the best fit: preconditioned conjugate gradients.

        `residuals` are times their lines' masses. It stops once less than `enough` is to be gained. The ridges are
        taken `scale` times.
        """
        ridge = self._ridge * scale
        diagonal = self._per_cell(weights) + ridge
        inverse_diagonal = self._is_free / np.where(diagonal > 0, diagonal, np.inf)
        gradient = self._per_cell(residuals) - ridge * effects
        direction = gradient * inverse_diagonal
        gain = (gradient * direction).sum()
        of_effects = np.zeros(effects.shape)
        of_lines = np.zeros(residuals.shape)
        for _ in range(STEPS):
            if gain <= enough:
                break
            change = self.per_line(direction)
            curvature = self._per_cell(weights * change) + ridge * direction
            length = gain / (direction * curvature).sum()
            of_effects += length * direction
            of_lines += length * change
            gradient = gradient - length * curvature
            previous_gain = gain
            gain = (gradient * gradient * inverse_diagonal).sum()
            direction = gradient * inverse_diagonal + gain / previous_gain * direction
        return of_effects, of_lines
