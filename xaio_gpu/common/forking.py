"""Locks that are safe across a fork.

A forked child has only the thread that forked. If another thread held a lock at that moment, the child would wait for
it for ever. So a fork first waits for any lazy import and any Numba compilation to end.
"""

import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property  # noqa: TID251
else:

    class cached_property:
        """A property that is computed once, with no lock. In Python 3.11, functools' has one lock for all instances."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance: object, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


__all__ = ["IMPORT_LOCK", "cached_property"]

IMPORT_LOCK = threading.RLock()
"""The lock to hold around a lazy import, so that no fork happens half way through it."""

_held_compiler_locks: list[Any] = []  # Numba's lock, while a fork is under way


def _acquire_locks() -> None:
    IMPORT_LOCK.acquire()
    if lock_module := sys.modules.get("numba.core.compiler_lock"):
        lock_module.global_compiler_lock.acquire()
        _held_compiler_locks.append(lock_module.global_compiler_lock)


def _release_locks() -> None:
    while _held_compiler_locks:
        _held_compiler_locks.pop().release()
    IMPORT_LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks)
