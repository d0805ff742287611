"""Families: sets of columns that are near copies of each other, whatever the target."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .axes import LABEL, label_axis
from .design import BasisFunctions, Design
from .main_effects import MAX_LABELS_IN_BASIS, PreparedColumn
from .sample import Sample
from .terms import standardised, sum_by_basis

MAX_RECORDS = 2**12  # on which correlations are measured
NEAR_COPY_SHARE = 0.8  # Near copies share more than this much of their variance.
COPY_TOLERANCE = 3e-4  # Copies share all of their variance but this much, which their different grids explain.
RIDGE_PER_PAIR = 3e-6  # A member's relative ridge grows by this for each pair of other members.
RIDGE_OF_A_COPY = 0.01  # the least relative ridge of a member that is a copy of another


def _bases(column: PreparedColumn, *, amounts_as_labels: bool) -> list[BasisFunctions]:
    """Return the bases by which a column is compared with others: one for its amounts, one for its labels, or both."""
    candidate = column.candidate
    bases = [BasisFunctions(column.linear_basis, column.grid.levels[:MAX_RECORDS])] if column.grid else []
    if candidate.amounts is None or (amounts_as_labels and candidate.amounts.is_listed):
        axis = (
            label_axis(column.position, LABEL, candidate.codes, candidate.rows) if candidate.amounts else column.labels
        )
        if 1 < axis.size <= MAX_LABELS_IN_BASIS:
            contrasts = column.contrasts(axis)
            shares = column.shares(axis)[-len(contrasts) :, None]
            bases.append(BasisFunctions(contrasts / np.sqrt(shares + 1e-9), axis.levels[:MAX_RECORDS]))
    return bases


def find_families(
    columns: Sequence[PreparedColumn], sample: Sample, *, amounts_as_labels: bool = False
) -> list[list[int]]:
    """Return each family as its members' positions, in the order of `columns`. A family may have just one member.

    Two columns are near copies if their RV coefficient, which for amounts is the squared correlation, is high. A family
    is a connected set of near copies.

    Args:
        amounts_as_labels: Whether to compare listed amounts as labels too. The learner does not, since every trait of a
            school would then be a copy of the school's name.
    """
    family = {column.position: column.position for column in columns}
    owners, bases = [], []
    for column in columns:
        for functions in _bases(column, amounts_as_labels=amounts_as_labels):
            owners.append(column.position)
            bases.append(functions)
    if not bases:
        return [[position] for position in family]
    products = Design(bases, sample.algebra).products(sample.weights[:MAX_RECORDS])
    shared = sum_by_basis(products**2, bases, bases)
    norms = np.sqrt(shared.diagonal())
    for pair in np.argwhere(np.tril(shared > NEAR_COPY_SHARE * np.outer(norms, norms), -1)).tolist():
        first, second = sorted(family[owners[k]] for k in pair)
        if first != second:
            family = {position: first if head == second else head for position, head in family.items()}
    members = defaultdict(list)
    for position, head in family.items():
        members[head].append(position)
    return list(members.values())


def _copies(functions: dict[int, BasisFunctions], sample: Sample) -> list[int]:
    """Return the positions of the columns whose one function is almost perfectly correlated with another's."""
    squares = Design(list(functions.values()), sample.algebra).products(sample.weights[:MAX_RECORDS]) ** 2
    norms = np.sqrt(squares.diagonal())
    counts = (squares > (1 - COPY_TOLERANCE) * np.outer(norms, norms)).sum(axis=1)
    return [position for position, count in zip(functions, counts, strict=True) if count > 1]


def relative_ridges(members: Sequence[PreparedColumn], sample: Sample) -> dict[int, float]:
    """Return `Term.relative_ridge` for each member of a family, by position. It makes them share their credit evenly.

    The ridge grows with the family. It is large for a column that is a copy of another, in its amounts or their ranks.
    """
    ridge = RIDGE_PER_PAIR * math.comb(len(members) - 1, 2)
    ridges = dict.fromkeys((column.position for column in members), ridge)
    if len(members) == 1:
        return ridges
    amounts, ranks = {}, {}
    for column in members:
        if grid := column.grid:
            shares = column.shares(grid)
            mid_ranks = np.append((np.cumsum(shares) - shares / 2)[:-1], np.nan)
            amounts[column.position] = BasisFunctions(column.linear_basis, grid.levels[:MAX_RECORDS])
            ranks[column.position] = BasisFunctions(standardised(mid_ranks[None], shares), grid.levels[:MAX_RECORDS])
    if len(amounts) > 1:
        for position in (*_copies(amounts, sample), *_copies(ranks, sample)):
            ridges[position] = max(ridge, RIDGE_OF_A_COPY)
    return ridges
