"""The axes of the surrogate's tables. An axis reads a column by its labels, on a grid, or by the side of a cut-off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..backends import NUMPY
from ..common.forking import cached_property
from ..encoding import bins, cycles
from ..encoding.bins import Edge
from .sample import MIN_EVIDENCE, Candidate

LABEL = "label"
GRID = "grid"
CUT_OFF = "cut-off"
UNKNOWN = -1  # the level of a label that too few rows have


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of a table. It turns a column's value into a code, by `codes_of`, and that code into a level."""

    column: int  # the column's position
    part: str  # what is read of the column: LABEL, GRID, CUT_OFF, or the name of a calendar cycle
    level_of: np.ndarray  # [code]: its level, or UNKNOWN
    levels: np.ndarray  # [record], in the type that `level_type` gives
    thresholds: np.ndarray | None = None  # for GRID and CUT_OFF: the amounts at which the code rises
    edges: Sequence[Edge] = ()  # for CUT_OFF: the thresholds as the user sees them
    ranks: np.ndarray | None = None  # [level], if the levels are ordered: from 0 to 1, with NaN for "no amount"

    @cached_property
    def size(self) -> int:
        """The number of levels."""
        return int(self.level_of.max()) + 1

    def merged(self, new_levels: np.ndarray) -> "Axis":
        """Return the axis in which each level k has become new_levels[k]. If any level changes, the order is lost."""
        if (new_levels == np.arange(new_levels.size)).all():
            return self
        level_of = np.where(self.level_of == UNKNOWN, UNKNOWN, new_levels[self.level_of])
        return replace(self, level_of=level_of, levels=levels_of(new_levels, self.levels), ranks=None)

    def read(self, candidate: Candidate) -> np.ndarray:
        """Return the levels of other records of the same column, such as held-out ones."""
        return levels_of(self.level_of, codes_of(self.part, self.thresholds, candidate))


def codes_of(part: str, thresholds: np.ndarray | None, candidate: Candidate) -> np.ndarray:
    """Return each record's label, its level in a calendar cycle, or its interval between the thresholds.

    A record without an amount gets the code after that of the last interval.
    """
    if part == LABEL:
        return candidate.codes
    assert candidate.amounts is not None
    values = candidate.amounts.values
    if thresholds is None:
        return cycles.cycle_levels(part, values, NUMPY).values
    intervals = np.searchsorted(thresholds, values, "right") if thresholds.size > 1 else values >= thresholds[0]
    return np.where(np.isnan(values), thresholds.size + 1, intervals)


def level_type(size: int) -> type:
    """Return the type of the records' levels or cells, if there are so many. Each type needs its own kernels."""
    return np.int16 if size < 2**15 else np.int32


def levels_of(level_of: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the level of each code.

    The few rows of an unknown label count with level 0, so that no sum over the other rows gives their target away.
    """
    return np.maximum(level_of, 0).astype(level_type(level_of.max() + 1)).take(codes)


def label_axis(column: int, part: str, codes: np.ndarray, rows: np.ndarray) -> Axis:
    """Return an axis with a level for each label that has enough rows[code], the commonest first.

    The other labels share a last level if they have enough rows together, and are otherwise unknown.
    """
    by_rows = np.argsort(-rows, kind="stable")
    common = by_rows[rows[by_rows] >= MIN_EVIDENCE]
    has_pool = rows.sum() - rows[common].sum() >= MIN_EVIDENCE or not common.size
    level_of = np.where(rows > 0, common.size if has_pool else UNKNOWN, UNKNOWN)
    level_of[common] = np.arange(common.size)
    return Axis(column, part, level_of, levels_of(level_of, codes))


def cut_off_axis(column: int, candidate: Candidate, edges: Sequence[Edge]) -> Axis:
    """Return an axis of two levels. Level 1 holds the amounts from one edge upwards, or those between two edges."""
    assert candidate.amounts is not None
    thresholds = bins.thresholds(edges, candidate.amounts.precision).astype(np.float64)
    level_of = np.array([0, 1, 0, 0][: len(edges) + 2])
    levels = levels_of(level_of, codes_of(CUT_OFF, thresholds, candidate))
    return Axis(column, CUT_OFF, level_of, levels, thresholds, edges)
