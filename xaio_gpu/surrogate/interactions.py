"""Interaction screening of all pairs, and of likely triples, of axes; and the terms for the most promising."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..encoding.bins import Edge
from ..encoding.privacy import MIN_ROWS
from . import cut_off_search
from .axes import GRID, Axis
from .design import BasisFunctions, Design
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .sample import MIN_EVIDENCE
from .terms import Term, TermKind, cells_on, sum_by_basis

# Screening
MIN_GAIN = 6.0  # the χ² that a proposal needs on the screened records
MAX_SCREENED_FUNCTIONS = 4  # of an ordered axis
MAX_SCREENED_LABELS = 8  # of an axis of labels
MAX_PRODUCTS = 2**27  # records × pairs of functions × targets, unless that leaves fewer than `MIN_RECORDS`
MIN_RECORDS = 2**13
MAX_AXES_IN_ALL_TRIPLES = 24

# Terms
MAX_FUNCTIONS = 64  # of a smooth term
MAX_AXIS_FUNCTIONS = 24  # of one axis of a smooth term
MAX_LEVELS = 32  # of an ordered axis
MAX_SMOOTH_CELLS = 2**12
MIN_ROWS_PER_CELL = 4  # on average, in a smooth term
MAX_LABEL_CELLS = 2**14  # of a term that treats all its axes as labels

PreparedColumns = Mapping[int, PreparedColumn]
Products = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
"""A function that gives some products' sums with one target's gradient, and their squares' with its variance."""
Proposal = tuple[float, tuple[Axis, ...]]
"""A possible interaction: about the χ² that it would gain on the whole sample, and its axes."""


def _screening_basis(axis: Axis, column: PreparedColumn) -> BasisFunctions:
    coarse = column.coarsened(axis, MAX_SCREENED_LABELS if axis.ranks is None else MAX_LEVELS)
    return BasisFunctions(column.interaction_basis(coarse, MAX_SCREENED_FUNCTIONS), coarse.levels)


def _gains(
    model: AdditiveModel, records: int, products: Products, reduce: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return about the χ² of some products of functions, or 0 where that is under `MIN_GAIN`.

    The products are taken as independent. The χ² is measured on the first `records` records, and is then scaled up to
    the whole sample.

    Args:
        reduce: A function that adds up the products of each interaction, in all axes but the first.
    """
    curvature = model.curvature[:, :records]
    # This is the mean of the model-based variance and the empirical one.
    gradient_variances = (model.noise * curvature + model.gradient_variance[:, :records]) / 2
    prior_variances = model.noise / curvature.sum(axis=1).mean() * 4.0 ** np.arange(1, 10)
    gains = np.zeros(1)
    for gradient, gradient_variance in zip(model.gradient[:, :records], gradient_variances, strict=True):
        sums, variances = products(gradient, gradient_variance)
        variances = variances + 1e-9 * gradient_variance.sum() + 1e-300
        ratios = np.multiply.outer(prior_variances / model.noise**2, variances)
        gains = gains + reduce(sums**2 / variances * ratios / (1 + ratios) - model.sample.algebra.rough_log(1 + ratios))
    best = gains.max(axis=0)
    return (best * (best > MIN_GAIN) * max(model.sample.records / records, 1)).round(3)


def _pair_gains(
    model: AdditiveModel, bases: Sequence[BasisFunctions], others: Sequence[BasisFunctions] | None, records: int
) -> np.ndarray:
    """Return the gain of each basis times each other one, as [basis, other]. The others are by default the bases."""

    def design(side: Sequence[BasisFunctions], power: int) -> Design:
        return Design([BasisFunctions(basis**power, cells[:records]) for basis, cells in side], model.sample.algebra)

    designs = [(design(bases, power), design(others, power) if others else None) for power in (1, 2)]

    def products(*weights: np.ndarray) -> list[np.ndarray]:
        return [left.products(by_record, right) for (left, right), by_record in zip(designs, weights, strict=True)]

    return _gains(model, records, products, lambda gains: sum_by_basis(gains, bases, others or bases))


def _triple_gains(model: AdditiveModel, bases: Sequence[BasisFunctions]) -> np.ndarray:
    """Return the gain of each three bases' first functions, in the order of `itertools.combinations`."""
    functions = np.array(
        [(basis[0] / (np.abs(basis[0]).max() + 1e-300))[cells[:MIN_RECORDS]] for basis, cells in bases]
    )
    first, second, third = np.array(list(itertools.combinations(range(len(bases)), 3))).T

    def triple_sums(factors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(factors),) * 3)
        for middle in range(1, len(factors) - 1):
            sums[:middle, middle, middle + 1 :] = (factors[:middle] * (factors[middle] * weights)) @ factors[
                middle + 1 :
            ].T
        return sums[first, second, third]

    def products(gradient: np.ndarray, variance: np.ndarray) -> list[np.ndarray]:
        return [triple_sums(functions, gradient), triple_sums(functions**2, variance)]

    return _gains(model, MIN_RECORDS, products, lambda gains: gains)


