"""The six files of fairness that XAIoGraphs' viewer reads."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..analyses.fairness.criteria import RATE_OF
from .xaioweb import JsonRows


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return round(value, 10) if math.isfinite(value) else None
    return value if isinstance(value, bool | int | str) else str(value)


def _records(table: pd.DataFrame) -> JsonRows:
    return [
        {str(key): _plain(value) for key, value in line.items()} for line in table.astype(object).to_dict("records")
    ]


def files(
    by_criterion: Mapping[str, pd.DataFrame], overall: pd.DataFrame, pairs: pd.DataFrame, confusion: pd.DataFrame
) -> dict[str, JsonRows]:
    """A score that is not measurable is null, and its category says so in words, as the viewer needs."""
    grades = [f"{criterion}_{part}" for criterion in RATE_OF for part in ("global_score", "category")]
    return {
        **{f"fairness_{criterion}": _records(table) for criterion, table in by_criterion.items()},
        "fairness_sumarize_criterias": _records(overall[["sensitive_feature", *grades]]),
        "fairness_highest_correlation": _records(pairs),
        "fairness_confusion_matrix": _records(confusion),
    }
