"""χ² tests of whether residuals differ between cells. Their *score* is the statistic as a standard normal one."""

from typing import NamedTuple

import numpy as np

from ..stats import Numbers
from .sample import FEWEST_ROWS, Column, Observed, Residuals, or_one


def best_by_chance(tries: Numbers) -> np.ndarray:
    """A score that the best of so many tests of noise seldom passes."""
    return np.sqrt(2 * np.log(3 * tries) + 2)


def dependence(counts: np.ndarray) -> tuple[float, int]:
    """From a table of counts: how far its lines differ, as a χ² and its degrees of freedom."""
    sums = counts.sum(axis=1, dtype=np.float64), counts.sum(axis=0, dtype=np.float64)
    expected = np.outer(*sums) / counts.sum()
    freedom = (np.count_nonzero(sums[0]) - 1) * (np.count_nonzero(sums[1]) - 1)
    return float(((counts - expected) ** 2 / or_one(expected)).sum()), int(freedom)


class Cells(NamedTuple):
    """Sums over the lines of each cell. The cells may have any shape."""

    mass: np.ndarray
    exposure: np.ndarray
    sums: np.ndarray  # [target, cells]: of the residuals
    noise: np.ndarray  # [target, cells]: the variance of those sums

    @classmethod
    def of(cls, column: Column, observed: Observed, residuals: Residuals) -> "Cells":
        """A cell for each level."""
        mass, exposure = observed.sizes_by_level(column)
        sums, own = observed.add_up(column, residuals.both).reshape(2, -1, column.levels)
        return cls(mass, exposure, sums, own).guarded(residuals.variance, residuals.is_even)

    def guarded(self, variance: np.ndarray, is_even: bool) -> "Cells":
        """With the noise that a test may go by, in place of what each cell's own rows show. `variance` is one row's.

        A few rows of a rare class must not pass for an effect, so the larger of the two counts. Only a cell of enough
        rows of like weight is granted a mean of its own to vary about.
        """
        own = self.noise
        if is_even:
            has_own_mean = self.mass**2 >= (FEWEST_ROWS - 1e-6) * self.exposure
            own = own - has_own_mean * self.exposure * (self.sums / or_one(self.mass)) ** 2
        variance = variance.reshape(variance.shape + (1,) * (own.ndim - variance.ndim))
        return self._replace(noise=np.maximum(own, variance * self.exposure))

    def reshaped(self, *shape: int) -> "Cells":
        """The same cells in another shape."""
        targets = len(self.sums)
        return Cells(
            self.mass.reshape(shape),
            self.exposure.reshape(shape),
            self.sums.reshape(targets, *shape),
            self.noise.reshape(targets, *shape),
        )


class Difference(NamedTuple):
    """How much some cells differ."""

    chi_square: np.ndarray
    freedom: np.ndarray
    squares: np.ndarray  # the fall in squared error if each had its own mean

    def summed(self, axis: int) -> "Difference":
        """Over several independent tests."""
        return Difference(*(part.sum(axis) for part in self))


def difference(cells: Cells) -> Difference:
    """Between the cells along the last axis."""
    noise = or_one(cells.noise)
    precision = cells.mass**2 / noise
    means = cells.sums / or_one(cells.mass)
    common = (precision * means).sum(axis=-1, keepdims=True) / or_one(precision.sum(axis=-1, keepdims=True))
    chi_square = (precision * (means - common) ** 2).sum(axis=-1).mean(axis=0)
    together = cells.sums.sum(axis=-1) ** 2 / or_one(cells.mass.sum(axis=-1))
    squares = ((cells.sums * means).sum(axis=-1) - together).sum(axis=0)
    return Difference(chi_square, np.maximum(np.count_nonzero(cells.mass, axis=-1) - 1, 0), squares)


def difference_within(context: Column, column: Column, observed: Observed, residuals: Residuals) -> Difference:
    """Between a column's levels, among the lines of each level of the context."""
    both = Column(context.codes * column.levels + column.codes, context.levels * column.levels)
    return difference(Cells.of(both, observed, residuals).reshaped(context.levels, column.levels)).summed(0)
