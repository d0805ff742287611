"""The check that tells a broken feed of new rows from a sound one. docs/notices.md gives the rule.

No subset of the fitted rows can be refused, since a column is broken only if it has more bad rows than the whole fit
had of their kind. A shift among values that the fit knows is drift, which is not checked here.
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
from ..tables.column_forms import NumberColumn, Unit
from ..text import parsing
from ..text.labels import amount_text
from .fit_result import Fit

NEARLY_ALL = 0.9  # the share of the expected sound rows that bad ones must replace
MIN_EXPECTED = 10  # the fewest sound rows that must be expected, since fewer could all be absent by chance
MAX_UNCLEAR = 0.1  # If a larger share of a column's rows is ambiguous, its spelling is at fault, and not a few cells.
NEGLIGIBLE = 0.1  # the share of the top importance up to which a feature that is within chance may be broken
MAX_NAMED = 5  # the most columns that one message describes


class BrokenFeedError(OptionError):
    """The error for new rows in which a column that matters looks broken. It is a ValueError.

    Such a column is missing, unseen, out of range or stuck at one number in nearly all of the rows.
    """


class ColumnCounts(NamedTuple):
    """The counts of one column's new rows, beside those of its fitted rows."""

    name: Hashable
    unit: Unit | None
    baseline: ColumnBaseline
    rows: np.ndarray  # [state]: the number of new rows in each ValueState
    examples: dict[ValueState, Hashable]  # a value that is unseen, and one that is rare, if there are any
    constants: Counter[float]  # the rows of each number that dominates some part of the feed
    unclear: str  # the message about any values whose spelling was too ambiguous to read


FeedCounts = list[ColumnCounts]
FeedCheck = Callable[[FeedCounts], None]


def _dominant_number(
    checked: CheckedColumn, by_code: np.ndarray, counts: Array | None, backend: Backend
) -> dict[float, int]:
    """Return {the commonest number: its rows} if most rows have one known code or bin, and else an empty dict.

    Dates and years are exempt, since a sound feed may well have just one.
    """
    coding = checked.coding
    column = checked.column
    code = int(by_code.argmax())
    is_known = checked.states[code] == ValueState.KNOWN and 2 * by_code[code] > by_code.sum()
    if not is_known or column is None or coding.unit != "number":
        return {}
    if coding.is_pooled or coding.matcher.holds_dates_or_years:
        return {}
    if coding.edges is None:
        amount = checked.values[code]
        return {float(amount): int(by_code[code])} if isinstance(amount, int | float) else {}
    if isinstance(column, NumberColumn):
        values, rows = np.unique(backend.sample(column.known_values(backend)), return_counts=True)
        is_commonest = backend.apply(np.equal, column.values, values[rows.argmax()].item()).view(np.int8)
        return {float(values[rows.argmax()]): int(backend.tally(Codes(is_commonest, 2), counts)[1])}
    distinct = column.value_counts(backend, counts)
    commonest = distinct.values(np.array([distinct.row_counts.argmax()]))
    (amount,) = parsing.parse_amounts(coding.name, commonest, "number", checked.lenient_spelling)
    return {float(amount): int(distinct.row_counts.max())} if not np.isnan(amount) else {}


def count_column(checked: CheckedColumn, counts: Array | None, backend: Backend) -> ColumnCounts:
    """Return the counts of one column of new rows. `counts` holds the rows that each record stands for."""
    coding = checked.coding
    assert coding.baseline is not None
    by_code = checked.records
    if by_code is None or counts is not None:
        by_code = to_host(backend.tally_combinations([checked.codes], counts))
    rows = np.bincount(checked.states, by_code, len(ValueState)).astype(np.int64)
    example_states = [state for state in (ValueState.UNSEEN, ValueState.RARE) if rows[state]]
    examples = {state: checked.values[int(np.argmax(by_code * (checked.states == state)))] for state in example_states}
    constants = Counter(_dominant_number(checked, by_code, counts, backend))
    return ColumnCounts(coding.name, coding.unit, coding.baseline, rows, examples, constants, checked.unclear_message)


def may_be_broken(columns: Sequence[CheckedColumn], rows: int) -> bool:
    """Return whether `refuse_broken` could refuse so many rows. If not, their columns need not be counted."""
    return rows >= COMMON_ROWS or any(column.unclear_message for column in columns)


def merge(counts_by_part: Sequence[FeedCounts]) -> FeedCounts:
    """Return the total counts of several parts of one feed. The counts of a part with no rows are an empty list."""
    merged = []
    for parts in zip(*filter(None, counts_by_part), strict=True):
        examples = {state: value for part in reversed(parts) for state, value in part.examples.items()}
        unclear = next((part.unclear for part in parts if part.unclear), "")
        rows = np.sum([part.rows for part in parts], axis=0)
        constants = sum((part.constants for part in parts), Counter[float]())
        merged.append(parts[0]._replace(rows=rows, examples=examples, constants=constants, unclear=unclear))
    return merged


