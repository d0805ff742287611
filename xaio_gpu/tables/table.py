"""The user's table as named columns, whichever library it comes from. `frames.py` has the kinds of frame."""

import copy
import difflib
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.kept import KeptArray
from .column_forms import CodedColumn, NumberColumn
from .column_reading import read_bare_column, read_column
from .dask_frames import DaskFrame, is_partitioned, without_rows
from .frames import AnyTable, PandasFrame, open_frame
from .series import AnyColumn, device_copy, has_text_type, host_column, host_slice, in_gpu_memory, readable_column

MAX_ROWS = 2**31 - 1
EMPTY_TABLE_MESSAGE = "The table is empty: it has no rows. Check the step that loaded or filtered it."
MAX_LISTED_NAMES = 12  # in a message about a mistyped name


def nearest_name(name: Hashable, names: Sequence[Hashable]) -> Hashable | None:
    """Return the one of `names` that a mistyped name most likely means, or None if none is close."""
    by_text = {str(known).casefold(): known for known in names}
    near = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    return by_text[near[0]] if near else None


def suggest_name(name: Hashable, names: Sequence[Hashable], kind: str = "columns") -> str:
    """Return a sentence that suggests the nearest of `names` for a mistyped one, or else lists them as the `kind`."""
    if (nearest := nearest_name(name, names)) is not None:
        return f"Did you mean {nearest!r}?"
    listed = [repr(known)[:40] for known in names[:MAX_LISTED_NAMES]]
    if len(names) > MAX_LISTED_NAMES:
        listed.append("…")
    return f"The {kind} are {', '.join(listed)}."


def missing_columns_message(missing: Sequence[Hashable], names: Sequence[Hashable], role: str) -> str:
    """Return the message about several columns that a table lacks, with the nearest of its `names` for each."""
    nearest = [nearest_name(name, names) for name in missing]
    listed = [
        repr(name) if near is None else f"{name!r} (did you mean {near!r}?)"
        for name, near in zip(missing, nearest, strict=True)
    ]
    hint = f" {suggest_name(missing[nearest.index(None)], names)}" if None in nearest else ""
    return f"The {role} columns {', '.join(listed)} are not in the table.{hint}"


class _DeviceCopy(KeptArray):
    """A copy of a cuDF Series or of a CuPy array, which `host` returns as a pandas Series."""

    _is_on_device = staticmethod(in_gpu_memory)  # type: ignore[assignment]
    _fetch = staticmethod(host_column)  # type: ignore[assignment]

    def as_given(self) -> AnyColumn:
        """Return the column on the GPU, unless it has left that."""
        return self.host() if self._on_device is None else self._on_device


