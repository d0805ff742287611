"""The terms of the surrogate. Each is a table over one to three axes, usually spanned by a few basis functions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, reduce

import numpy as np

from ..backends.portable_math import round_to_16_bits
from ..common.forking import cached_property
from .axes import Axis, level_type
from .design import BasisFunctions

RANK_STEPS = 2**14  # A cosine is looked up at the nearest of so many ranks.


class TermKind(Enum):
    """The kinds of effect that a term can describe."""

    LINEAR = "a straight line in an amount, or the difference between two labels"
    COARSE_CURVE = "low-frequency departures from the straight line"
    FINE_CURVE = "high-frequency departures from the straight line"
    LEVELS = "an effect for each label, or for each number that many rows share"
    STEP = "a jump at a cut-off"
    INTERACTION = "what two or three columns do only together"
    TREES = "the sum of the boosted trees' splits on the same axes"


@dataclass(eq=False)
class Term:
    """One table of the model. Its coefficients share a normal prior, whose variance is estimated from the data."""

    kind: TermKind
    axes: tuple[Axis, ...]
    basis: np.ndarray | None  # [function, cell]; None if each cell has a coefficient of its own
    variance: float = 1.0  # the prior variance of each coefficient
    ln_choices: float = 0.0  # ln of the number of similar terms that the search could have ended with instead
    relative_ridge: float = 0.0  # an extra penalty on each coefficient, as a share of that coefficient's information
    has_coefficient: np.ndarray | None = None  # bool [cell], for a term without a basis; the other cells stay at 0
    coefficients: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [target, function]

    @classmethod
    def on_axes(cls, kind: TermKind, axes: Sequence[Axis], bases: Sequence[np.ndarray] | None) -> "Term":
        """Return a term whose basis is the tensor product of one basis[function, level] for each axis, if given."""
        return cls(kind, tuple(axes), None if bases is None else reduce(tensor_product, bases))

    @cached_property
    def cells(self) -> np.ndarray:
        """Each record's cell, as an offset in the flattened table."""
        return cells_on(self.axes)

    def replace_axis(self, old: Axis, new: Axis) -> None:
        """Let the term read another axis of the same size."""
        self.axes = tuple(new if axis is old else axis for axis in self.axes)
        vars(self).pop("cells", None)

    @cached_property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(axis.size for axis in self.axes)

    @property
    def coefficient_count(self) -> int:
        """The number of coefficients for each target."""
        return self.size if self.basis is None else len(self.basis)

    @cached_property
    def columns(self) -> list[int]:
        """The positions of the columns that the term reads, without repeats."""
        return list(dict.fromkeys(axis.column for axis in self.axes))

    @property
    def functions(self) -> BasisFunctions:
        """The basis together with each record's cell: the term's part of the design matrix."""
        assert self.basis is not None
        return BasisFunctions(self.basis, self.cells)

    def table(self, coefficients: np.ndarray | None = None) -> np.ndarray:
        """Return the effects as [target, cell], under the term's own coefficients or the given ones."""
        coefficients = self.coefficients if coefficients is None else coefficients
        return coefficients if self.basis is None else (coefficients[:, :, None] * self.basis).sum(axis=1)

    def mask(self, sums: np.ndarray) -> np.ndarray:
        """Return sums[target, cell] with 0 for the cells that have no coefficient. The term must have no basis."""
        return sums if self.has_coefficient is None else sums * self.has_coefficient

    def effects(self) -> np.ndarray:
        """Return what the term adds to the scores, as [target, record]."""
        return self.table().take(self.cells, axis=1)


def cells_of(levels: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Return each record's cell in a flattened table, given its level on each axis. The last axis varies fastest."""
    cells: np.ndarray = levels[0].astype(level_type(math.prod(sizes)), copy=False)
    for axis_levels, size in zip(levels[1:], sizes[1:], strict=True):
        cells = cells * size
        cells += axis_levels
    return cells


def cells_on(axes: Sequence[Axis]) -> np.ndarray:
    """Return the cell of each of the sample's records, in a flattened table with these axes."""
    return cells_of([axis.levels for axis in axes], [axis.size for axis in axes])


def tensor_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Kronecker product of two bases[function, level]: every product of their functions, by cell."""
    return (first[:, None, :, None] * second[:, None, :]).reshape(
        len(first) * len(second), first.shape[1] * second.shape[1]
    )


def standardised(basis: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return basis[function, level] with each function centred, and all scaled so that their variances add up to 1.

    Args:
        basis: The functions. Where one is NaN, as for a missing amount, its result is 0.
        shares: Each level's share of the sample's weight.
    """
    is_known = ~np.isnan(basis)
    known = np.where(is_known, basis, 0.0)
    weights = shares * is_known
    means = (known * weights).sum(axis=1, keepdims=True) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    deviations = (known - means) * is_known
    variance = float((deviations**2 * shares).sum())
    return deviations / math.sqrt(variance) if variance > 1e-24 else np.zeros(basis.shape)


@cache
def _cosines() -> np.ndarray:
    """Return one period of the cosine, in 2 × `RANK_STEPS` steps."""
    return round_to_16_bits(np.cos(np.arange(2 * RANK_STEPS) * (np.pi / RANK_STEPS)))


def cosine_basis(ranks: np.ndarray, first: int, last: int) -> np.ndarray:
    """Return cos(π·k·rank) / k for each k from `first` to `last`, as [function, level].

    Equal prior variances on these functions make the curve a random walk in the rank.
    """
    frequencies = np.arange(first, last + 1)[:, None]
    steps = np.rint(np.nan_to_num(ranks) * RANK_STEPS).astype(np.intp)
    return np.where(np.isnan(ranks), np.nan, _cosines().take(frequencies * steps & 2 * RANK_STEPS - 1) / frequencies)


def smooth_basis(ranks: np.ndarray, count: int) -> np.ndarray:
    """Return the first functions of `cosine_basis`, each also divided by √k, which favours smoother curves."""
    return cosine_basis(ranks, 1, count) / np.sqrt(np.arange(1, count + 1))[:, None]


def sum_by_basis(values: np.ndarray, left: Sequence[BasisFunctions], right: Sequence[BasisFunctions]) -> np.ndarray:
    """Add up values[..., left function, right function] within each basis, to give [..., left basis, right basis]."""
    for axis, bases in ((-2, left), (-1, right)):
        starts = np.cumsum([0, *(len(functions.basis) for functions in bases[:-1])])
        values = np.add.reduceat(values, starts, axis=axis)
    return values
