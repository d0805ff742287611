"""What is odd about each row, in words."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..encoding.feature_groups import CompositeCoding
from ..encoding.value_states import ValueState
from ..results.explained import ExplainedRows
from ..results.input_rows import RowStates

USUALLY_MISSING = 1 / 3  # of the fitted rows, from which missing is a value like any other
USUALLY_BLANK = 0.1
BLANK = "blank"
UNACCOUNTED = len(ValueState)
_WORDS = {
    UNACCOUNTED: "not accounted for",
    ValueState.MISSING: "missing",
    ValueState.UNSEEN: "unseen",
    ValueState.RARE: "rare",
    ValueState.BEYOND: "out of range",
}


class Flags(NamedTuple):
    """Of some rows."""

    texts: list[str]  # the distinct ones; the first is empty
    which: np.ndarray  # [row]
    is_blank: np.ndarray  # [row]: whether it has nothing to go by


def _of_fitted_rows(explained: ExplainedRows) -> list[RowStates]:
    """Their codes tell all."""
    found = []
    for coding, codes in zip(explained.codebook, explained.patterns.codes.T, strict=True):
        if coding.usual and (coding.usual.missing or coding.usual.rare):
            found.append(RowStates(coding, coding.label_states[codes][explained.rows.pattern]))
    return found


def _blank_rows(explained: ExplainedRows, columns: list[RowStates]) -> np.ndarray:
    sources = [states for coding, states in columns if not isinstance(coding, CompositeCoding)]
    support = explained.patterns.support
    if support is None or len(sources) < len(
        explained.input_rows.features if explained.input_rows else explained.codebook
    ):
        return np.zeros(explained.rows.records, bool)
    is_unusual = support < USUALLY_BLANK * explained.fit_info.rows
    return np.all([states == ValueState.MISSING for states in sources], axis=0) & is_unusual[explained.rows.pattern]


def _flagged_only(column: RowStates) -> np.ndarray:
    usual = column.coding.usual
    first_flagged = ValueState.UNSEEN if usual and usual.missing >= USUALLY_MISSING * usual.rows else ValueState.MISSING
    return column.states * (column.states >= first_flagged)


def flags_of(
    explained: ExplainedRows, no_decision: np.ndarray | None = None, unaccounted: np.ndarray | None = None
) -> Flags:
    """Return the flags of all the rows.

    Args:
        no_decision: A mask of the rows that lack the class which they were to be explained for.
        unaccounted: The places of those that hold a score for which their reasons do not account.
    """
    columns = explained.input_rows.states if explained.input_rows else _of_fitted_rows(explained)
    is_blank = _blank_rows(explained, columns)
    columns = [column for column in columns if column.coding.name not in explained.fit_info.idle_columns]
    names = [column.coding.name for column in columns]
    states = [_flagged_only(column) for column in columns]
    if no_decision is not None:
        names.append("decision")
        states.append(no_decision * np.int8(ValueState.MISSING))
    if unaccounted is not None and unaccounted.size:
        names.append(explained.target.title(None))
        states.append(np.zeros(is_blank.size, np.int8))
        states[-1][unaccounted] = UNACCOUNTED

    which = is_blank.astype(np.int32)
    texts = ["", BLANK]
    odd_rows = np.flatnonzero(np.any(states, axis=0) & ~is_blank)
    if odd_rows.size:
        numbers, examples = PLAIN.number(PLAIN.pack([Codes(by_row[odd_rows], UNACCOUNTED + 1) for by_row in states]))
        which[odd_rows] = len(texts) + numbers.values
        for line in np.array([by_row[odd_rows[examples]] for by_row in states]).T.tolist():
            texts.append(
                "; ".join(f"{name}: {_WORDS[state]}" for name, state in zip(names, line, strict=True) if state)
            )
    return Flags(texts, which, is_blank)


def count_flags(rows_by_text: pd.Series) -> Counter[str]:
    """The rows with each single flag."""
    found: Counter[str] = Counter()
    for text, rows in rows_by_text.items():
        found.update(dict.fromkeys(filter(None, str(text).split("; ")), int(rows)))
    return found
