"""Arrays that outlive the step that made them, and that stay on the GPU if they were made there."""

import os
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from .arrays import Array, on_device, to_host
from .row_operations import RowOperations

_ON_DEVICE: weakref.WeakSet["KeptArray"] = weakref.WeakSet()


class KeptArray:
    """An array in main memory or on a GPU, which is fetched when it is first needed on the host. Nothing may change it.

    A pickle or a copy holds it in main memory. It also moves there before a fork, which CUDA does not survive.
    """

    def __init__(self, array: Array) -> None:
        self._on_device = array if self._is_on_device(array) else None
        self._on_host = array if self._on_device is None else None
        if self._on_device is not None:
            _ON_DEVICE.add(self)

    _is_on_device = staticmethod(on_device)
    _fetch = staticmethod(to_host)

    @property
    def is_on_device(self) -> bool:
        """Whether the array is in GPU memory."""
        return self._on_device is not None

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape, which is known without fetching it."""
        array = self._on_device
        return (self.host() if array is None else array).shape

    def host(self) -> Any:
        """Return the array in main memory."""
        array = self._on_device
        if self._on_host is None:
            self._on_host = self._fetch(array)
        return self._on_host

    def on(self, backend: RowOperations) -> Array:
        """Return the array, contiguous and where a back end computes."""
        array = self._on_device
        return backend.put(self.host() if array is None or backend.xp is np else array)

    def leave_device(self) -> None:
        """Move the array to main memory, and free its memory on the GPU."""
        self.host()
        self._on_device = None
        _ON_DEVICE.discard(self)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_on_device": None, "_on_host": self.host()}


def _leave_device_before_fork() -> None:
    with suppress(KeyError):  # Other threads may change the set, so it is emptied without iterating over it.
        while True:
            _ON_DEVICE.pop().leave_device()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_leave_device_before_fork)
