"""Screens all pairs, and likely triples, of axes for an interaction, and builds the terms of the most promising."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..backends.algebra import BasisFunctions
from ..encoding.bins import Edge
from ..encoding.privacy import MIN_ROWS
from . import cut_off_search
from .axes import GRID, Axis
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .significance import evidence
from .terms import Term, TermKind, on_axes

MIN_GAIN = 6.0  # units of χ² on the lines that are screened
SCREENED_WAVES = 4
SCREENED_LABELS = 8
MAX_PRODUCTS = 2**27  # of lines and pairs of functions in one screening, unless that leaves under FEWEST_LINES
MIN_RECORDS = 2**13
MAX_FUNCTIONS = 64  # of a term
MAX_CELLS = 2**14  # of a term of labels alone
MAX_LEVELS = 32  # of an ordered axis
ROWS_PER_CELL = 4  # on average, in a term of ordered axes
MAX_IN_ALL_TRIPLES = 24  # axes

PreparedColumns = Mapping[int, PreparedColumn]
Proposal = tuple[float, tuple[Axis, ...]]
"""About the χ² that it would gain on all lines, and its axes."""


def _screened(axis: Axis, column: PreparedColumn) -> BasisFunctions:
    coarse = column.coarsened(axis, SCREENED_LABELS if axis.ranks is None else MAX_LEVELS)
    return BasisFunctions(column.basis_for(coarse, SCREENED_WAVES), coarse.levels)


def _scores(
    model: AdditiveModel, left: Sequence[BasisFunctions], right: Sequence[BasisFunctions], records: int
) -> np.ndarray:
    """Return [left, right]: the χ² of all products of their functions, if these were independent."""
    algebra = model.sample.algebra
    noise = (model.noise * model.curvature + model.line_noise)[:, :records] / 2
    left, right = ([BasisFunctions(one.basis, one.cells[:records]) for one in side] for side in (left, right))
    squared = [[BasisFunctions(one.basis**2, one.cells) for one in side] for side in (left, right)]
    starts = [np.cumsum([0, *(len(one.basis) for one in side[:-1])]) for side in (left, right)]
    variances = model.noise / model.curvature[:, :records].sum(axis=1).mean() * 4.0 ** np.arange(1, 10)
    found = np.zeros((variances.size, len(left), len(right)))
    for gradient, of_records in zip(model.gradient[:, :records], noise, strict=True):
        pulls = algebra.products(left, gradient, right)
        spread = algebra.products(squared[0], of_records, squared[1]) + 1e-9 * of_records.sum() + 1e-300
        by_function = evidence(spread / model.noise**2, pulls**2 / spread, variances[:, None, None])
        found += np.add.reduceat(np.add.reduceat(by_function, starts[0], axis=1), starts[1], axis=2)
    best = found.max(axis=0)
    return (best * (best > MIN_GAIN) * max(model.sample.records / records, 1)).round(3)


def _may_meet(axes: Sequence[Axis]) -> bool:
    """Return whether the axes are of different columns, or of different cycles of one timestamp."""
    return all(
        one.column != other.column or (one.part != other.part and one.thresholds is other.thresholds is None)
        for one, other in itertools.combinations(axes, 2)
    )


def _leading(functions: BasisFunctions) -> BasisFunctions:
    basis = functions.basis[:1]
    return BasisFunctions(basis / (np.abs(basis).max() + 1e-300), functions.cells)


def _product(one: BasisFunctions, other: BasisFunctions, records: int) -> BasisFunctions:
    return BasisFunctions(
        np.kron(one.basis, other.basis), one.cells[:records] * other.basis.shape[1] + other.cells[:records]
    )


def _as_a_function(term: Term, model: AdditiveModel) -> BasisFunctions:
    table = term.table()
    table = table[[int(np.abs(table).max(axis=1).argmax())]]
    size = math.sqrt(float(np.average(table[0].take(term.cells) ** 2, weights=model.weights)))
    return BasisFunctions(table / (size + 1e-300), term.cells)


def screen(
    model: AdditiveModel, axes: Sequence[Axis], columns: PreparedColumns, *, tries_all_triples: bool
) -> list[Proposal]:
    """Return every pair of the axes, and each pair of the model with each third axis, the most promising first."""
    functions = [_screened(axis, columns[axis.column]) for axis in axes]
    pairs = [term for term in model.terms if len(term.axes) == 2]
    left = [*functions, *(_as_a_function(term, model) for term in pairs)]
    left_axes = [
        *((axis,) for axis in axes),
        *(tuple(columns[one.column].finest(one) for one in term.axes) for term in pairs),
    ]
    width = sum(len(one.basis) for one in left)
    records = max(MAX_PRODUCTS // (width**2 * len(model.scores)), MIN_RECORDS)
    found = [(_scores(model, left, functions, records), left_axes)]
    if tries_all_triples and len(axes) > 2:
        few = [_leading(one) for one in functions[:MAX_IN_ALL_TRIPLES]]
        positions = list(itertools.combinations(range(len(few)), 2))
        products = [_product(few[i], few[j], MIN_RECORDS) for i, j in positions]
        found.append((_scores(model, products, few, MIN_RECORDS), [(axes[i], axes[j]) for i, j in positions]))
    proposals = [
        (float(scores[i, j]), (*firsts[i], axes[j])) for scores, firsts in found for i, j in np.argwhere(scores)
    ]
    return sorted((proposal for proposal in proposals if _may_meet(proposal[1])), key=lambda proposal: -proposal[0])


def _shared_out(needs: Sequence[int], most: int) -> list[int]:
    """Return a number for each need, whose product is at most about `most`. Small needs are met in full."""
    given = [0] * len(needs)
    left = float(most)
    for done, position in enumerate(np.argsort(needs, kind="stable").tolist()):
        given[position] = max(1, min(needs[position], int(left ** (1 / (len(needs) - done)) + 1e-9)))
        left /= given[position]
    return given


def interaction(axes: Sequence[Axis], columns: PreparedColumns, model: AdditiveModel) -> Term | None:
    """Return the term of some axes. None if it would tell the target of a few rows."""
    owners = [columns[axis.column] for axis in axes]
    has_many_labels = any(axis.ranks is None and axis.size > SCREENED_LABELS for axis in axes)
    has_order = any(axis.ranks is not None and (axis.size > SCREENED_LABELS or not has_many_labels) for axis in axes)
    if not has_order:
        sizes = _shared_out([axis.size for axis in axes], MAX_CELLS)
        coarse = [column.coarsened(axis, size) for column, axis, size in zip(owners, axes, sizes, strict=True)]
        are_binary = all(axis.size == 2 for axis in coarse)
        bases = [column.contrasts(axis) for column, axis in zip(owners, coarse, strict=True)] if are_binary else None
        term = on_axes(TermKind.INTERACTION, coarse, bases)
        rows = np.bincount(term.cells, model.sample.evidence, term.size)
        term.is_open = rows >= MIN_ROWS - 1e-6
        return None if are_binary and rows[~term.is_open].any() else term

    def level_count(axis: Axis) -> int:
        return min(axis.size - 1, MAX_LEVELS) if axis.ranks is not None else axis.size

    sizes = _shared_out([level_count(axis) for axis in axes], min(int(model.rows / ROWS_PER_CELL), 2**12))
    counts = _shared_out([min(max(size - 1, 1), 24) for size in sizes], MAX_FUNCTIONS)
    coarse = []
    for column, axis, size, count in zip(owners, axes, sizes, counts, strict=True):
        if axis.ranks is None:  # Each label needs rows for all the functions that it gets.
            rows = np.bincount(axis.levels, model.sample.evidence, axis.size)
            from_here = np.cumsum(rows[::-1])[::-1]
            needed = MIN_ROWS * math.prod(counts) / count
            size = min(count + 1, int((np.append(np.inf, rows[:-1]) >= needed).sum()), int((from_here >= needed).sum()))
            if size < 2:
                return None
        coarse.append(column.coarsened(axis, max(size, 2)))
    bases = [column.basis_for(axis, count) for column, axis, count in zip(owners, coarse, counts, strict=True)]
    return on_axes(TermKind.INTERACTION, coarse, bases) if all(len(basis) for basis in bases) else None


def cut_offs_within(
    term: Term, columns: PreparedColumns, model: AdditiveModel, least_gain: float
) -> dict[int, list[Edge]]:
    """Return, by the place of each axis of amounts, where an interaction that was tried out jumps along it."""
    table = term.table().reshape(-1, *(axis.size for axis in term.axes))
    found = {}
    for k, axis in enumerate(term.axes):
        if axis.part != GRID or axis.size <= 3:
            continue
        slices = np.moveaxis(table, k + 1, 1).reshape(len(table), axis.size, -1)
        strongest = slices[:, int((slices**2).sum(axis=(0, 2)).argmax())]
        others = on_axes(TermKind.INTERACTION, [one for one in term.axes if one is not axis], None)
        partner = strongest.take(others.cells, axis=1)
        for edges in cut_off_search.find_cut_offs(model, columns[axis.column], (), least_gain, partner).cut_offs[:1]:
            found[k] = edges
        is_the_only_amount = sum(one.part == GRID and one.size > 3 for one in term.axes) == 1
        if is_the_only_amount and (edges := cut_off_search.steps_instead(model, columns[axis.column], partner)):
            found[k] = edges if len(edges) > 1 else found.get(k, edges)
    return found
