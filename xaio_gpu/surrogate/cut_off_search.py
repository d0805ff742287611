"""The search for the cut-offs at which an effect jumps, and for the roundest edge that fits the rows.

A cut-off is first found between two levels of the column's grid, and is then placed between two of its very amounts.
The search serves interactions too. There a *multiplier*, as [target, record], gives the size of the jump in each record
up to a factor, and comes from the interaction's other axes.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends.algebra import round_for_exact_sums
from ..encoding import bins
from ..encoding.bins import Edge
from ..encoding.privacy import MIN_ROWS
from .axes import Axis
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .sample import MIN_EVIDENCE
from .significance import search_threshold

LN_CUT_OFF_TRIES = math.log(100)  # Neighbouring cut-offs are so correlated that a search counts as about 100 tests.
MAX_CUT_OFFS_AT_A_TIME = 3  # that one search of a column proposes
ROUNDING_TOLERANCE = 4.0  # the χ² by which a rounder edge may fit worse than the best one
MAX_EDGE_MOVE = 4  # the levels of the grid by which an edge may move at a time

StepGain = Callable[[np.ndarray], np.ndarray]
"""A function that gives, for some records, how much lower each one's deviance is above a step than below it."""


class PlacedEdge(NamedTuple):
    """An edge, and the interval of amounts in which any other would fit about as well."""

    edge: Edge
    low: float
    high: float


class CutOffProposals(NamedTuple):
    """The result of a search for cut-offs in one column."""

    cut_offs: list[list[Edge]]  # Each is one edge, or the two edges around a single amount.
    gradient: np.ndarray  # [target, level of the grid]: the sums that all steps and the straight line would leave


def _roundest_good_edge(column: PreparedColumn, values: np.ndarray, gains: np.ndarray) -> PlacedEdge:
    """Return the roundest edge that fits about as well as the best.

    Args:
        values: Distinct amounts, ascending.
        gains: The χ² of an edge between each value and the next.
    """
    amounts = column.amounts
    best = int(gains.round(6).argmax())
    is_worse = gains < gains[best] - ROUNDING_TOLERANCE - 1e-6
    first = int(np.flatnonzero(is_worse[:best]).max(initial=-1)) + 1
    last = best + int(np.argmax(np.append(is_worse[best:], True))) - 1
    low, high = float(values[first]), float(values[last + 1])
    for value in bins.round_values_near(float(values[best]), float(values[best + 1]), amounts.unit):
        stored = float(amounts.precision(value))
        if low < stored <= high:
            return PlacedEdge(Edge(value), low, high)
        if stored == low and not column.has_no_amount_between(low, high):
            return PlacedEdge(Edge(value, above=True), low, high)
    return PlacedEdge(Edge(bins.shortest_decimal(float(values[best + 1]), amounts.precision)), low, high)


def _grid_of(column: PreparedColumn) -> tuple[Axis, np.ndarray]:
    """Return the grid and its thresholds, of a column that is known to have one."""
    assert column.grid is not None
    assert column.grid.thresholds is not None
    return column.grid, column.grid.thresholds


def place_edge(column: PreparedColumn, near: float, gain_if_above: StepGain, noise: float) -> PlacedEdge | None:
    """Return the best edge close to an amount, or None if every such edge leaves too few rows on one side."""
    _, thresholds = _grid_of(column)
    distribution = column.distribution
    level = int(np.searchsorted(thresholds, near))
    padded = np.concatenate([[-np.inf], thresholds, [np.inf]])
    low, high = padded[max(level + 1 - MAX_EDGE_MOVE, 0)], padded[min(level + 1 + MAX_EDGE_MOVE, padded.size - 1)]
    first, stop = np.searchsorted(distribution.values, [low, high]).tolist()
    first, stop = max(first - MIN_ROWS, 0), min(stop + MIN_ROWS, distribution.values.size)
    records = np.flatnonzero((distribution.positions >= first) & (distribution.positions < stop))
    by_value = np.bincount(distribution.positions[records] - first, gain_if_above(records), stop - first)
    rows_below = np.cumsum(distribution.rows)[first : stop - 1]
    is_allowed = np.minimum(rows_below, distribution.rows.sum() - rows_below) >= MIN_EVIDENCE
    if not is_allowed.any():
        return None
    gains = np.where(is_allowed, -np.cumsum(by_value)[:-1] / noise, -np.inf)
    return _roundest_good_edge(column, distribution.values[first:stop], gains)


