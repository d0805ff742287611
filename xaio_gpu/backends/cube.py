"""The layout of a cube: every cohort of every coalition of r features, in one flat array.

The array starts as the *leaves*, one cell per combination of levels, with feature 0 the fastest axis. Then each
feature from r−1 down to 0 gets one pass: the array so far is viewed as [.., levels, run] and summed over the middle
axis, and the sums are appended as that feature's *tail*. The tail holds the cohorts that leave the feature out. After
r passes there are Π(levels + 1) cells, and nothing has been copied.

Each cell is then replaced by its weighted worth, and the passes run backwards, adding each tail's cells to those they
were made of. A leaf ends with the sum over all its coalitions. Feature j's tail, put through the remaining backward
passes too, ends with the sums over the coalitions without j.

Several groups share one array, as its fastest axis.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .arrays import Array


def cell_count(levels: Sequence[int]) -> int:
    """Return the number of cells in the cube of features with these numbers of levels."""
    return math.prod(count + 1 for count in levels)


class Cube:
    """The positions of the cells and passes in the cube of features with these numbers of levels."""

    def __init__(self, levels: Sequence[int]) -> None:
        self.levels = list(levels)
        self.cells = cell_count(levels)
        # leaves[j] is the product of the first j numbers of levels, and tails[j] is where feature j's tail starts.
        self.leaves = [math.prod(levels[:j]) for j in range(len(levels) + 1)]
        self.tails = [self.leaves[j + 1] * cell_count(levels[j + 1 :]) for j in range(len(levels))]

    def sums(self, groups: int) -> Iterator[tuple[int, int, int]]:
        """Yield each forward pass as (size, levels, run), for an array that holds the cubes of so many groups.

        A pass views the first `size` elements as [.., levels, run], and appends their sums over the middle axis.
        """
        for j in reversed(range(len(self.levels))):
            yield self.tails[j] * groups, self.levels[j], self.leaves[j] * groups

    def spreads(self, groups: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield each backward pass as (first, size, levels, run), for an array that holds the cubes of so many groups.

        A pass views the `size` elements from `first` as [.., levels, run], and adds the elements that follow them to
        every level.
        """
        passes = list(self.sums(groups))[::-1]
        for j, (tail, levels, run) in enumerate(passes):
            yield 0, tail, levels, run
            for size, outer_levels, outer_run in passes[j + 1 :]:
                yield tail, size // levels, outer_levels, outer_run // levels

    def sizes(self) -> np.ndarray:
        """Return [cell]: how many features the cell fixes, which is the size of its coalition within the cube."""
        sizes = np.full(self.cells, len(self.levels), np.uint8)
        for size, levels, run in self.sums(1):
            first_level = sizes[:size].reshape(-1, levels, run)[:, 0]
            sizes[size : size + size // levels] = first_level.ravel() - 1
        return sizes

    def without(self, leaf: Array, j: int) -> Array:
        """Return the cell that ends up with the leaf's sum over the coalitions without feature j."""
        return self.tails[j] + leaf // self.leaves[j + 1] * self.leaves[j] + leaf % self.leaves[j]