class Table:
    """A read-only view of the user's table, and of any columns that came beside it, such as the `y` of `fit(X, y)`.

    Attributes:
        names: The columns' names. One may occur twice, until `check_columns` is asked about it.
        rows: The number of rows, with the skipped ones.
        skipped: The positions of the rows that a fit leaves out because they are not data, such as totals.
        is_single_row: Whether the caller gave a single row, as a dict of values or as a Series.
    """

    def __init__(self, data: AnyTable, beside: Mapping[Hashable, AnyColumn] | None = None) -> None:
        self._frame = open_frame(data)
        self._beside = dict(beside or {})
        self._fetches = False  # whether columns in GPU memory are brought to main memory when they are read
        self.names = [*self._frame.names, *self._beside]
        self.rows = self._frame.rows
        self.skipped = np.zeros(0, np.int64)
        self.is_single_row = False
        if self.rows > MAX_ROWS:
            raise ValueError(f"The table has {self.rows:,} rows, and the limit is {MAX_ROWS:,}. Fit on a sample.")

    @classmethod
    def of(cls, data: AnyTable | DaskFrame) -> "Table":
        """Return a table in memory with its rows, or a Dask DataFrame's columns without its rows."""
        return cls(without_rows(data) if is_partitioned(data) else data)

    @classmethod
    def from_new_rows(cls, data: AnyTable) -> "Table":
        """Return the table of rows to explain, which may be a single row: a dict of values, or a pandas Series."""
        if isinstance(data, pd.Series):
            table = cls(pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name]))
        elif isinstance(data, Mapping) and data and all(map(pd.api.types.is_scalar, data.values())):
            table = cls({name: [value] for name, value in data.items()})
        else:
            return cls(data)
        table.is_single_row = True
        return table

    def _as_given(self, name: Hashable) -> AnyColumn:
        column = self._beside[name] if name in self._beside else self._frame.column(name)
        return column.as_given() if isinstance(column, _DeviceCopy) else column

    def read(self, name: Hashable, backend: Backend) -> NumberColumn | CodedColumn:
        """Return a column as numbers or as codes, on a back end. It may share the caller's memory.

        Building a pandas Series takes longer than coding one row, so the commonest columns are read without one.
        """
        bare = self._frame.bare_column(name) if name not in self._beside else None
        return read_bare_column(bare, backend) or read_column(name, self[name], backend)

    def __getitem__(self, name: Hashable) -> AnyColumn:
        """Return a column as a pandas Series. One in GPU memory stays there, unless the table is for the CPU."""
        column = readable_column(self._as_given(name))
        return host_column(column) if self._fetches and not isinstance(column, pd.Series) else column

    def host_column(self, name: Hashable) -> pd.Series:
        """Return a column in main memory. A pandas Series keeps its dtype, and may share the caller's memory."""
        kept = self._beside.get(name)
        column = kept.host() if isinstance(kept, _DeviceCopy) else self._as_given(name)
        return column if isinstance(column, pd.Series) else host_column(readable_column(column))

    def host_slice(self, name: Hashable, span: slice) -> pd.Series:
        """Return some consecutive rows of a column in main memory, without fetching its other rows."""
        return host_slice(self._as_given(name), span)

    def ids(self, name: Hashable | None) -> pd.Index:
        """Return the rows' ids in main memory: a copy of the named column, or the index. A MultiIndex gives tuples."""
        if name is None:
            return self._frame.host_index().to_flat_index()
        return pd.Index(host_column(self[name]), tupleize_cols=False, copy=True)

    @property
    def device_index(self) -> AnyColumn | None:
        """The frame's index if it holds a value for each row in GPU memory, as one of cuDF may, and otherwise None."""
        return self._frame.device_index()

    @property
    def index_names(self) -> list[Hashable]:
        """The name of each level of the frame's index; empty if it has no index."""
        return self._frame.index_names()

    @property
    def has_text_index(self) -> bool:
        """Whether the table is a pandas frame whose index may hold text."""
        return isinstance(self._frame, PandasFrame) and pd.api.types.is_string_dtype(self._frame.host_index().dtype)

    @property
    def data_mask(self) -> np.ndarray:
        """A mask of the rows that are not skipped."""
        mask = np.ones(self.rows, bool)
        mask[self.skipped] = False
        return mask

    def holds_text(self, name: Hashable) -> bool:
        """Return whether a column's type is one for text, categories or Python objects, whatever its values are."""
        return has_text_type(self._as_given(name))

    def has_on_device(self, names: Sequence[Hashable]) -> bool:
        """Return whether the whole frame, or any of these columns, is in GPU memory."""
        if self._frame.has_on_device(names):
            return True
        return any(in_gpu_memory(column) for name, column in self._beside.items() if name in names)

    def is_coded_already(self) -> bool:
        """Return whether the table is a pandas frame of nothing but Categoricals and one-byte columns."""
        if not isinstance(self._frame, PandasFrame):
            return False
        dtypes = self._frame.data.dtypes.tolist()
        return all(isinstance(dtype, pd.CategoricalDtype) or getattr(dtype, "itemsize", 0) == 1 for dtype in dtypes)

    def with_copies(self, names: Sequence[Hashable], gpu: Backend | None = None) -> "Table":
        """Return a table in which these columns are safe from the caller's later changes.

        A column in GPU memory is copied by `gpu`: to main memory if that is another back end, and not at all for None.
        """
        if not names:
            return self
        table = copy.copy(self)
        if (snapshot := self._frame.snapshot()) is not None:
            table._frame = snapshot
            return table
        table._beside = dict(self._beside)
        for name in names:
            if not self.has_on_device([name]) or (gpu and gpu.xp is np):
                table._beside[name] = self.host_column(name).copy()
            elif gpu:
                table._beside[name] = _DeviceCopy(device_copy(self._as_given(name), gpu))
        return table

    def with_skipped(self, positions: Sequence[int]) -> "Table":
        """Return a table in which the rows at these positions are marked as not data."""
        table = copy.copy(self)
        table.skipped = np.array(positions, np.int64)
        return table

    def for_backend(self, backend: Backend) -> "Table":
        """Return the table as this back end reads it. One that computes in NumPy gets every column in main memory."""
        if backend.xp is not np or not self.has_on_device(self.names):
            return self
        table = copy.copy(self)
        table._frame = self._frame.for_host()
        table._fetches = True
        return table

    def check_rows(self) -> None:
        """Raise ValueError if the table has no rows."""
        if not self.rows:
            raise ValueError(EMPTY_TABLE_MESSAGE)

    def check_columns(self, names: Sequence[Hashable], role: str) -> None:
        """Raise ValueError unless each name is listed once and belongs to exactly one column.

        `role` is the columns' part in the message, such as "target".
        """
        missing = [name for name in names if name not in self.names]
        if len(missing) > 1:
            raise ValueError(missing_columns_message(missing, self.names, role))
        listed = set()
        for name in names:
            matches = self.names.count(name)
            if not matches:
                raise ValueError(f"The {role} column {name!r} is not in the table. {suggest_name(name, self.names)}")
            if matches > 1:
                raise ValueError(f"The table has {matches} columns named {name!r}. Rename or drop all but one.")
            if name in listed:
                raise ValueError(f"The {role} column {name!r} is listed twice. List it once.")
            listed.add(name)
