"""The `flags` column of reason codes, which says what is odd about each row, as in `gender: unseen; age: missing`.

A flag is a name and a state. `flag_rows` gathers one array of states for each name, and words each combination once.

To add a flag about the row as a whole, as `not accounted for` is:

1. Give it a state after UNACCOUNTED, and its words in `_WORDS`. The words must not contain SEPARATOR.
2. Append its name and its rows' states in `flag_rows`. If it needs more than the explained rows, pass that in from
   `_build_table` in reason_codes.py.

To add a flag about one column's value, as `unseen` is:

1. Add a member to the end of `ValueState` in encoding/value_states.py, and its words to `_WORDS`.
2. Have `Matcher.state_of` in encoding/matching.py give it to new values. Fitted rows can only be missing or rare.
3. Word it in results/feed_check.py too. That module counts every state but KNOWN towards a broken column, so the new
   state can make `explain` refuse a feed. `ColumnShift` shows the share of only those states that it names.

Either way, add it to the table "Flagged rows" in docs/notices.md. `xaio-gpu apply` counts any flag without a change.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import NUMPY, Backend
from ..backends.arrays import Array, Codes
from ..encoding.codebook import Coding
from ..encoding.feature_groups import CompositeCoding
from ..encoding.value_states import ValueState
from ..results.explained import ExplainedRows

USUALLY_MISSING = 1 / 3  # If this share of a column's fitted rows was missing, a missing value is not flagged.
USUALLY_BLANK = 0.1  # If this share of the fitted rows had nothing but missing values, such a row is not flagged.
BLANK = "blank"  # the only flag of a row in which every explained column is missing
SEPARATOR = "; "  # between a row's flags
UNACCOUNTED = len(ValueState)  # the first state that is not a ValueState
_WORDS = {
    ValueState.MISSING: "missing",
    ValueState.UNSEEN: "unseen",
    ValueState.RARE: "rare",
    ValueState.BEYOND: "out of range",
    UNACCOUNTED: "not accounted for",
}
_STATE_COUNT = max(_WORDS) + 1


class Flags(NamedTuple):
    """The flags of some rows, with each distinct text held once."""

    texts: list[str]  # The first is empty, for the rows with no flag.
    text_of_row: np.ndarray  # [row]: a position in `texts`
    is_blank: np.ndarray  # [row]: whether it is flagged as BLANK, and so gets no verdict


def _odd_codings(explained: ExplainedRows) -> list[Coding]:
    """Return the codings of the columns in which some row may not have the state KNOWN."""
    if explained.input_rows:
        return [column.coding for column in explained.input_rows.states]
    return [
        coding for coding in explained.codebook if coding.baseline and (coding.baseline.missing or coding.baseline.rare)
    ]


def _odd_columns(explained: ExplainedRows, backend: Backend) -> Iterator[tuple[Coding, Array]]:
    """Yield each of `_odd_codings`, with its rows' states on a back end. A fitted row's code tells its state."""
    if explained.input_rows:
        yield from ((coding, states.on(backend)) for coding, states in explained.input_rows.states)
    elif odd_codings := _odd_codings(explained):
        codes = explained.patterns.codes_on(backend)
        for coding in odd_codings:
            by_pattern = Codes(codes[explained.feature_names.index(coding.name)], coding.labels.size)
            yield coding, explained.by_row(backend.look_up(coding.label_states, by_pattern), backend)


def blank_rows(explained: ExplainedRows, backend: Backend) -> Array | None:
    """Return a mask of the rows in which every explained column is missing, unless that was usual in the fit.

    The mask is on the back end. It is None if no row can be blank.
    """
    odd_count = sum(not isinstance(coding, CompositeCoding) for coding in _odd_codings(explained))
    all_columns = explained.input_rows.features if explained.input_rows else explained.codebook
    if not explained.has_support or odd_count < len(all_columns):
        return None
    min_usual_rows = math.ceil(USUALLY_BLANK * explained.fit_info.rows)
    is_blank = explained.by_row(backend.apply(np.less, explained.patterns.support_on(backend), min_usual_rows), backend)
    for coding, states in _odd_columns(explained, backend):
        if not isinstance(coding, CompositeCoding):
            is_missing = backend.apply(np.equal, states, int(ValueState.MISSING))
            backend.apply(np.bitwise_and, is_blank, is_missing, out=is_blank)
    return is_blank


def _states_to_flag(coding: Coding, states: np.ndarray) -> np.ndarray:
    """Return a column's states, with 0 in place of MISSING if the column is usually missing."""
    baseline = coding.baseline
    is_usually_missing = baseline and baseline.missing >= USUALLY_MISSING * baseline.rows
    return states * (states != ValueState.MISSING) if is_usually_missing else states


def _worded_flags(names: list[Hashable], states: list[np.ndarray], is_blank: np.ndarray) -> Flags:
    """Return the flags for states[name][row], where 0 is no flag."""
    texts = ["", BLANK]
    text_of_row = is_blank.astype(np.int32)
    if states and (odd_rows := np.flatnonzero(np.any(states, axis=0) & ~is_blank)).size:
        packed = NUMPY.pack([Codes(by_row[odd_rows], _STATE_COUNT) for by_row in states])
        combinations, examples = NUMPY.factorize(packed)
        text_of_row[odd_rows] = len(texts) + combinations.values
        for combination in np.array([by_row[odd_rows[examples]] for by_row in states]).T.tolist():
            flags = (f"{name}: {_WORDS[state]}" for name, state in zip(names, combination, strict=True) if state)
            texts.append(SEPARATOR.join(flags))
    return Flags(texts, text_of_row, is_blank)


def flag_rows(
    explained: ExplainedRows, lacks_decision: np.ndarray, unaccounted_rows: np.ndarray, host: Backend
) -> Flags:
    """Return the flags of all the rows. A column that adds nothing to the fit is never flagged.

    Args:
        explained: New rows or fitted ones.
        lacks_decision: A mask of the rows that were to be explained for their decision, and have none.
        unaccounted_rows: The positions of the rows that hold a score for which their reasons do not account.
    """
    is_blank = blank_rows(explained, host)
    if is_blank is None:
        is_blank = np.zeros(explained.rows.records, bool)
    unused = explained.fit_info.unused_columns
    columns = [(coding, states) for coding, states in _odd_columns(explained, host) if coding.name not in unused]
    names = [coding.name for coding, _ in columns]
    states = [_states_to_flag(*column) for column in columns]
    if np.count_nonzero(lacks_decision):
        names.append("decision")
        states.append(lacks_decision * np.int8(ValueState.MISSING))
    if unaccounted_rows.size:
        names.append(explained.target.title(None))
        states.append(np.zeros(is_blank.size, np.int8))
        states[-1][unaccounted_rows] = UNACCOUNTED
    return _worded_flags(names, states, is_blank)


def count_flags(rows_by_text: pd.Series) -> Counter[str]:
    """Return the number of rows with each single flag, given the value counts of the `flags` column."""
    rows_by_flag: Counter[str] = Counter()
    for text, rows in rows_by_text.items():
        flags = filter(None, str(text).split(SEPARATOR))
        rows_by_flag.update(dict.fromkeys(flags, int(rows)))
    return rows_by_flag
