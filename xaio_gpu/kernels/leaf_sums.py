"""The sums of leaves' terms over a block of rows.

Rows that meet the same conditions get the same terms, and many rows do. So neighbouring leaves with at most `KEY_BITS`
conditions among them form a *bundle*. A row's *key* has a bit for each of those conditions. The distinct keys are the
bundle's patterns, and for each leaf those fall into still fewer cases, which alone are solved. A row then looks up its
pattern's sums. A leaf whose own path is longer than that is solved for every row.
"""

from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel, subroutine
from .lanes import add_square
from .leaf_paths import FIRST_SCORE, HIGH, INPUT, LABEL_SET, LENGTH, LOW, START, TAKES_MISSING, LeafGame, LeafPaths
from .leaf_shares import (
    WORD,
    ZERO,
    LeafWork,
    count_failures,
    interventional_shares,
    list_terms,
    path_dependent_shares,
    prepare_factors,
)

KEY_BITS = 16
KEY_ROWS = 1024  # So many rows' inputs stay in the first-level cache while their keys are built.


class LeafJob(NamedTuple):
    """A range of leaves and a block of rows."""

    first_leaf: int
    stop_leaf: int
    first_row: int
    rows: int


class KeyGroups(NamedTuple):
    """Some items, grouped by their keys."""

    of_item: np.ndarray  # uint32 [item]: its key, and then its group
    keys: np.ndarray  # uint32 [group]

    @classmethod
    def empty(cls, items: int) -> "KeyGroups":
        """Return the memory for up to so many items."""
        return cls(np.empty(items, np.uint32), np.empty(items, np.uint32))


