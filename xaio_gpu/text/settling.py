"""The one decision on how a column is spelt, for frames, files, new rows and files of new rows.

A caller gathers the hints in its own way, by passes or chunk by chunk. It gives them to `settle_spelling`, and then
parses the column by the result.
"""

from collections.abc import Hashable, Iterable, Set
from dataclasses import replace
from typing import NamedTuple

from ..tables.column_forms import Unit
from .days import DaySigns
from .numerals import NumberSigns
from .spelling import Reading, Spelling, UnclearError, spelling_remedy


class ColumnHints(NamedTuple):
    """What one column's own values show about their spelling."""

    unit: Unit | None = None  # None to settle only what holds for any text: the missing markers and letter case
    marks: Set[str] = frozenset()  # the decimal marks that its numbers show
    order: str | None = None  # the order of day, month and year that its dates show
    in_minutes: bool = False  # whether its durations show that 45:30 is minutes and seconds
    numbers: NumberSigns | None = None  # for the rules that check the numbers or guess their mark
    days: DaySigns | None = None  # to check the dates, infer their century, and see whether "year-first" applies


class TableHints(NamedTuple):
    """What the rest of a table shows about a column's decimal mark. A frame counts as a comma-separated file."""

    marks: frozenset[str] = frozenset()  # the decimal marks that its columns show
    separator: str | None = ","  # None for a workbook


class SettlingRules(NamedTuple):
    """The points on which the callers of `settle_spelling` differ."""

    # Numbers that contradict the mark or mix units are an error, and so is an open date order. Without this rule such
    # cells are left to the check of the feed, which counts them.
    is_strict: bool = False
    # The column's own years say where the century of two-digit years starts. New rows keep the fit's century.
    infers_century: bool = False
    # If the hints leave the decimal mark open, convention decides or an error is raised. Otherwise it stays open.
    guesses_mark: bool = False


FOR_A_FIT = SettlingRules(is_strict=True, infers_century=True, guesses_mark=True)
FOR_A_FILE_OF_NEW_ROWS = SettlingRules(guesses_mark=True)
FOR_NEW_ROWS = SettlingRules()

_NO_HINTS = TableHints()
_NO_FIT = Reading()


def settle_spelling(
    name: Hashable,
    stated: Spelling,
    column: ColumnHints,
    rules: SettlingRules,
    table: TableHints = _NO_HINTS,
    fitted: Reading = _NO_FIT,
) -> Spelling:
    """Return the spelling by which a column is to be parsed.

    Each part of the spelling comes from the first of these sources that has an answer:

    1. `stated`, which is what the user said. Nothing can be said of a frame of new rows, and there the fit's spelling
       takes this place, so that a row is read alike whichever rows it comes with.
    2. `column`, which is what the column's own values show.
    3. `table`, which is what the other columns show. They lend only their decimal mark. A file of new rows
       withholds it from a column whose mark the fit knows, unless the file is spelt otherwise: see `FeedSpelling`.
    4. `fitted`, which is how the fit's table was read.
    5. Convention, for the decimal mark: see `_suggests_point`.

    The missing markers and `keep_case` come from 1 or 4. Only the column shows whether 45:30 is in minutes. The time
    zone is never in doubt, and is added after parsing: a fit takes it from `zone_of`, and new rows take the fit's.

    Raises UnclearError if the column could be read in two ways, and `rules` does not let that stay open.
    """
    of_fit = fitted.spelling_of(name)
    missing = of_fit.missing if stated.missing is None else stated.missing
    keep_case = stated.keep_case or of_fit.keep_case
    spelling = replace(stated, missing=missing, keep_case=keep_case)
    if column.unit == "number":
        fitted_marks = {of_fit.decimal} if of_fit.decimal else set(fitted.marks)
        mark = _decimal_mark(name, stated.decimal, column, rules, table, fitted_marks)
        return replace(spelling, decimal=mark, dates=None, years_from=None)
    if column.unit == "date":
        order = _date_order(name, stated.dates, column, rules, of_fit.dates)
        years_from = stated.years_from
        if not years_from and rules.infers_century and column.days:
            years_from = column.days.years_from(name, order)
        return replace(spelling, decimal=None, dates=order, years_from=years_from or of_fit.years_from)
    if column.unit == "duration":
        return Spelling(missing=missing, keep_case=keep_case, in_minutes=column.in_minutes)
    return spelling


def is_mark_open(stated: Spelling, column: ColumnHints) -> bool:
    """Return whether a column needs a decimal mark that neither the user nor its own values give."""
    needs_mark = column.unit == "number" and bool(column.numbers and column.numbers.marked)
    return needs_mark and not stated.decimal and not column.marks


def stated_order(stated: str | None, days: DaySigns | None) -> str | None:
    """Return the order that the user stated, or None if it cannot be meant for a column with these days.

    "year-first" is meant only for columns with dates such as 21-03-15, so not for one of 15/03/2021.
    """
    return None if stated == "year-first" and days and not days.last_numbers else stated


def table_marks(stated: Spelling, marks_by_column: Iterable[Set[str]]) -> frozenset[str]:
    """Return the decimal marks of a whole table: the stated one, or else all that its columns show."""
    return frozenset([stated.decimal]) if stated.decimal else frozenset().union(*marks_by_column)


def _decimal_mark(
    name: Hashable,
    stated: str | None,
    column: ColumnHints,
    rules: SettlingRules,
    table: TableHints,
    fitted_marks: Set[str],
) -> str | None:
    """Return the column's decimal mark, or None if it needs none or that stays open."""
    numbers = column.numbers
    if rules.is_strict and numbers:
        numbers.check(name, stated)
    if stated:
        return stated
    if numbers and not numbers.marked:
        return None
    marks = column.marks or table.marks or fitted_marks
    if len(marks) == 1:
        return next(iter(marks))
    if not rules.guesses_mark:
        return None
    assert numbers is not None
    is_disputed = len(marks) > 1 and numbers.with_comma and not numbers.in_dollars
    if is_disputed or not _suggests_point(numbers, table.separator):
        raise UnclearError(
            f"Column {name!r} holds {numbers.marked_example!r}, and nothing settles whether a point or a comma marks "
            f"decimals. {spelling_remedy('--decimal . or --decimal ,', 'decimal', ',')}"
        )
    return "."


def _suggests_point(numbers: NumberSigns, separator: str | None) -> bool:
    """Return whether convention gives a decimal point to numbers that fit either mark.

    1,234 is over a thousand in a comma-separated file, and in dollars or pounds. 1.234 is a fraction in a
    comma-separated file or a workbook, and also where no whole number stands beside it, unless semicolons separate.
    """
    if numbers.with_comma:
        return separator == "," or bool(numbers.in_dollars)
    return separator in (",", None) or (separator != ";" and numbers.marked == numbers.numbers)


def _date_order(
    name: Hashable, stated: str | None, column: ColumnHints, rules: SettlingRules, fitted: str | None
) -> str | None:
    """Return the order of the column's day, month and year, or None if it needs none or that stays open."""
    days = column.days
    order = stated_order(stated, days) or column.order or fitted
    if order is None and rules.is_strict and days and days.in_digits:
        raise days.open_order_error(name)
    return order
