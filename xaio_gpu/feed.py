"""Tells a broken feed of new rows from a sound one. docs/notices.md gives the rule.

A shift among values that the fit knows is drift, and no concern of this module.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .backends import Backend
from .backends.arrays import Array, to_host
from .prepare import bins
from .prepare.codebook import Checked
from .prepare.usual import OTHER_SCALE, TAIL, State, Usual
from .sources.columns import Unit

FEWEST_ODD_ROWS = 20  # Fewer are only flagged.
LEAST_EXCESS = 0.05  # of the rows
LEAST_ODDS_RATIO = 5
STANDARD_ERRORS = 4
SPARE_ROWS = 3
MOST_UNCLEAR = 0.1  # of a column's rows; more are no odd cells, but its spelling
OF_OTHER_SCALE = 0.25  # of the rows
MOST_NAMED = 5  # columns, in a message


class BrokenFeedError(ValueError):
    """A column of new rows is far more often missing, unseen, rare or out of range than it was in the fit."""


class ColumnTally(NamedTuple):
    """One column's new rows."""

    name: Hashable
    unit: Unit | None
    usual: Usual
    rows: np.ndarray  # [state]
    examples: dict[State, Hashable]  # of a value that is unseen, and of one that is rare
    unclear: str  # why some of the unseen ones were not read, if that is so


Tally = list[ColumnTally]


def tally_column(checked: Checked, counts: Array | None, backend: Backend) -> ColumnTally:
    """`counts` are the rows that each line stands for."""
    coding = checked.coding
    assert coding.usual is not None
    by_code = to_host(backend.tally_together([checked.codes], counts))
    rows = np.bincount(checked.states, by_code, len(State)).astype(np.int64)
    odd_states = [state for state in (State.UNSEEN, State.RARE) if rows[state]]
    examples = {state: checked.values[int(np.argmax(by_code * (checked.states == state)))] for state in odd_states}
    return ColumnTally(coding.name, coding.unit, coding.usual, rows, examples, checked.unclear)


def merge(tallies: Sequence[Tally]) -> Tally:
    """Of several parts of one table. That of a part with no rows is empty."""
    merged = []
    for parts in zip(*filter(None, tallies), strict=True):
        examples = {state: value for part in reversed(parts) for state, value in part.examples.items()}
        unclear = next((part.unclear for part in parts if part.unclear), "")
        rows = np.sum([part.rows for part in parts], axis=0)
        merged.append(parts[0]._replace(rows=rows, examples=examples, unclear=unclear))
    return merged


def _fitted_rows(usual: Usual, state: State) -> float:
    if state in (State.SMALL, State.LARGE):
        return TAIL * usual.rows * (usual.span.positive_share if usual.span else 0)
    return {State.MISSING: usual.missing, State.RARE: usual.rare}.get(state, 0)


def _least_excess(usual: Usual, state: State) -> float:
    """Other units move only the amounts that are not 0, which may be few."""
    half_of_the_positive = usual.span.positive_share / 2 if usual.span else 0
    if state in (State.SMALL, State.LARGE):
        return min(OF_OTHER_SCALE, half_of_the_positive)
    return min(LEAST_EXCESS, half_of_the_positive) if state == State.BEYOND and half_of_the_positive else LEAST_EXCESS


def _is_broken(column: ColumnTally, state: State) -> bool:
    usual = column.usual
    rows = int(column.rows.sum())
    odd_rows = int(column.rows[state])
    share = odd_rows / rows
    # Another sample of the fit's own population has a few rows of any kind, and new values as the fit had lone ones.
    allowed_rows = _fitted_rows(usual, state) + SPARE_ROWS + usual.lone * (state == State.UNSEEN)
    expected = min(allowed_rows / usual.rows, 1)
    error = math.sqrt(expected * (1 - expected) * (1 / rows + 1 / usual.rows))
    is_far_more = share * (1 - expected) >= LEAST_ODDS_RATIO * expected * (1 - share)
    return is_far_more and share - expected > max(_least_excess(usual, state), STANDARD_ERRORS * error)


def _what_it_is(column: ColumnTally, state: State) -> str:
    span = column.usual.span
    if state == State.MISSING:
        return "is missing"
    if state in column.examples:
        kind = "never saw" if state == State.UNSEEN else "pooled as rare, or never saw"
        return f"has a value that the fit {kind}, such as {column.examples[state]!r},"
    assert span is not None
    assert column.unit is not None
    if state == State.SMALL:
        return f"is out of its usual range, under a {OTHER_SCALE}th of the fit's median as if in other units,"
    if state == State.LARGE:
        return f"is out of its usual range, over {OTHER_SCALE} times the fit's median as if in other units,"
    if column.unit == "date":
        return "is out of range, long before or after the fit's dates,"
    low, high, least = (bins.show(end, column.unit) for end in (span.low, span.high, span.least))
    near_zero = f", or between 0 and {least}" if span.low < span.least else ""
    return f"is out of range (outside {low} to {high}{near_zero})"


def _percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def _complaint(column: ColumnTally) -> str:
    """Empty if the column is sound."""
    odd_states = [state for state in State if state != State.KNOWN and column.rows[state] >= FEWEST_ODD_ROWS]
    broken = [state for state in odd_states if _is_broken(column, state)]
    if not broken:
        return ""
    state = max(broken, key=lambda state: column.rows[state])
    new = _percent(column.rows[state] / column.rows.sum())
    fitted = _percent(_fitted_rows(column.usual, state) / column.usual.rows)
    at_most = "at most " * (state < State.MISSING)
    shares = f"in {new} of the new rows, against {at_most}{fitted} in the fit"
    return f"Column {column.name!r} {_what_it_is(column, state)} {shares}."


def refuse_broken(tally: Tally) -> None:
    """Raise BrokenFeedError for the columns that are."""
    for column in (column for column in tally if column.unclear):
        unread = column.rows[State.UNSEEN]
        if unread > max(1, MOST_UNCLEAR * column.rows.sum()) or 2 * unread >= column.rows.sum():
            raise BrokenFeedError(column.unclear)
    complaints = [complaint for complaint in map(_complaint, tally) if complaint]
    if not complaints:
        return
    if len(complaints) > MOST_NAMED:
        complaints[MOST_NAMED:] = [f"{len(complaints) - MOST_NAMED} more column(s) look broken too."]
    raise BrokenFeedError(
        f"{' '.join(complaints)} Check the feed's headers, units and spellings, or fit again. "
        "To explain it as it is, with those rows flagged, pass check_feed=False."
    )
