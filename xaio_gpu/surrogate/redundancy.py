"""Estimates of the evidence in a sample. Copies of a row, and rows of one id, hold less of it than their number."""

from collections.abc import Sequence

import numpy as np

from ..backends import NUMPY
from ..backends.algebra import Algebra, sums_by_cell
from ..backends.arrays import Codes
from ..counting.learning_sample import NO_UNIT
from .sample import Candidate

MIN_RECORDS = 12  # Among fewer records, a sign of copies could be an accident.
MIN_CHANCE_SHARE = 0.2  # If chance explains a smaller share of the pairs of equal rows, the other pairs are copies.
MAX_VARIED_COLUMNS = 12  # that are tried as the one column in which neighbours differ
MIN_IDS = 20  # from which the correlation within an id is estimated


def _random_keys(columns: Sequence[Codes]) -> list[np.ndarray]:
    """Return for each column a random uint64 per record, by its code. Their sum over any columns is a hash of those."""
    generator = np.random.RandomState(0)  # NumPy never changes this generator's stream.
    return [generator.randint(2**63, size=column.size, dtype=np.uint64)[column.values] for column in columns]


def _equal_pairs(keys: np.ndarray, rows: np.ndarray, chances: np.ndarray) -> float:
    """Estimate how many ordered pairs of rows in the whole table have equal keys."""
    _, patterns = np.unique(keys, return_inverse=True)
    table_rows = rows / chances
    across_records = (np.bincount(patterns, table_rows) ** 2).sum() - (table_rows**2).sum()
    return float(across_records + (table_rows * (rows - 1)).sum())


def _share_equal_by_chance(columns: Sequence[Codes], rows: np.ndarray, chances: np.ndarray) -> float:
    """Estimate the share of the pairs of equal rows that are equal only because the columns have few values.

    Where rows are equal by chance, many more are neighbours, which differ in just one column. Copies have no such
    neighbours. The columns that are tried are those on which two random rows agree most nearly half of the time.
    """
    keys = _random_keys(columns)
    pattern_keys = np.sum(keys, axis=0)
    equal_pairs = _equal_pairs(pattern_keys, rows, chances)
    table_rows = rows / chances
    agreements = [float(((np.bincount(column.values, table_rows) / table_rows.sum()) ** 2).sum()) for column in columns]
    varying = [j for j, agreement in enumerate(agreements) if agreement < 1 - 1e-9]
    varying.sort(key=lambda j: abs(agreements[j] - 0.5))
    expected = 0.0
    for j in varying[:MAX_VARIED_COLUMNS]:
        neighbours = _equal_pairs(pattern_keys - keys[j], rows, chances) - equal_pairs
        expected = max(expected, neighbours * min(agreements[j] / (1 - agreements[j]), 4))
    return expected / equal_pairs if equal_pairs else 1.0


def _without_common_factor(rows: np.ndarray) -> np.ndarray:
    """Return the row counts divided by their greatest common divisor, if that shows the table to be copied.

    Rounded counts share a factor too. So at least a tenth of the counts must equal it, as those of single rows do.
    """
    divided = rows // np.gcd.reduce(rows)
    return divided if rows.size >= MIN_RECORDS and np.mean(divided == 1) >= 0.1 else rows


def rows_without_copies(
    candidates: Sequence[Candidate], classes: np.ndarray, rows: np.ndarray, chances: np.ndarray, algebra: Algebra
) -> np.ndarray:
    """Return how many of each record's rows are not copies.

    There are two signs of copies, and each needs at least `MIN_RECORDS` records. They are sought class by class, since
    oversampling copies only some classes.

    1. The row counts share a factor, and at least a tenth of them equal it.
    2. Equal rows lack neighbours that differ in just one column. If the neighbours account for under a fifth of the
       equal pairs, the other pairs are copies.

    Args:
        classes: Each record's class.
        rows: Each record's number of rows.
        chances: Each record's probability of being drawn.
    """
    max_labels = max((candidate.rows.size for candidate in candidates if not candidate.amounts), default=0)
    # One of very few columns may nearly identify the records. They then repeat simply because its labels do.
    if len(candidates) <= 3 and rows.size < 4 * max_labels:
        return rows.astype(np.float64)
    columns: list[Codes] = []
    distinct = _without_common_factor(rows).astype(np.float64)
    for code in np.flatnonzero(np.bincount(classes)):
        records = np.flatnonzero(classes == code)
        class_rows = _without_common_factor(distinct[records].astype(np.int64))
        distinct[records] = class_rows
        if records.size >= MIN_RECORDS and class_rows.sum() > 1.01 * records.size:
            columns = columns or [candidate.distinct_value_codes(algebra) for candidate in candidates]
            class_columns = [Codes(codes[records], size) for codes, size, _ in columns]
            by_chance = _share_equal_by_chance(class_columns, class_rows, chances[records])
            distinct[records] = class_rows if by_chance >= MIN_CHANCE_SHARE else 1 + (class_rows - 1) * by_chance
    return distinct


def usual_copies(copies: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return how many times each record's rows are copied, but no more than a twentieth of its class's records reach.

    Oversampling or a faulty join copies many records. A few blocks of equal rows, such as the applicants who have no
    credit record, say nothing about the evidence in the other rows.
    """
    capped = copies.copy()
    if copies.max() > 1:
        for code in np.flatnonzero(np.bincount(classes)):
            in_class = classes == code
            capped[in_class] = np.minimum(copies[in_class], np.quantile(copies[in_class], 0.95, method="lower"))
    return capped


def _intraclass_correlation(ids: Codes, values: np.ndarray, pairs: float) -> float:
    """Return the correlation of values[target, record] over the ordered pairs of records that have the same id."""
    centred = values - values.mean(axis=1, keepdims=True)
    squares = (centred**2).sum()
    products = (sums_by_cell(ids.values, centred, ids.size) ** 2).sum() - squares
    return float(products / pairs / (squares / centred.shape[1])) if squares else 0.0


def _agreement_kappa(ids: Codes, column: Codes, pairs: float) -> float:
    """Return how far beyond chance two records of one id agree on a column: 0 for chance, and 1 for always."""
    records = column.values.size
    combinations, _ = NUMPY.factorize(NUMPY.pack([ids, column]))
    observed = ((NUMPY.tally(combinations) ** 2).sum() - records) / pairs
    by_chance = ((np.bincount(column.values) / records) ** 2).sum()
    return float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 - 1e-9 else 0.0


def id_design_effects(id_hashes: np.ndarray, candidates: Sequence[Candidate], targets: np.ndarray) -> np.ndarray | None:
    """Return how many of each record's rows hold one row's evidence. None if no id repeats, or there are too few ids.

    For n records of one id, that is Kish's design effect 1 + (n − 1)·ρ. Here ρ is the intraclass correlation of the
    targets, times the agreement within an id on the column that agrees most.
    """
    record_numbers = np.arange(id_hashes.size, dtype=np.uint64)
    keys = np.where(id_hashes == NO_UNIT, 2 * record_numbers, id_hashes)  # The hash of an id is always odd.
    ids, _ = NUMPY.factorize(Codes(keys.view(np.int64), 2**64))
    sizes = NUMPY.tally(ids)
    pairs = float((sizes * (sizes - 1)).sum())
    if not pairs or ids.size < MIN_IDS:
        return None
    agreement = max(_agreement_kappa(ids, candidate.coded, pairs) for candidate in candidates)
    correlation = np.clip(_intraclass_correlation(ids, targets, pairs), 0, 1) * np.clip(agreement, 0, 1)
    return 1 + (sizes[ids.values] - 1) * correlation
