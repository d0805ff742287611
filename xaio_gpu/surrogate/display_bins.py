"""The bins in which results show an amount. Their edges are its cut-offs, and wherever else its effect changes most."""

import heapq
import operator

import numpy as np

from ..backends.algebra import sums_by_cell
from ..encoding import bins
from ..encoding.bins import Edge
from ..encoding.privacy import MIN_ROWS
from .axes import GRID, Axis
from .main_effects import PreparedColumn
from .sample import MIN_EVIDENCE
from .surrogate import Surrogate
from .terms import TermKind

SMOOTH_TOLERANCE = 0.03  # The bins may lose this share of the variance of the column's smooth effect,
TOTAL_TOLERANCE = 0.002  # or this share of the variance of all its terms, if that is more.


def _merge_bins(
    sums: np.ndarray, weights: np.ndarray, rows: np.ndarray, is_fixed: np.ndarray, max_loss: float
) -> list[int]:
    """Merge neighbouring bins by Ward's method, and return the offsets of the edges that remain.

    A bin with too few rows is merged first, whatever the loss.

    Args:
        sums: The weighted sums of the effects, as [target, bin].
        weights: Each bin's weight.
        rows: Each bin's rows of evidence.
        is_fixed: Whether each edge must stay.
        max_loss: The weighted sum of squares that all merges together may lose.
    """
    # A merged bin's figures are kept under the first bin in it, and an edge is named by the bin that follows it.
    bin_sums, bin_weights, bin_rows = sums.T.tolist(), (weights + 1e-300).tolist(), rows.tolist()
    previous = list(range(-1, rows.size))
    following = list(range(1, rows.size + 1))

    def cost(right: int) -> float:
        left = previous[right]
        if bin_rows[left] < MIN_EVIDENCE or bin_rows[right] < MIN_EVIDENCE:
            return -1.0
        left_weight, right_weight = bin_weights[left], bin_weights[right]
        squares = 0.0
        for left_sum, right_sum in zip(bin_sums[left], bin_sums[right], strict=True):
            gap = left_sum / left_weight - right_sum / right_weight
            squares += gap * gap
        return squares / (1 / left_weight + 1 / right_weight)

    costs = {right: cost(right) for right in (np.flatnonzero(~is_fixed) + 1).tolist()}
    heap = sorted((loss, right) for right, loss in costs.items())
    while heap and heap[0][0] <= max_loss:
        loss, right = heapq.heappop(heap)
        if costs.get(right) != loss:  # The edge has gone, or its cost has changed.
            continue
        max_loss -= max(loss, 0)
        del costs[right]
        left, after = previous[right], following[right]
        following[left], previous[after] = after, left
        bin_sums[left] = list(map(operator.add, bin_sums[left], bin_sums[right]))
        bin_weights[left] += bin_weights[right]
        bin_rows[left] += bin_rows[right]
        for neighbour in (left, after):
            if neighbour in costs:
                costs[neighbour] = cost(neighbour)
                heapq.heappush(heap, (costs[neighbour], neighbour))
    return [edge for edge, fixed in enumerate(is_fixed.tolist()) if fixed or edge + 1 in costs]


def choose_edges(
    column: PreparedColumn, effects: np.ndarray, required: set[Edge], optional: set[Edge], tolerance: float
) -> list[Edge]:
    """Return all the required edges, and as many of the optional ones as it takes to show effects[target, record].

    Args:
        tolerance: A variance that the bins may lose, even if it exceeds the share `SMOOTH_TOLERANCE`.
    """
    distribution = column.distribution
    edges = sorted(required | optional)
    thresholds = bins.thresholds(edges, column.amounts.precision).astype(np.float64)
    bin_of = distribution.intervals(thresholds)
    parts = np.vstack([effects * column.weights, column.weights])
    *by_target, weights = sums_by_cell(bin_of.take(distribution.positions), parts, len(edges) + 2)[:, :-1]
    sums = np.array(by_target)
    rows = np.bincount(bin_of[:-1], distribution.rows, len(edges) + 1)
    variance = float((sums**2 / (weights + 1e-300)).sum() - (sums.sum(axis=1) ** 2).sum() / (weights.sum() + 1e-300))
    is_fixed = np.array([edge in required for edge in edges], bool)
    kept = _merge_bins(sums, weights, rows, is_fixed, max(SMOOTH_TOLERANCE * variance, tolerance))
    return [edges[k] for k in kept]


def knot_edges(column: PreparedColumn) -> set[Edge]:
    """Return an edge at each knot but the first, and just above that if the least amount has a tenth of the rows."""
    values = [bins.shortest_decimal(knot, column.amounts.precision) for knot in column.knots.tolist()]
    edges = {Edge(value) for value in values[1:]}
    if values and column.distribution.rows[:1].sum() > column.distribution.rows.sum() / 10:
        edges.add(Edge(values[0], above=True))
    return edges


def _record_ranks(grid: Axis) -> np.ndarray:
    """Return each record's rank on a grid, from 0 to 1. A record without an amount gets 0."""
    assert grid.ranks is not None
    return np.nan_to_num(grid.ranks).take(grid.levels)


def even_edges(column: PreparedColumn) -> list[Edge]:
    """Return a few edges with about equally many rows between them."""
    if column.grid is None:
        return []
    return choose_edges(column, _record_ranks(column.grid)[None], set(), knot_edges(column), 0.0)


def _edges_around_majority(column: PreparedColumn) -> set[Edge]:
    """Return the edges that give its own bin to an amount which over half of the rows have, if there is one."""
    rows = column.distribution.rows
    mode = int(rows.argmax())
    if not 2 * rows[mode] > rows.sum():
        return set()
    value = bins.shortest_decimal(float(column.distribution.values[mode]), column.amounts.precision)
    rows_beyond = {Edge(value): rows[:mode].sum(), Edge(value, above=True): rows[mode + 1 :].sum()}
    return {edge for edge, count in rows_beyond.items() if count >= MIN_ROWS}


def display_edges(surrogate: Surrogate, position: int) -> list[Edge]:
    """Return the edges for a column of amounts that has a term. There are none if its amounts themselves have none."""
    column = surrogate.column(position)
    if column.grid is None:
        return []
    terms = [term for term in surrogate.terms if position in term.columns]
    total_variance = sum(surrogate.variances[term] for term in terms)
    on_grid = [term for term in terms if any(axis.column == position and axis.part == GRID for axis in term.axes)]
    no_effect = np.zeros(surrogate.sample.targets.shape)
    main_effect = sum((term.effects() for term in on_grid if len(term.axes) == 1), no_effect)
    # Interactions have no one shape along the column, so a ramp with half of their variance stands in for them.
    interaction_variance = sum(surrogate.variances[term] for term in on_grid if len(term.axes) > 1)
    ramp = _record_ranks(column.grid) * np.sqrt(6 * interaction_variance)

    required = {edge for term in terms for axis in term.axes if axis.column == position for edge in axis.edges}
    optional = knot_edges(column)
    for term in on_grid:
        if term.kind is TermKind.LEVELS:
            around = {Edge(value, above) for value in column.shared_values.tolist() for above in (False, True)}
            if surrogate.variances[term] > total_variance / 2:  # The numbers mainly act as labels.
                required |= around
            else:
                optional |= around
    if on_grid:
        required |= _edges_around_majority(column)
    return choose_edges(column, np.vstack([main_effect, ramp]), required, optional, TOTAL_TOLERANCE * total_variance)
