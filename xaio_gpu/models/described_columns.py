"""A table's columns for the model methods, read and coded as a fit would read and code them."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import NUMPY, Hardware, Runner
from ..encoding.codebook import Coding
from ..encoding.features import ColumnOptions, Identifier
from ..profiling.feature_coding import CodingContext, decide_column
from ..profiling.scope import ColumnReader, Scope
from ..profiling.text_columns import ParsedColumn, detect_amounts, gather_signs
from ..tables.column_forms import CodedColumn, NumberColumn, object_array
from ..tables.column_reading import read_column
from ..tables.memory_source import MemorySource
from ..tables.source import Answer, PassPlan
from ..tables.table import Table
from ..text import parsing
from ..text.labels import MAX_FEW_LEVELS, OTHER
from ..text.settling import TableHints
from ..text.spelling import Spelling, UnclearError


def _run_on_host(table: Table, plan: PassPlan[Answer]) -> Answer:
    with Runner(Hardware("numpy")) as runner:
        return MemorySource(table, runner).answer(plan)


def _read_on_host(table: Table, name: Hashable) -> NumberColumn | CodedColumn:
    return read_column(name, table.for_backend(NUMPY)[name], NUMPY)


def _find_amounts_if_clear(reader: ColumnReader) -> PassPlan[ParsedColumn | None]:
    """Return how a text column is read as amounts, or None if it holds none or could be read in two ways.

    Nothing is reported here, since the data-only fit of the same table reports an unclear column.
    """
    signs = yield from gather_signs(reader, reader.spelling)
    try:
        return (yield from detect_amounts(reader, signs, reader.spelling, TableHints()))
    except UnclearError:
        return None


def forest_column(table: Table, name: Hashable, spelling: Spelling) -> pd.Series:
    """Return a column as floats or as text, for the default forest.

    Each row is converted by itself, so that no held-out row's value leaks into another row. A label gets the prefix
    "=", to tell it from a missing value, which is "".
    """
    column = _read_on_host(table, name)
    if isinstance(column, CodedColumn):
        positions = np.arange(len(column.distinct))
        may_be_amounts = not column.is_categorical and positions.size > MAX_FEW_LEVELS
        parsed = None
        if may_be_amounts:
            parsed = _run_on_host(table, _find_amounts_if_clear(ColumnReader(Scope(), name, spelling=spelling)))
        if not parsed:
            labels = object_array(["", *(f"={value}" for value in column.values(positions))])
            return pd.Series(labels[NUMPY.pack([column.codes]).values], dtype=object)
        values = parsing.parse_amounts(name, column.values(positions), parsed.unit, parsed.spelling)
        column = column.as_numbers(positions, values, parsed.unit, NUMPY)
    column = column.with_missing(parsing.numeric_missing_markers(spelling), NUMPY)
    return pd.Series(column.values.astype(np.float64).clip(-1e38, 1e38))  # scikit-learn's trees work in float32.


class DescribedColumn(NamedTuple):
    """A column's levels and values, from which an explanation's sentences and plots are made."""

    coding: Coding
    codes: np.ndarray  # each row's level in the coding
    amounts: np.ndarray | None  # each row's own value, if the column holds plain numbers


def describe_column(table: Table, name: Hashable) -> DescribedColumn:
    """Return a column binned or pooled as a fit would do it. An identifier gets one label for all its values."""
    column = _read_on_host(table, name)
    amounts = column.values.copy() if isinstance(column, NumberColumn) and column.unit == "number" else None
    context = CodingContext(Scope(), table.rows, is_distributed=False, learns=False, named=frozenset([name]))
    try:
        decided = _run_on_host(table, decide_column(name, ColumnOptions(), context))
    except UnclearError as error:  # The model reads it in its own way.
        decided = Identifier(name, str(error))
    if isinstance(decided, Identifier):
        one_label = Coding(name, object_array([OTHER]), is_pooled=True)
        return DescribedColumn(one_label, np.zeros(table.rows, np.int32), amounts)
    codes = NUMPY.pack([decided.coding.encode(column, NUMPY)[0]]).values
    rows = np.bincount(codes, minlength=decided.coding.labels.size)
    return DescribedColumn(decided.narrowed(rows).coding, np.cumsum(rows > 0)[codes] - 1, amounts)
