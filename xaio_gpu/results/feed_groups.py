"""The groups of new rows that drift is measured in: the values of one column, or the days of its dates."""

import datetime
from collections.abc import Hashable

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..common.errors import Option, OptionError
from ..encoding.roles import find_column_loosely
from ..engine.fitted_engine import FittedEngine
from ..tables.column_forms import CodedColumn, NumberColumn
from ..tables.table import Table
from ..text import parsing
from ..text.dates import Dates
from ..text.labels import amount_labels
from ..text.periods import DAY, day_of
from ..text.spelling import Spelling

MAX_GROUPS = 1000
MAX_DAYS = 20_000


def _seconds_of_text(name: Hashable, column: CodedColumn, backend: Backend) -> Array | None:
    """Return the seconds of text that holds only dates, or None. Raise ValueError if their order is ambiguous."""
    distinct = column.value_counts(backend)
    texts = distinct.for_parsing()
    either_order = (Spelling(dates=order, skips_unclear=True) for order in ("day-first", "month-first"))
    if not len(texts) or all(np.isnan(parsing.parse_amounts(name, texts, "date", way)).any() for way in either_order):
        return None
    order = Dates(parsing.tidy_texts(texts)).signs().order(expected=())
    seconds = parsing.parse_amounts(name, texts, "date", Spelling(dates=order))
    return column.as_numbers(distinct.positions, seconds, "date", backend).floats(backend)


def _seconds(
    name: Hashable, column: NumberColumn | CodedColumn, engine: FittedEngine, backend: Backend
) -> Array | None:
    """Return each record's date in seconds, or None if the column does not hold dates."""
    dated = {coding.name: coding for coding, _, _ in engine.watched if coding.unit == "date"}
    if (fitted := find_column_loosely(name, list(dated))) is not None:
        return dated[fitted].matcher.amounts(column, backend, engine.reading.spelling_of(fitted))
    if isinstance(column, CodedColumn):
        return _seconds_of_text(name, column, backend)
    return column.floats(backend) if column.unit == "date" else None


def _check_size(by: Hashable, groups: int, limit: int) -> None:
    if groups > limit:
        raise OptionError(Option("by"), f" is {by!r}, which makes over {limit:,} groups. Name a coarser column.")


def check_group_count(by: Hashable, names: list[Hashable]) -> None:
    """Raise an OptionError if the groups of a whole feed are too many."""
    _check_size(by, sum(not isinstance(name, datetime.date) for name in names), MAX_GROUPS)


def read_groups(table: Table, by: Hashable | None, engine: FittedEngine, backend: Backend) -> tuple[Codes, list]:
    """Return each record's group, and the groups' names: values or days, and None for missing or without `by`."""
    if by is None:
        return Codes(backend.xp.zeros(table.rows, np.int8), 1), [None]
    column = table.read(by, backend)
    seconds = _seconds(by, column, engine, backend)
    if seconds is not None:
        column = NumberColumn(backend.apply(np.floor, backend.apply(np.divide, seconds, float(DAY))))
    codes, numbers = (column.codes, None) if isinstance(column, CodedColumn) else column.as_codes(backend)
    used = np.flatnonzero(to_host(backend.tally_combinations([codes])))
    _check_size(by, used.size, MAX_GROUPS if seconds is None else MAX_DAYS)
    group = backend.recode(codes, np.searchsorted(used, np.arange(codes.size)).clip(max=used.size - 1))
    if isinstance(column, CodedColumn):
        labels = column.values(used[used > 0] - 1)
        return group, [None] * int(used[0] == 0) + labels
    assert numbers is not None
    known = numbers[used[used < numbers.size]]
    names = amount_labels(known, column.unit, True) if seconds is None else list(map(day_of, known))
    return group, [*names, None][: used.size]
