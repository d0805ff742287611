"""Exact tree SHAP of a sum of decision trees. docs/tree-shap.md defines its two games."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
from numpy.polynomial import legendre

from ..backends import Backend, Runner
from ..backends.arrays import to_host
from ..backends.leaf_operations import conditions_of, leaves_by_length
from ..backends.work import TREE_SHAP
from ..kernels.leaf_paths import FIRST_SCORE, INPUT, LENGTH, LeafGame, LeafPaths
from .decision_trees import DecisionTree, list_paths

VALUE_BITS = 48  # of the sums' 63, for the trees' range. The others hold the terms of many inputs in one column.
WEIGHT_BITS = 62  # for the sum of the Shapley weights over a background
MAX_BATCH_NODES = 2**16  # So many nodes' paths are listed within the processor's cache.
BYTES_PER_NODE = 256  # to list its path, beside the path's own slots
NO_PAIRS = np.zeros((0, 0), np.int32)

InputReader = Callable[[slice], np.ndarray]
"""A function that returns the trees' used inputs for a range of rows, as contiguous [input, row]."""


@cache
def _gauss_legendre(points: int) -> np.ndarray:
    """Return the nodes and the weights of a quadrature on [0, 1], as [point, 2].

    NumPy's nodes are rounded, and then found again by Newton's method, so that no library's last bit shows.
    """
    polynomial = legendre.Legendre.basis(points)
    slope = polynomial.deriv()
    roots = np.rint(legendre.leggauss(points)[0] * 2**30) / 2**30
    for _ in range(3):
        roots -= polynomial(roots) / slope(roots)
    return np.stack([(1 + roots) / 2, 1 / ((1 - roots * roots) * slope(roots) ** 2)], axis=1)


