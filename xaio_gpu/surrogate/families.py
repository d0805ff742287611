"""Finds families: columns that are near copies of each other, whatever the target."""

from collections.abc import Sequence

import numpy as np

from ..backends.algebra import Functions
from .axes import LABEL, label_axis
from .columns import MOST_IN_A_BASIS, Column
from .sample import Sample

NEAR_COPY = 0.8  # of their variance, that two columns share
MOST_LINES = 2**12


def _descriptions(column: Column, *, amounts_as_labels: bool) -> list[Functions]:
    """Return a column's amounts, and its labels or listed values, each as centred functions."""
    candidate = column.candidate
    found = [Functions(column.line, column.grid.levels[:MOST_LINES])] if column.grid else []
    if candidate.amounts is None or (amounts_as_labels and candidate.amounts.is_listed):
        axis = label_axis(column.place, LABEL, candidate.codes, candidate.rows)
        if 1 < axis.size <= MOST_IN_A_BASIS:
            evened = column.contrasts(axis) / np.sqrt(column.shares(axis)[int(axis.size == 2) :, None] + 1e-9)
            found.append(Functions(evened, axis.levels[:MOST_LINES]))
    return found


def find_families(columns: Sequence[Column], sample: Sample, *, amounts_as_labels: bool = False) -> dict[int, int]:
    """Return for each column's place the first place in its family.

    Two columns are near copies if their RV coefficient, which for amounts is the squared correlation, is high.

    Args:
        amounts_as_labels: Whether a few amounts may be a copy of some labels. To learn so would make a school's every
            trait a copy of its name.
    """
    family = {column.place: column.place for column in columns}
    described = [(column.place, functions) for column in columns for functions in _descriptions(column, amounts_as_labels=amounts_as_labels)]
    if not described:
        return family
    functions = [one for _, one in described]
    products = sample.algebra.products(functions, sample.weights[:MOST_LINES])
    starts = np.cumsum([0, *(len(one.basis) for one in functions[:-1])])
    shared = np.add.reduceat(np.add.reduceat(products**2, starts, axis=0), starts, axis=1)
    sizes = np.sqrt(shared.diagonal())
    for one, other in np.argwhere(np.tril(shared > NEAR_COPY * np.outer(sizes, sizes), -1)).tolist():
        first, second = sorted(family[described[k][0]] for k in (one, other))
        if first != second:
            family = {place: first if head == second else head for place, head in family.items()}
    return family
