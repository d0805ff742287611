"""The layout of a cube: every cohort of every coalition of r features, in one flat array.

The array starts as the *leaves*, one cell per combination of levels, with feature 0 the fastest axis. Then each
feature from r−1 down to 0 gets one pass: the array so far is seen as [.., levels, run] and summed over the middle
axis, and the sums are appended as that feature's *tail*. The tail holds the cohorts that leave the feature out. After
r passes there are Π(levels + 1) cells, and nothing has been copied.

Each cell is then replaced by its weighted worth, and the passes run backwards, adding each tail's cells to those they
were made of. A leaf ends with the sum over all its coalitions. Feature j's tail, put through the remaining backward
passes too, ends with the sums over the coalitions without j.

Several groups share one array, as its fastest axis.

The smoothed engine's prior is built in a second array, the *grid*: one axis per feature, feature 0 the fastest, with
"any" in place 0 and the levels after it. Each term's table goes into the cells that fix just its features, and adding
"any" to the levels along every axis then gives each cell the sum of the terms within it.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .arrays import Array


def cell_count(levels: Sequence[int]) -> int:
    """The size of the cube of these features."""
    return math.prod(count + 1 for count in levels)


class Cube:
    """Places in the cube of features with these numbers of levels."""

    def __init__(self, levels: Sequence[int]) -> None:
        self.levels = list(levels)
        self.cells = cell_count(levels)
        self.leaves = [math.prod(levels[:j]) for j in range(len(levels) + 1)]
        self.tails = [self.leaves[j + 1] * cell_count(levels[j + 1 :]) for j in range(len(levels))]

    def sums(self, groups: int) -> Iterator[tuple[int, int, int]]:
        """The forward passes, as (size, levels, run)."""
        for j in reversed(range(len(self.levels))):
            yield self.tails[j] * groups, self.levels[j], self.leaves[j] * groups

    def spreads(self, groups: int) -> Iterator[tuple[int, int, int, int]]:
        """The backward passes, as (first, size, levels, run)."""
        passes = list(self.sums(groups))[::-1]
        for j, (tail, levels, run) in enumerate(passes):
            yield 0, tail, levels, run
            for size, outer_levels, outer_run in passes[j + 1 :]:
                yield tail, size // levels, outer_levels, outer_run // levels

    def sizes(self) -> np.ndarray:
        """How many features each cell fixes."""
        sizes = np.full(self.cells, len(self.levels), np.uint8)
        for size, levels, run in self.sums(1):
            first_level = sizes[:size].reshape(-1, levels, run)[:, 0]
            sizes[size : size + size // levels] = first_level.ravel() - 1
        return sizes

    def without(self, leaf: Array, j: int) -> Array:
        """The cell that ends with the leaf's sum over the coalitions without feature j."""
        return self.tails[j] + leaf // self.leaves[j + 1] * self.leaves[j] + leaf % self.leaves[j]

    def grid_places(self) -> np.ndarray:
        """Each cell's place in the grid."""
        places = np.zeros(1, np.int32)
        for levels in reversed(self.levels):
            any_level = places * (levels + 1)
            each_level = any_level[:, None] + np.arange(1, levels + 1, dtype=np.int32)
            places = np.concatenate([each_level.ravel(), any_level])
        return places

    def term_cells(self, term: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a row of `Prior.terms`: the grid cells that fix just its inner features, and those features' part of
        each one's place in the term's table."""
        cells = np.zeros(1, np.int64)
        places = np.zeros(1, np.int64)
        for j, stride in term[2:].reshape(3, 2).tolist():
            if stride and j < len(self.levels):
                codes = np.arange(self.levels[j])
                cells = np.add.outer(cells, (codes + 1) * cell_count(self.levels[:j])).ravel()
                places = np.add.outer(places, codes * stride).ravel()
        return cells, places

    def lifts(self, terms: np.ndarray) -> np.ndarray:
        """[block, 3]: the first cell, levels and run of each block of the grid in which "any" is added to the levels.

        Blocks whose higher axes fix a set of features that no term has are still all 0, and are left out.
        """
        r = len(self.levels)
        term_masks = terms[:, 0]
        blocks = [np.zeros((0, 3), np.int64)]
        fixed = np.zeros(1, np.int64)  # per block: the features that its higher axes fix, as a mask
        for j in reversed(range(r)):
            levels = self.levels[j]
            run = cell_count(self.levels[:j])
            higher_axes = 2**r - 2 ** (j + 1)
            has_term = np.zeros(2**r, bool)
            has_term[term_masks & higher_axes] = True
            first = np.flatnonzero(has_term[fixed]) * run * (levels + 1)
            blocks.append(np.stack([first, np.full_like(first, levels), np.full_like(first, run)], axis=1))
            fixed = np.add.outer(fixed, [0] + [1 << j] * levels).ravel()
        return np.concatenate(blocks[::-1])
