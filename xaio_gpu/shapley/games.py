"""A table as a cohort game: a coalition is worth the table's mean over the rows that match on its players."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.packed_tables import TableAxis, TableLayer


def subsets(items: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Yield every subset, the smallest first."""
    return itertools.chain.from_iterable(itertools.combinations(items, size) for size in range(len(items) + 1))


def _at_any(free: Collection[int], shape: Sequence[int]) -> tuple[slice, ...]:
    """Return the index of the cells that have any value on just these axes, in a table with levels of this shape."""
    return tuple(slice(size, None) if axis in free else slice(size) for axis, size in enumerate(shape))


def cohort_sums(by_cell: np.ndarray) -> np.ndarray:
    """Return the sums of all cohorts: each axis gains a last level, which adds up its others."""
    for axis in range(by_cell.ndim):
        by_cell = np.concatenate([by_cell, by_cell.sum(axis=axis, keepdims=True)], axis=axis)
    return by_cell


def cohort_worths(table: np.ndarray, weight_sum: np.ndarray) -> np.ndarray:
    """Return the worths of all cohorts of table[target, *levels], given the weight of the rows in each cell.

    A cohort without rows takes the values of its free axes from all rows.
    """
    worths = np.empty((len(table), *(size + 1 for size in weight_sum.shape)))
    shares = weight_sum / weight_sum.sum() if weight_sum.any() else np.full(weight_sum.shape, 1 / weight_sum.size)
    everything = range(weight_sum.ndim)

    def summed(weights: np.ndarray, free: tuple[int, ...]) -> np.ndarray:
        return (table * weights).sum(axis=tuple(1 + axis for axis in free), keepdims=True)

    for free in subsets(everything):
        means = table
        if free:
            sizes = shares.sum(axis=free, keepdims=True)
            means = summed(shares, free) / (sizes + (sizes == 0))
            if not sizes.all():
                fixed = tuple(axis for axis in everything if axis not in free)
                means = np.where(sizes > 0, means, summed(shares.sum(axis=fixed, keepdims=True), free))
        worths[:, *_at_any(free, weight_sum.shape)] = means
    return worths


@dataclass(frozen=True, eq=False)
class TableGame:
    """The worths of all cohorts of one table. A player owns one axis or several."""

    axes: tuple[TableAxis, ...]
    owners: tuple[int, ...]  # each axis's player
    worths: np.ndarray  # [target, *(levels + 1)]
    rows: np.ndarray | None = None  # of each cohort, if the table is an interaction

    @property
    def players(self) -> list[int]:
        """Each once."""
        return list(dict.fromkeys(self.owners))

    def worth_of(self, coalition: Collection[int]) -> np.ndarray:
        """Return what a coalition is worth in each cell, in a shape that broadcasts to that of `worths`."""
        return self.worths[:, *(slice(None) if owner in coalition else slice(-1, None) for owner in self.owners)]

    def index(self, together: Sequence[int]) -> np.ndarray:
        """Return in each cell the Shapley value of one player, or the Shapley interaction index of several."""
        others = [player for player in self.players if player not in together]
        found = np.zeros(self.worths.shape)
        for coalition in subsets(others):
            change: np.ndarray | float = 0.0
            for joining in subsets(together):
                change = change + (-1) ** (len(together) - len(joining)) * self.worth_of(coalition + joining)
            found += change / ((len(others) + 1) * math.comb(len(others), len(coalition)))
        return found

    def shapley_values(self) -> list[TableLayer]:
        """Return each player's."""
        return [(player, self.index([player])) for player in self.players]
