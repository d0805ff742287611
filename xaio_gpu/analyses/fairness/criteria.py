"""XAIoGraphs' three criteria: independence, separation and sufficiency.

Each compares one rate between a group and all other rows, for one class. Its *score* is the size of the difference.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...encoding.privacy import MIN_ROWS
from ...results.explained import names_index
from ...text.labels import label_text, natural_key
from .audit import Audit, Crosstab
from .rates import class_rates

RATE_BY_CRITERION = {"independence": "selection_rate", "separation": "true_positive_rate", "sufficiency": "precision"}
GRADE_LIMITS = {"A+": 0.02, "A": 0.05, "B": 0.08, "C": 0.15, "D": 0.25, "E": 1.0}  # each grade's highest score
NOT_MEASURABLE = "not measurable"
_INFO_KEYS = ["sensitive_feature", "sensitive_value", "is_binary_sensitive_feature", "target_label"]


def grade(score: float) -> str:
    """Return a score's grade. A score on a limit, such as 0.05, gets the better grade however its float rounds."""
    if math.isnan(score):
        return NOT_MEASURABLE
    return next((name for name, limit in GRADE_LIMITS.items() if score <= limit + 1e-12), "E")


def scores_by_group(audit: Audit, crosstab: Crosstab, min_rows: int) -> pd.DataFrame:
    """Return a table with a row for each class and, within it, each group.

    Each criterion has five columns, which start with its name: `score`, `score_weight`, the group's `rate`, the rate of
    the `rest`, and `is_sure`. A score is sure if it rests on `min_rows`, is significant, or comes from a rate of 0
    where at least one case was to be expected.
    """
    sums = crosstab.sums
    rest_sums = sums.sum(axis=1, keepdims=True) - sums
    weight_sum = sums[1]
    tables = []
    for class_position, label in enumerate(audit.classes.names):
        group_rates = class_rates(audit, sums, class_position)
        rest_rates = class_rates(audit, rest_sums, class_position)
        predicted_share = weight_sum[:, :, class_position].sum(axis=1) / weight_sum.sum()
        true_share = weight_sum[:, class_position].sum(axis=1) / weight_sum.sum()
        columns: dict[str, object] = {
            "sensitive_value": pd.Series(crosstab.group_names, dtype=object),
            "target_label": pd.Series([label] * len(crosstab.groups), dtype=object),
            "rows": crosstab.group_rows,
        }
        for criterion, rate_name in RATE_BY_CRITERION.items():
            rate, rest = group_rates[rate_name], rest_rates[rate_name]
            low, high = rate.gap_interval(rest)
            is_shut_out = (rate.value == 0) & (rate.evidence >= MIN_ROWS) & (rate.evidence * rest.value >= 1)
            columns[f"{criterion}_score"] = np.abs(rate.value - rest.value)
            columns[f"{criterion}_score_weight"] = true_share if criterion == "sufficiency" else predicted_share
            columns[f"{criterion}_is_sure"] = (rate.evidence >= min_rows) | (low > 0) | (high < 0) | is_shut_out
            columns[f"{criterion}_rate"] = rate.value
            columns[f"{criterion}_rest"] = rest.value
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def info_table(crosstab: Crosstab, scores: pd.DataFrame) -> pd.DataFrame:
    """Return one attribute's part of `Fairness.fairness_info`, from its `scores_by_group`.

    If there are just two groups, they have the same scores, so they share a row and their weights are added.
    """
    is_binary = len(crosstab.groups) == 2
    if is_binary:
        weight_columns = [f"{criterion}_score_weight" for criterion in RATE_BY_CRITERION]
        weights = {name: scores[name].to_numpy().reshape(-1, 2).sum(axis=1) for name in weight_columns}
        scores = scores[::2].assign(sensitive_value=" | ".join(map(label_text, crosstab.groups)), **weights)
    scores = scores.assign(sensitive_feature=[crosstab.name] * len(scores), is_binary_sensitive_feature=is_binary)
    grades = {f"{criterion}_category": scores[f"{criterion}_score"].map(grade) for criterion in RATE_BY_CRITERION}
    suffixes = "score", "category", "score_weight"
    columns = [f"{criterion}_{suffix}" for criterion in RATE_BY_CRITERION for suffix in suffixes]
    return scores.assign(**grades)[[*_INFO_KEYS, *columns]]


def worst_row(scores: pd.DataFrame, criterion: str, favourable: Hashable | None) -> pd.Series | None:
    """Return the row of `scores_by_group` with a criterion's highest sure score or, if none is sure, its highest.

    A tie goes to the favourable class, and then to the group with the lower rate. Return None if no score is known.
    """
    scores = scores[scores[f"{criterion}_score"].notna()]
    if scores.empty:
        return None
    keys = pd.DataFrame(
        {
            "is_sure": scores[f"{criterion}_is_sure"],
            "score": scores[f"{criterion}_score"].round(12),
            "is_favourable": [favourable is not None and label == favourable for label in scores["target_label"]],
            "has_lower_rate": scores[f"{criterion}_rate"] < scores[f"{criterion}_rest"],
        }
    )
    return scores.loc[keys.sort_values(list(keys), ascending=False, kind="stable").index[0]]


def _weighted_mean(scores: pd.Series, weights: pd.Series) -> float:
    """Return the weighted mean of the scores that are not NaN, or NaN if they have no weight."""
    total = weights[scores.notna()].sum()
    return float((scores * weights).sum() / total) if total > 0 else math.nan


def global_row(crosstab: Crosstab, scores: pd.DataFrame, favourable: Hashable | None) -> dict[str, Any]:
    """Return one attribute's row of `Fairness.fairness_global_info`, from its `scores_by_group`."""
    info = info_table(crosstab, scores)
    row: dict[str, object] = {"sensitive_feature": crosstab.name}
    for criterion in RATE_BY_CRITERION:
        score = _weighted_mean(info[f"{criterion}_score"], info[f"{criterion}_score_weight"])
        row[f"{criterion}_global_score"] = score
        row[f"{criterion}_category"] = grade(score)
    for criterion in RATE_BY_CRITERION:
        worst = worst_row(scores, criterion, favourable)
        score = math.nan if worst is None else worst[f"{criterion}_score"]
        row[f"{criterion}_worst_group"] = None if worst is None else worst["sensitive_value"]
        row[f"{criterion}_worst_score"] = score
        row[f"{criterion}_worst_category"] = grade(score)
    return row


def confusion_matrix(
    crosstab: Crosstab, classes: Sequence[Hashable], truth: Hashable, prediction: Hashable
) -> pd.DataFrame:
    """Return the unweighted rows by true class (down) and predicted class (across), with the classes sorted.

    `truth` and `prediction` name the two axes.
    """
    order = sorted(range(len(classes)), key=lambda position: natural_key(classes[position]))
    labels = names_index([classes[position] for position in order])
    counts = crosstab.sums[0].sum(axis=0)[np.ix_(order, order)]
    return pd.DataFrame(counts, labels.rename(truth), labels.rename(prediction))
