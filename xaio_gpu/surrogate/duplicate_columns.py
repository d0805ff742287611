"""Columns with identical values. The learner sees only the first, and all get an equal share of its tables."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .axes import Axis
from .sample import Candidate, Sample
from .terms import Term

FIRST_RECORDS = 256  # Only columns that agree on so many records are compared whole.

DuplicateColumns = dict[int, list[int]]
"""The positions of each set of identical columns, keyed by the first of them."""


def _arrays(candidate: Candidate) -> list[np.ndarray]:
    arrays = [candidate.codes, candidate.rows]
    return [*arrays, candidate.amounts.values] if candidate.amounts else arrays


def _are_identical(first: Candidate, second: Candidate) -> bool:
    def content(candidate: Candidate) -> tuple:
        return [array.tobytes() for array in _arrays(candidate)], candidate.amounts and candidate.amounts[1:]

    return content(first) == content(second)


def find_duplicates(sample: Sample) -> DuplicateColumns:
    """Return the sets of identical columns. A column without a duplicate is a set by itself."""
    by_start: dict[tuple[bytes, ...], DuplicateColumns] = defaultdict(dict)  # by the first few records
    for position, candidate in enumerate(sample.candidates):
        sets = by_start[tuple(array[:FIRST_RECORDS].tobytes() for array in _arrays(candidate))]
        first = next((other for other in sets if _are_identical(candidate, sample.candidates[other])), position)
        sets.setdefault(first, []).append(position)
    return dict(sorted(item for sets in by_start.values() for item in sets.items()))


def share_among_duplicates(terms: Sequence[Term], duplicates: DuplicateColumns) -> Iterator[Term]:
    """Yield an equal part of each term for every way to replace its columns by their duplicates."""
    moved_axes: dict[tuple[Axis, int], Axis] = {}
    for term in terms:
        choices = list(itertools.product(*(duplicates[column] for column in term.columns)))
        if len(choices) == 1:
            yield term
            continue
        for choice in choices:
            axes = []
            for axis in term.axes:
                position = choice[term.columns.index(axis.column)]
                moved = axis if position == axis.column else replace(axis, column=position)
                axes.append(moved_axes.setdefault((axis, position), moved))
            yield replace(term, axes=tuple(axes), coefficients=term.coefficients / len(choices))
