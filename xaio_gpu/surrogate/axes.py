"""The ways in which a table can see a column: by its labels, on a grid of its amounts, or by a side of a cut-off."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..backends import PLAIN
from ..encoding import bins, cycles
from ..encoding.bins import Edge
from ..encoding.privacy import MIN_ROWS, value_at, value_from_top
from ..encoding.value_states import ROUNDING
from ..tables.columns import Unit
from .sample import Candidate, SampledAmounts

LABEL = "label"
GRID = "grid"
CUT_OFF = "cut-off"
KNOTS = 32
STEPS_BETWEEN_KNOTS = 16
LARGEST = 3e307  # amount, of which a few can still be added up
UNKNOWN = -1  # the level of a label that too few rows have


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of a table: it gives each value of a column a level."""

    column: int
    part: str  # LABEL, GRID, CUT_OFF, or a cycle of the calendar
    level_of: np.ndarray  # by label; by level of the cycle; or by stretch between the thresholds, and then for NaN
    levels: np.ndarray  # intp [line]
    thresholds: np.ndarray | None = None
    edges: Sequence[Edge] = ()  # of a cut-off
    ranks: np.ndarray | None = None  # [level], if they have an order: from 0 to 1, and NaN for one that has none

    @property
    def size(self) -> int:
        """The number of levels."""
        return int(self.level_of.max()) + 1

    def joined(self, new: np.ndarray) -> "Axis":
        """Return the axis in which each level k has become new[k]."""
        if (new == np.arange(new.size)).all():
            return self
        level_of = np.where(self.level_of == UNKNOWN, UNKNOWN, new[self.level_of])
        return replace(self, level_of=level_of, levels=new.take(self.levels), ranks=None)

    def read(self, candidate: Candidate) -> np.ndarray:
        """Return the levels of any lines of the column."""
        return _levels(self.level_of, codes_of(self.part, self.thresholds, candidate))


def codes_of(part: str, thresholds: np.ndarray | None, candidate: Candidate) -> np.ndarray:
    """Return each line's label, level of a cycle, or stretch between the thresholds."""
    if part == LABEL:
        return candidate.codes
    assert candidate.amounts is not None
    values = candidate.amounts.values
    if thresholds is None:
        return cycles.levels_in(part, values, PLAIN).values
    reached = np.searchsorted(thresholds, values, "right") if thresholds.size > 1 else values >= thresholds[0]
    return np.where(values == values, reached, thresholds.size + 1)


