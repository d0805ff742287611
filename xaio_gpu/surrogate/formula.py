"""Recognition of a formula: a table with every combination of values, whose targets are a short sum of tables."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends.arrays import Codes
from ..encoding.privacy import MIN_ROWS
from .axes import LABEL, UNKNOWN, Axis, levels_of
from .sample import Candidate, Sample
from .terms import Term, TermKind, cells_on

MAX_COLUMNS = 24
MAX_PARAMETERS_PER_RECORD = 2 / 3  # With more parameters, the tables could be noise in another form.
FEW_RECORDS = 8  # That limit is waived for at most this many records, if they have several columns.
TOLERANCE = 1e-9  # A difference of this share of the target's range counts as a rounding error.


def _determines(source: Codes, other: Codes) -> bool:
    """Return whether the second column is a function of the first."""
    by_level = np.zeros(source.size, np.intp)
    by_level[source.values] = other.values
    return bool((by_level[source.values] == other.values).all())


def _free_positions(columns: Sequence[Codes]) -> list[int]:
    """Return the positions of all columns but those that differ in every record, or are a function of one other."""
    positions = [j for j, column in enumerate(columns) if column.size < column.values.size] or [0]
    for j in reversed(positions):
        others = (columns[k] for k in positions if k != j)
        if any(other.size >= columns[j].size and _determines(other, columns[j]) for other in others):
            positions.remove(j)
    return positions


def _is_balanced(candidate: Candidate) -> bool:
    """Return whether a column has labels or listed amounts, and equally many records for each."""
    if candidate.has_many_amounts:
        return False
    records = np.bincount(candidate.codes)
    return bool(records[records > 0].min() == records.max())


def _factorial_axes(sample: Sample) -> list[Axis] | None:
    """Return an axis for each free column if the records are a full factorial design of those, and otherwise None."""
    candidates = sample.candidates
    if len(candidates) > MAX_COLUMNS or all(candidate.has_many_amounts for candidate in candidates):
        return None
    if not any(map(_is_balanced, candidates)):  # Every free column must be, and that is quickly ruled out.
        return None
    axes = []
    for position in _free_positions([candidate.distinct_value_codes(sample.algebra) for candidate in candidates]):
        candidate = candidates[position]
        if candidate.has_many_amounts:
            return None
        level_of = np.where(candidate.rows > 0, np.cumsum(candidate.rows > 0) - 1, UNKNOWN)
        axes.append(Axis(position, LABEL, level_of, levels_of(level_of, candidate.codes)))
    if math.prod(axis.size for axis in axes) != sample.records:
        return None
    return axes if np.bincount(cells_on(axes)).max() == 1 else None


def formula_terms(sample: Sample) -> tuple[np.ndarray, list[Term]] | None:
    """Return the intercept[target, 1] and the terms of a formula, or None if the sample is not one.

    The terms are those of an analysis of variance, up to interactions of three columns. They must give the targets
    exactly. They must also have few parameters, unless every record has enough rows to rule out noise.
    """
    axes = _factorial_axes(sample)
    if axes is None:
        return None
    residuals = sample.targets[:, np.argsort(cells_on(axes))].reshape(-1, *(axis.size for axis in axes))
    tolerance = TOLERANCE * np.ptp(residuals)
    dimensions = tuple(range(1, residuals.ndim))  # Dimension k of the array is axes[k - 1].
    relevant = [k for k in dimensions if np.ptp(residuals, axis=k).max() > tolerance]
    intercept = residuals.mean(axis=dimensions, keepdims=True)
    residuals = residuals - intercept
    terms = []
    parameters = 1
    for chosen in itertools.chain(*(itertools.combinations(relevant, count) for count in (1, 2, 3))):
        table = residuals.mean(axis=tuple(k for k in dimensions if k not in chosen), keepdims=True)
        if np.abs(table).max() > tolerance:
            residuals -= table
            parameters += math.prod(table.shape[k] - 1 for k in chosen)
            kind = TermKind.LEVELS if len(chosen) == 1 else TermKind.INTERACTION
            term = Term.on_axes(kind, [axes[k - 1] for k in chosen], None)
            terms.append(replace(term, coefficients=table.reshape(len(table), -1)))
    is_not_noise = (
        sample.evidence.min() >= MIN_ROWS
        or parameters <= MAX_PARAMETERS_PER_RECORD * sample.records
        or (sample.records <= FEW_RECORDS and len(axes) > 1)
    )
    is_exact = np.abs(residuals).max() <= 4 * tolerance
    return (intercept.reshape(-1, 1), terms) if is_not_noise and is_exact else None
