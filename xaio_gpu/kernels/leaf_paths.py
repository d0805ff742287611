"""The leaves of decision trees as small games, in the flat arrays that the kernels take.

A row reaches a leaf if it meets one *condition* for each input that the leaf's path splits on. Those inputs are the
leaf's players, and each has a *slot* on the path. A *term* is one slot, or for interactions a pair of slots.
docs/tree-shap.md gives the formulas for a term's *share* of the leaf's value.

A share times the leaf's value is rounded to an integer, so the leaves may be added up in any order.
"""

from typing import NamedTuple

import numpy as np

# The columns of the arrays of `LeafPaths`. leaves.cu repeats them.
START, LENGTH, FIRST_SCORE = range(3)
INPUT, TAKES_MISSING, LABEL_SET = range(3)
LOW, HIGH, COVER = range(3)


class LeafPaths(NamedTuple):
    """Some leaves, with the conditions on their paths. Leaves that are neighbours in a tree are neighbours here."""

    leaves: np.ndarray  # int64 [leaf, 3]: the start and the length of its run in `steps`, and its first score
    values: np.ndarray  # [leaf, score]: in units of the integer sums
    steps: np.ndarray  # int32: for each leaf, the condition in each slot
    tests: np.ndarray  # int32 [condition, 3]: its input, whether NaN meets it, and its row of `label_sets` or −1
    numbers: np.ndarray  # [condition, 3]: the least and the greatest input that meet it, and its share of the cover
    label_sets: np.ndarray  # uint8 [set, byte]: a bit for each label's code. The last bit stands for any other input.

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(array.nbytes for array in self)


class LeafGame(NamedTuple):
    """Which game the leaves play, and where the terms go in the sums [column × score, row]."""

    background: np.ndarray  # [input, row]; with no rows, the game is the path-dependent one
    quadrature: np.ndarray  # [points, point, 2]: the nodes and the weights of the Gauss-Legendre rules on [0, 1]
    weights: np.ndarray  # int64 [p, q]: p! q! / (p + q + 1)!, in units of `weight_unit` × the background's rows
    weight_unit: float
    players: np.ndarray  # int32 [input]: the column of its Shapley value
    pair_columns: np.ndarray  # int32 [player, player]: the column of their interaction, or −1; empty for values
    scores: int

    @property
    def has_pairs(self) -> bool:
        """Whether the terms are pairs of slots."""
        return bool(self.pair_columns.size)

    def term_count(self, length: int) -> int:
        """Return the number of terms of a leaf with so many slots."""
        return length * (length - 1) // 2 if self.has_pairs else length
