"""Keeps a forked child from inheriting a lock that another thread holds, which it would wait for for ever."""

import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property  # noqa: TID251
else:

    class cached_property:
        """A property that is computed once. In Python 3.11, that of functools holds one lock for all instances."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance: object, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


__all__ = ["IMPORTING", "cached_property"]

IMPORTING = threading.RLock()
"""Held around an import that is made on first use, so that no fork happens half way through it."""


def _hold_locks() -> None:
    IMPORTING.acquire()
    if numba := sys.modules.get("numba.core.compiler_lock"):
        numba.global_compiler_lock.acquire()
        _held.append(numba.global_compiler_lock)


def _release_locks() -> None:
    while _held:
        _held.pop().release()
    IMPORTING.release()


_held: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_locks, after_in_parent=_release_locks, after_in_child=_release_locks)
