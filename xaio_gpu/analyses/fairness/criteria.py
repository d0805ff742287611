"""XAIoGraphs' three criteria: independence, separation and sufficiency.

Each compares one rate between a group and all other rows, for one class. Its *score* is the size of the difference.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...common.stats import Z_95, bonferroni_threshold
from ...encoding.privacy import MIN_ROWS
from ...results.explained import names_index
from ...text.labels import label_text, natural_key
from .audit import Audit, Crosstab
from .rates import FOUR_FIFTHS, Rate, class_rates

RATE_BY_CRITERION = {"independence": "selection_rate", "separation": "true_positive_rate", "sufficiency": "precision"}
GRADE_LIMITS = {"A+": 0.02, "A": 0.05, "B": 0.08, "C": 0.15, "D": 0.25, "E": 1.0}  # each grade's highest score
NOT_MEASURABLE = "not measurable"
TOO_SMALL = "too small"
_INFO_KEYS = ["sensitive_feature", "sensitive_value", "is_binary_sensitive_feature", "target_label"]


def grade(score: float, is_judged: bool = True) -> str:
    """Return a score's grade. A score on a limit, such as 0.05, gets the better grade however its float rounds."""
    if math.isnan(score):
        return NOT_MEASURABLE
    return (
        next((name for name, limit in GRADE_LIMITS.items() if score <= limit + 1e-12), "E") if is_judged else TOO_SMALL
    )


def _good_direction(audit: Audit, criterion: str, class_position: int) -> int:
    """Return 1 if a higher rate is better for a group, −1 if it is worse, and 0 if that is unknown.

    A higher precision for the favourable class is worse: it shows that the group is held to a stricter standard.
    """
    favourable, is_binary = audit.classes.favourable, len(audit.classes.names) == 2
    direction = 0 if favourable is None else 1 if class_position == favourable else -is_binary
    return -direction if criterion == "sufficiency" else direction


def _is_clearly_worse(rate: Rate, rest: Rate, direction: int) -> np.ndarray:
    """Return which groups get the good outcome under four fifths as often as the rest, even at the intervals' ends."""
    (low, high), (rest_low, rest_high) = rate.interval, rest.interval
    is_lower, is_higher = high < FOUR_FIFTHS * rest_low, 1 - low < FOUR_FIFTHS * (1 - rest_high)
    return (is_lower & (direction >= 0)) | (is_higher & (direction <= 0))


def _differs(rate: Rate, rest: Rate) -> np.ndarray:
    """Return which groups differ from the rest at 5%, corrected for the number of groups."""
    shrinking = (Z_95 / bonferroni_threshold(0.025, rate.value.size if rate.value.size > 2 else 1)) ** 2
    low, high = Rate(rate.value, rate.evidence * shrinking).gap_interval(Rate(rest.value, rest.evidence * shrinking))
    return (low > 0) | (high < 0)


def scores_by_group(audit: Audit, crosstab: Crosstab, min_rows: int) -> pd.DataFrame:
    """Return a table with a row for each class and, within it, each group.

    Each criterion's columns start with its name: `score`, `score_weight`, the group's `rate`, the rate of the `rest`,
    the `evidence` of the smaller of the two, `is_significant`, `is_judged` and `harm`. The harm is how much worse the
    group's rate is than that of all rows. It is the score if no class is known to be favourable, and NaN for a class
    that is neither that one nor the only other. A score is judged if its evidence reaches `min_rows`, or the group is
    clearly treated worse.
    """
    sums = crosstab.sums
    rest_sums = sums.sum(axis=1, keepdims=True) - sums
    weight_sum = sums[1]
    tables = []
    for class_position, label in enumerate(audit.classes.names):
        group_rates = class_rates(audit, sums, class_position)
        rest_rates = class_rates(audit, rest_sums, class_position)
        overall_rates = class_rates(audit, sums.sum(axis=1, keepdims=True), class_position)
        predicted_share = weight_sum[:, :, class_position].sum(axis=1) / weight_sum.sum()
        true_share = weight_sum[:, class_position].sum(axis=1) / weight_sum.sum()
        columns: dict[str, object] = {
            "sensitive_value": pd.Series(crosstab.group_names, dtype=object),
            "target_label": pd.Series([label] * len(crosstab.groups), dtype=object),
            "rows": crosstab.group_rows,
        }
        for criterion, rate_name in RATE_BY_CRITERION.items():
            rate, rest = group_rates[rate_name], rest_rates[rate_name]
            direction = _good_direction(audit, criterion, class_position)
            score = np.abs(rate.value - rest.value)
            harm = (overall_rates[rate_name].value - rate.value) * (direction or np.nan)
            evidence = np.minimum(rate.evidence, rest.evidence)
            is_clearly_worse = _is_clearly_worse(rate, rest, direction) & (evidence >= MIN_ROWS)
            columns[f"{criterion}_score"] = score
            columns[f"{criterion}_score_weight"] = true_share if criterion == "sufficiency" else predicted_share
            columns[f"{criterion}_harm"] = harm if audit.has_verdicts else score
            columns[f"{criterion}_is_judged"] = (evidence >= min_rows) | is_clearly_worse
            columns[f"{criterion}_is_significant"] = _differs(rate, rest)
            columns[f"{criterion}_evidence"] = evidence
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
        summed = [f"{criterion}_{part}" for criterion in RATE_BY_CRITERION for part in ("score_weight", "is_judged")]
        of_both = {name: scores[name].to_numpy().reshape(-1, 2).sum(axis=1) for name in summed}
        scores = scores[::2].assign(sensitive_value=" | ".join(map(label_text, crosstab.groups)), **of_both)
    scores = scores.assign(sensitive_feature=[crosstab.name] * len(scores), is_binary_sensitive_feature=is_binary)
    grades = {
        f"{criterion}_category": list(map(grade, scores[f"{criterion}_score"], scores[f"{criterion}_is_judged"]))
        for criterion in RATE_BY_CRITERION
    }
    suffixes = "score", "category", "score_weight"
    columns = [f"{criterion}_{suffix}" for criterion in RATE_BY_CRITERION for suffix in suffixes]
    return scores.assign(**grades)[[*_INFO_KEYS, *columns]]


def worst_row(scores: pd.DataFrame, criterion: str, favourable: Hashable | None) -> pd.Series | None:
    """Return the row of `scores_by_group` for the worst treated group that is judged.

    Return None if each such group is favoured over the rest. A tie goes to the favourable class, and then to the
    group with the lower rate.
    """
    harm = scores[f"{criterion}_harm"].round(12)
    is_favoured = (harm < 0) & (scores[f"{criterion}_score"] > GRADE_LIMITS["A+"])
    scores = scores[scores[f"{criterion}_is_judged"] & harm.notna() & ~is_favoured]
    if scores.empty:
        return None
    keys = pd.DataFrame(
        {
            "harm": harm[scores.index],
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
        row[f"{criterion}_category"] = grade(score, scores[f"{criterion}_is_judged"].any())
    for criterion in RATE_BY_CRITERION:
        worst = worst_row(scores, criterion, favourable)
        score = math.nan if worst is None else worst[f"{criterion}_score"]
        row[f"{criterion}_worst_group"] = None if worst is None else worst["sensitive_value"]
        row[f"{criterion}_worst_score"] = score
        is_measured = scores[f"{criterion}_score"].notna().any()
        row[f"{criterion}_worst_category"] = TOO_SMALL if worst is None and is_measured else grade(score)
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
