"""Finds families: columns that are near copies of each other, whatever the target."""

import math
from collections.abc import Sequence

import numpy as np

from ..backends.algebra import BasisFunctions
from .axes import LABEL, label_axis
from .main_effects import MAX_IN_A_BASIS, PreparedColumn
from .sample import Sample
from .terms import centred

NEAR_COPY = 0.8  # of their variance, that two columns share
MAX_RECORDS = 2**12
SAME_BUT_FOR_THE_GRID = 3e-4  # of their variance, that they do not share
BLUR_OF_A_PAIR = 3e-6  # of a column's near copies
BLUR_OF_A_COPY = 0.01


def _descriptions(column: PreparedColumn, *, amounts_as_labels: bool) -> list[BasisFunctions]:
    """Return a column's amounts, and its labels or listed values, each as centred functions."""
    candidate = column.candidate
    found = [BasisFunctions(column.line, column.grid.levels[:MAX_RECORDS])] if column.grid else []
    if candidate.amounts is None or (amounts_as_labels and candidate.amounts.is_listed):
        axis = label_axis(column.position, LABEL, candidate.codes, candidate.rows)
        if 1 < axis.size <= MAX_IN_A_BASIS:
            evened = column.contrasts(axis) / np.sqrt(column.shares(axis)[int(axis.size == 2) :, None] + 1e-9)
            found.append(BasisFunctions(evened, axis.levels[:MAX_RECORDS]))
    return found


def find_families(
    columns: Sequence[PreparedColumn], sample: Sample, *, amounts_as_labels: bool = False
) -> dict[int, int]:
    """Return for each column's place the first place in its family.

    Two columns are near copies if their RV coefficient, which for amounts is the squared correlation, is high.

    Args:
        amounts_as_labels: Whether a few amounts may be a copy of some labels. To learn so would make a school's every
            trait a copy of its name.
    """
    family = {column.position: column.position for column in columns}
    described = [
        (column.position, functions)
        for column in columns
        for functions in _descriptions(column, amounts_as_labels=amounts_as_labels)
    ]
    if not described:
        return family
    functions = [one for _, one in described]
    products = sample.algebra.products(functions, sample.weights[:MAX_RECORDS])
    starts = np.cumsum([0, *(len(one.basis) for one in functions[:-1])])
    shared = np.add.reduceat(np.add.reduceat(products**2, starts, axis=0), starts, axis=1)
    sizes = np.sqrt(shared.diagonal())
    for one, other in np.argwhere(np.tril(shared > NEAR_COPY * np.outer(sizes, sizes), -1)).tolist():
        first, second = sorted(family[described[k][0]] for k in (one, other))
        if first != second:
            family = {position: first if head == second else head for position, head in family.items()}
    return family


def _copies(amounts: dict[int, BasisFunctions], sample: Sample) -> list[int]:
    """Return the places of the columns whose function differs from another's by no more than their grids do."""
    squares = sample.algebra.products(list(amounts.values()), sample.weights[:MAX_RECORDS]) ** 2
    sizes = np.sqrt(squares.diagonal())
    counts = (squares > (1 - SAME_BUT_FOR_THE_GRID) * np.outer(sizes, sizes)).sum(axis=1)
    return [position for position, count in zip(amounts, counts, strict=True) if count > 1]


def blurs(members: Sequence[PreparedColumn], sample: Sample) -> dict[int, float]:
    """Return the share of its information that each member's terms add to their penalty, so as to share evenly.

    It grows with the family. It is large for a column that is a copy of another, in its amounts or in their order.
    """
    found = dict.fromkeys((column.position for column in members), BLUR_OF_A_PAIR * math.comb(len(members) - 1, 2))
    records, orders = {}, {}
    for column in members if len(members) > 1 else ():
        if grid := column.grid:
            shares = column.shares(grid)
            order = np.append((np.cumsum(shares) - shares / 2)[:-1], np.nan)
            records[column.position] = BasisFunctions(column.line, grid.levels[:MAX_RECORDS])
            orders[column.position] = BasisFunctions(centred(order[None], shares), grid.levels[:MAX_RECORDS])
    if len(records) > 1:
        for position in (*_copies(records, sample), *_copies(orders, sample)):
            found[position] = max(found[position], BLUR_OF_A_COPY)
    return found
