"""How much evidence a sample's rows hold. Copies of a row, and rows of one id, hold less than their number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN
from ..backends.algebra import sums_by_cell
from ..backends.arrays import Codes
from ..counting.learning_sample import NO_UNIT
from .sample import Candidate

MIN_RECORDS = 12  # whose counts must share a factor for that to be no accident
NATURAL_SHARE = 0.2  # If chance explains less of the pairs of equal rows, the others are copies.
MAX_NEIGHBOURHOODS = 12
MIN_UNITS = 20


def _keys_by_column(columns: Sequence[Codes]) -> list[np.ndarray]:
    """Random numbers by level. Their sum over any columns tells those columns' patterns apart."""
    generator = np.random.RandomState(0)  # Its stream is frozen.
    return [generator.randint(2**63, size=column.size, dtype=np.uint64)[column.values] for column in columns]


def _pairs_with_one_key(keys: np.ndarray, rows: np.ndarray, chances: np.ndarray) -> float:
    """In the whole table, with each pair counted twice."""
    _, pattern = np.unique(keys, return_inverse=True)
    scaled_up = rows / chances
    across_records = (np.bincount(pattern, scaled_up) ** 2).sum() - (scaled_up**2).sum()
    return float(across_records + (scaled_up * (rows - 1)).sum())


def _natural_share(columns: Sequence[Codes], rows: np.ndarray, chances: np.ndarray) -> float:
    """The share of the pairs of equal rows that a coarse table would have by chance.

    Where rows are equal by chance, many more differ in just one column. Copies have no such neighbours.
    """
    keys = _keys_by_column(columns)
    pattern_keys = np.sum(keys, axis=0)
    equal_pairs = _pairs_with_one_key(pattern_keys, rows, chances)
    scaled_up = rows / chances
    agreements = [float(((np.bincount(column.values, scaled_up) / scaled_up.sum()) ** 2).sum()) for column in columns]
    coarsest = sorted(
        (j for j, share in enumerate(agreements) if share < 1 - 1e-9), key=lambda j: abs(agreements[j] - 0.5)
    )
    expected = 0.0
    for j in coarsest[:MAX_NEIGHBOURHOODS]:
        neighbours = _pairs_with_one_key(pattern_keys - keys[j], rows, chances) - equal_pairs
        expected = max(expected, neighbours * min(agreements[j] / (1 - agreements[j]), 4))
    return expected / equal_pairs if equal_pairs else 1.0


def _without_common_factor(rows: np.ndarray) -> np.ndarray:
    """Rounded counts share a factor too, but only in a copied table are there lines of a single row behind it."""
    divided = rows // np.gcd.reduce(rows)
    return divided if rows.size >= MIN_RECORDS and np.mean(divided == 1) >= 0.1 else rows


def without_copies(
    candidates: Sequence[Candidate], classes: np.ndarray, rows: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """Each line's rows that are no copies. Each class is looked at by itself, since oversampling copies only some."""
    widest_labels = max((one.rows.size for one in candidates if not one.amounts), default=0)
    # One of a few columns may all but name the lines, which then repeat as its values do.
    if len(candidates) <= 3 and rows.size < 4 * widest_labels:
        return rows.astype(np.float64)
    columns = [one.value_by_value() for one in candidates]
    distinct = _without_common_factor(rows).astype(np.float64)
    for code in np.unique(classes):
        records = np.flatnonzero(classes == code)
        own = _without_common_factor(distinct[records].astype(np.int64))
        distinct[records] = own
        if records.size >= MIN_RECORDS and own.sum() > 1.01 * records.size:
            natural = _natural_share([Codes(codes[records], size) for codes, size, _ in columns], own, chances[records])
            distinct[records] = own if natural >= NATURAL_SHARE else 1 + (own - 1) * natural
    return distinct


class RepeatedIds(NamedTuple):
    """What repeated ids mean."""

    units: np.ndarray  # [line]: a number that lines of one id share
    redundancy: np.ndarray  # [line]: how many of its rows hold one row's evidence


def _likeness_within(units: Codes, values: np.ndarray, pairs: float) -> float:
    """The correlation of values[target, line] between two lines of one unit."""
    centred = values - values.mean(axis=1, keepdims=True)
    squares = (centred**2).sum()
    products = (sums_by_cell(units.values, centred, units.size) ** 2).sum() - squares
    return float(products / pairs / (squares / centred.shape[1])) if squares else 0.0


def _agreement_within(units: Codes, column: Codes, pairs: float) -> float:
    """How far beyond chance two lines of one unit agree on a column, from 0 to 1."""
    records = column.values.size
    together, _ = PLAIN.number(PLAIN.pack([units, column]))
    agreeing = ((PLAIN.tally(together) ** 2).sum() - records) / pairs
    by_chance = ((np.bincount(column.values) / records) ** 2).sum()
    return float((agreeing - by_chance) / (1 - by_chance)) if by_chance < 1 - 1e-9 else 0.0


def kinship(unit_hashes: np.ndarray, candidates: Sequence[Candidate], targets: np.ndarray) -> RepeatedIds | None:
    """n lines of one id hold n / (1 + (n − 1)·ρ) lines' evidence. ρ is how alike they are, in target and features."""
    own_unit = np.arange(unit_hashes.size, dtype=np.uint64)
    keys = np.where(unit_hashes == NO_UNIT, 2 * own_unit, unit_hashes)  # A hash of an id is odd.
    units, _ = PLAIN.number(Codes(keys.view(np.int64), 2**64))
    sizes = PLAIN.tally(units)
    pairs = float((sizes * (sizes - 1)).sum())
    if not pairs or units.size < MIN_UNITS:
        return None
    in_features = max(_agreement_within(units, one.coded, pairs) for one in candidates)
    likeness = np.clip(_likeness_within(units, targets, pairs), 0, 1) * np.clip(in_features, 0, 1)
    return RepeatedIds(units.values, 1 + (sizes[units.values] - 1) * likeness)
