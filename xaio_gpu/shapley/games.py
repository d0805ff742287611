"""A table as a cohort game: a coalition is worth the table's mean over the rows that match on its players.

An array over a table's cohorts has one more level on each axis than the table. That last level means "any value", and
the axis is then called *free*.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.packed_tables import TableAxis


def subsets(items: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Yield every subset of the items, the smallest first."""
    return itertools.chain.from_iterable(itertools.combinations(items, size) for size in range(len(items) + 1))


def _cohort_slices(free: Collection[int], shape: Sequence[int]) -> tuple[slice, ...]:
    """Return the slices that select the cohorts in which exactly these axes are free, for a table of this shape."""
    return tuple(slice(size, None) if axis in free else slice(size) for axis, size in enumerate(shape))


def cohort_sums(by_cell: np.ndarray) -> np.ndarray:
    """Return the sums of all cohorts, given those of the cells."""
    for axis in range(by_cell.ndim):
        by_cell = np.concatenate([by_cell, by_cell.sum(axis=axis, keepdims=True)], axis=axis)
    return by_cell


def cohort_worths(table: np.ndarray, cell_weights: np.ndarray) -> np.ndarray:
    """Return the worths of all cohorts of table[target, *levels], given the weight of the rows in each cell.

    For a cohort without rows, the free axes are averaged over all rows instead.
    """
    shape = cell_weights.shape
    worths = np.empty((len(table), *(size + 1 for size in shape)))
    shares = cell_weights / cell_weights.sum() if cell_weights.any() else np.full(shape, 1 / cell_weights.size)
    all_axes = range(cell_weights.ndim)
    subset_shares = {free: shares.sum(axis=free, keepdims=True) for free in subsets(all_axes)}
    weighted = table * shares
    worths[:, *_cohort_slices((), shape)] = table
    for free, cohort_shares in list(subset_shares.items())[1:]:
        table_axes = tuple(1 + axis for axis in free)
        means = weighted.sum(axis=table_axes, keepdims=True)
        if cohort_shares.all():
            means /= cohort_shares
        else:
            free_shares = subset_shares[tuple(axis for axis in all_axes if axis not in free)]
            over_all_rows = (table * free_shares).sum(axis=table_axes, keepdims=True)
            means = np.divide(means, cohort_shares, out=over_all_rows, where=cohort_shares > 0)
        worths[:, *_cohort_slices(free, shape)] = means
    return worths


@dataclass(frozen=True, eq=False)
class TableGame:
    """The game of one table, as the worths of all its cohorts. A player owns one axis or several."""

    axes: tuple[TableAxis, ...]
    owners: tuple[int, ...]  # each axis's player
    worths: np.ndarray  # [target, *(levels + 1)]
    rows: np.ndarray | None = None  # [*(levels + 1)]: each cohort's fitted rows; None for a main effect or a proxy game

    @property
    def players(self) -> list[int]:
        """The players, without repeats."""
        return list(dict.fromkeys(self.owners))

    def worth_of(self, coalition: Collection[int]) -> np.ndarray:
        """Return what a coalition is worth in each cell, in a shape that broadcasts to that of `worths`."""
        return self.worths[:, *(slice(None) if owner in coalition else slice(-1, None) for owner in self.owners)]

    def interaction_indices(self, groups: Iterable[Sequence[int]]) -> Iterator[np.ndarray]:
        """Yield the Shapley interaction index of each group of players, in each cell.

        That of a single player is its Shapley value.
        """
        everyone = self.players
        worths = {frozenset(coalition): self.worth_of(coalition) for coalition in subsets(everyone)}
        for players in groups:
            others = [player for player in everyone if player not in players]
            joinings = list(subsets(players))[1:]
            total = np.zeros(self.worths.shape)
            for coalition in subsets(others):
                # The signs are those of an even number of players. For an odd number, the weight makes up for that.
                difference = worths[frozenset(coalition)]
                for joining in joinings:
                    worth = worths[frozenset(coalition + joining)]
                    difference = difference - worth if len(joining) % 2 else difference + worth
                total += difference / (
                    (-1) ** len(players) * (len(others) + 1) * math.comb(len(others), len(coalition))
                )
            yield total
