"""Finds the cut-offs at which an effect jumps, and gives each the roundest edge that fits the rows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends.algebra import sums_by_cell
from ..encoding import bins
from ..encoding.bins import Edge
from ..encoding.privacy import MIN_ROWS
from .axes import Axis
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .significance import search_threshold

LN_PLACES = math.log(100)  # Neighbouring cut-offs are nearly alike, so a search is like one among about so many.
MAX_AT_A_TIME = 3
AS_GOOD = 4.0  # units of χ², by which a rounder edge may fit worse
REACH = 4  # levels of the grid, by which an edge may move at a time

Gain = Callable[[np.ndarray], np.ndarray]
"""Says of some lines how much better each fits on the upper side of a step than on the lower, as a deviance."""


class PlacedEdge(NamedTuple):
    """An edge, and the stretch of amounts in which another would fit as well."""

    edge: Edge
    low: float
    high: float


def _roundest_of_the_best(column: PreparedColumn, values: np.ndarray, gains: np.ndarray) -> PlacedEdge:
    """Return an edge among ascending, distinct values, given the gain of one between each two neighbours."""
    amounts = column.candidate.amounts
    assert amounts is not None
    best = int(gains.round(6).argmax())
    is_worse = gains < gains[best] - AS_GOOD - 1e-6
    first = int(np.flatnonzero(is_worse[:best]).max(initial=-1)) + 1
    last = best + int(np.argmax(np.append(is_worse[best:], True))) - 1
    low, high = float(values[first]), float(values[last + 1])
    for value in bins.round_values(float(values[best]), float(values[best + 1]), amounts.unit):
        stored = float(amounts.precision(value))
        if low < stored <= high:
            return PlacedEdge(Edge(value), low, high)
        if stored == low and not column.has_no_amount_between(low, high):
            return PlacedEdge(Edge(value, above=True), low, high)
    return PlacedEdge(Edge(bins.shortest(float(values[best + 1]), amounts.precision)), low, high)


def place_edge(column: PreparedColumn, near: float, gain_if_above: Gain, noise: float) -> PlacedEdge | None:
    """Return the best edge close to an amount. None if it would leave too few rows on either side."""
    grid = column.grid
    assert grid is not None
    assert grid.thresholds is not None
    distribution = column.distribution
    level = int(np.searchsorted(grid.thresholds, near))
    padded = np.concatenate([[-np.inf], grid.thresholds, [np.inf]])
    low, high = padded[max(level + 1 - REACH, 0)], padded[min(level + 1 + REACH, padded.size - 1)]
    first, stop = np.searchsorted(distribution.values, [low, high]).tolist()
    first, stop = max(first - MIN_ROWS, 0), min(stop + MIN_ROWS, distribution.values.size)
    records = np.flatnonzero((distribution.positions >= first) & (distribution.positions < stop))
    by_value = np.bincount(distribution.positions[records] - first, gain_if_above(records), stop - first)
    below = np.cumsum(distribution.rows)[first : stop - 1]
    is_allowed = np.minimum(below, distribution.rows.sum() - below) >= MIN_ROWS - 1e-6
    if not is_allowed.any():
        return None
    gains = np.where(is_allowed, -np.cumsum(by_value)[:-1] / noise, -np.inf)
    return _roundest_of_the_best(column, distribution.values[first:stop], gains)


def exact_gain(model: AdditiveModel, lower: np.ndarray, jumps: np.ndarray) -> Gain:
    """Return the gain of a step in the model, given each line's scores on its lower side and the jump from there."""

    def gain(records: np.ndarray) -> np.ndarray:
        sides = lower[:, records], lower[:, records] + jumps[:, records]
        below, above = (model.link.loss(model.sample.targets[:, records], model.link.mean(side)) for side in sides)
        return model.sample.evidence[records] * (below - above)  # A line near an edge may have been drawn more readily.

    return gain


def _rough_gain(
    model: AdditiveModel, grid: Axis, halfway: np.ndarray, jump: np.ndarray, partner: np.ndarray | None
) -> Gain:
    """Return the gain of a step that the model lacks, given the change[target, level] that goes half its way."""

    def gain(records: np.ndarray) -> np.ndarray:
        factors = 1.0 if partner is None else partner[:, records]
        residuals = (
            model.gradient[:, records] - model.curvature[:, records] * halfway[:, grid.levels[records]] * factors
        )
        return 2 * (jump * factors * residuals).sum(axis=0)

    return gain