class BundleWork(NamedTuple):
    """One thread's working memory for one bundle at a time."""

    conditions: np.ndarray  # int64 [bit of a key]
    slot_bits: np.ndarray  # int64 [slot]: the bit of its condition
    group_of_key: np.ndarray  # int32 [key]: its group plus 1, and all 0 between uses
    patterns: KeyGroups  # of the rows
    cases: KeyGroups  # of the patterns
    other_patterns: KeyGroups  # of the background's rows
    other_pattern_rows: np.ndarray  # int64 [pattern]
    case_terms: np.ndarray  # int64 [term × score, case]
    lines: np.ndarray  # int64: the lines of the result that the bundle adds to
    sums: np.ndarray  # int64 [position in `lines` // 4, pattern, position in `lines` % 4]

    @staticmethod
    def line_counts(paths: LeafPaths, game: LeafGame, length: int, lines: int) -> tuple[int, int]:
        """Return the most lines of the result that one leaf adds to, and that one bundle does."""
        scores = paths.values.shape[1]
        return game.term_count(min(length, KEY_BITS)) * scores, min(lines, game.term_count(KEY_BITS) * scores)

    @classmethod
    def empty(cls, paths: LeafPaths, game: LeafGame, length: int, rows: int, lines: int) -> "BundleWork":
        """Return the memory for paths of up to this length, up to so many rows, and a result of so many lines."""
        others = game.background.shape[1]
        leaf_lines, most_lines = cls.line_counts(paths, game, length, lines)
        return cls(
            conditions=np.empty(KEY_BITS, np.int64),
            slot_bits=np.empty(KEY_BITS, np.int64),
            group_of_key=np.zeros(2**KEY_BITS, np.int32),
            patterns=KeyGroups.empty(rows),
            cases=KeyGroups.empty(max(rows, others)),
            other_patterns=KeyGroups.empty(others),
            other_pattern_rows=np.empty(others, np.int64),
            case_terms=np.empty((leaf_lines, rows), np.int64),
            lines=np.empty(most_lines, np.int64),
            sums=np.empty((most_lines // 4 + 1, rows, 4), np.int64),
        )


@inlined
def _test_of(paths: LeafPaths, condition: int, inputs: np.ndarray) -> tuple[float, float, bool, int]:
    """Return a condition's bounds in the inputs' own type, whether NaN meets it, and its set of labels."""
    low, high = inputs.dtype.type(paths.numbers[condition, LOW]), inputs.dtype.type(paths.numbers[condition, HIGH])
    return low, high, paths.tests[condition, TAKES_MISSING] != 0, paths.tests[condition, LABEL_SET]


@inlined
def _is_met(paths: LeafPaths, test: tuple[float, float, bool, int], number: float) -> bool:
    """Return whether an input meets a condition. The compiler moves the branches on `test` out of a caller's loop."""
    low, high, takes_missing, label_set = test
    if label_set < 0:
        if takes_missing:
            return not ((number < low) | (number > high))
        return (number >= low) & (number <= high)
    other = 8 * paths.label_sets.shape[1] - 1
    code = int(number) if -1 < number < other else other
    return takes_missing if np.isnan(number) else paths.label_sets[label_set, code >> 3] >> (code & 7) & 1 != 0


@subroutine
def _group(groups: KeyGroups, items: int, group_of_key: np.ndarray) -> int:
    """Replace the items' keys with their groups, and return the number of groups."""
    count = 0
    for item in range(items):
        key = groups.of_item[item]
        if not group_of_key[key]:
            groups.keys[count] = key
            count += 1
            group_of_key[key] = count
        groups.of_item[item] = group_of_key[key] - 1
    for group in range(count):
        group_of_key[groups.keys[group]] = 0
    return count


@subroutine
def _find_patterns(
    paths: LeafPaths, bundle: BundleWork, bits: int, inputs: np.ndarray, first: int, rows: int, patterns: KeyGroups
) -> int:
    """Group some rows by the bundle's conditions that they meet, and return the number of groups."""
    for start in range(0, rows, KEY_ROWS):
        keys = patterns.of_item[start : min(start + KEY_ROWS, rows)]
        for row in range(keys.size):
            keys[row] = 0
        for bit in range(bits):
            test = _test_of(paths, bundle.conditions[bit], inputs)
            numbers = inputs[paths.tests[bundle.conditions[bit], INPUT], first + start :]
            flag = np.uint32(1 << bit)
            for row in range(keys.size):
                keys[row] |= flag if _is_met(paths, test, numbers[row]) else np.uint32(0)
    return _group(patterns, rows, bundle.group_of_key)


@subroutine
def _find_cases(bundle: BundleWork, keys: np.ndarray, length: int, met: np.ndarray) -> int:
    """Group some patterns by a leaf's conditions, fill `met` with those cases, and return their number."""
    leaf_bits = 0
    for slot in range(length):
        leaf_bits |= 1 << bundle.slot_bits[slot]
    for pattern in range(keys.size):
        bundle.cases.of_item[pattern] = keys[pattern] & leaf_bits
    count = _group(bundle.cases, keys.size, bundle.group_of_key)
    for first in range(0, count, WORD):
        case_keys = bundle.cases.keys[first : min(first + WORD, count)]
        for slot in range(length):
            bit = bundle.slot_bits[slot] & (KEY_BITS - 1)  # Told its range, the compiler needs no check.
            word = 0
            for case in range(case_keys.size):
                word |= (np.int64(case_keys[case]) >> bit & 1) << case
            met[slot, first >> 6] = word
    return count


@inlined
def _position(items: np.ndarray, count: int, item: int) -> int:
    """Return the position of an item among the first `count` items, or `count` if it is not among them."""
    for position in range(count):
        if items[position] == item:
            return position
    return count


@inlined
def _gather_bundle(paths: LeafPaths, first_leaf: int, stop: int, conditions: np.ndarray) -> tuple[int, int]:
    """List the conditions of the bundle that starts at a leaf. Return the leaf after it, and their number.

    The bundle is empty if that leaf's own path is too long.
    """
    bits = ZERO
    for leaf in range(first_leaf, stop):
        if paths.leaves[leaf, FIRST_SCORE] != paths.leaves[first_leaf, FIRST_SCORE]:
            return leaf, bits
        with_leaf = bits
        for slot in range(paths.leaves[leaf, LENGTH]):
            condition = paths.steps[paths.leaves[leaf, START] + slot]
            if _position(conditions, with_leaf, condition) == with_leaf:
                if with_leaf == KEY_BITS:
                    return leaf, bits
                conditions[with_leaf] = condition
                with_leaf += 1
        bits = with_leaf
    return stop, bits


@inlined
def _solve(game: LeafGame, work: LeafWork, length: int, terms: int, word: int, cases: int, others: int) -> None:
    if others:
        interventional_shares(game, work, length, terms, word, cases, others)
    else:
        path_dependent_shares(game, work, length, terms, word, cases)


@inlined
def _rounded(number: float) -> int:
    """Round a number of under 2^51 in size, half to even. Adding 1.5 × 2^52 leaves it in the mantissa."""
    shift = np.float64(1.5 * 2.0**52)
    return np.float64(number + shift).view(np.int64) - shift.view(np.int64)  # type: ignore[return-value]


@inlined
def _solve_cases(
    paths: LeafPaths,
    game: LeafGame,
    leaf: int,
    terms: int,
    sizes: tuple[int, int, int],
    work: LeafWork,
    bundle: BundleWork,
) -> None:
    """Fill `bundle.case_terms` for one leaf, given the bundle's numbers of bits, patterns and other patterns."""
    bits, patterns, other_patterns = sizes
    length = paths.leaves[leaf, LENGTH]
    for slot in range(length):
        bundle.slot_bits[slot] = _position(bundle.conditions, bits, paths.steps[paths.leaves[leaf, START] + slot])
    others = ZERO
    if other_patterns:
        others = _find_cases(bundle, bundle.other_patterns.keys[:other_patterns], length, work.others)
        for other in range(others):
            work.other_rows[other] = 0
        for pattern in range(other_patterns):
            work.other_rows[bundle.cases.of_item[pattern]] += bundle.other_pattern_rows[pattern]
        count_failures(work, length, others)
    else:
        prepare_factors(paths, game, leaf, work)
    cases = _find_cases(bundle, bundle.patterns.keys[:patterns], length, work.met)
    scores = paths.values.shape[1]
    for first in range(0, cases, WORD):
        count = min(WORD, cases - first)
        _solve(game, work, length, terms, first >> 6, count, others)
        for term in range(terms):
            shares = work.shares[term * WORD :]
            for score in range(scores):
                case_terms, value = bundle.case_terms[term * scores + score, first:], paths.values[leaf, score]
                for case in range(count):
                    case_terms[case] = _rounded(shares[case] * value)


@inlined
def _add_to_patterns(bundle: BundleWork, lines: int, line: int, case_terms: np.ndarray, patterns: int) -> int:
    """Add one leaf's terms for a line of the result to the bundle's sums. Return how many lines it now has."""
    position = _position(bundle.lines, lines, line)
    sums, lane = bundle.sums[position >> 2], position & 3
    if position == lines:
        bundle.lines[position] = line
        for pattern in range(patterns):
            sums[pattern, lane] = 0
    for pattern in range(patterns):
        sums[pattern, lane] += case_terms[bundle.cases.of_item[pattern]]
    return max(lines, position + 1)


@inlined
def _add_to_rows(bundle: BundleWork, lines: int, job: LeafJob, out: np.ndarray) -> None:
    """Add the sums of each row's pattern to the result: in squares of four lines and four rows, and then the rest."""
    pattern_of = bundle.patterns.of_item
    square_lines, square_rows = lines & ~3, job.rows & ~3
    for position in range(0, square_lines, 4):
        starts = (
            bundle.lines[position] * out.shape[1] + job.first_row,
            bundle.lines[position + 1] * out.shape[1] + job.first_row,
            bundle.lines[position + 2] * out.shape[1] + job.first_row,
            bundle.lines[position + 3] * out.shape[1] + job.first_row,
        )
        sums = bundle.sums[position >> 2]
        for row in range(0, square_rows, 4):
            add_square(out, starts, sums, pattern_of, row)
    for position in range(lines):
        first = square_rows if position < square_lines else 0
        sums, lane = bundle.sums[position >> 2], position & 3
        rest, patterns = out[bundle.lines[position], job.first_row + first :], pattern_of[first : job.rows]
        for row in range(patterns.size):
            rest[row] += sums[patterns[row], lane]


@kernel
def add_bundled_leaves(
    paths: LeafPaths,
    game: LeafGame,
    job: LeafJob,
    inputs: np.ndarray,
    work: LeafWork,
    bundle: BundleWork,
    out: np.ndarray,
) -> None:
    """Add to out[column × score, row] the terms of those of a job's leaves that fit in a bundle."""
    background_rows = game.background.shape[1]
    scores = paths.values.shape[1]
    after = job.first_leaf
    while after < job.stop_leaf:
        first_leaf = after
        after, bits = _gather_bundle(paths, first_leaf, job.stop_leaf, bundle.conditions)
        if after == first_leaf:
            after += 1
            continue
        patterns = _find_patterns(paths, bundle, bits, inputs, job.first_row, job.rows, bundle.patterns)
        others = _find_patterns(paths, bundle, bits, game.background, ZERO, background_rows, bundle.other_patterns)
        for pattern in range(others):
            bundle.other_pattern_rows[pattern] = 0
        for row in range(background_rows):
            bundle.other_pattern_rows[bundle.other_patterns.of_item[row]] += 1

        lines = ZERO
        for leaf in range(first_leaf, after):
            terms = list_terms(paths, game, leaf, work.terms)
            if terms:
                _solve_cases(paths, game, leaf, terms, (bits, patterns, others), work, bundle)
            for term in range(terms):
                first_line = work.terms[term, 2] * game.scores + paths.leaves[leaf, FIRST_SCORE]
                for score in range(scores):
                    case_terms = bundle.case_terms[term * scores + score]
                    lines = _add_to_patterns(bundle, lines, first_line + score, case_terms, patterns)
        _add_to_rows(bundle, lines, job, out)


@inlined
def _rows_as_cases(paths: LeafPaths, leaf: int, inputs: np.ndarray, first: int, rows: int, met: np.ndarray) -> None:
    """Fill `met` with some rows, each of which is a case by itself."""
    for slot in range(paths.leaves[leaf, LENGTH]):
        condition = paths.steps[paths.leaves[leaf, START] + slot]
        test = _test_of(paths, condition, inputs)
        for start in range(0, rows, WORD):
            numbers = inputs[paths.tests[condition, INPUT], first + start :]
            word = 0
            for row in range(min(WORD, rows - start)):
                word |= (1 if _is_met(paths, test, numbers[row]) else 0) << row
            met[slot, start >> 6] = word


@kernel
def add_single_leaves(
    paths: LeafPaths, game: LeafGame, job: LeafJob, min_length: int, inputs: np.ndarray, work: LeafWork, out: np.ndarray
) -> None:
    """Add to out[column × score, row] the terms of those of a job's leaves whose paths have at least some length."""
    others = game.background.shape[1]
    for other in range(others):
        work.other_rows[other] = 1
    for leaf in range(job.first_leaf, job.stop_leaf):
        length = paths.leaves[leaf, LENGTH]
        terms = list_terms(paths, game, leaf, work.terms) if length >= min_length else 0
        if not terms:
            continue
        if others:
            _rows_as_cases(paths, leaf, game.background, ZERO, others, work.others)
            count_failures(work, length, others)
        else:
            prepare_factors(paths, game, leaf, work)
        _rows_as_cases(paths, leaf, inputs, job.first_row, job.rows, work.met)
        for start in range(0, job.rows, WORD):
            count = min(WORD, job.rows - start)
            _solve(game, work, length, terms, start >> 6, count, others)
            for term in range(terms):
                shares = work.shares[term * WORD :]
                for score in range(paths.values.shape[1]):
                    line = work.terms[term, 2] * game.scores + paths.leaves[leaf, FIRST_SCORE] + score
                    sums, value = out[line, job.first_row + start :], paths.values[leaf, score]
                    for row in range(count):
                        sums[row] += _rounded(shares[row] * value)
