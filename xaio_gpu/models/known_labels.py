"""The labels that a model was fitted with, where it or its encoder keeps them, and the flags that follow."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends.kept import KeptArray
from ..encoding.value_states import ValueState
from ..results.input_rows import RowStates
from ..tables.table import Table
from .aliases import PipelineStep
from .boosters import lightgbm_booster
from .column_tracing import selected_positions
from .described_columns import DescribedColumn
from .inspection import is_from_package, is_sklearn, unwrap


def known_labels(step: PipelineStep, columns: Sequence[int], text_columns: set[int]) -> dict[int, Sequence[object]]:
    """Return the labels of those of the user's columns that reach an encoder or a model with their values unchanged.

    Args:
        columns: The positions of the user's columns that the step sees.
        text_columns: The positions of those that hold text or categories.
    """
    step = unwrap(step)
    if hasattr(step, "steps"):
        later = (inner for _, inner in step.steps if not is_sklearn(inner, "SimpleImputer"))  # It changes no label.
        return known_labels(next(later, None), columns, text_columns)
    if hasattr(step, "output_indices_"):
        known: dict[int, Sequence[object]] = {}
        for _, part, selection in step.transformers_:
            seen = [columns[position] for position in selected_positions(step, selection, len(columns))]
            known |= known_labels(part, seen, text_columns)
        return known
    if is_sklearn(step, "BaseHistGradientBoosting"):
        return known_labels(step._preprocessor, columns, text_columns)
    labels = getattr(step, "categories_", []) if is_from_package(step, "sklearn") else []
    if is_from_package(step, "lightgbm"):
        labels = lightgbm_booster(step).pandas_categorical or []
        columns = [column for column in columns if column in text_columns]
    return dict(zip(columns, labels, strict=True)) if len(labels) == len(columns) else {}


def flagged_states(table: Table, column: DescribedColumn, labels: Sequence[object] | None) -> RowStates:
    """Return states that flag a column's missing values, however many there are, and any that are not among labels."""
    states = np.zeros(table.rows, np.int8)
    if labels is not None:
        states[~table.host_column(column.coding.name).isin(labels).to_numpy(bool)] = ValueState.UNSEEN
    states[(column.coding.label_states == ValueState.MISSING)[column.codes]] = ValueState.MISSING
    return RowStates(replace(column.coding, baseline=None), KeptArray(states))
