"""The kinds of frame that can be read. This is the place to add one.

Any eager frame that Narwhals wraps, such as Polars' or cuDF's, is a `_NarwhalsFrame` and needs no code of its own. For
any other kind, write a subclass of `Frame` and add a branch to `open_frame`. If its columns are of a new kind too,
convert them in `series.readable_column`. `permutation_importance` also needs the subclass's `mixed_rows`. Then name the
kind in `AnyTable`, in the error of `open_frame`, and in docs/data.md. `scans.py` has the tables that are not in memory.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from ..backends.arrays import on_device, to_host
from .libraries import as_plain_array, in_library_of, library
from .series import AnyColumn, in_gpu_memory

AnyTable = Any
"""A pandas, Polars or cuDF DataFrame, a PyArrow Table, a two-dimensional array, or a dict of columns."""

_PANDAS_COPIES_ON_WRITE = not pd.__version__.startswith("2.")


class Frame:
    """The caller's frame behind one interface. It is never changed, and its columns are not copied.

    The base class serves for any object that gives a column for `data[name]`, such as a NumPy record array.
    """

    def __init__(self, data: AnyTable, names: Iterable[Hashable], rows: int) -> None:
        self.data = data
        self.names = list(names)
        self.rows = rows

    def column(self, name: Hashable) -> AnyColumn:
        """Return a column as the frame's own library holds it."""
        return self.data[name]

    def bare_column(self, name: Hashable) -> object:
        """Return the array or the list that holds a column's values if that is quick to get, and otherwise None."""
        return None

    def index_names(self) -> list[Hashable]:
        """Return the name of each level of the index, or an empty list if this kind of frame has no index."""
        return []

    def host_index(self) -> pd.Index:
        """Return the index in main memory, or the rows' positions if this kind of frame has no index."""
        return pd.RangeIndex(self.rows)

    def device_index(self) -> AnyColumn | None:
        """Return the index if it holds a value for each row in GPU memory, and otherwise None."""
        return None

    def has_on_device(self, names: Iterable[Hashable]) -> bool:
        """Return whether the whole frame, or any of these columns, is in GPU memory."""
        return False

    def for_host(self) -> "Frame":
        """Return the frame to read on the CPU: this one, unless it is best fetched from the GPU in one piece."""
        return self

    def snapshot(self) -> "Frame | None":
        """Return a frame that is safe from the caller's later changes, or None if that would copy its values."""
        return None

    def mixed_rows(self, rows: np.ndarray, positions: Sequence[int], donors: np.ndarray | None) -> AnyTable:
        """Return some rows in the frame's own type, as the function `mixed_rows` describes."""
        raise TypeError(f"Cannot shuffle the rows of a {type(self.data).__name__}. Pass a DataFrame or a plain array.")


class PandasFrame(Frame):
    """A pandas DataFrame.

    Narwhals would refuse two columns of one name, even if neither is used. It would also replace a column by building
    a new frame, which loses the names of a MultiIndex's levels.
    """

    def __init__(self, data: pd.DataFrame) -> None:
        super().__init__(data, data.columns.tolist(), len(data))

    def bare_column(self, name: Hashable) -> object:
        return self.data._get_column_array(self.names.index(name))  # pandas' public methods all build a Series.

    def index_names(self) -> list[Hashable]:
        return list(self.data.index.names)

    def host_index(self) -> pd.Index:
        return self.data.index

    def snapshot(self) -> Frame | None:
        return PandasFrame(self.data.copy(deep=False)) if _PANDAS_COPIES_ON_WRITE else None

    def mixed_rows(self, rows: np.ndarray, positions: Sequence[int], donors: np.ndarray | None) -> pd.DataFrame:
        batch = self.data.take(rows).reset_index(drop=True)
        for position in positions:
            batch.isetitem(position, self.data.iloc[:, position].take(donors).reset_index(drop=True))
        return batch


class _ArrowFrame(Frame):
    """A PyArrow Table or RecordBatch.

    Narwhals does not wrap a RecordBatch, refuses two columns of one name, and drops a replaced field's metadata.
    """

    def __init__(self, data: pa.Table | pa.RecordBatch) -> None:
        super().__init__(data, data.column_names, len(data))

    def mixed_rows(self, rows: np.ndarray, positions: Sequence[int], donors: np.ndarray | None) -> AnyTable:
        batch = self.data.take(rows)
        for position in positions:
            donated = self.data.column(position).take(donors)
            batch = batch.set_column(position, self.data.schema.field(position), donated)
        return batch


class _NarwhalsFrame(Frame):
    """A frame of Polars, of cuDF, or of any other library whose eager frames Narwhals wraps.

    Narwhals refuses two columns of one name, but neither Polars nor cuDF can hold them. Under `cudf.pandas`, a frame is
    an instance of pandas' class, and so a `PandasFrame`.
    """

    def __init__(self, wrapped: nw.DataFrame) -> None:
        # Only the native frame is kept, since a table may be pickled.
        super().__init__(wrapped.to_native(), wrapped.columns, len(wrapped))
        self._is_cudf = wrapped.implementation.is_cudf()
        self._has_index = wrapped.implementation.is_pandas_like()

    def index_names(self) -> list[Hashable]:
        return list(self.data.index.names) if self._has_index else []

    def host_index(self) -> pd.Index:
        if not self._has_index:
            return super().host_index()
        return self.data.index.to_pandas() if self._is_cudf else self.data.index

    def device_index(self) -> AnyColumn | None:
        return self.data.index if self._is_cudf and not hasattr(self.data.index, "step") else None

    def has_on_device(self, names: Iterable[Hashable]) -> bool:
        return self._is_cudf

    def mixed_rows(self, rows: np.ndarray, positions: Sequence[int], donors: np.ndarray | None) -> AnyTable:
        frame: Any = nw.from_native(self.data, eager_only=True)
        batch = nw.maybe_reset_index(frame[rows, :])
        if positions:
            batch = batch.with_columns([frame.get_column(self.names[position])[donors] for position in positions])
        native = batch.to_native()
        if self._has_index and self.data.columns.nlevels > 1:
            native.columns = self.data.columns  # `with_columns` loses the names of the levels.
        return native