def _quadratures(lengths: set[int]) -> np.ndarray:
    """Return [points, point, 2], with the rules that are exact for paths of these lengths."""
    most_points = (max(lengths) + 1) // 2
    rules = np.zeros((most_points + 1, most_points, 2))
    for points in {(length + 1) // 2 for length in lengths} - {0}:
        rules[points, :points] = _gauss_legendre(points)
    return rules


@cache
def _shapley_weights(length: int, bits: int) -> np.ndarray:
    """Return p! q! / (p + q + 1)! as int64 [p, q], in units of 2^−bits, for p + q up to a path's length."""
    weights = np.zeros((length + 1, length + 1), np.int64)
    for p in range(length + 1):
        for q in range(length + 1 - p):
            divisor = (p + q + 1) * math.comb(p + q, p)
            weights[p, q] = (2**bits + divisor // 2) // divisor
    return weights


def _batches(trees: Sequence[DecisionTree], inputs: int, budget: int) -> list[slice]:
    """Cut the trees into runs whose paths can be listed within a budget. A run has at least one tree."""
    starts = [0]
    nodes = needed = 0
    for position, tree in enumerate(trees):
        own_bytes = tree.left.size * (
            BYTES_PER_NODE + 16 * min(inputs, tree.left.size // 2) + 32 * tree.values.shape[1]
        )
        if nodes and (nodes + tree.left.size > MAX_BATCH_NODES or needed + own_bytes > budget):
            starts.append(position)
            nodes = needed = 0
        nodes += tree.left.size
        needed += own_bytes
    return [*map(slice, starts, [*starts[1:], len(trees)])]


def input_reader(inputs: np.ndarray) -> InputReader:
    """Return the reader of inputs[input, row] that have been read already."""
    return lambda block: np.ascontiguousarray(inputs[:, block])


def used_inputs(trees: Sequence[DecisionTree]) -> np.ndarray:
    """Return the inputs that some tree splits on, in ascending order."""
    return np.unique(np.concatenate([np.unique(tree.inputs[tree.left >= 0]) for tree in trees])).astype(np.int64)


class TreeShap:
    """The solver for one sum of trees. It keeps as many of their paths as fit in half the budget.

    Args:
        constants: What is added to the trees' sum, for each score.
        inputs: The result of `used_inputs`. Rows are given as those inputs alone.
        precision: The type that they are given in: float32 or float64.
        players: For each input, the number of the player that its values are added up under.
        budget: The working memory in bytes.

    Attributes:
        mean_scores: The base of the path-dependent game, for each score.
        spread: A bound on how far a score can lie from the middle of its range.
    """

    def __init__(
        self,
        trees: Sequence[DecisionTree],
        constants: np.ndarray,
        inputs: np.ndarray,
        precision: type,
        players: np.ndarray,
        budget: int,
    ) -> None:
        self._precision = precision
        self._trees = trees
        self._players = players.astype(np.int32)
        self._budget = budget
        self._input_numbers = np.zeros(inputs.max(initial=0) + 1, np.int32)
        self._input_numbers[inputs] = np.arange(inputs.size)
        self.player_count = int(players.max(initial=-1)) + 1

        # Shapley values ignore a constant, so each tree's leaves are measured from the middle of their range.
        self._middles = []
        self.mean_scores = np.array(constants, np.float64)
        spreads = np.zeros(constants.size)
        for tree in trees:
            leaf_values = tree.values[tree.left < 0] * tree.weight
            low, high = leaf_values.min(axis=0), leaf_values.max(axis=0)
            scores = slice(tree.first_score, tree.first_score + low.size)
            self._middles.append((low + high) / 2)
            self.mean_scores[scores] += self._middles[-1]
            spreads[scores] += (high - low) / 2
        self.spread = spreads
        self._units = np.ldexp(1.0, np.frexp(spreads)[1] - VALUE_BITS)
        self._batches = _batches(trees, inputs.size, budget // 4)
        self._kept: dict[int, LeafPaths] = {}
        self._survey()

    def _list_paths(self, batch: slice) -> tuple[LeafPaths, np.ndarray]:
        trees = self._trees[batch]
        scaled = [
            (tree.values * tree.weight - middle) / self._units[tree.first_score : tree.first_score + middle.size]
            for tree, middle in zip(trees, self._middles[batch], strict=True)
        ]
        return list_paths(trees, self._input_numbers, self._precision, np.concatenate(scaled))

    def _survey(self) -> None:
        """List every path once, for the mean scores and the paths' lengths, and keep those that fit."""
        sums = np.zeros(self.mean_scores.size, np.int64)
        lengths: set[int] = set()
        room = self._budget // 2
        self._steps = 0
        for number, batch in enumerate(self._batches):
            paths, reaches = self._list_paths(batch)
            scores = paths.leaves[:, FIRST_SCORE, None] + np.arange(paths.values.shape[1])
            np.add.at(sums, scores, np.rint(paths.values * reaches[:, None]).astype(np.int64))
            lengths.update(np.unique(paths.leaves[:, LENGTH]).tolist())
            self._steps += paths.steps.size
            room -= paths.nbytes
            if room >= 0:
                self._kept[number] = paths
        self.mean_scores += sums * self._units
        self._longest = max(lengths)
        self._quadrature = _quadratures(lengths)

    def _all_paths(self) -> Iterator[LeafPaths]:
        for number, batch in enumerate(self._batches):
            yield self._kept.get(number) or self._list_paths(batch)[0]

    def meeting_pairs(self) -> np.ndarray:
        """Return [player, player]: whether two different players are on one path, without which none can interact."""
        meet = np.zeros((self.player_count, self.player_count), bool)
        for paths in self._all_paths():
            for length, leaves in leaves_by_length(paths):
                players = self._players[paths.tests[conditions_of(paths, leaves, length), INPUT]]
                for slot in range(length):
                    meet[players[slot], players[:slot]] = True
        np.fill_diagonal(meet, False)
        return meet | meet.T

    def _game(self, background: np.ndarray | None, pair_columns: np.ndarray) -> LeafGame:
        if background is None:
            background = np.zeros((self._players.size, 0), self._precision)
            weights, weight_unit = np.zeros((0, 0), np.int64), 0.0
        else:
            bits = WEIGHT_BITS - background.shape[1].bit_length()
            weights, weight_unit = _shapley_weights(self._longest, bits), 2.0**-bits / background.shape[1]
        scores = self.mean_scores.size
        return LeafGame(background, self._quadrature, weights, weight_unit, self._players, pair_columns, scores)

    def row_blocks(self, rows: int, lines: int) -> list[slice]:
        """Cut some rows into blocks whose inputs, with so many lines of results, fit in a quarter of the budget."""
        length = max(1, self._budget // 4 // (8 * (lines + 2 * self._players.size + 1)))
        return [slice(first, min(first + length, rows)) for first in range(0, rows, length)]

    def solve(
        self,
        read_inputs: InputReader,
        rows: int,
        runner: Runner,
        background: np.ndarray | None = None,
        pair_columns: np.ndarray = NO_PAIRS,
    ) -> np.ndarray:
        """Return some rows' Shapley values as [player, score, row], or their interactions as [column, score, row].

        Args:
            background: The used inputs of some rows, as [input, row], for the interventional game.
            pair_columns: For interactions, int32 [player, player]: the column of a pair, or −1 to leave it out.
        """
        game = self._game(background, pair_columns)
        columns = int(pair_columns.max()) + 1 if game.has_pairs else self.player_count
        results = np.empty((columns, game.scores, rows))
        lines = columns * game.scores
        gpu_pays = TREE_SHAP.pays(runner.hardware, self._steps * rows)

        def add_up(inputs: np.ndarray, backend: Backend) -> np.ndarray:
            placed = backend.put_inputs(inputs)
            sums = backend.xp.zeros((lines, inputs.shape[1]), np.int64)
            for paths in self._all_paths():
                backend.add_leaf_terms(paths, game, placed, sums)
            return to_host(sums).reshape(columns, game.scores, -1)

        for block in self.row_blocks(rows if lines else 0, lines):
            sums = runner.run(partial(add_up, read_inputs(block)), gpu_pays=gpu_pays)
            np.multiply(sums, self._units[:, None], out=results[:, :, block])
        return results
