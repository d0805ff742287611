"""Recognises the table of a formula: every combination of values, with targets that a short sum of tables gives."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends.arrays import Codes
from ..encoding.privacy import MIN_ROWS
from .axes import LABEL, UNKNOWN, Axis
from .sample import Sample
from .terms import Term, TermKind, cells_of, on_axes

MAX_COLUMNS = 24
FEW_RECORDS = 8  # Any target of so few is a short sum.
MAX_PARAMETERS = 2 / 3  # of the lines. With more, the tables could be noise that was only written down another way.
ROUNDING = 1e-9  # of the target's range


def _determines(source: Codes, other: Codes) -> bool:
    by_level = np.zeros(source.size, np.intp)
    by_level[source.values] = other.values
    return bool((by_level[source.values] == other.values).all())


def _free_positions(columns: Sequence[Codes]) -> list[int]:
    """Return the places of the columns but those that number the lines, or that follow from one other."""
    positions = [j for j, column in enumerate(columns) if column.size < column.values.size] or [0]
    for j in reversed(positions):
        if any(
            k != j and columns[k].size >= columns[j].size and _determines(columns[k], columns[j]) for k in positions
        ):
            positions.remove(j)
    return positions


def _complete_axes(sample: Sample) -> list[Axis] | None:
    """Return an axis for each free column, if the lines are all combinations of their values, each once."""
    candidates = sample.candidates
    if len(candidates) > MAX_COLUMNS or all(one.amounts and not one.amounts.is_listed for one in candidates):
        return None
    axes = []
    for position in _free_positions([one.value_by_value() for one in candidates]):
        candidate = candidates[position]
        if candidate.amounts and not candidate.amounts.is_listed:
            return None
        level_of = np.where(candidate.rows > 0, np.cumsum(candidate.rows > 0) - 1, UNKNOWN)
        axes.append(Axis(position, LABEL, level_of, level_of[candidate.codes]))
    if math.prod(axis.size for axis in axes) != sample.records:
        return None
    cells = cells_of([axis.levels for axis in axes], [axis.size for axis in axes])
    return axes if np.bincount(cells).max() == 1 else None


def exact_terms(sample: Sample) -> tuple[np.ndarray, list[Term]] | None:
    """Return the intercept and the terms of an analysis of variance, if these give the targets and are few."""
    axes = _complete_axes(sample)
    if axes is None:
        return None
    in_order = np.argsort(cells_of([axis.levels for axis in axes], [axis.size for axis in axes]))
    left = sample.targets[:, in_order].reshape(-1, *(axis.size for axis in axes))
    rounding = ROUNDING * np.ptp(left)
    everything = tuple(range(1, left.ndim))
    deciding = [k for k in everything if np.ptp(left, axis=k).max() > rounding]
    intercept = left.mean(axis=everything, keepdims=True)
    left = left - intercept
    terms = []
    parameters = 1
    for chosen in itertools.chain(*(itertools.combinations(deciding, count) for count in (1, 2, 3))):
        table = left.mean(axis=tuple(k for k in everything if k not in chosen), keepdims=True)
        if np.abs(table).max() > rounding:
            left -= table
            parameters += math.prod(table.shape[k] - 1 for k in chosen)
            term = on_axes(
                TermKind.LEVELS if len(chosen) == 1 else TermKind.INTERACTION, [axes[k - 1] for k in chosen], None
            )
            terms.append(replace(term, coefficients=table.reshape(len(table), -1)))
    is_repeated = sample.evidence.min() >= MIN_ROWS
    is_short = (
        is_repeated
        or parameters <= MAX_PARAMETERS * sample.records
        or (sample.records <= FEW_RECORDS and len(axes) > 1)
    )
    return (intercept.reshape(-1, 1), terms) if is_short and np.abs(left).max() <= 4 * rounding else None