class _Matrix(Frame):
    """A NumPy or CuPy array of [row, column], whose columns are named by their positions."""

    def __init__(self, data: AnyTable) -> None:
        super().__init__(data, range(data.shape[1]), len(data))

    def column(self, name: Hashable) -> AnyColumn:
        return self.data[:, name]

    def has_on_device(self, names: Iterable[Hashable]) -> bool:
        return on_device(self.data)

    def for_host(self) -> Frame:
        return _Matrix(to_host(self.data))

    def mixed_rows(self, rows: np.ndarray, positions: Sequence[int], donors: np.ndarray | None) -> AnyTable:
        batch = self.data[rows]
        for position in positions:
            batch[:, position] = self.data[:, position][donors]
        return batch


class _ColumnDict(Frame):
    """A dict of columns, each of which may come from another library."""

    def __init__(self, data: Mapping[Hashable, AnyColumn]) -> None:
        columns = {name: as_plain_array(column) for name, column in data.items()}
        super().__init__(columns, columns, _common_length(columns))

    def bare_column(self, name: Hashable) -> object:
        return self.data[name]

    def has_on_device(self, names: Iterable[Hashable]) -> bool:
        return any(in_gpu_memory(self.data[name]) for name in names if name in self.data)


class IndexedColumns(Frame):
    """Some columns in main memory, with the index that their rows have in a longer table."""

    def __init__(self, columns: dict[Hashable, AnyColumn], index: pd.Index) -> None:
        super().__init__(columns, columns, len(index))
        self._index = index

    def host_index(self) -> pd.Index:
        return self._index


def _common_length(columns: Mapping[Hashable, AnyColumn]) -> int:
    """Return the number of rows. Raise an error unless every column is a flat sequence of that length."""
    for name, column in columns.items():
        if np.isscalar(column) or column is None or getattr(column, "ndim", 1) == 0:
            raise TypeError(f"Column {name!r} is a single value. Give each column a list, even for one row.")
        if getattr(column, "ndim", 1) > 1:
            raise ValueError(f"Column {name!r} has the shape {column.shape}. Give each column one dimension.")
        if isinstance(column, set | frozenset):
            raise TypeError(f"Column {name!r} is a set, which has no order. Give each column a list.")
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length: {lengths}. Give every column one value per row.")
    return max(lengths.values(), default=0)


def open_frame(data: AnyTable) -> Frame:
    """Return the caller's table as a `Frame`. Raise TypeError if it is of no kind that can be read."""
    if isinstance(data, pd.DataFrame):
        return PandasFrame(data)
    if isinstance(data, Frame):
        return data
    if isinstance(data, Mapping):
        return _ColumnDict(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return _ArrowFrame(data)
    if not isinstance(data, np.ndarray):
        wrapped = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(wrapped, nw.DataFrame):
            return _NarwhalsFrame(wrapped)
    array = as_plain_array(data)
    if isinstance(array, np.ndarray) and array.dtype.names:
        return Frame(array, array.dtype.names, len(array))
    # The shape comes first, since a cuDF Series of categories raises an error of its own in `on_device`.
    if getattr(array, "ndim", None) == 2 and (isinstance(array, np.ndarray) or on_device(array)):
        return _Matrix(array)
    if isinstance(data, pa.RecordBatchReader):
        raise TypeError(
            "A RecordBatchReader can be read only once, and its rows are needed several times. Pass the file, dataset "
            "or query that it comes from, or call its read_all(). New rows can also be explained batch by batch."
        )
    kind = f"{library(array).lstrip('_')} {type(array).__name__}".removeprefix("builtins ")
    raise TypeError(
        f"Cannot read a {kind} as a table. Pass a pandas, Polars or cuDF DataFrame, a PyArrow Table, a two-dimensional "
        "array, or a dict of columns. Explainer also takes a Parquet path or pattern, an Arrow dataset, a Polars "
        "LazyFrame or a DuckDB relation. Load anything else into memory first."
    )


def mixed_rows(
    data: AnyTable, rows: np.ndarray, positions: Sequence[int] = (), donors: np.ndarray | None = None
) -> AnyTable:
    """Return some rows of a table, with some columns taken from other rows, as a model expects its input.

    The result has the table's own type and dtypes, and is in the same memory, main or GPU. Any index starts from 0.

    Args:
        rows: The positions of the rows to take.
        positions: The positions of the columns whose values come from the donors.
        donors: For each of `rows`, the position of the row that gives it those values.
    """
    plain = as_plain_array(data)
    batch = open_frame(plain).mixed_rows(rows, positions, donors)
    return batch if plain is data else in_library_of(data, batch)
