"""Some rows of a table, as a pass meets them."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ..backends import PLAIN, Backend
from .columns import CodedColumn, NumberColumn, read_column
from .table import Table

Value = TypeVar("Value")


class Partition:
    """A table on a back end, with what has been worked out from it.

    What it holds is only ever a shortcut: a Dask task starts with nothing, and so does the CPU after a GPU has failed.
    """

    def __init__(self, table: Table, backend: Backend) -> None:
        self.table = table.for_backend(backend)
        self.backend = backend
        self._held: dict[Hashable, dict[Hashable, Any]] = {}  # by topic, then by key
        self._indexing = threading.Lock()  # A frame is not safe to index from several threads.

    @staticmethod
    def empty() -> "Partition":
        """One with no columns."""
        return Partition(Table({}), PLAIN)

    def hold(self, topic: Hashable, key: Hashable, work_out: Callable[[], Value]) -> Value:
        """What `work_out` gives. It is called once, until the topic is forgotten."""
        held = self._held.setdefault(topic, {})
        if key not in held:
            held[key] = work_out()
        return held[key]

    def find(self, topic: Hashable, key: Hashable) -> Any:
        """What is held under this key, or None."""
        return self._held.get(topic, {}).get(key)

    def forget(self, topic: Hashable) -> None:
        """Free all that is held on a topic. A column's name is the topic of what was read from it."""
        self._held.pop(topic, None)

    def column(self, name: Hashable) -> NumberColumn | CodedColumn:
        """Every row of one column."""
        return self.hold(name, "as read", lambda: self._read(name))

    def _read(self, name: Hashable) -> NumberColumn | CodedColumn:
        with self._indexing:
            column = self.table[name]
        return read_column(name, column, self.backend)
