"""The numbers behind each picture, shared by the plots and the report."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..prepare.codebook import Coding
from ..prepare.features import MISSING, OTHER
from ..results.explanation import Explanation
from ..results.global_tables import GlobalTables

MOST_CELLS = 10  # per feature


class Levels(NamedTuple):
    """One feature's values in their natural order, missing last. Beyond ten, the least frequent are merged."""

    labels: list[str]
    rows: np.ndarray  # [level]
    means: np.ndarray  # [target, level]: the signed mean importance
    of_code: np.ndarray  # each code's level
    codes: list[int | None]  # each level's code; None for the merged one


def label_text(label: Any) -> str:
    """A value for display."""
    return MISSING if label is None else str(label)


def levels(labels: np.ndarray, rows: np.ndarray, means: np.ndarray) -> Levels:
    """From each code's label, rows and mean importance [target, code]."""
    used = sorted(np.flatnonzero(rows).tolist(), key=lambda code: (labels[code] is None, labels[code] == OTHER))
    shown = set(sorted(used, key=lambda code: (labels[code] is not None, -rows[code]))[: MOST_CELLS - 1])
    groups = [[code] for code in used if code in shown or len(used) <= MOST_CELLS]
    if len(groups) < len(used):
        groups.insert(len(groups) - (labels[used[-1]] is None), [code for code in used if code not in shown])
    of_code = np.zeros(labels.size, int)
    for place, group in enumerate(groups):
        of_code[group] = place
    return Levels(
        [label_text(labels[group[0]]) if len(group) == 1 else f"{len(group):,} more" for group in groups],
        np.array([rows[group].sum() for group in groups]),
        np.stack([means[:, group] @ rows[group] / rows[group].sum() for group in groups], axis=1),
        of_code,
        [group[0] if len(group) == 1 else None for group in groups],
    )


def fitted_levels(overall: GlobalTables) -> dict[Hashable, Levels]:
    """Each feature's levels, with the global tables' figures, most important feature first."""
    parts = zip(overall.labels, overall.summary.frequency, overall.summary.mean_by_level, strict=True)
    found = dict(zip(overall.feature_names, (levels(*part) for part in parts), strict=True))
    return {name: found[name] for name in overall.explainability()["feature"]}


def explained_levels(explanation: Explanation, feature: int) -> Levels:
    """One feature's levels, with the mean Shapley values of an explanation's rows."""
    patterns, labels = explanation._patterns, explanation._labels[feature]
    weights, codes = explanation._rows_per_pattern, patterns.codes[:, feature]
    rows = np.bincount(codes, weights, labels.size)
    sums = np.array([np.bincount(codes, weights * part, labels.size) for part in patterns.values[:, feature].T])
    return levels(labels, rows, sums / np.maximum(rows, 1))


def is_ordered(coding: Coding) -> bool:
    """Whether a feature's values run from low to high."""
    return coding.unit is not None and not coding.pooled


class Steps(NamedTuple):
    """One row's way from the base value to its own target."""

    base: float
    features: list[str]  # largest first
    values: list[str]
    pushes: list[float]
    residual: float | None
    support: int | None


def steps(one: Explanation, target: int) -> Steps:
    """The steps of an explanation of a single row."""
    pushes = one.values[0, :, target]
    order, codes = np.argsort(-np.abs(pushes), kind="stable"), one._patterns.codes[one._rows.pattern[0]]
    labels = [label_text(known[code]) for known, code in zip(one._labels, codes, strict=True)]
    for j, amounts in enumerate(one._rows.amounts or []):
        if amounts is not None and amounts[0] == amounts[0]:
            labels[j] = f"{amounts[0]:.6g}"
    residual = np.nan if one.residual is None else float(one.residual[0, target])
    return Steps(
        float(one.base_values[target]),
        [str(one.feature_names[j]) for j in order],
        [labels[j] for j in order],
        pushes[order].tolist(),
        None if np.isnan(residual) else residual,
        None if one.support is None else int(one.support[0]),
    )