def _can_interact(axes: Sequence[Axis]) -> bool:
    """Return whether each two of the axes read different columns, or different cycles of one timestamp."""
    return all(
        first.column != second.column or (first.part != second.part and first.thresholds is second.thresholds is None)
        for first, second in itertools.combinations(axes, 2)
    )


def _fitted_shape(term: Term, model: AdditiveModel) -> BasisFunctions:
    """Return a term's table as one function with a mean square of 1, for the target on which its effect is largest."""
    table = term.table()
    table = table[[int(np.abs(table).max(axis=1).argmax())]]
    norm = math.sqrt(float((table[0] ** 2 * model.sample.shares_by_cell(term.cells, term.size)).sum()))
    return BasisFunctions(table / (norm + 1e-300), term.cells)


def screen(
    model: AdditiveModel, axes: Sequence[Axis], columns: PreparedColumns, *, seeks_faint: bool, tries_all_triples: bool
) -> list[Proposal]:
    """Return the interactions that go with the residuals, the most promising first.

    Every pair of the axes is screened, as is each of the model's pairs with every third axis.

    Args:
        seeks_faint: Whether to screen the pairs on more than `MIN_RECORDS` records, as far as `MAX_PRODUCTS` allows.
        tries_all_triples: Whether to screen every triple of the first axes too, with one function for each axis.
    """
    bases = [_screening_basis(axis, columns[axis.column]) for axis in axes]
    pair_terms = [term for term in model.terms if len(term.axes) == 2]
    shapes = [_fitted_shape(term, model) for term in pair_terms]
    function_count = sum(len(functions.basis) for functions in [*bases, *shapes])
    affordable = MAX_PRODUCTS // (function_count**2 * len(model.scores))
    records = max(affordable, MIN_RECORDS) if seeks_faint else MIN_RECORDS

    gains = _pair_gains(model, bases, None, records)
    proposals: list[Proposal] = [(float(gains[i, j]), (axes[i], axes[j])) for i, j in np.argwhere(gains)]
    if shapes:
        gains = _pair_gains(model, shapes, bases, records)
        pairs = [[columns[axis.column].finest(axis) for axis in term.axes] for term in pair_terms]
        proposals += [(float(gains[i, j]), (*pairs[i], axes[j])) for i, j in np.argwhere(gains)]
    if tries_all_triples and len(axes) > 2:
        triples = itertools.combinations(axes[:MAX_AXES_IN_ALL_TRIPLES], 3)
        gains = _triple_gains(model, bases[:MAX_AXES_IN_ALL_TRIPLES])
        for gain, (a, b, c) in zip(gains.tolist(), triples, strict=True):
            if gain:
                proposals += [(gain, (a, b, c)), (gain, (a, c, b)), (gain, (b, c, a))]
    possible = [(gain, proposed) for gain, proposed in proposals if _can_interact(proposed)]
    return sorted(possible, key=lambda proposal: -proposal[0])


def _limit_product(sizes: Sequence[int], max_product: int) -> list[int]:
    """Return the sizes, with the large ones cut down evenly so that their product is at most about `max_product`."""
    limited = [0] * len(sizes)
    remaining = float(max_product)
    for done, k in enumerate(np.argsort(sizes, kind="stable").tolist()):
        limited[k] = max(1, min(sizes[k], int(remaining ** (1 / (len(sizes) - done)) + 1e-9)))
        remaining /= limited[k]
    return limited


