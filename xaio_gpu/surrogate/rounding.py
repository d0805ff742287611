"""Rounds the effects of labels, so that no row's target follows from a table and the other rows of its cell."""

from dataclasses import replace

import numpy as np

from ..backends.algebra import sums_by_cell
from .penalised_fit import AdditiveModel
from .terms import Term, TermKind

STEP = 3.5  # times what a usual row adds to its cell. The rounding error is then as large as that row's own noise.
LARGEST_STEP = 0.25  # on the link's scale


def _is_of_labels(term: Term) -> bool:
    return term.kind is not TermKind.TREES and (
        term.basis is None or all(axis.thresholds is None for axis in term.axes)
    )


def _rounded(term: Term, model: AdditiveModel) -> Term:
    curvature = sums_by_cell(term.cells, model.curvature, term.size).mean(axis=0)
    rows = np.bincount(term.cells, model.sample.evidence, term.size)
    one_row = np.sqrt(model.noise * curvature / np.maximum(rows, 1)) / (curvature + model.noise / term.variance)
    steps = np.ldexp(1.0, np.frexp(np.clip(STEP * one_row, 1e-12, LARGEST_STEP))[1])
    return replace(term, basis=None, coefficients=np.rint(term.table() / steps) * steps)


def with_labels_rounded(model: AdditiveModel) -> list[Term]:
    """Return the model's terms."""
    return [_rounded(term, model) if _is_of_labels(term) else term for term in model.terms]
