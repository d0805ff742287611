"""Independence, separation and sufficiency: the gap in a rate between a group and all other rows, and its grade."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...encoding.privacy import MIN_ROWS
from ...results.explained import names_index
from ...text.labels import label_text, natural_key
from .audit import Audit, Crosstab
from .rates import rates_of

RATE_OF = {"independence": "selection_rate", "separation": "true_positive_rate", "sufficiency": "precision"}
GRADES = {"A+": 0.02, "A": 0.05, "B": 0.08, "C": 0.15, "D": 0.25, "E": 1.0}
NOT_MEASURABLE = "not measurable"
KEYS = ["sensitive_feature", "sensitive_value", "is_binary_sensitive_feature", "target_label"]


def grade(score: float) -> str:
    """A gap of exactly 0.05 is an A, however its floats round."""
    if math.isnan(score):
        return NOT_MEASURABLE
    return next((name for name, limit in GRADES.items() if score <= limit + 1e-12), "E")


def lines_by_group(audit: Audit, table: Crosstab, min_rows: int) -> pd.DataFrame:
    """A line for each class and group: each criterion's score and weight, and whether it is sure enough to name."""
    sums = table.sums
    rest = sums.sum(axis=1, keepdims=True) - sums
    weight_sum = sums[1]
    found = []
    for position, label in enumerate(audit.classes.names):
        own = rates_of(audit, sums, position)
        others = rates_of(audit, rest, position)
        predicted = weight_sum[:, :, position].sum(axis=1) / weight_sum.sum()
        true = weight_sum[:, position].sum(axis=1) / weight_sum.sum()
        columns: dict[str, object] = {
            "sensitive_value": pd.Series(table.group_names, dtype=object),
            "target_label": pd.Series([label] * len(table.groups), dtype=object),
            "rows": sums[0].sum(axis=(1, 2)),
        }
        for (criterion, name), weight in zip(RATE_OF.items(), (predicted, predicted, true), strict=True):
            low, high = own[name].gap_interval(others[name])
            columns[f"{criterion}_score"] = np.abs(own[name].value - others[name].value)
            columns[f"{criterion}_score_weight"] = weight
            evidence = own[name].evidence
            is_shut_out = (own[name].value == 0) & (evidence >= MIN_ROWS) & (evidence * others[name].value >= 1)
            columns[f"{criterion}_is_sure"] = (evidence >= min_rows) | (low > 0) | (high < 0) | is_shut_out
            columns[f"{criterion}_rate"] = own[name].value
            columns[f"{criterion}_rest"] = others[name].value
        found.append(pd.DataFrame(columns))
    return pd.concat(found, ignore_index=True)


def info(table: Crosstab, lines: pd.DataFrame) -> pd.DataFrame:
    """Two groups have one gap, so they share a line."""
    is_binary = len(table.groups) == 2
    if is_binary:
        weights = {name: lines[name].to_numpy().reshape(-1, 2).sum(axis=1) for name in lines if name.endswith("weight")}
        lines = lines[::2].assign(sensitive_value=" | ".join(map(label_text, table.groups)), **weights)
    lines = lines.assign(sensitive_feature=[table.name] * len(lines), is_binary_sensitive_feature=is_binary)
    lines = lines.assign(**{f"{criterion}_category": lines[f"{criterion}_score"].map(grade) for criterion in RATE_OF})
    figures = [f"{criterion}_{part}" for criterion in RATE_OF for part in ("score", "category", "score_weight")]
    return lines[[*KEYS, *figures]]


def worst_line(lines: pd.DataFrame, criterion: str, favourable: Hashable | None) -> pd.Series | None:
    """The greatest gap that rests on enough rows, is beyond chance, or is a group's that never gets its share; failing
    those, the greatest.

    Of equal gaps, it is that of the favourable class and of the group that has less of it.
    """
    lines = lines[lines[f"{criterion}_score"].notna()]
    ranked = pd.DataFrame(
        {
            "is_sure": lines[f"{criterion}_is_sure"],
            "score": lines[f"{criterion}_score"].round(12),
            "is_favourable": [favourable is not None and label == favourable for label in lines["target_label"]],
            "has_less": lines[f"{criterion}_rate"] < lines[f"{criterion}_rest"],
        }
    )
    return lines.loc[ranked.sort_values(list(ranked), ascending=False, kind="stable").index[0]] if len(lines) else None


def _weighted_mean(scores: pd.Series, weights: pd.Series) -> float:
    total = weights[scores.notna()].sum()
    return float((scores * weights).sum() / total) if total > 0 else math.nan


def global_line(table: Crosstab, lines: pd.DataFrame, favourable: Hashable | None) -> dict[str, Any]:
    """The weighted grades, and after them each criterion's worst group."""
    shown = info(table, lines)
    line: dict[str, object] = {"sensitive_feature": table.name}
    for criterion in RATE_OF:
        score = _weighted_mean(shown[f"{criterion}_score"], shown[f"{criterion}_score_weight"])
        line |= {f"{criterion}_global_score": score, f"{criterion}_category": grade(score)}
    for criterion in RATE_OF:
        worst = worst_line(lines, criterion, favourable)
        score = math.nan if worst is None else worst[f"{criterion}_score"]
        line[f"{criterion}_worst_group"] = None if worst is None else worst["sensitive_value"]
        line |= {f"{criterion}_worst_score": score, f"{criterion}_worst_category": grade(score)}
    return line


def confusion_matrix(
    table: Crosstab, classes: Sequence[Hashable], truth: Hashable, prediction: Hashable
) -> pd.DataFrame:
    """Of rows: square, with the truth down and the prediction across."""
    order = sorted(range(len(classes)), key=lambda position: natural_key(classes[position]))
    labels = names_index([classes[position] for position in order])
    counts = table.sums[0].sum(axis=0)[np.ix_(order, order)]
    return pd.DataFrame(counts, labels.rename(truth), labels.rename(prediction))
