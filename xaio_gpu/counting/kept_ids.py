"""The ids of some records, which stay on the GPU until they are read."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import pandas as pd

from ..backends import Backend
from ..backends.arrays import Array, on_device, to_host
from ..backends.kept import KeptArray
from ..tables.series import AnyColumn, device_copy, host_column, in_gpu_memory
from ..tables.table import Table


def _fetch_column(column: AnyColumn) -> pd.Index:
    return pd.Index(host_column(column), tupleize_cols=False)


def _fetch_index(index: AnyColumn) -> pd.Index:
    return index.to_pandas().to_flat_index()


class _UnreadIds(NamedTuple):
    """The ids of all records of a table, and a mask of those to keep. At least one of the two is on a GPU."""

    ids: AnyColumn
    fetch: Callable[[AnyColumn], pd.Index] | None  # None if the ids are a pandas Index already
    mask: Array | None

    def read(self) -> pd.Index:
        ids = self.fetch(self.ids) if self.fetch else self.ids
        return ids if self.mask is None else ids[to_host(self.mask)]


class KeptIds(KeptArray):
    """Some records' ids, which `host` returns as a pandas Index."""

    def __init__(self, ids: pd.Index | _UnreadIds, records: int | None = None) -> None:
        super().__init__(ids)
        self.records = len(ids) if records is None else records

    @classmethod
    def of(cls, table: Table, name: Hashable | None, mask: Array | None, records: int, backend: Backend) -> "KeptIds":
        """Return the ids in a column, or in the index for None, of the `records` in a mask. None is a mask of all."""
        if name is not None and in_gpu_memory(column := table[name]):
            return cls(_UnreadIds(device_copy(column, backend), _fetch_column, mask), records)
        if name is None and (index := table.device_index) is not None:  # An index cannot be changed in place.
            return cls(_UnreadIds(index, _fetch_index, mask), records)
        unread = _UnreadIds(table.ids(name), None, mask)
        return cls(unread if on_device(mask) else unread.read(), records)

    @staticmethod
    def _is_on_device(array: object) -> bool:
        return isinstance(array, _UnreadIds)

    @staticmethod
    def _fetch(array: Any) -> Any:
        return array.read()
