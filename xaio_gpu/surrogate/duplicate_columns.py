"""Columns with the very same values. One of them is learnt from, and all get an equal share of its tables."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .axes import Axis
from .sample import Sample
from .terms import Term

DuplicateColumns = dict[int, list[int]]
"""By the place of the first of them, the places of all the columns that are the same."""


def find_duplicates(sample: Sample) -> DuplicateColumns:
    """Return those of a sample. A column without a twin is listed by itself."""
    positions = defaultdict(list)
    for position, candidate in enumerate(sample.candidates):
        amounts = candidate.amounts
        values = amounts and (amounts.values.tobytes(), *amounts[1:])
        positions[candidate.codes.tobytes(), candidate.rows.tobytes(), values].append(position)
    return {alike[0]: alike for alike in positions.values()}


def shared_out(terms: Sequence[Term], twins: DuplicateColumns) -> Iterator[Term]:
    """Yield an equal part of each term for each choice among the twins of its columns."""
    moved: dict[tuple[Axis, int], Axis] = {}
    for term in terms:
        choices = list(itertools.product(*(twins[column] for column in term.columns)))
        for choice in choices:
            positions = [choice[term.columns.index(axis.column)] for axis in term.axes]
            pairs = zip(term.axes, positions, strict=True)
            axes = tuple(moved.setdefault((axis, position), replace(axis, column=position)) for axis, position in pairs)
            yield replace(term, axes=axes, coefficients=term.coefficients / len(choices))
