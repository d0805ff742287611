"""A back end's solver for the games of trees' leaves, in its plain version. `kernels/leaf_paths.py` has the words."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from ..kernels.leaf_paths import COVER, FIRST_SCORE, HIGH, INPUT, LENGTH, LOW, START, LeafGame, LeafPaths
from .arrays import Array
from .table_operations import TableOperations

CHUNK_CELLS = 2**18  # about the most elements of a temporary array


def leaves_by_length(paths: LeafPaths) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each length of a path, with the positions of the leaves that have it."""
    lengths = paths.leaves[:, LENGTH]
    for length in np.unique(lengths).tolist():
        yield length, np.flatnonzero(lengths == length)


def conditions_of(paths: LeafPaths, leaves: np.ndarray, length: int) -> np.ndarray:
    """Return the conditions [slot, leaf] of some leaves whose paths have one length."""
    return paths.steps[paths.leaves[leaves, START] + np.arange(length)[:, None]]


def _are_met(paths: LeafPaths, conditions: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return [slot, leaf, row]: whether each row of inputs[input, row] meets each of conditions[slot, leaf]."""
    input_numbers, takes_missing, label_sets = np.moveaxis(paths.tests[conditions], -1, 0)
    numbers = inputs[input_numbers]
    is_met = (numbers >= paths.numbers[conditions, LOW, None]) & (numbers <= paths.numbers[conditions, HIGH, None])
    has_labels = label_sets >= 0
    other = 8 * paths.label_sets.shape[1] - 1
    labels = numbers[has_labels]
    codes = np.where((labels > -1) & (labels < other), labels, other).astype(np.int64)
    is_met[has_labels] = paths.label_sets[label_sets[has_labels, None], codes >> 3] >> (codes & 7) & 1
    return np.where(np.isnan(numbers), takes_missing[..., None] == 1, is_met)


def _path_dependent_shares(covers: np.ndarray, is_met: np.ndarray, terms: np.ndarray, game: LeafGame) -> np.ndarray:
    """Return the shares [term, leaf, row], given covers[slot, leaf, 1] and terms[member, term]."""
    points = (len(covers) + 1) // 2
    shares = 0.0
    for node, weight in game.quadrature[points, :points]:
        if_unmet = covers * (1 - node)
        if_met = if_unmet + node
        product = reduce(np.multiply, np.where(is_met, if_met, if_unmet), weight)
        gains = np.where(is_met, (1 - covers) / if_met, -1 / (1 - node))
        shares = shares + reduce(np.multiply, gains[terms], product)
    return np.asarray(shares)


def _interventional_shares(is_met: np.ndarray, others: np.ndarray, terms: np.ndarray, game: LeafGame) -> np.ndarray:
    """Return the shares [term, leaf, row], given others[slot, leaf, row]: which conditions the background meets."""
    both_fail = (~is_met).transpose(1, 2, 0).astype(np.float32) @ (~others).transpose(1, 0, 2).astype(np.float32)
    leaf, row, other = np.nonzero(both_fail == 0)
    roles = is_met[:, leaf, row].astype(np.int8) - others[:, leaf, other]  # 1 if the input must be the row's own
    needed, barred = (roles > 0).sum(axis=0), (roles < 0).sum(axis=0)
    sums = np.zeros((terms.shape[1], *is_met.shape[1:]), np.int64)
    for term_sums, members in zip(sums, terms.T, strict=True):
        own = roles[members]
        weights = game.weights[needed - (own > 0).sum(axis=0), barred - (own < 0).sum(axis=0)]
        np.add.at(term_sums, (leaf, row), own.prod(axis=0) * weights)
    return sums * game.weight_unit


def _add_terms(paths: LeafPaths, game: LeafGame, leaves: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """Add the terms of some leaves whose paths have one length to out[column × score, row]."""
    length = paths.leaves[leaves[0], LENGTH]
    conditions = conditions_of(paths, leaves, length)
    terms = np.array(np.tril_indices(length, -1) if game.has_pairs else [np.arange(length)])
    is_met = _are_met(paths, conditions, inputs)
    if game.background.shape[1]:
        shares = _interventional_shares(is_met, _are_met(paths, conditions, game.background), terms, game)
    else:
        shares = _path_dependent_shares(paths.numbers[conditions, COVER, None], is_met, terms, game)
    players = game.players[paths.tests[conditions, INPUT]][terms]
    columns = game.pair_columns[players[0], players[1]] if game.has_pairs else players[0]
    is_wanted = columns >= 0
    for score, values in enumerate(paths.values[leaves].T):
        lines = columns * game.scores + paths.leaves[leaves, FIRST_SCORE] + score
        np.add.at(out, lines[is_wanted], np.rint(shares * values[:, None]).astype(np.int64)[is_wanted])


class LeafOperations(TableOperations):
    """The solver for trees' leaves, which `cpu` and `cuda` override with kernels that give the same bits."""

    def put_inputs(self, inputs: np.ndarray) -> Array:
        """Return some rows' inputs as `add_leaf_terms` takes them."""
        return self.put(inputs)

    def add_leaf_terms(self, paths: LeafPaths, game: LeafGame, inputs: Array, out: Array) -> None:
        """Add each leaf's terms for the rows of inputs[input, row] to int64 out[column × score, row].

        Both arrays are contiguous, and lie where `put` places them. The paths and the game are in main memory.
        """
        for length, leaves in leaves_by_length(paths):
            if not game.term_count(length):
                continue
            cells = max(length, game.term_count(length)) * max(1, game.background.shape[1])
            block_rows = max(1, min(inputs.shape[1], CHUNK_CELLS // cells))
            chunk_count = min(leaves.size, -(-leaves.size * cells * block_rows // CHUNK_CELLS))
            for first in range(0, inputs.shape[1], block_rows):
                rows = slice(first, first + block_rows)
                for chunk in np.array_split(leaves, chunk_count):
                    _add_terms(paths, game, chunk, inputs[:, rows], out[:, rows])
