"""Which class each row's reasons are about, given the `target` option of `reason_codes`.

That option names either one class for all rows, or a column that holds each row's decision.
"""

from collections.abc import Hashable

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..backends.reason_operations import LIKELIEST, NO_CLASS
from ..common.errors import Option, OptionError
from ..results.explained import ExplainedRows
from ..text.spelling import MISSING_ANYWHERE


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


def _decided_classes(explained: ExplainedRows, column: Hashable, backend: Backend) -> Array:
    """Return the class position of each row's decision in a column, or NO_CLASS where it is missing."""
    assert explained.input_rows is not None
    form = explained.target
    decisions = explained.input_rows.coded_column(column, "decision", backend)
    distinct = decisions.value_counts(backend)
    class_of_code = np.full(decisions.codes.size, NO_CLASS, np.int32)
    for code, decision in zip((distinct.positions + 1).tolist(), distinct.values(), strict=True):
        class_position = form.find_class(decision)
        if class_position is not None:
            class_of_code[code] = class_position
        elif str(decision).strip().lower() not in MISSING_ANYWHERE:
            values, _, offset = decisions.codes
            row_id = explained.rows.ids[int(np.argmax(to_host(values) == code + offset))]
            raise ValueError(
                f"Column {column!r} holds the decision {decision!r}, which is no class, first for the row {row_id}. "
                f"Spell it as one of {form.names[:12]}, or leave it blank."
            )
    return backend.look_up(class_of_code, decisions.codes)


def classes_to_explain(explained: ExplainedRows, target: Hashable | None, backend: Backend) -> Array:
    """Return each row's class position as int32, on a back end.

    That is LIKELIEST for a row that has no class of its own, and NO_CLASS where a column of decisions has none.
    """
    class_position = fixed_class(explained, target)
    if class_position is None and target is not None and explained.input_rows:
        return _decided_classes(explained, target, backend)
    winner = explained.rows.kept.winner
    if class_position is None and winner:
        class_of_winner = np.array([LIKELIEST, *range(len(explained.target.names))], np.int32)
        return backend.look_up(class_of_winner, Codes(winner.on(backend), class_of_winner.size, -1))
    classes = backend.xp.zeros(explained.rows.records, np.int32)
    return backend.apply(np.add, classes, LIKELIEST if class_position is None else class_position, out=classes)
