"""Tells a broken feed of new rows from a sound one. docs/notices.md gives the rule.

No subset of the fit's own rows can be refused, since a column is broken only by more rows than the whole fit had of
their kind. A shift among values that the fit knows is drift, and no concern of this module.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..common.errors import Option, OptionError
from ..encoding.codebook import CheckedColumn
from ..encoding.value_states import COMMON_ROWS, ColumnBaseline, ValueState
from ..tables.columns import NumberColumn, Unit
from ..text import parsing
from ..text.labels import show
from .fit_result import Fit

NEARLY_ALL = 0.9  # of the rows that the fit would expect to be sound
MIN_EXPECTED = 10  # sound rows; fewer may all be absent by chance
MAX_UNCLEAR = 0.1  # of a column's rows; more are no odd cells, but its spelling
NEGLIGIBLE = 0.1  # of the largest importance, for a feature that does not beat chance
MAX_NAMED = 5  # columns, in a message


class BrokenFeedError(OptionError):
    """A column that matters is missing, unseen, out of range or one constant in nearly all the new rows."""


class ColumnCounts(NamedTuple):
    """One column's new rows."""

    name: Hashable
    unit: Unit | None
    usual: ColumnBaseline
    rows: np.ndarray  # [state]
    examples: dict[ValueState, Hashable]  # of a value that is unseen, and of one that is rare
    constants: Counter[float]  # the rows of any amount that fills most of a part
    unclear: str  # why some of the unseen ones were not read, if that is so


FeedCounts = list[ColumnCounts]
FeedCheck = Callable[[FeedCounts], None]


def _constant(checked: CheckedColumn, by_code: np.ndarray, counts: Array | None, backend: Backend) -> dict[float, int]:
    """Return the commonest amount with its rows, if most rows lie in one code or bin. A date or a year may well."""
    coding = checked.coding
    column = checked.column
    code = int(by_code.argmax())
    is_known = checked.states[code] == ValueState.KNOWN and 2 * by_code[code] > by_code.sum()
    if not is_known or column is None or coding.unit != "number" or coding.pooled or coding.matcher.holds_times:
        return {}
    if coding.edges is None:
        amount = checked.values[code]
        return {float(amount): int(by_code[code])} if isinstance(amount, int | float) else {}
    if isinstance(column, NumberColumn):
        values, rows = np.unique(backend.sample(column.known(backend)), return_counts=True)
        is_it = (column.values == values[rows.argmax()].item()).view(np.int8)
        return {float(values[rows.argmax()]): int(backend.tally(Codes(is_it, 2), counts)[1])}
    levels = column.levels(backend, counts)
    (amount,) = parsing.read_amounts(
        coding.name, levels.values(np.array([levels.rows.argmax()])), "number", checked.spelling
    )
    return {float(amount): int(levels.rows.max())} if amount == amount else {}


def tally_column(checked: CheckedColumn, counts: Array | None, backend: Backend) -> ColumnCounts:
    """`counts` are the rows that each line stands for."""
    coding = checked.coding
    assert coding.usual is not None
    by_code = to_host(backend.tally_together([checked.codes], counts))
    rows = np.bincount(checked.states, by_code, len(ValueState)).astype(np.int64)
    odd_states = [state for state in (ValueState.UNSEEN, ValueState.RARE) if rows[state]]
    examples = {state: checked.values[int(np.argmax(by_code * (checked.states == state)))] for state in odd_states}
    constants = Counter(_constant(checked, by_code, counts, backend))
    return ColumnCounts(coding.name, coding.unit, coding.usual, rows, examples, constants, checked.unclear)


def merge(tallies: Sequence[FeedCounts]) -> FeedCounts:
    """Of several parts of one table. That of a part with no rows is empty."""
    merged = []
    for parts in zip(*filter(None, tallies), strict=True):
        examples = {state: value for part in reversed(parts) for state, value in part.examples.items()}
        unclear = next((part.unclear for part in parts if part.unclear), "")
        rows = np.sum([part.rows for part in parts], axis=0)
        constants = sum((part.constants for part in parts), Counter[float]())
        merged.append(parts[0]._replace(rows=rows, examples=examples, constants=constants, unclear=unclear))
    return merged