class _StepRegression:
    """A small regression of the residuals on one column's grid: its smooth terms, and the steps found so far."""

    def __init__(
        self, model: AdditiveModel, column: PreparedColumn, known: Sequence[Axis], partner: np.ndarray | None
    ) -> None:
        grid = column.grid
        assert grid is not None
        gradient = model.gradient if partner is None else model.gradient * partner
        curvature = model.curvature if partner is None else model.curvature * partner**2
        self.sums = sums_by_cell(grid.levels, gradient, grid.size)[:, :-1]
        self.curvature = sums_by_cell(grid.levels, curvature, grid.size)[:, :-1]
        self._noise = model.noise
        smooth = np.vstack([np.ones(grid.size), column.line, column.bends[: (grid.size - 1) // 4]])[:, :-1]
        self.smooth_size = len(smooth)
        self.basis = np.vstack([smooth, *(_on_the_grid(axis, column) for axis in known)])

    def solved(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the inverse information of some functions, their coefficients, and the sums that they leave."""
        information = (basis * self.curvature[:, None, :]) @ basis.T
        ridge = 1e-9 * information.diagonal(axis1=1, axis2=2).max() + 1e-300
        inverse = np.linalg.inv(information + ridge * np.eye(len(basis)))
        coefficients = np.einsum("tij,tj->ti", inverse, self.sums @ basis.T)
        return inverse, coefficients, self.sums - self.curvature * (coefficients @ basis)

    def _explained(self, basis: np.ndarray) -> float:
        _, coefficients, _ = self.solved(basis)
        return float((coefficients * (self.sums @ basis.T)).sum()) / self._noise

    def leading_step(self, needed: float) -> int | None:
        """Return the level after which one step explains more than all smooth terms together, if it gains enough.

        Those are first rid of what their greater number gains by chance.
        """
        constant = self.basis[:1]
        of_steps, _ = self.gains(constant)
        smooth = self._explained(self.basis) - self._explained(constant) - (len(self.basis) - 2) * len(self.sums)
        return int(of_steps.argmax()) if of_steps.max() > max(needed, round(smooth, 4) + AS_GOOD / 2) else None

    def gains(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the χ² of a step after each level of the grid, and that of an effect for each level alone."""
        inverse, _, left = self.solved(basis)
        overlaps = basis * self.curvature[:, None, :]

        def chi_square(sums: np.ndarray, curvature: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
            information = curvature - ((inverse @ overlaps) * overlaps).sum(axis=1)
            is_known = information > 1e-5 * curvature + 1e-300
            return (sums**2 / np.where(is_known, information, np.inf)).sum(axis=0) / self._noise

        up_to = (np.cumsum(part, axis=-1)[..., :-1] for part in (left, self.curvature, overlaps))
        return chi_square(*up_to).round(4), chi_square(left, self.curvature, overlaps).round(4)


def _on_the_grid(axis: Axis, column: PreparedColumn) -> np.ndarray:
    """Return each level's share of the lines that a cut-off's axis gives the level 1."""
    grid = column.grid
    assert grid is not None
    records = np.bincount(grid.levels, minlength=grid.size)
    return (np.bincount(grid.levels, axis.levels, grid.size) / np.maximum(records, 1))[:-1]


class CutOffProposals(NamedTuple):
    """What a search of one column's residuals gave."""

    cut_offs: list[list[Edge]]  # each one edge, or the two around a single amount
    left: np.ndarray  # [target, level of the grid]: the sums of the gradient that they and the line would leave


def _value_apart(column: PreparedColumn, level: int) -> list[Edge] | None:
    """Return the edges around the amount that has most of a level's rows, if there is such a one."""
    grid = column.grid
    amounts = column.candidate.amounts
    assert grid is not None
    assert grid.thresholds is not None
    assert amounts is not None
    distribution = column.distribution
    inside = np.flatnonzero(np.searchsorted(grid.thresholds, distribution.values, "right") == level)
    rows = distribution.rows[inside]
    if not inside.size or rows.max() < max(MIN_ROWS, rows.sum() / 4):
        return None
    value = bins.shortest(float(distribution.values[inside[rows.argmax()]]), amounts.precision)
    return [Edge(value), Edge(value, above=True)] if math.isfinite(value) else None


def _edges_after(
    search: _StepRegression,
    model: AdditiveModel,
    column: PreparedColumn,
    levels: Sequence[int | None],
    partner: np.ndarray | None,
) -> list[Edge | None]:
    """Return the edges of the search's last functions, where these are steps after some levels of the grid."""
    grid = column.grid
    assert grid is not None
    assert grid.thresholds is not None
    _, coefficients, _ = search.solved(search.basis)
    fitted = np.hstack([coefficients @ search.basis, np.zeros((len(coefficients), 1))])
    edges = []
    for after, jump in zip(levels, coefficients.T[len(search.basis) - len(levels) :, :, None], strict=True):
        placed = None
        if after is not None:
            gain = _rough_gain(model, grid, fitted + jump * (0.5 - (np.arange(grid.size) > after)), jump, partner)
            placed = place_edge(column, float(grid.thresholds[after]), gain, model.noise)
        edges.append(placed.edge if placed else None)
    return edges


def leading_cut_off(model: AdditiveModel, column: PreparedColumn, needed: float) -> list[Edge] | None:
    """Return the cut-off that does better than a smooth effect, if its χ² exceeds what is needed.

    In a small table a steep line could do nearly as well, and the jump would not beat chance beside it.
    """
    grid = column.grid
    assert grid is not None
    assert grid.thresholds is not None
    search = _StepRegression(model, column, (), None)
    after = search.leading_step(needed)
    if after is None:
        return None
    search.basis = np.vstack([search.basis[0], np.arange(grid.size - 1) > after])
    (edge,) = _edges_after(search, model, column, [after], None)
    values = column.distribution.values
    is_for_one_value = edge is not None and values.size > 2 and not values[1] < edge.value <= values[-2]
    return None if edge is None or is_for_one_value else [edge]


def steps_instead(model: AdditiveModel, column: PreparedColumn, partner: np.ndarray) -> list[Edge]:
    """Return the edge, or the two around a stretch, that could best stand in for an interaction's smooth amount."""
    grid = column.grid
    assert grid is not None
    search = _StepRegression(model, column, (), partner)
    search.basis = search.basis[:1]
    chosen: list[int] = []
    needed = search_threshold(LN_PLACES) ** 2
    for _ in range(2):
        of_steps, _ = search.gains(search.basis)
        if of_steps.max() > needed:
            chosen.append(int(of_steps.argmax()))
            search.basis = np.vstack([search.basis, np.arange(grid.size - 1) > chosen[-1]])
            needed = max(needed, of_steps.max() / 4)
    return sorted({edge for edge in _edges_after(search, model, column, chosen, partner) if edge})


def find_cut_offs(
    model: AdditiveModel,
    column: PreparedColumn,
    known: Sequence[Axis],
    least_gain: float,
    partner: np.ndarray | None = None,
) -> CutOffProposals:
    """Return the jumps that the column's residuals show beyond any smooth effect and the known cut-offs.

    Args:
        least_gain: The χ² below which a jump is not worth having.
        partner: [target, line]: a factor of the effect, if the jump is in an interaction.
    """
    grid = column.grid
    assert grid is not None
    assert grid.thresholds is not None
    search = _StepRegression(model, column, known, partner)
    targets = len(search.sums)
    needed = max(least_gain, (search_threshold(LN_PLACES) + math.sqrt(targets - 1)) ** 2)
    chosen: list[tuple[int, list[Edge] | None]] = []
    levels = np.arange(grid.size - 1)
    for _ in range(MAX_AT_A_TIME):
        of_steps, of_levels = search.gains(search.basis)
        after, alone = int(of_steps.argmax()), int(of_levels.argmax())
        apart = _value_apart(column, alone) if of_levels[alone] >= max(of_steps[after], needed) else None
        if apart is None and of_steps[after] < needed:
            break
        chosen.append((after, apart))
        search.basis = np.vstack([search.basis, levels == alone if apart else levels > after])
    edges = _edges_after(search, model, column, [None if apart else after for after, apart in chosen], partner)
    cut_offs = [apart or [edge] for (_, apart), edge in zip(chosen, edges, strict=True) if apart or edge]  # type: ignore[list-item]
    without_bends = np.delete(search.basis, np.arange(2, search.smooth_size), axis=0)
    return CutOffProposals(cut_offs, np.hstack([search.solved(without_bends)[2], np.zeros((targets, 1))]))