def _levels(level_of: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The few rows of an unknown label count with level 0, so that no sum of the others gives their target away."""
    return np.maximum(level_of, 0).astype(np.intp).take(codes)


def label_axis(column: int, part: str, codes: np.ndarray, rows: np.ndarray, most: int | None = None) -> Axis:
    """Return an axis with a level for each of the commonest labels, and one for all others if they have enough rows."""
    by_rows = np.argsort(-rows, kind="stable")
    common = by_rows[rows[by_rows] >= MIN_ROWS - 1e-6][:most]
    has_pool = rows.sum() - rows[common].sum() >= MIN_ROWS - 1e-6 or not common.size
    level_of = np.where(rows > 0, common.size if has_pool else UNKNOWN, UNKNOWN)
    level_of[common] = np.arange(common.size)
    return Axis(column, part, level_of, _levels(level_of, codes))


def cut_off_axis(column: int, candidate: Candidate, edges: Sequence[Edge]) -> Axis:
    """Return the axis whose level 1 is the amounts from one edge on, or those between two."""
    assert candidate.amounts is not None
    thresholds = bins.thresholds(edges, candidate.amounts.precision).astype(np.float64)
    level_of = np.array([0, 1, 0, 0][: len(edges) + 2])
    return Axis(
        column, CUT_OFF, level_of, _levels(level_of, codes_of(CUT_OFF, thresholds, candidate)), thresholds, edges
    )


@dataclass(frozen=True)
class Distribution:
    """The distinct amounts of a column's lines."""

    values: np.ndarray  # ascending
    rows: np.ndarray  # of evidence
    positions: np.ndarray  # [line]: among the values; one more for NaN

    @classmethod
    def of(cls, amounts: SampledAmounts, evidence: np.ndarray) -> "Distribution":
        """Return that of some lines, each with so many rows."""
        values, positions = np.unique(amounts.values, return_inverse=True)
        known = np.count_nonzero(values == values)
        return cls(values[:known], np.bincount(positions, evidence)[:known], positions)

    def grid_axis(self, column: int, thresholds: np.ndarray, level_of: np.ndarray, ranks: np.ndarray | None) -> Axis:
        """Return the axis with these thresholds."""
        codes = np.append(np.searchsorted(thresholds, self.values, "right"), thresholds.size + 1)
        return Axis(column, GRID, level_of, _levels(level_of.take(codes), self.positions), thresholds, ranks=ranks)


def _near(value: float, below: float, above: float, unit: Unit) -> float:
    return bins.roundest(value - (value - below) / 8, value, value + (above - value) / 8, unit)


def _fence(ascending: np.ndarray, rows: np.ndarray) -> float:
    """Return the amount from which on all count alike. It does not depend on the few greatest."""
    outer, inner = (value_from_top(ascending, rows, rank) for rank in (MIN_ROWS, MIN_ROWS**2))
    return outer if outer == ascending[-1] else min(outer + 2 * (outer - inner), LARGEST)


def knots_of(distribution: Distribution, unit: Unit) -> np.ndarray:
    """Return round amounts between which about equally many rows lie. A value that many rows share counts as few."""
    is_finite = np.abs(distribution.values) < LARGEST
    values = distribution.values[is_finite]
    rows = distribution.rows[is_finite]
    if values.size < 2:
        return values
    low, high = -_fence(-values[::-1], rows[::-1]), _fence(values, rows)
    capped = rows
    for _ in range(4):
        capped = np.minimum(rows, max(capped.sum() / KNOTS, MIN_ROWS))
    count = int(min(KNOTS, capped.sum() / MIN_ROWS))
    reached = np.cumsum(capped)
    positions = np.unique(np.searchsorted(reached, np.arange(1, count) * reached[-1] / max(count, 1)))
    positions = positions[(values[positions] > low) & (values[positions] < high)]
    exact = [low, *values[positions].tolist(), high]
    is_shared = [low == values[0], *(rows[positions] >= MIN_ROWS).tolist(), high == values[-1]]
    beside = [2 * low - exact[1], *exact, 2 * high - exact[-2]]
    rounded = (_near(value, beside[k], beside[k + 2], unit) for k, value in enumerate(exact))
    return np.unique([value if stays else near for value, near, stays in zip(exact, rounded, is_shared, strict=True)])


def with_margin(points: np.ndarray) -> np.ndarray:
    """Return thresholds a little below these, so that a number which went through single precision keeps its side."""
    return points - np.abs(points) * ROUNDING * (points != np.rint(points))


def grid_between(knots: np.ndarray, *, are_whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the thresholds of a fine grid, and the amount that stands for each stretch between them."""
    steps = np.arange(STEPS_BETWEEN_KNOTS) / STEPS_BETWEEN_KNOTS
    starts = np.concatenate([*(low + (high - low) * steps for low, high in itertools.pairwise(knots)), knots[-1:]])
    starts = np.unique(np.ceil(starts) if are_whole else starts)
    middles = np.append((starts[:-1] + starts[1:] - are_whole) / 2, starts[-1])
    return with_margin(starts[1:]), middles


def grid_of_listed(distribution: Distribution) -> tuple[np.ndarray, np.ndarray]:
    """Return thresholds between all of a column's few amounts, and those amounts. The rare outermost ones move in."""
    values = distribution.values.clip(-LARGEST, LARGEST)
    rows = distribution.rows
    if not values.size:
        return values, values
    low, high = value_at(values, rows, MIN_ROWS), value_from_top(values, rows, MIN_ROWS)
    kept = np.unique(values.clip(low, high))
    return kept[:-1] / 2 + kept[1:] / 2, kept
