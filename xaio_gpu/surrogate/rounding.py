"""Rounding of the effects of labels, so that no row's target follows from a table and the other rows of its cell."""

from dataclasses import replace

import numpy as np

from .penalised_fit import AdditiveModel
from .terms import Term, TermKind

# The rounding step over one row's typical influence on its cell. At about √12, the rounding error matches that in size.
STEP_PER_INFLUENCE = 3.5
MAX_STEP = 0.25  # on the link's scale, before the step is raised to a power of two


def _has_label_effects(term: Term) -> bool:
    """Return whether a term gives each cell a free effect, or reads nothing but labels. Trees do not count."""
    if term.kind is TermKind.TREES:
        return False
    return term.basis is None or all(axis.thresholds is None for axis in term.axes)


def _rounded(term: Term, model: AdditiveModel) -> Term:
    curvature = model.curvature_by_cell(term.cells, term.size).mean(axis=0)
    rows = np.bincount(term.cells, model.sample.evidence, term.size)
    influence = np.sqrt(model.noise * curvature / np.maximum(rows, 1)) / (curvature + model.noise / term.variance)
    steps = np.ldexp(1.0, np.frexp(np.clip(STEP_PER_INFLUENCE * influence, 1e-12, MAX_STEP))[1])
    return replace(term, basis=None, coefficients=np.rint(term.table() / steps) * steps)


def with_labels_rounded(model: AdditiveModel) -> list[Term]:
    """Return the model's terms, with each effect of a label rounded by about the noise of one row."""
    return [_rounded(term, model) if _has_label_effects(term) else term for term in model.terms]
