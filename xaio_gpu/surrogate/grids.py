"""The fine grid on which the tables read a column of amounts.

*Knots* are round amounts near the column's quantiles. The grid cuts the gap between two knots into equal intervals.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from ..backends.algebra import Algebra
from ..encoding import bins
from ..encoding.privacy import MIN_ROWS, value_at_rank, value_from_top
from ..encoding.value_states import FLOAT32_EPSILON
from ..tables.column_forms import Unit
from .axes import GRID, Axis, levels_of
from .sample import SampledAmounts

MAX_QUANTILES = 32  # at which knots are placed
INTERVALS_BETWEEN_KNOTS = 16
MAX_AMOUNT = 3e307  # A few amounts of this size can still be added without overflow.


@dataclass(frozen=True)
class Distribution:
    """The empirical distribution of a column's amounts."""

    values: np.ndarray  # the distinct amounts, ascending
    rows: np.ndarray  # [value]: its rows of evidence
    positions: np.ndarray  # [record]: its offset in `values`, or len(values) for NaN

    @classmethod
    def of(cls, amounts: SampledAmounts, evidence: np.ndarray, algebra: Algebra) -> "Distribution":
        """Return the distribution of some records' amounts, given each record's evidence."""
        values, positions = amounts.distinct(algebra)
        known = np.count_nonzero(~np.isnan(values))
        return cls(values[:known], np.bincount(positions, evidence)[:known], positions)

    def intervals(self, thresholds: np.ndarray) -> np.ndarray:
        """Return how many of the ascending thresholds each value reaches, and then one more than there are, for NaN."""
        bounds = np.concatenate(
            [[0], np.searchsorted(self.values, thresholds), [self.values.size, self.values.size + 1]]
        )
        return np.repeat(np.arange(thresholds.size + 2), np.diff(bounds))

    def grid_axis(self, column: int, thresholds: np.ndarray, level_of: np.ndarray, ranks: np.ndarray | None) -> Axis:
        """Return an axis that reads the amounts by their intervals between the thresholds."""
        levels = levels_of(level_of.take(self.intervals(thresholds)), self.positions)
        return Axis(column, GRID, level_of, levels, thresholds, ranks=ranks)


def _round_near(value: float, below: float, above: float, unit: Unit) -> float:
    """Return the roundest amount within an eighth of the way from a value to each of its neighbours."""
    return bins.roundest(value - (value - below) / 8, value, value + (above - value) / 8, unit)


def _upper_fence(ascending: np.ndarray, rows: np.ndarray) -> float:
    """Return the amount beyond which a curve is flat. It does not depend on the few greatest, and so hides them."""
    top = slice(-(MIN_ROWS**4) if rows[-(MIN_ROWS**4) :].sum() > 2 * MIN_ROWS**2 else 0, None)  # Fewer are quicker.
    outer, inner = (value_from_top(ascending[top], rows[top], rank) for rank in (MIN_ROWS, MIN_ROWS**2))
    return outer if outer == ascending[-1] else min(outer + 2 * (outer - inner), MAX_AMOUNT)


def knots_of(distribution: Distribution, unit: Unit) -> np.ndarray:
    """Return round amounts between which about equally many rows lie.

    The rows of any one value are capped, so that a very common value does not use up the knots.
    """
    is_finite = np.abs(distribution.values) < MAX_AMOUNT
    values = distribution.values[is_finite]
    rows = distribution.rows[is_finite]
    if values.size < 2:
        return values
    low, high = -_upper_fence(-values[::-1], rows[::-1]), _upper_fence(values, rows)
    capped = rows
    for _ in range(4):
        capped = np.minimum(rows, max(capped.sum() / MAX_QUANTILES, MIN_ROWS))
    count = int(min(MAX_QUANTILES, capped.sum() / MIN_ROWS))
    cumulative = np.cumsum(capped)
    positions = np.unique(np.searchsorted(cumulative, np.arange(1, count) * cumulative[-1] / max(count, 1)))
    positions = positions[(values[positions] > low) & (values[positions] < high)]
    exact = [low, *values[positions].tolist(), high]
    is_shared = [low == values[0], *(rows[positions] >= MIN_ROWS).tolist(), high == values[-1]]
    padded = [2 * low - exact[1], *exact, 2 * high - exact[-2]]
    rounded = (_round_near(value, padded[k], padded[k + 2], unit) for k, value in enumerate(exact))
    return np.unique([value if stays else near for value, near, stays in zip(exact, rounded, is_shared, strict=True)])


def _thresholds_at(starts: np.ndarray) -> np.ndarray:
    """Return a threshold for each of the ascending starts of some intervals, except the first.

    A fractional one lies a little lower, so that an amount keeps its side as a float32. If the intervals are too narrow
    for float32 to tell apart, it still stays close to its start.
    """
    points = starts[1:]
    margins = np.minimum(np.abs(points) * FLOAT32_EPSILON, np.diff(starts) / 2)
    return points - margins * (points != np.rint(points))


def grid_between(knots: np.ndarray, *, are_whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the thresholds of the grid between some knots, and the midpoint of each interval."""
    steps = np.arange(INTERVALS_BETWEEN_KNOTS) / INTERVALS_BETWEEN_KNOTS
    starts = np.concatenate([*(low + (high - low) * steps for low, high in itertools.pairwise(knots)), knots[-1:]])
    starts = np.unique(np.ceil(starts) if are_whole else starts)
    gap = 1 if are_whole else 0  # from the last amount in an interval to the start of the next
    midpoints = np.append((starts[:-1] + starts[1:] - gap) / 2, starts[-1])
    return _thresholds_at(starts), midpoints


def grid_of_listed(distribution: Distribution) -> tuple[np.ndarray, np.ndarray]:
    """Return thresholds halfway between a column's few amounts, and those amounts. Rare extremes are clipped first."""
    values = distribution.values.clip(-MAX_AMOUNT, MAX_AMOUNT)
    rows = distribution.rows
    if not values.size:
        return values, values
    low, high = value_at_rank(values, rows, MIN_ROWS), value_from_top(values, rows, MIN_ROWS)
    kept = np.unique(values.clip(low, high))
    return kept[:-1] / 2 + kept[1:] / 2, kept
