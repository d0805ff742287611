"""A term of the surrogate: a table over one to three axes, with the functions that it is made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import reduce

import numpy as np

from ..backends.algebra import BasisFunctions
from .axes import Axis


class TermKind(Enum):
    """What a term says of its columns."""

    LINE = "a straight line in an amount, or the difference between two labels"
    BEND = "smooth departures from that line"
    RIPPLE = "finer ones"
    LEVELS = "an effect for each label, or for each whole number"
    STEP = "a jump at a cut-off"
    INTERACTION = "what two or three columns do only together"
    TREES = "what boosted trees found on its axes"


@dataclass(eq=False)
class Term:
    """Its coefficients are taken to be drawn from one normal distribution, whose variance the evidence decides."""

    kind: TermKind
    axes: tuple[Axis, ...]
    basis: np.ndarray | None  # [function, cell]; None if each cell has a coefficient of its own
    cells: np.ndarray  # intp [line]; the last axis is the fastest
    variance: float = 1.0
    ln_choices: float = 0.0  # ln of the number of like terms that the search could have ended with
    blur: float = 0.0  # the share of its information that is added to its penalty
    is_open: np.ndarray | None = None  # [cell], without a basis: whether it has enough rows for a coefficient
    coefficients: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [target, function]

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(axis.size for axis in self.axes)

    @property
    def freedom(self) -> int:
        """The number of coefficients for each target."""
        return self.size if self.basis is None else len(self.basis)

    @property
    def columns(self) -> list[int]:
        """The columns of its axes, each once."""
        return list(dict.fromkeys(axis.column for axis in self.axes))

    @property
    def functions(self) -> BasisFunctions:
        """The basis, as functions of the lines."""
        assert self.basis is not None
        return BasisFunctions(self.basis, self.cells)

    def table(self, coefficients: np.ndarray | None = None) -> np.ndarray:
        """Return [target, cell]: its effects, or those that other coefficients would give."""
        coefficients = self.coefficients if coefficients is None else coefficients
        return coefficients if self.basis is None else (coefficients[:, :, None] * self.basis).sum(axis=1)

    def project(self, sums: np.ndarray) -> np.ndarray:
        """Return [target, function]: sums[target, cell], weighted by each function."""
        if self.basis is not None:
            return (sums[:, None, :] * self.basis).sum(axis=2)
        return sums if self.is_open is None else sums * self.is_open

    def effects(self) -> np.ndarray:
        """Return [target, line]."""
        return self.table().take(self.cells, axis=1)


def cells_of(levels: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Return each line's cell in a table, given its level on each axis."""
    cells = levels[0]
    for of_axis, size in zip(levels[1:], sizes[1:], strict=True):
        cells = cells * size + of_axis
    return cells


def on_axes(kind: TermKind, axes: Sequence[Axis], bases: Sequence[np.ndarray] | None) -> Term:
    """Return the term whose functions are all products of one from each axis."""
    cells = cells_of([axis.levels for axis in axes], [axis.size for axis in axes])
    return Term(kind, tuple(axes), None if bases is None else reduce(np.kron, bases), cells)


def centred(basis: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the functions less their means, scaled so that their variances add up to 1.

    A level where a function is NaN gets 0, and `shares` is each level's share of the rows.
    """
    is_known = basis == basis
    known = np.where(is_known, basis, 0.0)
    weights = shares * is_known
    means = (known * weights).sum(axis=1, keepdims=True) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    deviations = (known - means) * is_known
    variance = float((deviations**2 * shares).sum())
    return deviations / math.sqrt(variance) if variance > 1e-24 else np.zeros(basis.shape)


def waves(ranks: np.ndarray, first: int, last: int) -> np.ndarray:
    """Return [wave, level]: cosines of the ranks, each smaller than the one before, as a random walk's would be."""
    numbers = np.arange(first, last + 1)[:, None]
    cosines = np.rint(np.cos(np.pi * numbers * ranks) * 2.0**16) * 2.0**-16  # The last bits depend on the processor.
    return cosines / numbers
