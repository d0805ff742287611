"""Chooses the bins in which an amount is shown: at its cut-offs, and wherever else its effect changes most."""

import math

import numpy as np

from ..backends.algebra import sums_by_cell
from ..encoding import bins
from ..encoding.bins import Edge
from ..encoding.privacy import MIN_ROWS
from .axes import GRID
from .main_effects import PreparedColumn
from .surrogate import Surrogate
from .terms import TermKind

LOST_OF_THE_SMOOTH = 0.03  # of the variance of the effect between its cut-offs, that the bins need not show
LOST_OF_THE_WHOLE = 0.002  # the same, of the column's whole effect


def _min_bins(sums: np.ndarray, weights: np.ndarray, rows: np.ndarray, is_fixed: np.ndarray, loss: float) -> list[int]:
    """Join neighbouring bins, the most alike first, as in Ward's method. Return the places of the edges that stay.

    Args:
        sums: [target, bin]: of the effects times the weights.
        is_fixed: [edge]: whether it must stay.
        loss: The weighted squares that may be lost in all.
    """

    totals, weight_sum, counts = sums.T.tolist(), (weights + 1e-300).tolist(), rows.tolist()

    def cost(left: int, right: int) -> float:
        if min(counts[left], counts[right]) < MIN_ROWS - 1e-6:
            return -1.0
        gaps = [
            one / weight_sum[left] - other / weight_sum[right]
            for one, other in zip(totals[left], totals[right], strict=True)
        ]
        return math.fsum(gap * gap for gap in gaps) / (1 / weight_sum[left] + 1 / weight_sum[right])

    starts = list(range(rows.size))
    costs = [np.inf if fixed else cost(k, k + 1) for k, fixed in enumerate(is_fixed)]
    while costs and (least := min(costs)) <= loss:
        k = costs.index(least)
        loss -= max(least, 0)
        left, right = starts[k], starts.pop(k + 1)
        totals[left] = [one + other for one, other in zip(totals[left], totals[right], strict=True)]
        for part in (weight_sum, counts):
            part[left] += part[right]
        del costs[k]
        for beside in range(max(k - 1, 0), min(k + 1, len(costs))):
            if costs[beside] < np.inf:
                costs[beside] = cost(starts[beside], starts[beside + 1])
    return [start - 1 for start in starts[1:]]


def edges_for(
    column: PreparedColumn, effects: np.ndarray, cut_offs: set[Edge], choices: set[Edge], least_loss: float
) -> list[Edge]:
    """Return all the cut-offs, and as many of the other edges as it takes to show effects[target, line]."""
    amounts = column.candidate.amounts
    assert amounts is not None
    distribution = column.distribution
    edges = sorted(cut_offs | choices)
    thresholds = bins.thresholds(edges, amounts.precision).astype(np.float64)
    bin_of = np.append(np.searchsorted(thresholds, distribution.values, "right"), len(edges) + 1)
    parts = np.vstack([effects * column.weights, column.weights])
    *by_target, weights = sums_by_cell(bin_of.take(distribution.positions), parts, len(edges) + 2)[:, :-1]
    sums = np.array(by_target)
    rows = np.bincount(bin_of[:-1], distribution.rows, len(edges) + 1)
    variance = float((sums**2 / (weights + 1e-300)).sum() - (sums.sum(axis=1) ** 2).sum() / (weights.sum() + 1e-300))
    is_fixed = np.array([edge in cut_offs for edge in edges], bool)
    kept = _min_bins(sums, weights, rows, is_fixed, max(LOST_OF_THE_SMOOTH * variance, least_loss))
    return [edges[k] for k in kept]


def knot_edges(column: PreparedColumn) -> set[Edge]:
    """Return an edge at each inner knot, and one above the first if many rows lie there."""
    amounts = column.candidate.amounts
    assert amounts is not None
    values = [bins.shortest(knot, amounts.precision) for knot in column.knots.tolist()]
    is_heavy = column.distribution.rows[:1].sum() > column.distribution.rows.sum() / 10
    after_the_first = {Edge(values[0], above=True)} if is_heavy and values else set()
    return {Edge(value) for value in values[1:]} | after_the_first


def even_edges(column: PreparedColumn) -> list[Edge]:
    """Return a few edges with about equally many rows between them."""
    if column.grid is None or column.grid.ranks is None:
        return []
    ranks = np.nan_to_num(column.grid.ranks).take(column.grid.levels)
    return edges_for(column, ranks[None], set(), knot_edges(column), 0.0)


def _around_the_usual_value(column: PreparedColumn) -> set[Edge]:
    """Return the edges that give a bin of its own to any amount that most rows have."""
    amounts, rows = column.candidate.amounts, column.distribution.rows
    assert amounts is not None
    position = int(rows.argmax())
    value = bins.shortest(float(column.distribution.values[position]), amounts.precision)
    sides = {Edge(value): rows[:position].sum(), Edge(value, above=True): rows[position + 1 :].sum()}
    return {edge for edge, beyond in sides.items() if beyond >= MIN_ROWS and 2 * rows[position] > rows.sum()}


def display_edges(surrogate: Surrogate, position: int) -> list[Edge]:
    """Return the edges for a column of amounts that has a term. There are none if only its other values matter."""
    column = surrogate.column(position)
    if column.grid is None or column.grid.ranks is None:
        return []
    terms = [term for term in surrogate.terms if position in term.columns]
    cut_offs = {edge for term in terms for axis in term.axes if axis.column == position for edge in axis.edges}
    smooth = [term for term in terms if any(axis.column == position and axis.part == GRID for axis in term.axes)]
    own = sum((term.effects() for term in smooth if len(term.axes) == 1), np.zeros(surrogate.sample.targets.shape))
    with_others = sum(surrogate.variances[term] for term in smooth if len(term.axes) > 1)
    ramp = np.nan_to_num(column.grid.ranks).take(column.grid.levels) * np.sqrt(6 * with_others)
    whole = sum(surrogate.variances[term] for term in terms)
    choices = knot_edges(column)
    for term in (term for term in smooth if term.kind is TermKind.LEVELS):
        around = {Edge(value, above) for value in column.shared.tolist() for above in (False, True)}
        is_a_label = surrogate.variances[term] > whole / 2
        cut_offs, choices = (cut_offs | around, choices) if is_a_label else (cut_offs, choices | around)
    cut_offs |= _around_the_usual_value(column) if smooth else set()
    return edges_for(column, np.vstack([own, ramp]), cut_offs, choices, LOST_OF_THE_WHOLE * whole)
