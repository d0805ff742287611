"""Columns with identical values. The learner sees only the first, and all get an equal share of its tables."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .axes import Axis
from .sample import Sample
from .terms import Term

DuplicateColumns = dict[int, list[int]]
"""The positions of each set of identical columns, keyed by the first of them."""


def find_duplicates(sample: Sample) -> DuplicateColumns:
    """Return the sets of identical columns. A column without a duplicate is a set by itself."""
    by_content = defaultdict(list)
    for position, candidate in enumerate(sample.candidates):
        amounts = candidate.amounts
        amounts_key = amounts and (amounts.values.tobytes(), *amounts[1:])
        by_content[candidate.codes.tobytes(), candidate.rows.tobytes(), amounts_key].append(position)
    return {positions[0]: positions for positions in by_content.values()}


def share_among_duplicates(terms: Sequence[Term], duplicates: DuplicateColumns) -> Iterator[Term]:
    """Yield an equal part of each term for every way to replace its columns by their duplicates."""
    moved_axes: dict[tuple[Axis, int], Axis] = {}
    for term in terms:
        choices = list(itertools.product(*(duplicates[column] for column in term.columns)))
        for choice in choices:
            axes = []
            for axis in term.axes:
                position = choice[term.columns.index(axis.column)]
                axes.append(moved_axes.setdefault((axis, position), replace(axis, column=position)))
            yield replace(term, axes=tuple(axes), coefficients=term.coefficients / len(choices))
