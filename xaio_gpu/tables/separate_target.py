"""A target that comes beside the table, as in scikit-learn's `fit(X, y)`."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .batched_table import BatchedTable, DerivedTable
from .dask_frames import DaskFrame, is_partitioned, without_rows
from .frames import AnyTable, open_frame
from .libraries import as_plain_array
from .series import AnyColumn
from .table import Table


def is_target(argument: object, table: Table) -> bool:
    """Return whether the second argument of `fit` holds a target's values, and not the names of features.

    It is asked only if the call names no target. A sequence that could be either is a target if it has one value per
    row and some value is not a column's name.
    """
    if hasattr(argument, "npartitions"):
        return True
    if isinstance(argument, str) or not hasattr(argument, "__len__"):
        return False
    if len(argument) > len(table.names) or getattr(argument, "ndim", 1) > 1:
        return True
    values = as_plain_array(argument)
    names = values.tolist() if hasattr(values, "tolist") else list(values)
    return len(names) == table.rows and not all(name in table.names for name in names)


def _unused_name(name: str, names: Sequence[Hashable]) -> str:
    """Return the name, with as many underscores after it as make it differ from all of `names`."""
    while name in names:
        name += "_"
    return name


def _named_columns(y: AnyTable, names: Sequence[Hashable]) -> dict[Hashable, AnyColumn]:
    """Return the target's columns under their own names, or else as `target` or `class 0`, `class 1`, ….

    `names` are those of X's columns. Raise ValueError if one of the target's own names is among them.
    """
    if hasattr(y, "npartitions"):
        raise TypeError("y is on Dask, but X is not. Compute it first.")
    y = np.asarray(y) if isinstance(y, list | tuple) and np.ndim(y) > 1 else as_plain_array(y)
    if len(getattr(y, "shape", ())) != 2:
        columns = {getattr(y, "name", None): y}
    elif hasattr(y, "columns"):
        frame = open_frame(y)
        columns = {name: frame.column(name) for name in frame.names}
    else:
        columns = {position: y[:, position] for position in range(y.shape[1])}

    named: dict[Hashable, AnyColumn] = {}
    for position, (name, column) in enumerate(columns.items()):
        if not isinstance(name, str) or not name:
            name = _unused_name("target" if len(columns) == 1 else f"class {position}", names)
        elif name in names:
            raise ValueError(f"X has a column {name!r}, as y does. Drop it from X, or pass target_cols={name!r}.")
        named[name] = column
    return named


def with_target(df: AnyTable, y: AnyTable) -> tuple[Table, list[Hashable]]:
    """Return a table of X and the target's columns, whose rows are matched by position, and those columns' names."""
    table = Table(df)
    columns = _named_columns(y, table.names)
    rows = Table(columns).rows
    if rows != table.rows:
        raise ValueError(f"X has {table.rows:,} rows, but y has {rows:,}. Give one target per row.")
    return Table(df, columns), list(columns)


def _rows_of(target: Table, batch: Table) -> dict[Hashable, AnyColumn]:
    """Return the target's rows at the positions of a batch's."""
    start = batch.ids(None)[0] if batch.rows else 0
    return {name: target.host_slice(name, slice(start, start + batch.rows)) for name in target.names}


def with_batched_target(df: BatchedTable, y: AnyTable) -> tuple[BatchedTable, list[Hashable]]:
    """Return a table in batches with a copy of the target's columns added by position, and those columns' names."""
    given = Table(_named_columns(y, df.names))
    target = Table({name: given.host_column(name).copy() for name in given.names})
    return DerivedTable(df, df.names, partial(_rows_of, target), rows=target.rows), target.names


def _join_partition(df: AnyTable, y: AnyTable) -> AnyTable:
    """Return a partition of X with the target's columns added by position. Neither argument is changed."""
    if len(df) != len(y):
        raise ValueError(f"A partition of X has {len(df):,} rows, but y's has {len(y):,}. Give one target per row.")
    joined = df.reset_index(drop=True)
    for name, column in _named_columns(y, list(df.columns)).items():
        joined[name] = column.reset_index(drop=True)
    joined.index = df.index
    return joined


def with_partitioned_target(df: DaskFrame, y: DaskFrame) -> tuple[DaskFrame, list[Hashable]]:
    """Return a Dask DataFrame with the target's columns added, and those columns' names.

    The target must be partitioned as X is. Rows are matched by position, where Dask itself would match by index.
    """
    if getattr(y, "npartitions", None) != df.npartitions or not hasattr(y, "clear_divisions"):
        raise TypeError("X is a Dask DataFrame, so y must be a Dask Series with the same partitions.")
    meta = _join_partition(without_rows(df), without_rows(y))
    joined = df.clear_divisions().map_partitions(
        _join_partition, y.clear_divisions(), meta=meta, enforce_metadata=False
    )
    return joined, list(meta.columns[len(df.columns) :])


def check_rows_if_known(df: AnyTable, table: Table) -> None:
    """Raise ValueError if a table in memory has no rows. Any other is checked when it is first read."""
    if not (isinstance(df, BatchedTable) or is_partitioned(df)):
        table.check_rows()


def resolve_target(
    df: AnyTable, feature_cols: Any, target_cols: Any, y: AnyTable | None
) -> tuple[AnyTable, Table, Any, Any]:
    """Bring each way of calling `fit` to one form, in which the target is among the table's columns.

    Returns:
        The data, its table (with no rows, for Dask or batches), and their `feature_cols` and `target_cols`.
    """
    table = Table.of(df)
    check_rows_if_known(df, table)
    if y is None and target_cols is None and is_target(feature_cols, table):
        y, feature_cols = feature_cols, None
    if y is None:
        return df, table, feature_cols, target_cols
    if target_cols is not None:
        raise ValueError("Both y and target_cols are given. Give one of them.")
    if isinstance(df, BatchedTable) or is_partitioned(df):
        df, target_cols = with_batched_target(df, y) if isinstance(df, BatchedTable) else with_partitioned_target(df, y)
        return df, Table.of(df), feature_cols, target_cols
    table, target_cols = with_target(df, y)
    return df, table, feature_cols, target_cols
