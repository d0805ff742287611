"""What passes between the engine and a back end."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Array = Any
"""A NumPy array, or a CuPy array on the `cuda` back end."""

Advance = Callable[[float], object]
"""Told each fraction of a long job as it is done."""


class Codes(NamedTuple):
    """A column of integer codes: `values − offset` lies in 0 .. size − 1."""

    values: Array
    size: int
    offset: int = 0


class Entries(NamedTuple):
    """Rows whose importance is the same, for one target: their pattern, their residual / M, and how many they are."""

    patterns: Array
    shares: Array
    weights: Array


def on_device(array: Any) -> bool:
    """Whether this is an array in GPU memory."""
    return hasattr(array, "__cuda_array_interface__")


def to_host(array: Array) -> np.ndarray:
    """The array in main memory."""
    return array.get() if on_device(array) else array


def code_type(size: int) -> type:
    """The narrowest signed type for codes below `size`."""
    return np.int8 if size <= 2**7 else np.int16 if size <= 2**15 else np.int32 if size <= 2**31 else np.int64
