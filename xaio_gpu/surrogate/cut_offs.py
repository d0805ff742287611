"""The cut-offs of a model while it is being fitted: adding their steps, and moving each edge to where it fits best."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..encoding import bins
from ..encoding.bins import Edge
from .axes import Axis, cut_off_axis
from .cut_off_search import LN_CUT_OFF_TRIES, PlacedEdge, exact_gain, place_edge
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .sample import MIN_EVIDENCE
from .terms import Term, TermKind, cells_on

ROUNDNESS_MARGIN = 8  # An edge is certain if it is still the roundest this many lengths of its interval further out.
MAX_SHARP_VALUES = 8  # A cut-off is sharp if its interval spans at most this many of the sample's distinct amounts.


def _jumps(term: Term, axis: Axis) -> np.ndarray:
    """Return how much higher a term is above one of its cut-offs than below it, as [target, record]."""
    stride = math.prod(later.size for later in term.axes[term.axes.index(axis) + 1 :])
    lower_cells = term.cells - stride * axis.levels
    table = term.table()
    return table.take(lower_cells + stride, axis=1) - table.take(lower_cells, axis=1)


class CutOffs:
    """The cut-offs that a model's terms use. All terms with the same cut-off share one `Axis`, and move together."""

    def __init__(self, model: AdditiveModel, columns: Mapping[int, PreparedColumn]) -> None:
        self._model = model
        self._columns = columns
        self._placed: dict[Axis, PlacedEdge] = {}

    def by_column(self) -> dict[int, list[Axis]]:
        """Return the axes of each column's cut-offs, the oldest first. A column without any gives an empty list."""
        axes = defaultdict(list)
        for axis in dict.fromkeys(axis for term in self._model.terms for axis in term.axes if axis.edges):
            axes[axis.column].append(axis)
        return axes

    def _axes(self) -> list[Axis]:
        return [axis for axes in self.by_column().values() for axis in axes]

    def axis_at(self, position: int, edges: Sequence[Edge]) -> Axis:
        """Return a column's axis with these edges: the one that the model uses, or else a new one."""
        in_use = (axis for axis in self.by_column()[position] if axis.edges == edges)
        return next(in_use, None) or cut_off_axis(position, self._columns[position].candidate, edges)

    def singles_out_rows(self, axis: Axis, instead_of: Axis | None = None) -> bool:
        """Return whether a cut-off and another one differ, or agree, on so few rows that they could fit just those."""
        evidence = self._model.sample.evidence
        masks = (other.levels != axis.levels for other in self._axes() if other is not instead_of)
        return any(0 < evidence @ side < MIN_EVIDENCE for mask in masks for side in (mask, ~mask))

    def add_step(self, axis: Axis) -> None:
        """Give the model a step at a cut-off, unless it has that step already, or the step would single out rows."""
        if all(term.axes != (axis,) for term in self._model.terms) and not self.singles_out_rows(axis):
            term = Term.on_axes(TermKind.STEP, [axis], [self._columns[axis.column].contrasts(axis)])
            term.ln_choices = LN_CUT_OFF_TRIES
            self._model.add(term)

    def refine(self) -> None:
        """Move each cut-off that has a single edge to where it fits best, given the rest of the model."""
        for axis in self._axes():
            if len(axis.edges) == 1:
                self._move(axis)

    def _move(self, axis: Axis) -> None:
        model = self._model
        column = self._columns[axis.column]
        terms = [term for term in model.terms if axis in term.axes]
        jumps = np.sum([_jumps(term, axis) for term in terms], axis=0)
        gain = exact_gain(model, model.scores - jumps * axis.levels, jumps)
        placed = place_edge(column, axis.edges[0].value, gain, model.noise)
        if placed is None:
            return
        if placed.edge == axis.edges[0]:
            self._placed[axis] = placed
            return
        moved = cut_off_axis(axis.column, column.candidate, [placed.edge])
        if self.singles_out_rows(moved, instead_of=axis):
            return
        self._placed[moved] = placed
        for term in terms:
            term.axes = tuple(moved if old is axis else old for old in term.axes)
            term.cells = cells_on(term.axes)
        model.shift(jumps * (moved.levels - axis.levels))

    def uncertain_intervals(self) -> list[tuple[int, float, float]]:
        """Return the column's position and an interval of amounts for each sharp cut-off that more rows could move."""
        intervals = []
        for axis in self._axes():
            if axis not in self._placed:
                continue
            edge, low, high = self._placed[axis]
            column = self._columns[axis.column]
            margin = ROUNDNESS_MARGIN * (high - low)
            choices = bins.round_values_near(low, high, column.amounts.unit)
            is_round = next((value for value in choices if low - margin < value <= high + margin), None) == edge.value
            is_sharp = np.ptp(np.searchsorted(column.distribution.values, [low, high])) <= MAX_SHARP_VALUES
            if is_sharp and not is_round and not column.has_no_amount_between(low, high):
                intervals.append((axis.column, low - margin, high + margin))
        return intervals