def _what_it_is(column: ColumnCounts, state: ValueState) -> str:
    span = column.usual.span
    if state == ValueState.MISSING:
        return "is missing"
    if state in column.examples:
        kind = "never saw" if state == ValueState.UNSEEN else "pooled as rare, or never saw"
        return f"has a value that the fit {kind}, such as {column.examples[state]!r},"
    assert span is not None
    assert column.unit is not None
    if column.unit == "date":
        return "is out of range, long before or after the fit's dates,"
    low, high, least = (show(end, column.unit) for end in span)
    near_zero = f", or between 0 and {least}" if span.low < span.least else ""
    return f"is out of range (outside {low} to {high}{near_zero})"


def _percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def _complaint(column: ColumnCounts, words: str, kinds: Sequence[tuple[int, int]], sound_in_fit: int) -> str:
    """Return a sentence if odd rows have taken the place of nearly all the sound ones, and else nothing.

    Args:
        kinds: The new and the fitted rows of each kind that is odd, the commonest first. `words` describe that one.
        sound_in_fit: The fitted rows that are of none of those kinds, and not missing or rare.
    """
    all_rows = int(column.rows.sum())
    scale = all_rows / column.usual.rows
    beyond_the_fit = [(rows, fitted) for rows, fitted in kinds if rows > fitted]
    surplus = sum(rows - scale * fitted for rows, fitted in beyond_the_fit)
    expected = scale * sound_in_fit
    if sum(rows for rows, _ in beyond_the_fit) < COMMON_ROWS or not MIN_EXPECTED <= expected <= surplus / NEARLY_ALL:
        return ""
    rows, fitted = kinds[0]
    shares = (
        f"in {_percent(rows / all_rows)} of the new rows, against {_percent(fitted / column.usual.rows)} in the fit"
    )
    return f"Column {column.name!r} {words} {shares}."


def _of_a_column(column: ColumnCounts) -> str:
    """Return what is wrong with the column, or nothing if it is sound."""
    usual = column.usual
    known = usual.rows - usual.missing - usual.rare
    for amount, rows in column.constants.most_common(1) if usual.common is not None else ():
        fitted = usual.max_rows_of(amount)
        complaint = _complaint(column, f"is {show(amount, 'number')}", [(rows, fitted)], known - fitted)
        if complaint and rows > NEARLY_ALL * column.rows[ValueState.KNOWN]:
            return complaint
    in_fit = {ValueState.MISSING: usual.missing, ValueState.RARE: usual.rare}
    states = sorted((state for state in ValueState if state != ValueState.KNOWN), key=lambda state: -column.rows[state])
    kinds = [(int(column.rows[state]), in_fit.get(state, 0)) for state in states]
    # About as many new rows bring a value never seen as the fit had rows alone in theirs.
    sound_in_fit = known if usual.lone < known / 2 else 0
    return _complaint(column, _what_it_is(column, states[0]), kinds, sound_in_fit) if kinds[0][0] else ""


def _negligible_columns(fit: Fit) -> list[Hashable]:
    """Return the columns of the features that tell no more than chance, and carry no other feature's credit."""
    sizes = fit.overall.summary.mean_size.mean(axis=0)
    within_chance = fit.features_within_chance()
    pairs = zip(fit.engine.codebook, sizes, strict=True)
    codings = [coding for coding, size in pairs if coding.name in within_chance and size <= NEGLIGIBLE * sizes.max()]
    return [part.name for coding in codings for part in (coding, *coding.members)]


def refuse_broken(fit: Fit, tally: FeedCounts) -> None:
    """Raise BrokenFeedError if any column that matters to the fit is broken in the new rows."""
    tally = [column for column in tally if column.name not in fit.engine.idle_columns]
    for column in (column for column in tally if column.unclear):
        unread = column.rows[ValueState.UNSEEN]
        if unread > max(1, MAX_UNCLEAR * column.rows.sum()) or 2 * unread >= column.rows.sum():
            raise BrokenFeedError(column.unclear)
    broken = {column.name: complaint for column in tally if (complaint := _of_a_column(column))}
    negligible = _negligible_columns(fit) if broken else ()
    complaints = [complaint for name, complaint in broken.items() if name not in negligible]
    if not complaints:
        return
    if len(complaints) > MAX_NAMED:
        complaints[MAX_NAMED:] = [f"{len(complaints) - MAX_NAMED} more column(s) look broken too."]
    raise BrokenFeedError(
        f"{' '.join(complaints)} Check the feed's headers, units and spellings, or fit again. "
        "To explain it as it is, pass ",
        Option("check_feed", False),
        ".",
    )
