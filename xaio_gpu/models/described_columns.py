"""A table's columns and its target for the model methods, read and decided as a fit would."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import PLAIN, Hardware, Runner
from ..encoding.codebook import Coding
from ..encoding.features import ColumnOptions, Identifier
from ..profiling.feature_coding import CodingContext, decide_column
from ..profiling.scope import ColumnReader, Scope
from ..profiling.text_columns import ParsedColumn, find_amounts, read_signs
from ..tables.columns import CodedColumn, NumberColumn, objects, read_column
from ..tables.memory_source import MemorySource
from ..tables.source import Answer, PassPlan
from ..tables.table import Table
from ..text import parsing
from ..text.detection import TableHints
from ..text.labels import FEW_LEVELS, OTHER
from ..text.spelling import Spelling, UnclearError


def _answer(table: Table, plan: PassPlan[Answer]) -> Answer:
    with Runner(Hardware("numpy")) as runner:
        return MemorySource(table, [], runner).answer(plan)


def read_on_host(table: Table, name: Hashable) -> NumberColumn | CodedColumn:
    """One column, in main memory."""
    return read_column(name, table.for_backend(PLAIN)[name], PLAIN)


def _amounts_in(view: ColumnReader) -> PassPlan[ParsedColumn | None]:
    """None for text that could be read in two ways. If that loses anything, a fit of the same table says so."""
    shown = yield from read_signs(view, view.spelling)
    try:
        return (yield from find_amounts(view, shown, view.spelling, TableHints()))
    except UnclearError:
        return None


def plain_column(table: Table, name: Hashable, said: Spelling) -> pd.Series:
    """Floats or text, for the default forest. Each row is converted alone, so nothing is learned from any."""
    column = read_on_host(table, name)
    if isinstance(column, CodedColumn):
        positions = np.arange(len(column.distinct))
        may_be_amounts = not column.declared and positions.size > FEW_LEVELS
        found = _answer(table, _amounts_in(ColumnReader(Scope(), name, spelling=said))) if may_be_amounts else None
        if not found:
            labels = objects(["", *(f"={value}" for value in column.values(positions))])
            return pd.Series(labels[PLAIN.pack([column.codes]).values], dtype=object)
        values = parsing.read_amounts(name, column.values(positions), found.unit, found.spelling)
        column = column.as_numbers(positions, values, found.unit, PLAIN)
    column = column.without(parsing.missing_numbers(said), PLAIN)
    return pd.Series(column.values.astype(np.float64).clip(-1e38, 1e38))


class DescribedColumn(NamedTuple):
    """One column, for sentences and plots."""

    coding: Coding
    codes: np.ndarray
    amounts: np.ndarray | None  # if it holds numbers


def describe(table: Table, name: Hashable) -> DescribedColumn:
    """Prepared as a fit would. An identifier gets one label for all its values."""
    column = read_on_host(table, name)
    amounts = column.values.copy() if isinstance(column, NumberColumn) and column.unit == "number" else None
    setting = CodingContext(Scope(), table.rows, travels=False, learns=False, named=frozenset([name]))
    try:
        decided = _answer(table, decide_column(name, ColumnOptions(), setting))
    except UnclearError as error:  # The model reads it in its own way.
        decided = Identifier(name, str(error))
    if isinstance(decided, Identifier):
        return DescribedColumn(Coding(name, objects([OTHER]), pooled=True), np.zeros(table.rows, np.int32), amounts)
    codes = PLAIN.pack([decided.coding.apply(column, PLAIN)[0]]).values
    rows = np.bincount(codes, minlength=decided.coding.labels.size)
    return DescribedColumn(decided.narrowed(rows).coding, np.cumsum(rows > 0)[codes] - 1, amounts)
