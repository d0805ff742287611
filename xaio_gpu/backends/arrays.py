"""The array types that pass between an engine and a back end, and their moves from the device to the host."""

import contextlib
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

StepResult = TypeVar("StepResult")
"""What a step returns. `backends/runner.py` defines a step."""

Array = Any
"""A NumPy array, or a CuPy array on the `cuda` back end."""

MAX_SAMPLED_VALUES = 1000  # the most values that `Backend.sample` returns
MAX_SPAN_BYTES = 2**20  # A strided array that spans no more is fetched with its gaps, which spares CuPy a compilation.

# A number's *magnitude* is the upper 16 bits of its float32, read as a signed integer: sign, exponent and 7 more bits.
N_MAGNITUDES = 2**16

HASH_MIXERS = (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xD6E8FEB86659FD93)  # an addend, and then two multipliers
NAN_STAND_IN = -1.2345e-301  # the number that is hashed in place of any NaN
HASH_CONSTANTS = np.array([np.float64(NAN_STAND_IN).view(np.uint64), *HASH_MIXERS], np.uint64)  # for the kernels


class Codes(NamedTuple):
    """A column of integer codes: `values − offset` lies in 0 .. size − 1."""

    values: Array
    size: int
    offset: int = 0

    def on_host(self) -> "Codes":
        """Return the same codes in main memory."""
        return self._replace(values=to_host(self.values))


class ImportanceEntries(NamedTuple):
    """The rows over which one target's importance is added up. Each array is [entry].

    An entry stands for rows that have the same pattern and residual, and so the same importance.
    """

    patterns: np.ndarray  # the rows' pattern
    residual_shares: np.ndarray  # the rows' residual, divided by the number of features
    counts: np.ndarray  # int64: the number of rows
    weights: np.ndarray | None = None  # float64: the weight of each one of the rows, a whole number


def on_device(array: object) -> bool:
    """Return whether the object is an array in GPU memory."""
    # Under `cudf.pandas` these three types have the attribute too, and merely asking for it would upload them.
    return not isinstance(array, (np.ndarray, pd.Series, pd.Index)) and hasattr(array, "__cuda_array_interface__")


def to_host(array: Array) -> np.ndarray:
    """Return the array in main memory. This works even on a GPU that is full, or on which no kernel compiles."""
    if not on_device(array):
        return array
    if array.flags.forc:
        return array.get(order="A")
    extents = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    span_bytes = sum(map(abs, extents)) + array.itemsize
    if span_bytes > MAX_SPAN_BYTES:
        with contextlib.suppress(Exception):  # CuPy first makes it contiguous, which takes memory and a kernel.
            return array.get(order="A")
    lowest = sum(extent for extent in extents if extent < 0)
    span = type(array)((span_bytes,), np.uint8, array.data + lowest).get()
    return np.ndarray(array.shape, array.dtype, span, -lowest, array.strides).copy()


def code_type(size: int) -> type:
    """Return the narrowest signed integer type that holds the codes below `size`."""
    return np.int8 if size <= 2**7 else np.int16 if size <= 2**15 else np.int32 if size <= 2**31 else np.int64
