"""The shares of one leaf's terms, for up to 64 cases at a time. A *case* is a set of conditions that a row meets.

Cases are held by slot: bit i of `met[slot, word]` says whether case 64 × word + i meets that slot's condition.
`backends/leaf_operations.py` has the plain versions, with the same operations in the same order.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import inlined, subroutine
from .lanes import LANES, broadcast, choose, load, lowest_bit, store
from .leaf_paths import COVER, INPUT, LENGTH, START, LeafGame, LeafPaths

WORD = 64  # cases
IF_MET, IF_UNMET, GAIN = range(3)
ZERO: Any = np.int64(0)  # Given a literal 0 as an argument, Numba would compile a function once more.


class LeafWork(NamedTuple):
    """One thread's working memory for one leaf at a time."""

    terms: np.ndarray  # int64 [term, 3]: its slot, its second slot or −1, and its column
    met: np.ndarray  # int64 [slot, word]: the cases of the explained rows
    others: np.ndarray  # int64 [slot, word]: the cases of the background
    other_rows: np.ndarray  # int64 [case]: the background's rows that have it
    other_failures: np.ndarray  # int64 [case]: the conditions that it fails
    factors: np.ndarray  # [point, slot, 3]: the slot's factor if it is met and if not, and its gain if it is met
    unmet_gains: np.ndarray  # [point]
    products: np.ndarray  # [point × LANES]
    failed_slots: np.ndarray  # int64 [slot]
    sums: np.ndarray  # int64 [term]
    shares: np.ndarray  # [term × WORD]: the result

    @classmethod
    def empty(cls, game: LeafGame, length: int, cases: int) -> "LeafWork":
        """Return the memory for paths of up to this length, and for up to so many cases of the explained rows."""
        terms = game.term_count(length)
        others = game.background.shape[1]
        points = (length + 1) // 2
        return cls(
            terms=np.empty((terms, 3), np.int64),
            met=np.empty((length, cases // WORD + 1), np.int64),
            others=np.empty((length, others // WORD + 1), np.int64),
            other_rows=np.empty(others, np.int64),
            other_failures=np.empty(others, np.int64),
            factors=np.empty((points, length, 3)),
            unmet_gains=np.empty(points),
            products=np.empty(points * LANES),
            failed_slots=np.empty(length, np.int64),
            sums=np.empty(terms, np.int64),
            shares=np.empty(terms * WORD),
        )


@inlined
def list_terms(paths: LeafPaths, game: LeafGame, leaf: int, terms: np.ndarray) -> int:
    """Fill `terms` with the leaf's terms that have a column, and return their number."""
    start = paths.leaves[leaf, START]
    count = 0
    for slot in range(paths.leaves[leaf, LENGTH]):
        player = game.players[paths.tests[paths.steps[start + slot], INPUT]]
        if not game.pair_columns.size:
            terms[count, 0], terms[count, 1], terms[count, 2] = slot, -1, player
            count += 1
            continue
        for second in range(slot):
            column = game.pair_columns[player, game.players[paths.tests[paths.steps[start + second], INPUT]]]
            if column >= 0:
                terms[count, 0], terms[count, 1], terms[count, 2] = slot, second, column
                count += 1
    return count


@inlined
def prepare_factors(paths: LeafPaths, game: LeafGame, leaf: int, work: LeafWork) -> None:
    """Compute the leaf's factors and gains at each node of its quadrature."""
    start, length = paths.leaves[leaf, START], paths.leaves[leaf, LENGTH]
    points = (length + 1) // 2
    for point in range(points):
        node = game.quadrature[points, point, 0]
        work.unmet_gains[point] = -1 / (1 - node)
        for slot in range(length):
            cover = paths.numbers[paths.steps[start + slot], COVER]
            if_unmet = cover * (1 - node)
            work.factors[point, slot, IF_UNMET] = if_unmet
            work.factors[point, slot, IF_MET] = if_unmet + node
            work.factors[point, slot, GAIN] = (1 - cover) / (if_unmet + node)


@subroutine
def path_dependent_shares(game: LeafGame, work: LeafWork, length: int, terms: int, word: int, cases: int) -> None:
    """Fill `work.shares` for the first `cases` cases of a word. `prepare_factors` must have been called."""
    points = (length + 1) // 2
    factors, products, unmet_gains, met = work.factors, work.products, work.unmet_gains, work.met
    for first in range(0, cases, LANES):
        for point in range(points):
            product = broadcast(game.quadrature[points, point, 1])
            for slot in range(length):
                bits = met[slot, word] >> first
                product = product * choose(bits, factors[point, slot, IF_MET], factors[point, slot, IF_UNMET])
            store(products, point * LANES, product)
        for term in range(terms):
            slot, second = work.terms[term, 0], work.terms[term, 1]
            bits = met[slot, word] >> first
            share = broadcast(0.0)
            for point in range(points):
                part = load(products, point * LANES) * choose(bits, factors[point, slot, GAIN], unmet_gains[point])
                if second >= 0:
                    part = part * choose(met[second, word] >> first, factors[point, second, GAIN], unmet_gains[point])
                share = share + part
            store(work.shares, term * WORD + first, share)


@inlined
def count_failures(work: LeafWork, length: int, others: int) -> None:
    """Count the conditions that each case of the background fails."""
    for other in range(others):
        failures = length
        for slot in range(length):
            failures -= work.others[slot, other >> 6] >> (other & 63) & 1
        work.other_failures[other] = failures


@inlined
def _role(work: LeafWork, slot: int, word: int, case: int, other: int) -> int:
    """Return 1 if the leaf is reached only with the row's own input, −1 if only with the other row's, and else 0."""
    return (work.met[slot, word] >> case & 1) - (work.others[slot, other >> 6] >> (other & 63) & 1)


@inlined
def _add_weights(game: LeafGame, work: LeafWork, terms: int, word: int, case: int, failures: int, other: int) -> None:
    """Add to `work.sums` the weights of a case against one of the background that meets all that it fails."""
    for term in range(terms):
        role = _role(work, work.terms[term, 0], word, case, other)
        needed = work.other_failures[other] - (role > 0)
        barred = failures - (role < 0)
        if work.terms[term, 1] >= 0:
            second_role = _role(work, work.terms[term, 1], word, case, other)
            needed -= second_role > 0
            barred -= second_role < 0
            role *= second_role
        work.sums[term] += role * work.other_rows[other] * game.weights[needed, barred]


@subroutine
def interventional_shares(
    game: LeafGame, work: LeafWork, length: int, terms: int, word: int, cases: int, others: int
) -> None:
    """Fill `work.shares` for the first `cases` cases of a word, against `others` cases of the background."""
    for case in range(cases):
        failures = ZERO
        for slot in range(length):
            work.failed_slots[failures] = slot
            failures += 1 - (work.met[slot, word] >> case & 1)
        for term in range(terms):
            work.sums[term] = 0
        for first in range(0, others, WORD):
            partners = -1 if others - first >= WORD else (1 << (others - first)) - 1
            for failure in range(failures):
                partners &= work.others[work.failed_slots[failure], first >> 6]
            while partners:
                _add_weights(game, work, terms, word, case, failures, first + lowest_bit(partners))
                partners &= partners - 1
        for term in range(terms):
            work.shares[term * WORD + case] = work.sums[term] * game.weight_unit
