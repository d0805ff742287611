"""The cut-offs of a model while it is being fitted: adding their steps, and moving each edge to where it fits best."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..encoding import bins
from ..encoding.bins import Edge
from .axes import Axis, cut_off_axis
from .cut_off_search import LN_CUT_OFF_TRIES, PlacedEdge, place_edge
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .sample import MIN_EVIDENCE
from .terms import Term, TermKind

ROUNDNESS_MARGIN = 8  # An edge is certain if it is still the roundest this many lengths of its interval further out.
MAX_SHARP_VALUES = 8  # A cut-off is sharp if its interval spans at most this many of the sample's distinct amounts.


def _jumps(terms: Sequence[Term], axis: Axis, records: np.ndarray) -> np.ndarray:
    """Return how much higher some terms are above a cut-off than below it, as [target, record], in some records."""
    levels = {other: other.levels[records] for other in {other for term in terms for other in term.axes}}
    jumps = np.zeros((len(terms[0].coefficients), records.size))
    for term in terms:
        table = term.table().reshape(-1, *(other.size for other in term.axes))
        by_cell = np.diff(table, axis=1 + term.axes.index(axis))
        jumps += by_cell[:, *(levels[other] * (other is not axis) for other in term.axes)]
    return jumps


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
        return any(0 < evidence.sum(where=side) < MIN_EVIDENCE for mask in masks for side in (mask, ~mask))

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

        def gain(records: np.ndarray) -> np.ndarray:
            jumps = _jumps(terms, axis, records)
            lower_scores = model.scores[:, records] - jumps * axis.levels[records]
            targets = model.sample.targets[:, records]
            below, above = (
                model.link.loss(targets, model.means_of(side)) for side in (lower_scores, lower_scores + jumps)
            )
            # The evidence stands in for the weight, which is lowered for records that were oversampled near an edge.
            return model.sample.evidence[records] * (below - above)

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
        crossing = np.flatnonzero(moved.levels != axis.levels)
        effects = np.zeros(model.scores.shape)
        effects[:, crossing] = _jumps(terms, axis, crossing) * (moved.levels[crossing] - axis.levels[crossing])
        for term in terms:
            term.replace_axis(axis, moved)
        model.shift(effects)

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
