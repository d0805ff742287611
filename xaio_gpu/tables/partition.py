"""One partition of a table on a back end, with a cache of what passes have computed from it."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from ..backends import NUMPY, Backend
from .column_forms import CachedValue, CodedColumn, NumberColumn
from .column_reading import read_column
from .table import Table


class Partition:
    """A table on a back end, with a cache of what has been computed from it.

    No pass may rely on the cache: a Dask task starts with an empty one, and so does the CPU after a GPU has failed. The
    entries are grouped by *topic*, so that all those about one column can be freed together.
    """

    def __init__(self, table: Table, backend: Backend) -> None:
        self.table = table.for_backend(backend)
        self.backend = backend
        self._cache: dict[Hashable, dict[Hashable, Any]] = {}  # by topic, then by key
        self._indexing_lock = threading.Lock()  # A frame is not safe to index from several threads.

    @staticmethod
    def empty() -> "Partition":
        """Return a partition that has no columns."""
        return Partition(Table({}), NUMPY)

    def cached(self, topic: Hashable, key: Hashable, compute: Callable[[], CachedValue]) -> CachedValue:
        """Return the cached result for this topic and key. `compute` is called only if there is none yet."""
        by_key = self._cache.setdefault(topic, {})
        if key not in by_key:
            by_key[key] = compute()
        return by_key[key]

    def get_cached(self, topic: Hashable, key: Hashable) -> Any:
        """Return the cached result for this topic and key, or None."""
        return self._cache.get(topic, {}).get(key)

    def evict(self, topic: Hashable) -> None:
        """Free all cached results of a topic. A column's name is the topic of what was read from it."""
        self._cache.pop(topic, None)

    def column(self, name: Hashable) -> NumberColumn | CodedColumn:
        """Return every record of a column, as numbers or as codes."""
        return self.cached(name, "as read", lambda: self._read(name))

    def _read(self, name: Hashable) -> NumberColumn | CodedColumn:
        with self._indexing_lock:
            column = self.table[name]
        return read_column(name, column, self.backend)
