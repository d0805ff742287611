"""A table's columns for the model methods, read and coded as a fit would read and code them."""

from collections.abc import Hashable, Sequence
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import NUMPY
from ..common.progress import ProgressCallback, no_progress
from ..encoding.codebook import Coding
from ..encoding.features import ColumnOptions, Identifier
from ..encoding.roles import Roles
from ..profiling.decimal_marks import MarkFinder
from ..profiling.feature_coding import CodingContext, decide_column
from ..profiling.scope import ColumnReader, Scope
from ..profiling.text_columns import ParsedColumn, detect_amounts, gather_signs
from ..tables.column_forms import CodedColumn, NumberColumn, object_array
from ..tables.column_reading import read_column
from ..tables.partition import Partition
from ..tables.source import Answer, PassPlan, PassRunner, run_plan
from ..tables.table import Table
from ..text import parsing
from ..text.labels import MAX_FEW_LEVELS, OTHER
from ..text.spelling import Spelling, UnclearError


class _HostRunner(PassRunner):
    """A runner of plans on a table in main memory, which keeps nothing from one plan to the next."""

    is_distributed = False

    def __init__(self, table: Table) -> None:
        self._table = table

    def answer_all(
        self, plans: Sequence[PassPlan[Answer]], on_progress: ProgressCallback = no_progress
    ) -> list[Answer]:
        return [run_plan(plan, methodcaller("on", Partition(self._table, NUMPY))) for plan in plans]


def _read_on_host(table: Table, name: Hashable) -> NumberColumn | CodedColumn:
    return read_column(name, table.for_backend(NUMPY)[name], NUMPY)


def _find_amounts_if_clear(reader: ColumnReader, mark_finder: MarkFinder) -> PassPlan[ParsedColumn | None]:
    """Return how a text column is read as amounts, or None if it holds none or could be read in two ways.

    Nothing is reported here, since the data-only fit of the same table reports an unclear column.
    """
    signs = yield from gather_signs(reader, reader.spelling)
    try:
        return (yield from detect_amounts(reader, signs, reader.spelling, mark_finder.hints_for(signs)))
    except UnclearError:
        return None


def _forest_column(table: Table, name: Hashable, spelling: Spelling, mark_finder: MarkFinder) -> pd.Series:
    """Return a column as floats or as text.

    Each row is converted by itself, so that no held-out row's value leaks into another row. A label gets the prefix
    "=", to tell it from a missing value, which is "".
    """
    column = _read_on_host(table, name)
    if isinstance(column, CodedColumn):
        positions = np.arange(len(column.distinct))
        may_be_amounts = not column.is_categorical and positions.size > MAX_FEW_LEVELS
        parsed = None
        if may_be_amounts:
            reader = ColumnReader(Scope(), name, spelling=spelling)
            parsed = _HostRunner(table).answer(_find_amounts_if_clear(reader, mark_finder))
        if not parsed:
            labels = object_array(["", *(f"={value}" for value in column.values(positions))])
            return pd.Series(labels[NUMPY.pack([column.codes]).values], dtype=object)
        values = parsing.parse_amounts(name, column.values(positions), parsed.unit, parsed.spelling)
        column = column.as_numbers(positions, values, parsed.unit, NUMPY)
    column = column.with_missing(parsing.numeric_missing_markers(spelling), NUMPY)
    return pd.Series(column.values.astype(np.float64).clip(-1e38, 1e38))  # scikit-learn's trees work in float32.


def forest_columns(table: Table, names: Sequence[Hashable], roles: Roles) -> list[pd.Series]:
    """Return these columns as floats or as text, for the default forest."""
    mark_finder = MarkFinder(_HostRunner(table), roles.text_columns, roles.spelling)
    return [_forest_column(table, name, roles.spelling, mark_finder) for name in names]


class DescribedColumn(NamedTuple):
    """A column's levels and values, from which an explanation's sentences and plots are made."""

    coding: Coding
    codes: np.ndarray  # each row's level in the coding
    amounts: np.ndarray | None  # each row's own value, if the column holds plain numbers


def _describe_column(table: Table, name: Hashable, context: CodingContext) -> DescribedColumn:
    """Return a column binned or pooled as a fit would do it. An identifier gets one label for all its values."""
    column = _read_on_host(table, name)
    amounts = column.values.copy() if isinstance(column, NumberColumn) and column.unit == "number" else None
    try:
        decided = _HostRunner(table).answer(decide_column(name, ColumnOptions(), context))
    except UnclearError as error:  # The model reads it in its own way.
        decided = Identifier(name, str(error))
    if isinstance(decided, Identifier):
        is_missing = table.host_column(name).isna().to_numpy()
        labels = object_array([OTHER, None] if is_missing.any() else [OTHER])
        return DescribedColumn(Coding(name, labels, is_pooled=True), is_missing.astype(np.int32), amounts)
    codes = NUMPY.pack([decided.coding.encode(column, NUMPY)[0]]).values
    rows = np.bincount(codes, minlength=decided.coding.labels.size)
    return DescribedColumn(decided.narrowed(rows).coding, np.cumsum(rows > 0)[codes] - 1, amounts)


def describe_columns(table: Table, names: Sequence[Hashable]) -> list[DescribedColumn]:
    """Return these columns' levels and values."""
    mark_finder = MarkFinder(_HostRunner(table), list(filter(table.holds_text, names)), Spelling())
    context = CodingContext(
        Scope(), table.rows, is_distributed=False, learns=False, named=frozenset(names), mark_finder=mark_finder
    )
    return [_describe_column(table, name, context) for name in names]