def _label_interaction(axes: Sequence[Axis], columns: PreparedColumns, model: AdditiveModel) -> Term | None:
    """Return a term with an effect for each cell that has enough rows. Axes that are all binary get one contrast."""
    sizes = _limit_product([axis.size for axis in axes], MAX_LABEL_CELLS)
    coarse = [columns[axis.column].coarsened(axis, size) for axis, size in zip(axes, sizes, strict=True)]
    are_binary = all(axis.size == 2 for axis in coarse)
    bases = [columns[axis.column].contrasts(axis) for axis in coarse] if are_binary else None
    term = Term.on_axes(TermKind.INTERACTION, coarse, bases)
    rows = np.bincount(term.cells, model.sample.evidence, term.size)
    term.has_coefficient = rows >= MIN_EVIDENCE
    return None if are_binary and rows[~term.has_coefficient].any() else term


def _smooth_interaction(axes: Sequence[Axis], columns: PreparedColumns, model: AdditiveModel) -> Term | None:
    """Return a term on the tensor product of cosines of the ordered axes, and contrasts of the others."""
    full_sizes = [axis.size if axis.ranks is None else min(axis.size - 1, MAX_LEVELS) for axis in axes]
    sizes = _limit_product(full_sizes, min(int(model.effective_rows / MIN_ROWS_PER_CELL), MAX_SMOOTH_CELLS))
    counts = _limit_product([min(max(size - 1, 1), MAX_AXIS_FUNCTIONS) for size in sizes], MAX_FUNCTIONS)
    coarse = []
    for axis, size, count in zip(axes, sizes, counts, strict=True):
        if axis.ranks is None:  # Each label, and the pool of the rarer ones, needs rows for all of its functions.
            rows = np.bincount(axis.levels, model.sample.evidence, axis.size)
            min_rows = MIN_ROWS * math.prod(counts) / count
            large_labels = int((rows[:-1] >= min_rows).sum())
            large_pools = int((np.cumsum(rows[::-1]) >= min_rows).sum())
            size = min(count + 1, large_labels + 1, large_pools)
            if size < 2:
                return None
        coarse.append(columns[axis.column].coarsened(axis, max(size, 2)))
    bases = [columns[axis.column].interaction_basis(axis, count) for axis, count in zip(coarse, counts, strict=True)]
    return Term.on_axes(TermKind.INTERACTION, coarse, bases) if all(len(basis) for basis in bases) else None


def interaction_term(axes: Sequence[Axis], columns: PreparedColumns, model: AdditiveModel) -> Term | None:
    """Return the interaction of some axes, or None if it would have no functions or give a few rows' target away.

    The term is smooth if any axis is ordered, unless the ordered axes have few levels and another has many labels.
    """
    has_many_labels = any(axis.ranks is None and axis.size > MAX_SCREENED_LABELS for axis in axes)
    ordered = [axis for axis in axes if axis.ranks is not None]
    if any(axis.size > MAX_SCREENED_LABELS or not has_many_labels for axis in ordered):
        return _smooth_interaction(axes, columns, model)
    return _label_interaction(axes, columns, model)


def cut_offs_within(
    term: Term, columns: PreparedColumns, model: AdditiveModel, min_gain: float
) -> dict[int, list[Edge]]:
    """Return the edges at which an interaction that was tried out jumps, keyed by the offset in `term.axes`."""
    table = term.table().reshape(-1, *(axis.size for axis in term.axes))
    curved = [k for k, axis in enumerate(term.axes) if axis.part == GRID and axis.size > 3]
    cut_offs = {}
    for k in curved:
        axis = term.axes[k]
        column = columns[axis.column]
        slices = np.moveaxis(table, k + 1, 1).reshape(len(table), axis.size, -1)
        strongest = slices[:, int((slices**2).sum(axis=(0, 2)).argmax())]
        multiplier = strongest.take(cells_on([other for other in term.axes if other is not axis]), axis=1)
        if beside_curve := cut_off_search.find_cut_offs(model, column, (), min_gain, multiplier).cut_offs:
            cut_offs[k] = beside_curve[0]
        if len(curved) == 1:
            edges = cut_off_search.steps_instead_of_curve(model, column, multiplier)
            if len(edges) > 1 or (edges and not beside_curve):
                cut_offs[k] = edges
    return cut_offs
