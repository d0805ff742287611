"""A feature's values with their mean pushes: the numbers behind a heatmap."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..prepare.labels import OTHER, label_text
from .explained import Explained
from .global_tables import GlobalTables

MOST_CELLS = 10  # per feature


class Levels(NamedTuple):
    """One feature's values in their natural order, missing last. Beyond ten, the least frequent are merged."""

    labels: list[str]
    rows: np.ndarray  # [level]
    means: np.ndarray  # [target, level]: the signed mean importance
    of_code: np.ndarray  # each code's level
    codes: list[int | None]  # each level's code; None for the merged one


def _groups(labels: np.ndarray, rows: np.ndarray) -> list[list[int]]:
    """The codes of each level."""
    used = sorted(np.flatnonzero(rows).tolist(), key=lambda code: (labels[code] is None, labels[code] == OTHER))
    if len(used) <= MOST_CELLS:
        return [[code] for code in used]
    shown = set(sorted(used, key=lambda code: (labels[code] is not None, -rows[code]))[: MOST_CELLS - 1])
    groups = [[code] for code in used if code in shown]
    before_missing = len(groups) - 1 if labels[used[-1]] is None else len(groups)
    groups.insert(before_missing, [code for code in used if code not in shown])
    return groups


def _levels(labels: np.ndarray, rows: np.ndarray, mass: np.ndarray, means: np.ndarray) -> Levels:
    """From each code's label, rows, weight, and mean importance [target, code]."""
    groups = _groups(labels, rows)
    of_code = np.zeros(labels.size, int)
    for place, group in enumerate(groups):
        of_code[group] = place
    return Levels(
        labels=[label_text(labels[group[0]]) if len(group) == 1 else f"{len(group):,} more" for group in groups],
        rows=np.array([rows[group].sum() for group in groups]),
        means=np.stack([means[:, group] @ mass[group] / (mass[group].sum() or 1) for group in groups], axis=1),
        of_code=of_code,
        codes=[group[0] if len(group) == 1 else None for group in groups],
    )


def fitted_levels(overall: GlobalTables) -> dict[Hashable, Levels]:
    """Each feature's levels, with the global tables' figures, most important feature first."""
    summary = overall.summary
    levels = map(_levels, overall.labels, summary.frequency, summary.mass, summary.mean_by_level)
    by_name = dict(zip(overall.feature_names, levels, strict=True))
    return {name: by_name[name] for name in overall.explainability()["feature"]}


def explained_levels(explained: Explained, feature: int) -> Levels:
    """One feature's levels, with the mean Shapley values of these rows."""
    labels = explained.labels[feature]
    codes = explained.patterns.codes[:, feature]
    weights = explained.mass_per_pattern
    rows = np.bincount(codes, explained.rows_per_pattern, labels.size).astype(np.int64)
    mass = np.bincount(codes, weights, labels.size)
    by_target = explained.patterns.values[:, feature].T
    sums = np.array([np.bincount(codes, weights * values, labels.size) for values in by_target])
    return _levels(labels, rows, mass, sums / np.where(mass > 0, mass, 1))
