"""A feature's values with their mean pushes: the numbers behind a heatmap."""

from collections.abc import Hashable
from functools import partial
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


def _shown_codes(used: list[int], labels: np.ndarray, rows: np.ndarray, fewest_rows: int) -> set[int]:
    """Those that keep a level of their own. The others together have the fewest rows too, if any were short of that."""
    shown = sorted(used, key=lambda code: (labels[code] is not None, -rows[code]))
    shown = [code for code in shown if rows[code] >= fewest_rows]
    shown = shown if len(shown) == len(used) <= MOST_CELLS else shown[: MOST_CELLS - 1]
    if shown and 0 < rows.sum() - rows[shown].sum() < fewest_rows:
        shown.remove(min(shown, key=lambda code: rows[code]))
    return set(shown)


def _groups(labels: np.ndarray, rows: np.ndarray, fewest_rows: int) -> list[list[int]]:
    """The codes of each level."""
    used = sorted(np.flatnonzero(rows).tolist(), key=lambda code: (labels[code] is None, labels[code] == OTHER))
    shown = _shown_codes(used, labels, rows, fewest_rows)
    groups = [[code] for code in used if code in shown]
    if len(shown) < len(used):
        ends_with_missing = bool(groups) and labels[groups[-1][0]] is None
        groups.insert(len(groups) - ends_with_missing, [code for code in used if code not in shown])
    return groups


def _levels(labels: np.ndarray, rows: np.ndarray, mass: np.ndarray, means: np.ndarray, fewest_rows: int = 1) -> Levels:
    """From each code's label, rows, weight, and mean importance [target, code]."""
    groups = _groups(labels, rows, fewest_rows)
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


def fitted_levels(overall: GlobalTables, fewest_rows: int = 1) -> dict[Hashable, Levels]:
    """Each feature's levels, with the global tables' figures, most important feature first. Smaller ones are merged."""
    summary = overall.summary
    levels = map(
        partial(_levels, fewest_rows=fewest_rows),
        overall.labels,
        summary.frequency,
        summary.mass,
        summary.mean_by_level,
    )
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
