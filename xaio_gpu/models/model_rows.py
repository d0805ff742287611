"""Rows as a model takes them, whether in a frame, an array or a sparse matrix: copies, subsets and numbers."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..backends.arrays import to_host
from ..tables import frames
from ..tables.libraries import as_plain_array, library
from .aliases import ModelInput


def is_sparse(rows: ModelInput) -> bool:
    """Return whether the rows are one of SciPy's sparse matrices or arrays."""
    return library(rows) == "scipy"


def own_copy(rows: ModelInput) -> ModelInput:
    """Return the rows, safe from the caller's later changes. A sparse matrix gets the CSR format."""
    if is_sparse(rows):
        rows = rows.tocsr(copy=True)
        rows.sum_duplicates()
        return rows
    return rows.copy(deep=True) if isinstance(rows, pd.DataFrame) else copy.copy(as_plain_array(rows))


def on_host(rows: ModelInput) -> ModelInput:
    """Return the rows as a pandas frame, a NumPy array or a CSR matrix."""
    if is_sparse(rows):
        return rows.tocsr()
    if hasattr(rows, "to_pandas") and library(rows) != "pandas":
        return rows.to_pandas()
    return rows if library(rows) == "pandas" else np.asarray(to_host(as_plain_array(rows)))


def row_range(rows: ModelInput, span: slice) -> ModelInput:
    """Return some consecutive rows of the result of `on_host`."""
    if not span.start and span.stop >= rows.shape[0]:
        return rows
    return rows.iloc[span] if isinstance(rows, pd.DataFrame) else rows[span]


def mixed_rows(
    X: ModelInput, rows: np.ndarray, positions: Sequence[int] = (), donors: np.ndarray | None = None
) -> ModelInput:
    """Return some rows in X's own type, with the columns at `positions` taken from the rows `donors`.

    A cell that a sparse matrix does not hold stays absent, since a model may tell that from 0.
    """
    if not is_sparse(X):
        return frames.mixed_rows(X, rows, positions, donors)
    if not len(positions):
        return X[rows]
    from scipy import sparse

    order = np.arange(X.shape[1])
    order[positions] = X.shape[1] + np.arange(len(positions))
    return sparse.hstack([X[rows], X[:, positions][donors]], format="csr")[:, order].sorted_indices()


def numbers_of(
    rows: ModelInput,
    columns: np.ndarray,
    precision: type,
    *,
    absent: float = 0.0,
    categories: Mapping[int, Sequence[object] | None] | None = None,
) -> np.ndarray:
    """Return some columns of the result of `on_host` as a new array [column, row], with NaN where one is missing.

    Args:
        columns: Their positions, in ascending order.
        precision: The type that the model rounds its input to.
        absent: What a cell that a sparse matrix does not hold stands for.
        categories: For the columns of a frame that are read as codes, their labels; None for a Categorical's own.
    """
    if is_sparse(rows):
        cells = rows[:, columns].tocoo()
        numbers = np.full((columns.size, rows.shape[0]), absent)
        numbers[cells.col, cells.row] = cells.data
    elif not isinstance(rows, pd.DataFrame):
        numbers = rows.T[columns]
    elif categories:
        numbers = np.empty((columns.size, len(rows)))
        for line, position in zip(numbers, columns.tolist(), strict=True):
            column = rows.iloc[:, position]
            if position in categories:
                column = _codes(column, categories[position])
            line[:] = column.to_numpy(np.float64, na_value=np.nan)
    else:
        needed = rows if columns.size == rows.shape[1] else rows.take(columns, axis=1)
        numbers = needed.to_numpy(precision, na_value=np.nan).T
    return np.array(numbers, precision, order="C")


def _codes(column: pd.Series, labels: Sequence[object] | None) -> pd.Series:
    """Return each value's position among the labels, with NaN for a missing value or another label."""
    codes = (column if labels is None else column.cat.set_categories(labels)).cat.codes
    return codes.where(codes >= 0)


def with_categoricals(rows: ModelInput) -> ModelInput:
    """Return a pandas frame with its text columns as Categoricals, and any other rows as they are."""
    dtypes = rows.dtypes.tolist() if isinstance(rows, pd.DataFrame) else []
    texts = [position for position, dtype in enumerate(dtypes) if pd.api.types.is_string_dtype(dtype)]
    return rows.astype(dict.fromkeys(rows.columns[texts], "category")) if texts else rows


def categorical_positions(rows: ModelInput) -> list[int]:
    """Return the positions of a pandas frame's Categoricals. Any other rows have none."""
    dtypes = rows.dtypes.tolist() if isinstance(rows, pd.DataFrame) else []
    return [position for position, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]
