"""Keeps a model's cut-offs, and moves each to where the rows, given all else, say that the jump is."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..encoding import bins
from ..encoding.bins import Edge
from ..encoding.privacy import MIN_ROWS
from . import cut_off_search
from .axes import Axis, cut_off_axis
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .terms import Term, TermKind, on_axes

SURELY_ROUND = 8  # An edge is no accident if it is still the roundest in a stretch so many times as long.


def _jumps(term: Term, axis: Axis) -> np.ndarray:
    """Return [target, line]: how much higher the term is on the upper side of one of its cut-offs."""
    stride = math.prod(one.size for one in term.axes[term.axes.index(axis) + 1 :])
    lower = term.cells - stride * axis.levels
    table = term.table()
    return table.take(lower + stride, axis=1) - table.take(lower, axis=1)


class CutOffs:
    """Those that the model's terms have."""

    def __init__(self, model: AdditiveModel, columns: Mapping[int, PreparedColumn]) -> None:
        self._model = model
        self._columns = columns
        self._placed: dict[Axis, cut_off_search.PlacedEdge] = {}

    def by_column(self) -> dict[int, list[Axis]]:
        """Return each column's, the earliest first."""
        found = defaultdict(list)
        for axis in dict.fromkeys(axis for term in self._model.terms for axis in term.axes if axis.edges):
            found[axis.column].append(axis)
        return found

    def axis_at(self, position: int, edges: Sequence[Edge]) -> Axis:
        """Return the axis with these edges: the model's own, if it has one."""
        known = (axis for axis in self.by_column()[position] if axis.edges == edges)
        return next(known, None) or cut_off_axis(position, self._columns[position].candidate, edges)

    def singles_out_rows(self, axis: Axis, instead_of: Axis | None = None) -> bool:
        """Return whether so few rows lie between it and another cut-off that the two could fit just those rows."""
        evidence = self._model.sample.evidence
        others = (other for axes in self.by_column().values() for other in axes if other is not instead_of)
        masks = (other.levels != axis.levels for other in others)
        return any(0 < evidence @ side < MIN_ROWS - 1e-6 for mask in masks for side in (mask, ~mask))

    def add_step(self, axis: Axis) -> None:
        """Give the model a step on this axis, unless it has one or all but one."""
        if all(term.axes != (axis,) for term in self._model.terms) and not self.singles_out_rows(axis):
            term = on_axes(TermKind.STEP, [axis], [self._columns[axis.column].contrasts(axis)])
            term.ln_choices = cut_off_search.LN_PLACES
            self._model.add(term)

    def move(self) -> None:
        """Move each edge, but those around a single amount."""
        model = self._model
        for axis in (axis for axes in self.by_column().values() for axis in axes if len(axis.edges) == 1):
            column = self._columns[axis.column]
            terms = [term for term in model.terms if axis in term.axes]
            jumps = np.sum([_jumps(term, axis) for term in terms], axis=0)
            lower = model.scores - jumps * axis.levels
            placed = cut_off_search.place_edge(
                column, axis.edges[0].value, cut_off_search.exact_gain(model, lower, jumps), model.noise
            )
            if placed is None:
                continue
            moved = axis if placed.edge == axis.edges[0] else cut_off_axis(axis.column, column.candidate, [placed.edge])
            if moved is not axis and self.singles_out_rows(moved, instead_of=axis):
                continue
            self._placed[moved] = placed
            if moved is not axis:
                for term in terms:
                    other = on_axes(term.kind, [moved if one is axis else one for one in term.axes], None)
                    term.axes, term.cells = other.axes, other.cells
                model.shift(jumps * (moved.levels - axis.levels))

    def loose(self) -> list[tuple[int, float, float]]:
        """Return the columns and stretches of the sharp cut-offs whose edge more rows could still move."""
        found = []
        for axis in (axis for axes in self.by_column().values() for axis in axes if axis in self._placed):
            edge, low, high = self._placed[axis]
            column = self._columns[axis.column]
            assert column.candidate.amounts is not None
            reach = SURELY_ROUND * (high - low)
            choices = bins.round_values(low, high, column.candidate.amounts.unit)
            is_round = next((value for value in choices if low - reach < value <= high + reach), None) == edge.value
            is_sharp = np.ptp(np.searchsorted(column.distribution.values, [low, high])) <= SURELY_ROUND
            if is_sharp and not is_round and not column.has_no_amount_between(low, high):
                found.append((axis.column, low - reach, high + reach))
        return found