def _describe_state(column: ColumnCounts, state: ValueState) -> str:
    """Return the words, such as "is missing", that follow a column's name in a complaint about this state."""
    value_range = column.baseline.value_range
    if state == ValueState.MISSING:
        return "is missing"
    if state in column.examples:
        kind = "never saw" if state == ValueState.UNSEEN else "pooled as rare, or never saw"
        return f"has a value that the fit {kind}, such as {column.examples[state]!r},"
    assert value_range is not None
    assert column.unit is not None
    if column.unit == "date":
        return "is out of range, long before or after the fit's dates,"
    low, high, least = (amount_text(end, column.unit) for end in value_range)
    near_zero = f", or between 0 and {least}" if value_range.low < value_range.least_positive else ""
    return f"is out of range (outside {low} to {high}{near_zero})"


def _percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def _complaint(column: ColumnCounts, words: str, kinds: Sequence[tuple[int, int]], sound_in_fit: int) -> str:
    """Return a sentence if bad rows have replaced nearly all of a column's sound ones, and else "".

    Args:
        words: The description of the commonest kind of bad row.
        kinds: The numbers of new and of fitted rows of each bad kind, the commonest first.
        sound_in_fit: The number of fitted rows that are of none of those kinds, and are not missing or rare.
    """
    all_rows = int(column.rows.sum())
    scale = all_rows / column.baseline.rows
    beyond_the_fit = [(rows, fitted) for rows, fitted in kinds if rows > fitted]
    surplus = sum(rows - scale * fitted for rows, fitted in beyond_the_fit)
    expected = scale * sound_in_fit
    bad_rows = sum(rows for rows, _ in beyond_the_fit)
    if bad_rows < COMMON_ROWS or not MIN_EXPECTED <= expected <= surplus / NEARLY_ALL:
        return ""
    rows, fitted = kinds[0]
    new_share, fitted_share = _percent(rows / all_rows), _percent(fitted / column.baseline.rows)
    return f"Column {column.name!r} {words} in {new_share} of the new rows, against {fitted_share} in the fit."


def _column_complaint(column: ColumnCounts) -> str:
    """Return a sentence about what is wrong with a column, or "" if it is sound."""
    baseline = column.baseline
    known = baseline.rows - baseline.missing - baseline.rare
    if column.constants and baseline.common is not None:
        amount, rows = column.constants.most_common(1)[0]
        fitted = baseline.max_rows_of(amount)
        complaint = _complaint(column, f"is {amount_text(amount, 'number')}", [(rows, fitted)], known - fitted)
        if complaint and rows > NEARLY_ALL * column.rows[ValueState.KNOWN]:
            return complaint
    in_fit = {ValueState.MISSING: baseline.missing, ValueState.RARE: baseline.rare}
    states = sorted((state for state in ValueState if state != ValueState.KNOWN), key=lambda state: -column.rows[state])
    kinds = [(int(column.rows[state]), in_fit.get(state, 0)) for state in states]
    # Unseen values are as common in sound rows as unique values were in the fit, so many of those excuse them.
    sound_in_fit = known if baseline.singletons < known / 2 else 0
    return _complaint(column, _describe_state(column, states[0]), kinds, sound_in_fit) if kinds[0][0] else ""


def _negligible_columns(fit: Fit) -> list[Hashable]:
    """Return the columns of the features that are within chance and have a negligible importance."""
    importances = fit.global_tables.summary.mean_absolute.mean(axis=0)
    within_chance = fit.features_within_chance()
    pairs = zip(fit.engine.codebook, importances, strict=True)
    codings = [
        coding
        for coding, importance in pairs
        if coding.name in within_chance and importance <= NEGLIGIBLE * importances.max()
    ]
    return [part.name for coding in codings for part in (coding, *coding.members)]


def refuse_broken(fit: Fit, counts: FeedCounts) -> None:
    """Raise BrokenFeedError if any column that matters to the fit is broken in the new rows."""
    columns = [column for column in counts if column.name not in fit.engine.unused_columns]
    for column in columns:
        if column.unclear:
            unread, rows = column.rows[ValueState.UNSEEN], column.rows.sum()
            if unread > max(1, MAX_UNCLEAR * rows) or 2 * unread >= rows:
                raise BrokenFeedError(column.unclear)
    broken = {column.name: complaint for column in columns if (complaint := _column_complaint(column))}
    negligible = _negligible_columns(fit) if broken else ()  # The chance level may be costly to compute.
    complaints = [complaint for name, complaint in broken.items() if name not in negligible]
    if not complaints:
        return
    if len(complaints) > MAX_NAMED:
        complaints[MAX_NAMED:] = [f"{len(complaints) - MAX_NAMED} more column(s) look broken too."]
    raise BrokenFeedError(
        f"{' '.join(complaints)} Check the headers, units and spellings of the new rows, or fit again. "
        "To explain them anyway, pass ",
        Option("check_feed", False),
        ".",
    )
