"""Which class each row's reasons are about, given the `target` option of `reason_codes`.

That option names either one class for all rows, or a column that holds each row's decision.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..common.errors import Option, OptionError
from ..results.explained import ExplainedRows
from ..text.spelling import MISSING_ANYWHERE

NO_CLASS = -1  # in place of a class position, for a row that gets no verdict


def fixed_class(explained: ExplainedRows, target: Hashable | None) -> int | None:
    """Return the position of the class that `target` names for all rows, or None if each row has its own.

    If `target` could mean several things, a class's exact name wins, then a column, then any other spelling of a class.
    """
    form = explained.target
    if target is None:
        return None
    if len(form.names) == 1:
        return form.class_position(target)
    is_class_name = any(str(name) == str(target) for name in form.names)
    is_column = explained.input_rows.find(target) is not None if explained.input_rows else form.columns == [target]
    if is_column and not is_class_name:
        return None
    class_position = form.find_class(target)
    if class_position is None and form.columns != [target]:
        remedy = "a column of the rows" if explained.input_rows else "a column, after explain(df) with the table"
        raise OptionError(Option("target"), f" is {target!r}. Give one of the classes {form.names[:12]}, or {remedy}.")
    return class_position


def _decided_classes(explained: ExplainedRows, column: Hashable) -> np.ndarray:
    """Return the class position of each row's decision in a column, or NO_CLASS where it is missing."""
    assert explained.input_rows is not None
    form = explained.target
    code_of_row, decisions = pd.factorize(explained.input_rows.column(column, "decision"))
    class_positions = []
    for code, decision in enumerate(decisions.tolist()):
        class_position = form.find_class(decision)
        if class_position is None and str(decision).strip().lower() not in MISSING_ANYWHERE:
            row_id = explained.rows.ids[int(np.argmax(code_of_row == code))]
            raise ValueError(
                f"Column {column!r} holds the decision {decision!r}, which is no class, first for the row {row_id}. "
                f"Spell it as one of {form.names[:12]}, or leave it blank."
            )
        class_positions.append(NO_CLASS if class_position is None else class_position)
    return np.array([*class_positions, NO_CLASS])[code_of_row]  # pandas codes a missing value as -1, the last entry.


def classes_to_explain(explained: ExplainedRows, target: Hashable | None) -> np.ndarray:
    """Return each row's class position, or NO_CLASS where a column of decisions has none."""
    class_position = fixed_class(explained, target)
    if class_position is not None:
        return np.full(explained.rows.records, class_position)
    if target is None or explained.input_rows is None:
        return explained.classes()
    return _decided_classes(explained, target)


def classes_present(classes: np.ndarray) -> list[int]:
    """Return the distinct class positions among these, ascending and without NO_CLASS. Counting beats a sort."""
    return np.flatnonzero(np.bincount(classes - NO_CLASS)[1:]).tolist()
