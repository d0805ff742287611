"""The six JSON files of a fairness audit that XAIoGraphs' viewer, XAIoWeb, reads."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..analyses.fairness.criteria import RATE_BY_CRITERION
from .xaioweb import JsonRows


def _json_value(value: object) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return round(value, 10) if math.isfinite(value) else None
    return value if isinstance(value, bool | int | str) else str(value)


def _json_rows(table: pd.DataFrame) -> JsonRows:
    return [
        {str(key): _json_value(value) for key, value in row.items()} for row in table.astype(object).to_dict("records")
    ]


def fairness_files(
    by_criterion: Mapping[str, pd.DataFrame], overall: pd.DataFrame, pairs: pd.DataFrame, confusion: pd.DataFrame
) -> dict[str, JsonRows]:
    """Return the content of the six files, by name.

    A score that is not measurable is null, and its category says so in words, as the viewer needs.

    Args:
        by_criterion: The table of the groups' scores for each of the three criteria.
        overall: Each attribute's overall scores and grades.
        pairs: The most correlated pairs of columns.
        confusion: The confusion matrix.
    """
    grades = [f"{criterion}_{part}" for criterion in RATE_BY_CRITERION for part in ("global_score", "category")]
    return {
        **{f"fairness_{criterion}": _json_rows(table) for criterion, table in by_criterion.items()},
        "fairness_sumarize_criterias": _json_rows(overall[["sensitive_feature", *grades]]),
        "fairness_highest_correlation": _json_rows(pairs),
        "fairness_confusion_matrix": _json_rows(confusion),
    }