def _quadratic_gain(
    model: AdditiveModel, grid: Axis, halfway: np.ndarray, jump: np.ndarray, multiplier: np.ndarray | None
) -> StepGain:
    """Return the gain of a step that the model lacks, by the quadratic approximation of the deviance.

    Args:
        halfway: The change of the scores that would put every record halfway up the step, as [target, level].
        jump: The height of the step, as [target, 1].
    """

    def gain(records: np.ndarray) -> np.ndarray:
        factors = 1.0 if multiplier is None else multiplier[:, records]
        explained = model.curvature[:, records] * halfway[:, grid.levels[records]] * factors
        return 2 * (jump * factors * (model.gradient[:, records] - explained)).sum(axis=0)

    return gain


class _StepRegression:
    """A small weighted regression of the residuals on functions of one column's grid, for a forward search of steps.

    The grid's level for "no amount" is left out.

    Attributes:
        basis: The functions, as [function, level]. They start as a constant, the straight line, the coarse curve and
            the known steps. The search appends to them.
        smooth_count: The number of functions that come before the steps.
    """

    def __init__(
        self, model: AdditiveModel, column: PreparedColumn, known: Sequence[Axis], multiplier: np.ndarray | None
    ) -> None:
        grid, _ = _grid_of(column)
        self._model = model
        self._column = column
        self._multiplier = multiplier
        if multiplier is None:
            gradient, curvature = model.cell_sums(grid.levels, grid.size)
        else:
            by_record = model.gradient * multiplier, model.curvature * multiplier**2
            sums = model.sample.algebra.exact_sums_by_cell
            gradient, curvature = (sums(grid.levels, round_for_exact_sums(part), grid.size) for part in by_record)
        self._gradient = gradient[:, :-1]
        self._curvature = curvature[:, :-1]
        self.levels = np.arange(grid.size - 1)
        curve = column.coarse_basis[: (grid.size - 1) // 4]
        smooth = np.vstack([np.ones(grid.size), column.linear_basis, curve])[:, :-1]
        self.smooth_count = len(smooth)
        self.basis = np.vstack([smooth, *(column.step_on_grid(axis) for axis in known)])

    def solve(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the inverse information of some functions, their coefficients, and the gradient that they leave."""
        information = (basis * self._curvature[:, None, :]) @ basis.T
        ridge = 1e-9 * information.diagonal(axis1=1, axis2=2).max() + 1e-300
        inverse = np.linalg.inv(information + ridge * np.eye(len(basis)))
        coefficients = np.einsum("tij,tj->ti", inverse, self._gradient @ basis.T)
        return inverse, coefficients, self._gradient - self._curvature * (coefficients @ basis)

    def _chi_square(self, basis: np.ndarray) -> float:
        _, coefficients, _ = self.solve(basis)
        return float((coefficients * (self._gradient @ basis.T)).sum()) / self._model.noise

    def gains(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the χ² that a step after each level would add to some functions, and that of a spike at each level."""
        inverse, _, remaining = self.solve(basis)
        overlaps = basis * self._curvature[:, None, :]

        def chi_square(gradient: np.ndarray, curvature: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
            information = curvature - ((inverse @ overlaps) * overlaps).sum(axis=1)
            is_identified = information > 1e-5 * curvature + 1e-300
            return (gradient**2 / np.where(is_identified, information, np.inf)).sum(axis=0) / self._model.noise

        cumulative = (np.cumsum(part, axis=-1)[..., :-1] for part in (remaining, self._curvature, overlaps))
        return chi_square(*cumulative).round(4), chi_square(remaining, self._curvature, overlaps).round(4)

    def dominant_step(self, min_gain: float) -> int | None:
        """Return the level after which one step gains more than `min_gain`, and more than all the smooth functions.

        The smooth functions' χ² is first reduced by what their greater number gains by chance.
        """
        constant = self.basis[:1]
        step_gains, _ = self.gains(constant)
        by_chance = (len(self.basis) - 2) * len(self._gradient)
        smooth_gain = self._chi_square(self.basis) - self._chi_square(constant) - by_chance
        if step_gains.max() > max(min_gain, round(smooth_gain, 4) + ROUNDING_TOLERANCE / 2):
            return int(step_gains.argmax())
        return None

    def place_last_steps(self, levels: Sequence[int | None]) -> list[Edge | None]:
        """Return an edge for each of the last functions of the basis, or None if it is no step or cannot be placed.

        Args:
            levels: For each of those functions, the level after which it steps up, or None if it is a spike.
        """
        if not levels:
            return []
        grid, thresholds = _grid_of(self._column)
        _, coefficients, _ = self.solve(self.basis)
        fitted = np.hstack([coefficients @ self.basis, np.zeros((len(coefficients), 1))])
        jumps = coefficients.T[len(self.basis) - len(levels) :, :, None]
        edges = []
        for level, jump in zip(levels, jumps, strict=True):
            placed = None
            if level is not None:
                halfway = fitted + jump * (0.5 - (np.arange(grid.size) > level))
                gain = _quadratic_gain(self._model, grid, halfway, jump, self._multiplier)
                placed = place_edge(self._column, float(thresholds[level]), gain, self._model.noise)
            edges.append(placed.edge if placed else None)
        return edges


def _spike_edges(column: PreparedColumn, level: int) -> list[Edge] | None:
    """Return the edges around the commonest amount in a level of the grid, if it has a quarter of the level's rows."""
    _, thresholds = _grid_of(column)
    distribution = column.distribution
    inside = np.flatnonzero(distribution.intervals(thresholds)[:-1] == level)
    rows = distribution.rows[inside]
    if not inside.size or rows.max() < max(MIN_ROWS, rows.sum() / 4):
        return None
    value = bins.shortest_decimal(float(distribution.values[inside[rows.argmax()]]), column.amounts.precision)
    return [Edge(value), Edge(value, above=True)] if math.isfinite(value) else None


def dominant_cut_off(model: AdditiveModel, column: PreparedColumn, min_gain: float) -> list[Edge] | None:
    """Return the cut-off that fits better than a smooth effect, if there is one whose χ² exceeds `min_gain`.

    It is sought before any curve is fitted. In a small table a steep line could do nearly as well, and beside that line
    the jump would not beat chance.
    """
    regression = _StepRegression(model, column, (), None)
    level = regression.dominant_step(min_gain)
    if level is None:
        return None
    regression.basis = np.vstack([regression.basis[0], regression.levels > level])
    (edge,) = regression.place_last_steps([level])
    if edge is None:
        return None
    values = column.distribution.values
    isolates_an_end = values.size > 2 and not values[1] < edge.value <= values[-2]
    return None if isolates_an_end else [edge]


def steps_instead_of_curve(model: AdditiveModel, column: PreparedColumn, multiplier: np.ndarray) -> list[Edge]:
    """Return up to two edges that could replace a column's curve in an interaction. Two of them bound an interval."""
    regression = _StepRegression(model, column, (), multiplier)
    regression.basis = regression.basis[:1]
    levels: list[int] = []
    min_gain = search_threshold(LN_CUT_OFF_TRIES) ** 2
    for _ in range(2):
        step_gains, _ = regression.gains(regression.basis)
        if step_gains.max() > min_gain:
            levels.append(int(step_gains.argmax()))
            regression.basis = np.vstack([regression.basis, regression.levels > levels[-1]])
            min_gain = max(min_gain, step_gains.max() / 4)
    return sorted({edge for edge in regression.place_last_steps(levels) if edge})


def find_cut_offs(
    model: AdditiveModel,
    column: PreparedColumn,
    known: Sequence[Axis],
    min_gain: float,
    multiplier: np.ndarray | None = None,
) -> CutOffProposals:
    """Return the steps, and the spikes at single amounts, that the residuals show beyond any smooth effect.

    Args:
        known: The axes of the column's present cut-offs.
        min_gain: The χ² below which a jump is not worth having.
        multiplier: For a jump in an interaction, its relative size in each record, as [target, record].
    """
    regression = _StepRegression(model, column, known, multiplier)
    targets = len(model.scores)
    min_gain = max(min_gain, (search_threshold(LN_CUT_OFF_TRIES) + math.sqrt(targets - 1)) ** 2)
    step_levels: list[int | None] = []  # Each function that is added is either a step or a spike.
    spikes: list[list[Edge] | None] = []
    for _ in range(MAX_CUT_OFFS_AT_A_TIME):
        step_gains, spike_gains = regression.gains(regression.basis)
        step_level, spike_level = int(step_gains.argmax()), int(spike_gains.argmax())
        spike = None
        if spike_gains[spike_level] >= max(step_gains[step_level], min_gain):
            spike = _spike_edges(column, spike_level)
        if spike is None and step_gains[step_level] < min_gain:
            break
        step_levels.append(None if spike else step_level)
        spikes.append(spike)
        function = regression.levels == spike_level if spike else regression.levels > step_level
        regression.basis = np.vstack([regression.basis, function])
    cut_offs = []
    for spike, edge in zip(spikes, regression.place_last_steps(step_levels), strict=True):
        if spike:
            cut_offs.append(spike)
        elif edge:
            cut_offs.append([edge])
    without_curve = np.delete(regression.basis, np.arange(2, regression.smooth_count), axis=0)
    _, _, remaining = regression.solve(without_curve)
    return CutOffProposals(cut_offs, np.hstack([remaining, np.zeros((targets, 1))]))
